"""Parses a query, matches its terms against a word index, and weighs words with meaning."""

import math
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from user_memory.language import words
from user_memory.language.word_lists import ASKING, GRAMMAR_OR_NAME, PERSONAL, REQUEST_WORDS
from user_memory.language.words import Floats

THRESHOLD = 0.2

_FILLER = GRAMMAR_OR_NAME | REQUEST_WORDS
_MOST_TERMS = 64
_MOST_LITERALS = 8
_ONLY_A_VERB = re.compile(
    r"what (?:did|have|had|was|were) (?:i|we|you(?: and i)?) \w+(?: about| on)?"
)
# A literal is a number, an address, an id, or a capitalised word inside a sentence.
_LITERAL = re.compile(r"(?<!\S)(?=\S{0,80}[0-9@_])[!-~]{1,80}|(?<=[\w,] )[A-ZÀ-Þ][\w+#]+")


_MOST_VARIANTS = 8
_SHORTEST_STEM = 4  # In a shorter term, a typo or a prefix is more likely another word.
_TYPO_WEIGHT = 0.75
_PART_WEIGHT = 0.4


class Vocabulary:
    """The sorted terms of an index as one byte string, which is searched without parsing."""

    def __init__(self, lines: bytes) -> None:
        self.lines = lines

    @classmethod
    def of(cls, ordered: Iterable[str]) -> "Vocabulary":
        return cls("\n".join(["", *ordered, ""]).encode())

    def number(self, term: str) -> int | None:
        at = self.lines.find(f"\n{term}\n".encode())
        return self.lines.count(b"\n", 0, at) if at >= 0 else None

    def starting_with(self, prefix: str) -> list[str]:
        lines, start = self.lines, f"\n{prefix}".encode()
        if (first := lines.find(start)) < 0:
            return []
        return lines[first : lines.find(b"\n", lines.rfind(start) + 1)].decode().split()

    def containing(self, part: str) -> list[str]:
        found = re.finditer(re.escape(part.encode()) + b".*", self.lines)
        return [
            self.lines[self.lines.rfind(b"\n", 0, m.start()) + 1 : m.end()].decode() for m in found
        ]


class WordIndex(Protocol):
    """What matching needs from an index, whether of memories or of messages."""

    lengths: Floats  # This is the number of terms in each text.
    vocabularies: list[Vocabulary]

    def counts(self, term: str) -> Floats:
        """Return how often a term is in each text."""


class Match(NamedTuple):
    """How often each text has one term of a query, and how rare that term is."""

    counts: Floats  # A near spelling counts as a fraction of one use.
    rarity: float


def rarity(holders: int, texts: int) -> float:
    """Return BM25's weight for a term. A term that no text has counts as if one had it."""
    return math.log((texts + 1) / (max(holders, 1) + 0.5))


def match_term(index: WordIndex, term: str, *, typos: bool) -> Match:
    """Match a term against every text, with its longer and shorter forms and perhaps its typos."""
    counts = index.counts(term)
    if len(term) >= _SHORTEST_STEM:
        variants = [(_PART_WEIGHT, _longer_and_shorter(index, term))] if term.isalpha() else []
        if typos and not counts.any():
            variants += _misspelt(index, term)
        for weight, others in variants:
            for other in others:
                counts = np.maximum(counts, weight * np.minimum(index.counts(other), 1))
    return Match(counts, rarity(int(np.count_nonzero(counts)), len(counts)))


def _shortest(found: Iterable[str]) -> list[str]:
    return sorted(set(found), key=lambda term: (len(term), term))[:_MOST_VARIANTS]


def _longer_and_shorter(index: WordIndex, term: str) -> list[str]:
    longer = (t for known in index.vocabularies for t in known.starting_with(term) if t != term)
    return _shortest(longer) + [term[:end] for end in range(_SHORTEST_STEM + 1, len(term))]


def _misspelt(index: WordIndex, term: str) -> list[tuple[float, list[str]]]:
    """Return the terms that contain an unknown one, and those that it may be a typo of."""
    alike = {t for known in index.vocabularies for t in known.containing(term[1:])}
    around = (_PART_WEIGHT, _shortest(t for t in alike if term in t))
    if not term.isalpha():  # A number that is nearly the same is another number.
        return [around]
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extract

    alike.update(*(known.starting_with(term[0]) for known in index.vocabularies))
    edits = 1 if len(term) < 8 else 2
    near = extract(term, list(alike), scorer=OSA.distance, score_cutoff=edits, limit=None)
    # In a short word another letter makes another word: "live" and "love".
    likely = (t for t, _, _ in near if len(term) > _SHORTEST_STEM or set(t) >= set(term))
    return [around, (_TYPO_WEIGHT, _shortest(likely))]


