"""Unpacking a file, telling its format from its content, and reading its items."""

import io
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import PurePath
from typing import IO, TextIO

from user_memory.core.errors import InvalidInputError, LimitError, TransferError
from user_memory.core.records import Progress
from user_memory.imports.chats import (
    ChatGPT,
    Claude,
    Messages,
    Telegram,
    is_whatsapp,
    read_whatsapp,
)
from user_memory.imports.items import Item, JSONFormat, Skip, guarded
from user_memory.imports.json_stream import End, Record, json_lines, json_records
from user_memory.imports.notes import is_outline, read_markdown, read_text, with_file_date
from user_memory.imports.stores import Export, MCPMemory, Mem0, Original
from user_memory.imports.tables import find_header, read_table
from user_memory.imports.transcripts import ClaudeCode, Codex, Cursor

_TRANSCRIPTS = (ClaudeCode, Codex, Cursor)
# The first that recognises a file reads it, so the more particular formats come first.
_JSON_FORMATS: dict[str, type[JSONFormat]] = {
    kind.name: kind
    for kind in (
        Export,
        Original,
        ChatGPT,
        Claude,
        *_TRANSCRIPTS,
        MCPMemory,
        Telegram,
        Messages,
        Mem0,
    )
}
_TEXT_FORMATS: dict[str, Callable[[TextIO], Iterator[Item]]] = {
    "whatsapp": read_whatsapp,
    "csv": read_table,
    "markdown": read_markdown,
    "text": read_text,
}
FORMATS = (*_JSON_FORMATS, *_TEXT_FORMATS)
TRANSCRIPT_FORMATS = tuple(kind.name for kind in _TRANSCRIPTS)

_HEAD_BYTES = 1 << 22
_MAX_NOTES_BYTES = 64 * 2**20
_RECORDS_TO_RECOGNISE = 200
JSON_START = re.compile(r'\s*(?:\{|\[\s*(?:[\[{"]|\]\s*$|$|(?:[-\d.]+|null)\s*(?:,|\]\s*$)))')
_FENCED = re.compile(rb"(?:\xef\xbb\xbf)?(\s*)```\w*(\r?\n(?:(?!```).*\n)*)```\s*")
_NOT_NOTES = re.compile(r"\A\s*(?:<(?!!--)|%PDF|#!)|[\x00-\x08]")
_STRUCTURED_SUFFIXES = (".xml", ".html", ".yaml", ".yml", ".toml", ".ini", ".rtf")

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
# Other methods than these can expand without a bound, whatever size the ZIP declares.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIPPED_CHATS = re.compile(r"(?:^|/)conversations(-\d+)?\.json$", re.IGNORECASE)
_ZIPPED_MEMORIES = re.compile(r"(?:^|/)memories(/[^./][^/]*)?\.json$", re.IGNORECASE)
_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
_ZSTD_CHUNK = 1 << 10  # This is small, since a few bytes of zstd can stand for 128 KiB.
_MAX_UNPACKED_BYTES = 2 * 2**30
_MAX_RATIO = 500  # It applies past 64 MiB. Real exports are near 10.


class NotAnImportError(TransferError):
    """A file is sound, but of no kind that we import. In a folder it is passed over."""


def with_formats(why: str) -> str:
    """Return an error's text, followed by the formats to choose from."""
    return f"{why} Known formats, for `format=`: {', '.join(FORMATS)}."


def checked_format(name: str | None) -> str | None:
    """Return the name of a known format in lower case, or None if none is given."""
    format = name.lower() if name else None
    if format not in (None, *FORMATS):
        raise InvalidInputError(f"Unknown format {name!r}. Use one of {', '.join(FORMATS)}.")
    return format


