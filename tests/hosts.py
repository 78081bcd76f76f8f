"""A stand-in for a coding agent: it runs what `install` wrote, as the hosts' manuals say."""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

from tests.support import REPOSITORY
from user_memory.cli import command_named

HOOK_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "cursor": ".cursor/hooks.json",
}


def bare_environment():
    """No PATH and no settings. PYTHONPATH is for a checkout that is not the installed one."""
    return {"HOME": os.environ["HOME"], "PATH": "/nonexistent", "PYTHONPATH": str(REPOSITORY)}


def install(host="claude-code", **options):
    """Run `install` in this process, which is quicker."""
    defaults = dict.fromkeys(
        ("user", "store_path", "memory_mode", "env_file", "as_json", "dry_run")
    )
    command_named("install")(name=host, quiet=True, **defaults | options)


def repository(folder):
    """A new git repository with one commit."""
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-q", folder], check=True)
    subprocess.run([*git, "-C", folder, "commit", "-q", "--allow-empty", "-m", "x"], check=True)
    return folder


def eventually(condition):
    """Wait for what a detached process does."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def wait_for_learning():
    """Until every transcript that the hooks know of is read, and learned from."""
    from user_memory.capture.sessions import unread_sessions
    from user_memory.core.scope import state_folder

    eventually(lambda: not any(unread_sessions()) and not any(state_folder().rglob("*.unlearned")))


class Conversation:
    """One session of a host in a folder, with a transcript in Claude Code's format."""

    def __init__(self, folder, host="claude-code", **environment):
        self.folder, self.id, self.environment = folder, str(uuid.uuid4()), environment
        self.transcript = Path.home() / f"a transcript {self.id}.jsonl"
        self.hooks = json.loads((Path.home() / HOOK_FILES[host]).read_text())["hooks"]

    def say(self, content, role="user", **fields):
        line = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": self.id, **fields}
        self.write(line | {"cwd": str(self.folder), "message": {"content": content}})

    def reply(self, content, **fields):
        self.say(content, "assistant", **fields)

    def fork(self):
        """Copy the conversation with its messages' ids, as `--fork-session` does."""
        copy = Conversation(self.folder)
        copy.transcript.write_text(self.transcript.read_text().replace(self.id, copy.id))
        return copy

    def write(self, line):
        with self.transcript.open("a") as file:
            print(json.dumps(line), file=file)

    def run(self, event, data):
        (entry,) = self.hooks[event]
        done = subprocess.run(
            entry.get("hooks", [entry])[0]["command"],
            shell=True,
            input=data,
            capture_output=True,
            cwd=self.folder if self.folder.exists() else "/",
            env=bare_environment() | self.environment,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    def send(self, event, **fields):
        common = {"session_id": self.id, "transcript_path": str(self.transcript)}
        common |= {"hook_event_name": event, "cwd": str(self.folder)}
        return self.run(event, json.dumps(common | fields).encode())

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text):
        return self.send("UserPromptSubmit", prompt=text)

    def end(self, event="SessionEnd"):
        assert self.send(event) == ""
        wait_for_learning()
