"""Locking, reading and replacing files, naming them after users, and finding their copies."""

import json
import os
import re
import sys
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from user_memory.core.errors import DamagedStoreError, LimitError, StorageError
from user_memory.core.limits import MAX_FILE_BYTES
from user_memory.core.paths import make_private_folder
from user_memory.core.records import digest
from user_memory.core.text import folded

LOCK_TIMEOUT_SECONDS = 120
BUFFER_BYTES = 1 << 18  # A file comes in many small chunks, and a system call for each is slow.
KEPT = ".damaged-"  # This goes into the name of a copy of damaged data.
_RENAME_PAUSES_SECONDS = (0.01, 0.05, 0.2, 0.5, 1, 2)


@contextmanager
def disk_errors(doing: str, folder: Path) -> Iterator[None]:
    """Turn an `OSError` into a `StorageError` that starts with "Cannot `doing`" and the path."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot {doing} {error.filename2 or error.filename or folder}: "
            f"{error.strerror or error}. Check the path, its permissions and the free space."
        ) from None


@contextmanager
def locked(folder: Path, name: str, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[bool]:
    """Take a named lock, and yield whether it was had in time. It ends with its process."""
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


def _lock_if_free(folder: Path, name: str) -> AbstractContextManager[bool] | None:
    """Take the same lock as `locked`, if its file exists and nobody holds it. Else return None.

    This spares most writes filelock, whose import is a tenth of the time of the command `add`.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    @contextmanager
    def holding(descriptor: int) -> Iterator[bool]:
        try:
            yield True
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough after a fork.
            os.close(descriptor)

    with suppress(OSError), ExitStack() as unless_locked:
        flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(f"{folder}/.locks/{digest(name)}", flags)
        unless_locked.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        unless_locked.pop_all()
        return holding(descriptor)
    return None


@contextmanager
def write_lock(folder: Path, user_id: str, suffix: str) -> Iterator[Path]:
    """Lock the user's file with this suffix against other writers, and yield its path."""
    # Ids that differ only in case share a lock, so that they cannot both take one file name.
    name = folded_name(user_id) + suffix
    with _lock_if_free(folder, name) or locked(folder, name) as held:
        if not held:
            raise StorageError(f"Another process keeps {folder} locked. Try again when it ends.")
        with disk_errors("write in", folder):
            path = file_to_write(folder, user_id, suffix)
            for left in names_in(folder / ".tmp"):
                if left.startswith(digest(path.name)):  # A writer that was killed left this file.
                    (folder / ".tmp" / left).unlink()
        yield path


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace a file durably. A crash at any moment leaves either the old file or the new one."""
    with disk_errors("write", path):
        write_then_rename(path, path.parent / ".tmp", chunks, durable=True)
        sync_folder(path.parent)


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a file outside the store, so that it is never seen half written."""
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with path.open("wb") as stream:
            stream.writelines(chunks)
    else:
        write_then_rename(path, path.resolve().parent, chunks, durable=True)


