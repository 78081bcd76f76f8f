"""Taking back an `Edit`, from the versions that it put into the archive."""

from collections import defaultdict
from dataclasses import replace

from user_memory.core.edit import MERGE
from user_memory.core.ledger import CHECKED, Ledger
from user_memory.core.periods import chain_ends
from user_memory.core.records import Archived, Change, Ending, Memory, short_id
from user_memory.core.stamps import (
    NEVER,
    first_stamp,
    next_stamp,
    stamp_of,
)
from user_memory.core.times import now


def last_own_change(ledger: Ledger, here: str | None, inherits: bool) -> Change | None:
    """Return the latest change that was made in this copy of the store and is not undone.

    Git and sync tools bring other copies' changes into the log, and those are not ours to undo.

    Args:
        here: The name of this copy, or None for a store that has no copies.
        inherits: Whether the changes before our first one count as ours, as in a restored backup.
    """
    own: list[Change] = []
    for change in ledger.changes:
        if here is None or change.made_in in (here, None) or inherits:
            own.append(change)
        inherits = inherits and change.made_in != here
    return next((change for change in reversed(own) if not change.undone_at), None)


def was_built_on(ledger: Ledger, change: Change) -> bool:
    """Tell whether a later change, which another copy made, touches the same memories."""
    touched = {*change.written, *change.retired}
    later = ledger.changes[ledger.changes.index(change) + 1 :]
    return any(not each.undone_at and touched & {*each.written, *each.retired} for each in later)


def undo_last(ledger: Ledger, change: Change, *, reopen: bool = False) -> Change:
    """Take back a change that nothing later builds on, and return it marked as undone.

    What it had merged or superseded is kept apart from then on, unless `reopen` is set.
    """
    undone = replace(change, undone_at=now())
    ledger.changes[ledger.changes.index(change)] = undone

    own = [entry for entry in ledger.archive if entry.change == change.id]
    returning = sorted((e for e in own if e.place is not None), key=lambda e: e.place or 0)
    unrestored = [entry for entry in ledger.archive if entry.restored_by == change.id]
    ledger.archive = [
        replace(entry, restored_by=None) if entry.restored_by == change.id else entry
        for entry in ledger.archive
        if entry.change != change.id
    ]

    # A suggestion or its rejection just goes: the text lives on in the history.
    filed = [entry for entry in own if entry.ending not in (Ending.SUGGESTED, Ending.REJECTED)]
    displaced = [entry.memory for entry in filed if entry.place is None]
    stamps = {entry.memory.id: entry.retired or entry.written or NEVER for entry in own}
    for memory_id in (*change.written, *(entry.memory.id for entry in returning)):
        if memory_id in ledger.memories:
            stamps[memory_id] = stamp_of(ledger, ledger.memories[memory_id])
            ledger.edited.pop(memory_id, None)
            displaced.append(ledger.memories.pop(memory_id))
    _put_back(ledger, returning, displaced if change.action == "update" else [])
    _archive_undone(ledger, displaced, returning, unrestored)
    if change.action == MERGE:
        _unstamp_merge(ledger, change, returning)
        reopen = True
    else:
        moment = now()
        stamps = {memory_id: next_stamp(stamp, moment) for memory_id, stamp in stamps.items()}
        _stamp_undoing(ledger, stamps, returning, {entry.archive_id for entry in unrestored})

    ledger.kept_apart = {k: v for k, v in ledger.kept_apart.items() if not k.startswith(change.id)}
    if not reopen:
        taken_over = (Ending.MERGED, Ending.SUPERSEDED)
        _refuse_chains(ledger, [entry for entry in returning if entry.ending in taken_over])
    return undone


def _put_back(ledger: Ledger, returning: list[Archived], later_versions: list[Memory]) -> None:
    """Put each version in its former place, with the keys that were since added by hand."""
    added_by_hand = {memory.id: memory.extra for memory in later_versions}
    order = list(ledger.memories.values())
    for entry in returning:
        extra = entry.memory.extra | added_by_hand.get(entry.memory.id, {})
        order.insert(entry.place or 0, replace(entry.memory, extra=extra))
    ledger.memories = {memory.id: memory for memory in order}


def _archive_undone(
    ledger: Ledger, displaced: list[Memory], returning: list[Archived], unrestored: list[Archived]
) -> None:
    """Archive each text that does not live on elsewhere, since undoing destroys nothing."""
    surviving = {e.successor: e.memory for e in returning if e.ending is Ending.UPDATED}
    surviving |= {entry.memory.id: entry.memory for entry in (*returning, *unrestored)}
    moment = now()
    for memory in displaced:
        twin = surviving.get(memory.id)
        lives_on = twin is not None and twin.content == memory.content
        # A card's other key leaves an entry too, or another copy would bring that key back.
        if twin is None or not lives_on or twin.id != memory.id:
            ending = Ending.AMENDED if lives_on else Ending.UNDONE
            successor = twin.id if twin and twin.id in ledger.memories else None
            entry = Archived(short_id(), memory, ending, "undone", moment, "undo", successor)
            ledger.archive.append(replace(entry, written=NEVER))


def _stamp_undoing(
    ledger: Ledger, stamps: dict[str, str], returning: list[Archived], unrestored: set[str]
) -> None:
    """Stamp each memory as newly edited, so that the undoing wins in a merge."""
    for entry in returning:
        ledger.edited[entry.memory.id] = stamps[entry.memory.id]
    retired = stamps.keys() - ledger.memories.keys()
    for index, entry in reversed(list(enumerate(ledger.archive))):
        if entry.memory.id in retired and (
            entry.change == "undo" or entry.archive_id in unrestored
        ):
            retired.remove(entry.memory.id)
            written = entry.written or first_stamp(entry.memory)
            ledger.archive[index] = replace(entry, written=written, retired=stamps[entry.memory.id])


def _unstamp_merge(ledger: Ledger, merge: Change, returning: list[Archived]) -> None:
    """Put the old stamps back, so that the other copy loses nothing and can be merged again."""
    for entry in returning:
        if entry.written and entry.written != first_stamp(entry.memory):
            ledger.edited[entry.memory.id] = entry.written
    if ledger.learned.pop(merge.id, None):
        ledger.progress.pop(CHECKED, None)


def _refuse_chains(ledger: Ledger, separated: list[Archived]) -> None:
    """Keep whole chains apart. Otherwise the last of one would next supersede the first."""
    chains = defaultdict(list)
    for memory_id, end in chain_ends(separated).items():
        chains[end].append(memory_id)
    for end, earlier in chains.items():
        ledger.kept_apart[short_id()] = [*earlier, end]
