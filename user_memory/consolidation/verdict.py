"""The outcome of comparing two facts, and the reasons that people are shown."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """Reasons are logged and outlive an erasure, so none quotes a memory."""

    DUPLICATE = "the same text"
    REWORDED = "the same fact in other words"
    CONTAINED = "one says all that the other says, and more"
    SIMILAR = "possibly the same fact"
    NEW_VALUE = "a new value for something that has one at a time"
    NEW_NUMBER = "a changed number, time or date"
    REVERSED = "the newer says that it no longer holds"
    REPLACED = "the newer names what it replaces"
    MAYBE_VALUE = "another value for something that may have several"
    MAYBE_CHANGED = "the newer reports a change on a related matter"
    PARTLY_CHANGED = "only part of the older seems to have changed"
    FIRST_TAG = "the newest with the same first tag"
    MAYBE_TAG = "the same first tag, but both may hold"
    SAME_CARD = "the same fact under two keys"
    SAME_KEY = "a new value under another spelling of the key"
    SAME_INSTANT = "they conflict, but were said at the same instant"
    TEMPORARY = "the one that would stay expires and the other does not"
    LESS_CONFIDENT = "they conflict, but the newer is less certain"


class Verdict(NamedTuple):
    """Two facts are the same, or the newer ends the older. Unrelated facts have no verdict."""

    same: bool
    sure: bool
    reason: Reason
    attribute: str = ""
    fuller: int = 0
    """For the same fact: negative when the older says more, positive when the newer does."""

    def doubted(self, reason: Reason) -> "Verdict":
        return self._replace(sure=False, reason=reason)


def same(reason: Reason, *, sure: bool = True, fuller: int = 0) -> Verdict:
    return Verdict(True, sure, reason, fuller=fuller)


def update(reason: Reason, attribute: str = "", *, sure: bool = True) -> Verdict:
    return Verdict(False, sure, reason, attribute)


def strongest(*verdicts: Verdict | None) -> Verdict | None:
    return max(filter(None, verdicts), key=lambda verdict: verdict.sure, default=None)
