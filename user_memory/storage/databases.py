"""What the PostgreSQL and Redis stores share: a ledger as rows, and locks that expire.

A ledger is stored as a head and one row for each record, so that a write sends only what changed. A
lease is a lock that lapses unless it is renewed, for servers that cannot see its holder die.
"""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from user_memory.core.errors import StorageError
from user_memory.core.ledger import Ledger, Unreadable
from user_memory.core.records import Json, Memory
from user_memory.storage.codec import PLAIN_FIELDS, RECORD_LISTS, decode

RowKey = tuple[str, str]  # A row is named by its record's kind and id.
Positions = dict[RowKey, float]

_HEAD = ("layout", "mode", "extra", *PLAIN_FIELDS)


class LoadedLedger(NamedTuple):
    """A ledger as it was at one revision, with the position of each of its rows."""

    revision: object
    ledger: Ledger
    positions: Positions


class RowChanges(NamedTuple):
    """The rows to write and to remove in order to store a changed ledger."""

    positions: Positions
    written: dict[RowKey, Any]
    removed: list[RowKey]


def head_of(ledger: Ledger) -> Json:
    """Return the fields of a ledger that are not stored as rows."""
    head = {name: getattr(ledger, name) for name in _HEAD}
    return head | {"unreadable": list(map(list, ledger.unreadable))}


def from_rows(
    user_id: str, revision: object, head: Json, rows: Iterable[tuple[str, float, Json]]
) -> LoadedLedger:
    """Build a ledger from its head and its (kind, position, record) rows, sorted by position."""
    unreadable = [Unreadable(i, tuple(place), *rest) for i, place, *rest in head["unreadable"]]
    fields = {name: head[name] for name in _HEAD if name in head}
    ledger, positions = Ledger(user_id, unreadable=unreadable, **fields), {}
    for kind, position, record in rows:
        if kind == "memory":
            ledger.memories[record["id"]] = decode(Memory, record)
        else:
            getattr(ledger, kind).append(decode(RECORD_LISTS[kind], record))
        positions[kind, record.get("archive_id") or record["id"]] = position
    return LoadedLedger(revision, ledger, positions)


def row_changes(loaded: LoadedLedger, ledger: Ledger) -> RowChanges:
    """Work out which rows differ between the ledger that was loaded and the changed one."""
    before, after = _rows(loaded.ledger), _rows(ledger)
    positions: Positions = {}
    for kind in ("memory", *RECORD_LISTS):
        positions |= _positions([key for key in after if key[0] == kind], loaded.positions)
    written = {
        key: record
        for key, record in after.items()
        if positions[key] != loaded.positions.get(key)
        or (record is not before[key] and record != before[key])
    }
    return RowChanges(positions, written, [key for key in before if key not in after])


def _rows(ledger: Ledger) -> dict[RowKey, Any]:
    rows: dict[RowKey, Any] = {("memory", m.id): m for m in ledger.memories.values()}
    for kind in RECORD_LISTS:
        rows |= {(kind, getattr(r, "archive_id", None) or r.id): r for r in getattr(ledger, kind)}
    return rows


def _positions(keys: list[RowKey], before: Positions) -> Positions:
    """Give the rows rising positions. Old rows keep theirs, so an insertion rewrites no other."""
    following, upper = {}, float("inf")
    for key in reversed(keys):
        following[key], upper = upper, before.get(key, upper)
    positions, last = {}, 0.0
    for key in keys:
        if before.get(key, last) <= last:
            step = (following[key] - last) / 1024
            positions[key] = last + (min(step, 1) if step > 1e-7 else 1)
        last = positions.setdefault(key, before.get(key, last))
    return positions


LEASE_SECONDS = 10.0

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1


def keep_trying(attempt: Callable[[], bool], seconds: float) -> bool:
    """Call `attempt` until it succeeds or the time is up, and tell whether it succeeded."""
    deadline, pause = time.monotonic() + seconds, _SHORTEST_PAUSE
    while not attempt():
        if time.monotonic() >= deadline:
            return False
        time.sleep(random.uniform(0, pause))
        pause = min(pause * 2, _LONGEST_PAUSE)
    return True


@contextmanager
def kept_alive(
    renew: Callable[[], object], release: Callable[[], object], lease_seconds: float
) -> Iterator[None]:
    """Renew a lease for as long as the block runs, and then release it."""
    done = threading.Event()

    def renew_until_done() -> None:
        while not done.wait(lease_seconds / 4):
            with suppress(StorageError):  # The next renewal may still be in time.
                renew()

    threading.Thread(target=renew_until_done, name="user-memory-lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with suppress(StorageError):  # The lease will lapse by itself.
            release()
