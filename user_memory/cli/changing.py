"""The commands that add and change memories, take changes back, and destroy data."""

import json
import logging
import os
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from user_memory.cli.invocation import (
    AsOf,
    DryRun,
    Invocation,
    Metadata,
    json_object,
    one_of,
    read_stdin,
    read_stdin_lines,
    refuse_blank,
    typed_ids,
)
from user_memory.cli.output import UUID, counted, listed
from user_memory.client import NO_SCOPE, UserMemory
from user_memory.core.errors import ConfigError, InvalidInputError, UserMemoryError
from user_memory.core.filters import Selection
from user_memory.core.limits import MAX_MEMORY_CHARS, unknown_id
from user_memory.core.records import CLI_SESSION, Json
from user_memory.core.text import escape_controls
from user_memory.core.times import DAY_SECONDS, instant
from user_memory.modes import Details
from user_memory.results import StoredMemory

if TYPE_CHECKING:
    from user_memory.reports import EraseReport

logger = logging.getLogger(__name__)

Id = Annotated[str, typer.Option("--id", help="A memory's id, or an unambiguous start of it.")]
Ids = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="ID", help="An id or its start; repeatable. - reads one a line."),
]
Content = Annotated[str | None, typer.Option("--content", help="The same as TEXT.")]
Tags = Annotated[str | None, typer.Option("--tags", help="Separated by commas.")]
At = Annotated[str | None, typer.Option("--at", metavar="TIME", help="When it was said.")]
Expires = Annotated[
    str | None, typer.Option("--expires", metavar="TIME", help="Its end: a date, 7d or 'never'.")
]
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
    typed = one_of(text, content, "--content")
    lines = read_stdin_lines() if typed == "-" else [typed]
    stored = run.memory(stores=True).add_many(lines, key=key, tags=tags, session=session, **details)
    expires_at = stored[0].expires_at
    if expires_at and instant(expires_at) <= time.time():
        logger.warning("That expiry has passed, so `show` and `query` leave it out.")
    if instant(stored[0].said_at) > time.time() + DAY_SECONDS:
        logger.warning("--at is in the future, so this counts as newer than all that you add.")
    for memory in stored:
        run.out.report(memory.to_dict(), memory.id)


def update_command(
    run: Invocation,
    selection: Selection,
    ids: Ids = None,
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
    dry_run: DryRun = False,
) -> None:
    """Change memories, by id or by filter. Omitted fields stay, and old versions are kept.

    Example: user-memory update --id 3f2a "Prefers aisle seats"
    """
    details = Details(at=at, expires=expires, confidence=confidence, pinned=pin)
    details["metadata"] = json_object(metadata, "--metadata")
    if all(given is None for given in (text, content, tags, session, key, *details.values())):
        raise InvalidInputError("Nothing to change. Give a new text or an option such as --tags.")
    typed = None if text is None and content is None else one_of(text, content, "--content")
    is_about_one = typed is not None or key is not None
    if is_about_one and (not ids or len(ids) > 1 or ids == ["-"]):
        raise InvalidInputError("A new text or key is for one memory. Name it with one --id.")
    typed = read_stdin(MAX_MEMORY_CHARS).strip() if typed == "-" else typed
    memory = run.existing_memory()
    chosen = _chosen_ids(memory, ids, selection)
    if dry_run:
        _report_change(run, "Would update", [_current(memory, each) for each in chosen])
        return
    if is_about_one:
        updated = [memory.update(chosen[0], typed, key=key, tags=tags, session=session, **details)]
    else:
        updated = memory.update_many(chosen, tags=tags, session=session, **details)
    if ids and len(updated) == 1:
        run.out.report(updated[0].to_dict(), updated[0].id)
    else:
        _report_change(run, "Updated", updated)


