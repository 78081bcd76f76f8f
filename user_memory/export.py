"""Writing a user's data out: whole, for reading, for a spreadsheet, or in the original's shape."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from user_memory import history, memories
from user_memory.core.edit import Edit, forget, overwrite
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger
from user_memory.core.periods import listed_archive
from user_memory.core.records import Json, Memory
from user_memory.core.scope import Scope
from user_memory.core.text import CONTROL, one_line
from user_memory.core.times import day, now
from user_memory.engine import Engine
from user_memory.imports.notes import EXPORT_TITLE
from user_memory.imports.stores import EXPORT_MARK
from user_memory.imports.tables import as_cell
from user_memory.storage.codec import dumps
from user_memory.storage.document import to_document
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.layouts import LAYOUTS
from user_memory.storage.state import state_to_document

_MARKUP = re.compile(r"[\\`*\[\]<&~]|(?<!\w)_|^[#>+=-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")
# JSON lets these through, though a terminal obeys them.
_RAW_CONTROL = re.compile(rf"(?!\n){CONTROL.pattern}")


def _memories(engine: Engine) -> list[Memory]:
    return memories.select(engine.read(), Filters())


def _text(value: Any, *, indent: bool = True) -> str:
    text = dumps(value, indent=indent).decode()
    return _RAW_CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def _json(engine: Engine) -> Iterator[str]:
    head: Json = {"format": EXPORT_MARK, "memory_file": to_document(engine.read())}
    states = sorted(engine.store.states(engine.user_id), key=lambda state: state.key)
    if states:
        head["states"] = list(map(state_to_document, states))
    yield _text(head).removesuffix("\n}\n") + ',\n  "messages": ['
    separator = ""
    for message in engine.store.messages(engine.user_id):
        yield f"{separator}\n    {_text(message, indent=False).rstrip()}"
        separator = ","
    yield "\n  ]\n}\n"


def _messages(engine: Engine) -> Iterator[str]:
    return (
        _text(message.describe(), indent=False) for message in history.select(engine, Filters())
    )


def _plain(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _markdown(engine: Engine) -> Iterator[str]:
    # All but the current memories' text is quoted, so that an import takes nothing else.
    yield f"# {EXPORT_TITLE}{_plain(engine.user_id)}\n\n"
    yield from _markdown_memories(engine)
    yield from _markdown_archive(engine)
    yield from _markdown_messages(engine)


def _markdown_memories(engine: Engine) -> Iterator[str]:
    for memory in _memories(engine):
        yield f"- {_plain(engine.mode.titled_text(memory))}\n"
        yield f"  > {_plain(', '.join((day(memory.said), *memory.tags)))}\n"
        for part, name in (("project", memory.project), ("agent", memory.agent)):
            if name:
                yield f"  > {part}: {_plain(name)}\n"


def _markdown_archive(engine: Engine) -> Iterator[str]:
    entries = list(listed_archive(engine.read()))
    if entries:
        yield "\n## Archive\n"
    for entry in entries:
        period = f"{day(entry.memory.said)} to {day(entry.ended_at)}, {entry.ending}"
        yield f"\n> {_plain(engine.mode.titled_text(entry.memory))} ({period})\n"


def _markdown_messages(engine: Engine) -> Iterator[str]:
    for session, messages in groupby(history.select(engine, Filters()), lambda m: m.session_id):
        yield f"\n## Session {_plain(session)}\n"
        for message in messages:
            speaker = _plain(message.name or message.role)
            yield f"\n> **{speaker}**, {day(message.timestamp)}: {_plain(message.content)}\n"


def _cell_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, dict):
        return _text(value, indent=False).rstrip() if value else ""
    return "" if value is None else str(value)


def _table(columns: str, rows: Iterable[Json]) -> Iterator[str]:
    names = [*columns.split(), "project", "agent", "metadata"]
    yield ",".join(names) + "\r\n"
    for row in rows:
        line = io.StringIO()
        # Quoted, or a spreadsheet that splits at semicolons would start a new cell at one.
        writer = csv.writer(line, quoting=csv.QUOTE_ALL)
        writer.writerow(as_cell(_cell_text(row[name])) for name in names)
        yield line.getvalue()


def _csv(engine: Engine) -> Iterator[str]:
    columns = "id content tags session_id said_at expires_at confidence pinned"
    return _table(
        columns, (engine.mode.as_result(memory).to_dict() for memory in _memories(engine))
    )


def _history_csv(engine: Engine) -> Iterator[str]:
    messages = (message.describe() for message in history.select(engine, Filters()))
    return _table("id session_id role name content timestamp", messages)


def _original(engine: Engine) -> Iterator[str]:
    layout = LAYOUTS[engine.mode.layout]
    # The original program reads a file as empty if a note has any further key.
    plain = (replace(memory, extra={}) for memory in engine.read().memories.values())
    head = {"user_id": engine.user_id, "type": engine.mode.layout, "updated_at": now()}
    yield _text({**head, layout.payload_key: layout.write(plain)})


def _original_history(engine: Engine) -> Iterator[str]:
    turns = [turn.to_dict() for turn in history.Turns(engine.store.messages(engine.user_id)).turns]
    yield _text({"user_id": engine.user_id, "updated_at": now(), "conversations": turns})


EXPORTS: dict[str, Callable[[Engine], Iterator[str]]] = {
    "json": _json,
    "markdown": _markdown,
    "csv": _csv,
    "history-csv": _history_csv,
    "messages": _messages,
    "original": _original,
    "original-history": _original_history,
}


def export(engine: Engine, scope: Scope, format: str) -> Iterator[str]:
    """Yield the export of the scope's own records piece by piece. Only `json` holds them all."""
    if format not in EXPORTS:
        raise InvalidInputError(f"Unknown format {format!r}. Use one of {', '.join(EXPORTS)}.")
    ledger = engine.read()
    return EXPORTS[format](_own_part(engine, ledger, scope) if scope else engine)


def _own_part(engine: Engine, ledger: Ledger, scope: Scope) -> Engine:
    """Return an engine on a copy, in memory, of the scope's own records and of nothing else."""
    store, user_id = InMemoryMemoryStore(), engine.user_id
    messages = engine.store.messages(user_id)
    store.append_messages(user_id, [m for m in messages if scope.owns(m) and not m.erased])
    for state in engine.store.states(user_id):
        if scope.owns(state) and not state.removed:
            store.change_state(user_id, state.key, state.in_place_of)

    # The rest of the bookkeeping counts in messages' numbers, or is not of any one scope.
    own = Ledger(
        user_id,
        ledger.layout,
        ledger.mode,
        dict(ledger.memories),
        ledger.archive,
        [change for change in ledger.changes if change.written or change.retired],
        ledger.reviews,
        kept_apart=ledger.kept_apart,
        edited=dict(ledger.edited),
    )
    # A memory that was moved belongs where it is now, and leaves its earlier versions behind.
    latest = {entry.memory.id: entry.memory for entry in ledger.archive} | ledger.memories
    others = {memory.id for memory in latest.values() if not scope.owns(memory)}
    forget(own, others, [entry for entry in ledger.archive if not scope.owns(entry.memory)])
    with store.transaction(engine.blank_ledger()) as copy:
        overwrite(copy, own)
        Edit(copy, "export", "").drop_judged_reasons()  # They may quote another scope's memory.
    return Engine(store, user_id, engine.services)
