"""What a question about a history asks for: whose words, from when, and one answer or several.

What is known of each message, and of the conversation around it, given a question.

Turns a message's features into its score, with weights fitted on labelled conversations.
"""

import json
import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from user_memory.language import words
from user_memory.language.dates import Span, asked_time
from user_memory.language.word_lists import ENGLISH_GRAMMAR
from user_memory.language.words import Floats
from user_memory.search.message_index import MessageIndex, Trait
from user_memory.search.query import (
    THRESHOLD,
    Kind,
    Match,
    Query,
    asks_about_a_period,
    bm25,
    rarity,
    relative,
    word_coverage,
)

_OF_ASSISTANT = r"""(?ix)
    \b(assistant | (did|have|had)\ you
      | you('ve|\ had|\ have)?\ (said|told|gave|wrote|made|\w{3,}ed)
      | your\ (\w+\ )?(advice|answer|reply|explanation|list|idea|tip|suggestion|recommendation)s?
      | our\ (previous|last|earlier)\ (chat|conversation|discussion) | dijiste | recomendaste
      | hast\ du | as-tu)\b
    | 你.{0,6}(说|推荐|建议|提到|告诉|给) | 助手 | 教えてくれた"""
_OF_USER = r"(?i)\b(i|my|me|user)\b|[我私]"
_WHEN = r"(?i)when|how long|(in )?wh\w+ (year|month|day|date)"
_NAME = r"(?i)^(where|which|who)|\bname"
_SEVERAL = r"""(?ix)
    ^(what|which|who|where|how)\ ((?!do\ |does\ |did\ )\S+\ ){0,6}(has|have)\ (?!\w+\ been\ \w+ing)
    | ^what\ (do|does)\ \w+\ do\b
    | ^(what|which)\ (\w+\ ){0,3}?\w+[^sui']s\ (do|does|did|are|were)\b
    | ^what\ (are|were)\b | \b(how\ many|both|in\ common|list|all\ (the|my|of))\b | 哪些"""
_EARLIER = r"(?i)\b(first|originally|initially|before|earlier|previous(ly)?|used to)\b|最初|以前"
_MOST_TERMS_OF_A_LIST = 5  # a question with more describes one occasion
_MOST_YEARS = 50
_NEAR_DAYS = 14


class Question(NamedTuple):
    """A question, read against one history."""

    text: str
    query: Query  # without the dates and the speakers' names
    as_said: str  # with "I" for the speaker, as that speaker would have put it
    speakers: list[int]  # in the order named
    days: list[Span]
    date_terms: set[str]
    only_time: bool  # it names nothing else: "What is coming up?"
    about_period: bool  # It has only a time and a verb: "What did we discuss in May?"

    @property
    def of_assistant(self) -> bool:
        """It asks what the assistant said."""
        return bool(re.search(_OF_ASSISTANT, self.text))

    @property
    def of_user(self) -> bool:
        """It speaks of the user."""
        return bool(re.search(_OF_USER, self.text))

    @property
    def asks_when(self) -> bool:
        """Its answer is a time."""
        return bool(re.match(_WHEN, self.text))

    @property
    def asks_name(self) -> bool:
        """Its answer is a name."""
        return bool(re.search(_NAME, self.text))

    @property
    def asks_several(self) -> bool:
        """Its answer is a list, whose items may have come up in any session."""
        is_broad = not self.days and len(self.query.terms) <= _MOST_TERMS_OF_A_LIST
        return is_broad and bool(re.search(_SEVERAL, self.text))

    @property
    def wants_latest(self) -> bool:
        """It asks how things stand, and not how they stood."""
        return not (self.days or re.search(_EARLIER, self.text))


def read_question(text: str, index: MessageIndex, today: date) -> Question:
    """Words such as "last month" count from `today`."""
    days, undated = _days(text, index, today)
    known = {
        part: number
        for number, name in enumerate(index.speakers)
        for part in words.split(words.fold(name))
        if part not in ENGLISH_GRAMMAR
    }
    named: list[int] = []

    def as_speaker(word: re.Match[str]) -> str:
        if (number := known.get(words.fold(word[1]))) is None:
            return word[0]
        named.append(number)
        return "my" if word[2] else "I"

    as_said = re.sub(r"(\w+)(['’]s\b)?", as_speaker, undated)
    query = Query.parse(as_said)
    only_time = bool(days) and not query.terms
    if not query.terms:  # only a name or a date, which then are the words to look for
        query, as_said = Query.parse(text)._replace(kind=query.kind), text
    date_terms = set(words.terms(text)).difference(words.terms(undated))
    speakers, about_period = list(dict.fromkeys(named)), bool(days) and asks_about_a_period(undated)
    return Question(text, query, as_said, speakers, days, date_terms, only_time, about_period)


