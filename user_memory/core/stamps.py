"""Stamps, which tell a merge when each version was written or retired.

A stamp is a text, and of two stamps the one that sorts later wins. It starts with the UTC time of
the last deliberate edit. If the program has tidied the memory since, the weight and the time of the
tidying follow. So a nightly consolidation on one laptop never outranks what a person changed on the
other. A version's own times cannot serve as stamps, because they tell when the fact was said.
"""

import os
from datetime import UTC, datetime

from user_memory.core.ledger import Ledger
from user_memory.core.records import Archived, Ending, Memory, digest
from user_memory.core.times import instant

NEVER = "0"  # ranks below every event
TOUCHED, DECIDED = "1", "2"  # the weights of tidying: a touch-up, and a verdict on a memory
TIDYING = (Ending.MERGED, Ending.SUPERSEDED, Ending.EXPIRED, Ending.EVICTED)


def copy_name(location: str) -> str | None:
    """Return a name for this copy of a folder store, or None for any other kind of store.

    It comes from the folder's inode, which survives a rename and differs in a clone or a copy.
    """
    try:
        return digest(os.stat(location).st_ino)[:8]  # noqa: PTH116 (it may be a database's URL)
    except (OSError, ValueError):
        return None


def _stamp_at(time: str) -> str:
    """Return the stamp of a deliberate edit at that time."""
    try:
        moment = datetime.fromisoformat(time).astimezone(UTC)
    except (OverflowError, ValueError):  # the year 1 or 9999
        return NEVER
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def just_after(stamp: str) -> str:
    """Return a stamp that outranks the given one by the least possible."""
    return f"{stamp}+" if " " in stamp else f"{stamp} 0"


def next_stamp(previous: str, time: str, weight: str | None = None) -> str:
    """Return the stamp of an edit or, with a weight, of tidying.

    It outranks `previous` even if this machine's clock is behind.
    """
    edited, _, tidied = previous.partition(" ")
    current = _stamp_at(time)
    if weight:
        return max(f"{edited} {max(weight, tidied[:1])} {current}", just_after(previous))
    if current > edited:
        return current
    return max(f"{edited.partition('+')[0]}+{current}", f"{edited}+")


def first_stamp(memory: Memory) -> str:
    """Return the stamp of a version that has none stored, such as one that was only added."""
    return _stamp_at(max(memory.updated_at, memory.held_since or memory.updated_at, key=instant))


def stamp_of(ledger: Ledger, memory: Memory) -> str:
    """Return the stamp of a current memory."""
    return ledger.edited.get(memory.id) or first_stamp(memory)


def stamps_of(ledger: Ledger, entry: Archived) -> tuple[str, str | None]:
    """Return the stamps of an archived version's writing and, if any, of its retirement."""
    if entry.ending is Ending.SUGGESTED:  # It must not retire a fact that another copy stored.
        return NEVER, None
    if entry.written:
        return entry.written, entry.retired
    if entry.successor == entry.memory.id:
        return first_stamp(entry.memory), None
    written = first_stamp(entry.memory)
    if entry.memory.id not in ledger.memories and not entry.restored_by:
        written = ledger.edited.get(entry.memory.id, written)
    return written, next_stamp(written, entry.ended_at, DECIDED * (entry.ending in TIDYING))


def stamps_from_log(ledger: Ledger) -> dict[str, str]:
    """Return stamps by memory id for a file of format 1, in which only the log dates edits."""
    updates: dict[str, list[str]] = {}
    for entry in ledger.archive:
        if entry.ending is Ending.UPDATED and entry.successor and entry.place is not None:
            updates.setdefault(entry.change, []).append(entry.successor)
    stamps: dict[str, str] = {}
    for change in ledger.changes:
        edited = change.written if change.action == "restore" else updates.get(change.id, ())
        for memory_id in (*change.written, *change.retired) if change.undone_at else edited:
            stamp = _stamp_at(change.undone_at or change.at)
            stamps[memory_id] = max(stamp, stamps.get(memory_id, NEVER))
    last = {entry.memory.id: entry.memory for entry in ledger.archive} | ledger.memories
    return {i: stamp for i, stamp in stamps.items() if i in last and stamp > first_stamp(last[i])}
