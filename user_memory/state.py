"""An agent's saved state: named JSON values, each of exactly one user and one scope."""

import copy
from collections.abc import Iterable
from typing import Any

from user_memory.core.errors import InvalidInputError, VersionConflictError
from user_memory.core.limits import checked_json, checked_label
from user_memory.core.scope import Scope
from user_memory.core.times import now
from user_memory.engine import Engine
from user_memory.reports import SavedState
from user_memory.storage.base import MemoryStore, no_state
from user_memory.storage.state import MAX_STATE_CHARS, State, StateChange, state_key


def _as_result(state: State) -> SavedState:
    return SavedState(**state.describe() | {"value": copy.deepcopy(state.value)})


def _live(state: State | None) -> State | None:
    return state if state and not state.removed else None


def _key(engine: Engine, scope: Scope, name: str) -> str:
    """State that was saved before the repository had a remote stays where it is."""
    checked_label(name, "The state's name")
    if scope.former_project:
        former = state_key(name, scope.former_project, scope.agent)
        if _live(engine.store.read_state(engine.user_id, former)):
            return former
    return state_key(name, scope.project, scope.agent)


def _check_version(name: str, held: State | None, demanded: int | None) -> None:
    if demanded is None:
        return
    if type(demanded) is not int or demanded < 0:
        raise InvalidInputError("The version must be a whole number, from 0.")
    current = held.version if held and not held.removed else 0
    if current != demanded:
        found = f"has version {current}" if current else "does not exist"
        wanted = f"version {demanded}" if demanded else "none"
        raise VersionConflictError(
            f"The state {name!r} {found}, and {wanted} was expected. Read it again, then retry.",
            current,
        )


def set_state(
    engine: Engine, scope: Scope, name: str, value: Any, version: int | None, session: str | None
) -> SavedState:
    """Save the value, if the state has the version that is demanded."""
    key = _key(engine, scope, name)
    value = checked_json(value, "The state's value", MAX_STATE_CHARS)
    if session is not None:
        checked_label(session, "The session id")

    def saved(held: State | None) -> State:
        _check_version(name, held, version)
        former = _live(held)
        stamp = held.next_time() if held else now()
        return State(
            key,
            held.version + 1 if held else 1,
            stamp,
            name,
            value,
            created_at=former.created_at if former else stamp,
            session_id=session or (former.session_id if former else None),
            project=former.project if former else scope.project,
            agent=scope.agent,
        )

    written = engine.store.change_state(engine.user_id, key, saved)
    assert written
    return _as_result(written)


def get_state(engine: Engine, scope: Scope, name: str) -> SavedState | None:
    """The scope's own state of that name."""
    state = _live(engine.store.read_state(engine.user_id, _key(engine, scope, name)))
    return _as_result(state) if state else None


def list_state(engine: Engine, scope: Scope, prefix: str, all_scopes: bool) -> list[SavedState]:
    """By name."""
    if not engine.store.keeps_state:
        raise no_state(engine.store)

    def wanted(state: State) -> bool:
        in_scope = all_scopes or scope.is_home_of(state)
        return in_scope and not state.removed and state.name.startswith(prefix)

    found = list(filter(wanted, engine.store.states(engine.user_id)))
    found.sort(key=lambda state: (state.name, state.project or "", state.agent or ""))
    return [_as_result(state) for state in found]


def delete_state(engine: Engine, scope: Scope, name: str, version: int | None) -> bool:
    """Whether there was such a state."""

    def deleted(held: State | None) -> State | None:
        _check_version(name, held, version)
        return held.tombstone("deleted") if held and not held.removed else None

    key = _key(engine, scope, name)
    if not deleted(engine.store.read_state(engine.user_id, key)):  # a miss must create no store
        return False
    return engine.store.change_state(engine.user_id, key, deleted) is not None


def change_states(
    store: MemoryStore, user_id: str, changes: Iterable[tuple[str, StateChange]], dry_run: bool
) -> list[State]:
    """Apply each change to the state with its key, and return the states that were written."""
    written = []
    for key, change in changes:
        state = change(store.read_state(user_id, key))  # most need no write, and so no lock
        if state and not dry_run:
            state = store.change_state(user_id, key, change)
        if state:
            written.append(state)
    return written
