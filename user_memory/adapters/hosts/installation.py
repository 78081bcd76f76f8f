"""Putting memory into a host, taking it out, and checking that it is still there."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from user_memory.adapters.hosts import Host
from user_memory.adapters.hosts.settings_file import SettingsFile
from user_memory.config import user_config_file
from user_memory.core.errors import ConfigError, UserMemoryError
from user_memory.core.records import Json

Changes = dict[str, SettingsFile]  # The keys say what each file holds for us.

HOOKS, SERVER, RECORD = "the hooks", "the MCP server", "the settings that the host is to use"


def record_path(host: Host) -> Path:
    """Return the file of an installation's environment, which may hold a database's password."""
    return user_config_file().with_name("hosts") / f"{host.name}.json"


def plan_install(host: Host, options: list[str], record: Json, *, with_server: bool) -> Changes:
    """Return the files with our entries in them, not yet saved. The commands get `options`."""
    _check_python_stays()
    # A host runs the command in a repository, and -P keeps Python from importing files there.
    program = [sys.executable, "-P", "-m", "user_memory"]
    options = ["--installed", str(record_path(host)), *options]
    changes = {RECORD: SettingsFile(record_path(host))}
    changes[RECORD].document = record
    hooks_path = host.hooks_path()
    if hooks_path:
        changes[HOOKS] = SettingsFile(hooks_path)
        host.add_hooks(changes[HOOKS], _shell_line([*program, "hook", *options]))
    if with_server:
        changes[SERVER] = SettingsFile(host.servers_path())
        host.add_server(changes[SERVER], [*program, "mcp", *options])
    return changes


def _check_python_stays() -> None:
    """Refuse a Python that `uvx` or `pipx run` made, since a host would lose it without a word."""
    environment = Path(sys.prefix)
    # uv and pipx tag their caches. uv tags each environment too, so only the folders above count.
    is_tagged = any(os.path.isfile(f"{folder}/CACHEDIR.TAG") for folder in environment.parents)  # noqa: PTH113
    is_uvs = environment.parent.name.startswith(("archive-v", "environments-v", "builds-v"))
    is_a_tool = (environment / "uv-receipt.toml").exists()
    if (is_tagged or is_uvs) and not is_a_tool:
        raise ConfigError(
            f"This Python is in a cache that gets pruned ({environment}), and the host would then "
            "lose it. Nothing was changed. Run `uv tool install 'user-memory[mcp]'` or `pipx "
            "install`, and then `user-memory install` again."
        )


def plan_uninstall(host: Host) -> Changes:
    """Return the host's files without our entries, not yet saved."""
    changes, hooks_path = {}, host.hooks_path()
    if hooks_path:
        changes[HOOKS] = SettingsFile(hooks_path)
        host.remove_hooks(changes[HOOKS])
    changes[SERVER] = SettingsFile(host.servers_path())
    host.remove_server(changes[SERVER])
    return changes


def _shell_line(words: list[str]) -> str:
    # On Windows a host picks one of three shells, and all of them read forward slashes.
    if os.name == "nt":
        words = [word.replace("\\", "/") for word in words]
        return " ".join(f'"{word}"' if " " in word else word for word in words)
    return shlex.join(words)


def check(host: Host) -> Json | None:
    """Return `{host, user_id, store, hooks, mcp, problems}`, or None if it is not installed."""
    report: Json = {"host": host.name, "user_id": None, "store": None, "hooks": False, "mcp": False}
    is_recorded = os.path.isfile(record_path(host))  # noqa: PTH113, as it never raises
    try:
        commands = _installed_commands(host)
        record = SettingsFile(record_path(host)).document
    except (UserMemoryError, ValueError) as error:
        return report | {"problems": [str(error)]} if is_recorded else None
    if not (is_recorded or commands):
        return None

    programs = sorted({words[0] for words in commands.values()})
    faults = [f"{program} is gone" for program in programs if not shutil.which(program)]
    if not is_recorded:
        faults.append(f"{record_path(host)} is gone")
    missing = [event for event in host.events if event not in commands]
    if missing:
        faults.append(f"{host.hooks_path()} has no hook for {', '.join(missing)}")
    if record.get("mcp") and SERVER not in commands:
        faults.append(f"{host.servers_path()} has no MCP server")
    report |= {"user_id": record.get("user_id"), "store": record.get("store")}
    report |= {"hooks": len(missing) < len(host.events), "mcp": SERVER in commands}
    advice = f"Run `user-memory install {host.name}` again, or `uninstall`."
    return report | {"problems": [f"{host.title}: {fault}. {advice}" for fault in faults]}


def _installed_commands(host: Host) -> dict[str, list[str]]:
    """Return the commands that `install` wrote, by event, and the server's."""
    commands, hooks_path = {}, host.hooks_path()
    if hooks_path:
        file = SettingsFile(hooks_path)
        hooks = {event: hook for event in host.events for hook in host.hooks(file, event)}
        commands = {event: shlex.split(hook["command"]) for event, hook in hooks.items()}
    server = host.server(SettingsFile(host.servers_path()))
    if server:
        commands[SERVER] = [str(server.get("command")), *server["args"]]
    return {name: words for name, words in commands.items() if "--installed" in words}
