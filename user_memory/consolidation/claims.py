"""The types that consolidation takes and returns, and its verdict on one pair of claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, Literal, NamedTuple, TypeAlias

CACHE_PREFIX = "verdicts."  # The cache entries that hold the reader's scores start with this.

Action: TypeAlias = Literal["merge", "supersede", "review"]


@dataclass(frozen=True, slots=True)
class Claim:
    """A current memory, as far as consolidation needs to know it."""

    id: str
    text: str
    """The text of a note, or the values of a card without its key."""
    said: float
    """The POSIX time at which the memory was said."""
    tags: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """The path of a card. It is empty for a note."""
    fields: Mapping[str, Any] | None = None
    """A card's own fields, without those that only describe the card."""
    scope: str = ""
    """A person, speaker or application. Claims of different scopes are never paired."""
    apart: frozenset[str] = frozenset()
    """Labels of the user's refusals. Two claims that share a label are never merged or ended."""
    temporary: bool = False
    """Whether the memory expires. If so, it does not replace a lasting fact without review."""
    confidence: float | None = None
    undated: str | None = None
    """For a memory that was imported without a date, a name of the file that it came from."""


@dataclass(frozen=True, slots=True)
class Decision:
    """What to do with one pair of claims, named by their ids."""

    action: Action
    older: str
    newer: str
    keep: str
    """The id of the claim that stays, or that would stay if the review were accepted."""
    reason: str
    """A fixed phrase without any word from the memories, so that a log may hold it."""
    attribute: str = ""
    """What the pair is about. It may hold the memories' words."""
    same: bool = False
    """Whether accepting this review merges the pair, rather than superseding the older claim."""


class Reason(StrEnum):
    """Why a decision was made. The log keeps reasons after an erasure, so none quotes a memory."""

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
    NO_DATE = "they conflict, but the one that was imported has no date"
    LESS_CONFIDENT = "they conflict, but the newer is less certain"


class Certainty(IntEnum):
    """How sure a verdict is, which decides what is done with the pair."""

    FAINT = 1  # Only a provider is asked about the pair, if there is one.
    DOUBTFUL = 2  # The pair goes to review.
    SURE = 3  # The verdict is applied.


class Verdict(NamedTuple):
    """A finding that two claims are the same fact, or that the newer ends the older.

    Two claims that both hold have no verdict, which is written as None.
    """

    same: bool
    certainty: Certainty
    reason: Reason
    attribute: str = ""
    fuller: int = 0
    """Which of two wordings says more: negative for the older, and positive for the newer."""
    likelihood: float = 1.0
    """The reader's probability, by which doubtful pairs are sorted."""

    @property
    def sure(self) -> bool:
        """Whether the verdict is to be applied without review."""
        return self.certainty is Certainty.SURE

    def doubted(self, reason: Reason) -> "Verdict":
        """Return a copy of this verdict that goes to review, for the given reason."""
        return self._replace(certainty=Certainty.DOUBTFUL, reason=reason)


def same(reason: Reason, *, sure: bool = True, fuller: int = 0) -> Verdict:
    """Return the verdict that two claims are the same fact."""
    return Verdict(True, Certainty.SURE if sure else Certainty.DOUBTFUL, reason, fuller=fuller)


def update(reason: Reason, attribute: str = "", *, sure: bool = True) -> Verdict:
    """Return the verdict that the newer claim ends the older."""
    return Verdict(False, Certainty.SURE if sure else Certainty.DOUBTFUL, reason, attribute)


def strongest(*verdicts: Verdict | None) -> Verdict | None:
    """Return the most certain of the verdicts, or the first of several that are equally certain."""
    return max(filter(None, verdicts), key=lambda verdict: verdict.certainty, default=None)
