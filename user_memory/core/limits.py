"""The stated limits, the checks that hold input to them, and finding an id by its start."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from user_memory.core.errors import InvalidInputError, LimitError, NotFoundError

MAX_MEMORY_CHARS = 100_000
MAX_MESSAGE_CHARS = 2_000_000
MAX_QUERY_CHARS = 100_000
MAX_TAGS = 100
MAX_LABEL_CHARS = 500
MAX_NESTING = 20
MAX_FILE_BYTES = 256 * 2**20
MAX_STDIN_CHARS = 20_000_000
MAX_STDIN_LINES = 200_000

_MOST_TAGS_LOOKED_AT = 10 * MAX_TAGS  # Blanks and repeats do not count as tags, but take time.


def checked_text(text: Any, what: str, limit: int, *, allow_empty: bool = False) -> str:
    """Return the text if it is valid Unicode within the limit. `what` names it in an error."""
    if not isinstance(text, str):
        raise InvalidInputError(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > limit:
        raise LimitError(f"{what} has {len(text):,} characters; the limit is {limit:,}. Split it.")
    if not (allow_empty or text.strip()):
        raise InvalidInputError(f"{what} is empty. Give some text.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"{what} is not valid Unicode. Convert it to UTF-8.") from None
    return text


def checked_label(label: Any, what: str) -> str:
    """Return a short name, such as a session id, if it is neither blank nor too long."""
    return checked_text(label, what, MAX_LABEL_CHARS)


def checked_query(query: Any, threshold: float | None) -> str:
    """Return a search's query, after checking it and the threshold that goes with it."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise InvalidInputError(f"The threshold must be from 0 to 1, not {threshold}.")
    return checked_text(query, "The query", MAX_QUERY_CHARS)


def checked_user_id(user_id: Any) -> str:
    """Return the user id if it is a label without control characters."""
    label = checked_label(user_id, "The user id")
    # Wide spaces and joiners belong to real names, though `isprintable` rejects them.
    if not all(c.isprintable() or c in "\u00a0\u3000\u200c\u200d" for c in label):
        raise InvalidInputError(f"The user id {label!r} has control characters. Remove them.")
    return label


def checked_tags(tags: str | Iterable[str]) -> tuple[str, ...]:
    """Return the tags in their order, without blanks or repeats. A text is split at commas."""
    if not isinstance(tags, Iterable):
        raise InvalidInputError("The tags must be a list of texts.")
    given = tags.split(",", _MOST_TAGS_LOOKED_AT) if isinstance(tags, str) else tags
    unique: dict[str, None] = {}
    for count, tag in enumerate(given, 1):
        if count <= _MOST_TAGS_LOOKED_AT:
            cleaned = checked_text(tag, "A tag", MAX_LABEL_CHARS, allow_empty=True).strip()
            unique.update({cleaned: None} if cleaned else {})
        if count > _MOST_TAGS_LOOKED_AT or len(unique) > MAX_TAGS:
            raise LimitError(f"Too many tags were given; the limit is {MAX_TAGS}. Use fewer.")
    return tuple(unique)


def checked_json(value: Any, what: str, limit: int = MAX_MEMORY_CHARS) -> Any:
    """Return a copy of the value, which must be JSON of bounded depth and size."""
    size = 0

    def copy(item: Any, depth: int) -> Any:
        nonlocal size
        size += len(item) if isinstance(item, str) else 1
        if size > limit:
            raise LimitError(f"{what} is longer than the limit of {limit:,} characters. Split it.")
        if depth > MAX_NESTING:
            raise LimitError(f"{what} is nested more than {MAX_NESTING} levels deep. Flatten it.")
        if isinstance(item, str):
            return checked_text(item, what, limit, allow_empty=True)
        if isinstance(item, dict):
            return {copy(str(k), depth): copy(v, depth + 1) for k, v in item.items()}
        if isinstance(item, list | tuple):
            return [copy(v, depth + 1) for v in item]
        if item is None or isinstance(item, int):
            return item
        if isinstance(item, float) and math.isfinite(item):
            return item
        raise InvalidInputError(f"{what} holds a {type(item).__name__} that JSON cannot store.")

    return copy(value, 0)


def _starts(whole: str, given: str) -> bool:
    # "a.b.email" may have been a card of its own, and must not then mean "a.b.email_work".
    is_key = 0 < given.count(".") == whole.count(".") and whole[len(given) :][:1] in ("_", "-")
    return whole.startswith(given) and not is_key


def match_id(given: str, ids: Collection[str]) -> str | None:
    """Return the id that is or starts with the given text, or None. Several are an error."""
    given = str(given)
    if given in ids:
        return given
    matches = sorted({each for each in ids if given.strip() and _starts(each, given)})
    if len(matches) > 1:
        raise NotFoundError(
            f"{given!r} starts {len(matches)} ids ({', '.join(matches[:3])}). Give more of it."
        )
    return matches[0] if matches else None


def require_id(given: str, ids: Collection[str], what: str) -> str:
    """Return the id that is or starts with the given text, or raise `NotFoundError`."""
    found = match_id(given, ids)
    if found is None:
        raise unknown_id(given, what)
    return found


def unknown_id(given: str, what: str = "current memory") -> NotFoundError:
    """Return the error for an id that names nothing."""
    return NotFoundError(
        f"No {what} has the id {str(given)[:80]!r}. Take one from a list or a search."
    )
