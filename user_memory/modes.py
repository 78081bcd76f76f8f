"""The modes: the shapes that a user's memories can have.

A mode says how given content becomes a record, and how a record reads. Notes are free text, and
cards are values or sets of fields under dotted keys. Everything else is the same in every mode.
"""

import copy
import json
import uuid
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self, TypedDict, Unpack

from user_memory.core.errors import ConfigError, InvalidInputError, LimitError
from user_memory.core.ledger import Ledger
from user_memory.core.limits import (
    MAX_MEMORY_CHARS,
    MAX_NESTING,
    checked_json,
    checked_label,
    checked_tags,
    checked_text,
)
from user_memory.core.records import DEFAULT_SESSION, Json, Memory, MemoryMode, short_id
from user_memory.core.scope import plain_key, with_scoped_key
from user_memory.core.settings import MODE_NAMES
from user_memory.core.text import count_tokens, flatten, key_sentences, sentences
from user_memory.core.times import When, day, now, parse_expiry, parse_time
from user_memory.language.dates import happens
from user_memory.results import StoredMemory
from user_memory.storage.base import MemoryStore

_SUMMARY_TOKENS = 60
_TAGS = {"type": "array", "items": {"type": "string"}}
_KEY_PART = {"type": "string", "description": "A short snake_case name."}


class Details(TypedDict, total=False):
    """The optional arguments of a write. None means that one is not given."""

    at: When | None  # when it was said
    expires: When | None  # or "never"
    confidence: float | None
    pinned: bool | None
    sources: Iterable[str] | None  # ids of messages
    metadata: Json | None


def _note_schema(advice: str) -> Json:
    first_tag = "The first tag names the one attribute that the note is about."
    properties = {
        "content": {"type": "string", "description": advice},
        "tags": {**_TAGS, "description": first_tag},
    }
    return {"type": "object", "properties": properties, "required": ["content"]}


def _card_schema(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": {**properties, "tags": _TAGS},
        "required": [*properties],
    }