def _days(text: str, index: MessageIndex, today: date) -> tuple[list[Span], str]:
    """The spans that it names and its other words, if the history has anything near them."""
    said = index.columns["day"]
    first, last = date.fromordinal(said.min()).year, date.fromordinal(said.max()).year
    asked = asked_time(text, today, range(max(first, last - _MOST_YEARS), min(last, 9998) + 1))
    if asked.vague and not asked.future and words.terms(asked.rest):
        return [], text  # "the book that I read recently" may be a year back
    if asked.vague and asked.future:  # what was said today is not coming up
        first_day, last_day = asked.spans[0]
        asked = asked._replace(spans=[Span(first_day + timedelta(1), last_day)])
    is_near = np.abs(days_off(said, asked.spans)) <= _NEAR_DAYS
    if is_near.any() or tells_of(index, asked.spans).any():
        return asked.spans, asked.rest
    return [], text


def days_off(days: NDArray[Any], spans: list[Span]) -> NDArray[Any]:
    """How far each day is after (positive) or before (negative) the nearest span."""
    nearest = np.full(len(days), np.inf)
    for first, last in spans:
        off = days - days.clip(first.toordinal(), last.toordinal())
        nearest = np.where(np.abs(off) < np.abs(nearest), off, nearest)
    return nearest


def tells_of(index: MessageIndex, spans: list[Span]) -> NDArray[np.bool]:
    """The messages that speak of a time in the spans, as "yesterday" does on the day after."""
    first, last = index.columns["tells from"], index.columns["tells until"]
    found = np.zeros(len(first), bool)
    for span in spans:
        overlaps = (first <= span.last.toordinal()) & (last >= span.first.toordinal())
        found |= overlaps & (last - first < max(span.days, 31))  # "this year" is not about 3 May
    return found


Features = Iterator[tuple[str, NDArray[Any]]]

_LONG_FROM, _LONG_AT = 25, 55  # terms, each about two words
_ON_THE_DATE = np.float32(0.25)  # the evidence of that alone


class Signals(NamedTuple):
    """Features come one at a time, so that a long history needs no matrix of them."""

    question: Question
    has_vector: NDArray[np.bool]
    evidence: Floats  # from the message alone, on the scale of a memory's score
    turn_evidence: Floats  # the same, or nearly that of the question which it answers
    near_evidence: NDArray[np.bool]  # a message a few turns away is a hit
    coverage: Floats
    literals: Floats  # the share of the query's names, numbers and ids
    essay: Floats  # 1 for an assistant's long reply that was not asked about, 0 for a short one
    on_the_date: NDArray[np.bool]  # It was said in the time asked about, or speaks of it.
    features: Features


def signals(
    question: Question,
    index: MessageIndex,
    closeness: Floats | None,
    is_word: Callable[[str], bool],
) -> Signals:
    """`closeness` is each message's similarity to the question, if there is a model."""
    length = ((index.lengths - _LONG_FROM) / (_LONG_AT - _LONG_FROM)).clip(0, 1)
    essay = length * (_has(index, Trait.BY_ASSISTANT) & (not question.of_assistant))
    query, around = question.query, _Sessions(index, essay)
    matches = query.matches(index, is_word)
    coverage = word_coverage(matches, index.lengths)
    evidence = query.evidence(coverage, closeness)
    off, told = days_off(index.columns["day"], question.days), tells_of(index, question.days)
    # A message may give the date instead of being said on it. People leave out the year.
    if written := [term for term in question.date_terms if not re.fullmatch(r"\d{4}", term)]:
        told |= np.all([index.counts(term) > 0 for term in written], axis=0)
    on_the_date = told | (off == 0)
    if (
        question.only_time
        or question.about_period
        or any(span.days <= 31 for span in question.days)
    ):
        evidence = np.maximum(evidence, _ON_THE_DATE * on_the_date)
    has_vector = np.zeros(len(coverage), bool) if closeness is None else ~np.isnan(closeness)

    def features() -> Features:
        yield "coverage", coverage
        yield from _word_features(matches, index, around, essay)
        yield from _message_features(question, index, around)
        yield "on the date", on_the_date
        yield "soon after the date", (off > 0) * np.exp(-np.abs(off) / 7)
        yield "soon before the date", (off < 0) * np.exp(-np.abs(off) / 7)
        if closeness is not None and has_vector.any():
            yield from around.context("meaning", np.nan_to_num(closeness - np.nanmean(closeness)))

    turn = np.maximum(evidence, 0.8 * around.turn(evidence, -1) * around.answers)
    near = np.any([around.neighbour(evidence >= THRESHOLD, k) for k in range(-4, 5)], axis=0)
    literal = {term for text in query.literals for term in words.terms(text)}
    exact = [match for term, match in zip(query.terms, matches, strict=True) if term in literal]
    literals = word_coverage(exact, index.lengths)
    return Signals(
        question,
        has_vector,
        evidence,
        turn,
        near,
        coverage,
        literals,
        essay,
        on_the_date,
        features(),
    )


