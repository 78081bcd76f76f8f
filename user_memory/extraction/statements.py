"""Finding a user's lasting statements among the rest of what they type."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from user_memory.extraction import lasting
from user_memory.extraction.clauses import (
    OMITTED,
    Part,
    asks,
    in_context,
    may_hold_fact,
    parts,
    without_greeting,
)
from user_memory.extraction.cues import pattern, plain, table
from user_memory.extraction.own_words import FIRST_PERSON, own_words
from user_memory.extraction.wishes import is_automated, remembered_part, to_forget
from user_memory.language.secrets import redacted

if TYPE_CHECKING:
    from user_memory.models.reader import Reader

_SURE = 0.6  # the probability at which a part is kept
_LIKELY = 0.3  # and at which it stays with a kept part beside it
# A project's rule that goes everywhere does more harm than a person's that stays in one project.
_PROJECT_ODDS = 0.25
_MOST_PARTS = 200  # of one message

_REMEMBER = re.compile(
    rf"^(?:{pattern('openings.remember')}(?: this| that)?[,:]?\s+(?!to\b)|记住[，：])",
    re.IGNORECASE,
)
_CLOSING = re.compile(r"(?:[\s,;:，；：—–-]|\b(?:btw|by the way)$)+$", re.IGNORECASE)
# Where a fact begins that a request only mentions: "what oil goes in my 2014 Corolla".
_MENTION = re.compile(r"\b(?:my|our|i have|i am|i['’]?m|i['’]ve)\b", re.IGNORECASE)
_THIS_PROJECT = table("plain.this_project")
_FOR_GOOD = table("plain.standing")
# A pronoun so early in a statement stands for something that was said before it.
_LEANS = re.compile(
    r"(?:(?!(?:my|our|and)\b)\w+ ){0,4}?(?<!find )(?<!make )(?:it|them|he|she|they|mine)\b"
    r"(?! (?:when|if|is important))|(?:that|those) (?:is|are)\b"
)
_OCCASION = table("times.occasion")


_EVERYWHERE = re.compile(r"\b(?:any|every|all(?: of)?(?: my)?) (?:repo|project|codebase)", re.I)


@dataclass(frozen=True)
class Utterance:
    """A user's message, with as much of its conversation as is needed to judge it."""

    text: str
    opening: str = ""  # the user's first message of the conversation; empty if this is it
    before: str = ""  # the assistant's turn before this message
    in_project: bool = False  # whether it was said while working on a software project


class Statement(NamedTuple):
    """A lasting fact in the user's own words."""

    text: str
    about_project: bool
    confidence: float
    sure: bool  # a sure statement becomes a memory, and any other a suggestion
    everywhere: bool  # the user says that it holds in every project


class _Verdict(NamedTuple):
    fact: float  # the probability that a part is one
    about_project: bool = False


def lasting_statements(
    utterances: Sequence[Utterance], reader: "Reader | None"
) -> list[list[Statement]]:
    """For each message, its facts without the greeting before or the request after.

    With no reader, or one that does not know the message's language, only the plainest are found.
    """
    messages = [
        "" if is_automated(each.text) or to_forget(each.text) else remembered_part(each.text)
        for each in utterances
    ]
    texts = {message: redacted(own_words(message), OMITTED) for message in messages}
    cut = {text: parts(text) for text in texts.values()}
    verdicts: dict[str, dict[Part, _Verdict]] = {text: {} for text in cut}
    questions: list[tuple[str, Part]] = []
    for text, its_parts in cut.items():
        is_read = reader is not None and reader.reads(text)
        for part in [part for part in its_parts if may_hold_fact(text, part)][:_MOST_PARTS]:
            clause = text[part.start : part.end]
            if is_read:
                questions.append((text, part))
            elif lasting.is_plain_fact(clause, text[: part.start][-1000:]):
                verdicts[text][part] = _Verdict(1, lasting.names_project(clause))
            if lasting.is_to_remember(clause):
                verdicts[text][part] = _Verdict(1, lasting.names_project(clause))
    if reader:
        answers = reader.classify([in_context(*question) for question in questions])
        for (text, part), (person, project, _) in zip(questions, answers, strict=True):
            fact = 1 if part in verdicts[text] else person + project
            says_so = _THIS_PROJECT.search(plain(text[part.start : part.end]))
            about_project = says_so or project > _PROJECT_ODDS * person
            verdicts[text][part] = _Verdict(fact, bool(about_project))
    found = {text: list(_statements(text, cut[text], verdicts[text])) for text in cut}
    return [found[texts[message]] for message in messages]


def speaks_of_self(message: str) -> bool:
    """Whether a message may state a fact about its writer, as far as can be told with no model."""
    text = own_words(message)
    clauses = [text[part.start : part.end] for part in parts(text)]
    stated = [clause for clause in clauses if not (asks(clause) or clause.endswith(("?", "？")))]
    return any(FIRST_PERSON.search(clause) or _FOR_GOOD.match(plain(clause)) for clause in stated)


def _statements(text: str, cut: list[Part], verdicts: dict[Part, _Verdict]) -> Iterator[Statement]:
    """Likely parts that follow each other in a sentence are one statement, if one is sure."""
    runs: list[list[int]] = []
    for index, part in enumerate(cut):
        verdict = verdicts.get(part, _Verdict(0))
        if verdict.fact < _LIKELY:
            continue
        if runs and runs[-1][-1] == index - 1:
            before = verdicts[cut[index - 1]]
            both_sure = min(before.fact, verdict.fact) >= _SURE
            two_kinds = both_sure and before.about_project != verdict.about_project
            same_sentence = cut[index - 1].sentence == part.sentence
            if (same_sentence and not two_kinds) or _leans(text, cut, index):
                runs[-1].append(index)
                continue
        runs.append([index])
    for run in runs:
        surest = max(verdicts[cut[index]] for index in run)
        leans = _leans(text, cut, run[0])
        words = text[cut[run[0] - leans].start : cut[run[-1]].end]
        words = _REMEMBER.sub("", without_greeting(words))
        statement = _CLOSING.sub("", words if leans else _without_request(words))
        if statement:
            everywhere = bool(_EVERYWHERE.search(statement))
            about_project = surest.about_project and not everywhere
            confidence = round(float(surest.fact), 2)
            yield Statement(statement, about_project, confidence, confidence >= _SURE, everywhere)


def _leans(text: str, cut: list[Part], index: int) -> bool:
    """Whether a part cannot be understood without the one before it."""
    part = cut[index]
    if index == 0 or OMITTED in text[cut[index - 1].start : part.start]:
        return False
    return bool(_LEANS.match(plain(without_greeting(text[part.start : part.end]))))


def _without_request(statement: str) -> str:
    mention = _MENTION.search(statement)
    is_instruction = plain(statement).startswith("please") or _FOR_GOOD.search(plain(statement))
    if mention and asks(statement) and not is_instruction:
        return statement[mention.start() :].removesuffix("?")
    return statement


def is_occasion(text: str) -> bool:
    """Whether a memory is about one event or plan, rather than about who the user is."""
    return bool(_OCCASION.search(plain(text)))
