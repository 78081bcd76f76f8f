"""What consolidation is given and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Action: TypeAlias = Literal["merge", "supersede", "review"]
Embed: TypeAlias = Callable[[list[str]], "NDArray[np.float32] | None"]
"""Gives one unit vector per text, or None when no model is available."""


@dataclass(frozen=True, slots=True)
class Fact:
    """A current memory, as far as consolidation needs to know it."""

    id: str
    text: str
    """A note's text; for a card, its values without the key."""
    said: float
    """POSIX time at which it was said."""
    tags: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """A card's path; empty for a note."""
    fields: Mapping[str, Any] | None = None
    """A card's own fields, without those that only describe the card."""
    scope: str = ""
    """A person, speaker or application. Facts of different scopes are never paired."""
    apart: frozenset[str] = frozenset()
    """Facts that share a label were refused as a pair, and are left alone."""
    temporary: bool = False
    """It expires, so it does not replace a lasting fact without review."""
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """What to do with one pair of facts, named by their ids."""

    action: Action
    older: str
    newer: str
    keep: str
    """The fact that stays; for a review, the one that would stay on acceptance."""
    reason: str
    """A fixed phrase without any word from the memories, so that a log may hold it."""
    attribute: str = ""
    """What the pair is about. It may hold the memories' words."""
    same: bool = False
    """For a review: accepting it merges rather than supersedes."""
