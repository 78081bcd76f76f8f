"""Pairs of texts that are close in meaning."""

from collections.abc import Iterator

from user_memory.consolidation.model import Embed

NEIGHBOURS = 3
# Each text is compared with this many before it, which keeps the time linear.
WINDOW = 4096
_BLOCK = 256


def close_pairs(texts: list[str], embed: Embed, least: float) -> Iterator[tuple[int, int, float]]:
    """Each text's closest earlier ones, as (earlier, later, cosine)."""
    vectors = embed(texts) if len(texts) > 1 else None
    if vectors is None:
        return
    import numpy as np

    for start in range(0, len(texts), _BLOCK):
        first, end = max(0, start - WINDOW), min(start + _BLOCK, len(texts))
        cosines = np.tril(vectors[start:end] @ vectors[first:end].T, k=start - first - 1)
        rows = np.arange(end - start)
        for _ in range(NEIGHBOURS):
            best = cosines.argmax(axis=1)
            for row in np.flatnonzero(cosines[rows, best] >= least):
                yield first + int(best[row]), start + int(row), float(cosines[row, best[row]])
            cosines[rows, best] = 0
