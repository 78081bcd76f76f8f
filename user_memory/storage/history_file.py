"""One user's history file: a header line, then one message a line, in the order of their `seq`.

If the numbers are out of order, as when git has joined two machines' lines, the messages are
numbered anew as they are read.
"""

import json
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from user_memory.core.records import DEFAULT_SESSION, Json, Message, digest
from user_memory.core.times import instant, parse_recorded_time
from user_memory.storage import files
from user_memory.storage.base import OPEN_USERS
from user_memory.storage.codec import FORMAT_VERSION, check_version, dumps
from user_memory.storage.files import user_file

SUFFIX = "_history.jsonl"
ORIGINAL_SUFFIX = "_history.json"
_CHUNK_BYTES = 1 << 16
_FIELDS = frozenset(Message.__slots__)

logger = logging.getLogger(__name__)


def turn_messages(turn: Json) -> Iterator[Message]:
    """Yield the messages of a turn in a `<user_id>_history.json`, with the same ids every time."""
    session, stamp = (
        str(turn.get("session_id") or DEFAULT_SESSION),
        parse_recorded_time(turn["timestamp"]),
    )
    for role in ("user", "assistant"):
        if content := turn.get(f"{role}_message"):
            message_id = digest(session, turn.get("turn_number"), turn["timestamp"], role)
            yield Message(message_id, session, role, str(content), stamp)


def _parse(line: bytes) -> Message | None:
    """Return the message on a line, or None if the line is a header or is damaged."""
    try:
        fields = orjson.loads(line)
        if not fields.keys() <= _FIELDS:  # A person added fields by hand.
            fields = {name: fields[name] for name in fields.keys() & _FIELDS}
        m = Message(**fields)
        if not m.erased:
            instant(m.timestamp)
        # This raises unless all of them are strings.
        "".join((m.id, m.session_id, m.role, m.content, m.name or ""))
    except (AttributeError, TypeError, ValueError):
        return None
    return m if isinstance(m.seq, int) and m.seq > 0 and isinstance(m.metadata, dict) else None


def _header(line: bytes) -> Json | None:
    with suppress(ValueError):
        value = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
        if isinstance(value, dict) and "format_version" in value:
            return value
    return None


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    end, size = file.seek(0, os.SEEK_END), 8192
    while end:
        start = file.seek(max(0, end - size))
        lines = BytesIO(file.read(end - start)).readlines()[bool(start) :]
        yield from reversed(lines)
        end, size = end - sum(map(len, lines)), size * 2


def _last_seq(file: BinaryIO) -> int:
    return next((m.seq for m in map(_parse, _lines_backwards(file)) if m), 0)


def _seek_past(file: BinaryIO, seq: int) -> int:
    """Move by bisection to the end of the last message that is numbered `seq` or lower."""
    found, low, high = 0, 0, file.seek(0, os.SEEK_END)
    while low < high:
        middle = (low + high) // 2
        if file.seek(max(middle - 1, 0)) < middle:
            file.readline()
        message = next(filter(None, map(_parse, file)), None)
        if message and message.seq <= seq:
            found = low = file.tell()
        else:
            high = middle
    return file.seek(found)


def _signature(file: BinaryIO) -> str:
    status = os.fstat(file.fileno())
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


@lru_cache(OPEN_USERS)
def _renumbering_memo(_path: Path) -> dict[str, bytes | None]:
    """Return a file's memo, which maps its signature to its renumbered lines, or to None."""
    return {}


def parse_history(data: bytes, path: Path) -> tuple[str | None, list[Message]]:
    """Return a history's user id, if it has one, and its messages. Damage raises an error."""
    owner, messages = None, []
    lines = BytesIO(_renumbered(BytesIO(data)) or data)
    for number, line in enumerate(lines, 1):
        message = _parse(line)
        header = None if message else _header(line)
        if message:
            messages.append(message)
        elif header:
            check_version(header["format_version"], path)
            owner = header.get("user_id")
        elif line.strip():
            raise files.damaged(path, f"line {number} is not a message")
    return owner, messages


