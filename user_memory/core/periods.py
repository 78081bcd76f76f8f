"""The periods in which each version of a memory held, as the archive tells them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from user_memory.core.ledger import Ledger
from user_memory.core.records import Archived, Ending, Memory
from user_memory.core.times import instant

# These versions were never true in their own right, so `as_of` does not find them.
_NEVER_HELD = (Ending.AMENDED, Ending.UNDONE, Ending.UNLEARNED, Ending.SUGGESTED, Ending.REJECTED)


def chain_ends(entries: Iterable[Archived], current: Iterable[str] = ()) -> dict[str, str]:
    """Map the id of each memory that another took over from to the last of its successors."""
    following = {
        entry.memory.id: entry.successor
        for entry in entries
        if entry.successor and entry.successor != entry.memory.id and not entry.restored_by
    }
    for memory_id in current:
        following.pop(memory_id, None)
    ends: dict[str, str] = {}
    for start in following:
        path: dict[str, None] = {}
        step = start
        while step in following and step not in ends and step not in path:
            path[step] = None
            step = following[step]
        ends.update(dict.fromkeys(path, ends.get(step, step)))
    return ends


def start_of(memory: Memory) -> float:
    """Return the POSIX time from which a version has held."""
    return instant(memory.held_since or memory.said)


def past_periods(ledger: Ledger) -> list[Archived]:
    """Return the archived versions that once held, each with the time at which it really ended.

    A fact that is added late, but was said in the middle of a chain, cuts short the one before it.
    """
    ends = chain_ends(ledger.archive, ledger.memories)
    taken_over = (Ending.SUPERSEDED, Ending.MERGED)
    final = {
        e.memory.id: e.ended_at
        for e in ledger.archive
        if e.ending in taken_over and not e.restored_by
    }
    chains = defaultdict(list)
    for entry in ledger.archive:
        if entry.restored_by and entry.memory.id in final:  # it may have ended before its deletion
            entry = replace(
                entry, ended_at=min(entry.ended_at, final[entry.memory.id], key=instant)
            )
        if entry.ending not in _NEVER_HELD:
            alone = entry.restored_by or not entry.successor
            chain = entry.archive_id if alone else ends.get(entry.memory.id, entry.memory.id)
            chains[chain].append(entry)
    periods = []
    for entries in chains.values():
        entries.sort(key=lambda entry: start_of(entry.memory))
        for entry, later in zip(entries, [*entries[1:], None], strict=True):
            # Within one change the whole chain was in sight, so its ends are right already.
            if later and later.change != entry.change and _inside(later, entry):
                entry = replace(entry, ended_at=later.memory.said)
            periods.append(entry)
    return periods


def _inside(later: Archived, entry: Archived) -> bool:
    return start_of(entry.memory) < start_of(later.memory) < instant(entry.ended_at)


def held_at(ledger: Ledger, moment: float) -> list[Memory]:
    """Return the versions that held at a POSIX time."""
    past = [entry.memory for entry in past_periods(ledger) if moment < instant(entry.ended_at)]
    held = sorted((*past, *ledger.memories.values()), key=start_of)
    return list({m.id: m for m in held if start_of(m) <= moment and not m.expired(moment)}.values())


def listed_archive(ledger: Ledger) -> list[Archived]:
    """Return the archive as users see it, without suggestions or texts that are still current."""
    return [
        entry
        for entry in ledger.archive
        if not entry.restored_by
        and entry.ending not in (Ending.AMENDED, Ending.SUGGESTED, Ending.REJECTED)
        and not (entry.ending is Ending.MERGED and entry.successor == entry.memory.id)
    ]


def lineage(ledger: Ledger, memory_id: str) -> set[str]:
    """Return the ids of a memory, of all that it replaced, and of all that replaced it."""
    ends = chain_ends(ledger.archive, ledger.memories)
    end = ends.get(memory_id, memory_id)
    return {end, *(earlier for earlier, its_end in ends.items() if its_end == end)}
