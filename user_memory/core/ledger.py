"""All that is kept about one user's memories, and commits as one.

Which messages have been learned from, by what they are and not by where they stand.

The mark `PROCESSED` is a position in one history. A restored backup, git or a sync tool can put
another history beside the same ledger, so the ledger also keeps a short key for each message.

The pairs that wait for a person's decision, and what they mean for a reader meanwhile.
"""

import base64
import copy
from collections.abc import Iterable, Mapping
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
    """A store reads and writes it; only `core.edit` changes it."""

    user_id: str
    layout: str  # the payload's shape: the file's `type`
    mode: str
    memories: dict[str, Memory] = field(default_factory=dict)
    archive: list[Archived] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    kept_apart: dict[str, list[str]] = field(default_factory=dict)  # change id -> memory ids
    spent_origins: list[str] = field(default_factory=list)  # never to be taken in again
    progress: Json = field(default_factory=dict)  # how far each background job has come
    unreadable: list[Unreadable] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # top-level keys that a person added by hand
    # What merging two copies needs. See `core.stamps`, `core.tombstones` and `core.learned`.
    edited: dict[str, str] = field(default_factory=dict)  # memory id -> stamp
    erasures: dict[str, list[str]] = field(default_factory=dict)  # its id -> digests of what went
    learned: dict[str, str] = field(
        default_factory=dict
    )  # "here" or a merge's id -> messages' keys

    def copy(self) -> "Ledger":
        """Its containers are new and its records shared, so replace a record to change it."""
        return Ledger(*(copy.copy(getattr(self, name)) for name in self.__slots__))

    def all_versions(self) -> list[Memory]:
        """The current memories, then the archived ones."""
        return [*self.memories.values(), *(entry.memory for entry in self.archive)]


OWN = "here"  # the label, in `Ledger.learned`, of what was not learned in another copy
_KEY_CHARS = 8


def message_key(origin: str) -> str:
    """The key of the message with that origin. Erasing the message does not change it."""
    return base64.b64encode(bytes.fromhex(digest(origin)))[:_KEY_CHARS].decode()


def message_keys(messages: Iterable[Message]) -> str:
    """Their keys, run together."""
    return "".join(message_key(message.origin) for message in messages)


def split_keys(*texts: str) -> set[str]:
    """The keys that were run together in the texts."""
    return {text[at : at + _KEY_CHARS] for text in texts for at in range(0, len(text), _KEY_CHARS)}


def learned_keys(ledger: Ledger) -> set[str]:
    """Of every message that was learned from, here or in a copy that was merged in."""
    return split_keys(*ledger.learned.values())


def cited_keys(ledger: Ledger) -> set[str]:
    """Of the messages that memories came from: all that is sure where version 1 kept no keys."""
    return {message_key(origin) for memory in ledger.all_versions() for origin in memory.origins}


Rank = TypeVar("Rank")


def review_id(older: Memory, newer: Memory) -> str:
    """It changes when either text does."""
    return digest(older.id, older.content, newer.id, newer.content)[:12]


def refusal_labels(ledger: Ledger) -> dict[str, set[str]]:
    """By memory id. Two memories that share a label were refused as a pair."""
    labels: dict[str, set[str]] = {}
    for label, group in ledger.kept_apart.items():
        for memory_id in group:
            labels.setdefault(memory_id, set()).add(label)
    return labels


def pending_reviews(ledger: Ledger) -> list[Review]:
    """Those whose memories are both still current and say the same as when they were paired."""
    labels = refusal_labels(ledger) if ledger.reviews else {}
    pending = []
    for review in ledger.reviews:
        older, newer = ledger.memories.get(review.older), ledger.memories.get(review.newer)
        refused = labels.get(review.older, set()) & labels.get(review.newer, set())
        if older and newer and not refused and review.id == review_id(older, newer):
            pending.append(review)
    return pending


def doubtful_updates(ledger: Ledger) -> dict[str, Memory]:
    """For the id of each memory that a review proposes to replace, the memory that would."""
    proposed = (review for review in pending_reviews(ledger) if not review.same)
    return {review.older: ledger.memories[review.newer] for review in proposed}


def replacements_first(
    ranked: Iterable[tuple[Memory, Rank]], outdated_by: Mapping[str, Memory]
) -> list[tuple[Memory, Rank]]:
    """Put before each memory those that may have replaced it, with its rank."""
    ordered: dict[str, tuple[Memory, Rank]] = {}
    for memory, rank in ranked:
        chain = {memory.id: memory}
        while memory.id in outdated_by and outdated_by[memory.id].id not in chain:
            memory = outdated_by[memory.id]
            chain[memory.id] = memory
        for link in reversed(chain.values()):
            ordered.setdefault(link.id, (link, rank))
    return list(ordered.values())
