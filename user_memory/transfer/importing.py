"""Importing a file: all of it is read and checked before anything is changed."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import orjson

from user_memory.errors import TransferError
from user_memory.managers.base import BaseMemoryManager
from user_memory.managers.edit import Edit
from user_memory.managers.factory import create_memory_manager, mode_of
from user_memory.managers.finder import Progress
from user_memory.records import Json, Message
from user_memory.storage.codec import dumps
from user_memory.storage.ledger import PROCESSED, SET_ASIDE, SUMMARISED, Ledger
from user_memory.transfer.intake import Intake
from user_memory.transfer.items import Note, Owner, Skip
from user_memory.transfer.reading import FORMATS, Source

_KNOWN = "already imported, or erased"
_BATCH_BYTES = 1 << 21
_MOST_FAULTS_NAMED = 20

logger = logging.getLogger(__name__)


@dataclass
class _Survey:
    """What a file holds. Its messages wait on disk, since they may not fit in memory."""

    spool: IO[bytes]
    notes: list[tuple[str | None, Note]] = field(default_factory=list)
    ledgers: list[Ledger] = field(default_factory=list)
    owners: Counter[str] = field(default_factory=Counter)
    messages: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def read(self, source: Source, progress: Progress | None) -> None:
        owner = None
        for item in source.items(progress):
            if isinstance(item, Owner):
                owner = item.user_id
                continue
            if isinstance(item, Skip):
                self.skip(item)
            elif isinstance(item, Ledger):
                self.ledgers.append(item)
            elif isinstance(item, Note):
                self.notes.append((owner, item))
            else:
                self.spool.write(dumps([owner, item]))
                self.messages += 1
            if owner and not isinstance(item, Skip):
                self.owners[owner] += 1
            owner = None

    def skip(self, skip: Skip) -> None:
        self.skipped["broken records" if skip.place else skip.reason] += 1
        if skip.place and len(self.faults) < _MOST_FAULTS_NAMED:
            self.faults.append(f"{skip.place}: {skip.reason}")


def import_file(
    manager: BaseMemoryManager,
    file: str | os.PathLike[str] | IO[bytes],
    *,
    format: str | None = None,
    source_user: str | None = None,
    merge_users: bool = False,
    keep_mode: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Json:
    """Add what is new in a file, and report it. One `undo` takes the memories back.

    A user who has no memories yet takes the mode of an imported store, unless `keep_mode`.
    """
    with ExitStack() as stack:
        try:
            name = str(file) if isinstance(file, str | os.PathLike) else ""
            opened: Any = stack.enter_context(Path(name).open("rb")) if name else file
            if not opened.seekable():  # a pipe
                pipe, opened = opened, stack.enter_context(tempfile.TemporaryFile())
                opened.writelines(pipe)
            source = Source(opened, name, format)
            survey = _Survey(stack.enter_context(tempfile.TemporaryFile()))
            survey.read(source, progress)
        except OSError as error:
            cause = error.strerror or error
            raise TransferError(f"Cannot read {name or 'it'}: {cause}. Check the path.") from None

        user_id, store = manager.user_id, manager.store
        if survey.ledgers and not keep_mode and store.read(user_id) is None:
            manager = create_memory_manager(user_id, mode_of(survey.ledgers[0]), store=store)
        owners = _chosen_owners(survey, user_id, source_user, merge_users)
        intake = Intake(manager)
        faults = list(intake.take_notes([note for owner, note in survey.notes if owner in owners]))
        usable = survey.messages or survey.ledgers or len(faults) < len(survey.notes)
        for fault in (
            *faults,
            *(f for ledger in survey.ledgers for f in intake.take_ledger(ledger)),
        ):
            survey.skip(fault)
        if not usable and (survey.faults or (format and survey.skipped)):
            first = survey.faults[0] if survey.faults else "nothing in it fits"
            raise TransferError(
                f"No record could be read as {source.format} ({first}). "
                f"Known formats, for --format: {', '.join(FORMATS)}."
            )

        counts = intake.put_into(Edit(manager.snapshot().copy(), "", ""))
        with ExitStack() as alone:
            if not dry_run:
                alone.enter_context(store.claim(user_id, "import", wait=True))
            was_empty = not store.last_seq(user_id)
            added = _add_messages(manager, survey, owners, dry_run)
            if not dry_run and (survey.notes or survey.ledgers):
                with manager.edit("import", f"imported from a {source.format} file") as edit:
                    counts = intake.put_into(edit)
                    if was_empty and added and survey.ledgers:
                        _carry_processing(survey.ledgers[0], edit.ledger, added)
    survey.skipped[_KNOWN] += counts["known"]
    for problem in survey.faults:
        logger.warning("Skipped %s.", problem)
    return {
        "user_id": user_id,
        "format": source.format,
        "dry_run": dry_run,
        "memories_added": counts["added"],
        "archived_added": counts["archived"],
        "messages_added": added,
        "skipped": dict(+survey.skipped),
        "problems": survey.faults,
    }


def _chosen_owners(
    survey: _Survey, user_id: str, source_user: str | None, merge_users: bool
) -> set[str | None]:
    found = survey.owners
    if merge_users or (len(found) < 2 and source_user is None):
        return {None, *found}
    if (chosen := source_user or user_id) not in found:
        raise TransferError(
            f"The file holds these users: {', '.join(sorted(found)[:10]) or 'none named'}. "
            "Pick one with --source-user, or put them all into one with --merge-users."
        )
    survey.skipped["records of other users"] = len(survey.notes) + survey.messages - found[chosen]
    return {chosen}


def _add_messages(
    manager: BaseMemoryManager, survey: _Survey, owners: set[str | None], dry_run: bool
) -> int:
    if not survey.messages:
        return 0
    store, user_id = manager.store, manager.user_id
    # Numbers take half the memory of the digests as text.
    known = {int(message.origin, 16) for message in store.messages(user_id)}

    def new_messages(lines: list[bytes]) -> Iterator[Message]:
        for owner, fields in map(orjson.loads, lines):
            message = Message(**fields)
            if owner in owners and (origin := int(message.origin, 16)) not in known:
                known.add(origin)
                yield message
            elif owner in owners:
                survey.skipped[_KNOWN] += 1

    added = 0
    survey.spool.seek(0)
    while lines := survey.spool.readlines(_BATCH_BYTES):
        batch = list(new_messages(lines))
        added += len(batch)
        if not dry_run:
            store.append_messages(user_id, batch)
    return added


def _carry_processing(source: Ledger, ledger: Ledger, last_seq: int) -> None:
    """Into an empty history the messages keep their numbers, so what was processed stays so."""
    if not ledger.progress.get(PROCESSED) and source.progress.get(PROCESSED, 0) <= last_seq:
        marks = (PROCESSED, SET_ASIDE, SUMMARISED)
        ledger.progress |= {k: source.progress[k] for k in marks if k in source.progress}
        ledger.summaries = list(source.summaries)
