"""The command that decides doubtful pairs and suggestions."""

import sys
from collections.abc import Mapping
from typing import Annotated

import typer

from user_memory.cli.invocation import Invocation
from user_memory.client import UserMemory
from user_memory.core.limits import require_id
from user_memory.core.records import Json
from user_memory.core.text import one_line
from user_memory.core.times import day
from user_memory.reports import ReviewPair, Suggestion

_CHOICES = "[y]es, [n]o, [e]dit {edit}, [s]kip, [b]ack, [q]uit"

Waiting = ReviewPair | Suggestion


def review_command(
    run: Invocation,
    accept: Annotated[
        list[str] | None, typer.Option("--accept", metavar="ID", help="Apply the proposal.")
    ] = None,
    reject: Annotated[
        list[str] | None, typer.Option("--reject", metavar="ID", help="Turn it down, for good.")
    ] = None,
) -> None:
    """Decide the doubtful pairs, and the suggestions of learning. On a terminal it asks.

    Example: user-memory review --accept 9c1e
    """
    memory = run.existing_memory()
    waiting = _waiting(memory)
    if accept or reject:
        ids = [each.id for each in waiting]
        given = dict.fromkeys(accept or (), True) | dict.fromkeys(reject or (), False)
        what = "pair or suggestion under review"
        _decide(run, memory, {require_id(start, ids, what): given[start] for start in given})
    elif sys.stdin.isatty() and sys.stdout.isatty() and not run.out.as_json:
        _ask(run, memory, waiting)
    else:
        headings = ("Id", "Older", "Newer", "Proposal", "Reason")
        run.out.table([_as_json(each) for each in waiting], headings, map(_row, waiting))


def _waiting(memory: UserMemory) -> list[Waiting]:
    return [*memory.reviews(), *memory.suggestions()]


def _as_json(waiting: Waiting) -> Json:
    """A suggestion gets a `proposal` too, by which a script can tell it from a pair."""
    return {"proposal": "add"} | waiting.to_dict()


def _row(waiting: Waiting) -> tuple[str, ...]:
    if isinstance(waiting, Suggestion):
        return waiting.id, "", f"{waiting.content} ({day(waiting.said_at)})", "add", "suggested"
    return waiting.id, *_sides(waiting), waiting.proposal, waiting.reason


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
        answer = str(typer.prompt(_question(item), default="s")).lower()[:1]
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


def _question(item: Waiting) -> str:
    """Print what is to be decided, and return the prompt for the answer."""
    if isinstance(item, Suggestion):
        print(one_line(f"said: {item.content} ({day(item.said_at)})"))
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
    place, change = answered.pop()
    if change and change == _last_change(memory):
        memory.undo(reopen=True)
    elif change:
        run.out.notice("That answer stands, since the memories have changed after it.")
    return place
