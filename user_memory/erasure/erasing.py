"""Carrying out an erasure in the ledger, the history, the saved states and the indexes."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

from user_memory.capture.transcripts import reach_transcripts
from user_memory.core.edit import ERASE, Edit, overwrite
from user_memory.core.errors import DamagedStoreError, LimitError, StorageError
from user_memory.core.ledger import VACATED, Ledger, learned_keys, message_key
from user_memory.core.records import Json, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.dify import delete_remotely
from user_memory.engine import Engine
from user_memory.erasure.marks import ledger_marks, record_marks
from user_memory.erasure.selecting import (
    ErasureTests,
    Selector,
    passing_messages,
    passing_states,
    passing_versions,
    tests_for,
    with_linked_items,
)
from user_memory.erasure.wording import Erasable, TextMatcher, strike
from user_memory.imports.mem0_folder import empty_mem0_folder
from user_memory.modes import Mode, mode_class
from user_memory.reports import EraseReport
from user_memory.state import delete_state, if_absent, key_that_lost, list_state
from user_memory.storage.files import copied_name, mentions
from user_memory.storage.json_store import copies_beside
from user_memory.storage.state import TOKEN_KEEPER, State, token_prefix

_PREVIEWED, _MOST_MATCHES = 20, 1000

logger = logging.getLogger(__name__)


@dataclass
class _Taken:
    """The records that one erasure destroys, as they were."""

    versions: list[Memory] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    struck: list[Message] = field(default_factory=list)  # These stay, and lose some words.


def erase(engine: Engine, scope: Scope, selector: Selector, dry_run: bool) -> EraseReport:
    """Destroy what the selector names among the scope's own records, and report it."""
    selector.check()
    withheld: list[Message] = []
    if not dry_run:
        check_settings(engine)
        everything, session_id = selector.everything, selector.session_id
        withheld = reach_transcripts(engine, scope, everything=everything, session_id=session_id)
    if selector.everything and not scope:
        return _erase_user(engine, withheld, dry_run)
    if not dry_run:
        empty_mem0_folder(engine)
    tests = tests_for(engine, scope, selector)
    report = erase_passing(engine, tests, dry_run=dry_run)
    if withheld:
        with engine.edit(ERASE, "") as edit:
            edit.spend(message.mark for message in withheld)
    if tests.containing is None:
        return report
    return replace(report, inside_words=_look_at_the_rest(engine, scope, tests.containing, report))


def check_settings(engine: Engine) -> None:
    """Read the settings that an erasure needs, so that a refused one cannot stop it halfway."""
    _ = engine.vector_search, engine.services.settings.enable_history_search


def erase_passing(engine: Engine, tests: ErasureTests, *, dry_run: bool = False) -> EraseReport:
    """Destroy what passes the tests, and report it. Running it again finishes an interruption."""
    store, user_id = engine.store, engine.user_id
    # All is read before anything goes, so that damage or a wrong mode stops us in time.
    seen, tests = engine.read(), with_linked_items(engine, tests)
    taken = _Taken(messages=passing_messages(engine, tests), states=passing_states(engine, tests))
    rehearsal = Edit.rehearsal(seen)
    taken.versions = _remove(rehearsal, tests, taken)
    rewritten = _strikes(engine, taken, rehearsal.ledger) if tests.strikes else []
    taken.struck = [old for old, _ in rewritten]
    if dry_run or not store.exists():
        preview = _preview(engine.mode, tests.containing, taken)
        return replace(_report(user_id, taken, dry_run), **preview)

    # Each step goes before the one that removes what it is worked out from.
    left_in_dify = delete_remotely(engine, [m.seq for m in (*taken.messages, *taken.struck)])
    if rewritten:
        with engine.edit(ERASE, "") as edit:
            edit.spend(message.mark for message in taken.struck)
        store.replace_messages(user_id, [new for _, new in rewritten])
    taken.versions = _erase_in_ledger(engine, tests, taken)
    taken.states = [state for state in taken.states if _destroy_state(engine, state, tests)]
    if taken.messages:
        store.replace_messages(user_id, [message.tombstone() for message in taken.messages])
        # Until now, another process could still learn from these messages or summarise them.
        taken.versions += _erase_in_ledger(engine, tests, taken, is_follow_up=True)

    traces = traces_of(engine.mode, taken.versions, [*taken.messages, *taken.struck])
    traces += tests.texts
    copies = destroy_traces(engine, traces)
    left = [str(c) for c in copies_beside(store, user_id) if mentions(c.read_bytes(), traces)]
    _warn_of_copies(left)
    report = _report(user_id, taken, dry_run)
    return replace(report, copies=copies, left=left, left_in_dify=left_in_dify)


