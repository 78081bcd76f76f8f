"""Finding a user's lasting statements among the rest of what they type.

A message is reduced to the user's own words and cut into parts. The reader gives each promising
part a probability of being a fact. Likely parts are then joined into statements that read well
alone. See docs/reader.md.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from user_memory.extraction.clauses import WORD, asks, gist, parts, without_greeting
from user_memory.extraction.cues import pattern, plain, table
from user_memory.extraction.own_words import FIRST_PERSON, OMITTED, own_words
from user_memory.extraction.passages import CutMessage
from user_memory.extraction.plain_facts import (
    asks_to_remember,
    is_make_believe,
    is_plain_fact,
    names_project,
    without_remember,
)
from user_memory.extraction.wishes import is_automated, remembered_part, without_requests_to_forget
from user_memory.language.secrets import redacted
from user_memory.language.word_lists import ENGLISH_GRAMMAR

if TYPE_CHECKING:
    from user_memory.models.reader import Reader

# The probabilities from which a part becomes a memory, and from which it becomes a suggestion.
SURE, PLAUSIBLE = 0.92, 0.07
# This is enough for a fact about the project in hand, since a wrong one stays in that project.
SURE_IN_PROJECT = 0.6
_JOINS = 0.3  # the probability from which a part stays with the one before, or a fragment counts
_SUREST = 0.99  # a confidence of 1 is kept for what the user asked to have remembered
_PLAIN_FACT = SURE  # the confidence of a fact that was recognised by its form alone
# A project's rule that goes everywhere does more harm than a person's that stays in one project.
_PROJECT_ODDS = 0.25
# The gate's log odds are added to the reader's with this weight. The two err in different places.
_GATE_WEIGHT = 0.6
_USUAL_GATE_SCORE = -0.5  # this score changes nothing
_UNGATED_ODDS = 2.5  # this replaces the gate for short answers, names and other languages
_IMPERSONAL_ODDS = 0.2  # a clause with no "I", "we" or "always" is seldom a lasting fact
_LONGEST_PLAIN = 300  # characters of a message that is judged by its form alone
_LONGEST_TYPED = 1500  # characters; a longer message is mostly pasted, and gives only suggestions

_CLOSING = re.compile(r"(?:[\s,;:，、；：—–-]|\b(?:btw|by the way)$)+$", re.IGNORECASE)
# Where a fact begins that a request only mentions: "what oil goes in my 2014 Corolla".
_MENTION = re.compile(
    r"\b(?:(?P<thing>my|our)|(?<!can )(?<!do )(?<!ould )i have|i am|i['’]?m|i['’]ve)\b",
    re.IGNORECASE,
)
_ROLE = re.compile(r"(?:as|being) ((?:an?|someone|somebody) [^,;:]+)", re.IGNORECASE)
# A pronoun so early in a statement stands for something that was said before it.
_REFERS_BACK = re.compile(
    r"(?:(?!(?:my|our|and)\b)\w+ ){0,4}?(?<!find )(?<!make )(?:it|them|he|she|they|mine)\b"
    r"(?! (?:when|if|is important))|(?:that|those) (?:is|are)\b|which "
)
# A statement that ends so points at something outside itself: "I have never used any of these."
_POINTS_AT = re.compile(r"\b(?:this|that|these|those)\W*$", re.IGNORECASE)
# "I have two" and "I do" are answers that leave out what was asked.
_ELLIPTICAL = re.compile(r"(?:\w+ ){1,3}(?:do|am|have|not|one|two|three|four|\d)")
_THIRD_PERSON = re.compile(r"\b(?:he|she|him|her|his)\b", re.IGNORECASE)
_REASON = re.compile(rf"{pattern('joins.reason')}|因为")
_EVERYWHERE = re.compile(rf"{pattern('plain.everywhere')}|(?:所有|任何|每个)项目|どのプロジェクト")
_THIS_PROJECT, _STANDING = table("plain.this_project"), table("plain.standing")
_IS_RULE = table("plain.standing", "plain.this_project")
_OCCASION = table("times.occasion")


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
    fact: float = 0.0  # the probability that a part is a fact
    about_project: bool = False
    is_requested: bool = False  # the user said "remember"


def lasting_statements(
    utterances: Sequence[Utterance], reader: "Reader | None"
) -> list[list[Statement]]:
    """Return the facts of each message, without the greeting before or the request after them.

    With no reader, or one that does not know the message's language, only the plainest are found.
    """
    cut = {utterance: _cut(utterance) for utterance in utterances}
    messages = list(dict.fromkeys(cut.values()))
    readable = [each for each in messages if reader and reader.reads(each.text)]
    read = _read(readable, reader) if reader else {}
    found = {}
    for message in messages:
        verdicts = read[message] if message in read else _judge_by_form(message)
        found[message] = list(_statements(message, verdicts))
    return [found[cut[utterance]] for utterance in utterances]


def speaks_of_self(message: str) -> bool:
    """Tell, with no model, whether a message may state a fact about its writer."""
    text = own_words(message)
    clauses = [text[part.start : part.end] for part in parts(text)]
    stated = [clause for clause in clauses if not (asks(clause) or clause.endswith(("?", "？")))]
    return any(FIRST_PERSON.search(clause) or _STANDING.match(plain(clause)) for clause in stated)


def is_occasion(text: str) -> bool:
    """Tell whether a memory is about one event or plan, rather than about who the user is."""
    return bool(_OCCASION.search(plain(text)))


def _cut(utterance: Utterance) -> CutMessage:
    """Reduce a message to what the user said themselves and allows to be kept."""
    if is_automated(utterance.text):
        return CutMessage("")
    text = redacted(without_requests_to_forget(own_words(remembered_part(utterance.text))), OMITTED)
    # The question in the assistant's turn may be quoted in a memory, so it loses its secrets too.
    before = redacted(utterance.before[-1000:], OMITTED)
    return CutMessage(text, own_words(utterance.opening[:1000]), before, utterance.in_project)


def _read(messages: list[CutMessage], reader: "Reader") -> dict[CutMessage, list[_Verdict]]:
    """Ask the reader about the parts that pass the gate, and about their neighbours."""
    verdicts = {message: [_Verdict()] * len(message.parts) for message in messages}
    requested = {message: _requested(message) for message in messages}
    asked = [
        (message, span, passage)
        for message in messages
        for span, passage in message.passages([*{*message.passed(), *requested[message]}])
    ]
    answers = reader.classify([passage for _, _, passage in asked])
    for (message, span, _), rows in zip(asked, answers, strict=True):
        for index, (person, project, _) in zip(span, rows.tolist(), strict=True):
            words = gist(message.words(index))
            says_so = _THIS_PROJECT.search(words) or (message.in_project and words[:3] == "we ")
            about_project = bool(says_so) or project > _PROJECT_ODDS * person
            is_requested = index in requested[message]
            fact = 1.0 if is_requested else _weighed(person + project, message, index)
            verdict = _Verdict(fact, about_project, is_requested)
            verdicts[message][index] = max(verdicts[message][index], verdict)
    return verdicts


def _weighed(probability: float, message: CutMessage, index: int) -> float:
    """Combine the reader's probability for a part with what else is known of it."""
    factor = _UNGATED_ODDS
    is_answer = index == 0 and message.question
    if message.is_english and not (is_answer or _names_acquaintance(message, index)):
        factor = math.exp(_GATE_WEIGHT * (message.gate_scores[index] - _USUAL_GATE_SCORE))
        words = plain(message.words(index))
        if not (FIRST_PERSON.search(words) or _IS_RULE.search(words)):
            factor *= _IMPERSONAL_ODDS
    return min(probability * factor / (probability * factor + 1 - probability), _SUREST)


