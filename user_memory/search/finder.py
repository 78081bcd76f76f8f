"""Choosing which memories to search, and handing them to the ranking."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger
from user_memory.core.limits import checked_query
from user_memory.core.records import Ending, Memory, Progress
from user_memory.core.scope import plain_key

if TYPE_CHECKING:
    from user_memory.search.corpus import Document, Mask
    from user_memory.search.people import People
    from user_memory.search.vector_search import VectorSearch

Former = dict[str, tuple[str, ...]]

_MOST_FORMER = 2


class _Candidates(NamedTuple):
    """The memories of one ledger, row for row with their documents."""

    ledger: Ledger
    memories: list[Memory]
    documents: list["Document"]
    expiring: list[int]  # the rows that have an expiry
    former: Former


class Finder:
    """Ranks one user's memories, and keeps their word index between searches."""

    def __init__(self, vector_search: "VectorSearch", text: Callable[[Memory], str]) -> None:
        from user_memory.search.memories import MemorySearch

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
    ) -> list[tuple[Memory, float]]:
        """The memories that pass the filters and the threshold, with their scores, best first."""
        query = checked_query(query, threshold)
        candidates = self._candidates(ledger, filters)
        visible = _visible(candidates, filters)
        memories, documents = candidates.memories, candidates.documents
        ranked = self._search.rank(query, documents, threshold, visible, filters.today(), progress)
        hits = [(memories[row], score) for row, score in ranked]
        named = ledger.memories.get(query) if filters.as_of is None else None
        if named and visible[memories.index(named)]:
            hits = [(named, 1.0), *(hit for hit in hits if hit[0].id != query)]
        return hits

    def people(self, ledger: Ledger, filters: Filters) -> tuple["People", list[Memory]]:
        """The graph of the memories that pass the filters, and the memory of each of its rows."""
        candidates = self._candidates(ledger, filters)
        graph = self._search.people(candidates.documents, _visible(candidates, filters))
        return graph, candidates.memories

    def score_texts(
        self, query: str, texts: list[str], threshold: float | None
    ) -> list[tuple[int, float]]:
        """The places and scores of those that pass, for texts that are not memories."""
        from user_memory.search.memories import Document, MemorySearch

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

    def _former(self, ledger: Ledger) -> Former:
        """By a memory's id, the latest texts that it superseded, directly or through others.

        "Moved to uv" says less about package managers than the memory that it replaced.
        """
        former: Former = {}
        for entry in ledger.archive:
            if entry.ending is Ending.SUPERSEDED and entry.successor and not entry.restored_by:
                texts = (*former.get(entry.memory.id, ()), self._text(entry.memory))
                former[entry.successor] = (*former.get(entry.successor, ()), *texts)[-_MOST_FORMER:]
        return former

    def _documents(self, memories: Iterable[Memory], former: Former) -> list["Document"]:
        from user_memory.language.relations import lasting_kinship
        from user_memory.search.corpus import Document

        def document(memory: Memory) -> Document:
            text, keywords = self._text(memory), memory.tags
            fields = memory.content if isinstance(memory.content, dict) else {}
            if memory.key:
                text = f"{re.sub(r'[._]', ' ', ' '.join(plain_key(memory)))}: {text}"
                keywords += (memory.id, *(f for f in fields if "_" in f and f != "date_created"))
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
                1.0 if memory.confidence is None else memory.confidence,
                subject if isinstance(subject, str) else "",
                relationship if isinstance(relationship, str) else "",
                former.get(memory.id, ()),
            )

        return list(map(document, memories))


def _visible(candidates: _Candidates, filters: Filters) -> "Mask":
    import numpy as np

    memories = candidates.memories
    if replace(filters, scope=filters.scope or None) == Filters():
        visible = np.ones(len(memories), bool)
    else:
        visible = np.fromiter(map(filters.test(), memories), bool, len(memories))
    if filters.as_of is None:
        moment = time.time()
        visible[[row for row in candidates.expiring if memories[row].expired(moment)]] = False
    return visible
