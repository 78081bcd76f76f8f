"""Rules that compare two notes without a model: by their wording, and by their first tag."""

import re
import tomllib
import unicodedata
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from user_memory.consolidation.claims import Claim, Reason, Verdict, same, update

_MARKS = r"""[.,;:!?'"()\[\]{}…“”‘’«»„¿¡。、「」『』·–—`*-]"""
# Punctuation is kept beside digits (-5, 1.5, 3:1), in an address or a path, and in a blood type.
_INSIGNIFICANT = re.compile(
    rf"""(?P<kept>(?<=\d)[\s.,:*–-](?=\d) | (?<!\w)[.-](?=\d) | (?<=\w\w)\.(?=\w)
    | (?<=\b[abo])-(?!\w) | (?<=\bab)-(?!\w) | [.-](?=[\w.-]{{0,64}}@) | !(?==))
    | \s | {_MARKS}""",
    re.VERBOSE,
)
_SPELLINGS = {
    r"e mail|email address": "email",
    r"date of birth|birth ?date|dob": "birthday",
    r"home town": "hometown",
    r"(post|postal|zip) code": "postcode",
    r"phone number|telephone": "phone",
    r"favourites?|fave?": "favorite",
    r"colours?": "color",
    r"occupation|profession": "job",
    r"children": "child",
}
_LISTS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))

# The patterns of the plainest English statements.
_LONGEST_STATEMENT = 120
_SPEAKER = re.compile(r"^(?i:i(?:['’](?:m|ve))?|my|(?:the )?user(?:['’]s)?) ")
_AUXILIARY = re.compile(r"^(?i:am|is|(?:has|have)(?= (?:just |recently )?moved)) ")
_NOW = re.compile(r"(?i)\b(?:now|currently|just|recently|these days)\b ?")
_NAME = r"(?P<value>[A-Z][\w&'-]*(?: [A-Z][\w&'-]*){0,2})"
_HOME = re.compile(rf"(?i:lives? in|living in|based in|(?P<moved>moved|relocated) to) {_NAME}")
_EMPLOYER = re.compile(rf"(?i:work(?:s|ing)? at) {_NAME}")
_WORKS_FOR = re.compile(rf"(?i:work(?:s|ing)? for) {_NAME}")  # This may name a firm or a manager.
_AGE = re.compile(r"(?P<value>[1-9]\d?)(?: years old)?")
_LABELLED = re.compile(r"(?P<label>[\w' ]+?)(?: is|:) (?P<value>\S+(?: \S+){0,2})")
_ORIGIN = re.compile(r"\w\w(?:ish|ese|ian|can|ch)$")  # "Manager is Irish" names nobody.
_DENIAL = re.compile(r"no longer (.+)|(?:do|does)(?: not|n['’]t) (.+) any ?more")

# The patterns and words by which two notes with one first tag are compared.
_LONGEST_TAGGED = 1200
_OUTLINE_SPEAKER = re.compile(r"^(?:(?:the )?user(?:'s)?|i(?:'m|'ve)?|we|my|our|the) (?:now )?")
_COPULAS = ("is", "are", "am", "has", "have", "was", "were")
_PREPOSITIONS = ("on", "at", "in", "during", "when", "while", "if", "for")
_CLAUSE_BREAK = re.compile(r"[，；、;]|[。！]\s*\w|[.!] \w|,? and | but ")
_ONE_OF_MANY = re.compile(r"\b(also|too|as well|another|allerg\w+|intoleran\w+)\b")
_OTHER_TIME = re.compile(
    r"\b(used to|grew up|born|was|were|formerly|previously|visited|went|ago"
    r"|might|may \w+|will|would|(?:plan|hope|want|think|consider)\w* (?:to|of|about))\b"
)
_CHANGE = re.compile(r"\b(now|these days|moved|joined|switched|changed|new|instead|started)\b")
_NEGATION = re.compile(r"\b(not|no|never)\b|n't")
_CHOOSING = {
    *("like", "love", "prefer", "want", "use", "is"),
    *("choose", "book", "order", "follow", "eat"),
}
# Verbs that hold of many things at once.
_OF_MANY = {
    *("like", "love", "enjoy", "hate", "dislike", "avoid", "has", "have", "own", "need", "want"),
    *("speak", "know", "play", "grow", "read", "watch", "take", "collect", "support", "eat", "buy"),
}


