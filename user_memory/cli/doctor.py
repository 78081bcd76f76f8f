"""The commands that check and repair an installation, and that trust a folder's settings."""

import logging
from typing import Annotated

import typer

from user_memory import config
from user_memory.cli.installing import check_hosts, fetch_models
from user_memory.cli.invocation import Invocation, refuse_blank
from user_memory.cli.output import counted, print_error
from user_memory.core.errors import (
    ConfigError,
    InvalidInputError,
    UntrustedSettingError,
    UserMemoryError,
)
from user_memory.core.ledger import SET_ASIDE, message_key
from user_memory.core.paths import expanded
from user_memory.core.profile_schema import open_schema
from user_memory.core.records import Json
from user_memory.core.settings import SETTINGS, Settings, Source
from user_memory.learning.position import known_keys
from user_memory.search.embeddings import model_state
from user_memory.sync.repair import LOSS, find_conflict_copies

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
    untrusted = {} if repair else _leave_out_untrusted(run)
    try:
        run.settings.validate()
        if run.settings.profile_schema:
            open_schema(run.settings.profile_schema)
        if repair:
            run.name_services(searches=True, history=True)
            fetch_models(run)
    except UntrustedSettingError:
        raise
    except UserMemoryError as error:
        problems.append(str(error))
    usable, model = model_state(run.settings)
    reader = run.client.services.reader_state()
    users: list[Json] = []
    copies = find_conflict_copies(run.store)
    for user in [run.user] if run.named_user else sorted({*run.client.users(), *copies}):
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

    settings, warnings = _settings(run, untrusted), list(run.store.warnings())
    warnings += [
        f"{source.name} sets {variable}, which is left out of this check and stops the commands "
        "that would use it. If it is yours, run `user-memory trust`."
        for variable, source in untrusted.items()
    ]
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
    problems = list(dict.fromkeys(problems))  # Repairing and examining may find the same one.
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
    if run.out.quiet:  # A loss is worth a warning even though the store is sound again.
        for entry in users:
            for note in (note for note in entry["repairs"] if note.startswith(LOSS)):
                logger.warning("%s: %s", entry["user_id"], note)
    for problem in problems:
        print_error(problem)
    raise typer.Exit(1 if problems else 0)


def _leave_out_untrusted(run: Invocation) -> dict[str, Source]:
    """Go on without the settings that wait for trust, and return the source of each."""
    left_out: dict[str, Source] = {}
    # Leaving one out may uncover another, or change which store the others are about.
    while found := next(run.settings.untrusted(), None):
        variable, source = found
        left_out.setdefault(variable, source)
        values = {name: value for name, value in source.values.items() if name != variable}
        sources = run.settings.sources()
        rest = [each._replace(values=values) if each is source else each for each in sources]
        run.settings = Settings(rest).for_store(run.store_path)
    return left_out


def _repair(run: Invocation, user: str, has_copies: bool, problems: list[str]) -> list[str]:
    from user_memory.cli.transferring import merge_summary

    with run.out.progress("Embedding") as progress:
        # Looking for copies again for each user would list the folder as often.
        report = run.client.user(user).repair(merge_copies=has_copies, progress=progress)
    problems += [f"{user}: {problem}" for problem in report.problems]
    merges = [f"Merged and removed {each.copy}: {merge_summary(each)}" for each in report.merged]
    return report.repairs + merges


def _setting(run: Invocation, name: str) -> tuple[object, str]:
    try:
        return run.settings.look_up(name)[:]
    except ConfigError:  # `validate` has put it among the problems.
        return "(wrong)", "see below"


def _settings(run: Invocation, untrusted: dict[str, Source]) -> dict[str, Json]:
    """Return the value and the source of each setting, with secrets hidden."""
    given = {name: _setting(run, name) for name in SETTINGS}
    for name, source in untrusted.items():
        given[name] = (source.values[name], f"{source.name}, not trusted")
    flags = {"MEMORY_USER": (run.named_user, "--user"), "MEMORY_MODE": (run.mode, "--memory-mode")}
    for name in ("MEMORY_STORAGE_DIR", "CONVERSATION_HISTORY_DIR"):
        flags[name] = (run.store_path, "--store-path")
    given |= {name: flag for name, flag in flags.items() if flag[0]}
    return {
        name: {"value": "(hidden)" if value and SETTINGS[name].secret else value, "source": source}
        for name, (value, source) in given.items()
    }


def _examine(run: Invocation, user: str, problems: list[str]) -> str:
    """Return a line on the size of a user's data, and add what is wrong with it to `problems`."""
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


def trust_command(
    run: Invocation,
    folder: Annotated[str, typer.Argument(help="By default, the current folder.")] = ".",
    revoke: Annotated[bool, typer.Option("--revoke", help="Stop trusting it.")] = False,
) -> None:
    """Let a folder's .env and .env.local send text to services and change stores outside it.

    Read them first. Trust lapses when one of the settings that it covers changes.

    Example: user-memory trust
    """
    refuse_blank("The folder", [folder])
    place = expanded(folder).resolve()
    if revoke:
        was = "is no longer" if config.revoke_trust(place) else "was not"
        run.out.report({"folder": str(place), "trusted": False}, f"{place} {was} trusted.")
        return
    if not place.is_dir():
        raise InvalidInputError(f"There is no folder {place}. Name the one that holds the .env.")
    config.trust(place)
    covered = []
    for path, name, value in config.settings_needing_trust(place):
        shown = "(hidden)" if SETTINGS[name].secret else value
        covered.append({"file": str(path), "name": name, "value": shown})
    lines = [f"  {each['name']} = {each['value']} ({each['file']})" for each in covered]
    heading = f"{place} is trusted" + (", with:" if lines else ". It has no setting that needs it.")
    run.out.report({"folder": str(place), "trusted": True, "settings": covered}, heading, *lines)
