"""Taking over the memories that `provider="mem0"` kept in a `.mem0` folder before format 3.

The folder is a local Qdrant database. It is read without Qdrant, so that `erase` reaches it even
where mem0 is not installed.
"""

import io
import pickle
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from user_memory.core.errors import StorageError
from user_memory.core.records import Json, Memory
from user_memory.engine import Engine
from user_memory.storage.codec import decode
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.json_store import JSONMemoryStore

# The key of mem0's metadata under which format 2 kept all of a memory but its text.
FORMER_RECORD = "user_memory"


class _Inert:
    """Stands in for every class that a pickle names, so that reading one can run no code."""

    def __setstate__(self, state: Json) -> None:
        self.fields: Json = state["__dict__"]


class _PointReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Inert


def adopt(engine: Engine, found: Iterable[tuple[str, str, Json]]) -> None:
    """Store the memories that only mem0 held. Each comes as mem0's id, its text and our record."""
    taken = []
    for mem0_id, text, fields in found:
        record, shaped = decode(Memory, fields), engine.mode.draft(text)
        memory_id = record.id or mem0_id
        key = tuple(memory_id.split(".")) if shaped.key else ()
        key = (*shaped.key[: len(shaped.key) - len(key)], *key)
        taken.append(
            replace(record, id=".".join(key) or memory_id, key=key, content=shaped.content)
        )
    if taken:
        with engine.edit("import", "taken over from mem0") as edit:
            for memory in taken:
                if memory.id not in edit.ledger.memories:
                    edit.add(memory)


def empty_mem0_folder(engine: Engine) -> None:
    """Move the user's memories from the folder into their ledger. The last user removes it."""
    store = engine.store
    on_files = isinstance(store, JSONMemoryStore)
    parent = store.location if on_files else engine.services.settings.memory_storage_dir
    folder = Path(parent, ".mem0")
    if isinstance(store, InMemoryMemoryStore) or not folder.is_dir():
        return
    try:
        left = sum(_empty(engine, file) for file in folder.glob("collection/*/storage.sqlite"))
    except (sqlite3.Error, pickle.UnpicklingError, AttributeError, KeyError, TypeError) as error:
        raise StorageError(f"Cannot read {folder} ({error}). Move it away or remove it.") from None
    if not left:
        shutil.rmtree(folder, ignore_errors=True)


def _empty(engine: Engine, database: Path) -> int:
    """Move the user's points out of one collection, and return how many points are left."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        rows = connection.execute("SELECT id, point FROM points").fetchall()
        points = {key: _PointReader(io.BytesIO(point)).load().fields for key, point in rows}
        own = {k: p for k, p in points.items() if p["payload"].get("user_id") == engine.user_id}
        payloads = ((str(point["id"]), point["payload"]) for point in own.values())
        adopt(engine, ((i, p["data"], p[FORMER_RECORD]) for i, p in payloads if FORMER_RECORD in p))
        connection.executemany("DELETE FROM points WHERE id = ?", [(key,) for key in own])
        if own or connection.execute("PRAGMA freelist_count").fetchone()[0]:
            connection.execute("VACUUM")  # A deleted row's bytes stay in the file until this.
    return len(points) - len(own)
