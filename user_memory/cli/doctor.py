"""The command that checks, and repairs, an installation."""

import logging
from typing import Annotated

import typer

from user_memory.cli.installing import check_hosts, fetch_models
from user_memory.cli.invocation import Invocation
from user_memory.cli.output import counted, print_error
from user_memory.core.errors import ConfigError, UserMemoryError
from user_memory.core.ledger import SET_ASIDE, message_key
from user_memory.core.records import Json
from user_memory.core.settings import SETTINGS
from user_memory.learning.position import known_keys
from user_memory.search.embeddings import model_state
from user_memory.sync.recovery import LOSS
from user_memory.sync.repair import find_conflict_copies

logger = logging.getLogger(__name__)


def doctor_command(
    run: Invocation,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Mend damage, merge conflict copies, fetch models, index."),
    ] = False,
) -> None:
    """Check the settings, the models, and the data of every user or of the one named.

    Example: user-memory doctor --repair
    """
    problems: list[str] = []
    try:
        run.settings.validate()
        if repair:
            run.name_services(searches=True, history=True)
            fetch_models(run)
    except UserMemoryError as error:
        problems.append(str(error))
    usable, model = model_state(run.settings)
    reader = run.client.services.reader_state()
    users: list[Json] = []
    copies = find_conflict_copies(run.store)
    for user in [run.user] if run.named_user else sorted({*run.store.users(), *copies}):
        entry: Json = {"user_id": user, "state": "damaged", "repairs": []}
        entry["conflict_copies"] = [str(copy) for copy in copies.get(user, ())]
        users.append(entry)
        try:
            if repair:
                entry["repairs"] = _repair(run, user, user in copies, problems)
            for copy in () if repair else copies.get(user, ()):
                problems.append(f"{user}: {copy} is a conflict copy. Merge it with --repair.")
            entry["state"] = _examine(run, user, problems)
        except UserMemoryError as error:
            problems.append(f"{user}: {error}")

    settings, warnings = _settings(run), run.store.warnings()
    place = run.store.location + ("" if run.store.exists() else " (nothing is stored there yet)")
    lines = [
        f"{name} = {s['value']} ({s['source']})"
        for name, s in settings.items()
        if s["value"] is not None
    ]
    lines += [f"Not set: {', '.join(n for n, s in settings.items() if s['value'] is None)}"]
    lines += ["", f"Store: {place}", f"Model: {model}", f"Reader: {reader}"]
    for entry in users:
        lines += [f"{entry['user_id']}: {entry['state']}", *(f"  {r}" for r in entry["repairs"])]
    hosts, host_lines, host_problems = check_hosts()
    lines += host_lines
    problems += host_problems
    problems = list(dict.fromkeys(problems))  # repairing and examining may meet the same one
    report = {
        "ok": not problems,
        "store": run.store.location,
        "model": {"usable": usable, "state": model},
        "reader": reader,
        "settings": settings,
        "users": users,
        **hosts,
        "problems": problems,
        "warnings": warnings,
    }
    run.out.report(report, *lines)
    for warning in warnings:
        logger.warning("%s", warning)
    if run.out.quiet:  # a loss is a problem, though the store is sound again
        for entry in users:
            for note in (note for note in entry["repairs"] if note.startswith(LOSS)):
                logger.warning("%s: %s", entry["user_id"], note)
    for problem in problems:
        print_error(problem)
    raise typer.Exit(1 if problems else 0)


def _repair(run: Invocation, user: str, has_copies: bool, problems: list[str]) -> list[str]:
    from user_memory.cli.merging import merge_summary

    with run.out.progress("Embedding") as progress:
        # Looking for copies again for each user would list the folder as often.
        report = run.client.user(user).repair(merge_copies=has_copies, progress=progress)
    problems += [f"{user}: {problem}" for problem in report.problems]
    merges = (merge.to_dict() for merge in report.merged)
    return report.repairs + [f"Merged and removed {m['copy']}: {merge_summary(m)}" for m in merges]


def _setting(run: Invocation, name: str) -> tuple[object, str]:
    try:
        return run.settings.look_up(name)[:]
    except ConfigError:  # it is among the problems
        return "(wrong)", "see below"


def _settings(run: Invocation) -> dict[str, Json]:
    given = {name: _setting(run, name) for name in SETTINGS}
    flags = {"MEMORY_USER": (run.named_user, "--user"), "MEMORY_MODE": (run.mode, "--memory-mode")}
    for name in ("MEMORY_STORAGE_DIR", "CONVERSATION_HISTORY_DIR"):
        flags[name] = (run.store_path, "--store-path")
    given |= {name: flag for name, flag in flags.items() if flag[0]}
    return {
        name: {"value": "(hidden)" if value and SETTINGS[name].secret else value, "source": source}
        for name, (value, source) in given.items()
    }


def _examine(run: Invocation, user: str, problems: list[str]) -> str:
    ledger = run.store.read(user)
    progress = ledger.progress if ledger else {}
    learned = known_keys(run.store, ledger) if ledger else set()
    keys = [message_key(message.origin) for message in run.store.messages(user) if message.visible]
    pending = sum(key not in learned for key in keys)
    state = f"{counted(len(keys), 'message')} ({pending:,} not processed)"
    if spans := progress.get(SET_ASIDE):
        state += f", {len(spans)} set aside for `process --retry-set-aside`"
    faults = [*run.store.faults(user), *(ledger.unreadable if ledger else ())]
    problems += [f"{user}: {fault} Fix it, or use --repair." for fault in faults]
    if ledger is None:
        return state
    return f"{ledger.mode}, {counted(len(ledger.memories), 'memory')}, {state}"
