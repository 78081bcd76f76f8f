"""Writing a project's facts into a marked block of a file that the team commits."""

import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from user_memory.core.errors import InvalidInputError
from user_memory.core.ledger import doubtful_updates
from user_memory.core.records import EXPERIENCE, KEPT_FOR, Memory
from user_memory.core.scope import Scope
from user_memory.core.text import one_line
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.modes import Mode
from user_memory.storage.files import disk_errors, read_file, write_whole

if TYPE_CHECKING:
    from user_memory.reports import ShareReport

DEFAULT_FILE = "AGENTS.md"
_BEGIN, _END = b"<!-- user-memory:begin -->", b"<!-- user-memory:end -->"
_HEADING = "## Facts about this project"
_NOTICE = "<!-- `user-memory share` rewrites this block. Put your own text outside it. -->"
_PERSONAL = re.compile(
    r"\b(?:I|[Mm]y|me|mine|myself|[Tt]he user(?:'s)? (?:is|has|likes|prefers))\b"
)


def fact_line(mode: Mode, memory: Memory) -> str:
    """Return a memory as a line of the block, which cannot pass for one of the block's marks."""
    return "- " + one_line(mode.titled_text(memory)).replace("<!--", "&lt;!--")


def _facts(engine: Engine, scope: Scope) -> tuple[list[str], list[str]]:
    """Return the lines of the project's facts, oldest first, and the ids of those held back."""
    from user_memory.language.secrets import has_secret

    if scope.project is None:
        raise InvalidInputError("Only a project's facts can be shared. Name one with `project=`.")
    ledger, moment = engine.read(), time.time()
    doubted = doubtful_updates(ledger)
    lines, held_back = [], []
    for memory in sorted(ledger.memories.values(), key=lambda each: instant(each.said)):
        is_fact = EXPERIENCE not in memory.metadata and KEPT_FOR not in memory.metadata
        if scope.is_home_of(memory) and is_fact and not memory.expired(moment):
            line = fact_line(engine.mode, memory)
            if _PERSONAL.search(line) or has_secret(line) or memory.id in doubted:
                held_back.append(memory.id)
            else:
                lines.append(line)
    return list(dict.fromkeys(lines)), held_back


def share(engine: Engine, scope: Scope, path: Path | None, dry_run: bool) -> "ShareReport":
    """Put the project's facts into the file's block. Without a file, only report them."""
    from user_memory.reports import ShareReport

    lines, held_back = _facts(engine, scope)
    text = "\n".join((_BEGIN.decode(), _NOTICE, _HEADING, "", *lines, _END.decode()))
    old = (read_file(path) if path else None) or b""
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = text.encode().replace(b"\n", newline)
    before, old_block, after = _split(old, path)
    if old_block:
        new = before + block + after
    else:
        gap = newline * (0 if not old else 1 if old.endswith(newline) else 2)
        new = old + gap + block + newline if lines else old
    if path and new != old and not dry_run:
        _write(path, new)
    had = _fact_lines(old_block)
    return ShareReport(
        file=str(path) if path else None,
        dry_run=dry_run,
        block=text,
        facts=len(lines),
        added=[line[2:] for line in lines if line not in had],
        removed=[line[2:] for line in had if line not in lines],
        held_back=held_back,
    )


def _split(data: bytes, path: Path | None) -> tuple[bytes, bytes, bytes]:
    """Return what is before the block, the block and what is after it."""
    if _BEGIN not in data and _END not in data:
        return data, b"", b""
    start, end = data.find(_BEGIN), data.find(_END) + len(_END)
    if data.count(_BEGIN) != 1 or data.count(_END) != 1 or end <= start:
        raise InvalidInputError(
            f"{path} must have {_BEGIN.decode()} once, and {_END.decode()} once after it. "
            "Nothing was changed. Mend the marks, or remove both."
        )
    return data[:start], data[start:end], data[end:]


def _fact_lines(block: bytes) -> list[str]:
    return [line for line in block.decode(errors="replace").splitlines() if line.startswith("- ")]


def _write(path: Path, data: bytes) -> None:
    if not path.parent.is_dir():
        raise InvalidInputError(f"There is no folder {path.parent}. Create it, or check the path.")
    with disk_errors("write", path):
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644
        write_whole(path, [data])
        path.chmod(mode)  # The team's file is not private, as the store's files are.


def shared_lines(paths: list[Path]) -> set[str]:
    """Return the facts' lines in the blocks of those of the files that have a sound one."""
    lines: set[str] = set()
    for path in paths:
        with suppress(OSError, InvalidInputError):
            if path.is_file():
                lines.update(_fact_lines(_split(path.read_bytes(), path)[1]))
    return lines
