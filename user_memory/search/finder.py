"""Ranks a user's memories against a query.

`Finder` turns a ledger's memories into documents and applies the filters. `MemorySearch` scores the
documents by words and by meaning, and then runs the steps of `adjustments`.
"""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger
from user_memory.core.limits import checked_query
from user_memory.core.records import Ending, Memory, Progress
from user_memory.core.scope import Scope, plain_key
from user_memory.language import words
from user_memory.language.relations import lasting_kinship
from user_memory.language.word_lists import ASKING_OF_ONES_OWN, HERE_AND_NOW, THEIR_OWN
from user_memory.language.words import Floats, key_of
from user_memory.search import adjustments
from user_memory.search.corpus import Corpus, Document, Mask
from user_memory.search.meanwhile import meanwhile
from user_memory.search.people import People, Subject
from user_memory.search.query import (
    THRESHOLD,
    Match,
    Query,
    QueryKind,
    bm25,
    relative,
    word_coverage,
)
from user_memory.search.vector_search import VectorSearch

SupersededTexts = dict[str, tuple[str, ...]]

_MOST_FORMER = 2
_NO_FILTERS = (Filters(scope=Scope()), Filters())


class _Candidates(NamedTuple):
    """The memories of one ledger, and their documents in the same order."""

    ledger: Ledger
    memories: list[Memory]
    documents: list[Document]
    expiring: list[int]  # These are the rows of the memories that have an expiry.
    former: SupersededTexts


class Finder:
    """Ranks one user's memories, and keeps their word index between searches."""

    def __init__(self, vector_search: VectorSearch, text: Callable[[Memory], str]) -> None:
        self._vector_search = vector_search
        self._search = MemorySearch(vector_search)
        self._text = text
        self._last: _Candidates | None = None

    def rank(
        self,
        query: str,
        ledger: Ledger,
        filters: Filters,
        threshold: float | None,
        progress: Progress | None,
        limit: int | None = None,
    ) -> list[tuple[Memory, float]]:
        """Return the memories that pass the filters and the threshold, with scores, best first."""
        query = checked_query(query, threshold)
        candidates = self._candidates(ledger, filters)
        visible = _visible(candidates, filters)
        memories, documents = candidates.memories, candidates.documents
        today = filters.today()
        ranked = self._search.rank(query, documents, threshold, visible, today, progress, limit)
        hits = [(memories[row], score) for row, score in ranked]
        named = ledger.memories.get(query) if filters.as_of is None else None
        if named and visible[memories.index(named)]:
            hits = [(named, 1.0), *(hit for hit in hits if hit[0].id != query)]
        return hits[:limit]

    def people(self, ledger: Ledger, filters: Filters) -> tuple[People, list[Memory]]:
        """Return the people in the memories that pass the filters, and the memory of each row."""
        candidates = self._candidates(ledger, filters)
        graph = self._search.people(candidates.documents, _visible(candidates, filters))
        return graph, candidates.memories

    def score_texts(
        self, query: str, texts: list[str], threshold: float | None
    ) -> list[tuple[int, float]]:
        """Score texts that are not memories, and return the place and score of each that passes."""
        documents = [Document(text) for text in texts]
        return sorted(MemorySearch(self._vector_search).rank(query, documents, threshold))

    def build(self, ledger: Ledger, progress: Progress | None) -> None:
        """Make every missing vector."""
        if ledger.memories:
            self._search.build(self._candidates(ledger, Filters()).documents, progress)

    def forget_erased(self, ledger: Ledger) -> None:
        """Destroy what was derived from memories that the ledger no longer has."""
        self._last = None
        self._search.forget(self._documents(ledger.memories.values(), self._former(ledger)))

    def _candidates(self, ledger: Ledger, filters: Filters) -> _Candidates:
        last = self._last
        if last and last.ledger is ledger and filters.as_of is None:
            return last
        memories, former = filters.candidates(ledger), self._former(ledger)
        # Records are never changed in place, so after an add only the new ones need work.
        if not (last and last.former == former and memories[: len(last.memories)] == last.memories):
            last = _Candidates(ledger, [], [], [], former)
        added = range(len(last.memories), len(memories))
        documents = last.documents + self._documents(memories[added.start :], former)
        expiring = last.expiring + [row for row in added if memories[row].expires_at]
        candidates = _Candidates(ledger, memories, documents, expiring, former)
        self._last = candidates if filters.as_of is None else None
        return candidates

    def _former(self, ledger: Ledger) -> SupersededTexts:
        """Return, by memory id, the latest texts that it superseded, directly or through others.

        They help to find it: "Moved to uv" says less about package managers than the memory that it
        replaced.
        """
        former: SupersededTexts = {}
        for entry in ledger.archive:
            if entry.ending is Ending.SUPERSEDED and entry.successor and not entry.restored_by:
                texts = (*former.get(entry.memory.id, ()), self._text(entry.memory))
                former[entry.successor] = (*former.get(entry.successor, ()), *texts)[-_MOST_FORMER:]
        return former

    def _documents(self, memories: Iterable[Memory], former: SupersededTexts) -> list[Document]:
        def document(memory: Memory) -> Document:
            text, keywords = self._text(memory), memory.tags
            confidence = 1.0 if memory.confidence is None else memory.confidence
            if not (memory.key or memory.metadata or memory.id in former):
                return Document(text, " ".join(keywords), memory.said, confidence)
            fields = memory.content if isinstance(memory.content, dict) else {}
            if memory.key:
                text = f"{re.sub(r'[._]', ' ', ' '.join(plain_key(memory)))}: {text}"
                keywords += (memory.id, *(f for f in fields if "_" in f and f != "date_created"))
            speaker = str(memory.metadata.get("speaker") or "")
            keywords += (speaker,) if speaker else ()
            subject = fields.get("person") or memory.metadata.get("entity")
            relationship = fields.get("relationship")
            for earlier in () if subject else former.get(memory.id, ()):
                kinship = lasting_kinship(earlier, text)
                if kinship and kinship.role:
                    subject, relationship = kinship.subject, kinship.role
                    keywords += (kinship.role,)
            return Document(
                text,
                " ".join(keywords),
                memory.said,
                confidence,
                subject if isinstance(subject, str) else "",
                relationship if isinstance(relationship, str) else "",
                former.get(memory.id, ()),
                speaker,
            )

        return list(map(document, memories))


