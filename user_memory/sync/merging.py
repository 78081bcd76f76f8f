"""Taking another copy of a user's ledger, history and saved state into a store of any kind."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from user_memory.core.edit import MERGE, Edit
from user_memory.core.errors import InvalidInputError, TransferError
from user_memory.core.ledger import MERGED, MERGED_STATES, Ledger, message_key, message_keys
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Message, digest
from user_memory.core.scope import Scope
from user_memory.core.stamps import copy_name
from user_memory.dify import delete_remotely
from user_memory.engine import Engine
from user_memory.erasure.erasing import check_settings, destroy_traces, traces_of
from user_memory.erasure.marks import Erasures, erased_state_test
from user_memory.erasure.wording import struck_in_both
from user_memory.history import TAKEN_BACK
from user_memory.learning.position import JOB, realign
from user_memory.modes import mode_name_of
from user_memory.reports import MergeReport
from user_memory.state import as_lost, change_states, if_absent, key_that_lost
from user_memory.storage.base import MemoryStore, no_state
from user_memory.storage.state import State
from user_memory.sync.ledgers import MergePlan, count_hand_edits, merge_ledgers
from user_memory.sync.other_copy import OtherCopy, checked_place, read_copy

_BATCH = 1000
_LOST_VALUES_KEPT = 5  # for each saved state


@dataclass
class HistoryPlan:
    """What a merge does to our history. Our messages keep their numbers, and theirs follow."""

    erased: list[Message] = field(default_factory=list)  # ours, as they are now
    struck: list[Message] = field(default_factory=list)  # ours, without the words that they erased
    hidden: list[Message] = field(default_factory=list)  # ours, deleted as in the other copy
    shown: list[Message] = field(default_factory=list)  # ours again, after a merge was undone
    added: list[Message] = field(default_factory=list)
    erased_here: set[str] = field(default_factory=set)  # origins that only we have erased
    erased_there: set[str] = field(default_factory=set)  # origins that only they have erased
    numbers: dict[int, int] = field(default_factory=dict)  # our number for each of theirs


@dataclass
class StatePlan:
    """What a merge does to our saved states."""

    erased: list[State] = field(default_factory=list)  # ours, which either copy has erased
    taken: list[State] = field(default_factory=list)  # their saves and deletions that win
    lost: list[tuple[State, int]] = field(default_factory=list)  # with the winner's version


def merge(engine: Engine, scope: Scope, path: PathLike, dry_run: bool) -> MergeReport:
    """Take in what a folder or a file holds of the user, and report it."""
    if scope:
        raise InvalidInputError("A merge takes in every project and agent. Leave the scope out.")
    return merge_copy(engine, read_copy(checked_place(path), engine.user_id), dry_run)


def merge_copy(engine: Engine, other: OtherCopy, dry_run: bool) -> MergeReport:
    """Take in a copy that has been read. If this is interrupted, running it again finishes it."""
    store, user_id = engine.store, engine.user_id
    if other.ledger and not engine.has_fixed_mode and store.read(user_id) is None:
        engine = engine.in_mode(mode_name_of(other.ledger))
    ours = engine.read()
    theirs = other.ledger or engine.blank_ledger()
    _check_fit(ours, theirs)
    if other.states and not store.keeps_state:
        raise no_state(store)
    states = _plan_states(store, user_id, other.states, erased_state_test(ours, theirs))

    # Nothing may be learned between two steps of a merge.
    with nullcontext() if dry_run else store.claim(user_id, JOB, wait=True):
        before = engine.read() if dry_run else realign(engine)
        erasures = Erasures(theirs, before), Erasures(before, theirs)
        history = plan_history(store.messages(user_id), other.messages, *erasures)
        if dry_run:
            edit = Edit.rehearsal(before)
            plan = merge_into(edit, theirs, other.learned, history)
        else:
            before, edit, plan = _carry_out(engine, theirs, other.learned, history, states)
    report = _report(engine, before, edit.ledger, plan, history)
    report["conflicts"] += [_state_conflict(state) for state, _ in states.lost]
    taken = sum(not key_that_lost(state) for state in states.taken)
    return MergeReport(user_id=user_id, dry_run=dry_run, states=taken, **report)


def _carry_out(
    engine: Engine, theirs: Ledger, learned: set[str], history: HistoryPlan, states: StatePlan
) -> tuple[Ledger, Edit, MergePlan]:
    """Write the merge, and return our ledger as it was, its edit and the plan of that.

    Erasures go first. The ledger goes before the new messages, since it says which of them were
    learned from already.
    """
    store, user_id, mode = engine.store, engine.user_id, engine.mode
    losing_text = store.messages_at(user_id, [m.seq for m in (*history.erased, *history.struck)])
    if losing_text or theirs.erasures.keys() - engine.read().erasures.keys():
        check_settings(engine)
    if losing_text:
        delete_remotely(engine, [message.seq for message in losing_text])
        store.replace_messages(user_id, [*map(Message.tombstone, history.erased), *history.struck])
    for state in states.erased:
        store.change_state(user_id, state.key, partial(_erased_in_other_copy, state))
    keep_lost_values(store, user_id, [state for state, _ in states.lost])

    # Not through `engine.edit`: with the item cap, the result would depend on the order of merges.
    with store.transaction(engine.blank_ledger()) as ledger:
        before = ledger.copy()
        edit = Edit(ledger, MERGE, "merged from another copy", made_in=copy_name(store.location))
        plan = merge_into(edit, theirs, learned, history)
        arriving = [message for message in (*history.shown, *history.added) if not message.erased]
        if arriving or history.hidden:
            edit.note_for_undo(MERGED, [message_keys(arriving), message_keys(history.hidden)])
        if states.lost:
            versions = {as_lost(state).key: version for state, version in states.lost}
            edit.note_for_undo(MERGED_STATES, versions)
        if losing_text or states.erased or not all(map(key_that_lost, states.taken)):
            edit.log_anyway()  # Otherwise an `undo` that is meant for this takes the change before.
        edit.finish(max_items=0)

    store.replace_messages(user_id, [*history.shown, *history.hidden])
    for start in range(0, len(history.added), _BATCH):
        store.append_messages(user_id, history.added[start : start + _BATCH])
    merge_states(store, user_id, states.taken)
    if plan.erased or losing_text:
        destroy_traces(engine, traces_of(mode, plan.erased, losing_text))
    return before, edit, plan


def _report(
    engine: Engine, before: Ledger, after: Ledger, plan: MergePlan, history: HistoryPlan
) -> Json:
    old, new = before.memories, after.memories
    erased = {memory.id for memory in plan.erased}
    return {
        "added": len(new.keys() - old.keys()),
        "updated": sum(old[memory_id] != new[memory_id] for memory_id in new.keys() & old.keys()),
        "archived": len(old.keys() - new.keys() - erased),
        "erased": len(erased - new.keys()),
        "conflicts": [{"id": m.id, "content": engine.mode.titled_text(m)} for m in plan.conflicts],
        "messages_added": sum(message.visible for message in (*history.shown, *history.added)),
        "messages_erased": len(history.erased),
    }


# The ledger


def merge_into(
    edit: Edit,
    theirs: Ledger,
    learned: set[str],
    history: HistoryPlan,
    ancestor: Ledger | None = None,
) -> MergePlan:
    """Merge the other ledger into the one that is being edited.

    Args:
        learned: The keys of the messages that the other copy has learned from.
        ancestor: The ledger that both began as, if it is known. It shows more edits made by hand.
    """
    ours = edit.ledger
    _check_fit(ours, theirs)
    in_ours = Erasures(theirs, ours, history.erased_there)
    in_theirs = Erasures(ours, theirs, history.erased_here)
    if _is_wiped(ours, in_ours) and not _is_wiped(theirs, in_theirs) and theirs.all_versions():
        edit.take_shape_of(theirs)
    summaries = [replace(s, last_seq=history.numbers.get(s.last_seq, 0)) for s in theirs.summaries]
    theirs = count_hand_edits(edit, replace(theirs, summaries=summaries), in_ours, ancestor)
    # If the user says again what we have erased, it must not count as learned already.
    learned = learned - set(map(message_key, history.erased_here))
    plan = merge_ledgers(edit, theirs, in_ours, in_theirs, learned)
    if in_ours or in_theirs:
        edit.drop_judged_reasons()
    return plan


def _is_wiped(ledger: Ledger, erasures: Erasures) -> bool:
    """Tell whether all of a ledger's memories were erased, in that copy or in the other."""
    versions = ledger.all_versions()
    return ledger.is_vacated or (bool(versions) and all(map(erasures.cover, versions)))


