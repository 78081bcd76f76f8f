"""Readers for conversations: plain lists of messages, and the exports of chat programs."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timezone
from itertools import takewhile
from typing import Any, TextIO

from user_memory.core.errors import TransferError
from user_memory.core.records import Json, Message, digest
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.history import ROLES
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Note,
    Provenance,
    Skip,
    branch,
    clean,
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
from user_memory.imports.notes import read_prose, read_text
from user_memory.modes import Details

MADE_UP_PREFIX = "import-"

_BODY = {"content", "text", "tool_calls", "function_call"}
_SESSION = ("session_id", "conversation_id")


def made_up_session(*parts: object) -> str:
    """Return a name for a conversation that came without one."""
    return MADE_UP_PREFIX + digest(*parts)[:12]


class Messages(JSONFormat):
    """Reads lists of messages with a role and a content, such as OpenAI's.

    A missing id or session is made up from the messages up to that one, so that it stays the same
    when the file has grown.
    """

    name = "messages"

    def __init__(self, path: str = "", *, local: bool = True) -> None:
        super().__init__(path, local=local)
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
        yield Provenance(
            owner, undated=not at, made_up_session=not given_session, made_up_id=not given_id
        )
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
        """Return a digest of the values, and how many times the file has had them so far."""
        same = digest(*parts)
        self._repeats[hash(same)] += 1
        return same, self._repeats[hash(same)]


# ChatGPT

_ABANDONED = Skip("messages on abandoned branches")
# This matches a citation, which is dropped, and a linked name, of which the name is kept.
_MARKED = re.compile(
    '\ue200(?:entity\ue202\\["[^"]*", ?"(?P<name>[^"]*)")?[^\ue200\ue201]*\ue201|[\ue200-\ue20f]'
)
_ASKS_TO_FORGET = re.compile(r"\s*(?:please )?forget\b", re.IGNORECASE)


class ChatGPT(JSONFormat):
    """Reads ChatGPT's export, in which each conversation is a tree with one current branch.

    Custom instructions, and what the `bio` tool saved, become memories.
    """

    name = "chatgpt"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return "mapping" in value

    def read(self, record: Record) -> Iterator[Item]:
        conversation = record.value
        if conversation.get("is_do_not_remember"):
            yield Skip("conversations marked not to be remembered")
            return
        nodes = conversation["mapping"]
        said = {node_id: node["message"] for node_id, node in nodes.items() if node.get("message")}
        kept = [node_id for node_id in _kept_branch(conversation, said) if node_id in said]
        yield from [_ABANDONED] * (len(said) - len(kept))
        session = first_of(conversation, "conversation_id", "id") or digest(*kept[:1])
        at = conversation.get("create_time")
        for node_id in kept:
            if isinstance(said[node_id], dict):
                at = said[node_id].get("create_time") or at
            place = f"{record.place}, message {node_id}"
            yield from guarded(place, _read_node, place, said[node_id], session, node_id, at)


def _kept_branch(conversation: Json, said: Json) -> list[str]:
    """Return the ids on the current branch, or else on the one that was written to last."""
    parents = {node_id: node.get("parent") for node_id, node in conversation["mapping"].items()}
    leaf = conversation.get("current_node")
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [node_id for node_id in reversed(parents) if node_id not in inner]
        leaf = max(leaves, key=lambda i: said.get(i, {}).get("create_time") or 0, default=None)
    return branch(parents, leaf)


def _read_node(place: str, said: Json, session: str, node_id: str, at: Any) -> Iterator[Item]:
    saved = [note for note in _saved_memories(place, said) if note.text]
    for note in saved:
        yield replace(note, place=place, details={"at": note.at or stamp(at)}, standing=True)
    if saved:
        return
    if not _is_spoken(said):
        yield Skip("tool output, reasoning and hidden messages")
        return
    raw_text = text_of(said["content"].get("parts"))
    text = _MARKED.sub(r"\g<name>", raw_text)
    message_id = said.get("id") or node_id
    if text != raw_text:
        yield Provenance(former=[(str(message_id), raw_text)])
    yield message(said["author"]["role"], text, session, message_id, at)


def _is_spoken(said: Json) -> bool:
    return (
        said["author"]["role"] in ("user", "assistant")
        and said.get("recipient") in (None, "all")
        and not (said.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        and said["content"].get("content_type") in (None, "text", "multimodal_text")
    )


def _saved_memories(place: str, said: Json) -> list[Note]:
    content = said["content"]
    if said.get("recipient") == "bio" and said["author"]["role"] == "assistant":
        text = text_of(content.get("parts") or content.get("text")).strip()
        return [] if _ASKS_TO_FORGET.match(text) else [Note(place, text)]
    if content.get("content_type") == "model_editable_context":
        listed = read_text(io.StringIO(text_of(content.get("model_set_context"))))
        return [note for note in listed if isinstance(note, Note)]
    return [Note(place, text.strip()) for text in _custom_instructions(said)]


def _custom_instructions(said: Json) -> list[str]:
    typed = (said.get("metadata") or {}).get("user_context_message_data")
    if typed:
        return [text_of(typed.get(key)) for key in ("about_user_message", "about_model_message")]
    content = said["content"]
    if content.get("content_type") != "user_editable_context":
        return []
    texts = [text_of(content.get(key)) for key in ("user_profile", "user_instructions", "parts")]
    # The user's words stand in a fence, after ChatGPT's own explanation of them.
    return [text.partition("```")[2].rpartition("```")[0] or text for text in texts]


# Claude.ai

_MEMORY_KEYS = {"conversations_memory", "project_memories"}


class Claude(JSONFormat):
    """Reads Claude.ai's conversations, and what it remembers of the user and of their projects."""

    name = "claude"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return "chat_messages" in value or bool(_MEMORY_KEYS & value.keys())

    def read(self, record: Record) -> Iterator[Item]:
        if _MEMORY_KEYS & record.value.keys():
            yield from _read_memories(record)
            return
        conversation = record.value
        given = conversation["chat_messages"]
        abandoned = _abandoned(conversation, [said for said in given if isinstance(said, dict)])
        session = conversation.get("uuid") or digest(*given[:1])
        at = conversation.get("created_at")
        for number, said in enumerate(given, 1):
            place = f"{record.place}, message {number}"
            yield from guarded(place, _read_message, said, session, number, at, abandoned)


