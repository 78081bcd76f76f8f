"""Merging another copy's ledger into ours.

A ledger is read as a set of events, each with a stamp: a version was written, or a memory was
retired. Events that either copy has erased are dropped. Of the remaining events of one memory, the
latest decides whether it is current and in which version. Every other version goes to the archive.
The result depends only on the set of events, so the order of merges does not matter, and neither
does a repeat.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from user_memory.core.edit import Edit, forget
from user_memory.core.ledger import SEALS, Ledger, learned_keys, pending_reviews, seal, split_keys
from user_memory.core.records import Archived, Ending, Memory, Summary, digest, own_summary_id
from user_memory.core.stamps import NEVER, just_after, stamp_of, stamps_of
from user_memory.core.times import instant
from user_memory.erasure.marks import Erasures, version_mark

LOST = "another copy has a later edit"
TWIN = "another copy has it from the same source"
REMOVED_BY_HAND = "removed by hand in another copy"


class Version(NamedTuple):
    """One copy's record of a version, current or archived, with its events."""

    memory: Memory
    written: str
    retired: str | None
    entry: Archived | None  # None for a current one

    @property
    def rank(self) -> tuple[str, bool, str, str]:
        """The stamp of its latest event, then what settles a tie alike in every copy."""
        stamp = max(self.written, self.retired or NEVER)
        return stamp, self.retired is not None, self.memory.id, version_mark(self.memory)


@dataclass
class MergePlan:
    """What a merge does to our ledger, in the order in which it is done."""

    erased: list[Memory] = field(default_factory=list)  # our versions that the other copy erased
    revised: dict[str, Archived] = field(default_factory=dict)  # our entries, by their archive id
    displaced: list[Archived] = field(default_factory=list)  # our current versions that lose
    filed: list[Archived] = field(default_factory=list)  # their versions that we lack
    current: list[tuple[Memory, str]] = field(default_factory=list)  # with their stamps
    conflicts: list[Memory] = field(default_factory=list)  # edits that the other copy never saw


def count_hand_edits(
    edit: Edit, theirs: Ledger, in_ours: Erasures, ancestor: Ledger | None
) -> Ledger:
    """Make edits by hand count as the latest, and return the other ledger as it is to be merged.

    An editor leaves no stamp. But a copy that once had the other copy's version, and now has a
    version that the program never wrote or none at all, was edited by hand.
    """
    ours, their_edit = edit.ledger, Edit.rehearsal(theirs)
    common = set(map(seal, ancestor.memories.values())) if ancestor else set()
    edited_here, removed_here = _hand_edits(ours, theirs, common)
    edited_there, removed_there = _hand_edits(theirs, ours, common)
    for memory in edited_here:
        edit.restamp(memory)
    for memory in edited_there:
        their_edit.restamp(memory)
    forget(their_edit.ledger, {memory.id for memory in removed_here})
    for memory in removed_there:
        if not in_ours.cover(memory):
            edit.retire(memory.id, Ending.DELETED, REMOVED_BY_HAND)
    return their_edit.ledger


def _hand_edits(
    ledger: Ledger, other: Ledger, common: set[str]
) -> tuple[list[Memory], list[Memory]]:
    """Return the ledger's versions that were typed by hand, and the other's that it has removed."""
    written = split_keys(ledger.progress.get(SEALS, "")) | common
    known = {memory.id for memory in ledger.all_versions()}
    restored = {entry.memory.id for entry in other.archive if entry.reason == REMOVED_BY_HAND}
    edited, removed = [], []
    for theirs in other.memories.values():
        own = ledger.memories.get(theirs.id)
        if own == theirs or seal(theirs) not in written:
            continue
        if theirs.id not in known and theirs.id not in restored:
            removed.append(theirs)
        elif own and seal(own) not in written:
            # Tidying aside, the other copy must not have edited it since.
            last_edit = stamp_of(other, theirs).partition(" ")[0]
            if last_edit <= stamp_of(ledger, own):
                edited.append(own)
    return edited, removed