class _Sessions:
    """Looks from each message to the others of its session.

    A turn is a run of one speaker's messages: people often send a thought in several pieces.
    """

    def __init__(self, index: MessageIndex, essay: Floats) -> None:
        count, self.starts = len(index.lengths), index.session_starts
        self._sizes = np.diff(self.starts, append=count)
        self.place = np.arange(count) - self.spread(self.starts)
        left = self.spread(self._sizes) - 1 - self.place
        self._has = {k: left >= k if k > 0 else self.place >= -k for k in range(-4, 5)}

        voice = index.columns["speaker"] * 2 + _has(index, Trait.BY_USER)
        changes = (voice != np.roll(voice, 1)) & (self.place > 0)
        is_monologue = ~self.spread(np.logical_or.reduceat(changes, self.starts))
        opens_turn = changes | (self.place == 0) | is_monologue
        self._turn_starts = np.flatnonzero(opens_turn)
        self._turn = np.cumsum(opens_turn) - 1
        session = index.columns["session"][self._turn_starts]
        number = np.arange(len(session))
        self._has_turn = {
            k: (np.roll(session, -k) == session) & (number + k >= 0) & (number + k < len(number))
            for k in (-2, -1, 1, 2)
        }
        # The turn after an essay seldom answers a question that is somewhere in it.
        self.answers = self.turn(_has(index, Trait.ASKS) & (essay < 1), -1)

    def neighbour(self, values: NDArray[Any], offset: int) -> NDArray[Any]:
        """The value of the message `offset` later, or 0 past the end of the session."""
        found: NDArray[Any] = np.roll(values, -offset) * self._has[offset]
        return found

    def turn(self, values: NDArray[Any], offset: int) -> NDArray[Any]:
        """The best value in the turn `offset` later, or 0 past the end of the session."""
        if len(self._turn_starts) == len(values):  # the same, and quicker
            return self.neighbour(values, offset)
        best = np.maximum.reduceat(values, self._turn_starts)
        found: NDArray[Any] = (np.roll(best, -offset) * self._has_turn[offset])[self._turn]
        return found

    def spread(self, by_session: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_session, self._sizes)

    def context(self, name: str, values: Floats) -> Features:
        yield name, values
        for offset in (-2, -1, 1, 2):
            yield f"{name} at {offset:+}", self.turn(values, offset)
        yield f"{name} of the question before", self.turn(values, -1) * self.answers
        yield f"best {name} in the session", self.spread(np.maximum.reduceat(values, self.starts))


def _has(index: MessageIndex, trait: Trait) -> NDArray[np.bool]:
    found: NDArray[np.bool] = index.columns["traits"] & (1 << trait) > 0
    return found


def _word_features(
    matches: list[Match], index: MessageIndex, around: _Sessions, essay: Floats
) -> Features:
    # An essay has most of a subject's words, and would leave the turns around it all alike.
    most = np.where(essay < 1, np.float32(np.inf), np.float32(0.5))
    matches = [match._replace(counts=np.minimum(match.counts, most)) for match in matches]
    yield from around.context("bm25", relative(bm25(matches, index.lengths)))
    # A question's words are often spread over a few turns.
    windows = {"the message before": (-1,), "2 turns": (-2, 1, 2), "4 turns": (-4, -3, 3, 4)}
    totals = {name: np.zeros_like(index.lengths) for name in windows}
    by_session = np.zeros(len(around.starts), np.float32)
    for match in matches:
        seen = present = np.minimum(match.counts, 1)
        for name, offsets in windows.items():
            for offset in offsets:
                seen = np.maximum(seen, around.neighbour(present, offset))
            totals[name] += match.rarity * seen
        counts = np.add.reduceat(match.counts, around.starts)
        by_session += rarity(int(np.count_nonzero(counts)), len(counts)) * counts / (counts + 1.2)
    for name, total in totals.items():
        yield f"words within {name}", relative(total)
    yield "words in the session", around.spread(relative(by_session))


