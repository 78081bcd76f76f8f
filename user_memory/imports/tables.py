"""The reader for notes, or messages, in CSV as spreadsheets save it."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple, TextIO

from user_memory.core.errors import TransferError
from user_memory.core.limits import MAX_MESSAGE_CHARS
from user_memory.core.records import Json
from user_memory.core.text import CONTROL
from user_memory.imports.chats import Messages
from user_memory.imports.items import (
    Item,
    Note,
    Provenance,
    Skip,
    confidence,
    expiry,
    guarded,
    scope_of,
    stamp,
)
from user_memory.imports.json_stream import Record
from user_memory.modes import Details

_HEADINGS = {
    "content": "content text memory memories note notes fact facts message",
    "title": "title subject",
    "tags": "tags tag labels category categories",
    "timestamp": "saidat at timestamp date time when updatedat updated createdat created",
    "session_id": "sessionid session",
    "user_id": "userid user",
    "expires": "expiresat expires expiry",
    "name": "name speaker sender",
    **{
        name: name
        for name in ("role", "id", "confidence", "pinned", "project", "agent", "metadata")
    },
}
_ONLY_FOR_NOTES = ("title", "tags", "expires", "confidence", "pinned")
_HEADER_SEARCH_LINES = 20
_DATES = ("timestamp", "expires")
_ISO_BY_DAY_PLACE = {1: r"\3-\2-\1", 2: r"\3-\1-\2"}
_NUMERIC_DATE = re.compile(r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4})\b")
_FORMULA_START = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")
# Excel's spelling of a control character, and of an underscore that would start one.
_SPELLED = re.compile(r"_x([0-9A-F]{4})_")
_TO_SPELL = re.compile(rf"(?![\t\n]){CONTROL.pattern}|_(?=x[0-9A-F]{{4}})")


class Header(NamedTuple):
    """A table's row of headings."""

    line: int  # from 0; -1 for a single column with no heading
    separator: str
    headings: list[str]
    columns: dict[str, int]  # where each field is


def as_cell(text: str) -> str:
    """Escape a text so that no spreadsheet takes it for a formula, and no terminal obeys it."""
    text = _TO_SPELL.sub(lambda mark: f"_x{ord(mark[0]):04X}_", text)
    return f"'{text}" if _FORMULA_START.match(text) else text


def _from_cell(cell: str) -> str:
    def character(spelled: re.Match[str]) -> str:
        meant = chr(int(spelled[1], 16))
        return meant if meant == "_" or CONTROL.match(meant) else spelled[0]

    if cell.startswith("'") and _FORMULA_START.match(cell):
        cell = cell[1:]
    return _SPELLED.sub(character, cell) if "_x" in cell else cell


def find_header(lines: list[str]) -> Header | None:
    """Find the row that names the most fields, `content` among them. It need not be the first."""
    found = []
    for separator in ",;\t|":
        rows = [_split(line, separator) for line in lines[:_HEADER_SEARCH_LINES]]
        for number, row in enumerate(rows):
            header = Header(number, separator, row, _columns(row))
            if "content" in header.columns and not _is_data(header, rows):
                found.append(header)
    return max(found, key=lambda header: (len(header.columns), -header.line), default=None)


def _split(line: str, separator: str) -> list[str]:
    start = line[:2000].replace("\r", "").rstrip("\n")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])


def _columns(row: list[str]) -> dict[str, int]:
    headings = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
    columns = {}
    for field, names in _HEADINGS.items():
        present = [name for name in names.split() if name in headings]
        if present:
            columns[field] = headings.index(present[0])
    return columns


