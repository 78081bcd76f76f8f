"""Judges one pair of claims: by the rules, by the reader, and then by the guards."""

import re
from dataclasses import dataclass

from user_memory.consolidation.cards import compare_cards
from user_memory.consolidation.claims import Claim
from user_memory.consolidation.entries import Entry
from user_memory.consolidation.first_tag import by_first_tag
from user_memory.consolidation.notes import as_change, read_notes
from user_memory.consolidation.plain_rules import compare_statements
from user_memory.consolidation.readings import Readings
from user_memory.consolidation.verdict import Certainty, Reason, Verdict, same, strongest, update
from user_memory.core.times import DAY_SECONDS
from user_memory.models.reader.questions import tagged

# A newer claim that is this much less confident does not supersede unasked.
CONFIDENCE_MARGIN = 0.2
_RELATIVE_DAY = re.compile(r"(?i)\b(today|yesterday|tonight|tomorrow|last night)\b|[今昨明][天日]")


@dataclass(frozen=True)
class Judge:
    readings: Readings
    first_tag_wins: bool

    def __call__(self, older: Entry, newer: Entry, *, close: bool) -> Verdict | None:
        """Unless they are `close`, the reader sees the pair only if a rule suspects it."""
        if older.card and newer.card:
            verdict = compare_cards(older.card, newer.card)
        else:
            verdict = self._notes(older, newer, close)
        if verdict is None or verdict.certainty is Certainty.FAINT:
            return verdict
        guard = _guard_merge if verdict.same else _guard_update
        return guard(older.claim, newer.claim, verdict)

    def _notes(self, older: Entry, newer: Entry, close: bool) -> Verdict | None:
        if older.plain == newer.plain:
            return same(Reason.DUPLICATE)
        verdict = self._texts(older, newer, close)
        if not newer.tag or newer.tag != older.tag or (verdict and verdict.same and verdict.sure):
            return verdict
        tag = newer.claim.tags[0]
        if self.first_tag_wins:
            return update(Reason.FIRST_TAG, tag)
        if verdict and verdict.sure:
            return verdict._replace(attribute=tag)
        by_tag = self._first_tag(older, newer)
        if by_tag and not close:
            verdict = self._texts(older, newer, close=True)
        # Retiring a note that the newer touches or repeats only in part would lose the rest.
        in_part = verdict and (verdict.same or verdict.reason is Reason.PARTLY_CHANGED)
        if verdict and in_part and verdict.certainty > Certainty.FAINT:
            return verdict
        return strongest(by_tag, verdict and verdict._replace(attribute=tag))

    def _texts(self, older: Entry, newer: Entry, close: bool) -> Verdict | None:
        ruled = None
        if older.statement and newer.statement:
            ruled = compare_statements(older.statement, newer.statement)
        if ruled and ruled.same:
            return ruled
        if not (close or ruled):
            return None
        read = read_notes(older, newer, self.readings)
        if ruled is None:
            return read
        if self.readings.known(older.claim.text, newer.claim.text) is None:
            return ruled
        return _with_second_opinion(ruled, read)

    def _first_tag(self, older: Entry, newer: Entry) -> Verdict | None:
        """Where the rule is in doubt, the reader says whether the pair is worth a review."""
        ruled = by_first_tag(older.claim, newer.claim)
        is_short = len(older.passages) == len(newer.passages) == 1
        if not (ruled and ruled.reason is Reason.MAYBE_TAG and is_short):
            return ruled
        scores = self.readings.scores(*(tagged(newer.tag, e.claim.text) for e in (older, newer)))
        if scores is None:
            return ruled
        read = as_change(scores)
        return read and ruled._replace(certainty=min(read.certainty, Certainty.DOUBTFUL))


def _with_second_opinion(ruled: Verdict, read: Verdict | None) -> Verdict | None:
    """The reader settles a rule's doubt, and raises one where it sees no change at all."""
    if not ruled.sure:
        return read and read._replace(attribute=ruled.attribute)
    if read and read.same and read.certainty > Certainty.FAINT:
        return read
    return ruled if read else ruled.doubted(Reason.MAYBE_VALUE)


def _guard_merge(older: Claim, newer: Claim, verdict: Verdict) -> Verdict:
    if not verdict.sure:
        return verdict
    if newer.said - older.said >= DAY_SECONDS and _RELATIVE_DAY.search(newer.text):
        return verdict.doubted(Reason.SIMILAR)  # "Ran 5 km today", said on two days.
    fuller, other = (older, newer) if verdict.fuller < 0 else (newer, older)
    if verdict.reason is Reason.CONTAINED and fuller.temporary and not other.temporary:
        return verdict.doubted(Reason.TEMPORARY)
    return verdict


def _guard_update(older: Claim, newer: Claim, verdict: Verdict) -> Verdict:
    if not verdict.sure:
        return verdict
    if older.said == newer.said:
        return verdict.doubted(Reason.SAME_INSTANT)
    if newer.temporary and not older.temporary:
        return verdict.doubted(Reason.TEMPORARY)
    trusted = 1.0 if older.confidence is None else older.confidence
    if newer.confidence is not None and trusted - newer.confidence > CONFIDENCE_MARGIN + 1e-9:
        return verdict.doubted(Reason.LESS_CONFIDENT)
    return verdict
