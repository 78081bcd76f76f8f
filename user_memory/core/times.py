"""Reads and compares times. A stored time, or stamp, is ISO 8601 text with an offset.

A time that is given without an offset is local time.
"""

import re
import warnings
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from user_memory.core.errors import AmbiguousDateError, InvalidInputError

When = str | datetime | date
DAY_SECONDS = 86_400

_LONGEST = 200
_NUMERIC_DATE = r"(?<![\d/.:-])(\d{1,2})[/.-](\d{1,2})(?:[/.-]\d{2,4}\b|\.?$)"
_CLOCK = r"(?i)\d:\d|\dT\d|\d\s*[ap]\.?m"
_CLOCK_AT_END = r"(?i)(?:\bat\s+)?\b(\d\d?:\d\d(?::\d\d)?(?:\s*[ap]m)?|\d\d?\s*[ap]m)$"
_AMOUNT = r"(?i)(in\s+|\+)?(-)?(\d{1,6}|an?(?=\s))\s*([a-z]+)(\s+ago)?"
_UNITS = {
    "seconds": "s sec secs second seconds",
    "minutes": "min mins minute minutes",  # "m" could be months
    "hours": "h hr hrs hour hours",
    "day": "d day days",
    "week": "w wk wks week weeks",
    "month": "mo month months",
    "year": "y yr yrs year years",
}


def now() -> str:
    """Return the present moment as a stamp."""
    return datetime.now().astimezone().isoformat()


@lru_cache(maxsize=1 << 16)
def instant(stamp: str) -> float:
    """Return the POSIX time of a stamp."""
    return datetime.fromisoformat(stamp).timestamp()


def date_of(stamp: str) -> date:
    """Return the date of a stored time on the speaker's own clock.

    Programs stamp in UTC wherever their user is, so such a stamp is read in this machine's time
    zone. Midnight in UTC is left alone, since that is how a date without an hour is stored.
    """
    moment = datetime.fromisoformat(stamp)
    if moment.utcoffset() == timedelta(0) and moment.time() not in (time.min, time.max):
        with suppress(OverflowError, OSError, ValueError):  # It is at the calendar's very edge.
            moment = moment.astimezone()
    return moment.date()


def day(stamp: str) -> str:
    """Return `date_of` a stored time as YYYY-MM-DD."""
    return date_of(stamp).isoformat()


def parse_time(
    value: When,
    *,
    end_of_day: bool = False,
    zone: tzinfo | None = None,
    counted_from: When | None = None,
    forward: bool = False,
) -> str:
    """Turn a time as people write it into a stamp with an offset.

    `end_of_day` makes a day, month or year include all of it, as an upper bound should.
    Words count from now, or from the end of `counted_from`. Those with no direction of their own,
    such as "7d" and "Friday", look back unless `forward` is set.
    """
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        try:
            moment, is_exact = datetime.fromisoformat(text), False
        except ValueError:
            origin = _origin(counted_from, zone)
            exact = origin if text.lower() == "now" else _amount_from(origin, text, forward)
            is_exact = exact is not None
            moment = exact or _spelled(text, origin, last_day=end_of_day, forward=forward)
        if end_of_day and moment.time() == time.min and not (is_exact or re.search(_CLOCK, text)):
            moment = datetime.combine(moment, time.max, moment.tzinfo)
        moment = moment.replace(tzinfo=moment.tzinfo or zone)
        return (moment if moment.tzinfo else moment.astimezone()).isoformat()
    except InvalidInputError:
        raise
    except (ValueError, ArithmeticError, OSError, Warning):
        raise InvalidInputError(
            f"{text[:60]!r} is not a date. Write it like 2026-03-31, 2026-03-31T14:30+01:00, "
            "'last month' or 7d."
        ) from None


def parse_expiry(value: When) -> str:
    """Parse an expiry, which looks forward and lasts to the end of the day that it names."""
    return parse_time(value, end_of_day=True, forward=True)


