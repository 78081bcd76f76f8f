"""Merging another copy's ledger into ours.

A copy is read as a set of events: a version was written, or a memory was retired with it, each at
a stamp. Of all the events of a memory in either copy that no erasure takes, the latest says how it
stands, and every other version goes to the archive. That depends on the set alone, so the order of
merges cannot matter, and neither can a repeat.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from user_memory.core.edit import Edit
from user_memory.core.ledger import Ledger, learned_keys, pending_reviews
from user_memory.core.records import Archived, Ending, Memory, Summary, digest, own_summary_id
from user_memory.core.scope import plain_key
from user_memory.core.stamps import NEVER, just_after, stamp_of, stamps_of
from user_memory.core.times import instant
from user_memory.erasure.marks import Erasures, version_mark

LOST = "another copy has a later edit"
TWIN = "another copy has it from the same source"
_MADE_UP_KEY = re.compile(r"[0-9a-f]{12}")


class Version(NamedTuple):
    """One copy's record of a version, current or archived, with its events."""

    memory: Memory
    written: str
    retired: str | None
    entry: Archived | None  # None for a current one

    @property
    def rank(self) -> tuple[str, bool, str, str]:
        """Its latest event. The rest settles a tie in the same way in every copy."""
        stamp = max(self.written, self.retired or NEVER)
        return stamp, self.retired is not None, self.memory.id, version_mark(self.memory)


@dataclass
class MergePlan:
    """The steps, in the order in which they are taken."""

    erased: list[Memory] = field(default_factory=list)  # our versions that the other copy erased
    revised: dict[str, Archived] = field(default_factory=dict)  # our entries, by their archive id
    displaced: list[Archived] = field(default_factory=list)  # our current versions that lose
    filed: list[Archived] = field(default_factory=list)  # their versions that we lack
    current: list[tuple[Memory, str]] = field(default_factory=list)  # with their stamps
    conflicts: list[Memory] = field(default_factory=list)  # edits that the other copy never saw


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
    edit.drop_loose_data(in_ours.take_loose)
    edit.merge(plan.revised, plan.displaced, plan.filed, plan.current)

    known = {memory.id for memory in ours.all_versions()}
    refused = {frozenset(group) for group in ours.kept_apart.values()}
    groups = {frozenset(known.intersection(group)) for group in theirs.kept_apart.values()}
    extra = dict(item for item in theirs.extra.items() if not in_theirs.take_loose(item))
    new_keys = "".join(sorted(learned - learned_keys(ours)))
    edit.merge_bookkeeping(replace(theirs, extra=extra), map(sorted, groups - refused), new_keys)
    reviews = pending_reviews(replace(ours, reviews=theirs.reviews))
    edit.set_reviews([*ours.reviews, *(review for review in reviews if review not in ours.reviews)])
    return plan


def _summaries(
    ours: Ledger, theirs: Ledger, in_ours: Erasures, in_theirs: Erasures
) -> Iterable[Summary]:
    """Those that we make cover places in one history, and are made again. A program's travel."""
    kept = {s.session_id: s for s in ours.summaries if not in_ours.take_summary(s)}
    for summary in theirs.summaries:
        held = kept.get(summary.session_id)
        is_ours = summary.id == own_summary_id(theirs.user_id, summary.session_id)
        is_later = held is None or instant(summary.created_at) > instant(held.created_at)
        if is_later and not is_ours and not in_theirs.take_summary(summary):
            kept[summary.session_id] = summary
    return kept.values()


def _plan(ours: Ledger, theirs: Ledger, in_ours: Erasures, in_theirs: Erasures) -> MergePlan:
    groups = _twin_groups(ours, theirs)
    plan = MergePlan(erased=list(filter(in_ours.take, ours.all_versions())))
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
    if len(own) == 1 and other in ([], own):  # most are so, and ranking takes a digest
        return own[0]
    return max((*own, *other), key=lambda version: (version.rank, version.entry is None))


def _source_mark(memory: Memory) -> str | None:
    """Equal for what two copies each drew from one message, or from one imported record."""
    key, content = plain_key(memory), memory.content
    if not memory.origins or memory.version > 1 or (key and not _MADE_UP_KEY.fullmatch(key[-1])):
        return None
    if isinstance(content, dict):
        content = {name: value for name, value in content.items() if name != "date_created"}
    text = json.dumps(content, sort_keys=True)
    return digest(text, memory.origins[0], memory.project, memory.agent)


