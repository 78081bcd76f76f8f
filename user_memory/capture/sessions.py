"""What the hooks keep about each conversation of a coding agent.

These files hold paths and digests, never what was said. They are in the state folder and not in the
store, so that they outlive the erasure of a user and keep a transcript from being read again.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from user_memory.core.records import digest
from user_memory.core.scope import Scope, state_folder
from user_memory.storage.files import write_then_rename

_KEPT_SECONDS = 30 * 24 * 3600


class Bookmark(NamedTuple):
    """How far a transcript was read: its size then, and the origin of its last message."""

    transcript: str = ""
    size: int = 0
    last_message: str = ""


@dataclass
class Session:
    """One transcript of a host, for one user of one store.

    Attributes:
        folder: Where the conversation began.
        project: The project's name, noted while its folder is there. A host may remove a worktree
            as soon as the conversation ends.
        given: Digests of the memories and excerpts that the model has been given.
        is_withheld: Whether the host now runs with MEMORY_CAPTURE=off.
    """

    key: str
    transcript: str = ""
    folder: str = ""
    project: str | None = None
    former_projects: list[str] = field(default_factory=list)
    agent: str | None = None
    given: list[str] = field(default_factory=list)
    is_withheld: bool = False

    @property
    def owner(self) -> str:
        """The digest of its store and its user."""
        return self.key.partition("-")[0]

    @property
    def scope(self) -> Scope:
        """The scope in which the conversation began."""
        return Scope(self.project, self.agent, tuple(self.former_projects))

    def save(self) -> None:
        """Write its file. The bookmark has its own, since other processes write that."""
        _write(_path(self.key, "session"), asdict(self))

    def bookmark(self) -> Bookmark:
        """Return how far its transcript was read."""
        return _bookmark_in(_path(self.key, "bookmark"))

    def set_bookmark(self, size: int, last_message: str) -> None:
        """Note that the transcript was read up to this size and this message."""
        _write(_path(self.key, "bookmark"), Bookmark(self.transcript, size, last_message))

    def size(self) -> int:
        """Return the transcript's size in bytes, or 0 if it is not a plain file."""
        with suppress(OSError, ValueError):
            path = Path(self.transcript)
            return path.stat().st_size if path.is_file() else 0
        return 0

    def is_unread(self) -> bool:
        """Tell whether the transcript has changed since it was last read."""
        return self.size() not in (0, self.bookmark().size)


class Sessions:
    """The sessions of one user of one store."""

    def __init__(self, store_location: str, user_id: str) -> None:
        self._owner = digest(store_location, user_id)
        # This file exists from before an import until what was imported has been learned from.
        self.unlearned = _path(self._owner, "unlearned")

    def get(self, session_id: str, transcript: str = "") -> Session:
        """Return the session as it was saved, or a new one.

        A second transcript under the same id, as a subagent of Codex has, is a session of its own.
        """
        session = self._saved_or_new(digest(session_id))
        if transcript and session.transcript not in ("", transcript):
            session = self._saved_or_new(digest(session_id, transcript))
        session.transcript = transcript or session.transcript
        return session

    def _saved_or_new(self, name: str) -> Session:
        key = f"{self._owner}-{name}"
        return _session_in(_path(key, "session")) or Session(key)

    def unread(self) -> Iterator[Session]:
        """Yield the sessions that have something new in their transcripts."""
        return unread_sessions(self._owner)


def unread_sessions(owner: str = "") -> Iterator[Session]:
    """Yield the sessions with something new, of every store and user unless `owner` is given."""
    paths = (state_folder() / "sessions").glob(f"{owner}*.session")
    return (session for session in map(_session_in, paths) if session and session.is_unread())


def drop_old_sessions() -> None:
    """Remove the files of old sessions. A bookmark stays while its transcript can be resumed."""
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
    return os.path.isfile(_bookmark_in(bookmark_path).transcript)  # noqa: PTH113, it may be ""


def _path(key: str, kind: str) -> Path:
    return state_folder() / "sessions" / f"{key}.{kind}"


def _session_in(path: Path) -> Session | None:
    with suppress(OSError, ValueError, TypeError):
        saved = json.loads(path.read_bytes())
        return Session(**{f.name: saved[f.name] for f in fields(Session) if f.name in saved})
    return None


def _bookmark_in(path: Path) -> Bookmark:
    with suppress(OSError, ValueError, TypeError):
        return Bookmark(*json.loads(path.read_bytes()))
    return Bookmark()


def _write(path: Path, value: Any) -> None:
    write_then_rename(path, path.parent, [json.dumps(value).encode()], durable=False)