@contextmanager
def _decoded(file: IO[bytes], errors: str = "strict") -> Iterator[TextIO]:
    """Read a file as UTF-8 text, and leave it open afterwards."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors=errors)
    try:
        yield text
    except UnicodeDecodeError:
        raise TransferError(with_formats("The file is not UTF-8 text. Save it as UTF-8.")) from None
    finally:
        with suppress(ValueError):  # The caller may have closed the file by now.
            text.detach()


class Source:
    """A seekable file of any format. Its `format` is known once `items` has yielded an item."""

    def __init__(
        self, file: IO[bytes], path: str, format: str | None = None, *, local: bool = True
    ) -> None:
        self._file, self._path, self._local = file, path, local
        self.format = checked_format(format)
        self.recognised = format is None  # whether the content bears out a format that was given

    def items(self, progress: Progress | None = None) -> Iterator[Item]:
        """Yield all that the file holds, in order. `progress` is told how many bytes are read."""
        size = self._file.seek(0, io.SEEK_END)
        for count, item in enumerate(self._unpacked_items()):
            if progress and count % 500 == 0:
                progress(self._file.tell(), size)
            yield item

    def _unpacked_items(self) -> Iterator[Item]:
        self._file.seek(0)
        signature = self._file.read(4)
        self._file.seek(0)
        if signature in _ZIP_SIGNATURES:
            yield from self._read_records(self._zipped_records())
        elif signature == _ZSTD_SIGNATURE:
            with _decompressed(self._file) as plain:
                yield from self._read(plain)
        else:
            yield from self._read(self._file)

    def _zipped_records(self) -> Iterator[Record]:
        if self.format in _TEXT_FORMATS:
            why = f"The file is a ZIP, not {self.format}. Unpack it first."
            raise NotAnImportError(with_formats(why))
        try:
            archive = zipfile.ZipFile(self._file)
            for member in _exported_members(archive):
                if _ZIPPED_MEMORIES.search(member.filename) and self.format not in (None, "claude"):
                    continue
                with archive.open(member) as file, _decoded(file) as text:
                    for record in json_records(text):
                        yield record._replace(place=f"{member.filename}, {record.place}")
        except _ZIP_FAULTS as error:
            raise TransferError(f"The ZIP is damaged ({error}). Download it again.") from None

    def _read(self, file: IO[bytes]) -> Iterator[Item]:
        file = _without_fence(file)
        # The head only tells the format, and it may well end inside a character.
        with _decoded(file, errors="replace") as text:
            head = text.read(_HEAD_BYTES)
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        suffix = PurePath(self._path).suffix.lower()
        if not head.strip():
            raise NotAnImportError(with_formats("The file is empty."))
        if self.format is None and not (JSON_START.match(head) or suffix.startswith(".json")):
            self.format = _text_format(head, suffix)
        if self.format in ("text", "markdown") and size > _MAX_NOTES_BYTES:
            raise LimitError(f"The notes are over {_MAX_NOTES_BYTES >> 20} MiB. Split the file.")
        if self.format in _TEXT_FORMATS:
            with _decoded(file) as text:
                yield from with_file_date(_TEXT_FORMATS[self.format](text), self._path, head)
        elif _is_json_lines(head):
            yield from self._read_records(json_lines(file))
        elif head.lstrip()[0] in "[{":
            with _decoded(file) as text:
                yield from self._read_records(json_records(text))
        else:
            kind = TransferError if suffix.startswith(".json") else NotAnImportError
            raise kind(with_formats("The file is not JSON."))

    def _read_records(self, records: Iterator[Record]) -> Iterator[Item]:
        head = self._recognise(records) if self.format is None else []
        if self.format is None:
            return  # It is an export with nothing in it.
        reader = _JSON_FORMATS[self.format](self._path, local=self._local)
        for record in chain(head, records):
            self.recognised = self.recognised or _fits(reader, record)
            if isinstance(record.value, ValueError):
                yield Skip(str(record.value), record.place)
            elif isinstance(record.value, End):
                yield from guarded(record.place, reader.finish, record.envelope)
            else:
                yield from guarded(record.place, reader.read, record)

    def _recognise(self, records: Iterator[Record]) -> list[Record]:
        """Set the format from the first record that tells it, and return the records read."""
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


def _without_fence(file: IO[bytes]) -> IO[bytes]:
    """Return the file without a code fence around all of it, as when it was copied from a chat."""
    start = file.read(_HEAD_BYTES)
    file.seek(0)
    fenced = _FENCED.fullmatch(start) if len(start) < _HEAD_BYTES else None
    return io.BytesIO(fenced[1] + fenced[2]) if fenced else file


def _is_empty(record: Record) -> bool:
    containers = (value for value in record.envelope.values() if isinstance(value, list | dict))
    return isinstance(record.value, End) and not any(containers)


def _first_lines(head: str, count: int) -> list[str]:
    return [line for line in head.split("\n", count)[:count] if line.strip()]


def _is_json_lines(head: str) -> bool:
    """Tell whether one of the first two lines is a whole object. The other may be broken."""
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
    if is_whatsapp(lines):
        return "whatsapp"
    is_markdown = suffix in (".md", ".markdown")
    header = None if suffix in _STRUCTURED_SUFFIXES else find_header(lines)
    if header and len(header.columns) > 1 and not (is_markdown and is_outline(head)):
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
    return "markdown" if is_markdown or is_outline(head) else "text"


def _exported_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the files of a chat export's ZIP that hold conversations, then those with memories."""
    by_name = sorted(archive.infolist(), key=lambda member: member.filename)
    kinds = (_ZIPPED_CHATS, _ZIPPED_MEMORIES)
    members = [member for kind in kinds for member in by_name if kind.search(member.filename)]
    if any(member.header_offset < 0 for member in members):
        raise zipfile.BadZipFile("a part of it is missing")
    # The declared sizes can be trusted, since zipfile reads no further than them.
    _check_size(sum(m.file_size for m in members), sum(m.compress_size for m in members))
    if not members or any(m.compress_type not in _ZIP_METHODS or m.flag_bits & 1 for m in members):
        why = "The ZIP has no readable conversations.json. Unpack it first."
        raise NotAnImportError(with_formats(why))
    return members


@contextmanager
def _decompressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Unpack a zstd file, such as an old transcript of Codex, into a temporary file."""
    import zstandard

    stream = zstandard.ZstdDecompressor().decompressobj()
    with tempfile.TemporaryFile() as plain:
        try:
            while chunk := file.read(_ZSTD_CHUNK):
                plain.write(stream.decompress(chunk))
                _check_size(plain.tell(), file.tell())
            if not stream.eof or stream.unused_data:
                raise zstandard.ZstdError("it does not end where it should")
        except zstandard.ZstdError as error:
            raise TransferError(f"It cannot be unpacked ({error}). Try `zstd -d`.") from None
        plain.seek(0)
        yield plain


def _check_size(size: int, packed: int) -> None:
    if size > min(_MAX_UNPACKED_BYTES, max(64 * 2**20, _MAX_RATIO * packed)):
        raise LimitError(
            f"The file expands to {size >> 20:,} MiB; the limit is {_MAX_UNPACKED_BYTES >> 20:,} "
            f"MiB, and {_MAX_RATIO} times its size. If you trust it, unpack it first."
        )
