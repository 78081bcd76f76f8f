"""Adding imported memories and messages to a user's own, with none twice and none that was erased.

A record is recognised by digests of its id and its text, which stay when the text is erased.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from user_memory.core.edit import Edit
from user_memory.core.errors import LimitError
from user_memory.core.ledger import Ledger, erased_message_test
from user_memory.core.periods import past_periods
from user_memory.core.records import Archived, Ending, Memory, Message, digest
from user_memory.core.scope import Scope, with_scoped_key
from user_memory.core.times import instant, now
from user_memory.engine import Engine
from user_memory.imports.chats import MADE_UP_PREFIX, made_up_session
from user_memory.imports.files import FileContents
from user_memory.imports.items import UNDATED, Incoming, Note, Skip, guarded
from user_memory.modes import mode_class
from user_memory.profile import in_layout
from user_memory.storage.base import MemoryStore

_BATCH_CHARS = 1 << 21
_MESSAGE_OVERHEAD = 200
# Past this many searches, it is quicker to read the whole history once.
_MOST_SEARCHES = 12
# A fork starts with its copies, so a few messages without an original show that none follows.
_MOST_FORK_MISSES = 3
_ERASED = ""  # the session of every tombstone

# Memories


class _Candidate(NamedTuple):
    """A record from a file, with the digests by which it is recognised if it came in before."""

    record: Memory | Archived
    marks: set[str]

    @property
    def memory(self) -> Memory:
        return self.record.memory if isinstance(self.record, Archived) else self.record


@dataclass
class _Offer:
    """The records of one file, or of one ledger in it."""

    candidates: list[_Candidate] = field(default_factory=list)
    bookkeeping: Ledger | None = None


def _wording(text: str, said: str | None = None) -> str:
    return digest(text.split(), said and instant(said))


def _in_scope(mark: str, record: Memory | Scope) -> str:
    """Return the mark as it is in the record's scope. Outside any scope it stays as it is."""
    return digest(mark, record.project, record.agent) if record.project or record.agent else mark