def _check_fit(ours: Ledger, theirs: Ledger) -> None:
    """Refuse two ledgers that cannot be one."""
    pairs = ((ours, theirs), (theirs, ours))
    if ours.layout != theirs.layout and not any(_is_wiped(a, Erasures(b, a)) for a, b in pairs):
        raise TransferError(
            f"Nothing was merged. The memories of {ours.user_id} are kept as {ours.mode} here and "
            f"as {theirs.mode} there. Import the other file, which converts them."
        )
    for record in ours.unreadable:
        raise TransferError(f"Nothing was merged. {record} Run `repair()` first.")


# The history


def plan_history(
    ours: Iterable[Message], theirs: Iterable[Message], in_ours: Erasures, in_theirs: Erasures
) -> HistoryPlan:
    """Match two histories' messages by what they are, and not by where they stand.

    `in_ours` is what their ledger erases in our copy, and `in_theirs` the reverse.
    """
    plan, last_seq = HistoryPlan(), 0
    incoming = {
        identity: message
        for identity, message in _identified(theirs)
        if message.archived_at != TAKEN_BACK
        if message.erased != digest(message.seq)  # `migrate` fills a gap in the numbers so.
    }
    held = set()
    for identity, own in _identified(ours):
        other, last_seq = incoming.get(identity), own.seq
        held.add(identity)
        if other:
            plan.numbers[other.seq] = own.seq
        if own.erased:
            if not (other and other.erased):
                plan.erased_here.add(own.origin)
        elif other.erased if other else in_ours.cover_message(own):
            plan.erased.append(own)
            plan.erased_there.add(own.origin)
        elif other:
            _plan_shared_message(plan, own, other)
    for identity, message in incoming.items():
        if identity not in held:
            if message.erased:
                plan.erased_there.add(message.origin)
            new = message.tombstone() if in_theirs.cover_message(message) else message
            plan.numbers[message.seq] = last_seq + len(plan.added) + 1
            plan.added.append(replace(new, seq=plan.numbers[message.seq]))
    return plan


