"""Translating between a `MemoryBase`'s items and one user's messages, summaries and memories."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from user_memory import history, memories
from user_memory.classic import items
from user_memory.classic.items import MemoryItem, MessageMetadata
from user_memory.client import UserMemory
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Filters, compile_conditions, field_of
from user_memory.core.limits import MAX_MEMORY_CHARS, checked_label, checked_text
from user_memory.core.periods import listed_archive
from user_memory.core.records import (
    DEFAULT_SESSION,
    EXPERIENCE,
    Json,
    Memory,
    Message,
    Summary,
)
from user_memory.core.scope import Scope
from user_memory.core.times import instant, now
from user_memory.erasure.erasing import erase_passing
from user_memory.erasure.selecting import ErasureTests
from user_memory.extraction.statements import is_occasion
from user_memory.learning.backlog import Backlog, MemoryProcessorConfig
from user_memory.learning.position import JOB

LONG_TERM = ("fact", "user_profile", "agent_experience")
CALL_FIELDS = ("tool_calls", "tool_call_id")

_BY_ROLE: dict[str, type[MemoryItem]] = {
    "user": items.MemoryHumanMessage,
    "assistant": items.MemoryAIMessage,
    "system": items.MemorySystemMessage,
    "tool": items.MemoryToolMessage,
}
_BY_TYPE: dict[str, type[MemoryItem]] = {
    "fact": items.Fact,
    "user_profile": items.UserProfile,
    "agent_experience": items.AgentExperience,
    "summary": items.MemorySummary,
}


class Row(NamedTuple):
    """A stored record as filters see it. It is much quicker to make than an item."""

    user_id: str
    record: Memory | Message
    text: str
    archived_at: str | None = None

    @property
    def id(self) -> str:
        """The item's id."""
        own = isinstance(self.record, Message)
        return self.record.id if own else self.record.metadata.get("summary_id", self.record.id)

    @property
    def memory_type(self) -> str:
        """The type that the item was added with, or else the one that its text suggests."""
        if isinstance(self.record, Message):
            return "message"
        if EXPERIENCE in self.record.metadata:
            return "agent_experience"
        given = self.record.metadata.get("memory_type")
        if isinstance(given, str) and given in _BY_TYPE:
            return given
        return "fact" if is_occasion(self.text) else "user_profile"

    def field(self, name: str) -> Any:
        """Return the value that a filter or an order of that name looks at."""
        if name in ("id", "user_id", "memory_type"):
            return getattr(self, name)
        if name == "content":
            return self.text
        if name == "agent_id":  # Format 2 had it only in the metadata.
            return self.record.agent or self.record.metadata.get(name)
        # A program's own metadata wins over the fields that items have no attribute for.
        if name in self.record.metadata and name not in ("session_id", "timestamp", "tags"):
            return self.record.metadata[name]
        return field_of(self.record, name)

    def item(self, score: float | None = None) -> MemoryItem:
        """Return the record as the item that a program gets."""
        record, fields = self.record, copy.deepcopy(self.record.metadata)
        if isinstance(record, Message):
            kind = _BY_ROLE.get(record.role, MemoryItem)
            fields.pop("long_term", None)
            own = {name: fields.pop(name) for name in (*CALL_FIELDS, "tags") if name in fields}
            fields |= {"role": record.role, **({"name": record.name} if record.name else {})}
        else:
            kind = _BY_TYPE[self.memory_type]
            own = {"tags": list(record.tags), "expires": record.expires_at, "pinned": record.pinned}
        # These are set last, so that no stored metadata can change whose item this is.
        moment = datetime.fromisoformat(record.said).astimezone(UTC)
        fields |= {"user_id": self.user_id, "session_id": record.session_id, "timestamp": moment}
        fields |= {"agent_id": record.agent} if record.agent else {}
        return kind.model_construct(
            id=self.id,
            content=self.text,
            metadata=MessageMetadata.model_construct(**fields),
            archived_at=self.archived_at,
            score=score,
            **own,
        )


_TEXT_FIELDS = MessageMetadata.model_fields.keys() - {"timestamp"}
# A store's index of metadata has these fields, under the same names as the filters.
_INDEXED = (_TEXT_FIELDS - {"user_id", "agent_id"}) | {"id", "topic"}


