"""Carrying out an erasure in the ledger, the history, the indexes and every copy."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from user_memory.capture.sessions import Sessions
from user_memory.capture.transcripts import import_unread, pass_over
from user_memory.consolidation import CACHE_PREFIX
from user_memory.core.edit import Edit, forget
from user_memory.core.errors import DamagedStoreError, LimitError
from user_memory.core.ledger import Ledger
from user_memory.core.records import (
    Ending,
    Json,
    Memory,
    Message,
)
from user_memory.core.scope import Scope
from user_memory.dify import delete_remotely
from user_memory.engine import Engine
from user_memory.erasure.marks import erasure_marks
from user_memory.erasure.selecting import (
    Erasable,
    ErasureTests,
    Selector,
    TextMatcher,
    passing_messages,
    passing_states,
    tests_for,
    with_linked_items,
)
from user_memory.reports import EraseReport
from user_memory.state import delete_state, list_state
from user_memory.storage.files import copied_name, mentions
from user_memory.storage.json_store import copies_beside
from user_memory.storage.state import TOKEN_KEEPER, State, token_prefix

logger = logging.getLogger(__name__)


def erase(engine: Engine, scope: Scope, selector: Selector, dry_run: bool) -> EraseReport:
    """Destroy what the selector names among the scope's own records, and report it."""
    selector.check()
    if not dry_run:
        _reach_transcripts(engine, scope, selector)
    if selector.everything and not scope:
        return _erase_user(engine, dry_run)
    tests = tests_for(engine, scope, selector)
    report = erase_passing(engine, tests, dry_run=dry_run)
    if scope and tests.containing:
        warn_of_other_scopes(engine, scope, tests.containing)
    return report


def _reach_transcripts(engine: Engine, scope: Scope, selector: Selector) -> None:
    """Keep what was said to a coding agent, and is not imported yet, from arriving afterwards."""
    sessions = Sessions(engine.store.location, engine.user_id)
    if selector.everything:
        pass_over(sessions.unread(), scope)
    elif selector.session_id:
        key = sessions.get(selector.session_id).key
        pass_over((each for each in sessions.unread() if each.key == key), scope)
    elif selector.containing and any(sessions.unread()):  # The rest of it is to be kept.
        import_unread(engine, sessions)


def _remove(edit: Edit, tests: ErasureTests, messages: list[Message]) -> list[Memory]:
    """Take the selected records out of the ledger, and give the versions that went."""
    ledger = edit.ledger
    picked = [e for e in ledger.archive if tests.memory(e.memory) or tests.entry(e)]
    whole = {memory.id for memory in ledger.memories.values() if tests.memory(memory)}
    # A memory goes whole with its last version. An earlier version can go alone.
    last = {entry.memory.id: entry for entry in ledger.archive}
    whole |= {e.memory.id for e in picked if last[e.memory.id] is e} - ledger.memories.keys()
    whole = _with_copies(ledger, whole) if tests.copies else whole
    alone = {entry.archive_id: entry for entry in picked if entry.memory.id not in whole}
    # The version before a retagging has the same text.
    twins = {(entry.memory.id, repr(entry.memory.content)) for entry in alone.values()}
    for entry in ledger.archive:
        if (
            entry.ending is Ending.AMENDED
            and (entry.memory.id, repr(entry.memory.content)) in twins
        ):
            alone[entry.archive_id] = entry
    gone = [memory for memory in ledger.all_versions() if memory.id in whole]
    gone += [entry.memory for entry in alone.values()]

    forget(ledger, whole, alone.values())
    sessions = {message.session_id for message in messages}
    edit.set_summaries(
        summary
        for summary in ledger.summaries
        if summary.session_id not in sessions and not tests.summary(summary)
    )
    edit.drop_loose_data(tests.loose)
    if gone or tests.texts:
        edit.drop_judged_reasons()
    edit.spend(origin for memory in gone for origin in (memory.origin, *memory.origins))
    return gone


