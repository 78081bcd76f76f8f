"""Choosing which memories and messages a call is about.

A caller passes a `Selection`, which becomes `Filters`. Its `where` is in the filter language, whose
conditions on a record's fields and metadata are written as JSON:

    {"topic": "food", "or": [{"confidence": {"gte": 0.8}}, {"not": {"tags": ["draft", "old"]}}]}
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Any, TypedDict, TypeVar, get_args

from user_memory.core.errors import InvalidInputError, LimitError
from user_memory.core.ledger import Ledger
from user_memory.core.limits import MAX_NESTING, checked_tags
from user_memory.core.periods import held_at
from user_memory.core.records import Json, Memory, Message, Provenance
from user_memory.core.scope import Scope
from user_memory.core.times import When, date_of, instant, parse_time, upper_bound

Test = Callable[[Any], bool]
FieldReader = Callable[[Any, str], Any]  # a record's value for a name; None if it has none

_RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", "in", "nin", *_RANGES, "contains", "exists")
_BOUNDS = {"since": "gte", "until": "lte"}
_SAID = ("said_at", "timestamp")
TIME_FIELDS = (*_SAID, "created_at", "updated_at", "expires_at")
_OWN_FIELDS = {"id", "content", "session_id", "project", "agent", "role", "name", "tags"}
_OWN_FIELDS |= {"confidence", "pinned", "version", "sources", *TIME_FIELDS}


def field_of(record: Memory | Message, name: str) -> Any:
    """Return a field of the record, or else of its metadata, as `metadata.a.b` always is."""
    if name in _SAID:
        return record.said
    if name in _OWN_FIELDS and hasattr(record, name):
        return getattr(record, name)
    path = name.removeprefix("metadata.")
    if path in record.metadata:
        return record.metadata[path]
    value: Any = record.metadata
    for part in path.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def compile_conditions(
    conditions: Any, read: FieldReader = field_of, zone: tzinfo | None = None, depth: int = 0
) -> Test:
    """Return a test of whether a record meets every condition. Bare times are in `zone`."""
    if not isinstance(conditions, dict):
        raise InvalidInputError('A filter must be an object, such as {"topic": "food"}.')
    if depth > MAX_NESTING:
        raise LimitError(f"The filter is nested more than {MAX_NESTING} levels deep. Flatten it.")
    tests = [_entry(str(name), wanted, read, zone, depth) for name, wanted in conditions.items()]
    return _all_of(tests)


def _all_of(tests: list[Test]) -> Test:
    return tests[0] if len(tests) == 1 else lambda value: all(test(value) for test in tests)


def _entry(name: str, wanted: Any, read: FieldReader, zone: tzinfo | None, depth: int) -> Test:
    word = name.lstrip("$").lower()
    if word in ("and", "or", "not"):
        parts = wanted if isinstance(wanted, list | tuple) else [wanted]
        if not (parts and all(parts)) or (word == "or" and parts is not wanted):
            raise InvalidInputError(f"{name!r} needs a list of filters, none of them empty.")
        tests = [compile_conditions(part, read, zone, depth + 1) for part in parts]
        if word == "and":
            return _all_of(tests)
        return lambda record: any(test(record) for test in tests) == (word == "or")
    if name.startswith("$"):
        raise InvalidInputError(f"Unknown operator {name!r}. Join filters with and, or and not.")
    if name == "metadata" and isinstance(wanted, dict) and wanted:
        inner = {f"metadata.{key}": value for key, value in wanted.items()}
        return compile_conditions(inner, read, zone, depth + 1)
    if name in _BOUNDS:
        name, wanted = "timestamp", {_BOUNDS[name]: wanted}
    passes = _value_test(name, wanted, zone)
    return lambda record: passes(read(record, name))


def _value_test(name: str, wanted: Any, zone: tzinfo | None) -> Test:
    if not isinstance(wanted, dict):
        wanted = {"in" if isinstance(wanted, list | tuple | set) else "eq": wanted}
    if not wanted:
        raise InvalidInputError(f"The filter on {name!r} is empty. Give a value or an operator.")
    tests = []
    for given, operand in wanted.items():
        word = str(given).lstrip("$").lower()
        if word not in _OPERATORS:
            raise InvalidInputError(f"Unknown operator {given!r}. Use {', '.join(_OPERATORS)}.")
        tests.append(_operator_test(name, word, operand, zone))
    return _all_of(tests)


def _operator_test(name: str, word: str, operand: Any, zone: tzinfo | None) -> Test:
    if word == "exists":
        return lambda value: (value is not None) == bool(operand)
    if word == "contains":
        part = str(operand).casefold()
        if not part.strip():
            raise InvalidInputError(f"The filter on {name!r} is empty. Give a text to look for.")
        return lambda value: value is not None and part in str(value).casefold()
    if word in _RANGES:
        return _range_test(name, word, operand, zone)
    if word in ("in", "nin") and not isinstance(operand, list | tuple | set):
        raise InvalidInputError(f"{word!r} needs a list of values.")
    options = list(operand) if word in ("in", "nin") else [operand]
    if any(isinstance(option, dict) for option in options):
        raise InvalidInputError(f"{name!r} is compared with an object. Name a field: {name}.field.")
    is_option = _equality_test(name, options, zone)
    return is_option if word in ("eq", "in") else lambda value: not is_option(value)


def _equality_test(name: str, options: list[Any], zone: tzinfo | None) -> Test:
    """A field with several values, such as tags, passes if one does. A date is its whole day."""
    if name in TIME_FIELDS and None not in options:
        spans = [_value_test(name, {"gte": option, "lte": option}, zone) for option in options]
        return lambda value: any(within(value) for within in spans)

    def is_option(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return any(each in options for each in value)
        return value in options

    return is_option


def _range_test(name: str, word: str, bound: Any, zone: tzinfo | None) -> Test:
    compare = _RANGES[word]
    if name in TIME_FIELDS:
        moment = instant(parse_time(bound, end_of_day=word in ("gt", "lte"), zone=zone))
        return lambda stamp: stamp is not None and compare(instant(stamp), moment)
    if not isinstance(bound, int | float | str):
        raise InvalidInputError(f"{word!r} needs a number or a text to compare {name!r} with.")

    def within(value: Any) -> bool:
        try:
            return bool(compare(value, bound))
        except TypeError:  # the record lacks the field, or has another kind of value there
            return False

    return within


RecordTest = Callable[[Memory | Message], bool]


@dataclass(frozen=True)
class Filters:
    """The conditions that a memory or a message must meet to be read.

    Times are about when a thing was said, and a bare date includes its whole day. Times in words
    count from `as_of`, or else from now.
    """

    tags: tuple[str, ...] = ()  # all of them, in any letter case; messages have none
    session_id: str | None = None
    since: When | None = None
    until: When | None = None
    as_of: When | None = None
    where: Callable[[Any], bool] | Json | None = None  # a test of a record, or conditions as JSON
    origin: str | None = None  # added, learned or imported; messages have none
    scope: Scope | None = None
    for_context: bool = False  # only what applies in the scope, not all that it sees

    def period(self) -> tuple[float | None, float | None]:
        """Return the first and the last instant that pass. None stands for no bound."""
        start, ends = None, [] if self.as_of is None else [upper_bound(self.as_of)]
        if self.since is not None:
            start = instant(parse_time(self.since, counted_from=self.as_of))
        if self.until is not None:
            ends.append(upper_bound(self.until, counted_from=self.as_of))
        return start, min(ends, default=None)

    def today(self) -> date:
        """Return the day from which a question's "last month" counts."""
        if self.as_of is None:
            return date.today()
        return date_of(parse_time(self.as_of, end_of_day=True))

    def candidates(self, ledger: Ledger) -> list[Memory]:
        """Return the memories that hold now, or held at `as_of`."""
        if self.as_of is None:
            return list(ledger.memories.values())
        return held_at(ledger, upper_bound(self.as_of))

    def test(self) -> RecordTest:
        """Return a test of whether a record passes. A hidden message never does."""
        start, end = self.period()
        tags = {tag.casefold() for tag in self.tags}
        tests: list[RecordTest] = []
        if self.session_id is not None:
            tests.append(lambda record: record.session_id == self.session_id)
        if tags:
            tests.append(lambda record: tags <= {t.casefold() for t in getattr(record, "tags", ())})
        if self.origin is not None:
            tests.append(lambda record: getattr(record, "provenance", None) == self.origin)
        if start is not None:
            tests.append(lambda record: instant(record.said) >= start)
        if end is not None:
            tests.append(lambda record: _first_said(record) <= end)
        if self.for_context:
            tests.append((self.scope or Scope()).applies)
        elif self.scope:
            tests.append(self.scope.sees)
        if self.where is not None:
            tests.append(self.where if callable(self.where) else compile_conditions(self.where))

        def passes(record: Memory | Message) -> bool:
            if isinstance(record, Message) and not record.visible:
                return False
            return all(test(record) for test in tests) if tests else True

        return passes


