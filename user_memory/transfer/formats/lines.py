"""Notes in plain text, one a line, or as the items of Markdown lists."""

import re
from collections.abc import Iterator
from typing import TextIO

from user_memory.transfer.items import (
    Item,
    Note,
    Skip,
)

LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,4}[.)])\s+(?:\[[ xX]\]\s+)?(?=\S)")
_DECORATION = re.compile(r"\s*(?:#{1,6}\s|[-=*_ ]{3,}\s*$)")


def read_text(text: TextIO) -> Iterator[Item]:
    for number, line in enumerate(text, 1):
        if _DECORATION.match(line):
            yield Skip("headings")
        elif line.strip():
            item = LIST_ITEM.match(line)
            yield Note(f"line {number}", line[item.end() if item else 0 :].strip())


def read_markdown(text: TextIO) -> Iterator[Item]:
    note, in_code = None, False
    for number, line in enumerate(text, 1):
        in_code ^= line.lstrip().startswith("```")
        prose = bool(line.strip()) and not in_code and not _DECORATION.match(line)
        item = LIST_ITEM.match(line) if prose else None
        if note and prose and not item and line[0].isspace():
            note.text += f" {line.strip()}"  # a wrapped item
            continue
        if note:
            yield note
        note = Note(f"line {number}", line[item.end() :].strip()) if item else None
        if line.strip() and not item:
            yield Skip("headings and other text outside lists")
    if note:
        yield note
