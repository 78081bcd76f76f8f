"""Codex's transcripts, which it calls rollouts.

Each message is there twice: as an event for the screen, and as an item for the model. Only the
events are read, since the items pass off instructions and context as the user's.
"""

from collections import Counter
from collections.abc import Iterator

from user_memory.core.records import Json, digest
from user_memory.imports.formats.transcript import NOT_CONVERSATION, Transcript, without_tags
from user_memory.imports.items import Item, label, message, text_of
from user_memory.imports.json_stream import Record

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")
_ROLES = {
    "user_message": "user",
    "UserMessage": "user",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}
_INJECTED = (
    "environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill"
    "|subagent_notification|hook_prompt|system-reminder"
)
_AFTER_EDITOR_CONTEXT = "## My request for Codex:"


class Codex(Transcript):
    """Lines of `{timestamp, type, payload}`, the first of which describes the session."""

    name = "codex"

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._session: str | None = None
        self._is_subagent = False
        self._last: tuple[str, str, str] | None = None
        self._repeats: Counter[str] = Counter()

    def recognises(self, value: Json, envelope: Json) -> bool:
        return value.get("type") in _LINE_TYPES and isinstance(value.get("payload"), dict)

    def read(self, record: Record) -> Iterator[Item]:
        line = record.value
        kind, payload = line["type"], line["payload"]
        # A fork repeats its parent's description after its own.
        if kind == "session_meta" and self._session is None:
            self._begin(payload)
        elif kind == "turn_context":
            self.work_in(payload.get("cwd"))
        if kind == "event_msg" and not self._is_subagent:
            yield from self._read_event(payload, line.get("timestamp"))
        else:
            yield NOT_CONVERSATION

    def _begin(self, session: Json) -> None:
        self._session = label(session.get("id"))
        source = session.get("source")
        # A subagent's prompts are another model's words.
        spawned = isinstance(source, dict) and "subagent" in source
        self._is_subagent = spawned or session.get("thread_source") == "subagent"
        self.work_in(session.get("cwd"))

    def _read_event(self, event: Json, at: str | None) -> Iterator[Item]:
        if event.get("type") == "item_completed":
            event = event["item"]
        kind = event.get("type", "")
        role = _ROLES.get(kind)
        if role is None or event.get("kind") not in (None, "plain"):
            yield NOT_CONVERSATION
            return
        text = text_of(event.get("message") or event.get("content")).strip()
        if role == "user":
            text = without_tags(text.split(_AFTER_EDITOR_CONTEXT, 1)[-1], _INJECTED)
        if self._last and self._last[0] != kind and self._last[1:] == (role, text):
            yield NOT_CONVERSATION  # one message as both the older and the newer kind of event
            return
        self._last = (kind, role, text)
        self._session = self._session or f"codex-{digest(at, text)[:12]}"
        # Not by the line's own id or time, which Codex changes when it rewrites an old file.
        same = digest(self._session, role, text)
        self._repeats[same] += 1
        yield self.provenance
        yield message(role, text, self._session, digest(same, self._repeats[same]), at)
