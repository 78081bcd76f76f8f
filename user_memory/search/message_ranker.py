"""Scores the messages of a history for a question.

`read_question` works out what is asked. `signals` describes each message and the conversation
around it as features. `scores` weighs those, with weights fitted on labelled conversations.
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
    Match,
    Query,
    QueryKind,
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
_MOST_TERMS_OF_A_LIST = 5  # A question with more terms describes one occasion.
_MOST_YEARS = 50
_NEAR_DAYS = 14


class Question(NamedTuple):
    """A question, with the speakers and the days that it names in one history."""

    text: str
    query: Query  # It leaves out the dates and the speakers' names.
    as_said: str  # This has "I" in place of a speaker's name, as that speaker would have put it.
    speakers: list[int]  # They are in the order in which the question names them.
    days: list[Span]
    date_terms: set[str]
    only_time: bool  # It names nothing but a time: "What is coming up?"
    about_period: bool  # It has only a time and a verb: "What did we discuss in May?"

    @property
    def of_assistant(self) -> bool:
        """Whether it asks what the assistant said."""
        return bool(re.search(_OF_ASSISTANT, self.text))

    @property
    def of_user(self) -> bool:
        """Whether it speaks of the user."""
        return bool(re.search(_OF_USER, self.text))

    @property
    def asks_when(self) -> bool:
        """Whether its answer is a time."""
        return bool(re.match(_WHEN, self.text))

    @property
    def asks_name(self) -> bool:
        """Whether its answer is a name."""
        return bool(re.search(_NAME, self.text))

    @property
    def asks_several(self) -> bool:
        """Whether its answer is a list, whose items may have come up in any session."""
        is_broad = not self.days and len(self.query.terms) <= _MOST_TERMS_OF_A_LIST
        return is_broad and bool(re.search(_SEVERAL, self.text))

    @property
    def wants_latest(self) -> bool:
        """Whether it asks how things stand now, and not how they once stood."""
        return not (self.days or re.search(_EARLIER, self.text))


def read_question(text: str, index: MessageIndex, today: date) -> Question:
    """Work out what a question asks of this history. "Last month" counts from `today`."""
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
    if not query.terms:  # It has only a name or a date, so look for those as words.
        query, as_said = Query.parse(text)._replace(kind=query.kind), text
    date_terms = set(words.terms(text)).difference(words.terms(undated))
    speakers, about_period = list(dict.fromkeys(named)), bool(days) and asks_about_a_period(undated)
    return Question(text, query, as_said, speakers, days, date_terms, only_time, about_period)


def _days(text: str, index: MessageIndex, today: date) -> tuple[list[Span], str]:
    """Return the days that a question names, and its other words, if the history is near them."""
    said = index.columns["day"]
    first, last = date.fromordinal(said.min()).year, date.fromordinal(said.max()).year
    asked = asked_time(text, today, range(max(first, last - _MOST_YEARS), min(last, 9998) + 1))
    if asked.vague and not asked.future and words.terms(asked.rest):
        return [], text  # "the book that I read recently" may be a year back
    if asked.vague and asked.future:  # What was said today is not "coming up".
        first_day, last_day = asked.spans[0]
        asked = asked._replace(spans=[Span(first_day + timedelta(1), last_day)])
    is_near = np.abs(days_off(said, asked.spans)) <= _NEAR_DAYS
    if is_near.any() or tells_of(index, asked.spans).any():
        return asked.spans, asked.rest
    return [], text


def days_off(days: NDArray[Any], spans: list[Span]) -> NDArray[Any]:
    """Return how far each day is after (positive) or before (negative) the nearest span."""
    nearest = np.full(len(days), np.inf)
    for first, last in spans:
        off = days - days.clip(first.toordinal(), last.toordinal())
        nearest = np.where(np.abs(off) < np.abs(nearest), off, nearest)
    return nearest


def tells_of(index: MessageIndex, spans: list[Span]) -> NDArray[np.bool]:
    """Mark the messages that speak of a day in the spans, as "yesterday" does a day later."""
    first, last = index.columns["tells from"], index.columns["tells until"]
    found = np.zeros(len(first), bool)
    for span in spans:
        overlaps = (first <= span.last.toordinal()) & (last >= span.first.toordinal())
        found |= overlaps & (last - first < max(span.days, 31))  # "this year" is not about 3 May
    return found


Features = Iterator[tuple[str, NDArray[Any]]]

# A reply starts to count as long, and fully does, at these numbers of terms.
_LONG_FROM, _LONG_AT = 25, 55
_ON_THE_DATE = np.float32(0.25)  # Being on the date asked about is this much evidence by itself.


class Signals(NamedTuple):
    """What is known of each message for one question.

    The features are yielded one at a time, so that a long history needs no matrix of them.
    """

    question: Question
    has_vector: NDArray[np.bool]
    evidence: Floats  # It comes from the message alone, and is on the scale of a memory's score.
    turn_evidence: Floats  # A reply also gets most of the evidence of the question before it.
    near_evidence: NDArray[np.bool]  # This says whether a message a few turns away is a hit.
    coverage: Floats
    literals: Floats  # This is the message's share of the query's names, numbers and ids.
    essay: Floats  # 1 for an assistant's long reply that was not asked about, 0 for a short one
    on_the_date: NDArray[np.bool]  # It was said in the time asked about, or speaks of it.
    features: Features


def signals(
    question: Question,
    index: MessageIndex,
    closeness: Floats | None,
    is_word: Callable[[str], bool],
) -> Signals:
    """Describe each message for a question. `closeness` is its similarity, if there is a model."""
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
        yield "speaks of the date", told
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
        """Return the value of the message `offset` later, or 0 past the end of the session."""
        found: NDArray[Any] = np.roll(values, -offset) * self._has[offset]
        return found

    def turn(self, values: NDArray[Any], offset: int) -> NDArray[Any]:
        """Return the best value in the turn `offset` later, or 0 past the end of the session."""
        # Every turn is one message, so the quicker way gives the same result.
        if len(self._turn_starts) == len(values):
            return self.neighbour(values, offset)
        best = np.maximum.reduceat(values, self._turn_starts)
        found: NDArray[Any] = (np.roll(best, -offset) * self._has_turn[offset])[self._turn]
        return found

    def spread(self, by_session: NDArray[Any]) -> NDArray[Any]:
        """Give each message the value of its session."""
        return np.repeat(by_session, self._sizes)

    def context(self, name: str, values: Floats) -> Features:
        """Yield a feature for the message itself, for the turns around it and for its session."""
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
    # Cap the length, or an assistant's essays would outrank everything.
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
# A weight of this name is added to a feature's own when the answer is a list.
FOR_SEVERAL = "{}, asked for several"

# These are not fitted: the labelled conversations have no such cases.
_OWN_WEIGHT = 5.0  # A chat with an assistant may change its subject at every turn.
_LITERAL_WEIGHT = 2.5  # This rewards a message that has the query's names, ids or numbers.
# Someone who types keywords wants the messages that have them, not their replies.
_KEYWORD_WEIGHT = 12.0
# Long replies match any question on their subject, and seldom hold its answer.
_ESSAY_WEIGHT = 10.0
_BEST_ESSAY_WEIGHT = 4.5
_PERIOD_WEIGHT = 20.0  # In a question about a period, the date counts for more than any word.
_TEMPERATURE = 2.5
_PLAUSIBLE = -9.0  # A message with lower log-odds against the best one is no hit by context alone.


@cache
def weights() -> Weights:
    """Load the weights that `benchmarks/fit_message_ranker.py` wrote."""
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
    """Return the penalty for long replies. The best one gets less, in case it has the answer."""
    handicap = essay * np.float32(_ESSAY_WEIGHT)
    best = np.argmax(np.where(essay > 0.5, odds, -np.inf))
    handicap[best] = essay[best] * _BEST_ESSAY_WEIGHT
    return handicap


def scores(signals: Signals, wanted: NDArray[np.bool]) -> Floats:
    """Score each message from 0 to 1. The weights give the order, and evidence decides the hits."""
    odds = _odds(signals)
    odds += _LITERAL_WEIGHT * signals.literals**2
    kind = signals.question.query.kind
    if kind is QueryKind.KEYWORDS:
        odds += _KEYWORD_WEIGHT * signals.coverage**2
    if signals.question.about_period:
        odds += _PERIOD_WEIGHT * signals.on_the_date
    odds -= _essay_handicap(signals.essay * wanted, odds)
    odds = np.minimum(odds - odds[wanted].max(), 0)
    best, share = float(signals.evidence[wanted].max()), np.exp(odds / _TEMPERATURE)
    hit = signals.evidence >= THRESHOLD
    if kind is not QueryKind.KEYWORDS and best >= THRESHOLD:
        # The answer may be a reply that has none of the question's words.
        hit |= (signals.near_evidence | (signals.coverage > 0)) & (odds > _PLAUSIBLE)
    least, most = np.where(hit, THRESHOLD, 0), np.where(hit, best, min(best, 0.9 * THRESHOLD))
    return np.asarray(least + (most - least) * share, np.float32)
