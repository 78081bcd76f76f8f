"""Notes in plain text, one a line, or as the items of Markdown lists."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from user_memory.transfer.items import Item, Note, Skip

LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,4}[.)])\s+(?:\[[ xX]\]\s+)?(?=\S)")
_DECORATION = re.compile(r"#{1,6}\s|[-=*_ ]+$")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")


def is_markup(line: str) -> bool:
    """A heading, a rule or a quotation."""
    return bool(_DECORATION.match(line.strip())) or line.lstrip().startswith(">")


def read_text(text: TextIO) -> Iterator[Item]:
    for number, line in enumerate(map(str.strip, text), 1):
        if _DECORATION.match(line):
            yield Skip("headings")
        elif line:
            item = LIST_ITEM.match(line)
            yield Note(f"line {number}", line[item.end() if item else 0 :])


def read_markdown(text: TextIO) -> Iterator[Item]:
    start, in_code = 0, False
    wrapped: list[str] = []  # the lines of the item being read
    for number, line in enumerate(chain(text, [""]), 1):
        in_code ^= line.lstrip().startswith("```")
        prose = bool(line.strip()) and not (in_code or is_markup(line))
        item = LIST_ITEM.match(line) if prose else None
        if wrapped and prose and not item and line[0].isspace():
            wrapped.append(line.strip())
            continue
        if wrapped:
            yield Note(f"line {start}", _ESCAPE.sub(r"\1", " ".join(wrapped)))
        start, wrapped = number, [line[item.end() :].strip()] if item else []
        if line.strip() and not item:
            yield Skip("headings and other text outside lists")