def _with_copies(ledger: Ledger, ids: set[str]) -> set[str]:
    """Duplicates that were merged into a memory, and a card's former keys, hold its text too."""
    copies = defaultdict(list)
    for entry in ledger.archive:
        lives_on = entry.ending in (Ending.MERGED, Ending.UPDATED, Ending.AMENDED, Ending.UNDONE)
        if lives_on and entry.memory.id not in ledger.memories:
            copies[entry.successor].append(entry.memory.id)
    found = list(ids)
    for memory_id in found:
        found += copies.pop(memory_id, [])
    return set(found)


def erase_passing(engine: Engine, tests: ErasureTests, *, dry_run: bool = False) -> EraseReport:
    """Destroy what passes the tests, and report it."""
    store, user_id = engine.store, engine.user_id
    # All is read before anything goes, so that damage or a wrong mode stops us in time.
    seen, tests = engine.read(), with_linked_items(engine, tests)
    messages, states = passing_messages(engine, tests), passing_states(engine, tests)
    if dry_run or not store.exists():
        gone = _remove(Edit.rehearsal(seen), tests, messages)
        preview = preview_of(engine, tests.containing, [*gone, *messages, *states])
        return replace(report_of(user_id, gone, messages, states, dry_run), **preview)

    states = [state for state in states if _destroy_state(engine, state.key, tests)]
    # Messages go before the ledger: an extraction under way checks them before it commits.
    left_in_dify = destroy_messages(engine, messages)
    with engine.edit("erase", "") as edit:
        before = edit.ledger.copy()
        gone = _remove(edit, tests, messages)
        edit.add_erasure(erasure_marks(before, edit.ledger, gone, messages))
    # This runs even if nothing matched, so that running again finishes an interrupted erase.
    traces = [*tests.texts, *traces_of(engine, gone, messages)]
    copies = destroy_traces(engine, traces)
    left = [str(c) for c in copies_beside(store, user_id) if mentions(c.read_bytes(), traces)]
    warn_of_copies(left)
    if tests.containing:
        warn_of_sessions(engine, tests.containing)
    report = report_of(user_id, gone, messages, states, dry_run)
    return replace(report, copies=copies, left=left, left_in_dify=left_in_dify)


def _destroy_state(engine: Engine, key: str, tests: ErasureTests) -> bool:
    """It is tested again under the lock, since it may have been saved meanwhile."""

    def erased(held: State | None) -> State | None:
        doomed = held and not held.removed and tests.state and tests.state(held)
        return held.tombstone("erased") if held and doomed else None

    return engine.store.change_state(engine.user_id, key, erased) is not None


def _erase_user(engine: Engine, dry_run: bool) -> EraseReport:
    """Destroy all of a user. A damaged file must not stand in the way."""
    store, user_id = engine.store, engine.user_id
    gone, messages, states, left = [], [], [], []
    with suppress(DamagedStoreError):
        states = [state for state in store.states(user_id) if not state.removed]
    with suppress(DamagedStoreError, LimitError):
        messages = [message for message in store.messages(user_id) if not message.erased]
    try:
        engine = Engine(store, user_id, engine.services)  # in whatever mode the user has
        gone = engine.read().all_versions()
        if not dry_run and store.exists():
            left = delete_remotely(engine, [message.seq for message in messages])
    except (DamagedStoreError, LimitError):
        logger.warning(
            "The memory file cannot be read: its memories go too, uncounted. Copies in Dify stay."
        )
    copies = copies_beside(store, user_id)
    if not dry_run and store.exists():
        engine.services.vector_search(store, user_id).clear()
        store.destroy(user_id)
        _revoke_tokens(engine)
    report = replace(report_of(user_id, gone, messages, states, dry_run), left_in_dify=left)
    if dry_run:
        return report
    still_there = [str(copy) for copy in copies if copy.exists()]
    warn_of_copies(still_there)
    return replace(report, copies=[str(c) for c in copies if not c.exists()], left=still_there)


def _revoke_tokens(engine: Engine) -> None:
    """Revoke the user's tokens, which would open the memory of a later user with this id."""
    keeper = Engine(engine.store, TOKEN_KEEPER, engine.services)
    if engine.store.keeps_state:
        for token in list_state(keeper, Scope(), token_prefix(engine.user_id), all_scopes=False):
            delete_state(keeper, Scope(), token.name, version=None)