def plain(text: str) -> str:
    """Return the text without its case, spacing and punctuation."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return _INSIGNIFICANT.sub(lambda match: match["kept"] or "", folded) or folded


def singular(word: str) -> str:
    """Strip a plural or third-person ending. The result is for comparing, and may not be a word."""
    if word.endswith("ies") and word not in ("movies", "dies"):
        return f"{word[:-3]}y"
    if word.endswith(("sses", "ches", "shes")):
        return word[:-2]
    is_plural = len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is"))
    return word[:-1] if is_plural else word


def label_words(label: str) -> list[str]:
    """Split a tag or a key into words, so that `favColors` equals `favourite-colour`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", label[:200]).casefold()
    spaced = " ".join(re.findall(r"[^\W_]+[+#]*", spaced))
    for spellings, usual in _SPELLINGS.items():
        spaced = re.sub(rf"\b(?:{spellings})\b", usual, spaced)
    return [singular(word) for word in spaced.split() if word not in ("of", "the")]


def _listed(name: str) -> frozenset[str]:
    return frozenset(entry.strip() for entry in _LISTS[name].split(","))


def _nouns(name: str) -> frozenset[str]:
    return frozenset(map(singular, _listed(name)))


TOPICS, SEVERAL = _nouns("topics"), _nouns("several")
ATTRIBUTES, EITHER, SELECTORS = _nouns("attributes"), _nouns("either"), _nouns("selectors")
PEOPLE, FILING, OCCUPATIONAL = _nouns("people"), _nouns("filing"), _nouns("occupational")
NARROWING = _nouns("narrowing") | PEOPLE
CITIES, AREAS = _listed("cities"), _listed("areas")


class Statement(NamedTuple):
    """What patterns can tell about a short English note."""

    gist: str
    """The note without its subject and denial: "I like tea" and "User likes tea" have one gist."""
    denied: bool = False
    attribute: str = ""
    value: str = ""
    moved: bool = False


def parse_statement(text: str) -> Statement | None:
    """Find a note's gist, and its attribute and value if it has them. A long note gives None."""
    if len(text) > _LONGEST_STATEMENT:
        return None
    bare = _AUXILIARY.sub("", _SPEAKER.sub("", " ".join(text.split()).rstrip(".!")))
    denial = _DENIAL.fullmatch(bare.casefold())
    verb, _, rest = (denial[1] or denial[2] if denial else bare.casefold()).partition(" ")
    gist = plain(f"{'have' if verb == 'has' else singular(verb)} {rest}")
    if denial:
        return Statement(gist, denied=True)
    bare = _NOW.sub("", bare).strip()
    patterns = {"home": _HOME, "employer": _EMPLOYER, "works for": _WORKS_FOR, "age": _AGE}
    for attribute, pattern in patterns.items():
        match = pattern.fullmatch(bare)
        if match and not text[0].isdigit():  # A bare number is not an age.
            moved = bool(match.groupdict().get("moved"))
            return Statement(gist, False, attribute, match["value"].casefold(), moved)
    match = _LABELLED.fullmatch(bare)
    label = label_words(match["label"]) if match else []
    if match and label and _has_one_value(label, match["value"]):
        return Statement(gist, False, " ".join(label), plain(match["value"]))
    return Statement(gist)


def _has_one_value(label: list[str], value: str) -> bool:
    """Return whether a note of the form "label is value" names something with only one value."""
    if label[0] in ("a", "an", "his", "her", "their", "another") or re.search(r",|\band\b", value):
        return False
    # "Manager is busy" describes the manager, where "Manager is Tom" names one.
    names = all(re.search(r"^[A-Z]|[\d@]", word) for word in value.split())
    if label[0] == "favorite":
        return names or (" " not in value and label[-1] in ("color", "season", "day", "number"))
    # There may be several sons, orders and visited cities.
    of_several = any(w in PEOPLE or w in SEVERAL or w.endswith("ed") for w in label[:-1])
    return names and (label[0] in SELECTORS or (label[-1] in ATTRIBUTES and not of_several))


