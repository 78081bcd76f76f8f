"""Examples for the question: is this part of a message a lasting fact?

In the data, [P] opens a fact about the person, [W] one about their project, [N] anything else.
"""

import random
import re
from collections.abc import Iterator

from training.examples import Example, data_files, lines
from user_memory.extraction.clauses import in_context, may_hold_fact, parts
from user_memory.models.reader import NEITHER, PERSON, PROJECT

EPOCHS = 3
_ANSWERS = {"P": PERSON, "W": PROJECT, "N": NEITHER}
_MARK = re.compile(r"\[([PWN])\] ")
_GREETINGS = ("cool,", "ok", "thanks!", "hi,", "nice,", "Great.", "yeah,", "lol", "no,", "hmm,")
_NOTES = 250  # of each kind in an epoch
_SHORT = 90  # characters
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b|我")


def examples(chance: random.Random, *, other_languages: bool) -> list[Example]:
    """One epoch: each part of each message that the product would ask about."""
    files = data_files("messages", other_languages=other_languages)
    marked = [line for path in files for line in lines(path) if line]
    marked += _notes_as_messages(chance, other_languages)
    marked += _of_both_kinds(marked, chance)
    return [example for line in marked for example in _examples(_retyped(line, chance))]


def _notes_as_messages(chance: random.Random, other_languages: bool) -> list[str]:
    """The first note of a group is a lasting fact, which a user might as well have typed."""
    person, project = [], []
    for path in data_files("groups", other_languages=other_languages):
        notes = [line.split(" | ")[0] for line in lines(path) if line]
        if path.name.startswith("project"):
            project += [f"[W] {note}" for note in notes]
        else:
            person += [f"[P] {note}" for note in notes if _FIRST_PERSON.search(note)]
    return chance.sample(person, _NOTES) + chance.sample(project, _NOTES // 3)


def _of_both_kinds(marked: list[str], chance: random.Random) -> list[str]:
    """Two short messages as one, so that a fact does not take on the kind of its neighbour."""
    short = [line.rstrip(".") for line in marked if len(line) < _SHORT and line.isascii()]
    person, project = (
        chance.sample([line for line in short if line.startswith(mark)], _NOTES)
        for mark in ("[P]", "[W]")
    )
    return [". ".join(chance.sample(pair, 2)) for pair in zip(person, project, strict=True)]


def _retyped(line: str, chance: random.Random) -> str:
    """In another style at times, so that capitals, stops and greetings tell nothing."""
    luck = chance.random()
    if luck > 0.88 and line.isascii():
        return f"[N] {chance.choice(_GREETINGS)} {line}"
    if luck < 0.15:
        line = re.sub(r"(?<!\[)[A-Z]", lambda capital: capital[0].lower(), line)
        return line.replace("'", "").rstrip(".。")
    if luck < 0.4 and line.isascii():
        line = re.sub(r"\bi(m|ve)?\b", lambda i: f"I'{i[1]}" if i[1] else "I", line)
        return line[:4] + line[4].upper() + line[5:] + ("." if line[-1].isalnum() else "")
    return line


def _examples(line: str) -> Iterator[Example]:
    message, facts = "", []
    _, *marked = _MARK.split(line)
    for mark, text in zip(marked[::2], marked[1::2], strict=True):
        if mark != "N":
            facts.append((len(message), len(message) + len(text.rstrip()), _ANSWERS[mark]))
        message += text
    for part in parts(message):
        answer = NEITHER
        for start, end, kind in facts:
            shared = min(end, part.end) - max(start, part.start)
            if 2 * shared >= min(end - start, part.end - part.start):
                answer = kind
        if may_hold_fact(message, part):
            yield Example(*in_context(message, part), answer)
