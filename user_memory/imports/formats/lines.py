"""Notes in plain text, one a line, and what Markdown's notes share with them."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from user_memory.core.errors import AmbiguousDateError, InvalidInputError
from user_memory.core.times import parse_recorded_time
from user_memory.imports.items import Item, Note, Skip, guarded

LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,4}[.)])\s+(?=\S)")
FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(?=[\w\"'-][\w\"' -]*:)(?:.*\n)*?(?:---|\.\.\.)[ \t]*$", re.M
)
OPEN_TASK = re.compile(r"\[ ?\](?:\s|$)")
TASKS = Skip("tasks that are not ticked")
MAX_CONTEXT_CHARS = 200

_TICK = re.compile(r"^\[[xX]\]\s+")
_DECORATION = re.compile(r"#{1,6}\s|[-=*_ ]+$")
_DATED = re.compile(r"\[([^\[\]]{1,40})\](?:\s*[-–—:]|\.)\s+(?=\S)")
# A heading of these words alone, such as "About me", says nothing of what stands under it.
_FILLER = {"about", "me", "my", "the", "user", "you", "note", "notes", "memory", "memories", "md"}
_FILLER |= {"facts", "profile", "personal", "general", "misc", "other", "info", "saved", "things"}
_FILLER |= {"to", "remember", "here", "is", "are", "what", "i", "know", "everything"}
_NO_DATE = re.compile(r"(?:date )?(?:unknown|unavailable|not available)(?: date)?|no date|n/a")


def is_markup(line: str) -> bool:
    """Whether it is a heading, a rule or a quotation."""
    return bool(_DECORATION.match(line.strip())) or line.lstrip().startswith(">")


def is_lead_in(line: str) -> bool:
    """Whether it announces what follows, as "Dislikes:" does."""
    return line.rstrip().rstrip("*_").endswith((":", "："))


def note(place: str, text: str, context: Iterable[str] = ()) -> Iterator[Item]:
    """The note in a line or an item, which may be `[date] - memory`, after what it stands under."""
    at, text = _split_date(_TICK.sub("", text))
    labels = [words.strip("*_:： ") for words in context if _says_something(words)]
    yield Note(place, ": ".join((*labels, text)), details={"at": at})


def _says_something(heading: str) -> bool:
    return len(heading) <= MAX_CONTEXT_CHARS and not _FILLER.issuperset(_words(heading))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _split_date(text: str) -> tuple[str | None, str]:
    dated = _DATED.match(text)
    if not dated:
        return None, text
    try:
        at = None if _NO_DATE.fullmatch(dated[1].lower()) else parse_recorded_time(dated[1])
    except AmbiguousDateError:
        raise
    except InvalidInputError:
        return None, text  # brackets around something else
    return at, text[dated.end() :]


def read_text(text: TextIO) -> Iterator[Item]:
    """A note for each line. A list keeps the line that announces it."""
    lead_in: tuple[str, str] | None = None
    announced = False
    for number, line in enumerate(map(str.strip, text), 1):
        if not line:
            continue
        place, item = f"line {number}", LIST_ITEM.match(line)
        if lead_in and not item:
            if not announced:
                yield from guarded(lead_in[0], note, *lead_in)
            lead_in = None
        announced = bool(item)
        if _DECORATION.match(line):
            yield Skip("headings")
        elif item and OPEN_TASK.match(line, item.end()):
            yield TASKS
        elif item:
            yield from guarded(
                place, note, place, line[item.end() :], lead_in[1:] if lead_in else ()
            )
        elif is_lead_in(line) and len(line) <= MAX_CONTEXT_CHARS:
            lead_in = (place, line)
        else:
            yield from guarded(place, note, place, line)
    if lead_in and not announced:
        yield from guarded(lead_in[0], note, *lead_in)
