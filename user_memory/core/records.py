"""The records that every layer shares. They are frozen, so change one with `replace`."""

import copy
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from user_memory.core.times import instant

Json = dict[str, Any]


Provenance = Literal["added", "learned", "imported"]

DEFAULT_SESSION, CLI_SESSION = "default", "cli_session"
OFFLINE = "offline"  # the `learned_by` of a memory that no chat model had a part in
# A key of a memory's metadata that marks what an agent did, as opposed to a fact about the user.
# Its value names the agent.
EXPERIENCE = "experience_of"
# A key of a memory's metadata that names the saved state in which a framework keeps the same text.
KEPT_FOR = "kept_for"
# A key of a message's metadata: an item of the Agents SDK, if it is more than a role and a text.
AGENTS_ITEM = "_agents_item"
# The id of a memory that holds a field of the user's profile. A simple card's key has three parts.
PROFILE = "_profile"
_PROFILE_FIELD = re.compile(rf"{PROFILE}\.(?:fields\.)?(.+)")
STRUCK = "[erased]"  # stands in a message where words were struck out
_SAID_IN = "said_in"  # the only key of a tombstone's metadata
_MADE_UP_KEY = re.compile(r"[0-9a-f]{12}(?:@[0-9a-f]{6})?")


class MemoryMode(StrEnum):
    """The built-in shapes of a user's memories."""

    NOTES = "notes"
    ENHANCED_NOTES = "enhanced_notes"
    JSON_CARDS = "json_cards"
    ADVANCED_JSON_CARDS = "advanced_json_cards"


class Ending(StrEnum):
    """How a version left the current memories."""

    UPDATED = "updated"
    AMENDED = "amended"  # the same content lives on, with other tags or details
    DELETED = "deleted"
    MERGED = "merged"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    EVICTED = "evicted"
    UNDONE = "undone"
    UNLEARNED = "unlearned"  # a second reading of its message would not store it
    SUGGESTED = "suggested"  # it was never current, and waits for a decision
    REJECTED = "rejected"  # a suggestion that the user turned down


def digest(*parts: object) -> str:
    """Return a short, stable name for some values, from which they cannot be read back."""
    text = "\x1f".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=10).hexdigest()


def own_summary_id(user_id: str, session_id: str) -> str:
    """Return the id of the summary that learning makes of a session. A program's has another."""
    return digest(user_id, session_id)


def short_id() -> str:
    """Return a random id for a change or an archived version."""
    return os.urandom(6).hex()


@dataclass(frozen=True, slots=True)
class Memory:
    """One version of a note or a card."""

    id: str
    content: Any  # a note's text, a simple card's value or an advanced card's fields
    session_id: str
    created_at: str
    updated_at: str
    tags: tuple[str, ...] = ()
    key: tuple[str, ...] = ()  # a card's place; its id is these parts joined by dots
    said_at: str | None = None  # only where retagging has moved `updated_at` away from it
    held_since: str | None = None  # only after a restore or a repeat, when it differs from `said`
    expires_at: str | None = None
    confidence: float | None = None
    pinned: bool = False
    version: int = 1
    sources: tuple[str, ...] = ()  # ids of the messages that it came from
    origins: tuple[str, ...] = ()  # digests of the imported records or messages behind it
    metadata: Json = field(default_factory=dict)
    extra: Json = field(default_factory=dict)  # keys that a person added by hand
    project: str | None = None
    agent: str | None = None
    learned_by: str | None = None  # OFFLINE, or the name of a chat model

    @property
    def provenance(self) -> Provenance:
        """How the memory came in. Only learning cites both messages and their digests."""
        if not self.origins:
            return "added"
        return "learned" if self.sources else "imported"

    @property
    def has_chosen_key(self) -> bool:
        """Whether it is a card whose key someone gave, as opposed to one that we made up."""
        return bool(self.key) and not _MADE_UP_KEY.fullmatch(self.key[-1])

    @property
    def profile_field(self) -> str | None:
        """The name of the field of the user's profile that it holds, if it holds one."""
        match = _PROFILE_FIELD.fullmatch(self.id)
        return match[1] if match else None

    @property
    def has_reusable_id(self) -> bool:
        """Whether its id is a name, which a later memory may take again, as a card's key is."""
        return bool(self.key or self.profile_field)

    @property
    def said(self) -> str:
        """When it was said, which retagging does not change."""
        return self.said_at or self.updated_at

    @property
    def origin(self) -> str:
        """A digest that identifies this version, also after an export and an import."""
        return digest(self.id, self.said, self.content)

    def expired(self, at: float) -> bool:
        """Tell whether the memory had expired at that POSIX time."""
        return self.expires_at is not None and instant(self.expires_at) <= at

    def copy(self) -> "Memory":
        """Return a copy whose dicts a caller may change. Those of a stored record are shared."""
        if isinstance(self.content, str) and not (self.metadata or self.extra):
            return replace(self, metadata={}, extra={})
        content, metadata, extra = copy.deepcopy((self.content, self.metadata, self.extra))
        return replace(self, content=content, metadata=metadata, extra=extra)