def compare_statements(old: Statement, new: Statement) -> Verdict | None:
    """Judge two notes by their wording alone. Return None if it shows nothing."""
    if old.gist == new.gist:
        return same(Reason.REWORDED) if old.denied == new.denied else update(Reason.ENDED)
    if not old.attribute or old.attribute != new.attribute or old.value == new.value:
        return None
    if old.value in new.value or new.value in old.value:  # "Ann" and "Ann Lee"
        return None
    sure = old.value[0].isdigit() == new.value[0].isdigit() and not _ORIGIN.search(new.value)
    if old.attribute == "home":
        # One also moves to a bank or to an app, and one place may lie in the other.
        known = new.value in CITIES or new.value in AREAS
        sure = (new.moved and known and old.value not in AREAS) or {old.value, new.value} <= CITIES
        if not (sure or new.moved) and {old.value, new.value} & AREAS:
            return None
    return update(Reason.NEW_VALUE if sure else Reason.MAYBE_VALUE, old.attribute, sure=sure)


class TagKind(Enum):
    """Whether a tag names something with one value (`city`) or is only a heading (`work`)."""

    ATTRIBUTE = auto()
    TOPIC = auto()
    UNKNOWN = auto()


class _Outline(NamedTuple):
    """A rough grammatical analysis of a note, made without a model."""

    text: str
    words: set[str]
    subject: set[str]
    verb: str  # It is empty for a bare value, and in other languages than English.
    conditions: set[str]  # These say when the note holds, as in "on long flights".
    has_name: bool


@lru_cache(maxsize=1024)
def tag_kind(tag: str) -> TagKind:
    """Look the tag's words up in the word lists, and return its kind."""
    *modifiers, head = label_words(tag) or [""]
    if not SELECTORS.isdisjoint(modifiers):
        return TagKind.ATTRIBUTE
    if modifiers and head in ("preference", "pref", "setting", "choice"):
        return TagKind.UNKNOWN if modifiers[-1] in TOPICS else TagKind.ATTRIBUTE
    if head in EITHER and not tag.casefold().endswith("s"):
        return TagKind.ATTRIBUTE if modifiers else TagKind.UNKNOWN
    if head in TOPICS or head in SEVERAL:
        return TagKind.TOPIC
    if head in ATTRIBUTES:
        return TagKind.ATTRIBUTE
    return TagKind.TOPIC if head in PEOPLE else TagKind.UNKNOWN


def by_first_tag(older: Claim, newer: Claim) -> Verdict | None:
    """Judge two notes that have the same first tag, which usually means the same attribute.

    Return None when both notes hold, or when the tag says nothing about them.
    """
    tag, kind = newer.tags[0], tag_kind(newer.tags[0])
    further = [{tag.casefold() for tag in claim.tags[1:]} for claim in (older, newer)]
    if kind is TagKind.TOPIC or (all(further) and further[0].isdisjoint(further[1])):
        return None
    attribute = kind is TagKind.ATTRIBUTE
    doubt = update(Reason.MAYBE_TAG, tag, sure=False)
    if max(len(older.text), len(newer.text)) > _LONGEST_TAGGED:
        return doubt if attribute else None
    old, new = (_outline(claim.text, set(label_words(tag))) for claim in (older, newer))
    if _both_hold(old, new, attribute):
        return None
    alike = _alike(old, new, tag)
    if not (alike or attribute):
        return None
    if len(_CLAUSE_BREAK.findall(old.text)) > len(_CLAUSE_BREAK.findall(new.text)):
        return doubt.doubted(Reason.PARTLY_CHANGED)
    # A lone word, as in "on flights", only says what the tag says already.
    added = old.conditions ^ new.conditions
    narrowed = len(added) > int(attribute) or not added.isdisjoint(NARROWING)
    denied = _NEGATION.search(old.text) or _NEGATION.search(new.text)
    if narrowed or denied or old.subject != new.subject or not alike:
        return doubt
    return update(Reason.FIRST_TAG, tag)


