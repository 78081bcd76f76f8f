"""The default store: readable JSON files in a folder, one set for each user."""

import io
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from user_memory.core.edit import forget
from user_memory.core.errors import DamagedStoreError, LimitError, StorageError
from user_memory.core.ledger import PROCESSED, Ledger
from user_memory.core.paths import expanded, make_private_folder
from user_memory.core.records import Message, digest
from user_memory.storage import files, history_file
from user_memory.storage.base import OPEN_USERS, Cache, MemoryStore
from user_memory.storage.codec import FORMAT_VERSION, check_version, dumps
from user_memory.storage.document import MemoryFileEncoder, from_document, vanished
from user_memory.storage.files import (
    copied_name,
    disk_errors,
    kept_copies,
    mentions,
    names_in,
    other_copies,
    user_file,
    users_in,
    write_then_rename,
)
from user_memory.storage.history_file import HistoryFile
from user_memory.storage.state import State, StateChange, state_from_document, state_to_document

SUFFIX = "_memory.json"
_LONGEST_TICK_SECONDS = 2  # FAT has the coarsest file times.


_STATE_SUFFIX = "_state"
# No disk confuses two ids of this form. Other ids get a digest, so no lookup needs a listing.
_PLAIN_ID = re.compile(r"[a-z0-9][a-z0-9_.@+-]{0,99}")
_KEY = re.compile(r"[0-9a-f]{20}")
_OWN_FILE = re.compile(_KEY.pattern + r"\.json")


def read_document(user_id: str, document: object, path: Path) -> Ledger:
    """Build the ledger of a parsed memory file, naming `path` in any error."""
    if isinstance(document, dict):
        check_version(document.get("format_version"), path)
    try:
        ledger = from_document(user_id, document)
    except ValueError as error:
        raise files.damaged(path, str(error)) from None
    removed_by_hand = vanished(ledger)
    if removed_by_hand:
        forget(ledger, removed_by_hand)
    return ledger


def copies_beside(store: MemoryStore, user_id: str) -> list[Path]:
    """Return the conflict copies and backups beside the user's files, if the store has files."""
    if not isinstance(store, JSONMemoryStore):
        return []
    with files.disk_errors("list", store.path):
        memories = user_file(store.path, user_id, SUFFIX)
        history = user_file(store.history_path, user_id, history_file.SUFFIX)
        return other_copies(memories) + other_copies(history)


