"""Deciding which memories a conversation calls for, with a chat model or offline."""

import io
import logging
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from user_memory import history
from user_memory.core.edit import Edit
from user_memory.core.errors import InvalidInputError
from user_memory.core.ledger import Ledger
from user_memory.core.limits import MAX_MESSAGE_CHARS, checked_text
from user_memory.core.records import OFFLINE, Json, Message, Progress, digest
from user_memory.core.scope import Scope
from user_memory.engine import Engine
from user_memory.extraction.own_words import without_tagged
from user_memory.extraction.statements import Utterance, lasting_statements
from user_memory.extraction.wishes import is_automated
from user_memory.learning.batch import Batch, OutdatedError, Tally, refused_origins, retrying
from user_memory.learning.forgetting import stage_forgetting
from user_memory.learning.offline import OfflineExtractor, stage_statement
from user_memory.learning.rereading import AlreadyStored, offline_memories, stage_unlearning
from user_memory.reports import LearnReport
from user_memory.storage.codec import dumps

_EARLIER_MESSAGES = 6  # how many a chat model sees before the new ones
_SPEAKER = re.compile(r"^\W{0,3}(user|human|assistant|ai|system|tool)\W{0,2}[:：]\**", re.I | re.M)
_REMEMBER = re.compile(r"(?:^|[.!?]\s)\W*(?:please )?remember\b|记住", re.IGNORECASE | re.MULTILINE)

logger = logging.getLogger(__name__)


class Extractor:
    """Uses the chat model if one is set, and otherwise the local reader."""

    def __init__(self, engine: Engine, download_progress: Progress | None = None) -> None:
        self._engine, self.model = engine, engine.services.chat_model()
        self.offline = OfflineExtractor(engine, download_progress)
        self._usage_before = dict(self.model.usage) if self.model else {}

    def extract(
        self, conversation: str | Iterable[Json], scope: Scope, *, dry_run: bool
    ) -> LearnReport:
        """Learn from one conversation, as one change, without adding it to the history."""
        messages = [scope.place(message) for message in _as_messages(conversation, scope)]

        def attempt() -> Tally:
            drawn_on = _origins(self._engine.read())
            # If the conversation was given before and has grown, only its end is new.
            start = max((n for n, m in enumerate(messages, 1) if m.origin in drawn_on), default=0)
            batch = self.propose(messages[start:], messages[:start])
            if dry_run or batch.is_empty:
                batch.apply(Edit.rehearsal(batch.seen))
                return batch.tally
            with self._engine.edit("extract", "drawn from a conversation") as edit:
                if not (_origins(edit.ledger) - drawn_on).isdisjoint(m.origin for m in messages):
                    raise OutdatedError
                batch.apply(edit)
            return batch.tally

        return self.report(retrying(attempt), scope)

    def report(self, tally: Tally, scope: Scope) -> LearnReport:
        """Return the part of the tally that the scope sees, with the tokens that were used."""
        if tally.unread:
            logger.warning(
                "Some messages are not in English, and the offline extractor could not read them. "
                "Set EMBEDDING_MODEL=multilingual, and process the history with `again=`."
            )
        operations = list(filter(scope.sees, tally.operations))
        changes = tally.changes
        if scope and changes:
            hidden = {m.id for m in self._engine.read().all_versions() if not scope.sees(m)}
            changes = [change for change in changes if change.id not in hidden]
        actions: list[str] = [operation.action for operation in operations]
        counted = {"added": "add", "updated": "update", "deleted": "delete"}
        usage = self.model.usage if self.model else {}
        return LearnReport(
            user_id=self._engine.user_id,
            analyzed_turns=tally.turns,
            operations=operations,
            summary={name: actions.count(action) for name, action in counted.items()},
            changes=changes,
            suggested=list(filter(scope.sees, tally.suggested)),
            unread=tally.unread,
            usage={kind: count - self._usage_before.get(kind, 0) for kind, count in usage.items()},
        )

    def propose(
        self,
        new: Sequence[Message],
        earlier: Sequence[Message] = (),
        *,
        again: bool = False,
        progress: Progress | None = None,
    ) -> Batch:
        """Stage what the new messages call for, and change nothing yet.

        Args:
            new: The messages to learn from. For a chat model they must all be of one scope.
            earlier: The messages before them, which only help to understand them.
            again: The new messages were read before, so only correct what that reading stored.
        """
        batch = Batch(self._engine, str(self.model) if self.model else OFFLINE)
        batch.tally.turns = count_turns(new)
        refused = refused_origins(batch.seen)
        conversation = [message for message in (*earlier, *new) if message.visible]
        readable = _readable(conversation, refused)
        new_origins = {message.origin for message in new}
        readable_new = [message for message in readable if message.origin in new_origins]
        said = [message for message in new if message.visible and message.role == "user"]

        stored = None
        if again:
            self._stage_unlearning(batch, said, conversation)
            stored = AlreadyStored(batch, self._erased_texts)
        if self.model is None:
            self._stage_statements(batch, readable_new, readable, stored, progress)
        else:
            # The reply to a refused message is likely to repeat it, so no context is given then.
            is_clean = refused.isdisjoint(m.origin for m in earlier[-_EARLIER_MESSAGES:])
            context = [m for m in readable if is_clean and m.origin not in new_origins]
            self._ask_model(batch, readable_new, context[-_EARLIER_MESSAGES:], stored)
        for message in said:
            stage_forgetting(batch, message, conversation)
        if self.model is None:
            batch.consolidate()
        return batch

    def _stage_unlearning(
        self, batch: Batch, said: list[Message], conversation: list[Message]
    ) -> None:
        drawn = offline_memories(batch, said)
        sources = [message for message in said if message.origin in drawn]
        # Without the reader, or in a language that it does not know, everything would seem junk.
        if not sources or self.offline.reader is None:
            return
        sources = list(filter(self.offline.can_read, sources))
        readable = _readable(conversation, refused=set())
        allowed = {message.origin for message in readable}
        for message, found in zip(sources, self.offline.statements(sources, readable), strict=True):
            statements = found if message.origin in allowed else []
            stage_unlearning(batch, drawn.pop(message.origin, []), statements)

    def _stage_statements(
        self,
        batch: Batch,
        new: list[Message],
        conversation: list[Message],
        stored: AlreadyStored | None,
        progress: Progress | None,
    ) -> None:
        said = [message for message in new if message.role == "user"]
        found = self.offline.statements(said, conversation, progress)
        for message, statements in zip(said, found, strict=True):
            batch.tally.unread += not (statements or self.offline.can_read(message))
            for statement in statements:
                if not (stored and stored.has(statement.text, message)):
                    stage_statement(batch, statement, message)

    def _ask_model(
        self, batch: Batch, new: list[Message], context: list[Message], stored: AlreadyStored | None
    ) -> None:
        from user_memory.learning.provider import ask

        if stored:
            new = _without_known_turns(new, stored)
        if not (self.model and count_turns(new)):
            return
        ask(self.model, batch, new, list(filter(Scope.of(new[0]).applies, context)), stored)

        # "Remember that…" is obeyed even if the model has passed over it.
        cited = {origin for memory in batch.memories.values() for origin in memory.origins}
        cited.update(origin for memory in batch.suggestions() for origin in memory.origins)
        for message in new:
            is_passed_over = message.role == "user" and message.origin not in cited
            if is_passed_over and not stored and _REMEMBER.search(message.content):
                utterance = Utterance(message.content, in_project=bool(message.project))
                for statement in lasting_statements([utterance], None)[0]:
                    stage_statement(batch, statement, message)

    @cached_property
    def _erased_texts(self) -> list[str]:
        """An erased memory leaves no text, but the message that it came from tells what it was."""
        erased = set(self._engine.read().spent_origins)
        if self.model or not erased:
            return []
        messages = self._engine.store.messages(self._engine.user_id)
        said = [m for m in messages if m.role == "user" and m.origin in erased]
        return [statement.text for found in self.offline.statements(said) for statement in found]