def merge_ledgers(
    edit: Edit, theirs: Ledger, in_ours: Erasures, in_theirs: Erasures, learned: set[str]
) -> MergePlan:
    """Take all of the other ledger in, with the keys of the messages that it has learned from.

    `in_ours` is what to erase in our copy, and `in_theirs` what not to take from theirs.
    """
    ours = edit.ledger
    plan = _plan(ours, theirs, in_ours, in_theirs)
    edit.set_summaries(_summaries(ours, theirs, in_ours, in_theirs))
    edit.destroy_versions(plan.erased)
    edit.drop_loose_data(in_ours.cover_loose)
    edit.merge(plan.revised, plan.displaced, plan.filed, plan.current)

    known = {memory.id for memory in ours.all_versions()}
    refused = {frozenset(group) for group in ours.kept_apart.values()}
    groups = {frozenset(known.intersection(group)) for group in theirs.kept_apart.values()}
    extra = dict(item for item in theirs.extra.items() if not in_theirs.cover_loose(item))
    new_keys = "".join(sorted(learned - learned_keys(ours)))
    edit.merge_bookkeeping(replace(theirs, extra=extra), map(sorted, groups - refused), new_keys)
    reviews = pending_reviews(replace(ours, reviews=theirs.reviews))
    edit.set_reviews([*ours.reviews, *(review for review in reviews if review not in ours.reviews)])
    return plan


def _summaries(
    ours: Ledger, theirs: Ledger, in_ours: Erasures, in_theirs: Erasures
) -> Iterable[Summary]:
    """Return our summaries with the later ones that a program wrote in the other copy.

    The summaries that learning made there are left out, since learning makes them again here.
    """
    kept = {s.session_id: s for s in ours.summaries if not in_ours.cover_summary(s)}
    for summary in theirs.summaries:
        held = kept.get(summary.session_id)
        is_ours = summary.id == own_summary_id(theirs.user_id, summary.session_id)
        is_later = held is None or instant(summary.created_at) > instant(held.created_at)
        if is_later and not is_ours and not in_theirs.cover_summary(summary):
            kept[summary.session_id] = summary
    return kept.values()


def _plan(ours: Ledger, theirs: Ledger, in_ours: Erasures, in_theirs: Erasures) -> MergePlan:
    groups = _twin_groups(ours, theirs)
    plan = MergePlan(erased=list(filter(in_ours.cover, ours.all_versions())))
    own, other = _versions(ours, groups, in_ours), _versions(theirs, groups, in_theirs)
    winners = {
        group: _latest(own[group], other[group])
        for group in dict.fromkeys((*own, *other))
        if own[group] or other[group]
    }
    _break_cycles(winners, groups)
    for group, winner in winners.items():
        is_settled = own[group] == other[group] and (winner.retired or not winner.entry)
        if not is_settled:
            _Settlement(plan, own[group], other[group], winner).make()
    return plan


def _latest(own: list[Version], other: list[Version]) -> Version:
    if len(own) == 1 and other in ([], own):  # This is the usual case, and ranking is slow.
        return own[0]
    return max((*own, *other), key=lambda version: (version.rank, version.entry is None))


def _source_mark(memory: Memory) -> str | None:
    """Return a digest that is equal for what two copies each drew from the same source."""
    content = memory.content
    if not memory.origins or memory.version > 1 or memory.has_chosen_key:
        return None
    if isinstance(content, dict):
        content = {name: value for name, value in content.items() if name != "date_created"}
    text = json.dumps(content, sort_keys=True)
    return digest(text, memory.origins[0], memory.project, memory.agent)


def _twin_groups(*ledgers: Ledger) -> dict[str, str]:
    """Map ids to one name for twins: one fact from one source, to which each copy gave an id."""
    marks: dict[str, tuple[float, str]] = {}
    for memory in (memory for ledger in ledgers for memory in ledger.all_versions()):
        mark = _source_mark(memory)
        if mark:  # A version that took in an earlier duplicate has that one's time and source.
            found = (instant(memory.created_at), mark)
            marks[memory.id] = max(found, marks.get(memory.id, found))
    groups = {memory_id: mark for memory_id, (_, mark) in marks.items()}
    for ledger in ledgers:  # Memories that one copy holds side by side are not twins.
        held = Counter(groups.get(memory_id) for memory_id in ledger.memories)
        groups = {memory_id: mark for memory_id, mark in groups.items() if held[mark] < 2}
    return groups