class Criteria:
    """The `filters` of a call. One whose value is None is left out, and times default to UTC.

    Attributes:
        complete: Whether there are filters and each has a value, as deleting requires.
    """

    def __init__(self, filters: Json | None, said_before: datetime | None = None) -> None:
        if not isinstance(filters, dict | None):
            raise InvalidInputError('The filters must be a dict, such as {"user_id": "ada"}.')
        given = dict(filters or {})
        given |= {k: str(v) for k, v in given.items() if k in _TEXT_FIELDS and isinstance(v, int)}
        self.filters = {name: value for name, value in given.items() if value not in (None, {})}
        if "user_id" in given and not (given["user_id"] and all(self.options("user_id") or ())):
            raise InvalidInputError("The user_id is None or empty. Name a user.")
        self.complete = bool(given or said_before) and len(given) == len(self.filters)
        conditions = [self.filters] if self.filters else []
        conditions += [{"timestamp": {"lt": said_before}}] if said_before else []
        self.passes = compile_conditions({"and": conditions} if conditions else {}, Row.field, UTC)

    def options(self, name: str) -> list[Any] | None:
        """Return the values that a field must have one of, if the filters plainly say so."""
        wanted = self.filters.get(name)
        if isinstance(wanted, list | tuple | set):
            return list(dict.fromkeys(wanted))
        return [wanted] if isinstance(wanted, str) else None

    def allows(self, *memory_types: str) -> bool:
        """Tell whether an item of one of these types could pass."""
        wanted = self.options("memory_type")
        return wanted is None or any(kind in wanted for kind in memory_types)

    def indexed(self) -> Json:
        """Return the filters with which a store can narrow down the users."""
        return {k: v for k, v in self.filters.items() if k in _INDEXED and isinstance(v, str)}


Write = Callable[[], object]