def destroy_messages(engine: Engine, messages: list[Message]) -> list[str]:
    """Put tombstones in their places. Gives the documents that are left in Dify."""
    left = delete_remotely(engine, [message.seq for message in messages])
    engine.store.replace_messages(engine.user_id, [message.tombstone() for message in messages])
    return left


def traces_of(engine: Engine, gone: list[Memory], messages: list[Message]) -> list[str]:
    """What a stray copy that holds these records has in it."""
    # Quoted as in JSON, so that the key "city" does not take a copy that says "electricity".
    names = [f'"{(memory.key or (memory.id,))[-1]}"' for memory in gone]
    texts = [*map(engine.mode.text, gone), *(message.content for message in messages)]
    return names + [f'"{text}' for text in texts]


def destroy_traces(engine: Engine, traces: list[str]) -> list[str]:
    """Clear the indexes of what is gone, remove our copies that hold it, and give those."""
    store, user_id = engine.store, engine.user_id
    engine.finder.forget_erased(engine.read())
    engine.message_search.forget()
    cache = store.cache(user_id)
    for name in cache.names():
        if name.startswith(CACHE_PREFIX):
            cache.delete(name)
    return store.scrub(user_id, traces)


_PREVIEWED = 20


def report_of(
    user_id: str, gone: list[Memory], messages: list[Message], states: list[State], dry_run: bool
) -> EraseReport:
    """Every key of the report. The caller fills in those that it knows."""
    erased_messages = {message.id for message in messages}
    sources = (source for memory in gone for source in memory.sources)
    return EraseReport(
        user_id=user_id,
        dry_run=dry_run,
        memories=list(dict.fromkeys(memory.id for memory in gone)),
        versions=len(gone),
        messages=len(messages),
        states=sorted(state.name for state in states),
        source_messages=[s for s in dict.fromkeys(sources) if s not in erased_messages],
        preview=[],
        matches=[],
        copies=[],
        left=[],
        left_in_dify=[],
    )


def preview_of(engine: Engine, containing: TextMatcher | None, records: list[Erasable]) -> Json:
    """The first texts and, for each, why it goes."""
    matches: dict[str, Json] = {}
    for record in records:
        if isinstance(record, State):
            kind, name = "state", record.name
            text = f"{name}: {json.dumps(record.value, ensure_ascii=False)}"
        elif isinstance(record, Memory):
            kind, name, text = "memory", record.id, engine.mode.titled_text(record)
        else:
            kind, name, text = "message", record.id, record.content
        part, passage = (containing and containing.find(record)) or (None, None)
        match = {"kind": kind, "id": name, "text": text[:200], "part": part}
        if part or text[:200] not in matches:
            matches[text[:200]] = match | {"passage": passage}
        if len(matches) == _PREVIEWED:
            break
    return {"preview": list(matches), "matches": list(matches.values())}


def warn_of_copies(left: list[str]) -> None:
    """Name other programs' copies of the files."""
    for path in left:
        merge_first = "Merge it with `repair()` and erase again, or remove it."
        advice = merge_first if copied_name(Path(path).name) else "Remove it by hand."
        logger.warning("%s is left, and may hold what was erased. %s", path, advice)


def warn_of_sessions(engine: Engine, containing: TextMatcher) -> None:
    """A conversation does not go for its name alone."""
    sessions = {memory.session_id for memory in engine.read().all_versions()}
    sessions.update(message.session_id for message in engine.store.messages(engine.user_id))
    named = sum(map(containing.in_name, sessions))
    if named:
        logger.warning(
            "The text is left in the name of %d of the sessions. Erase one with `session=`.", named
        )


def warn_of_other_scopes(engine: Engine, scope: Scope, containing: TextMatcher) -> None:
    """A fact about the person has no project, even if it was learned in one."""
    store, user_id = engine.store, engine.user_id
    records: Iterable[Erasable] = chain(
        engine.read().all_versions(), store.messages(user_id), store.states(user_id)
    )
    left = sum(not scope.owns(record) and containing.in_record(record) for record in records)
    if left:
        logger.warning(
            "The text is left in %d of the records outside this project or agent. "
            "To reach them, erase without `project=` and `agent=`.",
            left,
        )
