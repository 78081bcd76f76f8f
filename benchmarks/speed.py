"""Whole `add` and `query` processes, against one that only imports typer and pydantic.

python benchmarks/speed.py [--work DIR]

Each figure is the median of interleaved runs. Queries run on a warm index.
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import timing
from timing import Cost, verdict

BASELINE = "import typer, pydantic\nclass Note(pydantic.BaseModel):\n    text: str\nprint('ready')"
SMALL, LARGE = 1_000, 10_000
MOST_TIMES_BASELINE = {"add": 1.4, "query": 3}
MOST_QUERY_MEBIBYTES = 200


def measure(system: timing.System, count: int) -> tuple[Cost, dict[tuple[str, int], Cost]]:
    baseline, costs = [], defaultdict(list)
    cases = [(action, size) for size in (SMALL, LARGE) for action in ("add", "query")]
    with ExitStack() as stack:
        stores = {case: stack.enter_context(system.store(case[1])) for case in cases}
        for note, question in timing.rounds(LARGE, count):
            baseline.append(timing.run([system.python, "-c", BASELINE], system.work))
            for (action, size), store in stores.items():
                text = note if action == "add" else question
                costs[action, size].append(system.process(store, action, text))
    return timing.typical(baseline), {case: timing.typical(costs[case]) for case in cases}


def report(baseline: Cost, costs: dict[tuple[str, int], Cost]) -> None:
    named = {"typer and one pydantic model": baseline}
    named |= {f"`{action}`, {size:,} notes": cost for (action, size), cost in costs.items()}
    timing.print_table(
        ("Process", "Time", "Peak memory"),
        ((name, f"{time:.0f} ms", f"{peak:.0f} MiB") for name, (time, peak) in named.items()),
    )
    checks = []
    for action, most in MOST_TIMES_BASELINE.items():
        small, large = costs[action, SMALL], costs[action, LARGE]
        checks.append((f"`{action}` time over the baseline", small[0] / baseline[0], most))
        for what, before, after in zip(("time", "memory"), small, large, strict=True):
            name = f"`{action}` {what}, {LARGE:,} notes over {SMALL:,}"
            checks.append((name, after / before, LARGE // SMALL))
    checks.append(("`query` peak, MiB", costs["query", SMALL].mebibytes, MOST_QUERY_MEBIBYTES))
    timing.print_table(
        ("Measure", "Result", "At most", "Target"),
        ((name, f"{got:.3g}", str(most), verdict(got <= most)) for name, got, most in checks),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="keep the seeded stores here for the next run")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with timing.ours(options.work) as system:
        report(*measure(system, options.rounds))
        versions = system.versions("user-memory", "typer", "pydantic", "onnxruntime", "numpy")
    print(f"Medians of {options.rounds} rounds. {timing.machine()}. {versions}.")


if __name__ == "__main__":
    main()
