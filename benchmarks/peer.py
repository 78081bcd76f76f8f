"""user-memory beside mem0: the same notes, the same model file, interleaved runs.

python benchmarks/peer.py --venv DIR [--work DIR] [--data DIR]

mem0 is installed into the venv if that is new. It runs with infer=False and no telemetry, on two
local stores: Qdrant, its default, with keyword search; and FAISS, its quickest, which searches by
meaning alone and does not sync its index to disk. Only the set-up uses the network. mem0's seeded
stores are kept for the next run.

Left out of mem0: the LLM, a reranker, and spaCy, which adds lemmas and takes time to load. To
include spaCy, install it and en_core_web_sm in the venv. Its BM25 gets our stop words.

A whole query follows an add, so it includes the embedding that our `add` put off.
"""

import argparse
import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import locomo
import locomo_recall
import timing
from timing import System
from timing_worker import MODEL

from user_memory.language.word_lists import ENGLISH_GRAMMAR
from user_memory.models import model_files

PACKAGES = ("mem0ai==2.2.1", "fastembed==0.10.0", "faiss-cpu")
PEERS = ("mem0-qdrant", "mem0-faiss")
SIZES = [1_000, 10_000]
CALLS = 61

_DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
files = ["*.json", "onnx/model_quantized.onnx"]
snapshot_download(sys.argv[1], allow_patterns=files, cache_dir=sys.argv[2])
"""


class Measure(NamedTuple):
    title: str
    unit: str

    def compare(self, values: dict[str, float]) -> str:
        """Compare our figure, which is the first, with the better of the peers'."""
        ours, theirs = next(iter(values.values())), min(values[name] for name in PEERS)
        if self.unit == "MiB":
            return f"{ours / theirs:.2f} of the memory"
        return f"{theirs / ours:.{1 if theirs > 2 * ours else 2}f} times as fast"

    def show(self, value: float) -> str:
        return f"{value:,.{int(value < 100)}f} {self.unit}"


PROCESS_ADD = Measure("Whole process: add", "ms")
PROCESS_QUERY = Measure("Whole process: query", "ms")
ADD = Measure("Running process: add, durable on return", "ms")
SEARCH = Measure("Running process: search, with nothing left to embed", "ms")
ADD_AND_SEARCH = Measure("Running process: an add and then a search", "ms")
PEAK = Measure("Peak memory of a query", "MiB")

Figures = dict[Measure, dict[str, float]]  # by the system's name, ours first


def set_up(venv: Path, work: Path) -> list[System]:
    python, models = venv.absolute() / "bin/python", work / "models"
    peers = [System(name, python, work) for name in PEERS]
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    if not peers[0].versions("mem0ai"):
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES], check=True)
    if not any(models.rglob("*.onnx")):
        quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run([python, "-c", _DOWNLOAD, MODEL, models], check=True, env=quiet)
    if not filecmp.cmp(next(models.rglob("*.onnx")), model_files.find(MODEL).graph, shallow=False):
        raise SystemExit(f"The model in {models} is not the one that user-memory has.")
    (models / "english.txt").write_text("\n".join(sorted(ENGLISH_GRAMMAR)))
    return peers


def measure(systems: list[System], size: int, count: int) -> Figures:
    measures = (PROCESS_ADD, PROCESS_QUERY, ADD, SEARCH, ADD_AND_SEARCH, PEAK)
    seen = {each: defaultdict(list) for each in measures}
    with ExitStack() as stack:
        stores = {system: stack.enter_context(system.store(size)) for system in systems}
        rounds = timing.rounds(size, count + CALLS + 1)
        for note, question in rounds[:count]:
            for system, store in stores.items():
                added = system.process(store, "add", note)
                asked = system.process(store, "query", question)
                seen[PROCESS_ADD][system.name].append(added.milliseconds)
                seen[PROCESS_QUERY][system.name].append(asked.milliseconds)
                seen[PEAK][system.name].append(asked.mebibytes)
        running = {s.name: stack.enter_context(s.running(store)) for s, store in stores.items()}
        for ask in running.values():
            ask("query", "Is the model loaded?")
        for (note, question), (_, other) in pairwise(rounds[count:]):
            for name, ask in running.items():
                time.sleep(0.1)  # onnxruntime's threads in the one before may still be spinning
                added, first = ask("add", note)[0], ask("query", question)[0]
                seen[ADD][name].append(added)
                seen[ADD_AND_SEARCH][name].append(added + first)
                seen[SEARCH][name].append(ask("query", f"And also: {other}")[0])
    return {m: {name: median(runs) for name, runs in each.items()} for m, each in seen.items()}