class Mode:
    """The base of every mode. As it stands, a memory's content is a text."""

    layout: ClassVar[str] = "notes"  # the shape of the file's payload
    capped: ClassVar[bool] = False  # whether MAX_MEMORY_ITEMS applies
    tool_schema: ClassVar[Json] = _note_schema("One fact, in one sentence that stands alone.")

    @classmethod
    def for_user(cls, user_id: str, store: MemoryStore) -> Self:
        """Make the instance that the engine uses for one user."""
        return cls()

    def shape(self, content: Any, current: Memory | None) -> Memory:
        """Turn content into a record: a new one or, for an update, a changed copy of `current`."""
        text = checked_text(content, "The note", MAX_MEMORY_CHARS)
        if current:
            return replace(current, content=text)
        return Memory(str(uuid.uuid4()), text, DEFAULT_SESSION, "", "")

    def content_from_text(self, text: str, key: str | None = None) -> Any:
        """Turn what a person typed into the content that `shape` takes."""
        if key:
            raise InvalidInputError("`key=` is for cards, and this user has notes. Use `tags=`.")
        return text

    def content_from_tool(self, arguments: Json) -> Any:
        """Turn a chat model's arguments, which follow `tool_schema`, into content."""
        return arguments

    def text(self, memory: Memory) -> str:
        """Return the memory's content as plain text."""
        return flatten(memory.content)

    def summary(self, memory: Memory) -> str | None:
        """Return a shorter text for a context whose budget is short, or None if there is none."""
        return None

    def context_line(self, memory: Memory, text: str) -> str:
        """Return the memory as a line of a prompt, given its text or its summary."""
        speaker = [f"said by {memory.metadata['speaker']}"] if "speaker" in memory.metadata else []
        return f"{text} ({', '.join((day(memory.said), *speaker, *memory.tags))})"

    # The engine calls the methods below. They build on those above, and need no overriding.

    def titled_text(self, memory: Memory) -> str:
        """Return the text, with a card's key in front of it."""
        title = (memory.key and memory.profile_field) or ".".join(plain_key(memory))
        return f"{title}: {self.text(memory)}" if title else self.text(memory)

    def content_from(self, given: Any, key: str | None = None) -> Any:
        """Turn a caller's text or card into content. None with a key changes only a card's key."""
        if given is None:
            if not key:
                raise InvalidInputError("The memory is empty. Give some text.")
            return self.content_from_text("", key)
        if isinstance(given, str):
            return self.content_from_text(checked_text(given, "The text", MAX_MEMORY_CHARS), key)
        if key:
            return self.content_from_text(json.dumps(checked_json(given, "The card")), key)
        return given

    def draft(
        self,
        content: Any,
        session_id: str | None = None,
        tags: str | Iterable[str] | None = None,
        *,
        current: Memory | None = None,
        **details: Unpack[Details],
    ) -> Memory:
        """Check the arguments and return a record that is not stored yet.

        With `current`, it is the next version of that memory, and what is not given stays.
        """
        memory = current if content is None and current else self.shape(content, current)
        field = memory.profile_field or (current and current.profile_field)
        if field and content is not None:
            raise InvalidInputError(
                f"{field} is a field of the profile, whose type must be checked. Change it with "
                "`set_profile` or the command `profile --set`."
            )
        memory = with_scoped_key(memory)
        memory = replace(memory, **_checked_fields(session_id, tags, details, memory))
        at = details.get("at")
        moment = now() if at is None else parse_time(at)
        if current is None:
            return replace(memory, created_at=moment, updated_at=moment)
        if at is not None or memory.content != current.content:
            memory = replace(memory, said_at=None, held_since=None, version=current.version + 1)
            return replace(memory, updated_at=moment)
        if memory == current:
            return current
        # Only tags or details changed, so the fact keeps the time at which it was said.
        return replace(memory, updated_at=moment, said_at=current.said)

    def as_result(self, memory: Memory, outdated_by: str | None = None) -> StoredMemory:
        """Return a stored record as the client hands it out."""
        text = self.text(memory)
        days = happens(text, memory.said)
        return StoredMemory(
            id=memory.id,
            content=text,
            tags=list(memory.tags),
            session_id=memory.session_id,
            created_at=memory.created_at,
            updated_at=memory.updated_at,
            said_at=memory.said,
            happens_at=days.first.isoformat() if days else None,
            happens_until=days.last.isoformat() if days else None,
            expires_at=memory.expires_at,
            confidence=memory.confidence,
            pinned=memory.pinned,
            version=memory.version,
            sources=list(memory.sources),
            origin=memory.provenance,
            learned_by=memory.learned_by,
            metadata=copy.deepcopy(memory.metadata) if memory.metadata else {},
            project=memory.project,
            agent=memory.agent,
            summary=self.summary(memory),
            outdated_by=outdated_by,
            value=copy.deepcopy(memory.content) if self.layout == Cards.layout else None,
            card=copy.deepcopy(memory.content) if self.layout == AdvancedCards.layout else None,
        )


def _checked_fields(
    session_id: str | None, tags: str | Iterable[str] | None, details: Details, memory: Memory
) -> Json:
    """Check the arguments that were given, and return them as fields of the memory."""
    known = Details.__annotations__
    if unknown := details.keys() - known.keys():
        raise InvalidInputError(f"Unknown argument {min(unknown)!r}. Use {', '.join(known)}.")
    fields: Json = {}
    if session_id:
        fields["session_id"] = checked_label(session_id, "The session id")
    if tags is not None:
        fields["tags"] = checked_tags(tags)
    if (expires := details.get("expires")) is not None:
        fields["expires_at"] = None if expires == "never" else parse_expiry(expires)
    if (confidence := details.get("confidence")) is not None:
        if not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
            raise InvalidInputError(f"The confidence must be from 0 to 1, not {confidence!r}.")
        fields["confidence"] = confidence
    if (pinned := details.get("pinned")) is not None:
        fields["pinned"] = bool(pinned)
    if sources := details.get("sources"):
        given = [sources] if isinstance(sources, str) else sources
        cited = (checked_label(source, "A source") for source in given)
        fields["sources"] = tuple(dict.fromkeys((*memory.sources, *cited)))
    if metadata := details.get("metadata"):
        if not isinstance(metadata, dict):
            raise InvalidInputError("The metadata must be a dict.")
        fields["metadata"] = memory.metadata | checked_json(metadata, "The metadata")
    return fields


