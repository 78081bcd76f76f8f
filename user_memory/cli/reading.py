"""The commands that only read."""

import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from user_memory.cli.invocation import AsOf, Invocation, arriving_lines, one_of
from user_memory.cli.output import Branch, counted, print_tree, shortened
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Selection, last
from user_memory.core.limits import MAX_QUERY_CHARS
from user_memory.core.records import Json
from user_memory.core.text import one_line
from user_memory.core.times import day, instant
from user_memory.results import MemoryVersion, StoredMemory, StoredMessage

if TYPE_CHECKING:
    from user_memory.reports import LogEntry, Person, Relation


class Part(StrEnum):
    """The choices of --in."""

    MEMORIES = "memories"
    HISTORY = "history"
    ALL = "all"


class Sort(StrEnum):
    """The choices of --sort."""

    DATE = "date"
    CONFIDENCE = "confidence"


class Format(StrEnum):
    """The choices of `people --format`."""

    TEXT = "text"
    MERMAID = "mermaid"


In = Annotated[Part, typer.Option("--in", help="Where to look.", case_sensitive=False)]
Last = Annotated[
    int | None, typer.Option("--limit", min=0, max=10**9, help="Only the last so many.")
]
Offset = Annotated[
    int, typer.Option("--offset", min=0, max=10**9, help="First leave off the last so many.")
]
Record = StoredMemory | StoredMessage

_HEADINGS = ("Id", "Said", "Text", "Details")
_USER = "user"  # Relations name the user so.
_DEEPEST_BRANCH = 6
_EFFECTS_SHOWN = 5


def _row(record: Record) -> tuple[str, ...]:
    """Return the cells that go under `_HEADINGS`."""
    if isinstance(record, StoredMessage):
        text = f"{record.name or record.role}: {record.content}"
        details = [record.session_id, *_owners(record)]
        return record.id, day(record.timestamp), text, ", ".join(details)
    shown_id, details = record.id, [*record.tags, *["pinned"] * record.pinned, *_owners(record)]
    if "speaker" in record.metadata:
        details.append(f"said by {record.metadata['speaker']}")
    if record.origin != "added":
        details.append(record.origin)
    if record.confidence is not None:
        details.append(f"{record.confidence:.0%} sure")
    if record.expires_at:
        details.append(f"until {day(record.expires_at)}")
    if record.outdated_by:
        details.append(f"possibly outdated by {record.outdated_by[:8]}")
    if isinstance(record, MemoryVersion) and record.ended_at:
        details.append(_ending(record))
        if record.successor == record.id:  # `restore` needs this id for an earlier version.
            shown_id = str(record.archive_id)
    return shown_id, day(record.said_at), record.content, ", ".join(details)


def _owners(record: Record) -> list[str]:
    return [f"{part} {record[part]}" for part in ("project", "agent") if record[part]]


def _ending(version: MemoryVersion) -> str:
    if version.ended_at is None:
        return version.status
    reason = "" if version.reason == version.status else f": {version.reason}"
    return f"{version.status} {day(version.ended_at)}{reason}"


def _print_records(run: Invocation, records: Sequence[Record]) -> None:
    described = [record.to_dict() for record in records] if run.out.as_json else None
    run.out.table(described, _HEADINGS, map(_row, records))


def query_command(
    run: Invocation,
    selection: Selection,
    text: Annotated[str | None, typer.Argument(help="What to find; - reads one a line.")] = None,
    query: Annotated[str | None, typer.Option("--query", help="The same as TEXT.")] = None,
    limit: Annotated[int, typer.Option("--limit", min=1, help="At most so many hits.")] = 10,
    threshold: Annotated[
        float | None, typer.Option("--threshold", help="The least score, from 0 to 1.")
    ] = None,
    as_of: AsOf = None,
    within: In = Part.MEMORIES,
) -> None:
    """Search by meaning and by words, best first.

    Example: user-memory query "Where does she like to sit on a plane?"
    """
    typed = one_of(text, query, "--query")
    questions = arriving_lines(MAX_QUERY_CHARS) if typed == "-" else [typed]
    memory = run.existing_memory(memories_only=within is Part.MEMORIES)
    selection["as_of"] = as_of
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
        rows = [(f"{hit.score:.2f}", *_row(hit)) for hit in hits]
        if typed == "-" and sys.stdout.isatty() and not run.out.as_json:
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
    selection: Selection,
    archived: Annotated[bool, typer.Option("--archived", help="List the archive.")] = False,
    suggested: Annotated[
        bool, typer.Option("--suggested", help="List what learning was not sure of.")
    ] = False,
    sort: Annotated[
        Sort | None, typer.Option("--sort", help="By confidence, the least sure come last.")
    ] = None,
    limit: Last = None,
    offset: Offset = 0,
    within: In = Part.MEMORIES,
    as_of: AsOf = None,
) -> None:
    """List memories or messages, oldest first.

    Example: user-memory list --origin learned --sort confidence --limit 30
    """
    if archived and (as_of or within is Part.HISTORY):
        raise InvalidInputError("--archived goes with neither --as-of nor --in history.")
    if suggested and (archived or as_of or within is not Part.MEMORIES):
        raise InvalidInputError("--suggested goes with none of --archived, --as-of and --in.")
    if sort is Sort.CONFIDENCE and within is not Part.MEMORIES:
        raise InvalidInputError("Messages have no confidence to sort by. Leave out --in.")
    memory = run.existing_memory(memories_only=within is Part.MEMORIES and not suggested)
    selection["as_of"] = as_of
    needed = None if limit is None else min(limit + offset, 10**9)
    records: list[Record] = []
    if suggested:
        # The likeliest suggestions come first, so those are the ones that --limit keeps.
        records += memory.suggestions(**selection)[offset:needed]
        offset = 0
    elif archived:
        records += memory.archived(limit=None if sort else needed, **selection)
    elif within is not Part.HISTORY:
        records += memory.list(limit=needed, order=(sort or Sort.DATE).value, **selection)
    if within is not Part.MEMORIES:
        records += memory.messages(limit=needed, **selection)
    if sort is Sort.CONFIDENCE:
        records.sort(
            key=lambda record: -1 if record["confidence"] is None else -record["confidence"]
        )
    elif sort or (within is Part.ALL and not archived):
        records.sort(key=_said)
    _print_records(run, last(records, limit, offset))
    if suggested and sys.stdout.isatty() and not run.out.as_json:
        run.out.notice("`review` decides these." if records else "Nothing is suggested.")


