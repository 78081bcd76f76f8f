"""A `Session` of the OpenAI Agents SDK: its items are messages of the user's history."""

import asyncio
import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from user_memory import history
from user_memory.core.filters import Filters, last
from user_memory.core.limits import MAX_MESSAGE_CHARS, checked_label
from user_memory.core.records import AGENTS_ITEM, Json, Message
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.history import ROLES
from user_memory.imports.stores import long_message

if TYPE_CHECKING:
    from agents import SessionSettings


def _text_of(item: Json) -> str:
    content = item.get("content", item.get("output"))
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n\n".join(text for text in texts if isinstance(text, str))


def _as_message(item: Json, session_id: str) -> Message:
    """Return a message with the item's text. Unless that is all of it, it holds the item too."""
    role, text = ROLES.get(str(item.get("role")), "tool"), _text_of(item)[:MAX_MESSAGE_CHARS]
    is_plain = text.strip() and item == {"role": role, "content": text}
    return long_message(role, text, session_id, {} if is_plain else {AGENTS_ITEM: item})


def _as_item(message: Message) -> Any:
    plain = {"role": message.role, "content": message.content}
    return copy.deepcopy(message.metadata.get(AGENTS_ITEM, plain))


class AgentsSession:
    """One conversation. What the user says in it is learned from in the background."""

    session_settings: "SessionSettings | None" = None

    def __init__(
        self, engine: Engine, scope: Scope, session_id: str, queue_learning: Callable[[], object]
    ) -> None:
        self._engine, self._scope, self._queue_learning = engine, scope, queue_learning
        self.session_id = checked_label(session_id, "The session id")

    def _messages(self, limit: int | None = None) -> list[Message]:
        filters = Filters(session_id=self.session_id, where=self._scope.is_home_of)
        return last(history.select(self._engine, filters), limit)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """Return the items exactly as they were added or, with `limit`, the latest so many."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return [_as_item(message) for message in await asyncio.to_thread(self._messages, limit)]

    async def add_items(self, items: list[Any]) -> None:
        """Append all the items, or none."""
        messages = [self._scope.place(_as_message(item, self.session_id)) for item in items]
        await asyncio.to_thread(history.append, self._engine, messages)
        if any(message.role == "user" for message in messages):
            self._queue_learning()

    async def pop_item(self) -> Any:
        """Take the latest item out of the session and return it, or None if there is none."""
        taken = await asyncio.to_thread(self._take, 1)
        return _as_item(taken[0]) if taken else None

    async def clear_session(self) -> None:
        """Take all items out. What was learned from them stays."""
        await asyncio.to_thread(self._take, None)

    def _take(self, limit: int | None) -> list[Message]:
        with self._engine.store.claim(self._engine.user_id, history.RECORDING, wait=True):
            messages = self._messages(limit)
            history.hide(self._engine, messages, "its messages were deleted")
        return messages
