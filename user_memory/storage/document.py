"""Converts a ledger to and from the JSON document in `<user_id>_memory.json`."""

import json
from collections import defaultdict
from collections.abc import Callable
from operator import is_
from typing import Any

from user_memory.core.errors import DamagedStoreError
from user_memory.core.ledger import PROCESSED, SUMMARISED, Ledger
from user_memory.core.records import Json, Memory, Message, short_id
from user_memory.core.stamps import stamps_from_log
from user_memory.core.times import now, parse_recorded_time
from user_memory.storage.codec import (
    FORMAT_VERSION,
    PLAIN_FIELDS,
    RECORD_LISTS,
    check_version,
    decode,
    dumps,
)
from user_memory.storage.layouts import LAYOUTS

BOOKKEEPING = "bookkeeping"
_BLOCK = 256
_UNKNOWN_TIME = "1970-01-02T00:00:00+00:00"


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


_VALUES = {"kept_apart": _is_texts, "erasures": _is_texts, "edited": _is_text, "learned": _is_text}


def to_document(ledger: Ledger, *, details: Json | None = None) -> Json:
    """Return a ledger as a document. Its records are still objects, which `codec.dumps` writes.

    If the caller passes the memories' `details`, the payload is left for the caller to fill in.
    """
    layout, payload = LAYOUTS[ledger.layout], None
    if details is None:
        details = layout.details(ledger.memories.values())
        payload = layout.write(ledger.memories.values(), ledger.unreadable)
        details |= {each.id: each.details for each in ledger.unreadable if each.details}
    ours = {name: getattr(ledger, name) for name in (*RECORD_LISTS, *PLAIN_FIELDS)}
    return {
        "user_id": ledger.user_id,
        "type": ledger.layout,
        "mode": ledger.mode,
        "format_version": FORMAT_VERSION,
        "updated_at": now(),
        layout.payload_key: payload,
        **ledger.extra,
        BOOKKEEPING: {name: value for name, value in {"details": details, **ours}.items() if value},
    }


def _refuse(problem: str) -> None:
    raise ValueError(problem)


def from_document(user_id: str, document: Any, on_fault: Callable[[str], None] = _refuse) -> Ledger:
    """Build a ledger from a parsed document.

    A part with the wrong shape raises `ValueError`. If `on_fault` is given, it gets the problem
    instead, and the ledger is built without that part.
    """

    def part(source: Json, name: str, kind: type, *, required: bool = False) -> Any:
        value = source.pop(name, None if required else kind())
        if isinstance(value, kind):
            return value
        on_fault(f'"{name}" is missing or is not {"a list" if kind is list else "an object"}')
        return kind()

    extra = dict(part({"the top level": document}, "the top level", dict))
    kind = extra.pop("type", None)
    if not isinstance(kind, str) or kind not in LAYOUTS:
        kind = next((n for n, shape in LAYOUTS.items() if shape.payload_key in extra), "notes")
    layout = LAYOUTS[kind]
    payload = part(extra, layout.payload_key, layout.container, required=True)
    ledger = Ledger(user_id, kind, str(extra.pop("mode", None) or kind), extra=extra)

    ours = dict(part(extra, BOOKKEEPING, dict))
    for name, plain in PLAIN_FIELDS.items():
        setattr(ledger, name, part(ours, name, plain))
    marks = (ledger.progress.get(name, 0) for name in (PROCESSED, SUMMARISED))
    if not all(isinstance(mark, int) for mark in marks):
        on_fault('"progress" has a value of the wrong type')
        ledger.progress = {k: v for k, v in ledger.progress.items() if not isinstance(v, str)}
    if not _is_texts(ledger.spent_origins):
        on_fault('"spent_origins" has a value of the wrong type')
        ledger.spent_origins = [each for each in ledger.spent_origins if isinstance(each, str)]
    for name, fits in _VALUES.items():
        sound = {key: value for key, value in getattr(ledger, name).items() if fits(value)}
        if len(sound) < len(getattr(ledger, name)):
            on_fault(f'"{name}" has a value of the wrong type')
            setattr(ledger, name, sound)
    for name, record_kind in RECORD_LISTS.items():
        for number, raw in enumerate(part(ours, name, list), 1):
            try:
                getattr(ledger, name).append(decode(record_kind, raw))
            except (TypeError, ValueError) as error:
                on_fault(f'entry {number} of "{name}" is not valid ({error})')

    try:
        saved_at = parse_recorded_time(extra.pop("updated_at", ""))
    except ValueError:
        saved_at = _UNKNOWN_TIME
    details = part(ours, "details", dict)
    ledger.memories, ledger.unreadable = layout.read(payload, details, saved_at)
    extra.pop("user_id", None)
    if extra.pop("format_version", None) == 1:
        ledger.edited = stamps_from_log(ledger)
    extra.update(ours)  # Keep any keys that a person added to the bookkeeping.
    return ledger


