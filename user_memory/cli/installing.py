"""The commands that a user of a coding agent types: `install`, `uninstall`, `recap` and `share`.

What `doctor` says of the hosts is here too.
"""

import logging
import os
import shlex
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from user_memory.adapters.hooks import problems
from user_memory.adapters.hosts import HOSTS, Host, installation
from user_memory.adapters.hosts.settings_file import save_all
from user_memory.cli.hook import host_environment, host_options
from user_memory.cli.invocation import DryRun, Invocation
from user_memory.cli.output import counted
from user_memory.client import UserMemory
from user_memory.config import user_config_file
from user_memory.core.errors import InvalidInputError, MissingExtraError, ProviderError
from user_memory.core.records import Json
from user_memory.core.scope import current_branch, in_repository, project_root
from user_memory.core.settings import HOST_PROVIDERS, preset_named
from user_memory.core.times import day
from user_memory.results import Recap
from user_memory.storage.files import disk_errors

logger = logging.getLogger(__name__)

_GIT = "git"
_FILES_SHOWN = 12
_WHAT_A_LOGIN_COSTS = (
    "That sends it your prompts, its replies and your memories, but no file, in about two more "
    "requests for each conversation. They count against your plan's limits or are billed to you."
)
HostName = Annotated[
    str, typer.Argument(metavar="HOST", help=f"{', '.join(HOSTS)}; or git, to merge the store.")
]


def install_command(run: Invocation, name: HostName, dry_run: DryRun = False) -> None:
    """Give a coding agent or Claude Desktop this user's memory, in every project.

    Example: user-memory install claude-code
    """
    if name == _GIT:
        from user_memory.sync.git import install_git

        _report_git(run, install_git(run.store, dry_run), dry_run)
        return
    host = _host_named(name)
    run.trusts_current_folder = False
    with_server = _can_serve(host)
    summary = {"user_id": run.user, "store": run.store.location, "mcp": with_server}
    recorded = _what_is_recorded(run, host)
    record = summary | {"environment": host_environment()}
    changes = installation.plan_install(host, host_options(run), record, with_server=with_server)
    changed = _apply(changes, dry_run)
    if not dry_run:
        _prepare(run)

    verb = "Would write" if dry_run else "Wrote"
    lines = [f"{verb} {what} to {path}." for what, path in changed.items()]
    lines = [*(lines or [f"{host.title} is set up already."]), "", *recorded, ""]
    lines += [host.next_step] if changed and not dry_run else []
    transcripts = host.transcripts_path()
    if transcripts and transcripts.is_dir():
        command = ["user-memory", "import", str(transcripts), *host_options(run)]
        lines.append(
            f"To bring in past conversations, run `{shlex.join(command)}`, then `process`."
        )
    report = {"host": name, "dry_run": dry_run, "changed": list(changed.values())}
    run.out.report(report | summary | {"hooks": bool(host.events)}, *lines)
    _say_what_is_left_behind(run)


def uninstall_command(run: Invocation, name: HostName, dry_run: DryRun = False) -> None:
    """Take out of a host's settings what `install` put there. The memories stay.

    Example: user-memory uninstall claude-code
    """
    if name == _GIT:
        from user_memory.sync.git import uninstall_git

        _report_git(run, uninstall_git(run.store, dry_run), dry_run)
        return
    host = _host_named(name)
    changed = _apply(installation.plan_uninstall(host), dry_run)
    if not dry_run:
        with disk_errors("remove", installation.record_path(host)):
            installation.record_path(host).unlink(missing_ok=True)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {what} from {path}." for what, path in changed.items()]
    last = "The memories stay; `erase` destroys them." if lines else f"{host.title} was not set up."
    report = {"host": name, "dry_run": dry_run, "changed": list(changed.values())}
    run.out.report(report, *lines, last)


