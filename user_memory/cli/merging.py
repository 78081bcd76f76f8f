"""The command that takes in another copy of the store."""

from typing import Annotated

import typer

from user_memory.cli.invocation import DryRun, Invocation
from user_memory.cli.output import counted
from user_memory.core.records import Json
from user_memory.sync.other_copy import checked_place, users_at


def merge_command(
    run: Invocation,
    path: Annotated[str, typer.Argument(help="The other copy: its folder, or one of its files.")],
    dry_run: DryRun = False,
) -> None:
    """Take in another copy of the store, for every user in it or for the one named.

    The later edit wins and the other goes to the archive. What either copy erased is erased.

    Example: user-memory merge /mnt/laptop/memories --dry-run
    """
    place = checked_place(path)
    users = [run.user] if run.named_user else users_at(place)
    if not (run.named_user or place.is_dir() or users[0] in run.store.users()):
        users = [run.user]  # a stranger's file must not slip in as a new user
    # A refusal for one user must come before anything has changed for another.
    rehearsed = users if dry_run or len(users) > 1 else []
    reports = [run.memory(user).merge(place, dry_run=True) for user in rehearsed]
    with run.out.progress("Users") as advance:
        for done, user in enumerate(users):
            report = (reports[done] if dry_run else run.memory(user).merge(place)).to_dict()
            conflicts = [f"  Lost to a later edit: {c['content']}" for c in report["conflicts"]]
            run.out.report(report, f"{user}: {merge_summary(report)}", *conflicts)
            advance(done + 1, len(users))


def merge_summary(report: Json) -> str:
    """What a merge did or would do, in one sentence."""
    counts = [
        ("add", "added", report["added"], "memory"),
        ("update", "updated", report["updated"], "memory"),
        ("archive", "archived", report["archived"], "memory"),
        ("erase", "erased", report["erased"], "memory"),
        ("add", "added", report["messages_added"], "message"),
        ("erase", "erased", report["messages_erased"], "message"),
        ("take", "took", report["states"], "saved state"),
    ]
    parts = [
        f"{f'would {verb}' if report['dry_run'] else past} {counted(number, noun)}"
        for verb, past, number, noun in counts
        if number
    ]
    return f"{', '.join(parts) or 'nothing new'}."
