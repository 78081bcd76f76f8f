"""Opening a file, telling its format from its content, and reading its items."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import PurePath
from typing import IO, TextIO

from user_memory.core.errors import InvalidInputError, TransferError
from user_memory.core.records import Progress
from user_memory.imports import archives
from user_memory.imports.formats.chatgpt import ChatGPT
from user_memory.imports.formats.claude import Claude
from user_memory.imports.formats.claude_code import ClaudeCode
from user_memory.imports.formats.codex import Codex
from user_memory.imports.formats.cursor import Cursor
from user_memory.imports.formats.lines import (
    FRONT_MATTER,
    LIST_ITEM,
    is_lead_in,
    is_markup,
    read_text,
)
from user_memory.imports.formats.markdown import read_markdown
from user_memory.imports.formats.mcp_memory import MCPMemory
from user_memory.imports.formats.mem0 import Mem0
from user_memory.imports.formats.messages import Messages
from user_memory.imports.formats.stores import Export, Original
from user_memory.imports.formats.table import find_header, read_table
from user_memory.imports.formats.transcript import Transcript
from user_memory.imports.items import Item, JSONFormat, Skip, guarded
from user_memory.imports.json_stream import End, Record, json_lines, json_records

_TRANSCRIPTS = (ClaudeCode, Codex, Cursor)
# The more particular come first.
_JSON_FORMATS: dict[str, type[JSONFormat]] = {
    kind.name: kind
    for kind in (Export, Original, ChatGPT, Claude, *_TRANSCRIPTS, MCPMemory, Messages, Mem0)
}
_TEXT_FORMATS: dict[str, Callable[[TextIO], Iterator[Item]]] = {
    "csv": read_table,
    "markdown": read_markdown,
    "text": read_text,
}
FORMATS = (*_JSON_FORMATS, *_TEXT_FORMATS)
TRANSCRIPT_FORMATS = tuple(kind.name for kind in _TRANSCRIPTS)
_ALIASES = {"openai": "messages", "jsonl": "messages", "md": "markdown", "txt": "text"}

_HEAD_CHARS = 1 << 22
_RECORDS_TO_RECOGNISE = 200
JSON_START = re.compile(r'\s*(?:\{|\[\s*(?:[\[{"]|\]\s*$|$|(?:[-\d.]+|null)\s*(?:,|\]\s*$)))')
_FENCED = re.compile(r"(\s*)```\w*(\n(?:(?!```).*\n)*)```\s*")
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_NOT_NOTES = re.compile(r"\A\s*(?:<(?!!--)|%PDF|#!)|[\x00-\x08]")
_STRUCTURED_SUFFIXES = (".xml", ".html", ".yaml", ".yml", ".toml", ".ini", ".rtf")


class NotAnImportError(TransferError):
    """A file is sound, but of no kind that we import. In a folder it is passed over."""


def with_formats(why: str) -> str:
    """An error's text, with the formats to choose from."""
    return f"{why} Known formats, for `format=`: {', '.join(FORMATS)}."


def checked_format(name: str | None) -> str | None:
    """A format's own name, from any of its spellings."""
    format = _ALIASES.get(name.lower(), name.lower()) if name else None
    if format not in (None, *FORMATS):
        raise InvalidInputError(f"Unknown format {name!r}. Use one of {', '.join(FORMATS)}.")
    return format


