"""Recording, reading, searching and hiding the messages of one user's conversations."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from user_memory.core.edit import Edit
from user_memory.core.errors import DamagedStoreError, InvalidInputError
from user_memory.core.filters import Filters
from user_memory.core.ledger import erased_message_test
from user_memory.core.limits import (
    MAX_MESSAGE_CHARS,
    checked_json,
    checked_label,
    checked_query,
    checked_text,
)
from user_memory.core.records import (
    DEFAULT_SESSION,
    STRUCK,
    Archived,
    Ending,
    Json,
    Message,
    Progress,
    Summary,
    own_summary_id,
)
from user_memory.core.scope import Scope
from user_memory.core.times import When, now, parse_time
from user_memory.engine import Engine

if TYPE_CHECKING:
    from user_memory.dify import Dify

# Each role under the names that other programs have for it.
ROLES = {role: role for role in ("user", "assistant", "system", "tool")}
ROLES |= {"human": "user", "ai": "assistant", "bot": "assistant", "model": "assistant"}
ROLES |= {"developer": "system", "function": "tool"}
# Claim this job while reading the history in order to change it.
RECORDING = "record"
# The `archived_at` of a message that an undone merge had brought. Unlike a deleted message, such a
# one is shown again when it arrives once more.
TAKEN_BACK = "1970-01-02T00:00:00+00:00"
_NEARBY = 6  # Conversations interleave, so a neighbour need not be the very next message.
_FAR = 100  # how far to look for the user's turn before or after, if it is not nearby
_SPARE_HITS = 5  # Some hits may turn out to be off the record.

_Conversation = tuple[str, str | None, str | None]


def new_message(
    role: str,
    content: str,
    session_id: str | None = None,
    *,
    name: str | None = None,
    at: When | None = None,
    metadata: Json | None = None,
    message_id: str | None = None,
) -> Message:
    """Check the arguments and return a message that is not stored yet."""
    known_role = ROLES.get(str(role).strip().lower())
    if known_role is None:
        raise InvalidInputError(
            f"Unknown role {str(role)[:40]!r}. Use user, assistant, system or tool."
        )
    if not isinstance(metadata or {}, dict):
        raise InvalidInputError("The metadata must be a dict.")
    return Message(
        checked_label(message_id, "The id") if message_id else str(uuid.uuid4()),
        checked_label(session_id or DEFAULT_SESSION, "The session id"),
        known_role,
        # A call of a tool, or its result, may have metadata and no text.
        checked_text(content, "The message", MAX_MESSAGE_CHARS, allow_empty=bool(metadata)),
        now() if at is None else parse_time(at),
        checked_label(name, "The name") if name else None,
        checked_json(metadata or {}, "The metadata", MAX_MESSAGE_CHARS),
    )


def message_from(fields: Json) -> Message:
    """Return a checked message for a dict with the arguments of `UserMemory.record`."""
    known = ("content", "role", "session", "id", "name", "at", "metadata")
    if not (isinstance(fields, dict) and "content" in fields and fields.keys() <= {*known}):
        raise InvalidInputError(f"A message must be a dict with some of {', '.join(known)}.")
    return new_message(
        fields.get("role", "user"),
        fields["content"],
        fields.get("session"),
        name=fields.get("name"),
        at=fields.get("at"),
        metadata=fields.get("metadata"),
        message_id=fields.get("id"),
    )


def _dify(engine: Engine) -> "Dify | None":
    """Return the second index in Dify, if the user has turned it on."""
    if not engine.services.settings.enable_history_search:
        return None
    from user_memory.dify import Dify

    return Dify(engine)


def append(engine: Engine, messages: Sequence[Message]) -> list[Message]:
    """Store the messages, all or none, and return them with their numbers."""
    dify = _dify(engine)  # A wrong setting must fail before anything is stored.
    stored = engine.store.append_messages(engine.user_id, messages)
    if dify:
        dify.send_pending()
    return stored


def append_once(engine: Engine, scope: Scope | None, messages: Sequence[Message]) -> list[Message]:
    """Store those of the messages whose ids the scope does not have yet.

    For each message this returns the one that is stored under its id, so a caller can safely retry.
    With no scope, only a message with the same id, session and text counts as stored. An erased
    message of a named conversation is not stored again, since programs send earlier messages anew.
    """
    store, user_id = engine.store, engine.user_id
    with store.claim(user_id, RECORDING, wait=True):
        was_erased = _erased_test(engine)
        stored: dict[str, Message] = {}
        new: dict[str, Message] = {}
        shown_again = []
        for message in messages:
            named = store.messages_with(user_id, "id", message.id)
            identical = [each for each in named if each.origin == message.origin]
            same = identical if scope is None else filter(scope.is_home_of, named)
            own = [each for each in same if each.archived_at != TAKEN_BACK]
            if own:
                stored[message.id] = own[0]
            elif message.session_id != DEFAULT_SESSION and was_erased(message):
                stored[message.id] = replace(message, content=STRUCK, metadata={})
            elif not identical:
                new.setdefault(message.id, message)
            elif identical[0].archived_at == TAKEN_BACK:
                stored[message.id] = replace(message, seq=identical[0].seq)
                shown_again.append(stored[message.id])
            else:  # Learning and merging would take the two for one message.
                raise InvalidInputError(
                    "This message is stored already, for another project or agent. "
                    "Give it another id or session."
                )
        if shown_again:
            store.replace_messages(user_id, shown_again)
        if new:
            stored |= {message.id: message for message in append(engine, list(new.values()))}
    return [stored[message.id] for message in messages]


def _erased_test(engine: Engine) -> Callable[[Message], bool]:
    try:
        ledger = engine.store.read(engine.user_id)
    except DamagedStoreError:  # Messages must not be lost while the memory file awaits repair.
        ledger = None
    return erased_message_test(ledger) if ledger else lambda _: False


def select(engine: Engine, filters: Filters) -> Iterator[Message]:
    """Yield the visible messages that pass the filters, in the order of their recording."""
    store, user_id = engine.store, engine.user_id
    if filters.session_id is None:
        return filter(filters.test(), store.messages(user_id))
    return filter(filters.test(), store.messages_with(user_id, "session_id", filters.session_id))


def _conversation_of(message: Message) -> _Conversation:
    """Projects and agents share the default session, but not their conversations."""
    return message.session_id, message.project, message.agent


def on_the_record(messages: Sequence[Message]) -> list[Message]:
    """Leave out what the user asked not to have remembered, and the replies to it.

    The messages must be in their order. Text between `<private>` tags is left for the caller to
    remove with `remembered_part`, since changing a message would change its origin.
    """
    from user_memory.extraction.wishes import disowns_previous, remembered_part

    unwanted: set[int] = set()
    latest_turn: dict[_Conversation, list[int]] = {}  # the places of a message and its replies
    for place, message in enumerate(messages):
        turn = latest_turn.setdefault(_conversation_of(message), [])
        if message.role == "user":
            if disowns_previous(message.content):
                unwanted.update(turn)
            turn.clear()
            if message.content and not remembered_part(message.content):
                unwanted.add(place)
        elif turn and turn[0] in unwanted:
            unwanted.add(place)
        turn.append(place)
    return [message for place, message in enumerate(messages) if place not in unwanted]


def as_quoted(message: Message) -> Message:
    """Return the message without its private parts, and with keys and passwords masked."""
    from user_memory.extraction.wishes import remembered_part
    from user_memory.language.secrets import redacted

    text = remembered_part(message.content) if message.role == "user" else message.content
    return replace(message, content=redacted(text))


def quotable(engine: Engine, messages: Sequence[Message]) -> list[Message]:
    """Return those of the stored messages that are on the record, as a model may be shown them."""
    store, user_id = engine.store, engine.user_id
    numbers = {n for m in messages for n in range(max(1, m.seq - _NEARBY), m.seq + _NEARBY + 1)}
    around = store.messages_at(user_id, sorted(numbers))

    # The user's turn before a reply, and their next turn, say whether a message is on the record.
    turns = {(_conversation_of(m), m.seq) for m in around if m.role == "user"}
    further: set[int] = set()
    for message in messages:
        seq, own = message.seq, _conversation_of(message)
        if not any((own, seq + step) in turns for step in range(1, _NEARBY + 1)):
            further.update(range(seq, seq + _FAR))
        if not any((own, seq - step) in turns for step in range(_NEARBY + 1)):
            further.update(range(max(1, seq - _FAR), seq))
    last_seq = store.last_seq(user_id) if further else 0
    around += store.messages_at(user_id, sorted(n for n in further - numbers if n <= last_seq))

    conversations = set(map(_conversation_of, messages))
    related = (each for each in around if _conversation_of(each) in conversations)
    allowed = {each.seq for each in on_the_record(sorted(related, key=lambda each: each.seq))}
    return [as_quoted(message) for message in messages if message.seq in allowed]


def named(engine: Engine, scope: Scope, message_id: str) -> list[Message]:
    """Return the messages with that whole id: the scope's own, or else the others that it sees."""
    found = engine.store.messages_with(engine.user_id, "id", message_id) if message_id else []
    return list(filter(scope.is_home_of, found)) or list(filter(scope.sees, found))


