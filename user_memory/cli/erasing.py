"""The command that destroys."""

import sys
from typing import Annotated

import typer

from user_memory.cli.invocation import DryRun, Invocation
from user_memory.cli.output import counted
from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Json


def erase_command(
    run: Invocation,
    memory_id: Annotated[
        str | None, typer.Option("--id", help="A memory with its versions, or a message.")
    ] = None,
    session: Annotated[
        str | None, typer.Option("--session", help="A session's memories and messages.")
    ] = None,
    containing: Annotated[
        str | None, typer.Option("--containing", help="All with this text, inside a word too.")
    ] = None,
    archived: Annotated[bool, typer.Option("--archived", help="The whole archive.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Everything about the user.")] = False,
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Destroy data for good, in every file and index. This cannot be undone.

    Example: user-memory erase --containing "old address" --dry-run
    """
    # With --all the user's file is not read here, since damage must not stand in the way.
    memory = run.memory() if everything else run.existing_memory()
    if everything and run.user not in run.client.users():
        run.say_nothing_is_stored()
    whole_id = memory.whole_id(memory_id) if memory_id is not None else None

    def carry_out(dry_run: bool) -> Json:
        return memory.erase(
            id=whole_id,
            session=session,
            containing=containing,
            archived=archived,
            everything=everything,
            dry_run=dry_run,
        ).to_dict()

    if not (dry_run or yes):
        extent = _extent(rehearsal := carry_out(dry_run=True))
        if not sys.stdin.isatty():
            raise InvalidInputError(f"This would destroy {extent} for good. Add --yes to go on.")
        for match in rehearsal["matches"]:
            run.out.notice(_preview_line(match, containing))
        typer.confirm(f"Destroy {extent} for good?", abort=True, err=True)
    report = carry_out(dry_run)
    lines = [f"{'Would erase' if dry_run else 'Erased'} {_extent(report)}."]
    lines += [_preview_line(match, containing) for match in report["matches"]]
    if sources := report["source_messages"]:
        lines.append(f"It came from these messages, which stay: {', '.join(sources)}")
    lines += [f"Removed {copy}, which held it too." for copy in report["copies"]]
    run.out.report(report, *lines)


def _preview_line(match: Json, containing: str | None) -> str:
    if containing is None:
        return f"  {match['text']}"
    if match["part"] is None:
        return f"  {match['text']} (it goes with a {match['kind']} that matches)"
    if match["part"] == "text" and match["passage"] not in match["text"]:
        return f"  {match['passage']} (in the {match['kind']}'s text)"
    passage = "" if match["part"] == "text" else f": {match['passage']}"
    return f"  {match['text']} (in the {match['kind']}'s {match['part']}{passage})"


def _extent(report: Json) -> str:
    memories, versions = (
        counted(len(report["memories"]), "memory"),
        counted(report["versions"], "version"),
    )
    states = f"{counted(len(report['states']), 'saved state')}, " if report["states"] else ""
    return f"{versions} of {memories}, {states}and {counted(report['messages'], 'message')}"
