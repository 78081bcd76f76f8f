"""An agent's saved state as a store keeps it: one record for each name, project and agent."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from user_memory.core.errors import DamagedStoreError
from user_memory.core.limits import checked_json, checked_label
from user_memory.core.records import Json, digest
from user_memory.core.times import instant, now
from user_memory.storage.codec import FORMAT_VERSION, check_version, dumps

MAX_STATE_CHARS = 10_000_000
# This user is not a person. Its saved state holds the HTTP server's tokens.
TOKEN_KEEPER = "_server_tokens"
LANGGRAPH_PREFIX = "langgraph/"  # The names of states that hold LangGraph's items start with this.

Removal = Literal["deleted", "erased"]


def token_prefix(user_id: str) -> str:
    """Return the start of the names of the states that hold this user's server tokens."""
    return f"{digest(user_id)}/"


def state_key(name: str, project: str | None, agent: str | None) -> str:
    """Return the key under which a state is stored. Its name cannot be read back from it."""
    return digest(json.dumps([name, project, agent]))


@dataclass(frozen=True, slots=True)
class State:
    """A named JSON value. Once `removed`, it is only a mark that tells other copies of that."""

    key: str
    version: int  # It goes on counting after a removal, so no version ever stands for two values.
    updated_at: str
    name: str = ""
    value: Any = None
    created_at: str | None = None
    session_id: str | None = None
    project: str | None = None
    agent: str | None = None
    removed: Removal | None = None

    def next_time(self) -> str:
        """Return now, or a time just after this save if another machine's clock was ahead."""
        just_after = datetime.fromisoformat(self.updated_at) + timedelta(milliseconds=1)
        return max(now(), just_after.isoformat(), key=instant)

    def tombstone(self, how: Removal) -> "State":
        """Return the mark that replaces this state when it is deleted or erased."""
        return State(self.key, self.version + 1, self.next_time(), removed=how)

    def rank(self) -> tuple[float, str, bytes]:
        """Return the order in a merge: the higher rank wins, and equal ranks are the same save."""
        return instant(self.updated_at), self.removed or "", dumps(self.value)

    def erases(self, state: "State") -> bool:
        """Tell whether this is the mark of an erasure that came after the state was first saved.

        A copy that had not heard of the erasure may have saved the same text again since.
        """
        began = instant(state.created_at or state.updated_at)
        return self.removed == "erased" and not state.removed and began <= instant(self.updated_at)

    def in_place_of(self, held: "State | None") -> "State":
        """Return this state with a version above that of the `held` state which it replaces."""
        return replace(self, version=max(self.version, held.version + 1)) if held else self

    def describe(self) -> Json:
        """Return the fields that JSON output shows."""
        return {
            "name": self.name,
            "version": self.version,
            "created_at": self.created_at,
            "updated_at": self.updated_at,
            "session_id": self.session_id,
            "project": self.project,
            "agent": self.agent,
            "value": self.value,
        }


# Given the stored state or None, this returns the state to write, or None to write nothing.
StateChange = Callable[[State | None], State | None]


def state_to_document(state: State) -> Json:
    """Return a state as the JSON object of a state file or an export."""
    if state.removed:
        fields = {"version": state.version, "updated_at": state.updated_at}
        return {"key": state.key, **fields, "removed": state.removed}
    return {"key": state.key, **state.describe()}


def state_from_document(document: Any) -> State:
    """Build a state from its JSON object. A wrong shape or an excess raises `ValueError`."""
    if not isinstance(document, dict):
        raise ValueError("it is not an object")
    try:
        key, version, updated_at = document["key"], document["version"], document["updated_at"]
        instant(updated_at)
        instant(document.get("created_at") or updated_at)
        if type(version) is not int or version < 1 or len(bytes.fromhex(key)) * 2 != len(key):
            raise TypeError
        if document.get("removed") in ("deleted", "erased"):
            return State(key, version, updated_at, removed=document["removed"])
        labels = {
            field: checked_label(document[field], f"Its {field}")
            for field in ("created_at", "session_id", "project", "agent")
            if document.get(field) is not None
        }
        name = checked_label(document["name"], "Its name")
        value = checked_json(document["value"], "Its value", MAX_STATE_CHARS)
    except KeyError as error:
        raise ValueError(f"it has no {error}") from None
    except TypeError:
        raise ValueError("its key, version or time is not valid") from None
    return State(key, version, updated_at, name, value, **labels)  # type: ignore[arg-type]


def state_to_json(state: State) -> bytes:
    """Return a state as JSON bytes, for a store of your own."""
    return dumps({"format_version": FORMAT_VERSION, **state_to_document(state)})


def state_from_json(data: bytes | str) -> State:
    """Read what `state_to_json` wrote. Damage or a later format raises `StorageError`."""
    try:
        document = json.loads(data)
        check_version(document.get("format_version"), "A saved state")
        return state_from_document(document)
    except (AttributeError, ValueError) as error:
        raise DamagedStoreError(f"A saved state is damaged ({error}). Restore it.") from None
