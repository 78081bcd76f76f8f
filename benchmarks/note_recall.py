"""How often a search of memories finds the right notes, and nothing for an off-topic question.

python benchmarks/note_recall.py [--data DIR] [--lives DIR ...] [--misses]

`--data` may hold prefeval*.jsonl and off-topic*.txt; the files in benchmarks/data are always used.
`--lives` are folders of stores that span a year, by default benchmarks/data/tuning/lives.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

from user_memory import InMemoryMemoryStore, MemoryClient, UserMemory, load_settings
from user_memory.core.records import Ending, digest
from user_memory.core.times import parse_time
from user_memory.language.words import is_foreign
from user_memory.search import embeddings
from user_memory.search.blobs import pack
from user_memory.search.embeddings import DEFAULT_MODEL, MULTILINGUAL, LocalEmbedder, unit

OWN_DATA = Path(__file__).with_name("data")
ASKED_ON = "2025-12-31"

Pairs = list[tuple[str, str]]  # one person's notes, each with a question that it answers


class Note(NamedTuple):
    id: str
    said: str
    text: str
    label: str  # "ends 3", "same 3" or "-"


class Question(NamedTuple):
    kind: str
    text: str
    needed: str  # ids


def lines(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8").splitlines() if line and line[0] != "#"]


def new_user(model: str) -> UserMemory:
    settings = load_settings().replace(embedding_model=model)
    return MemoryClient(InMemoryMemoryStore(), settings=settings).user("benchmark", mode="notes")


def people(path: Path) -> list[Pairs]:
    if path.suffix == ".tsv":
        return [[tuple(line.split("\t")) for line in lines(path)]]
    found = defaultdict(list)
    for row in map(json.loads, lines(path)):
        found[row["person"]].append((row["preference"], row["question"]))
    return list(found.values())


def measure_pairs(path: Path, off_topic: list[Path], model: str) -> None:
    first, top_three, silent = [], [], defaultdict(list)
    for pairs in people(path):
        user = new_user(model)
        for note, _ in pairs:
            user.add(note)
        for note, question in pairs:
            found = [hit.content for hit in user.search(question)]
            first.append(note in found[:1])
            top_three.append(note in found[:3])
        for file in off_topic:
            silent[file.name] += [not user.search(line) for line in lines(file)]
    print(f"{path.name}: top 3 {mean(top_three):.3f}, first {mean(first):.3f} of {len(first)}")
    for name, outcomes in silent.items():
        print(f"  {name}: no hit {mean(outcomes):.3f} of {len(outcomes)}")


def read_life(path: Path) -> tuple[list[Note], list[Question]]:
    rows = [[cell.strip() for cell in line.split(" | ")] for line in lines(path)]
    notes = [Note(*row[1:]) for row in rows if row[0] == "N"]
    return notes, [Question(*row[1:]) for row in rows if row[0] == "Q"]


def labelled(notes: list[Note], label: str) -> dict[str, str]:
    """Each note that has the label, with the earlier note that it ends or restates."""
    return {note.id: note.label.split()[1] for note in notes if note.label.startswith(label)}


def store_notes(user: UserMemory, notes: list[Note], ended: str) -> None:
    """Those that a later note ends are kept, left out or superseded, as `ended` says."""
    restated, ends = labelled(notes, "same"), labelled(notes, "ends")
    ids = {}
    for note in notes:
        if ended != "left out" or note.id not in ends.values():
            metadata = {"id": restated.get(note.id, note.id)}
            ids[note.id] = user.add(note.text, at=note.said, metadata=metadata).id
        if ended == "superseded" and note.id in ends:
            older, said = ids[ends[note.id]], parse_time(note.said)
            with user.engine.edit("consolidate", "as labelled") as edit:
                edit.retire(older, Ending.SUPERSEDED, "as labelled", said, ids[note.id])


def measure_lives(paths: list[Path], off_topic: list[Path], *, ended: str, misses: bool) -> None:
    """Whether every needed note is in the top 5. A restatement stands for its original."""
    outcomes = defaultdict(list)
    for path in paths:
        notes, questions = read_life(path)
        foreign = mean(is_foreign(note.text) for note in notes) > 0.2
        language = "other languages" if foreign else "English"
        user = new_user(MULTILINGUAL if foreign else DEFAULT_MODEL)
        restated = labelled(notes, "same")
        store_notes(user, notes, ended)
        for kind, text, needed in questions:
            hits = user.search(text, limit=5, as_of=ASKED_ON)
            wanted = {restated.get(each, each) for each in needed.split(",")}
            right = wanted <= {hit.metadata["id"] for hit in hits} if kind != "none" else not hits
            outcomes[language, kind].append(right)
            if misses and not right and kind != "none":
                print(f"{path.stem} {kind}: {text} needs {needed}, got", end=" ")
                print(*(f"{hit.metadata['id']}:{hit.score:.2f}" for hit in hits))
        for file in off_topic:
            outcomes[language, "off-topic"] += [not user.search(line) for line in lines(file)]
    print(f"Ended notes {ended}:")
    for language in sorted({language for language, _ in outcomes}):
        scores = [
            f"{kind} {mean(found):.2f} ({sum(found)}/{len(found)})"
            for (of, kind), found in outcomes.items()
            if of == language
        ]
        print(f"  {language}: {', '.join(scores)}")


def fit_topics() -> None:
    source = Path(embeddings.__file__).with_name("topics.tsv")
    rows = [[cell.split("|") for cell in line.split("\t")] for line in lines(source)]
    arrays = {}
    for name in (DEFAULT_MODEL, MULTILINGUAL):
        model = LocalEmbedder(name).model()
        asked = [np.mean([unit(model.embed_query(q)) for q in row[0]], axis=0) for row in rows]
        notes = unit(np.array([unit(model.embed(answers)).mean(axis=0) for _, answers in rows]))
        # What all notes share says nothing about a topic.
        both = [unit(np.array(asked)), unit(notes - notes.mean(axis=0))]
        arrays[name] = np.array(both, np.float16)
    source.with_suffix(".bin").write_bytes(pack(arrays, {"source": digest(*lines(source))}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of further data")
    parser.add_argument("--lives", type=Path, nargs="+", default=[OWN_DATA / "tuning/lives"])
    parser.add_argument("--model", default=DEFAULT_MODEL, help="for the everyday questions")
    parser.add_argument("--misses", action="store_true", help="print the lives' misses")
    parser.add_argument("--fit-topics", action="store_true", help="rebuild search/topics.bin")
    arguments = parser.parse_args()
    if arguments.fit_topics:
        fit_topics()

    def find(*patterns: str) -> list[Path]:
        folders = filter(None, (arguments.data, OWN_DATA))
        return [path for f in folders for pattern in patterns for path in sorted(f.glob(pattern))]

    for path in find("prefeval*.jsonl", "everyday*.tsv"):
        measure_pairs(path, find("off-topic*.txt"), arguments.model)
    for folder in arguments.lives:
        print(f"{folder}: every needed note in the top 5; for none and off-topic, no hit")
        for ended in ("kept", "left out", "superseded"):
            paths = sorted(folder.glob("*.txt"))
            measure_lives(paths, find("off-topic*.txt"), ended=ended, misses=arguments.misses)


if __name__ == "__main__":
    main()
