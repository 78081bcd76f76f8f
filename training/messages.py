"""Examples for the question: is this part of a message a lasting fact?

They come from real messages (see real.py) and from those written for this project. In a written
one, [P] opens a fact about the person, [W] one about their project, and [N] anything else.
"""

import random
import re
from pathlib import Path

from training.examples import DATA, data_files, lines
from training.real import Fact, Labelled, real_messages
from user_memory.extraction.own_words import own_words
from user_memory.extraction.passages import PASSING_SCORE, CutMessage
from user_memory.extraction.plain_facts import is_make_believe
from user_memory.models.reader import NEITHER, PERSON, PROJECT, Passage

EPOCHS = 3
DOUBTFUL = -1  # the answer for a part that counts neither way
_ANSWERS = {"P": PERSON, "W": PROJECT, "?": DOUBTFUL}
_MARK = re.compile(r"\[([PWN])\] ")
_BARE_MENTION = re.compile(r"(?:my|our) \S+", re.IGNORECASE)  # "my cat" is no statement
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b|我")
_WHOLE = re.compile(r"(?:i|im|ive|my|we)\b(?: ?\S+){3}|我", re.IGNORECASE)
_GREETINGS = ("cool,", "ok", "thanks!", "hi,", "nice,", "Great.", "yeah,", "lol", "no,", "hmm,")
_MADE_UP = 250  # messages of each made-up kind in an epoch
_SHORT = 160  # characters
# How often an epoch holds a message of each kind, on average: with a fact, and without one.
_REPEATS = {
    "assistant": (1.7, 0.8),
    "coding": (2, 1),
    "people": (0.35, 0.2),
    "written": (0.4, 0.45),
    "written prompt": (0.8, 0.9),
    "foreign": (1.3, 1.3),
}
_ENGLISH_SHARE = 0.5  # of the English messages, what the multilingual reader sees in an epoch
_WITH_BORROWED_CONTEXT = 0.25


def examples(
    chance: random.Random, data: Path, *, other_languages: bool
) -> list[tuple[Passage, list[int]]]:
    """Return one epoch's passages, each with the answers for its parts.

    They hold every fact, and mostly such other parts as the gate lets through.
    """
    found = []
    for labelled in epoch(chance, data, other_languages=other_languages):
        is_foreign = labelled.kind == "foreign"
        if other_languages and not is_foreign and chance.random() > _ENGLISH_SHARE:
            continue
        message, answers = with_answers(labelled)
        luck = chance.gauss(0, 0.7)  # It varies which of the easy parts are left out.
        wanted = [
            index
            for index, (answer, score) in enumerate(zip(answers, message.gate_scores, strict=True))
            if answer in (PERSON, PROJECT) or score + luck > PASSING_SCORE or is_foreign
        ]
        for span, passage in message.passages(wanted)[:2]:
            if any(answers[index] != DOUBTFUL for index in span):
                found.append((passage, [answers[index] for index in span]))
    return found


def epoch(chance: random.Random, data: Path, *, other_languages: bool) -> list[Labelled]:
    """Return a random mixture of real, written and made-up messages."""
    real = [_decided(each, chance) for each in real_messages(data) if not each.is_held_out]
    written = []
    for path in data_files("messages", other_languages=other_languages):
        kind = "written prompt" if path.name.startswith("coding") else "written"
        kind = kind if path.parent.parent == DATA else "foreign"
        parsed = (_parse(_retyped(line, chance)) for line in lines(path) if line)
        written += (each._replace(kind=kind) for each in parsed)
    mixture = []
    for each in real + written:
        repeats = _REPEATS[each.kind][not each.facts]
        mixture += [each] * int(repeats + chance.random())
    mixture += _notes_as_messages(chance, other_languages)
    mixture += _inside_real_messages(written, real, chance)
    mixture = _with_borrowed_context(mixture, real, written, chance)
    return mixture + _bare_facts(real, written, chance)


def with_answers(labelled: Labelled) -> tuple[CutMessage, list[int]]:
    """Cut a message as the product does, and give each part the answer of the fact it overlaps."""
    message = CutMessage(own_words(labelled.text), labelled.opening, labelled.before)
    answers = [NEITHER] * len(message.parts)
    for mark, quote in labelled.facts:
        start = message.text.find(quote)
        for index, part in enumerate(message.parts if start >= 0 else []):
            shared = min(start + len(quote), part.end) - max(start, part.start)
            if 2 * shared >= min(len(quote), part.end - part.start):
                answers[index] = DOUBTFUL if _BARE_MENTION.fullmatch(quote) else _ANSWERS[mark]
    return message, answers


def _decided(labelled: Labelled, chance: random.Random) -> Labelled:
    """Count half of the doubtful facts in coding prompts, since certain ones are so few."""
    if labelled.kind != "coding" or chance.random() < 0.5:
        return labelled
    facts = (Fact("W", fact.quote) if fact.mark == "?" else fact for fact in labelled.facts)
    return labelled._replace(facts=tuple(facts))


def _parse(line: str) -> Labelled:
    """Read `marked message`, or `opening || assistant's turn || marked message`."""
    *context, marked = re.sub(r" ?⏎ ?|\\n", "\n", line).split("||")
    _, *stretches = _MARK.split(marked)
    marks, texts = stretches[::2], stretches[1::2]
    facts = (Fact(m, text.strip()) for m, text in zip(marks, texts, strict=True) if m != "N")
    return Labelled("".join(texts), tuple(facts), *map(str.strip, context))


