"""The client for asyncio programs. Each verb is `UserMemory`'s own, run in a thread."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from user_memory.client import LEARNING_WORKERS, MemoryClient, UserMemory
from user_memory.core.paths import PathLike
from user_memory.core.settings import Settings
from user_memory.storage.base import MemoryStore

if TYPE_CHECKING:
    from user_memory.core.profile_schema import ProfileDefinition
    from user_memory.models.chat_model import ChatModel
    from user_memory.search.backends.base import VectorBackend
    from user_memory.search.embeddings import Embedder

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
# Each lane has its own threads, so that a read never queues behind a lock or a model.
Lane = Literal["reading", "writing", "slow"]

_READERS, _WRITERS = 8, 16


def _awaitable(
    verb: Callable[Concatenate[UserMemory, Arguments], Outcome], lane: Lane
) -> Callable[Concatenate["AsyncUserMemory", Arguments], Coroutine[Any, Any, Outcome]]:
    @wraps(verb)
    async def call(
        self: "AsyncUserMemory", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Outcome:
        return await self._client._run(lane, partial(verb, self.sync, *args, **kwargs))

    return call


class AsyncUserMemory:
    """`UserMemory`, with verbs to await. A write that has started is finished even if cancelled."""

    def __init__(self, client: "AsyncMemoryClient", sync: UserMemory) -> None:
        self._client, self.sync = client, sync
        self.user_id, self.project, self.agent = sync.user_id, sync.project, sync.agent
        self.agents_session = sync.agents_session

    get = _awaitable(UserMemory.get, "reading")
    list = _awaitable(UserMemory.list, "reading")
    projects = _awaitable(UserMemory.projects, "reading")
    why = _awaitable(UserMemory.why, "reading")
    suggestions = _awaitable(UserMemory.suggestions, "reading")
    tags = _awaitable(UserMemory.tags, "reading")
    archived = _awaitable(UserMemory.archived, "reading")
    versions = _awaitable(UserMemory.versions, "reading")
    search = _awaitable(UserMemory.search, "reading")
    context = _awaitable(UserMemory.context, "reading")
    context_report = _awaitable(UserMemory.context_report, "reading")
    recaps = _awaitable(UserMemory.recaps, "reading")
    share = _awaitable(UserMemory.share, "writing")
    about = _awaitable(UserMemory.about, "reading")
    people = _awaitable(UserMemory.people, "reading")
    profile = _awaitable(UserMemory.profile, "reading")
    messages = _awaitable(UserMemory.messages, "reading")
    sessions = _awaitable(UserMemory.sessions, "reading")
    reviews = _awaitable(UserMemory.reviews, "reading")
    log = _awaitable(UserMemory.log, "reading")
    get_state = _awaitable(UserMemory.get_state, "reading")
    list_state = _awaitable(UserMemory.list_state, "reading")
    whole_project = _awaitable(UserMemory.whole_project, "reading")
    whole_id = _awaitable(UserMemory.whole_id, "reading")
    queue_learning = _awaitable(UserMemory.queue_learning, "reading")

    add = _awaitable(UserMemory.add, "writing")
    add_many = _awaitable(UserMemory.add_many, "writing")
    update = _awaitable(UserMemory.update, "writing")
    delete = _awaitable(UserMemory.delete, "writing")
    restore = _awaitable(UserMemory.restore, "writing")
    update_many = _awaitable(UserMemory.update_many, "writing")
    delete_many = _awaitable(UserMemory.delete_many, "writing")
    restore_many = _awaitable(UserMemory.restore_many, "writing")
    move = _awaitable(UserMemory.move, "writing")
    set_profile = _awaitable(UserMemory.set_profile, "writing")
    record = _awaitable(UserMemory.record, "writing")
    record_many = _awaitable(UserMemory.record_many, "writing")
    delete_messages = _awaitable(UserMemory.delete_messages, "writing")
    decide = _awaitable(UserMemory.decide, "writing")
    undo = _awaitable(UserMemory.undo, "writing")
    erase = _awaitable(UserMemory.erase, "writing")
    set_state = _awaitable(UserMemory.set_state, "writing")
    delete_state = _awaitable(UserMemory.delete_state, "writing")
    import_file = _awaitable(UserMemory.import_file, "writing")
    merge = _awaitable(UserMemory.merge, "writing")
    export = _awaitable(UserMemory.export, "writing")

    learn = _awaitable(UserMemory.learn, "slow")
    extract = _awaitable(UserMemory.extract, "slow")
    consolidate = _awaitable(UserMemory.consolidate, "slow")
    repair = _awaitable(UserMemory.repair, "slow")


class AsyncMemoryClient:
    """`MemoryClient`, with the same arguments, for programs whose event loop must not wait."""

    def __init__(
        self,
        store: MemoryStore | PathLike | None = None,
        *,
        settings: Settings | None = None,
        embedder: "Embedder | None" = None,
        vectors: "VectorBackend | None" = None,
        model: "ChatModel | None" = None,
        profile: "ProfileDefinition | None" = None,
        workers: int = LEARNING_WORKERS,
    ) -> None:
        self.sync = MemoryClient(
            store,
            settings=settings,
            embedder=embedder,
            vectors=vectors,
            model=model,
            profile=profile,
            workers=workers,
        )
        self.settings, self.store = self.sync.settings, self.sync.store
        self.langgraph_store = self.sync.langgraph_store
        self._sizes: dict[Lane, int] = {"reading": _READERS, "writing": _WRITERS, "slow": workers}
        self._lanes: dict[Lane, ThreadPoolExecutor] = {}

    async def _run(self, lane: Lane, work: Callable[[], Outcome]) -> Outcome:
        if lane not in self._lanes:
            self._lanes[lane] = ThreadPoolExecutor(self._sizes[lane], f"user-memory-{lane}")
        return await asyncio.get_running_loop().run_in_executor(self._lanes[lane], work)

    def user(
        self,
        user_id: str | None = None,
        *,
        project: PathLike | None = None,
        agent: str | None = None,
        mode: str | None = None,
    ) -> AsyncUserMemory:
        """Do as `MemoryClient.user`. It touches no store, so it is not awaited."""
        return AsyncUserMemory(
            self, self.sync.user(user_id, project=project, agent=agent, mode=mode)
        )

    async def users(self) -> list[str]:
        """Return the ids of everyone who has something stored, sorted."""
        return await self._run("reading", self.sync.users)

    async def export_all(self, folder: PathLike) -> list[str]:
        """Back up every user into a new folder or an earlier backup, and return their ids."""
        return await self._run("slow", lambda: self.sync.export_all(folder))

    async def import_all(self, folder: PathLike, *, dry_run: bool = False) -> list[str]:
        """Restore every user from what `export_all` wrote, and return their ids."""
        return await self._run("slow", lambda: self.sync.import_all(folder, dry_run=dry_run))

    async def flush(self) -> None:
        """Wait for the learning that is queued. Raises its first failure since the last flush."""
        await self._run("slow", self.sync.flush)

    async def close(self) -> None:
        """Finish what is under way and queued, and end the threads. Later calls start anew."""
        lanes, self._lanes = self._lanes, {}
        for lane in lanes.values():
            await asyncio.to_thread(lane.shutdown)
        await asyncio.to_thread(self.sync.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