def bm25(matches: list[Match], lengths: Floats) -> Floats:
    """Return each text's BM25 score."""
    damping = 1.2 * (0.6 + 0.4 * lengths / max(float(lengths.mean()), 1))
    parts = (m.rarity * 2.2 * m.counts / (m.counts + damping) for m in matches)
    return sum(parts, np.zeros_like(lengths))


def word_coverage(matches: list[Match], lengths: Floats) -> Floats:
    """Return the share of the query's terms that each text has. Rare terms count for more."""
    total = sum(1 + m.rarity for m in matches)
    parts = (m.counts.clip(max=1) * np.float32((1 + m.rarity) / total) for m in matches)
    return sum(parts, np.zeros_like(lengths))


def relative(values: Floats) -> Floats:
    """Return the values scaled so that the largest is 1."""
    return values / (float(values.max()) or 1)


class QueryKind(Enum):
    """The kind of a query, which decides how close a match has to be."""

    PERSONAL = auto()  # It is about somebody or asks for advice, so a loose match may matter.
    KEYWORDS = auto()
    GENERAL = auto()  # It is a question about the world, which memories seldom answer.


class _Standard(NamedTuple):
    least_closeness: float  # At this similarity, meaning alone reaches the threshold.
    word_strictness: float  # This is how sharply a partial match of the words is discounted.
    word_weight: float  # This is how much words count beside meaning.


_STANDARDS = {
    QueryKind.PERSONAL: _Standard(0.18, 0.5, 0.3),
    QueryKind.KEYWORDS: _Standard(0.2, 1.0, 0.5),
    QueryKind.GENERAL: _Standard(0.36, 2.5, 0.4),
}


class Query(NamedTuple):
    kind: QueryKind
    terms: dict[str, str]  # Each term maps to the word that it came from.
    literals: list[str]  # These are its names, numbers and ids, folded.

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Read a question, or some keywords."""
        folded = words.fold(text.strip())
        given = (
            found.strip(".,;:!?()[]\"'").removesuffix("'s") for found in _LITERAL.findall(text)
        )
        literals = list(dict.fromkeys(words.fold(found) for found in given if found))
        spoken = words.split(folded)
        # "Will" is a name in the middle of a sentence, and "suggest" is a topic when it is alone.
        topical = [w for w in spoken if w in literals or w not in _FILLER]
        terms = _terms(topical) or _terms(spoken)
        if re.search(PERSONAL, folded):
            kind = QueryKind.PERSONAL
        else:
            kind = QueryKind.GENERAL if re.search(ASKING, folded) else QueryKind.KEYWORDS
        return cls(kind, terms, literals[:_MOST_LITERALS])

    def matches(self, index: WordIndex, is_word: Callable[[str], bool]) -> list[Match]:
        """Match each term against the index. A word that `is_word` knows is no typo."""
        return [match_term(index, term, typos=not is_word(w)) for term, w in self.terms.items()]

    def evidence(self, coverage: Floats, closeness: Floats | None, familiar: float = 0) -> Floats:
        """Score each text from 0 to 1, given its share of the query's words and its similarity.

        As `familiar` goes from 0 to 1, the standard loosens to that for a personal question.
        """
        standard = _STANDARDS[self.kind]
        if familiar:
            pairs = zip(standard, _STANDARDS[QueryKind.PERSONAL], strict=True)
            standard = _Standard(*(own + familiar * (loose - own) for own, loose in pairs))
        by_words: Floats = 0.8 * coverage**standard.word_strictness
        if closeness is None:
            return by_words
        scale = (1 - THRESHOLD) / (1 - standard.least_closeness)
        doubt = ((1 - np.nan_to_num(closeness)) * scale).clip(0, 1)
        # The vectors have already seen a stray shared word. Nearly all of them say more.
        worded = 0.3 * coverage ** max(standard.word_strictness, 1) + 0.7 * coverage**3
        both = 1 - doubt * (1 - standard.word_weight * worded)
        # What words alone would find is still a hit, though a weak one.
        result: Floats = np.maximum(both, np.minimum(by_words, THRESHOLD + 0.1 * coverage))
        return result


def asks_about_a_period(undated: str) -> bool:
    """Tell whether a question, once its date is taken out, has nothing left but its verb.

    "What did we discuss in May?" is answered by what is from May, whatever words that has.
    """
    return bool(_ONLY_A_VERB.fullmatch(" ".join(words.split(words.fold(undated)))))


def topical_words(folded: str) -> list[str]:
    """Return the words of a question that are neither grammar nor a part of asking."""
    spoken = words.split(folded)
    return [word for word in spoken if word not in _FILLER and words.terms_of_word(word)]


def _terms(spoken: list[str]) -> dict[str, str]:
    found = {term: word for word in spoken for term in words.terms_of_word(word)}
    return dict(list(found.items())[:_MOST_TERMS])
