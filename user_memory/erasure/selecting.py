"""Choosing what an erasure takes: from a selector to a test for each kind of record."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from user_memory import history, memories
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.core.limits import MAX_MEMORY_CHARS, checked_text, unknown_id
from user_memory.core.records import (
    AGENTS_ITEM,
    CLI_SESSION,
    DEFAULT_SESSION,
    KEPT_FOR,
    Archived,
    Memory,
    Message,
    Summary,
)
from user_memory.core.scope import Scope, plain_key
from user_memory.core.text import folded
from user_memory.engine import Engine
from user_memory.storage.state import LANGGRAPH_PREFIX, State

Erasable = Memory | Message | State


_EXCERPT_CHARS = 200
_CHANCE_CHARS = 10
# Matching these would let a common word erase every card.
_OUR_FIELDS = {"date_created", "memory_type", "long_term", "created_at", "updated_at"}
_OUR_FIELDS |= {"id", "user_id", "session_id", "agent_id", "task_id", "application_id", "run_id"}
_OUR_FIELDS |= {"tool_call_id", "summary_id", "experience_of", KEPT_FOR}
# What the Agents SDK puts around the words of an item.
_SDK_FIELDS = {"type", "role", "status", "id", "call_id", "detail", "phase", "encrypted_content"}
_OUR_WORDS = {"backstory", "person", "relationship", "content", "user", "self", "general", "info"}
_OUR_WORDS |= {"speaker", "entity", "verbatim", "type", "tags", "tool_calls", "function"}
_OUR_WORDS |= {"name", "arguments", "id", DEFAULT_SESSION, CLI_SESSION}
_MADE_UP = re.compile(
    r"(?:[a-z]+-)?(?:[0-9a-f]{12}|[0-9a-f]{20})|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_BASE64 = re.compile(r"(?<=;base64,)[\w+/=-]+")
_OUR_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*")


def _is_ours(label: str) -> bool:
    return label in _OUR_WORDS or bool(_OUR_TIME.fullmatch(label))


def _texts(value: Any) -> Iterator[str]:
    """All that is written in a JSON value."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def _card_texts(content: Any) -> Iterator[str]:
    if not isinstance(content, dict):
        yield from _texts(content)
        return
    for name, value in content.items():
        is_default = (name, value) in (("person", "user"), ("relationship", "self"))
        if name != "date_created" and not is_default:
            yield from _texts([value] if name in _OUR_WORDS else [name, value])


def _item_texts(value: Any) -> Iterator[str]:
    """What was said in an item of the Agents SDK, to and by tools too."""
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if name not in _SDK_FIELDS]
    if isinstance(value, list):
        for item in value:
            yield from _item_texts(item)
    elif isinstance(value, str):
        yield value


