"""Judges one pair of claims, with the rules, the reader's scores and a few safeguards."""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from user_memory.consolidation.cards import compare_cards, parse_card
from user_memory.consolidation.claims import (
    Certainty,
    Claim,
    Reason,
    Verdict,
    same,
    strongest,
    update,
)
from user_memory.consolidation.rules import by_first_tag, compare_statements, parse_statement, plain
from user_memory.consolidation.scores import (
    FAINT_CHANGE,
    FAINT_SAME,
    USUAL_CLOSENESS,
    ScoreCache,
    Scores,
    frame,
    is_read_to_the_end,
    passages,
)
from user_memory.core.times import DAY_SECONDS
from user_memory.language.words import key_of, terms
from user_memory.models.reader.questions import tagged

_CHANGE = re.compile(r"(?i)\b(now|moved|no longer|any ?more|new|switched|changed|quit|stopped)\b")
_MOST_VALUE_KEYS = 24
# A newer claim that is this much less confident does not supersede without review.
CONFIDENCE_MARGIN = 0.2
_RELATIVE_DAY = re.compile(r"(?i)\b(today|yesterday|tonight|tomorrow|last night)\b|[今昨明][天日]")


# The probabilities at which a pair is applied or reviewed. They were chosen with
# benchmarks/consolidation_quality.py, above all so that few true facts are retired.
APPLY_CHANGE = 0.975
APPLY_NEW_VALUE = 0.92  # This is enough where two short notes differ only in their value.
APPLY_LONG = 0.985  # A longer note says several things, so more is lost if it is wrongly retired.
REVIEW_CHANGE = 0.5
REVIEW_SENTENCE = 0.85  # Long notes make many pairs, of which some look changed by chance.
APPLY_SAME = 0.98
APPLY_SAME_LONG = 0.992  # Longer notes on one subject often sound alike without being one fact.
REVIEW_SAME = 0.98
# The probabilities at which one text is taken to imply the other.
SAYS_MUCH, SAYS_ALL, SAYS_EXACTLY = 0.3, 0.9, 0.97
_FEW_WORDS, _MANY_WORDS = 3, 7  # These count content words only.
# The log-odds of a change fall by DISCOUNT for each unit of cosine below the usual, up to a limit.
DISCOUNT = 6.0
_FURTHEST = 0.25
# Two notes with this few pairs of passages are read against each other in full.
_SMALL_TABLE = 9


class Entry:
    """A claim with the parsed forms by which it is compared.

    A note has `plain`, `statement` and `passages`. A card has only `card`.
    """

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.card = parse_card(claim) if claim.key else None
        self.plain = "" if self.card else plain(claim.text)
        self.statement = None if self.card else parse_statement(claim.text)
        self.passages = () if self.card else passages(claim.text)
        self.passage_keys = [key_of(passage) for passage in self.passages]
        self.tag = claim.tags[0].strip().casefold() if claim.tags and not self.card else ""

    def position(self) -> tuple[object, ...]:
        """Return a key that sorts by time. At one instant, what sounds like an update is last."""
        claim = self.claim
        reports_change = bool(_CHANGE.search(claim.text))
        return claim.said, reports_change, claim.text, claim.key, claim.tags, claim.id

    def rule_keys(self) -> list[Hashable]:
        """Return index keys, of which this claim shares one with any that a rule may match."""
        if self.card:
            values = sorted({value for field in self.card.values.values() for value in field})
            by_value = [("value", value) for value in values[:_MOST_VALUE_KEYS]]
            return [("key", self.card.spelling), ("key words", self.card.words), *by_value]
        named = {"text": self.plain, "tag": self.tag}
        if self.statement:
            named |= {"gist": self.statement.gist, "attribute": self.statement.attribute}
        return [(kind, name) for kind, name in named.items() if name]


