"""Mending a user's data: damage, a sync tool's conflict copies, and the indexes."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from user_memory import history
from user_memory.core.errors import TransferError, UserMemoryError
from user_memory.core.records import Progress
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.erasure.erasing import destroy_traces
from user_memory.reports import MergeReport, RepairReport
from user_memory.storage.base import MemoryStore
from user_memory.storage.files import conflict_copies, disk_errors, owner_of
from user_memory.storage.json_store import JSONMemoryStore, StateFolder, users_with_state
from user_memory.sync.merging import merge
from user_memory.sync.recovery import recover_files


def find_conflict_copies(store: MemoryStore) -> dict[str, list[Path]]:
    """By user, what a sync tool leaves when two machines have changed one file."""
    if not isinstance(store, JSONMemoryStore):
        return {}
    found = defaultdict(list)
    with disk_errors("list", store.path):
        for folder in dict.fromkeys((store.path, store.history_path)):
            for original, copy in conflict_copies(folder):
                owner = owner_of(copy, original.rpartition("_")[0])
                if owner:
                    found[owner].append(copy)
        for owner in users_with_state(store.path):
            for _, copy in conflict_copies(StateFolder(store.path, owner).path):
                found[owner].append(copy)
    return dict(found)


def repair(engine: Engine, merge_copies: bool, progress: Progress | None) -> RepairReport:
    """A failure after the first step is reported, not raised: that step may have a loss to tell."""
    store, merged, problems = engine.store, [], []
    repairs = store.repair(engine.user_id)
    if isinstance(store, JSONMemoryStore):
        repairs += recover_files(store, engine.user_id)
    try:
        copies = find_conflict_copies(engine.store) if merge_copies else {}
        for copy in copies.get(engine.user_id, ()):
            try:
                merged.append(_merge_and_remove(engine, copy))
            except TransferError as error:
                problems.append(f"{copy} is left. {error}")
        _build_indexes(engine, progress)
    except UserMemoryError as error:
        problems.append(str(error))
    return RepairReport(user_id=engine.user_id, repairs=repairs, merged=merged, problems=problems)


def _merge_and_remove(engine: Engine, copy: Path) -> MergeReport:
    report = merge(engine, Scope(), copy, dry_run=False)
    with disk_errors("remove", copy):
        copy.unlink(missing_ok=True)
    return replace(report, copy=str(copy))


def _build_indexes(engine: Engine, progress: Progress | None) -> None:
    if engine.read().erasures:  # git or a sync tool may have brought one unnoticed
        destroy_traces(engine, [])
    engine.finder.build(engine.read(), progress)
    history.build_indexes(engine, progress)
