"""Suggestions: possible facts that learning was not sure of, which wait for a decision.

A suggestion is kept as an entry of the archive that was never current. So no search or context
gives it, while merging, exporting and erasing treat it like any other version of a memory.
"""

from collections.abc import Mapping
from dataclasses import replace

from user_memory.core.edit import Edit
from user_memory.core.ledger import Ledger
from user_memory.core.records import Archived, Ending, Memory
from user_memory.core.scope import Scope
from user_memory.core.text import folded
from user_memory.core.times import DAY_SECONDS, instant, now
from user_memory.modes import Mode
from user_memory.reports import Suggestion

LAPSES_AFTER_DAYS = 30
MOST_WAITING = 50
# A key of a suggestion's metadata: the id of a memory that a chat model was not allowed to change.
REPLACES = "replaces"


def waiting(mode: Mode, ledger: Ledger) -> list[Archived]:
    """Return the suggestions that are neither decided nor lapsed, the most likely first."""
    oldest = instant(now()) - LAPSES_AFTER_DAYS * DAY_SECONDS
    fresh = [entry for entry in _undecided(ledger) if instant(entry.ended_at) >= oldest]
    if not fresh:
        return []
    fresh.sort(key=lambda entry: -(entry.memory.confidence or 0))

    # Two merged copies may each have suggested one fact, or one of them has stored it.
    settled = [entry.memory for entry in ledger.archive if entry.ending is Ending.REJECTED]
    seen = {_wording(mode, memory) for memory in (*settled, *ledger.memories.values())}
    distinct = []
    for entry in fresh:
        wording = _wording(mode, entry.memory)
        if wording not in seen:
            seen.add(wording)
            distinct.append(entry)
    return distinct[:MOST_WAITING]


def _undecided(ledger: Ledger) -> list[Archived]:
    suggested = [e for e in ledger.archive if e.ending is Ending.SUGGESTED and not e.restored_by]
    if not suggested:
        return []
    # A decision, here or in a merged copy, leaves another version under the same id.
    no_decision = (Ending.SUGGESTED, Ending.UNDONE)
    decided = {entry.memory.id for entry in ledger.archive if entry.ending not in no_decision}
    decided.update(ledger.memories)
    return [entry for entry in suggested if entry.memory.id not in decided]


def _wording(mode: Mode, memory: Memory) -> tuple[str, Scope]:
    return folded(mode.text(memory)), Scope.of(memory)


def suggest(edit: Edit, memory: Memory) -> None:
    """Put a possible fact on the list."""
    reason = "learning was not sure of it"
    edit.file_away(Archived("", memory, Ending.SUGGESTED, reason, edit.change.at, ""))


def drop_lapsed(mode: Mode, edit: Edit) -> None:
    """Remove the suggestions that are too old or were crowded out. Their messages stay."""
    staying = {entry.memory.id for entry in waiting(mode, edit.ledger)}
    lapsed = {entry.memory.id for entry in _undecided(edit.ledger)} - staying
    if lapsed:
        edit.drop_suggestions(lapsed)


def as_suggestion(mode: Mode, memory: Memory, accepted: bool | None = None) -> Suggestion:
    """Return a suggested record as the client hands it out."""
    return Suggestion(**vars(mode.as_result(memory)), accepted=accepted)


def reject(edit: Edit, entry: Archived) -> None:
    """Turn a suggestion down. The same words are not suggested again."""
    reason = "the user turned it down"
    edit.file_away(Archived("", entry.memory, Ending.REJECTED, reason, edit.change.at, ""))


def decide(mode: Mode, edit: Edit, verdicts: Mapping[str, bool | str]) -> list[Suggestion]:
    """Accept or reject waiting suggestions by their ids. A text accepts one in those words."""
    decided = []
    for entry in waiting(mode, edit.ledger):
        if entry.memory.id not in verdicts:
            continue
        verdict, memory = verdicts[entry.memory.id], entry.memory
        if isinstance(verdict, str):
            memory = mode.draft(mode.content_from(verdict), current=memory, at=memory.said)
        if verdict:
            memory = _accept(mode, edit, entry, replace(memory, confidence=1.0))
        else:
            reject(edit, entry)
        decided.append(as_suggestion(mode, memory, accepted=bool(verdict)))
    return decided


def _accept(mode: Mode, edit: Edit, entry: Archived, memory: Memory) -> Memory:
    replaced = edit.ledger.memories.get(memory.metadata.get(REPLACES, ""))
    if replaced is None:
        edit.accept_suggestion(entry, memory)
        return memory
    updated = mode.draft(None, current=replaced, at=memory.said, sources=memory.sources)
    updated = replace(updated, content=memory.content, origins=replaced.origins + memory.origins)
    edit.close_suggestion(entry)
    edit.revise(replaced, updated, reason="the user accepted the change")
    return updated
