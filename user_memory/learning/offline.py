"""Learning with no chat model: the local reader finds the user's own lasting statements."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from user_memory.consolidation.planning import VERBATIM
from user_memory.core.records import CLI_SESSION, DEFAULT_SESSION, Ending, Memory, Message, Progress
from user_memory.core.scope import Scope
from user_memory.core.text import folded
from user_memory.engine import Engine
from user_memory.extraction.own_words import own_words
from user_memory.extraction.statements import Statement, Utterance, lasting_statements
from user_memory.language.words import may_be_english, terms
from user_memory.learning.batch import Batch

if TYPE_CHECKING:
    from user_memory.models.reader import Reader

_CHUNK = 50  # messages between two reports of progress
_CONTEXT_CHARS = 2_000  # of the first message and of the turn before; the reader takes less
_FEW_SESSIONS = 3  # For more, one pass over the history is quicker than a look-up of each.
_SHARED_WORDS = 0.6  # the share of their words that two statements of one fact have in common
_TEMPLATE_CHARS = 200  # The same text again is a pasted template if it is longer than this.


class OfflineExtractor:
    """Reads a user's messages. It opens the reader when it first has something to read."""

    def __init__(self, engine: Engine, download_progress: Progress | None = None) -> None:
        self._engine, self._download_progress = engine, download_progress
        self._openings: dict[str, Message] = {}  # the user's first message, by session
        self.lacked_reader = False  # whether it has read messages without the reader that is set

    @cached_property
    def reader(self) -> "Reader | None":
        """The local model, or None if none is set or it cannot be downloaded now."""
        return self._engine.services.reader(self._download_progress)

    def statements(
        self,
        said: Sequence[Message],
        conversation: Sequence[Message] = (),
        progress: Progress | None = None,
    ) -> list[list[Statement]]:
        """Return the statements of each message in `said`, judged in its `conversation`."""
        utterances = self._utterances(said, conversation)
        distinct = list(dict.fromkeys(utterances))
        found: dict[Utterance, list[Statement]] = {}
        for start in range(0, len(distinct), _CHUNK):
            chunk = distinct[start : start + _CHUNK]
            found.update(zip(chunk, lasting_statements(chunk, self.reader), strict=True))
            self.lacked_reader |= self.reader is None and bool(self._engine.services.reader_name)
            if progress:
                progress(len(found), len(distinct))
        return [found[utterance] for utterance in utterances]

    def _utterances(
        self, said: Sequence[Message], conversation: Sequence[Message]
    ) -> list[Utterance]:
        self._find_openings(said, conversation)
        latest_reply: dict[str, str] = {}  # by session
        replies_before: dict[str, str] = {}  # by the origin of the user's message
        for message in conversation:
            if message.role == "assistant":
                latest_reply[message.session_id] = message.content[-_CONTEXT_CHARS:]
            elif message.role == "user":
                replies_before[message.origin] = latest_reply.pop(message.session_id, "")
        utterances = []
        for message in said:
            first = self._openings.get(message.session_id, message)
            opening = "" if first.origin == message.origin else first.content[:_CONTEXT_CHARS]
            before = replies_before.get(message.origin, "")
            utterances.append(Utterance(message.content, opening, before, bool(message.project)))
        return utterances

    def _find_openings(self, said: Sequence[Message], conversation: Sequence[Message]) -> None:
        # Messages that were recorded without a session are of many conversations.
        unnamed = {DEFAULT_SESSION, CLI_SESSION}
        wanted = {message.session_id for message in said} - self._openings.keys() - unnamed
        store, user_id = self._engine.store, self._engine.user_id
        if not any(message.seq for message in said):  # They are not in the history.
            candidates = iter(conversation)
        elif len(wanted) > _FEW_SESSIONS:
            candidates = store.messages(user_id)
        else:
            candidates = (
                m for s in wanted.copy() for m in store.messages_with(user_id, "session_id", s)
            )
        for message in candidates:
            if message.session_id in wanted and message.role == "user" and message.visible:
                self._openings[message.session_id] = message
                wanted.remove(message.session_id)
            if not wanted:
                break

    def can_read(self, message: Message) -> bool:
        """Tell whether the message is in a language that the present reader knows."""
        knows_many = self.reader is not None and not self.reader.english_only
        text = own_words(message.content)
        return knows_many or may_be_english(text) or not any(map(str.isalpha, text))


def stage_statement(batch: Batch, statement: Statement, message: Message) -> None:
    """Stage a sure statement as a memory, and any other as a suggestion.

    A suggestion that the user now repeats in another conversation becomes a memory too.
    """
    about_project = statement.about_project and not statement.everywhere
    memory = batch.draft(statement.text, [message], about_project=about_project)
    metadata = memory.metadata | {VERBATIM: True} if memory.key else memory.metadata
    memory = replace(memory, confidence=round(float(statement.confidence), 2), metadata=metadata)
    was_asked_for = statement.confidence >= 1
    if not was_asked_for and _was_rejected(batch, memory):
        return
    earlier = next((each for each in batch.suggestions() if _say_same(batch, each, memory)), None)
    if earlier and (statement.sure or _confirms(batch, message, earlier)):
        is_fuller = len(batch.mode.text(earlier)) > len(statement.text) and not statement.sure
        batch.promote(earlier, replace(memory, content=earlier.content) if is_fuller else memory)
    elif statement.sure or batch.twin_of(memory):
        batch.add(memory)
    elif earlier is None:
        batch.suggest(memory)


def _was_rejected(batch: Batch, memory: Memory) -> bool:
    rejected = (entry.memory for entry in batch.seen.archive if entry.ending is Ending.REJECTED)
    text = folded(batch.mode.text(memory))
    applies = Scope.of(memory).applies
    return any(applies(each) and folded(batch.mode.text(each)) == text for each in rejected)


def _say_same(batch: Batch, one: Memory, other: Memory) -> bool:
    """Tell whether one statement's words are all in the other, and are most of the other's."""
    owners = {(Scope.of(each), each.metadata.get("speaker")) for each in (one, other)}
    fewer, more = sorted((set(terms(batch.mode.text(each))) for each in (one, other)), key=len)
    is_inside = bool(fewer) and fewer <= more and len(fewer) >= _SHARED_WORDS * len(more)
    return len(owners) == 1 and is_inside


def _confirms(batch: Batch, message: Message, suggestion: Memory) -> bool:
    """Tell whether the user has typed the fact anew, and has not forked or pasted a message."""
    if message.session_id == suggestion.session_id or message.id in suggestion.sources:
        return False
    if len(message.content) <= _TEMPLATE_CHARS:
        return True
    store, user_id = batch.engine.store, batch.engine.user_id
    first_said_in = store.messages_with(user_id, "id", suggestion.sources[0])
    start = message.content[:_TEMPLATE_CHARS]
    return not any(each.content.startswith(start) for each in first_said_in)
