"""The commands that keep facts current, and that ask the user about the doubtful ones."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Annotated

import typer

from user_memory.cli.invocation import AllUsers, DryRun, Invocation, ModelName, typed_ids
from user_memory.cli.output import counted, shortened
from user_memory.client import UserMemory
from user_memory.core.errors import InvalidInputError
from user_memory.core.limits import require_id
from user_memory.core.records import Json
from user_memory.core.text import one_line
from user_memory.core.times import day
from user_memory.reports import ConsolidationReport, ReviewPair, Suggestion

_CHOICES = "[y]es, [n]o, [e]dit {edit}, [s]kip, [b]ack, [q]uit"

Waiting = ReviewPair | Suggestion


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
    from user_memory.consolidation.applying import is_consolidated
    from user_memory.consolidation.planning import Method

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
    """Return a line for each change of a consolidation, and one with the totals."""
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


def review_command(
    run: Invocation,
    accept: Annotated[
        list[str] | None,
        typer.Option("--accept", metavar="ID", help="Repeatable; - reads one a line."),
    ] = None,
    reject: Annotated[
        list[str] | None,
        typer.Option("--reject", metavar="ID", help="Turn it down for good; as --accept."),
    ] = None,
) -> None:
    """Decide the doubtful pairs, and the suggestions of learning. On a terminal it asks.

    Example: user-memory review --accept 9c1e
    """
    memory = run.existing_memory()
    waiting = _waiting(memory)
    if accept or reject:
        ids, what = [each.id for each in waiting], "pair or suggestion under review"
        accepted, rejected = (
            {require_id(start, ids, what): verdict for start in typed_ids(flag, starts or [])}
            for flag, starts, verdict in (("--accept", accept, True), ("--reject", reject, False))
        )
        for both in accepted.keys() & rejected.keys():
            raise InvalidInputError(f"{both} is both accepted and rejected. Choose one.")
        _decide(run, memory, accepted | rejected)
    elif sys.stdin.isatty() and sys.stdout.isatty() and not run.out.as_json:
        _ask(run, memory, waiting)
    else:
        headings = ("Id", "Older", "Newer", "Proposal", "Reason")
        run.out.table([_as_json(each) for each in waiting], headings, map(_row, waiting))


def _waiting(memory: UserMemory) -> list[Waiting]:
    return [*memory.reviews(), *memory.suggestions()]


def _as_json(waiting: Waiting) -> Json:
    """Return it as JSON. A suggestion's `proposal` is "add", which tells it from a pair."""
    return {"proposal": "add"} | waiting.to_dict()


def _row(waiting: Waiting) -> tuple[str, ...]:
    if isinstance(waiting, Suggestion):
        said = f"{waiting.content} ({day(waiting.said_at)})"
        return waiting.id, "", said, "add", _standing(waiting)
    return waiting.id, *_sides(waiting), waiting.proposal, waiting.reason


def _standing(suggestion: Suggestion) -> str:
    """Say how sure learning was of a suggestion, and where it would hold."""
    parts = ["suggested"]
    if suggestion.confidence is not None:
        parts.append(f"{suggestion.confidence:.0%} sure")
    if suggestion.project:
        parts.append(f"for the project {suggestion.project}")
    return ", ".join(parts)


def _sides(pair: ReviewPair) -> tuple[str, str]:
    return f"{pair.older} ({day(pair.older_said_at)})", f"{pair.newer} ({day(pair.newer_said_at)})"


def _decide(run: Invocation, memory: UserMemory, verdicts: Mapping[str, bool | str]) -> None:
    for decided in memory.decide(verdicts):
        if isinstance(decided, Suggestion):
            line = f"{'Remembered' if decided.accepted else 'Dropped'}: {decided.content}"
        else:
            applied = "Merged" if decided.proposal == "merge" else "Superseded"
            done = applied if decided.accepted else "Kept both"
            line = f"{done}: {decided.older} / {decided.newer}"
        run.out.report(_as_json(decided), line)


def _ask(run: Invocation, memory: UserMemory, waiting: list[Waiting]) -> None:
    """Ask about each in turn. An answer is stored at once, and going back undoes it."""
    answered: list[tuple[int, str | None]] = []  # a question's place, and the change that it made
    place = 0
    while place < len(waiting):
        item = waiting[place]
        if item.id not in {each.id for each in _waiting(memory)}:
            place += 1  # An earlier answer has retired one of its memories.
            continue
        print(typer.style(f"{place + 1} of {len(waiting)}", bold=True))
        answer = str(typer.prompt(_question(memory, item), default="s")).lower()[:1]
        if answer == "q":
            return
        if answer == "b":
            place = _go_back(run, memory, answered) if answered else place
        elif answer in ("y", "n", "e", "s"):
            before = _last_change(memory)
            if answer in ("y", "n"):
                _decide(run, memory, {item.id: answer == "y"})
            elif answer == "e" and not _rewrite(run, memory, item):
                continue
            after = _last_change(memory)
            answered.append((place, after if after != before else None))
            place += 1
        print()
    run.out.notice("Nothing more to review.")


def _question(memory: UserMemory, item: Waiting) -> str:
    """Print what is to be decided, and return the prompt for the answer."""
    if isinstance(item, Suggestion):
        for message in memory.why(item.id).messages:
            if message.id in item.sources and message.content != item.content:
                print(one_line(f"said: {shortened(message.content)}"))
        print(one_line(f"fact: {item.content} ({day(item.said_at)}, {_standing(item)})"))
        return f"Remember this? {_CHOICES.format(edit='it')}"
    for label, side in zip(("older", "newer"), _sides(item), strict=True):
        print(one_line(f"{label}: {side}"))
    question = "Merge them?" if item.proposal == "merge" else "Retire the older?"
    reason = f"{item.reason[:1].upper()}{item.reason[1:]}"
    return f"{reason}. {question} {_CHOICES.format(edit='the older')}"


def _rewrite(run: Invocation, memory: UserMemory, item: Waiting) -> bool:
    """Ask for new words, and tell whether there were any."""
    wanted = "What to remember" if isinstance(item, Suggestion) else "What still holds of the older"
    text = typer.prompt(f"{wanted} (nothing, to cancel)", "", show_default=False).strip()
    if text and isinstance(item, Suggestion):
        _decide(run, memory, {item.id: text})
    elif text and isinstance(item, ReviewPair):
        # It keeps its date, so that it cannot pass for the newer of the two.
        memory.update(item.older_id, text, at=item.older_said_at)
    return bool(text)


def _last_change(memory: UserMemory) -> str | None:
    standing = [change.id for change in memory.log() if not change.undone_at]
    return standing[-1] if standing else None


def _go_back(run: Invocation, memory: UserMemory, answered: list[tuple[int, str | None]]) -> int:
    """Undo the latest answer if nothing has changed since, and return its question's place."""
    place, change = answered.pop()
    if change and change == _last_change(memory):
        memory.undo(reopen=True)
    elif change:
        run.out.notice("That answer stands, since the memories have changed after it.")
    return place
