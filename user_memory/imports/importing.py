"""Importing files. All of them are read and checked before anything is changed."""

import io
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from user_memory.core.edit import Edit
from user_memory.core.errors import TransferError
from user_memory.core.ledger import PROCESSED, SET_ASIDE, SUMMARISED, Ledger
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Message, Progress
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.imports.files import (
    MOST_FAULTS_NAMED,
    File,
    FileContents,
    ManyFiles,
    is_folder,
    keep_one_user,
    nothing_usable,
    read_contents,
)
from user_memory.imports.items import Incoming
from user_memory.imports.new_records import NewMemories, NewMessages
from user_memory.imports.reading import TRANSCRIPT_FORMATS, checked_format
from user_memory.imports.transcripts import absolute_folder
from user_memory.imports.withholding import Withheld, is_off, recordable
from user_memory.modes import mode_name_of
from user_memory.reports import ImportReport
from user_memory.state import change_states
from user_memory.storage.base import no_state
from user_memory.storage.state import State, state_key

logger = logging.getLogger(__name__)

_IMPORTING = "import"  # the job that only one process at a time may do for a user
_BACKUP_FORMATS = ("user-memory", "original")


class _Options(NamedTuple):
    local: bool
    dry_run: bool
    restore_erased: bool


def import_files(
    engine: Engine,
    scope: Scope,
    file: File | list[File],
    *,
    format: str | None = None,
    source_user: str | None = None,
    merge_users: bool = False,
    restore_erased: bool = False,
    local: bool = True,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Add what is new in a file, a folder or a list of them. `UserMemory` has the arguments.

    A user who has no memories yet takes the mode of an imported store, unless a mode was named.
    """
    format, options = checked_format(format), _Options(local, dry_run, restore_erased)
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
        memories = NewMemories(engine, scope, restore_erased=restore_erased)
        files = [each for each in files if _check_memories(each, memories, many)]
        states = [state for each in files for state in each.states()]
        if states and not engine.store.keeps_state:
            raise no_state(engine.store)
        counts = _store(engine, scope, files, memories, options)
    if states:
        counts += _import_states(engine, scope, states, options)
    return ImportReport(
        user_id=engine.user_id,
        mode=engine.mode_name,
        dry_run=dry_run,
        states_added=counts["states"] if states else None,
        **_report(files, counts, many),
    )


def read_transcript(path: PathLike) -> list[Incoming]:
    """Return a transcript's messages, masked and in their projects, without storing anything.

    A broken line is left out in silence. A file that cannot be read raises `TransferError`.
    """
    contents = read_contents(path, io.BytesIO(), None, None, local=True)
    return [
        Incoming(replace(message, project=provenance.project or message.project), provenance)
        for message, provenance in contents.messages()
    ]


def on_record(incomings: Sequence[Incoming]) -> list[Incoming]:
    """Return a transcript's messages without what the user asked not to have remembered."""
    by_id = {incoming.message.id: incoming for incoming in incomings}
    kept = []
    for message in recordable([incoming.message for incoming in by_id.values()]):
        whole, provenance = by_id[message.id]
        if message.content != whole.content:
            provenance = provenance._replace(former=[*provenance.former, (whole.id, whole.content)])
        kept.append(Incoming(message, provenance))
    return kept


def add_messages(engine: Engine, incomings: Iterable[Incoming]) -> int:
    """Store the messages that the user neither has nor has erased, and return how many."""
    with engine.store.claim(engine.user_id, _IMPORTING, wait=True):
        messages = NewMessages(engine)
        messages.add(incomings)
    return messages.counts["messages"]


def _in_mode_of(files: list[FileContents], engine: Engine) -> Engine:
    """Return an engine in the mode of the first memory file, if the user has no memories yet."""
    ledger = next((ledger for file in files for ledger in file.ledgers()), None)
    own = engine.store.read(engine.user_id) if ledger else None
    if ledger is None or (own is not None and not own.is_vacated):
        return engine
    return engine.in_mode(mode_name_of(ledger))


def _check_memories(file: FileContents, memories: NewMemories, many: ManyFiles | None) -> bool:
    """Take a file's memories, and tell whether the file is of any use."""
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
    scope: Scope,
    files: list[FileContents],
    memories: NewMemories,
    options: _Options,
) -> Counter[str]:
    """Store what is new, and return the counts of both `NewMemories` and `NewMessages`."""
    if not (memories or any(file.last_message for file in files)):
        return Counter()
    # This rehearsal lets the cap on memories refuse the import before any message is stored.
    counts = memories.put_into(Edit.rehearsal(engine.read()), {}) if memories else Counter()
    dry_run = options.dry_run
    with nullcontext() if dry_run else engine.store.claim(engine.user_id, _IMPORTING, wait=True):
        messages = NewMessages(engine, restore_erased=options.restore_erased)
        withheld = Withheld(engine.store.location, engine.user_id)
        allowed = (
            _allowed(file, messages.placed(file, scope), withheld, local=options.local)
            for file in files
        )
        messages.add(chain.from_iterable(allowed), dry_run=dry_run)
        if memories and not dry_run:
            exports = [f for f in files if f.ledgers() and _in_step(engine, f.last_message)]
            source = f"a {files[0].format} file" if len(files) == 1 else f"{len(files):,} files"
            with engine.edit("import", f"imported from {source}") as edit:
                counts = memories.put_into(edit, messages.renamed)
                if exports:
                    _carry_processing(exports[-1].ledgers()[0], edit)
    return counts + messages.counts


