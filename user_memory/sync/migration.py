"""Copying users whole from one store to another: migrating, and backing up a whole store."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import islice

from user_memory.core.edit import overwrite
from user_memory.core.errors import TransferError, UserMemoryError
from user_memory.core.ledger import Ledger
from user_memory.core.paths import PathLike, expanded, make_private_folder
from user_memory.core.records import Json, Message, digest
from user_memory.core.scope import Scope
from user_memory.engine import Engine, is_erased
from user_memory.erasure.marks import Erasures
from user_memory.erasure.wording import struck_in_both
from user_memory.services import Services
from user_memory.storage.base import MemoryStore, no_state
from user_memory.storage.files import disk_errors, write_whole
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.json_store import JSONMemoryStore
from user_memory.storage.state import TOKEN_KEEPER, State
from user_memory.sync.merging import merge, merge_states
from user_memory.sync.other_copy import checked_place

# Keys of a copy's `progress`: digests of the ledger and of the store that it was made from.
_MARK, _MADE_FROM = "migrated", "migrated_from"
_BATCH = 1000
_BACKUP_NOTE = "user-memory-backup.txt"  # It tells a backup from any other folder.


def migrate_user(user_id: str, source: MemoryStore, target: MemoryStore) -> Json:
    """Bring the target up to date and check it. The source is only read.

    It can be repeated, and in either direction. A user who has changed on both sides is refused.
    """
    with target.claim(user_id, "import", wait=True):
        ledger, held = source.read(user_id), target.read(user_id)
        last_seq = source.last_seq(user_id)
        wanted = ledger is not None and _is_newer(ledger, held, source)
        revised = _revised_messages(user_id, source, target, last_seq)
        states = source.states(user_id)
        _check_states(user_id, states, target)
        if revised or (ledger and held and wanted and ledger.spent_origins != held.spent_origins):
            _drop_indexes(user_id, target)
        target.replace_messages(user_id, revised)
        missing, copied = _numbered(source, user_id, target.last_seq(user_id), last_seq), 0
        while batch := list(islice(missing, _BATCH)):
            copied += len(target.append_messages(user_id, batch))
        if ledger and wanted:
            with target.transaction(Ledger(user_id, "", "")) as copy:
                if copy.layout:
                    _is_newer(ledger, copy, source)  # again, now under the lock
                marks = {_MARK: _ledger_digest(ledger), _MADE_FROM: digest(source.location)}
                overwrite(copy, replace(ledger, progress=ledger.progress | marks))
        saved = merge_states(target, user_id, states)

    arrived = target.read(user_id)
    is_same_ledger = ledger and arrived and _ledger_digest(arrived) == _ledger_digest(ledger)
    if (
        target.last_seq(user_id) < last_seq
        or _revised_messages(user_id, source, target, last_seq)
        or merge_states(target, user_id, states, dry_run=True)
        or (wanted and not is_same_ledger)
    ):
        raise TransferError(f"The copy of {user_id} differs from the source. Run migrate again.")
    return {
        "user_id": user_id,
        "memories": len(ledger.memories) if ledger else 0,
        "archived": len(ledger.archive) if ledger else 0,
        "messages": last_seq,
        "states": sum(not state.removed for state in states),
        "changed": bool(wanted or copied or revised or saved),
    }


def is_backup(folder: PathLike) -> bool:
    """Tell whether `back_up` wrote this folder."""
    return (expanded(folder) / _BACKUP_NOTE).is_file()


def back_up(store: MemoryStore, place: PathLike) -> list[str]:
    """Copy every user into a new folder or an earlier backup, and return their ids.

    The backup is itself a store of files, so nothing is converted and nothing is lost.
    """
    folder = checked_place(place)
    backup = JSONMemoryStore(folder)
    if not store.exists():
        raise TransferError(f"There is no store in {store.location}. Check the path.")
    with disk_errors("write in", folder):
        is_taken = folder.exists() and any(folder.iterdir()) and not is_backup(folder)
        if is_taken or backup.location == store.location:
            raise TransferError(f"{folder} holds other files. Name a new or an empty folder.")
        make_private_folder(folder)
        write_whole(folder / _BACKUP_NOTE, [b"To restore this: user-memory import THIS_FOLDER\n"])
    return _for_every_user(store, lambda user_id: migrate_user(user_id, store, backup))


def restore(store: MemoryStore, services: Services, folder: PathLike, dry_run: bool) -> list[str]:
    """Bring every user of a backup into the store, and return their ids.

    A user whom the store has already is merged, so later changes and erasures stand.
    """
    if not is_backup(folder):
        raise TransferError(f"{folder} is no backup of all users. Use `merge` for a plain copy.")
    backup, present = JSONMemoryStore(folder), set(store.users())

    def restore_user(user_id: str) -> None:
        if user_id in present:
            merge(Engine(store, user_id, services), Scope(), folder, dry_run)
        elif not dry_run:
            migrate_user(user_id, backup, store)

    return _for_every_user(backup, restore_user)


def _for_every_user(store: MemoryStore, copy: Callable[[str], object]) -> list[str]:
    """Copy each user, and only then raise the failures, so that one user cannot stop the rest."""
    users, failures = store.users(), []
    for user_id in users:
        try:
            copy(user_id)
        except UserMemoryError as error:
            failures.append(f"{user_id}: {error}")
    if failures:
        count = f"{len(failures):,} of {len(users):,} users"
        raise TransferError(f"{count} could not be copied. The first is {failures[0]}")
    return [user for user in users if user != TOKEN_KEEPER and not is_erased(store, user)]


def scratch_copy(engine: Engine) -> Engine:
    """Return an engine on a copy of the user in memory, on which a dry run can change anything."""
    store = InMemoryMemoryStore()
    if engine.store.exists():
        migrate_user(engine.user_id, engine.store, store)
    mode_name = engine.mode_name if engine.has_fixed_mode else None
    return Engine(store, engine.user_id, engine.services.with_own_vectors(), mode_name)


def _check_states(user_id: str, states: list[State], target: MemoryStore) -> None:
    """Refuse a state that both stores have changed, since one value would be lost unseen."""
    if states and not target.keeps_state:
        raise no_state(target)
    held = {state.key: state for state in target.states(user_id) if not state.removed}
    for ours in states:
        theirs = held.get(ours.key)
        if theirs and not ours.removed and ours.value != theirs.value:
            earlier, later = sorted((ours, theirs), key=State.rank)
            if later.version <= earlier.version:
                raise _diverged(user_id)


def _drop_indexes(user_id: str, store: MemoryStore) -> None:
    """Delete the target's indexes, which may hold what was erased at the source."""
    from user_memory.search.vector_search import VectorSearch

    VectorSearch(store, user_id).clear()
    cache = store.cache(user_id)
    for name in cache.names():
        cache.delete(name)


