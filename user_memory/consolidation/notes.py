"""Compares the texts of two notes, statement by statement."""

from collections.abc import Sequence

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.statements import Statement
from user_memory.consolidation.english.syntax import Change, Mood
from user_memory.consolidation.english.tokens import Shape
from user_memory.consolidation.reversals import denial, opposite_state
from user_memory.consolidation.sameness import difference, restates
from user_memory.consolidation.updates import new_value
from user_memory.consolidation.verdict import Reason, Verdict, same, strongest, update

# Cosines of MiniLM vectors from which a pair is worth a person's look.
CLOSE_FOR_CHANGE = 0.35
CLOSE_FOR_SAME = 0.70
# Long statements share words by chance.
_SHORT = 9


def compare(
    older: Sequence[Statement], newer: Sequence[Statement], older_year: int
) -> Verdict | None:
    """A note is retired only when each of its statements is ended or repeated."""
    if not older or not newer or other_voice(older[0], newer[0]):
        return None
    table = [[_relate(old, new, older_year) for new in newer] for old in older]
    fates = [_fate(row) for row in table]
    changes = [fate for fate in fates if fate and not fate.same]
    if changes:
        if not all(fate and fate.sure and fate.fuller >= 0 for fate in fates):
            whole = len(older) == 1
            return changes[0] if whole else changes[0].doubted(Reason.PARTLY_CHANGED)
        return changes[0]
    repeats = [_fate([row[column] for row in table]) for column in range(len(newer))]
    in_newer = all(fate and fate.fuller >= 0 for fate in fates)
    in_older = all(fate and fate.fuller <= 0 for fate in repeats)
    if not (in_newer or in_older):
        return None
    sure = all(fate.sure for fate in fates if fate)
    if in_newer and in_older:
        return same(Reason.REWORDED, sure=sure)
    return same(Reason.CONTAINED, sure=sure, fuller=1 if in_newer else -1)


def other_voice(old: Statement, new: Statement) -> bool:
    """Either "I" or "she" may be the user, but not both in one pair."""
    voices = {old.clause.voice, new.clause.voice} - {"", "user"}
    return len(voices) == 2 and voices != {"i", "we"}


def _fate(verdicts: list[Verdict | None]) -> Verdict | None:
    """A statement that the newer note repeats still holds, whatever else that note says."""
    repeated = [verdict for verdict in verdicts if verdict and verdict.same and verdict.sure]
    return strongest(*repeated, *verdicts)


def _relate(old: Statement, new: Statement, older_year: int) -> Verdict | None:
    if repeated := restates(old, new):
        return repeated
    verdict = strongest(denial(old, new), opposite_state(old, new), new_value(old, new))
    if verdict and verdict.sure:
        history = new.year is not None and new.year < older_year
        unnamed = bool(old.subject) and old.subject[-1] in lexicon.ACQUAINTANCES
        unnamed = unnamed and "best" not in old.subject and not new.clause.change
        anyone = any(
            s.clause.subject[:1] and s.clause.subject[0].word in _ANYONE for s in (old, new)
        )
        if history or unnamed or anyone:
            return verdict.doubted(Reason.MAYBE_CHANGED)
    return verdict


_ANYONE = frozenset({"a", "an", "one", "it", "this", "that", "there", "someone"})


def suspect(
    older: Sequence[Statement], newer: Sequence[Statement], closeness: float = 0.0
) -> Verdict | None:
    """A doubt about notes whose structure decides nothing, from shared words or close meaning."""
    if len(older) != 1 or not 1 <= len(newer) <= 2 or other_voice(older[0], newer[0]):
        return None
    old = older[0]
    if any(_may_end(old, new, closeness) for new in newer):
        return update(Reason.MAYBE_CHANGED, sure=False)
    if len(newer) == 1 and _may_repeat(old, newer[0], closeness):
        return same(Reason.SIMILAR, sure=False, fuller=len(newer[0].terms) - len(old.terms))
    return None


def _other_subject(old: Statement, new: Statement) -> bool:
    if not old.people <= new.words or not new.people <= old.words:
        return True
    named = [
        {token.lemma for token in s.clause.subject if token.name or token.shape is not Shape.WORD}
        for s in (old, new)
    ]
    return bool(named[0] - new.words and named[1] - old.words)


def _may_end(old: Statement, new: Statement, closeness: float) -> bool:
    a, b = old.clause, new.clause
    if not b.change or b.additive or b.mood is Mood.UNREAL or _other_subject(old, new):
        return False
    if (a.mood is Mood.PAST and b.change < Change.CORRECTED) or (a.negated and b.negated):
        return False
    if max(len(old.terms), len(new.terms)) > _SHORT:
        return False
    common_subject = set(old.subject) & set(new.subject) if old.clause.verb != "be" else old.people
    shared = (old.words & (new.words | new.asides)) - common_subject - lexicon.PERIODS
    return bool(shared) or closeness >= CLOSE_FOR_CHANGE + 0.15 * bool(common_subject)


def _may_repeat(old: Statement, new: Statement, closeness: float) -> bool:
    a, b = old.clause, new.clause
    if a.negated != b.negated or a.mood is not b.mood or _other_subject(old, new):
        return False
    only_old, only_new = old.words - new.words, new.words - old.words
    pointed = [
        any(
            token.lemma in only
            and (
                token.name and i or token.shape is not Shape.WORD or token.lemma in lexicon.PERIODS
            )
            for i, token in enumerate(statement.tokens)
        )
        for statement, only in ((old, only_old), (new, only_new))
    ]
    if all(pointed):
        return False
    left, right = difference(old.terms, new.terms)
    exchanged = (
        only_old and only_new and a.verb == b.verb and bool(old.subject) == bool(new.subject)
    )
    if exchanged and min(left.stop - left.start, right.stop - right.start) <= 3:
        return closeness >= 0.85  # One frame around two values is how different facts look.
    shared = (old.words & new.words) - (set(old.subject) & set(new.subject))
    leftover = len(only_old) + len(only_new)
    if shared and not (only_old and only_new) and leftover <= min(len(shared) + 1, 3):
        return a.verb == b.verb or leftover <= 1 or closeness >= CLOSE_FOR_SAME
    long = max(len(old.terms), len(new.terms)) > _SHORT or bool(set(old.subject) & set(new.subject))
    return len(shared) > leftover or closeness >= CLOSE_FOR_SAME + 0.18 * long