class NewMemories:
    """Checks imported memories, converts them to the user's mode, and adds those that are new."""

    def __init__(self, engine: Engine, scope: Scope, *, restore_erased: bool = False) -> None:
        self._engine, self._scope, self._restore_erased = engine, scope, restore_erased
        self._offers: list[_Offer] = []
        self._counted: set[tuple[str, Scope]] = set()
        self.offered = 0  # records taken so far, new or not

    def __bool__(self) -> bool:
        return bool(self._offers)

    def take_notes(self, notes: list[Note]) -> Iterator[Skip]:
        """Check the notes of one file, and yield what is skipped."""
        if not notes:
            return
        self._refuse_early(notes)
        drafts: dict[str, tuple[Note, Memory]] = {}
        imported_at = now()
        for note in notes:
            yield from guarded(note.place, self._draft, note, drafts, imported_at)
        by_source = {note.source_id: memory for note, memory in drafts.values()}
        offer = _Offer()
        for note, memory in drafts.values():
            # The last two recognise what we exported ourselves as CSV or Markdown.
            marks = {
                *memory.origins,
                _wording(note.text, None if note.standing else note.at),
                digest(note.source_id, note.at, note.text),
            }
            if note.former_text:
                former = digest(note.source_id, _wording(note.former_text))
                marks.add(_in_scope(former, memory))
            ended = note.replaced_by and _superseded(memory, by_source.get(note.replaced_by))
            offer.candidates.append(_Candidate(ended or memory, marks))
        self._keep(offer)

    def _keep(self, offer: _Offer) -> None:
        if offer.candidates or offer.bookkeeping:
            self._offers.append(offer)
            self.offered += len(offer.candidates)

    def _refuse_early(self, notes: list[Note]) -> None:
        """Refuse a file that is sure to exceed the cap, before the work of checking each note."""
        for note in notes:
            if not (note.replaced_by or note.details.get("pinned")):
                self._counted.add((note.text, note.scope))
        self._check_cap(len(self._counted) - self._most_known)

    @cached_property
    def _most_known(self) -> int:
        own = self._engine.read()
        return len(own.all_versions()) + len(own.spent_origins)

    def _draft(
        self, note: Note, drafts: dict[str, tuple[Note, Memory]], imported_at: str
    ) -> Iterator[Skip]:
        scope = Scope(
            note.scope.project or self._scope.project, note.scope.agent or self._scope.agent
        )
        wording = _wording(note.text, None if note.standing else note.at)
        origin = _in_scope(digest(note.source_id, wording), scope)
        if origin in drafts:
            yield Skip("repeats within the file")
            first_at = drafts[origin][0].at
            if not (note.at and first_at and instant(note.at) < instant(first_at)):
                return
        memory = self._engine.mode.draft(note.text, note.session_id, note.tags, **note.details)
        if not note.at:
            memory = replace(memory, metadata=memory.metadata | {UNDATED: imported_at})
        drafts[origin] = note, scope.place(replace(memory, origins=(origin,)))

    def take_ledger(self, source: Ledger) -> Iterator[Skip]:
        """Check the memories and the archive of a store's own file, and yield what is skipped."""
        conversion = _Conversion(source, self._engine, self._scope, self._id_holders)
        # The periods are worked out now, since that needs the source's change log, which stays.
        periods = {entry.archive_id: entry for entry in past_periods(source)}
        offer = _Offer(bookkeeping=conversion.bookkeeping())

        def take(record: Memory | Archived) -> list[Skip]:
            if isinstance(record, Archived):
                entry = conversion.archived(periods.get(record.archive_id, record))
                offer.candidates.append(_Candidate(entry, {record.memory.origin, entry.archive_id}))
            else:
                offer.candidates.append(_Candidate(conversion.memory(record), {record.origin}))
            return []

        for entry in source.archive:
            yield from guarded(f"record {entry.memory.id}", take, entry)
        for memory in source.memories.values():
            yield from guarded(f"record {memory.id}", take, memory)
        _note_holders(self._id_holders, (candidate.memory for candidate in offer.candidates))
        self._keep(offer)

    @cached_property
    def _id_holders(self) -> "_Holders":
        holders: _Holders = defaultdict(set)
        _note_holders(holders, self._engine.read().all_versions())
        return holders

    def put_into(self, edit: Edit, renamed: Mapping[str, str]) -> Counter[str]:
        """Add the new records. Return the counts of `added`, `archived`, `known` and `erased`.

        `renamed` has the new id and origin of each message that was restored after an erasure.
        """
        ledger = edit.ledger
        held = self._marks([*ledger.archive, *ledger.memories.values()])
        spent = set(ledger.spent_origins)
        counts: Counter[str] = Counter()
        for offer in self._offers:
            new = []
            for candidate in offer.candidates:
                marks = candidate.marks - {""}
                if any(_in_scope(mark, candidate.memory) in held for mark in marks):
                    counts["known"] += 1
                elif marks & spent and not self._restore_erased:
                    counts["erased"] += 1
                else:
                    new.append(_citing(candidate.record, renamed))
            for record in new:
                if isinstance(record, Archived):
                    edit.file_away(record)
                else:
                    edit.add(record)
                counts["archived" if isinstance(record, Archived) else "added"] += 1
            if offer.bookkeeping:
                edit.take_bookkeeping(offer.bookkeeping)
                spent.update(offer.bookkeeping.spent_origins)
                # With nothing new, the reviews were carried before, and may be decided by now.
                if any(isinstance(record, Memory) for record in new):
                    edit.set_reviews(offer.bookkeeping.reviews + ledger.reviews)
            if offer is not self._offers[-1]:
                held |= self._marks(new)
        if counts["added"]:
            self._check_cap(sum(not memory.pinned for memory in ledger.memories.values()))
        return counts

    def _marks(self, records: Iterable[Memory | Archived]) -> set[str]:
        """Return every mark under which a file could offer these records again."""
        found: set[str] = set()
        for record in records:
            memory = record.memory if isinstance(record, Archived) else record
            text = self._engine.mode.text(memory)
            marks = [memory.origin, *memory.origins, _wording(text, memory.said)]
            if isinstance(record, Memory):
                marks += map(_wording, {text, self._engine.mode.titled_text(memory)})
            elif record.ending is Ending.UNDONE:  # What was undone may be imported again.
                marks = [record.archive_id]
            else:
                marks.append(record.archive_id)
            found.update(_in_scope(mark, memory) for mark in marks)
        return found

    def _check_cap(self, total: int) -> None:
        cap = self._engine.max_items
        if 0 < cap < total:
            raise LimitError(
                f"This import would make at least {total:,} notes, past MAX_MEMORY_ITEMS={cap:,}. "
                "Nothing was changed. Raise that setting (0 is no limit) and run it again."
            )


def _citing(record: Memory | Archived, renamed: Mapping[str, str]) -> Memory | Archived:
    """Return the record with the new ids and origins of the messages that it was learned from."""
    if not renamed:
        return record
    if isinstance(record, Archived):
        return replace(record, memory=cast(Memory, _citing(record.memory, renamed)))
    sources = tuple(renamed.get(each, each) for each in record.sources)
    return replace(
        record, sources=sources, origins=tuple(renamed.get(o, o) for o in record.origins)
    )


def _superseded(memory: Memory, newer: Memory | None) -> Archived:
    ended_at, successor = (newer.said, newer.id) if newer else (now(), None)
    reason = "replaced in the tool that it came from"
    return Archived("", memory, Ending.SUPERSEDED, reason, ended_at, "", successor)