def neighbours(engine: Engine, message: Message, filters: Filters) -> list[Message]:
    """Return the message before this one in its conversation and the one after, if they pass."""
    numbers = range(max(1, message.seq - _NEARBY), message.seq + _NEARBY + 1)
    nearby = filter(filters.test(), engine.store.messages_at(engine.user_id, numbers))
    session = [each for each in nearby if each.session_id == message.session_id and each.content]
    before = [each for each in session if each.seq < message.seq]
    after = [each for each in session if each.seq > message.seq]
    return quotable(engine, before[-1:] + after[:1])


def find(
    engine: Engine,
    query: str,
    filters: Filters,
    limit: int | None = 10,
    threshold: float | None = None,
) -> list[tuple[Message, float]]:
    """Return the messages that answer the query, best first, each with a score from 0 to 1."""
    query = checked_query(query, threshold)
    since, until = filters.period()
    passes = filters.test()
    if filters.tags or not engine.store.last_seq(engine.user_id):  # Messages have no tags.
        return []
    hits = engine.message_search.search(
        query,
        limit=limit and limit + _SPARE_HITS,
        threshold=threshold,
        session_id=filters.session_id,
        since=since,
        until=until,
        today=filters.today(),
        passes=passes,
    )
    if dify := _dify(engine):
        # Local hits stay, since Dify indexes a message only some time after it is sent.
        remote = [
            hit for hit in dify.search(query) if passes(hit[0]) and hit[1] >= (threshold or 0)
        ]
        best = {hit[0].seq: hit for hit in sorted(hits + remote, key=lambda hit: hit[1])}
        hits = sorted(best.values(), key=lambda hit: -hit[1])
    scores = {message.seq: score for message, score in hits}
    shown = quotable(engine, [message for message, _ in hits])
    return [(message, scores[message.seq]) for message in shown[:limit]]


