"""The command for the user's profile."""

from typing import Annotated, Any

import typer

from user_memory.cli.invocation import Invocation
from user_memory.core.errors import InvalidInputError
from user_memory.profile import value_from_text


def profile_command(
    run: Invocation,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Set a field to a text or to JSON."),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option("--unset", metavar="FIELD", help="Unset a field.")
    ] = None,
) -> None:
    """Print the user's profile as one JSON object, or set its fields. PROFILE_SCHEMA defines them.

    Example: user-memory profile --set plan=free
    """
    if not (assignments or unset):
        run.out.json(run.existing_memory().profile())
        return
    memory = run.memory(stores=True)
    changes: dict[str, Any] = dict.fromkeys(unset or ())
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InvalidInputError(f"Write it as: --set {assignment[:80]}=VALUE")
        if name in changes:
            raise InvalidInputError(f"The field {name[:80]!r} was given twice. Give it once.")
        changes[name] = value_from_text(name, text, run.client.services.profile_schema)
    run.out.json(memory.set_profile(changes))
