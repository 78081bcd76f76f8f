"""The commands that a coding agent runs, `hook` and `mcp`, and the environment that they run in.

A host picks their folder, which may be a stranger's, and may pass on almost no environment.
"""

import io
import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from user_memory.adapters import hooks
from user_memory.adapters.hooks import Moment, problems
from user_memory.capture.sessions import Sessions
from user_memory.cli.invocation import Invocation
from user_memory.client import UserMemory
from user_memory.core.errors import ConfigError, InvalidInputError, LimitError
from user_memory.core.paths import expanded
from user_memory.core.scope import is_written_as_folder, project_scope
from user_memory.core.settings import FOLDERS, SETTINGS
from user_memory.storage.json_store import JSONMemoryStore

DEADLINE_SECONDS = 10
_MOST_INPUT_BYTES = 32 * 2**20
_CAPTURE = "MEMORY_CAPTURE"

Installed = Annotated[
    str | None,
    typer.Option("--installed", metavar="FILE", help="Use the settings that `install` saved."),
]

_DATABASES = ("MEMORY_STORE_POSTGRES_DSN", "MEMORY_STORE_REDIS_URL")
# These tell where the store and the config file are, so it matters too that one is not set.
_PLACES = (*FOLDERS, *_DATABASES, "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_OTHERS = ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT")
_MODELS = ("EMBEDDING_MODEL", "READER_MODEL")


def host_environment() -> dict[str, str]:
    """Return the variables that a host's commands need, with absolute paths and without keys."""
    names = [*_OTHERS, *(name for name, setting in SETTINGS.items() if not setting.secret)]
    found = {name: os.environ.get(name, "") for name in (*_PLACES, *names) if name != _CAPTURE}
    for name in (*FOLDERS, *_MODELS):
        if found[name] and (name in FOLDERS or expanded(found[name]).is_dir()):
            found[name] = str(expanded(found[name]))
    return {name: value for name, value in found.items() if value or name in _PLACES}


def host_options(run: Invocation) -> list[str]:
    """Return the flags that name this command's user and store from any folder."""
    given = {
        "--user": run.user,
        "--store-path": run.store_path and expanded(run.store_path),
        "--env-file": run.env_file and expanded(run.env_file),
        "--memory-mode": run.mode,
    }
    return [word for flag, value in given.items() if value for word in (flag, str(value))]


def _leave_current_folder(run: Invocation, installed: str | None) -> Path:
    """Return the current folder and leave it, so that no settings or models in it count."""
    run.trusts_current_folder = False
    if installed:
        try:
            os.environ.update(json.loads(expanded(installed).read_bytes())["environment"])
        except (OSError, ValueError, LookupError, TypeError):
            raise ConfigError(
                f"{installed} is missing or damaged. Run `user-memory install` again."
            ) from None
    for name, value in host_environment().items():
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
    run.store_path = run.store_path and str(expanded(run.store_path))
    run.env_file = run.env_file and str(expanded(run.env_file))
    try:
        folder = Path.cwd()
    except FileNotFoundError:  # It was a worktree, which the host has removed.
        folder = Path.home()
    os.chdir(folder.anchor)
    return folder


def hook_command(
    run: Invocation,
    event: Annotated[
        str | None,
        typer.Option(
            "--event",
            metavar="NAME",
            help="SessionStart or SessionEnd, for input that names none. Learning is waited for.",
        ),
    ] = None,
    catch_up: Annotated[
        bool, typer.Option("--catch-up", help="Take no event; import and learn what is waiting.")
    ] = False,
    installed: Installed = None,
) -> None:
    """Handle one event of a coding agent, given as JSON on stdin. It always exits with 0.

    Example: user-memory hook --event SessionStart < /dev/null
    """
    logging.getLogger("user_memory").handlers = [problems.LogHandler(logging.WARNING)]
    deadline = threading.Timer(DEADLINE_SECONDS, _give_up)
    deadline.start()
    try:
        folder = _leave_current_folder(run, installed)
        if catch_up or _handle(run, folder, event, installed):
            deadline.cancel()
            _catch_up(run)
    except BaseException as error:  # noqa: BLE001, as the host might block the prompt
        problems.note(problems.describe(error))
    _exit()


def _handle(run: Invocation, folder: Path, default_name: str | None, installed: str | None) -> bool:
    """Answer the event, and tell whether this very process is to catch up."""
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(_MOST_INPUT_BYTES + 1)
    if len(data) > _MOST_INPUT_BYTES:
        raise LimitError(f"An event was larger than {_MOST_INPUT_BYTES >> 20} MiB.")
    event = hooks.read_event(data, default_name)
    host = Path(installed).stem if installed else ""
    # Cursor runs Claude Code's hooks beside its own.
    is_borrowed = event.is_from_cursor and host not in ("", "cursor")
    if event.moment is None or is_borrowed:
        return False

    captures = run.settings.memory_capture
    caller = hooks.Caller(
        run.client, run.user, run.mode, run.project, run.agent, folder, captures, host
    )
    session = hooks.note_session(caller, event)
    if hooks.needs_catching_up(caller, event, session):
        if not event.name and event.moment is not Moment.START:
            return True
        _catch_up_detached(run)
    os.environ["HF_HUB_OFFLINE"] = "1"  # The user must not wait for a download.
    context = hooks.context_for(caller, event, session)
    if context:
        print(event.answer(context), flush=True)
    return False