def _visible(candidates: _Candidates, filters: Filters) -> Mask:
    memories = candidates.memories
    if filters in _NO_FILTERS:
        visible = np.ones(len(memories), bool)
    else:
        visible = np.fromiter(map(filters.test(), memories), bool, len(memories))
    if filters.as_of is None:
        moment = time.time()
        visible[[row for row in candidates.expiring if memories[row].expired(moment)]] = False
    return visible


log = logging.getLogger(__name__)

# Among more memories than this, a search spends only a short time on missing vectors.
ALWAYS_IN_FULL = 2_000
SECONDS_FOR_VECTORS = 0.5

_EXACT = 0.8  # Only a document that has the whole query, as whole words, scores above this.
_MOST_READ = 90  # A search reads at most this many of the memories that have one name or role.
_FORMER = 0.9  # A superseded text counts this much towards the memory that took its place.
_NAMED_LIFT = 0.4  # A document with all the query's names and numbers moves this far towards 1.
_NEAREST = 5
_ALLOWANCE = 0.045  # "Which ... do I ...?" expects an answer, so its nearest may be further off
# A question is familiar if its nearest memories have a large share of its words.
_UNFAMILIAR, _FAMILIAR = 0.4, 0.8


class _ByWords(NamedTuple):
    """What a search finds out without the query's vector."""

    matches: list[Match]
    coverage: Floats
    named: Floats
    subjects: list[Subject]
    quoting: list[int]  # These rows contain the whole query.


