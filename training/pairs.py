"""Examples for the question: does the newer note end the older, restate it, or do both hold?

An adapter is trained in stages. The first teaches the question on notes that were written for
this project. Later ones add plain updates with many names, and statements that look alike but hold
together, among them real ones. Each epoch draws afresh from the larger kinds, so that no kind
outweighs the others.
"""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, groupby, permutations
from pathlib import Path
from typing import Any

import numpy as np

from training.examples import DATA, Example, data_files, lines
from user_memory.consolidation.scores import passages
from user_memory.models import model_files
from user_memory.models.embedding_model import LocalModel
from user_memory.models.reader import BOTH, ENDS, PARTLY, SAME, open_multilingual_encoder
from user_memory.models.reader.questions import tagged

EPOCHS = 4
# The second stage repeats this share of the first for each answer, so that it is not forgotten.
REHEARSED = {ENDS: 0.55, SAME: 0.4, PARTLY: 0.5, BOTH: 0.22}
BENCHMARKS = Path(__file__).parents[1] / "benchmarks" / "data"
ANSWERS = {"ends": ENDS, "update": ENDS, "same": SAME, "both": BOTH}
NEAREST = 6
# Notes that are less close than this are about different matters.
OTHER_MATTER = 0.33
DRAWS_PER_WEIGHT = 50  # An epoch draws a block of attributes/ this often for each unit of weight.
SPEAKER = ["I", "I", "I", "", "", "User", "The user"]  # Notes name the user in these ways.
RELATIVES = ["My sister", "My dad", "My wife", "My son", "My boss", "User's brother", "Mum"]
NAMES = ["Ann", "Tom", "Priya", "Kofi", "Mei", "Lars", "Rosa", "Omar", "Dave", "Emily", "Sam", "Jo"]
HEADINGS = ["Rules", "Conventions", "Notes", "Workflow", "Guidelines", "Architecture", "Important"]

Loader = Callable[[Path, random.Random], Iterator[Example]]


def pair(older: str, newer: str, answer: int) -> Example:
    """Make an example. The newer note comes first, like a premise in the base model's training."""
    return Example(newer, older, answer)


def rows(path: Path, separator: str = "|") -> list[list[str]]:
    """Return the cells of each line."""
    pattern = r" \| " if separator == "|" else separator
    return [re.split(pattern, line) for line in lines(path) if line]


