"""The hooks' log. A hook must not fail its host, so its problems wait here for `doctor`."""

import logging
import time
import traceback
from contextlib import suppress
from pathlib import Path

from user_memory.core.errors import ProviderError, UserMemoryError, in_terms_of_door
from user_memory.core.paths import make_private_folder
from user_memory.core.scope import state_folder
from user_memory.core.text import one_line
from user_memory.core.times import instant, now
from user_memory.storage.files import private_opener

_MOST_BYTES = 100_000
_LINE_CHARS = 500
_RECENT_SECONDS = 7 * 24 * 3600
_MOST_SHOWN = 5


def log_path() -> Path:
    """Return the log's path. Each line has a time, a space and what went wrong."""
    return state_folder() / "hooks.log"


def note(problem: str) -> None:
    """Add a problem to the log. A log that has grown large starts again."""
    problem = in_terms_of_door(problem, "`{}`".format)
    with suppress(OSError):
        path = log_path()
        make_private_folder(path.parent)
        mode = "wb" if path.exists() and path.stat().st_size > _MOST_BYTES else "ab"
        with open(path, mode, opener=private_opener) as file:
            file.write(f"{now()} {one_line(problem)[:_LINE_CHARS]}\n".encode())


def describe(error: BaseException) -> str:
    """Describe an error without quoting the user, as another library's message might."""
    from user_memory.models.endpoint import ProviderUnavailableError

    # A provider's complaint about a request may quote it. One about a login or a limit does not.
    if isinstance(error, ProviderError) and not isinstance(error, ProviderUnavailableError):
        return "A model or a service failed. `user-memory process` or `query` tells why."
    if isinstance(error, UserMemoryError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}."


class LogHandler(logging.Handler):
    """Logs the library's warnings, except those about single lines of a transcript."""

    def emit(self, record: logging.LogRecord) -> None:
        if not record.name.startswith("user_memory.imports"):
            note(record.getMessage())


def recent() -> list[str]:
    """Return the last few problems of the past week, each once, with its latest time."""
    last_seen: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in reversed(log_path().read_text("utf-8", "replace").splitlines()):
            at, _, problem = line.partition(" ")
            if len(last_seen) == _MOST_SHOWN or instant(at) < time.time() - _RECENT_SECONDS:
                break
            last_seen.setdefault(problem, line)
    return list(last_seen.values())[::-1]