@dataclass(frozen=True, slots=True)
class Archived:
    """A version that is no longer current."""

    archive_id: str
    memory: Memory
    ending: Ending
    reason: str
    ended_at: str
    change: str
    successor: str | None = None
    place: int | None = None  # its index before the change; None if it was not current then
    restored_by: str | None = None
    written: str | None = None  # when it was written, as a stamp of `core.stamps`
    retired: str | None = None  # when its memory was retired, if that is how it ended


@dataclass(frozen=True, slots=True)
class Change:
    """An entry of the change log. It holds ids only: the texts are in the archive."""

    id: str
    at: str
    action: str
    reason: str
    written: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()
    undone_at: str | None = None
    made_in: str | None = None  # which copy of a folder store made it; see `stamps.copy_name`


@dataclass(frozen=True, slots=True)
class Review:
    """A pair that consolidation was unsure of."""

    id: str
    older: str
    newer: str
    keep: str
    reason: str
    same: bool = False


@dataclass(frozen=True, slots=True)
class Summary:
    """A text that stands in for a session's messages up to the number `last_seq`."""

    id: str
    session_id: str
    content: str
    last_seq: int
    created_at: str


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation."""

    id: str
    session_id: str
    role: str
    content: str
    timestamp: str
    name: str | None = None
    metadata: Json = field(default_factory=dict)
    seq: int = 0  # its place in the user's history, from 1; the store assigns it
    archived_at: str | None = None
    erased: str | None = None  # all that remains after `erase`: the former `origin`
    project: str | None = None
    agent: str | None = None
    struck: str | None = None  # the former `origin`, if `erase` has taken words out of the text

    @property
    def said(self) -> str:
        """When it was said."""
        return self.timestamp

    @property
    def origin(self) -> str:
        """A digest that identifies the message in every copy. Erasing does not change it."""
        return self.erased or self.struck or digest(self.id, self.session_id, self.content)

    @property
    def mark(self) -> str:
        """A digest of the id and the text alone, which stays the same in a forked conversation."""
        return digest("said", self.id, self.content)

    @property
    def visible(self) -> bool:
        """Whether the message is neither deleted nor erased."""
        return not (self.erased or self.archived_at)

    def tombstone(self) -> "Message":
        """Return the record without text that takes the message's place when it is erased."""
        # With this digest, erasing a project later still finds what was learned from the message.
        said_in = digest(self.origin, self.project) if self.project else None
        if self.erased:
            said_in = self.metadata.get(_SAID_IN)
        metadata = {_SAID_IN: said_in} if isinstance(said_in, str) else {}
        return Message("", "", "", "", "", metadata=metadata, seq=self.seq, erased=self.origin)

    def was_said_in(self, project: str) -> bool:
        """Tell whether an erased message belonged to that project."""
        return self.metadata.get(_SAID_IN) == digest(self.origin, project)

    def describe(self) -> Json:
        """Return the message as JSON output shows it."""
        return {
            "id": self.id,
            "session_id": self.session_id,
            "role": self.role,
            "name": self.name,
            "content": self.content,
            "timestamp": self.timestamp,
            "metadata": self.metadata,
            "project": self.project,
            "agent": self.agent,
        }


Progress = Callable[[int, int], None]  # done, total
