"""Reading a large JSON or JSON Lines file a record at a time.

The standard decoder does the parsing, because the streaming libraries fail a whole export over
one half of an emoji, which chat exports do contain.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, TextIO

from user_memory.core.errors import LimitError, TransferError
from user_memory.core.records import Json

MAX_RECORD_CHARS = 256 * 2**20
_CHUNK = 1 << 20
# In a top-level object, the keys whose lists hold the records.
_RECORD_KEYS = ("results", "data", "memories", "conversations", "messages")
_SPACE = re.compile(r"\s*")


class Record(NamedTuple):
    """One value of a file, and where it is."""

    place: str
    value: Any  # a `ValueError` for a line that does not parse
    envelope: Json  # the other keys of the top-level object


class End(NamedTuple):
    """The value of an extra record that marks the end of an object with lists of records."""


def _too_deep(place: str) -> LimitError:
    return LimitError(f"The JSON at {place} is nested too deeply to be an export. Check the file.")


def json_lines(file: IO[bytes]) -> Iterator[Record]:
    """Yield a record for each line that is not blank. A broken line costs only itself."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARS), b""), 1):
        try:
            text = line.decode("utf-8-sig")
            if not text.strip():
                continue
            value = json.loads(text)
        except UnicodeDecodeError:
            value = ValueError("it is cut short, or is not UTF-8 text")
        except ValueError as error:
            value = ValueError(f"it is not valid JSON ({getattr(error, 'msg', error)})")
        except RecursionError:
            raise _too_deep(f"line {number}") from None
        yield Record(f"line {number}", value, {})


def json_records(text: TextIO) -> Iterator[Record]:
    """Yield the members of a list or of an object's lists of records, or else the object."""
    # An object is read twice, since what follows a list may say how to take its records.
    envelopes = []
    if _Scanner(text).peek() == "{":
        envelopes = [r.envelope for r in _records(text, iter(())) if isinstance(r.value, End)]
    return _records(text, iter(envelopes))


def _records(text: TextIO, envelopes: Iterator[Json]) -> Iterator[Record]:
    text.seek(0)
    reader = _Scanner(text)
    while first := reader.peek():
        if first == "[":
            yield from reader.items({})
            continue
        place, has_records = f"line {reader.line}", False
        envelope: Json = {}
        for _ in reader.members("{", "}"):
            key = str(reader.value())
            reader.expect(":")
            if key in _RECORD_KEYS and reader.peek() == "[":
                envelope |= {} if has_records else next(envelopes, {})
                envelope[key], has_records = [], True
                yield from reader.items(envelope)
            else:
                envelope[key] = reader.value()
        yield Record(place, End() if has_records else envelope, envelope)


class _Scanner:
    """Moves through JSON text, keeping only as much of it in memory as one value needs."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._buffer, self._at, self.line = text, "", 0, 1
        self._decode = json.JSONDecoder().raw_decode

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        rest = self._buffer[self._at :]
        if len(rest) > MAX_RECORD_CHARS:
            raise LimitError(f"The record at line {self.line} is over 256 MiB. Split the file.")
        more = self._text.read(max(_CHUNK, len(rest)))
        self._buffer, self._at = rest + more, 0
        return bool(more)

    def _broken(self, fault: str, line: int) -> TransferError:
        return TransferError(
            f"The JSON is broken at line {line} ({fault}). Fix it, or export it again."
        )

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self._broken(f"expected {mark!r}" if found else "it stops short", self.line)
        self._at += 1

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                cut = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (cut and self._read_more()):
                    raise self._broken(error.msg, line) from None
            except RecursionError:
                raise _too_deep(f"line {self.line}") from None
            except ValueError as error:
                raise self._broken(str(error), self.line) from None
            else:
                length = end - self._at
                # A number may go on past the end of the buffer.
                if end < len(self._buffer) - 2 or not self._read_more():
                    self._advance(self._at + length)
                    return value

    def members(self, opening: str, closing: str) -> Iterator[int]:
        """Yield each member's number just before the member, which the caller must then read."""
        self.expect(opening)
        number = 0
        while self.peek() != closing:
            if number:
                self.expect(",")
            if self.peek() != closing:  # People often end a list with a comma.
                number += 1
                yield number
        self._at += 1

    def items(self, envelope: Json) -> Iterator[Record]:
        for number in self.members("[", "]"):
            yield Record(f"record {number} (line {self.line})", self.value(), envelope)