@dataclass(frozen=True)
class Judge:
    """Gives the verdict on a pair of claims when it is called."""

    cache: ScoreCache
    first_tag_wins: bool

    def __call__(self, older: Entry, newer: Entry, *, close: bool) -> Verdict | None:
        """Judge a pair. Unless it is `close` in meaning, it is read only if a rule matches it."""
        if older.card and newer.card:
            verdict = compare_cards(older.card, newer.card)
        else:
            verdict = self._notes(older, newer, close)
        if verdict is None or verdict.certainty is Certainty.FAINT:
            return verdict
        guard = _guard_merge if verdict.same else _guard_update
        return guard(older.claim, newer.claim, verdict)

    def _notes(self, older: Entry, newer: Entry, close: bool) -> Verdict | None:
        """Judge two notes by their texts, and then by their first tag if they share it."""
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
        """Judge two notes by their texts alone, with the wording rules and the reader."""
        ruled = None
        if older.statement and newer.statement:
            ruled = compare_statements(older.statement, newer.statement)
        if ruled and ruled.same:
            return ruled
        if not (close or ruled):
            return None
        read = _by_reader(older, newer, self.cache)
        if ruled is None:
            return read
        if self.cache.known(older.claim.text, newer.claim.text) is None:
            return ruled
        return _with_second_opinion(ruled, read)

    def _first_tag(self, older: Entry, newer: Entry) -> Verdict | None:
        """Apply the first-tag rule. If it is in doubt, the reader decides on a review."""
        ruled = by_first_tag(older.claim, newer.claim)
        is_short = len(older.passages) == len(newer.passages) == 1
        if not (ruled and ruled.reason is Reason.MAYBE_TAG and is_short):
            return ruled
        scores = self.cache.scores(*(tagged(newer.tag, e.claim.text) for e in (older, newer)))
        if scores is None:
            return ruled
        read = _as_change(scores, older.claim.text, newer.claim.text)
        return read and ruled._replace(certainty=min(read.certainty, Certainty.DOUBTFUL))


def _with_second_opinion(ruled: Verdict, read: Verdict | None) -> Verdict | None:
    """Combine a rule's verdict with the reader's.

    The reader decides where the rule is in doubt. Where the rule is sure but the reader sees no
    change at all, the pair goes to review.
    """
    if not ruled.sure:
        return read and read._replace(attribute=ruled.attribute)
    if read and read.same and read.certainty > Certainty.FAINT:
        return read
    return ruled if read else ruled.doubted(Reason.MAYBE_VALUE)


def _guard_merge(older: Claim, newer: Claim, verdict: Verdict) -> Verdict:
    """Send a merge to review if it may join two events, or keep a wording that expires."""
    if not verdict.sure:
        return verdict
    if newer.said - older.said >= DAY_SECONDS and _RELATIVE_DAY.search(newer.text):
        return verdict.doubted(Reason.SIMILAR)  # "Ran 5 km today", said on two days.
    fuller, other = (older, newer) if verdict.fuller < 0 else (newer, older)
    if verdict.reason is Reason.CONTAINED and fuller.temporary and not other.temporary:
        return verdict.doubted(Reason.TEMPORARY)
    return verdict


def _guard_update(older: Claim, newer: Claim, verdict: Verdict) -> Verdict:
    """Send an update to review if the newer claim is no later, expires or is less confident."""
    if not verdict.sure:
        return verdict
    if older.said == newer.said:
        return verdict.doubted(Reason.SAME_INSTANT)
    if newer.undated not in (None, older.undated):  # Its time is only that of its import.
        return verdict.doubted(Reason.NO_DATE)
    if newer.temporary and not older.temporary:
        return verdict.doubted(Reason.TEMPORARY)
    trusted = 1.0 if older.confidence is None else older.confidence
    if newer.confidence is not None and trusted - newer.confidence > CONFIDENCE_MARGIN + 1e-9:
        return verdict.doubted(Reason.LESS_CONFIDENT)
    return verdict


def _by_reader(older: Entry, newer: Entry, cache: ScoreCache) -> Verdict | None:
    """Judge two notes by the reader's scores for their passages.

    The older note is retired only when each of its passages is ended or repeated.
    """
    small = len(older.passages) * len(newer.passages) <= _SMALL_TABLE
    look_up = cache.scores if small else cache.known
    table = [[_on_passages(old, new, look_up) for new in newer.passages] for old in older.passages]
    if older.passages == (older.claim.text,) and newer.passages == (newer.claim.text,):
        return table[0][0]
    fates = [_passage_verdict(row) for row in table]
    whole = is_read_to_the_end(older.claim.text) and all(
        fate and fate.sure and fate.fuller >= 0 for fate in fates
    )
    change = strongest(*(fate for fate in fates if fate and not fate.same))
    if change and change.likelihood < REVIEW_SENTENCE:
        change = change._replace(certainty=Certainty.FAINT)
    if change and (whole or len(fates) == 1):
        return change
    if change:
        certainty = min(change.certainty, Certainty.DOUBTFUL)
        return change._replace(certainty=certainty, reason=Reason.PARTLY_CHANGED)
    # Merge only if each note repeats all of the other. A fact that was merged into a longer note
    # could no longer be updated by itself.
    repeated = [_passage_verdict(column) for column in zip(*table, strict=True)]
    if whole and all(fate and fate.same and fate.sure for fate in repeated):
        return Verdict(True, Certainty.SURE, Reason.REWORDED)
    if all(fate and fate.certainty > Certainty.FAINT for fate in fates):
        return Verdict(True, Certainty.DOUBTFUL, Reason.CONTAINED, fuller=1)
    return None


