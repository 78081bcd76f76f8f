"""Compares two cards by their keys and fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.phrases import rewrite
from user_memory.consolidation.english.tokens import word_token
from user_memory.consolidation.model import Fact
from user_memory.consolidation.verdict import Reason, Verdict, same, update
from user_memory.consolidation.wording import label_words, plain

_COMMONPLACE = frozenset({"", "true", "false", "yes", "no", "none", "null", "unknown", "n/a"})
# Topics that still tell whose or which value it is: a work phone is not a personal one.
_NARROWING = frozenset({"work", "business", "professional", "family", "history", "plan", "school"})


@dataclass(frozen=True, slots=True)
class Card:
    spelling: tuple[str, ...]
    """Its path, with the differences of spelling gone."""
    leaf: frozenset[str]
    """The words of its own key."""
    words: frozenset[str]
    """The words of its path that say what it is about."""
    values: Mapping[tuple[str, ...], frozenset[str]]
    """Each field's values: one, or those of a list."""
    listed: frozenset[tuple[str, ...]]


def read_card(fact: Fact) -> Card:
    parts = [_words(part) for part in fact.key]
    values: dict[tuple[str, ...], frozenset[str]] = {}
    listed = set()
    pending: list[tuple[tuple[str, ...], Any]] = [((), fact.fields or {"value": fact.text})]
    while pending:
        path, value = pending.pop()
        if isinstance(value, Mapping):
            pending += [((*path, "".join(_words(str(k)))), v) for k, v in value.items()]
        elif value is not None:
            items = value if isinstance(value, list) else [value]
            values[path] = values.get(path, frozenset()) | {plain(str(item)) for item in items}
            listed |= {path} if isinstance(value, list) else set()
    leaf = frozenset(parts[-1]) - lexicon.FILING or frozenset(parts[-1])
    return Card(
        spelling=tuple("".join(part) or raw for part, raw in zip(parts, fact.key, strict=True)),
        leaf=leaf,
        words=frozenset().union(*parts) - lexicon.FILING | leaf,
        values=values,
        listed=frozenset(listed),
    )


def _words(label: str) -> list[str]:
    tokens = rewrite([word_token(word) for word in label_words(label)])
    return [token.lemma for token in tokens if token.word not in ("of", "the")]


def compare_cards(old: Card, new: Card) -> Verdict | None:
    respelled = old.spelling == new.spelling
    same_words = old.words == new.words and len(old.words & lexicon.PEOPLE) < 2
    same_words = same_words and (old.leaf == new.leaf or old.words.isdisjoint({"to", "from"}))
    in_newer, in_older = _within(old, new), _within(new, old)
    if in_newer or in_older:
        fuller = in_newer - in_older
        if respelled or same_words:
            shortened = fuller < 0 and old.values.keys() == new.values.keys()
            return same(Reason.SAME_CARD, sure=not shortened, fuller=fuller)
        sure = _same_matter(old, new, old if in_newer else new)
        return None if sure is None else same(Reason.SAME_CARD, sure=sure, fuller=fuller)
    if not (respelled or same_words) or old.values.keys().isdisjoint(new.values):
        return None
    attribute = " ".join(sorted(new.leaf))
    if not old.values.keys() <= new.values.keys():
        return update(Reason.PARTLY_CHANGED, attribute, sure=False)
    several = not lexicon.SEVERAL.isdisjoint(old.leaf) and old.leaf.isdisjoint(lexicon.SELECTORS)
    several = several and old.leaf.isdisjoint(lexicon.LABELS)
    dropped = any(not old.values[path] <= new.values[path] for path in old.listed)
    if several or dropped or not (respelled or old.leaf & (lexicon.LABELS | lexicon.THINGS)):
        return update(Reason.MAYBE_VALUE, attribute, sure=False)
    return update(Reason.SAME_KEY, attribute)


def _within(part: Card, whole: Card) -> bool:
    return bool(part.values) and all(
        path in whole.values and values <= whole.values[path]
        for path, values in part.values.items()
    )


def _same_matter(old: Card, new: Card, smaller: Card) -> bool | None:
    """Whether equal values under two keys are one fact: surely, perhaps, or (None) not."""
    telling = [v for values in smaller.values.values() for v in values if v not in _COMMONPLACE]
    differing = old.words ^ new.words
    narrowing = _NARROWING | lexicon.PEOPLE | lexicon.BYGONE | lexicon.PERIODS | lexicon.SIDELINES
    if not differing.isdisjoint(narrowing) or any(word[0].isdigit() for word in differing):
        return None
    headings = lexicon.TOPIC_TAGS | {"favourite"}
    related = old.leaf <= new.words or new.leaf <= old.words
    nested = old.words <= new.words or new.words <= old.words
    distinctive = any(len(value) >= 7 for value in telling)
    if related and telling and differing <= headings and (nested or distinctive):
        return True
    if len(telling) >= 2 and ((related and nested) or (len(smaller.values) >= 3 and distinctive)):
        return (old.words - new.words <= headings or new.words - old.words <= headings) or False
    if telling and ((related and (nested or differing <= headings)) or len(telling) >= 2):
        return False
    return None
