"""The indexes that need no set-up: vectors in the store's cache, or in its pgvector table.

`TopKIndex` lets search use any backend that returns only the nearest vectors.
"""

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from user_memory.core.errors import StorageError
from user_memory.language.words import Floats
from user_memory.search.backends.base import (
    Keys,
    ScoringIndex,
    VectorBackend,
    VectorIndex,
    no_keys,
    places,
    quantised,
)
from user_memory.search.blobs import pack, unpack
from user_memory.search.meanwhile import meanwhile
from user_memory.storage.base import Cache, MemoryStore, ReadOnlyError

_FULL_SEGMENT = 4096
_ROWS_AT_ONCE = 256
_BLOCKS_FOR_TWO_THREADS = 20
_MOST_SMALL_SEGMENTS = 8


_OWN_ROWS = "FROM user_memory_vectors WHERE owner = %s AND space = %s"


class _Segment(NamedTuple):
    keys: Keys
    codes: NDArray[np.int8]
    scales: Floats

    def only(self, rows: NDArray[np.intp] | NDArray[np.bool]) -> "_Segment":
        return _Segment(self.keys[rows], self.codes[rows], self.scales[rows])


def _cosines(segments: list[_Segment], query: Floats) -> Floats:
    """Return the query's product with every vector of the segments in order, and then NaN."""
    # Convert a few rows at a time, so that they stay in the processor's cache.
    blocks = [
        segment.codes[start : start + _ROWS_AT_ONCE]
        for segment in segments
        for start in range(0, len(segment.codes), _ROWS_AT_ONCE)
    ]

    def products(codes: list[NDArray[np.int8]]) -> list[Floats]:
        # The rounding of a matrix product would depend on a row's place in the matrix.
        return [np.vecdot(block.astype(np.float32), query) for block in codes]

    if len(blocks) < _BLOCKS_FOR_TWO_THREADS:
        parts = products(blocks)
    else:
        second_half = meanwhile(lambda: products(blocks[len(blocks) // 2 :]))
        parts = products(blocks[: len(blocks) // 2]) + second_half()
    absent = np.array([np.nan], np.float32)
    scales = np.concatenate([*(segment.scales for segment in segments), absent])
    cosines: Floats = np.concatenate([*parts, absent]) * scales
    return cosines


class _Lookup(NamedTuple):
    """The keys of a search that found every vector, and their places in the segments so named."""

    keys: Keys
    places: NDArray[np.intp]
    segments: list[str]

    def holds_for(self, keys: Keys, segments: list[str]) -> bool:
        """Tell whether keys and segments have at most been appended since."""
        has_segments = segments[: len(self.segments)] == self.segments
        return has_segments and np.array_equal(keys[: len(self.keys)], self.keys)


_NO_LOOKUP = _Lookup(no_keys(), np.empty(0, np.intp), [])


class CacheIndex(ScoringIndex):
    """Keeps vectors in a cache, in segments that are written once, so writers need no lock."""

    def __init__(self, cache: Cache, space: str, shelf: str = "vectors") -> None:
        self._cache, self._prefix = cache, f"{shelf}.{space}."
        self._segments: dict[str, _Segment] = {}
        self._lookup = _NO_LOOKUP
        self._stored: set[str] = set()

    def keys(self) -> Keys:
        self._refresh()
        return np.concatenate([np.empty(0, np.int64), *(s.keys for s in self._segments.values())])

    def add(self, keys: Keys, vectors: Floats) -> None:
        self._put(_Segment(keys, *quantised(vectors)))
        self._refresh()
        small = {n: s for n, s in self._segments.items() if len(s.keys) < _FULL_SEGMENT}
        if len(small) > _MOST_SMALL_SEGMENTS:
            merged = _Segment(*map(np.concatenate, zip(*small.values(), strict=True)))
            distinct = merged.only(np.unique(merged.keys, return_index=True)[1])
            with suppress(StorageError):  # The store may be read-only.
                self._replace(list(small), distinct)

    def cosines(self, query: Floats, keys: Keys) -> Floats:
        found = self._lookup.places
        if self._lookup.keys is not keys or self._lookup.segments != list(self._segments):
            held, names = self.keys(), list(self._segments)
            known = self._lookup if self._lookup.holds_for(keys, names) else _NO_LOOKUP
            found = np.concatenate([known.places, places(held, keys[len(known.keys) :])])
            if (found < len(held)).all():
                self._lookup = _Lookup(keys, found, names)
        return _cosines(list(self._segments.values()), query)[found]

    def vectors(self, keys: Keys, dimensions: int) -> Floats:
        """Return the vectors of these keys, with zeros for any that was erased meanwhile."""
        found = places(self.keys(), keys)
        rows = [s.codes * s.scales[:, None] for s in self._segments.values()]
        return np.concatenate([*rows, np.zeros((1, dimensions), np.float32)])[found]

    def remove(self, keys: Keys) -> None:
        # Repeat until none is left, since another process may have merged segments meanwhile.
        seen: set[str] = set()
        while len(self.keys()) and (unseen := self._segments.keys() - seen):
            seen |= unseen
            for name in unseen:
                kept = ~np.isin(self._segments[name].keys, keys)
                if not kept.all():
                    self._replace([name], self._segments[name].only(kept))

    def _put(self, segment: _Segment) -> str:
        name = self._prefix + os.urandom(8).hex()
        if len(segment.keys):
            self._cache.put(name, pack(segment._asdict()))
            self._segments[name] = segment
        return name

    def _replace(self, names: list[str], segment: _Segment) -> None:
        new = self._put(segment)
        # If a source has gone, an erase may have taken it, and our copy must not bring it back.
        gone = self._stored.intersection(names).difference(self._cache.names())
        for name in [new] if gone else names:
            self._cache.delete(name)
            self._segments.pop(name, None)

    def _refresh(self) -> None:
        """Load new segments and drop removed ones. Those that a read-only cache refused stay."""
        stored = {name for name in self._cache.names() if name.startswith(self._prefix)}
        for name in self._stored - stored:
            self._segments.pop(name, None)
        for name in stored - self._segments.keys():
            if content := unpack(self._cache.get(name)):
                self._segments[name] = _Segment(**content[0])
            else:
                with suppress(StorageError):  # The store may be read-only.
                    self._cache.delete(name)
        self._stored = stored


def cached_spaces(cache: Cache, shelf: str = "vectors") -> list[str]:
    """Return the spaces that have a `CacheIndex` whose blobs' names start with `shelf`."""
    return sorted({name.split(".")[1] for name in cache.names() if name.startswith(f"{shelf}.")})


# Vectors that their backend has not shown yet wait in the cache under this prefix.
SENT = "sent"

TOP_K = 1_000
_MOST_K = 10_000
_LISTING_SECONDS = 300


class TopKIndex(ScoringIndex):
    """Scores all texts with a backend that returns only the top k. The others score 0.

    A vector stays in the store's cache until a lagging backend shows it. That is how every process
    finds it at once, and how `erase` knows of it.
    """

    def __init__(self, index: VectorIndex, cache: Cache, space: str, *, lags: bool) -> None:
        self._index, self._lags = index, lags
        self._sent = CacheIndex(cache, space, SENT)
        # These are the keys that the backend is known to hold, and when it last listed them.
        self._known, self._listed_at = no_keys(), -np.inf

    def keys(self) -> Keys:
        # Read these first, since a key leaves them only after the backend has shown it.
        sent = self._sent.keys()
        return np.union1d(sent, self._index.keys())

    def add(self, keys: Keys, vectors: Floats) -> None:
        if self._lags:
            self._sent.add(keys, vectors)
        try:
            self._index.add(keys, vectors)
        except ReadOnlyError:
            # This index keeps in memory what a read-only cache does not take.
            self._sent.add(keys, vectors)
        except StorageError:
            self._sent.remove(keys)  # The next search will then send them again.
            raise
        else:
            self._known = self._known if self._lags else np.union1d(self._known, keys)

    def cosines(self, query: Floats, keys: Keys) -> Floats:
        cosines = self._sent.cosines(query, keys)
        k = self._depth(keys)
        found, products = self._index.nearest(query, k)
        if len(found) < k:
            self._known, self._listed_at = found, time.monotonic()
        else:
            self._known = np.union1d(self._known, found)
            unexplained = np.isnan(cosines) & ~np.isin(keys, self._known)
            if unexplained.any() or time.monotonic() > self._listed_at + _LISTING_SECONDS:
                self._known, self._listed_at = self._index.keys(), time.monotonic()
            if self._depth(keys) > k:
                found, products = self._index.nearest(query, self._depth(keys))
            cosines[np.isnan(cosines) & np.isin(keys, self._known)] = 0
        place = places(found, keys)
        ranked = place < len(found)
        cosines[ranked] = products[place[ranked]]
        arrived = np.intersect1d(self._sent.keys(), self._known)
        if len(arrived):
            with suppress(ReadOnlyError):
                self._sent.remove(arrived)
        return cosines

    def _depth(self, wanted: Keys) -> int:
        """Return the k to ask for, allowing for unwanted vectors such as those of old versions."""
        others = int(np.count_nonzero(~np.isin(self._known, wanted)))
        return min(TOP_K + others, _MOST_K)

    def remove(self, keys: Keys) -> None:
        self._index.remove(keys)
        self._sent.remove(keys)
        self._known = np.setdiff1d(self._known, keys)


if TYPE_CHECKING:
    from user_memory.storage.postgres_connection import Database


def pgvector_of(store: MemoryStore) -> VectorBackend | None:
    """Return the backend in the store's own database, or None unless that has pgvector."""
    # Other stores must not load the driver, which may not be installed.
    if "user_memory.storage.postgres" in sys.modules:
        from user_memory.storage.postgres import PostgresMemoryStore

        if isinstance(store, PostgresMemoryStore) and store.database.has_vectors:
            return _PgvectorBackend(store.database)
    return None


class _PgvectorBackend(VectorBackend):
    def __init__(self, database: "Database") -> None:
        self._database = database

    def index(self, owner: str, space: str) -> VectorIndex:
        return _PgvectorIndex(self._database, owner, space)

    def spaces(self, owner: str) -> list[str]:
        query = "SELECT DISTINCT space FROM user_memory_vectors WHERE owner = %s"
        return sorted(row[0] for row in self._database.rows(query, owner))


class _PgvectorIndex(VectorIndex):
    """Scans all of one user's rows, and so ranks exactly as the other backends do."""

    def __init__(self, database: "Database", owner: str, space: str) -> None:
        self._rows, self._own = database.rows, (owner, space)

    def keys(self) -> Keys:
        return np.array([key for (key,) in self._rows(f"SELECT key {_OWN_ROWS}", *self._own)], "i8")

    def add(self, keys: Keys, vectors: Floats) -> None:
        self._rows(
            # Insert in the order of the keys, so that two writers cannot deadlock.
            """INSERT INTO user_memory_vectors
            SELECT %s, %s, key, numbers::vector FROM unnest(%b::bigint[], %b::text[])
                AS given (key, numbers) ORDER BY key ON CONFLICT DO NOTHING""",
            *self._own,
            keys.tolist(),
            list(map(_literal, vectors)),
        )

    def nearest(self, query: Floats, k: int) -> tuple[Keys, Floats]:
        rows = self._rows(
            f"SELECT key, -(embedding <#> %s::vector) {_OWN_ROWS} ORDER BY 2 DESC LIMIT %s",
            _literal(query),
            *self._own,
            k,
        )
        found = np.array(rows, [("key", "i8"), ("cosine", "f4")])
        return found["key"], found["cosine"]

    def remove(self, keys: Keys) -> None:
        self._rows(f"DELETE {_OWN_ROWS} AND key = ANY(%s::bigint[])", *self._own, keys.tolist())


def _literal(vector: Floats) -> str:
    return orjson.dumps(np.ascontiguousarray(vector), option=orjson.OPT_SERIALIZE_NUMPY).decode()