def count_turns(messages: Sequence[Message]) -> int:
    """Count the user's visible messages."""
    return sum(message.role == "user" and message.visible for message in messages)


def _readable(conversation: Sequence[Message], refused: set[str]) -> list[Message]:
    """Return the messages that may be learned from."""
    return [
        message
        for message in history.on_the_record(conversation)
        if message.role in ("user", "assistant") and message.origin not in refused
        if message.metadata.get("long_term") is not False and not is_automated(message.content)
        if without_tagged(message.content)
    ]


def _without_known_turns(messages: list[Message], stored: AlreadyStored) -> list[Message]:
    """Leave out the turns that a memory came from, since a model would word that fact anew."""
    kept, is_wanted = [], True
    for message in messages:
        if message.role == "user":
            is_wanted = not stored.drew_on(message)
        if is_wanted:
            kept.append(message)
    return kept


def _origins(ledger: Ledger) -> set[str]:
    return {*ledger.spent_origins, *(o for memory in ledger.all_versions() for o in memory.origins)}


def _as_messages(conversation: str | Iterable[Json], scope: Scope) -> list[Message]:
    """Parse a conversation. The same text gets the same ids, which is how a repeat is noticed."""
    from user_memory.imports.items import Note, Skip
    from user_memory.imports.reading import JSON_START, Source

    if isinstance(conversation, str):
        text = checked_text(conversation, "The conversation", MAX_MESSAGE_CHARS)
    else:
        text = dumps(list(conversation)).decode()
    if JSON_START.match(text):
        items = list(Source(io.BytesIO(text.encode()), "").items())
        if fault := next((item for item in items if isinstance(item, Skip) and item.place), None):
            raise InvalidInputError(f"The conversation is broken at {fault.place}: {fault.reason}.")
        messages = [item for item in items if isinstance(item, Message)]
        if not messages and any(isinstance(item, Note | Ledger) for item in items):
            raise InvalidInputError("That holds notes, not a conversation. Use `import` for it.")
        return messages

    opening, *rest = _SPEAKER.split(text.replace("\r\n", "\n"))
    messages, message_id = [], scope.mark()
    for role, said in (("user", opening), *zip(rest[::2], rest[1::2], strict=True)):
        if said.strip():
            message_id = digest(message_id, role.lower(), said.strip())
            messages.append(
                history.new_message(role, said.strip(), "extracted", message_id=message_id)
            )
    return messages
