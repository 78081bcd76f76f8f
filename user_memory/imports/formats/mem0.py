"""Dumps of mem0's memories, and other plain lists of notes."""

import logging
from collections.abc import Iterator

from user_memory.core.records import Json
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Note,
    Provenance,
    clean,
    expiry,
    first_of,
    label,
    scope_of,
    snake_keys,
    stamp,
)
from user_memory.imports.json_stream import Record
from user_memory.modes import Details

logger = logging.getLogger(__name__)


class Mem0(JSONFormat):
    """A note for each item that has a `memory`, a `text` or a `content`."""

    name = "mem0"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return isinstance(first_of(snake_keys(value), "memory", "text", "content"), str)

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
            confidence=item.get("confidence"),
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
