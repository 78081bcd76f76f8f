"""Packed files: the ZIPs of chat exports, and the transcripts that Codex has compressed."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from user_memory.core.errors import LimitError, TransferError

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_RATIO = 500  # applies past 64 MiB; real exports are near 10

_CONVERSATIONS = re.compile(r"(?:^|/)conversations(-\d+)?\.json$", re.IGNORECASE)
_MEMORIES = re.compile(r"(?:^|/)memories(/[^./][^/]*)?\.json$", re.IGNORECASE)
# Other methods than these expand without a bound, whatever size is declared.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# Small, since a few bytes of zstd can stand for 128 KiB.
_ZSTD_CHUNK = 1 << 10


def holds_memories(member: zipfile.ZipInfo) -> bool:
    """Whether it has what Claude remembers, as opposed to conversations."""
    return bool(_MEMORIES.search(member.filename))


@contextmanager
def chat_export(file: IO[bytes]) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    """A ZIP and its members to read, conversations first; none if one of them cannot be read."""
    try:
        archive = zipfile.ZipFile(file)
        members = sorted(archive.infolist(), key=lambda m: (holds_memories(m), m.filename))
        members = [m for m in members if _CONVERSATIONS.search(m.filename) or holds_memories(m)]
        if any(member.header_offset < 0 for member in members):
            raise zipfile.BadZipFile("a part of it is missing")
        # zipfile reads no further than the declared sizes.
        _check_size(sum(m.file_size for m in members), sum(m.compress_size for m in members))
        is_readable = all(m.compress_type in _METHODS and not m.flag_bits & 1 for m in members)
        yield archive, members if is_readable else []
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise TransferError(f"The ZIP is damaged ({error}). Download it again.") from None


@contextmanager
def decompressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The content of a zstd file, in a temporary one."""
    import zstandard

    stream = zstandard.ZstdDecompressor().decompressobj()
    with tempfile.TemporaryFile() as plain:
        try:
            while chunk := file.read(_ZSTD_CHUNK):
                plain.write(stream.decompress(chunk))
                _check_size(plain.tell(), file.tell())
            if not stream.eof or stream.unused_data:
                raise zstandard.ZstdError("it does not end where it should")
        except zstandard.ZstdError as error:
            raise TransferError(f"It cannot be unpacked ({error}). Try `zstd -d`.") from None
        plain.seek(0)
        yield plain


def _check_size(size: int, packed: int) -> None:
    if size > min(MAX_UNPACKED_BYTES, max(64 * 2**20, MAX_RATIO * packed)):
        raise LimitError(
            f"The file expands to {size >> 20:,} MiB; the limit is {MAX_UNPACKED_BYTES >> 20:,} "
            f"MiB, and {MAX_RATIO} times its size. If you trust it, unpack it first."
        )
