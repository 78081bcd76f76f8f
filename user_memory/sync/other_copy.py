"""Reading the other copy of a merge: a folder, or one of a store's files. It is never written."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from user_memory.core.errors import InvalidInputError, StorageError, TransferError
from user_memory.core.ledger import OWN, Ledger, cited_keys, learned_keys
from user_memory.core.paths import PathLike, expanded
from user_memory.core.records import Message
from user_memory.learning.position import known_keys
from user_memory.storage import files
from user_memory.storage.files import names_in
from user_memory.storage.history_file import (
    ORIGINAL_SUFFIX,
    SUFFIX,
    parse_history,
    parse_original_history,
)
from user_memory.storage.json_store import JSONMemoryStore, parse_state_file, read_document
from user_memory.storage.layouts import LAYOUTS
from user_memory.storage.state import TOKEN_KEEPER, State

_MEMORIES, _HISTORIES = "memories", "conversations"  # the folders of the default settings


@dataclass
class OtherCopy:
    """What another copy holds of one user."""

    user_id: str
    ledger: Ledger | None = None
    messages: list[Message] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    learned: set[str] = field(default_factory=set)  # keys of messages


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise TransferError(f"Nothing was merged. {error}") from None


@lru_cache(4)
def _holds_histories(folder: Path, _changed_at: int) -> bool:
    """Tell whether histories lie in the folder. Listing it anew for each user would be slow."""
    return any(name.endswith((SUFFIX, ORIGINAL_SUFFIX)) for name in names_in(folder))


def _store_at(folder: Path) -> JSONMemoryStore:
    """Return the store in the folder, or in the default folders inside it or inside its `data`."""
    inner = [parent / _MEMORIES for parent in (folder, folder / "data")]
    inner = [each for each in inner if each.is_dir() or each.with_name(_HISTORIES).is_dir()]
    if inner and not JSONMemoryStore(folder).users():
        folder = inner[0]
    histories = folder.parent / _HISTORIES
    has_own = folder.is_dir() and _holds_histories(folder, folder.stat().st_mtime_ns)
    is_split = folder.name == _MEMORIES and histories.is_dir() and not has_own
    return JSONMemoryStore(folder, histories if is_split else None)


def checked_place(path: PathLike) -> Path:
    """Return the other copy's path. An unset shell variable must not mean the current folder."""
    if path == "":
        raise InvalidInputError("The path is empty. Name a folder or a file.")
    return expanded(path)


def users_at(path: Path) -> list[str]:
    """Return the users of whom the folder or the file holds something. There must be one."""
    if not path.is_dir():
        return [read_store_file(path).user_id]
    with _refusing():
        users = [user for user in _store_at(path).users() if user != TOKEN_KEEPER]
    if not users:
        raise TransferError(f"{path} holds no store. Name the folder that has its memory files.")
    return users


def read_copy(path: Path, user_id: str) -> OtherCopy:
    """Return all that is there of the user. Damage is refused, since it may hide an erasure."""
    if not path.is_dir():
        other = read_store_file(path)
        if other.user_id != user_id:
            raise TransferError(
                f"Nothing was merged. {path} is of the user {other.user_id}, not {user_id}. "
                "Merge it as that user, or import it."
            )
        return other
    with _refusing():
        store = _store_at(path)
        ledger = store.read(user_id)
        for fault in (*store.faults(user_id), *(ledger.unreadable if ledger else ())):
            raise StorageError(f"{fault} Repair the copy in {path} first.")
        learned = known_keys(store, ledger) if ledger else set()
        messages, states = list(store.messages(user_id)), store.states(user_id)
        if not (ledger or messages or states):
            raise TransferError(f"{path} holds nothing of {user_id}. Check the path and the user.")
        return OtherCopy(user_id, ledger, messages, states, learned)


def read_store_file(path: Path, name: str | None = None) -> OtherCopy:
    """Read a memory file, a history or a saved state. Errors call the file `name`."""
    shown = Path(name) if name else path
    with _refusing():
        if not path.is_file():
            raise StorageError(f"There is no file or folder {shown}. Check the path.")
        with files.disk_errors("read", path), path.open("rb") as file:
            is_history = _is_header(file.readline(8192))
        with files.disk_errors("read", path):  # only a history has no limit to its size
            data = path.read_bytes() if is_history else files.read_file(path) or b""
        if is_history:
            owner, messages = parse_history(data, shown)
            return OtherCopy(str(owner), messages=messages)
        return _from_json(data, shown)


def _is_header(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        header = json.loads(line)
        known = {"user_id", "format_version", "original_size"}
        return isinstance(header, dict) and {"user_id", "format_version"} <= header.keys() <= known
    return False


def _from_json(data: bytes, path: Path) -> OtherCopy:
    document = files.parse_json(data, path)
    owner = document.get("user_id") if isinstance(document, dict) else None
    if isinstance(owner, str) and any(x.payload_key in document for x in LAYOUTS.values()):
        ledger = read_document(owner, document, path)
        for record in ledger.unreadable:
            raise StorageError(f"{record} Fix it in {path} first.")
        learned = learned_keys(ledger) | (set() if OWN in ledger.learned else cited_keys(ledger))
        return OtherCopy(owner, ledger, learned=learned)
    if isinstance(owner, str) and "conversations" in document:
        return OtherCopy(owner, messages=parse_original_history(data, path)[1])
    if isinstance(owner, str) and {"key", "version"} <= document.keys():
        return OtherCopy(owner, states=[parse_state_file(data, path)])
    raise StorageError(f"{path} is not a file of a store. Use import for exports and other files.")
