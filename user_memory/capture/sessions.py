"""What the hooks keep about each conversation, and the projects in which capture is off.

It holds paths and digests, never what was said, and is kept beside the store and not in it. Erasing
a user leaves nothing there, and how far a transcript was read then keeps it from being read again.
"""

import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from user_memory.config import user_config_file
from user_memory.core.records import digest
from user_memory.core.scope import Scope
from user_memory.storage.files import disk_errors, locked, read_file, write_then_rename, write_whole

_KEPT_SECONDS = 30 * 24 * 3600


def state_folder() -> Path:
    """Where the hooks keep their files."""
    return platformdirs.user_state_path("user-memory", appauthor=False)


class Bookmark(NamedTuple):
    """How far a transcript was read."""

    transcript: str = ""
    size: int = 0
    last_message: str = ""  # its origin


@dataclass
class Session:
    """One conversation of a host, for one user of one store."""

    key: str
    transcript: str = ""
    folder: str = ""  # where it began
    # Its project's names, noted while the folder is there: a worktree may go with its session.
    project: str | None = None
    former_project: str | None = None
    agent: str | None = None
    given: list[str] = field(default_factory=list)  # digests of the memories that the model has

    @property
    def scope(self) -> Scope:
        """The scope in which it began."""
        return Scope(self.project, self.agent, self.former_project)

    def save(self) -> None:
        """Only hooks write this file, and only readers of the transcript write the bookmark."""
        _write(_path(self.key, "session"), asdict(self))

    def bookmark(self) -> Bookmark:
        """How far its transcript was read."""
        return _bookmark_in(_path(self.key, "bookmark"))

    def set_bookmark(self, size: int, last_message: str) -> None:
        """Note that so many bytes, up to this message, are not to be taken again."""
        _write(_path(self.key, "bookmark"), Bookmark(self.transcript, size, last_message))

    def size(self) -> int:
        """The transcript's bytes; 0 unless it is a plain file."""
        with suppress(OSError, ValueError):
            path = Path(self.transcript)
            return path.stat().st_size if path.is_file() else 0
        return 0

    def is_unread(self) -> bool:
        """Whether the transcript has changed since it was last read."""
        return self.size() not in (0, self.bookmark().size)


class Sessions:
    """The sessions of one user of one store."""

    def __init__(self, store_location: str, user_id: str) -> None:
        self._owner = digest(store_location, user_id)
        # It exists from before an import until what was imported has been learned from.
        self.unlearned = _path(self._owner, "unlearned")

    def get(self, session_id: str) -> Session:
        """The session as it was saved, or a new one."""
        key = f"{self._owner}-{digest(session_id)}"
        return _session_in(_path(key, "session")) or Session(key)

    def unread(self) -> Iterator[Session]:
        """Those with something new in their transcripts."""
        return unread_sessions(self._owner)


def unread_sessions(owner: str = "") -> Iterator[Session]:
    """Of every store and user, unless `owner` is given."""
    paths = (state_folder() / "sessions").glob(f"{owner}*.session")
    return (session for session in map(_session_in, paths) if session and session.is_unread())


def drop_old_sessions() -> None:
    """A bookmark stays for as long as its transcript can be resumed."""
    long_ago = time.time() - _KEPT_SECONDS
    for path in (state_folder() / "sessions").glob("*-*.*"):
        with suppress(OSError):
            if path.stat().st_mtime > long_ago:
                continue
            session = _session_in(path)
            is_needed = session.is_unread() if session else _has_transcript(path)
            if not is_needed:
                path.unlink()


def _has_transcript(bookmark_path: Path) -> bool:
    return os.path.isfile(_bookmark_in(bookmark_path).transcript)  # noqa: PTH113, "" is none


def _path(key: str, kind: str) -> Path:
    return state_folder() / "sessions" / f"{key}.{kind}"


def _session_in(path: Path) -> Session | None:
    with suppress(OSError, ValueError, TypeError):
        return Session(**json.loads(path.read_bytes()))
    return None


def _bookmark_in(path: Path) -> Bookmark:
    with suppress(OSError, ValueError, TypeError):
        return Bookmark(*json.loads(path.read_bytes()))
    return Bookmark()


def _write(path: Path, value: Any) -> None:
    write_then_rename(path, path.parent, [json.dumps(value).encode()], durable=False)


def _switch_path() -> Path:
    return user_config_file().with_name("capture-off.txt")


def projects_off() -> list[str]:
    """Their names."""
    lines = (read_file(_switch_path()) or b"").decode("utf-8-sig", "replace").splitlines()
    return list(filter(None, map(str.strip, lines)))


def is_off(scope: Scope, off: Collection[str]) -> bool:
    """Whether the scope's project is among them, under either of its names."""
    return scope.project in off or scope.former_project in off


def set_capture(scope: Scope, *, on: bool) -> None:
    """Turn capture on or off for the scope's project."""
    with locked(_switch_path().parent, "capture"), disk_errors("write", _switch_path()):
        own = (scope.project, scope.former_project)
        names = [name for name in projects_off() if name not in own]
        # Under both names, so that it stays off when the repository's remote changes.
        names += [] if on else dict.fromkeys(filter(None, own))
        write_whole(_switch_path(), [f"{name}\n".encode() for name in names])