@contextmanager
def _decoded(file: IO[bytes]) -> Iterator[TextIO]:
    """The one place where an import's bytes become text. The file stays open."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    try:
        yield text
    except UnicodeDecodeError:
        raise TransferError(with_formats("The file is not UTF-8 text. Save it as UTF-8.")) from None
    finally:
        with suppress(ValueError):  # the caller may have closed it by now
            text.detach()


class Source:
    """A seekable file. `format` is known once `items` has given its first."""

    def __init__(
        self, file: IO[bytes], path: str, format: str | None = None, *, local: bool = True
    ) -> None:
        self._file, self._path, self._local = file, path, local
        self.format = checked_format(format)
        self.recognised = format is None  # whether the content bears out a format that was given

    def items(self, progress: Progress | None = None) -> Iterator[Item]:
        """All that the file holds, in order. Progress counts its bytes."""
        size = self._file.seek(0, io.SEEK_END)
        for count, item in enumerate(self._unpacked_items()):
            if progress and count % 500 == 0:
                progress(self._file.tell(), size)
            yield item

    def _unpacked_items(self) -> Iterator[Item]:
        self._file.seek(0)
        signature = self._file.read(4)
        self._file.seek(0)
        if signature in archives.ZIP_SIGNATURES:
            yield from self._read_records(self._zipped_records())
        elif signature == archives.ZSTD_SIGNATURE:
            with archives.decompressed(self._file) as plain:
                yield from self._read(plain)
        else:
            yield from self._read(self._file)

    def _zipped_records(self) -> Iterator[Record]:
        if self.format in _TEXT_FORMATS:
            why = f"The file is a ZIP, not {self.format}. Unpack it first."
            raise NotAnImportError(with_formats(why))
        with archives.chat_export(self._file) as (archive, members):
            if not members:
                why = "The ZIP has no readable conversations.json. Unpack it first."
                raise NotAnImportError(with_formats(why))
            for member in members:
                if archives.holds_memories(member) and self.format not in (None, Claude.name):
                    continue
                with archive.open(member) as file, _decoded(file) as text:
                    for record in json_records(text):
                        yield record._replace(place=f"{member.filename}, {record.place}")

    def _read(self, file: IO[bytes]) -> Iterator[Item]:
        with _decoded(file) as whole:
            text, head = _unfenced(whole)
            suffix = PurePath(self._path).suffix.lower()
            if not head.strip():
                raise NotAnImportError(with_formats("The file is empty."))
            if self.format is None and not (JSON_START.match(head) or suffix.startswith(".json")):
                self.format = _text_format(head, suffix)
            if self.format in _TEXT_FORMATS:
                yield from _TEXT_FORMATS[self.format](text)
            elif _is_json_lines(head):
                yield from self._read_records(json_lines(text))
            elif head.lstrip()[0] in "[{":
                yield from self._read_records(json_records(text))
            else:
                kind = TransferError if suffix.startswith(".json") else NotAnImportError
                raise kind(with_formats("The file is not JSON."))

    def _read_records(self, records: Iterator[Record]) -> Iterator[Item]:
        head = self._recognise(records) if self.format is None else []
        if self.format is None:
            return  # an export with nothing in it
        reader = _JSON_FORMATS[self.format](self._path)
        if isinstance(reader, Transcript):
            reader.local = self._local
        for record in chain(head, records):
            self.recognised = self.recognised or _fits(reader, record)
            if isinstance(record.value, ValueError):
                yield Skip(str(record.value), record.place)
            elif isinstance(record.value, End):
                yield from guarded(record.place, reader.finish, record.envelope)
            else:
                yield from guarded(record.place, reader.read, record)

    def _recognise(self, records: Iterator[Record]) -> list[Record]:
        """Set the format from the first record that tells it, and give those that were read."""
        readers = [kind() for kind in _JSON_FORMATS.values()]
        head: list[Record] = []
        for record in records:
            head.append(record)
            self.format = next((reader.name for reader in readers if _fits(reader, record)), None)
            if self.format:
                return head
            if len(head) == _RECORDS_TO_RECOGNISE:
                break
        if len(head) == 1 and _is_empty(head[0]):
            return head
        raise NotAnImportError(with_formats("The file's format is not one that we know."))


def _fits(reader: JSONFormat, record: Record) -> bool:
    value = record.value if isinstance(record.value, dict) else {}
    return reader.recognises(value, record.envelope)


def _unfenced(text: TextIO) -> tuple[TextIO, str]:
    """The text and its start, without a code fence around all of it, as copied from a chat."""
    head = text.read(_HEAD_CHARS)
    text.seek(0)
    fenced = _FENCED.fullmatch(head) if len(head) < _HEAD_CHARS else None
    if not fenced:
        return text, head
    inside = fenced[1] + fenced[2]
    return io.StringIO(inside), inside


def _is_empty(record: Record) -> bool:
    containers = (value for value in record.envelope.values() if isinstance(value, list | dict))
    return isinstance(record.value, End) and not any(containers)


def _first_lines(head: str, count: int) -> list[str]:
    return [line for line in head.split("\n", count)[:count] if line.strip()]


def _is_json_lines(head: str) -> bool:
    """Whether one of the first two lines is a whole object: the other may be broken."""
    lines = [line.strip() for line in _first_lines(head, 50)[:2]]
    if len(lines) < 2 or lines[0] == "{" or lines[0].startswith("[") or lines[0].endswith("["):
        return False
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(line), dict):
                return True
    return False


def _text_format(head: str, suffix: str) -> str:
    lines = _first_lines(head, 200)
    is_markdown = suffix in (".md", ".markdown")
    header = None if suffix in _STRUCTURED_SUFFIXES else find_header(lines)
    if header and len(header.columns) > 1 and not (is_markdown and _is_outline(head)):
        return "csv"
    if _NOT_NOTES.search(head) or suffix in _STRUCTURED_SUFFIXES:
        why = "The file is neither a known export nor UTF-8 notes."
        raise NotAnImportError(with_formats(why))
    if {"user", "assistant"} <= {line.partition(":")[0].strip().lower() for line in lines}:
        raise TransferError(
            "This looks like a conversation. Use `extract` to learn from it, "
            "or `format=` text to store each line as a note."
        )
    if suffix in (".csv", ".tsv"):
        return "csv"
    return "markdown" if is_markdown or _is_outline(head) else "text"


def _is_outline(head: str) -> bool:
    """Whether it has more items of lists than other lines that could be notes."""
    front_matter = FRONT_MATTER.match(head)
    body = head[front_matter.end() :] if front_matter else head
    outside_code = "".join(_FENCE.split(body)[::2])
    items, prose, in_item = 0, 0, False
    for line in _first_lines(outside_code, 200):
        goes_on = in_item and (line[0].isspace() or line[0].islower())
        if LIST_ITEM.match(line):
            items, in_item = items + 1, True
        elif not (goes_on or is_markup(line) or is_lead_in(line) or line.startswith("**")):
            prose, in_item = prose + 1, False
    return bool(front_matter) or items > prose
