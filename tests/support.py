"""Running the command as a real process, and looking at what it left on disk."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

from tests import forked

_READ_AT_START = ("PYTHON", "LC_", "LANG")  # A forked process would not obey these variables.
COMMAND = [sys.executable, "-m", "user_memory"]
REPOSITORY = Path(__file__).parent.parent


class Cli:
    """Calls `user-memory` on one store, and checks the exit code of each call."""

    def __init__(self, store):
        self.store = store

    def command(self, *arguments):
        place = ["--store-path", self.store] if self.store else []
        return [str(part) for part in (*COMMAND, *arguments, *place)]

    def __call__(self, *arguments, code=0, stdin="", env=None, cwd=".", **options):
        needs_new_python = options or any(name.startswith(_READ_AT_START) for name in env or ())
        words, env = self.command(*arguments), {**os.environ, **(env or {})}
        if needs_new_python:
            options |= {"capture_output": True, "encoding": "utf-8", "timeout": 120}
            done = subprocess.run(words, input=stdin, env=env, cwd=cwd, **options)
        else:
            done = forked.run(words[len(COMMAND) :], stdin, env, cwd, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    def lines(self, *arguments, **options):
        out = self(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in out.splitlines()]

    def json(self, *arguments, **options):
        (value,) = self.lines(*arguments, **options)
        return value

    def add(self, text, *arguments, **options):
        return self("add", text, *arguments, **options).stdout.strip()

    def texts(self, *arguments, **options):
        return [record["content"] for record in self.json("list", *arguments, **options)]


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def files_holding(folder, word):
    return [
        path for path, data in files_in(folder).items() if word.lower().encode() in data.lower()
    ]


def texts(manager, **filters):
    from user_memory import Filters

    return [manager.text(memory) for memory in manager.list_memories(Filters(**filters))]


def vector_search(store, user, **given):
    """With the embedder that the settings name, unless one is given."""
    from user_memory import load_settings
    from user_memory.services import Services

    return Services(load_settings(), **given).vector_search(store, user)


def on_a_terminal(command, typed=""):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def engine_of(manager):
    """For tests that look at a manager's whole ledger, or set up one that no verb would make."""
    from user_memory import MemoryClient

    return MemoryClient(manager.store).user(manager.user_id, mode=manager.mode).engine