def _retyped(line: str, chance: random.Random) -> str:
    """Change a line's style at times, so that capitals, stops and greetings tell nothing."""
    luck = chance.random()
    if not (line.isascii() and line.startswith("[")):
        return line
    if luck > 0.9:
        return f"[N] {chance.choice(_GREETINGS)} {line}"
    if luck < 0.15:
        line = re.sub(r"(?<!\[)[A-Z]", lambda capital: capital[0].lower(), line)
        return line.replace("'", "").rstrip(".")
    if luck < 0.45:
        line = re.sub(r"\bi(m|ve)?\b", lambda i: f"I'{i[1]}" if i[1] else "I", line)
        return line[:4] + line[4].upper() + line[5:] + ("." if line[-1].isalnum() else "")
    return line


def _notes_as_messages(chance: random.Random, other_languages: bool) -> list[Labelled]:
    """The first note of a group is a lasting fact, which a user might as well have typed."""
    person, project = [], []
    for path in data_files("groups", other_languages=other_languages):
        notes = [line.split(" | ")[0] for line in lines(path) if line]
        if path.name.startswith("project"):
            project += [f"[W] {note}" for note in notes]
        else:
            person += [f"[P] {note}" for note in notes if _FIRST_PERSON.search(note)]
    return [*map(_parse, chance.sample(person, _MADE_UP) + chance.sample(project, _MADE_UP // 4))]


def _inside_real_messages(
    written: list[Labelled], real: list[Labelled], chance: random.Random
) -> list[Labelled]:
    """Join written messages to real ones, so that a real style does not mean "no fact"."""
    short = [each for each in written if len(each.text) < _SHORT and each.text.isascii()]
    joined = []
    prompts = [each for each in short if each.kind == "written prompt"]
    for kind, guests in (
        ("assistant", [each for each in short if {fact.mark for fact in each.facts} == {"P"}]),
        ("coding", [each for each in prompts if each.facts]),
        ("coding", [each for each in prompts if not each.facts]),
    ):
        hosts = [each for each in _plain_requests(real, kind) if len(each.text) < 2 * _SHORT]
        for guest in chance.sample([each for each in guests if not each.before], _MADE_UP):
            first, second = chance.sample([guest.text, chance.choice(hosts).text], 2)
            gap = chance.choice([". " if first[-1].isalnum() else " "] * 3 + ["\n"])
            joined.append(guest._replace(text=first + gap + second))
    return joined


def _with_borrowed_context(
    mixture: list[Labelled], real: list[Labelled], written: list[Labelled], chance: random.Random
) -> list[Labelled]:
    """Give some messages a harmless context, so that having one tells nothing."""
    openings = {kind: _plain_requests(real, kind) for kind in ("assistant", "coding")}
    turns = [each.before for each in written if each.facts and each.before.endswith(".")]
    turns += ["How can I help you today?", "Is there anything else you would like to know?"] * 20
    for index, each in enumerate(mixture):
        if not (each.opening or each.before) and chance.random() < _WITH_BORROWED_CONTEXT:
            is_coding = each.kind in ("coding", "written prompt")
            is_coding |= any(fact.mark == "W" for fact in each.facts)
            opening = chance.choice(openings["coding" if is_coding else "assistant"]).text
            before = chance.choice([*chance.sample(turns, 2), ""])
            mixture[index] = each._replace(opening=opening, before=before)
    return mixture


def _bare_facts(
    real: list[Labelled], written: list[Labelled], chance: random.Random
) -> list[Labelled]:
    """Return facts with no request around them, alone and in twos, after various openings.

    A fact is none after an opening that starts a game or a dictation. The same fact also comes
    after a harmless opening, so that only the opening's meaning tells the two apart.
    """
    facts = [fact for each in written if not each.before for fact in each.facts]
    person = [fact for fact in facts if fact.mark == "P" and _WHOLE.match(fact.quote)]
    project = [fact for fact in facts if fact.mark == "W"]
    games = lines(DATA / "make-believe.txt")
    requests = _plain_requests(real, "assistant") + _plain_requests(real, "coding")
    harmless = [each.text for each in requests if len(each.text) < _SHORT // 3]
    harmless += [*_GREETINGS, "hi", "Hello", "hey there"] * (len(harmless) // 60)
    turns = [each.before for each in written if is_make_believe(each.opening)]
    found = []
    for number in range(2 * _MADE_UP):
        fact, other = chance.sample(person, 2)
        found.append(Labelled(fact.quote, (fact,), chance.choice(harmless)))
        if number % 2:
            turn = chance.choice([chance.choice(turns), ""])
            found.append(Labelled(fact.quote, (), chance.choice(games), turn))
        two = chance.sample([fact, other if number % 2 else chance.choice(project)], 2)
        joint = chance.choice([". ", " and ", ", "] if number % 2 else [". "])
        text = two[0].quote.rstrip(".,") + joint + two[1].quote
        marked = tuple(Fact(each.mark, each.quote.rstrip(".,")) for each in two)
        found.append(Labelled(text, marked, chance.choice([chance.choice(harmless), "", ""])))
    return found


def _plain_requests(real: list[Labelled], kind: str) -> list[Labelled]:
    """Return the real messages that hold no fact, start no game and introduce no pasted text."""
    rows = (each for each in real if each.kind == kind and not each.facts)
    return [each for each in rows if ":" not in each.text and not is_make_believe(each.text)]