def parse_recorded_time(value: When, *, end_of_day: bool = False) -> str:
    """Parse a time found in a file, refusing one like "Friday" that needs to know today."""
    one, other = (
        parse_time(value, end_of_day=end_of_day, counted_from=date(year, 6, 15))
        for year in (2000, 2004)
    )
    if one != other:
        raise InvalidInputError(f"{str(value)[:60]!r} is not a date. Write it like 2026-03-31.")
    return one


def upper_bound(value: When, counted_from: When | None = None) -> float:
    """Return the POSIX time at which the day, month or year that a value names ends."""
    return instant(parse_time(value, end_of_day=True, counted_from=counted_from))


def _origin(counted_from: When | None, zone: tzinfo | None) -> datetime:
    if counted_from is None:
        return datetime.now(zone)
    return datetime.fromisoformat(parse_time(counted_from, end_of_day=True, zone=zone))


def _amount_from(origin: datetime, text: str, forward: bool) -> datetime | None:
    """Read an offset such as "7d" or "2 hours ago". "3 days ago" is a day, not an offset."""
    from user_memory.core.dates.phrases import moved

    found = re.fullmatch(_AMOUNT, text)
    if not found:
        return None
    ahead, minus, number, name, ago = found.groups()
    unit = next((unit for unit, names in _UNITS.items() if name.lower() in names.split()), None)
    if unit is None or (ahead and (minus or ago)):
        return None
    count = int(number) if number.isdecimal() else 1
    if minus or ago or not (ahead or forward):
        count = -count
    if unit in ("seconds", "minutes", "hours"):
        return (origin if origin.tzinfo else origin.astimezone()) + timedelta(**{unit: count})
    if (ahead or ago) and name.lower().startswith(unit):
        return None
    return datetime.combine(moved(origin.date(), unit, count), origin.timetz())


def _spelled(text: str, origin: datetime, *, last_day: bool, forward: bool) -> datetime:
    """Read a date that is not ISO 8601. A month or year means its first or `last_day`."""
    if len(text) > _LONGEST:
        raise ValueError(text)
    if numbers := re.search(_NUMERIC_DATE, text):
        first, second = int(numbers[1]), int(numbers[2])
        if first != second and max(first, second) <= 12:
            raise AmbiguousDateError(
                f"{text[:60]!r} could be day/month or month/day. Write it as YYYY-MM-DD."
            )
    with suppress(ValueError):
        return _in_words(text, origin, last_day=last_day, forward=forward)
    from dateutil import parser

    month_and_day = (12, 31) if last_day else (1, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # An unknown time zone must not pass as local time.
        # A year that depends on the default was not given.
        one, other = (parser.parse(text, default=datetime(y, *month_and_day)) for y in (2000, 2004))
    if one != other:
        raise ValueError(text)
    return one


def _in_words(text: str, origin: datetime, *, last_day: bool, forward: bool) -> datetime:
    """Read a text that is exactly one phrase of time, perhaps with an hour at its end."""
    from user_memory.core.dates.phrases import phrases_in
    from user_memory.core.dates.tokens import Token, tokens_of

    hour = time.min
    if clock := re.search(_CLOCK_AT_END, text):
        from dateutil import parser

        text, hour = text[: clock.start()], parser.parse(clock[1]).time()
    tokens = tokens_of(text.rstrip(" ,."))
    if tokens and tokens[0].kind in ("name", "season", "quarter", "fraction"):
        lead = "on" if tokens[0].kind == "fraction" else "in"
        # In an argument that takes a time, "May" can only be the month.
        tokens.insert(0, Token("lead", lead, 0, 0))
    phrases = phrases_in(tokens, origin.date())
    if len(phrases) != 1 or phrases[0].rule == "vague":
        raise ValueError(text)
    if (phrases[0].start, phrases[0].end) != (tokens[0].start, tokens[-1].end):
        raise ValueError(text)
    span = phrases[0].nearest(origin.date(), 1 if forward else -1)
    return datetime.combine(span.last if last_day else span.first, hour)