class FolderCache(Cache):
    """Keeps each blob as a file in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        with suppress(OSError):
            return sorted(name for name in names_in(self.folder) if not name.endswith(".tmp"))
        return []

    def get(self, name: str) -> bytes | None:
        with suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def put(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            write_then_rename(self.folder / name, self.folder, [data], durable=False)

    def delete(self, name: str) -> None:
        with disk_errors("remove", self.folder):
            (self.folder / name).unlink(missing_ok=True)

    def drop_unfinished(self) -> None:
        """Remove the temporary files that a killed writer left."""
        for name in names_in(self.folder):
            if name.endswith(".tmp"):
                self.delete(name)


def users_with_state(root: Path) -> Iterator[str]:
    """Yield the id of each user who has a state file in the store."""
    for name in names_in(root):
        stem = name.removesuffix(_STATE_SUFFIX)
        if stem == name or not (root / name).is_dir():
            continue
        for file in filter(_OWN_FILE.fullmatch, names_in(root / name)):
            with suppress(FileNotFoundError, LookupError, TypeError, ValueError):
                plain = _PLAIN_ID.fullmatch(stem)
                yield stem if plain else json.loads((root / name / file).read_bytes())["user_id"]
                break


def parse_state_file(data: bytes, path: Path) -> State:
    """Read a state file. Damage or a later format raises a `StorageError` that names `path`."""
    try:
        document = json.loads(data)
        if isinstance(document, dict):
            check_version(document.get("format_version"), path)
        return state_from_document(document)
    except (ValueError, RecursionError) as error:
        raise DamagedStoreError(
            f"{path} is damaged ({error}). It is untouched. Fix it by hand, or remove it."
        ) from None


def state_file_bytes(user_id: str, state: State) -> bytes:
    """Return the content of the file that holds this state."""
    head = {"user_id": user_id, "format_version": FORMAT_VERSION}
    return dumps(head | state_to_document(state), indent=True)


class StateFolder:
    """One user's saved states, with a file for each in the folder `<user_id>_state`.

    Readers take no lock, since a file is always replaced whole.
    """

    def __init__(self, root: Path, user_id: str) -> None:
        self._root, self._user_id = root, user_id
        stem = user_id
        if not _PLAIN_ID.fullmatch(stem):
            stem = f"{re.sub('[^A-Za-z0-9]', '_', user_id[:30])}~{digest(user_id)}"
        self.path = root / f"{stem}{_STATE_SUFFIX}"
        self._scratch = self.path / ".tmp"

    def _names(self) -> list[str]:
        with files.disk_errors("list", self.path):
            return sorted(names_in(self.path))

    def _keys(self) -> list[str]:
        return [name.removesuffix(".json") for name in self._names() if _OWN_FILE.fullmatch(name)]

    def read(self, key: str) -> State | None:
        """Return the state under that key, or None."""
        path = self.path / f"{key}.json"
        data = files.read_file(path)
        return None if data is None else replace(parse_state_file(data, path), key=key)

    def read_all(self) -> list[State]:
        """Return every state, sorted by key."""
        return [state for state in map(self.read, self._keys()) if state]

    def faults(self) -> list[str]:
        """Describe each state file that cannot be read."""
        found = []
        for key in self._keys():
            try:
                self.read(key)
            except DamagedStoreError as error:
                found.append(str(error))
        return found

    def strays(self) -> list[Path]:
        """Return the copies of state files that sync tools and editors have left."""
        copies = (name for name in self._names() if _KEY.match(name))
        return [self.path / name for name in copies if not _OWN_FILE.fullmatch(name)]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with files.locked(self._root, self.path.name) as held:
            if not held:
                raise StorageError(f"Another process keeps {self.path} locked. Try again later.")
            with files.disk_errors("write in", self.path):
                for name in names_in(self._scratch):  # A writer that was killed left these.
                    (self._scratch / name).unlink()
                yield

    def change(self, key: str, change: StateChange) -> State | None:
        """Change one state, as `MemoryStore.change_state` describes."""
        with self._locked():
            state = change(self.read(key))
            if state is None:
                return None
            if state.removed == "erased":
                for stray in self.strays():
                    if stray.name.startswith(key):
                        stray.unlink()
            if not self.path.exists():
                make_private_folder(self.path)
                files.sync_folder(self._root)
            files.replace_file(self.path / f"{key}.json", [state_file_bytes(self._user_id, state)])
            return state

    def scrub(self, doomed: Callable[[bytes], bool]) -> list[Path]:
        """Remove unfinished saves and the `doomed` stray copies, and return those copies."""
        if not self.path.exists():
            return []
        with self._locked():
            copies = [stray for stray in self.strays() if doomed(stray.read_bytes())]
            for copy in copies:
                copy.unlink()
            return copies

    def destroy(self) -> None:
        """Remove all our files, and the folder unless a person keeps something else in it."""
        if not self.path.exists():
            return
        with self._locked():
            for name in filter(_KEY.match, self._names()):
                (self.path / name).unlink()
            files.sync_folder(self.path)
            for folder in (self._scratch, self.path):
                with suppress(OSError):
                    folder.rmdir()


@dataclass
class _ParsedFile:
    """The bytes of a memory file, in chunks, and the ledger that they hold."""

    chunks: list[bytes]
    ledger: Ledger
    clock: int = 0  # The file system's clock has reached this time, in nanoseconds.
    _settled_as: tuple[int, ...] | None = None

    def is_current(self, path: Path) -> bool:
        """Tell whether the file still has these bytes.

        An edit within one tick of the clock leaves a file's times as they were. So the bytes are
        compared until the file has been found unchanged after the tick of its last change.
        """
        with suppress(OSError), path.open("rb", buffering=0) as unbuffered:
            status = os.fstat(unbuffered.fileno())
            signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if signature == self._settled_as:
                return True
            clock = max(self.clock, time.time_ns() - _LONGEST_TICK_SECONDS * 10**9)
            is_settled = clock > max(status.st_mtime_ns, status.st_ctime_ns)
            file = io.BufferedReader(unbuffered, files.BUFFER_BYTES)
            if all(file.read(len(chunk)) == chunk for chunk in self.chunks) and not file.read(1):
                # On Windows, ctime is the time of creation, and a program can set mtime back.
                self._settled_as = signature if is_settled and os.name == "posix" else None
                return True
        return False


class JSONMemoryStore(MemoryStore):
    """Keeps every user's files in the folder `path`, and histories in `history_path` if given."""

    def __init__(
        self, path: str | os.PathLike[str], history_path: str | os.PathLike[str] | None = None
    ) -> None:
        self.path = expanded(path)
        self.history_path = expanded(history_path or path)
        # Each recent user has a list with at most one entry, which threads replace whole.
        self._seen: Callable[[str], list[_ParsedFile]] = lru_cache(OPEN_USERS)(lambda _: [])
        self._encoder: Callable[[str], MemoryFileEncoder] = lru_cache(OPEN_USERS)(
            lambda _: MemoryFileEncoder()
        )

    @property
    def location(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.is_dir() or self.history_path.is_dir()

    def owns(self, path: Path) -> bool:
        """Tell whether a file at this path would be read as one of a user's files."""
        inside = path.resolve().parent in (self.path.resolve(), self.history_path.resolve())
        return inside and path.name.endswith(
            (SUFFIX, history_file.SUFFIX, history_file.ORIGINAL_SUFFIX)
        )

    def users(self) -> list[str]:
        with files.disk_errors("list", self.path):
            found = {*users_in(self.path, SUFFIX), *users_with_state(self.path)}
            for suffix in (history_file.SUFFIX, history_file.ORIGINAL_SUFFIX):
                found.update(users_in(self.history_path, suffix))
        return sorted(found)

    def read(self, user_id: str) -> Ledger | None:
        with files.disk_errors("read", self.path):
            path = user_file(self.path, user_id, SUFFIX)
        seen = self._seen(user_id)
        for parsed in seen[:]:
            if parsed.is_current(path):
                return parsed.ledger
        if (data := files.read_file(path)) is None:
            return None
        ledger = read_document(user_id, files.parse_json(data, path), path)
        seen[:] = [_ParsedFile([data], ledger)]
        return ledger

    @contextmanager
    def transaction(self, blank: Ledger) -> Iterator[Ledger]:
        with files.write_lock(self.path, blank.user_id, SUFFIX) as path:
            before = self.read(blank.user_id) or blank
            yield (ledger := before.copy())
            if ledger != before:
                chunks = self._encoder(blank.user_id).encode(ledger)
                files.check_size(sum(map(len, chunks)), path)
                files.replace_file(path, chunks)
                clock = files.clock_after_write(path)
                self._seen(blank.user_id)[:] = [_ParsedFile(chunks, ledger, clock)]

    def history_file(self, user_id: str) -> HistoryFile:
        return HistoryFile(self.history_path, user_id)

    def append_messages(self, user_id: str, messages: Sequence[Message]) -> list[Message]:
        def processed() -> int:
            # A bad memory file must not cost the new message.
            with suppress(DamagedStoreError, LimitError):
                ledger = self.read(user_id)
                return int(ledger.progress.get(PROCESSED, 0)) if ledger else 0
            return 0

        return self.history_file(user_id).append(messages, processed) if messages else []

    def messages(self, user_id: str, after: int = 0) -> Iterator[Message]:
        return self.history_file(user_id).read(after)

    def messages_at(self, user_id: str, seqs: Iterable[int]) -> list[Message]:
        return list(self.history_file(user_id).read_at(seqs))

    def messages_with(self, user_id: str, field: str, value: str) -> list[Message]:
        found = self.history_file(user_id).read_holding(value)
        return [message for message in found if getattr(message, field) == value]

    def last_seq(self, user_id: str) -> int:
        return self.history_file(user_id).last_seq()

    def replace_messages(self, user_id: str, replacements: Sequence[Message]) -> None:
        if replacements:
            self.history_file(user_id).replace(replacements)

    def history_fingerprint(self, user_id: str, last_seq: int) -> str:
        return self.history_file(user_id).fingerprint(last_seq)

    def read_state(self, user_id: str, key: str) -> State | None:
        return StateFolder(self.path, user_id).read(key)

    def states(self, user_id: str) -> list[State]:
        return StateFolder(self.path, user_id).read_all()

    def change_state(self, user_id: str, key: str, change: StateChange) -> State | None:
        return StateFolder(self.path, user_id).change(key, change)

    def cache(self, user_id: str) -> FolderCache:
        return FolderCache(self.path / ".index" / digest(user_id))

    def claim(self, user_id: str, job: str, *, wait: bool) -> AbstractContextManager[bool]:
        return files.locked(self.path, f"{job}/{user_id}", timeout=-1 if wait else 0)

    def destroy(self, user_id: str) -> None:
        if not self.exists():
            return
        StateFolder(self.path, user_id).destroy()
        with (
            files.write_lock(self.path, user_id, SUFFIX) as path,
            files.write_lock(self.history_path, user_id, history_file.SUFFIX),
            files.disk_errors("remove", self.path),
        ):
            own = [self.history_file(user_id).counter, *self._files(user_id)]
            # The memory file goes last, so that an interrupted erase is seen and can be repeated.
            if (index := self.cache(user_id).folder).exists():
                shutil.rmtree(index, ignore_errors=True)
            copies = [copy for file in own for copy in kept_copies(file)]
            copies += [copy for copy in copies_beside(self, user_id) if copied_name(copy.name)]
            for each in (*copies, *own):
                each.resolve().unlink(missing_ok=True)
                each.unlink(missing_ok=True)
            files.sync_folder(path.parent)
            files.sync_folder(self.history_path)

    def _files(self, user_id: str) -> list[Path]:
        history = self.history_file(user_id)
        return [history.original_path, history.path, user_file(self.path, user_id, SUFFIX)]

    def scrub(self, user_id: str, texts: Sequence[str]) -> list[str]:
        if not self.exists():
            return []
        with files.disk_errors("remove", self.path):
            self.cache(user_id).drop_unfinished()
            copies = [copy for file in self._files(user_id) for copy in kept_copies(file)]
            doomed = [copy for copy in copies if mentions(copy.read_bytes(), texts)]
            for copy in doomed:
                copy.unlink(missing_ok=True)
        history = self.history_file(user_id)
        if history.path.exists():
            # Taking the lock also removes what a killed rewrite left.
            with files.write_lock(self.history_path, user_id, history_file.SUFFIX):
                history.drop_original_if(lambda data: mentions(data, texts))
                lines = {x for x in history.damaged_lines().values() if mentions(x, texts)}
            if lines:
                history.drop_lines(lines)
        doomed += StateFolder(self.path, user_id).scrub(lambda data: mentions(data, texts))
        return list(map(str, doomed))

    def faults(self, user_id: str) -> list[str]:
        history = self.history_file(user_id)
        lines = [f"Line {n} of {history.path} cannot be read." for n in history.damaged_lines()]
        return lines + StateFolder(self.path, user_id).faults()