class UserItems:
    """Stores, finds, deletes and erases one user's items."""

    def __init__(self, memory: UserMemory) -> None:
        self.memory, self.engine = memory, memory.engine
        self._store, self._user_id = memory.engine.store, memory.user_id

    def checked_write(self, item: MemoryItem, long_term: bool | None) -> Write:
        """Check the item now, and return the step that stores it, which may wait for a lock.

        `long_term=False` keeps a message from ever being learned from.
        """
        fields = item.metadata.model_dump(mode="json", exclude_none=True, exclude={"user_id"})
        session, at = fields.pop("session_id", None), fields.pop("timestamp", None)
        role = item.role or fields.get("role") or "user"
        fields.pop("role", None)
        scope = Scope(agent=item.metadata.agent_id or None)
        if item.memory_type in LONG_TERM:
            memory = scope.place(self._as_memory(item, session, at, fields))
            item.id = memory.id
            return partial(memories.store, self.engine, [memory])
        if item.expires or item.pinned:
            raise InvalidInputError("Only a fact, a profile or an experience expires or is pinned.")
        if item.memory_type == "message":
            fields |= {"long_term": False} if long_term is False else {}
            message = scope.place(_as_message(item, role, session, at, fields))
            return partial(history.append_once, self.engine, None, [message])
        if item.memory_type == "summary":
            text = checked_text(item.content, "The summary", MAX_MEMORY_CHARS)
            session = checked_label(session or DEFAULT_SESSION, "The session id")
            summary = Summary(item.id, session, text, 0, at or now())
            return partial(history.set_summary, self.engine, summary)
        known = ", ".join(("message", "summary", *LONG_TERM))
        raise InvalidInputError(f"Unknown memory_type {item.memory_type!r}. Use {known}.")

    def _as_memory(
        self, item: MemoryItem, session: str | None, at: str | None, fields: Json
    ) -> Memory:
        fields["memory_type"] = item.memory_type
        if item.memory_type == "agent_experience":
            fields[EXPERIENCE] = fields.get("agent_id", "")
        memory = self.engine.mode.draft(
            item.content,
            session,
            item.tags,
            at=at,
            expires=item.expires,
            pinned=item.pinned,
            metadata=fields,
        )
        key = memory.key and (*memory.key[:-1], item.id)
        if key and item.id.count(".") >= len(key) - 1:  # The id is a whole key already.
            key = tuple(item.id.split(".", len(key) - 1))
        return replace(memory, id=checked_label(".".join(key) or item.id, "The id"), key=key)

    def _row(self, record: Memory | Message, archived_at: str | None = None) -> Row:
        if isinstance(record, Message):
            return Row(self._user_id, record, record.content, record.archived_at)
        return Row(self._user_id, record, self.engine.mode.text(record), archived_at)

    def _summary_rows(self) -> Iterator[Row]:
        for summary in self.engine.read().summaries:
            # A summary belongs to the task and the agent of the last message that it covers.
            covered = self._store.messages_at(self._user_id, [summary.last_seq])
            shared = [m.metadata for m in covered if m.session_id == summary.session_id]
            fields = {k: v for each in shared for k, v in each.items() if k.endswith("_id")}
            fields["memory_type"], stamp = "summary", summary.created_at
            record = Memory(summary.id, None, summary.session_id, stamp, stamp, metadata=fields)
            yield Row(self._user_id, record, summary.content)

    def _messages(self, criteria: Criteria) -> Iterable[Message]:
        for field in ("id", "session_id"):
            values = criteria.options(field)
            if values is not None and len(values) == 1:
                return self._store.messages_with(self._user_id, field, values[0])
        return self._store.messages(self._user_id)

    def _find_memories(
        self, query: str, limit: int | None, threshold: float | None, filters: Filters
    ) -> list[tuple[Memory, float]]:
        return memories.find(self.engine, self.engine.read(), query, filters, limit, threshold)

    def matching(self, criteria: Criteria, archived: bool = False) -> list[Row]:
        """Return what passes the criteria. `archived` includes what was deleted or replaced."""
        found: list[Iterable[Row]] = []
        if criteria.allows("message"):
            messages = (m for m in self._messages(criteria) if not m.erased)
            found.append(self._row(m) for m in messages if archived or m.visible)
        if criteria.allows("summary"):
            found.append(self._summary_rows())
        if criteria.allows("summary", *LONG_TERM):
            ledger, moment = self.engine.read(), instant(now())
            past = listed_archive(ledger) if archived else []
            found.append(self._row(entry.memory, entry.ended_at) for entry in past)
            current = ledger.memories.values()
            found.append(self._row(m) for m in current if archived or not m.expired(moment))
        return list(filter(criteria.passes, chain(*found)))

    def search(
        self, query: str, criteria: Criteria, limit: int | None, threshold: float | None
    ) -> list[tuple[Row, float]]:
        """Return the best rows of each kind that pass the criteria, with their scores."""
        filters = Filters(where=lambda record: criteria.passes(self._row(record)))
        found: list[tuple[Memory | Message, float]] = []
        if criteria.allows(*LONG_TERM):
            found += self._find_memories(query, limit, threshold, filters)
        if criteria.allows("message"):
            session = criteria.filters.get("session_id")
            filters = replace(filters, session_id=session if isinstance(session, str) else None)
            found += history.find(self.engine, query, filters, limit, threshold)
        hits = [(self._row(record), score) for record, score in found]
        summaries = list(filter(criteria.passes, self._summary_rows()))
        if summaries:
            scores = self.engine.finder.score_texts(query, [s.text for s in summaries], threshold)
            hits += [(summaries[index], score) for index, score in scores]
        return hits

    def archive(self, criteria: Criteria, reason: str) -> int:
        """Delete what passes the criteria, and return the number of items."""
        rows = self.matching(criteria)
        if messages := [row.record for row in rows if isinstance(row.record, Message)]:
            history.hide(self.engine, messages, reason)
        if summaries := {row.id for row in rows if row.memory_type == "summary"}:
            with self.engine.edit("delete", reason) as edit:
                history.retire_summaries(self.engine, edit, lambda old: old.id in summaries)
        ids = [row.id for row in rows if row.memory_type in LONG_TERM]
        memories.delete(self.engine, Scope(), ids, reason)
        return len(rows)

    def restore(self, versions: list[Row]) -> None:
        """Bring back a deleted item, given its versions, oldest first."""
        latest = versions[-1]
        if messages := [row.record for row in versions if isinstance(row.record, Message)]:
            history.set_archived(self.engine, messages, None)
        elif latest.memory_type == "summary":
            self.checked_write(latest.item(), None)()
        else:
            memories.restore(self.engine, Scope(), [latest.id])

    def learn(self) -> None:
        """Draw long-term memories from the messages that are pending."""
        self.memory.learn(config=MemoryProcessorConfig(enable_summary=False))

    def summarise(self, rounds: int | None, max_tokens: int | None) -> None:
        """Summarise the sessions that have grown past either limit."""
        config = MemoryProcessorConfig(summary_rounds=rounds, summary_context_length=max_tokens)
        with self._store.claim(self._user_id, JOB, wait=True):
            Backlog(self.engine, config).summarise()

    def erase(self, criteria: Criteria) -> int:
        """Destroy what passes the criteria, and return the number of items."""
        if not self.matching(criteria, archived=True):
            return 0
        summaries = {row.id for row in filter(criteria.passes, self._summary_rows())}
        tests = ErasureTests(
            summary=lambda summary: summary.id in summaries,
            memory=lambda memory: criteria.passes(self._row(memory)),
            message=lambda message: criteria.passes(self._row(message)),
        )
        report = erase_passing(self.engine, tests)
        return len(report.memories) + report.messages + len(summaries)


def _as_message(
    item: MemoryItem, role: str, session: str | None, at: str | None, fields: Json
) -> Message:
    fields |= item.model_dump(mode="json", include={*CALL_FIELDS}, exclude_none=True)
    fields |= {"tags": item.tags} if item.tags else {}
    if not item.content.strip() and not fields.keys() & {*CALL_FIELDS}:
        raise InvalidInputError("The message is empty. Give some text.")
    name = fields.pop("name", None)
    return history.new_message(
        role, item.content, session, name=name, at=at, metadata=fields, message_id=item.id
    )