def write_then_rename(path: Path, scratch: Path, chunks: Iterable[bytes], *, durable: bool) -> None:
    """Write a private temporary file in the folder `scratch`, and rename it to `path`."""
    make_private_folder(scratch)
    temporary = scratch / f"{digest(path.name)}-{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb", BUFFER_BYTES, opener=private_opener) as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _rename(temporary, path.resolve() if path.is_symlink() else path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _rename(source: Path, target: Path) -> None:
    """Rename with retries, since Windows refuses for as long as a reader has the target open."""
    for pause in _RENAME_PAUSES_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def keep_aside(path: Path, data: bytes) -> Path:
    """Save a file's damaged data beside it, where `erase` can reach it, and return the path."""
    copy = path.with_name(f"{path.name}{KEPT}{datetime.now():%Y%m%d-%H%M%S-%f}")
    replace_file(copy, [data])
    return copy


def private_opener(path: str, flags: int) -> int:
    """Open a file for `open`, creating it so that only its owner can read it."""
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    """Make the latest renames and removals in a folder durable."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def clock_after_write(path: Path) -> int:
    """Return a time of the file system's own clock, in nanoseconds, after `replace_file`.

    Whatever changes the file from now on gives it at least this ctime.
    """
    scratch = path.parent / ".tmp"
    with suppress(OSError):
        scratch.stat()  # Linux gives its finest times only to what was looked at since it changed.
        os.utime(scratch)
        return scratch.stat().st_ctime_ns
    return 0


def check_size(size: int, path: Path) -> None:
    """Refuse a file that is, or would become, larger than the limit."""
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"{path} would be or is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
            "Make room with `user-memory erase --archived`, or move records out by hand."
        )


def read_file(path: Path) -> bytes | None:
    """Return a file's bytes, or None if it does not exist."""
    with disk_errors("read", path):
        try:
            check_size(path.stat().st_size, path)
            return path.read_bytes()
        except FileNotFoundError:
            return None


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and raise `ValueError` if it has a key twice."""
    # The decoder would keep the last of two, and the next save would lose the other.
    if len(found := dict(pairs)) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} stands twice in one object")
    return found


def parse_json(data: bytes, path: Path) -> Any:
    """Parse a store's file, or raise a `DamagedStoreError` that says where the fault is."""
    # orjson is several times faster, but it rounds long numbers and overlooks a repeated key.
    # Neither has happened if it would write the same bytes again, as it does for our own files.
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        document = orjson.loads(data)
        if orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE) == data:
            return document
    try:
        return json.loads(data, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        if error.doc.startswith("<<<<<<< ", error.pos):
            raise damaged(path, f"line {error.lineno}: git's marks of a conflict") from None
        raise damaged(path, f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def damaged(path: Path, fault: str) -> DamagedStoreError:
    """Return the error to raise for a damaged file."""
    return DamagedStoreError(
        f"{path} is damaged ({fault}). It is untouched. "
        "Fix it by hand, or run `user-memory doctor --repair` for that user."
    )


_MAX_STEM_BYTES = 160
_UNSAFE = re.compile(r'[/\\:*?"<>|%~]|^\.')
_MARK = re.compile(r"~[0-9a-f]{20}$")


def folded_name(name: str) -> str:
    """Return a form of a name that is the same for all names that some disk takes for one."""
    return unicodedata.normalize("NFD", name.upper().casefold())


def user_file(folder: Path, user_id: str, suffix: str) -> Path:
    """Return the path of `<user_id><suffix>`, with unsafe characters escaped.

    A digest is added if the name would be too long, or would clash with another user's.
    """
    plain, marked = _names(folder, user_id, suffix)
    if marked.exists():
        return marked
    unescaped = user_id + suffix  # Other programs name the file this way.
    may_be_unescaped = not set(user_id) & set("/\\%") and not _MARK.search(user_id)
    if plain.exists():
        tells_case_apart = not _in_other_case(plain).exists()
        return plain if tells_case_apart or _is_listed(plain) else marked
    if unescaped != plain.name and may_be_unescaped and unescaped in names_in(folder):
        return folder / unescaped
    return plain


def file_to_write(folder: Path, user_id: str, suffix: str) -> Path:
    """Return `user_file`, making sure that a new name differs from others by more than case.

    The caller must hold the lock that all such names share.
    """
    path = user_file(folder, user_id, suffix)
    if path.exists():
        return path
    folded = folded_name(path.name)
    # This marker shows that another process has taken the name since we listed the folder.
    used = folder / ".locks" / f"{digest(folded)}.named"
    doubtful = used.exists() or folded in _recent_listing(folder).folded
    if doubtful and folded in map(folded_name, names_in(folder)):
        return _names(folder, user_id, suffix)[1]
    used.touch(mode=0o600)
    return path


@lru_cache(256)
def _names(folder: Path, user_id: str, suffix: str) -> tuple[Path, Path]:
    """Return the two paths that a user's file may have: without a digest, and with one."""
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", user_id)
    if len(stem.encode()) > _MAX_STEM_BYTES:
        cut = folder / f"{stem[:30]}~~{digest(user_id)}{suffix}"
        return cut, cut
    return folder / f"{stem}{suffix}", folder / f"{stem}~{digest(user_id)}{suffix}"


@lru_cache(256)
def _in_other_case(path: Path) -> Path:
    return path.with_name(path.name.swapcase())


class _Listing(NamedTuple):
    names: set[str]
    folded: set[str]


def _recent_listing(folder: Path) -> _Listing:
    """List a folder at most once a second, or a job over all users would take quadratic time."""
    return _listing(folder, int(time.monotonic()))


@lru_cache(4)
def _listing(folder: Path, _second: int) -> _Listing:
    names = names_in(folder)
    return _Listing(set(names), set(map(folded_name, names)))


def _is_listed(path: Path) -> bool:
    return path.name in _recent_listing(path.parent).names or path.name in names_in(path.parent)


def owner_of(path: Path, stem: str) -> str | None:
    """Return the id of the user who owns a file, given its name without the suffix."""
    bare = _MARK.sub("", stem)
    if not bare.endswith("~"):
        return unquote(bare)
    with path.open("rb") as file:  # The name is cut short, but the file says whose it is.
        owner = re.search(rb'"user_id":\s*("(?:[^"\\]|\\.)*")', file.read(8192))
    return json.loads(owner[1]) if owner else None


def users_in(folder: Path, suffix: str) -> Iterator[str]:
    """Yield the id of each user who has a file with that suffix in the folder."""
    for name in names_in(folder):
        stem = name.removesuffix(suffix)
        owner = owner_of(folder / name, stem) if stem and stem != name else None
        if owner:
            yield owner


def names_in(folder: Path) -> list[str]:
    """Return the names in a folder, or none if the folder does not exist."""
    try:
        return os.listdir(folder)  # noqa: PTH208 (a Path for each of many users is slow)
    except FileNotFoundError:
        return []


# What sync tools add to a file's name. A person's own "(backup before cleanup)" is none of them.
_CONFLICT_MARKS = (
    r"\.sync-conflict-\d{8}-\d{6}(?:-\w+)?",  # Syncthing
    r"_conflict-\d{8}-\d{6}",  # ownCloud
    r" \(SFConflict [^()]+\)",  # Seafile
    # Dropbox and Nextcloud write "conflicted copy", in the user's language, beside a device's name.
    r" \((?=.*(?i:conflicted copy|kopie (?:von|mit)|copie en|copia (?:en|in)|cópia em|副本|コピー))"
    r"(?=.*(?i:conflic|confli[tk]|konflikt|冲突|衝突|競合))(?:[^()]|\([^()]*\))*\)",
    r" \(\d\d?\)",  # Google Drive
    r" \d\d?",  # iCloud
)
_CONFLICT_COPY = re.compile(
    rf"(.+_(?:memory|history)|[0-9a-f]{{20}})(?:{'|'.join(_CONFLICT_MARKS)})+(\.jsonl?)", re.DOTALL
)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_OWN_ENDING = re.compile(r"_(?:memory|history)(?![^\W_])|_state$")


def copied_name(name: str) -> str | None:
    """If `name` is that of a sync tool's conflict copy, return the name of the original."""
    found = _CONFLICT_COPY.fullmatch(name)
    return found[1] + found[2] if found else None


def conflict_copies(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the original's name and the copy's path for each conflict copy in a folder."""
    for name in sorted(names_in(folder)):
        original = copied_name(name)
        if original:
            yield original, folder / name


def other_copies(path: Path) -> list[Path]:
    """Return the files that are named after this one: conflict copies, and backups like `.bak`."""
    stem, found = path.stem, []
    for name in sorted(names_in(path.parent)):
        rest = name.removeprefix(stem)
        if rest == name or rest in (".json", ".jsonl") or rest[:1].isalnum():
            continue
        # Another user's id may start like this file's name.
        of_another_user = _OWN_ENDING.search(rest)
        if not of_another_user and path.with_name(name).is_file():
            found.append(path.with_name(name))
    return found


def kept_copies(path: Path) -> list[Path]:
    """Return the copies that `keep_aside` has made of this file's damaged data."""
    pattern = re.compile(rf"{re.escape(path.name + KEPT)}[\d-]+")
    return [path.with_name(name) for name in names_in(path.parent) if pattern.fullmatch(name)]


def mentions(data: bytes, texts: Sequence[str]) -> bool:
    """Tell whether JSON, even if broken or escaped, holds the start of any of the texts."""
    escaped = data.decode(errors="replace")
    haystack = folded(_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), escaped))
    return any(start in haystack for start in {folded(text[:24]) for text in texts} - {"", '"'})
