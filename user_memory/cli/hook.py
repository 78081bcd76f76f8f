"""The command that a coding agent runs at each event, and the switch for what it records."""

import logging
import os
import sys
import threading
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from user_memory.adapters.hooks import handling, problems
from user_memory.adapters.hooks.events import Moment, read_event
from user_memory.capture.sessions import Sessions, unread_sessions
from user_memory.cli import host_environment
from user_memory.cli.invocation import Invocation
from user_memory.core.errors import LimitError
from user_memory.core.scope import project_scope

DEADLINE_SECONDS = 10
_MOST_INPUT_BYTES = 32 * 2**20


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
    installed: host_environment.Installed = None,
) -> None:
    """Handle one event of a coding agent, given as JSON on stdin. It always exits with 0.

    Example: user-memory hook --event SessionStart < /dev/null
    """
    logging.getLogger("user_memory").handlers = [problems.LogHandler(logging.WARNING)]
    deadline = threading.Timer(DEADLINE_SECONDS, _give_up)
    deadline.start()
    try:
        folder = host_environment.leave_current_folder(run, installed)
        if catch_up or _handle(run, folder, event, installed):
            deadline.cancel()
            _catch_up(run)
    except BaseException as error:  # noqa: BLE001, a host would show it, or block the prompt
        problems.note(problems.describe(error))
    _exit()


def _handle(run: Invocation, folder: Path, default_name: str | None, installed: str | None) -> bool:
    """Answer the event, and say whether this process is to catch up."""
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(_MOST_INPUT_BYTES + 1)
    if len(data) > _MOST_INPUT_BYTES:
        raise LimitError(f"An event was larger than {_MOST_INPUT_BYTES >> 20} MiB.")
    event = read_event(data, default_name)
    # Cursor runs Claude Code's hooks beside its own.
    is_borrowed = event.is_from_cursor and installed and Path(installed).stem != "cursor"
    if event.moment is None or is_borrowed:
        return False

    caller = handling.Caller(run.client, run.user, run.mode, run.project, run.agent, folder)
    session = handling.note_session(caller, event)
    if handling.needs_catching_up(caller, event, session):
        if not event.name and event.moment is not Moment.START:
            return True
        _catch_up_detached(run)
    os.environ["HF_HUB_OFFLINE"] = "1"  # the user is waiting
    context = handling.context_for(caller, event, session)
    if context:
        print(event.answer(context), flush=True)
    return False


def _catch_up(run: Invocation) -> None:
    """Import every unread transcript, and learn. What fails is still to do the next time."""
    from user_memory.capture.transcripts import import_unread

    memory = run.client.user(run.user, mode=run.mode)
    sessions = Sessions(run.store.location, run.user)
    import_unread(memory.engine, sessions)
    if sessions.unlearned.exists():
        memory.learn()
        sessions.unlearned.unlink(missing_ok=True)
        # The vectors are made now, so that no prompt has to wait for them.
        memory.engine.finder.build(memory.engine.read(), None)


def _catch_up_detached(run: Invocation) -> None:
    """In a process that outlives the host, and holds none of the pipes that it waits on."""
    import subprocess

    command = [sys.executable, "-P", "-m", "user_memory", "hook", "--catch-up"]
    windows_flags = ("CREATE_NO_WINDOW", "CREATE_NEW_PROCESS_GROUP")
    subprocess.Popen(
        [*command, *host_environment.options(run)],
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
    """At once: a thread or a connection that hangs must not keep the host waiting."""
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
    from user_memory.capture.sessions import is_off, projects_off, set_capture
    from user_memory.capture.transcripts import pass_over

    scope = project_scope("." if run.project is None else run.project)
    if switch == "on" and is_off(scope, projects_off()):
        pass_over(unread_sessions(), scope)  # what was said meanwhile stays out
    if switch:
        set_capture(scope, on=switch == "on")
    is_on = not is_off(scope, projects_off())
    run.out.report(
        {"project": scope.project, "capture": is_on},
        f"Capture is {'on' if is_on else 'off'} for {scope.project}.",
    )
