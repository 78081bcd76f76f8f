"""A store, with the settings and models that work on it."""

import threading
from typing import TYPE_CHECKING, Self

from cachetools import LRUCache

from user_memory.client.open_user import OpenUser
from user_memory.client.user_memory import UserMemory
from user_memory.config import load_settings
from user_memory.core.errors import InvalidInputError
from user_memory.core.limits import checked_user_id
from user_memory.core.paths import PathLike
from user_memory.core.projects import project_scope
from user_memory.core.settings import Settings
from user_memory.services import Services
from user_memory.storage.base import OPEN_USERS, MemoryStore
from user_memory.storage.opening import open_store
from user_memory.storage.state import TOKEN_KEEPER

if TYPE_CHECKING:
    from collections.abc import Callable

    from langgraph.store.base import BaseStore

    from user_memory.client.workers import Workers
    from user_memory.models.chat_model import ChatModel
    from user_memory.search.backends.base import VectorBackend
    from user_memory.search.embeddings import Embedder

LEARNING_WORKERS = 8


class MemoryClient:
    """Gives each user's memory. One client serves any number of users and threads.

    `store` is a folder, a database's URL or a `MemoryStore`; without it, the settings decide.
    Without `settings`, the environment and the settings files are read once, now. An `embedder`,
    a backend for `vectors` or a chat `model` takes the place of the one that the settings name.
    At most `workers` users learn in the background at a time.
    """

    def __init__(
        self,
        store: MemoryStore | PathLike | None = None,
        *,
        settings: Settings | None = None,
        embedder: "Embedder | None" = None,
        vectors: "VectorBackend | None" = None,
        model: "ChatModel | None" = None,
        workers: int = LEARNING_WORKERS,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise InvalidInputError("Give the settings as Settings(max_memory_items=100, ...).")
        if workers < 1:
            raise InvalidInputError("`workers=` must be 1 or more.")
        self.settings = settings or load_settings()
        self.store = open_store(store, self.settings)
        self.services = Services(self.settings, embedder=embedder, vectors=vectors, model=model)
        self._open_users: LRUCache[tuple[str, str | None], OpenUser] = LRUCache(OPEN_USERS)
        self._worker_count = workers
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def user(
        self,
        user_id: str | None = None,
        *,
        project: PathLike | None = None,
        agent: str | None = None,
        mode: str | None = None,
    ) -> UserMemory:
        """One user's memory, as a project or an agent sees it. This reads and creates nothing.

        `project` is a name; a `Path`, or ".", stands for the repository that it is in. Without
        `mode`, an existing user keeps theirs and a new one gets MEMORY_MODE.
        """
        user_id = checked_user_id(self.settings.memory_user if user_id is None else user_id)
        with self._lock:
            opened = self._open_users.get((user_id, mode))
            if opened is None:
                opened = OpenUser(self.store, user_id, mode, self.services)
                self._open_users[user_id, mode] = opened
        return UserMemory(opened, project_scope(project, agent), self._learners)

    def users(self) -> list[str]:
        """The ids of everyone who has something stored, sorted."""
        return [user for user in self.store.users() if user != TOKEN_KEEPER]

    def langgraph_store(
        self, user_of: "Callable[[tuple[str, ...]], str | None] | None" = None
    ) -> "BaseStore":
        """A store for LangGraph. `user_of` says whose a namespace is.

        By default that is its first label other than "users" or "memories".
        """
        from user_memory.adapters.langgraph_store import LangGraphStore

        return LangGraphStore(self, user_of)

    def _learners(self) -> "Workers":
        from user_memory.client.workers import Workers

        with self._lock:
            self._workers = self._workers or Workers(self._worker_count, "learning")
            return self._workers

    def flush(self) -> None:
        """Wait for the learning that is queued. Raises its first failure since the last flush."""
        if self._workers:
            self._workers.flush()

    def close(self) -> None:
        """Finish what is queued. Every other write was durable when it returned."""
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
