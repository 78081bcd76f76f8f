"""Changing a ledger through an `Edit`. Only this module and `core.undo` change one.

Each version that a change displaces goes to the archive, marked with the change's id. That is all
that undoing needs, so the log holds no text.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from user_memory.core.errors import InvalidInputError
from user_memory.core.ledger import OWN, SEALS, VACATED, Ledger, seal, split_keys
from user_memory.core.periods import start_of
from user_memory.core.records import Archived, Change, Ending, Memory, Review, Summary, short_id
from user_memory.core.stamps import (
    DECIDED,
    NEVER,
    TIDYING,
    TOUCHED,
    next_stamp,
    stamp_of,
)
from user_memory.core.times import instant, now

UNDO_DEPTH = 200
_UNDONE_KEPT = 50
MERGE = "merge"  # the action of taking in another copy
ERASE = "erase"
JUDGED = "the model says: "  # starts a reason that a chat model wrote
_TIDYING_ACTIONS = ("consolidate", "review", "process", "extract")

logger = logging.getLogger(__name__)


class Edit:
    """One change to a ledger, which `undo_last` takes back whole.

    A long job commits in several edits. If `continues` is the id of the last change in the log,
    this edit extends that change, so that the job stays one step for `undo`.
    """

    def __init__(
        self,
        ledger: Ledger,
        action: str,
        reason: str,
        continues: str | None = None,
        made_in: str | None = None,
    ) -> None:
        self.ledger = ledger
        self.change = Change(short_id(), now(), action, reason, made_in=made_in)
        last = ledger.changes[-1] if ledger.changes else None
        if last and last.id == continues and not last.undone_at:
            self.change = replace(last, at=self.change.at)
        self._ids_before = list(ledger.memories)
        self._written_before = self.change.written
        self._count_before = len(ledger.memories)
        self._written = dict.fromkeys(self.change.written)
        self._retired = dict.fromkeys(self.change.retired)
        # For a memory that has taken in a duplicate, the archive's index of its version before.
        self._touched_up: dict[str, int] = {}
        self._noteworthy = False  # whether to log it even if it writes and retires no memory

    @classmethod
    def rehearsal(cls, ledger: Ledger) -> "Edit":
        """Return an edit of a copy of the ledger, to see what a change would do."""
        return cls(ledger.copy(), "", "")

    def add(self, memory: Memory) -> Memory:
        """Store a new memory and return it.

        A card whose key is in use becomes a version of that card, and the one said last is current.
        """
        held = self.ledger.memories.get(memory.id)
        if held is None:
            self._write(memory)
            if memory.id in self._archived_before:  # a card's key is used again
                self.restamp(memory)
        elif instant(memory.said) < instant(held.said):
            self.file_before(memory, held)
            logger.warning("A card was said before its current version, so it went to the archive.")
        else:
            memory = replace(
                memory,
                created_at=held.created_at,
                version=held.version + 1,
                tags=memory.tags or held.tags,
                pinned=memory.pinned or held.pinned,
                extra=held.extra | memory.extra,
            )
            self.revise(held, memory)
        return memory

    def revise(
        self, old: Memory, new: Memory, ending: Ending = Ending.UPDATED, reason: str = "updated"
    ) -> None:
        """Put `new` in the place of the current memory `old`, which goes to the archive."""
        if new == old:
            return
        if new.id != old.id and new.id in self.ledger.memories:
            raise InvalidInputError(f"The key {new.id} is taken. Delete that card first.")
        takes_in_a_duplicate = ending is Ending.MERGED
        if (new.id, new.content, new.said) == (old.id, old.content, old.said):
            is_move = (new.project, new.agent) != (old.project, old.agent)
            ending, reason = Ending.AMENDED, "moved" if is_move else "its tags or details changed"
        amended_by_us = ending is Ending.AMENDED and self.change.action in _TIDYING_ACTIONS
        weight = TOUCHED if takes_in_a_duplicate or amended_by_us else None
        stamp = next_stamp(stamp_of(self.ledger, old), self.change.at, weight)
        entry = self._entry(old, ending, reason, new.said, new.id)
        if takes_in_a_duplicate:
            self._touched_up[new.id] = self._archive_merged(entry)
        else:
            self._archive(replace(entry, retired=stamp if new.id != old.id else None))
        if new.id != old.id:
            self._remove(old.id)
        self._write(new)
        self.ledger.edited[new.id] = stamp

    def retire(
        self,
        memory_id: str,
        ending: Ending,
        reason: str,
        ended_at: str | None = None,
        successor: str | None = None,
    ) -> None:
        """Move a current memory to the archive."""
        memory, weight = self.ledger.memories[memory_id], DECIDED if ending in TIDYING else None
        stamp = next_stamp(stamp_of(self.ledger, memory), self.change.at, weight)
        entry = self._entry(memory, ending, reason, ended_at or self.change.at, successor)
        if ending is Ending.MERGED:
            self._archive_merged(replace(entry, retired=stamp))
        else:
            self._archive(replace(entry, retired=stamp))
        self._remove(memory_id)

    def supersede(self, older_id: str, newer_id: str, reason: str, ended_at: str) -> None:
        """Retire a current memory in favour of another, which takes over its pin."""
        older, newer = self.ledger.memories[older_id], self.ledger.memories[newer_id]
        self.retire(older_id, Ending.SUPERSEDED, reason, ended_at, newer_id)
        self.revise(newer, replace(newer, pinned=older.pinned or newer.pinned))

    def file_away(self, entry: Archived) -> None:
        """Put a version that was never current here straight into the archive."""
        archive_id = entry.archive_id or short_id()
        self.ledger.archive.append(
            replace(entry, archive_id=archive_id, change=self.change.id, place=None)
        )
        self._retired[entry.memory.id] = None

    def file_before(self, earlier: Memory, held: Memory) -> None:
        """Keep a version that we learn of only now, though it was said before the current one."""
        reason = "a later version exists"
        self.file_away(Archived("", earlier, Ending.UPDATED, reason, held.said, "", held.id))

    def restore(self, entry: Archived, kept_apart_from: list[str]) -> Memory:
        """Make an archived version current. Its entry stays, since that period still happened."""
        moment, memory = self.change.at, entry.memory
        self.ledger.archive[self.ledger.archive.index(entry)] = replace(
            entry, restored_by=self.change.id
        )
        if memory.expired(instant(moment)):
            memory = replace(memory, expires_at=None)
        if held := self.ledger.memories.get(memory.id):
            again = replace(memory, updated_at=moment, said_at=None, held_since=None)
            self.revise(held, replace(again, version=held.version + 1))
        else:
            never_ended = entry.ending in (Ending.SUPERSEDED, Ending.MERGED)
            self._write(replace(memory, held_since=entry.ended_at if never_ended else moment))
            self.ledger.edited[memory.id] = next_stamp(entry.retired or NEVER, moment)
        self.keep_apart([memory.id, *kept_apart_from])
        return self.ledger.memories[memory.id]

    def accept_suggestion(self, entry: Archived, memory: Memory) -> None:
        """Make a suggestion current, as the given version."""
        self.close_suggestion(entry)
        self._write(memory)
        self.ledger.edited[memory.id] = next_stamp(entry.retired or NEVER, self.change.at)

    def close_suggestion(self, entry: Archived) -> None:
        """Mark a suggestion as taken up. Its entry stays, so that `undo_last` can reopen it."""
        index = self.ledger.archive.index(entry)
        self.ledger.archive[index] = replace(entry, restored_by=self.change.id)

    def drop_suggestions(self, ids: Collection[str]) -> None:
        """Remove suggestions that were never decided, leaving no trace of them."""
        forget(self.ledger, ids)
        self._retired = {each: None for each in self._retired if each not in ids}

    def keep_apart(self, ids: list[str]) -> None:
        """Never pair these memories again."""
        group = list(dict.fromkeys(ids))
        if len(group) > 1:
            self.ledger.kept_apart[f"{self.change.id}-{short_id()}"] = group
            self._noteworthy = True
            for memory in filter(None, map(self.ledger.memories.get, group)):
                self.restamp(memory, DECIDED)  # it outranks an earlier verdict in another copy

    def pass_on_refusals(self, memory_id: str, heir: str) -> None:
        """Keep apart from the `heir` whatever was kept apart from the memory merged into it."""
        for label, group in self.ledger.kept_apart.items():
            if memory_id in group and heir not in group:
                self.ledger.kept_apart[label] = [*group, heir]

    def merge(
        self,
        revised: Mapping[str, Archived],
        displaced: Iterable[Archived],
        filed: Iterable[Archived],
        current: Collection[tuple[Memory, str]],
    ) -> None:
        """Take the steps of a `sync.ledgers.MergePlan`. Each record keeps its own stamps."""
        ledger, change = self.ledger, self.change.id
        ledger.archive = [revised.get(entry.archive_id, entry) for entry in ledger.archive]
        places = {memory_id: place for place, memory_id in enumerate(ledger.memories)}
        taken = {entry.archive_id for entry in ledger.archive} | {""}
        leaving = [replace(entry, place=places[entry.memory.id]) for entry in displaced]
        arriving = [*leaving, *(replace(entry, place=None) for entry in filed)]
        # The last entry of a retired memory is the one that `restore` and `erase` go by.
        for entry in sorted(arriving, key=lambda entry: entry.retired or entry.written or NEVER):
            archive_id = short_id() if entry.archive_id in taken else entry.archive_id
            ledger.archive.append(replace(entry, archive_id=archive_id, change=change))
            self._noteworthy = True

        stamps = {memory.id: stamp for memory, stamp in current}
        for memory, stamp in current:
            if ledger.memories.get(memory.id) != memory:
                self._write(memory)
            if stamp != stamp_of(ledger, memory):
                ledger.edited[memory.id] = stamp
        for entry in leaving:
            if entry.memory.id not in stamps:
                self._remove(entry.memory.id)
        for index, entry in enumerate(ledger.archive):
            overruled = entry.memory.id in stamps and entry.successor != entry.memory.id
            is_news = entry.change == change or entry.memory.id not in places
            if overruled and is_news and not entry.restored_by and entry.written != NEVER:
                ledger.archive[index] = replace(entry, restored_by=change)

    def merge_bookkeeping(
        self, source: Ledger, refusals: Iterable[list[str]], learned: str
    ) -> None:
        """Add another copy's bookkeeping. `undo_last` takes back the refusals and `learned`."""
        ledger = self.ledger
        for group in refusals:
            if len(group) > 1:
                ledger.kept_apart[f"{self.change.id}-{short_id()}"] = group
                self._noteworthy = True
        if learned:
            ledger.learned[self.change.id] = learned
        ledger.extra = source.extra | ledger.extra
        self.take_erasures(source)

    def take_erasures(self, source: Ledger) -> None:
        """Add the marks of what another ledger has erased."""
        if VACATED in source.progress and source.erasures.keys() - self.ledger.erasures.keys():
            self.set_progress({VACATED: True})  # `finish` removes it if a memory is left.
        self.ledger.erasures = source.erasures | self.ledger.erasures
        self.spend(source.spent_origins)

    def note_for_undo(self, key: str, value: Any) -> None:
        """Keep a value under this change's id in `progress[key]`, while it can be undone."""
        standing = {change.id for change in self.ledger.changes if not change.undone_at}
        earlier = self.ledger.progress.get(key, {})
        kept = {change: each for change, each in earlier.items() if change in standing}
        self.set_progress({key: kept | {self.change.id: value}})
        self._noteworthy = True

    def log_anyway(self) -> None:
        """Log this change even if it writes and retires no memory."""
        self._noteworthy = True

    def destroy(self, ids: Collection[str], versions: Collection[Archived] = ()) -> None:
        """Erase these memories whole, and these single versions."""
        if SEALS in self.ledger.progress and (ids or versions):
            gone = [memory for memory in self.ledger.all_versions() if memory.id in ids]
            gone += [entry.memory for entry in versions]
            self._unseal(gone)
        forget(self.ledger, ids, versions)

    def destroy_versions(self, versions: Collection[Memory]) -> None:
        """Erase these versions, current or not, and each memory of which that leaves none."""
        ledger, doomed = self.ledger, {id(memory) for memory in versions}
        if not doomed:
            return
        self.log_anyway()  # Otherwise an `undo` that is meant for this takes the change before.
        if SEALS in ledger.progress:
            self._unseal(versions)
        surviving = {memory.id for memory in ledger.all_versions() if id(memory) not in doomed}
        for memory in versions:
            if ledger.memories.get(memory.id) is memory:
                del ledger.memories[memory.id]
                ledger.edited.pop(memory.id, None)
        entries = [entry for entry in ledger.archive if id(entry.memory) in doomed]
        forget(ledger, {memory.id for memory in versions} - surviving, entries)

    # Bookkeeping, which is not logged and which `undo_last` leaves as it is

    def reaffirm(self, memory: Memory) -> None:
        """Note that a current memory was said again. The text is the same: no version is kept."""
        self.restamp(self.ledger.memories.get(memory.id, memory), TOUCHED)
        self.ledger.memories[memory.id] = memory

    def restamp(self, memory: Memory, weight: str | None = None) -> None:
        """Count a current memory as edited now or, with a weight, as tidied."""
        previous = stamp_of(self.ledger, memory)
        self.ledger.edited[memory.id] = next_stamp(previous, self.change.at, weight)

    def add_learned(self, keys: str) -> None:
        """Record more messages as learned from."""
        self.ledger.learned[OWN] = self.ledger.learned.get(OWN, "") + keys

    def add_erasure(self, marks: Iterable[str]) -> None:
        """Record what was destroyed, so that a merge destroys it in the other copy too."""
        if unique := sorted(set(marks)):
            self.ledger.erasures[short_id()] = unique

    def set_mode(self, mode: str) -> None:
        """Name the mode, for one that shares its layout with another."""
        self.ledger.mode = mode

    def take_shape_of(self, other: Ledger) -> None:
        """Give a ledger that holds no memories the layout and the mode of another."""
        self.ledger.layout, self.ledger.mode = other.layout, other.mode

    def set_progress(self, marks: Mapping[str, Any]) -> None:
        """Record how far background jobs have come."""
        self.ledger.progress = {**self.ledger.progress, **marks}

    def set_reviews(self, reviews: Iterable[Review]) -> None:
        """Replace the pairs under review."""
        self.ledger.reviews = list({review.id: review for review in reviews}.values())

    def set_summaries(self, summaries: Iterable[Summary]) -> None:
        """Replace the sessions' summaries."""
        self.ledger.summaries = list(summaries)

    def spend(self, origins: Iterable[str]) -> None:
        """Record that these sources were erased, so that they are never taken in again."""
        self.ledger.spent_origins = list(dict.fromkeys((*self.ledger.spent_origins, *origins)))

    def take_bookkeeping(self, source: Ledger) -> None:
        """Add another ledger's refusals, erased sources and hand-added keys."""
        self.ledger.kept_apart = self.ledger.kept_apart | source.kept_apart
        self.ledger.extra = source.extra | self.ledger.extra
        self.spend(source.spent_origins)

    def drop_judged_reasons(self) -> None:
        """Replace the reasons that a chat model gave, which may quote what has been erased."""
        self.ledger.archive = [
            replace(entry, reason="decided by a model")
            if entry.reason.startswith(JUDGED)
            else entry
            for entry in self.ledger.archive
        ]

    def drop_loose_data(self, unwanted: Callable[[Any], bool]) -> None:
        """Destroy unreadable records and hand-added keys."""
        ledger = self.ledger
        ledger.unreadable = [record for record in ledger.unreadable if not unwanted(record.raw)]
        ledger.extra = {k: v for k, v in ledger.extra.items() if not unwanted([k, v])}

    def finish(self, max_items: int) -> None:
        """Apply the item cap, and log the change if it was one."""
        if max_items and len(self.ledger.memories) > max(self._count_before, max_items):
            self._evict(max_items)
        self._settle_progress()
        if self._written or self._retired or self._noteworthy:
            done = replace(self.change, written=tuple(self._written), retired=tuple(self._retired))
            self._set_log([*(each for each in self.ledger.changes if each.id != done.id), done])

    def finish_with_both_logs(self, theirs: Ledger) -> None:
        """End a merge that is no step of its own, so that each copy can still undo its changes."""
        ledger = self.ledger
        logged = {change.id: change for change in ledger.changes}
        only_theirs = {c.id for c in theirs.changes if c.id not in logged and not c.undone_at}
        for change in theirs.changes:
            own = logged.get(change.id)
            if own is None or change.undone_at or (change.at > own.at and not own.undone_at):
                logged[change.id] = change

        # An archived version goes back under the change that displaced it in their copy.
        their_entries = {entry.archive_id: entry for entry in theirs.archive}
        for index, entry in enumerate(ledger.archive):
            former = their_entries.pop(entry.archive_id, None)
            if former and entry.change == self.change.id:
                ledger.archive[index] = replace(entry, change=former.change, place=former.place)
        # If both copies displaced one version, each change needs an entry of it to be undone.
        missing = (entry for entry in their_entries.values() if entry.change in only_theirs)
        needed = [entry for entry in missing if entry.place is not None]
        ledger.archive = needed + ledger.archive

        self._set_log(sorted(logged.values(), key=lambda change: instant(change.at)))
        named = {each for change in ledger.changes for each in (*change.written, *change.retired)}
        forget(ledger, named - {memory.id for memory in ledger.all_versions()})
        self._settle_progress()

    def _set_log(self, log: list[Change]) -> None:
        standing = [change.id for change in log if not change.undone_at]
        undone = [change.id for change in log if change.undone_at]
        kept = {*standing[-UNDO_DEPTH:], *undone[-_UNDONE_KEPT:]}
        self.ledger.changes = [change for change in log if change.id in kept]

    def _settle_progress(self) -> None:
        ledger = self.ledger
        if VACATED in ledger.progress and not ledger.is_vacated:
            ledger.progress = {k: v for k, v in ledger.progress.items() if k != VACATED}
        if self._written and self.change.made_in:  # Only files are edited by hand.
            self._seal()

    def _seal(self) -> None:
        """Note the versions that the program wrote, so that a merge can tell an edit by hand."""
        memories, held = self.ledger.memories, self.ledger.progress.get(SEALS, "")
        if held and self.change.action != MERGE:
            new = [seal(memories[each]) for each in self._written if each in memories]
        else:
            new = sorted(set(map(seal, memories.values())) - split_keys(held))
        self.set_progress({SEALS: held + "".join(new)})

    def _unseal(self, versions: Iterable[Memory]) -> None:
        left = split_keys(self.ledger.progress.get(SEALS, "")) - set(map(seal, versions))
        self.set_progress({SEALS: "".join(sorted(left))})

    def _evict(self, max_items: int) -> None:
        counted = [memory for memory in self.ledger.memories.values() if not memory.pinned]
        if (excess := len(counted) - max_items) <= 0:
            return
        spared = self._written if self.change.action == "restore" else {}
        moment = instant(self.change.at)
        counted.sort(key=lambda m: (m.id in spared, not m.expired(moment), start_of(m)))
        for memory in counted[:excess]:
            self.retire(memory.id, Ending.EVICTED, "past MAX_MEMORY_ITEMS")
        logger.warning(
            "Past MAX_MEMORY_ITEMS=%d: archived the oldest %d. They can be restored.",
            max_items,
            excess,
        )

    def _write(self, memory: Memory) -> None:
        self.ledger.memories[memory.id] = memory
        self._written[memory.id] = None

    def _remove(self, memory_id: str) -> None:
        del self.ledger.memories[memory_id]
        self.ledger.edited.pop(memory_id, None)
        self._retired[memory_id] = None

    @cached_property
    def _places(self) -> dict[str, int]:
        """Each memory's index before the change. An id leaves this when it is first archived."""
        places = {memory_id: place for place, memory_id in enumerate(self._ids_before)}
        for memory_id in self._written_before:
            places.pop(memory_id, None)
        return places

    @cached_property
    def _archived_before(self) -> set[str]:
        return {entry.memory.id for entry in self.ledger.archive}

    def _entry(
        self, memory: Memory, ending: Ending, reason: str, ended_at: str, successor: str | None
    ) -> Archived:
        place, written = self._places.pop(memory.id, None), stamp_of(self.ledger, memory)
        entry = Archived(short_id(), memory, ending, reason, ended_at, self.change.id, successor)
        return replace(entry, place=place, written=written)

    def _archive(self, entry: Archived) -> int:
        self._touched_up.pop(entry.memory.id, None)
        self.ledger.archive.append(entry)
        return len(self.ledger.archive) - 1

    def _archive_merged(self, entry: Archived) -> int:
        """Archive a version, but none from between one merged duplicate and the next."""
        index = self._touched_up.pop(entry.memory.id, None)
        if index is None:
            return self._archive(entry)
        first = self.ledger.archive[index]
        if entry.ending is Ending.MERGED:
            self.ledger.archive[index] = replace(
                entry, memory=first.memory, place=first.place, written=first.written
            )
        return index