def _catch_up(run: Invocation) -> None:
    """Import every unread transcript, and learn. What fails is still to do the next time."""
    from user_memory.capture.transcripts import import_unread
    from user_memory.recall.conversations import ConversationIndex

    memory = run.client.user(run.user, mode=run.mode)
    sessions = Sessions(run.store.location, run.user)
    if disowned := import_unread(memory.engine, sessions):
        drawn = [*memory.list(origin="learned"), *memory.suggestions()]
        only_from_them = [m.id for m in drawn if m.sources and set(m.sources) <= set(disowned)]
        memory.erase(id=[*disowned, *only_from_them])
    ConversationIndex(memory.engine).update()
    memory.learn()
    if sessions.unlearned.exists():
        sessions.unlearned.unlink(missing_ok=True)
        # The vectors are made now, so that no prompt has to wait for them.
        memory.engine.finder.build(memory.engine.read(), None)


def _catch_up_detached(run: Invocation) -> None:
    """Catch up in a process that outlives the host and holds none of the host's pipes."""
    import subprocess

    command = [sys.executable, "-P", "-m", "user_memory", "hook", "--catch-up"]
    windows_flags = ("CREATE_NO_WINDOW", "CREATE_NEW_PROCESS_GROUP")
    subprocess.Popen(
        [*command, *host_options(run)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=sum(getattr(subprocess, flag, 0) for flag in windows_flags),
    )


def _give_up() -> NoReturn:
    problems.note(f"A hook gave up after {DEADLINE_SECONDS} s. Its input or the store was slow.")
    _exit()


def _exit() -> NoReturn:
    """Exit at once, since a thread or a connection that hangs would keep the host waiting."""
    os._exit(0)


def capture_command(
    run: Invocation,
    switch: Annotated[
        Literal["on", "off"] | None, typer.Argument(help="Leave it out to see which it is.")
    ] = None,
) -> None:
    """Turn the hooks' recording of conversations off or on, for this repository or a project.

    Example: user-memory capture off
    """
    from user_memory.capture.transcripts import set_capture
    from user_memory.imports.withholding import is_off, projects_off

    scope = project_scope("." if run.project is None else run.project)
    if switch:
        set_capture(scope, on=switch == "on")
    is_listed = scope.project in projects_off()
    is_on = not (is_listed or (run.project in (None, ".") and is_off(Path.cwd())))
    if not (is_on or is_listed):
        run.out.notice("It is off for a folder above this one. Run `capture on` there.")
    run.out.report(
        {"project": scope.project, "capture": is_on},
        f"Capture is {'on' if is_on else 'off'} for {scope.project}.",
    )


# A server's results depend on these settings, besides the store.
_PASSED_ON = ("MEMORY_MODE", "EMBEDDING_MODEL", "MAX_MEMORY_ITEMS", "MAX_CONTEXT_LENGTH")


def mcp_command(
    run: Invocation,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the entry for a host's settings.")
    ] = False,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="Take no settings from the current folder.")
    ] = False,
    installed: Installed = None,
) -> None:
    """Serve one user's memory, of every project, to an MCP host over stdio.

    Example: user-memory mcp --user alice --print-config
    """
    if print_config:
        print(json.dumps(_host_config(run), indent=None if run.out.as_json else 2))
        return
    folder = _leave_current_folder(run, installed) if isolated or installed else Path.cwd()

    def memory_for(project: str | None, agent: str | None) -> UserMemory:
        place = _folder_or_name(project or run.project, folder)
        return run.client.user(run.user, project=place, agent=agent or run.agent, mode=run.mode)

    memory_for(None, None)  # Wrong settings must stop it now, while the host shows errors.
    run.name_services(searches=True, history=True)
    with _stdout_diverted():  # Once the server runs, the SDK does the same.
        from user_memory.adapters.mcp_server import build_server

        server = build_server(memory_for)
    server.run()


def _folder_or_name(project: str | None, start: Path) -> str | Path | None:
    """Return the project as a folder if it is written as one, and otherwise as it is."""
    if project is None or not is_written_as_folder(project):
        return project
    folder = start / os.path.expanduser(project)  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112, as it never raises
        raise InvalidInputError(f"There is no folder {folder}. Give the project's folder or name.")
    return folder


@contextmanager
def _stdout_diverted() -> Iterator[None]:
    """Send stdout to stderr, since whatever a library printed would break the protocol."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # Otherwise it would come out at exit.
    wire = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(wire, 1)
        os.close(wire)


def _host_config(run: Invocation) -> object:
    """Return the entry for a host's settings, which spells out every path and setting."""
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
