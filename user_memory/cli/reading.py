"""Commands that only read."""

import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer

from user_memory.cli.invocation import Invocation, json_object, lines_of, one_of
from user_memory.cli.output import counted
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Selection, last
from user_memory.core.records import Json
from user_memory.core.text import one_line
from user_memory.core.times import day
from user_memory.results import Result


class Part(StrEnum):
    MEMORIES = "memories"
    HISTORY = "history"
    ALL = "all"


Where = Annotated[
    list[str] | None,
    typer.Option("--where", "--filter", metavar="JSON|KEY=VALUE", help="Only what meets a filter."),
]
Tag = Annotated[list[str] | None, typer.Option("--tag", help="Only with this tag; repeatable.")]
Session = Annotated[str | None, typer.Option("--session", help="Only from this session.")]
Since = Annotated[str | None, typer.Option("--since", help="Only what was said from then on.")]
Until = Annotated[str | None, typer.Option("--until", help="Only what was said up to then.")]
AsOf = Annotated[str | None, typer.Option("--as-of", help="What was held true at that time.")]
In = Annotated[Part, typer.Option("--in", help="Where to look.", case_sensitive=False)]
Last = Annotated[
    int | None, typer.Option("--limit", min=0, max=10**9, help="Only the latest so many.")
]

_HEADINGS = ("Id", "Said", "Text", "Details")


def _row(record: Json) -> tuple[str, ...]:
    owners = [f"{part} {record[part]}" for part in ("project", "agent") if record[part]]
    if "role" in record:
        text = f"{record['name'] or record['role']}: {record['content']}"
        return (
            record["id"],
            day(record["timestamp"]),
            text,
            ", ".join([record["session_id"], *owners]),
        )
    details = [*record["tags"], *["pinned"] * record["pinned"], *owners]
    if record["expires_at"]:
        details.append(f"until {day(record['expires_at'])}")
    if record.get("outdated_by"):
        details.append(f"possibly outdated by {record['outdated_by'][:8]}")
    if record.get("reason"):
        why = "" if record["reason"] == record["status"] else f": {record['reason']}"
        details.append(f"{record['status']} {day(record['ended_at'])}{why}")
    # `restore` needs the archive id for an earlier version of a memory.
    shown_id = record["archive_id"] if record.get("successor") == record["id"] else record["id"]
    return shown_id, day(record["said_at"]), record["content"], ", ".join(details)


def _selection(tags: list[str] | None, where: list[str] | None, rest: Selection) -> Selection:
    return {**rest, "tags": ",".join(tags or ()), "where": json_object(where, "--where")}


def _print_records(run: Invocation, records: Iterable[Result]) -> None:
    described = [record.to_dict() for record in records]
    run.out.table(described, _HEADINGS, map(_row, described))


def query_command(
    run: Invocation,
    text: Annotated[str | None, typer.Argument(help="What to find; - reads one a line.")] = None,
    query: Annotated[str | None, typer.Option("--query", help="The same as TEXT.")] = None,
    limit: Annotated[int, typer.Option("--limit", min=1, help="At most so many hits.")] = 10,
    threshold: Annotated[
        float | None, typer.Option("--threshold", help="The least score, from 0 to 1.")
    ] = None,
    tag: Tag = None,
    session: Session = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    as_of: AsOf = None,
    within: In = Part.MEMORIES,
) -> None:
    """Search by meaning and by words, best first.

    Example: user-memory query "Where does she like to sit on a plane?"
    """
    questions = lines_of(one_of(text, query, "--query"))
    memory = run.existing_memory(memories_only=within is Part.MEMORIES)
    selection = _selection(
        tag, where, Selection(session=session, since=since, until=until, as_of=as_of)
    )
    run.name_services(searches=True, history=within is not Part.MEMORIES)
    for question in questions:
        with run.out.progress("Embedding") as progress:
            hits = memory.search(
                question,
                limit=limit,
                threshold=threshold,
                within=within.value,
                progress=progress,
                **selection,
            )
        results = [hit.to_dict() for hit in hits]
        rows = [(f"{result['score']:.2f}", *_row(result)) for result in results]
        if "-" in (text, query) and sys.stdout.isatty() and not run.out.as_json:
            print(f"\n{typer.style(one_line(question), bold=True)}")
        run.out.table({"query": question, "results": results}, ("Score", *_HEADINGS), rows)
        if not (results or run.out.as_json) and sys.stdout.isatty():
            run.out.notice("No match. `--threshold 0` shows the nearest anyway.")


