"""Deciding which memories a conversation calls for."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property

from user_memory.core.ledger import Ledger
from user_memory.core.progress import Progress
from user_memory.core.records import Json, Message
from user_memory.core.scope import Scope
from user_memory.extraction.own_words import without_tagged
from user_memory.learning.asking import MOST_CHARS, ask
from user_memory.learning.batch import Batch, OutdatedError, refused_origins, retrying
from user_memory.learning.offline import OfflineExtractor
from user_memory.learning.report import Report
from user_memory.learning.rereading import Known
from user_memory.learning.transcript import as_messages
from user_memory.managers.base import BaseMemoryManager
from user_memory.models.chat_model import ChatModel

EARLIER_MESSAGES = 6

logger = logging.getLogger(__name__)


class Extractor:
    """Works with a chat model or, with none, offline. `progress` follows a model's download."""

    def __init__(
        self, manager: BaseMemoryManager, model: ChatModel | None, progress: Progress | None = None
    ) -> None:
        self.manager, self.model = manager, model
        self._offline = OfflineExtractor(manager.services, progress)
        self._usage_before = dict(model.usage) if model else {}

    def extract(self, conversation: str | Iterable[Json], scope: Scope, *, dry_run: bool) -> Json:
        """Learn from one conversation, as one change. It is not added to the history."""
        messages = [scope.place(message) for message in as_messages(conversation, scope)]
        manager = self.manager

        def attempt() -> Report:
            read = _origins(manager.snapshot())
            # A conversation that has grown is new only after the last message that we drew on.
            start = max((n for n, m in enumerate(messages, 1) if m.origin in read), default=0)
            batch = self.propose(messages[start:], messages[:start][-EARLIER_MESSAGES:])
            if dry_run or batch.is_empty:
                batch.rehearse()
                return batch.report
            with manager.edit("extract", "drawn from a conversation") as edit:
                if not (_origins(edit.ledger) - read).isdisjoint(m.origin for m in messages):
                    raise OutdatedError
                batch.apply(edit)
            return batch.report

        return self.describe(retrying(attempt))

    def describe(self, report: Report) -> Json:
        """The report for a caller, with the tokens that were counted since this was made."""
        if report.unread:
            logger.warning(
                "Some messages are not in English, and the offline extractor could not read them. "
                "Set EMBEDDING_MODEL=multilingual, and process the history with `again=`."
            )
        usage = self.model.usage if self.model else {}
        used = {kind: count - self._usage_before.get(kind, 0) for kind, count in usage.items()}
        return {"user_id": self.manager.user_id, **report.describe(), "usage": used}

    def propose(
        self,
        new: Sequence[Message],
        earlier: Sequence[Message] = (),
        *,
        again: bool = False,
        progress: Progress | None = None,
    ) -> Batch:
        """Decide, and change nothing yet. For a model, the new messages must be of one scope.

        `again` says that they were read before, so that only what was missed is wanted.
        """
        batch = Batch(self.manager)
        batch.report.turns = count_turns(new)
        refused = refused_origins(batch.seen)
        messages = _readable(new, refused)
        known = Known(self.manager, batch.seen, self._taken_back) if again else None
        if self.model is None:
            said = [message for message in messages if message.role == "user"]
            self._stage_statements(batch, said, known, progress)
            return batch
        if known:
            messages = _without_turns(messages, known)
        if count_turns(messages):
            # The reply to a refused message is likely to repeat it.
            clean = refused.isdisjoint(message.origin for message in earlier)
            context = _readable(earlier, refused) if clean else []
            applies = Scope.of(messages[0]).applies
            batch.known = known
            ask(self.model, batch, messages, list(filter(applies, context)))
        return batch

    def _stage_statements(
        self, batch: Batch, said: list[Message], known: Known | None, progress: Progress | None
    ) -> None:
        found = self._offline.statements(said, progress)
        for message, statements in zip(said, found, strict=True):
            batch.report.unread += not statements and self._offline.cannot_read(message)
            for statement in statements:
                if not (known and known.has(statement.text, message)):
                    batch.add_statement(statement, message)
        batch.consolidate()

    @cached_property
    def _taken_back(self) -> list[str]:
        """An erased memory leaves no text, but the message that it came from tells what it was."""
        refused = set(self.manager.snapshot().spent_origins)
        if self.model or not refused:
            return []
        history = self.manager.store.messages(self.manager.user_id)
        said = [m for m in history if m.role == "user" and m.origin in refused]
        return [statement.text for found in self._offline.statements(said) for statement in found]


def count_turns(messages: Sequence[Message]) -> int:
    """The user's messages among them."""
    return sum(message.role == "user" and message.visible for message in messages)


def _readable(messages: Sequence[Message], refused: set[str]) -> list[Message]:
    return [
        message
        for message in messages
        if message.visible and message.role in MOST_CHARS and without_tagged(message.content)
        if message.origin not in refused and message.metadata.get("long_term") is not False
    ]


def _without_turns(messages: list[Message], known: Known) -> list[Message]:
    """A model words a fact anew each time, so it does not see a turn that a memory came from."""
    kept, wanted = [], True
    for message in messages:
        if message.role == "user":
            wanted = not known.drew_on(message)
        if wanted:
            kept.append(message)
    return kept


def _origins(ledger: Ledger) -> set[str]:
    return {*ledger.spent_origins, *(o for memory in ledger.all_versions() for o in memory.origins)}