def move_command(
    run: Invocation,
    selection: Selection,
    ids: Ids = None,
    to_project: Annotated[
        str | None,
        typer.Option("--to-project", metavar="NAME", help="The new project, or none."),
    ] = None,
    to_agent: Annotated[
        str | None, typer.Option("--to-agent", metavar="NAME", help="The new agent, or none.")
    ] = None,
    as_of: AsOf = None,
    dry_run: DryRun = False,
) -> None:
    """Put memories into another project, or give them to another agent. They keep their past.

    Example: user-memory move --tag deploy --to-project billing
    """
    if to_project is None and to_agent is None:
        raise InvalidInputError("Say where to move them, with --to-project or --to-agent.")
    refuse_blank("--to-project", [to_project])
    memory = run.existing_memory()
    chosen = _chosen_ids(memory, ids, selection | {"as_of": as_of})
    if to_project is not None and to_project != NO_SCOPE:
        to_project = run.whole_project_name(to_project, run.user, stores=True)
    moved = memory.move(chosen, to_project=to_project, to_agent=to_agent, dry_run=dry_run)
    places = []
    for part, wanted in (("project", to_project), ("agent", to_agent)):
        if moved and wanted is not None:
            places.append(f"the {part} {moved[0][part]}" if moved[0][part] else f"no {part}")
    _report_change(run, "Would move" if dry_run else "Moved", moved, f" to {' and '.join(places)}")


def delete_command(
    run: Invocation,
    selection: Selection,
    ids: Ids = None,
    as_of: AsOf = None,
    dry_run: DryRun = False,
) -> None:
    """Move memories to the archive, by id or by filter. `restore` or `undo` brings them back.

    Example: user-memory delete --origin learned --since 7d --dry-run
    """
    memory = run.existing_memory()
    chosen = _chosen_ids(memory, ids, selection | {"as_of": as_of})
    deleted = memory.delete_many(chosen, dry_run=dry_run)
    _report_change(run, "Would archive" if dry_run else "Archived", deleted)
    if deleted and not (dry_run or run.out.as_json):
        run.out.report(None, "`undo` or `restore` takes this back.")


def restore_command(
    run: Invocation, selection: Selection, ids: Ids = None, dry_run: DryRun = False
) -> None:
    """Bring memories, or earlier versions of them, back from the archive.

    Example: user-memory restore --id 3f2a
    """
    memory = run.existing_memory()
    chosen = _chosen_ids(memory, ids, selection, archived=True)
    if not dry_run:
        _report_change(run, "Restored", memory.restore_many(chosen))
        return
    archive = memory.archived()
    by_id = {version.id: version for version in archive if memory.get(version.id) is None}
    by_id |= {str(version.archive_id): version for version in archive}
    for unknown in set(chosen) - by_id.keys():
        raise unknown_id(unknown, "archived memory")
    _report_change(run, "Would restore", [by_id[each] for each in chosen])


def _chosen_ids(
    memory: UserMemory, ids: list[str] | None, selection: Selection, *, archived: bool = False
) -> list[str]:
    """Return the whole ids that --id names, or those of the scope's own memories that match."""
    if bool(ids) == _has_filter(selection):
        raise InvalidInputError("Name the memories either with --id or with filters such as --tag.")
    if ids:
        return _whole_ids(memory, ids)
    matching = memory.archived(**selection) if archived else memory.list(**selection)
    # An archived version of a current memory has that memory's id, and must not stand for it.
    current = memory.engine.read().memories
    own = filter(memory.scope.owns, matching)
    return list(dict.fromkeys(each.id for each in own if (each.id in current) != archived))


def _has_filter(selection: Selection) -> bool:
    return any(value is not None for value in selection.values())


def _whole_ids(memory: UserMemory, ids: list[str]) -> list[str]:
    starts = typed_ids("--id", ids)
    # Completing an id looks at every memory, which thousands of whole ones must not cost.
    whole = (start if UUID.fullmatch(start) else memory.whole_id(start) for start in starts)
    return list(dict.fromkeys(whole))


def _current(memory: UserMemory, memory_id: str) -> StoredMemory:
    found = memory.get(memory_id)
    if found is None:
        raise unknown_id(memory_id)
    return found


