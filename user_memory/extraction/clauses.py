"""Cutting a message into the parts that the reader judges, alike in training and in use."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from user_memory.core.text import sentences
from user_memory.extraction.cues import entries, pattern, plain, table

OMITTED = "\0"  # stands for each character of text that is not the user's own
_LONGEST_SENTENCE = 600
_LONG_MESSAGE = 1500
# Characters of context. A message's start and end tend to say whose words the rest are.
_START, _BEFORE, _AFTER, _END = 60, 80, 50, 40

# People who type no capitals still end their sentences.
_STOP = re.compile(r"(?<=\w\w)(?<!\betc)(?<!\bvs)(?:\.| ?[!?]+) +(?=[a-zà-ÿ¿])")
_MARK = re.compile(r"(?<=\S)[,;:] +|\s[-–—]+\s|—|[，；：]|\.\.\.+ *| (?=¿)")
_ASKING = pattern("openings.question", "openings.request")
_JOIN = re.compile(
    rf" (?={pattern('joins.always')} \S+ \S"
    rf"|{pattern('joins.before_subject')} (?:{pattern('openings.subject')}|im |ive |{_ASKING})"
    rf"|(?P<unmarked>{pattern('joins.unmarked')}))",
    re.IGNORECASE,
)
_BINDING = frozenset(entries("joins.binding"))
# "So tired" and "since I was seven" open no clause of their own.
_NO_JOIN = re.compile(
    r"(?:\b(?:am|is|are|was|im|be|not|or|feel|get)|'[ms]) so | so (?:much|many|far)\b"
    r"|since (?:i was|we were|(?:i|we) \w+ed)\b|ever since| because of"
)
_LONE_NOUN = re.compile(r"(?:the|an?|this) \w+", re.IGNORECASE)  # "the app I'm building"
_FILLER = re.compile(rf"(?:{pattern('openings.filler')}|no\b|[ ,;:])*")
_GREETING = re.compile(
    rf"(?:[-*•]\s+|(?:{pattern('openings.filler')}|no(?=,))"
    r"(?:[,:!.]+\s*|\s+(?=(?:i|im|ive|my|we|our|the|this)\b))|(?:and|but|so) |[你您]好，)*",
    re.IGNORECASE,
)
_ASKS, _QUESTION = re.compile(_ASKING), table("openings.question")
_SUBJECT = table("openings.subject")
_CONTINUING, _INTRODUCING = table("openings.continuing"), table("openings.introducing")
_REMEMBER = re.compile(rf"{pattern('openings.remember')}(?: this| that)?(?: [,:])?")
_PERSONAL = re.compile(rf"\b(?:my|our|i am|i have|we are|we have)\b|{pattern('plain.standing')}")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+(?:['’]\w+)?")


class Part(NamedTuple):
    """A clause, by its place in the message."""

    start: int
    end: int
    sentence: int  # where its sentence starts


def parts(message: str) -> list[Part]:
    """The clauses of each sentence, in order. What cannot stand alone stays with its neighbour."""
    found = []
    for start, sentence in _sentences(message):
        for first, last in pairwise([0, *_cuts(sentence), len(sentence)]):
            found.append(Part(start + first, start + len(sentence[:last].rstrip()), start))
    return found


def may_hold_fact(message: str, part: Part) -> bool:
    """False for what plainly holds none, which spares the model most of its work."""
    text = message[part.start : part.end]
    words = gist(text)
    letters = sum(map(str.isalpha, text))
    if OMITTED in text or not words or letters < 0.3 * len(text) or len(text) < 4:
        return False
    if _QUESTION.match(words):
        return bool(_PERSONAL.search(words))
    if len(message) > _LONG_MESSAGE and text.isascii():  # mostly a pasted log or document
        return bool(_SUBJECT.search(words) or _PERSONAL.search(words) or _REMEMBER.match(words))
    return True


def in_context(message: str, part: Part) -> tuple[str, str]:
    """What the reader is shown: the part, and the text around it with a gap in its place."""
    clause = without_greeting(message[part.start : part.end])
    before, after = message[: part.end - len(clause)], message[part.end :]
    if len(before) > _START + _BEFORE:
        before = f"{before[:_START].rsplit(' ', 1)[0]} … {before[-_BEFORE:].split(' ', 1)[-1]}"
    if len(after) > _AFTER + _END:
        after = f"{after[:_AFTER].rsplit(' ', 1)[0]} … {after[-_END:].split(' ', 1)[-1]}"
    context = re.sub(f"{OMITTED}+", '"…"', f"{before} _ {after}")
    return clause, " ".join(context.split())


def without_greeting(text: str) -> str:
    """The text as it was typed, without "ok, so" and the like before it."""
    return _GREETING.sub("", text, count=1) or text


def gist(text: str) -> str:
    """A clause in plain words, from the first that is no filler."""
    return _FILLER.sub("", plain(text), count=1)


def asks(text: str) -> bool:
    """Whether a clause opens as a question or a request does."""
    return bool(_ASKS.match(gist(text)))


def _sentences(message: str) -> Iterator[tuple[int, str]]:
    position = 0
    for sentence in sentences(_STOP.sub("\\g<0>\n", message)):
        start = message.find(sentence, position)
        if start < 0:  # it was joined over a line break, after an abbreviation
            start = message.find(sentence.split()[0], position)
            sentence = message[start : start + len(sentence)]
        position = start + len(sentence.split()[0] if "\n" in sentence else sentence)
        if len(sentence) <= _LONGEST_SENTENCE:
            yield start, sentence


def _cuts(sentence: str) -> Iterator[int]:
    """Where each clause but the first begins."""
    places = {mark.end() for mark in _MARK.finditer(sentence)}
    places |= {join.end() for join in _JOIN.finditer(sentence) if _starts_clause(sentence, join)}
    start = 0
    for place, end in pairwise([*sorted(places - {len(sentence)}), len(sentence)]):
        before, after = sentence[start:place], sentence[place:end]
        in_brackets = before.count("(") > before.count(")")
        if not in_brackets and _stand_apart(before, after):
            start = place
            yield place


def _starts_clause(sentence: str, join: re.Match[str]) -> bool:
    word_before = sentence[: join.start()].rpartition(" ")[2].lower()
    if join["unmarked"]:
        return word_before not in _BINDING and not _LONE_NOUN.fullmatch(sentence, 0, join.start())
    next_words = " ".join(sentence[join.end() :].lower().split()[:3])
    return not _NO_JOIN.search(f"{word_before} {next_words}")


def _stand_apart(before: str, after: str) -> bool:
    opening, following = gist(before), plain(after)
    if not opening or _REMEMBER.fullmatch(opening):
        return False
    if _CONTINUING.match(following):
        return False
    if asks(after) or not gist(after) or (after.endswith("?") and before.endswith(", ")):
        return True
    if _INTRODUCING.match(plain(before)) and before.rstrip().endswith(","):
        return False
    is_short = len(_WORD.findall(after)) <= 3  # an item of a list, a name, an afterthought
    return not is_short or bool(_SUBJECT.match(gist(after))) or after.startswith("我")