def _versions(
    ledger: Ledger, groups: dict[str, str], erasures: Erasures
) -> defaultdict[str, list[Version]]:
    """Return each memory's versions. The last of them says how it stands in this copy."""
    found: defaultdict[str, list[Version]] = defaultdict(list)
    for entry in ledger.archive:
        group = groups.get(entry.memory.id, entry.memory.id)
        written, retired = stamps_of(ledger, entry)
        if entry.successor and groups.get(entry.successor) == group:
            retired = None  # It lives on in its twin.
        found[group].append(Version(entry.memory, written, retired, entry))
    for memory in ledger.memories.values():
        version = Version(memory, stamp_of(ledger, memory), None, None)
        found[groups.get(memory.id, memory.id)].append(version)
    for versions in found.values():
        _put_standing_last(versions)
        versions[:] = [version for version in versions if not erasures.cover(version.memory)]
    return found


def _put_standing_last(versions: list[Version]) -> None:
    """Move the version that says how the memory stands to the end, and make it outrank the rest.

    Its own stamp may be too low, if it is from a file of format 1 or a clock was wrong.
    """
    retirements = [v for v in versions if v.retired and v.entry and not v.entry.restored_by]
    standing = versions[-1]
    if standing.entry and retirements:
        standing = max(retirements, key=lambda version: version.rank)
    versions.remove(standing)
    past = [max(version.written, version.retired or NEVER) for version in versions]
    if standing.entry:
        floor = max((standing.written, *past))
        if standing.retired is None or standing.retired < floor:
            standing = standing._replace(retired=just_after(floor))
    elif past and standing.written <= max(past):
        standing = standing._replace(written=just_after(max(past)))
    versions.append(standing)


def _break_cycles(winners: dict[str, Version], groups: dict[str, str]) -> None:
    """Keep the memory that was said last, where each copy retired one in favour of the other."""
    following = {
        group: groups.get(winner.entry.successor, winner.entry.successor)
        for group, winner in winners.items()
        if winner.retired and winner.entry and winner.entry.successor
    }
    seen: set[str] = set()
    for step in following:
        path = []
        while step in following and step not in seen:
            seen.add(step)
            path.append(step)
            step = following[step]
        cycle = path[path.index(step) :] if step in path else []
        if len(cycle) > 1:
            kept = max(cycle, key=lambda g: (instant(winners[g].memory.said), winners[g].rank))
            stamp = just_after(winners[kept].rank[0])
            winners[kept] = winners[kept]._replace(written=stamp, retired=None)


def _stamped(entry: Archived, version: Version) -> Archived:
    return replace(entry, written=version.written, retired=version.retired)


