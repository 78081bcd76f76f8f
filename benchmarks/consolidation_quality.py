"""How well consolidation merges and supersedes, how rarely it retires a true fact, how it scales.

python benchmarks/consolidation_quality.py [--data DIR] [--no-model] [PAIRS.tsv ...]

DIR may hold pairs*.tsv, personas*.jsonl and locomo*.json. Without PAIRS, the sets in
benchmarks/data are used. The rules were tuned on all of those but pairs-fresh.tsv.
"""

import argparse
import json
import random
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path

from user_memory import Config, InMemoryMemoryStore, create_memory_manager

OWN_DATA = Path(__file__).with_name("data")
START = datetime.now(UTC) - timedelta(days=30)
SIZES = (1_000, 10_000)
REPEATS = 3  # The fastest counts: other load only ever adds time.


def consolidated(notes: Iterable[str]) -> dict:
    manager = create_memory_manager("benchmark", "notes", store=InMemoryMemoryStore())
    for number, note in enumerate(notes):
        manager.add_memory(note, at=(START + timedelta(hours=number)).isoformat())
    return manager.consolidate_memories()


def rows(path: Path) -> list[list[str]]:
    lines = path.read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


def measure_pairs(path: Path) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for relation, older, newer in rows(path):
        report = consolidated([older, newer])
        if report["changes"]:
            (change,) = report["changes"]
            outcome = "merged" if report["duplicates_removed"] else "superseded"
            if relation == "update" and change["kept"] != newer:
                outcome = "reversed"
        else:
            outcome = "review" if report["review"] else "left"
        counts[relation, outcome] += 1

    def total(relations: str, outcomes: str = "merged superseded reversed review left") -> int:
        return sum(counts[r, o] for r in relations.split() for o in outcomes.split())

    def share(relations: str, outcomes: str) -> str:
        return f"{total(relations, outcomes) / max(total(relations), 1):.2f} of {total(relations)}"

    print(path.name)
    print(f"  both stay, but one retired  {total('both', 'merged superseded')} of {total('both')}")
    print(f"  updates that kept the older {total('update', 'reversed')}")
    print(f"  same fact, merged           {share('same', 'merged')}")
    print(f"  updates, applied            {share('update', 'merged superseded')}")
    print(f"  either, applied or reviewed {share('same update', 'merged superseded review')}")
    print(f"  both stay, sent to review   {share('both', 'review')}")


def measure_stores(path: Path, stores: list[list[str]]) -> None:
    reports = [consolidated(notes) for notes in stores]
    facts = sum(map(len, stores))
    retired = facts - sum(report["final_count"] for report in reports)
    reviews = sum(len(report["review"]) for report in reports)
    print(f"{path.name}: {retired} of {facts} facts retired ({retired / facts:.2%}), ", end="")
    print(f"{reviews} pairs for review")


def observations(conversation: dict) -> list[str]:
    sessions = conversation["observation"].values()
    return [text for session in sessions for said in session.values() for text, *_ in said]


def workloads() -> dict[str, Callable[[int], tuple[str, list[str]]]]:
    rng = random.Random(0)
    texts = [text for _, *pair in rows(OWN_DATA / "pairs-tuning.tsv") for text in pair]

    def name() -> str:
        return "".join(rng.choice("bdfgklmnprst") + rng.choice("aeiou") for _ in range(3)).title()

    return {
        "varied notes": lambda n: (f"{rng.choice(texts).rstrip('.')} with {name()}", []),
        "one template": lambda n: (f"Order {n} was refunded", []),
        "one first tag": lambda n: (f"Likes {name()} {name()}", ["favourites"]),
    }


def prepare(folder: str, workload: str, size: int, model: str) -> None:
    """Write a store, and let a rehearsal cache its vectors."""
    Config.EMBEDDING_MODEL = model
    make = workloads()[workload]
    notes = [
        {"note_id": str(n), "content": text, "tags": tags, "created_at": said, "updated_at": said}
        for n in range(size)
        for text, tags in [make(n)]
        for said in [(START + timedelta(minutes=n)).isoformat()]
    ]
    document = {"user_id": "benchmark", "type": "notes", "notes": notes}
    Path(folder, "benchmark_memory.json").write_text(json.dumps(document), "utf-8")
    create_memory_manager("benchmark", store_path=folder).consolidate_memories(dry_run=True)


def timed_run(folder: str, model: str) -> tuple[float, int]:
    """CPU seconds and peak MiB of consolidating a copy, leaving out the time of the imports."""
    Config.EMBEDDING_MODEL = model
    consolidated(["Lives in Leeds", "Has a cat"])
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        started = time.process_time()
        create_memory_manager("benchmark", store_path=copy).consolidate_memories()
        seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure_scaling(model: str) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for workload in workloads():
            runs = []
            for size in SIZES:
                with tempfile.TemporaryDirectory() as folder:
                    fresh.submit(prepare, folder, workload, size, model).result()
                    runs.append(min(fresh.map(timed_run, [folder] * REPEATS, [model] * REPEATS)))
            (small, _), (large, peak) = runs
            print(f"{workload}: {small:.1f} s at {SIZES[0]:,} notes, {large:.1f} s at ", end="")
            print(f"{SIZES[1]:,} ({large / small:.1f} times), {peak} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", nargs="*", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--no-model", action="store_true", help="decide without vectors")
    parser.add_argument("--no-scaling", action="store_true", help="skip the slowest measure")
    options = parser.parse_args()
    if options.no_model:
        Config.EMBEDDING_MODEL = "none"

    def given(pattern: str) -> list[Path]:
        return sorted(options.data.glob(pattern)) if options.data else []

    for path in given("pairs*.tsv") + (options.pairs or sorted(OWN_DATA.glob("pairs*.tsv"))):
        measure_pairs(path)
    for path in given("personas*.jsonl"):
        measure_stores(path, list(map(json.loads, path.read_text("utf-8").splitlines())))
    for path in given("locomo*.json"):
        measure_stores(path, list(map(observations, json.loads(path.read_text("utf-8")))))
    if not options.no_scaling:
        measure_scaling(Config.EMBEDDING_MODEL)


if __name__ == "__main__":
    main()