def _report_change(
    run: Invocation, verb: str, memories: Sequence[StoredMemory], target: str = ""
) -> None:
    """Say what was done and to which memories. With --json, print each memory."""
    if not memories:
        run.out.notice("No memory matches, so nothing was changed.")
        return
    heading = f"{verb} {counted(len(memories), 'memory')}{target}:"
    lines = listed([_with_id(each.id, each.content) for each in memories])
    run.out.report_each((each.to_dict() for each in memories), heading, *lines)


def _with_id(memory_id: str, text: str) -> str:
    return f"{memory_id[:8] if UUID.fullmatch(memory_id) else memory_id}  {text}"


def undo_command(run: Invocation, dry_run: DryRun = False) -> None:
    """Take back the last change, whole. Run it again for the one before.

    Example: user-memory undo --dry-run
    """
    change = run.existing_memory().undo(dry_run=dry_run)
    if change is None:
        run.out.report({"undone": None, "dry_run": dry_run}, "There is nothing to undo.")
        return
    size = counted(len({*change.written, *change.retired}), "memory")
    verb, when = "Would undo" if dry_run else "Undid", change.at[:19].replace("T", " ")
    mark = ":" if change.effects else "."
    lines = [f"{verb} the {change.action} of {when} ({size}, {change.reason}){mark}"]
    effects = []
    for effect in change.effects:
        reason = "" if effect.reason == change.reason else f" ({effect.reason})"
        effects.append(_with_id(effect.id, f"{effect.content}{reason}"))
    lines += listed(effects)
    if set(change.written) - set(change.retired) and change.action != "review" and not dry_run:
        lines.append("What it wrote is in `list --archived`.")
    run.out.report({"undone": change.to_dict(), "dry_run": dry_run}, *lines)


def edit_command(run: Invocation, memory_id: Id) -> None:
    """Open a memory in $EDITOR, a card as JSON. The old version is kept.

    Example: user-memory edit --id 3f2a
    """
    memory = run.existing_memory()
    held = _current(memory, memory.whole_id(memory_id))
    fields = held.card if held.value is None else {"value": held.value}
    before = held.content if fields is None else json.dumps(fields, ensure_ascii=False, indent=2)
    after = _edited(before, "memory.txt" if fields is None else "memory.json")
    if after is None:
        run.out.report(held.to_dict(), "Nothing changed.")
        return
    try:
        updated = _save_edited(memory, held, after)
    except UserMemoryError:
        # The file is gone, and the typing must not go with it.
        lines = map(escape_controls, after.split("\n"))
        print("Your text, which was not saved:", *lines, sep="\n", file=sys.stderr)
        raise
    run.out.report(updated.to_dict(), updated.id)


def _edited(text: str, file_name: str) -> str | None:
    """Open the text in the user's editor. Return what was saved, unless it is the same or empty."""
    import subprocess
    import tempfile

    editor = (os.environ.get("EDITOR") or os.environ.get("VISUAL") or "").strip()
    if not editor:
        raise ConfigError("No editor is set. Set EDITOR, as in `export EDITOR=nano`.")
    # The file gets a folder of its own, so that the editor's swap and backup files go with it.
    with tempfile.TemporaryDirectory(prefix="user-memory-") as folder:
        path = Path(folder, file_name)
        path.touch(0o600)
        path.write_text(f"{text}\n", encoding="utf-8")
        before = _read_edited(path)
        try:
            command = [word.strip('"') for word in shlex.split(editor, posix=os.name != "nt")]
            status = subprocess.call([*command, path])
        except (OSError, ValueError) as error:
            raise ConfigError(f"Could not run {editor!r} ({error}). Check EDITOR.") from None
        if status:
            raise UserMemoryError(f"The editor ended with status {status}, so nothing changed.")
        after = _read_edited(path)
    return after if after and after != before else None