def _remove(edit: Edit, tests: ErasureTests, taken: _Taken) -> list[Memory]:
    """Take the selected records out of the ledger, and return the versions that went."""
    ledger = edit.ledger
    whole, alone = passing_versions(ledger, tests)
    gone = [memory for memory in ledger.all_versions() if memory.id in whole]
    gone += [entry.memory for entry in alone]
    edit.destroy(whole, alone)
    sessions = {message.session_id for message in (*taken.messages, *taken.struck)}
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


def _strikes(engine: Engine, taken: _Taken, after: Ledger) -> list[tuple[Message, Message]]:
    learned = {
        (engine.mode.text(memory), memory.origins): memory
        for memory in taken.versions
        if memory.provenance == "learned"
    }
    if not learned:
        return []
    going = {message.seq for message in taken.messages}
    staying = (m for m in engine.store.messages(engine.user_id) if m.seq not in going)
    return strike(staying, list(learned.values()), after.all_versions(), engine.mode.text)


def _erase_in_ledger(
    engine: Engine, tests: ErasureTests, taken: _Taken, is_follow_up: bool = False
) -> list[Memory]:
    """Remove what passes, leave the marks of all that is taken, and return the versions."""
    is_new_user = engine.store.read(engine.user_id) is None
    with engine.edit(ERASE, "erased for good") as edit:
        before = edit.ledger.copy()
        gone = _remove(edit, tests, taken)
        marks = ledger_marks(before, edit.ledger, gone)
        if not is_follow_up:
            marks |= record_marks(taken.messages, taken.states, taken.struck)
            edit.spend(message.mark for message in taken.messages)
        edit.add_erasure(marks)
        if marks and not is_follow_up:
            edit.log_anyway()  # Otherwise an `undo` that is meant for this takes another change.
        if marks and is_new_user:
            edit.set_progress({VACATED: True})
    return gone


def _destroy_state(engine: Engine, seen: State, tests: ErasureTests) -> bool:
    def erased(held: State | None) -> State | None:
        if held is None or held.removed:
            return None
        # It may have been saved again since we read it.
        still_passes = held == seen or (tests.state and tests.state(held))
        return held.tombstone("erased") if still_passes else None

    return engine.store.change_state(engine.user_id, seen.key, erased) is not None


def traces_of(mode: Mode, versions: list[Memory], messages: list[Message]) -> list[str]:
    """Return the texts by which a stray copy of a file shows that it holds these records."""
    # They are quoted as in JSON, so that the key "city" does not match "electricity".
    names = [f'"{(memory.key or (memory.id,))[-1]}"' for memory in versions]
    texts = [*map(mode.text, versions), *(message.content for message in messages)]
    return names + [f'"{text}' for text in texts]


def destroy_traces(engine: Engine, traces: list[str]) -> list[str]:
    """Clear the indexes, remove our own stray copies that hold a trace, and return their paths."""
    engine.clear_indexes(engine.read())
    return engine.store.scrub(engine.user_id, traces)


# Everything about a user


