"""Text to terms, and how well each text's terms answer a query's."""

import math
import re
import threading
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import Stemmer
from numpy.typing import NDArray

from user_memory.search.language import (
    ENGLISH_GRAMMAR,
    FOREIGN_GRAMMAR,
    IRREGULAR_FORMS,
    UNSPACED_GRAMMAR,
)

Floats = NDArray[np.float32]

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff"
# Kana, Thai and Hangul too: their words come without spaces, or with particles attached.
_UNSPACED = f"{_HAN}\u3041-\u30fa\u30fc\u0e01-\u0e4e\uac00-\ud7a3"
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:\+\+|#)?")
# `\w` leaves out the vowel signs of Indic scripts.
_WORD = re.compile(
    rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0980-\u0dff])+(?:\+\+|#)?"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ONE_SCRIPT = re.compile(f"([{_HAN}]+)|([^{_HAN}]+)")
_ACCENT = re.compile("[\u0300-\u036f]")

_LONGEST_TERM = 40
_MOST_QUERY_TERMS = 64
_MOST_VARIANTS = 8
_SHORTEST_STEM = 4  # below this, a typo or a prefix is more likely another word
_TYPO_WEIGHT = 0.75
_PREFIX_WEIGHT = 0.5

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def fold(text: str) -> str:
    """The text without differences of case, accent or width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def split(folded: str) -> list[str]:
    return (_ASCII_WORD if folded.isascii() else _WORD).findall(folded)


@lru_cache(maxsize=1 << 16)
def terms_of_word(word: str) -> tuple[str, ...]:
    if word in ENGLISH_GRAMMAR or word in FOREIGN_GRAMMAR:
        return ()
    if _IS_UNSPACED(word):
        return _character_terms(word)
    with _stemmer_lock:
        return (_stemmer.stemWord(IRREGULAR_FORMS.get(word, word)[:_LONGEST_TERM]),)


def _character_terms(run: str) -> tuple[str, ...]:
    """Pairs of characters, and single Han characters, which can be words by themselves."""
    found: list[str] = []
    for han, other in _ONE_SCRIPT.findall(re.sub(UNSPACED_GRAMMAR, " ", run)):
        for part in (han or other).split():
            found += [part[start : start + 2] for start in range(len(part) - 1)]
        found += han
    return tuple(found)


def terms(text: str) -> list[str]:
    return [term for word in split(fold(text)) for term in terms_of_word(word)]


class WordIndex(Protocol):
    lengths: Floats  # the number of terms in each text

    def counts(self, term: str) -> Floats:
        """How often the term is in each text."""

    def starting_with(self, prefix: str) -> list[str]: ...


class Match(NamedTuple):
    """One term of a query against every text."""

    counts: Floats  # a near spelling counts as a fraction
    rarity: float


def rarity(holders: int, texts: int) -> float:
    return math.log(1 + (texts - holders + 0.5) / (holders + 0.5))


def match(index: WordIndex, query_terms: Sequence[str]) -> dict[str, Match]:
    found = {}
    for term in list(dict.fromkeys(query_terms))[:_MOST_QUERY_TERMS]:
        counts = index.counts(term)
        if len(term) >= _SHORTEST_STEM and term.isalpha():
            for variant, weight in _variants(index, term, known=bool(counts.any())):
                counts = np.maximum(counts, weight * np.minimum(index.counts(variant), 1))
        found[term] = Match(counts, rarity(int(np.count_nonzero(counts)), len(counts)))
    return found


def _variants(index: WordIndex, term: str, *, known: bool) -> list[tuple[str, float]]:
    """Longer and shorter forms of the term and, if no text has it, what it may be a typo of."""
    longer = [word for word in index.starting_with(term) if word != term]
    related = sorted(longer, key=lambda word: (len(word), word))[:_MOST_VARIANTS]
    related += [term[:end] for end in range(max(_SHORTEST_STEM, len(term) - 4), len(term))]
    variants = [(word, _PREFIX_WEIGHT) for word in related]
    if not known:
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extract

        edits = 1 if len(term) < 8 else 2
        alike = index.starting_with(term[0])
        near = extract(term, alike, scorer=OSA.distance, score_cutoff=edits, limit=None)
        nearest = sorted((distance, word) for word, distance, _ in near)[:_MOST_VARIANTS]
        variants += [(word, _TYPO_WEIGHT) for _, word in nearest]
    return variants


def saturated(counts: Floats, lengths: Floats, *, length_weight: float = 0.4) -> Floats:
    """BM25's term frequency: 1 for one use in a text of average length, and never above 2.2."""
    relative = lengths / max(float(lengths.mean()), 1.0)
    result: Floats = counts * 2.2 / (counts + 1.2 * (1 - length_weight + length_weight * relative))
    return result