def _read_edited(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InvalidInputError("The text was not saved as UTF-8, so nothing changed.") from None


def _save_edited(memory: UserMemory, held: StoredMemory, text: str) -> StoredMemory:
    current = memory.get(held.id)
    if current is None or (current.version, current.content) != (held.version, held.content):
        raise UserMemoryError("The memory changed while the editor was open. Edit it again.")
    if held.card is None and held.value is None:
        return memory.update(held.id, text)
    try:
        fields: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The card is not valid JSON ({error}). Edit it again.") from None
    if not isinstance(fields, dict):
        raise InvalidInputError("The card must stay a JSON object. Edit it again.")
    if held.card is None:
        return memory.update(held.id, fields)
    # An update keeps the fields that it omits, and removes those that are null.
    return memory.update(held.id, {"card": dict.fromkeys(held.card) | fields})


def erase_command(
    run: Invocation,
    selection: Selection,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="ID", help="A memory or a message; repeatable. - reads one a line."
        ),
    ] = None,
    session: Annotated[
        str | None, typer.Option("--session", help="A session's memories and messages.")
    ] = None,
    containing: Annotated[
        str | None, typer.Option("--containing", help="All that has these whole words.")
    ] = None,
    inside_words: Annotated[
        bool, typer.Option("--inside-words", help="Let --containing match inside words too.")
    ] = False,
    archived: Annotated[
        bool, typer.Option("--archived", help="The archive: all of it, or what the filters match.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Everything about the user.")] = False,
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Destroy data for good, in every file and index. This cannot be undone.

    Example: user-memory erase --containing "old address" --dry-run
    """
    # With --all the user's file is not read here, since damage must not stand in the way.
    memory = run.memory() if everything else run.existing_memory()
    if everything and not run.is_known_user():
        run.say_nothing_is_stored()
    if _has_filter(selection):
        if containing is not None or inside_words or everything:
            raise InvalidInputError("Filters such as --tag go with neither --containing nor --all.")
        chosen = _chosen_ids(memory, ids, selection | {"session": session}, archived=archived)
        if not chosen:
            run.out.notice("No memory matches, so nothing was erased.")
            return
        selector: Json = {"id": chosen}
    else:
        selector = {"id": _whole_ids(memory, ids) if ids else None, "session": session}
        selector |= {"containing": containing, "archived": archived, "everything": everything}
        selector["inside_words"] = inside_words

    if not (dry_run or yes):
        rehearsal = memory.erase(**selector, dry_run=True)
        if not sys.stdin.isatty() or "-" in (ids or ()):
            raise InvalidInputError(
                f"This would destroy {_extent(rehearsal)} for good. Add --yes to go on."
            )
        for line in listed([_preview_line(match, containing) for match in rehearsal.matches]):
            run.out.notice(line)
        typer.confirm(f"Destroy {_extent(rehearsal)} for good?", abort=True, err=True)
    report = memory.erase(**selector, dry_run=dry_run)
    lines = [f"{'Would erase' if dry_run else 'Erased'} {_extent(report)}."]
    lines += listed([_preview_line(match, containing) for match in report.matches])
    if report.inside_words:
        lines.append(
            f"Left alone: {counted(report.inside_words, 'record')} with the text inside a word. "
            "--inside-words erases those too."
        )
    if report.struck:
        verb = "Would strike" if dry_run else "Struck"
        lines.append(f"{verb} the erased words from {counted(len(report.struck), 'message')}.")
    if staying := [each for each in report.source_messages if each not in report.struck]:
        lines.append(f"It came from these messages, which stay: {', '.join(staying)}")
    lines += [f"Removed {copy}, which held it too." for copy in report.copies]
    run.out.report(report.to_dict(), *lines)


def _preview_line(match: Json, containing: str | None) -> str:
    if containing is None:
        return str(match["text"])
    if match["part"] is None:
        return f"{match['text']} (it goes with a {match['kind']} that matches)"
    if match["part"] == "text" and match["passage"] not in match["text"]:
        return f"{match['passage']} (in the {match['kind']}'s text)"
    passage = "" if match["part"] == "text" else f": {match['passage']}"
    return f"{match['text']} (in the {match['kind']}'s {match['part']}{passage})"


def _extent(report: "EraseReport") -> str:
    memories = f"{counted(report.versions, 'version')} of {counted(len(report.memories), 'memory')}"
    states = f"{counted(len(report.states), 'saved state')}, " if report.states else ""
    return f"{memories}, {states}and {counted(report.messages, 'message')}"
