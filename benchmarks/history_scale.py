"""How `record`, `query --in history` and `import` scale, measured on whole processes.

python benchmarks/history_scale.py

The 100,000 messages repeat 2,000 distinct texts, so that the real model embeds them in a short
time. The text of the ChatGPT exports does not repeat. It needs Linux or macOS, and 1 GB of disk.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

CHATTER = Path(__file__).parent / "data" / "chatter.txt"
DISTINCT_TEXTS = 2_000
QUESTION = "What did I say about the weekend and the weather?"
START = 1_700_000_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.cpu_seconds:.3f} s of CPU, {self.mib:.0f} MiB"


def run(store: Path, *arguments: str | Path) -> tuple[Cost, dict]:
    command = [sys.executable, "-m", "user_memory", *arguments, "--store-path", store, "--json"]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, cwd=store.parent)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0), errors.seek(0)
        # A warning may mean that vectors are missing, and then the index is not warm.
        if (problems := errors.read()) or process.returncode:
            sys.exit(f"{arguments[0]} failed: {problems.decode()}")
        mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, mib), json.loads(out.readline())


def texts(shortest: int, longest: int) -> Iterator[str]:
    """Everyday words, and a long tail of invented ones, at Zipf's frequencies."""
    chance = random.Random(0)
    words = list(dict.fromkeys(CHATTER.read_text().lower().split()))
    words += ["".join(chance.choices("aeioubdfgklmnprst", k=7)) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        size = chance.randint(shortest, longest)
        yield " ".join(chance.choices(words, cum_weights=weights, k=size))


def history(folder: Path, size: int) -> Path:
    distinct = list(islice(texts(5, 40), DISTINCT_TEXTS))
    with (chat := folder / "chat.jsonl").open("w") as file:
        for number in range(size):
            message = {
                "session_id": f"session-{number // 20}",
                "role": ("user", "assistant")[number % 2],
                "content": distinct[number % len(distinct)],
                "timestamp": START + 600 * number,
            }
            print(json.dumps(message), file=file)
    store = folder / f"history-{size}"
    assert run(store, "import", chat)[1]["messages_added"] == size
    return store


def chatgpt_export(path: Path, megabytes: int) -> None:
    said = {"user": texts(5, 60), "assistant": texts(40, 300)}
    with path.open("w") as file:
        number = 0
        while file.tell() < megabytes * 10**6:
            nodes, parent = {}, None
            for role in ("user", "assistant") * 10:
                node = f"{(number := number + 1):036}"
                message = {
                    "id": node,
                    "author": {"role": role, "name": None, "metadata": {}},
                    "create_time": START + 60.5 * number,
                    "content": {"content_type": "text", "parts": [next(said[role])]},
                    "status": "finished_successfully",
                    "recipient": "all",
                    "metadata": {},
                }
                nodes[node], parent = {"id": node, "message": message, "parent": parent}, node
            conversation = {"id": f"chat-{number}", "mapping": nodes, "current_node": parent}
            file.write(("," if file.tell() else "[") + json.dumps(conversation))
        file.write("]")


def compare(title: str, stores: dict[int, Path], runs: int, *arguments: str) -> None:
    """The stores take turns, so that other load on the machine falls on both."""
    turns = [[run(store, *arguments)[0] for store in stores.values()] for _ in range(runs)]
    small, large = (
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*turns, strict=True)
    )
    for size, cost in zip(stores, (small, large), strict=True):
        print(f"{title} at {size:,} messages: {cost} (median of {runs})")
    wall, cpu = large.seconds / small.seconds, large.cpu_seconds / small.cpu_seconds
    print(f"{title}: {wall:.2f} times the time, {cpu:.2f} times the CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11, help="of each record and query")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny, small, large = (history(folder, size) for size in (100, 1_000, 100_000))
        for store in (small, large):
            run(store, "doctor", "--repair")
        query = ("query", QUESTION, "--in", "history")
        assert run(large, *query)[1]["results"]
        compare("query", {1_000: small, 100_000: large}, runs, *query)
        record = ("record", "--role", "user", "--content", "One more thing.")
        compare("record", {100: tiny, 100_000: large}, runs, *record)
        for megabytes in (20, 200):
            chatgpt_export(export := folder / "conversations.json", megabytes)
            cost, report = run(folder / f"import-{megabytes}", "import", export)
            added, rate = report["messages_added"], cost.cpu_seconds / megabytes
            print(f"import of {megabytes} MB, {added:,} messages: {cost}; {rate:.3f} s of CPU a MB")


if __name__ == "__main__":
    main()