def _read_memories(record: Record) -> Iterator[Item]:
    remembered = record.value
    texts = {Scope(): remembered.get("conversations_memory")}
    for project_id, text in dict(remembered.get("project_memories") or {}).items():
        texts[Scope(f"claude-{project_id}")] = text
    at = stamp(remembered.get("updated_at"))
    for scope, text in texts.items():
        for item in read_prose(text_of(text)):
            if isinstance(item, Note):
                details = Details(at=item.at or at)
                item = replace(
                    item, place=record.place, details=details, scope=scope, standing=True
                )
            yield item


def _abandoned(conversation: Json, messages: list[Json]) -> set[str]:
    ids = [m.get("uuid") for m in messages]
    # A message from before Claude had branches names no parent. It follows the one above it.
    pairs = zip(messages, [None, *ids], strict=False)
    parents = {
        m["uuid"]: m.get("parent_message_uuid", above) for m, above in pairs if m.get("uuid")
    }
    if not parents.keys() & set(parents.values()):
        return set()
    leaf = conversation.get("current_leaf_message_uuid")
    if leaf not in parents:
        ends = parents.keys() - set(parents.values())
        leaves = [m for m in messages[::-1] if m.get("uuid") in ends]
        leaf = max(leaves, key=lambda m: m.get("created_at") or "", default={}).get("uuid")
    return parents.keys() - set(branch(parents, leaf))


def _read_message(
    said: Json, session: str, number: int, at: Any, abandoned: set[str]
) -> Iterator[Item]:
    if said.get("uuid") in abandoned:
        yield _ABANDONED
        return
    text = text_of(said.get("content")) or text_of(said.get("text"))
    message_id = said.get("uuid") or digest(session, number)
    yield message(said["sender"], text, session, message_id, said.get("created_at") or at)


# Messengers. Everyone in such a chat is a person, so each message keeps its speaker's name.

_NOTICES = Skip("notices, and messages that are only media")


class Telegram(JSONFormat):
    """Reads Telegram's `result.json`, which holds one chat or a whole account."""

    name = "telegram"

    def recognises(self, value: Json, envelope: Json) -> bool:
        is_message = value.get("type") in ("message", "service") and "date" in value
        chats = value.get("chats")
        return is_message or (isinstance(chats, dict) and "list" in chats)

    def read(self, record: Record) -> Iterator[Item]:
        if "chats" not in record.value:
            yield _telegram_message(record.value, record.envelope)
            return
        for chat in record.value["chats"]["list"]:
            for number, said in enumerate(chat.get("messages", ()), 1):
                place = f"chat {chat.get('id')}, message {number}"
                yield from guarded(place, lambda *given: [_telegram_message(*given)], said, chat)


def _telegram_message(said: Json, chat: Json) -> Message | Skip:
    # Formatted text is a list of strings and of objects, each of which has a `text`.
    parts = said["text"] if isinstance(said.get("text"), list) else [said.get("text", "")]
    text = "".join(clean(part["text"] if isinstance(part, dict) else part) for part in parts)
    if said["type"] != "message" or not text:
        return _NOTICES
    at = datetime.fromisoformat(said["date"])
    if "date_unixtime" in said and not at.tzinfo:  # The two differ by the user's time zone.
        offset = at.replace(tzinfo=UTC) - datetime.fromtimestamp(int(said["date_unixtime"]), UTC)
        at = at.replace(tzinfo=timezone(offset))
    is_bot = chat.get("type") == "bot_chat" and said.get("from_id") == f"user{chat.get('id')}"
    speaker = first_of(said, "forwarded_from", "from", "from_id") or "Unknown"
    session = f"telegram-{chat.get('id') or digest(chat.get('name'))[:12]}"
    role = "assistant" if is_bot else "user"
    return message(role, text, session, f"{session}-{said['id']}", at.isoformat(), name=speaker)


