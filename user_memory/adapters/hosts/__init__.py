"""The programs that memory can be installed in, and our entries in their settings.

To add a host, write a subclass of `Host` and put it in `HOSTS`.
"""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import platformdirs

from user_memory.adapters.hosts.settings_file import SettingsFile
from user_memory.core.errors import ConfigError
from user_memory.core.paths import expanded
from user_memory.core.records import Json

SERVER_NAME = "user-memory"
HOOK_SECONDS = 15  # A hook gives up by itself before the host would stop it.
_OUR_HOOK = re.compile(r"""(?:-m user_memory|\buser-memory(?:\.exe)?["']?) hook(?!\S)""")


class Host(ABC):
    """A program with MCP servers and, if it has `events`, hooks in Claude Code's shape.

    Attributes:
        next_step: What the user must do before an installation takes effect.
        events: The events that get a hook, each with the seconds that the hook is given.
        server_options: What our MCP server's entry has, besides its command.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    next_step: ClassVar[str]
    events: ClassVar[Mapping[str, int]] = {}
    servers_key: ClassVar[str] = "mcpServers"
    server_options: ClassVar[Json] = {}

    @abstractmethod
    def servers_path(self) -> Path:
        """Return the user's file of MCP servers."""

    def hooks_path(self) -> Path | None:
        """Return the user's file of hooks, if the host has hooks."""
        return None

    def transcripts_path(self) -> Path | None:
        """Return the folder of past conversations, if the host keeps one."""
        return None

    def server(self, file: SettingsFile) -> Any:
        """Return our entry among the MCP servers, or None."""
        entry = file.table(self.servers_key).get(SERVER_NAME)
        is_ours = isinstance(entry, dict) and "mcp" in file.array(entry, "args")
        return entry if is_ours else None

    def add_server(self, file: SettingsFile, command: list[str]) -> None:
        """Add our MCP server. Options that the user gave an earlier entry stay."""
        servers, launch = file.table(self.servers_key), {"command": command[0], "args": command[1:]}
        entry = self.server(file)
        if entry is not None:
            launch |= {key: value for key, value in self.server_options.items() if key not in entry}
            entry.update({key: value for key, value in launch.items() if entry.get(key) != value})
        elif SERVER_NAME in servers:
            raise ConfigError(
                f"{file.path} has another server named {SERVER_NAME}. Rename or remove it."
            )
        elif self.servers_key in file.document:
            servers[SERVER_NAME] = launch | self.server_options
        else:
            file.document[self.servers_key] = {SERVER_NAME: launch | self.server_options}

    def remove_server(self, file: SettingsFile) -> None:
        """Take out our entry, and the table if nothing else is in it."""
        if self.server(file) is not None:
            del file.document[self.servers_key][SERVER_NAME]
            if not file.table(self.servers_key):
                file.document.pop(self.servers_key, None)

    def hooks(self, file: SettingsFile, event: str) -> list[Json]:
        """Return our hooks for an event."""
        entries = file.array(file.table("hooks"), event)
        return [hook for entry in entries for hook in _members(entry) if _is_ours(hook)]

    def add_hooks(self, file: SettingsFile, command: str) -> None:
        """Add our hook to each event. An earlier hook of ours is changed where it stands."""
        for event, seconds in self.events.items():
            present = self.hooks(file, event)
            for hook in present:
                hook.update(command=command, timeout=seconds)
            if not present:
                entries = file.document.setdefault("hooks", {}).setdefault(event, [])
                entries.append(self.hook_entry(command, seconds))

    def hook_entry(self, command: str, seconds: int) -> Json:
        """Return the entry for our hook in an event's list."""
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    def remove_hooks(self, file: SettingsFile) -> None:
        """Take out our hooks, and whatever held nothing else."""
        table = file.table("hooks")
        for event in [event for event in self.events if self.hooks(file, event)]:
            table[event] = [entry for entry in table[event] if not _is_all_ours(entry)]
            for members in map(_members, table[event]):
                members[:] = [hook for hook in members if not _is_ours(hook)]
            if not table[event]:
                del table[event]
            if not table:
                del file.document["hooks"]


