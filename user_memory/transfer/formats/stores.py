"""Memory files and history files, and our own export, which holds both."""

from collections.abc import Iterator
from dataclasses import replace

from user_memory.conversations.history import new_message
from user_memory.records import Json, Message
from user_memory.storage.codec import check_version, decode
from user_memory.storage.document import from_document
from user_memory.storage.history_file import turn_messages
from user_memory.storage.layouts import LAYOUTS
from user_memory.transfer.items import (
    Item,
    JSONFormat,
    Skip,
    clean,
    message,
)
from user_memory.transfer.json_stream import Record

EXPORT_MARK = "user-memory-export"


def _ledger(document: Json) -> Iterator[Item]:
    check_version(document.get("format_version"), "The file")
    ledger = from_document(str(document.get("user_id")), document)
    yield from (Skip(bad.problem, f"record {bad.id}") for bad in ledger.unreadable)
    yield ledger


class Original(JSONFormat):
    """`<user_id>_memory.json` or `<user_id>_history.json`."""

    name = "original"

    def recognises(self, value: Json, envelope: Json) -> bool:
        payloads = (isinstance(value.get(x.payload_key), x.container) for x in LAYOUTS.values())
        return (value is envelope and any(payloads)) or "user_message" in value

    def read(self, record: Record) -> Iterator[Item]:
        if record.value is record.envelope:
            yield from _ledger(record.value)
            return
        for said in turn_messages(record.value):
            yield from message(
                said.role, clean(said.content), said.session_id, said.id, said.timestamp
            )


class Export(JSONFormat):
    name = "user-memory"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return envelope.get("format") == EXPORT_MARK

    def read(self, record: Record) -> Iterator[Item]:
        said = decode(Message, record.value)
        if said.erased:
            yield said.tombstone()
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
        yield replace(checked, seq=said.seq, archived_at=said.archived_at)

    def finish(self, envelope: Json) -> Iterator[Item]:
        return _ledger(envelope["memory_file"])
