"""Taking another copy of a user's ledger, history and saved state into a store of any kind."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from user_memory.core.edit import MERGE, Edit
from user_memory.core.errors import InvalidInputError, TransferError
from user_memory.core.ledger import Ledger, message_keys
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Message, digest
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.erasure.erasing import destroy_messages, destroy_traces, traces_of
from user_memory.erasure.marks import Erasures
from user_memory.history import TAKEN_BACK
from user_memory.learning.position import JOB, realign
from user_memory.modes import mode_name_of
from user_memory.reports import MergeReport
from user_memory.storage.base import no_state
from user_memory.sync.ledgers import MergePlan, merge_ledgers
from user_memory.sync.other_copy import OtherCopy, checked_place, read_copy
from user_memory.sync.states import merge_states, overwritten_states

_BATCH = 1000
_UNFINISHED = "merge.erasing"  # in the cache, while the indexes may still hold what was erased


@dataclass
class HistoryPlan:
    """Our messages keep their numbers, and theirs follow."""

    erased: list[Message] = field(default_factory=list)  # ours, as they are now
    hidden: list[Message] = field(default_factory=list)  # ours, deleted as in the other copy
    shown: list[Message] = field(default_factory=list)  # ours again, after a merge was undone
    added: list[Message] = field(default_factory=list)
    # The origins of the messages that only we have erased, and that only they have.
    erased_here: set[str] = field(default_factory=set)
    erased_there: set[str] = field(default_factory=set)
    numbers: dict[int, int] = field(default_factory=dict)  # ours, by theirs


def merge(engine: Engine, scope: Scope, path: PathLike, dry_run: bool) -> MergeReport:
    """Take in what a folder or a file holds of the user, and report it."""
    if scope:
        raise InvalidInputError("A merge takes in every project and agent. Leave the scope out.")
    return _merge_copy(engine, read_copy(checked_place(path), engine.user_id), dry_run)


def _merge_copy(engine: Engine, other: OtherCopy, dry_run: bool) -> MergeReport:
    """If it is interrupted, running it again finishes it."""
    store, user_id = engine.store, engine.user_id
    if other.ledger and not engine.has_fixed_mode and store.read(user_id) is None:
        engine = engine.in_mode(mode_name_of(other.ledger))
    ours = engine.read()
    theirs = other.ledger or engine.blank_ledger()
    check_fit(ours, theirs)
    if other.states and not store.keeps_state:
        raise no_state(store)
    states = merge_states(store, user_id, other.states, dry_run=True)  # it finds our damage too
    lost = overwritten_states(store, user_id, states)

    # Nothing may be learned between two steps of a merge.
    with nullcontext() if dry_run else store.claim(user_id, JOB, wait=True):
        if not dry_run:
            realign(engine)
        before = engine.read()
        erasures = Erasures(theirs, before), Erasures(before, theirs)
        history = plan_history(store.messages(user_id), other.messages, *erasures)
        if dry_run:
            edit = Edit(before.copy(), MERGE, "")
            plan = merge_into(edit, theirs, other.learned, history)
        else:
            before, edit, plan = _carry_out(engine, theirs, other.learned, history, bool(states))
            states = merge_states(store, user_id, other.states)
    report = _report(engine, before, edit.ledger, plan, history)
    report["conflicts"] += [
        {"id": state.name, "content": f"the saved state {state.name}", "state": state.describe()}
        for state in lost
    ]
    return MergeReport(user_id=user_id, dry_run=dry_run, states=len(states), **report)


def _carry_out(
    engine: Engine,
    theirs: Ledger,
    learned: set[str],
    history: HistoryPlan,
    has_states: bool,
) -> tuple[Ledger, Edit, MergePlan]:
    """The ledger goes before the new messages, so that none is ever there as not learned."""
    store, user_id = engine.store, engine.user_id
    cache = store.cache(user_id)
    if history.erased or Erasures(theirs, engine.read(), history.erased_there):
        cache.put(_UNFINISHED, b"")
    if history.erased:
        destroy_messages(engine, history.erased)
    # Not through the engine: with the item cap, the result would depend on the order of merges.
    with store.transaction(engine.blank_ledger()) as ledger:
        before, edit = ledger.copy(), Edit(ledger, MERGE, "merged from another copy")
        plan = merge_into(edit, theirs, learned, history)
        arriving = [message for message in (*history.shown, *history.added) if not message.erased]
        if arriving or history.hidden or history.erased:
            edit.note_merged_messages(message_keys(arriving), message_keys(history.hidden))
        if has_states:
            edit.note_merged_states()
        edit.finish(max_items=0)
    store.replace_messages(user_id, [*history.shown, *history.hidden])
    for start in range(0, len(history.added), _BATCH):
        store.append_messages(user_id, history.added[start : start + _BATCH])
    if plan.erased or history.erased or cache.get(_UNFINISHED) is not None:
        destroy_traces(engine, traces_of(engine, plan.erased, history.erased))
        cache.delete(_UNFINISHED)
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


def plan_history(
    ours: Iterable[Message], theirs: Iterable[Message], in_ours: Erasures, in_theirs: Erasures
) -> HistoryPlan:
    """Match messages by what they are. The erasures are those of the two ledgers."""
    plan, last_seq = HistoryPlan(), 0
    incoming: dict[str, Message] = {}
    for message in theirs:
        is_filler = bool(message.erased) and message.erased == digest(message.seq)  # of migrate
        if message.archived_at != TAKEN_BACK and not is_filler:
            incoming[message.origin] = message
    held: set[str] = set()
    for own in ours:
        origin, last_seq = own.origin, own.seq
        other = incoming.get(origin)
        held.add(origin)
        if other:
            plan.numbers[other.seq] = own.seq
        if own.erased:
            plan.erased_here.update([] if other and other.erased else [origin])
        elif (other and other.erased) or in_ours.take_message(own):
            plan.erased.append(own)
            plan.erased_there.add(origin)
        elif other and own.archived_at == TAKEN_BACK:
            plan.shown.append(replace(own, archived_at=other.archived_at))
        elif other and other.archived_at and not own.archived_at:
            plan.hidden.append(replace(own, archived_at=other.archived_at))
    for origin, message in incoming.items():
        if origin not in held:
            plan.erased_there.update([origin] if message.erased else [])
            new = message.tombstone() if in_theirs.take_message(message) else message
            plan.numbers[message.seq] = last_seq + len(plan.added) + 1
            plan.added.append(replace(new, seq=plan.numbers[message.seq]))
    return plan


def check_fit(ours: Ledger, theirs: Ledger) -> None:
    """Refuse two ledgers that cannot be one."""
    if ours.layout != theirs.layout:
        raise TransferError(
            f"Nothing was merged. The memories of {ours.user_id} are kept as {ours.mode} here and "
            f"as {theirs.mode} there. Import the other file, which converts them."
        )
    for record in ours.unreadable:
        raise TransferError(f"Nothing was merged. {record} Run `repair()` first.")


def merge_into(edit: Edit, theirs: Ledger, learned: set[str], history: HistoryPlan) -> MergePlan:
    """Merge the other ledger into the one that is being edited."""
    ours = edit.ledger
    check_fit(ours, theirs)
    in_ours = Erasures(theirs, ours, history.erased_there)
    in_theirs = Erasures(ours, theirs, history.erased_here)
    summaries = [replace(s, last_seq=history.numbers.get(s.last_seq, 0)) for s in theirs.summaries]
    plan = merge_ledgers(edit, replace(theirs, summaries=summaries), in_ours, in_theirs, learned)
    if in_ours or in_theirs:
        edit.drop_judged_reasons()
    return plan