class _Settlement:
    """The steps that bring our records of one memory to what the winning event says."""

    def __init__(
        self, plan: MergePlan, own: list[Version], other: list[Version], winner: Version
    ) -> None:
        self._plan, self._own, self._other, self._winner = plan, own, other, winner
        self._archived: dict[str, list[Version]] = defaultdict(list)  # ours, by version mark
        for version in own:
            if version.entry:
                self._archived[version_mark(version.memory)].append(version)

    def make(self) -> None:
        winner, own = self._winner, self._own
        held = own[-1] if own and own[-1].entry is None else None
        arriving = [version for version in self._other if version.entry]
        arriving = [version for version in arriving if version is winner or self._is_new(version)]
        if winner.retired and self._stands_here():
            arriving = [version for version in arriving if version is not winner]
        elif winner.retired and winner not in arriving:
            arriving.append(winner)

        if held and not self._is_current(held.memory):
            self._displace(held, arriving)
        theirs = self._other[-1] if self._other and self._other[-1].entry is None else None
        if theirs and not self._is_current(theirs.memory):
            self._keep_loser(theirs, [*arriving, *filter(None, [held])])
        for version in arriving:
            if version.entry and (version is not winner or winner.retired or self._is_new(winner)):
                self._plan.filed.append(self._entry(version.entry, version))
        if not winner.retired:
            self._plan.current.append((winner.memory, winner.written))

    def _is_current(self, memory: Memory) -> bool:
        return not self._winner.retired and memory == self._winner.memory

    def _entry(self, entry: Archived, version: Version) -> Archived:
        is_retired_now = version is self._winner and entry.ending is not Ending.SUGGESTED
        restored_by = None if is_retired_now else entry.restored_by
        return replace(_stamped(entry, version), restored_by=restored_by)

    def _stands_here(self) -> bool:
        """Tell whether we have retired the memory in the same way. If so, take the later stamp."""
        winner, last = self._winner, self._own[-1] if self._own else None
        if not (last and last.entry and winner.entry and last.memory == winner.memory):
            return False
        if last.entry.restored_by or _ending(last.entry) != _ending(winner.entry):
            return False
        self._take_later_stamps(last, winner)
        return True

    def _is_new(self, version: Version) -> bool:
        """Tell whether we lack this entry of theirs. If we have it, take its later stamps."""
        assert version.entry
        for held in self._archived.get(version_mark(version.memory), ()):
            assert held.entry
            same = held.entry.archive_id == version.entry.archive_id
            if same or _ending(held.entry) == _ending(version.entry) or version.rank[0] == NEVER:
                self._take_later_stamps(held, version if version is not self._winner else held)
                return False
        return True

    def _take_later_stamps(self, held: Version, other: Version) -> None:
        assert held.entry
        entry = self._plan.revised.get(held.entry.archive_id) or _stamped(held.entry, held)
        retired = max(entry.retired or "", other.retired or "") or None
        raised = replace(entry, written=max(entry.written or NEVER, other.written), retired=retired)
        if raised != _stamped(held.entry, held):
            self._plan.revised[entry.archive_id] = raised

    def _displace(self, held: Version, arriving: list[Version]) -> None:
        """Archive our current version, with the other copy's entry for it if there is one."""
        same = [version for version in arriving if version.memory == held.memory]
        if same:
            version = max(same, key=lambda version: version.rank)
            arriving.remove(version)
            assert version.entry
            entry = self._entry(version.entry, version)
        else:
            entry = self._entry_of_loser(held, self._other)
        self._plan.displaced.append(replace(entry, written=held.written))

    def _keep_loser(self, loser: Version, others: Iterable[Version]) -> None:
        """Put their current version into our archive, unless it is there already."""
        archived = self._archived.get(version_mark(loser.memory))
        if archived:
            self._take_later_stamps(archived[-1], loser)
        elif all(version.memory != loser.memory for version in others):
            entry = self._entry_of_loser(loser, self._own)
            if entry.ending is not Ending.AMENDED:
                self._plan.filed.append(entry)

    def _entry_of_loser(self, loser: Version, across: list[Version]) -> Archived:
        """Return a losing version's entry. It is a conflict if the copy `across` never had it."""
        memory, winner = loser.memory, self._winner.memory
        ending, reason = Ending.UPDATED, LOST
        if any(_substance(v.memory) == _substance(memory) for v in (*across, self._winner)):
            ending = Ending.AMENDED if memory.id == winner.id else Ending.MERGED
            reason = LOST if memory.id == winner.id else TWIN
        elif memory.id != winner.id and memory.version == 1:
            ending, reason = Ending.MERGED, TWIN
        else:
            self._plan.conflicts.append(memory)
        ended_at = max(memory.said, winner.said, key=instant)
        return Archived("", memory, ending, reason, ended_at, "", winner.id, written=loser.written)


def _ending(entry: Archived) -> tuple[Ending, str | None]:
    return entry.ending, entry.successor


def _substance(memory: Memory) -> tuple[object, ...]:
    """Return the parts whose loss a person would notice. Repeating a fact changes none."""
    details = (memory.pinned, memory.expires_at, memory.confidence, memory.metadata, memory.extra)
    return memory.content, memory.tags, *details
