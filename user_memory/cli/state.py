"""The command for an agent's saved state."""

import json
from typing import Annotated, Any, Literal

import typer

from user_memory.cli.invocation import Invocation, read_stdin
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.storage.state import MAX_STATE_CHARS

_USAGE = {"set": "set NAME JSON", "get": "get NAME", "list": "list", "delete": "delete NAME"}


def state_command(
    run: Invocation,
    action: Annotated[Literal["set", "get", "list", "delete"], typer.Argument()],
    name: Annotated[str | None, typer.Argument(help="For list: how the names start.")] = None,
    value: Annotated[str | None, typer.Argument(help="For set: JSON; - reads stdin.")] = None,
    if_version: Annotated[
        int | None,
        typer.Option("--if-version", min=0, help="Change it only at this version; 0: if absent."),
    ] = None,
    session: Annotated[
        str | None, typer.Option("--session", help="For set: erase it with this session.")
    ] = None,
    with_version: Annotated[
        bool, typer.Option("--with-version", help="For get: print {name, version, value, ...}.")
    ] = False,
    all_scopes: Annotated[
        bool, typer.Option("--all-scopes", help="For list: every project's and agent's.")
    ] = False,
) -> None:
    """Save and read the named JSON values from which an agent resumes its work.

    Example: user-memory state set trip '{"step": 2}'
    """
    if (action == "set") != (value is not None) or (name is None and action != "list"):
        raise InvalidInputError(f"Write it as: state {_USAGE[action]}")
    memory = run.memory(stores=action == "set")
    if name is None or action == "list":
        states = memory.list_state(prefix=name or "", all_scopes=all_scopes)
        if not states and not run.store.exists():
            run.say_nothing_is_stored()
        run.out.table(
            [state.to_dict() for state in states],
            ("Name", "Version", "Saved", "Project", "Agent"),
            [(s.name, s.version, s.updated_at, s.project, s.agent) for s in states],
        )
    elif value is not None:
        saved = memory.set_state(name, _parsed(value), version=if_version, session=session)
        run.out.report(saved.to_dict(), f"Saved {name}, version {saved.version}.")
    elif action == "get":
        state = memory.get_state(name)
        if state is None:
            raise _unknown(run, name)
        run.out.json(state.to_dict() if with_version else state.value)
    elif memory.delete_state(name, version=if_version):
        run.out.report({"name": name, "deleted": True}, f"Deleted {name}.")
    else:
        raise _unknown(run, name)


def _unknown(run: Invocation, name: str) -> NotFoundError:
    return NotFoundError(
        f"{run.user} has no state {name!r} in this scope of {run.store.location}. "
        "See `state list --all-scopes`."
    )


def _parsed(given: str) -> Any:
    text = read_stdin(MAX_STATE_CHARS) if given == "-" else given
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"The value is not valid JSON ({error}). A text needs its quotes: '\"like this\"'."
        ) from None
