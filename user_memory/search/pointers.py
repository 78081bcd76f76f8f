"""Notes in a user's cache of the outside backends that hold their vectors, for `erase`."""

import json
import logging
from collections.abc import Iterator

from user_memory.records import digest
from user_memory.search.blobs import pack, unpack
from user_memory.search.vectors import VectorBackend
from user_memory.storage.base import Cache

log = logging.getLogger(__name__)

_PREFIX = "backend."


def leave(cache: Cache, backend: VectorBackend) -> None:
    if pointer := backend.pointer():
        cache.put(_PREFIX + digest(json.dumps(pointer)), pack({}, pointer))


def follow(cache: Cache, known: VectorBackend) -> Iterator[VectorBackend]:
    for name in cache.names():
        content = unpack(cache.get(name)) if name.startswith(_PREFIX) else None
        if content and content[1] != known.pointer():
            log.warning("Vectors remain in %s.", content[1])
    yield from ()
