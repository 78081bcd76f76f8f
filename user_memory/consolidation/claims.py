"""The types that consolidation takes and returns, and its verdict on one pair of claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, Literal, NamedTuple, TypeAlias

CACHE_PREFIX = "verdicts."  # starts the names of the blobs that hold what the reader has said

Action: TypeAlias = Literal["merge", "supersede", "review"]


@dataclass(frozen=True, slots=True)
class Claim:
    """A current memory, as far as consolidation needs to know it."""

    id: str
    text: str
    """A note's text; for a card, its values without the key."""
    said: float
    """POSIX time at which it was said."""
    tags: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """A card's path; empty for a note."""
    fields: Mapping[str, Any] | None = None
    """A card's own fields, without those that only describe the card."""
    scope: str = ""
    """A person, speaker or application. Claims of different scopes are never paired."""
    apart: frozenset[str] = frozenset()
    """Claims that share a label were refused as a pair, and are left alone."""
    temporary: bool = False
    """It expires, so it does not replace a lasting fact without review."""
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """What to do with one pair of claims, named by their ids."""

    action: Action
    older: str
    newer: str
    keep: str
    """The claim that stays; for a review, the one that would stay on acceptance."""
    reason: str
    """A fixed phrase without any word from the memories, so that a log may hold it."""
    attribute: str = ""
    """What the pair is about. It may hold the memories' words."""
    same: bool = False
    """For a review: accepting it merges rather than supersedes."""


class Reason(StrEnum):
    """Reasons are logged and outlive an erasure, so none quotes a memory."""

    DUPLICATE = "the same text"
    REWORDED = "the same fact in other words"
    CONTAINED = "one says all that the other says, and more"
    SIMILAR = "possibly the same fact"
    NEW_VALUE = "a new value for something that has one at a time"
    ENDED = "the newer says that it no longer holds"
    MAYBE_VALUE = "another value for something that may have several"
    MAYBE_CHANGED = "the newer may have ended the older"
    PARTLY_CHANGED = "only part of the older seems to have changed"
    FIRST_TAG = "the newest with the same first tag"
    MAYBE_TAG = "the same first tag, but both may hold"
    SAME_CARD = "the same fact under two keys"
    SAME_KEY = "a new value under another spelling of the key"
    SAME_INSTANT = "they conflict, but were said at the same instant"
    TEMPORARY = "the one that would stay expires and the other does not"
    LESS_CONFIDENT = "they conflict, but the newer is less certain"


class Certainty(IntEnum):
    FAINT = 1  # worth a provider's look, but not a person's
    DOUBTFUL = 2  # goes to review
    SURE = 3  # is applied


class Verdict(NamedTuple):
    """Two claims are the same, or the newer ends the older. Unrelated claims have no verdict."""

    same: bool
    certainty: Certainty
    reason: Reason
    attribute: str = ""
    fuller: int = 0
    """For the same fact: negative when the older says more, positive when the newer does."""
    likelihood: float = 1.0
    """Puts the likelier of two doubtful pairs first."""

    @property
    def sure(self) -> bool:
        """Whether it is to be applied."""
        return self.certainty is Certainty.SURE

    def doubted(self, reason: Reason) -> "Verdict":
        """The same verdict, for review."""
        return self._replace(certainty=Certainty.DOUBTFUL, reason=reason)


def same(reason: Reason, *, sure: bool = True, fuller: int = 0) -> Verdict:
    """The two are one fact."""
    return Verdict(True, Certainty.SURE if sure else Certainty.DOUBTFUL, reason, fuller=fuller)


def update(reason: Reason, attribute: str = "", *, sure: bool = True) -> Verdict:
    """The newer ends the older."""
    return Verdict(False, Certainty.SURE if sure else Certainty.DOUBTFUL, reason, attribute)


def strongest(*verdicts: Verdict | None) -> Verdict | None:
    """The most certain, and of those the first."""
    return max(filter(None, verdicts), key=lambda verdict: verdict.certainty, default=None)