def _said(record: Record) -> float:
    return instant(record.timestamp if isinstance(record, StoredMessage) else record.said_at)


def why_command(
    run: Invocation,
    memory_id: Annotated[str, typer.Option("--id", help="A memory or a suggestion.")],
) -> None:
    """Tell how a memory came to be: who wrote it, how surely, and from which messages.

    Example: user-memory why --id 3f2a
    """
    memory = run.existing_memory()
    explanation = memory.why(memory.whole_id(memory_id))
    latest = explanation.memory
    lines = [latest.content, "", f"Id:      {latest.id}", f"Origin:  {_authorship(latest)}"]
    lines.append(f"Said:    {day(latest.said_at)}, in the session {latest.session_id}")
    lines.append(
        f"Holds:   {', '.join(f'for the {each}' for each in _owners(latest)) or 'everywhere'}"
    )
    lines.append(f"Status:  {_ending(latest)}{', pinned' * latest.pinned}")
    if latest.tags:
        lines.append(f"Tags:    {', '.join(latest.tags)}")
    if explanation.messages:
        lines += ["", "It came from the messages marked >:"]
    elif latest.origin == "learned":
        lines += ["", "The messages that it came from are not in the history."]
    for message in explanation.messages:
        mark = ">" if message.id in latest.sources else " "
        said = f"{message.name or message.role}: {shortened(message.content)}"
        lines.append(f"  {mark} {day(message.timestamp)}  {said}")
    if len(explanation.versions) > 1:
        lines += ["", "Versions:"]
        for version in explanation.versions:
            about = ", ".join([*_owners(version), _ending(version)])
            lines.append(f"    {day(version.said_at)}  {shortened(version.content)} ({about})")
    run.out.answer(explanation.to_dict(), *lines)


def _authorship(memory: StoredMemory) -> str:
    how = "added directly" if memory.origin == "added" else str(memory.origin)
    if memory.learned_by:
        how += " offline" if memory.learned_by == "offline" else f" by {memory.learned_by}"
    return how if memory.confidence is None else f"{how}, {memory.confidence:.0%} sure"


def log_command(
    run: Invocation,
    memory_id: Annotated[
        str | None, typer.Option("--id", help="Show this fact's versions instead.")
    ] = None,
    limit: Last = None,
    offset: Offset = 0,
) -> None:
    """List the changes, oldest first, with their reasons.

    Example: user-memory log --id 3f2a
    """
    memory = run.existing_memory()
    if memory_id is not None:
        _print_records(run, last(memory.versions(memory.whole_id(memory_id)), limit, offset))
        return
    changes = memory.log(limit=limit, offset=offset)
    described = [change.to_dict() for change in changes]
    run.out.table(described, ("When", "Change", "What"), map(_change_row, changes))


def _change_row(change: "LogEntry") -> tuple[str, ...]:
    effects = []
    for effect in change.effects[:_EFFECTS_SHOWN]:
        reason = "" if effect.reason == change.reason else f" ({effect.reason})"
        effects.append(f"{shortened(effect.content, 80)}{reason}")
    if left_out := len(change.effects) - len(effects):
        effects.append(f"and {left_out} more")
    action = f"{change.action}{' (undone)' if change.undone_at else ''}"
    what = ": ".join(filter(None, (change.reason, "; ".join(effects))))
    return change.at[:16].replace("T", " "), action, what


