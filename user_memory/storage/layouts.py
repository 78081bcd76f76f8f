"""The three shapes in which a memory file holds its memories: notes, cards and advanced cards.

The part of the file that holds them is its payload. The shapes are fixed, since other programs read
them. Whatever has no room in a payload is kept apart, as the memory's details.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import MISSING, make_dataclass
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any, ClassVar

from user_memory.core.errors import InvalidInputError
from user_memory.core.ledger import Unreadable
from user_memory.core.records import Json, Memory, digest
from user_memory.core.times import instant, parse_recorded_time
from user_memory.storage.codec import decode_field, field_defaults

Place = tuple[str, ...]

# The optional fields of a memory, with their defaults. Most have no room in a payload.
_DETAILS: Json = {
    name: default
    for name, default in field_defaults(Memory).items()
    if default is not MISSING and name not in ("key", "extra")
}
_FIELDS = set(Memory.__slots__) - {"id"}
_NOTE_KEYS = ("note_id", "content", "session_id", "created_at", "updated_at", "tags")
_NOTE_VALUES = itemgetter(*_NOTE_KEYS)

# A frozen dataclass is slow to build, so each memory that is read starts as one of these.
_Unfrozen = make_dataclass(
    "_Unfrozen",
    [(each.name, each.type, copy(each)) for each in Memory.__dataclass_fields__.values()],
    slots=True,
    eq=False,
    repr=False,
)


def _frozen(unfrozen: Any) -> Memory:
    """Turn an `_Unfrozen` into a `Memory`, which has the same slots."""
    unfrozen.__class__ = Memory
    memory: Memory = unfrozen
    return memory


class Layout(ABC):
    """Reads and writes one shape of payload."""

    payload_key: ClassVar[str]
    container: ClassVar[type]
    key_parts: ClassVar[int] = 0
    in_payload: ClassVar[tuple[str, ...]] = ()  # These fields are stored in the payload itself.

    def read(
        self, payload: Any, details: Json, default_time: str
    ) -> tuple[dict[str, Memory], list[Unreadable]]:
        """Return a payload's memories by id, and the records that cannot be read."""
        memories: dict[str, Memory] = {}
        unreadable = []
        for place, raw in self._walk(payload):
            plain = self._plain(raw, details)
            if plain and plain.id not in memories:
                memories[plain.id] = plain
                continue
            memory_id = self._id(place, raw, memories)
            known = details.get(memory_id)
            try:
                if len(place) < self.key_parts:
                    raise TypeError("it is not inside a category")
                if memory_id in memories:
                    raise ValueError("another card has the same key")
                fields = self._fields(place, raw)
                if known or self.key_parts:
                    fields = _with_valid_details({**(known or {}), **fields})
                created = updated = _stamp(fields, "created_at")
                if fields["updated_at"] != created:
                    updated = _stamp(fields, "updated_at")
                fields["created_at"] = created or updated or default_time
                fields["updated_at"] = updated or created or default_time
                fields["session_id"] = str(fields["session_id"] or "")
                memories[memory_id] = _frozen(_Unfrozen(memory_id, **fields))
            except (TypeError, ValueError) as error:
                unreadable.append(Unreadable(memory_id, place, raw, str(error), known))
        return memories, unreadable

    def details(self, memories: Iterable[Memory]) -> Json:
        """Return, by memory id, the fields that the payload has no room for."""
        defaults = [item for item in _DETAILS.items() if item[0] not in self.in_payload]
        names, plain = zip(*defaults, strict=True)
        values_of = attrgetter(*names)
        found: Json = {}
        for memory in memories:
            if (values := values_of(memory)) != plain:
                each = zip(names, values, plain, strict=True)
                found[memory.id] = {name: value for name, value, was in each if value != was}
            if "created_at" not in self.in_payload and memory.created_at != memory.updated_at:
                found.setdefault(memory.id, {})["created_at"] = memory.created_at
        return found

    def _plain(self, raw: Any, details: Json) -> Memory | None:
        """Return the memory of a record that has no details and needs no mending, or None."""
        return None

    @abstractmethod
    def write(self, memories: Iterable[Memory], unreadable: Iterable[Unreadable] = ()) -> Any:
        """Return the payload for these memories, with the unreadable records put back."""

    @abstractmethod
    def _walk(self, payload: Any) -> Iterator[tuple[Place, Any]]:
        """Yield the place and the raw value of each record in the payload."""

    @abstractmethod
    def _id(self, place: Place, raw: Any, taken: dict[str, Memory]) -> str:
        """Return the id of the record at that place."""

    @abstractmethod
    def _fields(self, place: Place, raw: Any) -> Json:
        """Return the arguments for a `Memory` from a raw record."""


def _stamp(fields: Json, name: str) -> str | None:
    """Return a time field as a stamp, or None. An unreadable time is kept as an extra key."""
    if not (value := fields.get(name)):
        return None
    try:
        instant(value)
    except (TypeError, ValueError, OverflowError):
        with suppress(InvalidInputError):
            return parse_recorded_time(value)
    else:
        return str(value)
    fields["extra"][f"{name}_as_typed"] = value
    return None


def _with_valid_details(fields: Json) -> Json:
    """Decode a memory's details. An invalid one is kept as an extra key, and hides nothing."""
    for name in _DETAILS.keys() & fields.keys():
        try:
            fields[name] = decode_field(Memory, name, fields[name])
        except (TypeError, ValueError):
            fields["extra"][f"{name}_as_typed"] = fields.pop(name)
    return {name: value for name, value in fields.items() if name in _FIELDS}