def vanished(ledger: Ledger) -> set[str]:
    """Return the ids of memories that were removed by hand: once known, now not even archived."""
    known = {entry.memory.id for entry in ledger.archive}
    known.update(memory_id for change in ledger.changes for memory_id in change.written)
    retired = {
        entry.memory.id
        for entry in ledger.archive
        if entry.successor != entry.memory.id and not entry.restored_by
    }
    present = ledger.memories.keys() | {record.id for record in ledger.unreadable}
    return known - retired - present


def ledger_to_json(ledger: Ledger) -> bytes:
    """Return a ledger as JSON bytes in the shape of a memory file, for a store of your own."""
    return dumps(to_document(ledger))


def ledger_from_json(data: bytes | str) -> Ledger:
    """Read what `ledger_to_json` wrote. Damage or a later format raises `StorageError`."""
    try:
        document = json.loads(data)
        check_version(document.get("format_version"), "A stored ledger")
        return from_document(document["user_id"], document)
    except (AttributeError, KeyError, ValueError) as error:
        raise DamagedStoreError(f"A stored ledger is damaged ({error}). Restore it.") from None


def message_to_json(message: Message) -> bytes:
    """Return a message as JSON bytes, in the shape of a line of a history file."""
    return dumps(message)


def message_from_json(data: bytes | str) -> Message:
    """Read what `message_to_json` wrote. Damage raises `StorageError`."""
    try:
        return decode(Message, json.loads(data))
    except (TypeError, ValueError) as error:
        raise DamagedStoreError(f"A stored message is damaged ({error}). Restore it.") from None


def _continues(records: list[Any], earlier: list[Any]) -> bool:
    """Tell whether `records` starts with the very objects of `earlier`.

    Equality would not do, since equal values such as 1 and true are written differently.
    """
    return len(records) >= len(earlier) and all(map(is_, records, earlier))


class _EncodedList:
    """Remembers the bytes of each record in one list of the file. Records never change."""

    def __init__(self) -> None:
        self._records: list[Any] = []
        self._encoded: list[bytes] = []
        self._blocks: list[bytes] = []  # Each joins `_BLOCK` records, and the last one the rest.

    def encode(self, records: list[Any], shape: Callable[[Any], Any], depth: int) -> list[bytes]:
        """Return the list's JSON in chunks, indented for that depth."""
        outer, inner = b"\n" + b"  " * depth, b"\n" + b"  " * (depth + 1)
        if _continues(records, self._records):  # Usually records were only appended.
            encoded, known = self._encoded[:], {}
        else:
            encoded, known = [], dict(zip(map(id, self._records), self._encoded, strict=True))
        blocks = self._blocks[: len(encoded) // _BLOCK]
        for record in records[len(encoded) :]:
            data = known.get(id(record))
            encoded.append(data or dumps(shape(record), indent=True)[:-1].replace(b"\n", inner))
        for start in range(len(blocks) * _BLOCK, len(encoded), _BLOCK):
            opening = b"," if start else b"["
            blocks.append(opening + inner + (b"," + inner).join(encoded[start : start + _BLOCK]))
        self._records, self._encoded, self._blocks = records, encoded, blocks
        return [*blocks, outer + b"]"]


class MemoryFileEncoder:
    """Encodes one user's memory file, reusing the bytes of the records that it encoded before.

    Joined, its chunks equal `dumps(to_document(ledger), indent=True)`.
    """

    def __init__(self) -> None:
        self._lists: defaultdict[str, _EncodedList] = defaultdict(_EncodedList)
        self._memories: list[Memory] = []
        self._details: Json = {}

    def encode(self, ledger: Ledger) -> list[bytes]:
        layout, memories = LAYOUTS[ledger.layout], list(ledger.memories.values())
        is_list = layout.container is list and bool(memories) and not ledger.unreadable
        details = self._details_of(memories, layout.details) if is_list else None
        document = to_document(ledger, details=details)

        # A random mark stands for each list, and is replaced once the rest is encoded.
        lists: dict[str, list[bytes]] = {}
        if is_list:
            mark = document[layout.payload_key] = short_id()
            lists[mark] = self._lists["memories"].encode(
                memories, lambda memory: layout.write([memory])[0], depth=1
            )
        for name in RECORD_LISTS:
            if getattr(ledger, name):
                mark = document[BOOKKEEPING][name] = short_id()
                records = list(getattr(ledger, name))
                lists[mark] = self._lists[name].encode(records, lambda record: record, depth=2)
        rest = dumps(document, indent=True)
        pieces: list[bytes] = []
        for mark, chunks in lists.items():
            head, _, rest = rest.partition(f'"{mark}"'.encode())
            pieces += (head, *chunks)
        return [*pieces, rest]

    def _details_of(self, memories: list[Memory], details: Callable[[list[Memory]], Json]) -> Json:
        if _continues(memories, self._memories):
            self._details = self._details | details(memories[len(self._memories) :])
        else:
            self._details = details(memories)
        self._memories = memories
        return self._details
