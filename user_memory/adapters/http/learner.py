"""The server's learning in the background, which recovers from failures and from a restart."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge

from user_memory.asynchronous import AsyncMemoryClient
from user_memory.core.errors import UserMemoryError
from user_memory.learning.backlog import next_pause, pending_messages
from user_memory.reports import LearnReport

_FIRST_PAUSE_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Learner:
    """Learns from each user's pending messages, and tries again after a pause when that fails."""

    def __init__(
        self, client: AsyncMemoryClient, registry: CollectorRegistry, *, enabled: bool
    ) -> None:
        self._client, self._enabled = client, enabled
        self._runs: dict[Future[LearnReport], str] = {}  # the user of each unfinished run
        self._pauses: dict[str, float] = {}  # the last pause of each user whose learning fails
        self._pausing: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

        self._failures = Counter(
            "user_memory_learning_failures", "Runs of learning that failed.", registry=registry
        )
        self._tokens = Counter(
            "user_memory_learning_tokens", "The provider's tokens.", ["kind"], registry=registry
        )
        Gauge(
            "user_memory_learning_backlog", "Messages that wait for this server.", registry=registry
        ).set_function(self._count_backlog)

    @property
    def status(self) -> str:
        """Return "off", "ok", or "retrying" if the last run for some user has failed."""
        return "off" if not self._enabled else "retrying" if self._pauses else "ok"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take up what was left pending before the start, and stop all retries at the end."""
        if self._enabled:
            self._start(self._take_up_backlog())
        yield
        for task in self._tasks:
            task.cancel()

    def notice_messages(self, user_id: str) -> None:
        """Queue learning for a user, unless a retry is due that will cover the new messages."""
        if self._enabled and user_id not in self._pausing:
            run = self._client.sync.user(user_id).queue_learning()
            if run not in self._runs:
                self._runs[run] = user_id
                self._start(self._watch(run, user_id))

    def count_tokens(self, report: LearnReport) -> None:
        """Add what a run of learning has cost to the metrics."""
        for kind, count in report.usage.items():
            self._tokens.labels(kind).inc(count)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _watch(self, run: Future[LearnReport], user_id: str) -> None:
        # Unlike `await`, `wait` leaves the run alone when this task is cancelled at shutdown.
        outcome = asyncio.wrap_future(run)
        outcome.add_done_callback(lambda done: done.exception())  # The worker has logged it.
        await asyncio.wait([outcome])
        del self._runs[run]
        if outcome.exception() is None:
            self._pauses.pop(user_id, None)
            self.count_tokens(outcome.result())
            return
        self._failures.inc()
        if user_id in self._pausing:
            return
        last_pause = self._pauses.get(user_id)
        self._pauses[user_id] = next_pause(last_pause) if last_pause else _FIRST_PAUSE_SECONDS
        self._pausing.add(user_id)
        await asyncio.sleep(self._pauses[user_id])
        self._pausing.remove(user_id)
        self.notice_messages(user_id)

    async def _take_up_backlog(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                users = await self._client.users()
                break
            except UserMemoryError as error:
                logger.error("%s", error)
                await asyncio.sleep(pause)
                pause = next_pause(pause)
        for user_id in users:
            if await asyncio.to_thread(self._may_have_pending, user_id):
                self.notice_messages(user_id)

    def _may_have_pending(self, user_id: str) -> bool:
        try:
            return any(True for _ in pending_messages(self._client.sync.user(user_id).engine))
        except UserMemoryError:
            return True  # Learning will report the cause, and try again.

    def _count_backlog(self) -> int:
        count = 0
        for user_id in {*self._runs.copy().values(), *self._pauses.copy()}:
            with suppress(UserMemoryError):  # The other figures matter most when the store is down.
                count += sum(1 for _ in pending_messages(self._client.sync.user(user_id).engine))
        return count
