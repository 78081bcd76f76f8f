"""The commands that record conversations and learn from them."""

import itertools
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from user_memory.cli.invocation import (
    AllUsers,
    DryRun,
    Invocation,
    Metadata,
    ModelName,
    Provider,
    arriving_lines,
    json_object,
    one_of,
    read_stdin,
)
from user_memory.cli.output import counted, print_error
from user_memory.core.errors import InvalidInputError, StorageError, TransferError, UserMemoryError
from user_memory.core.limits import MAX_MESSAGE_CHARS
from user_memory.core.records import CLI_SESSION
from user_memory.core.text import escape_controls
from user_memory.core.times import instant, parse_time

if TYPE_CHECKING:
    from user_memory.conversation import Conversation
    from user_memory.models.chat_model import ChatModel
    from user_memory.reports import LearnReport, Retirement

_RETENTION_EVERY_SECONDS = 3600  # Applying it reads a user's whole history.


def record_command(
    run: Invocation,
    text: Annotated[str | None, typer.Argument(help="The message; - reads it.")] = None,
    content: Annotated[str | None, typer.Option("--content", help="The same as TEXT.")] = None,
    role: Annotated[str, typer.Option("--role", help="user, assistant, system or tool.")] = "user",
    session: Annotated[str, typer.Option("--session", help="Its conversation.")] = CLI_SESSION,
    name: Annotated[str | None, typer.Option("--name", help="Who said it.")] = None,
    at: Annotated[str | None, typer.Option("--at", help="When it was said.")] = None,
    message_id: Annotated[
        str | None, typer.Option("--id", help="Your id for it. The same again stores nothing.")
    ] = None,
    metadata: Metadata = None,
) -> None:
    """Append a message to the history and print its id.

    Example: user-memory record --role user --content "I moved to Bristol" --session june
    """
    said = one_of(text, content, "--content")
    said = read_stdin(MAX_MESSAGE_CHARS) if said == "-" else said
    run.name_services(searches=False, history=True)
    fields = json_object(metadata, "--metadata")
    message = run.memory(stores=True).record(
        said, role=role, session=session, id=message_id, name=name, at=at, metadata=fields
    )
    run.out.report(message.to_dict(), message.id)


def _announce(run: Invocation, model: "ChatModel | None") -> None:
    if model:
        run.out.notice(f"Sending the conversation to {model}.")
        run.name_services(searches=True, history=False)


@contextmanager
def _counting_failures(run: Invocation, model: "ChatModel | None") -> Iterator[None]:
    """Report the tokens that were used if the block fails, since they are paid for all the same."""
    try:
        yield
    except UserMemoryError:
        if model and model.usage["total_tokens"]:
            _report_tokens(run, model)
        raise


def _report_tokens(run: Invocation, model: "ChatModel") -> None:
    run.out.notice(f"Used {model.usage['total_tokens']:,} tokens.")


def _change_line(change: "Retirement") -> str:
    line = f"{change.action}: {change.content}"
    if change.kept is None:
        return f"{line} ({change.reason})"
    return line if change.kept == change.content else f"{line} -> {change.kept}"


def _report(
    run: Invocation, report: "LearnReport", dry_run: bool, erased: int | None = None
) -> None:
    """Print a line for each thing that learning did, and one with the totals."""
    lines = [f"{operation.action}: {operation.content}" for operation in report.operations]
    lines += map(_change_line, report.changes)
    lines += [f"suggest: {suggestion.content}" for suggestion in report.suggested]
    totals = [f"{counted(report.analyzed_turns, 'turn')} read"]
    totals += [f"{count} {action}" for action, count in report.summary.items()]
    if report.suggested:
        totals.append(f"{len(report.suggested):,} suggested{'' if dry_run else ' (see `review`)'}")
    if report.unread:
        totals.append(f"{counted(report.unread, 'message')} not understood")
    if report.usage:
        totals.append(f"{report.usage['total_tokens']:,} tokens")
    if report.set_aside:
        totals.append(f"{len(report.set_aside)} set aside (see --retry-set-aside)")
    if erased:
        totals.append(f"{counted(erased, 'old message')} erased")
    described = report.to_dict() | ({} if erased is None else {"messages_erased": erased})
    remark = " (dry run: nothing was changed)" if dry_run else ""
    run.out.report(described, *lines, f"{report.user_id}: {', '.join(totals)}{remark}")


def extract_command(
    run: Invocation,
    text: Annotated[str | None, typer.Argument(help="The same as --conversation.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", help="A file, the text itself, or - for stdin.")
    ] = None,
    provider: Provider = None,
    model: ModelName = None,
    dry_run: DryRun = False,
) -> None:
    """Turn one conversation into memories. With no provider set it works offline.

    Example: user-memory extract --conversation "User: I'm allergic to peanuts." --dry-run
    """
    given = one_of(text, conversation, "--conversation")
    if given == "-":
        given = read_stdin(MAX_MESSAGE_CHARS)
    elif os.path.isdir(given):  # noqa: PTH112 (`Path` raises for a long text)
        raise TransferError(f"{given} is a folder. Name one conversation's file.")
    elif os.path.exists(given):  # noqa: PTH110
        with Path(given).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            given = file.read(MAX_MESSAGE_CHARS + 1)
    elif re.fullmatch(r"\S+\.(?:jsonl?|txt|md|log)", given):
        raise TransferError(f"There is no file {given}. Check the path.")
    _announce(run, run.choose_model(provider, model))
    with _counting_failures(run, run.model):
        _report(run, run.memory(stores=True).extract(given, dry_run=dry_run), dry_run)


