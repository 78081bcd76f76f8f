"""An agent's saved state as a store keeps it: one record for each name and scope."""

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
TOKEN_KEEPER = "_server_tokens"  # no person: its saved state holds the HTTP server's tokens
LANGGRAPH_PREFIX = "langgraph/"  # starts the names of the states that hold LangGraph's items

Removal = Literal["deleted", "erased"]


def token_prefix(user_id: str) -> str:
    """What starts the names of the keeper's states that stand for this user's tokens."""
    return f"{digest(user_id)}/"


def state_key(name: str, project: str | None, agent: str | None) -> str:
    """What a store files the state under. The name cannot be read back from it."""
    return digest(json.dumps([name, project, agent]))


@dataclass(frozen=True, slots=True)
class State:
    """A named JSON value or, once `removed`, a mark without text that tells other copies so."""

    key: str
    version: int  # counts on past a removal, so that no version ever stands for two values
    updated_at: str
    name: str = ""
    value: Any = None
    created_at: str | None = None
    session_id: str | None = None
    project: str | None = None
    agent: str | None = None
    removed: Removal | None = None

    def next_time(self) -> str:
        """Now, or just after this save if another machine's clock put it in the future."""
        just_after = datetime.fromisoformat(self.updated_at) + timedelta(milliseconds=1)
        return max(now(), just_after.isoformat(), key=instant)

    def tombstone(self, how: Removal) -> "State":
        """What takes its place."""
        return State(self.key, self.version + 1, self.next_time(), removed=how)

    def rank(self) -> tuple[float, str, bytes]:
        """Of two copies' records, the higher wins. Equal ranks are the same save."""
        return instant(self.updated_at), self.removed or "", dumps(self.value)

    def erases(self, state: "State") -> bool:
        """Tell whether this is the mark of an erasure that came after the state was first saved.

        A copy that had not heard of the erasure may have saved the same text again since.
        """
        began = instant(state.created_at or state.updated_at)
        return self.removed == "erased" and not state.removed and began <= instant(self.updated_at)

    def in_place_of(self, held: "State | None") -> "State":
        """With a version that nobody who read `held` can have."""
        return replace(self, version=max(self.version, held.version + 1)) if held else self

    def describe(self) -> Json:
        """As JSON output has it."""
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


# From the record that is held, if any, to the one to write; None writes nothing.
StateChange = Callable[[State | None], State | None]


def state_to_document(state: State) -> Json:
    """As a state file and an export have it."""
    if state.removed:
        fields = {"version": state.version, "updated_at": state.updated_at}
        return {"key": state.key, **fields, "removed": state.removed}
    return {"key": state.key, **state.describe()}


def state_from_document(document: Any) -> State:
    """Raises `ValueError`, with the fault, for a wrong shape or for data past the limits."""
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
    """For a store that keeps bytes."""
    return dumps({"format_version": FORMAT_VERSION, **state_to_document(state)})


def state_from_json(data: bytes | str) -> State:
    """Raises a `StorageError` for damaged data, or for that of a later release."""
    try:
        document = json.loads(data)
        check_version(document.get("format_version"), "A saved state")
        return state_from_document(document)
    except (AttributeError, ValueError) as error:
        raise DamagedStoreError(f"A saved state is damaged ({error}). Restore it.") from None
