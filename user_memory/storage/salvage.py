"""Reading what can be read of broken JSON."""

import json
import re
from typing import Any, NamedTuple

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


class _Open(NamedTuple):
    container: Any
    indent: int
    line: int


def salvage(text: str, *, by_indentation: bool) -> tuple[dict[str, Any], list[str]]:
    """The top-level object, and a note on each place that could not be read.

    Commas are ignored and a fault costs one value. What ends a list or an object is its bracket
    or, with `by_indentation`, a line that is indented no further than its start.
    """
    root: dict[str, Any] = {}
    stack = [_Open(root, -1, 0)]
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
                    stack.append(_Open(top[-1], indent - 1, number))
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
                stack.append(_Open(value, indent, number))
            key = None
    notes = [f"line {number} could not be read: {line}" for number, line in faults.items()]
    if len(stack) > 1 or not lines[-1].endswith("}"):
        notes.append(f"the file stops short at line {len(lines)}; whatever followed is missing")
    return root, notes
