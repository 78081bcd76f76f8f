"""The agent classes, which learn from conversations and hold a chat that remembers."""

import atexit
import logging
import threading
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self

from user_memory.classic.managers import (
    BaseMemoryManager,
    ConversationHistory,
    create_memory_manager,
)
from user_memory.client import MemoryClient
from user_memory.config import LiveSettings
from user_memory.core.errors import UserMemoryError
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Message
from user_memory.learning.backlog import MemoryProcessorConfig, next_pause, pending_messages
from user_memory.models.chat_model import configured_model
from user_memory.storage.base import MemoryStore

logger = logging.getLogger(__name__)


class UserMemoryAgent:
    """Learns from conversations with the provider's model or, if none is set, offline."""

    def __init__(
        self,
        user_id: str,
        api_key: str | None = None,
        provider: str | None = None,
        model: str | None = None,
        memory_mode: str | None = None,
        *,
        store: MemoryStore | None = None,
        store_path: PathLike | None = None,
    ) -> None:
        settings = LiveSettings()
        self.model = configured_model(settings, provider, model, api_key)
        if self.model is None:
            settings = LiveSettings(provider="none")
        client = MemoryClient(store or store_path or None, settings=settings, model=self.model)
        self.memory = client.user(user_id, mode=memory_mode)
        self.memory_manager = create_memory_manager(user_id, memory_mode, store=client.store)

    def extract(
        self, conversation: str | Sequence[Json | Message], *, dry_run: bool = False
    ) -> Json:
        """Learn from one conversation, as one change. It is not added to the history.

        Give text, with or without `User:` and `Assistant:` before each message, or messages.
        """
        if not isinstance(conversation, str):
            conversation = [m.describe() if isinstance(m, Message) else m for m in conversation]
        return self.memory.extract(conversation, dry_run=dry_run).to_dict() | {"usage": self.usage}

    @property
    def usage(self) -> Json:
        """The tokens that the provider has counted so far."""
        return dict(self.model.usage) if self.model else {}


class BackgroundMemoryProcessor:
    """Learns from a user's history, when asked to or in a thread of its own."""

    def __init__(
        self,
        user_id: str,
        api_key: str | None = None,
        provider: str | None = None,
        model: str | None = None,
        config: MemoryProcessorConfig | None = None,
        memory_mode: str | None = None,
        *,
        store: MemoryStore | None = None,
        store_path: PathLike | None = None,
    ) -> None:
        self.user_id, self.config = user_id, config or MemoryProcessorConfig()
        self.agent = UserMemoryAgent(
            user_id, api_key, provider, model, memory_mode, store=store, store_path=store_path
        )
        self.conversation_count = 0
        self._counted = 0
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def memory_manager(self) -> BaseMemoryManager:
        """The manager of the memories that the processor writes."""
        return self.agent.memory_manager

    def increment_conversation_count(self) -> None:
        """Count a turn that was recorded, and wake the thread."""
        self.conversation_count += 1
        self._wake.set()

    def should_process(self) -> bool:
        """Tell whether `conversation_interval` turns were counted since the last run."""
        return self.conversation_count - self._counted >= self.config.conversation_interval

    def start_background_processing(self) -> None:
        """Start the thread, unless `enable_auto_processing` is off."""
        if self.config.enable_auto_processing and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="user-memory", daemon=True)
            self._thread.start()

    def stop_background_processing(self) -> None:
        """Stop the thread once its present batch is stored. The other messages stay pending."""
        if self._thread:
            self._stop.set()
            self._wake.set()
            self._thread.join()
            self._thread = None
            self._stop.clear()

    def _run(self) -> None:
        pause = self.config.poll_seconds
        while not self._stop.is_set():
            try:
                if self.should_process() or self._enough_is_pending():
                    self.process_recent_conversations()
                pause = self.config.poll_seconds
            except UserMemoryError as error:
                logger.error("%s", error)
                pause = next_pause(pause)
                self._stop.wait(pause)
            self._wake.wait(self.config.poll_seconds)
            self._wake.clear()

    def _enough_is_pending(self) -> bool:
        pending = pending_messages(self.agent.memory.engine)
        turns = (message for message in pending if message.role == "user" and message.visible)
        wanted = self.config.conversation_interval
        return len(list(islice(turns, wanted))) == wanted

    def process_recent_conversations(
        self,
        *,
        wait: bool = True,
        set_aside: bool = False,
        retry_set_aside: bool = False,
        stop: threading.Event | None = None,
    ) -> Json:
        """Learn from all pending messages. The arguments are those of `UserMemory.learn`."""
        self._counted = self.conversation_count
        report = self.agent.memory.learn(
            wait=wait,
            set_aside=set_aside,
            retry_set_aside=retry_set_aside,
            config=self.config,
            stop=stop or self._stop,
        )
        return report.to_dict()


class ConversationalAgent:
    """A chat that remembers. It learns in the background while the conversation goes on.

    `close`, the end of a `with` block or the program's exit finishes that learning.
    """

    def __init__(
        self,
        user_id: str,
        api_key: str | None = None,
        provider: str | None = None,
        model: str | None = None,
        config: MemoryProcessorConfig | None = None,
        memory_mode: str | None = None,
        *,
        store: MemoryStore | None = None,
        store_path: PathLike | None = None,
    ) -> None:
        self.processor = BackgroundMemoryProcessor(
            user_id,
            api_key,
            provider,
            model,
            config,
            memory_mode,
            store=store,
            store_path=store_path,
        )
        self.model, self.memory = self.processor.agent.model, self.processor.agent.memory
        self.memory_manager = self.processor.memory_manager
        self.conversation_history = ConversationHistory(user_id, store=self.memory_manager.store)
        self._open = False
        self.reset_session()

    def reset_session(self) -> None:
        """Start a new session, which sees the earlier ones only through memory."""
        self._conversation = self.memory.conversation(after_turn=self._count_turn)

    def get_session_id(self) -> str:
        """Return the id under which the turns are recorded."""
        return self._conversation.session_id

    def chat(self, message: str) -> str:
        """Send the user's message, record the turn, and return the reply."""
        return "".join(self.stream(message))

    def stream(self, message: str) -> Iterator[str]:
        """Yield the reply in pieces. The turn is recorded when it ends, even if it ends early."""
        return self._conversation.stream(message)

    def _count_turn(self) -> None:
        self.processor.increment_conversation_count()
        if not self._open and self.processor.config.enable_auto_processing:
            self._open = True
            atexit.register(self._close_at_exit)
            self.processor.start_background_processing()

    def close(self) -> None:
        """Learn from the turns that are still pending."""
        if self._open:
            self._open = False
            atexit.unregister(self._close_at_exit)
            self.processor.stop_background_processing()
            self.processor.process_recent_conversations()

    def _close_at_exit(self) -> None:
        try:
            self.close()
        except UserMemoryError as error:
            logger.error("%s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
