"""Stores named numpy arrays as one blob with a checksum, and reads them back without copying."""

import json
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from user_memory.core.records import Json

Arrays = dict[str, NDArray[Any]]

# A blob starts with a checksum of the rest, and the length of its header.
_PREFIX = struct.Struct("<II")
_ALIGNMENT = 8


def _padded(data: bytes) -> bytes:
    return data + b" " * (-len(data) % _ALIGNMENT)


def pack(arrays: Arrays, facts: Json | None = None) -> bytes:
    """Return one blob that holds the arrays and a small JSON object."""
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = _padded(json.dumps([facts or {}, layout]).encode())
    body = b"".join([header, *(_padded(array.tobytes()) for array in arrays.values())])
    return _PREFIX.pack(zlib.crc32(body), len(header)) + body


def unpack(blob: bytes | None) -> tuple[Arrays, Json] | None:
    """Return what `pack` was given, or None for a blob that is missing or damaged."""
    if not blob or len(blob) <= _PREFIX.size:
        return None
    checksum, length = _PREFIX.unpack_from(blob)
    body = memoryview(blob)[_PREFIX.size :]
    if zlib.crc32(body) != checksum or not 0 < length <= len(body):
        return None
    facts, layout = json.loads(bytes(body[:length]))
    arrays, offset = {}, length
    for name, kind, shape in layout:
        array = np.frombuffer(body, kind, int(np.prod(shape)), offset)
        arrays[name] = array.reshape(shape)
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
    return arrays, facts
