"""`MemoryBase`, the short-term and long-term memory of many users, and `MemoryFactory`."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, ClassVar, overload

from user_memory.classic.items import MemoryItem
from user_memory.classic.memory_config import AgentMemoryConfig, MemoryConfig, VectorFactory
from user_memory.classic.user_items import Criteria, Row, UserItems
from user_memory.client import LEARNING_WORKERS, MemoryClient, UserMemory
from user_memory.config import LiveSettings, load_settings
from user_memory.core.errors import ConfigError, InvalidInputError, NotFoundError
from user_memory.core.filters import TIME_FIELDS, checked_limit
from user_memory.core.limits import checked_query
from user_memory.core.periods import lineage
from user_memory.core.records import Json
from user_memory.core.times import instant
from user_memory.search.embeddings import OpenAIEmbedder
from user_memory.search.query import THRESHOLD
from user_memory.storage.base import MemoryStore
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.opening import database_address, open_store
from user_memory.workers import Workers

_unfinished: set[asyncio.Task[None]] = set()  # An event loop holds its tasks only weakly.


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _see_through(work: Future[Any]) -> None:
    """Wait for the work even if cancelled, so that `asyncio.run` ends only once the work has."""
    outcome = asyncio.wrap_future(work)
    while not outcome.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([outcome])
    outcome.result()


def _forget(task: asyncio.Task[None]) -> None:
    _unfinished.discard(task)
    if not task.cancelled():
        task.exception()  # The workers have logged any error, so asyncio need not.


class AwaitableId(str, Coroutine[Any, Any, str]):
    """The id that `add` returns, since some programs await that call and others do not.

    Awaiting it waits for any work that is still under way for the item, and gives the id. It keeps
    no state of a coroutine, so it can be awaited any number of times.
    """

    _task: asyncio.Task[None] | None

    def __new__(cls, item_id: str, work: Future[Any] | None = None) -> "AwaitableId":
        added = super().__new__(cls, item_id)
        added._task = asyncio.ensure_future(_see_through(work)) if work else None
        if added._task:
            _unfinished.add(added._task)
            added._task.add_done_callback(_forget)
        return added

    def __await__(self) -> Generator[Any, Any, str]:
        if self._task and not self._task.done():
            yield from asyncio.shield(self._task)
        if self._task and not self._task.cancelled():
            self._task.result()
        return str(self)

    def send(self, value: Any, /) -> Any:
        return self.__await__().send(None)

    def throw(self, *error: Any) -> Any:
        return self.__await__().throw(*error)

    def close(self) -> None:
        """Do nothing, since the work goes on whether or not anyone waits for it."""

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


PROVIDERS = ("aworld", "mem0")
# Programs written for cosines take 0.7 for "related", where our own scale has THRESHOLD.
_RELATED = 0.7
# How long an event loop waits for a write before it goes on. Only one that meets a lock is slower.
_WRITE_SECONDS = 0.03
_WRITERS = 16


def _shown_score(score: float) -> float:
    """Stretch one of our scores so that what is related starts at 0.7."""
    if score < THRESHOLD:
        return score
    return round(_RELATED + (1 - _RELATED) * (score - THRESHOLD) / (1 - THRESHOLD), 4)


def _check_one_owner(key: str, rows: list[Row]) -> None:
    if len({row.user_id for row in rows}) > 1:
        raise NotFoundError(f"{key!r} names items of several users. Give the user_id too.")


def _ordered(rows: list[Row], order_by: str, descending: bool) -> list[Row]:
    """Sort the rows by a field. Those that lack it come last."""
    valued = [(row.field(order_by), row) for row in rows]
    as_key: Callable[[Any], Any] = instant if order_by in TIME_FIELDS else lambda value: value
    try:
        present = sorted((p for p in valued if p[0] is not None), key=lambda p: as_key(p[0]))
    except (TypeError, ValueError):
        raise InvalidInputError(f"The values of {order_by!r} cannot be ordered.") from None
    absent = [pair for pair in valued if pair[0] is None]
    return [row for _, row in (*(present[::-1] if descending else present), *absent)]


class MemoryBase:
    """Keeps messages in each user's history, and facts, profiles and experience as their memories.

    `filters` are in the filter language, on any field of an item or its metadata. In a store of
    several users, a search or a `delete` needs a `user_id` among them, or `all_users=True`.
    """

    def __init__(self, store: MemoryStore, config: MemoryConfig | None = None) -> None:
        self.store, self.config = store, config or MemoryConfig()
        if self.config.provider not in PROVIDERS:
            raise ConfigError(
                f"Unknown provider {self.config.provider!r}. Supported: {', '.join(PROVIDERS)}."
            )
        settings, endpoint = LiveSettings(), self.config.embedding_config
        self._client = MemoryClient(
            store,
            settings=settings,
            embedder=OpenAIEmbedder(settings, **endpoint.model_dump()) if endpoint else None,
            vectors=VectorFactory.get_vector_db(self.config.vector_store_config),
        )
        self._as_items: Callable[[UserMemory], UserItems] = UserItems
        if self.config.provider == "mem0":
            from user_memory.classic.mem0_items import Mem0, Mem0Items

            mem0 = Mem0(self._client.services, self.config.mem0_config or {})
            self._as_items = partial(Mem0Items, mem0=mem0)
        self._writers = Workers(_WRITERS, "writing")
        self._learners = Workers(LEARNING_WORKERS, "learning")
        self._late_writes: dict[str, Future[Any]] = {}  # each user's last unfinished write

    def _items(self, user_id: str | None) -> UserItems:
        return self._as_items(self._client.user(user_id))

    def _users_of(self, criteria: Criteria, all_users: bool = True) -> Iterator[UserItems]:
        """Return the users whom the criteria may concern, once their pending writes are stored."""
        named, late = criteria.options("user_id"), dict(self._late_writes)
        wait([write for user, write in late.items() if named is None or user in named])
        if named is None:
            if not all_users and len(self._client.users()) > 1:
                raise InvalidInputError(
                    "This store has several users. Give a user_id, or all_users=True to mean all."
                )
            # The store's index knows nothing of what earlier releases kept in mem0 alone.
            indexed = {} if self.config.provider == "mem0" else criteria.indexed()
            named = self.store.users_matching(indexed)
        return map(self._items, named)

    def add(
        self, item: MemoryItem, agent_memory_config: AgentMemoryConfig | None = None
    ) -> AwaitableId:
        """Store an item and return its id. Call it plainly, or await it in an event loop."""
        if not isinstance(item, MemoryItem):
            raise InvalidInputError(
                f"add takes an item, such as Fact(content=...), not {type(item).__name__}."
            )
        if "user_id" in item.metadata.model_fields_set and not item.metadata.user_id:
            raise InvalidInputError(
                "The item's user_id is None or empty. Name a user, or leave it out for MEMORY_USER."
            )
        options = agent_memory_config
        items = self._items(item.metadata.user_id)
        write = items.checked_write(item, options.enable_long_term if options else None)
        learn = (
            partial(_learn, items, options) if options and item.memory_type == "message" else None
        )
        if not _loop_is_running():
            write()
            if learn:
                learn()
            return AwaitableId(item.id)
        written = self._write_beside_the_loop(items.memory.user_id, write)
        if learn is None:
            return AwaitableId(item.id, written)
        return AwaitableId(item.id, self._learners.submit(lambda: (written.result(), learn())))

    def _write_beside_the_loop(self, user_id: str, write: Callable[[], object]) -> Future[Any]:
        earlier = [late for late in [self._late_writes.get(user_id)] if late and not late.done()]
        written = self._writers.submit(lambda: (wait(earlier), write()))
        if wait([written], 0 if earlier else _WRITE_SECONDS).done:
            self._late_writes.pop(user_id, None)
            written.result()
        else:
            self._late_writes[user_id] = written
        return written

    def _rows(self, filters: Json | None, include_deleted: bool = False) -> list[Row]:
        criteria = Criteria(filters)
        users = self._users_of(criteria)
        return [row for user in users for row in user.matching(criteria, include_deleted)]

    def get_all(
        self,
        filters: Json | None = None,
        limit: int | None = None,
        offset: int = 0,
        order_by: str = "timestamp",
        descending: bool = False,
        include_deleted: bool = False,
    ) -> list[MemoryItem]:
        """Return a page of the matching items, by default oldest first."""
        checked_limit(limit)
        checked_limit(offset, "offset")
        rows = _ordered(self._rows(filters, include_deleted), order_by, descending)
        return [row.item() for row in rows[offset:][:limit]]

    def get_first(
        self, filters: Json | None = None, order_by: str = "timestamp", descending: bool = True
    ) -> MemoryItem | None:
        """Return the first of the matching items, by default the most recent, or None."""
        return next(iter(self.get_all(filters, 1, 0, order_by, descending)), None)

    @overload
    def get(self, filters: str) -> MemoryItem | None: ...
    @overload
    def get(self, filters: Json | None = None) -> list[MemoryItem]: ...
    def get(self, filters: str | Json | None = None) -> list[MemoryItem] | MemoryItem | None:
        """Return the matching items or, given an id, that item or None."""
        if isinstance(filters, str):
            return self.get_first(self._by_id(filters))
        return self.get_all(filters)

    def _by_id(self, item_id: str, user_id: str | None = None) -> Json:
        """Return the filters for one item. Raise if cards of several users have that id."""
        filters = {"id": item_id, **({"user_id": user_id} if user_id else {})}
        _check_one_owner(item_id, self._rows(filters, include_deleted=True))
        return filters

    def history(self, key: str, user_id: str | None = None) -> list[MemoryItem]:
        """Return an item's versions by its id, or the items of `USER:TOPIC`, oldest first."""
        # Either half may hold a colon itself.
        splits = [(key[:n], key[n + 1 :]) for n, mark in enumerate(key) if mark == ":" and n]
        topics = [{"user_id": u, "topic": t} for u, t in splits if user_id in (None, u)]
        rows = [row for filters in topics for row in self._rows(filters)]
        _check_one_owner(key, rows)
        if not rows:
            for row in self._rows(self._by_id(key, user_id), include_deleted=True)[:1]:
                ids = sorted(lineage(self._items(row.user_id).engine.read(), key))
                rows = self._rows({"user_id": row.user_id, "id": ids}, include_deleted=True)
        return [row.item() for row in _ordered(rows, "timestamp", descending=False)]

    def delete(self, filters: str | Json | None = None, *, all_users: bool = False) -> int:
        """Archive the matching items, or the one with an id, and return their number."""
        if isinstance(filters, str):
            filters, all_users = self._by_id(filters), True  # It is known to be only one user's.
        criteria = Criteria(filters)
        if not criteria.complete:
            raise InvalidInputError(
                "delete needs filters, each with a value. Name a user or an id."
            )
        users = self._users_of(criteria, all_users)
        return sum(user.archive(criteria, "deleted") for user in users)

    def restore(self, item_id: str, user_id: str | None = None) -> bool:
        """Bring a deleted item back. Return False if there is none with that id."""
        filters = self._by_id(item_id, user_id)
        versions = _ordered(
            self._rows(filters, include_deleted=True), "timestamp", descending=False
        )
        if not versions or self._rows(filters):
            return False
        self._items(versions[-1].user_id).restore(versions)
        return True

    def apply_retention(
        self, older_than: timedelta, filters: Json | None = None, *, erase: bool = False
    ) -> int:
        """Archive or destroy the items that are older than that, and return their number."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InvalidInputError("Give the age as a timedelta, such as timedelta(days=90).")
        criteria = Criteria(filters, said_before=datetime.now(UTC) - older_than)
        if not criteria.complete:
            raise InvalidInputError("Each filter needs a value.")
        if erase:
            return sum(user.erase(criteria) for user in self._users_of(criteria))
        return sum(user.archive(criteria, "past retention") for user in self._users_of(criteria))

    def search(
        self,
        query: str,
        limit: int | None = 10,
        memory_type: str | list[str] | None = None,
        threshold: float | None = None,
        filters: Json | None = None,
        *,
        all_users: bool = False,
    ) -> list[MemoryItem]:
        """Return the best items, each with a `score` from 0 to 1. From 0.7 on, one is related."""
        checked_limit(limit)
        criteria = Criteria(
            {**(filters or {}), **({"memory_type": memory_type} if memory_type else {})}
        )
        checked_query(query, threshold)
        least = threshold and min(threshold, THRESHOLD)
        users = self._users_of(criteria, all_users)
        hits = [hit for user in users for hit in user.search(query, criteria, limit, least)]
        best = sorted(hits, key=lambda hit: -hit[1])[:limit]
        scored = ((row, _shown_score(score)) for row, score in best)
        return [row.item(score) for row, score in scored if score >= (threshold or 0)]

    async def retrieve_user_profile(
        self,
        user_id: str,
        user_input: str,
        limit: int | None = 3,
        threshold: float | None = None,
        filters: Json | None = None,
        **fields: object,
    ) -> list[MemoryItem]:
        """Search all sessions for who the user is and what they prefer."""
        own, kind = {**(filters or {}), **fields, "user_id": user_id}, "user_profile"
        return await asyncio.to_thread(self.search, user_input, limit, kind, threshold, own)

    async def retrieve_facts(
        self,
        user_id: str,
        user_input: str,
        limit: int | None = 3,
        threshold: float | None = None,
        filters: Json | None = None,
        **fields: object,
    ) -> list[MemoryItem]:
        """Search all sessions for what is known of the user, their profile included."""
        own, kinds = {**(filters or {}), **fields, "user_id": user_id}, ["fact", "user_profile"]
        return await asyncio.to_thread(self.search, user_input, limit, kinds, threshold, own)

    async def retrieve_agent_experience(
        self,
        agent_id: str,
        user_input: str,
        limit: int | None = 3,
        threshold: float | None = None,
        filters: Json | None = None,
        *,
        all_users: bool = False,
        **fields: object,
    ) -> list[MemoryItem]:
        """Search what the agent did before, for a `user_id=` or for `all_users`.

        An experience quotes the request that the agent served.
        """
        if not agent_id:
            raise InvalidInputError("The agent_id is empty. Name the agent.")
        own, kind = {**(filters or {}), **fields, "agent_id": agent_id}, "agent_experience"
        search = partial(self.search, all_users=all_users)
        return await asyncio.to_thread(search, user_input, limit, kind, threshold, own)

    # The original spells these names so.
    retrival_user_profile = retrieve_user_profile
    retrival_facts = retrieve_facts
    retrival_agent_experience = retrieve_agent_experience


def _learn(items: UserItems, options: AgentMemoryConfig) -> None:
    if options.enable_long_term:
        items.learn()
    if options.enable_summary:
        items.summarise(options.summary_rounds, options.summary_context_length)


class MemoryFactory:
    """Holds the one `MemoryBase` that a whole program shares."""

    _instance: ClassVar[MemoryBase | None] = None
    _lock: ClassVar = threading.RLock()

    @classmethod
    def init(
        cls, custom_memory_store: MemoryStore | None = None, config: MemoryConfig | None = None
    ) -> MemoryBase:
        """Replace the instance. Its store is in memory, unless the settings name a database."""
        settings = load_settings().for_store(custom_memory_store)
        stored = custom_memory_store or database_address(settings)
        store = open_store(custom_memory_store, settings) if stored else InMemoryMemoryStore()
        with cls._lock:
            cls._instance = MemoryBase(store, config)
            return cls._instance

    @classmethod
    def instance(cls) -> MemoryBase:
        """Return the instance, made with the defaults if there is none yet."""
        with cls._lock:
            return cls._instance or cls.init()