def _first_said(record: Memory | Message) -> float:
    """Return when it was first said. A fact that was repeated has its latest date as `said`."""
    held_since = record.held_since if isinstance(record, Memory) else None
    return min(instant(record.said), instant(held_since or record.said))


Item = TypeVar("Item")


class Selection(TypedDict, total=False):
    """The keyword arguments with which a verb narrows what it reads. None means "not given"."""

    tags: str | Iterable[str] | None  # all of them
    session: str | None
    since: When | None
    until: When | None
    as_of: When | None  # what was held true then
    where: Json | Callable[[Any], bool] | None  # conditions on fields and metadata
    origin: str | None  # added, learned or imported


def filters_for(scope: Scope, selection: Selection) -> Filters:
    """Return the filters for a selection, within what the scope sees.

    An unset variable in a script must not widen a selection, so a blank selector is refused.
    """
    known = Selection.__annotations__
    for unknown in selection.keys() - known.keys():
        raise InvalidInputError(f"Unknown argument {unknown!r}. Use {', '.join(known)}.")
    for name, value in selection.items():
        if isinstance(value, str) and not value.strip():
            raise _blank(name)
    origin = selection.get("origin")
    if origin not in (None, *get_args(Provenance)):
        raise InvalidInputError(f"`origin=` must be added, learned or imported, not {origin!r}.")
    return Filters(
        origin=origin,
        tags=_selected_tags(selection.get("tags") or ()),
        session_id=selection.get("session"),
        since=selection.get("since"),
        until=selection.get("until"),
        as_of=selection.get("as_of"),
        where=selection.get("where"),
        scope=scope,
    )