def forget(ledger: Ledger, ids: Collection[str], versions: Iterable[Archived] = ()) -> None:
    """Destroy these memories with every version and mention, and these single versions."""
    single = {entry.archive_id for entry in versions}
    going = [e for e in ledger.archive if e.archive_id in single or e.memory.id in ids]
    # An update cannot be undone without the version before it.
    irreversible = {(entry.change, entry.memory.id) for entry in going}
    irreversible |= {(e.change, e.successor or "") for e in going if e.ending is Ending.UPDATED}

    def others(named: Iterable[str], change: str = "") -> tuple[str, ...]:
        return tuple(n for n in named if n not in ids and (change, n) not in irreversible)

    for memory_id in ids:
        ledger.memories.pop(memory_id, None)
        ledger.edited.pop(memory_id, None)
    ledger.archive = [
        replace(entry, successor=None) if entry.successor in ids else entry
        for entry in ledger.archive
        if entry.memory.id not in ids and entry.archive_id not in single
    ]
    log, ledger.changes = ledger.changes, []
    for old in log:
        written, retired = others(old.written, old.id), others(old.retired, old.id)
        if written or retired or not (old.written or old.retired):
            ledger.changes.append(replace(old, written=written, retired=retired))
    ledger.reviews = [r for r in ledger.reviews if r.older not in ids and r.newer not in ids]
    groups = {label: list(others(group)) for label, group in ledger.kept_apart.items()}
    ledger.kept_apart = {label: group for label, group in groups.items() if len(group) > 1}


def overwrite(ledger: Ledger, source: Ledger) -> None:
    """Make the ledger a copy of another."""
    for name in Ledger.__slots__:
        setattr(ledger, name, getattr(source, name))
