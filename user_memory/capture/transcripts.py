"""Taking what is new in the sessions' transcripts into the history, or keeping it out for good.

Each message that is read here is noted as taken or as withheld. Neither kind is ever stored again,
so a resumed or forked conversation cannot bring back what was erased or kept out.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from user_memory import history
from user_memory.capture.sessions import Session, Sessions, drop_old_sessions, unread_sessions
from user_memory.core.errors import UserMemoryError
from user_memory.core.records import Message
from user_memory.core.scope import Scope, state_folder
from user_memory.engine import Engine
from user_memory.imports.importing import add_messages, on_record, read_transcript
from user_memory.imports.items import Incoming
from user_memory.imports.transcripts import absolute_folder
from user_memory.imports.withholding import (
    MessageSet,
    is_off,
    list_as_off,
    message_set_path,
    projects_off,
)
from user_memory.storage.files import locked

logger = logging.getLogger(__name__)


class _Reading:
    """The messages of a session's transcript, each in its scope. Hold the lock while using it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.taken = MessageSet(message_set_path(session.owner, "taken"))
        self.withheld = MessageSet(message_set_path(session.owner, "withheld"))
        self._size = session.size()  # It comes first, so that what is added meanwhile is unread.
        self.whole = _read(session)

    def _unseen(self) -> list[Incoming]:
        last = self.session.bookmark().last_message
        start = next((n for n, each in enumerate(self.whole, 1) if last in each.origins), 0)
        later = self.whole[start:]
        return [i for i in later if i.message not in self.taken and i.message not in self.withheld]

    def new(self) -> list[Message]:
        """Return the messages after the bookmark that were neither taken nor withheld before."""
        return [incoming.message for incoming in self._unseen()]

    def where_capture_is_off(self) -> list[Message]:
        """Return the new messages that were said where, or while, capture is off."""
        session, off = self.session, set(projects_off())
        began_off = session.folder and is_off(Path(session.folder))
        if session.is_withheld or began_off or off & {session.project, *session.former_projects}:
            return self.new()
        folders = {incoming.provenance.folder for incoming in self.whole}
        closed = {folder for folder in folders if folder and is_off(absolute_folder(folder))}
        return [each.message for each in self._unseen() if each.provenance.folder in closed]

    def finish(self) -> None:
        """Move the bookmark to the end."""
        last = self.whole[-1].message.origin if self.whole else self.session.bookmark().last_message
        self.session.set_bookmark(self._size, last)


def _read(session: Session) -> list[Incoming]:
    try:
        incomings = read_transcript(session.transcript)
    except UserMemoryError:  # Its cause is not logged, since it may quote the file.
        logger.warning("%s was passed over. `import` on it tells why.", session.transcript)
        return []
    # A transcript names folders, which tell a project only while they are there.
    follows_transcript = not session.project or (session.folder and Path(session.folder).is_dir())

    def placed(message: Message) -> Message:
        return session.scope.place(
            message if follows_transcript else replace(message, project=None)
        )

    return [each._replace(message=placed(each.message)) for each in incomings]


def _lock() -> AbstractContextManager[bool]:
    return locked(state_folder(), "bookmarks", timeout=-1)


def import_unread(engine: Engine, sessions: Sessions) -> list[str]:
    """Take what is new in the sessions' transcripts into the history.

    It returns the ids of messages that were stored earlier and that the user has since asked not
    to save. They are hidden, and the caller should erase them.
    """
    hidden = []
    with _lock():
        for session in sessions.unread():
            reading = _Reading(session)
            reading.withheld.add(reading.where_capture_is_off())
            new = reading.new()
            # The whole transcript is judged, since a reply may come later than its private prompt.
            allowed = {incoming.message.id: incoming for incoming in on_record(reading.whole)}
            if kept := [allowed[message.id] for message in new if message.id in allowed]:
                sessions.unlearned.touch(0o600)
                add_messages(engine, kept)
            disowned = [m for m, _ in reading.whole if m.id not in allowed and m in reading.taken]
            hidden += _hide(engine, disowned)
            reading.withheld.add(message for message in new if message.id not in allowed)
            reading.taken.add(message for message in new if message.id in allowed)
            reading.finish()
        drop_old_sessions()
    return hidden


def _hide(engine: Engine, disowned: list[Message]) -> list[str]:
    stored = (engine.store.messages_with(engine.user_id, "id", each.id) for each in disowned)
    if visible := [message for found in stored for message in found if message.visible]:
        history.hide(engine, visible, "the user asked not to save it")
    return [message.id for message in visible]


def _withhold(
    sessions: Iterable[Session], choose: Callable[[_Reading], Iterable[Message]]
) -> list[Message]:
    pending, withheld = list(sessions), []
    if pending:
        with _lock():
            for reading in map(_Reading, pending):
                chosen = list(choose(reading))
                reading.withheld.add(chosen)
                withheld += chosen
                if not reading.new():
                    reading.finish()
    return withheld


def withhold_while_off(sessions: Iterable[Session]) -> None:
    """Keep out for good what these sessions hold from where, or while, capture is off."""
    _withhold(sessions, _Reading.where_capture_is_off)


def reach_transcripts(
    engine: Engine, scope: Scope, *, everything: bool = False, session_id: str | None = None
) -> list[Message]:
    """Prepare an erasure, so that what was said and is not imported yet cannot arrive after it.

    If everything or a whole conversation is to go, its messages are withheld and returned, which
    needs no room in the store. For any other erasure they are imported, so that it can choose.
    """

    def doomed(reading: _Reading) -> Iterable[Message]:
        own = filter(scope.owns, reading.new())
        return (message for message in own if everything or message.session_id == session_id)

    sessions = Sessions(engine.store.location, engine.user_id)
    if everything or session_id:
        return _withhold(sessions.unread(), doomed)
    if any(sessions.unread()):
        import_unread(engine, sessions)
    return []


def set_capture(scope: Scope, *, on: bool) -> None:
    """Turn the recording of conversations on or off for the scope's project."""
    if on and projects_off():
        withhold_while_off(unread_sessions())
    list_as_off(scope, off=not on)
