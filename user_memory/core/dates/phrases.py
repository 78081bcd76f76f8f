"""Finds the phrases of time in a text, and works out the days that each may mean."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

from user_memory.core.dates.tokens import Token

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_PARTS = {  # Each part of a month has its first and its last day.
    "early": (1, 10),
    "middle": (10, 20),
    "late": (20, 31),
    "week1": (1, 7),
    "week2": (8, 14),
    "week3": (15, 21),
    "week5": (22, 31),
}


class Span(NamedTuple):
    """A run of whole days, which includes its first and its last."""

    first: date
    last: date

    @property
    def days(self) -> int:
        """The number of days in the span."""
        return (self.last - self.first).days + 1

    def overlaps(self, other: "Span") -> bool:
        """Tell whether two spans share a day."""
        return self.first <= other.last and other.first <= self.last

    def days_from(self, day: date) -> int:
        """Count the days from `day` to the span: negative if it is earlier, 0 if it holds it."""
        return (min(max(day, self.first), self.last) - day).days


def months(year: int, month: int, count: int = 1) -> Span:
    """Return the span of `count` whole months. `month` may lie outside 1 to 12."""
    first, after = (
        date(year + index // 12, index % 12 + 1, 1) for index in (month - 1, month - 1 + count)
    )
    return Span(first, after - timedelta(1))


def moved(day: date, unit: str, count: int) -> date:
    """Add days, weeks, months, quarters or years to a date. A shorter month gives its last day."""
    if unit not in _MONTHS_IN:
        return day + timedelta(count if unit == "day" else 7 * count)
    month = months(day.year, day.month + count * _MONTHS_IN[unit])
    return month.first.replace(day=min(day.day, month.last.day))


def around(day: date, unit: str) -> Span:
    """Return the week (from Monday), weekend, month, quarter or year that a day is in."""
    if unit == "day":
        return Span(day, day)
    if unit in _MONTHS_IN:
        count = _MONTHS_IN[unit]
        return months(day.year, day.month - (day.month - 1) % count, count)
    monday = day - timedelta(day.weekday())
    return Span(monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6))


def part_of(span: Span, part: str | None) -> Span:
    """Return the early, middle or late part of a span, or one week of a month."""
    if part is None:
        return span
    first, last = _PARTS[part]
    if not 28 <= span.days <= 31:
        first, last = (first - 1) * span.days // 31 + 1, -(-last * span.days // 31)
    return Span(span.first + timedelta(first - 1), min(span.first + timedelta(last - 1), span.last))


# These are a phrase's values by their token's kind. "days" lists all its numbers.
Parts = dict[str, Any]


class Phrase(NamedTuple):
    """Words that name a time. "12 Jan" has a candidate in each year, "Tuesday" in each week."""

    rule: str
    candidates: list[Span]
    start: int
    end: int
    parts: Parts

    def nearest(self, today: date, tense: int = 0) -> Span:
        """Return the candidate nearest to today: a past one for `tense` -1, a future one for 1."""

        def remoteness(span: Span) -> tuple[bool, int]:
            days = span.days_from(today)
            return days * tense < 0, abs(days)

        return min(self.candidates, key=remoteness)


def phrases_in(tokens: list[Token], today: date, years: Iterable[int] = ()) -> list[Phrase]:
    """Return the phrases in order. A date without a year is tried around today and in `years`."""
    all_years = sorted({*years, today.year - 1, today.year, today.year + 1})
    kinds = "".join(f"{token.kind} " for token in tokens)
    found: list[Phrase] = []
    previous_end = -2
    for match in _grammar().finditer(kinds):
        first, end = (kinds.count(" ", 0, place) for place in match.span())
        rule, parts = str(match.lastgroup), _parts(tokens[first:end])
        try:
            candidates = _RULES[rule][1](parts, today, all_years)
        except (ValueError, OverflowError):  # 31 June, or 999 years ago in the year 500
            continue
        if not candidates:
            continue
        phrase = Phrase(rule, candidates, tokens[first].start, tokens[end - 1].end, parts)
        if found and _joins(found[-1], tokens[previous_end : first + 1]):
            phrase = _range(found.pop(), phrase)
        found.append(phrase)
        previous_end = end
    return found


def _parts(tokens: list[Token]) -> Parts:
    same = {"name": "month", "trailing": "shift", "number": "count"}
    parts = {same.get(token.kind, token.kind): token.value for token in tokens}
    parts["days"] = [t.value for t in tokens if t.kind in ("number", "ordinal", "count")]
    if tokens[0].kind == "link":
        parts["lead"] = tokens[0].value or "to"
    if "unit" in parts and "year" in parts:  # 2024年
        del parts["unit"]
    return parts


def _joins(earlier: Phrase, between: list[Token]) -> bool:
    """Tell whether the tokens between two phrases, such as "to", make them one range."""
    if len(between) > 2 or earlier.rule == "vague":
        return False
    if between[0].kind == "and":
        return bool(earlier.parts.get("lead") == "between")
    return between[0].kind == "link"


def _range(start: Phrase, end: Phrase) -> Phrase:
    """Join two phrases into a range. An end that has a year lends it to the one that has none."""
    pairs = [(a, b) for a in start.candidates for b in end.candidates if a.first <= b.last]
    if not pairs:
        return start
    spans = [Span(a.first, b.last) for a, b in pairs]
    shortest = min(span.days for span in spans)
    candidates = [span for span in spans if span.days <= shortest + 1]
    return start._replace(candidates=candidates, end=end.end, parts=start.parts | {"range": True})


def _years(parts: Parts, today: date, years: list[int]) -> list[int]:
    if "year" in parts:
        return [parts["year"]]
    if parts.get("unit") == "year":
        return [today.year + parts["shift"]]
    return years


def _shifted(candidates: list[Span], parts: Parts, today: date) -> list[Span]:
    """Apply "last", "this" or "next": last March is the latest March that is over."""
    if "shift" not in parts or "unit" in parts:
        return candidates
    if parts["shift"] < 0:
        return [span for span in candidates if span.last < today][-1:]
    if parts["shift"] > 0:
        return [span for span in candidates if span.first > today][:1]
    return [span for span in candidates if abs(span.days_from(today)) < 300]


def _in_digits(parts: Parts, today: date, years: list[int]) -> list[Span]:
    if "fraction" in parts and parts.get("lead") != "on":
        return []
    days = set()
    for given_year, month, day in parts.get("date") or parts["fraction"]:
        for year in [given_year] if given_year else years:
            with suppress(ValueError):
                days.add(date(year, month, day))
    return [Span(day, day) for day in sorted(days)]


def _days_of_month(parts: Parts, today: date, years: list[int]) -> list[Span]:
    if "month" in parts:
        firsts = [date(year, parts["month"], 1) for year in _years(parts, today, years)]
    elif parts.get("unit") == "month":
        firsts = [moved(today, "month", parts["shift"])]
    else:
        return []
    candidates = []
    for first in firsts:
        with suppress(ValueError):  # 29 February is in some years only
            ends = first.replace(day=parts["days"][0]), first.replace(day=parts["days"][-1])
            candidates.append(Span(ends[0], max(ends)))
    return candidates


def _whole_months(parts: Parts, today: date, years: list[int]) -> list[Span]:
    if "month" in parts:
        first, count = parts["month"], 1
    elif parts.get("lead") == "on" and not parts.keys() & {"shift", "year", "part"}:
        return []  # "on winter roads"
    else:  # Seasons are those of the northern hemisphere.
        first, count = parts.get("season") or parts["quarter"] * 3 - 2, 3
    candidates = [months(year, first, count) for year in _years(parts, today, years)]
    return [part_of(span, parts.get("part")) for span in _shifted(candidates, parts, today)]


def _whole_year(parts: Parts, today: date, years: list[int]) -> list[Span]:
    if parts.get("lead") in ("on", "for", "to", "dash") and "part" not in parts:
        return []  # After such a word, the number is as likely a price.
    return [part_of(months(parts["year"], 1, 12), parts.get("part"))]


def _weekday(parts: Parts, today: date, years: list[int]) -> list[Span]:
    this_week = today + timedelta(parts["weekday"] - today.weekday())
    if "unit" in parts and "shift" in parts:
        return [around(moved(this_week, "week", parts["shift"]), "day")]
    candidates = [around(moved(this_week, "week", count), "day") for count in (-1, 0, 1)]
    return _shifted(candidates, parts, today)


def _counted(parts: Parts, today: date, years: list[int]) -> list[Span]:
    is_past = "ago" in parts or "back" in parts
    if not (is_past or "hence" in parts or "forth" in parts or parts.get("lead") == "in"):
        return []
    return [around(moved(today, parts["unit"], parts["count"] * (-1 if is_past else 1)), "day")]


def _rolling(parts: Parts, today: date, years: list[int]) -> list[Span]:
    direction = parts.get("rolling") or parts.get("shift") or -1
    if "count" not in parts and parts["unit"] == "day":
        return []  # "the next day" counts from some other day
    if "count" not in parts and parts["unit"] == "weekend":
        return [around(moved(today, "week", direction), "weekend")]
    other = moved(today, parts["unit"], parts.get("count", 1) * (1 if direction > 0 else -1))
    return [Span(min(today, other), max(today, other))]


def _period(parts: Parts, today: date, years: list[int]) -> list[Span]:
    if parts["unit"] == "day":
        return []  # "my last day"
    whole = around(moved(today, parts["unit"], parts["shift"]), parts["unit"])
    return [part_of(whole, parts.get("part"))]


def _near_day(parts: Parts, today: date, years: list[int]) -> list[Span]:
    return [around(today + timedelta(parts["day"]), "day")]


def _vague(parts: Parts, today: date, years: list[int]) -> list[Span]:
    other = today + timedelta(parts["vague"])
    return [Span(min(today, other), max(today, other))]


_SHORTHAND = {
    "DAYS": "(number | ordinal) ((link | and) (number | ordinal))?",
    "MONTH": "(month | name)",
    "AMOUNT": "(number | count) unit",
    "YEAR": "(year unit? | PERIOD)",
    "PERIOD": "(shift unit | unit trailing)",
}
# Patterns over the kinds of tokens. Each may follow a lead, and the first that matches wins.
_RULES: dict[str, tuple[str, Callable[[Parts, date, list[int]], list[Span]]]] = {
    "digits": ("weekday? (date | fraction)", _in_digits),
    "days": (
        """weekday? DAYS MONTH YEAR?
        | weekday? YEAR? MONTH (DAYS (?! MONTH | unit) | number (?! unit) | ordinal) YEAR?
        | ordinal PERIOD | PERIOD ordinal""",
        _days_of_month,
    ),
    "months": (
        """part? (MONTH | season | quarter) (YEAR | trailing)
        | YEAR (MONTH | season | quarter) part?
        | (part shift? | shift) (MONTH | season | quarter)
        | AFTER_LEAD (name | season | quarter) | month part?""",
        _whole_months,
    ),
    "year": ("part year | year unit part? | AFTER_LEAD year", _whole_year),
    "weekday": (
        "PERIOD lead? weekday | weekday (PERIOD | trailing) | (shift | unit)? weekday",
        _weekday,
    ),
    "counted": ("AMOUNT (ago | hence) | (back | forth) AMOUNT | AFTER_LEAD AMOUNT", _counted),
    "rolling": (
        "(rolling | shift | vague) AMOUNT | rolling unit | (number | count) rolling unit",
        _rolling,
    ),
    "period": ("part PERIOD | PERIOD part?", _period),
    "near": ("day", _near_day),
    "vague": ("vague", _vague),
}


@cache
def _grammar() -> re.Pattern[str]:
    rules = []
    for name, (pattern, _) in _RULES.items():
        for short, long in _SHORTHAND.items():
            pattern = pattern.replace(short, long)
        pattern = re.sub(r"\((?!\?)", "(?:", pattern)
        pattern = re.sub("[a-z]+", r"(?:\g<0>[ ])", pattern)
        rules.append(f"(?P<{name}>{pattern})")
    either = "|".join(rules).replace("AFTER_LEAD", "(?:(?<=lead[ ])|(?<=link[ ]))")
    return re.compile(rf"\b(?!word)(?:lead[ ]|link[ ])?(?:{either})", re.VERBOSE)
