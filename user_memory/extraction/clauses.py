"""Cutting a message into the parts that the reader judges, in training and in use alike."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from user_memory.core.text import sentences
from user_memory.extraction.cues import entries, pattern, plain, table

_LONGEST_SENTENCE = 600  # characters; a longer one is taken for pasted data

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
    r"\A(?!since (?:i|we) \w+ed\b)"  # This "since" tells a time, and belongs to the statement.
    rf"(?:[-*•]\s+|(?:{pattern('openings.filler')}|no(?=,))"
    r"(?:[,:!.]+\s*|\s+(?=(?:i|im|ive|my|we|our|the|this)\b))|(?:and|but|so) |[你您]好，)*",
    re.IGNORECASE,
)
_ASKS = re.compile(_ASKING)
_SUBJECT = table("openings.subject")
_CONTINUING, _INTRODUCING = table("openings.continuing"), table("openings.introducing")
_LEAD_IN = table("openings.remember", "openings.noting")
_OBJECT = re.compile(r"(?: this| that)?(?: [,:])?")
# A statement may end here, though what follows has no subject: "I'm a nurse| and need a plan".
_TAIL = re.compile(rf"(?<=\w),? (?={pattern('joins.tail')} \S+ \S)", re.IGNORECASE)
# In "my wife and I" and "Tom and I", the "and" joins two subjects, not two clauses.
_FIRST_OF_TWO = re.compile(r"(?:^(?:\w+ ){0,2}|\b(?:my|our) (?:\w+ ){1,2})$")
_OWN_SUBJECT = re.compile(r"\b(?:i|we|is|are)\b")
WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+(?:['’]\w+)?")  # in Chinese and Japanese, a character


class Part(NamedTuple):
    """A clause or the tail of one, by its place in the message."""

    start: int
    end: int
    sentence: int  # where its sentence starts
    is_tail: bool  # it has no subject of its own, so no statement can begin with it


def parts(message: str) -> list[Part]:
    """Return the clauses of each sentence in order, each followed by its tails."""
    found = []
    for offset, sentence in _sentences(message):
        clauses = [0, *_cuts(sentence)]
        tails = (tail.end() for tail in _TAIL.finditer(sentence))
        for start, end in pairwise([*sorted({*clauses, *tails}), len(sentence)]):
            end = len(sentence[:end].rstrip())
            found.append(Part(offset + start, offset + end, offset, start not in clauses))
    return found


def without_greeting(text: str) -> str:
    """Return the text as it was typed, but without "ok, so" and the like before it."""
    return _GREETING.sub("", text, count=1) or text


def gist(text: str) -> str:
    """Return a clause in plain words, from the first word that is not a filler."""
    return _FILLER.sub("", plain(text), count=1)


def asks(text: str) -> bool:
    """Tell whether a clause opens as a question or a request does."""
    return bool(_ASKS.match(gist(text)))


def _sentences(message: str) -> Iterator[tuple[int, str]]:
    """Yield each sentence with the place where it starts."""
    position = 0
    for sentence in sentences(_STOP.sub("\\g<0>\n", message)):
        start = message.find(sentence, position)
        if start < 0:  # It was joined over a line break, after an abbreviation.
            start = message.find(sentence.split()[0], position)
            sentence = message[start : start + len(sentence)]
        position = start + len(sentence.split()[0] if "\n" in sentence else sentence)
        if len(sentence) <= _LONGEST_SENTENCE:
            yield start, sentence


def _cuts(sentence: str) -> Iterator[int]:
    """Yield the place where each clause but the first begins."""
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
    """Tell whether a word that often starts a clause does so at this place."""
    word_before = sentence[: join.start()].rpartition(" ")[2].lower()
    if join["unmarked"]:
        return word_before not in _BINDING and not _LONE_NOUN.fullmatch(sentence, 0, join.start())
    next_words = " ".join(sentence[join.end() :].lower().split()[:3])
    return not _NO_JOIN.search(f"{word_before} {next_words}")


def _stand_apart(before: str, after: str) -> bool:
    """Tell whether the texts on both sides of a possible cut each make sense without the other."""
    opening, following = gist(before), plain(after)
    lead_in = _LEAD_IN.match(opening)
    if not opening or (lead_in and _OBJECT.fullmatch(opening, lead_in.end())):
        return False
    if _CONTINUING.match(following):
        return False
    if asks(after) or not gist(after) or (after.endswith("?") and before.endswith(", ")):
        return True
    if following.startswith(("and i ", "and my ")) and not _OWN_SUBJECT.search(opening):
        return not _FIRST_OF_TWO.search(f"{opening} ")
    if _INTRODUCING.match(plain(before)) and before.rstrip().endswith(","):
        return False
    is_short = len(WORD.findall(after)) <= 3  # an item of a list, a name or an afterthought
    return not is_short or bool(_SUBJECT.match(gist(after))) or after.startswith("我")
