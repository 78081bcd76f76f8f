"""Converts a ledger to and from the JSON document in `<user_id>_memory.json`."""

import json
from collections.abc import Callable, Iterable
from math import isqrt
from operator import is_
from typing import Any, NamedTuple

from user_memory.core.errors import DamagedStoreError
from user_memory.core.ledger import PROCESSED, SUMMARISED, Ledger
from user_memory.core.records import Json, Message, short_id
from user_memory.core.stamps import stamps_from_log
from user_memory.core.times import now, parse_recorded_time
from user_memory.storage.codec import (
    FORMAT_VERSION,
    PLAIN_FIELDS,
    RECORD_LISTS,
    check_version,
    decode,
    dumps,
)
from user_memory.storage.layouts import LAYOUTS, Layout

BOOKKEEPING = "bookkeeping"
_SMALLEST_BLOCK = 16
_UNKNOWN_TIME = "1970-01-02T00:00:00+00:00"


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


_VALUES = {"kept_apart": _is_texts, "erasures": _is_texts, "edited": _is_text, "learned": _is_text}


def to_document(ledger: Ledger, **stand_ins: str | None) -> Json:
    """Return a ledger as a document. Its records are still objects, which `codec.dumps` writes.

    `stand_ins` take the places of lists of the bookkeeping, or of both "notes" and "details".
    """
    layout, details = LAYOUTS[ledger.layout], {}
    payload = stand_ins.pop("notes", None)
    if payload is None:
        payload = layout.write(ledger.memories.values(), ledger.unreadable)
        details = layout.details(ledger.memories.values())
        details |= {each.id: each.details for each in ledger.unreadable if each.details}
    ours = {name: getattr(ledger, name) for name in (*RECORD_LISTS, *PLAIN_FIELDS)}
    bookkeeping = {"details": details, **ours, **stand_ins}
    return {
        "user_id": ledger.user_id,
        "type": ledger.layout,
        "mode": ledger.mode,
        "format_version": FORMAT_VERSION,
        "updated_at": now(),
        layout.payload_key: payload,
        **ledger.extra,
        BOOKKEEPING: {name: value for name, value in bookkeeping.items() if value},
    }


def _refuse(problem: str) -> None:
    raise ValueError(problem)


def from_document(user_id: str, document: Any, on_fault: Callable[[str], None] = _refuse) -> Ledger:
    """Build a ledger from a parsed document.

    A part with the wrong shape raises `ValueError`. If `on_fault` is given, it gets the problem
    instead, and the ledger is built without that part.
    """

    def part(source: Json, name: str, kind: type, *, required: bool = False) -> Any:
        value = source.pop(name, None if required else kind())
        if isinstance(value, kind):
            return value
        on_fault(f'"{name}" is missing or is not {"a list" if kind is list else "an object"}')
        return kind()

    extra = dict(part({"the top level": document}, "the top level", dict))
    kind = extra.pop("type", None)
    if not isinstance(kind, str) or kind not in LAYOUTS:
        kind = next((n for n, shape in LAYOUTS.items() if shape.payload_key in extra), "notes")
    layout = LAYOUTS[kind]
    payload = part(extra, layout.payload_key, layout.container, required=True)
    ledger = Ledger(user_id, kind, str(extra.pop("mode", None) or kind), extra=extra)

    ours = dict(part(extra, BOOKKEEPING, dict))
    for name, plain in PLAIN_FIELDS.items():
        setattr(ledger, name, part(ours, name, plain))
    marks = (ledger.progress.get(name, 0) for name in (PROCESSED, SUMMARISED))
    if not all(isinstance(mark, int) for mark in marks):
        on_fault('"progress" has a value of the wrong type')
        ledger.progress = {k: v for k, v in ledger.progress.items() if not isinstance(v, str)}
    if not _is_texts(ledger.spent_origins):
        on_fault('"spent_origins" has a value of the wrong type')
        ledger.spent_origins = [each for each in ledger.spent_origins if isinstance(each, str)]
    for name, fits in _VALUES.items():
        sound = {key: value for key, value in getattr(ledger, name).items() if fits(value)}
        if len(sound) < len(getattr(ledger, name)):
            on_fault(f'"{name}" has a value of the wrong type')
            setattr(ledger, name, sound)
    for name, record_kind in RECORD_LISTS.items():
        for number, raw in enumerate(part(ours, name, list), 1):
            try:
                getattr(ledger, name).append(decode(record_kind, raw))
            except (TypeError, ValueError) as error:
                on_fault(f'entry {number} of "{name}" is not valid ({error})')

    try:
        saved_at = parse_recorded_time(extra.pop("updated_at", ""))
    except ValueError:
        saved_at = _UNKNOWN_TIME
    details = part(ours, "details", dict)
    ledger.memories, ledger.unreadable = layout.read(payload, details, saved_at)
    extra.pop("user_id", None)
    if extra.pop("format_version", None) == 1:
        ledger.edited = stamps_from_log(ledger)
    extra.update(ours)  # Keep any keys that a person added to the bookkeeping.
    return ledger


def vanished(ledger: Ledger) -> set[str]:
    """Return the ids of memories that were removed by hand: once known, now not even archived."""
    known = {entry.memory.id for entry in ledger.archive}
    known.update(memory_id for change in ledger.changes for memory_id in change.written)
    retired = {
        entry.memory.id
        for entry in ledger.archive
        if entry.successor != entry.memory.id and not entry.restored_by
    }
    present = ledger.memories.keys() | {record.id for record in ledger.unreadable}
    return known - retired - present