def _identified(history: Iterable[Message]) -> Iterator[tuple[tuple[str, int], Message]]:
    """Yield each message with its origin and the number of times that this was erased before.

    So a message that is recorded again after its erasure is not taken for the erased one.
    """
    times_erased: Counter[str] = Counter()
    for message in history:
        origin = message.origin
        yield (origin, times_erased[origin]), message
        if message.erased:
            times_erased[origin] += 1


def _plan_shared_message(plan: HistoryPlan, own: Message, other: Message) -> None:
    merged = struck_in_both(own, other)
    if merged != own:
        plan.struck.append(merged)
    if own.archived_at == TAKEN_BACK:
        plan.shown.append(replace(merged, archived_at=other.archived_at))
    elif other.archived_at and not own.archived_at:
        plan.hidden.append(replace(merged, archived_at=other.archived_at))


# Saved states


def later_state(theirs: State, ours: State | None) -> State | None:
    """Return what to write so that an erasure, or else the later save, stands. None keeps ours."""
    if ours is None or theirs.erases(ours):
        return theirs.in_place_of(ours)
    is_later = theirs.rank() > ours.rank() and not ours.erases(theirs)
    return theirs.in_place_of(ours) if is_later else None


def merge_states(
    store: MemoryStore, user_id: str, incoming: Iterable[State], *, dry_run: bool = False
) -> list[State]:
    """Take each later save and each later removal, and return those."""
    changes = [(state.key, partial(later_state, state)) for state in incoming]
    return change_states(store, user_id, changes, dry_run)


def _plan_states(
    store: MemoryStore, user_id: str, incoming: list[State], was_erased: Callable[[State], bool]
) -> StatePlan:
    ours: dict[str, State | None] = {state.key: state for state in store.states(user_id)}
    plan = StatePlan(erased=[state for state in ours.values() if state and was_erased(state)])
    ours |= {state.key: _erased_in_other_copy(state, state) for state in plan.erased}
    for theirs in incoming:
        own = ours.get(theirs.key)
        winner = None if was_erased(theirs) else later_state(theirs, own)
        if winner is None:
            continue
        plan.taken.append(winner)
        # What an erasure takes is neither kept nor named.
        is_overwritten = own and not own.removed and winner.removed != "erased"
        if own and is_overwritten and own.value != winner.value and not key_that_lost(own):
            plan.lost.append((own, winner.version))
    return plan


def _erased_in_other_copy(seen: State, held: State | None) -> State | None:
    """Return a tombstone that is dated back, so that it spares a later use of the same name."""
    if held is None or held.removed or held.created_at != seen.created_at:
        return None
    return replace(held.tombstone("erased"), updated_at=held.created_at or held.updated_at)


def keep_lost_values(store: MemoryStore, user_id: str, losers: list[State]) -> None:
    """Keep values that lose in a merge under other names, and drop the oldest that were kept."""
    if not losers:
        return
    earlier = defaultdict(list)
    for state in sorted(store.states(user_id), key=State.rank):
        earlier[key_that_lost(state)].append(state)
    for loser in losers:
        kept = as_lost(loser)
        store.change_state(user_id, kept.key, partial(if_absent, kept))
        for old in earlier[loser.key][: 1 - _LOST_VALUES_KEPT]:
            if old.key != kept.key:
                store.change_state(user_id, old.key, old.tombstone("deleted").in_place_of)


def _state_conflict(state: State) -> Json:
    name = as_lost(state).name
    content = f"the saved state {state.name}, which is kept as {name}"
    return {"id": state.name, "content": content, "state": state.describe(), "kept_as": name}