# Android starts a message with "25/03/2024, 14:03 - " and iOS with "[3/25/24, 2:03:22 PM] ".
_WHATSAPP_START = re.compile(
    r"\u200e?(?P<bracket>\[)?(?P<date>\d{1,4}(?:[/.-] ?\d{1,4}){2})\.?,?\s"
    r"(?P<before>上午|下午|午前|午後|오전|오후)?\s?(?P<clock>\d\d?(?:[:.]\d\d){1,2})"
    r"\s?(?P<after>[ap]\.?\s?m\.?)?(?(bracket)\]|\s[-–])\s"
    r"(?:(?P<speaker>[^:\n]{1,80}):(?:\s|$))?",
    re.IGNORECASE,
)
# iOS starts its own notices with a left-to-right mark.
_WHATSAPP_NOTICE = re.compile(r"\u200e.*|<[^<>]+>|(?:This message was|You) deleted.*|null|", re.S)


def is_whatsapp(lines: list[str]) -> bool:
    """Tell whether the first lines of a text are those of a chat that WhatsApp exported."""
    starts = [_WHATSAPP_START.match(line) for line in lines]
    spoken = sum(bool(start and start["speaker"]) for start in starts)
    # A diary has dated lines too, but few of them go on with a name and a colon.
    return any(starts[:3]) and spoken * 2 >= sum(map(bool, starts)) and spoken > 0


def read_whatsapp(text: TextIO) -> Iterator[Item]:
    """Yield the messages of a chat that WhatsApp exported, with their speakers and times."""
    starts = filter(None, map(_WHATSAPP_START.match, text))
    order = _whatsapp_date_order({start["date"] for start in starts})
    reader = Messages()

    def read(place: str, start: re.Match[str], body: str) -> Iterator[Item]:
        if not start["speaker"] or _WHATSAPP_NOTICE.fullmatch(body):
            yield _NOTICES
            return
        speaker = start["speaker"].strip("~\u200e\u202a\u202c\u202f ")
        said = {"role": "user", "name": speaker, "content": body}
        yield from reader.read(Record(place, said | {"time": _whatsapp_time(start, order)}, {}))

    text.seek(0)
    for line in takewhile(lambda line: not _WHATSAPP_START.match(line), text):
        yield from [Skip("lines above the first message")] if line.strip() else ()
    text.seek(0)
    for place, start, lines in _whatsapp_entries(text):
        yield from guarded(place, read, place, start, "".join(lines).strip())


def _whatsapp_entries(text: TextIO) -> Iterator[tuple[str, re.Match[str], list[str]]]:
    """Yield each message's place, its start, and its lines without that start."""
    entry = None
    for number, line in enumerate(text, 1):
        if start := _WHATSAPP_START.match(line):
            if entry:
                yield entry
            entry = f"line {number}", start, [line[start.end() :]]
        elif entry:
            entry[2].append(line)
    if entry:
        yield entry


def _whatsapp_date_order(dates: set[str]) -> str:
    """Return "dmy", "mdy" or "ymd". WhatsApp writes dates as the phone's language does."""
    numbers = {tuple(map(int, re.findall(r"\d+", date))) for date in dates}
    if any(first > 31 for first, _, _ in numbers):
        return "ymd"
    if any(second > 12 for _, second, _ in numbers):
        return "mdy"
    has_dots = any("." in date for date in dates)  # Nobody writes the month first with dots.
    if has_dots or any(first > 12 for first, _, _ in numbers):
        return "dmy"
    if all(first == second for first, second, _ in numbers):
        return "dmy"
    raise TransferError(
        f"The dates of this WhatsApp chat, such as {min(dates)}, could be day/month or month/day. "
        "Export more of the chat, or write its dates as YYYY-MM-DD."
    )


def _whatsapp_time(start: re.Match[str], order: str) -> str:
    date = dict(zip(order, map(int, re.findall(r"\d+", start["date"])), strict=True))
    hour, minute, second = [*map(int, re.findall(r"\d+", start["clock"])), 0][:3]
    if half := start["before"] or start["after"]:
        is_afternoon = half.lower().startswith(("p", "下午", "午後", "오후"))
        hour = hour % 12 + 12 * is_afternoon
    year = date["y"] + 2000 if date["y"] < 100 else date["y"]
    return datetime(year, date["m"], date["d"], hour, minute, second).isoformat()