class MemorySearch:
    """Ranks lists of documents. It keeps the index of the last list, for the next search."""

    def __init__(self, vector_search: VectorSearch) -> None:
        self._vector_search = vector_search
        self._corpus: Corpus | None = None
        self._lock = threading.Lock()

    def rank(
        self,
        query: str,
        documents: Sequence[Document],
        threshold: float | None = None,
        visible: Mask | None = None,
        today: date | None = None,
        progress: Progress | None = None,
        limit: int | None = None,
    ) -> list[tuple[int, float]]:
        """Return the row and score of each visible document that passes, best and newest first."""
        if documents and not self._corpus:
            with self._vector_search.loading():
                self._index(documents)
        corpus = self._index(documents)
        visible = np.ones(len(documents), bool) if visible is None else visible
        scores: Floats = np.zeros(len(documents), np.float32)
        if visible.any() and words.fold(query).strip():
            scores = self._scores(query, corpus, visible, today or date.today(), progress)
        least = THRESHOLD if threshold is None else threshold
        return _ranked(scores, corpus, visible, least, limit)

    def scores(
        self, query: str, documents: Sequence[Document], progress: Progress | None = None
    ) -> list[float]:
        """Return a score from 0 to 1 for each document."""
        return [score for _, score in sorted(self.rank(query, documents, 0, progress=progress))]

    def people(self, documents: Sequence[Document], visible: Mask) -> People:
        """Return the graph of the people and things that the visible documents name."""
        return People(self._index(documents), visible)

    def build(self, documents: Sequence[Document], progress: Progress | None = None) -> None:
        """Make every missing vector."""
        if documents:
            self._vector_search.build(self._index(documents).texts, progress)

    def forget(self, surviving: Sequence[Document]) -> None:
        """Destroy the vectors of all memories but the surviving ones."""
        self._corpus = None
        keys = (key_of(piece) for document in surviving for piece in document.pieces())
        self._vector_search.retain("memories", lambda: np.fromiter(keys, np.int64))

    def _index(self, documents: Sequence[Document]) -> Corpus:
        with self._lock:
            if not self._corpus or self._corpus.documents is not documents:
                self._corpus = Corpus(documents, self._corpus)
            return self._corpus

    def _scores(
        self, query: str, corpus: Corpus, visible: Mask, today: date, progress: Progress | None
    ) -> Floats:
        asked, folded = Query.parse(query), words.fold(query).strip()
        if re.search(THEIR_OWN, folded):
            asked = asked._replace(kind=Query.parse(folded.replace("their", "")).kind)
        when = adjustments.time_asked(query, today)
        # To the model all dates look alike, so it gets the question without them.
        topic = when.rest if when else query

        def by_words() -> _ByWords:
            matches = asked.matches(corpus, self._vector_search.is_word)
            # BM25 orders the documents that have the same share of the query.
            order = 0.9 + 0.1 * relative(bm25(matches, corpus.lengths))
            return _ByWords(
                matches,
                word_coverage(matches, corpus.lengths) * order,
                _share_named([n for n in asked.literals if n in words.fold(topic)], corpus),
                People(corpus, visible, _MOST_READ).subjects_of(query),
                corpus.containing(folded),
            )

        words_found = meanwhile(by_words) if self._vector_search.has_loaded_model else by_words
        closeness = self._closeness(topic, asked, corpus, progress)
        matches, coverage, named, subjects, quoting = words_found()
        if closeness is not None and re.search(ASKING_OF_ONES_OWN, folded):
            nearest = adjustments.highest_rows(closeness, visible & ~np.isnan(closeness), _NEAREST)
            closeness[nearest] += _ALLOWANCE

        scores = _relevance(asked, folded, matches, coverage, closeness, visible)
        scores = adjustments.own_facts_first(scores, folded, corpus)
        scores = scores + (1 - scores) * _NAMED_LIFT * named**2
        scores = adjustments.lift_people(scores, query, subjects)
        scores = adjustments.named_speakers_first(scores, folded, corpus)
        if when:
            scores = adjustments.lift_timely(scores, coverage, corpus, when, today)

        rivals = adjustments.rival_groups(scores, corpus, visible, matches)
        if not when and asked.kind is not QueryKind.KEYWORDS:
            is_word = None if closeness is None else self._vector_search.is_word
            passed = " ".join(name for subject in subjects for name in subject.by_way_of)
            known = {*asked.terms, *words.terms(" ".join((passed, *corpus.speakers)))}
            scores = adjustments.second_hop(scores, folded, known, corpus, visible, is_word)
        scores = adjustments.sure_ones_first(
            adjustments.newest_first(scores, rivals, corpus), corpus
        )
        return _exact_first(scores, quoting, corpus.holding(folded, quoting))

    def _closeness(
        self, topic: str, asked: Query, corpus: Corpus, progress: Progress | None
    ) -> Floats | None:
        """Return the similarity of each document's best piece, or NaN if it has no vector."""
        count = len(corpus.documents)
        seconds = math.inf if count <= ALWAYS_IN_FULL else SECONDS_FOR_VECTORS
        pieces = self._vector_search.similarities(topic, corpus.texts, progress, seconds)
        if pieces is None:
            return None
        # A question may match what a memory replaced. Who looks up "Leeds" does not want Bristol.
        pieces[corpus.former_pieces] *= 0 if asked.kind is QueryKind.KEYWORDS else _FORMER
        closeness: Floats = np.fmax.reduceat(pieces, corpus.first_pieces)
        missing = np.count_nonzero(np.isnan(closeness))
        if missing and count > ALWAYS_IN_FULL:
            log.warning(
                "%s of %s memories have no vector yet and were searched by words only. "
                "Run `repair()` to build them.",
                f"{missing:,}",
                f"{count:,}",
            )
        return closeness


