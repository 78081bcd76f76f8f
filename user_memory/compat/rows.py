"""A stored record as `MemoryBase` filters see it, and as the item that it hands out."""

import copy
from datetime import UTC, datetime
from typing import Any, NamedTuple

from user_memory.compat import items
from user_memory.compat.items import MemoryItem, MessageMetadata
from user_memory.core.conditions import field_of
from user_memory.core.records import Memory, Message
from user_memory.extraction.statements import is_occasion
from user_memory.managers.mode import EXPERIENCE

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
    """Filtering and ordering work on these, since an item is slow to make."""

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
        """As it was given, or else as the text suggests."""
        if isinstance(self.record, Message):
            return "message"
        if EXPERIENCE in self.record.metadata:
            return "agent_experience"
        given = self.record.metadata.get("memory_type")
        if isinstance(given, str) and given in _BY_TYPE:
            return given
        return "fact" if is_occasion(self.text) else "user_profile"

    def field(self, name: str) -> Any:
        """The value that a filter or an order of that name looks at."""
        if name in ("id", "user_id", "memory_type"):
            return getattr(self, name)
        if name == "content":
            return self.text
        # A program's own metadata wins over the fields that items have no attribute for.
        if name in self.record.metadata and name not in ("session_id", "timestamp", "tags"):
            return self.record.metadata[name]
        return field_of(self.record, name)

    def item(self, score: float | None = None) -> MemoryItem:
        """It, as a program gets it."""
        record, fields = self.record, copy.deepcopy(self.record.metadata)
        if isinstance(record, Message):
            kind = _BY_ROLE.get(record.role, MemoryItem)
            fields.pop("long_term", None)
            own = {name: fields.pop(name) for name in (*CALL_FIELDS, "tags") if name in fields}
            fields |= {"role": record.role, **({"name": record.name} if record.name else {})}
        else:
            kind = _BY_TYPE[self.memory_type]
            own = {"tags": list(record.tags), "expires": record.expires_at, "pinned": record.pinned}
        # Ours come last: a stored field cannot change whose item this is.
        moment = datetime.fromisoformat(record.said).astimezone(UTC)
        fields |= {"user_id": self.user_id, "session_id": record.session_id, "timestamp": moment}
        return kind.model_construct(
            id=self.id,
            content=self.text,
            metadata=MessageMetadata.model_construct(**fields),
            archived_at=self.archived_at,
            score=score,
            **own,
        )
