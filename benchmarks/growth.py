"""Each command at a usual size and at ten times that. Exits 1 if a cost grows over 15 times.

python benchmarks/growth.py [notes messages users repeats length] [--commands WORD] [--with-models]

A command runs on a fresh copy of its store, in a fork of a process that has imported everything,
so that start-up hides no growth. Time is CPU time, and memory is the rise of the peak. A command
that is over the limit is measured twice more, and its best result counts.
"""

import argparse
import gc
import json
import os
import pkgutil
import resource
import shlex
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import timing
from timing import Cost

import user_memory
from user_memory import JSONMemoryStore, MemoryClient, UserMemory, cli
from user_memory.core.errors import MissingExtraError
from user_memory.history import new_message

MOST_GROWTH = 15
# Below these, a cost is mostly noise: a small size counts as costing at least so much.
FLOOR = Cost(milliseconds=20, mebibytes=4)
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def user_in(folder: Path, user: str | None = None) -> UserMemory:
    return MemoryClient(JSONMemoryStore(folder)).user(user)


def record(memory: UserMemory, texts: list[str]) -> None:
    turns = (
        new_message(role, said, f"session {number // 50}")
        for number, text in enumerate(texts)
        for role, said in (("user", text), ("assistant", "Noted. Is there anything else?"))
    )
    memory.engine.store.append_messages(memory.user_id, list(turns))


def seed(folder: Path, notes: list[str], said: list[str]) -> None:
    """The store, a copy of it that has changed since, and files to import."""
    memory = user_in(folder / "store")
    first = memory.add_many(notes or ["Keeps bees"], tags="seeded")[0]
    retired = memory.delete(memory.add("Plays the piano").id)
    record(memory, said)
    shutil.copytree(folder / "store", folder / "other")
    user_in(folder / "other").consolidate()
    record(user_in(folder / "other"), said[::2])
    (folder / "export.json").write_text(memory.export(), "utf-8")
    (folder / "ids.json").write_text(json.dumps({"id": first.id, "retired": retired.id}))
    (folder / "text").write_text((notes or said)[0], "utf-8")


def seed_users(folder: Path, count: int) -> None:
    for number, note in enumerate(timing.notes(count)):
        memory = user_in(folder / "store", f"user {number}")
        memory.add(note)
        memory.record(note)
    shutil.copytree(folder / "store", folder / "other")


def seed_long_texts(folder: Path, length: int) -> None:
    """Prose, and the shapes on which a careless pattern takes the square of the length."""
    shapes = [" ".join(timing.notes(3000)), "<" + " " * length, "I like a" * length, "1." * length]
    texts = [f"{shape[: length - 1]}x" for shape in shapes]
    seed(folder, texts, texts)


class Dimension(NamedTuple):
    usual: int
    seed: Callable[[Path, int], None]
    commands: list[str]


_ON_ANY = ["export", "import export.json --user new", "migrate --to copy", "merge other", "doctor"]
_ON_ANY += ["erase --containing metric --yes", "erase --all --yes"]
_ON_NOTES = ["add {text}", "update --id {id} Rows", "delete --id {id}", "restore --id {retired}"]
_ON_NOTES += ["undo", "query garden", "show", "show --query garden", "list", "log", "tags"]
_ON_NOTES += ["people", "consolidate", "review --json", "erase --id {id} --yes"]
_ON_MESSAGES = ["record {text}", "query garden --in history", "show --query garden --in all"]
_ON_MESSAGES += ["list --in history", "sessions", "process", "extract --conversation {text}"]
_ON_USERS = ["users", "doctor", "process --all-users", "consolidate --all-users"]
_ON_USERS += ["migrate --to copy", "merge other", "add Rows --user new"]
_REPEATED = "Always use metric units"