def ledger_to_json(ledger: Ledger) -> bytes:
    """Return a ledger as JSON bytes in the shape of a memory file, for a store of your own."""
    return dumps(to_document(ledger))


def ledger_from_json(data: bytes | str) -> Ledger:
    """Read what `ledger_to_json` wrote. Damage or a later format raises `StorageError`."""
    try:
        document = json.loads(data)
        check_version(document.get("format_version"), "A stored ledger")
        return from_document(document["user_id"], document)
    except (AttributeError, KeyError, ValueError) as error:
        raise DamagedStoreError(f"A stored ledger is damaged ({error}). Restore it.") from None


def message_to_json(message: Message) -> bytes:
    """Return a message as JSON bytes, in the shape of a line of a history file."""
    return dumps(message)


def message_from_json(data: bytes | str) -> Message:
    """Read what `message_to_json` wrote. Damage raises `StorageError`."""
    try:
        return decode(Message, json.loads(data))
    except (TypeError, ValueError) as error:
        raise DamagedStoreError(f"A stored message is damaged ({error}). Restore it.") from None


class _Block(NamedTuple):
    """Some neighbouring records of a list, as they stand in the file."""

    records: list[Any]
    entries: bytes
    details: bytes  # These are the entries that notes have in the bookkeeping's "details".


class _EncodedList:
    """Encodes one list of the file in blocks, and reuses each block whose records are still there.

    Records never change, so one that is the same object has the same bytes. Equality would not do,
    since equal values such as 1 and true are written differently.
    """

    def __init__(self, layout: Layout | None = None) -> None:
        self._layout = layout
        self._reusable: dict[int, _Block] = {}  # by the identity of the first record

    def blocks(self, records: list[Any]) -> list[_Block]:
        """Return the blocks that hold the records, in order."""
        blocks: list[_Block] = []
        start, size = 0, max(_SMALLEST_BLOCK, isqrt(len(records)))
        while start < len(records):
            block = self._reusable.get(id(records[start]))
            if block is None or not _starts_with(records, start, block.records):
                end = start + 1
                while end < min(len(records), start + size):
                    if id(records[end]) in self._reusable:
                        break
                    end += 1
                block = self._encoded(records[start:end])
            blocks.append(block)
            start += len(block.records)
        # A short block is encoded again with whatever follows it, or each add would leave one.
        self._reusable = {id(b.records[0]): b for b in blocks if 2 * len(b.records) >= size}
        return blocks

    def _encoded(self, records: list[Any]) -> _Block:
        if self._layout is None:
            return _Block(records, _entries(records, depth=2), b"")
        notes, details = self._layout.write(records), self._layout.details(records)
        return _Block(records, _entries(notes, depth=1), _entries(details, depth=2))


def _entries(container: list[Any] | Json, depth: int) -> bytes:
    """Return the entries of a list or an object that is nested so deep, each after a comma."""
    if not container:
        return b""
    inside = dumps(container, indent=True)[1 : -len("\n]\n")]
    return b"," + inside.replace(b"\n", b"\n" + b"  " * depth)


def _enclosed(entries: Iterable[bytes], brackets: bytes, depth: int) -> list[bytes]:
    """Return the chunks of a list or an object with these `_entries`, or none if it is empty."""
    chunks = list(filter(None, entries))
    if chunks:
        chunks[0] = brackets[:1] + chunks[0][1:]
        chunks.append(b"\n" + b"  " * depth + brackets[1:])
    return chunks


def _starts_with(records: list[Any], start: int, block: list[Any]) -> bool:
    there = records[start : start + len(block)]
    return len(there) == len(block) and all(map(is_, there, block))


class MemoryFileEncoder:
    """Encodes one user's memory file, reusing the bytes of the records that it encoded before.

    Joined, its chunks equal `dumps(to_document(ledger), indent=True)`.
    """

    def __init__(self) -> None:
        self._notes = _EncodedList(LAYOUTS["notes"])
        self._bookkeeping = {name: _EncodedList() for name in RECORD_LISTS}

    def encode(self, ledger: Ledger) -> list[bytes]:
        """Return the file's bytes in chunks."""
        # A random mark stands for each long part, and is replaced once the rest is encoded.
        marked: dict[str, list[bytes]] = {}

        def mark_for(chunks: list[bytes]) -> str | None:
            if not chunks:
                return None
            marked[mark := short_id()] = chunks
            return mark

        parts = {}
        is_list = ledger.layout == "notes" and not ledger.unreadable
        if notes := self._notes.blocks(list(ledger.memories.values()) if is_list else []):
            parts["notes"] = mark_for(_enclosed((each.entries for each in notes), b"[]", depth=1))
            parts["details"] = mark_for(_enclosed((each.details for each in notes), b"{}", depth=2))
        for name, encoded in self._bookkeeping.items():
            blocks = encoded.blocks(getattr(ledger, name))
            parts[name] = mark_for(_enclosed((each.entries for each in blocks), b"[]", depth=2))
        rest = dumps(to_document(ledger, **parts), indent=True)
        pieces: list[bytes] = []
        for mark, chunks in marked.items():
            head, _, rest = rest.partition(f'"{mark}"'.encode())
            pieces += (head, *chunks)
        return [*pieces, rest]