class Notes(Mode):
    """Memories as short facts."""

    capped = True

    def content_from_tool(self, arguments: Json) -> Any:
        return arguments.get("content")


class EnhancedNotes(Notes):
    """Memories as paragraphs, which a tight context shortens."""

    tool_schema: ClassVar[Json] = _note_schema("A paragraph on one subject, with full context.")

    def summary(self, memory: Memory) -> str | None:
        if count_tokens(memory.content) <= 2 * _SUMMARY_TOKENS:
            return None
        return " ".join(key_sentences(sentences(memory.content), _SUMMARY_TOKENS)) or None


class _KeyedMode(Mode):
    """What both kinds of card share. Content is a dict of the key's parts and the card's body."""

    _folders: ClassVar[dict[str, str]]  # the leading parts of a key, with their defaults
    _name_part: ClassVar[str]
    _body_part: ClassVar[str]

    def content_from_text(self, text: str, key: str | None = None) -> Any:
        checked_text(text, "The card", MAX_MEMORY_CHARS, allow_empty=True)
        content: Json = {self._body_part: text} if text else {}
        if text.lstrip().startswith("{"):
            given = _parsed_card(text)
            parts = {*self._folders, self._name_part, self._body_part}
            is_whole_card = self._body_part in given and given.keys() <= parts
            content = given if is_whole_card else {self._body_part: given}
        if key:
            *folders, name = key.split(".", len(self._folders))
            content |= {**dict(zip(self._folders, folders, strict=False)), self._name_part: name}
        return content

    def shape(self, content: Any, current: Memory | None) -> Memory:
        given = checked_json(content, "The card")
        parts = given if isinstance(given, dict) else {self._body_part: given}
        key = self._take_key(parts, current)
        memory = current or Memory("", None, DEFAULT_SESSION, "", "")
        memory = replace(memory, id=".".join(key), key=key)
        if current and not parts:
            return memory
        if self._body_part in parts and len(parts) > 1:
            stray = min(parts.keys() - {self._body_part})
            raise InvalidInputError(f"{stray!r} would be lost. Put it inside {self._body_part!r}.")
        body = parts.get(self._body_part, parts)
        if body in (None, {}) or (isinstance(body, str) and not body.strip()):
            raise InvalidInputError(f"The card's {self._body_part} is empty. Give some text.")
        return self._with_body(memory, body)

    def _take_key(self, parts: Json, current: Memory | None) -> tuple[str, ...]:
        """Remove the key's parts from the dict. A missing one stays as it is, or gets a default."""
        defaults = current.key if current else (*self._folders.values(), short_id())
        key = tuple(
            checked_label(str(parts.pop(name, None) or default), f"The {name}")
            for name, default in zip((*self._folders, self._name_part), defaults, strict=True)
        )
        if key != defaults and any("." in folder for folder in key[:-1]):
            raise InvalidInputError("Dots separate a key's parts, so a category can have none.")
        return key

    def _with_body(self, memory: Memory, body: Any) -> Memory:
        return replace(memory, content=body)