def build_indexes(engine: Engine, progress: Progress | None = None, vectors: bool = True) -> None:
    """Index every message now, which searches would otherwise do bit by bit. It can be resumed."""
    if engine.store.last_seq(engine.user_id):
        engine.message_search.build(progress, vectors=vectors)
        if dify := _dify(engine):
            dify.send_pending(seconds=float("inf"))


def hide(engine: Engine, messages: Sequence[Message], reason: str) -> None:
    """Hide stored messages from every read, along with the summaries that would quote them."""
    set_archived(engine, messages, now())
    sessions = {message.session_id for message in messages}
    if any(summary.session_id in sessions for summary in engine.read().summaries):
        with engine.edit("delete", reason) as edit:
            retire_summaries(engine, edit, lambda summary: summary.session_id in sessions)


def set_archived(engine: Engine, messages: Iterable[Message], archived_at: str | None) -> None:
    """Mark stored messages as deleted at that time or, with None, as visible again."""
    marked = [replace(message, archived_at=archived_at) for message in messages]
    engine.store.replace_messages(engine.user_id, marked)


def set_summary(engine: Engine, summary: Summary) -> None:
    """Store a program's summary of a session so far, in the place of any earlier one."""

    def is_replaced(old: Summary) -> bool:
        return old.session_id == summary.session_id or old.id == summary.id

    summary = replace(summary, last_seq=engine.store.last_seq(engine.user_id))
    with engine.edit("summarise", "replaced by a newer summary") as edit:
        retire_summaries(engine, edit, is_replaced)
        edit.set_summaries([*edit.ledger.summaries, summary])


def retire_summaries(engine: Engine, edit: Edit, unwanted: Callable[[Summary], bool]) -> None:
    """Remove summaries. Ours can be made again, and one that a program wrote is archived."""
    for summary in filter(unwanted, edit.ledger.summaries):
        if summary.id != own_summary_id(engine.user_id, summary.session_id):
            kept = engine.mode.draft(
                summary.content,
                summary.session_id,
                at=summary.created_at,
                metadata={"memory_type": "summary", "summary_id": summary.id},
            )
            edit.file_away(Archived("", kept, Ending.DELETED, edit.change.reason, kept.said, ""))
    edit.set_summaries(summary for summary in edit.ledger.summaries if not unwanted(summary))


@dataclass
class ConversationTurn:
    """A user's message and the replies to it. Turns count from 1 for each user."""

    session_id: str
    user_message: str
    assistant_message: str
    timestamp: str
    turn_number: int

    def to_dict(self) -> Json:
        """Return the turn as plain JSON values."""
        return asdict(self)


class Turns:
    """Pairs each message of the user with the replies that follow it in its conversation."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.turns: list[ConversationTurn] = []
        self.by_seq: dict[int, ConversationTurn] = {}
        self.last_seq = 0
        self._latest: dict[str, ConversationTurn] = {}  # by session
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        """Take in the messages that follow those seen so far."""
        for message in messages:
            self.last_seq = message.seq
            if not (message.visible and message.role in ("user", "assistant")):
                continue
            session, turn = message.session_id, self._latest.get(message.session_id)
            if message.role == "user" or turn is None:
                turn = ConversationTurn(session, "", "", message.timestamp, len(self.turns) + 1)
                self.turns.append(turn)
                self._latest[session] = turn
            if message.role == "user":
                turn.user_message = message.content
            else:
                replies = (turn.assistant_message, message.content)
                turn.assistant_message = "\n\n".join(filter(None, replies))
            self.by_seq[message.seq] = turn