def _twin_groups(*ledgers: Ledger) -> dict[str, str]:
    """By id, one name for the memories that are one, though each copy gave it its own id."""
    marks: dict[str, tuple[float, str]] = {}
    for memory in (memory for ledger in ledgers for memory in ledger.all_versions()):
        mark = _source_mark(memory)
        if mark:  # a version that took in an earlier duplicate has that one's time and source
            found = (instant(memory.created_at), mark)
            marks[memory.id] = max(found, marks.get(memory.id, found))
    groups = {memory_id: mark for memory_id, (_, mark) in marks.items()}
    for ledger in ledgers:  # what one copy holds side by side is not one memory
        held = Counter(groups.get(memory_id) for memory_id in ledger.memories)
        groups = {memory_id: mark for memory_id, mark in groups.items() if held[mark] < 2}
    return groups


def _versions(
    ledger: Ledger, groups: dict[str, str], erasures: Erasures
) -> defaultdict[str, list[Version]]:
    """By group, with the one last that says how the memory stands in this copy."""
    found: defaultdict[str, list[Version]] = defaultdict(list)
    for entry in ledger.archive:
        group = groups.get(entry.memory.id, entry.memory.id)
        written, retired = stamps_of(ledger, entry)
        if entry.successor and groups.get(entry.successor) == group:
            retired = None  # it lives on in its twin
        found[group].append(Version(entry.memory, written, retired, entry))
    for memory in ledger.memories.values():
        version = Version(memory, stamp_of(ledger, memory), None, None)
        found[groups.get(memory.id, memory.id)].append(version)
    for versions in found.values():
        _put_standing_last(versions)
        versions[:] = [version for version in versions if not erasures.take(version.memory)]
    return found


def _put_standing_last(versions: list[Version]) -> None:
    """It must outrank the copy's own past, also where version 1 or a wrong clock left no proof."""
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
    """Where each copy gave up one memory for the other, the one that was said last stays."""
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
        restored_by = None if version is self._winner else entry.restored_by
        return replace(_stamped(entry, version), restored_by=restored_by)

    def _stands_here(self) -> bool:
        """Whether our memory is retired as the winner has it. Its stamp is then the winner's."""
        winner, last = self._winner, self._own[-1] if self._own else None
        if not (last and last.entry and winner.entry and last.memory == winner.memory):
            return False
        if last.entry.restored_by or _ending(last.entry) != _ending(winner.entry):
            return False
        self._raise(last, winner)
        return True

    def _is_new(self, version: Version) -> bool:
        """Whether we lack this entry of theirs. One that we have takes its later stamps."""
        assert version.entry
        for held in self._archived.get(version_mark(version.memory), ()):
            assert held.entry
            same = held.entry.archive_id == version.entry.archive_id
            if same or _ending(held.entry) == _ending(version.entry) or version.rank[0] == NEVER:
                self._raise(held, version if version is not self._winner else held)
                return False
        return True

    def _raise(self, held: Version, other: Version) -> None:
        assert held.entry
        entry = self._plan.revised.get(held.entry.archive_id) or _stamped(held.entry, held)
        retired = max(entry.retired or "", other.retired or "") or None
        raised = replace(entry, written=max(entry.written or NEVER, other.written), retired=retired)
        if raised != _stamped(held.entry, held):
            self._plan.revised[entry.archive_id] = raised

    def _displace(self, held: Version, arriving: list[Version]) -> None:
        """Our current version goes to the archive: as it did in the other copy, if it was there."""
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
        """Their current version goes to our archive, unless it is there."""
        archived = self._archived.get(version_mark(loser.memory))
        if archived:
            self._raise(archived[-1], loser)
        elif all(version.memory != loser.memory for version in others):
            entry = self._entry_of_loser(loser, self._own)
            if entry.ending is not Ending.AMENDED:
                self._plan.filed.append(entry)

    def _entry_of_loser(self, loser: Version, across: list[Version]) -> Archived:
        """It is a conflict only if the copy `across` never had what it says."""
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
    """What a person would miss. Saying a thing again changes none of it."""
    details = (memory.pinned, memory.expires_at, memory.confidence, memory.metadata, memory.extra)
    return memory.content, memory.tags, *details
