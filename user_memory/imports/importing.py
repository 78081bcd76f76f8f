"""Importing files: all of them are read and checked before anything is changed."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from user_memory.core.edit import Edit
from user_memory.core.errors import TransferError
from user_memory.core.ledger import PROCESSED, SET_ASIDE, SUMMARISED, Ledger
from user_memory.core.records import Json, Message, Progress
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.imports.file_contents import MOST_FAULTS_NAMED, FileContents, keep_one_user
from user_memory.imports.folders import File, ManyFiles, is_folder, nothing_usable, read_contents
from user_memory.imports.new_memories import NewMemories
from user_memory.imports.new_messages import KNOWN, NewMessages
from user_memory.imports.reading import checked_format
from user_memory.modes import mode_name_of
from user_memory.reports import ImportReport
from user_memory.state import change_states
from user_memory.storage.base import MemoryStore, no_state
from user_memory.storage.state import State, state_key

logger = logging.getLogger(__name__)


def import_files(
    engine: Engine,
    scope: Scope,
    file: File | list[File],
    *,
    format: str | None = None,
    source_user: str | None = None,
    merge_users: bool = False,
    local: bool = True,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Add what is new in a file, a folder or a list of them. `UserMemory` has the arguments.

    A user who has no memories yet takes the mode of an imported store, unless a mode was named.
    """
    format = checked_format(format)
    engine.read()  # It tells the engine the user's present mode, and finds damage early.
    with tempfile.TemporaryFile() as spool:
        many = None
        if isinstance(file, list) or is_folder(file):
            many = ManyFiles(spool, format, local=local)
            many.read(file if isinstance(file, list) else [file], progress)
            files = many.contents
        else:
            files = [read_contents(file, spool, format, progress, local=local)]
        if files and not merge_users:
            keep_one_user(files, source_user, engine.user_id)
        if not engine.has_fixed_mode:
            engine = _in_mode_of(files, engine)
        memories = NewMemories(engine, scope)
        files = [each for each in files if _check_memories(each, memories, many)]
        states = [state for each in files for state in each.states()]
        if states and not engine.store.keeps_state:
            raise no_state(engine.store)
        counts = _store(engine, files, memories, scope, dry_run)

    report: Json = {"user_id": engine.user_id, "mode": engine.mode_name}
    report |= _report(files, counts, many, dry_run)
    if states:
        report["states_added"] = _import_states(
            engine.store, engine.user_id, states, scope, dry_run=dry_run
        )
    return ImportReport(**report)


def _in_mode_of(files: list[FileContents], engine: Engine) -> Engine:
    """For a new user, an engine in the mode of the first store's file."""
    ledger = next((ledger for file in files for ledger in file.ledgers()), None)
    if ledger is None or engine.store.read(engine.user_id) is not None:
        return engine
    return engine.in_mode(mode_name_of(ledger))


def _check_memories(file: FileContents, memories: NewMemories, many: ManyFiles | None) -> bool:
    """Take a file's memories, and say whether the file is of any use."""
    offered_before = memories.offered
    file.take(memories.take_notes(file.notes()))
    for ledger in file.ledgers():
        file.take(memories.take_ledger(ledger))
    if memories.offered > offered_before or file.last_message or file.states() or not file.faults:
        return True
    if many is None:
        raise TransferError(nothing_usable(file))
    many.fail(file.name, nothing_usable(file))
    return False


def _store(
    engine: Engine,
    files: list[FileContents],
    memories: NewMemories,
    scope: Scope,
    dry_run: bool,
) -> Counter[str]:
    """The counts of `NewMemories.put_into`, and of the `messages` added."""
    store, user_id = engine.store, engine.user_id
    if not (memories or any(file.last_message for file in files)):
        return Counter()
    # A rehearsal, so that the item cap refuses before any message is stored.
    counts = memories.put_into(Edit.rehearsal(engine.read())) if memories else Counter()
    with nullcontext() if dry_run else store.claim(user_id, "import", wait=True):
        messages = NewMessages(store, user_id, scope).add(files, dry_run=dry_run)
        if memories and not dry_run:
            exports = [f for f in files if f.ledgers() and _in_step(engine, f.last_message)]
            source = f"a {files[0].format} file" if len(files) == 1 else f"{len(files):,} files"
            with engine.edit("import", f"imported from {source}") as edit:
                counts = memories.put_into(edit)
                if exports:
                    _carry_processing(exports[-1].ledgers()[0], edit)
    return counts + Counter(messages=messages)


def _report(
    files: list[FileContents], counts: Counter[str], many: ManyFiles | None, dry_run: bool
) -> Json:
    skipped: Counter[str] = Counter()
    problems: list[str] = []
    for file in files:
        skipped.update(file.skipped)
        problems += [f"{file.name}, {fault}" if many else fault for fault in file.faults]
    skipped[KNOWN] += counts["known"]
    del problems[MOST_FAULTS_NAMED:]
    for problem in problems:
        logger.warning("Skipped %s.", problem)
    report: Json = {
        "format": ", ".join(sorted({file.format for file in files if file.format})) or None,
        "dry_run": dry_run,
        "memories_added": counts["added"],
        "archived_added": counts["archived"],
        "messages_added": counts["messages"],
        "skipped": dict(+skipped),
        "problems": problems,
    }
    if many:
        report |= {"files": len(files), "files_passed_over": many.passed_over}
        report["failed"] = many.failed
    return report


def _in_step(engine: Engine, last: Message | None) -> bool:
    """Whether an export's messages have kept their numbers here, as in an empty history."""
    if last is None or not 0 < last.seq <= engine.store.last_seq(engine.user_id):
        return False
    held = engine.store.messages_at(engine.user_id, [last.seq])
    return [message.origin for message in held] == [last.origin]


def _carry_processing(source: Ledger, edit: Edit) -> None:
    """What was extracted from, or summarised, stays so."""
    marks = (PROCESSED, SET_ASIDE, SUMMARISED)
    if not (edit.ledger.summaries or any(map(edit.ledger.progress.get, marks))):
        edit.set_progress(
            {name: source.progress[name] for name in marks if name in source.progress}
        )
        edit.set_summaries(source.summaries)


def _import_states(
    store: MemoryStore, user_id: str, incoming: Iterable[State], scope: Scope, *, dry_run: bool
) -> int:
    """Add an export's states, and count them. No value is replaced, and no erased one returns."""

    def if_new(theirs: State, ours: State | None) -> State | None:
        if ours is None:
            return theirs
        if theirs.removed or not ours.removed or ours.erases(theirs):
            return None
        return replace(theirs.in_place_of(ours), updated_at=ours.next_time())

    placed = [_placed(state, scope) for state in incoming]
    changes = [(state.key, partial(if_new, state)) for state in placed]
    return sum(not state.removed for state in change_states(store, user_id, changes, dry_run))


def _placed(state: State, scope: Scope) -> State:
    if state.removed:
        return state
    project, agent = state.project or scope.project, state.agent or scope.agent
    return replace(state, key=state_key(state.name, project, agent), project=project, agent=agent)
