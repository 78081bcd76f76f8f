"""Choosing what an erasure takes: from a selector to a test for each kind of record."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from user_memory import history, memories, suggestions
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.core.ledger import Ledger
from user_memory.core.limits import MAX_MEMORY_CHARS, checked_text, unknown_id
from user_memory.core.records import KEPT_FOR, Archived, Ending, Memory, Message, Summary
from user_memory.core.scope import Scope
from user_memory.core.text import folded
from user_memory.engine import Engine
from user_memory.erasure.wording import TextMatcher
from user_memory.state import key_that_lost
from user_memory.storage.state import State


class Selector(NamedTuple):
    """What a caller asks to have erased. Exactly one of the first five fields is given."""

    ids: tuple[str, ...] | None = None
    session_id: str | None = None
    containing: str | None = None
    archived: bool = False
    everything: bool = False
    inside_words: bool = False

    def check(self) -> None:
        """Raise `InvalidInputError` unless exactly one kind of thing is selected."""
        if self.ids is not None and not (self.ids and all(str(i).strip() for i in self.ids)):
            raise InvalidInputError("`id=` is empty. Give it a value.")
        if self.session_id is not None and not str(self.session_id).strip():
            raise InvalidInputError("`session=` is empty. Give it a value.")
        given = [value is not None for value in (self.ids, self.session_id, self.containing)]
        if sum([*given, self.archived, self.everything]) != 1:
            raise InvalidInputError(
                "Say what to erase with one of `id=`, `session=`, `containing=`, `archived=` or "
                "`everything=`."
            )
        if self.inside_words and self.containing is None:
            raise InvalidInputError("`inside_words=` applies only to `containing=`. Leave it out.")


@dataclass
class ErasureTests:
    """A test for each kind of record. A record that passes its test is erased.

    Attributes:
        memory: Tests a version of a memory, current or not.
        message: If it is None, the history is not even read. The same holds for `state`.
        loose: Tests data that a person added to the file by hand, or that cannot be read.
        with_duplicates: Whether the duplicates that were merged into a memory go with it.
        strikes: Whether the words of a learned memory are struck from the messages that stay.
        texts: Stray copies of the files that hold one of these texts are removed.
        containing: The matcher of a search by text, which can tell why a record passes.
    """

    memory: Callable[[Memory], bool] = lambda _: False
    entry: Callable[[Archived], bool] = lambda _: False
    message: Callable[[Message], bool] | None = None
    state: Callable[[State], bool] | None = None
    summary: Callable[[Summary], bool] = lambda _: False
    loose: Callable[[Any], bool] = lambda _: False
    with_duplicates: bool = False
    strikes: bool = False
    texts: tuple[str, ...] = ()
    containing: TextMatcher | None = None


def tests_for(engine: Engine, scope: Scope, selector: Selector) -> ErasureTests:
    """Return the tests for what the selector names among the scope's own records."""
    if selector.ids:
        return _by_ids(engine, scope, selector.ids)
    if selector.everything:
        return _all_of(engine, scope)
    if selector.session_id is not None:
        return _within(scope, _by_session(selector.session_id))
    if selector.containing is not None:
        text = checked_text(selector.containing, "The text", MAX_MEMORY_CHARS)
        return _within(scope, _by_text(text, selector.inside_words))
    # A waiting suggestion is stored in the archive, but the user does not see it there.
    ledger = engine.read()
    waiting = {entry.archive_id for entry in suggestions.waiting(engine.mode, ledger)}
    return _within(scope, ErasureTests(entry=lambda entry: entry.archive_id not in waiting))


def _by_session(session_id: str) -> ErasureTests:
    return ErasureTests(
        memory=lambda memory: memory.session_id == session_id,
        message=lambda message: message.session_id == session_id,
        state=lambda state: state.session_id == session_id,
        summary=lambda summary: summary.session_id == session_id,
        loose=lambda value: (
            isinstance(value, dict) and session_id in (value.get("session_id"), value.get("source"))
        ),
        texts=(f'"{session_id}"',),
    )


