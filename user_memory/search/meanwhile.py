"""Runs a part of a search on a second core, while a model or numpy works without the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")


def meanwhile(work: Callable[[], Result]) -> Callable[[], Result]:
    """Offer the work to a spare thread, and return a function that gives its result.

    If that thread has not begun by then, the caller does the work. So a busy machine, or a search
    for another user, never makes this one wait.
    """
    try:
        future = _spare_thread(os.getpid()).submit(work)
    except RuntimeError:  # The interpreter is shutting down, or can start no more threads.
        return work
    return lambda: work() if future.cancel() else future.result()


@cache
def _spare_thread(_process: int) -> ThreadPoolExecutor:
    """Return this process's thread. It is kept, since starting one takes as long as it saves."""
    return ThreadPoolExecutor(1, "user-memory-search")