def _members(entry: Any) -> list[Any]:
    """Return the hooks of an entry, which is either a group of hooks or a single one."""
    group = entry.get("hooks") if isinstance(entry, dict) else None
    return group if isinstance(group, list) else [entry]


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and bool(_OUR_HOOK.search(str(hook.get("command"))))


def _is_all_ours(entry: Any) -> bool:
    members = _members(entry)
    return bool(members) and all(map(_is_ours, members))


def _claude_folder(default: str) -> Path:
    return expanded(os.environ.get("CLAUDE_CONFIG_DIR") or default)


class ClaudeCode(Host):
    """Claude Code, which would give the end hook only 1.5 s if it set no timeout."""

    name = "claude-code"
    title = "Claude Code"
    next_step = "Start a new session of Claude Code."
    events = dict.fromkeys(
        ("SessionStart", "UserPromptSubmit", "PreCompact", "SessionEnd"), HOOK_SECONDS
    )

    def servers_path(self) -> Path:
        return _claude_folder("~") / ".claude.json"

    def hooks_path(self) -> Path:
        return _claude_folder("~/.claude") / "settings.json"

    def transcripts_path(self) -> Path:
        return _claude_folder("~/.claude") / "projects"


class ClaudeDesktop(Host):
    """Claude Desktop, which has MCP servers and no hooks."""

    name = "claude-desktop"
    title = "Claude Desktop"
    next_step = "Quit Claude Desktop, and open it again."

    def servers_path(self) -> Path:
        folder = platformdirs.user_config_path("Claude", appauthor=False, roaming=True)
        if sys.platform == "win32":  # The packaged app has a roaming folder of its own.
            packages = platformdirs.user_data_path() / "Packages"
            folder = next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), folder)
        return folder / "claude_desktop_config.json"


def _codex_folder() -> Path:
    return expanded(os.environ.get("CODEX_HOME") or "~/.codex")


class Codex(Host):
    """Codex, which has hooks as Claude Code does, and keeps its MCP servers in TOML."""

    name = "codex"
    title = "Codex"
    next_step = "Start Codex, and approve the new hooks under /hooks: until then it skips them."
    events: ClassVar[Mapping[str, int]] = {
        **dict.fromkeys(("SessionStart", "UserPromptSubmit", "PreCompact"), HOOK_SECONDS),
        "SessionEnd": 3,  # Codex allows no more, and warns at each start if asked for more.
    }
    servers_key = "mcp_servers"
    # Otherwise Codex sends its first request before our server has started, without our tools.
    server_options: ClassVar[Json] = {"required": True, "startup_timeout_sec": 30}

    def servers_path(self) -> Path:
        return _codex_folder() / "config.toml"

    def hooks_path(self) -> Path:
        return _codex_folder() / "hooks.json"

    def transcripts_path(self) -> Path:
        return _codex_folder() / "sessions"


class Cursor(Host):
    """Cursor, whose hooks stand in no groups. Its editor and command read the same files."""

    name = "cursor"
    title = "Cursor"
    next_step = "Open a new chat in Cursor."
    events = dict.fromkeys(
        ("sessionStart", "beforeSubmitPrompt", "preCompact", "sessionEnd"), HOOK_SECONDS
    )

    def servers_path(self) -> Path:
        return expanded("~/.cursor/mcp.json")

    def hooks_path(self) -> Path:
        return expanded("~/.cursor/hooks.json")

    def transcripts_path(self) -> Path:
        return expanded("~/.cursor/projects")

    def add_hooks(self, file: SettingsFile, command: str) -> None:
        file.document.setdefault("version", 1)
        super().add_hooks(file, command)

    def hook_entry(self, command: str, seconds: int) -> Json:
        return {"command": command, "timeout": seconds}


HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeCode(), ClaudeDesktop(), Codex(), Cursor())
}