def _by_text(text: str, inside_words: bool) -> ErasureTests:
    containing = TextMatcher(text, inside_words)
    return ErasureTests(
        memory=containing.in_record,
        message=containing.in_record,
        state=containing.in_record,
        summary=lambda summary: containing.in_text(summary.content),
        loose=containing.in_json,
        with_duplicates=True,
        texts=(text,),
        containing=containing,
    )


def _within(scope: Scope, tests: ErasureTests) -> ErasureTests:
    if not scope:
        return tests
    of_message, of_state = tests.message, tests.state
    return ErasureTests(
        memory=lambda memory: scope.owns(memory) and tests.memory(memory),
        entry=lambda entry: scope.owns(entry.memory) and tests.entry(entry),
        message=of_message and (lambda message: scope.owns(message) and of_message(message)),
        state=of_state and (lambda state: scope.owns(state) and of_state(state)),
        with_duplicates=tests.with_duplicates,
        containing=tests.containing,
    )


def _all_of(engine: Engine, scope: Scope) -> ErasureTests:
    """Select the scope's own records, and the facts about the person that were said only there."""
    said_here: set[str] = set()
    said_elsewhere: set[str] = set()
    projects = [scope.project, *scope.former_projects] if scope.project else []
    for message in engine.store.messages(engine.user_id):
        is_own = any(map(message.was_said_in, projects)) if message.erased else scope.owns(message)
        (said_here if is_own else said_elsewhere).add(message.origin)

    def came_only_from_here(memory: Memory) -> bool:
        origins = set(memory.origins)
        is_personal = not memory.project and scope.agent in (None, memory.agent)
        return is_personal and bool(origins & said_here) and not origins & said_elsewhere

    # A memory also stays if a person moved it out of the scope, or added it in their own words.
    staying: set[str | None] = set()
    for entry in engine.read().archive:
        is_own = scope.owns(entry.memory)
        was_moved_out = entry.ending in (Ending.AMENDED, Ending.UPDATED) and is_own
        has_other_source = not (is_own or came_only_from_here(entry.memory))
        if was_moved_out or (entry.ending is Ending.MERGED and has_other_source):
            staying.add(entry.successor)
    return ErasureTests(
        memory=lambda m: scope.owns(m) or (came_only_from_here(m) and m.id not in staying),
        message=scope.owns,
        state=scope.owns,
    )


def _by_ids(engine: Engine, scope: Scope, ids: tuple[str, ...]) -> ErasureTests:
    ledger = engine.read()
    found: set[str] = set()
    message_origins: set[str] = set()
    for given in ids:
        if stored_id := memories.seen_id(ledger, scope, given):
            found.add(stored_id)
            continue
        named = history.named(engine, scope, given)
        if not named:
            raise unknown_id(given, "memory or message")
        if len(set(map(Scope.of, named))) > 1:
            raise NotFoundError(
                f"Messages of several projects or agents have the id {given[:80]!r}. "
                "Say whose with `project=` and `agent=`."
            )
        message_origins.update(message.origin for message in named)
    unreadable = [record.raw for record in ledger.unreadable if record.id in found]
    chosen = [memory for memory in ledger.all_versions() if memory.id in found]
    found |= _same_statements(engine, ledger, chosen)
    quotations = [TextMatcher(engine.mode.text(m).rstrip(".!")) for m in chosen if m.sources]
    return ErasureTests(
        memory=lambda memory: memory.id in found,
        entry=lambda entry: entry.archive_id in found,
        message=(lambda message: message.origin in message_origins) if message_origins else None,
        summary=lambda summary: any(each.in_text(summary.content) for each in quotations),
        loose=lambda value: value in unreadable,
        with_duplicates=True,
        strikes=True,
    )


