"""A bounded set of threads for work that a caller need not wait for."""

import logging
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

logger = logging.getLogger(__name__)


class Workers:
    """A pool of threads. Work that is still queued when the program ends is done first."""

    def __init__(self, count: int, name: str) -> None:
        self._pool = ThreadPoolExecutor(count, f"user-memory-{name}")
        self._lock = threading.RLock()
        self._unfinished: set[Future[Any]] = set()
        self._waiting: dict[Hashable, Future[Any]] = {}
        self._failure: BaseException | None = None

    def submit(self, work: Callable[[], Outcome], key: Hashable = None) -> Future[Outcome]:
        """Queue the work. If work with the same key is still waiting, return its future instead."""

        def start() -> Outcome:
            with self._lock:
                self._waiting.pop(key, None)
            try:
                return work()
            except Exception as error:
                logger.error("%s", error)  # The caller may never look at the future.
                self._failure = self._failure or error
                raise

        with self._lock:
            if key in self._waiting and not self._waiting[key].cancelled():
                return self._waiting[key]
            future = self._pool.submit(start)
            if key is not None:
                self._waiting[key] = future
            self._unfinished.add(future)
        future.add_done_callback(self._forget)
        return future

    def _forget(self, future: Future[Any]) -> None:
        with self._lock:
            self._unfinished.discard(future)

    def flush(self) -> None:
        """Wait for all that is queued, and raise the first failure since the last flush."""
        with self._lock:
            unfinished = list(self._unfinished)
        wait(unfinished)
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def close(self) -> None:
        """Do as `flush`, and end the threads."""
        self._pool.shutdown()
        self.flush()
