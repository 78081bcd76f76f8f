"""Working through the messages that have not been learned from yet, each exactly once."""

import logging
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from user_memory.core.edit import Edit
from user_memory.core.errors import InvalidInputError, ProviderError
from user_memory.core.ledger import PROCESSED, SET_ASIDE, SUMMARISED, Ledger
from user_memory.core.records import Message, Progress
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.learning.batch import OutdatedError, Tally, retrying
from user_memory.learning.experience import stage_experience
from user_memory.learning.extractor import Extractor, count_turns
from user_memory.learning.position import JOB, LearnedMessages, mark_is_stale
from user_memory.learning.recaps import write_recaps
from user_memory.learning.summaries import summarise_sessions
from user_memory.models.chat_model import HostModel
from user_memory.models.endpoint import ProviderFaultError, ProviderUnavailableError
from user_memory.reports import LearnReport

# Keys of `Ledger.progress`, each with a pair of message numbers or 0.
_REREADING = "reread"  # how far a second reading has come, and where it ends
_READ_WITHOUT_READER = "read_without_reader"  # what to read again once the reader is there

_WINDOW_CHARS = 30_000
_READER_TURNS, _PLAIN_TURNS = 500, 5_000  # in one offline batch, which is a few seconds of work
_CHARS_A_TURN = 2_000
_HOST_TURNS, _HOST_CHARS = 100, 150_000  # A host starts anew for each batch, and counts each.
_LOOK_BACK = 50  # messages before a batch that help to understand it
_LONGEST_PAUSE_SECONDS = 300

logger = logging.getLogger(__name__)


@dataclass
class MemoryProcessorConfig:
    """Options of learning. Those about waiting are for `BackgroundMemoryProcessor`'s thread."""

    conversation_interval: int = 1  # the thread waits for this many new turns
    context_window: int = 10  # turns in one call to the model
    enable_auto_processing: bool = True
    poll_seconds: float = 1.0  # how often the thread looks for turns of other processes
    enable_summary: bool = True
    summary_rounds: int | None = None  # SUMMARY_ROUNDS by default
    summary_context_length: int | None = None  # SUMMARY_CONTEXT_LENGTH by default

    def __post_init__(self) -> None:
        if min(self.conversation_interval, self.context_window) < 1 or self.poll_seconds <= 0:
            raise InvalidInputError("The interval, window and poll time must be above 0.")


def pending_messages(engine: Engine) -> Iterator[Message]:
    """Yield the messages that have not been learned from yet."""
    return engine.store.messages(engine.user_id, engine.read().progress.get(PROCESSED, 0))


def next_pause(seconds: float) -> float:
    """Return how long a loop that keeps learning should wait after one more failure."""
    return min(2 * seconds, _LONGEST_PAUSE_SECONDS)


class _Advance(NamedTuple):
    """A key of `Ledger.progress`, with its value before a batch and its value after."""

    key: str
    old: object
    new: object