def process_command(
    run: Invocation,
    all_users: AllUsers = False,
    watch: Annotated[bool, typer.Option("--watch", help="Go on until interrupted.")] = False,
    interval: Annotated[
        float, typer.Option("--interval", min=0.01, help="Seconds between looks, with --watch.")
    ] = 1.0,
    again: Annotated[
        bool,
        typer.Option("--again", help="Read the whole history anew, and archive what was junk."),
    ] = False,
    dry_run: DryRun = False,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Pass over a batch that fails.")
    ] = False,
    retry_set_aside: Annotated[
        bool, typer.Option("--retry-set-aside", help="Take up what was set aside.")
    ] = False,
    provider: Provider = None,
    model: ModelName = None,
) -> None:
    """Learn from the history that is not processed yet. With no provider set it works offline.

    With HISTORY_RETENTION set, it then erases the messages that are older.

    Example: user-memory process --all-users --quiet
    """
    from user_memory.learning.backlog import next_pause

    if watch and (again or dry_run):
        raise InvalidInputError("--watch goes with neither --again nor --dry-run. Run those alone.")
    _announce(run, run.choose_model(provider, model))
    retention = None if dry_run else run.settings.history_retention
    if retention:  # An untrusted setting must stop it now, and not while the indexes are cleaned.
        run.settings.look_up("EMBEDDING_MODEL")
    retention_due: dict[str, float] = {}
    stop = threading.Event()

    def apply_retention(user: str) -> int | None:
        if retention is None or time.time() < retention_due.get(user, 0):
            return None
        from user_memory.erasure.erasing import erase_old_messages

        retention_due[user] = time.time() + _RETENTION_EVERY_SECONDS
        engine = run.client.user(user, mode=run.mode).engine
        return erase_old_messages(engine, instant(parse_time(retention)))

    def work(user: str, wait: bool) -> bool:
        if stop.is_set():
            return True
        with _counting_failures(run, run.model), run.out.progress("Reading") as progress:
            report = run.memory(user).learn(
                again=again,
                dry_run=dry_run,
                wait=wait and not watch,
                set_aside=set_aside,
                retry_set_aside=retry_set_aside,
                stop=stop,
                progress=None if all_users else progress,
            )
        erased = None if report.busy else apply_retention(user)
        has_news = report.analyzed_turns or report.operations or erased
        if has_news or (not watch and (report.set_aside or not all_users)):
            _report(run, report, dry_run, erased)
        if again and report.summary["deleted"] and not run.out.as_json:
            keep = "Pin any that should stay" if dry_run else "One `undo` takes it all back"
            run.out.notice(f'"delete" archives what would not be learned now. {keep}.')
        return watch or not report.busy

    if not watch:
        if not all_users:
            run.existing_memory()
        raise typer.Exit(0 if run.for_each(run.users(all_users), work) else 1)

    def finish(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal does not wait for the batch.
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    users, pause = run.users(all_users), interval
    while not stop.is_set():
        pause = interval if run.for_each(users, work) else next_pause(pause)
        stop.wait(pause)
        try:
            users = run.users(all_users)
        except StorageError as error:  # A database that is restarting must not end the watch.
            print_error(error)


def chat_command(
    run: Invocation,
    provider: Provider = None,
    model: ModelName = None,
    conversation_interval: Annotated[
        int, typer.Option("--conversation-interval", min=1, help="Learn after so many turns.")
    ] = 1,
) -> None:
    """Talk to a model that remembers. /reset starts a new session; /quit or Ctrl-D ends.

    Example: user-memory chat --provider ollama --model llama3.2
    """
    chat_model = run.choose_model(provider, model)
    memory, turns, failed = run.memory(stores=True), itertools.count(1), False

    def after_turn() -> None:
        if next(turns) % conversation_interval == 0:
            memory.queue_learning()

    conversation = memory.conversation(after_turn=after_turn)
    run.out.notice(f"Sending the conversation to {chat_model}.")
    run.name_services(searches=True, history=True)
    with _counting_failures(run, chat_model):
        for line in _typed_lines():
            try:
                if line == "/reset":
                    conversation = memory.conversation(after_turn=after_turn)
                else:
                    _print_reply(run, conversation, line)
            except UserMemoryError as error:
                print_error(error)
                failed = not sys.stdin.isatty()
            except KeyboardInterrupt:
                break
        if next(turns) > 1:
            memory.learn()
    if chat_model:
        _report_tokens(run, chat_model)
    raise typer.Exit(int(failed))


def _typed_lines() -> Iterator[str]:
    """Yield what the user says, until /quit or the end of the input."""
    at_terminal = iter(lambda: input("> ").strip(), None)
    lines = at_terminal if sys.stdin.isatty() else arriving_lines(MAX_MESSAGE_CHARS)
    with suppress(EOFError, KeyboardInterrupt):
        yield from itertools.takewhile(lambda line: line.lower() != "/quit", filter(None, lines))


def _print_reply(run: Invocation, conversation: "Conversation", message: str) -> None:
    pieces = conversation.stream(message)
    if run.out.as_json:
        run.out.json({"session_id": conversation.session_id, "reply": "".join(pieces)})
        return
    for piece in pieces:
        lines = piece.replace("\r", "").expandtabs(4).split("\n")
        print(*map(escape_controls, lines), sep="\n", end="", flush=True)
    print()