def recap_command(
    run: Invocation,
    query: Annotated[
        str | None, typer.Argument(help="Show the conversations that dealt with this.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to show.")] = 5,
) -> None:
    """Show what was asked, done and left open in the latest conversations of this project.

    Outside a repository, a folder that has no conversations shows those of every project.

    Example: user-memory recap "flaky checkout test"
    """
    folder = Path.cwd()
    memory = _project_memory(run, folder)
    if not (run.project or in_repository(folder) or memory.recaps(limit=1)):
        memory = run.memory()
    branch = current_branch(folder) if memory.project and run.project in (None, ".") else None
    recaps = memory.recaps(query, limit=limit, branch=branch)
    if not recaps:
        where = f" in {memory.project}" if memory.project else ""
        run.out.notice(f"No conversation{where} {'matches' if query else 'is recorded'}.")
    lines = [line for recap in recaps for line in ("", *_recap_lines(recap))]
    run.out.report([recap.to_dict() for recap in recaps], *lines[1:])


def _project_memory(run: Invocation, folder: Path) -> UserMemory:
    """Return the memory of the project that --project names, or else of the folder's."""
    if run.project is not None:
        return run.memory()
    return run.client.user(run.user, project=folder, agent=run.agent, mode=run.mode)


def _recap_lines(recap: Recap) -> Iterator[str]:
    place = " on ".join(filter(None, (recap.project, recap.branch)))
    yield "  ".join(filter(None, (day(recap.ended_at), place, f"(session {recap.session_id})")))
    more = len(recap.files) - _FILES_SHOWN
    parts = {
        "Asked": recap.asked,
        "Changed": [", ".join(recap.files[:_FILES_SHOWN]) + (f" and {more} more" * (more > 0))],
        "Commit": recap.commits,
        "Pull request": recap.pull_requests,
        "Summary" if recap.summary else "Last reply": [recap.summary or recap.last_reply],
        "Open": recap.still_open,
    }
    for label, texts in parts.items():
        yield from (f"  {label}: {text}" for text in texts if text)