def parse_original_history(data: bytes, path: Path) -> tuple[str | None, list[Message]]:
    """Do as `parse_history` for a `<user_id>_history.json`, whose messages have no numbers."""
    document: Any = files.parse_json(data, path)
    try:
        messages = [m for turn in document["conversations"] for m in turn_messages(turn)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise files.damaged(path, f"a turn is missing or has a bad part: {error}") from None
    return document.get("user_id"), messages


def history_lines(user_id: str, messages: Iterable[Message]) -> Iterator[bytes]:
    """Yield the lines of a whole history file."""
    yield dumps({"user_id": user_id, "format_version": FORMAT_VERSION})
    yield from map(dumps, messages)


class HistoryFile:
    """Reads and writes one user's history.

    If a `<user_id>_history.json` in the original's format lies beside it, its messages are read
    too, and are copied in at the next write.
    """

    def __init__(self, folder: Path, user_id: str) -> None:
        self._folder, self._user_id = folder, user_id

    @property
    def path(self) -> Path:
        return user_file(self._folder, self._user_id, SUFFIX)

    @property
    def original_path(self) -> Path:
        return user_file(self._folder, self._user_id, ORIGINAL_SUFFIX)

    @property
    def counter(self) -> Path:
        """The file that remembers the highest `seq` given out, in case lines are removed."""
        return self._folder / ".locks" / f"{digest(self._user_id)}.seq"

    def _last_append(self) -> tuple[int, str]:
        """Return the highest `seq` that we gave out, and the file's signature at that time."""
        with suppress(OSError, ValueError):
            highest, _, signature = self.counter.read_text().partition(" ")
            return int(highest), signature
        return 0, ""

    def _in_order(self, path: Path, file: BinaryIO) -> BinaryIO:
        """Return the file, or a renumbered copy in memory if its numbers are out of order."""
        signature, looks = _signature(file), _renumbering_memo(path)
        try:
            ordered = looks[signature]
        except KeyError:
            ordered = None
            if signature != self._last_append()[1] and not _surely_in_order(file):
                file.seek(0)
                ordered = _renumbered(file)
            file.seek(0)
            looks.clear()
            looks[signature] = ordered
        return file if ordered is None else BytesIO(ordered)

    @contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, list[Message]]]:
        """Yield the open file, and the messages of the original's history that it lacks."""
        with files.disk_errors("read", self._folder), ExitStack() as stack:
            path = self.path
            try:
                file = self._in_order(path, stack.enter_context(path.open("rb")))
            except FileNotFoundError:
                file = BytesIO()
            header = _header(file.readline()) or {}
            check_version(header.get("format_version"), self._folder)
            copied = header.get("original_size") == self._original_size()
            yield file, [] if copied else self._uncopied(file)

    def _original_size(self) -> int | None:
        with suppress(FileNotFoundError):
            return self.original_path.stat().st_size
        return None

    def _uncopied(self, file: BinaryIO) -> list[Message]:
        path = self.original_path
        if (data := files.read_file(path)) is None:
            return []
        _, given = parse_original_history(data, path)
        file.seek(0)
        held = {message.origin for message in map(_parse, file) if message}
        return _numbered((m for m in given if m.origin not in held), _last_seq(file))

    def read(self, after: int) -> Iterator[Message]:
        with self._open() as (file, uncopied):
            _seek_past(file, after)
            for line in file:
                if message := _parse(line):
                    yield message
                elif line.endswith(b"\n") and line.strip() and not _header(line):
                    logger.warning(
                        "%s has a damaged line, which is kept but not read. Run `repair()`.",
                        self.path,
                    )
            yield from (message for message in uncopied if message.seq > after)

    def read_at(self, seqs: Iterable[int]) -> Iterator[Message]:
        """Yield the messages with these numbers, in the order given."""
        with self._open() as (file, uncopied):
            just_read = None
            for seq in seqs:
                if just_read != seq - 1:  # Otherwise the file is at the right line already.
                    _seek_past(file, seq - 1)
                later = (m for m in chain(map(_parse, file), uncopied) if m and m.seq >= seq)
                message = next(later, None)
                just_read = message.seq if message else None
                if message and message.seq == seq:
                    yield message

    def read_holding(self, text: str) -> list[Message]:
        """Return at least the messages that have `text` as a value, without parsing the others."""
        spellings = {json.dumps(text, ensure_ascii=plain).encode() for plain in (False, True)}
        with self._open() as (file, uncopied):
            file.seek(0)
            found = []
            while chunk := file.read(_CHUNK_BYTES) + file.readline():
                if any(spelling in chunk for spelling in spellings):
                    lines = chunk.split(b"\n")
                    found += [_parse(line) for line in lines if any(map(line.count, spellings))]
            return [*filter(None, found), *uncopied]

    def last_seq(self) -> int:
        with self._open() as (file, uncopied):
            return uncopied[-1].seq if uncopied else _last_seq(file)

    def fingerprint(self, last_seq: int) -> str:
        with self._open() as (file, uncopied):
            left, checksum = _seek_past(file, last_seq), 0
            file.seek(0)
            while chunk := file.read(min(left, 1 << 20)):
                left, checksum = left - len(chunk), zlib.crc32(chunk, checksum)
            return digest(checksum, *(m.origin for m in uncopied if m.seq <= last_seq))

    def append(self, messages: Sequence[Message], processed: Callable[[], int]) -> list[Message]:
        """Number the messages, append them durably, and return them.

        No number is used twice, or the new message would count as processed already. `processed`
        returns how far learning has come, and is called only if something else has changed the
        file.
        """
        with files.write_lock(self._folder, self._user_id, SUFFIX) as path:
            with self._open() as (file, uncopied):
                file.seek(0)
                # Raise an older header's version, so that an earlier release refuses the file.
                version = (_header(file.readline()) or {}).get("format_version")
                # The file is missing, or its lines are out of order.
                is_a_view = isinstance(file, BytesIO)
                needs_rewrite = is_a_view or bool(uncopied) or version != FORMAT_VERSION
                highest, signature = self._last_append()
                if needs_rewrite or signature != _signature(file):
                    highest = max(highest, processed())
            if needs_rewrite:
                self._rewrite(path, lambda line: line)
            # Do not buffer, or a failed write would be tried again on closing.
            with files.disk_errors("write", path), path.open("r+b", buffering=0) as file:
                line_break = _mend_last_line(file, path)
                numbered = _numbered(messages, max(_last_seq(file), highest))
                _append_or_nothing(file, line_break + b"".join(map(dumps, numbered)))
                signature = _signature(file)
            with suppress(OSError), open(self.counter, "w", opener=files.private_opener) as counter:
                counter.write(f"{numbered[-1].seq} {signature}")
        return numbered

    def replace(self, replacements: Sequence[Message]) -> None:
        by_seq = {message.seq: message for message in replacements}

        def replaced(line: bytes) -> bytes:
            old = _parse(line)
            new = by_seq.get(old.seq) if old and not old.erased else None
            return dumps(new) if new else line

        with files.write_lock(self._folder, self._user_id, SUFFIX) as path:
            if self.last_seq():
                self._rewrite(path, replaced)
                # The original's history is copied in by now, and still holds what was replaced.
                self.original_path.unlink(missing_ok=True)

    def drop_original_if(self, unwanted: Callable[[bytes], bool]) -> None:
        """Remove the original's history if it is all copied in and its bytes are `unwanted`."""
        with self._open() as (_, uncopied):
            if not uncopied and unwanted(files.read_file(self.original_path) or b""):
                self.original_path.unlink(missing_ok=True)

    def damaged_lines(self) -> dict[int, bytes]:
        """Return the lines that are neither a message nor a header, by line number."""
        with self._open() as (file, _):
            file.seek(0)
            lines = enumerate(file, 1)
            return {n: x for n, x in lines if x.strip() and not (_parse(x) or _header(x))}

    def drop_lines(self, unwanted: set[bytes]) -> None:
        with files.write_lock(self._folder, self._user_id, SUFFIX) as path:
            self._rewrite(path, lambda line: b"" if line in unwanted else line)

    def _rewrite(self, path: Path, edit: Callable[[bytes], bytes]) -> None:
        header: Json = {"user_id": self._user_id, "format_version": FORMAT_VERSION}
        if (size := self._original_size()) is not None:
            header["original_size"] = size

        def lines() -> Iterator[bytes]:
            # The file is closed by the time that they are written: Windows replaces no open file.
            yield dumps(header)
            with self._open() as (file, uncopied):
                file.seek(0)
                if not _header(file.readline()):
                    file.seek(0)
                for line in filter(None, map(edit, chain(file, map(dumps, uncopied)))):
                    yield line if line.endswith(b"\n") else line + b"\n"

        files.replace_file(path, lines())
        _renumbering_memo(path).clear()


