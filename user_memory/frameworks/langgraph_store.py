"""A `BaseStore` for LangGraph.

Each item is kept whole as a saved state of the user whose namespace it is in. Its text is also
stored as a memory, through which a query finds it.
"""

import asyncio
import operator
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any

from user_memory import memories
from user_memory.core.errors import InvalidInputError, MissingExtraError
from user_memory.core.filters import Filters, checked_limit
from user_memory.core.limits import MAX_MEMORY_CHARS
from user_memory.core.records import KEPT_FOR, Json, digest
from user_memory.core.scope import Scope
from user_memory.core.text import flatten
from user_memory.engine import Engine, is_erased
from user_memory.erasure.erasing import erase_passing
from user_memory.erasure.selecting import ErasureTests
from user_memory.reports import SavedState
from user_memory.state import delete_state, get_state, list_state, set_state
from user_memory.storage.state import LANGGRAPH_PREFIX, State

try:
    from langgraph.store import base
    from langgraph.store.memory import InMemoryStore
except ImportError:
    raise MissingExtraError("langgraph") from None

Namespace = tuple[str, ...]
UserOf = Callable[[Namespace], str | None]

_MOST_CHARS = MAX_MEMORY_CHARS // 2
_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
# A label made of these words, such as "user_profile", names a kind of item and not a person.
_KIND = re.compile(
    r"(?:(?:user|customer|account|memory|memories|profile|preference|pref|setting|instruction|note"
    r"|fact|episode|episodic|semantic|procedural|example|triple|todo|task|reminder|chat|thread"
    r"|conversation|session|message|history|summary|summaries|document|doc|file|filesystem"
    r"|knowledge|context|feedback|interest|goal|collection|cache|data|info|long|term)s?[_ -]?)+",
    re.IGNORECASE,
)


def _first_personal_label(namespace: Namespace) -> str | None:
    """Return "ada" for ("ada", "notes"), ("users", "ada") and ("profile", "ada")."""
    return next((label for label in namespace if not _KIND.fullmatch(label)), None)


def _state_name(namespace: Namespace, key: str) -> str:
    return LANGGRAPH_PREFIX + digest(repr(tuple(namespace)), key)


def _item_fields(state: SavedState) -> Json:
    saved: Json = state.value
    return saved | {
        "namespace": tuple(saved["namespace"]),
        "created_at": datetime.fromisoformat(state.created_at),
        "updated_at": datetime.fromisoformat(state.updated_at),
    }


def _searchable_text(put: base.PutOp) -> str:
    if put.value is None or put.index is False:
        return ""
    if put.index:
        texts = (text for path in put.index for text in base.get_text_at_path(put.value, path))
        text = " ".join(texts)
    else:
        parts = list(put.value.values())
        text = flatten(parts[0] if len(parts) == 1 else put.value)
    return text.strip("{} \t\r\n")[:_MOST_CHARS]  # In braces it would be read as a card's JSON.


def _field(value: Any, name: str) -> Any:
    """Return the field of that name, where "user.level" means `level` inside `user`."""
    if isinstance(value, dict) and name in value:
        return value[name]
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _matches(value: Any, wanted: Any) -> bool:
    """Apply a filter as LangGraph's database stores do: no operator matches a missing field."""
    if not isinstance(wanted, dict):
        return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
    return all(
        _compares(value, name, operand)
        if name.startswith("$")
        else _matches(_field(value, name), operand)
        for name, operand in wanted.items()
    )


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name == "$eq":
        return bool(value == operand)
    if name == "$ne":
        return value is not None and value != operand
    if name not in _RANGES:
        raise InvalidInputError(f"Unknown operator {name!r}. Use $eq, $ne, {', '.join(_RANGES)}.")
    try:
        if not (isinstance(value, str) and isinstance(operand, str)):
            value, operand = float(value), float(operand)
    except (TypeError, ValueError):
        return False
    return bool(_RANGES[name](value, operand))


