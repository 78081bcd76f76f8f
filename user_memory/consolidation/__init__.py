"""Decides which memories repeat or replace each other.

Each current memory is given as a `Claim`, and the result is a list of `Decision`s with reasons.
Start reading at `decide` in deciding.py. It is not imported here, because it loads numpy.
"""

from user_memory.consolidation.claims import CACHE_PREFIX, Claim, Decision

__all__ = ["CACHE_PREFIX", "Claim", "Decision"]
