"""The MCP server's command."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from user_memory.cli import host_environment
from user_memory.cli.invocation import Invocation
from user_memory.client import UserMemory
from user_memory.core.errors import InvalidInputError
from user_memory.core.paths import expanded
from user_memory.core.scope import is_written_as_folder
from user_memory.storage.json_store import JSONMemoryStore

# What a server's results depend on, besides the store.
_PASSED_ON = ("MEMORY_MODE", "EMBEDDING_MODEL", "MAX_MEMORY_ITEMS", "MAX_CONTEXT_LENGTH")


def mcp_command(
    run: Invocation,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the entry for a host's settings.")
    ] = False,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="Take no settings from the current folder.")
    ] = False,
    installed: host_environment.Installed = None,
) -> None:
    """Serve one user's memory, of every project, to an MCP host over stdio.

    Example: user-memory mcp --user alice --print-config
    """
    if print_config:
        print(json.dumps(_host_config(run), indent=None if run.out.as_json else 2))
        return
    if isolated or installed:
        folder = host_environment.leave_current_folder(run, installed)
    else:
        folder = Path.cwd()

    def memory_for(project: str | None, agent: str | None) -> UserMemory:
        place = _place(project or run.project, folder)
        return run.client.user(run.user, project=place, agent=agent or run.agent, mode=run.mode)

    memory_for(None, None)  # wrong settings stop it now, where the host shows the error
    with _stdout_diverted():  # once it runs, the SDK does the same
        from user_memory.adapters.mcp_server import build_server

        server = build_server(memory_for)
    server.run()


def _place(project: str | None, start: Path) -> str | Path | None:
    """A folder if it is written as one."""
    if project is None or not is_written_as_folder(project):
        return project
    folder = start / os.path.expanduser(project)  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112, it bears any text
        raise InvalidInputError(f"There is no folder {folder}. Give the project's folder or name.")
    return folder


@contextmanager
def _stdout_diverted() -> Iterator[None]:
    """Anything that a library prints there would break the protocol."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or it would come out at exit
    wire = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(wire, 1)
        os.close(wire)


def _host_config(run: Invocation) -> object:
    """A host picks its own folder and passes on almost no environment, so all is spelled out."""
    arguments = ["-P", "-m", "user_memory", "mcp", "--isolated", "--user", run.user]
    found = {name: run.settings.look_up(name) for name in _PASSED_ON}
    environment = {n: str(each.value) for n, each in found.items() if each.source != "default"}
    environment |= {n: os.environ[n] for n in ("HF_HOME", "HF_HUB_CACHE") if n in os.environ}
    settings_file = expanded(run.env_file) if run.env_file else None
    if not isinstance(run.store, JSONMemoryStore):
        uses_redis = run.settings.memory_store_redis_url
        variable = "MEMORY_STORE_REDIS_URL" if uses_redis else "MEMORY_STORE_POSTGRES_DSN"
        source = Path(run.settings.look_up(variable).source)
        if source.is_absolute():
            settings_file = source
        else:
            environment[variable] = "<its address>"
            run.out.notice(f"Fill in {variable}: it is not printed, as it may hold a password.")
    elif run.store_path:
        arguments += ["--store-path", str(run.store.path)]
    else:
        environment["MEMORY_STORAGE_DIR"] = str(run.store.path)
        environment["CONVERSATION_HISTORY_DIR"] = str(run.store.history_path)
    arguments += ["--env-file", str(settings_file.absolute())] if settings_file else []
    arguments += ["--memory-mode", run.mode] if run.mode else []
    arguments += ["--project", str(run.memory().project)] if run.project else []
    arguments += ["--agent", run.agent] if run.agent else []
    server = {"command": sys.executable, "args": arguments, "env": environment}
    return {"mcpServers": {"user-memory": server}}