def _passage_verdict(verdicts: Sequence[Verdict | None]) -> Verdict | None:
    """Pick the verdict on one passage. If the other note repeats it, it holds in any case."""
    repeated = [verdict for verdict in verdicts if verdict and verdict.same and verdict.sure]
    return strongest(*repeated, *verdicts)


def _on_passages(
    old: str, new: str, look_up: Callable[[str, str], Scores | None]
) -> Verdict | None:
    if old == new:
        return Verdict(True, Certainty.SURE, Reason.DUPLICATE)
    scores = look_up(old, new)
    if scores is None:
        return None
    return strongest(_as_change(scores, old, new), _as_same(scores, old, new))


def _as_change(scores: Scores, old: str, new: str) -> Verdict | None:
    """Turn the reader's scores into the verdict that the newer text ends the older, if it may."""
    changed = scores.ends + scores.partly
    if changed < FAINT_CHANGE:
        return None
    needed = APPLY_LONG if _content_words(old) >= _MANY_WORDS else APPLY_CHANGE
    if frame(old) and frame(old) == frame(new):
        needed = APPLY_NEW_VALUE
    if _discounted(scores.ends, scores.closeness) >= needed:
        return Verdict(False, Certainty.SURE, Reason.ENDED)
    changed = _discounted(changed, scores.closeness)
    certainty = Certainty.DOUBTFUL if changed >= REVIEW_CHANGE else Certainty.FAINT
    reason = Reason.PARTLY_CHANGED if scores.partly > scores.ends else Reason.MAYBE_CHANGED
    return Verdict(False, certainty, reason, likelihood=changed)


def _discounted(probability: float, closeness: float) -> float:
    """Lower the probability of a change for two texts that are far apart in meaning.

    The reader sees only one pair, so it tends to take news of any change as ending the older note.
    """
    distance = min(max(USUAL_CLOSENESS - closeness, 0.0), _FURTHEST)
    odds = probability * math.exp(-DISCOUNT * distance)
    return odds / (odds + 1 - probability)


def _as_same(scores: Scores, old: str, new: str) -> Verdict | None:
    """Turn the reader's scores into the verdict that two texts are one fact, if they may be."""
    if scores.same < FAINT_SAME:
        return None
    in_newer, in_older = scores.newer_says_all >= SAYS_ALL, scores.older_says_all >= SAYS_ALL
    # The reader overlooks numbers that differ, so they are compared here.
    old_numbers, new_numbers = (set(re.findall(r"\d+", text)) for text in (old, new))
    if old_numbers and new_numbers:
        in_newer &= old_numbers <= new_numbers
        in_older &= new_numbers <= old_numbers
    fuller = in_newer - in_older
    needed = APPLY_SAME_LONG if min(map(_content_words, (old, new))) > _FEW_WORDS else APPLY_SAME
    if scores.same >= needed and (in_newer or in_older) and _loses_nothing(scores, old, new):
        reason = Reason.CONTAINED if fuller else Reason.REWORDED
        return Verdict(True, Certainty.SURE, reason, fuller=fuller)
    certainty = Certainty.DOUBTFUL if scores.same >= REVIEW_SAME else Certainty.FAINT
    return Verdict(True, certainty, Reason.SIMILAR, fuller=fuller, likelihood=scores.same)


def _loses_nothing(scores: Scores, old: str, new: str) -> bool:
    """Return whether two texts, of which one implies the other, can safely become one."""
    shorter, longer = sorted((old, new), key=len)
    if plain(longer).startswith(plain(shorter)):  # "Has a dog", "Has a dog named Rex"
        return True
    in_return = min(scores.newer_says_all, scores.older_says_all)
    fewest, most = sorted(map(_content_words, (old, new)))
    if most >= _MANY_WORDS:  # A long text says several things, and the reader may overlook one.
        return in_return >= SAYS_EXACTLY
    # A text as short as "I have kids" is implied by many facts that do not restate it.
    return in_return >= SAYS_MUCH or fewest > _FEW_WORDS


def _content_words(text: str) -> int:
    """Count the different words of a text that carry meaning."""
    return len(set(terms(text)) - {"user"})
