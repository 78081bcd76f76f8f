"""Merging two versions of one file with no store around them, as git asks of a merge driver."""

from collections.abc import Iterable
from pathlib import Path

from user_memory.core.edit import MERGE, Edit, forget
from user_memory.core.errors import TransferError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Message
from user_memory.core.stamps import stamp_of
from user_memory.erasure.marks import Erasures
from user_memory.storage.codec import dumps
from user_memory.storage.document import to_document
from user_memory.storage.history_file import history_lines
from user_memory.storage.json_store import state_file_bytes
from user_memory.sync.merging import HistoryPlan, merge_into, plan_history
from user_memory.sync.other_copy import read_store_file
from user_memory.sync.states import later_state


def merged_file(ancestor: Path, ours: Path, theirs: Path, name: str) -> bytes:
    """The merged content. `ancestor` may be empty, and `name` is the file's real one."""
    own, other = read_store_file(ours, name), read_store_file(theirs, name)
    if bool(own.ledger) != bool(other.ledger) or len(own.states) != len(other.states):
        raise TransferError(f"Nothing was merged. The two versions of {name} are of two kinds.")
    if own.ledger and other.ledger:
        ledger, their_ledger = own.ledger, other.ledger
        common = _ancestor(ancestor)
        if common:
            _note_hand_edits(common, ledger, their_ledger)
            _note_hand_edits(common, their_ledger, ledger)
        edit = Edit(ledger, MERGE, "merged by git")
        merge_into(edit, their_ledger, other.learned, HistoryPlan())
        edit.finish(max_items=0)
        return dumps(to_document(ledger), indent=True)
    if own.states:
        state = later_state(other.states[0], own.states[0]) or own.states[0]
        return state_file_bytes(own.user_id, state)
    return b"".join(history_lines(own.user_id, _merged_messages(own.messages, other.messages)))


def _ancestor(path: Path) -> Ledger | None:
    """It only refines the merge, so one that is missing or was damaged is no obstacle."""
    try:
        return read_store_file(path).ledger
    except TransferError:
        return None


def _note_hand_edits(common: Ledger, ledger: Ledger, other: Ledger) -> None:
    """An edit by hand leaves no stamp, but it shows against the common ancestor."""
    edit, known = Edit(ledger, "", ""), {memory.id for memory in ledger.all_versions()}
    removed = set()
    for former in common.memories.values():
        memory = ledger.memories.get(former.id)
        if former.id not in known and other.memories.get(former.id) == former:
            removed.add(former.id)
        elif memory and memory != former and stamp_of(ledger, memory) == stamp_of(common, former):
            edit.restamp(memory)
    if removed:
        forget(other, removed)


def _merged_messages(ours: list[Message], theirs: list[Message]) -> Iterable[Message]:
    blank = Ledger("", "", "")
    none = Erasures(blank, blank)
    plan = plan_history(ours, theirs, none, none)
    changed = [*map(Message.tombstone, plan.erased), *plan.hidden, *plan.shown, *plan.added]
    return {message.seq: message for message in (*ours, *changed)}.values()
