"""Working off the history that has not been learned from yet, each message exactly once."""

import logging
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from user_memory.core.errors import ProviderError
from user_memory.core.ledger import PROCESSED, SET_ASIDE, SUMMARISED
from user_memory.core.progress import Progress
from user_memory.core.records import Json, Message
from user_memory.core.scope import Scope
from user_memory.history.learned import Learned, mark_is_stale
from user_memory.learning.batch import OutdatedError, retrying
from user_memory.learning.experience import stage_experience
from user_memory.learning.extractor import EARLIER_MESSAGES, Extractor, count_turns
from user_memory.learning.options import MemoryProcessorConfig
from user_memory.learning.report import Report
from user_memory.learning.summaries import summarise_sessions
from user_memory.managers.base import BaseMemoryManager
from user_memory.models.chat_model import ChatModel
from user_memory.models.endpoint import ProviderFaultError, ProviderUnavailableError

JOB = "process"
_REREAD = "reread"  # in `Ledger.progress`: how far a second reading has come, and where it ends
_WINDOW_CHARS = 30_000
_READER_TURNS, _PLAIN_TURNS = 500, 5_000  # in one batch offline: a few seconds of work
_CHARS_A_TURN = 2_000
_LOOK_BACK = 50
_LONGEST_PAUSE_SECONDS = 300

logger = logging.getLogger(__name__)


def pending_messages(manager: BaseMemoryManager) -> Iterator[Message]:
    """Those that have not been learned from yet."""
    return manager.store.messages(manager.user_id, manager.snapshot().progress.get(PROCESSED, 0))


def next_pause(seconds: float) -> float:
    """How long a loop that keeps learning waits after one more failure."""
    return min(2 * seconds, _LONGEST_PAUSE_SECONDS)


class Move(NamedTuple):
    """A key of `Ledger.progress`, its value before a batch, and its value after."""

    mark: str
    old: object
    new: object


