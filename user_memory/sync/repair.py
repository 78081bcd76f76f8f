"""Mending a user's data: damage, a sync tool's conflict copies, and the indexes.

What can be read from a damaged file is recovered, and the file as it was is kept beside the result.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from user_memory import history
from user_memory.core.errors import DamagedStoreError, TransferError, UserMemoryError
from user_memory.core.ledger import SEALS, cited_keys, learned_keys
from user_memory.core.records import Json, Progress
from user_memory.engine import Engine
from user_memory.erasure.erasing import destroy_traces
from user_memory.erasure.marks import erased_state_test
from user_memory.reports import MergeReport, RepairReport
from user_memory.state import key_that_lost
from user_memory.storage import files
from user_memory.storage.base import MemoryStore
from user_memory.storage.codec import check_version, dumps
from user_memory.storage.document import BOOKKEEPING, from_document, to_document, vanished
from user_memory.storage.files import conflict_copies, disk_errors, owner_of
from user_memory.storage.history_file import HistoryFile, turn_messages
from user_memory.storage.json_store import SUFFIX, JSONMemoryStore, StateFolder, users_with_state
from user_memory.storage.layouts import LAYOUTS
from user_memory.sync.git import united
from user_memory.sync.merging import keep_lost_values, merge_copy
from user_memory.sync.other_copy import read_copy


def find_conflict_copies(store: MemoryStore) -> dict[str, list[Path]]:
    """Return, by user, the copies that a sync tool leaves when two machines change one file."""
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
    """Mend the user's files, merge their conflict copies and build their indexes.

    A failure after the first step is reported and not raised, since that step may tell of a loss.
    """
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
    other = read_copy(copy, engine.user_id)
    report = merge_copy(engine, other, dry_run=False)
    # The copy is about to go, so a value of its own that lost is kept like one of ours.
    was_erased = erased_state_test(engine.read())
    for theirs in other.states:
        held = engine.store.read_state(engine.user_id, theirs.key)
        has_lost = held and held.value != theirs.value and not held.erases(theirs)
        if has_lost and not (theirs.removed or was_erased(theirs) or key_that_lost(theirs)):
            keep_lost_values(engine.store, engine.user_id, [theirs])
    with disk_errors("remove", copy):
        copy.unlink(missing_ok=True)
    return replace(report, copy=str(copy))


def _build_indexes(engine: Engine, progress: Progress | None) -> None:
    if engine.read().erasures:  # It may have been cut short before it reached the indexes.
        destroy_traces(engine, [])
    engine.finder.build(engine.read(), progress)
    history.build_indexes(engine, progress)


LOSS = "Not recovered: "  # starts each note that tells of a loss
_CONFLICT_MARK = re.compile(rb"([<|=>])\1{6,}(?:\s|$)")


def recover_files(store: JSONMemoryStore, user_id: str) -> list[str]:
    """Mend the user's history and memory file if they are damaged, and say what was done."""
    if not store.exists():
        return []
    notes = _repair_history(store.history_file(user_id))
    with files.write_lock(store.path, user_id, SUFFIX) as path:
        try:
            ledger = store.read(user_id)
            is_sound = not (ledger and ledger.unreadable)
        except DamagedStoreError:
            is_sound = False
        return notes if is_sound else notes + _repair_memories(path, user_id)


def _keep(path: Path, data: bytes) -> str:
    return f"The damaged data is kept as {files.keep_aside(path, data)}."


def _salvage(path: Path, data: bytes, score: Callable[[Json], int]) -> tuple[Json, list[str]]:
    """Read the file by its brackets and by its indentation, and return the better reading."""
    text = data.decode("utf-8-sig", errors="replace")
    readings = (salvage(text, by_indentation=trusted) for trusted in (False, True))
    document, faults = max(readings, key=lambda reading: score(reading[0]))
    if data.count(b"\xef\xbf\xbd") < text.count("\ufffd"):
        faults.append("characters that are not UTF-8; each now reads \ufffd")
    check_version(document.get("format_version"), path)
    return document, faults


def _with_payload(document: Json) -> Json:
    """If the name of the memories' key is damaged, give it to the first value of the right kind."""
    layout = LAYOUTS.get(str(document.get("type")))
    if layout is None or layout.payload_key in document:
        return document
    unnamed = (
        k for k, v in document.items() if isinstance(v, layout.container) and k != BOOKKEEPING
    )
    name = next(unnamed, None)
    return {layout.payload_key if key == name else key: value for key, value in document.items()}


def _whole_records(document: Json) -> int:
    ledger = from_document("", _with_payload(document), lambda _: None)
    return 2 * len(ledger.all_versions()) - len(ledger.unreadable) - len(ledger.extra)


def _sides(data: bytes) -> list[bytes]:
    """Return both versions of a file that holds git's conflict marks, or else just the file."""
    ours, theirs = [], []
    section = b">"  # by the mark that opened it: ours, the ancestor's, theirs, or common again
    for line in data.splitlines(keepends=True):
        mark = _CONFLICT_MARK.match(line)
        if mark:
            section = mark[1]
            continue
        if section in b"<>":
            ours.append(line)
        if section in b"=>":
            theirs.append(line)
    return [b"".join(ours)] if ours == theirs else [b"".join(ours), b"".join(theirs)]


