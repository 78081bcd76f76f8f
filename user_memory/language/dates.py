"""Works out which days a question asks about, and on which days a text says something happens."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from user_memory.core.dates.phrases import Phrase, Span, around, phrases_in
from user_memory.core.dates.tokens import Token, may_tell_time, tokens_of
from user_memory.core.times import date_of

__all__ = ["AskedTime", "Span", "asked_time", "happens", "told_spans"]

_MOST_CHARACTERS = 2_000
_MOST_DATES = 8
_NEAR_DAYS = 60
# A sentence does not end inside "Jan. 5" or "3. Mai".
_SENTENCE_END = r"[!?\n。]|\. (?=[A-Z])(?<!\d\. )"


class AskedTime(NamedTuple):
    """What a question says about time."""

    spans: list[Span]  # This is empty if the question names no time.
    future: bool  # It asks what is to come, with or without naming a time.
    vague: bool  # Its only times are vague ones, such as "recently" and "coming up".
    rest: str  # This is the question without the words that name its times.


def asked_time(question: str, today: date, years: Iterable[int] = ()) -> AskedTime:
    """Read "last month", "on 25.01.2024" or "下个月" in a question that is asked on `today`.

    The tense decides which March "in March" is. With `years`, it is the March of each of them too.
    """
    years = set(years)
    tokens = tokens_of(question[:_MOST_CHARACTERS])
    tenses = [token.value for token in tokens if token.kind == "tense"]
    tense = tenses[0] if tenses else 0  # "What did I have planned?" is about the past
    phrases = _dated(tokens, today, tense, years)[:_MOST_DATES]
    # In "the Friday before 3 May" and "coming up in May", the date says it all.
    phrases = [phrase for phrase in phrases if phrase.rule != "vague"] or phrases
    phrases = [p for p in phrases if p.rule != "weekday" or "shift" in p.parts] or phrases
    spans: list[Span] = []
    rest = question
    for phrase in reversed(phrases):
        spans[:0] = _asked_spans(phrase, today, tense, years)
        rest = f"{rest[: phrase.start]} {rest[phrase.end :]}"
    if spans:
        future = spans[0].first >= today and spans[0].last > today
        future = future or (tense > 0 and spans[0].last >= today)
    else:
        future = tense > 0
    return AskedTime(spans, future, bool(phrases) and phrases[0].rule == "vague", rest)


def told_spans(text: str, said: str) -> tuple[Span, ...]:
    """Return every time that a text names, counting "tomorrow" from the stamp `said`."""
    opening = text[:_MOST_CHARACTERS]
    return _told_spans(opening, date_of(said)) if _may_tell_time(opening) else ()


_may_tell_time = lru_cache(maxsize=1 << 14)(may_tell_time)


@lru_cache(maxsize=1 << 14)
def _told_spans(text: str, today: date) -> tuple[Span, ...]:
    spans: list[Span] = []
    for sentence in filter(may_tell_time, re.split(_SENTENCE_END, text)):
        tokens = tokens_of(sentence)
        # The future wins: "I moved the appointment to Friday".
        tense = max((token.value for token in tokens if token.kind == "tense"), default=0)
        phrases = [phrase for phrase in _dated(tokens, today, tense) if phrase.rule != "vague"]
        spans += [_told_span(phrase, today, tense) for phrase in phrases]
    return tuple(spans[:_MOST_DATES])


def happens(text: str, said: str) -> Span | None:
    """Return when a text says that something happens, or None.

    Of several times this takes the latest, which is that of the flight and not of its booking.
    """
    return max(told_spans(text, said), key=lambda span: (span.first, -span.days), default=None)


def _dated(tokens: list[Token], today: date, tense: int, years: Iterable[int] = ()) -> list[Phrase]:
    """Return the phrases that name a date, leaving out habits and durations."""
    is_habit = any(token.kind == "habit" for token in tokens)

    def names_a_date(phrase: Phrase) -> bool:
        parts = phrase.parts
        if phrase.rule == "weekday" and "shift" not in parts:
            return not (is_habit or "range" in parts)
        if phrase.rule == "counted" and not parts.keys() & {"ago", "back", "hence", "forth"}:
            return tense >= 0  # "finished in 3 days"
        return not (is_habit and phrase.rule == "months" and len(phrase.candidates) > 1)

    return list(filter(names_a_date, phrases_in(tokens, today, years)))


def _asked_spans(phrase: Phrase, today: date, tense: int, years: set[int]) -> list[Span]:
    if phrase.parts.get("lead") == "since" and "range" not in phrase.parts:
        first = phrase.nearest(today, -1).first
        return [Span(first, max(first, today))]
    likeliest = phrase.nearest(today, tense)
    if not tense and likeliest.days_from(today) > _NEAR_DAYS:  # Most questions are about the past.
        likeliest = phrase.nearest(today, -1)
    others = [span for span in phrase.candidates if span != likeliest]
    if phrase.rule == "weekday":
        others = []
    elif "date" not in phrase.parts:  # 03/04/2025 is either day
        others = [span for span in others if span.first.year in years]
    return [_blurred(likeliest, phrase), *others]


def _told_span(phrase: Phrase, today: date, tense: int) -> Span:
    lead, nearest = phrase.parts.get("lead"), phrase.nearest(today)
    if lead == "since":
        tense = -1
    elif lead in ("for", "until") and "range" not in phrase.parts:
        tense = 0 if tense < 0 else 1  # "got tickets for March"
    elif phrase.rule == "weekday":
        tense = tense or 1
    elif phrase.rule != "months" and abs(nearest.days_from(today)) <= _NEAR_DAYS:
        tense = 0  # A near day outweighs a verb, which may be about something else.
    elif not tense and abs(nearest.days_from(today)) > _NEAR_DAYS:
        tense = 1  # What is long past would have been told in the past tense.
    return _blurred(phrase.nearest(today, tense), phrase)


def _blurred(span: Span, phrase: Phrase) -> Span:
    """Widen a counted time, since "two months ago" does not mean that very day."""
    if phrase.rule != "counted" or "range" in phrase.parts:
        return span
    if phrase.parts["unit"] == "week" and date(1, 2, 1) < span.first < date(9999, 1, 1):
        return Span(span.first - timedelta(3), span.last + timedelta(3))
    return around(span.first, phrase.parts["unit"])