def share_command(
    run: Invocation,
    file: Annotated[
        str | None, typer.Argument(help="By default, AGENTS.md at the top of this repository.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Write this project's facts into a marked block of AGENTS.md, to review and commit.

    Example: user-memory share --dry-run
    """
    from user_memory.recall.sharing import DEFAULT_FILE

    folder = Path.cwd()
    memory = _project_memory(run, folder)
    path = project_root(folder) / DEFAULT_FILE
    if file is None and not path.resolve().is_relative_to(path.parent):
        raise InvalidInputError(f"{path} links to a file outside this project. Name the file.")
    report = memory.share(path if file is None else file, dry_run=dry_run)
    lines = [f"+ {fact}" for fact in report.added] + [f"- {fact}" for fact in report.removed]
    if lines:
        verb = "Would write" if dry_run else "Wrote"
        facts = counted(report.facts, "fact")
        lines.append(f"{verb} {facts} to {report.file}. Review the change before you commit it.")
    else:
        lines = [f"{report.file} is up to date." if report.facts else "There is no fact to share."]
    if report.held_back:
        held = counted(len(report.held_back), "memory")
        lines.append(f"Left out {held} as personal, secret or possibly outdated.")
    run.out.report(report.to_dict(), *lines)


def check_hosts() -> tuple[Json, list[str], list[str]]:
    """Return what `doctor` says of the hosts: its JSON, its lines and what makes it fail."""
    hosts = list(filter(None, map(installation.check, HOSTS.values())))
    lines = []
    for host in hosts:
        parts = " and ".join(part for part in ("hooks", "MCP") if host[part.lower()])
        if parts and host["store"]:
            lines.append(f"{host['host']}: {parts}, for {host['user_id']} in {host['store']}")
    recent = problems.recent()
    if recent:
        lines += [f"The hooks' recent problems, from {problems.log_path()}:", *recent]
    faults = [fault for host in hosts for fault in host["problems"]]
    return {"hosts": hosts, "hook_problems": recent}, lines, faults


def _host_named(name: str) -> Host:
    if name not in HOSTS:
        raise InvalidInputError(f"Unknown host {name!r}. Use {', '.join(HOSTS)} or {_GIT}.")
    return HOSTS[name]


def _report_git(run: Invocation, lines: list[str], dry_run: bool) -> None:
    run.out.report({"host": _GIT, "dry_run": dry_run, "steps": lines}, *lines)


def _can_serve(host: Host) -> bool:
    """Tell whether the `mcp` extra is there. Without it, a host still gets its hooks."""
    try:
        import_module("user_memory.adapters.mcp_server")
    except MissingExtraError as error:
        if not host.events:
            raise
        logger.warning("The MCP server is left out. %s, and install again.", error)
        return False
    return True


def _apply(changes: installation.Changes, dry_run: bool) -> dict[str, str]:
    """Save the files that differ, and return their paths."""
    changed = {what: file for what, file in changes.items() if file.changed}
    if not dry_run:
        save_all(list(changed.values()))
    return {what: str(file.path) for what, file in changed.items()}


def _what_is_recorded(run: Invocation, host: Host) -> list[str]:
    settings, mode = run.settings, run.memory().engine.mode_name
    lines = [f"Memories are kept as {mode}, for {run.user}, in {run.store.location}."]
    if host.events:
        lines.append(
            f"Your messages and {host.title}'s replies will be recorded there, in every project, "
            "and facts learned from yours. Tool calls and their output are not recorded."
        )
        lines.append("`user-memory capture off` stops that for the repository that it is run in.")
    else:
        lines.append(f"Only what {host.title} chooses to store is recorded, and no conversation.")
    receivers = [settings.provider] if settings.provider and host.events else []
    receivers += [name for name in [settings.embedding_model] if name.startswith("openai:")]
    receivers += ["Dify"] if settings.enable_history_search else []
    sent = (
        f"Text is sent to {' and '.join(receivers)}" if receivers else "No other service gets text"
    )
    lines.append(f"{host.title}'s model sees the memories that it is given. {sent}.")
    if settings.provider in HOST_PROVIDERS:
        lines.append(f"Learning runs {settings.provider} under your login. {_WHAT_A_LOGIN_COSTS}")
    elif host.name in HOST_PROVIDERS and not settings.provider:
        lines += [
            "",
            f"Learning is offline. To let {host.title}'s own model learn and write recaps, with no "
            f"key, put PROVIDER={host.name} in {user_config_file()}. {_WHAT_A_LOGIN_COSTS}",
        ]
    return lines


def fetch_models(run: Invocation) -> None:
    """Download the local models that the settings name. A missing reader is only a warning."""
    from user_memory.search.embeddings import fetch_model

    with run.out.progress("Search model") as progress:
        fetch_model(run.settings, progress)
    if run.client.services.reader_name:
        with run.out.progress("Reader") as progress:
            run.client.services.reader(progress)


def _prepare(run: Invocation) -> None:
    """Fetch the models and make the vectors now, since a hook has no time for that."""
    from user_memory.search.embeddings import LocalEmbedder

    try:
        fetch_models(run)
        if isinstance(run.client.services.embedder, LocalEmbedder):
            engine = run.memory().engine
            with run.out.progress("Embedding") as progress:
                engine.finder.build(engine.read(), progress)
    except ProviderError as error:
        logger.warning("%s Then run `user-memory doctor --repair`.", error)


def _say_what_is_left_behind(run: Invocation) -> None:
    """Warn of settings that hold in this shell or folder, and will not hold in the host."""
    provider = run.settings.provider
    key = preset_named(provider).key_variable if provider else None
    if key and os.environ.get(key):
        run.out.notice(
            f"{key} was not copied. Put it in {user_config_file()}, unless the host is always "
            "started with it."
        )
    has_own_store = os.path.isdir("data/memories")  # noqa: PTH112
    if not run.store_path and (has_own_store or os.path.isfile(".env")):  # noqa: PTH113
        run.out.notice(
            "The host ignores this folder's .env and data/memories. To use them, install with "
            "--env-file or --store-path."
        )