class Backlog:
    """One run over a user's pending messages, oldest first."""

    def __init__(
        self,
        manager: BaseMemoryManager,
        model: ChatModel | None,
        config: MemoryProcessorConfig | None = None,
        stop: threading.Event | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.manager, self.config = manager, config or MemoryProcessorConfig()
        self.extractor = Extractor(manager, model, progress)
        self.user_id, self._store = manager.user_id, manager.store
        self._stop, self._progress = stop or threading.Event(), progress
        self._report = Report()
        self._done = self._total = 0  # messages, for `progress`

    def work_off(self, *, again: bool, wait: bool, set_aside: bool, retry_set_aside: bool) -> Json:
        """The arguments are those of `UserMemory.learn`. Gives its report."""
        last_seq = self._store.last_seq(self.user_id)
        # One read decides for an idle user, of whom a job for all users meets many.
        ledger, alone = self.manager.snapshot(), True
        marks = ledger.progress
        jobs = [PROCESSED, SUMMARISED] if self.config.enable_summary else [PROCESSED]
        behind = last_seq > min(marks.get(job, 0) for job in jobs) or marks.get(_REREAD)
        if last_seq and (behind or again or retry_set_aside or mark_is_stale(self._store, ledger)):
            with self._store.claim(self.user_id, JOB, wait=wait) as alone:
                if alone:
                    learned = Learned(self.manager)
                    self._begin(again)
                    for span in self._set_aside() if retry_set_aside else ():
                        retrying(partial(self._retry, learned, span))
                    self._work_off(learned, set_aside)
                    self.summarise()
                    marks = self._marks()
        report = self.extractor.describe(self._report)
        return report | {"set_aside": list(marks.get(SET_ASIDE, [])), "busy": not alone}

    def _marks(self) -> Json:
        return self.manager.snapshot().progress

    def _set_aside(self) -> list[list[int]]:
        return list(self._marks().get(SET_ASIDE, []))

    def _begin(self, again: bool) -> None:
        """Mark out a second reading. One that was interrupted goes on where it was."""
        marks = self._marks()
        mark = marks.get(PROCESSED, 0)
        done, until = marks.get(_REREAD) or (0, mark if again else 0)
        until = min(until, mark)  # the mark goes back when an older history is put back
        rereading = [done, until] if done < until else 0
        if rereading != marks.get(_REREAD, 0):
            with self.manager.edit(JOB, "") as edit:
                edit.set_progress({_REREAD: rereading})
        self._total = max(until - done, 0) + self._store.last_seq(self.user_id) - mark

    def _next_window(self) -> tuple[list[Message], Move]:
        """The messages to read next, and how a mark moves past them."""
        marks = self._marks()
        if marks.get(_REREAD):
            done, until = marks[_REREAD]
            pending = self._store.messages(self.user_id, done)
            window = self._window(takewhile(lambda message: message.seq <= until, pending))
            further = [window[-1].seq, until] if window and window[-1].seq < until else 0
            return window, Move(_REREAD, marks[_REREAD], further)
        mark = marks.get(PROCESSED, 0)
        window = self._window(self._store.messages(self.user_id, mark))
        return window, Move(PROCESSED, mark, window[-1].seq if window else mark)

    def _work_off(self, learned: Learned, set_aside: bool) -> None:
        faults = 0
        while not self._stop.is_set():
            window, move = self._next_window()
            if not window:
                return
            first, last = window[0].seq, window[-1].seq
            try:
                retrying(partial(self._learn, learned, first, last, move))
                faults = 0
            except ProviderError as error:
                # A provider that is down fails every batch, and they must not all be set aside.
                faults += isinstance(error, ProviderFaultError)
                pending = f"{error} Messages {first} to {last} stay pending"
                if isinstance(error, ProviderUnavailableError) or faults > 1:
                    raise type(error)(f"{pending}.") from None
                if not set_aside:
                    advice = "if they keep failing, pass over them with `set_aside=`"
                    raise type(error)(f"{pending}; {advice}.") from None
                logger.warning("%s Set aside messages %d to %d.", error, first, last)
                with self.manager.edit(JOB, "") as edit:
                    others = [span for span in self._set_aside() if span != [first, last]]
                    edit.set_progress({move.mark: move.new, SET_ASIDE: [*others, [first, last]]})
            self._done += len(window)
            self._show_progress(0, 0, 1)

    def _show_progress(self, window: int, done: int, total: int) -> None:
        if self._progress:
            self._progress(min(self._done + window * done // total, self._total), self._total)

    def _retry(self, learned: Learned, span: list[int]) -> None:
        spans = self._set_aside()
        others = [each for each in spans if each != span]
        self._learn(learned, span[0], span[1], Move(SET_ASIDE, spans, others))

    def _window(self, pending: Iterable[Message]) -> list[Message]:
        """Whole turns, as many as fit."""
        turns, chars = self.config.context_window, _WINDOW_CHARS
        if self.extractor.model is None:
            # A commit costs as much as the store is large, so batches grow along with it.
            ledger = self.manager.snapshot()
            size = len(ledger.memories) + len(ledger.archive)
            has_reader = self.manager.services.reader_name
            turns = max(_READER_TURNS, size // 4) if has_reader else max(_PLAIN_TURNS, 4 * size)
            chars = turns * _CHARS_A_TURN
        window: list[Message] = []
        scope = None
        for message in pending:
            if self.extractor.model and message.visible:
                if scope not in (None, Scope.of(message)):
                    break
                scope = Scope.of(message)
            if count_turns([message]):
                if window and (turns <= 0 or len(message.content) > chars):
                    break
                turns -= 1
            chars -= len(message.content)
            window.append(message)
            if chars < -_WINDOW_CHARS:
                break
        return window

    def _learn(self, learned: Learned, first: int, last: int, move: Move) -> None:
        """Commit what these messages call for, along with the mark's move."""
        before = self._read(first - _LOOK_BACK, last)
        window = [message for message in before if message.seq >= first]
        if move.mark == PROCESSED:
            window = learned.new(window)  # the others were learned in another copy of the store
        sessions = {message.session_id for message in window} | {""}
        earlier = [m for m in before if m.seq < first and m.session_id in sessions]
        # What a provider has refused would be refused as context too.
        spans = self._set_aside()
        context = [m for m in earlier if not any(start <= m.seq <= end for start, end in spans)]
        batch = self.extractor.propose(
            window,
            context[-EARLIER_MESSAGES:],
            again=move.mark != PROCESSED,
            progress=partial(self._show_progress, len(window)),
        )
        if move.mark != _REREAD:
            stage_experience(batch, window, earlier)
        with self.manager.edit(JOB, f"drawn from messages {first} to {last}") as edit:
            if edit.ledger.progress.get(move.mark, 0) != move.old:
                return  # our claim was lost with a connection, and another did it
            if self._read(first - _LOOK_BACK, last) != before or not before:
                raise OutdatedError
            edit.set_progress({move.mark: move.new})
            learned.note(edit, window)
            batch.apply(edit)
        self._report.include(batch.report)

    def _read(self, first: int, last: int) -> list[Message]:
        messages = self._store.messages(self.user_id, max(0, first - 1))
        return list(takewhile(lambda message: message.seq <= last, messages))

    def summarise(self) -> None:
        """Summarise the sessions that have grown long. The caller holds the claim on `JOB`."""
        settings = self.manager.services.settings
        if self.config.enable_summary:
            summarise_sessions(
                self.manager,
                self.extractor.model,
                self.config.summary_rounds or settings.summary_rounds,
                self.config.summary_context_length or settings.summary_context_length,
                self._stop.is_set,
            )
