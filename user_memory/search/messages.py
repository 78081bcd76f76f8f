"""Finds the messages of a history that answer a query."""

import logging
import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from user_memory.core.records import Message, Progress
from user_memory.core.times import instant
from user_memory.language import words
from user_memory.language.words import Floats, key_of
from user_memory.search import message_ranker
from user_memory.search.message_index import (
    HistoryVersion,
    MessageIndex,
    delete_index,
    pieces_of,
    updated_segments,
    vector_key,
)
from user_memory.search.message_ranker import Signals, read_question, signals
from user_memory.search.query import THRESHOLD
from user_memory.search.vector_search import KeyedTexts, VectorSearch
from user_memory.storage.base import MemoryStore

log = logging.getLogger(__name__)

# Among more messages than this, a search spends only a short time on missing vectors.
ALWAYS_IN_FULL = 1_000
SECONDS_FOR_VECTORS = 0.3
_PAGE = 500
_COMPARED = 30  # A newer message may move up among this many of the best hits.


_ALIKE = 0.7  # Two messages are alike if they have this share of their words in common.
_SLACK = 0.15  # The newer one may match the question this much less well.
_MOST_CHARACTERS = 1_000


class FoundMessage(NamedTuple):
    """A message that was found, with its score and how well it matches without its neighbours."""

    message: Message
    score: float
    evidence: float
    coverage: float


def newer_first(hits: list[FoundMessage]) -> list[FoundMessage]:
    """Move each hit ahead of an older one that it repeats or revises, and give it that score."""
    wording = {hit.message.seq: _wording(hit.message) for hit in hits}

    def revises(hit: FoundMessage, other: FoundMessage) -> bool:
        new, old = hit.message, other.message
        ours, theirs = wording[new.seq], wording[old.seq]
        return (
            (new.role, new.name) == (old.role, old.name)
            and (instant(new.timestamp), new.seq) > (instant(old.timestamp), old.seq)
            # It must match the question as well by itself, not only through nearby turns.
            and hit.coverage >= other.coverage
            and hit.evidence >= max(other.evidence - _SLACK, THRESHOLD)
            and 2 * len(ours & theirs) >= _ALIKE * (len(ours) + len(theirs))
        )

    ordered: list[FoundMessage] = []
    for hit in hits:
        place = next((place for place, other in enumerate(ordered) if revises(hit, other)), None)
        if place is None:
            ordered.append(hit)
        else:
            ordered.insert(place, hit._replace(score=ordered[place].score))
    return ordered


def _wording(message: Message) -> set[str]:
    spoken = words.split(words.fold(message.content[:_MOST_CHARACTERS]))
    return {term for word in spoken for term in words.terms_of_word(word) or (word,)}


