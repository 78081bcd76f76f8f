"""Choosing a store from the arguments and the settings."""

import os
from functools import lru_cache
from pathlib import Path

from user_memory.config import Config, expanded
from user_memory.storage.base import MemoryStore
from user_memory.storage.json_store import JSONMemoryStore

Folder = str | os.PathLike[str]


def open_store(store: MemoryStore | None = None, store_path: Folder | None = None) -> MemoryStore:
    """The given store, else the given folder, else PostgreSQL if set, else the set folders."""
    if store:
        return store
    if store_path:
        return _files(expanded(store_path), None)
    if dsn := Config.MEMORY_STORE_POSTGRES_DSN:
        return _database(dsn)
    folders = (Config.MEMORY_STORAGE_DIR, Config.CONVERSATION_HISTORY_DIR)
    return _files(*(Path(folder).absolute() for folder in folders))


# Objects that work on one place share a store, and so its parsed files or its connections.
_files = lru_cache(16)(JSONMemoryStore)


@lru_cache(16)
def _database(dsn: str) -> MemoryStore:
    from user_memory.storage.postgres import PostgresMemoryStore

    return PostgresMemoryStore(dsn)