DIMENSIONS = {
    "notes": Dimension(
        900, lambda folder, size: seed(folder, timing.notes(size), []), _ON_NOTES + _ON_ANY
    ),
    "messages": Dimension(
        5_000,
        lambda folder, size: seed(folder, [], timing.notes(size // 2)),
        _ON_MESSAGES + _ON_ANY,
    ),
    "users": Dimension(200, seed_users, _ON_USERS),
    "repeats": Dimension(
        300,
        lambda folder, size: seed(folder, [_REPEATED] * size, [_REPEATED] * size),
        _ON_NOTES + _ON_MESSAGES + _ON_ANY,
    ),
    "length": Dimension(9_900, seed_long_texts, _ON_NOTES + _ON_MESSAGES + _ON_ANY),
}


def in_a_fork(work: Callable[[], object], folder: Path) -> Cost:
    """Nothing that the work caches or allocates outlives it."""
    result, errors = folder / "cost.json", folder / "errors"
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        try:
            os.chdir(folder)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
            peak, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
            work()
            rise = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) * _RSS_UNIT
            result.write_text(json.dumps([(time.process_time() - started) * 1000, rise / 2**20]))
        except BaseException:  # noqa: BLE001 (the parent reports it)
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        sys.exit(f"It failed in {folder}:\n{errors.read_text()[-2000:]}")
    return Cost(*json.loads(result.read_text()))


def measure(seeded: Path, command: str) -> Cost:
    values = {}
    with suppress(FileNotFoundError):
        values = json.loads((seeded / "ids.json").read_text())
        values["text"] = (seeded / "text").read_text("utf-8")
    arguments = [word.format(**values) for word in shlex.split(command)]

    def work() -> None:
        sys.argv = ["user-memory", *arguments, "--store-path", "trial"]
        try:
            cli.main()
        except SystemExit as end:
            if end.code:
                raise RuntimeError(command) from end

    for name in ("trial", "copy"):
        shutil.rmtree(seeded / name, ignore_errors=True)
    shutil.copytree(seeded / "store", seeded / "trial", ignore=shutil.ignore_patterns(".*"))
    return in_a_fork(work, seeded)


def growth(small: Cost, large: Cost) -> Cost:
    return Cost(*(b / max(a, floor) for a, b, floor in zip(small, large, FLOOR, strict=True)))


def compare(folders: list[Path], command: str) -> tuple[Cost, Cost]:
    trials = []
    while len(trials) < 3 and all(max(growth(*trial)) > MOST_GROWTH for trial in trials):
        trials.append((measure(folders[0], command), measure(folders[1], command)))
    return min(trials, key=lambda trial: max(growth(*trial)))


def import_everything() -> None:
    for module in pkgutil.walk_packages(user_memory.__path__, "user_memory."):
        if not module.name.startswith(("user_memory.__main__", "user_memory.adapters.")):
            with suppress(ImportError, MissingExtraError):
                import_module(module.name)
    gc.freeze()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dimensions", nargs="*", help=f"of {', '.join(DIMENSIONS)}; default: all")
    parser.add_argument("--commands", default="", metavar="WORD", help="only those with this in it")
    parser.add_argument("--with-models", action="store_true", help="far slower than words alone")
    options = parser.parse_args()
    if not set(options.dimensions) <= DIMENSIONS.keys():
        parser.error(f"Choose from {', '.join(DIMENSIONS)}.")
    os.environ |= {"PROVIDER": "none", "MAX_MEMORY_ITEMS": "0", "OPENBLAS_NUM_THREADS": "1"}
    if not options.with_models:
        os.environ["EMBEDDING_MODEL"] = "none"
    import_everything()

    failed = []
    print(
        "| Ten times the | Command | Time, ms | Growth | Memory, MiB | Growth |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name in options.dimensions or DIMENSIONS:
        dimension = DIMENSIONS[name]
        with tempfile.TemporaryDirectory() as work:
            folders = [Path(work, str(size)) for size in (dimension.usual, dimension.usual * 10)]
            for folder in folders:
                folder.mkdir()
                in_a_fork(partial(dimension.seed, folder, int(folder.name)), folder)
            for command in (each for each in dimension.commands if options.commands in each):
                small, large = compare(folders, command)
                grown = growth(small, large)
                cells = [
                    f"{a:,.0f} to {b:,.0f} | {times:.1f}"
                    for a, b, times in zip(small, large, grown, strict=True)
                ]
                print(f"| {name} | `{command}` | {' | '.join(cells)} |")
                if max(grown) > MOST_GROWTH:
                    failed.append(f"`{command}` with {name}")
    if failed:
        sys.exit(f"Grew over {MOST_GROWTH} times: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