# For each id, the creation times and scopes of its notes, which tell unrelated notes apart.
_Holders = defaultdict[str, set[tuple[str, str | None, str | None]]]


def _note_holders(holders: _Holders, memories: Iterable[Memory]) -> None:
    for memory in memories:
        if not memory.has_reusable_id:  # Cards with the same key are always versions of one card.
            holders[memory.id].add((memory.created_at, memory.project, memory.agent))


class _Conversion:
    """Converts another ledger's records for this user. All versions of a memory keep one id."""

    def __init__(self, source: Ledger, engine: Engine, scope: Scope, holders: _Holders) -> None:
        self._source, self._engine, self._scope, self._holders = source, engine, scope, holders
        self._same_layout = source.layout == engine.mode.layout
        self._folders = engine.mode.draft("-").key[:-1]
        self._source_mode = mode_class(source.layout)()
        versions = defaultdict(list)
        for memory in source.all_versions():
            versions[memory.id].append(scope.place(memory))
        self._homes = {old_id: self._home(old_id, each) for old_id, each in versions.items()}

    def _home(self, old_id: str, versions: list[Memory]) -> Memory:
        """Return a version with the id and the key that all these versions get."""
        home = versions[-1]
        if home.profile_field:
            return in_layout(home, self._engine.mode.layout)
        if not self._same_layout:
            name = digest(self._source.user_id, old_id)
            key = (*self._folders, name) if self._folders else ()
            home = with_scoped_key(replace(home, id=".".join(key) or name, key=key))
        # Two files may use one id for unrelated notes, and one note may come into two scopes.
        ours = {(memory.created_at, memory.project, memory.agent) for memory in versions}
        while home.id in self._holders and not ours & self._holders[home.id]:
            home = replace(home, id=digest(self._source.user_id, home.id))
        return home

    def _new_id(self, old_id: str) -> str:
        return self._homes[old_id].id if old_id in self._homes else old_id

    def memory(self, given: Memory) -> Memory:
        """Return a version in the user's mode and in the import's scope."""
        home, placed = self._homes[given.id], self._scope.place(given)
        if home.id == given.id and self._same_layout:
            return placed
        content = given.content
        if given.profile_field:
            content = in_layout(given, self._engine.mode.layout).content
        elif not self._same_layout:
            content = self._engine.mode.draft(self._source_mode.titled_text(given)).content
        origins = (*given.origins, given.origin)
        return replace(placed, id=home.id, key=home.key, content=content, origins=origins)

    def archived(self, entry: Archived) -> Archived:
        """Return an entry of the archive in the user's mode and in the import's scope."""
        memory, archive_id = self.memory(entry.memory), entry.archive_id
        if Scope.of(memory) != Scope.of(entry.memory):
            archive_id = _in_scope(archive_id, memory)
        successor = entry.successor and self._new_id(entry.successor)
        return replace(entry, archive_id=archive_id, memory=memory, successor=successor)

    def bookkeeping(self) -> Ledger:
        """Return the source with only those refusals and reviews that still apply here."""
        source = self._source
        kept_apart = {name: list(map(self._new_id, ids)) for name, ids in source.kept_apart.items()}
        reviews = [
            review
            for review in source.reviews
            if all(self._new_id(each) == each for each in (review.older, review.newer))
        ]
        return replace(source, kept_apart=kept_apart, reviews=reviews)


# Messages


