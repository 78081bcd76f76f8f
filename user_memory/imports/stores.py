"""Readers for what memory stores save: our own files and export, mem0's and the MCP server's."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from user_memory.core.ledger import PROCESSED, Ledger
from user_memory.core.limits import MAX_FILE_BYTES, checked_json, checked_label
from user_memory.core.records import Archived, Json, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.history import new_message
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Note,
    Provenance,
    Skip,
    clean,
    confidence,
    expiry,
    first_of,
    guarded,
    label,
    message,
    scope_of,
    snake_keys,
    stamp,
)
from user_memory.imports.json_stream import Record
from user_memory.modes import Details
from user_memory.storage.codec import check_version, decode, encode
from user_memory.storage.document import from_document
from user_memory.storage.history_file import turn_messages
from user_memory.storage.layouts import LAYOUTS
from user_memory.storage.state import state_from_document

logger = logging.getLogger(__name__)

EXPORT_MARK = "user-memory-export"

_MAX_ITEM_CHARS = 64_000_000
_CONTENT = {"notes": str, "json_cards": object, "advanced_json_cards": dict}
# A record with a text and one of these keys is a message of some chat, and not the user's note.
_SPEAKER_KEYS = {"from", "from_id", "sender", "sender_name", "speaker", "user_profile", "ts"}


def _ledger(document: Json) -> Iterator[Item]:
    """Yield the ledger in a memory file. It may have been anywhere, so every limit is checked."""
    check_version(document.get("format_version"), "The file")
    given = from_document(clean(str(document.get("user_id"))), document)
    yield from (Skip(bad.problem, f"record {bad.id}") for bad in given.unreadable)
    _check_bookkeeping(given)
    memories: dict[str, Memory] = {}
    archive: list[Archived] = []

    def keep(memory: Memory, entry: Archived | None) -> list[Item]:
        _check_memory(memory, entry, given.layout)
        if entry:
            archive.append(entry)
        else:
            memories[memory.id] = memory
        return []

    for memory in given.memories.values():
        yield from guarded(f"record {memory.id}", keep, memory, None)
    for number, entry in enumerate(given.archive, 1):
        yield from guarded(f"archive entry {number}", keep, entry.memory, entry)
    yield Provenance(given.user_id)
    yield replace(given, memories=memories, archive=archive)


def _check_memory(memory: Memory, entry: Archived | None, layout: str) -> None:
    for value in encode(memory).values():
        checked_json(value, "It")
    labels = [memory.id, memory.session_id or "-", memory.project or "-", memory.agent or "-"]
    stamps = [memory.created_at, memory.updated_at]
    if entry:
        labels += [entry.archive_id, entry.successor or "-", entry.restored_by or "-"]
        stamps.append(entry.ended_at)
        checked_json(entry.reason + "", "Its reason")
    for name in labels:
        checked_label(name, "An id in it")
    for at in stamps:
        instant(at)
    key_fits = len(memory.key) == LAYOUTS[layout].key_parts
    if not (key_fits and isinstance(memory.content, _CONTENT[layout])):
        raise TypeError


def _check_bookkeeping(ledger: Ledger) -> None:
    texts = [*ledger.spent_origins, *(i for group in ledger.kept_apart.values() for i in group)]
    texts += [text for r in ledger.reviews for text in (r.id, r.older, r.newer, r.keep, r.reason)]
    texts += [text for s in ledger.summaries for text in (s.id, s.session_id, s.content)]
    numbers = [ledger.progress.get(PROCESSED, 0), *(s.last_seq for s in ledger.summaries)]
    checked_json(["".join(texts), sum(numbers), *ledger.kept_apart], "It", MAX_FILE_BYTES)
    checked_json(ledger.extra | ledger.progress, "It", MAX_FILE_BYTES)


class Original(JSONFormat):
    """Reads a `<user_id>_memory.json` or a `<user_id>_history.json`."""

    name = "original"

    def recognises(self, value: Json, envelope: Json) -> bool:
        payloads = (isinstance(value.get(x.payload_key), x.container) for x in LAYOUTS.values())
        return any(payloads) or "user_message" in value

    def read(self, record: Record) -> Iterator[Item]:
        if not {"user_message", "assistant_message"} & record.value.keys():
            yield from _ledger(record.value)
            return
        owner = record.value.get("user_id") or record.envelope.get("user_id")
        for said in turn_messages(record.value):
            yield Provenance(label(owner))
            yield message(said.role, clean(said.content), said.session_id, said.id, said.timestamp)


def long_message(role: str, text: str, session_id: str, metadata: Json, **details: Any) -> Message:
    """Do as `new_message`, but allow metadata as large as a photo in an item of the Agents SDK."""
    stand_in = {"": None} if metadata else None  # With metadata, a message needs no text.
    checked = new_message(role, text, session_id, metadata=stand_in, **details)
    return replace(checked, metadata=checked_json(metadata, "The item", _MAX_ITEM_CHARS))


class Export(JSONFormat):
    """Reads our JSON export: a memory file, saved states, and messages with their tombstones."""

    name = "user-memory"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return envelope.get("format") == EXPORT_MARK

    def read(self, record: Record) -> Iterator[Item]:
        said = decode(Message, record.value)
        if said.erased:
            yield replace(said, erased=checked_label(said.erased, "Its mark")).tombstone()
            return
        checked = long_message(
            said.role,
            said.content,
            said.session_id,
            said.metadata,
            name=said.name,
            at=said.timestamp,
            message_id=said.id,
        )
        struck = checked_label(said.struck, "Its mark") if said.struck else None
        checked = replace(checked, seq=said.seq, archived_at=said.archived_at, struck=struck)
        yield Scope.of(said).place(checked)

    def finish(self, envelope: Json) -> Iterator[Item]:
        yield from _ledger(envelope["memory_file"])
        owner = label(envelope["memory_file"].get("user_id"))
        for number, document in enumerate(envelope.get("states", ()), 1):
            yield from guarded(f"state {number}", _state, document, owner)


def _state(document: Json, owner: str | None) -> list[Item]:
    return [Provenance(owner), state_from_document(document)]


class Mem0(JSONFormat):
    """Reads mem0's dumps, and other lists of objects with a `memory`, `text` or `content`."""

    name = "mem0"

    def recognises(self, value: Json, envelope: Json) -> bool:
        item = snake_keys(value)
        has_speaker = _SPEAKER_KEYS & item.keys() or isinstance(item.get("author"), dict)
        names = ["memory"] if has_speaker else ["memory", "text", "content"]
        return isinstance(first_of(item, *names), str)

    def read(self, record: Record) -> Iterator[Item]:
        item = snake_keys(record.value)
        text = clean(first_of(item, "memory", "text", "content"))
        metadata = dict(item.get("metadata") or {})
        for theirs, ours in (("agent_id", "agent_id"), ("actor_id", "speaker")):
            if item.get(theirs):
                metadata[ours] = item[theirs]
        details = Details(
            at=stamp(first_of(item, "said_at", "updated_at", "created_at")),
            expires=expiry(first_of(item, "expiration_date", "expires_at")),
            confidence=confidence(item.get("confidence")),
            pinned=item.get("pinned"),
            metadata=metadata,
        )
        yield Provenance(label(item.get("user_id")))
        yield Note(
            record.place,
            text,
            label(item.get("id")) or "",
            label(first_of(item, "session_id", "run_id")),
            first_of(item, "tags", "categories"),
            details,
            label(item.get("replaced_by")),
            scope_of(item),
        )

    def finish(self, envelope: Json) -> Iterator[Item]:
        if envelope.get("next"):
            logger.warning("This is a partial dump: it names a next page. Import the others too.")
        return iter(())


class MCPMemory(JSONFormat):
    """Reads the graph of the MCP memory server. Each observation and relation becomes a note."""

    name = "mcp-memory"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return value.get("type") in ("entity", "relation")

    def read(self, record: Record) -> Iterator[Item]:
        item = record.value
        if item["type"] == "relation":
            text = " ".join(_words(item[part]) for part in ("from", "relationType", "to"))
            yield Note(record.place, text)
        elif item["type"] == "entity":
            name, kind = _words(item["name"]), label(item.get("entityType"))
            facts = item.get("observations") or [kind]
            for fact in [facts] if isinstance(facts, str) else facts:
                # Facts about different entities must never be consolidated with each other.
                yield Note(
                    record.place, f"{name}: {clean(fact)}", details={"metadata": {"entity": name}}
                )
        else:
            yield Skip("lines that are neither entity nor relation")


def _words(name: str) -> str:
    return clean(name).replace("_", " ")
