"""Adding imported messages to a user's history, without adding any twice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from user_memory.core.records import Message, digest
from user_memory.core.scope import Scope
from user_memory.imports.file_contents import FileContents
from user_memory.imports.formats.messages import MADE_UP_PREFIX, made_up_session
from user_memory.imports.items import Provenance
from user_memory.storage.base import MemoryStore

KNOWN = "already imported, or erased"

_BATCH_CHARS = 1 << 21
_MESSAGE_OVERHEAD = 200
# Past so many, reading the whole history once is quicker than searching it for each.
_MOST_SESSIONS_LOOKED_UP = 8
_ERASED = ""  # the session of every tombstone


class _History:
    """Which messages the user has, or had. Hashes take half the memory of the digests."""

    def __init__(self, store: MemoryStore, user_id: str) -> None:
        self._store, self._user_id = store, user_id
        self._origins: set[int] = set()
        self._unnamed: defaultdict[str, set[int]] = defaultdict(set)
        self._looked_up: set[str] = set()
        self._is_complete = False

    def has(self, message: Message) -> bool:
        """Whether the message is there, or was erased."""
        if message.erased:  # it does not tell in which session its message was
            self._read_all()
        self._look_up(_ERASED)
        self._look_up(message.session_id)
        return hash(message.origin) in self._origins

    def unnamed_session(self, session_id: str) -> set[int]:
        """What a session with a made-up name holds."""
        self._look_up(session_id)
        return self._unnamed[session_id]

    def add(self, message: Message) -> None:
        """Count the message as there."""
        origin = hash(message.origin)
        self._origins.add(origin)
        if message.session_id.startswith(MADE_UP_PREFIX):
            self._unnamed[message.session_id].add(origin)

    def _look_up(self, session_id: str) -> None:
        if self._is_complete or session_id in self._looked_up:
            return
        if len(self._looked_up) == _MOST_SESSIONS_LOOKED_UP:
            self._read_all()
            return
        self._looked_up.add(session_id)
        for message in self._store.messages_with(self._user_id, "session_id", session_id):
            self.add(message)

    def _read_all(self) -> None:
        if not self._is_complete:
            for message in self._store.messages(self._user_id):
                self.add(message)
            self._is_complete = True


class NewMessages:
    """Use it while no other import of the user's runs."""

    def __init__(self, store: MemoryStore, user_id: str, scope: Scope) -> None:
        self._store, self._user_id, self._scope = store, user_id, scope
        self._history = _History(store, user_id)

    def add(self, files: Iterable[FileContents], *, dry_run: bool) -> int:
        """Append what is new in the files, and give its count."""
        added = 0
        for batch in _batches(message for file in files for message in self._new_in(file)):
            added += len(batch)
            if not dry_run:
                self._store.append_messages(self._user_id, batch)
        return added

    def _new_in(self, file: FileContents) -> Iterator[Message]:
        sessions = {name: self._session_for(file, name) for name in file.unnamed_sessions()}
        for provenance, message in file.messages():
            if provenance.made_up_session:
                message = _moved(provenance, message, sessions[message.session_id])
            if self._is_known(provenance, message):
                file.skipped[KNOWN] += 1
                continue
            self._history.add(message)
            yield self._placed(provenance, message)

    def _is_known(self, provenance: Provenance, message: Message) -> bool:
        if provenance.raw_text and self._history.has(replace(message, content=provenance.raw_text)):
            return True
        return self._history.has(message)

    def _placed(self, provenance: Provenance, message: Message) -> Message:
        if message.erased:
            return message
        if provenance.workplace and not self._scope.project:
            message = replace(message, project=provenance.workplace)
        return self._scope.place(message)

    def _session_for(self, file: FileContents, name: str) -> str:
        """Where a conversation without a name belongs, given those that open alike.

        It stays in a session that it repeats or continues. From one that went another way, it
        moves on to a session named after the message at which they part.
        """
        session = name
        while True:
            shared: set[int] = set()
            opening, parting = None, None
            for provenance, original in file.conversation(name):
                opening = opening or (provenance, original)
                message = _moved(provenance, original, session)
                if self._history.has(message):
                    shared.add(hash(message.origin))
                elif parting is None:
                    parting = message
            if opening is None or parting is None:
                return session
            other = made_up_session(parting.origin)
            was_moved_before = self._history.has(_moved(*opening, other))
            if not was_moved_before and self._history.unnamed_session(session) <= shared:
                return session
            session = other


def _moved(provenance: Provenance, message: Message, session: str) -> Message:
    if session == message.session_id:
        return message
    message_id = digest(session, message.id) if provenance.made_up_id else message.id
    return replace(message, id=message_id, session_id=session)


def _batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    size = 0
    for message in messages:
        batch.append(message)
        size += len(message.content) + _MESSAGE_OVERHEAD
        if size > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
