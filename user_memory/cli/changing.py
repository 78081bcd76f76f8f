"""Commands that change single memories, and those that take changes back or destroy."""

import logging
import sys
import time
from typing import Annotated

import typer

from user_memory.cli.invocation import DryRun, Invocation, Metadata, json_object, lines_of, one_of
from user_memory.cli.output import counted
from user_memory.core.errors import InvalidInputError
from user_memory.core.records import CLI_SESSION
from user_memory.core.times import DAY_SECONDS, instant
from user_memory.modes import Details

logger = logging.getLogger(__name__)

Id = Annotated[str, typer.Option("--id", help="A memory's id, or an unambiguous start of it.")]
Content = Annotated[str | None, typer.Option("--content", help="The same as TEXT.")]
Tags = Annotated[str | None, typer.Option("--tags", help="Separated by commas.")]
At = Annotated[str | None, typer.Option("--at", help="When it was said.")]
Expires = Annotated[str | None, typer.Option("--expires", help="Its end: a date, 7d or 'never'.")]
Confidence = Annotated[float | None, typer.Option("--confidence", help="From 0 to 1.")]
Pin = Annotated[
    bool | None, typer.Option("--pin/--no-pin", help="First in a context, and never capped.")
]
Key = Annotated[
    str | None,
    typer.Option("--key", help="For cards: category.subcategory.key or category.card_key."),
]


def add_command(
    run: Invocation,
    text: Annotated[
        str | None, typer.Argument(help="The memory, in quotes; - reads lines.")
    ] = None,
    content: Content = None,
    tags: Tags = None,
    session: Annotated[str, typer.Option("--session", help="Where it came up.")] = CLI_SESSION,
    at: At = None,
    expires: Expires = None,
    confidence: Confidence = None,
    pin: Pin = None,
    key: Key = None,
    metadata: Metadata = None,
) -> None:
    """Store a memory and print its id.

    Example: user-memory add "Prefers window seats" --tags seat_preference
    """
    details = Details(at=at, expires=expires, confidence=confidence, pinned=pin)
    details["metadata"] = json_object(metadata, "--metadata")
    lines = lines_of(one_of(text, content, "--content"))
    stored = run.memory().add_many(lines, key=key, tags=tags, session=session, **details)
    expires_at = stored[0].expires_at
    if expires_at and instant(expires_at) <= time.time():
        logger.warning("That expiry has passed, so `show` and `query` leave it out.")
    if instant(stored[0].said_at) > time.time() + DAY_SECONDS:
        logger.warning("--at is in the future, so this counts as newer than all that you add.")
    for memory in stored:
        run.out.report(memory.to_dict(), memory.id)


def update_command(
    run: Invocation,
    memory_id: Id,
    text: Annotated[str | None, typer.Argument(help="The new text; - reads it.")] = None,
    content: Content = None,
    tags: Tags = None,
    session: Annotated[str | None, typer.Option("--session", help="Where it came up.")] = None,
    at: At = None,
    expires: Expires = None,
    confidence: Confidence = None,
    pin: Pin = None,
    key: Key = None,
    metadata: Metadata = None,
) -> None:
    """Change a memory. Omitted fields stay, and the old version is kept.

    Example: user-memory update --id 3f2a "Prefers aisle seats"
    """
    details = Details(at=at, expires=expires, confidence=confidence, pinned=pin)
    details["metadata"] = json_object(metadata, "--metadata")
    if all(given is None for given in (text, content, tags, session, key, *details.values())):
        raise InvalidInputError("Nothing to change. Give a new text or an option such as --tags.")
    typed = None if text is None and content is None else one_of(text, content, "--content")
    typed = sys.stdin.read().strip() if typed == "-" else typed
    memory = run.existing_memory()
    updated = memory.update(
        memory.whole_id(memory_id), typed, key=key, tags=tags, session=session, **details
    )
    run.out.report(updated.to_dict(), updated.id)


def delete_command(run: Invocation, memory_id: Id) -> None:
    """Move a memory to the archive.

    Example: user-memory delete --id 3f2a
    """
    memory = run.existing_memory()
    deleted = memory.delete(memory.whole_id(memory_id))
    run.out.report(deleted.to_dict(), f"Archived {deleted.id}. `restore` brings it back.")


def restore_command(run: Invocation, memory_id: Id) -> None:
    """Bring a memory, or an earlier version of one, back from the archive.

    Example: user-memory restore --id 3f2a
    """
    memory = run.existing_memory()
    restored = memory.restore(memory.whole_id(memory_id))
    run.out.report(restored.to_dict(), f"Restored {restored.id}: {restored.content}")


def undo_command(run: Invocation, dry_run: DryRun = False) -> None:
    """Take back the last change, whole. Run it again for the one before.

    Example: user-memory undo --dry-run
    """
    change = run.existing_memory().undo(dry_run=dry_run)
    if change is None:
        run.out.report({"undone": None, "dry_run": dry_run}, "There is nothing to undo.")
        return
    size = counted(len({*change.written, *change.retired}), "memory")
    verb = "Would undo" if dry_run else "Undid"
    lines = [f"{verb} the {change.action} of {change.at[:19]} ({size})."]
    if change.written and change.action not in ("consolidate", "review") and not dry_run:
        lines.append("What it wrote is in `list --archived`.")
    run.out.report({"undone": change.to_dict(), "dry_run": dry_run}, *lines)