class _History:
    """Tells which messages a user has or had, reading no more of the history than it must.

    It keeps hashes of the digests, which take half the memory.
    """

    def __init__(self, store: MemoryStore, user_id: str) -> None:
        self._store, self._user_id = store, user_id
        self._origins: set[int] = set()
        self._erased: set[int] = set()
        self._marks: set[int] = set()
        self._unnamed: defaultdict[str, set[int]] = defaultdict(set)
        self._sessions_read: set[str] = set()
        self._fork_misses: Counter[str] = Counter()  # by session
        self._is_complete = False

    def has(self, message: Message) -> bool:
        """Tell whether the message is there, or its tombstone."""
        if message.erased:  # A tombstone does not tell in which session its message was.
            self._read_all()
        self._read_session(message.session_id)
        return self.has_tombstone(message) or hash(message.origin) in self._origins

    def has_tombstone(self, message: Message) -> bool:
        """Tell whether the message was here and was erased."""
        self._read_session(_ERASED)
        return hash(message.origin) in self._erased

    def has_original(self, forms: list[Message]) -> bool:
        """Tell whether any session has the message, which is then a fork's copy."""

        def is_found() -> bool:
            return any(hash(form.mark) in self._marks for form in forms)

        session = forms[0].session_id
        if not (is_found() or self._is_complete) and self._fork_misses[session] < _MOST_FORK_MISSES:
            for namesake in self._store.messages_with(self._user_id, "id", forms[0].id):
                self._read_session(namesake.session_id)
            self._fork_misses[session] += not is_found()
        return is_found()

    def unnamed_session(self, session_id: str) -> set[int]:
        """Return the hashes of the origins in a session whose name was made up."""
        self._read_session(session_id)
        return self._unnamed[session_id]

    def add(self, message: Message) -> None:
        """Count the message as there."""
        origin = hash(message.origin)
        if message.erased:
            self._erased.add(origin)
            return
        self._origins.add(origin)
        self._marks.add(hash(message.mark))
        if message.session_id.startswith(MADE_UP_PREFIX):
            self._unnamed[message.session_id].add(origin)

    def _read_session(self, session_id: str) -> None:
        if self._is_complete or session_id in self._sessions_read:
            return
        if len(self._sessions_read) + self._fork_misses.total() >= _MOST_SEARCHES:
            self._read_all()
            return
        self._sessions_read.add(session_id)
        for message in self._store.messages_with(self._user_id, "session_id", session_id):
            self.add(message)

    def _read_all(self) -> None:
        if not self._is_complete:
            for message in self._store.messages(self._user_id):
                self.add(message)
            self._is_complete = True


class NewMessages:
    """Appends the messages that a user does not have. No other import may run meanwhile.

    Attributes:
        counts: How many `messages` were added, and how many were `known` or `erased`.
        renamed: The new id and origin of each restored message, by its old id and origin.
    """

    def __init__(self, engine: Engine, *, restore_erased: bool = False) -> None:
        self._engine, self._restore_erased = engine, restore_erased
        self._history = _History(engine.store, engine.user_id)
        self._has_erased_mark = erased_message_test(engine.read())
        self.counts: Counter[str] = Counter()
        self.renamed: dict[str, str] = {}

    def add(self, incomings: Iterable[Incoming], *, dry_run: bool = False) -> None:
        """Append those of the messages that are new."""
        for batch in _batches(filter(None, map(self._if_new, incomings))):
            self.counts["messages"] += len(batch)
            if not dry_run:
                self._engine.store.append_messages(self._engine.user_id, batch)

    def _if_new(self, incoming: Incoming) -> Message | None:
        message, forms = incoming.message, incoming.forms
        if not message.erased and any(map(self._was_erased, forms)):
            if not self._restore_erased:
                self.counts["erased"] += 1
                return None
            message = self._restored(message)
            forms = [message]
        is_stored = any(map(self._history.has, forms))
        if is_stored or (incoming.provenance.forkable and self._history.has_original(forms)):
            self.counts["known"] += 1
            return None
        self._history.add(message)
        return message

    def _was_erased(self, message: Message) -> bool:
        return self._has_erased_mark(message) or self._history.has_tombstone(message)

    def _restored(self, erased: Message) -> Message:
        """Return the message under a new id, since its tombstone stays and would erase it again."""
        message = replace(erased, id=digest("restored", erased.id), struck=None)
        while self._was_erased(message):
            message = replace(message, id=digest("restored", message.id))
        self.renamed |= {erased.id: message.id, erased.origin: message.origin}
        return message

    def placed(self, file: FileContents, scope: Scope) -> Iterator[Incoming]:
        """Yield a file's messages, each in the session and the scope in which it belongs."""
        sessions = {name: self._session_for(file, name) for name in file.unnamed_sessions()}
        imported_at = now()
        for incoming in file.messages():
            message, provenance = incoming
            if provenance.made_up_session:
                message = _moved(incoming, sessions[message.session_id])
            if provenance.undated:
                message = replace(message, metadata=message.metadata | {UNDATED: imported_at})
            if provenance.project and not scope.project:
                message = replace(message, project=provenance.project)
            yield Incoming(message if message.erased else scope.place(message), provenance)

    def _session_for(self, file: FileContents, name: str) -> str:
        """Choose the session of a conversation that has no name and may open like others.

        It stays in a session that it repeats or continues. From one that went another way, it
        moves on to a session named after the message at which they part.
        """
        session = name
        while True:
            shared: set[int] = set()
            opening, parting = None, None
            for incoming in file.conversation(name):
                opening = opening or incoming
                message = _moved(incoming, session)
                if self._history.has(message):
                    shared.add(hash(message.origin))
                elif parting is None:
                    parting = message
            if opening is None or parting is None:
                return session
            other = made_up_session(parting.origin)
            was_moved_before = self._history.has(_moved(opening, other))
            if not was_moved_before and self._history.unnamed_session(session) <= shared:
                return session
            session = other


def _moved(incoming: Incoming, session: str) -> Message:
    message, provenance = incoming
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