class _Notes(Layout):
    payload_key = "notes"
    container = list
    in_payload = ("created_at", "tags")

    def _walk(self, payload: Any) -> Iterator[tuple[Place, Any]]:
        return (((str(index),), raw) for index, raw in enumerate(payload))

    def _plain(self, raw: Any, details: Json) -> Memory | None:
        try:
            note_id, content, session_id, created, updated, tags = _NOTE_VALUES(raw)
            if note_id in details or len(raw) > len(_NOTE_KEYS):
                return None
            datetime.fromisoformat(created).timestamp()
            if updated != created:
                datetime.fromisoformat(updated).timestamp()
            "".join((note_id, content, session_id, *tags))  # This fails unless all are texts.
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        if not (note_id and content.strip() and isinstance(tags, list)):
            return None
        return _frozen(_Unfrozen(note_id, content, session_id, created, updated, tuple(tags)))

    def _id(self, place: Place, raw: Any, taken: dict[str, Memory]) -> str:
        # A note typed or copied by hand gets an id that is the same at every read.
        given = raw.get("note_id") if isinstance(raw, dict) else None
        note_id = digest(raw) if given in (None, "") else str(given)
        while note_id in taken:
            note_id = digest(note_id, raw, place)
        return note_id

    def _fields(self, place: Place, raw: Any) -> Json:
        extra = dict(raw) if isinstance(raw, dict) else {"content": raw}
        extra.pop("note_id", None)
        content, tags = extra.pop("content", None), extra.pop("tags", None) or ()
        if not isinstance(content, str) or not content.strip():
            raise ValueError('it has no text in "content"')
        if isinstance(tags, str):
            tags = [tag.strip() for tag in tags.split(",")]
        return {
            "content": content,
            "tags": tuple(map(str, tags)),
            "session_id": extra.pop("session_id", None),
            "created_at": extra.pop("created_at", None),
            "updated_at": extra.pop("updated_at", None),
            "extra": extra,
        }

    def write(self, memories: Iterable[Memory], unreadable: Iterable[Unreadable] = ()) -> Any:
        notes = [
            {
                "note_id": m.id,
                "content": m.content,
                "session_id": m.session_id,
                "created_at": m.created_at,
                "updated_at": m.updated_at,
                "tags": list(m.tags),
                **m.extra,
            }
            for m in memories
        ]
        for record in unreadable:
            notes.insert(int(record.place[0]), record.raw)
        return notes


class _Cards(Layout):
    container = dict

    def _walk(self, payload: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
        if len(place) == self.key_parts or not isinstance(payload, dict):
            yield place, payload
        else:
            for name, inner in payload.items():
                yield from self._walk(inner, (*place, name))

    def _id(self, place: Place, raw: Any, taken: dict[str, Memory]) -> str:
        return ".".join(place)

    def write(self, memories: Iterable[Memory], unreadable: Iterable[Unreadable] = ()) -> Any:
        tree: Json = {}
        cards = [(m.key, self._card(m)) for m in memories]
        for (*folders, name), card in cards + [(u.place, u.raw) for u in unreadable]:
            branch = tree
            for folder in folders:
                branch = branch.setdefault(folder, {})
            while name in branch:  # A new card has taken the place of an unreadable one.
                name += "_unreadable"
            branch[name] = card
        return tree

    @abstractmethod
    def _card(self, memory: Memory) -> Json: ...


class _SimpleCards(_Cards):
    payload_key = "memory_cards"
    key_parts = 3

    def _fields(self, place: Place, raw: Any) -> Json:
        extra = dict(raw) if isinstance(raw, dict) else {"value": raw}
        if "value" not in extra:
            raise ValueError('it has no "value"')
        return {
            "key": place,
            "content": extra.pop("value"),
            "session_id": extra.pop("source", None),
            "updated_at": extra.pop("updated_at", None),
            "extra": extra,
        }

    def _card(self, m: Memory) -> Json:
        return {"value": m.content, "source": m.session_id, "updated_at": m.updated_at, **m.extra}


class _AdvancedCards(_Cards):
    payload_key = "categories"
    key_parts = 2
    _in_metadata = ("version", "confidence", "expires_at")
    in_payload = ("created_at", *_in_metadata)

    def _fields(self, place: Place, raw: Any) -> Json:
        if not isinstance(raw, dict):
            raise TypeError("it is not an object")
        content = dict(raw)
        extra = dict(content.pop("_metadata", None) or {})
        return {
            "key": place,
            "content": content,
            "session_id": extra.pop("source", None),
            "created_at": extra.pop("created_at", None),
            "updated_at": extra.pop("updated_at", None),
            **{name: extra.pop(name) for name in self._in_metadata if name in extra},
            "extra": extra,
        }

    def _card(self, m: Memory) -> Json:
        metadata = {"created_at": m.created_at, "updated_at": m.updated_at, "source": m.session_id}
        ours = {n: getattr(m, n) for n in self._in_metadata if getattr(m, n) != _DETAILS[n]}
        return {**m.content, "_metadata": {**metadata, **ours, **m.extra}}


LAYOUTS: dict[str, Layout] = {
    "notes": _Notes(),
    "json_cards": _SimpleCards(),
    "advanced_json_cards": _AdvancedCards(),
}
