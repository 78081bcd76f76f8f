"""What a format's reader gives, and the helpers that readers share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

from user_memory.core.errors import AmbiguousDateError, TransferError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Json, Message
from user_memory.core.scope import Scope
from user_memory.core.times import parse_recorded_time
from user_memory.history import new_message
from user_memory.imports.json_stream import Record
from user_memory.modes import Details
from user_memory.storage.state import State

_SURROGATE = re.compile("[\ud800-\udfff]")
_POSIX_TIME = re.compile(r"\d{9,13}(\.\d+)?")
_TEXT_PARTS = (None, "text", "Text", "input_text", "output_text")


@dataclass
class Note:
    """A memory as text, for whichever mode the user has."""

    place: str
    text: str
    source_id: str = ""
    session_id: str | None = None
    tags: str | list[str] | None = None
    details: Details = field(default_factory=lambda: Details())
    replaced_by: str | None = None  # another note's `source_id`
    scope: Scope = field(default_factory=Scope)
    standing: bool = False  # its source repeats it with other times, and it is still one note

    @property
    def at(self) -> str | None:
        """When it was said, if the file tells."""
        at = self.details.get("at")
        return str(at) if at else None


class Provenance(NamedTuple):
    """What else is known of the item that comes next."""

    owner: str | None = None  # its user in the other tool
    workplace: str | None = None  # the project of the folder in which it was said
    raw_text: str | None = None  # with the other tool's marks, as earlier releases stored it
    made_up_session: bool = False
    made_up_id: bool = False


class Skip(NamedTuple):
    """Something that is left out."""

    reason: str
    place: str | None = None  # given for a broken record, not for what is left out by design


Item = Message | Note | Ledger | State | Provenance | Skip
Read = TypeVar("Read", bound=Item)


class JSONFormat(ABC):
    """One instance reads one file."""

    name: ClassVar[str]

    def __init__(self, path: str = "") -> None:
        self.path = path  # empty for a stream

    @abstractmethod
    def recognises(self, value: Json, envelope: Json) -> bool:
        """Whether a record shows that the file is in this format."""

    @abstractmethod
    def read(self, record: Record) -> Iterator[Item]:
        """May raise for a record of the wrong shape: it is then named and skipped."""

    def finish(self, envelope: Json) -> Iterator[Item]:
        """After the last record of an object that holds lists of records."""
        return iter(())


def guarded(place: str, read: Callable[..., Iterable[Read]], *given: Any) -> Iterator[Read | Skip]:
    """Other programs' files can hold anything anywhere. A fault costs one record."""
    try:
        yield from read(*given)
    except AmbiguousDateError as error:
        raise TransferError(f"At {place}: {error}") from None
    except KeyError as error:
        yield Skip(f"it lacks {error}", place)
    except (AttributeError, TypeError, IndexError):
        yield Skip("it does not have this format's shape", place)
    except (ValueError, ArithmeticError, RecursionError) as error:
        yield Skip(str(error).rstrip("."), place)


def clean(text: Any) -> str:
    """Text that can be stored: exports do hold halves of emoji."""
    if not isinstance(text, str):
        raise ValueError("it has no text")
    return _SURROGATE.sub("\ufffd", text)


def label(value: Any) -> str | None:
    """An id or a name as text, if there is one."""
    return None if value in (None, "") else clean(str(value))


def first_of(record: Json, *names: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def scope_of(record: Json) -> Scope:
    """The scope that a record names with `project` and `agent`."""
    names = (record.get("project"), record.get("agent"))
    return Scope(*(label(name) if isinstance(name, str) else None for name in names))


def snake_keys(record: Json) -> Json:
    """`userId`, `User ID` and `user_id` are one key."""
    return {_snake(key): value for key, value in record.items()}


@lru_cache(256)
def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip()).lower()


def stamp(value: Any, *, end_of_day: bool = False) -> str | None:
    """A written time, or POSIX seconds or milliseconds."""
    if value in (None, ""):
        return None
    if isinstance(value, int | float) or _POSIX_TIME.fullmatch(str(value)):
        seconds = float(value) / (1000 if float(value) > 1e11 else 1)
        if 0 <= seconds < 1e11:
            return datetime.fromtimestamp(seconds, UTC).isoformat()
    return parse_recorded_time(str(value), end_of_day=end_of_day)


def expiry(value: Any) -> str | None:
    """As `stamp`, where a date lasts through its day."""
    return None if str(value).lower() == "never" else stamp(value, end_of_day=True)


def text_of(content: Any) -> str:
    """A string, or the text among a list of parts."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(part)
        elif part.get("type") in _TEXT_PARTS:
            texts.append(part.get("text"))
    return "\n\n".join(clean(text) for text in texts if text)


def message(
    role: str,
    text: str,
    session_id: Any,
    message_id: Any,
    at: Any,
    *,
    name: Any = None,
    metadata: Json | None = None,
    scope: Scope | None = None,
) -> Message | Skip:
    """A checked message from another program's values."""
    if not (text.strip() or metadata):
        return Skip("messages without text")
    said = new_message(
        role,
        text,
        label(session_id),
        name=label(name),
        at=stamp(at),
        metadata=metadata,
        message_id=label(message_id),
    )
    return replace(said, project=scope.project, agent=scope.agent) if scope else said


def branch(parents: dict[str, Any], leaf: Any) -> list[str]:
    """The ids from a tree's root down to `leaf`."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(path)[::-1]