def report(size: int, figures: Figures) -> None:
    rows = (
        [measure.title, *map(measure.show, values.values()), measure.compare(values)]
        for measure, values in figures.items()
    )
    timing.print_table((f"{size:,} notes", *figures[PEAK], "Beside the better of the two"), rows)


_COLUMN_WIDTH, _LONGEST_BAR = 440, 240


def chart(figures_by_size: dict[int, Figures]) -> str:
    """Draw a column for each size, with a group of bars for each measure on its own scale."""
    parts, y = [], 0
    for column, (size, figures) in enumerate(figures_by_size.items()):
        x, y = 16 + column * _COLUMN_WIDTH, 32
        heading = f"{size:,} notes. Shorter is better."
        parts.append(f'<text x="{x}" y="26" font-size="16" font-weight="bold">{heading}</text>')
        for measure, values in figures.items():
            y += 26
            parts.append(f'<text x="{x}" y="{y}" font-weight="bold">{measure.title}</text>')
            for name, value in values.items():
                y += 20
                left, wide = x + 104, _LONGEST_BAR * value / max(values.values())
                fill = "#9aa3ad" if name in PEERS else "#1a6fc4"
                parts += [
                    f'<text x="{x}" y="{y}">{name}</text>',
                    f'<rect x="{left}" y="{y - 12}" width="{wide:.1f}" height="15" fill="{fill}"/>',
                    f'<text x="{left + wide + 6:.1f}" y="{y}">{measure.show(value)}</text>',
                ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_COLUMN_WIDTH * len(figures_by_size)}" '
        f'height="{y + 20}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">'
        "<title>Time and memory of user-memory and of mem0</title>"
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([opening, background, *parts, "</svg>\n"])


def recalls_as_notes(system: System, conversation: locomo.Conversation) -> list[float]:
    """Each message is one memory, with its speaker and date in the text."""
    messages = conversation.messages
    texts = [
        f"{m.name}: {m.content} ({datetime.fromisoformat(m.timestamp):%d %B %Y})" for m in messages
    ]
    with tempfile.TemporaryDirectory() as store, system.running(Path(store)) as ask:
        turns = dict(zip(ask("seed", texts)[1], (m.id for m in messages), strict=True))
        return [
            locomo.recall(question, [turns[hit] for hit in ask("query", question.text)[1]])
            for question in conversation.questions
        ]


def report_recall(systems: list[System], conversations: list[locomo.Conversation]) -> None:
    imported = (locomo_recall.recalls(conversation, MODEL) for conversation in conversations)
    found = {"user-memory, as history": [share for each in imported for _, share in each]}
    for system in systems:
        shares = [share for each in conversations for share in recalls_as_notes(system, each)]
        found[f"{system.name}, a memory for each message"] = shares
    timing.print_table(
        ("LoCoMo", "Questions", "Recall at 10"),
        ((name, str(len(each)), f"{sum(each) / len(each):.3f}") for name, each in found.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, required=True, help="mem0's venv; made if missing")
    parser.add_argument("--work", type=Path, help="for the stores; default: inside the venv")
    parser.add_argument("--data", type=Path, help="a folder with locomo*.json, to measure recall")
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES)
    parser.add_argument("--rounds", type=int, default=7, help="of whole processes")
    parser.add_argument("--chart", type=Path, default=timing.HERE.parent / "docs/benchmarks.svg")
    options = parser.parse_args()
    conversations = options.data and locomo.load(options.data)
    # The temporary folder may be in memory, where a durable write costs nothing.
    with timing.ours(options.work or options.venv / "work") as ours:
        for seeded in ours.work.glob(f"{ours.name}-*"):  # An earlier version may have written it.
            shutil.rmtree(seeded)
        systems = [ours, *set_up(options.venv, ours.work)]
        figures = {}
        for size in options.sizes:
            figures[size] = measure(systems, size, options.rounds)
            report(size, figures[size])
        if options.sizes == SIZES:  # A run of other sizes must not replace the manual's picture.
            options.chart.write_text(chart(figures))
        if conversations:
            report_recall(systems, conversations)
    if options.sizes:
        print(f"Medians of {options.rounds} processes and of {CALLS} calls. {timing.machine()}.")
    print(f"Both use {MODEL}, onnx/model_quantized.onnx.")
    print(ours.versions("user-memory", "onnxruntime", "tokenizers"))
    theirs = ("mem0ai", "qdrant-client", "faiss-cpu", "fastembed", "onnxruntime", "spacy")
    print(systems[1].versions(*theirs))


if __name__ == "__main__":
    main()