def _allowed(
    file: FileContents, incomings: Iterable[Incoming], withheld: Withheld, *, local: bool
) -> Iterator[Incoming]:
    """Yield a file's messages, but of a transcript only those that the hooks would record."""
    if file.format not in TRANSCRIPT_FORMATS:
        yield from incomings
        return
    given = list(incomings)
    folders = list(dict.fromkeys(filter(None, (each.provenance.folder for each in given))))
    off = {folder for folder in folders if local and is_off(absolute_folder(folder))}
    began_off = not off.isdisjoint(folders[:1])
    kept = on_record(given)
    file.skipped["messages that were asked not to be remembered"] += len(given) - len(kept)
    for incoming in kept:
        if began_off or incoming.provenance.folder in off:
            file.skipped["messages of projects where capture is off"] += 1
        elif any(form in withheld for form in incoming.forms):
            file.skipped["messages said while capture was off, or erased"] += 1
        else:
            yield incoming


def _report(files: list[FileContents], counts: Counter[str], many: ManyFiles | None) -> Json:
    """Return the fields of the report, and log its problems as warnings."""
    skipped: Counter[str] = Counter()
    problems: list[str] = []
    for file in files:
        skipped.update(file.skipped)
        problems += [f"{file.name}, {fault}" if many else fault for fault in file.faults]
    skipped["already imported, or erased"] += counts["known"] + counts["erased"]
    del problems[MOST_FAULTS_NAMED:]
    for problem in problems:
        logger.warning("Skipped %s.", problem)
    if counts["erased"] and any(file.format in _BACKUP_FORMATS for file in files):
        problems.append(
            f"{counts['erased']:,} of this backup's records were erased here, and stay erased. To "
            "restore them all the same, import it with --restore-erased (`restore_erased=True`)."
        )
        logger.warning("%s", problems[-1])
    report: Json = {
        "format": ", ".join(sorted({file.format for file in files if file.format})) or None,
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
    """Tell whether an export's messages have kept their numbers here, as in an empty history."""
    if last is None or not 0 < last.seq <= engine.store.last_seq(engine.user_id):
        return False
    held = engine.store.messages_at(engine.user_id, [last.seq])
    return [message.origin for message in held] == [last.origin]


def _carry_processing(source: Ledger, edit: Edit) -> None:
    """Take over how far an export was learned from and summarised, so that it is not redone."""
    marks = (PROCESSED, SET_ASIDE, SUMMARISED)
    if not (edit.ledger.summaries or any(map(edit.ledger.progress.get, marks))):
        edit.set_progress(
            {name: source.progress[name] for name in marks if name in source.progress}
        )
        edit.set_summaries(source.summaries)


def _import_states(
    engine: Engine, scope: Scope, incoming: Iterable[State], options: _Options
) -> Counter[str]:
    """Add an export's states without replacing any value. Count the `states` and the `erased`."""
    erased = set()

    def if_new(theirs: State, ours: State | None) -> State | None:
        if ours is None:
            return theirs
        if theirs.removed or not ours.removed:
            return None
        if ours.erases(theirs):
            if not options.restore_erased:
                erased.add(theirs.key)
                return None
            theirs = replace(theirs, created_at=ours.next_time())
        return replace(theirs.in_place_of(ours), updated_at=ours.next_time())

    placed = [_placed(state, scope) for state in incoming]
    changes = [(state.key, partial(if_new, state)) for state in placed]
    changed = change_states(engine.store, engine.user_id, changes, options.dry_run)
    return Counter(states=sum(not state.removed for state in changed), erased=len(erased))


def _placed(state: State, scope: Scope) -> State:
    if state.removed:
        return state
    project, agent = state.project or scope.project, state.agent or scope.agent
    return replace(state, key=state_key(state.name, project, agent), project=project, agent=agent)
