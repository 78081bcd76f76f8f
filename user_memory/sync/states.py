"""Merging another copy's saved state into ours."""

from collections.abc import Iterable
from functools import partial

from user_memory.state import change_states
from user_memory.storage.base import MemoryStore
from user_memory.storage.state import State


def later_state(theirs: State, ours: State | None) -> State | None:
    """What to write so that an erasure, or else the later record, stands; None if ours is it."""
    if ours is None or theirs.erases(ours):
        return theirs.in_place_of(ours)
    is_later = theirs.rank() > ours.rank() and not ours.erases(theirs)
    return theirs.in_place_of(ours) if is_later else None


def overwritten_states(store: MemoryStore, user_id: str, winners: Iterable[State]) -> list[State]:
    """Our values that would give way to these. What an erasure takes is never named."""
    lost = []
    for winner in winners:
        ours = store.read_state(user_id, winner.key)
        if ours and not ours.removed and winner.removed != "erased" and ours.value != winner.value:
            lost.append(ours)
    return lost


def merge_states(
    store: MemoryStore, user_id: str, incoming: Iterable[State], *, dry_run: bool = False
) -> list[State]:
    """Take each later save and each later removal, and give those."""
    changes = [(state.key, partial(later_state, state)) for state in incoming]
    return change_states(store, user_id, changes, dry_run)
