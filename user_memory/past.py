"""The past of a user's memories: the archive, versions, conversations, the log, and undoing."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from user_memory import history, memories
from user_memory.core.edit import ERASE, MERGE
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Filters
from user_memory.core.ledger import MERGED, MERGED_STATES, Ledger, message_key, split_keys
from user_memory.core.limits import unknown_id
from user_memory.core.periods import lineage, listed_archive, past_periods
from user_memory.core.records import Archived, Change, Ending, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.stamps import copy_name
from user_memory.core.times import instant
from user_memory.core.undo import last_own_change, undo_last, was_built_on
from user_memory.engine import Engine
from user_memory.reports import Effect, Explanation, LogEntry, SessionInfo
from user_memory.results import MemoryVersion, stored_message
from user_memory.state import own_name, put_back
from user_memory.storage.state import State


def archived(engine: Engine, filters: Filters) -> list[MemoryVersion]:
    """Return the archived versions that pass the filters, in the order in which they ended."""
    passes = filters.test()
    entries = listed_archive(engine.read())
    return [_as_version(engine, entry) for entry in entries if passes(entry.memory)]


def _as_version(engine: Engine, entry: Archived) -> MemoryVersion:
    return MemoryVersion(
        **vars(engine.mode.as_result(entry.memory)),
        status=entry.ending.value,
        reason=entry.reason,
        ended_at=entry.ended_at,
        successor=entry.successor,
        archive_id=entry.archive_id,
    )


def _memory_id(ledger: Ledger, scope: Scope, given: str) -> str:
    """Return the id of the memory that an id or an archive id names."""
    found = memories.seen_id(ledger, scope, given)
    owners = {memory.id: memory.id for memory in ledger.all_versions()}
    owners |= {entry.archive_id: entry.memory.id for entry in ledger.archive}
    if found not in owners:
        raise unknown_id(given, "memory")
    return owners[found]


def versions(engine: Engine, scope: Scope, memory_id: str) -> list[MemoryVersion]:
    """Return a memory's versions, with what it replaced and what replaced it, oldest first."""
    ledger = engine.read()
    ids = lineage(ledger, _memory_id(ledger, scope, memory_id))
    true_periods = {entry.archive_id: entry for entry in past_periods(ledger)}
    found = [
        _as_version(engine, true_periods.get(entry.archive_id, entry))
        for entry in ledger.archive
        if entry.memory.id in ids
    ]
    found += [
        MemoryVersion(**vars(engine.mode.as_result(memory)), status="current")
        for memory in ledger.memories.values()
        if memory.id in ids
    ]
    return sorted(found, key=lambda version: instant(version.said_at))


def explain(engine: Engine, scope: Scope, memory_id: str) -> Explanation:
    """Tell how a memory came to be. It may be current, archived or only suggested."""
    ledger = engine.read()
    memory_id = _memory_id(ledger, scope, memory_id)
    all_versions = versions(engine, scope, memory_id)
    own = [version for version in all_versions if version.id == memory_id]
    latest = next((version for version in own if version.status == "current"), own[-1])

    # Messages of different projects may share an id, so a learned memory goes by their origins.
    origins = {o for m in ledger.all_versions() if m.id == memory_id for o in m.origins}
    filters = Filters(scope=scope)
    excerpt: dict[int, Message] = {}
    for source in latest.sources:
        named = engine.store.messages_with(engine.user_id, "id", source)
        cited = [message for message in named if message.origin in origins] or named
        for message in filter(filters.test(), cited):
            around = (
                *history.quotable(engine, [message]),
                *history.neighbours(engine, message, filters),
            )
            excerpt |= {each.seq: each for each in around}
    messages = [stored_message(excerpt[seq]) for seq in sorted(excerpt)]
    return Explanation(memory=latest, messages=messages, versions=all_versions)


def sessions(engine: Engine, scope: Scope) -> list[SessionInfo]:
    """Return each conversation's span of time and its size, earliest first."""
    filters = Filters(scope=scope)
    times: dict[str, list[str]] = defaultdict(list)
    message_counts: Counter[str] = Counter()
    for message in history.select(engine, filters):
        times[message.session_id].append(message.said)
        message_counts[message.session_id] += 1
    for memory in memories.select(engine.read(), filters):
        times[memory.session_id].append(memory.said)
    found = [
        SessionInfo(
            session_id=session_id,
            first=min(stamps, key=instant),
            last=max(stamps, key=instant),
            messages=message_counts[session_id],
            memories=len(stamps) - message_counts[session_id],
        )
        for session_id, stamps in times.items()
    ]
    return sorted(found, key=lambda session: instant(session.first))


def log(engine: Engine, ledger: Ledger, scope: Scope) -> list[LogEntry]:
    """Return the changes that the scope sees, oldest first, each with its effects.

    The log itself holds only ids. To find the text that a change wrote, this walks back in time
    from the current memories, putting back what each change displaced.
    """
    displaced: dict[str, list[Archived]] = defaultdict(list)
    for entry in ledger.archive:
        displaced[entry.change].append(entry)
    apart: dict[str, list[str]] = defaultdict(list)
    for label, group in ledger.kept_apart.items():
        apart[label.partition("-")[0]] += group
    as_it_was = {entry.memory.id: entry.memory for entry in ledger.archive} | ledger.memories
    hidden = memories.hidden_ids(ledger, scope)
    entries = []
    for change in reversed(ledger.changes):
        affected = [
            (e.memory, e.reason) for e in displaced[change.id] if e.successor != e.memory.id
        ]
        written = [each for each in change.written if each in as_it_was]
        if change.action in ("consolidate", "review"):  # What these only touch up is not named.
            earlier = displaced[change.id]
            touched_up = {e.memory.id for e in earlier if e.ending is not Ending.UPDATED}
            written = [each for each in written if each not in touched_up]
        affected += [(as_it_was[each], change.reason) for each in written]
        if change.action == "review":
            affected += [(as_it_was[i], "kept apart") for i in apart[change.id] if i in as_it_was]
        touched = {*change.written, *change.retired}
        if not touched or touched - hidden:
            entries.append(_as_entry(engine, change, affected, hidden))
        as_it_was |= {entry.memory.id: entry.memory for entry in reversed(displaced[change.id])}
    return entries[::-1]


