"""Messages that real people typed, with their labels. The text is read from outside the repository.

A row of DIR/real/*-labelled.jsonl carries its own labels. Ours are in data/real-labels.tsv: the
digest of a row, and a mark with offsets for each fact. They replace any that the row carries.
"""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from training.examples import DATA, lines

LABELS = DATA / "real-labels.tsv"
# How many rows of each file have been labelled, from its start. One with no label holds no fact.
ROWS_READ = {"assistant-unlabelled": 7360, "coding-unlabelled": 1956, "people-unlabelled": 3000}
# Nothing is trained on these sources, so that benchmarks/extraction.py can score on them.
HELD_OUT = {
    "lmarena/arena-hard-auto",
    "Open-Assistant/oasst-model-eval",
    "obsessiondb/chkit",
    "ClusterCockpit/cc-backend",
    "specstoryai/getspecstory",
    "cloudflare/workers-oauth-provider",
}
# Nine in ten chat messages have this source. A fifth of it is held out too, as a second sample.
LARGEST_SOURCE = "TurkuNLP/oasst-fi"


class Fact(NamedTuple):
    """A stretch of a message. Its mark is P (the person), W (their project) or ? (in doubt)."""

    mark: str
    quote: str


class Labelled(NamedTuple):
    """A message with its lasting facts, and what is known of its conversation."""

    text: str
    facts: tuple[Fact, ...] = ()
    opening: str = ""
    before: str = ""
    kind: str = "written"  # or written prompt, or foreign; if real, assistant, coding or people
    source: str = ""

    @property
    def is_held_out(self) -> bool:
        """Whether it is kept for scoring. Rows that begin alike are kept on the same side."""
        in_sample = self.source == LARGEST_SOURCE and int(digest(self.text[:30]), 16) % 5 == 0
        return in_sample or self.source in HELD_OUT


def digest(text: str, before: str = "") -> str:
    """Return the name under which a row's labels are stored."""
    return hashlib.sha256(f"{before}\n{text}".encode()).hexdigest()[:12]


@cache
def real_messages(data: Path) -> list[Labelled]:
    """Return every labelled row of `data`/real."""
    ours = {name: facts for name, *facts in map(str.split, lines(LABELS))}
    files = sorted(data.glob("real/*labelled.jsonl"))
    if not files:
        raise SystemExit(f"There is no real/*labelled.jsonl in {data}.")
    found = []
    for path in files:
        with path.open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file][: ROWS_READ.get(path.stem)]
        for row in rows:
            text, before = row["text"], row.get("before") or ""
            facts = [Fact(fact["mark"], fact["quote"]) for fact in row.get("facts", [])]
            if (labels := ours.get(digest(text, before))) is not None:
                places = (label.split(":") for label in labels)
                facts = [Fact(mark, text[int(start) : int(end)]) for mark, start, end in places]
            kind = path.stem.partition("-")[0]
            found.append(Labelled(text, tuple(facts), "", before, kind, row["source"]))
    return found
