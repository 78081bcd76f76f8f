"""How well consolidation merges and supersedes, and how rarely it retires a true fact.

python benchmarks/consolidation_quality.py [--data DIR] [--model multilingual|none] [PATH ...]

A PATH is a folder of labelled stores (*.txt), a file of labelled pairs (*.tsv), a file with a JSON
list of facts that hold together on each line (*.jsonl), or LoCoMo (*.json). Without one, the
project's own sets that the reader was not trained on are scored, and those in DIR.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from user_memory import InMemoryMemoryStore, MemoryClient, Settings

OWN_DATA = Path(__file__).with_name("data")
PUBLIC = ("pairs*.tsv", "project-notes*.jsonl", "personas*.jsonl", "locomo*.json")
START = date(2020, 1, 1)


class Scorer:
    def __init__(self, model: str | None, *, verbose: bool) -> None:
        self._settings = Settings(embedding_model=model) if model else Settings()
        self._verbose = verbose

    def consolidate(self, notes: Sequence[str]) -> tuple[dict[int, tuple[str, int]], list[tuple]]:
        """Consolidate notes that were said a day apart.

        Return the action and successor of each retired note, and the pairs in review, as indexes.
        """
        user = MemoryClient(InMemoryMemoryStore(), settings=self._settings).user("benchmark")
        places = {
            user.add(note, at=(START + timedelta(days=place)).isoformat()).id: place
            for place, note in enumerate(notes)
        }
        report = user.consolidate().to_dict()
        retired = {places[c["id"]]: (c["action"], places[c["kept_id"]]) for c in report["changes"]}
        return retired, [(places[r["older_id"]], places[r["newer_id"]]) for r in report["review"]]

    def note(self, what: str, *texts: str) -> None:
        if self._verbose:
            print(f"    {what}: {' => '.join(texts)}")

    def lives(self, paths: list[Path]) -> None:
        """Score stores with lines of: N | id | date | note | `ends ID`, `same ID` or `-`."""
        counts: Counter[str] = Counter()
        for path in paths:
            rows = [row for row in table(path, " | ") if row[0] == "N"]
            notes, places = [row[3] for row in rows], {row[1]: n for n, row in enumerate(rows)}
            labels = {
                (places[row[4].split()[1]], newer): row[4].split()[0]
                for newer, row in enumerate(rows)
                if row[4] != "-"
            }
            retired, reviews = self.consolidate(notes)
            for (older, newer), label in labels.items():
                applied = older in retired or (label == "same" and newer in retired)
                outcome = (
                    "applied" if applied else "review" if (older, newer) in reviews else "left"
                )
                counts.update([label, f"{label} {outcome}"])
                if not applied:
                    self.note(f"{label}, {outcome}", notes[older], notes[newer])
            may_go = {older for older, _ in labels}
            may_go |= {newer for (_, newer), label in labels.items() if label == "same"}
            for place in retired.keys() - may_go:
                counts["wrong"] += 1
                self.note("RETIRED", notes[place], notes[retired[place][1]])
            for older, newer in set(reviews) - labels.keys():
                counts["needless"] += 1
                self.note("needless", notes[older], notes[newer])
            counts.update(notes=len(notes), true=len(notes) - len(may_go))
        found = counts["ends applied"] + counts["ends review"]
        alike = counts["same applied"] + counts["same review"]
        show("facts that stay true, retired", counts["wrong"], counts["true"])
        show("updates, applied", counts["ends applied"], counts["ends"])
        show("updates, applied or in review", found, counts["ends"])
        show("restatements, merged", counts["same applied"], counts["same"])
        show("either, applied or in review", found + alike, counts["ends"] + counts["same"])
        show("needless reviews, of all notes", counts["needless"], counts["notes"])

    def pairs(self, path: Path) -> None:
        """Score lines of: same, update or both, then the older and the newer note."""
        counts: Counter[str] = Counter()
        for label, older, newer in table(path, "\t"):
            retired, reviews = self.consolidate([older, newer])
            outcome = "review" if reviews else "left"
            if retired:
                outcome = "merged" if next(iter(retired.values()))[0] == "merged" else "superseded"
            if label == "update" and retired:
                outcome = "superseded" if 0 in retired else "reversed"
            counts.update([label, f"{label} {outcome}"])
            if outcome != {"same": "merged", "update": "superseded", "both": "left"}[label]:
                self.note(f"{label}, {outcome}", older, newer)
        either = counts["same"] + counts["update"]
        missed = counts["same left"] + counts["update left"]
        lost = counts["both merged"] + counts["both superseded"]
        show("both stay, but one retired", lost, counts["both"])
        show("updates that kept the older", counts["update reversed"], counts["update"])
        show("same fact, merged", counts["same merged"], counts["same"])
        show("updates, applied", counts["update superseded"], counts["update"])
        show("either, applied or in review", either - missed, either)
        show("both stay, in review", counts["both review"], counts["both"])

    def stores(self, stores: list[list[str]]) -> None:
        """Score lists of facts that hold together, so that whatever is retired counts as wrong."""
        counts: Counter[str] = Counter()
        for notes in stores:
            retired, reviews = self.consolidate(notes)
            counts.update(action for action, _ in retired.values())
            counts.update(notes=len(notes), reviews=len(reviews))
            for place, (action, successor) in retired.items():
                self.note(action, notes[place], notes[successor])
            for older, newer in reviews:
                self.note("review", notes[older], notes[newer])
        show("facts superseded", counts["superseded"], counts["notes"])
        show("facts merged", counts["merged"], counts["notes"])
        show("reviews, of all notes", counts["reviews"], counts["notes"])

    def score(self, path: Path) -> None:
        if path.is_dir():
            english = sorted(path.glob("en-*.txt"))
            others = sorted(set(path.glob("*.txt")) - set(english))
            for name, paths in (("English", english), ("other", others)):
                if paths:
                    print(f"{path.name}, {len(paths)} {name} stores")
                    self.lives(paths)
            return
        print(path.name)
        if path.suffix == ".tsv":
            self.pairs(path)
        elif path.suffix == ".jsonl":
            self.stores(list(map(json.loads, path.read_text("utf-8").splitlines())))
        else:
            self.stores(list(map(observations, json.loads(path.read_text("utf-8")))))


def table(path: Path, separator: str) -> list[list[str]]:
    lines = path.read_text("utf-8").splitlines()
    return [line.split(separator) for line in lines if line and not line.startswith("#")]


def observations(conversation: dict) -> list[str]:
    sessions = conversation["observation"].values()
    return [text for session in sessions for said in session.values() for text, *_ in said]


def show(measure: str, count: int, total: int) -> None:
    print(f"  {measure:32} {count / max(total, 1):7.2%}  {count} of {total}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", help="the search model, which the reader follows")
    parser.add_argument("--verbose", action="store_true", help="print each mistake")
    options = parser.parse_args()
    held_out = OWN_DATA / "held-out"
    own = [held_out / "lives", *sorted(held_out.glob("updates*.tsv")), OWN_DATA / "pairs-fresh.tsv"]
    public = [p for name in PUBLIC for p in sorted(options.data.glob(name))] if options.data else []
    scorer = Scorer(options.model, verbose=options.verbose)
    for path in options.paths or own + public:
        scorer.score(path)


if __name__ == "__main__":
    main()