def _same_statements(engine: Engine, ledger: Ledger, chosen: list[Memory]) -> set[str]:
    """Return the ids of retired memories and suggestions that drew these words from one message."""
    texts = defaultdict(list)
    for memory in chosen:
        for origin in memory.origins if memory.sources else ():
            texts[origin].append(folded(engine.mode.text(memory)))
    ids = set()
    for entry in ledger.archive:
        memory = entry.memory
        others = [text for origin in memory.origins for text in texts.get(origin, ())]
        if others and memory.id not in ledger.memories:
            own = folded(engine.mode.text(memory))
            was_promoted = entry.ending is Ending.SUGGESTED and entry.restored_by
            if was_promoted or any(own in other or other in own for other in others):
                ids.add(memory.id)
    return ids


def with_linked_items(engine: Engine, tests: ErasureTests) -> ErasureTests:
    """Widen the tests, so that a framework's item goes whole: both its state and its memory."""

    def link(memory: Memory) -> tuple[str, Scope]:
        return str(memory.metadata.get(KEPT_FOR, "")), Scope.of(memory)

    linked = [m for m in engine.read().memories.values() if KEPT_FOR in m.metadata]
    if not linked:
        return tests
    items = {link(memory) for memory in linked if tests.memory(memory)}
    items |= {(state.name, Scope.of(state)) for state in passing_states(engine, tests)}
    return replace(
        tests,
        memory=lambda memory: tests.memory(memory) or link(memory) in items,
        state=lambda state: (state.name, Scope.of(state)) in items,
    )


def passing_messages(engine: Engine, tests: ErasureTests) -> list[Message]:
    """Return the messages that are to be erased."""
    if tests.message is None:
        return []
    return [m for m in engine.store.messages(engine.user_id) if not m.erased and tests.message(m)]


def passing_states(engine: Engine, tests: ErasureTests) -> list[State]:
    """Return the saved states that are to be erased, with their values that lost in a merge."""
    if tests.state is None:
        return []
    states = [state for state in engine.store.states(engine.user_id) if not state.removed]
    keys = {state.key for state in states if tests.state(state)}
    return [state for state in states if state.key in keys or key_that_lost(state) in keys]


def passing_versions(ledger: Ledger, tests: ErasureTests) -> tuple[set[str], list[Archived]]:
    """Return the ids of the memories that go whole, and the earlier versions that go alone."""
    picked = [e for e in ledger.archive if tests.memory(e.memory) or tests.entry(e)]
    whole = {memory.id for memory in ledger.memories.values() if tests.memory(memory)}
    # A retired memory goes whole when its last version goes.
    last = {entry.memory.id: entry for entry in ledger.archive}
    whole |= {e.memory.id for e in picked if last[e.memory.id] is e} - ledger.memories.keys()
    whole = _with_predecessors(ledger, whole, tests.with_duplicates)
    alone = {entry.archive_id: entry for entry in picked if entry.memory.id not in whole}
    # The version before a change of tags has the same text, so it goes too.
    texts = {(entry.memory.id, repr(entry.memory.content)) for entry in alone.values()}
    for entry in ledger.archive:
        has_same_text = (entry.memory.id, repr(entry.memory.content)) in texts
        if entry.ending is Ending.AMENDED and has_same_text:
            alone[entry.archive_id] = entry
    return whole, list(alone.values())


def _with_predecessors(ledger: Ledger, ids: set[str], with_duplicates: bool) -> set[str]:
    """Add the ids under which the same text was stored before, such as a card's former keys."""
    endings = [Ending.AMENDED, Ending.UPDATED]
    if with_duplicates:
        endings += [Ending.MERGED, Ending.UNDONE]
    predecessors = defaultdict(list)
    for entry in ledger.archive:
        if entry.ending in endings and entry.memory.id not in ledger.memories:
            predecessors[entry.successor].append(entry.memory.id)
    found = list(ids)
    for memory_id in found:
        found += predecessors.pop(memory_id, [])
    return set(found)