def _is_data(header: Header, rows: list[list[str]]) -> bool:
    """Tell whether a row only happens to have a word such as "fact" in a cell."""

    def filled(row: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    def size(column: int) -> int:
        return sum(len(row[column]) for row in rows[header.line :] if column < len(row))

    if len(header.columns) > 1:
        return False
    above = rows[: header.line]
    if (
        above
        and filled(above[-1]) >= filled(header.headings)
        and not above[-1][0].startswith("sep=")
    ):
        return True
    # Headings are a word or two of letters. A phrase over the longest column is a note itself.
    longest = max(range(len(header.headings)), key=size)
    beside = header.headings[longest].strip()
    return longest != header.columns["content"] and (" " in beside or not beside.isascii())


def read_table(text: TextIO) -> Iterator[Item]:
    """Yield a note for each row, or a message if the table has a column of roles."""
    iso_order, messages = _date_order(text), Messages()
    for row in _rows(text):
        if isinstance(row, Skip):
            yield row
            continue
        cells = row.value
        for name in _DATES:
            cells[name] = _NUMERIC_DATE.sub(iso_order, cells.get(name, ""))
        cells["metadata"] = _metadata(cells.get("metadata", ""))
        yield from guarded(row.place, messages.read if "role" in cells else _note, row)


def _date_order(text: TextIO) -> str:
    """Return how to rewrite dates in numbers. One such as 25/03/2024 settles all the others."""
    rows = (row.value for row in _rows(text) if isinstance(row, Record))
    dates = filter(None, (_NUMERIC_DATE.match(row.get(n, "")) for row in rows for n in _DATES))
    day_places = {place for date in dates for place in (1, 2) if int(date[place]) > 12}
    return _ISO_BY_DAY_PLACE[day_places.pop()] if len(day_places) == 1 else r"\g<0>"


def _rows(text: TextIO) -> Iterator[Record | Skip]:
    text.seek(0)
    head = list(islice(text, _HEADER_SEARCH_LINES))
    # Without a header, a single column can only be the notes.
    header = find_header(head) or Header(-1, ",", [""], {"content": 0})
    for title in head[: max(header.line, 0)]:
        if title.strip():
            yield Skip("lines above the header")
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_MESSAGE_CHARS))
    body, first_line = chain(head[header.line + 1 :], text), header.line + 2
    rows = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for row in rows:
            yield from _row(f"line {line}", row, header)
            line = first_line + rows.line_num
    except csv.Error as error:
        raise TransferError(
            f"The CSV is broken at line {line} ({error}). Fix its quotes."
        ) from None


def _row(place: str, row: list[str], header: Header) -> Iterator[Record | Skip]:
    width, whole = len(header.headings), "".join(row)
    if header.line < 0 and (any(row[1:]) or ";" in whole or "\t" in whole):
        raise TransferError(
            f"The table has several columns ({place}) and no header that we know. "
            "Head the column of notes 'content', or use `format=` text."
        )
    if any(cell.strip() for cell in row[width:]):
        yield Skip(f"it has more cells than the header; quote any {header.separator!r}", place)
        return
    if not whole.strip() or _repeats_header(row, header):
        return
    row = row + [""] * (width - len(row))
    used = header.columns
    if "role" in used:
        used = {field: at for field, at in used.items() if field not in _ONLY_FOR_NOTES}
    for at, heading in enumerate(header.headings):
        if row[at].strip() and at not in used.values():
            yield Skip(f"cells of the unused column {heading.strip()[:40] or at + 1!r}")
    cells = {field: _from_cell(row[at].strip()) for field, at in used.items()}
    for field in cells.keys() - {"content"}:
        if cells[field].lower() in ("n/a", "#n/a"):
            cells[field] = ""
    if "role" in used:  # A message is recognised by its exact text, spaces included.
        cells["content"] = _from_cell(row[used["content"]])
    yield Record(place, cells, {})


def _repeats_header(row: list[str], header: Header) -> bool:
    """Tell whether a row is the header again, as in tables that were pasted together."""
    pairs = zip(row, header.headings, strict=False)
    return all(cell.strip().lower() == heading.strip().lower() for cell, heading in pairs)


def _metadata(cell: str) -> Json:
    if cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            return dict(json.loads(cell))
    return {"value": cell} if cell else {}


def _note(row: Record) -> Iterator[Item]:
    place, cells, _ = row
    details = Details(
        at=stamp(cells["timestamp"]),
        expires=expiry(cells["expires"]),
        confidence=confidence(cells.get("confidence")),
        pinned=cells.get("pinned", "").lower() in ("true", "yes", "y", "1", "x"),
        metadata=cells["metadata"],
    )
    parts = (cells.get(field) for field in ("name", "title", "content"))
    text = ": ".join(dict.fromkeys(filter(None, parts)))
    tags = re.split("[,;|]", cells.get("tags", ""))
    source_id, session = cells.get("id", ""), cells.get("session_id")
    yield Provenance(cells.get("user_id") or None)
    yield Note(place, text, source_id, session, tags, details, scope=scope_of(cells))
