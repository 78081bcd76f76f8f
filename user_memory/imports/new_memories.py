"""Adding imported memories to a user's own, without adding any twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from user_memory.core.edit import Edit
from user_memory.core.errors import LimitError
from user_memory.core.ledger import Ledger
from user_memory.core.periods import past_periods
from user_memory.core.records import Archived, Ending, Memory, digest
from user_memory.core.scope import Scope, with_scoped_key
from user_memory.core.times import instant, now
from user_memory.engine import Engine
from user_memory.imports.items import Note, Skip, guarded
from user_memory.modes import mode_class


class _Candidate(NamedTuple):
    """A record that is not new if the user has one of its marks in its scope, or has erased it."""

    record: Memory | Archived
    marks: set[str]

    @property
    def memory(self) -> Memory:
        return self.record.memory if isinstance(self.record, Archived) else self.record


@dataclass
class _Lot:
    """What one file, or one ledger in it, offers."""

    candidates: list[_Candidate] = field(default_factory=list)
    bookkeeping: Ledger | None = None


def _wording(text: str, said: str | None = None) -> str:
    return digest(text.split(), said and instant(said))


def _in_scope(mark: str, record: Memory | Scope) -> str:
    """Another name in each scope, and the same one in none."""
    return digest(mark, record.project, record.agent) if record.project or record.agent else mark


class NewMemories:
    """Records in the user's own mode, checked and ready to be put into their ledger."""

    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine, self._scope = engine, scope
        self._lots: list[_Lot] = []
        self._counted: set[tuple[str, Scope]] = set()
        self.offered = 0  # records taken so far, new or not

    def __bool__(self) -> bool:
        return bool(self._lots)

    def take_notes(self, notes: list[Note]) -> Iterator[Skip]:
        """Check the notes of one file, and give what is skipped."""
        if not notes:
            return
        self._refuse_early(notes)
        drafts: dict[str, tuple[Note, Memory]] = {}
        for note in notes:
            yield from guarded(note.place, self._draft, note, drafts)
        by_source = {note.source_id: memory for note, memory in drafts.values()}
        lot = _Lot()
        for note, memory in drafts.values():
            # The last two recognise what we exported ourselves as CSV or Markdown.
            marks = {
                *memory.origins,
                _wording(note.text, None if note.standing else note.at),
                digest(note.source_id, note.at, note.text),
            }
            ended = note.replaced_by and _superseded(memory, by_source.get(note.replaced_by))
            lot.candidates.append(_Candidate(ended or memory, marks))
        self._keep(lot)

    def _keep(self, lot: _Lot) -> None:
        if lot.candidates or lot.bookkeeping:
            self._lots.append(lot)
            self.offered += len(lot.candidates)

    def _refuse_early(self, notes: list[Note]) -> None:
        """A file that must pass the cap is refused before the work of checking each note."""
        for note in notes:
            if not (note.replaced_by or note.details.get("pinned")):
                self._counted.add((note.text, note.scope))
        self._check_cap(len(self._counted) - self._most_known)

    @cached_property
    def _most_known(self) -> int:
        own = self._engine.read()
        return len(own.all_versions()) + len(own.spent_origins)

    def _draft(self, note: Note, drafts: dict[str, tuple[Note, Memory]]) -> Iterator[Skip]:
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
        drafts[origin] = note, scope.place(replace(memory, origins=(origin,)))

    def take_ledger(self, source: Ledger) -> Iterator[Skip]:
        """Check the memories and the archive of a store's own file, and give what is skipped."""
        conversion = _Conversion(source, self._engine, self._scope, self._id_holders)
        # Here they all get one change's id, after which the periods' ends cannot be worked out.
        periods = {entry.archive_id: entry for entry in past_periods(source)}
        lot = _Lot(bookkeeping=conversion.bookkeeping())

        def take(record: Memory | Archived) -> list[Skip]:
            if isinstance(record, Archived):
                entry = conversion.archived(periods.get(record.archive_id, record))
                lot.candidates.append(_Candidate(entry, {record.memory.origin, entry.archive_id}))
            else:
                lot.candidates.append(_Candidate(conversion.memory(record), {record.origin}))
            return []

        for entry in source.archive:
            yield from guarded(f"record {entry.memory.id}", take, entry)
        for memory in source.memories.values():
            yield from guarded(f"record {memory.id}", take, memory)
        _note_holders(self._id_holders, (candidate.memory for candidate in lot.candidates))
        self._keep(lot)

    @cached_property
    def _id_holders(self) -> "_Holders":
        holders: _Holders = defaultdict(set)
        _note_holders(holders, self._engine.read().all_versions())
        return holders

    def put_into(self, edit: Edit) -> Counter[str]:
        """Counts what was `added` and `archived`, and what was `known` already."""
        ledger = edit.ledger
        held = self._marks([*ledger.archive, *ledger.memories.values()])
        spent = set(ledger.spent_origins)
        counts: Counter[str] = Counter()
        for lot in self._lots:
            new = [each.record for each in lot.candidates if not _is_known(each, held, spent)]
            counts["known"] += len(lot.candidates) - len(new)
            for record in new:
                if isinstance(record, Archived):
                    edit.file_away(record)
                else:
                    edit.add(record)
                counts["archived" if isinstance(record, Archived) else "added"] += 1
            if lot.bookkeeping:
                edit.take_bookkeeping(lot.bookkeeping)
                spent.update(lot.bookkeeping.spent_origins)
                # With nothing new, the reviews were carried before, and may be decided by now.
                if any(isinstance(record, Memory) for record in new):
                    edit.set_reviews(lot.bookkeeping.reviews + ledger.reviews)
            if lot is not self._lots[-1]:
                held |= self._marks(new)
        if counts["added"]:
            self._check_cap(sum(not memory.pinned for memory in ledger.memories.values()))
        return counts

    def _marks(self, records: Iterable[Memory | Archived]) -> set[str]:
        """All by which a file could offer these records again."""
        found: set[str] = set()
        for record in records:
            memory = record.memory if isinstance(record, Archived) else record
            text = self._engine.mode.text(memory)
            marks = [memory.origin, *memory.origins, _wording(text, memory.said)]
            if isinstance(record, Memory):
                marks += map(_wording, {text, self._engine.mode.titled_text(memory)})
            elif record.ending is Ending.UNDONE:  # what was undone may be imported again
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


