"""The items that a reader of a format yields, and the helpers that all readers share."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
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

# A key of a record's metadata, for one whose file gave no date. Its value is the time of the
# import, which is the same for all of that file. Consolidation does not trust such a record's time.
UNDATED = "undated"

_SURROGATE = re.compile("[\ud800-\udfff]")
_POSIX_TIME = re.compile(r"\d{9,13}(\.\d+)?")
_TEXT_PARTS = (None, "text", "Text", "input_text", "output_text")
# What people and spreadsheets write where they have no number or no date, "#REF!" included.
_NO_VALUE = re.compile(
    r"#?n[/.]?a\.?|#[\w/]+[!?]|nan|null|none|nil|unknown|tb[cd]|[-–—?]*", re.IGNORECASE
)


@dataclass
class Note:
    """A memory as text, which suits whichever mode the user has.

    Attributes:
        place: Where it is in its file, for the message if it turns out to be broken.
        source_id: Its id in the tool that it came from.
        replaced_by: The `source_id` of the note that took its place.
        standing: Its file repeats it with other times, and it is still one note.
        former_text: The text under which earlier releases stored it, without its date.
    """

    place: str
    text: str
    source_id: str = ""
    session_id: str | None = None
    tags: str | list[str] | None = None
    details: Details = field(default_factory=lambda: Details())
    replaced_by: str | None = None
    scope: Scope = field(default_factory=Scope)
    standing: bool = False
    former_text: str | None = None

    @property
    def at(self) -> str | None:
        """The time at which the note was made, if the file tells it."""
        at = self.details.get("at")
        return str(at) if at else None


class Provenance(NamedTuple):
    """What else is known of an item. A reader yields this just before the item itself."""

    owner: str | None = None  # its user in the tool that it came from
    folder: str | None = None  # where a coding agent was working
    project: str | None = None  # the project of that folder
    former: Sequence[Sequence[str]] = ()  # each id and text under which earlier releases stored it
    forkable: bool = False  # whether a fork may repeat the message under another session id
    undated: bool = False
    made_up_session: bool = False
    made_up_id: bool = False


class Incoming(NamedTuple):
    """A message that was read from a file and is not stored yet."""

    message: Message
    provenance: Provenance

    @property
    def forms(self) -> list[Message]:
        """The message as it is now, and as earlier releases would have stored it."""
        former = self.provenance.former
        return [self.message, *(replace(self.message, id=i, content=text) for i, text in former)]

    @property
    def origins(self) -> set[str]:
        """The origins under which the message may have been stored before."""
        return {form.origin for form in self.forms}


class Skip(NamedTuple):
    """A part of a file that is left out, with the reason."""

    reason: str
    place: str | None = None  # given for a broken record, not for what is left out by design


Item = Message | Note | Ledger | State | Provenance | Skip
Read = TypeVar("Read", bound=Item)


class JSONFormat(ABC):
    """The base of the readers of JSON and JSON Lines. One instance reads one file."""

    name: ClassVar[str]

    def __init__(self, path: str = "", *, local: bool = True) -> None:
        self.path = path  # empty for a stream
        self.local = local  # whether the folders that the file names are this machine's

    @abstractmethod
    def recognises(self, value: Json, envelope: Json) -> bool:
        """Tell whether a record shows that the file is in this format."""

    @abstractmethod
    def read(self, record: Record) -> Iterator[Item]:
        """Yield the items in a record. If this raises, the record is reported and skipped."""

    def finish(self, envelope: Json) -> Iterator[Item]:
        """Yield the items in the other keys of an object, once its lists of records are read."""
        return iter(())


def guarded(place: str, read: Callable[..., Iterable[Read]], *given: Any) -> Iterator[Read | Skip]:
    """Yield from `read(*given)`, and turn a fault in the data into a `Skip` of that one record."""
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
    """Return the text without halves of emoji, which exports hold and no store can keep."""
    if not isinstance(text, str):
        raise ValueError("it has no text")
    return _SURROGATE.sub("\ufffd", text)


def label(value: Any) -> str | None:
    """Return an id or a name as text, or None if there is none."""
    return None if value in (None, "") else clean(str(value))


def first_of(record: Json, *names: str) -> Any:
    """Return the value of the first of these keys that has one."""
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def scope_of(record: Json) -> Scope:
    """Return the scope that a record names with `project` and `agent`."""
    names = (record.get("project"), record.get("agent"))
    project, agent = (label(name) if isinstance(name, str) else None for name in names)
    return Scope(project, agent)


def snake_keys(record: Json) -> Json:
    """Return the record with keys such as `userId` and `User ID` spelled `user_id`."""
    return {_snake(key): value for key, value in record.items()}


@lru_cache(256)
def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip()).lower()


def is_missing(value: Any) -> bool:
    """Tell whether a number or a date is absent, blank, or a placeholder such as "n/a"."""
    return bool(_NO_VALUE.fullmatch(str(value).strip()))


def confidence(value: Any) -> Any:
    """Turn a confidence that is written as text, such as "0,8" or "80%", into a number."""
    if is_missing(value):
        return None
    if not isinstance(value, str):
        return value
    try:
        number = float(unicodedata.normalize("NFKC", value).replace(",", ".").rstrip("%"))
    except ValueError:
        raise ValueError("its confidence is not a number") from None
    return number / 100 if "%" in value else number


def stamp(value: Any, *, end_of_day: bool = False) -> str | None:
    """Turn a written time, or POSIX seconds or milliseconds, into a stamp. "n/a" gives None."""
    if is_missing(value):
        return None
    if isinstance(value, int | float) or _POSIX_TIME.fullmatch(str(value)):
        seconds = float(value) / (1000 if float(value) > 1e11 else 1)
        if 0 <= seconds < 1e11:
            return datetime.fromtimestamp(seconds, UTC).isoformat()
    return parse_recorded_time(str(value), end_of_day=end_of_day)


def expiry(value: Any) -> str | None:
    """Turn an expiry into a stamp. A date lasts through its day."""
    return None if str(value).lower() == "never" else stamp(value, end_of_day=True)


def text_of(content: Any) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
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
    """Make a checked message of another program's values."""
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
    """Return the ids from a tree's root down to `leaf`."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(path)[::-1]
