"""Reading what can be read of broken JSON."""

import json
import re
from typing import Any

_TOKEN = re.compile(
    r"""(?P<key>"(?:[^"\\]|\\.)*+")\s*:
      | (?P<value>(?:"(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*|true|false|null)(?=\s*(?:[,\]}"]|$)))
      | (?P<open>[\[{]) | (?P<close>[\]}]) | (?P<junk>"(?:[^"\\]|\\.)*+"?|[^\s,"\[\]{}]+)""",
    re.VERBOSE,
)
_MAX_DEPTH = 100


def salvage(text: str) -> tuple[dict[str, Any], list[str]]:
    """The top-level object, and a note on each place that could not be read.

    Commas are ignored, a fault costs one value, and indentation stands in for lost brackets.
    """
    root: dict[str, Any] = {}
    stack: list[tuple[Any, int]] = [(root, -1)]  # open containers, with their line's indentation
    faults: dict[int, str] = {}
    key: str | None = None
    closed = False
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        indent = len(line) - len(line.lstrip())
        for index, token in enumerate(_TOKEN.finditer(line)):
            kind, word = token.lastgroup or "", token[token.lastgroup or 0]
            if index == 0 and indent and kind != "junk":
                while stack[-1][1] >= indent + (kind == "close"):
                    stack.pop()
                if kind == "close" and 0 < stack[-1][1] < indent:
                    continue  # its opening bracket is lost
            if kind == "close":
                closed = len(stack) == 1
                del stack[max(1, len(stack) - 1) :]
                continue
            try:
                if kind == "junk" or len(stack) > _MAX_DEPTH:
                    raise ValueError(word)
                value = json.loads({"{": "{}", "[": "[]"}.get(word, word), strict=False)
            except ValueError:
                faults[number], key = line.strip()[:80], None
                continue
            top = stack[-1][0]
            if kind == "key":
                key = value
                if isinstance(top, list):  # a record's opening brace is lost
                    top.append({})
                    stack.append((top[-1], indent - 1))
                continue
            if isinstance(top, list):
                top.append(value)
            elif key is not None:
                top[key] = value
            elif top is root and kind == "open":
                continue
            else:
                faults[number] = line.strip()[:80]
            if kind == "open":
                stack.append((value, indent))
            key = None
    notes = [f"line {number} could not be read: {line}" for number, line in faults.items()]
    if not closed:
        notes.append(f"the file stops short at line {len(lines)}; whatever followed is missing")
    return root, notes
