"""An agent's saved state: named JSON values, each of exactly one user and one scope."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from user_memory.core.errors import InvalidInputError, VersionConflictError
from user_memory.core.limits import MAX_LABEL_CHARS, checked_json, checked_label
from user_memory.core.records import digest
from user_memory.core.scope import Scope
from user_memory.core.times import now
from user_memory.engine import Engine
from user_memory.reports import SavedState
from user_memory.storage.base import MemoryStore, no_state
from user_memory.storage.state import MAX_STATE_CHARS, State, StateChange, state_key

# A value that lost in a merge is kept as a state of its own, which erasing and exporting reach like
# any other. Its name is this prefix, the key of the state that it lost, a tag, and its own name.
LOST_PREFIX = "lost-in-merge/"


def _as_result(state: State) -> SavedState:
    return SavedState(**state.describe() | {"value": copy.deepcopy(state.value)})


def _live(state: State | None) -> State | None:
    return state if state and not state.removed else None


def _key(engine: Engine, scope: Scope, name: str) -> str:
    """Return the state's key. One that was saved under a project's former name stays there."""
    checked_label(name, "The state's name")
    for project in scope.former_projects:
        former = state_key(name, project, scope.agent)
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
    """Save the value. With a `version`, do so only if the state has that version now."""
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
    """Return the scope's own state of that name, or None."""
    state = _live(engine.store.read_state(engine.user_id, _key(engine, scope, name)))
    return _as_result(state) if state else None


def list_state(engine: Engine, scope: Scope, prefix: str, all_scopes: bool) -> list[SavedState]:
    """Return the states whose names start with the prefix, sorted by name."""
    if not engine.store.keeps_state:
        raise no_state(engine.store)

    def wanted(state: State) -> bool:
        in_scope = all_scopes or scope.is_home_of(state)
        is_hidden = key_that_lost(state) and not prefix.startswith(LOST_PREFIX.rstrip("/"))
        return in_scope and not (state.removed or is_hidden) and state.name.startswith(prefix)

    found = list(filter(wanted, engine.store.states(engine.user_id)))
    found.sort(key=lambda state: (state.name, state.project or "", state.agent or ""))
    return [_as_result(state) for state in found]


def delete_state(engine: Engine, scope: Scope, name: str, version: int | None) -> bool:
    """Remove a state, and tell whether there was one."""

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


def if_absent(new: State, held: State | None) -> State | None:
    """Return the new record unless one is held. With `partial`, this makes a `StateChange`."""
    return None if held else new


# Values that lost in a merge


def as_lost(state: State) -> State:
    """Return the state under the name that it is kept by once it has lost in a merge."""
    tag = digest(state.updated_at, state.value)[:6]
    name = f"{LOST_PREFIX}{state.key}/{tag}/{state.name}"[:MAX_LABEL_CHARS]
    return replace(state, key=state_key(name, state.project, state.agent), name=name)


def key_that_lost(state: State) -> str | None:
    """For a value that lost in a merge, return the key of the state that it belonged to."""
    parts = state.name.split("/", 3)
    return parts[1] if state.name.startswith(LOST_PREFIX) and len(parts) == 4 else None


def own_name(state: State) -> str:
    """Return the name that the caller gave a state, also for a value that lost in a merge."""
    return state.name.split("/", 3)[3] if key_that_lost(state) else state.name


def put_back(store: MemoryStore, user_id: str, lost: State, replaced_version: int) -> None:
    """Make a value that lost in a merge current again, unless the state was saved since."""

    def restored(key: str, held: State | None) -> State | None:
        if held is None or held.version != replaced_version:
            return None
        return replace(lost, key=key, name=held.name or own_name(lost)).in_place_of(held)

    if key := key_that_lost(lost):
        store.change_state(user_id, key, partial(restored, key))
