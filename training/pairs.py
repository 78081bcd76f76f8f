"""Examples for the question: does the newer note end the older, restate it, or do both hold?

Each epoch draws afresh from the larger kinds, so that no kind outweighs the others.
"""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from training.examples import Example, data_files, lines
from user_memory.models import model_files
from user_memory.models.embedding_model import LocalModel
from user_memory.models.reader import BOTH, ENDS, PARTLY, SAME, open_multilingual_encoder
from user_memory.models.reader.questions import tagged

EPOCHS = 4
BENCHMARKS = Path(__file__).parents[1] / "benchmarks" / "data"
ANSWERS = {"ends": ENDS, "update": ENDS, "same": SAME, "both": BOTH}
NEAREST = 6
# Notes that are less close than this are about different matters.
OTHER_MATTER = 0.33


def pair(older: str, newer: str, answer: int) -> Example:
    """The newer note comes first, as a premise does in what the base model was trained on."""
    return Example(newer, older, answer)


def rows(path: Path, separator: str = "|") -> list[list[str]]:
    """The cells of each line."""
    pattern = r" \| " if separator == "|" else separator
    return [re.split(pattern, line) for line in lines(path) if line]


def examples(chance: random.Random, *, other_languages: bool) -> list[Example]:
    """One epoch."""
    found: list[Example] = []
    kinds = {
        "groups": from_groups,
        "lives": from_life,
        "together": from_lists,
        "partly": from_partly,
        "tagged": from_tagged,
        "pairs": from_pairs,
    }
    for kind, read in kinds.items():
        for path in data_files(kind, other_languages=other_languages):
            drawn = list(read(path, chance))
            if other_languages and is_english(path):
                drawn = chance.sample(drawn, int(len(drawn) * 0.6))
            found += drawn if is_english(path) else [*drawn, *read(path, chance)]
    for path in [BENCHMARKS / "pairs-hard.tsv", *sorted(BENCHMARKS.glob("pairs-tuning*.tsv"))]:
        drawn = list(from_tidy(path, chance))
        found += chance.sample(drawn, len(drawn) // 2) if other_languages else drawn
    return [roughened(example, chance) for example in found]


def is_english(path: Path) -> bool:
    return "other-languages" not in path.parts


def from_groups(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lines of: a note | one that ends it | one that restates it | one that leaves it true."""
    groups = rows(path)
    count = len(groups)
    closeness = cosines(tuple(row[cell] for cell in (0, 1) for row in groups), is_english(path))
    for place, (note, ends, restates, holds) in enumerate(groups):
        # News of a change must not end whatever note happens to be near it.
        others = np.flatnonzero(closeness[place, :count] < OTHER_MATTER).tolist()
        for near in drawn_near(closeness[count + place], others, chance):
            yield pair(groups[near][chance.choice([0, 2])], ends, BOTH)
        one, other = chance.sample([note, restates], 2)
        yield pair(note, ends, ENDS)
        yield pair(one, holds, BOTH)
        if chance.random() < 0.6:
            yield pair(one, other, SAME)
        if chance.random() < 0.3:
            yield pair(restates, ends, ENDS)
        if chance.random() < 0.2:
            yield pair(holds, other, BOTH)
        # Another line of the same file is in the same style, and nearly always on another matter.
        aside = chance.choice(groups)[0]
        draw = chance.random()
        if aside == note:
            continue
        if draw < 0.15:
            yield pair(joined(one, aside, chance), ends, PARTLY)
        elif draw < 0.20:
            yield pair(one, joined(ends, aside, chance), ENDS)
        elif draw < 0.24:
            yield pair(joined(one, aside, chance), chance.choice([holds, other]), BOTH)


def from_life(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lines of: N | id | date | note | `ends ID`, `same ID` or `-`."""
    notes = [row[1:] for row in rows(path) if row[0] == "N"]
    texts = [text for _, _, text, _ in notes]
    places = {row[0]: place for place, row in enumerate(notes)}
    matter = list(range(len(notes)))  # notes that a chain of labels joins share a number
    closeness = cosines(tuple(texts), is_english(path))
    for place, (*_, text, label) in enumerate(notes):
        relation, *targets = re.split(r"[ ,]+", label)
        for older in (places[target] for target in targets):
            matter[place] = matter[older]
            yield pair(texts[older], text, ANSWERS[relation])
        others = [older for older in range(place) if matter[older] != matter[place]]
        for older in drawn_near(closeness[place], others, chance, 4 if targets else 1):
            yield pair(texts[older], text, BOTH)


def from_lists(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lists, set apart by blank lines, whose notes all hold together."""
    for filled, group in groupby(lines(path), key=bool):
        texts = tuple(group)
        if not filled:
            continue
        closeness = cosines(texts, is_english(path))
        for place, text in enumerate(texts):
            others = [other for other in range(len(texts)) if other != place]
            for other in drawn_near(closeness[place], others, chance):
                yield pair(texts[other], text, BOTH)


def drawn_near(
    closeness: np.ndarray, others: Sequence[int], chance: random.Random, weight: float = 1
) -> list[int]:
    """Some of the nearest, as consolidation would pair them: the nearer, the likelier."""
    nearest = sorted(others, key=lambda other: -closeness[other])[:NEAREST]
    return [
        other
        for rank, other in enumerate(nearest)
        if chance.random() < weight * 1.3 * closeness[other] / (rank + 1)
    ]


def from_partly(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lines of: a note that says two things | one that ends one of them | one that ends both."""
    for note, part, whole in rows(path):
        if part != "-":
            yield pair(note, part, PARTLY)
        if whole != "-":
            yield pair(note, whole, ENDS)


def from_tagged(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lines of: a first tag | a note | one that replaces it | one that leaves it true."""
    for tag, note, replaces, holds in rows(path):
        yield pair(tagged(tag, note), tagged(tag, replaces), ENDS)
        yield pair(tagged(tag, chance.choice([note, replaces])), tagged(tag, holds), BOTH)


def from_pairs(path: Path, chance: random.Random) -> Iterator[Example]:
    """Lines of: ends, same or both | older | newer."""
    for answer, older, newer in rows(path):
        yield pair(older, newer, ANSWERS[answer])


def from_tidy(path: Path, chance: random.Random) -> Iterator[Example]:
    """The benchmarks' short pairs, which mostly differ by a word."""
    table = rows(path, "\t")
    for answer, older, newer in table:
        if answer == "same" and chance.random() < 0.5:
            older, newer = newer, older
        yield pair(older, newer, ANSWERS[answer])
        if answer == "update" and chance.random() < 0.15:
            yield pair(joined(older, chance.choice(table)[1], chance), newer, PARTLY)


def joined(one: str, other: str, chance: random.Random) -> str:
    """Two notes as one, in either order."""
    first, second = chance.sample([one, other], 2)
    first = first.rstrip(".。")
    if not first.isascii() or chance.random() < 0.5:
        return f"{first}. {second}"
    opening = second if second.startswith(("I ", "I'")) else second[0].lower() + second[1:]
    return first + chance.choice([" and ", ", and ", ", ", "; "]) + opening


def roughened(example: Example, chance: random.Random) -> Example:
    """Case and full stops must tell nothing."""

    def rough(text: str) -> str:
        draw = chance.random()
        if draw < 0.06:
            return text.lower().rstrip(".")
        if draw < 0.16:
            return text.rstrip(".") if text.endswith((".", "。")) else f"{text}."
        return text

    return Example(rough(example.first), rough(example.second), example.answer)


@cache
def cosines(texts: tuple[str, ...], english: bool) -> np.ndarray:
    """How close each two of the texts are, by the model that search would use."""
    vectors = (english_model() if english else open_multilingual_encoder()).embed(texts)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return vectors @ vectors.T


@cache
def english_model() -> LocalModel:
    name = model_files.ENGLISH_SEARCH
    return LocalModel(model_files.find(name) or model_files.download(name))
