"""Whether two values are rivals, so that an attribute with one value cannot have both."""

from enum import Enum, auto

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.claims import Claim, is_named, place_name
from user_memory.consolidation.english.lexicon import Form
from user_memory.consolidation.english.syntax import Phrase
from user_memory.consolidation.english.tokens import Shape, Token


class Rivalry(Enum):
    NONE = auto()
    POSSIBLE = auto()
    """They may be two descriptions of one thing, even after "now"."""
    LIKELY = auto()
    """Rivals if the newer reports a change."""
    CERTAIN = auto()


def kind(tokens: tuple[Token, ...]) -> str:
    """What sort of value the words are, if the tables or their shape tell."""
    lemmas = " ".join(token.lemma for token in tokens)
    if lemmas in lexicon.KINDS:
        return lexicon.KINDS[lemmas]
    if tokens and all(token.lemma in lexicon.WEEKDAYS for token in tokens):
        return "weekday"
    if lemmas in lexicon.MONTHS or any(token.shape is Shape.DATE for token in tokens):
        return "date"
    if tokens and all(token.shape is not Shape.WORD for token in tokens):
        return tokens[0].shape.name.lower()
    return ""


def brand(tokens: tuple[Token, ...]) -> str:
    """The kind of "Honda Civic" or "2019 iPhone 11", which their first name tells."""
    named = [token for token in tokens if token.name]
    return lexicon.KINDS.get(named[0].lemma, "") if named else ""


def rivalry(old: Claim, new: Claim) -> Rivalry:
    a, b = old.value, new.value
    before, after = set(a.lemmas), set(b.lemmas)
    if before == after:
        return Rivalry.NONE
    if old.attribute in ("home", "birthplace", "hometown"):
        return _of_places(a, b)
    if before < after or after < before:
        listed = any(token.role in ("conjunction", "comma") for token in a.tokens + b.tokens)
        return Rivalry.POSSIBLE if listed or after < before else Rivalry.LIKELY
    if not lexicon.SIDELINES.isdisjoint(before ^ after) and old.attribute == "job":
        return Rivalry.NONE
    if _is_remark(a, old) or _is_remark(b, new):
        return Rivalry.NONE
    if _sort(a) == _sort(b) != "":
        unsure = old.attribute == "car" and not (brand(a.words) == brand(b.words) == "car")
        return Rivalry.LIKELY if unsure else Rivalry.CERTAIN
    measured = [any(t.shape is not Shape.WORD for t in v.words) and not is_named(v) for v in (a, b)]
    if old.attribute == "job" or (old.literal and new.literal):
        if a.link != b.link and "in" in (a.link, b.link):
            return Rivalry.NONE
        secret = old.attribute in ("password", "passcode", "username", "plate", "postcode", "size")
        return Rivalry.CERTAIN if secret or not any(measured) else Rivalry.LIKELY
    return (
        Rivalry.LIKELY
        if measured[0] == measured[1] and old.attribute == "employer"
        else (Rivalry.POSSIBLE)
    )


def _sort(value: Phrase) -> str:
    words = value.words
    first = words[0]
    if first.shape is Shape.NUMBER and not is_named(value):
        units = (token.lemma for token in words if token.shape is Shape.WORD)
        return " ".join(["amount", *units])
    if is_named(value):
        place = place_name(value) in lexicon.PLACES and value.link == "in"
        return "place" if place else f"name {value.link if value.link in ('in', 'from') else ''}"
    if first.shape in (Shape.ADDRESS, Shape.DIGITS, Shape.CODE, Shape.TIME):
        return first.shape.name
    return kind(words)


def _is_remark(value: Phrase, claim: Claim) -> bool:
    """ "Salary is paid monthly" and "password is too short" give no value."""
    first = value.words[0]
    if first.name or first.shape is not Shape.WORD or kind(value.words) or claim.attribute == "job":
        return False
    described = all(lemma in lexicon.DESCRIPTIONS or lemma == "too" for lemma in value.lemmas)
    participle = first.form is Form.PAST or first.word.endswith("ed")
    participle = participle and not value.words[1:2] or first.form is Form.PAST
    return (
        (described or participle)
        and claim.attribute != "status"
        or (claim.literal and value.link not in ("", "named", "by") and not is_named(value))
    )


def _of_places(a: Phrase, b: Phrase) -> Rivalry:
    addresses = [any(t.shape is not Shape.WORD for t in value.words) for value in (a, b)]
    if all(addresses):
        nested = set(a.lemmas) <= set(b.lemmas) or set(b.lemmas) <= set(a.lemmas)
        return Rivalry.POSSIBLE if nested else Rivalry.CERTAIN
    first, second = place_name(a), place_name(b)
    if first in " ".join(b.lemmas) or second in " ".join(a.lemmas):
        return Rivalry.POSSIBLE if first == second else Rivalry.NONE
    if any(addresses) or not (is_named(a) and is_named(b)):
        return Rivalry.POSSIBLE
    old_level, old_countries = lexicon.PLACES.get(first, ("", frozenset()))
    new_level, new_countries = lexicon.PLACES.get(second, ("", frozenset()))
    if "wide" in (old_level, new_level):
        return Rivalry.POSSIBLE
    if not old_level or not new_level:
        # An unknown place may lie inside the other, but one does not move to where one is.
        return Rivalry.POSSIBLE if old_level in ("countries", "regions") else Rivalry.LIKELY
    if old_level == new_level or old_countries.isdisjoint(new_countries):
        return Rivalry.CERTAIN
    return Rivalry.NONE if "countries" in (old_level, new_level) else Rivalry.POSSIBLE
