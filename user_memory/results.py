"""The records that the client returns: memories, messages, search hits, contexts and recaps.

Each is declared once, here. The output of `--json` and the schemas of the HTTP API are made from
these classes. What longer jobs report is in `reports.py`, which `add` and hooks need not load.
"""

import copy
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, dataclass_transform

from user_memory.core.records import Json, Message, Provenance

_OPTIONAL = "optional"


def optional() -> Any:
    """Declare a field that the JSON leaves out while it is None."""
    return field(default=None, metadata={_OPTIONAL: True})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Result:
    """The base of all that the client returns. A subclass is a read-only dataclass.

    Its attributes are the keys that the command prints with `--json`, and `result["id"]` is the
    same as `result.id`. Changing a list or a dict inside a result changes nothing that is stored.
    """

    def __init_subclass__(cls) -> None:
        # Generating `__eq__` and `__repr__` for each class would slow down the start of a command.
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def to_dict(self) -> Json:
        """Return the result as plain JSON values, as the command prints it with `--json`."""
        return {
            each.name: as_json(value)
            for each in fields(self)  # type: ignore[arg-type]
            if (value := getattr(self, each.name)) is not None or _OPTIONAL not in each.metadata
        }


def as_json(value: Any) -> Any:
    """Return a copy of the value in which every result has become a dict."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return value


class StoredMemory(Result):
    """A note or a card.

    Attributes:
        content: The memory as text. A card also has its `value` or its `card`.
        said_at: When the fact was stated. Changing only its tags does not move this.
        happens_at: The first day of a time that the text names, as in "Flying on 12 July".
        happens_until: The last day of that time.
        sources: The ids of the messages that it was learned from.
        origin: Whether it was added directly, learned from messages, or imported.
        learned_by: "offline", or the name of the chat model that wrote it.
        summary: A shorter text of a long enhanced note, which a tight context uses.
        outdated_by: The id of the memory that a waiting review would put in its place.
    """

    id: str
    content: str
    tags: list[str]
    session_id: str
    created_at: str
    updated_at: str
    said_at: str
    happens_at: str | None
    happens_until: str | None
    expires_at: str | None
    confidence: float | None
    pinned: bool
    version: int
    sources: list[str]
    origin: Provenance
    learned_by: str | None
    metadata: Json
    project: str | None
    agent: str | None
    summary: str | None
    outdated_by: str | None = None
    value: Any = optional()
    card: Json | None = optional()


class MemoryVersion(StoredMemory):
    """A memory as it was at some time, with how and when that version ended.

    Attributes:
        status: "current", or how it ended, such as "updated", "deleted" or "superseded".
        successor: The id of the memory that took its place.
        archive_id: What `restore` takes to bring back this very version.
    """

    status: str
    reason: str | None = None
    ended_at: str | None = None
    successor: str | None = None
    archive_id: str | None = None


class StoredMessage(Result):
    """One message of the history. `name` is its speaker, where a conversation has several."""

    id: str
    session_id: str
    role: str
    name: str | None
    content: str
    timestamp: str
    metadata: Json
    project: str | None
    agent: str | None


class MemoryHit(StoredMemory):
    """A memory that a search found, with a score from 0 to 1."""

    kind: Literal["memory"] = "memory"
    score: float


class MessageHit(StoredMessage):
    """A message that a search found, with a score from 0 to 1."""

    kind: Literal["message"] = "message"
    score: float


Hit: TypeAlias = MemoryHit | MessageHit


class ContextReport(Result):
    """A context, its size, the ids of the memories in it, and the number that did not fit."""

    context: str
    tokens: int
    ids: list[str]
    dropped: int


class Recap(Result):
    """What was asked, done and left open in one conversation.

    Attributes:
        asked: The first request and the latest few, each cut short.
        files: The files that a coding agent changed.
        commits: The subjects of the commits that it made.
        summary: What the model of PROVIDER=claude-code or codex wrote, if one was set.
        last_reply: The start of the last reply that says something.
        still_open: What the closing replies ask or put off.
    """

    session_id: str
    project: str | None
    agent: str | None
    branch: str | None
    started_at: str
    ended_at: str
    asked: list[str]
    files: list[str]
    commits: list[str]
    pull_requests: list[str]
    summary: str | None
    last_reply: str
    still_open: list[str]


def stored_message(message: Message) -> StoredMessage:
    """Return a stored record as the client hands it out."""
    return StoredMessage(**copy.deepcopy(message.describe()))
