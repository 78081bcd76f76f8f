"""Commands for keeping memories tidy by hand."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from user_memory.cli.changing import Id
from user_memory.cli.invocation import Invocation
from user_memory.client import UserMemory
from user_memory.core.errors import ConfigError, InvalidInputError, UserMemoryError
from user_memory.core.limits import unknown_id
from user_memory.core.text import escape_controls
from user_memory.results import StoredMemory


def edit_command(run: Invocation, memory_id: Id) -> None:
    """Open a memory in $EDITOR, a card as JSON. The old version is kept.

    Example: user-memory edit --id 3f2a
    """
    memory = run.existing_memory()
    held = memory.get(memory.whole_id(memory_id))
    if held is None:
        raise unknown_id(memory_id)
    fields = held.card if held.value is None else {"value": held.value}
    before = held.content if fields is None else json.dumps(fields, ensure_ascii=False, indent=2)
    after = _edited(before, "memory.txt" if fields is None else "memory.json")
    if after is None:
        run.out.report(held.to_dict(), "Nothing changed.")
        return
    try:
        updated = _save(memory, held, after)
    except UserMemoryError:
        # The file is gone, and the typing must not go with it.
        lines = map(escape_controls, after.split("\n"))
        print("Your text, which was not saved:", *lines, sep="\n", file=sys.stderr)
        raise
    run.out.report(updated.to_dict(), updated.id)


def tags_command(run: Invocation) -> None:
    """List the tags of the current memories, the most used first.

    Example: user-memory tags
    """
    counts = run.existing_memory().tags()
    listed = [{"tag": tag, "count": count} for tag, count in counts.items()]
    run.out.table(listed, ("Tag", "Memories"), counts.items())


def _edited(text: str, file_name: str) -> str | None:
    """What the person saved; None if that is the same or empty."""
    editor = (os.environ.get("EDITOR") or os.environ.get("VISUAL") or "").strip()
    if not editor:
        raise ConfigError("No editor is set. Set EDITOR, as in `export EDITOR=nano`.")
    # A private folder of its own, so that the editor's swap and backup files go too.
    with tempfile.TemporaryDirectory(prefix="user-memory-") as folder:
        path = Path(folder, file_name)
        path.touch(0o600)
        path.write_text(f"{text}\n", encoding="utf-8")
        before = _read(path)
        try:
            command = [word.strip('"') for word in shlex.split(editor, posix=os.name != "nt")]
            status = subprocess.call([*command, path])
        except (OSError, ValueError) as error:
            raise ConfigError(f"Could not run {editor!r} ({error}). Check EDITOR.") from None
        if status:
            raise UserMemoryError(f"The editor ended with status {status}, so nothing changed.")
        after = _read(path)
    return after if after and after != before else None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InvalidInputError("The text was not saved as UTF-8, so nothing changed.") from None


def _save(memory: UserMemory, held: StoredMemory, text: str) -> StoredMemory:
    current = memory.get(held.id)
    if current is None or (current.version, current.content) != (held.version, held.content):
        raise UserMemoryError("The memory changed while the editor was open. Edit it again.")
    if held.card is None and held.value is None:
        return memory.update(held.id, text)
    try:
        fields: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The card is not valid JSON ({error}). Edit it again.") from None
    if not isinstance(fields, dict):
        raise InvalidInputError("The card must stay a JSON object. Edit it again.")
    if held.card is None:
        return memory.update(held.id, fields)
    # An update keeps the fields that it omits, and removes those that are null.
    return memory.update(held.id, {"card": dict.fromkeys(held.card) | fields})
