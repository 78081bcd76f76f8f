"""Loads the language tables and gives words their dictionary form."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from importlib.resources import files
from typing import Any


class Form(Enum):
    NONE = auto()
    BASE = auto()
    PRESENT = auto()
    PAST = auto()
    ING = auto()
    STATE = auto()
    """Present, and possibly after "be": what "afraid of" is when read as "fear"."""


def table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "tables" / f"{name}.toml").read_text("utf-8"))


def entries(listing: str) -> list[str]:
    return [" ".join(entry.split()) for entry in listing.split(",") if entry.strip()]


def _inverted(section: Mapping[str, str]) -> dict[str, str]:
    return {entry: head for head, listing in section.items() for entry in entries(listing)}


def _set(listing: str) -> frozenset[str]:
    return frozenset(entries(listing))


_words, _verbs, _attributes = table("words"), table("verbs"), table("attributes")
_kinds, _tags, _places = table("kinds"), table("tags"), table("places")
_SYNONYMS = _inverted(_words["synonyms"])
_NOT_PLURALS = _set(_words["classes"]["not_plurals"])
_PLURAL = re.compile(r"(?<=\w\w)ies$|(?:(?<=ss|sh|zz|to)|(?<=[^a]ch)|(?<=x))es$|(?<=\w[^su])s$")


def noun(word: str) -> str:
    """The singular, under its usual synonym. Lighter than a stemmer, which joins unlike words."""
    if word in _SYNONYMS or word in _NOT_PLURALS or not word.isalpha():
        return _SYNONYMS.get(word, word)
    if word.endswith("s") and word[:-1] in _SYNONYMS:
        return _SYNONYMS[word[:-1]]
    singular = _PLURAL.sub(lambda ending: "y" if ending[0] == "ies" else "", word)
    singular = _SYNONYMS.get(singular, singular)
    # "cookies" became "cooky", so "cookie" must too.
    return singular[:-2] + "y" if len(singular) > 4 and singular.endswith("ie") else singular


def _lemmas(entry: str) -> str:
    return " ".join(map(noun, entry.split()))


def _nouns(listing: str) -> frozenset[str]:
    return frozenset(map(_lemmas, entries(listing)))


def _by_noun(section: Mapping[str, str]) -> dict[str, str]:
    return {_lemmas(entry): head for entry, head in _inverted(section).items()}


def _inflections(verb: str, past: str | None, doubles: bool) -> Iterator[tuple[str, Form]]:
    consonant_y = re.search(r"[^aeiou]y$", verb)
    stem = verb[:-1] + "i" if consonant_y else verb
    yield verb, Form.BASE
    yield stem + ("es" if consonant_y or re.search(r"(s|x|sh|ch|o)$", verb) else "s"), Form.PRESENT
    for end in {"", verb[-1] * doubles} if verb.endswith("l") else {verb[-1] * doubles}:
        yield re.sub(r"(?<=\w[^e])e$", "", verb) + end + "ing", Form.ING
        if past is None:
            yield stem.removesuffix("e") + end + "ed", Form.PAST
    for word in entries(past or ""):
        yield word, Form.PAST


def _verb_forms() -> dict[str, tuple[str, Form]]:
    synonyms, doubling = _inverted(_verbs["synonyms"]), _set(_verbs["doubling"])
    pasts = dict.fromkeys(entries(_verbs["regular"])) | _verbs["irregular"]
    forms = {
        word: (synonyms.get(verb, verb), form)
        for verb, past in pasts.items()
        for word, form in _inflections(verb, past, verb in doubling)
    }
    return forms | {
        word: (verb, Form.PRESENT) for word, verb in _inverted(_verbs["present"]).items()
    }


VERBS = _verb_forms()
GERUNDS = {verb: word for word, (verb, form) in VERBS.items() if form is Form.ING}
MODALS = _set(_verbs["classes"]["modals"])
INTENTS = _set(_verbs["classes"]["intents"])
MANY_VERBS = _set(_verbs["classes"]["many"])
CHOOSING = _set(_verbs["classes"]["choosing"])
TIMED = _set(_verbs["classes"]["timed"])
CHANGING = _set(_verbs["classes"]["changing"])
ACQUIRING = _set(_verbs["classes"]["acquiring"])
ENDINGS_ONLY_OF = {verb: _nouns(nouns) for verb, nouns in _verbs["endings_only_of"].items()}
PARTICIPLES = _set(_verbs["classes"]["participles"])
LIGHT_VERBS = _set(_verbs["classes"]["light"])
USING = _set(_verbs["classes"]["using"])
REPLACING = _set(_verbs["classes"]["replacing"])
SELF_ENDING = _set(_verbs["classes"]["self_ending"])
EMPTY_VERBS = _set(_verbs["classes"]["empty"])
SWITCHING = _set(_verbs["classes"]["switching"])
SEEKING = _set(_verbs["classes"]["seeking"])
ATTAINING = _set(_verbs["classes"]["attaining"])
HOUSING = _set(_verbs["classes"]["housing"])
PLACING = _set(_verbs["classes"]["placing"])
ENDED = _set(_verbs["classes"]["ended"])
ATTITUDES = _set(_verbs["classes"]["attitudes"])
INTERCHANGEABLE = [_set(line) for line in _verbs["classes"]["interchangeable"]]
ENDINGS = {verb: _set(listing) for verb, listing in _verbs["endings"].items()}

ROLES = _inverted(_words["roles"])
ROOTS = _by_noun(_words["roots"])
_classes = _words["classes"]
WEAK_PREPOSITIONS = _set(_classes["weak_prepositions"])
SUBORDINATORS = _set(_classes["subordinators"])
HEDGES = _set(_classes["hedges"])
PREAMBLES = _nouns(_classes["preambles"])
CHANGED_PREAMBLES = _nouns(_classes["changed_preambles"])
SIDELINES = _nouns(_classes["sidelines"])
BYGONE = _nouns(_classes["bygone"]) | {"1st"}
RELATIVE_DAYS = _set(_classes["relative_days"])
MONTHS = entries(_classes["months"])
WEEKDAYS = _set(_classes["weekdays"])
PERIODS = _nouns(_classes["periods"]) | WEEKDAYS | RELATIVE_DAYS | set(MONTHS)
NUMBERS = {word: value for value, word in enumerate(entries(_classes["numbers"]))} | {
    word: 10 * value for value, word in enumerate(entries(_classes["tens"]), start=2)
}
ORDINALS = {word: value for value, word in enumerate(entries(_classes["ordinals"]), start=1)}
SOLE_PEOPLE = _nouns(_classes["sole_people"])
ACQUAINTANCES = _nouns(_classes["acquaintances"])
PETS = _nouns(_classes["pets"])
PEOPLE = SOLE_PEOPLE | ACQUAINTANCES | PETS | _nouns(_classes["relatives"])
DESCRIPTIONS = _nouns(_classes["descriptions"])
UNITS = _nouns(_classes["units"])
CURRENCIES = _nouns(_classes["currencies"])
DWELLINGS = _nouns(_classes["dwellings"])
SCHOOLS = _nouns(_classes["schools"])
GROUPS = _nouns(_classes["groups"])
FOODS = _nouns(_classes["foods"])
DRINKS = _nouns(_classes["drinks"])
QUALIFICATIONS = _nouns(_classes["qualifications"])
IMPLIED = _nouns(_classes["implied"])
GENERIC = _nouns(_classes["generic"]) | IMPLIED
INTENSITIES = _set(_classes["intensities"])
PARTICLES = _set(_classes["particles"])
HOLDINGS = _nouns(_classes["holdings"])
INDEFINITE = _set(_classes["indefinite"])
BROADER = _by_noun(_words["broader"]) | dict.fromkeys(PETS, "pet")
NOT_TYPOS = _nouns(_classes["not_typos"])

LABELS = _nouns(_attributes["nouns"]["labels"])
THINGS = _nouns(_attributes["nouns"]["things"])
ATTRIBUTES = LABELS | THINGS
MIXED = _nouns(_attributes["nouns"]["mixed"])
IDENTIFIERS = _nouns(_attributes["nouns"]["identifiers"])
SELECTORS = _nouns(_attributes["nouns"]["selectors"])
SEVERAL = _nouns(_attributes["nouns"]["several"])
WORKPLACES = _nouns(_attributes["nouns"]["workplaces"])
JOBS = _nouns(_attributes["nouns"]["jobs"])
ALIASES = _by_noun(_attributes["aliases"])
STATED_BY = {verb: _nouns(nouns) for verb, nouns in _attributes["stated_by"].items()}
FRAMES = _inverted(_attributes["frames"])
FRAMED = frozenset(FRAMES.values())
OPPOSITES = frozenset(
    frozenset(map(_lemmas, pair.split("/"))) for pair in entries(_attributes["states"]["opposites"])
)
EXCLUSIVE_STATES = [entries(line) for line in _attributes["states"]["exclusive"]]
ENDED_STATES = {state: entries(ended) for state, ended in _attributes["states"]["ends"].items()}
UNSETTLED_STATES = {
    state: entries(doubted) for state, doubted in _attributes["states"]["unsettles"].items()
}

BRAND_KINDS = _set(_kinds["brands"])
ADJECTIVE_KINDS = _set(_kinds["adjectives"])
SETTINGS = frozenset(_kinds["settings"])
KINDS = _by_noun(_kinds["kinds"] | _kinds["settings"])

TOPIC_TAGS = _nouns(_tags["topics"])
EITHER_TAGS = _nouns(_tags["either"])
SEVERAL_TAGS = _nouns(_tags["several"]) | SEVERAL
ATTRIBUTE_TAGS = _nouns(_tags["attributes"]) | LABELS | THINGS
FILING = _nouns(_tags["filing"])
NARROWING = _nouns(_tags["narrowing"]) | PEOPLE | BYGONE | PERIODS | SIDELINES
OCCUPATIONAL = _nouns(_tags["occupational"])


def _gazetteer() -> dict[str, tuple[str, frozenset[str]]]:
    """Each place with its level and the countries that have a place of that name."""
    places = {name: ("wide", frozenset[str]()) for name in _nouns(_places["wide"])}
    for level in ("districts", "regions", "cities"):
        for country, listing in _places[level].items():
            places[_lemmas(country)] = ("countries", frozenset({country}))
            for name in _nouns(listing):
                places[name] = (level, places.get(name, ("", frozenset()))[1] | {country})
    return places


PLACES = _gazetteer()

# A capital on one of these at the start of a sentence does not make it a name.
COMMON = frozenset().union(
    *(VERBS, ROLES, MODALS, HEDGES, PERIODS, PEOPLE, LABELS, THINGS, SELECTORS, SEVERAL, JOBS),
    *(DESCRIPTIONS, NUMBERS, ORDINALS, ROOTS, ROOTS.values(), BYGONE, PREAMBLES, SIDELINES),
    *(CHANGED_PREAMBLES, _nouns(_kinds["kinds"]["diet"]), _nouns(_classes["other"])),
)