def _names_acquaintance(message: CutMessage, index: int) -> bool:
    """Tell whether a part may open with the name of someone in the user's life.

    The gate knows words and not names, so it undervalues "Tom has asthma. Can I take him hiking?"
    """
    clause = message.words(index)
    first_word = clause.partition(" ")[0]
    is_name = first_word.istitle() and first_word.lower() not in ENGLISH_GRAMMAR
    has_both = FIRST_PERSON.search(message.text) and _THIRD_PERSON.search(message.text)
    return bool(is_name and has_both and not FIRST_PERSON.search(clause))


def _judge_by_form(message: CutMessage) -> list[_Verdict]:
    """Judge each part with no reader. Only a short message outside any game can hold a fact."""
    is_plain = len(message.text) <= _LONGEST_PLAIN and not is_make_believe(message.opening)
    requested, verdicts = _requested(message), []
    for index, part in enumerate(message.parts):
        clause = message.words(index)
        if index in requested:
            verdicts.append(_Verdict(1.0, names_project(clause), is_requested=True))
        elif is_plain and is_plain_fact(clause, message.text[: part.start]):
            verdicts.append(_Verdict(_PLAIN_FACT, names_project(clause)))
        else:
            verdicts.append(_Verdict())
    return verdicts


def _requested(message: CutMessage) -> list[int]:
    """Return the parts that follow "remember": the rest of its sentence, and a reason after it."""
    if len(message.text) > _LONGEST_TYPED:
        return []
    found: list[int] = []
    for index, part in enumerate(message.parts):
        clause = message.words(index)
        if asks_to_remember(clause):
            if not is_make_believe(f"{message.opening} {message.text[: part.start]}"):
                found.append(index)
        elif index - 1 in found and not (asks(clause) or clause.endswith(("?", "？"))):
            same_sentence = part.sentence == message.parts[index - 1].sentence
            if same_sentence or _refers_back(message, index) or _REASON.match(plain(clause)):
                found.append(index)
    return found