def _ledger_digest(ledger: Ledger) -> str:
    # Cards come back from a file grouped by category, so the order of memories cannot count.
    memories = dict(sorted(ledger.memories.items()))
    progress = {k: v for k, v in ledger.progress.items() if k not in (_MARK, _MADE_FROM)}
    unreadable = [(record.id, record.raw) for record in ledger.unreadable]
    return digest(
        asdict(replace(ledger, memories=memories, progress=progress, unreadable=[])), unreadable
    )


def _diverged(user_id: str) -> TransferError:
    return TransferError(
        f"The target has data of its own for {user_id}, which is left as it is. "
        "To combine the two, use merge, or export and import."
    )


def _is_newer(ours: Ledger, theirs: Ledger | None, source: MemoryStore) -> bool:
    """Tell whether the source's ledger is to replace the target's. Raise if both have changed."""
    if theirs is None:
        return True
    if _has_erased_all(ours, theirs):
        return True
    our_digest, their_digest = _ledger_digest(ours), _ledger_digest(theirs)
    if our_digest in (their_digest, theirs.progress.get(_MARK)):
        return False
    their_marks = (theirs.progress.get(_MARK), theirs.progress.get(_MADE_FROM))
    theirs_is_our_old_copy = their_marks == (their_digest, digest(source.location))
    if theirs_is_our_old_copy or their_digest == ours.progress.get(_MARK):
        return True
    raise _diverged(ours.user_id)


def _has_erased_all(ours: Ledger, theirs: Ledger) -> bool:
    erasures = Erasures(ours, theirs)
    return ours.is_vacated and bool(erasures) and all(map(erasures.cover, theirs.all_versions()))


def _numbered(store: MemoryStore, user_id: str, after: int, last_seq: int) -> Iterator[Message]:
    """Yield the messages, and a tombstone for each gap, so that all keep their numbers."""
    for message in store.messages(user_id, after):
        if message.seq > last_seq:
            return
        for seq in range(after + 1, message.seq):
            yield Message("", "", "", "", "", seq=seq, erased=digest(seq))
        yield message
        after = message.seq


def _revised_messages(
    user_id: str, source: MemoryStore, target: MemoryStore, last_seq: int
) -> list[Message]:
    """Return the messages of both stores that the source has since changed or erased."""
    sides = (_numbered(store, user_id, 0, last_seq) for store in (source, target))
    revised = []
    for ours, theirs in zip(*sides, strict=False):
        if ours.origin != theirs.origin and digest(ours.seq) not in (ours.erased, theirs.erased):
            raise _diverged(user_id)
        merged = ours if ours.erased else struck_in_both(ours, theirs)
        if merged != theirs and not theirs.erased:
            revised.append(merged)
    return revised
