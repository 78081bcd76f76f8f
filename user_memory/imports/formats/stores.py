"""Memory files and history files, and our own export, which holds both."""

from collections.abc import Iterator
from dataclasses import replace

from user_memory.core.ledger import PROCESSED, Ledger
from user_memory.core.limits import MAX_FILE_BYTES, checked_json, checked_label
from user_memory.core.records import Archived, Json, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.history import new_message
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Provenance,
    Skip,
    clean,
    guarded,
    label,
    message,
)
from user_memory.imports.json_stream import Record
from user_memory.storage.codec import check_version, decode, encode
from user_memory.storage.document import from_document
from user_memory.storage.history_file import turn_messages
from user_memory.storage.layouts import LAYOUTS
from user_memory.storage.state import state_from_document

EXPORT_MARK = "user-memory-export"

_CONTENT = {"notes": str, "json_cards": object, "advanced_json_cards": dict}


def _ledger(document: Json) -> Iterator[Item]:
    """A store trusts its own file. This one may have been anywhere, so it is held to the limits."""
    check_version(document.get("format_version"), "The file")
    given = from_document(clean(str(document.get("user_id"))), document)
    yield from (Skip(bad.problem, f"record {bad.id}") for bad in given.unreadable)
    _check_bookkeeping(given)
    memories: dict[str, Memory] = {}
    archive: list[Archived] = []

    def keep(memory: Memory, entry: Archived | None) -> list[Item]:
        _check_version(memory, entry, given.layout)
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


def _check_version(memory: Memory, entry: Archived | None, layout: str) -> None:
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
    for stamp in stamps:
        instant(stamp)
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
    """`<user_id>_memory.json` or `<user_id>_history.json`."""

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


class Export(JSONFormat):
    """Our own JSON export: a memory file, saved states, and messages with their tombstones."""

    name = "user-memory"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return envelope.get("format") == EXPORT_MARK

    def read(self, record: Record) -> Iterator[Item]:
        said = decode(Message, record.value)
        if said.erased:
            yield replace(said, erased=checked_label(said.erased, "Its mark")).tombstone()
            return
        checked = new_message(
            said.role,
            said.content,
            said.session_id,
            name=said.name,
            at=said.timestamp,
            metadata=said.metadata,
            message_id=said.id,
        )
        yield Scope.of(said).place(replace(checked, seq=said.seq, archived_at=said.archived_at))

    def finish(self, envelope: Json) -> Iterator[Item]:
        yield from _ledger(envelope["memory_file"])
        owner = label(envelope["memory_file"].get("user_id"))
        for number, document in enumerate(envelope.get("states", ()), 1):
            yield from guarded(f"state {number}", _state, document, owner)


def _state(document: Json, owner: str | None) -> list[Item]:
    return [Provenance(owner), state_from_document(document)]
