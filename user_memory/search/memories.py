"""Scores a user's memories against a query."""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from user_memory.search import words
from user_memory.search.meaning import Meaning, Texts
from user_memory.search.pieces import key_of, packed, sentences
from user_memory.search.progress import Progress
from user_memory.search.words import Floats

DEFAULT_THRESHOLD = 0.2


class Document(NamedTuple):
    text: str
    keywords: str = ""  # tags, a card's key, the id: found by words, not by meaning


def _pieces(text: str) -> list[str]:
    parts = sentences(text, 300)
    if len(parts) > 64:
        parts = packed(parts, 300)
    return list(dict.fromkeys([text, *parts])) if len(parts) > 1 else [text]


class _Analysis(NamedTuple):
    folded: str
    terms: bytes  # term numbers
    pieces: list[str]
    keys: bytes


class _Corpus:
    """The word index of one list of documents. It reuses the work done for the list before."""

    def __init__(self, documents: Sequence[Document], before: "_Corpus | None") -> None:
        self.documents = documents
        self._numbers: dict[str, int] = before._numbers if before else {}
        known = before._analyses if before else {}
        rows = [known.get(document) or self._analyse(document) for document in documents]
        self._analyses: dict[Document, _Analysis] = dict(zip(documents, rows, strict=True))
        self.folded = [row.folded for row in rows]
        sizes = np.array([len(row.terms) // 4 for row in rows])
        self.lengths = sizes.astype(np.float32)
        self._terms = np.frombuffer(b"".join([row.terms for row in rows]), np.int32)
        self._holders = np.repeat(np.arange(len(rows)), sizes)
        pieces = [piece for row in rows for piece in row.pieces]
        keys = np.frombuffer(b"".join([row.keys for row in rows]), np.int64)
        self.texts = Texts("memories", keys, lambda places: [pieces[place] for place in places])
        self.first_pieces = np.cumsum([0, *(len(row.pieces) for row in rows[:-1])])

    def _analyse(self, document: Document) -> _Analysis:
        text, numbers = f"{document.text}\n{document.keywords}", self._numbers
        terms = array("i", [numbers.setdefault(t, len(numbers)) for t in words.terms(text)])
        pieces = _pieces(document.text)
        keys = array("q", map(key_of, pieces))
        return _Analysis(words.fold(text), terms.tobytes(), pieces, keys.tobytes())

    @cached_property
    def _vocabulary(self) -> list[str]:
        return sorted(self._numbers)

    def counts(self, term: str) -> Floats:
        if term not in self._numbers:
            return np.zeros_like(self.lengths)
        holders = self._holders[self._terms == self._numbers[term]]
        return np.bincount(holders, minlength=len(self.lengths)).astype(np.float32)

    def starting_with(self, prefix: str) -> list[str]:
        known = self._vocabulary
        return known[bisect_left(known, prefix) : bisect_left(known, prefix + "\U0010ffff")]


class MemorySearch:
    def __init__(self, meaning: Meaning) -> None:
        self._meaning = meaning
        self._corpus: _Corpus | None = None
        self._lock = threading.Lock()

    def scores(
        self, query: str, documents: Sequence[Document], progress: Progress | None = None
    ) -> list[float]:
        """A score from 0 to 1 for each document."""
        if not (documents and query.strip()):
            return [0.0] * len(documents)
        corpus = self._index(documents)
        matches = words.match(corpus, words.terms(query)).values()
        total = sum(m.rarity for m in matches) or 1
        worded = sum(
            (words.saturated(m.counts, corpus.lengths) * m.rarity for m in matches),
            np.zeros_like(corpus.lengths),
        )
        score = np.minimum(worded / total, 1)
        close = self._meaning.similarities(query, corpus.texts, progress)
        if close is not None:
            best = np.maximum.reduceat(np.nan_to_num(close), corpus.first_pieces)
            score = 1 - (1 - best.clip(0, 1)) * (1 - 0.4 * score)
        needle = words.fold(query.strip())
        inside = np.array([needle in text for text in corpus.folded])
        result: list[float] = (
            np.where(inside, 0.7 + 0.3 * score, score).astype(float).round(4).tolist()
        )
        return result

    def build(self, documents: Sequence[Document], progress: Progress | None = None) -> None:
        """Make every missing vector."""
        if documents:
            self._meaning.build(self._index(documents).texts, progress)

    def forget(self, surviving: Sequence[Document]) -> None:
        """Destroy the vectors of all other memories."""
        self._corpus = None
        keys = (key_of(piece) for document in surviving for piece in _pieces(document.text))
        self._meaning.retain("memories", lambda: np.fromiter(keys, np.int64))

    def _index(self, documents: Sequence[Document]) -> _Corpus:
        with self._lock:
            if not self._corpus or self._corpus.documents is not documents:
                self._corpus = _Corpus(documents, self._corpus)
            return self._corpus