def _is_known(candidate: _Candidate, held: set[str], spent: set[str]) -> bool:
    marks = candidate.marks - {""}
    return bool(marks & spent) or any(_in_scope(mark, candidate.memory) in held for mark in marks)


def _superseded(memory: Memory, newer: Memory | None) -> Archived:
    ended_at, successor = (newer.said, newer.id) if newer else (now(), None)
    reason = "replaced in the tool that it came from"
    return Archived("", memory, Ending.SUPERSEDED, reason, ended_at, "", successor)


# For each id of a note, what tells its versions from an unrelated note with that id.
_Holders = defaultdict[str, set[tuple[str, str | None, str | None]]]


def _note_holders(holders: _Holders, memories: Iterable[Memory]) -> None:
    for memory in memories:
        if not memory.key:  # cards with one key are versions of one card
            holders[memory.id].add((memory.created_at, memory.project, memory.agent))


class _Conversion:
    """What another ledger's records become here. All versions of a memory keep one id."""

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
        """A version with the id and the key that all of them get."""
        home = versions[-1]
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
        """A version in the user's mode and in the import's scope."""
        home, placed = self._homes[given.id], self._scope.place(given)
        if home.id == given.id:
            return placed
        content = given.content
        if not self._same_layout:
            content = self._engine.mode.draft(self._source_mode.titled_text(given)).content
        origins = (*given.origins, given.origin)
        return replace(placed, id=home.id, key=home.key, content=content, origins=origins)

    def archived(self, entry: Archived) -> Archived:
        """As `memory`, for an entry of the archive."""
        memory, archive_id = self.memory(entry.memory), entry.archive_id
        if Scope.of(memory) != Scope.of(entry.memory):
            archive_id = _in_scope(archive_id, memory)
        successor = entry.successor and self._new_id(entry.successor)
        return replace(entry, archive_id=archive_id, memory=memory, successor=successor)

    def bookkeeping(self) -> Ledger:
        """The source, with the refusals and the reviews that make sense here."""
        source = self._source
        kept_apart = {name: list(map(self._new_id, ids)) for name, ids in source.kept_apart.items()}
        reviews = [
            review
            for review in source.reviews
            if all(self._new_id(each) == each for each in (review.older, review.newer))
        ]
        return replace(source, kept_apart=kept_apart, reviews=reviews)
