"""Chooses and opens the store that an argument or the settings name."""

import re
from functools import lru_cache

from user_memory.core.errors import ConfigError, InvalidInputError
from user_memory.core.paths import PathLike, expanded
from user_memory.core.settings import Settings
from user_memory.storage.base import MemoryStore
from user_memory.storage.json_store import JSONMemoryStore

_DATABASE = re.compile(r"[\w+]+://|(?:host|hostaddr|dbname|user|port|service|password)\s*=")
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


def open_store(place: MemoryStore | PathLike | None, settings: Settings) -> MemoryStore:
    """Return the store at a folder or a database address, or else the one in the settings."""
    if isinstance(place, MemoryStore):
        return place
    if place == "":  # An unset shell variable must not mean the default store.
        raise InvalidInputError("The store's place is empty. Name a folder, or leave it out.")
    if isinstance(place, str) and _DATABASE.match(place):
        return _open_database(place, settings)
    if place is not None:
        return _files(expanded(place), None)
    address = database_address(settings)
    if address:
        return _open_database(address, settings)
    folders = (settings.memory_storage_dir, settings.conversation_history_dir)
    return _files(*map(expanded, folders))


def database_address(settings: Settings) -> str | None:
    """Return the address of the database that the settings name, or None for files."""
    postgres, redis = settings.memory_store_postgres_dsn, settings.memory_store_redis_url
    if postgres and redis:
        raise ConfigError(
            "MEMORY_STORE_POSTGRES_DSN and MEMORY_STORE_REDIS_URL are both set. Keep one."
        )
    return postgres or redis


def _open_database(address: str, settings: Settings) -> MemoryStore:
    if address.startswith(_REDIS_SCHEMES) or address == settings.memory_store_redis_url:
        return _redis(address)
    size = settings.memory_store_postgres_pool_size
    return _postgres(address, size, settings.memory_store_postgres_max_overflow)


# Objects that work on one place share a store, and so its parsed files or its connections.
_files = lru_cache(16)(JSONMemoryStore)


@lru_cache(16)
def _postgres(dsn: str, pool_size: int, max_overflow: int) -> MemoryStore:
    from user_memory.storage.postgres import PostgresMemoryStore

    return PostgresMemoryStore(dsn, pool_size=pool_size, max_overflow=max_overflow)


@lru_cache(16)
def _redis(url: str) -> MemoryStore:
    from user_memory.storage.redis import RedisMemoryStore

    return RedisMemoryStore(url)
