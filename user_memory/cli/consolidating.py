"""The command that keeps facts current."""

from contextlib import nullcontext
from typing import Annotated

import typer

from user_memory.cli.invocation import AllUsers, DryRun, Invocation, ModelName
from user_memory.cli.output import counted
from user_memory.client import UserMemory
from user_memory.consolidation.applying import is_consolidated
from user_memory.consolidation.planning import Method
from user_memory.core.errors import InvalidInputError
from user_memory.reports import ConsolidationReport


def consolidate_command(
    run: Invocation,
    no_conflict: Annotated[
        bool, typer.Option("--no-conflict", help="Only merge duplicates.")
    ] = False,
    first_tag_wins: Annotated[
        bool, typer.Option("--first-tag-wins", help="Keep only the newest for each first tag.")
    ] = False,
    dry_run: DryRun = False,
    all_users: AllUsers = False,
    provider: Annotated[
        str | None, typer.Option("--provider", help="Let its model decide the doubtful pairs.")
    ] = None,
    model: ModelName = None,
) -> None:
    """Merge duplicates and supersede outdated facts, offline. `undo` takes it back.

    Example: user-memory consolidate --dry-run
    """
    if model and not provider:
        raise InvalidInputError("--model needs --provider: without it no model is called.")
    judge = run.choose_model(provider, model) if provider else None
    if judge:
        run.out.notice(f"Sending the doubtful pairs to {judge}.")

    def has_work(memory: UserMemory) -> bool:
        method = Method(memory.engine.services.reader_name, not no_conflict, first_tag_wins)
        settled = is_consolidated(memory.engine.read(), method)
        return not settled or bool(judge and memory.reviews())

    def consolidate(memory: UserMemory) -> None:
        with run.out.progress("Reading") as progress:
            report = memory.consolidate(
                resolve_conflicts=not no_conflict,
                first_tag_wins=first_tag_wins,
                ask_model=bool(judge),
                dry_run=dry_run,
                progress=None if all_users else progress,
            )
        run.out.report(report.to_dict(), *report_lines(report, dry_run))

    def work(user: str, wait: bool) -> bool:
        if not all_users:
            consolidate(run.existing_memory())
            return True
        memory = run.memory(user)
        if not has_work(memory):
            return True
        claim = nullcontext(True) if dry_run else run.store.claim(user, "consolidate", wait=wait)
        with claim as alone:
            if alone and has_work(memory):
                consolidate(memory)
        return alone

    sound = run.for_each(run.users(all_users), work)
    if judge:
        run.out.notice(f"Used {judge.usage['total_tokens']:,} tokens.")
    if not sound:
        raise typer.Exit(1)


def report_lines(report: ConsolidationReport, dry_run: bool = False) -> list[str]:
    """A line for each change, and the totals."""
    lines = []
    for change in report.changes:
        kept = f' -> "{change.kept}"' if change.kept else ""
        lines.append(f'{change.action}: "{change.content}"{kept} ({change.reason})')
    for pair in report.judged:
        if not pair.accepted:
            lines.append(f'both stay: "{pair.older}", "{pair.newer}" ({pair.reason})')
    total = f"{report.user_id}: {report.initial_count} -> {counted(report.final_count, 'memory')}"
    if report.review and not report.changes:
        total += " (nothing to undo)"
    if report.review:
        total += f", {counted(len(report.review), 'pair')} for `user-memory review`"
    return [*lines, f"{total}{' (dry run: nothing was changed)' * dry_run}"]
