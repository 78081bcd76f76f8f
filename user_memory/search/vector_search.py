"""One user's vectors: making the missing ones, comparing them with a query, and erasing them.

Vectors are grouped in spaces, one for each kind of text (memories or messages) and each model.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from user_memory.core.errors import UserMemoryError
from user_memory.core.records import Progress, digest
from user_memory.core.settings import Settings
from user_memory.language.words import Floats, is_foreign, key_of
from user_memory.search.backends.base import Keys, ScoringIndex, VectorBackend, no_keys, quantised
from user_memory.search.backends.built_in import (
    SENT,
    CacheIndex,
    TopKIndex,
    cached_spaces,
    pgvector_of,
)
from user_memory.search.blobs import pack, unpack
from user_memory.search.embeddings import Embedder, LocalEmbedder, unit
from user_memory.search.meanwhile import meanwhile
from user_memory.storage.base import MemoryStore

log = logging.getLogger(__name__)

TextKind = Literal["memories", "messages"]

_LAST_ERASE = "last-erase"
_SUGGESTED = "suggested-multilingual"
_BATCH = 64
_HURRIED_BATCH = 16
_SAVE_EVERY = 512


class KeyedTexts(NamedTuple):
    """The keys of the texts to compare, and a way to read those that have no vector yet."""

    kind: TextKind
    keys: Keys
    # Given places in `keys`, it returns their texts, with None for a text that has gone.
    read: Callable[[NDArray[np.intp]], Sequence[str | None]]


class VectorSearch:
    """Searches one user's vectors. Without an embedder it finds nothing, but can still erase."""

    def __init__(
        self,
        store: MemoryStore,
        user_id: str,
        *,
        embedder: Embedder | None = None,
        vectors: VectorBackend | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._embedder, self._cache = embedder, store.cache(user_id)
        self._vectors = UserVectors(store, user_id, vectors, settings or Settings())
        self._indexes: dict[str, ScoringIndex] = {}
        # This has the vector space and the texts' keys of the last search.
        self._last_search: tuple[str, Keys] | None = None
        self._lock = threading.RLock()

    def loading(self) -> AbstractContextManager[None]:
        """Load the local model on another thread while the block runs, without downloading it."""
        embedder = self._embedder
        return embedder.loading() if isinstance(embedder, LocalEmbedder) else nullcontext()

    @property
    def has_loaded_model(self) -> bool:
        """Whether a local model is loaded, so that any thread may call `is_word`."""
        return isinstance(self._embedder, LocalEmbedder) and self._embedder.is_loaded

    def similarities(
        self,
        query: str,
        texts: KeyedTexts,
        progress: Progress | None = None,
        seconds: float = math.inf,
    ) -> Floats | None:
        """Return each text's similarity to the query, near 0 if unrelated, or None with no model.

        Missing vectors are made for at most `seconds`, newest first. A text that still has none
        gets NaN.
        """
        embedder = self._embedder
        if not (len(texts.keys) and embedder and embedder.ready(progress)):
            return None
        vector = unit(self._embed_query(embedder, query, texts))
        if not vector.any():
            self._suggest_multilingual([query])
            return None
        space = _space(texts.kind, embedder, len(vector))
        with self._lock:
            if space not in self._indexes:
                self._indexes[space] = self._vectors.index(space)
            index, self._last_search = self._indexes[space], (space, texts.keys)
            cosines = index.cosines(vector, texts.keys)
            if len(missing := np.flatnonzero(np.isnan(cosines))):
                self._vectors.leave_pointer()
                self._fill(embedder, index, texts, missing, progress, seconds)
                cosines = index.cosines(vector, texts.keys)
        return (cosines - embedder.floor) / np.float32(1 - embedder.floor)

    def _embed_query(self, embedder: Embedder, query: str, texts: KeyedTexts) -> Floats:
        """Embed the query, and at the same time any few memories added since the last search."""
        with self._lock:
            space, searched = self._last_search or ("", texts.keys)
            index, added = self._indexes.get(space), len(texts.keys) - len(searched)
            local = isinstance(embedder, LocalEmbedder) and isinstance(index, CacheIndex)
            if index and local and space.startswith(texts.kind) and 0 < added <= _HURRIED_BATCH:
                vector = meanwhile(lambda: embedder.embed_query(query))
                held = (texts.keys[-added:, None] == index.keys()).any(axis=1)
                missing = len(searched) + np.flatnonzero(~held)
                self._fill(embedder, index, texts, missing, None, math.inf)
                return vector()
        return embedder.embed_query(query)

    def _suggest_multilingual(self, unread: Iterable[str]) -> None:
        """Warn, once for each user, if the English model could not read these texts."""
        is_english_model = isinstance(self._embedder, LocalEmbedder)
        if is_english_model and any(map(is_foreign, unread)) and not self._cache.get(_SUGGESTED):
            self._cache.put(_SUGGESTED, b"1")
            log.warning(
                "Some of your text is not English. It is found by its words only, and its updates "
                "are missed. To mend both, run `export EMBEDDING_MODEL=multilingual` "
                "(one download of 480 MB)."
            )

    def is_word(self, word: str) -> bool:
        """Tell whether the model knows a word to be no typo. `similarities` must have loaded it."""
        return self._embedder is not None and self._embedder.is_word(word)

    def build(self, texts: KeyedTexts, progress: Progress | None = None) -> None:
        """Make every missing vector. An interrupted call keeps what it has saved."""
        self._indexes.clear()
        self.similarities("anything", texts, progress)

    def embed(self, texts: list[str]) -> Floats | None:
        """Return the texts' unit vectors, or None unless a local model is already on this machine.

        A text that the model cannot read gets zeros.
        """
        embedder = self._embedder
        if not isinstance(embedder, LocalEmbedder) or embedder.problem():
            return None
        dimensions = embedder.embed([""]).shape[1]
        if not texts:
            return np.empty((0, dimensions), np.float32)
        keys = np.array([key_of(text) for text in texts], np.int64)
        index = CacheIndex(self._cache, _space("memories", embedder, dimensions))
        missing = np.flatnonzero(~np.isin(keys, index.keys()))
        wanted = KeyedTexts("memories", keys, lambda places: [texts[place] for place in places])
        self._fill(embedder, index, wanted, missing, None, math.inf)
        return index.vectors(keys, dimensions)

    def retain(self, kind: TextKind, surviving: Callable[[], Keys]) -> None:
        """Destroy all vectors of this kind but the surviving ones, whichever model made them."""
        self._cache.put(_LAST_ERASE, os.urandom(8))
        self._erase(kind, cache(surviving))

    def clear(self) -> None:
        """Destroy every vector of this user."""
        self._erase("", lambda: np.empty(0, np.int64))

    def _erase(self, kind: str, surviving: Callable[[], Keys]) -> None:
        with self._lock:
            self._indexes.clear()
            self._vectors.erase(kind, surviving)

    def _fill(
        self,
        embedder: Embedder,
        index: ScoringIndex,
        texts: KeyedTexts,
        missing: NDArray[np.intp],
        progress: Progress | None,
        seconds: float,
    ) -> None:
        """Embed and store the texts at the `missing` places, newest first, within `seconds`."""
        deadline = time.monotonic() + seconds
        last_erase = self._cache.get(_LAST_ERASE)
        todo = np.sort(missing[np.unique(texts.keys[missing], return_index=True)[1]])[::-1]
        made: dict[int, Floats] = {}
        size = _BATCH if math.isinf(seconds) else _HURRIED_BATCH
        for start in range(0, len(todo), size):
            batch = todo[start : start + size]
            read = zip(texts.keys[batch], texts.read(batch), strict=True)
            if present := {key: text for key, text in read if text}:
                vectors = unit(embedder.embed(list(present.values())))
                made |= zip(present, vectors, strict=True)
                self._suggest_multilingual(
                    text for key, text in present.items() if not made[key].any()
                )
            done = start + len(batch)
            stop = done == len(todo) or time.monotonic() > deadline
            if made and (stop or len(made) >= _SAVE_EVERY):
                keys = np.array(list(made), np.int64)
                # Round them here, so that every backend holds the same numbers.
                codes, scales = quantised(np.array(list(made.values())))
                index.add(keys, codes * scales[:, None])
                made.clear()
                if self._cache.get(_LAST_ERASE) != last_erase:
                    index.remove(keys)  # One of these texts may have been erased meanwhile.
                    return
            if progress:
                progress(done, len(todo))
            if stop:
                return


def _space(kind: TextKind, embedder: Embedder, dimensions: int) -> str:
    return f"{kind}-{digest(embedder.name)[:12]}-{dimensions}"


_POINTER = "backend."


class UserVectors:
    """Knows where a user's vectors go, and every place where some have gone before.

    They go to the given backend, else to the store's pgvector, else to the store's cache.
    """

    def __init__(
        self, store: MemoryStore, user_id: str, given: VectorBackend | None, settings: Settings
    ) -> None:
        self._store, self._given, self._settings = store, given, settings
        self._owner, self._cache = digest(user_id), store.cache(user_id)

    @cached_property
    def _backend(self) -> VectorBackend | None:
        return self._given or pgvector_of(self._store)

    def index(self, space: str) -> ScoringIndex:
        """Return the index of one space."""
        if self._backend is None:
            return CacheIndex(self._cache, space)
        index = self._backend.index(self._owner, space)
        return TopKIndex(index, self._cache, space, lags=self._backend.lags)

    def leave_pointer(self) -> None:
        """Note the backend in the store, since a later `erase` may run where it is not set up."""
        pointer = self._given and self._given.pointer()
        if pointer:
            self._cache.put(_POINTER + digest(*pointer.values()), pack({}, pointer))

    def erase(self, kind: str, surviving: Callable[[], Keys]) -> None:
        """Destroy all but the surviving vectors, everywhere, in spaces that start with `kind`."""

        def of_kind(spaces: Iterable[str]) -> list[str]:
            return [space for space in spaces if space.startswith(kind)]

        def erase_in(index: CacheIndex) -> None:
            index.remove(np.setdiff1d(index.keys(), surviving()))

        sent = {
            space: CacheIndex(self._cache, space, SENT)
            for space in of_kind(cached_spaces(self._cache, SENT))
        }

        def erase_backend(backend: VectorBackend) -> None:
            unseen = {space: index.keys() for space, index in sent.items() if backend.lags}
            for space in {*unseen, *of_kind(backend.spaces(self._owner))}:
                index = backend.index(self._owner, space)
                held = np.append(index.keys(), unseen.get(space, no_keys()))
                index.remove(np.setdiff1d(held, surviving()))

        for space in of_kind(cached_spaces(self._cache)):
            erase_in(CacheIndex(self._cache, space))
        for backend in (pgvector_of(self._store), self._given):
            if backend:
                erase_backend(backend)
        self._erase_in_others(erase_backend)
        for index in sent.values():
            erase_in(index)

    def _erase_in_others(self, erase: Callable[[VectorBackend], None]) -> None:
        known = self._given and self._given.pointer()
        for name in self._cache.names():
            content = unpack(self._cache.get(name)) if name.startswith(_POINTER) else None
            if not content or content[1] == known:
                continue
            from user_memory.search.backends.external import open_backend

            pointer = content[1]
            try:
                self._settings.check_place_named_by_store(pointer["place"])
                erase(open_backend(pointer["backend"], self._settings, pointer["place"]))
            except UserMemoryError as error:
                log.warning("Vectors of erased text may remain in %s. %s", pointer["place"], error)