def _side_texts(value: Any) -> Iterator[str]:
    """What a person wrote in metadata, among the ids, times and names of programs."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name == AGENTS_ITEM:
                yield from _item_texts(inner)
            elif name not in _OUR_FIELDS:
                yield from _side_texts([name, inner])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _side_texts(item)
    else:
        yield from (text for text in _texts(value) if not _is_ours(text))


class TextMatcher:
    """Looks for one text, in any letter case and inside a word too."""

    def __init__(self, text: str) -> None:
        self._text = folded(text)

    def find(self, record: Erasable) -> tuple[str, str] | None:
        """The part of the record that holds it, and the passage."""
        if isinstance(record, State):
            parts = self._parts_of_state(record)
        elif isinstance(record, Message):
            parts = {"text": _texts(record.content), "speaker": _texts(record.name)}
            parts["metadata"] = _side_texts(record.metadata)
        else:
            parts = {"text": _card_texts(record.content)}
            parts["key"] = filter(self.in_name, plain_key(record))
            parts["tags"] = _texts(record.tags)
            parts["metadata"] = _side_texts([record.metadata, record.extra])
        for part, texts in parts.items():
            for text in filter(self.in_text, texts):
                return part, self._passage(text)
        return None

    def _parts_of_state(self, state: State) -> dict[str, Iterator[str]]:
        if state.name.startswith(LANGGRAPH_PREFIX) and isinstance(state.value, dict):
            keys = filter(self.in_name, _texts(state.value.get("key")))
            return {"key": keys, "value": _texts(state.value.get("value"))}
        return {"name": _texts(state.name), "value": _texts(state.value)}

    def in_record(self, record: Erasable) -> bool:
        """Whether any part of the record holds it."""
        return self.find(record) is not None

    def in_text(self, text: str) -> bool:
        """Whether the text holds it. An encoded picture holds any short word by chance."""
        if len(self._text) < _CHANCE_CHARS:
            text = _BASE64.sub("", text)
        return self._text in folded(text)

    def in_json(self, value: Any) -> bool:
        """Whether data that is no record of ours holds it."""
        return any(map(self.in_name, _texts(value)))

    def in_name(self, name: str) -> bool:
        """Whether a name holds it. One that looks made up by us must do so beyond chance."""
        by_chance = len(self._text) < _CHANCE_CHARS and _MADE_UP.fullmatch(name)
        return self.in_text(name) and not (by_chance or _is_ours(name))

    def _passage(self, text: str) -> str:
        if self.in_text(text[:_EXCERPT_CHARS]):
            return text[:_EXCERPT_CHARS]
        whole = folded(text)
        start = max(0, whole.index(self._text) - _EXCERPT_CHARS // 4)
        return f"…{whole[start : start + _EXCERPT_CHARS]}"


class Selector(NamedTuple):
    """What a caller asks to have erased: exactly one of these."""

    ids: tuple[str, ...] | None = None
    session_id: str | None = None
    containing: str | None = None
    archived: bool = False
    everything: bool = False
    inside_words: bool = False

    def check(self) -> None:
        """Refuse none, and several."""
        given = [value is not None for value in (self.ids, self.session_id, self.containing)]
        if sum([*given, self.archived, self.everything]) != 1:
            raise InvalidInputError(
                "Say what to erase with one of `id=`, `session=`, `containing=`, `archived=` or "
                "`everything=`."
            )


@dataclass
class ErasureTests:
    """What to erase: whatever passes one of the tests."""

    memory: Callable[[Memory], bool] = lambda _: False  # a version, current or not
    entry: Callable[[Archived], bool] = lambda _: False
    message: Callable[[Message], bool] | None = None
    state: Callable[[State], bool] | None = None
    summary: Callable[[Summary], bool] = lambda _: False
    loose: Callable[[Any], bool] = lambda _: False  # JSON that is no record of ours
    copies: bool = False  # also the duplicates that were merged into a memory
    texts: tuple[str, ...] = ()  # also to be looked for in stray copies
    containing: TextMatcher | None = None  # to tell why each record goes


def tests_for(engine: Engine, scope: Scope, selector: Selector) -> ErasureTests:
    """What the selector names among the scope's own records."""
    if selector.ids is not None:
        return _by_ids(engine, scope, selector.ids)
    if selector.everything:
        tests = ErasureTests(memory=lambda _: True, message=lambda _: True, state=lambda _: True)
    elif selector.session_id is not None:
        tests = _by_session(selector.session_id)
    elif selector.containing is not None:
        tests = _by_text(checked_text(selector.containing, "The text", MAX_MEMORY_CHARS))
    else:
        tests = ErasureTests(entry=lambda _: True)
    return _within(scope, tests)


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


def _within(scope: Scope, tests: ErasureTests) -> ErasureTests:
    if not scope:
        return tests
    of_message, of_state = tests.message, tests.state
    return ErasureTests(
        memory=lambda memory: scope.owns(memory) and tests.memory(memory),
        entry=lambda entry: scope.owns(entry.memory) and tests.entry(entry),
        message=of_message and (lambda message: scope.owns(message) and of_message(message)),
        state=of_state and (lambda state: scope.owns(state) and of_state(state)),
        copies=tests.copies,
        containing=tests.containing,
    )


def _by_text(text: str) -> ErasureTests:
    containing = TextMatcher(text)
    return ErasureTests(
        memory=containing.in_record,
        message=containing.in_record,
        state=containing.in_record,
        summary=lambda summary: containing.in_text(summary.content),
        loose=containing.in_json,
        copies=True,
        texts=(text,),
        containing=containing,
    )


def _by_ids(engine: Engine, scope: Scope, ids: tuple[str, ...]) -> ErasureTests:
    ledger = engine.read()
    found: set[str] = set()
    messages: list[Message] = []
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
        messages += named
    unreadable = [record.raw for record in ledger.unreadable if record.id in found]
    return ErasureTests(
        memory=lambda memory: memory.id in found,
        entry=lambda entry: entry.archive_id in found,
        message=(lambda message: message in messages) if messages else None,
        loose=lambda value: value in unreadable,
        copies=True,
    )


def with_linked_items(engine: Engine, tests: ErasureTests) -> ErasureTests:
    """A framework's item is a state and a current memory that names it. Each takes the other."""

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
    """The history is not read unless there is a test for it."""
    if tests.message is None:
        return []
    return [m for m in engine.store.messages(engine.user_id) if not m.erased and tests.message(m)]


def passing_states(engine: Engine, tests: ErasureTests) -> list[State]:
    """As `passing_messages`, for saved states."""
    if tests.state is None:
        return []
    return [s for s in engine.store.states(engine.user_id) if not s.removed and tests.state(s)]
