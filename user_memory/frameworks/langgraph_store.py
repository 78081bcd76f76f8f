"""A LangGraph `BaseStore`. Items are saved state, and a memory of each one's text finds them."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from user_memory import memories
from user_memory.core.errors import MissingExtraError
from user_memory.core.filters import Filters
from user_memory.core.limits import MAX_MEMORY_CHARS
from user_memory.core.records import KEPT_FOR, digest
from user_memory.core.scope import Scope
from user_memory.core.text import flatten
from user_memory.engine import Engine
from user_memory.reports import SavedState
from user_memory.state import delete_state, get_state, list_state, set_state
from user_memory.storage.state import LANGGRAPH_PREFIX

try:
    from langgraph.store import base
    from langgraph.store.memory import InMemoryStore
except ImportError:
    raise MissingExtraError("langgraph") from None

Namespace = tuple[str, ...]
UserOf = Callable[[Namespace], str | None]

_GENERIC_LABELS = ("users", "user", "memories", "memory")
_MOST_CHARS = MAX_MEMORY_CHARS // 2


def first_specific_label(namespace: Namespace) -> str | None:
    """The user is "ada" in ("ada", "notes"), ("users", "ada") and ("memories", "ada")."""
    return next((label for label in namespace if label not in _GENERIC_LABELS), None)


def _state_name(namespace: Namespace, key: str) -> str:
    return LANGGRAPH_PREFIX + digest(repr(tuple(namespace)), key)


def _fields(state: SavedState) -> dict[str, Any]:
    """The arguments of an `Item`."""
    saved: dict[str, Any] = state.value
    return saved | {
        "namespace": tuple(saved["namespace"]),
        "created_at": datetime.fromisoformat(state.created_at),
        "updated_at": datetime.fromisoformat(state.updated_at),
    }


def _searchable_text(put: base.PutOp) -> str:
    if put.value is None or put.index is False:
        return ""
    if put.index:
        return " ".join(
            text for path in put.index for text in base.get_text_at_path(put.value, path)
        )
    parts = list(put.value.values())
    return flatten(parts[0] if len(parts) == 1 else put.value)


class LangGraphStore(base.BaseStore):
    """`user_of` says whose a namespace is. With None, it is the default user's."""

    def __init__(
        self,
        engine_of: Callable[[str | None], Engine],
        users: Callable[[], list[str]],
        user_of: UserOf | None = None,
    ) -> None:
        self._engine_of, self._users = engine_of, users
        self._user_of = user_of or first_specific_label

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Carry out each in turn."""
        return [self._carry_out(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As `batch`, in a thread."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _carry_out(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            state = get_state(self._owner(op.namespace), Scope(), _state_name(op.namespace, op.key))
            return base.Item(**_fields(state)) if state else None
        if isinstance(op, base.PutOp):
            self._put(op)
            return None
        if isinstance(op, base.SearchOp):
            return self._search(op)
        return _as_langgraph_would(op, self._states(self._owners(())))  # type: ignore[no-any-return]

    def _owner(self, namespace: Namespace) -> Engine:
        return self._engine_of(self._user_of(tuple(namespace)))

    def _owners(self, prefix: Namespace) -> list[Engine]:
        named = self._user_of(tuple(prefix)) if prefix else None
        return [self._engine_of(user) for user in ([named] if named else self._users())]

    def _states(self, owners: list[Engine]) -> list[SavedState]:
        states = (
            state
            for owner in owners
            for state in list_state(owner, Scope(), LANGGRAPH_PREFIX, all_scopes=False)
        )
        return sorted(states, key=lambda state: state.created_at)

    def _put(self, put: base.PutOp) -> None:
        owner, name = self._owner(put.namespace), _state_name(put.namespace, put.key)
        text = _searchable_text(put).strip("{} \t\r\n")[
            :_MOST_CHARS
        ]  # not to be read as a card's JSON
        with owner.store.claim(owner.user_id, "langgraph", wait=True):
            if put.value is None:
                delete_state(owner, Scope(), name, version=None)
            else:
                item = {"namespace": put.namespace, "key": put.key, "value": put.value}
                set_state(owner, Scope(), name, item, version=None, session=None)
            linked = memories.select(owner.read(), Filters(where={KEPT_FOR: name}))
            ids, mode = [memory.id for memory in linked], owner.mode
            if not text:
                memories.delete(owner, Scope(), ids)
            elif ids:
                content = mode.content_from(text)
                memories.revise(owner, Scope(), ids, lambda old: mode.draft(content, current=old))
            else:
                memories.add(owner, Scope(), [mode.content_from(text)], metadata={KEPT_FOR: name})

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        owners = self._owners(op.namespace_prefix)
        states = {state.name: state for state in self._states(owners)}
        everything = op._replace(query=None, limit=len(states), offset=0)
        passing = _as_langgraph_would(everything, states.values())
        names = [_state_name(item.namespace, item.key) for item in passing]
        scores: dict[str, float] = {}
        for owner in owners if op.query and op.query.strip() else ():
            filters = Filters(where={KEPT_FOR: {"exists": True}})
            hits = memories.find(owner, owner.read(), op.query or "", filters, threshold=0)
            scores |= {memory.metadata[KEPT_FOR]: round(score, 4) for memory, score in hits}
        names.sort(key=lambda name: -scores.get(name, -1))
        page = names[op.offset : op.offset + op.limit]
        return [base.SearchItem(**_fields(states[name]), score=scores.get(name)) for name in page]


def _as_langgraph_would(op: base.Op, states: Iterable[SavedState]) -> Any:
    """Prefixes, wildcards and filters then mean exactly what they do in LangGraph's own store."""
    reference = InMemoryStore()
    saved = (state.value for state in states)
    reference.batch([base.PutOp(tuple(s["namespace"]), s["key"], s["value"]) for s in saved])
    return reference.batch([op])[0]
