"""Lists of messages with a role and a content: OpenAI's, and the plain JSON Lines."""

from collections import Counter
from collections.abc import Iterator

from user_memory.core.records import Json, digest
from user_memory.core.times import instant
from user_memory.history import ROLES
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Provenance,
    Skip,
    first_of,
    guarded,
    label,
    message,
    scope_of,
    snake_keys,
    stamp,
    text_of,
)
from user_memory.imports.json_stream import Record

MADE_UP_PREFIX = "import-"

_BODY = {"content", "text", "tool_calls", "function_call"}
_SESSION = ("session_id", "conversation_id")


def made_up_session(*parts: object) -> str:
    """A name for a conversation that came without one."""
    return MADE_UP_PREFIX + digest(*parts)[:12]


class Messages(JSONFormat):
    """What stands in for a missing id or session depends only on what came before it, so it is
    the same when the file has grown.
    """

    name = "messages"

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._default_session: str | None = None
        self._previous: dict[str, str] = {}
        self._repeats: Counter[int] = Counter()

    def recognises(self, value: Json, envelope: Json) -> bool:
        inner = value.get("messages")
        first = inner[0] if isinstance(inner, list) and inner else value
        keys = snake_keys(first) if isinstance(first, dict) else {}
        return "role" in keys and "memory" not in keys and bool(_BODY & keys.keys())

    def read(self, record: Record) -> Iterator[Item]:
        if "messages" not in record.value:
            yield from self._read_message(record.value, record.envelope)
            return
        self._default_session = None
        for number, said in enumerate(record.value["messages"], 1):
            place = f"{record.place}, message {number}"
            yield from guarded(place, self._read_message, said, record.value)

    def _read_message(self, said: Json, around: Json) -> Iterator[Item]:
        said, around = snake_keys(said), snake_keys(around)
        role, name, given_id = said["role"], said.get("name"), label(said.get("id"))
        if not _BODY & said.keys():
            raise KeyError("content")
        text = text_of(first_of(said, "content", "text"))
        at = stamp(first_of(said, "timestamp", "created_at", "time"))
        given_session = label(first_of(said, *_SESSION) or first_of(around, *_SESSION))
        is_machinery = ROLES.get(str(role).lower()) in ("system", "tool")
        if is_machinery and not (at or given_session or given_id):
            yield Skip("system prompts and tool output")
            return

        session = given_session or self._session_opened_by(role, text, at)
        message_id = given_id or self._made_up_id(session, role, name, text, at)
        self._previous[session] = message_id
        owner = label(said.get("user_id") or around.get("user_id"))
        metadata = said["metadata"] if isinstance(said.get("metadata"), dict) else None
        scope = scope_of(said) or scope_of(around)
        yield Provenance(owner, made_up_session=not given_session, made_up_id=not given_id)
        yield message(
            role, text, session, message_id, at, name=name, metadata=metadata, scope=scope
        )

    def _session_opened_by(self, role: str, text: str, at: str | None) -> str:
        if self._default_session is None:
            self._default_session = made_up_session(*self._counted(role, text, at))
        return self._default_session

    def _made_up_id(self, session: str, role: str, name: object, text: str, at: str | None) -> str:
        if at:
            return digest(*self._counted(session, role, name, text, instant(at)))
        return digest(self._previous.get(session, session), role, name, text)

    def _counted(self, *parts: object) -> tuple[str, int]:
        """A name for these values, and how often they have come by now."""
        same = digest(*parts)
        self._repeats[hash(same)] += 1
        return same, self._repeats[hash(same)]