class MessageSearch:
    """Searches one user's history, and keeps its word index open between searches."""

    def __init__(self, store: MemoryStore, user_id: str, vector_search: VectorSearch) -> None:
        self._store, self._user_id, self._vector_search = store, user_id, vector_search
        self._opened: tuple[HistoryVersion, MessageIndex, KeyedTexts] | None = None

    def search(
        self,
        query: str,
        *,
        limit: int | None,
        threshold: float | None = None,
        session_id: str | None = None,
        since: float | None = None,
        until: float | None = None,
        today: date | None = None,
        passes: Callable[[Message], bool] = lambda message: message.visible,
    ) -> list[tuple[Message, float]]:
        """Return the matching messages, best first, each with a score from 0 to 1.

        A time in the query counts from `today`.
        """
        if not (query.strip() and (opened := self._open())):
            return []
        index, texts = opened
        columns = index.columns
        wanted = np.ones(len(index.lengths), bool)
        if session_id is not None:
            wanted &= columns["session"] == key_of(session_id)
        if since is not None:
            wanted &= columns["time"] >= since
        if until is not None:
            wanted &= columns["time"] <= until
        if not wanted.any():
            return []
        known = self._signals(query, index, texts, today or date.today())
        scores = message_ranker.scores(known, wanted)
        rows = np.flatnonzero(wanted & (scores >= (THRESHOLD if threshold is None else threshold)))
        rows = rows[np.lexsort((-columns["seq"][rows], -scores[rows]))]
        hits: list[FoundMessage] = []
        enough = len(rows) if limit is None else max(limit, _COMPARED)
        page_size = min(enough, _PAGE)
        while len(rows) and len(hits) < enough:
            page, rows, page_size = rows[:page_size], rows[page_size:], _PAGE
            row_of = dict(zip(columns["seq"][page].tolist(), page.tolist(), strict=True))
            for message in filter(passes, self._store.messages_at(self._user_id, list(row_of))):
                row = row_of[message.seq]
                score = round(float(scores[row]), 4)
                evidence, coverage = float(known.evidence[row]), float(known.coverage[row])
                hits.append(FoundMessage(message, score, evidence, coverage))
        if known.question.wants_latest:
            hits[:_COMPARED] = newer_first(hits[:_COMPARED])
        return [(hit.message, hit.score) for hit in hits[:limit]]

    def build(self, progress: Progress | None = None, *, vectors: bool = True) -> None:
        """Bring the word index up to date, and then the vectors."""
        self._opened = None
        if stamp := self._stamp():
            updated_segments(self._store, self._user_id, stamp, progress)
        if vectors and (opened := self._open()):
            self._vector_search.build(opened[1], progress)

    def forget(self) -> None:
        """Destroy the words and vectors of messages that are gone."""
        self._opened = None
        delete_index(self._store.cache(self._user_id))
        self._vector_search.retain(
            "messages", lambda: opened[1].keys if (opened := self._open()) else np.empty(0, int)
        )

    def _stamp(self) -> HistoryVersion | None:
        end = self._store.last_seq(self._user_id)
        return (end, self._store.history_fingerprint(self._user_id, end)) if end else None

    def _open(self) -> tuple[MessageIndex, KeyedTexts] | None:
        store, user_id, opened = self._store, self._user_id, self._opened
        if not (stamp := self._stamp()):
            return None
        if not opened or opened[0] != stamp:
            index = MessageIndex(updated_segments(store, user_id, stamp))
            self._opened = opened = stamp, index, self._texts(index)
        return opened[1:] if len(opened[1].lengths) else None

    def _texts(self, index: MessageIndex) -> KeyedTexts:
        """Return the pieces to embed of all messages, oldest first."""
        order = np.argsort(index.columns["seq"])
        seqs, keys, sizes = (index.columns[name][order] for name in ("seq", "key", "pieces"))
        owners = np.repeat(np.arange(len(seqs)), sizes)
        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
        piece_keys = keys[owners] + numbers

        def read(places: NDArray[np.intp]) -> Sequence[str | None]:
            messages = self._store.messages_at(
                self._user_id, np.unique(seqs[owners[places]]).tolist()
            )
            found = {
                vector_key(message) + number: piece
                for message in messages
                if message.visible
                for number, piece in enumerate(pieces_of(message))
            }
            return [found.get(key) for key in piece_keys[places].tolist()]

        return KeyedTexts("messages", piece_keys, read)

    def _signals(self, query: str, index: MessageIndex, texts: KeyedTexts, today: date) -> Signals:
        question = read_question(query, index, today)
        closeness = self._closeness(question.as_said, index, texts)
        return signals(question, index, closeness, self._vector_search.is_word)

    def _closeness(self, query: str, index: MessageIndex, texts: KeyedTexts) -> Floats | None:
        """Return the similarity of each message's best piece, or NaN if it has no vector."""
        seconds = math.inf if len(index.lengths) <= ALWAYS_IN_FULL else SECONDS_FOR_VECTORS
        similarities = self._vector_search.similarities(query, texts, seconds=seconds)
        if similarities is None:
            return None
        order = np.argsort(index.columns["seq"])
        sizes = index.columns["pieces"][order].astype(int)
        closeness = np.empty_like(index.lengths)
        closeness[order] = np.fmax.reduceat(similarities, np.cumsum(sizes) - sizes)
        if missing := np.count_nonzero(np.isnan(closeness)):
            log.warning(
                "%s of %s messages have no vector yet and were searched by words only. "
                "Run `repair()` to build them.",
                f"{missing:,}",
                f"{len(closeness):,}",
            )
        return closeness