def tags_command(run: Invocation) -> None:
    """List the tags of the current memories, the most used first.

    Example: user-memory tags
    """
    counts = run.existing_memory().tags()
    described = [{"tag": tag, "count": count} for tag, count in counts.items()]
    run.out.table(described, ("Tag", "Memories"), counts.items())


def projects_command(run: Invocation) -> None:
    """List the user's projects, each with its number of current memories.

    Example: user-memory projects
    """
    counts = run.existing_memory().projects()
    described = [{"project": project, "count": count} for project, count in counts.items()]
    run.out.table(described, ("Project", "Memories"), counts.items())


def sessions_command(run: Invocation) -> None:
    """List the user's sessions.

    Example: user-memory sessions --user alice
    """
    sessions = run.existing_memory().sessions()
    rows = [(s.session_id, day(s.first), day(s.last), s.messages, s.memories) for s in sessions]
    described = [session.to_dict() for session in sessions]
    run.out.table(described, ("Session", "First", "Last", "Messages", "Memories"), rows)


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


def about_command(
    run: Invocation,
    name: Annotated[str, typer.Argument(help='A name, or a role such as "my sister".')],
) -> None:
    """Show all that is known of a person or thing.

    Example: user-memory about "my sister"
    """
    from user_memory.recall.context import DOUBT

    found = run.existing_memory(memories_only=True).about(name)
    if run.out.as_json:
        run.out.json(found.to_dict())
        return
    if not found.memories:
        run.out.notice(f"No memory speaks of {name}. `people` lists those that are known.")
        return
    lines = [_sentence(relation) for relation in found.relations]
    for memory in found.memories:
        doubt = DOUBT if memory.outdated_by else ""
        lines.append(f"{day(memory.said_at)}  {memory.content}{doubt}")
    print_tree(Branch(_title(found), [Branch(line) for line in lines]))
    if found.others:
        run.out.notice(f"It may also mean {', '.join(found.others)}.")


def people_command(
    run: Invocation,
    layout: Annotated[
        Format, typer.Option("--format", help="mermaid draws a graph.", case_sensitive=False)
    ] = Format.TEXT,
) -> None:
    """List the people and things that the memories name, with their relations.

    Example: user-memory people --format mermaid
    """
    everyone = run.existing_memory(memories_only=True).people()
    if layout is Format.MERMAID and not run.out.as_json:
        print("\n".join(_mermaid(everyone)))
    elif everyone and sys.stdout.isatty() and not run.out.as_json:
        print_tree(Branch(run.user, _family_tree(everyone)))
    else:
        rows = [(_title(person), "; ".join(_own_relations(person))) for person in everyone]
        run.out.table([person.to_dict() for person in everyone], ("Name", "Relations"), rows)
        if not (everyone or run.out.as_json) and sys.stdout.isatty():
            run.out.notice('Nobody is known yet. Add a memory such as "My sister is Maya".')


def _title(person: "Person") -> str:
    return f"{person.name} ({', '.join(person.aliases)})" if person.aliases else person.name


def _sentence(relation: "Relation") -> str:
    return f"{relation.subject}: {relation.relation} {relation.object}"


def _own_relations(person: "Person") -> list[str]:
    own = (relation for relation in person.relations if relation.subject == person.name)
    return [f"{relation.relation} {relation.object}" for relation in own]


def _family_tree(everyone: list["Person"]) -> list[Branch]:
    """Place each person once: under the user, or else under the person to whom they are related."""
    related: dict[str, list[Person]] = {}
    for person in everyone:
        for relation in person.relations:
            related.setdefault(relation.object, []).append(person)
    placed: set[str] = set()

    def branches(candidates: list["Person"], parent: str, depth: int) -> list[Branch]:
        children = list({p.name: p for p in candidates if p.name not in placed}.values())
        placed.update(person.name for person in children)
        found = []
        for person in children:
            said = (each.removesuffix(f" of {parent}") for each in _own_relations(person))
            label = f"{_title(person)}: {', '.join(said)}".removesuffix(": ")
            below = related.get(person.name, []) if depth < _DEEPEST_BRANCH else []
            found.append(Branch(label, branches(below, person.name, depth + 1)))
        return found

    return branches(related.get(_USER, []), _USER, 1) + branches(everyone, _USER, 1)


def _mermaid(everyone: list["Person"]) -> list[str]:
    def quoted(text: str) -> str:
        return re.sub(r"[^\w .,'-]", lambda mark: f"#{ord(mark[0])};", one_line(text))

    relations = (relation for person in everyone for relation in person.relations)
    edges = list(dict.fromkeys((each.subject, each.relation, each.object) for each in relations))
    names = [person.name for person in everyone] + [name for edge in edges for name in edge[::2]]
    nodes = {name: f"n{number}" for number, name in enumerate(dict.fromkeys(names))}
    lines = [f'  {node}["{quoted(name)}"]' for name, node in nodes.items()]
    lines += [f'  {nodes[a]} -->|"{quoted(relation)}"| {nodes[b]}' for a, relation, b in edges]
    return ["graph LR", *lines]
