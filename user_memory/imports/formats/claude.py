"""Claude.ai's export."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from user_memory.core.records import Json, digest
from user_memory.core.scope import Scope
from user_memory.imports.formats.markdown import read_prose
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Note,
    Skip,
    branch,
    guarded,
    message,
    stamp,
    text_of,
)
from user_memory.imports.json_stream import Record
from user_memory.modes import Details

_MEMORY_KEYS = {"conversations_memory", "project_memories"}


class Claude(JSONFormat):
    """Conversations, and what Claude remembers of the user and of each of their projects."""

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
    # One from before there were branches follows the message above it.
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
        yield Skip("messages on abandoned branches")
        return
    text = text_of(said.get("content")) or text_of(said.get("text"))
    message_id = said.get("uuid") or digest(session, number)
    yield message(said["sender"], text, session, message_id, said.get("created_at") or at)