class LangGraphStore(base.BaseStore):
    """Keeps LangGraph's items with each user's memory. `MemoryClient.langgraph_store` makes one."""

    def __init__(
        self,
        engine_of: Callable[[str | None], Engine],
        users: Callable[[], list[str]],
        user_of: UserOf | None = None,
    ) -> None:
        self._engine_of, self._users = engine_of, users
        self._user_of = user_of or _first_personal_label
        self._may_have_pooled_items = user_of is None

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Carry out the operations in turn, and return their results."""
        if self._may_have_pooled_items:
            for user_id in filter(_KIND.fullmatch, self._users()):
                self._hand_out_items(self._engine_of(user_id))
            self._may_have_pooled_items = False
        return [self._carry_out(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Do as `batch`, in a thread."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _carry_out(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            state = get_state(self._owner(op.namespace), Scope(), _state_name(op.namespace, op.key))
            return base.Item(**_item_fields(state)) if state else None
        if isinstance(op, base.PutOp):
            self._put(op)
            return None
        if isinstance(op, base.SearchOp):
            return self._search(op)
        # LangGraph's own store lists the namespaces, so that wildcards mean exactly the same.
        reference = InMemoryStore()
        saved = (state.value for state in self._states(self._owners(())))
        reference.batch([base.PutOp(tuple(each["namespace"]), "", {}) for each in saved])
        return reference.batch([op])[0]

    def _owner(self, namespace: Namespace) -> Engine:
        return self._engine_of(self._user_of(tuple(namespace)))

    def _owners(self, prefix: Namespace) -> list[Engine]:
        try:
            named = self._user_of(prefix) if prefix else None
        except IndexError:  # The prefix ends before the label that `user_of` looks at.
            named = None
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
        if put.value is not None and self._user_of is _first_personal_label:
            _refuse_pooling(tuple(put.namespace), owner.user_id)
        with owner.store.claim(owner.user_id, "langgraph", wait=True):
            if put.value is None:
                delete_state(owner, Scope(), name, version=None)
            else:
                item = {"namespace": put.namespace, "key": put.key, "value": put.value}
                set_state(owner, Scope(), name, item, version=None, session=None)
            _set_text(owner, name, _searchable_text(put))

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        checked_limit(op.limit)
        checked_limit(op.offset, "offset")
        prefix = tuple(op.namespace_prefix)
        owners = self._owners(prefix)
        states = [
            state
            for state in self._states(owners)
            if tuple(state.value["namespace"][: len(prefix)]) == prefix
            if _matches(state.value["value"], op.filter or {})
        ]
        scores: dict[str, float] = {}
        for owner in owners if op.query and op.query.strip() else ():
            filters = Filters(where={KEPT_FOR: {"exists": True}})
            hits = memories.find(owner, owner.read(), op.query or "", filters, threshold=0)
            scores |= {memory.metadata[KEPT_FOR]: round(score, 4) for memory, score in hits}
        states.sort(key=lambda state: -scores.get(state.name, -1))
        page = states[op.offset : op.offset + op.limit]
        return [base.SearchItem(**_item_fields(each), score=scores.get(each.name)) for each in page]

    def _hand_out_items(self, pool: Engine) -> None:
        """Give their owners the items that format 2 kept under a "user" such as "profile"."""

        def is_item(state: State) -> bool:
            if state.removed or not state.name.startswith(LANGGRAPH_PREFIX):
                return False
            return self._owner(state.value["namespace"]).user_id != pool.user_id

        def unless_held(moved: State, held: State | None) -> State | None:
            return None if held else moved

        items = list(filter(is_item, pool.store.states(pool.user_id)))
        texts = {m.metadata.get(KEPT_FOR): pool.mode.text(m) for m in pool.read().memories.values()}
        for state in items:
            owner = self._owner(state.value["namespace"])
            if not is_erased(pool.store, owner.user_id):
                pool.store.change_state(owner.user_id, state.key, partial(unless_held, state))
                _set_text(owner, state.name, texts.get(state.name, ""))
        if items:
            erase_passing(pool, ErasureTests(state=is_item))


def _refuse_pooling(namespace: Namespace, owner: str) -> None:
    """Refuse a namespace such as ("acme", "users", "ada"), where erasing "ada" would miss it."""
    if owner not in namespace:
        return
    below = namespace[namespace.index(owner) + 1 :]
    if "users" in below[:-1]:
        raise InvalidInputError(
            f"The namespace {namespace} would keep all its users under {owner!r}. Say which label "
            "is the user, as in `langgraph_store(user_of=lambda namespace: namespace[2])`."
        )


def _set_text(owner: Engine, name: str, text: str) -> None:
    """Add, update or delete the memory that holds an item's text."""
    linked = memories.select(owner.read(), Filters(where={KEPT_FOR: name}))
    ids, mode = [memory.id for memory in linked], owner.mode
    if not text:
        memories.delete(owner, Scope(), ids)
    elif ids:
        content = mode.content_from(text)
        memories.revise(owner, Scope(), ids, lambda old: mode.draft(content, current=old))
    else:
        memories.add(owner, Scope(), [mode.content_from(text)], metadata={KEPT_FOR: name})