def _selected_tags(tags: str | Iterable[str]) -> tuple[str, ...]:
    given = list(tags) if isinstance(tags, Iterator) else tags
    cleaned = checked_tags(given)
    parts = [given] if isinstance(given, str) else given
    if not all(part.replace(",", " ").strip() for part in parts):
        raise _blank("tags")
    return cleaned


def _blank(name: str) -> InvalidInputError:
    return InvalidInputError(f"`{name}=` is empty. Give it a value, or leave it out.")


def narrowing_filters(scope: Scope, selection: Selection, what: str) -> Filters:
    """Return the filters for a change to all that match. Refuse those that would match all."""
    filters = filters_for(scope, selection)
    if selection.get("tags") is not None and not filters.tags:
        raise _blank("tags")
    if filters.where == {}:
        raise _blank("where")
    if filters == Filters(scope=scope):
        raise InvalidInputError(f"Say which {what}, for example with `session=`.")
    return filters


def checked_limit(limit: int | None, name: str = "limit") -> int | None:
    """Return a limit or an offset if it is a whole number, 0 or more. None is no limit."""
    if limit is not None and not (isinstance(limit, int) and 0 <= limit <= 10**9):
        raise InvalidInputError(f"`{name}=` must be a whole number, 0 or more, not {limit!r}.")
    return limit


def checked_within(within: str) -> str:
    """Return the name of the part of a user's data to read, if there is such a part."""
    if within not in ("memories", "history", "all"):
        raise InvalidInputError(f"`within=` must be memories, history or all, not {within!r}.")
    return within


def last(items: Iterable[Item], limit: int | None, offset: int = 0) -> list[Item]:
    """Return the last `limit` items, or all for None, after leaving off the last `offset`."""
    limit, offset = checked_limit(limit), checked_limit(offset, "offset") or 0
    page = list(deque(items, None if limit is None else limit + offset))
    return page[: max(len(page) - offset, 0)]
