"""What the speed benchmarks share: notes, seeded stores, and timed processes."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent

_KEPT_VARIABLES = (
    "PATH",
    "HOME",
    "LANG",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "PYTHONPATH",
)


class Cost(NamedTuple):
    milliseconds: float
    mebibytes: float


def _lines(folder: Path, pattern: str) -> list[str]:
    paths = sorted(folder.glob(pattern))
    return [line for path in paths for line in path.read_text("utf-8").splitlines() if line]


def notes(count: int) -> list[str]:
    """Distinct notes as people write them. A longer list extends a shorter.

    They are the reader's English training notes, a year's stores first. Past their end they come
    again, with a number.
    """
    data = HERE.parent / "training/data"
    stores = [line.split(" | ")[3] for line in _lines(data, "lives/*.txt") if line[0] == "N"]
    groups = [note for line in _lines(data, "groups/*.txt") for note in line.split(" | ")]
    written = list(dict.fromkeys((*stores, *_lines(data, "together/*.txt"), *groups)))
    again = (f"{written[n % len(written)]} ({n})" for n in range(len(written), count))
    return [*written, *again][:count]


def rounds(size: int, count: int) -> list[tuple[str, str]]:
    """For each round, a note that a store of this size lacks, and a question."""
    everyday = (line for line in _lines(HERE, "data/everyday.tsv") if not line.startswith("#"))
    questions = [line.split("\t")[1] for line in everyday]
    return [
        (note, questions[n % len(questions)]) for n, note in enumerate(notes(size + count)[size:])
    ]


def environment(work: Path) -> dict[str, str]:
    """None of the caller's settings or keys, no downloads and no telemetry."""
    return {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
        "XDG_CONFIG_HOME": str(work),
        "MAX_MEMORY_ITEMS": "0",  # or an add to 10,000 notes would archive one
        "HF_HUB_OFFLINE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "MEM0_TELEMETRY": "False",
        "MEM0_DIR": str(work / "mem0-home"),
        "FASTEMBED_CACHE_PATH": str(work / "models"),
    }


def run(command: Sequence[str | Path], work: Path) -> Cost:
    """Linux counts the parent's memory in a child's peak, so the caller must stay small."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=work, env=environment(work)
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    elapsed = time.perf_counter() - started
    if status or not output.strip():
        raise SystemExit(f"This failed or printed nothing: {' '.join(map(str, command))}")
    return Cost(elapsed * 1000, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def typical(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


class System(NamedTuple):
    """A memory that timing_worker.py knows by `name`, and the Python that has it."""

    name: str
    python: Path
    work: Path

    def _worker(self, store: Path) -> list[str | Path]:
        return [self.python, HERE / "timing_worker.py", self.name, store]

    def process(self, store: Path, action: str, text: str) -> Cost:
        """One `add` or `query` in a process of its own."""
        if self.name != "user-memory":
            return run([*self._worker(store), action, text], self.work)
        # As JSON, which is printed even when nothing is found.
        command = [self.python.with_name(self.name), action, text, "--json", "--store-path", store]
        return run(command, self.work)

    @contextmanager
    def running(self, store: Path) -> Iterator[Callable[[str, Any], tuple[float, Any]]]:
        """Gives `ask(action, argument)`, whose answer is the milliseconds taken and the result."""
        pipe, env = subprocess.PIPE, environment(self.work)
        command = self._worker(store)
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=self.work, env=env) as child:

            def ask(action: str, argument: Any) -> tuple[float, Any]:
                child.stdin.write(json.dumps([action, argument]).encode() + b"\n")
                child.stdin.flush()
                if not (answer := child.stdout.readline()):
                    raise SystemExit(f"{self.name} failed at {action}.")
                return json.loads(answer)

            yield ask

    @contextmanager
    def store(self, size: int) -> Iterator[Path]:
        """A throwaway copy of a store of so many notes, all embedded. The original is kept."""
        texts = notes(size)
        seeded = self.work / f"{self.name}-{size}-{zlib.crc32(json.dumps(texts).encode()):08x}"
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            copy = Path(folder, "store")
            if not seeded.exists():
                print(f"Seeding {seeded.name}", file=sys.stderr)
                with self.running(copy) as ask:
                    ask("seed", texts)
                copy.rename(seeded)
            shutil.copytree(seeded, copy)
            os.sync()  # or the first timed write would pay for the copy
            yield copy

    def versions(self, *packages: str) -> str:
        """Those of the packages that are installed."""
        code = (
            "import importlib.metadata as m, sys\n"
            "found = (d for name in sys.argv[1:] for d in m.distributions(name=name))\n"
            "print(', '.join(f'{d.name} {d.version}' for d in found))"
        )
        return subprocess.check_output([self.python, "-c", code, *packages], text=True).strip()


@contextmanager
def ours(work: Path | None) -> Iterator[System]:
    """user-memory with its models fetched, working in `work` or a temporary folder."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = (work or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        online = environment(folder) | {"HF_HUB_OFFLINE": "0"} | os.environ
        online |= {"EMBEDDING_MODEL": ""}
        fetch = [sys.executable, "-m", "user_memory", "doctor", "--repair", "--quiet"]
        subprocess.run([*fetch, "--store-path", "none"], check=True, cwd=folder, env=online)
        yield System("user-memory", Path(sys.executable), folder)


def machine() -> str:
    return (
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "missed"