def _message_features(question: Question, index: MessageIndex, around: _Sessions) -> Features:
    speakers = question.speakers
    if speakers:
        asked_about = index.columns["speaker"] == speakers[0]
    elif question.of_assistant:
        asked_about = _has(index, Trait.BY_ASSISTANT)
    else:
        asked_about = _has(index, Trait.BY_USER) & question.of_user
    yield "by the one asked about", asked_about & (len(speakers) < 2)
    yield "by the first of several", asked_about & (len(speakers) > 1)
    # Capped, or an assistant's essays would outrank everything.
    yield "length", np.log1p(np.minimum(index.lengths, 30))
    yield "opens the session", around.place < 3
    yield "answers a question", around.answers
    yield "draws a question", around.turn(_has(index, Trait.ASKS), 1)
    for trait in (
        Trait.ASKS,
        Trait.ENDS_ASKING,
        Trait.ABOUT_SELF,
        Trait.ABOUT_LISTENER,
        Trait.TELLS_A_DEED,
    ):
        yield str(trait.name).lower().replace("_", " "), _has(index, trait)
    tells_time, names = _has(index, Trait.TELLS_TIME), _has(index, Trait.NAMES_SOMETHING)
    yield "tells a time", tells_time
    yield "tells a time, asked when", tells_time & question.asks_when
    yield "tells a time, given a date", tells_time & bool(question.days)
    yield "names something", names
    yield "names something, asked which", names & question.asks_name


Weights = dict[str, dict[str, float]]  # "words" and "meaning", then by feature
FOR_SEVERAL = "{}, asked for several"  # what a feature weighs more when the answer is a list

# These are not fitted: the labelled conversations have no such cases.
_OWN_WEIGHT = 5.0  # a chat with an assistant may change its subject at every turn
_LITERAL_WEIGHT = 2.5  # an id or a number
_KEYWORD_WEIGHT = 12.0  # who types keywords wants the messages that have them, not their replies
_ESSAY_WEIGHT = 7.0  # long replies match any question on their subject, and seldom hold its answer
_BEST_ESSAY_WEIGHT = 3.0
_PERIOD_WEIGHT = 20.0  # In a question about a period, the date counts for more than any word.
_TEMPERATURE = 2.5
_PLAUSIBLE = -9.0  # log-odds against the best message


@cache
def weights() -> Weights:
    """Those that `benchmarks/fit_message_ranker.py` wrote."""
    found: Weights = json.loads(files(__package__).joinpath("message_weights.json").read_bytes())
    return found


def _odds(signals: Signals) -> Floats:
    odds = {ranker: np.zeros_like(signals.coverage) for ranker in weights()}
    several = signals.question.asks_several
    for name, values in signals.features:
        for ranker, weight in weights().items():
            more = weight.get(FOR_SEVERAL.format(name), 0) if several else 0
            odds[ranker] += np.float32(weight.get(name, 0) + more) * values
    # Meaning reorders the messages that have vectors, and leaves their joint chance as it was.
    # So the others are neither favoured nor buried.
    result, known = odds["words"], signals.has_vector
    if known.any():
        better = (odds["meaning"] + _OWN_WEIGHT * signals.turn_evidence)[known]
        result[known] = better - np.logaddexp.reduce(better) + np.logaddexp.reduce(result[known])
    return result


def _essay_handicap(essay: Floats, odds: Floats) -> Floats:
    """The best of an assistant's long replies stays near the top, in case it has the answer."""
    handicap = essay * np.float32(_ESSAY_WEIGHT)
    best = np.argmax(np.where(essay > 0.5, odds, -np.inf))
    handicap[best] = essay[best] * _BEST_ESSAY_WEIGHT
    return handicap


def scores(signals: Signals, wanted: NDArray[np.bool]) -> Floats:
    """From 0 to 1. The model gives the order; the evidence decides what is a hit at all."""
    odds = _odds(signals)
    odds += _LITERAL_WEIGHT * signals.literals**2
    kind = signals.question.query.kind
    if kind is Kind.KEYWORDS:
        odds += _KEYWORD_WEIGHT * signals.coverage**2
    if signals.question.about_period:
        odds += _PERIOD_WEIGHT * signals.on_the_date
    odds -= _essay_handicap(signals.essay * wanted, odds)
    odds = np.minimum(odds - odds[wanted].max(), 0)
    best, share = float(signals.evidence[wanted].max()), np.exp(odds / _TEMPERATURE)
    hit = signals.evidence >= THRESHOLD
    if kind is not Kind.KEYWORDS and best >= THRESHOLD:
        # The answer may be a reply that has none of the question's words.
        hit |= (signals.near_evidence | (signals.coverage > 0)) & (odds > _PLAUSIBLE)
    least, most = np.where(hit, THRESHOLD, 0), np.where(hit, best, min(best, 0.9 * THRESHOLD))
    return np.asarray(least + (most - least) * share, np.float32)
