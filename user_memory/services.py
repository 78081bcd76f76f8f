"""The settings, and the models and backends that they name, each opened at its first use."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from user_memory.core.errors import ProviderError
from user_memory.core.records import Progress
from user_memory.core.settings import Settings
from user_memory.storage.base import MemoryStore

if TYPE_CHECKING:
    from user_memory.core.profile_schema import ProfileDefinition, ProfileSchema
    from user_memory.models.chat_model import ChatModel
    from user_memory.models.reader import Reader
    from user_memory.search.backends.base import VectorBackend
    from user_memory.search.embeddings import Embedder
    from user_memory.search.vector_search import VectorSearch

logger = logging.getLogger(__name__)


class Services:
    """Opens the models and vector backends that an engine uses.

    An embedder, a vector backend, a chat model or a profile that is passed in overrides the
    settings.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        embedder: "Embedder | None" = None,
        vectors: "VectorBackend | None" = None,
        model: "ChatModel | None" = None,
        profile: "ProfileDefinition | None" = None,
    ) -> None:
        self.settings = settings
        self._embedder, self._vectors, self._model = embedder, vectors, model
        self._profile = profile
        self._searches: WeakValueDictionary[tuple[int, str], VectorSearch] = WeakValueDictionary()
        self._said_no_reader = False

    @cached_property
    def embedder(self) -> "Embedder | None":
        """The model that turns text into vectors, or None if search is by words only."""
        from user_memory.search.embeddings import configured_embedder

        return self._embedder or configured_embedder(self.settings)

    @cached_property
    def profile_schema(self) -> "ProfileSchema | None":
        """The fields that the application gives each user's profile, or None if it gives none."""
        from user_memory.core.profile_schema import open_schema

        definition = self.settings.profile_schema if self._profile is None else self._profile
        return None if definition is None else open_schema(definition)

    def with_own_vectors(self) -> "Services":
        """Return the same services, except that vectors stay in whatever store they are for."""
        return Services(
            self.settings, embedder=self._embedder, model=self._model, profile=self._profile
        )

    def vector_search(self, store: MemoryStore, user_id: str) -> "VectorSearch":
        """Return the one object that searches the vectors of a user's memories and messages."""
        from user_memory.search.vector_search import VectorSearch

        opened = VectorSearch(
            store, user_id, embedder=self.embedder, vectors=self._vectors, settings=self.settings
        )
        return self._searches.setdefault((id(store), user_id), opened)

    def chat_model(self) -> "ChatModel | None":
        """Return the chat model, or None if no provider is set and so nothing may be sent."""
        from user_memory.models.chat_model import configured_model

        return self._model or configured_model(self.settings)

    @property
    def reader_name(self) -> str | None:
        """The name of the reader's base model, which follows EMBEDDING_MODEL unless it is set."""
        embedding = (self.settings.embedding_model or "none").lower()
        default = embedding if embedding in ("none", "multilingual") else "english"
        name = self.settings.reader_model or default
        return None if name.lower() == "none" else name

    def reader(self, progress: Progress | None = None) -> "Reader | None":
        """Return the local model that reads notes and messages, or warn once and return None."""
        cause = "READER_MODEL or EMBEDDING_MODEL is none"
        if self.reader_name:
            from user_memory.models.reader import open_reader

            try:
                return open_reader(self.reader_name, progress)
            except ProviderError as error:
                cause = str(error)
        if not self._said_no_reader:
            self._said_no_reader = True
            logger.warning(
                "There is no reader (%s), so only the plainest facts, duplicates and updates "
                "are recognised.",
                cause,
            )
        return None

    def reader_state(self) -> str:
        """Say in one line whether the reader can be used, without downloading anything."""
        from user_memory.models.reader import open_reader

        if not self.reader_name:
            return "none, so only the plainest facts, duplicates and updates are recognised."
        try:
            open_reader(self.reader_name, download=False)
        except ProviderError as error:
            return f"{error}."
        return f"{self.reader_name} is ready."
