"""The first-tag rule: notes with one first tag describe one attribute, unless they show otherwise."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.changes import is_time
from user_memory.consolidation.english.claims import Holds, place_name
from user_memory.consolidation.english.statements import Statement
from user_memory.consolidation.english.syntax import Mood
from user_memory.consolidation.model import Fact
from user_memory.consolidation.notes import other_voice
from user_memory.consolidation.values import Rivalry, kind, rivalry
from user_memory.consolidation.verdict import Reason, Verdict, update
from user_memory.consolidation.wording import label_words


class TagKind(Enum):
    ATTRIBUTE = auto()
    TOPIC = auto()
    UNKNOWN = auto()


class _Reading(Enum):
    """What two texts show about being on one attribute."""

    BOTH_HOLD = auto()
    DOUBTFUL = auto()
    UNLIKE = auto()
    ALIKE = auto()


@lru_cache(maxsize=1024)
def tag_kind(tag: str) -> TagKind:
    words = label_words(tag)
    if not words:
        return TagKind.UNKNOWN
    head, modifiers = words[-1], words[:-1]
    if not lexicon.SELECTORS.isdisjoint(modifiers):
        return TagKind.ATTRIBUTE
    if head in ("preference", "pref", "setting", "choice") and modifiers:
        return TagKind.UNKNOWN if modifiers[-1] in lexicon.TOPIC_TAGS else TagKind.ATTRIBUTE
    if head in lexicon.EITHER_TAGS or head in lexicon.SOLE_PEOPLE:
        return TagKind.UNKNOWN
    if head == "language":
        return TagKind.UNKNOWN if tag.casefold().endswith("e") else TagKind.TOPIC
    if head in lexicon.TOPIC_TAGS | lexicon.SEVERAL_TAGS | lexicon.PEOPLE and not (
        head == "plan" and modifiers
    ):
        return TagKind.TOPIC
    return TagKind.ATTRIBUTE if head in lexicon.ATTRIBUTE_TAGS else TagKind.UNKNOWN


def first_tag(fact: Fact) -> str:
    return fact.tags[0].strip().casefold() if fact.tags else ""


def by_first_tag(
    older: Fact, newer: Fact, old: Sequence[Statement], new: Sequence[Statement]
) -> Verdict | None:
    """For notes with one first tag whose texts alone decided nothing."""
    further = [{tag.casefold() for tag in fact.tags[1:]} for fact in (older, newer)]
    sort = tag_kind(newer.tags[0])
    if sort is TagKind.TOPIC or (all(further) and further[0].isdisjoint(further[1])):
        return None
    if not old or not new:
        reading = _Reading.DOUBTFUL if sort is TagKind.ATTRIBUTE else _Reading.BOTH_HOLD
    elif _is_english(old) or _is_english(new):
        reading = _read_english(old, new, set(label_words(newer.tags[0])), sort)
    else:
        reading = _read_unknown(older.text, newer.text, old, new)
    if reading is _Reading.BOTH_HOLD:
        return None
    if reading is _Reading.ALIKE or (reading is _Reading.UNLIKE and sort is TagKind.ATTRIBUTE):
        return update(Reason.FIRST_TAG, newer.tags[0])
    return update(Reason.MAYBE_TAG, newer.tags[0], sure=False)


def _is_english(statements: Sequence[Statement]) -> bool:
    return any(
        s.clause.explicit or s.clause.labelled or not s.words.isdisjoint(_TELLING)
        for s in statements
    )


_TELLING = lexicon.PEOPLE | lexicon.SEVERAL | lexicon.BYGONE | lexicon.PERIODS
_CLAUSE_BREAK = re.compile(r"[，；、;]|[。！]\s*\w|[.!] \w")


def _read_unknown(
    before: str, after: str, old: Sequence[Statement], new: Sequence[Statement]
) -> _Reading:
    """Bare values and other languages, of which only the outline can be seen."""
    if len(_CLAUSE_BREAK.findall(before)) > len(_CLAUSE_BREAK.findall(after)):
        return _Reading.DOUBTFUL
    if old[0].subject and new[0].subject and old[0].subject != new[0].subject:
        return _Reading.UNLIKE
    a, b = (_pieces(text) for text in (before, after))
    short = max(len(before.split()), len(after.split())) <= 2 and max(len(before), len(after)) <= 24
    bare = short and (before + after).isascii()
    return _Reading.ALIKE if bare or 4 * len(a & b) >= min(len(a), len(b)) else _Reading.UNLIKE


def _pieces(text: str) -> set[str]:
    """Words, or pairs of characters in a script without spaces."""
    return set(re.findall(r"(?=([\u2e80-\ud7ff]{2}))", text)) | set(
        re.findall(r"[^\W\u2e80-\ud7ff]+", text.casefold())
    )


def _read_english(
    older: Sequence[Statement], newer: Sequence[Statement], tag: set[str], sort: TagKind
) -> _Reading:
    readings = [
        max((_read_pair(old, new, tag, sort) for new in newer), key=lambda reading: reading.value)
        for old in older
    ]
    if len(readings) == 1 or all(reading is _Reading.ALIKE for reading in readings):
        return readings[0]
    touched = _Reading.ALIKE in readings or (
        sort is TagKind.ATTRIBUTE and _Reading.UNLIKE in readings
    )
    return _Reading.DOUBTFUL if touched else _Reading.BOTH_HOLD


def _read_pair(old: Statement, new: Statement, tag: set[str], sort: TagKind) -> _Reading:
    a, b = old.clause, new.clause
    attribute = sort is TagKind.ATTRIBUTE
    if other_voice(old, new) or b.additive or _owners(old) - tag != _owners(new) - tag:
        return _Reading.BOTH_HOLD
    bygone = [not lexicon.BYGONE.isdisjoint(s.subject) for s in (old, new)]
    arrived = attribute and b.change and b.mood is Mood.PAST and a.mood is Mood.NOW
    if bygone[0] != bygone[1] or (a.mood is not b.mood and not arrived):
        return _Reading.BOTH_HOLD
    if a.mood is Mood.PAST and not (attribute and a.change):
        return _Reading.BOTH_HOLD
    subjects = [set(s.subject) - tag - lexicon.FILING for s in (old, new)]
    if all(subjects) and subjects[0] != subjects[1]:
        return _Reading.BOTH_HOLD
    conditions = [_conditions(s) - tag for s in (old, new)]
    if conditions[0] != conditions[1] and not (b.change and not all(conditions)):
        return _Reading.BOTH_HOLD if all(conditions) or not attribute else _Reading.DOUBTFUL
    if any(_is_one_of_many(s) for s in (old, new)):
        return _Reading.BOTH_HOLD
    if old.claims and new.claims:
        return _read_claims(old, new, attribute)
    if a.negated or b.negated:
        related = old.words & new.words or (attribute and b.change)
        return _Reading.DOUBTFUL if related and a.negated != b.negated else _Reading.BOTH_HOLD
    if any(t.role == "conjunction" for p in a.phrases for t in p.tokens):
        return _Reading.DOUBTFUL if attribute or a.verb == b.verb else _Reading.BOTH_HOLD
    return _read_verbs(old, new, tag, attribute)


def _read_claims(old: Statement, new: Statement, attribute: bool) -> _Reading:
    rivals = {claim.attribute: claim for claim in new.claims}
    touched = [claim for claim in old.claims if claim.attribute in rivals]
    if not touched:
        return _Reading.BOTH_HOLD
    grades = {rivalry(claim, rivals[claim.attribute]) for claim in touched}
    if grades == {Rivalry.NONE}:
        return _Reading.BOTH_HOLD
    if len(touched) < len(old.claims) or (Rivalry.POSSIBLE in grades and not attribute):
        return _Reading.DOUBTFUL
    nested = any(place_name(c.value) == place_name(rivals[c.attribute].value) for c in touched)
    return _Reading.DOUBTFUL if nested and len(touched) == 1 else _Reading.ALIKE


def _read_verbs(old: Statement, new: Statement, tag: set[str], attribute: bool) -> _Reading:
    a, b = old.clause, new.clause
    sorts = [{kind((token,)) for token in s.tokens} - {""} for s in (old, new)]
    shared = (old.words & new.words) - set(old.subject)
    if a.verb != b.verb or a.object.link != b.object.link:
        choosing = {a.verb, b.verb} <= {"like", "prefer", "want", "use", "be", "choose", "book"}
        if sorts[0] & sorts[1] and (attribute or choosing):
            return _Reading.ALIKE
        if attribute:
            framed = bool(old.claims or new.claims) and a.explicit and b.explicit and not b.change
            return _Reading.DOUBTFUL if framed and not shared else _Reading.UNLIKE
        return _Reading.UNLIKE if shared or b.change else _Reading.BOTH_HOLD
    if attribute:
        return (
            _Reading.DOUBTFUL
            if bool(old.claims) != bool(new.claims) and a.verb == "live"
            else _Reading.ALIKE
        )
    if a.verb in lexicon.MANY_VERBS:
        if sorts[0] & sorts[1] & (lexicon.SETTINGS | tag):
            return _Reading.ALIKE if a.verb != "speak" else _Reading.BOTH_HOLD
        return _Reading.DOUBTFUL if shared & tag or b.change else _Reading.BOTH_HOLD
    if a.verb == "be" and not (sorts[0] & sorts[1] or shared or b.change):
        return _Reading.UNLIKE if old.subject == new.subject else _Reading.BOTH_HOLD
    return _Reading.ALIKE if sorts[0] & sorts[1] or shared or a.verb != "use" else _Reading.UNLIKE


def _owners(statement: Statement) -> set[str]:
    """Whom it is about. A lone unknown word before "is" may be a thing, and not a name."""
    clause = statement.clause
    acting = clause.verb != "be" or any(token.role == "of" for token in clause.subject)
    names = {token.lemma for token in clause.subject if token.name and acting}
    attributes = {claim.attribute for claim in statement.claims}
    return (names | statement.people) - attributes


def _conditions(statement: Statement) -> set[str]:
    """When or what for it holds: "on long flights", "at work"."""
    claimed = [claim.value for claim in statement.claims]
    return {
        lemma
        for phrase in statement.clause.phrases[1:]
        if phrase not in claimed
        and (
            phrase.link in ("for", "on", "at", "in", "during", "when", "while", "if")
            or is_time(phrase)
        )
        for token in phrase.words
        if not token.name and kind((token,)) not in ("time", "number", "date")
        for lemma in [token.lemma]
    }


def _is_one_of_many(statement: Statement) -> bool:
    if any(claim.holds is Holds.MANY for claim in statement.claims):
        return True
    return not {"allergy", "intolerance"}.isdisjoint(statement.words)
