"""ChatGPT's export: each conversation is a tree, of which one branch was kept."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from user_memory.core.records import Json, digest
from user_memory.imports.formats.lines import read_text
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Note,
    Provenance,
    Skip,
    branch,
    first_of,
    guarded,
    message,
    stamp,
    text_of,
)
from user_memory.imports.json_stream import Record

# A citation is dropped whole. A name that links to a card is dressed the same way, and stays.
_MARKED = re.compile(
    '\ue200(?:entity\ue202\\["[^"]*", ?"(?P<name>[^"]*)")?[^\ue200\ue201]*\ue201|[\ue200-\ue20f]'
)
_ASKS_TO_FORGET = re.compile(r"\s*(?:please )?forget\b", re.IGNORECASE)


class ChatGPT(JSONFormat):
    """Messages, and as memories the custom instructions and what the `bio` tool saved."""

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
        yield from [Skip("messages on abandoned branches")] * (len(said) - len(kept))
        session = first_of(conversation, "conversation_id", "id") or digest(*kept[:1])
        at = conversation.get("create_time")
        for node_id in kept:
            if isinstance(said[node_id], dict):
                at = said[node_id].get("create_time") or at
            place = f"{record.place}, message {node_id}"
            yield from guarded(place, _read_node, place, said[node_id], session, node_id, at)


def _kept_branch(conversation: Json, said: Json) -> list[str]:
    """The current branch, else the one that was written to last."""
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
    if text != raw_text:
        yield Provenance(raw_text=raw_text)
    yield message(said["author"]["role"], text, session, said.get("id") or node_id, at)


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
