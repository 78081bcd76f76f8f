"""Where a user's files are, and how they are locked and replaced."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from user_memory.config import make_private_folder
from user_memory.errors import DamagedStoreError, LimitError, StorageError
from user_memory.limits import MAX_FILE_BYTES
from user_memory.records import digest
from user_memory.storage.base import Cache

LOCK_TIMEOUT_SECONDS = 120
_MAX_STEM_BYTES = 160
_UNSAFE = re.compile(r'[/\\:*?"<>|%~]|^\.')


def _folded(name: str) -> str:
    """Equal for names that a case-insensitive or normalising disk takes for one."""
    return unicodedata.normalize("NFD", name.upper().casefold())


def user_file(folder: Path, user_id: str, suffix: str) -> Path:
    """`<user_id><suffix>`, escaped; marked with a digest if that is too long or another's."""
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", user_id)
    if len(stem.encode()) > _MAX_STEM_BYTES:
        return folder / f"{stem[:30]}~~{digest(user_id)}{suffix}"
    plain, marked = folder / f"{stem}{suffix}", folder / f"{stem}~{digest(user_id)}{suffix}"
    if marked.exists():
        return marked
    if plain.exists() and not (folder / plain.name.swapcase()).exists():
        return plain  # the disk tells case apart, so no listing is needed
    names = set(_names(folder))
    if not set(user_id) & set("/\\%~") and user_id + suffix in names:
        return folder / (user_id + suffix)  # other programs do not escape
    taken = plain.name not in names and _folded(plain.name) in set(map(_folded, names))
    return marked if taken else plain


def users_in(folder: Path, suffix: str) -> Iterator[str]:
    for name in _names(folder):
        stem = name.removesuffix(suffix)
        if stem == name or not stem:
            continue
        if "~~" not in stem:
            yield unquote(stem.partition("~")[0])
            continue
        with (folder / name).open("rb") as file:  # the name is cut, but the file says whose it is
            if owner := re.search(rb'"user_id":\s*("(?:[^"\\]|\\.)*")', file.read(8192)):
                yield json.loads(owner[1])


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (a Path for each of many users is slow)
    except FileNotFoundError:
        return []


@contextmanager
def disk_errors(doing: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot {doing} {error.filename2 or error.filename or folder}: "
            f"{error.strerror or error}. Check the path, its permissions and the free space."
        ) from None


@contextmanager
def locked(folder: Path, name: str, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[bool]:
    """Whether the lock was had in time. The system releases it when its holder dies."""
    from filelock import FileLock, Timeout

    with disk_errors("write in", folder):
        make_private_folder(folder / ".locks")
        lock = FileLock(folder / ".locks" / digest(name), mode=0o600)
        with suppress(Timeout):
            lock.acquire(timeout, poll_interval=0.005)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def write_lock(folder: Path, user_id: str, suffix: str) -> Iterator[Path]:
    """Gives the user's file, to be changed by the caller alone."""
    # Ids that differ only in case share a lock, so that they cannot both take one file name.
    with locked(folder, _folded(user_id) + suffix) as held:
        if not held:
            raise StorageError(f"Another process keeps {folder} locked. Try again when it ends.")
        with disk_errors("write in", folder):
            path = user_file(folder, user_id, suffix)
            for name in _names(folder / ".tmp"):
                if name.startswith(digest(path.name)):  # left by a writer that was killed
                    (folder / ".tmp" / name).unlink()
        yield path


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Durably, and so that a crash at any moment leaves the old file or the new one."""
    with disk_errors("write", path):
        _write_then_rename(path, path.parent / ".tmp", chunks, durable=True)
        sync_folder(path.parent)


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Like `replace_file`, for a file outside the store."""
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        with path.open("wb") as stream:
            stream.writelines(chunks)
    else:
        _write_then_rename(path, path.resolve().parent, chunks, durable=True)


def _write_then_rename(
    path: Path, scratch: Path, chunks: Iterable[bytes], *, durable: bool
) -> None:
    make_private_folder(scratch)
    temporary = scratch / f"{digest(path.name)}-{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=private_opener) as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path.resolve())
    finally:
        temporary.unlink(missing_ok=True)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_size(size: int, path: Path) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"{path} would be or is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
            "Make room with `user-memory erase --archived`, or move records out by hand."
        )


def read_file(path: Path) -> bytes | None:
    with disk_errors("read", path):
        try:
            check_size(path.stat().st_size, path)
            return path.read_bytes()
        except FileNotFoundError:
            return None


def parse_json(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise damaged(path, f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def damaged(path: Path, fault: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"{path} is damaged ({fault}). It is untouched. "
        "Fix it by hand, or run `user-memory doctor --repair` for that user."
    )


class FolderCache(Cache):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        with suppress(OSError):
            return sorted(name for name in _names(self.folder) if not name.endswith(".tmp"))
        return []

    def get(self, name: str) -> bytes | None:
        with suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def put(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            _write_then_rename(self.folder / name, self.folder, [data], durable=False)

    def delete(self, name: str) -> None:
        with disk_errors("remove", self.folder):
            (self.folder / name).unlink(missing_ok=True)

    def drop_unfinished(self) -> None:
        for name in _names(self.folder):
            if name.endswith(".tmp"):
                self.delete(name)
