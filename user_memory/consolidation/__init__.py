"""Decides which memories repeat or replace each other.

`applying` runs a consolidation. `planning` turns each current memory into a `Claim`, `deciding`
turns those into `Decision`s with reasons, and `applying` then changes the ledger. Only that last
step holds the user's lock.
"""

from user_memory.consolidation.claims import CACHE_PREFIX, Claim, Decision

__all__ = ["CACHE_PREFIX", "Claim", "Decision"]