def _mend_last_line(file: BinaryIO, path: Path) -> bytes:
    """Set aside a half-written last line. Return the line break that a whole one may lack."""
    last_line = next(_lines_backwards(file))
    if last_line.endswith(b"\n"):
        return b""
    if last_line.rstrip().endswith(b"}"):
        return b"\n"
    copy = files.keep_aside(path, last_line)
    logger.warning("The history's last line was cut short. See %s.", copy)
    file.truncate(file.seek(0, os.SEEK_END) - len(last_line))
    return b""


def _append_or_nothing(file: BinaryIO, data: bytes) -> None:
    """Append durably. If the disk fills up, cut the file back to its former size."""
    size, unwritten = file.seek(0, os.SEEK_END), memoryview(data)
    try:
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        os.fsync(file.fileno())
    except OSError:
        file.truncate(size)
        raise


def _numbered(messages: Iterable[Message], last_seq: int) -> list[Message]:
    return [replace(message, seq=seq) for seq, message in enumerate(messages, last_seq + 1)]


_SEQ = re.compile(rb'"seq":\s*(\d{1,18})')


def _surely_in_order(file: BinaryIO) -> bool:
    """Tell quickly whether the numbers rise. A "seq" in metadata may give a false no."""
    last = 0
    while chunk := file.read(_CHUNK_BYTES) + file.readline():
        for seq in map(int, _SEQ.findall(chunk)):
            if seq <= last:
                return False
            last = seq
    return True


def _renumbered(lines: Iterable[bytes]) -> bytes | None:
    """Return the lines with rising numbers and no message twice, or None if they already are."""
    kept: list[bytes] = []
    # For each message's origin, this has its place in `kept` and its number.
    seen: dict[str, tuple[int, int]] = {}
    last, joined = 0, False
    for line in lines:
        message = _parse(line)
        if message is None:
            kept.append(line)
            continue
        joined = joined or message.seq <= last
        if joined and message.origin in seen:
            place, seq = seen[message.origin]
            if message.erased:
                kept[place] = _with_seq(line, seq)
            continue
        last = max(message.seq, last + 1)
        seen[message.origin] = (len(kept), last)
        kept.append(line if last == message.seq else _with_seq(line, last))
    return b"".join(kept) if joined else None


def _with_seq(line: bytes, seq: int) -> bytes:
    return dumps(orjson.loads(line) | {"seq": seq})
