"""The commands that move data in, out and between stores."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from user_memory import history
from user_memory.cli.invocation import DryRun, Invocation
from user_memory.cli.output import counted, print_error
from user_memory.core.errors import InvalidInputError, NotFoundError, TransferError
from user_memory.export import EXPORTS
from user_memory.imports.files import File
from user_memory.imports.reading import FORMATS
from user_memory.reports import ImportReport, MergeReport
from user_memory.storage.files import disk_errors, write_whole
from user_memory.storage.json_store import JSONMemoryStore
from user_memory.storage.opening import open_store
from user_memory.sync.migration import is_backup, migrate_user
from user_memory.sync.other_copy import checked_place, users_at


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
    restore_erased: Annotated[
        bool, typer.Option("--restore-erased", help="Bring in even what was erased here.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Bring in memories and conversations from files and folders. Only what is new is added.

    Example: user-memory import chatgpt-export.zip ~/.claude/projects
    """
    if len(file) == 1 and is_backup(file[0]):
        if run.named_user or restore_erased or format or source_user or merge_users:
            raise InvalidInputError(
                "A backup of all users is restored whole. For one user, import their files in it."
            )
        users = run.client.import_all(file[0], dry_run=dry_run)
        done = f"{'Would restore' if dry_run else 'Restored'} {counted(len(users), 'user')}."
        run.out.report({"users": users, "dry_run": dry_run}, done)
        return
    sources: list[File] = [sys.stdin.buffer if name == "-" else name for name in file]
    # An untrusted setting must stop the import now, and not when its messages are being indexed.
    for variable in ("EMBEDDING_MODEL", "ENABLE_HISTORY_SEARCH"):
        run.settings.look_up(variable)
    with run.out.progress("Reading") as progress:
        report = run.memory(stores=True).import_file(
            sources if len(sources) > 1 else sources[0],
            format=format,
            source_user=source_user,
            merge_users=merge_users,
            restore_erased=restore_erased,
            dry_run=dry_run,
            progress=progress,
        )
    run.out.report(report.to_dict(), *_import_summary(report))
    for failure in report.failed or ():
        print_error(f"{failure['file']}: {failure['error']}")
    if report.messages_added and not dry_run:
        _index_messages(run)
        if sys.stderr.isatty():
            run.out.notice("To learn facts from the messages, run `process` for this user.")
    if report.failed:
        raise typer.Exit(1)


def _import_summary(report: ImportReport) -> Iterator[str]:
    verb = "Would add" if report.dry_run else "Added"
    memories = counted(report.memories_added, "memory")
    messages = counted(report.messages_added, "message")
    source = report.format or "empty file"
    if report.files is not None:
        source = ": ".join(filter(None, (counted(report.files, "file"), report.format)))
    yield f"{verb} {memories} and {messages} ({source})."
    if report.archived_added:
        yield f"To the archive: {report.archived_added:,}."
    if report.states_added:
        yield f"Saved states: {report.states_added:,}."
    for reason, count in report.skipped.items():
        yield f"Skipped {count:,}: {reason}."
    if report.files_passed_over:
        yield f"Passed over {counted(report.files_passed_over, 'file')} of other kinds."


def _index_messages(run: Invocation) -> None:
    watched = sys.stderr.isatty()  # A script is not kept waiting for vectors.
    run.name_services(searches=watched, history=True)
    try:
        with run.out.progress("Indexing (Ctrl-C leaves the rest for later)") as progress:
            history.build_indexes(
                run.client.user(run.user, mode=run.mode).engine, progress, vectors=watched
            )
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
    all_users: Annotated[
        bool, typer.Option("--all-users", help="Back up the whole store into a folder.")
    ] = False,
) -> None:
    """Write out the user's data. JSON holds all of it, and imports back.

    Example: user-memory export backup.json
    """
    if file is not None and output is not None:
        raise InvalidInputError("Name the file once: as an argument, or with --output.")
    path = Path(output or file or "-")
    if all_users:
        if str(path) == "-" or format or run.named_user or run.project or run.agent:
            raise InvalidInputError("--all-users takes a folder, and no user, scope or format.")
        users = run.client.export_all(path)
        done = f"Wrote {counted(len(users), 'user')} to {path}. `import` restores them."
        run.out.report({"folder": str(path), "users": users}, done)
        return
    by_ending = {".md": "markdown", ".csv": "csv"}.get(path.suffix.lower(), "json")
    text = run.existing_memory().export_pieces((format or by_ending).lower())
    pieces = (piece.encode(errors="replace") for piece in text)
    if str(path) == "-":
        sys.stdout.buffer.writelines(pieces)
        return
    if not run.is_known_user():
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
    target.users()  # An unreachable server gives one error here, and not one for each user.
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

    run.users(everyone=True)  # This raises if the store is missing.
    users = run.store.users()  # These include the one who holds the server's tokens.
    if run.named_user and run.user not in users:
        raise NotFoundError(
            f"Nothing is stored for {run.user} in {run.store.location}. See `users`."
        )
    raise typer.Exit(0 if run.for_each([run.user] if run.named_user else users, work) else 1)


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
        users = [run.user]  # A stranger's file must not slip in as a new user.
    # A refusal for one user must come before anything has changed for another.
    rehearsed = users if dry_run or len(users) > 1 else []
    reports = [run.memory(user).merge(place, dry_run=True) for user in rehearsed]
    with run.out.progress("Users") as advance:
        for done, user in enumerate(users):
            report = reports[done] if dry_run else run.memory(user).merge(place)
            conflicts = [f"  Lost to a later edit: {each['content']}" for each in report.conflicts]
            run.out.report(report.to_dict(), f"{user}: {merge_summary(report)}", *conflicts)
            advance(done + 1, len(users))


def merge_summary(report: MergeReport) -> str:
    """Say what a merge did or would do, in one sentence."""
    counts = [
        ("add", "added", report.added, "memory"),
        ("update", "updated", report.updated, "memory"),
        ("archive", "archived", report.archived, "memory"),
        ("erase", "erased", report.erased, "memory"),
        ("add", "added", report.messages_added, "message"),
        ("erase", "erased", report.messages_erased, "message"),
        ("take", "took", report.states, "saved state"),
    ]
    parts = [
        f"{f'would {verb}' if report.dry_run else past} {counted(number, noun)}"
        for verb, past, number, noun in counts
        if number
    ]
    return f"{', '.join(parts) or 'nothing new'}."