def show_command(
    run: Invocation,
    query: Annotated[
        str | None, typer.Option("--query", help="Put what bears on this first.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option("--max-tokens", min=1, help="Default: MAX_CONTEXT_LENGTH.")
    ] = None,
    as_of: AsOf = None,
    within: In = Part.MEMORIES,
) -> None:
    """Print the context for a prompt, and nothing else.

    Example: user-memory show --query "book a flight" --max-tokens 500
    """
    run.name_services(searches=bool(query), history=bool(query) and within is not Part.MEMORIES)
    memory = run.existing_memory(memories_only=within is Part.MEMORIES)
    report = memory.context_report(query, max_tokens=max_tokens, within=within.value, as_of=as_of)
    if run.out.as_json:
        run.out.json(report.to_dict())
    elif report.context:
        print(report.context)
    if report.dropped:
        run.out.notice(f"Left out {counted(report.dropped, 'memory')} to stay within the budget.")


def list_command(
    run: Invocation,
    archived: Annotated[bool, typer.Option("--archived", help="List the archive.")] = False,
    suggested: Annotated[
        bool, typer.Option("--suggested", help="List what learning was not sure of.")
    ] = False,
    tag: Tag = None,
    session: Session = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    as_of: AsOf = None,
    limit: Last = None,
    within: In = Part.MEMORIES,
) -> None:
    """List memories or messages, oldest first.

    Example: user-memory list --tag travel --as-of 2026-03-01
    """
    if archived and (as_of or within is Part.HISTORY):
        raise InvalidInputError("--archived goes with neither --as-of nor --in history.")
    if suggested and (archived or as_of or within is not Part.MEMORIES):
        raise InvalidInputError("--suggested goes with none of --archived, --as-of and --in.")
    memory = run.existing_memory(memories_only=within is Part.MEMORIES)
    selection = _selection(
        tag, where, Selection(session=session, since=since, until=until, as_of=as_of)
    )
    records: list[Result] = []
    if suggested:
        records += memory.suggestions(**selection)[:limit]
    elif archived:
        records += memory.archived(limit=limit, **selection)
    elif within is not Part.HISTORY:
        records += memory.list(limit=limit, **selection)
    if within is not Part.MEMORIES:
        records += memory.messages(limit=limit, **selection)
    _print_records(run, last(records, limit))


def log_command(
    run: Invocation,
    memory_id: Annotated[
        str | None, typer.Option("--id", help="Show this fact's versions instead.")
    ] = None,
    limit: Last = None,
) -> None:
    """List the changes, oldest first, with their reasons.

    Example: user-memory log --id 3f2a
    """
    memory = run.existing_memory()
    if memory_id is not None:
        _print_records(run, last(memory.versions(memory.whole_id(memory_id)), limit))
        return
    changes = [change.to_dict() for change in memory.log(limit=limit)]
    run.out.table(changes, ("When", "Change", "What"), map(_change_row, changes))


def _change_row(change: Json) -> tuple[str, ...]:
    effects = [
        f"{effect['content'][:80]} ({effect['reason']})"
        if effect["reason"] != change["reason"]
        else effect["content"][:80]
        for effect in change["effects"]
    ]
    more = [f"and {len(effects) - 5} more"] if len(effects) > 5 else []
    action = f"{change['action']}{' (undone)' if change['undone_at'] else ''}"
    what = ": ".join(filter(None, (change["reason"], "; ".join(effects[:5] + more))))
    return change["at"][:16].replace("T", " "), action, what


def users_command(run: Invocation) -> None:
    """List the store's users.

    Example: user-memory users --json
    """
    found: list[Json] = []

    def count(user: str, _wait: bool) -> bool:
        entry: Json = {"user_id": user, "mode": None, "memories": None, "messages": None}
        found.append(entry)
        ledger = run.store.read(user)
        entry |= {"mode": ledger and ledger.mode, "memories": len(ledger.memories) if ledger else 0}
        entry["messages"] = sum(message.visible for message in run.store.messages(user))
        return True

    sound = run.for_each(run.client.users(), count)
    run.out.table(
        found, ("User", "Mode", "Memories", "Messages"), (list(u.values()) for u in found)
    )
    if not found:
        run.out.notice(f"There are no users in {run.store.location}.")
    if not sound:
        raise typer.Exit(1)


def sessions_command(run: Invocation) -> None:
    """List the user's sessions.

    Example: user-memory sessions --user alice
    """
    sessions = [session.to_dict() for session in run.existing_memory().sessions()]
    rows = [
        (s["session_id"], day(s["first"]), day(s["last"]), s["messages"], s["memories"])
        for s in sessions
    ]
    run.out.table(sessions, ("Session", "First", "Last", "Messages", "Memories"), rows)
