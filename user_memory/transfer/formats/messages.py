"""Lists of messages with a role and a content: OpenAI's, and the plain JSON Lines."""

from collections import Counter
from collections.abc import Iterator

from user_memory.conversations.history import ROLES
from user_memory.records import Json, digest
from user_memory.transfer.items import (
    Item,
    JSONFormat,
    Owner,
    Skip,
    first_of,
    guarded,
    label,
    message,
    stamp,
    text_of,
)
from user_memory.transfer.json_stream import Record


class Messages(JSONFormat):
    name = "messages"

    def __init__(self) -> None:
        self._default_session: str | None = None
        self._previous: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()

    def recognises(self, value: Json, envelope: Json) -> bool:
        inner = value.get("messages")
        first = inner[0] if isinstance(inner, list) and inner else value
        return isinstance(first, dict) and "role" in first and "memory" not in first

    def read(self, record: Record) -> Iterator[Item]:
        if "messages" not in record.value:
            yield from self._read_message(record.value, record.envelope)
            return
        self._default_session, self._previous = None, {}
        for number, said in enumerate(record.value["messages"], 1):
            place = f"{record.place}, message {number}"
            yield from guarded(place, self._read_message, said, record.value)

    def _read_message(self, said: Json, around: Json) -> Iterator[Item]:
        role, name, message_id = said["role"], said.get("name"), label(said.get("id"))
        text = text_of(said.get("content") if "tool_calls" in said else said["content"])
        at = stamp(first_of(said, "timestamp", "created_at", "time"))
        session = label(said.get("session_id") or around.get("session_id"))
        if ROLES.get(str(role).lower()) in ("system", "tool") and not (at or session or message_id):
            yield Skip("system prompts and tool output")
            return
        # What stands in for a missing id or session depends only on what came before, so it is
        # the same when the file has grown.
        self._default_session = self._default_session or f"import-{digest(role, text, at)[:12]}"
        session = session or self._default_session
        if not message_id and at:
            self._repeats[same := digest(session, role, name, text, at)] += 1
            message_id = digest(same, self._repeats[same])
        message_id = message_id or digest(self._previous.get(session, session), role, name, text)
        self._previous[session] = message_id
        if owner := label(said.get("user_id")):
            yield Owner(owner)
        yield from message(role, text, session, message_id, at, name)