def _parsed_card(text: str) -> Json:
    try:
        card: Json = json.loads(text)
    except RecursionError:
        raise LimitError(f"The card is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError as error:
        raise InvalidInputError(f"The card is not valid JSON ({error}). Fix it.") from None
    return card


class Cards(_KeyedMode):
    """Memories as values, each under `category.subcategory.key`."""

    layout = "json_cards"
    tool_schema: ClassVar[Json] = _card_schema(
        category=_KEY_PART,
        subcategory=_KEY_PART,
        key=_KEY_PART,
        value={"description": "The fact's value."},
    )
    _folders: ClassVar[dict[str, str]] = {"category": "general", "subcategory": "info"}
    _name_part, _body_part = "key", "value"


class AdvancedCards(_KeyedMode):
    """Memories as cards of any fields, each under `category.card_key`."""

    layout = "advanced_json_cards"
    tool_schema: ClassVar[Json] = _card_schema(
        category=_KEY_PART,
        card_key=_KEY_PART,
        card={
            "type": "object",
            "description": "The facts as fields, with `backstory` (how this came up), `person` "
            "(whom it is about) and `relationship` (to the user). In an update, omitted fields "
            "stay and null removes one.",
        },
    )
    # Every card has these fields. They describe the card, and state no fact of their own.
    DEFAULT_FIELDS: ClassVar[Json] = {"backstory": "", "person": "user", "relationship": "self"}
    _folders: ClassVar[dict[str, str]] = {"category": "general"}
    _name_part, _body_part = "card_key", "card"

    def _with_body(self, memory: Memory, body: Any) -> Memory:
        given = body if isinstance(body, dict) else {"content": body}
        metadata = given.pop("_metadata", None)
        if isinstance(metadata, dict):
            confidence, expires = metadata.get("confidence"), metadata.get("expires_at")
            if isinstance(confidence, int | float) and 0 <= confidence <= 1:
                memory = replace(memory, confidence=confidence)
            if expires:
                memory = replace(memory, expires_at=parse_expiry(expires))
        before = memory.content or {**self.DEFAULT_FIELDS, "date_created": now()}
        fields = {name: value for name, value in (before | given).items() if value is not None}
        memory = replace(memory, content=fields)
        if not self.text(memory):
            raise InvalidInputError("The card would be empty. Give it a field with a value.")
        return memory

    def text(self, memory: Memory) -> str:
        fields = {
            name: value
            for name, value in memory.content.items()
            if name != "date_created" and (name, value) not in self.DEFAULT_FIELDS.items()
        }
        if "backstory" in fields:  # Move it to the end, so that the facts come first.
            fields["backstory"] = fields.pop("backstory")
        return fields_as_text(fields)


def fields_as_text(fields: Json) -> str:
    """Return an advanced card's fields as words. A card that is only a text reads as that text."""
    return flatten(fields["content"] if list(fields) == ["content"] else fields)


_MODES: dict[str, type[Mode]] = {
    MemoryMode.NOTES: Notes,
    MemoryMode.ENHANCED_NOTES: EnhancedNotes,
    MemoryMode.JSON_CARDS: Cards,
    MemoryMode.ADVANCED_JSON_CARDS: AdvancedCards,
}


def register_mode(name: str, kind: type[Mode]) -> None:
    """Make a program's own mode available under a name, to the client and to MEMORY_MODE."""
    _MODES[name] = kind
    MODE_NAMES.setdefault(str(name), name)


def known_mode_name(name: str) -> str:
    """Return the registered spelling of a mode's name, or raise `ConfigError`."""
    for spelling in (name, str(name).lower()):
        if spelling in _MODES:
            return str(spelling)
    raise ConfigError(f"Unknown memory mode {name!r}. Use one of {', '.join(_MODES)}.")


def mode_class(name: str) -> type[Mode]:
    """Return the class that is registered under the name."""
    return _MODES[known_mode_name(name)]


def mode_name_of(ledger: Ledger) -> str:
    """Return the mode in which to open a ledger.

    If another program wrote it in a mode of its own, that is the built-in mode that it extends.
    """
    is_known = ledger.mode in _MODES and _MODES[ledger.mode].layout == ledger.layout
    return ledger.mode if is_known else ledger.layout