def _as_entry(
    engine: Engine, change: Change, affected: list[tuple[Memory, str]], hidden: set[str]
) -> LogEntry:
    return LogEntry(
        id=change.id,
        at=change.at,
        action=change.action,
        reason=change.reason,
        written=[each for each in change.written if each not in hidden],
        retired=[each for each in change.retired if each not in hidden],
        undone_at=change.undone_at,
        effects=[
            Effect(id=memory.id, content=engine.mode.titled_text(memory), reason=reason)
            for memory, reason in affected
            if memory.id not in hidden
        ],
    )


def undo(engine: Engine, scope: Scope, dry_run: bool, reopen: bool) -> LogEntry | None:
    """Take back this copy's last standing change and return it, or None if there is none."""
    ledger = engine.read()
    if dry_run or _change_to_undo(engine, ledger, scope) is None:
        return _undo_in(engine, ledger.copy(), scope, reopen)
    with engine.store.transaction(engine.blank_ledger()) as ledger:
        undone = _undo_in(engine, ledger, scope, reopen)
    if undone:
        engine.store.replace_messages(engine.user_id, _before_merge(engine, ledger, undone.id))
        for lost, version in _lost_states(engine, ledger, undone.id):
            put_back(engine.store, engine.user_id, lost, version)
    return undone


def _change_to_undo(engine: Engine, ledger: Ledger, scope: Scope) -> Change | None:
    """Return the change that `undo` is meant for, or raise an error if it must stand."""
    here = copy_name(engine.store.location)
    change = last_own_change(ledger, here, inherits=not (here and _is_in_git(engine)))
    follows_erasure = change.action == ERASE if change else ledger.is_vacated
    if follows_erasure:
        raise InvalidInputError(
            "The last change is an erasure, which cannot be undone. To take back something from "
            "before it, use `restore` or `delete`."
        )
    if change is None:
        return None
    if scope and change.action == MERGE:
        raise InvalidInputError(
            "The last change is a merge, of every project and agent. Undo it with no scope."
        )
    touched = {*change.written, *change.retired}
    was_moved_from_here = change.action == "move" and any(
        entry.change == change.id and scope.owns(entry.memory) for entry in ledger.archive
    )
    if touched & memories.hidden_ids(ledger, scope) and not was_moved_from_here:
        raise InvalidInputError(
            "The last change is of another project or agent. Undo it there, or with no scope."
        )
    if was_built_on(ledger, change):
        raise InvalidInputError(
            f"The last change here is the {change.action} of {change.at[:19]}, and another copy of "
            "the store has changed the same memory since. Use `restore`, `update` or `delete`."
        )
    return change


def _is_in_git(engine: Engine) -> bool:
    folder = Path(engine.store.location).resolve()
    return any((each / ".git").exists() for each in (folder, *folder.parents))


def _undo_in(engine: Engine, ledger: Ledger, scope: Scope, reopen: bool) -> LogEntry | None:
    change = _change_to_undo(engine, ledger, scope)
    if change is None:
        return None
    entry = next(entry for entry in log(engine, ledger, Scope()) if entry.id == change.id)
    effects = entry.effects + _effects_besides_memories(engine, ledger, change)
    undone_at = undo_last(ledger, change, reopen=reopen).undone_at
    return replace(entry, effects=effects, undone_at=undone_at)


def _effects_besides_memories(engine: Engine, ledger: Ledger, change: Change) -> list[Effect]:
    """Name the saved states and the messages that undoing a merge takes back."""
    effects = [
        Effect(id=own_name(lost), content=f"the saved state {own_name(lost)}", reason=change.reason)
        for lost, _ in _lost_states(engine, ledger, change.id)
    ]
    if count := len(_before_merge(engine, ledger, change.id)):
        content = "1 message" if count == 1 else f"{count:,} messages"
        effects.append(Effect(id="messages", content=content, reason=change.reason))
    return effects


def _lost_states(engine: Engine, ledger: Ledger, change_id: str) -> list[tuple[State, int]]:
    """Return the values that a merge replaced, each with the version that replaced it."""
    versions_by_key = ledger.progress.get(MERGED_STATES, {}).get(change_id, {})
    kept = (engine.store.read_state(engine.user_id, key) for key in versions_by_key)
    return [(state, versions_by_key[state.key]) for state in kept if state and not state.removed]


def _before_merge(engine: Engine, ledger: Ledger, change_id: str) -> list[Message]:
    """Return the messages that a merge brought as hidden, and those that it hid as shown."""
    keys = ledger.progress.get(MERGED, {}).get(change_id)
    if not keys:
        return []
    brought, hidden = map(split_keys, keys)
    changed = []
    for message in engine.store.messages(engine.user_id):
        key = message_key(message.origin)
        if not message.erased and (key in brought or key in hidden):
            archived_at = history.TAKEN_BACK if key in brought else None
            changed.append(replace(message, archived_at=archived_at))
    return changed