def _ranked(
    scores: Floats, corpus: Corpus, visible: Mask, least: float, limit: int | None
) -> list[tuple[int, float]]:
    rounded = scores.astype(float).round(4)
    rows = np.flatnonzero(visible & (rounded >= least))
    if limit and len(rows) > limit:
        rows = rows[rounded[rows] >= np.partition(rounded[rows], -limit)[-limit]]
    rows = rows[np.lexsort((-corpus.times[rows], -rounded[rows]))][:limit]
    return list(zip(rows.tolist(), rounded[rows].tolist(), strict=True))


def _relevance(
    asked: Query,
    folded: str,
    matches: list[Match],
    coverage: Floats,
    closeness: Floats | None,
    visible: Mask,
) -> Floats:
    """Score each document by its words and its meaning.

    A question without "I" or "we" may be about the world. It gets loose matches only if it has one
    close match, or uses the words of its nearest memories.
    """

    def evidence(familiar: float) -> Floats:
        scores = asked.evidence(coverage, closeness, familiar)
        if closeness is not None and np.isnan(closeness).any():
            return np.where(np.isnan(closeness), asked.evidence(coverage, None, familiar), scores)
        return scores

    if asked.kind is not QueryKind.GENERAL:
        return evidence(0)
    loose = evidence(1)
    nearest = adjustments.best_rows(loose, visible, _NEAREST)
    if nearest and re.search(HERE_AND_NOW, folded):
        return loose
    known = [match.counts[nearest].max() >= 0.75 for match in matches if nearest]
    share = sum(known) / max(len(known), 1)
    strict = evidence(float(np.interp(share, (_UNFAMILIAR, _FAMILIAR), (0, 1))))
    return loose if adjustments.best_rows(strict, visible, 1) else strict


def _share_named(literals: list[str], corpus: Corpus) -> Floats:
    """Return the share of the query's names and numbers that each document has."""
    named = np.zeros_like(corpus.lengths)
    for literal in literals:
        named[corpus.holding(literal)] += 1 / len(literals)
    return named


def _exact_first(scores: Floats, inside: list[int], exact: list[int]) -> Floats:
    """Put the rows that have the whole query as whole words above all others.

    Those that have it `inside` other words become hits.
    """
    scores = np.minimum(scores, _EXACT - (1 - scores) * 0.4)
    scores[inside] = np.maximum(scores[inside], THRESHOLD + 0.05)
    scores[exact] = _EXACT + scores[exact] * (1 - _EXACT) / _EXACT
    return scores