def _both_hold(old: _Outline, new: _Outline, attribute: bool) -> bool:
    """Return whether two notes are about different people, things, times or conditions."""
    if _ONE_OF_MANY.search(new.text) or old.words & PEOPLE != new.words & PEOPLE:
        return True
    if bool(_OTHER_TIME.search(old.text)) != bool(_OTHER_TIME.search(new.text)):
        return True
    if old.subject != new.subject and ((old.subject and new.subject) or not attribute):
        return True
    if old.conditions and new.conditions and old.conditions != new.conditions:
        return True
    if bool(_NEGATION.search(old.text)) != bool(_NEGATION.search(new.text)):
        return old.words.isdisjoint(new.words) and not _CHANGE.search(new.text)
    # A city may lie in an area, as with "Lives in Lyon" and "Lives in France".
    areas = [not outline.words.isdisjoint(AREAS) for outline in (old, new)]
    cities = [not outline.words.isdisjoint(CITIES) for outline in (old, new)]
    return areas[0] != areas[1] and cities[0] != cities[1] and not _CHANGE.search(new.text)


def _alike(old: _Outline, new: _Outline, tag: str) -> bool:
    """Return whether two notes have the form of two values of one attribute."""
    attribute, verbs = tag_kind(tag) is TagKind.ATTRIBUTE, {old.verb, new.verb}
    if "" in verbs:
        short = all(len(note.text.split()) <= 2 and note.text.isascii() for note in (old, new))
        before, after = _pieces(old.text), _pieces(new.text)
        overlap = len(verbs) == 1 and 4 * len(before & after) >= min(len(before), len(after))
        return attribute or short or overlap
    named = old.has_name and new.has_name
    if attribute and len(verbs) == 1:
        return old.verb not in ("avoid", "hate", "dislike", "need")
    if attribute:
        return verbs <= _CHOOSING or bool(_CHANGE.search(new.text)) or (named and "use" in verbs)
    if len(verbs) > 1:
        return False
    if tag.casefold() in EITHER and not old.subject and old.verb in ("is", "has", "have", "own"):
        return named or all(re.search(r"\b(is|am|'m) an? ", note.text) for note in (old, new))
    if old.verb in ("is", "use"):
        return bool(old.subject or (old.words & new.words) - {"is", "use", "uses"})
    return old.verb not in _OF_MANY


def _pieces(text: str) -> set[str]:
    """Return the text's words, or its pairs of characters in a script without spaces."""
    unspaced = re.findall(r"(?=([\u2e80-\ud7ff]{2}))", text)
    return {*unspaced, *re.findall(r"[^\W\u2e80-\ud7ff]+", text)}


def _outline(text: str, tag: set[str]) -> _Outline:
    """Find a note's subject, verb and conditions, leaving out the words of its tag."""
    text = text.replace("’", "'")
    folded = " ".join(text.casefold().split())
    names = {word.casefold() for word in re.findall(r"(?<=\w )[A-Z]\w+", text)}
    words = re.findall(r"[^\W_]+", _OUTLINE_SPEAKER.sub("", folded).replace("'s ", " "))
    place = _verb_place(words, first_person=folded.startswith(("i ", "we ")))
    subject, verb, rest = words[: place or 0], "", words
    if place is not None:
        verb, rest = singular(words[place]), words[place + 1 :]
    conditions: list[str] = []
    # The first word after the verb opens its object: "lives in", "works at".
    for at, word in enumerate(rest[1:], 1):
        if word in _PREPOSITIONS and rest[at : at + 2] != ["for", "the"]:
            conditions = [w for w in rest[at + 1 :] if w.isalpha() and w not in names]
            break
    ignored = tag | SELECTORS | {"a", "an", "the", "new", *_PREPOSITIONS}
    return _Outline(
        folded,
        {*words, *map(singular, words)} - ignored,
        set(label_words(" ".join(subject))) - ignored,
        "is" if verb in ("are", "am") else verb,
        set(map(singular, conditions)) - ignored,
        bool(re.search(r" \w?[A-Z]", text)),
    )


def _verb_place(words: list[str], *, first_person: bool) -> int | None:
    """Return the index of the verb, which in an English note is among the first four words."""
    if first_person and words:
        return 0
    for place, word in enumerate(words[:-1][:4]):
        inflected = word.isascii() and (singular(word) != word or word.endswith("ed"))
        if word in _COPULAS or (inflected and words[place + 1] not in _COPULAS):
            return place
    return None
