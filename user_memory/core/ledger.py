"""The ledger: one user's memories with their archive and bookkeeping, which commit together.

The functions here read a ledger. They tell which messages were learned from or erased, and which
pairs of memories wait for a person's decision.
"""

import base64
import copy
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from user_memory.core.records import (
    Archived,
    Change,
    Json,
    Memory,
    Message,
    Review,
    Summary,
    digest,
)

# Keys of `Ledger.progress` whose values count in messages' `seq`.
PROCESSED, SET_ASIDE, SUMMARISED = "processed", "set_aside", "summarised"
CHECKED = "checked"  # the mark `PROCESSED`, and the fingerprint of the history that it was made on
MERGED = "merged"  # by the id of a merge, the keys of the messages that it showed and that it hid
MERGED_STATES = "merged_states"  # by the id of a merge, the saved states that it replaced
SEALS = "seals"  # the `seal` of each version that the program wrote, run together
VACATED = "vacated"  # is set when everything is erased, until a memory is stored again


class Unreadable(NamedTuple):
    """A record that makes no sense to us. It is written back as it was found."""

    id: str
    place: tuple[str, ...]  # a card's key, or a note's position
    raw: Any
    problem: str
    details: Json | None = None

    def __str__(self) -> str:
        number = f" (number {int(self.place[0]) + 1})" if self.id != ".".join(self.place) else ""
        return f"Record {self.id}{number} cannot be read: {self.problem}."


@dataclass(slots=True)
class Ledger:
    """One user's memories and all that is kept about them. Change it only through an `Edit`."""

    user_id: str
    layout: str  # the payload's shape: the file's `type`
    mode: str
    memories: dict[str, Memory] = field(default_factory=dict)
    archive: list[Archived] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    kept_apart: dict[str, list[str]] = field(default_factory=dict)  # change id -> memory ids
    spent_origins: list[str] = field(default_factory=list)  # digests of erased sources
    progress: Json = field(default_factory=dict)  # how far each background job has come
    unreadable: list[Unreadable] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # top-level keys that a person added by hand
    # Merging two copies needs the rest. See `core.stamps` and `erasure.marks`.
    edited: dict[str, str] = field(default_factory=dict)  # memory id -> stamp
    erasures: dict[str, list[str]] = field(default_factory=dict)  # its id -> digests of what went
    # The keys of the messages that were learned from, under OWN or under the id of a merge. The
    # number PROCESSED is not enough, since git or a backup can put another history in place.
    learned: dict[str, str] = field(default_factory=dict)

    @property
    def is_vacated(self) -> bool:
        """Whether everything was erased and no memory was stored since, so that any mode fits."""
        return VACATED in self.progress and not (self.memories or self.archive or self.unreadable)

    def copy(self) -> "Ledger":
        """Return a copy with new containers. The records are shared, so never change one."""
        return Ledger(*(copy.copy(getattr(self, name)) for name in self.__slots__))

    def all_versions(self) -> list[Memory]:
        """Return the current memories, followed by the archived versions."""
        return [*self.memories.values(), *(entry.memory for entry in self.archive)]


OWN = "here"  # the label, in `Ledger.learned`, of what was not learned in another copy
_KEY_CHARS = 8


def message_key(origin: str) -> str:
    """Return the short key of the message with that origin."""
    return _short_key(origin)


def seal(memory: Memory) -> str:
    """Return a short key of a version, by which a merge tells it from an edit made by hand."""
    typed = (memory.content, memory.tags, memory.pinned, memory.expires_at, memory.extra)
    return _short_key(memory.id, memory.created_at, json.dumps(typed, sort_keys=True))


def _short_key(*parts: object) -> str:
    return base64.b64encode(bytes.fromhex(digest(*parts)))[:_KEY_CHARS].decode()


def message_keys(messages: Iterable[Message]) -> str:
    """Return the keys of the messages, run together into one text."""
    return "".join(message_key(message.origin) for message in messages)


def split_keys(*texts: str) -> set[str]:
    """Return the keys that were run together in the texts."""
    return {text[at : at + _KEY_CHARS] for text in texts for at in range(0, len(text), _KEY_CHARS)}


def learned_keys(ledger: Ledger) -> set[str]:
    """Return the keys of the messages that were learned from, here or in a merged copy."""
    return split_keys(*ledger.learned.values())


def cited_keys(ledger: Ledger) -> set[str]:
    """Return the keys of the messages that memories cite. Format 1 tells of no other learning."""
    return {message_key(origin) for memory in ledger.all_versions() for origin in memory.origins}


def erased_message_test(ledger: Ledger) -> Callable[[Message], bool]:
    """Return a test for whether a message was erased or had words struck, under any session id."""
    spent = set(ledger.spent_origins)
    return lambda message: bool(spent) and message.mark in spent


Rank = TypeVar("Rank")


def review_id(older: Memory, newer: Memory) -> str:
    """Return the id of a pair under review. It changes when either text does."""
    return digest(older.id, older.content, newer.id, newer.content)[:12]


def refusal_labels(ledger: Ledger) -> dict[str, set[str]]:
    """Return labels by memory id. Two memories that share a label must never be paired again."""
    labels: dict[str, set[str]] = {}
    for label, group in ledger.kept_apart.items():
        for memory_id in group:
            labels.setdefault(memory_id, set()).add(label)
    return labels


def pending_reviews(ledger: Ledger) -> list[Review]:
    """Return the pairs whose memories are still current and unchanged since they were paired."""
    labels = refusal_labels(ledger) if ledger.reviews else {}
    pending = []
    for review in ledger.reviews:
        older, newer = ledger.memories.get(review.older), ledger.memories.get(review.newer)
        refused = labels.get(review.older, set()) & labels.get(review.newer, set())
        if older and newer and not refused and review.id == review_id(older, newer):
            pending.append(review)
    return pending


def doubtful_updates(ledger: Ledger) -> dict[str, Memory]:
    """Map the id of each memory that a review proposes to replace to its proposed successor."""
    proposed = (review for review in pending_reviews(ledger) if not review.same)
    return {review.older: ledger.memories[review.newer] for review in proposed}


def replacements_first(
    ranked: Iterable[tuple[Memory, Rank]], outdated_by: Mapping[str, Memory]
) -> list[tuple[Memory, Rank]]:
    """Return the ranked memories, each preceded by those that may have replaced it."""
    ordered: dict[str, tuple[Memory, Rank]] = {}
    for memory, rank in ranked:
        chain = {memory.id: memory}
        while memory.id in outdated_by and outdated_by[memory.id].id not in chain:
            memory = outdated_by[memory.id]
            chain[memory.id] = memory
        for link in reversed(chain.values()):
            ordered.setdefault(link.id, (link, rank))
    return list(ordered.values())