def _repair_memories(path: Path, user_id: str) -> list[str]:
    """Rewrite the memory file with what can be read of it. The caller holds its lock."""
    data = files.read_file(path) or b""
    faults: list[str] = []
    ledgers = []
    for side in _sides(data):
        document, unread = _salvage(path, side, _whole_records)
        ledgers.append(from_document(user_id, _with_payload(document), unread.append))
        faults += unread + [str(record).rstrip(".") for record in ledgers[-1].unreadable]
    # What the damage took must not pass for removed by hand, or no merge would bring it back.
    ledger, *others = (replace(each, progress=each.progress | {SEALS: ""}) for each in ledgers)
    for theirs in others:
        ours = replace(ledger, unreadable=[])
        ledger = united(ours, theirs, learned_keys(theirs) | cited_keys(theirs))
    kept = _keep(path, data)
    lost = vanished(replace(ledger, unreadable=[]))
    faults += [f"the current version of {memory_id}" for memory_id in sorted(lost)]
    # Their earlier versions must not pass for removed by hand.
    archive = [
        replace(entry, successor=None, restored_by=None) if entry.memory.id in lost else entry
        for entry in ledger.archive
    ]
    ledger = replace(ledger, archive=archive, unreadable=[])
    files.replace_file(path, [dumps(to_document(ledger), indent=True)])
    recovered = f"Recovered {len(ledger.memories)} current and {len(ledger.archive)} archived."
    return [f"Repaired {path}. {recovered}", kept, *(LOSS + f for f in dict.fromkeys(faults))]


def _repair_history(history: HistoryFile) -> list[str]:
    notes = []
    try:
        history.last_seq()
    except DamagedStoreError:
        path = history.original_path
        data = files.read_file(path) or b""
        document, faults = _salvage(path, data, lambda found: len(str(found.get("conversations"))))
        kept = _keep(path, data)
        given, turns = document.get("conversations"), []
        for number, turn in enumerate(given if isinstance(given, list) else [], 1):
            try:
                list(turn_messages(turn))
                turns.append(turn)
            except (AttributeError, LookupError, TypeError, ValueError):
                faults.append(f"turn {number} is incomplete")
        files.replace_file(path, [dumps({**document, "conversations": turns}, indent=True)])
        notes += [f"Repaired {path}. Recovered {len(turns)} turns.", kept]
        notes += [LOSS + fault for fault in faults]
    if lines := history.damaged_lines():
        notes.append(_keep(history.path, b"".join(lines.values())))
        history.drop_lines(set(lines.values()))
        lost = (number for number, line in lines.items() if not _CONFLICT_MARK.match(line))
        notes += [f"{LOSS}line {number} of {history.path}" for number in lost]
    return notes


_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"""(?P<key>{_STRING})\s*:
      | (?P<value>(?:{_STRING}|-?\d[\d.eE+-]*|true|false|null)(?=\s*(?:[,\]}}"]|$)))
      | (?P<open>[\[{{]) | (?P<close>[\]}}]) | (?P<junk>{_STRING}?|[^\s,"\[\]{{}}]+)""",
    re.VERBOSE,
)
# A stray character amid the leading blanks counts as one of them.
_INDENT = re.compile(r"(?:\s*\S(?=\s+\S|[\[{]\s*$|\"\w))?\s*")
_MAX_DEPTH = 100


class _OpenContainer(NamedTuple):
    container: Any
    indent: int
    line: int


def salvage(text: str, *, by_indentation: bool) -> tuple[dict[str, Any], list[str]]:
    """Return the top-level object of broken JSON, and a note on each place that is unreadable.

    Commas are ignored and a fault costs one value. What ends a list or an object is its bracket
    or, with `by_indentation`, a line that is indented no further than its start.
    """
    root: dict[str, Any] = {}
    stack = [_OpenContainer(root, -1, 0)]
    faults: dict[int, str] = {}
    key: str | None = None
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        indent = next(_INDENT.finditer(line)).end() if by_indentation else 0
        while by_indentation and line.strip() and stack[-1].indent >= indent:
            stack.pop()
        for token in _TOKEN.finditer(line, indent):
            kind, top = token.lastgroup or "", stack[-1].container
            if kind == "close":
                if top is not root and (not by_indentation or stack[-1].line == number):
                    stack.pop()
                continue
            try:
                if kind == "junk" or len(stack) > _MAX_DEPTH:
                    raise ValueError(kind)
                value = json.loads(
                    {"{": "{}", "[": "[]"}.get(token[kind], token[kind]), strict=False
                )
            except ValueError:
                faults[number], key = line.strip()[:80], None
                continue
            if kind == "key":
                key = value
                if (
                    isinstance(top, dict)
                    and key in top
                    and len(stack) > 1
                    and isinstance(stack[-2].container, list)
                ):
                    stack.pop()  # two records have run into one
                    top = stack[-1].container
                if isinstance(top, list):  # a record's opening brace is lost
                    top.append({})
                    stack.append(_OpenContainer(top[-1], indent - 1, number))
                continue
            if isinstance(top, list):
                top.append(value)
            elif key is not None and kind == "open" and type(top.get(key)) is type(value):
                value = top[key]  # a repeated block adds to the first
            elif key is not None and key not in top:
                top[key] = value
            elif kind == "open" and number in faults:  # only its name is lost
                top[f"line_{number}"] = value
            elif kind == "open":  # the file's own brace, or a stray one
                continue
            else:
                faults[number] = line.strip()[:80]
            if kind == "open":
                stack.append(_OpenContainer(value, indent, number))
            key = None
    notes = [f"line {number} could not be read: {line}" for number, line in faults.items()]
    if len(stack) > 1 or not lines[-1].endswith("}"):
        notes.append(f"the file stops short at line {len(lines)}; whatever followed is missing")
    return root, notes
