"""Printing. All users' text passes through here, so that it cannot control the terminal."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from user_memory.core.errors import in_terms_of_door
from user_memory.core.text import CONTROL, one_line

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FLAGS = {"everything": "all", "within": "in", "order": "sort"}
_MOST_LINES_LISTED = 50
_TERMINAL_CELL_CHARS = 400
_PROGRESS_DELAY_SECONDS = 0.4


def _with_flags(text: str) -> str:
    """Reword a message for the terminal, where the argument `dry_run=` is --dry-run."""
    return in_terms_of_door(text, lambda name: f"--{_FLAGS.get(name, name.replace('_', '-'))}")


def print_error(error: object) -> None:
    """Print an error on stderr, as one line."""
    print(f"error: {_with_flags(one_line(str(error)))}", file=sys.stderr)


class ProblemHandler(logging.Handler):
    """Prints each of the library's warnings once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = f"{record.levelname.lower()}: {_with_flags(one_line(record.getMessage()))}"
        if text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr)


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 memory" and "2 memories"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def listed(texts: Sequence[str]) -> list[str]:
    """Return the texts as indented lines. A long list is cut short."""
    lines = [
        f"  {shortened(text, 2 * _TERMINAL_CELL_CHARS)}" for text in texts[:_MOST_LINES_LISTED]
    ]
    if left_out := len(texts) - len(lines):
        lines.append(f"  and {left_out:,} more, which --json shows")
    return lines


def shortened(text: str, most: int = _TERMINAL_CELL_CHARS) -> str:
    """Return the text, cut off with an ellipsis if it has more than `most` characters."""
    return text if len(text) <= most else f"{text[:most]}…"


class Branch(NamedTuple):
    """A part of a tree that is to be printed."""

    label: str
    children: Sequence["Branch"] = ()


class Output:
    """Prints a command's results in the form that --json, --quiet and the terminal call for."""

    def __init__(self, *, as_json: bool, quiet: bool) -> None:
        self.as_json, self.quiet = as_json, quiet

    def json(self, value: Any) -> None:
        """Print a value as one line of JSON."""
        text = json.dumps(value, ensure_ascii=False)
        print(CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)

    def report(self, value: Any, *lines: str) -> None:
        """Print what a command did: `value` with --json, nothing with --quiet, else the lines."""
        if self.as_json:
            self.json(value)
        elif not self.quiet:
            for line in lines:
                print(one_line(line), flush=True)

    def report_each(self, values: Iterable[Any], *lines: str) -> None:
        """Do as `report`, with a line of JSON for each value."""
        if self.as_json:
            for value in values:
                self.json(value)
        else:
            self.report(None, *lines)

    def answer(self, value: Any, *lines: str) -> None:
        """Print what was asked for, even with --quiet: `value` with --json, else the lines."""
        if self.as_json:
            self.json(value)
        else:
            print(*map(one_line, lines), sep="\n", flush=True)

    def notice(self, text: str) -> None:
        """Print a remark on stderr, unless --quiet was given."""
        if not self.quiet:
            print(one_line(text), file=sys.stderr)

    def table(self, value: Any, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print the rows that were asked for. In a pipe, each is a line with tabs between cells."""
        if self.as_json:
            self.json(value)
            return
        cells = [[one_line("" if cell is None else str(cell)) for cell in row] for row in rows]
        if cells and sys.stdout.isatty():
            _draw(headings, cells)
        elif cells:
            print("\n".join("\t".join(row).rstrip("\t") for row in cells), flush=True)

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[int, int], None]]:
        """Yield a function of the done and the total. Long work gets a bar on a terminal."""
        started = time.monotonic()
        with ExitStack() as stack:
            bars: list[Any] = []

            def advance(done: int, total: int) -> None:
                if not bars:
                    early = time.monotonic() - started < _PROGRESS_DELAY_SECONDS
                    if early or self.quiet or not sys.stderr.isatty():
                        return
                    from rich.console import Console
                    from rich.progress import Progress

                    bar = Progress(
                        console=Console(stderr=True),
                        transient=True,
                        redirect_stdout=sys.stdout.isatty(),
                    )
                    bars.extend((stack.enter_context(bar), bar.add_task(title)))
                bars[0].update(bars[1], completed=done, total=total)

            yield advance


def _draw(headings: Sequence[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def shown(cell: str) -> Text:
        return Text(cell[:8] if UUID.fullmatch(cell) else shortened(cell))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    for index in used:
        narrow = max(len(shown(row[index])) for row in rows) <= 16
        table.add_column(headings[index], overflow="fold", no_wrap=narrow)
    for row in rows:
        table.add_row(*(shown(row[index]) for index in used))
    Console().print(table)


def print_tree(root: Branch) -> None:
    """Draw a tree on a terminal. In a pipe, print the root and its children, a line each."""
    if not sys.stdout.isatty():
        print("\n".join(one_line(branch.label) for branch in (root, *root.children)))
        return
    from rich.console import Console
    from rich.text import Text
    from rich.tree import Tree

    def grow(tree: Tree, branch: Branch) -> Tree:
        for child in branch.children:
            grow(tree.add(Text(one_line(child.label))), child)
        return tree

    Console().print(grow(Tree(Text(one_line(root.label), "bold"), guide_style="dim"), root))
