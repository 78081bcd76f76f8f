"""The interface that every vector backend implements."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from user_memory.core.records import Json
from user_memory.language.words import Floats

Keys = NDArray[np.int64]

_FEW_KEYS = 16


class _Vectors(ABC):
    @abstractmethod
    def keys(self) -> Keys:
        """Return the key of every vector held, in any order."""

    @abstractmethod
    def add(self, keys: Keys, vectors: Floats) -> None:
        """Store one row of `vectors` for each key. A key may be held already."""

    @abstractmethod
    def remove(self, keys: Keys) -> None:
        """Remove these vectors, leaving none of their bytes behind. A key may be absent."""


class VectorIndex(_Vectors):
    """One user's unit vectors of one kind and model. A key always names the same vector."""

    @abstractmethod
    def nearest(self, query: Floats, k: int) -> tuple[Keys, Floats]:
        """Return the `k` keys with the highest inner product, and those products, in any order.

        Return fewer only if there are no more. `k` is at most 10,000.
        """


class ScoringIndex(_Vectors):
    """An index that scores every text, which search needs in order to weigh meaning with words."""

    @abstractmethod
    def cosines(self, query: Floats, keys: Keys) -> Floats:
        """Return the query's inner product with each key's vector, or NaN where there is none."""


class VectorBackend(ABC):
    """A place for vectors, with an index for each owner and space.

    An owner stands for a user, and a space for a kind of text and a model. Both consist of lower-
    case letters, digits and `-`. Set `lags` if a read may not show a write at once. Raise
    `StorageError` for a failure.
    """

    lags = False

    @abstractmethod
    def index(self, owner: str, space: str) -> VectorIndex:
        """Return the index of an owner and a space. Nothing is created until its first `add`."""

    @abstractmethod
    def spaces(self, owner: str) -> list[str]:
        """Return the spaces in which the owner has vectors."""

    def pointer(self) -> Json | None:
        """Return `{"backend": kind, "place": where}`, without secrets, for a later `erase`."""
        return None


def no_keys() -> Keys:
    """Return an empty array of keys."""
    return np.empty(0, np.int64)


def quantised(vectors: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Round vectors to a byte a number, and return the factors that restore their unit length."""
    peak = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)
    codes = np.rint(vectors * (127 / peak))
    return codes.astype(np.int8), 1 / np.maximum(np.linalg.norm(codes, axis=1), 1)


def places(held: Keys, wanted: Keys) -> NDArray[np.intp]:
    """Return the index of each wanted key in `held`, or `len(held)` for one that is absent."""
    if len(wanted) <= _FEW_KEYS:  # Looking for each is quicker than sorting.
        is_there = np.ones((len(wanted), len(held) + 1), bool)
        np.equal(wanted[:, None], held, out=is_there[:, :-1])
        first: NDArray[np.intp] = is_there.argmax(axis=1)
        return first
    order = np.append(np.argsort(held), len(held))
    found = order[np.searchsorted(held[order[:-1]], wanted)]
    return np.where(np.append(held, -1)[found] == wanted, found, len(held))
