"""Claude Code's transcripts."""

import re
from collections.abc import Iterator

from user_memory.core.records import Json, digest
from user_memory.imports.formats.transcript import (
    NOT_CONVERSATION,
    Transcript,
    inside_tag,
    without_tags,
)
from user_memory.imports.items import Item, message, text_of
from user_memory.imports.json_stream import Record

_ASIDE_FLAGS = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
_INJECTED = (
    r"system-reminder|(?:local-)?command-(?!args)[\w-]+|bash-[\w-]+|ide_\w+|[\w-]+-hook"
    r"|task-notification|(?:teammate|agent|cross-session)-message"
)
_INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]\n]*\]")


class ClaudeCode(Transcript):
    """A line for each message, tool result and event."""

    name = "claude-code"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return "type" in value and bool({"sessionId", "leafUuid", "snapshot"} & value.keys())

    def read(self, record: Record) -> Iterator[Item]:
        line = record.value
        role = line["type"]
        if _is_aside(line):
            yield NOT_CONVERSATION
            return
        if role in ("user", "assistant"):
            content = line["message"]["content"]
        elif role == "attachment" and _is_queued_prompt(line["attachment"]):
            role, content = "user", line["attachment"]["prompt"]
        else:
            yield NOT_CONVERSATION
            return
        self.work_in(line.get("cwd"))
        text, message_id = _own_words(text_of(content)), line.get("uuid") or digest(line)
        yield self.provenance
        yield message(role, text, line.get("sessionId"), message_id, line.get("timestamp"))


def _is_aside(entry: Json) -> bool:
    """Whether the host, or another agent, wrote a line or an attachment."""
    origin = entry.get("origin")
    author = origin.get("kind") if isinstance(origin, dict) else origin
    return author not in (None, "human") or any(map(entry.get, _ASIDE_FLAGS))


def _is_queued_prompt(attachment: Json) -> bool:
    """Whether the user typed it while the agent was at work."""
    is_prompt = attachment.get("commandMode") in (None, "prompt")
    return attachment.get("type") == "queued_command" and is_prompt and not _is_aside(attachment)


def _own_words(text: str) -> str:
    text = without_tags(text, _INJECTED)
    arguments = inside_tag(text, "command-args")
    if arguments is not None:
        return f"{without_tags(text, 'command-args')}\n\n{arguments}".strip()
    return "" if _INTERRUPTION.fullmatch(text) else text