def _erase_user(engine: Engine, withheld: list[Message], dry_run: bool) -> EraseReport:
    """Destroy all of a user. Neither a damaged file nor a full store must stand in the way."""
    store, user_id = engine.store, engine.user_id
    engine = Engine(store, user_id, engine.services)  # It accepts whatever mode the user has.
    ledger, history, states, left_in_dify = Ledger(user_id, "notes", "notes"), [], [], []
    is_damaged = False
    with suppress(DamagedStoreError):
        states = store.states(user_id)
    with suppress(DamagedStoreError, LimitError):
        history = list(store.messages(user_id))
    taken = _Taken(
        messages=[message for message in history if not message.erased],
        states=[state for state in states if not state.removed],
    )
    try:
        if not dry_run:
            empty_mem0_folder(engine)
        ledger = store.read(user_id) or ledger
        taken.versions = ledger.all_versions()
        if not dry_run and store.exists():
            left_in_dify = delete_remotely(engine, [message.seq for message in taken.messages])
    except (DamagedStoreError, LimitError):
        is_damaged = True
        logger.warning(
            "The memory file cannot be read. Its memories go too, uncounted, but they stay in "
            "other copies of the store and in Dify."
        )
    report = _report(user_id, taken, dry_run)
    if dry_run or not store.exists():
        return replace(report, **_preview(mode_class(ledger.layout)(), None, taken))

    copies = copies_beside(store, user_id)
    engine.services.vector_search(store, user_id).clear()
    store.destroy(user_id)
    if is_damaged:  # Only now can what lies in mem0's folder be taken in, to be destroyed too.
        empty_mem0_folder(engine)
        store.destroy(user_id)
    _revoke_tokens(engine)
    try:
        _leave_marks(engine, _vacated(ledger, taken, withheld), history, states)
    except StorageError as error:
        logger.warning("All is erased here, but erase each other copy of the store too. %s", error)
    removed = [str(copy) for copy in copies if not copy.exists()]
    left = [str(copy) for copy in copies if copy.exists()]
    _warn_of_copies(left)
    return replace(report, copies=removed, left=left, left_in_dify=left_in_dify)


def _vacated(ledger: Ledger, taken: _Taken, withheld: list[Message]) -> Ledger:
    """Return a ledger with nothing but the marks of this erasure and of the earlier ones."""
    empty = Ledger(ledger.user_id, ledger.layout, ledger.mode, erasures=dict(ledger.erasures))
    edit = Edit(empty, ERASE, "")
    marks = ledger_marks(ledger, empty, taken.versions)
    edit.add_erasure(marks | record_marks(taken.messages, taken.states))
    edit.spend(ledger.spent_origins)
    edit.spend(message.mark for message in (*taken.messages, *withheld))
    edit.spend(memory.origin for memory in taken.versions)
    # The origins of messages are left out, so that what the user says anew is learned anew.
    imported = (memory for memory in taken.versions if memory.provenance == "imported")
    edit.spend(origin for memory in imported for origin in memory.origins)
    edit.set_progress({VACATED: True})
    return empty


def _leave_marks(
    engine: Engine, vacated: Ledger, history: list[Message], states: list[State]
) -> None:
    """Write the marks. Git merges each file by itself, so each keeps a tombstone for a record."""
    store, user_id = engine.store, engine.user_id
    if vacated.erasures or vacated.spent_origins:
        with store.transaction(Ledger(user_id, vacated.layout, vacated.mode)) as ledger:
            if ledger.memories:  # Another process has stored something since.
                Edit(ledger, ERASE, "").take_erasures(vacated)
            else:
                overwrite(ledger, vacated)
    store.append_messages(user_id, [message.tombstone() for message in history])
    for state in states:
        tombstone = state if state.removed == "erased" else state.tombstone("erased")
        store.change_state(user_id, state.key, partial(if_absent, tombstone))


def _revoke_tokens(engine: Engine) -> None:
    """Revoke the user's tokens, which would open the memory of a later user with this id."""
    keeper = Engine(engine.store, TOKEN_KEEPER, engine.services)
    if engine.store.keeps_state:
        for token in list_state(keeper, Scope(), token_prefix(engine.user_id), all_scopes=False):
            delete_state(keeper, Scope(), token.name, version=None)


# Old messages