def _statements(message: CutMessage, verdicts: list[_Verdict]) -> Iterator[Statement]:
    """Turn each run of likely parts into a statement. One that reads badly alone is never sure."""
    for run in _runs(message, verdicts):
        best = max(verdicts[index] for index in run)
        first = run[0]
        while message.parts[first].is_tail:
            first -= 1
        borrows_subject = _refers_back(message, first) and not best.is_requested
        typed = _CLOSING.sub("", message.words(first - borrows_subject, run[-1]))
        text = without_remember(without_greeting(typed))
        if best.is_requested:
            is_whole = True
        elif first == 0 and message.question and _needs_question(text):
            # What a coding agent asks is nearly always about the task in hand.
            text, is_whole = f'{typed} (in answer to "{message.question}")', not message.in_project
        elif role := _role_of_asker(message, run[-1], text):
            text, is_whole = f"I am {role}", True
        else:
            text, is_whole = _without_request(text)
            is_whole = is_whole and not _REFERS_BACK.match(gist(message.words(first)))
        if OMITTED in text or len(WORD.findall(text)) < 2:
            continue
        everywhere = bool(_EVERYWHERE.search(plain(text)))
        about_project = best.about_project and not everywhere
        needed = SURE_IN_PROJECT if about_project and message.in_project else SURE
        may_be_sure = is_whole and not borrows_subject and len(message.text) <= _LONGEST_TYPED
        confidence = best.fact if may_be_sure else min(best.fact, needed - 0.01)
        yield Statement(text, about_project, round(confidence, 2), confidence >= needed, everywhere)


def _runs(message: CutMessage, verdicts: list[_Verdict]) -> list[list[int]]:
    """Group the numbers of the parts that make one statement."""
    runs: list[list[int]] = []
    for index, verdict in enumerate(verdicts):
        if OMITTED in message.words(index):
            continue
        is_fragment = message.parts[index].is_tail or _is_fragment(message.words(index))
        if runs and runs[-1][-1] == index - 1 and _continues(message, verdicts, runs[-1]):
            runs[-1].append(index)
        elif verdict.fact >= (_JOINS if is_fragment else PLAUSIBLE):
            runs.append([index])
    return runs


def _continues(message: CutMessage, verdicts: list[_Verdict], run: list[int]) -> bool:
    """Tell whether the part after a run belongs to the same statement."""
    index = run[-1] + 1
    clause, verdict, last = message.words(index), verdicts[index], verdicts[index - 1]
    if last.is_requested and verdict.is_requested:
        return not asks_to_remember(clause)
    if verdict.fact >= PLAUSIBLE and _refers_back(message, index):
        return not clause.endswith(("?", "？"))
    if message.parts[index].is_tail:
        return verdict.fact >= _JOINS
    if message.parts[index].sentence != message.parts[index - 1].sentence:
        return False
    if asks(clause) or asks(message.words(index - 1)):
        return False
    if _REASON.match(plain(clause)):
        return True
    two_kinds = min(last.fact, verdict.fact) >= SURE and last.about_project != verdict.about_project
    return verdict.fact >= _JOINS and not two_kinds


def _refers_back(message: CutMessage, index: int) -> bool:
    """Tell whether a part cannot be understood without the one before it."""
    if index == 0 or OMITTED in message.words(index - 1, index):
        return False
    return bool(_REFERS_BACK.match(plain(without_greeting(message.words(index)))))


def _needs_question(answer: str) -> bool:
    """Tell whether a short answer means nothing without the question that it answers."""
    words = plain(answer)
    if _IS_RULE.search(words):
        return False
    return not FIRST_PERSON.search(words) or bool(_ELLIPTICAL.fullmatch(words))


def _role_of_asker(message: CutMessage, index: int, text: str) -> str | None:
    """Return "a nurse" for the first part of "As a nurse, what shoes should I wear?", or None."""
    role = _ROLE.fullmatch(text)
    if not role or FIRST_PERSON.search(text) or not message.words(index).endswith(","):
        return None
    own = message.parts[index]
    sentence_end = max(part.end for part in message.parts if part.sentence == own.sentence)
    question = message.text[own.end : sentence_end]
    return role[1] if asks(question) and FIRST_PERSON.search(question) else None


def _without_request(text: str) -> tuple[str, bool]:
    """Cut a request down to the fact that it mentions, and tell whether that is a whole statement.

    "Can I eat this if I'm coeliac?" gives "I'm coeliac", which is whole. "What oil goes in my
    Corolla?" gives "my Corolla", which is not. A question with no such mention gives nothing.
    """
    is_question = text.endswith(("?", "？"))
    is_request = asks(gist(text).removeprefix("please ")) and not _STANDING.search(plain(text))
    if is_question or is_request:
        if mention := _MENTION.search(text):
            return text[mention.start() :].rstrip("?"), not mention["thing"]
        if is_question:
            return "", False
    has_substance = len(WORD.findall(text)) > 2 or bool(FIRST_PERSON.search(text))
    return text, has_substance and not _POINTS_AT.search(text)


def _is_fragment(clause: str) -> bool:
    """Tell whether a clause is a few words or a word to the assistant, and never names the user."""
    is_slight = len(WORD.findall(clause)) <= 3 or gist(clause).startswith("you ")
    return is_slight and not FIRST_PERSON.search(clause)
