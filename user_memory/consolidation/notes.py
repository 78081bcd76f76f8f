"""Compares the texts of two notes, statement by statement."""

from collections.abc import Sequence

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.statements import Statement
from user_memory.consolidation.english.times import is_history
from user_memory.consolidation.reversals import denial
from user_memory.consolidation.sameness import restates
from user_memory.consolidation.states import opposite_state
from user_memory.consolidation.updates import new_value
from user_memory.consolidation.verdict import Reason, Verdict, same, strongest

Note = Sequence[Statement]
# A note of more statements is not worth a review just because one of them changed.
_PARAGRAPH = 3
_THIRD = ("he", "she", "they")


def compare(older: Note, newer: Note, older_year: int) -> Verdict | None:
    """A note is retired only when each of its statements is ended or repeated."""
    if not older or not newer or other_voice(older[0], newer[0]):
        return None
    table = []
    for old in older:
        table.append([_relate(old, new, older_year) for new in newer])
        if len(older) > _PARAGRAPH and not any(table[-1]):
            return None
    fates = [_fate(row) for row in table]
    if not any(fates):
        return None
    in_newer = all(fate and fate.fuller >= 0 for fate in fates)
    sure = all(fate.sure for fate in fates if fate)
    if change := strongest(*(fate for fate in fates if fate and not fate.same)):
        whole = len(older) == 1 or (in_newer and sure)
        return change if whole else change.doubted(Reason.PARTLY_CHANGED)
    in_older = all(fate and fate.fuller <= 0 for fate in map(_fate, zip(*table, strict=True)))
    if in_newer and in_older:
        return same(Reason.REWORDED, sure=sure)
    if not (in_newer or in_older):
        return None
    # A fact of its own can be updated later; inside a longer note it no longer can.
    alone = len(older) == len(newer)
    return same(Reason.CONTAINED, sure=sure and alone, fuller=1 if in_newer else -1)


def other_voice(old: Statement, new: Statement) -> bool:
    """Either "I" or "she" may be the user, but not both in one pair."""
    voices = {old.clause.voice, new.clause.voice} - {"", "user"}
    return len(voices) == 2 and voices != {"i", "we"}


def _fate(verdicts: Sequence[Verdict | None]) -> Verdict | None:
    """A statement that the other note repeats still holds, whatever else that note says."""
    repeated = [verdict for verdict in verdicts if verdict and verdict.same and verdict.sure]
    return strongest(*repeated, *verdicts)


def _relate(old: Statement, new: Statement, older_year: int) -> Verdict | None:
    if repeated := restates(old, new):
        return repeated
    verdict = strongest(denial(old, new), opposite_state(old, new), new_value(old, new))
    if verdict and verdict.sure and (is_history(new.clause, older_year) or _may_be_two(old, new)):
        return verdict.doubted(Reason.MAYBE_CHANGED)
    return verdict


def _may_be_two(old: Statement, new: Statement) -> bool:
    """Whether one subject may mean two people or things: "a friend", "my cousin", "it"."""
    openings = {token.word for s in (old, new) for token in s.clause.subject[:1]}
    unnamed = bool(old.subject) and old.subject[-1] in lexicon.ACQUAINTANCES
    if unnamed and "best" not in old.subject and not new.clause.change:
        return True
    # "His name is Rex" mostly introduces somebody else.
    naming = any(claim.attribute == "name" and not claim.qualifiers for claim in new.claims)
    introduces = naming and not {old.clause.voice, new.clause.voice}.isdisjoint(_THIRD)
    return introduces or not openings.isdisjoint(lexicon.INDEFINITE)