class Backlog:
    """One run over a user's pending messages, oldest first.

    Each batch commits together with the mark of how far the run has come. So a run that is killed
    loses at most the batch under way, and the next run takes that up again.
    """

    def __init__(
        self,
        engine: Engine,
        config: MemoryProcessorConfig | None = None,
        stop: threading.Event | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._engine, self._config = engine, config or MemoryProcessorConfig()
        self._stop, self._progress = stop or threading.Event(), progress
        self._extractor = Extractor(engine, progress)
        self._tally = Tally()
        self._done = self._total = 0  # messages, for `progress`
        self._change: str | None = None  # Each batch extends it, so a run is one step for `undo`.

    def work_off(
        self, scope: Scope, *, again: bool, wait: bool, set_aside: bool, retry_set_aside: bool
    ) -> LearnReport:
        """Learn from all that is pending. The arguments are those of `UserMemory.learn`."""
        store, user_id = self._engine.store, self._engine.user_id
        # One read decides for an idle user, of whom a job for all users meets many.
        ledger, is_alone = self._engine.read(), True
        last_seq = store.last_seq(user_id)
        if last_seq and (again or retry_set_aside or self._has_work(ledger, last_seq)):
            with store.claim(user_id, JOB, wait=wait) as is_alone:
                if is_alone:
                    learned = LearnedMessages(self._engine)
                    self._plan_rereading(learned.ledger, last_seq, again)
                    spans = learned.ledger.progress.get(SET_ASIDE, []) if retry_set_aside else []
                    for span in spans:
                        retrying(partial(self._retry, learned, span))
                    ledger = self._learn_all(learned, set_aside)
                    self.summarise()
        report = self._extractor.report(self._tally, scope)
        return replace(
            report, set_aside=list(ledger.progress.get(SET_ASIDE, [])), busy=not is_alone
        )

    def _has_work(self, ledger: Ledger, last_seq: int) -> bool:
        marks = ledger.progress
        jobs = [PROCESSED, SUMMARISED] if self._config.enable_summary else [PROCESSED]
        is_behind = last_seq > min(marks.get(job, 0) for job in jobs)
        owes_a_reading = marks.get(_REREADING) or self._owed_to_reader(ledger)
        return bool(is_behind or owes_a_reading or mark_is_stale(self._engine.store, ledger))

    def _owed_to_reader(self, ledger: Ledger) -> list[int] | None:
        """Return the span that was read without the reader, if the reader is there now."""
        span: list[int] | None = ledger.progress.get(_READ_WITHOUT_READER) or None
        is_possible = span and not self._extractor.model and self._extractor.offline.reader
        return span if is_possible else None

    def _plan_rereading(self, ledger: Ledger, last_seq: int, again: bool) -> None:
        """Mark out a second reading. One that was interrupted goes on where it was."""
        marks = ledger.progress
        processed = marks.get(PROCESSED, 0)
        done, until = marks.get(_REREADING) or (0, processed if again else 0)
        changed: dict[str, object] = {}
        if owed := self._owed_to_reader(ledger):
            done = min(done, owed[0]) if until else owed[0]
            until = max(until, owed[1])
            changed[_READ_WITHOUT_READER] = 0
        until = min(until, processed)  # The mark goes back when an older history is put back.
        rereading = [done, until] if done < until else 0
        if changed or rereading != marks.get(_REREADING, 0):
            with self._engine.edit(JOB, "") as edit:
                edit.set_progress({**changed, _REREADING: rereading})
        self._total = max(until - done, 0) + last_seq - processed

    def _learn_all(self, learned: LearnedMessages, set_aside: bool) -> Ledger:
        """Learn batch after batch until none is left, and return the ledger as it is then."""
        faults_in_a_row = 0
        while True:
            ledger = self._engine.read()
            window, advance = self._next_window(ledger)
            if self._stop.is_set() or not window:
                return ledger
            first, last = window[0].seq, window[-1].seq
            try:
                retrying(partial(self._learn, learned, first, last, advance))
                faults_in_a_row = 0
            except ProviderError as error:
                # A provider that is down fails every batch, and they must not all be set aside.
                faults_in_a_row += isinstance(error, ProviderFaultError)
                pending = f"{error} Messages {first} to {last} stay pending"
                if isinstance(error, ProviderUnavailableError) or faults_in_a_row > 1:
                    raise type(error)(f"{pending}.") from None
                if not set_aside:
                    advice = "if they keep failing, pass over them with `set_aside=`"
                    raise type(error)(f"{pending}; {advice}.") from None
                logger.warning("%s Set aside messages %d to %d.", error, first, last)
                self._set_aside([first, last], advance)
            self._done += len(window)
            self._show_progress(0, 0, 1)

    def _set_aside(self, span: list[int], advance: _Advance) -> None:
        with self._engine.edit(JOB, "") as edit:
            others = [each for each in edit.ledger.progress.get(SET_ASIDE, []) if each != span]
            edit.set_progress({advance.key: advance.new, SET_ASIDE: [*others, span]})

    def _retry(self, learned: LearnedMessages, span: list[int]) -> None:
        spans = self._engine.read().progress.get(SET_ASIDE, [])
        others = [each for each in spans if each != span]
        self._learn(learned, span[0], span[1], _Advance(SET_ASIDE, spans, others))

    def _show_progress(self, window_size: int, done: int, total: int) -> None:
        if self._progress:
            self._progress(min(self._done + window_size * done // total, self._total), self._total)

    def _next_window(self, ledger: Ledger) -> tuple[list[Message], _Advance]:
        """Return the messages to read next, and how a mark moves past them."""
        messages_after = partial(self._engine.store.messages, self._engine.user_id)
        if rereading := ledger.progress.get(_REREADING):
            done, until = rereading
            pending = takewhile(lambda message: message.seq <= until, messages_after(done))
            window = self._window(ledger, pending)
            rest = [window[-1].seq, until] if window and window[-1].seq < until else 0
            return window, _Advance(_REREADING, rereading, rest)
        processed = ledger.progress.get(PROCESSED, 0)
        window = self._window(ledger, messages_after(processed))
        return window, _Advance(PROCESSED, processed, window[-1].seq if window else processed)

    def _window(self, ledger: Ledger, pending: Iterable[Message]) -> list[Message]:
        """Take as many whole turns as fit in one batch. A chat model gets one scope at a time."""
        turns, chars = self._config.context_window, _WINDOW_CHARS
        if self._extractor.model is None:
            # A commit costs as much as the store is large, so batches grow along with it.
            size = len(ledger.memories) + len(ledger.archive)
            has_reader = self._engine.services.reader_name
            turns = max(_READER_TURNS, size // 4) if has_reader else max(_PLAIN_TURNS, 4 * size)
            chars = turns * _CHARS_A_TURN
        elif isinstance(self._extractor.model, HostModel):
            turns, chars = _HOST_TURNS, _HOST_CHARS
        window: list[Message] = []
        scope = None
        for message in pending:
            if self._extractor.model and message.visible:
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

    def _learn(self, learned: LearnedMessages, first: int, last: int, advance: _Advance) -> None:
        """Commit what these messages call for, together with the mark's advance."""
        stretch = self._messages_between(first - _LOOK_BACK, last)
        window = [message for message in stretch if message.seq >= first]
        if advance.key == PROCESSED:
            window = learned.new(window)  # The others were learned in another copy of the store.
        sessions = {message.session_id for message in window} | {""}
        earlier = [m for m in stretch if m.seq < first and m.session_id in sessions]
        # What a provider has refused would be refused as context too.
        spans = self._engine.read().progress.get(SET_ASIDE, []) if self._extractor.model else []
        context = [m for m in earlier if not any(start <= m.seq <= end for start, end in spans)]
        progress = partial(self._show_progress, len(window))
        batch = self._extractor.propose(
            window, context, again=advance.key != PROCESSED, progress=progress
        )
        if advance.key != _REREADING:
            stage_experience(batch, window, earlier)

        reason = "read the history again" if advance.key == _REREADING else "drawn from the history"
        with self._engine.edit(JOB, reason, self._change) as edit:
            if edit.ledger.progress.get(advance.key, 0) != advance.old:
                return  # We lost our claim with a connection, and another worker did this batch.
            if not stretch or self._messages_between(first - _LOOK_BACK, last) != stretch:
                raise OutdatedError
            edit.set_progress({advance.key: advance.new})
            self._note_missing_reader(edit, first, last)
            learned.note(edit, window)
            batch.apply(edit)
        self._change = edit.change.id
        self._tally.include(batch.tally)

    def _note_missing_reader(self, edit: Edit, first: int, last: int) -> None:
        if self._extractor.offline.lacked_reader:
            done, until = edit.ledger.progress.get(_READ_WITHOUT_READER) or (first - 1, last)
            edit.set_progress({_READ_WITHOUT_READER: [min(done, first - 1), max(until, last)]})

    def _messages_between(self, first: int, last: int) -> list[Message]:
        messages = self._engine.store.messages(self._engine.user_id, max(0, first - 1))
        return list(takewhile(lambda message: message.seq <= last, messages))

    def summarise(self) -> None:
        """Summarise the conversations that have grown long. The caller holds the claim on `JOB`."""
        settings = self._engine.services.settings
        if self._config.enable_summary:
            if isinstance(self._extractor.model, HostModel):
                write_recaps(self._engine, self._extractor.model)
            summarise_sessions(
                self._engine,
                self._extractor.model,
                self._config.summary_rounds or settings.summary_rounds,
                self._config.summary_context_length or settings.summary_context_length,
                self._stop.is_set,
            )