def erase_old_messages(engine: Engine, before: float) -> int:
    """Erase the messages that were said before a POSIX time, and return their number.

    The memories that were learned from them stay, and so does a message that was not learned from
    yet. This is no step of the log, so it does not stand in the way of `undo`.
    """
    store, user_id = engine.store, engine.user_id
    learned = learned_keys(engine.read())
    old = [
        message
        for message in store.messages(user_id)
        if not message.erased and instant(message.timestamp) < before
        if message.archived_at or message_key(message.origin) in learned
    ]
    if old:
        delete_remotely(engine, [message.seq for message in old])
        sessions = {message.session_id for message in old}
        with engine.edit(ERASE, "") as edit:
            edit.set_summaries(s for s in edit.ledger.summaries if s.session_id not in sessions)
        store.replace_messages(user_id, [message.tombstone() for message in old])
        destroy_traces(engine, traces_of(engine.mode, [], old))
    return len(old)


# Reporting


def _report(user_id: str, taken: _Taken, dry_run: bool) -> EraseReport:
    erased_messages = {message.id for message in taken.messages}
    sources = dict.fromkeys(source for memory in taken.versions for source in memory.sources)
    return EraseReport(
        user_id=user_id,
        dry_run=dry_run,
        memories=list(dict.fromkeys(memory.id for memory in taken.versions)),
        versions=len(taken.versions),
        messages=len(taken.messages),
        states=sorted(state.name for state in taken.states),
        source_messages=[source for source in sources if source not in erased_messages],
        struck=[message.id for message in taken.struck],
        inside_words=0,
        preview=[],
        matches=[],
        copies=[],
        left=[],
        left_in_dify=[],
    )


def _preview(mode: Mode, containing: TextMatcher | None, taken: _Taken) -> Json:
    """Return the first texts that would go and, for each, why it would."""
    matches: dict[str, Json] = {}
    records: Iterable[Erasable] = chain(taken.versions, taken.messages, taken.states)
    for record in records:
        if isinstance(record, State):
            kind, name = "state", record.name
            text = f"{name}: {json.dumps(record.value, ensure_ascii=False)}"
        elif isinstance(record, Memory):
            kind, name, text = "memory", record.id, mode.titled_text(record)
        else:
            kind, name, text = "message", record.id, record.content
        part, passage = (containing and containing.find(record)) or (None, None)
        match = {"kind": kind, "id": name, "text": text[:200], "part": part}
        if part or text[:200] not in matches:
            matches[text[:200]] = match | {"passage": passage}
        if len(matches) == _MOST_MATCHES:
            break
    return {"preview": list(matches)[:_PREVIEWED], "matches": list(matches.values())}


def _warn_of_copies(left: list[str]) -> None:
    for path in left:
        merge_first = "Merge it with `repair()` and erase again, or remove it."
        advice = merge_first if copied_name(Path(path).name) else "Remove it by hand."
        logger.warning("%s is left, and may hold what was erased. %s", path, advice)


def _look_at_the_rest(
    engine: Engine, scope: Scope, containing: TextMatcher, report: EraseReport
) -> int:
    """Warn of where the text stays, and count the records that hold it only inside a word."""
    anywhere = TextMatcher(containing.text, inside_words=True)
    inside_words, outside_scope, sessions = set(), set(), set()
    for name, record in _named_records(engine):
        sessions.add(record.session_id or "")
        if not anywhere.in_record(record):
            continue
        if not containing.in_record(record):
            if scope.owns(record) and name not in report.memories:
                inside_words.add(name)
        elif not scope.owns(record):
            outside_scope.add(name)
    if outside_scope:
        logger.warning(
            "The text is left in %d of the records outside this project or agent. "
            "To reach them, erase without `project=` and `agent=`.",
            len(outside_scope),
        )
    if named := sum(map(containing.in_name, sessions)):
        logger.warning(
            "The text is left in the name of %d of the sessions. Erase one with `session=`.", named
        )
    return len(inside_words)


def _named_records(engine: Engine) -> Iterator[tuple[str | int, Erasable]]:
    """Yield every record with a name that its other versions share."""
    yield from ((memory.id, memory) for memory in engine.read().all_versions())
    yield from ((message.seq, message) for message in engine.store.messages(engine.user_id))
    for state in engine.store.states(engine.user_id):
        yield key_that_lost(state) or state.key, state
