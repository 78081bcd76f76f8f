"""Compares two cards by their keys and fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from user_memory.consolidation import rules
from user_memory.consolidation.claims import Claim, Reason, Verdict, same, update
from user_memory.consolidation.rules import label_words, plain

_COMMONPLACE = frozenset({"", "true", "false", "yes", "no", "none", "null", "unknown", "n/a"})
# A value of this many characters does not recur by chance.
_DISTINCTIVE = 7
_HEADINGS = rules.TOPICS | {"favorite", "location", "address", "residence"}
_ATTRIBUTES = (rules.ATTRIBUTES | rules.EITHER) - {"status", "level", "type", "style"}


@dataclass(frozen=True, slots=True)
class Card:
    """A card's key and fields, in a form that can be compared."""

    spelling: tuple[str, ...]
    """The card's path, without differences of case, separators, plural and spelling."""
    leaf: frozenset[str]
    """The words of the last part of the path."""
    words: frozenset[str]
    """The words of the whole path that say what the card is about."""
    values: Mapping[tuple[str, ...], frozenset[str]]
    """The values of each field. Only a list has more than one."""
    listed: frozenset[tuple[str, ...]]
    """The fields that are lists."""


def parse_card(claim: Claim) -> Card:
    """Normalise the key of a card and flatten its fields."""
    parts = [label_words(part) for part in claim.key]
    values: dict[tuple[str, ...], frozenset[str]] = {}
    listed = set()
    pending: list[tuple[tuple[str, ...], Any]] = [((), claim.fields or {"value": claim.text})]
    while pending:
        path, value = pending.pop()
        if isinstance(value, Mapping):
            pending += [((*path, "".join(label_words(str(k)))), v) for k, v in value.items()]
        elif value is not None:
            items = value if isinstance(value, list) else [value]
            values[path] = values.get(path, frozenset()) | {plain(str(item)) for item in items}
            listed |= {path} if isinstance(value, list) else set()
    leaf = frozenset(parts[-1]) - rules.FILING or frozenset(parts[-1])
    return Card(
        spelling=tuple("".join(part) or raw for part, raw in zip(parts, claim.key, strict=True)),
        leaf=leaf,
        words=frozenset().union(*parts) - rules.FILING | leaf,
        values=values,
        listed=frozenset(listed),
    )


def compare_cards(old: Card, new: Card) -> Verdict | None:
    """Judge whether two cards are one fact under two keys, or one key with a new value."""
    respelled = old.spelling == new.spelling
    same_words = old.words == new.words and len(old.words & rules.PEOPLE) < 2
    same_words = same_words and (old.leaf == new.leaf or old.words.isdisjoint({"to", "from"}))
    in_newer, in_older = _within(old, new), _within(new, old)
    if in_newer or in_older:
        fuller = in_newer - in_older
        if respelled or same_words:
            shortened = fuller < 0 and old.values.keys() == new.values.keys()
            return same(Reason.SAME_CARD, sure=not shortened, fuller=fuller)
        return _under_two_keys(old, new, fuller)
    if not (respelled or same_words) or old.values.keys().isdisjoint(new.values):
        return None
    attribute = " ".join(sorted(new.leaf))
    if not old.values.keys() <= new.values.keys():
        return update(Reason.PARTLY_CHANGED, attribute, sure=False)
    several = not rules.SEVERAL.isdisjoint(old.leaf) and old.leaf.isdisjoint(rules.SELECTORS)
    several = several and old.leaf.isdisjoint(rules.ATTRIBUTES)
    dropped = any(not old.values[path] <= new.values[path] for path in old.listed)
    if several or dropped or not (respelled or old.leaf & _ATTRIBUTES):
        return update(Reason.MAYBE_VALUE, attribute, sure=False)
    return update(Reason.SAME_KEY, attribute)


def _within(part: Card, whole: Card) -> bool:
    """Return whether `whole` has every value of `part`, in the same fields."""
    return bool(part.values) and all(
        path in whole.values and values <= whole.values[path]
        for path, values in part.values.items()
    )


def _under_two_keys(old: Card, new: Card, fuller: int) -> Verdict | None:
    """Judge two cards with equal values. They are one fact unless their keys tell them apart."""
    values = [value for field in (new if fuller < 0 else old).values.values() for value in field]
    telling = [value for value in values if value not in _COMMONPLACE]
    differing = old.words ^ new.words
    if not rules.OCCUPATIONAL.isdisjoint(old.leaf & new.leaf):
        differing -= {"work", "professional"}
    numbered = any(character.isdigit() for word in differing for character in word)
    if not telling or numbered or not differing.isdisjoint(rules.NARROWING):
        return None
    related = old.leaf <= new.words or new.leaf <= old.words
    nested = old.words <= new.words or new.words <= old.words
    distinctive = any(len(value) >= _DISTINCTIVE for value in telling)
    attribute = not (old.leaf & new.leaf).isdisjoint(_ATTRIBUTES) and not telling[0].isdigit()
    if related and differing <= _HEADINGS and (nested or distinctive or attribute):
        return same(Reason.SAME_CARD, fuller=fuller)
    if len(telling) >= 2:
        # Several equal fields are no accident, unless each key names a thing of its own.
        one_thing = any(a.words - b.words <= _HEADINGS for a, b in ((old, new), (new, old)))
        sure = one_thing and (related or (len(telling) >= 3 and distinctive))
        return same(Reason.SAME_CARD, sure=sure, fuller=fuller)
    if related and (nested or differing <= _HEADINGS):
        return same(Reason.SAME_CARD, sure=False, fuller=fuller)
    return None
