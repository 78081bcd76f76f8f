"""Taking what is new in the sessions' transcripts into the history."""

import io
import json
import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from user_memory.capture import sessions as session_files
from user_memory.capture.sessions import Session, Sessions, is_off, projects_off, state_folder
from user_memory.core.errors import UserMemoryError
from user_memory.core.records import Message
from user_memory.core.scope import Scope
from user_memory.core.settings import Settings
from user_memory.engine import Engine
from user_memory.imports.importing import import_files
from user_memory.services import Services
from user_memory.storage.files import locked
from user_memory.storage.in_memory import InMemoryMemoryStore

logger = logging.getLogger(__name__)


def import_unread(engine: Engine, sessions: Sessions) -> None:
    """Take what is new in the sessions' transcripts into the history."""
    with _bookmarks_locked():
        for session in sessions.unread():
            size, messages = _unread_messages(session)
            kept = _to_be_kept(session, messages)
            if kept:
                sessions.unlearned.touch(0o600)
                lines = "\n".join(json.dumps(message.describe()) for message in kept)
                import_files(engine, Scope(), io.BytesIO(lines.encode()), format="messages")
            _move_bookmark(session, size, messages)
        session_files.drop_old_sessions()


def pass_over(unread: Iterable[Session], scope: Scope) -> None:
    """Never take what was said until now in those of the sessions that are the scope's own."""
    chosen = [session for session in unread if scope.owns(session)]
    if chosen:
        with _bookmarks_locked():
            for session in chosen:
                _move_bookmark(session, *_unread_messages(session))


def _bookmarks_locked() -> AbstractContextManager[bool]:
    return locked(state_folder(), "bookmarks", timeout=-1)


def _unread_messages(session: Session) -> tuple[int, list[Message]]:
    """The transcript's size, and its messages after the bookmark."""
    size = session.size()  # first, so that what is appended meanwhile counts as unread
    scratch = Engine(InMemoryMemoryStore(), "scratch", Services(Settings(embedding_model="none")))
    try:
        import_files(scratch, Scope(), session.transcript)
    except UserMemoryError:  # its cause may quote the file
        logger.warning("%s was passed over. `import` on it tells why.", session.transcript)
    messages = list(scratch.store.messages(scratch.user_id))
    origins, last = [message.origin for message in messages], session.bookmark().last_message
    return size, messages[origins.index(last) + 1 :] if last in origins else messages


def _move_bookmark(session: Session, size: int, read: list[Message]) -> None:
    session.set_bookmark(size, read[-1].origin if read else session.bookmark().last_message)


def _to_be_kept(session: Session, messages: list[Message]) -> list[Message]:
    """Each in its scope, without those of projects where capture is off."""
    off = projects_off()
    if is_off(session.scope, off):
        return []
    # A transcript names folders, which tell a project only while they are there.
    follows_transcript = session.folder and Path(session.folder).is_dir()
    if session.project and not follows_transcript:
        messages = [replace(message, project=None) for message in messages]
    return [session.scope.place(message) for message in messages if message.project not in off]
