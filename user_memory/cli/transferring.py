"""Commands that move data in, out and between stores."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from user_memory import history
from user_memory.cli.invocation import DryRun, Invocation
from user_memory.cli.output import counted, print_error
from user_memory.core.errors import InvalidInputError, NotFoundError, TransferError
from user_memory.core.records import Json
from user_memory.export import EXPORTS
from user_memory.imports.folders import File
from user_memory.imports.reading import FORMATS
from user_memory.storage.files import disk_errors, write_whole
from user_memory.storage.json_store import JSONMemoryStore
from user_memory.storage.opening import open_store
from user_memory.sync.migration import migrate_user


def import_command(
    run: Invocation,
    file: Annotated[list[str], typer.Argument(help="Files and folders; - reads stdin.")],
    format: Annotated[
        str | None, typer.Option("--format", help=f"If not by content: {', '.join(FORMATS)}.")
    ] = None,
    source_user: Annotated[
        str | None, typer.Option("--source-user", help="Of a dump's several users, take this one.")
    ] = None,
    merge_users: Annotated[
        bool, typer.Option("--merge-users", help="Put all of a dump's users into this one.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Bring in memories and conversations from files and folders. Only what is new is added.

    Example: user-memory import chatgpt-export.zip ~/.claude/projects
    """
    sources: list[File] = [sys.stdin.buffer if name == "-" else name for name in file]
    with run.out.progress("Reading") as progress:
        imported = run.memory().import_file(
            sources if len(sources) > 1 else sources[0],
            format=format,
            source_user=source_user,
            merge_users=merge_users,
            dry_run=dry_run,
            progress=progress,
        )
    report = imported.to_dict()
    run.out.report(report, *_import_summary(report))
    failed = report.get("failed", [])
    for failure in failed:
        print_error(f"{failure['file']}: {failure['error']}")
    if report["messages_added"] and not dry_run:
        _index_messages(run)
        if sys.stderr.isatty():
            run.out.notice("To learn facts from the messages, run `process` for this user.")
    if failed:
        raise typer.Exit(1)


def _import_summary(report: Json) -> Iterator[str]:
    verb = "Would add" if report["dry_run"] else "Added"
    memories = counted(report["memories_added"], "memory")
    messages = counted(report["messages_added"], "message")
    source = report["format"] or "empty file"
    if "files" in report:
        source = ": ".join(filter(None, (counted(report["files"], "file"), report["format"])))
    yield f"{verb} {memories} and {messages} ({source})."
    if report["archived_added"]:
        yield f"To the archive: {report['archived_added']:,}."
    if report.get("states_added"):
        yield f"Saved states: {report['states_added']:,}."
    for reason, count in report["skipped"].items():
        yield f"Skipped {count:,}: {reason}."
    if report.get("files_passed_over"):
        yield f"Passed over {counted(report['files_passed_over'], 'file')} of other kinds."


def _index_messages(run: Invocation) -> None:
    watched = sys.stderr.isatty()  # a script is not kept waiting for vectors
    run.name_services(searches=watched, history=True)
    try:
        with run.out.progress("Indexing (Ctrl-C leaves the rest for later)") as progress:
            history.build_indexes(run.memory().engine, progress, vectors=watched)
    except KeyboardInterrupt:
        run.out.notice("The import is complete. `doctor --repair` builds the rest of the index.")


def export_command(
    run: Invocation,
    file: Annotated[str | None, typer.Argument(help="Where to write; default: stdout.")] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", help="The same as FILE.")] = None,
    format: Annotated[
        str | None,
        typer.Option("--format", help=f"If not by the file's ending: {', '.join(EXPORTS)}."),
    ] = None,
) -> None:
    """Write out the user's data. JSON holds all of it, and imports back.

    Example: user-memory export backup.json
    """
    path = Path(output or file or "-")
    by_ending = {".md": "markdown", ".csv": "csv"}.get(path.suffix.lower(), "json")
    text = run.existing_memory().export_pieces((format or by_ending).lower())
    pieces = (piece.encode(errors="replace") for piece in text)
    if str(path) == "-":
        sys.stdout.buffer.writelines(pieces)
        return
    if run.user not in run.store.users():
        raise TransferError(f"{path} was not written, as there is nothing to export. Check --user.")
    if isinstance(run.store, JSONMemoryStore) and run.store.owns(path):
        raise InvalidInputError(f"{path} would be one of the store's own files. Choose another.")
    with disk_errors("write", path):
        write_whole(path, pieces)
    run.out.report({"file": str(path)}, f"Wrote {path}.")


def migrate_command(
    run: Invocation,
    to: Annotated[str, typer.Option("--to", metavar="DSN|DIR", help="The store to copy into.")],
) -> None:
    """Copy every user, or the one named, to PostgreSQL or to a folder, and check the copy.

    Example: user-memory migrate --to postgresql://memory@db.example/memory
    """
    target = open_store(to or run.store, run.settings)
    target.users()  # one error for an unreachable server, not one a user
    if target is run.store or (
        isinstance(target, JSONMemoryStore) and target.location == run.store.location
    ):
        raise InvalidInputError("--to must name a store other than the one in use.")

    def work(user: str, _wait: bool) -> bool:
        report = migrate_user(user, run.store, target)
        size = f"{counted(report['memories'], 'memory')}, {counted(report['messages'], 'message')}"
        run.out.report(
            report, f"{user}: {size}, {'copied' if report['changed'] else 'up to date'}."
        )
        return True

    run.users(everyone=True)  # a missing store is an error
    users = run.store.users()  # with the keeper of the server's tokens
    if run.named_user and run.user not in users:
        raise NotFoundError(
            f"Nothing is stored for {run.user} in {run.store.location}. See `users`."
        )
    raise typer.Exit(0 if run.for_each([run.user] if run.named_user else users, work) else 1)