def examples(chance: random.Random, *, other_languages: bool) -> list[Example]:
    """Draw one epoch of the first stage."""
    kinds = {
        "groups": from_groups,
        "lives": from_life,
        "together": from_lists,
        "partly": from_partly,
        "tagged": from_tagged,
        "pairs": from_pairs,
    }
    found = from_folders(kinds, chance, other_languages=other_languages)
    for path in [BENCHMARKS / "pairs-hard.tsv", *sorted(BENCHMARKS.glob("pairs-tuning*.tsv"))]:
        drawn = list(from_tidy(path, chance))
        found += chance.sample(drawn, len(drawn) // 2) if other_languages else drawn
    return [roughened(example, chance) for example in found]


def refining_examples(chance: random.Random, data: Path, *, other_languages: bool) -> list[Example]:
    """Draw one epoch of the second stage. `data` is the folder that holds `real/`."""
    kinds = {"attributes": from_attributes, "stories": from_stories}
    found = from_folders(kinds, chance, other_languages=other_languages)
    found += from_places(DATA / "attributes" / "places.tsv", chance)
    real = list(from_real_text(data / "real", chance))
    found += chance.sample(real, len(real) // 2) if other_languages else real
    earlier = examples(chance, other_languages=other_languages)
    rehearsed = [example for example in earlier if chance.random() < REHEARSED[example.answer]]
    return [roughened(contracted(example, chance), chance) for example in found] + rehearsed


def from_folders(
    kinds: Mapping[str, Loader], chance: random.Random, *, other_languages: bool
) -> list[Example]:
    """Draw from each folder with its loader. For the multilingual base, English weighs less."""
    found: list[Example] = []
    for kind, read in kinds.items():
        for path in data_files(kind, other_languages=other_languages):
            drawn = list(read(path, chance))
            if other_languages and is_english(path):
                drawn = chance.sample(drawn, int(len(drawn) * 0.6))
            found += drawn if is_english(path) else [*drawn, *read(path, chance)]
    return found


def is_english(path: Path) -> bool:
    return "other-languages" not in path.parts


def from_groups(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lines of: a note | one that ends it | one that restates it | one that leaves it true."""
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
    """Read lines of: N | id | date | note | `ends ID`, `same ID` or `-`."""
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
    """Read lists, set apart by blank lines, whose notes all hold together."""
    for texts in blocks(path):
        yield from holding_together(texts, chance, english=is_english(path))


def blocks(path: Path) -> list[list[str]]:
    """Return the file's runs of lines, which blank lines set apart."""
    return [list(group) for filled, group in groupby(lines(path), key=bool) if filled]


def holding_together(
    texts: Sequence[str], chance: random.Random, *, english: bool = True
) -> Iterator[Example]:
    """Pair each of the texts, which are all true, with some of its nearest."""
    closeness = cosines(tuple(texts), english)
    for place, text in enumerate(texts):
        others = [other for other in range(len(texts)) if texts[other] != text]
        for other in drawn_near(closeness[place], others, chance):
            yield pair(texts[other], text, BOTH)


def from_stories(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lists whose notes are all on one subject and all hold, so that any two look alike."""
    for texts in blocks(path):
        pairs = list(combinations(texts, 2))
        for older, newer in chance.sample(pairs, len(pairs) * 3 // 4):
            one, other = chance.sample(NAMES, 2)
            notes = [text.replace("{A}", one).replace("{B}", other) for text in (older, newer)]
            if notes == [older, newer] and chance.random() < 0.25:
                heading = chance.choice(["{}: ", "**{}**: "]).format(chance.choice(HEADINGS))
                notes = [heading + note for note in notes]
            if chance.random() < 0.25:
                notes.reverse()
            yield pair(notes[0], notes[1], BOTH)
            if "{A}" in older and chance.random() < 0.05:  # Say the same of the other person.
                yield pair(*(older.format(A=a, B=b) for a, b in permutations((one, other))), BOTH)


def from_real_text(folder: Path, chance: random.Random) -> Iterator[Example]:
    """Draw pairs from what one real person said, or from the rules of one real project."""
    for texts in real_lists(folder):
        yield from holding_together(texts, chance)


@cache
def real_lists(folder: Path) -> list[list[str]]:
    """Return lists of real statements that hold together."""

    def read(name: str) -> list[Any]:
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]

    lists: list[list[str]] = read("people-together.jsonl")
    for row in read("assistant-labelled.jsonl") + read("people-labelled.jsonl"):
        lists.append([fact["quote"] for fact in row["facts"] if fact["mark"] == "P"])
    rules = defaultdict(list)
    for row in read("coding-labelled.jsonl"):
        rules[row["source"]] += [fact["quote"] for fact in row["facts"]]
    for row in read("coding-labelled.jsonl") + read("coding-unlabelled.jsonl"):
        items = re.findall(r"(?m)^\s*(?:[-*]|\d+\.) +(.{15,})", row["text"])
        lists.append([passage for item in items for passage in passages(item)])
    return [texts for texts in [*lists, *rules.values()] if len(texts) > 1]


def from_attributes(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read blocks that each describe an attribute, in lines of: a kind | its entries.

    about: the attribute's name. News about one attribute ends no note about another.
    weight: how often the block is drawn.
    values: a list, in which `*` stands for an invented name.
    is: wordings that state the value, the six plainest first. Each ends any with another value.
    older: wordings that only news of a change ends.
    became: wordings that report a change.
    beside: wordings that look alike and leave the value true.
    many: in place of the last four, wordings that hold of many values at once.
    alongside: what else a person may be, which holds beside the value: a nurse and a vegan.

    In a wording `{}` is the value, and `worded` explains the square brackets.
    """
    attributes = [
        {kind: entries for kind, *entries in (line.split(" | ") for line in block)}
        for block in blocks(path)
    ]
    for attribute in attributes:
        for _ in range(int(DRAWS_PER_WEIGHT * float(attribute["weight"][0]))):
            values = chance.sample(attribute["values"][0].split(", "), 2)
            old, new = (re.sub(r"\*", lambda _: invented_name(chance), v) for v in values)
            if "many" in attribute:
                first = chance.choice(attribute["many"])
                subject = chance.choice(SPEAKER)
                for second in (first, chance.choice([first, *attribute["many"][:3]])):
                    yield pair(worded(first, subject, old), worded(second, subject, new), BOTH)
            else:
                yield from about_one_value(attribute, old, new, chance)
                other = chance.choice(attributes)
                if other["about"] != attribute["about"] and chance.random() < 0.45:
                    yield about_two_attributes(attribute, old, other, chance)


def about_one_value(
    attribute: dict[str, list[str]], old: str, new: str, chance: random.Random
) -> Iterator[Example]:
    """Draw an update from `old` to `new`, and pairs that differ from it only in what matters."""
    subject = again = chance.choice(SPEAKER)
    if chance.random() < 0.2:
        subject = again = chance.choice(NAMES + RELATIVES)
    elif chance.random() < 0.15:
        again = chance.choice(SPEAKER)
    state, other_state = chance.choices(attribute["is"], k=2)
    change, beside = chance.choice(attribute["became"]), chance.choice(attribute["beside"])
    older = worded(state, subject, old)
    yield pair(older, worded(chance.choice([state, other_state]), again, new), ENDS)
    if chance.random() < 0.6:
        earlier = chance.choice(attribute["is"] + attribute.get("older", []) + [change])
        yield pair(worded(earlier, subject, old), worded(change, again, new), ENDS)
    if chance.random() < 0.6:
        yield pair(older, worded(beside, again, new), BOTH)
    update = chance.choice([state, change])
    if chance.random() < 0.4:
        yield pair(worded(beside, subject, old), worded(update, again, new), BOTH)
    if chance.random() < 0.4 and "[" in state:
        stranger = chance.choice([who for who in NAMES + RELATIVES if who != subject])
        one, other = chance.sample([subject, stranger], 2)
        yield pair(worded(state, one, old), worded(update, other, new), BOTH)
    if "alongside" in attribute and chance.random() < 0.7:
        other_kind = chance.choice(attribute["alongside"][0].split(", "))
        notes = [older, worded("[I] [am/is] {}", again, other_kind)]
        yield pair(*chance.sample(notes, 2), BOTH)
    if chance.random() < 0.2:  # The same value again ends nothing.
        plain = (worded(chance.choice(attribute["is"][:6]), who, old) for who in (subject, again))
        yield pair(*plain, SAME)


def about_two_attributes(
    attribute: dict[str, list[str]], old: str, other: dict[str, list[str]], chance: random.Random
) -> Example:
    """Draw a note, and news about another attribute, which does not end it."""
    subject = chance.choice(SPEAKER)
    new = chance.choice([value for value in other["values"][0].split(", ") if "*" not in value])
    newer = worded(chance.choice(other["is"] + other["became"]), subject, new)
    return pair(worded(chance.choice(attribute["is"][:6]), subject, old), newer, BOTH)


def from_places(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lines of places that lie in each other. Whoever lives in one lives in the next."""
    table = [[place for place in row if place != "-"] for row in rows(path, "\t")]
    wordings = ["[I] [live/lives] in {}"] * 3 + ["[I] [am/is] based in {}"]
    for places in table:
        subject = chance.choice(SPEAKER)
        for one, other in permutations(places, 2):
            older, newer = (worded(chance.choice(wordings), subject, p) for p in (one, other))
            yield pair(older, newer, BOTH)
        # A move to a far country has the same form, so only the names can tell the two apart.
        far = chance.choice(table)
        if len(places) == len(far) == 2 and places[1] != far[1]:
            older, newer = (worded(wordings[0], subject, p) for p in (places[0], far[1]))
            yield pair(older, worded("[I] moved to {}", subject, far[1]), ENDS)
            yield pair(older, newer, ENDS)


def worded(wording: str, subject: str, value: str) -> str:
    """Fill in a wording: `[I] [live/lives] in {}` gives "I live in Rome" or "Lives in Rome".

    `[my]` is the subject's possessive at the start of a note, and `[our]` is the same later on.
    """
    first_person = subject == "I"
    possessive = "My" if first_person else f"{subject}'s" if subject else ""
    text = wording.replace("[I]", subject).replace("[my]", possessive)
    text = text.replace("[our]", "my" if first_person else "their")
    text = re.sub(r"\[(\w+)/(\w+)\]", r"\1" if first_person else r"\2", text)
    text = text.replace("{}", value).strip()
    return text[0].upper() + text[1:]


def invented_name(chance: random.Random) -> str:
    """Return a name that no model knows, so that it must learn from the words around it."""
    starts = [*"bdfghklmnprstvwz", "br", "ch", "kr", "st", "th", "qu"]
    ends = [*"aeiou", "an", "el", "or", "in", "ex", "ar", "ys", "und"]
    syllables = (chance.choice(starts) + chance.choice(ends) for _ in range(chance.randint(2, 3)))
    return "".join(syllables).capitalize()


def drawn_near(
    closeness: np.ndarray, others: Sequence[int], chance: random.Random, weight: float = 1
) -> list[int]:
    """Draw some of the nearest notes, which consolidation would pair. Nearer ones are likelier."""
    nearest = sorted(others, key=lambda other: -closeness[other])[:NEAREST]
    return [
        other
        for rank, other in enumerate(nearest)
        if chance.random() < weight * 1.3 * closeness[other] / (rank + 1)
    ]


def from_partly(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lines of: a note that says two things | one that ends one | one that ends both."""
    for note, part, whole in rows(path):
        if part != "-":
            yield pair(note, part, PARTLY)
        if whole != "-":
            yield pair(note, whole, ENDS)


def from_tagged(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lines of: a first tag | a note | one that replaces it | one that leaves it true."""
    for tag, note, replaces, holds in rows(path):
        yield pair(tagged(tag, note), tagged(tag, replaces), ENDS)
        yield pair(tagged(tag, chance.choice([note, replaces])), tagged(tag, holds), BOTH)


def from_pairs(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read lines of: ends, same or both | older | newer."""
    for answer, older, newer in rows(path):
        yield pair(older, newer, ANSWERS[answer])


def from_tidy(path: Path, chance: random.Random) -> Iterator[Example]:
    """Read the benchmarks' short pairs, which mostly differ by a word."""
    table = rows(path, "\t")
    for answer, older, newer in table:
        if answer == "same" and chance.random() < 0.5:
            older, newer = newer, older
        yield pair(older, newer, ANSWERS[answer])
        if answer == "update" and chance.random() < 0.15:
            yield pair(joined(older, chance.choice(table)[1], chance), newer, PARTLY)


def joined(one: str, other: str, chance: random.Random) -> str:
    """Join two notes into one, in either order."""
    first, second = chance.sample([one, other], 2)
    first = first.rstrip(".。")
    if not first.isascii() or chance.random() < 0.5:
        return f"{first}. {second}"
    opening = second if second.startswith(("I ", "I'")) else second[0].lower() + second[1:]
    return first + chance.choice([" and ", ", and ", ", ", "; "]) + opening


def contracted(example: Example, chance: random.Random) -> Example:
    """Write "I am" as "I'm" in half of the notes."""
    first, second = (t.replace("I am ", chance.choice(["I am ", "I'm "])) for t in example[:2])
    return Example(first, second, example.answer)


def roughened(example: Example, chance: random.Random) -> Example:
    """Vary case and full stops, so that the model learns nothing from them."""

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
    """Return the cosine of each two texts, by the model that search would use."""
    vectors = (english_model() if english else open_multilingual_encoder()).embed(texts)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    return vectors @ vectors.T


@cache
def english_model() -> LocalModel:
    name = model_files.ENGLISH_SEARCH
    return LocalModel(model_files.find(name) or model_files.download(name))
