"""The items that go into and come out of a `MemoryBase`."""

import uuid
from datetime import UTC, date, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Json


class MessageMetadata(BaseModel):
    """Whose an item is, and where and when it was said.

    Any further field is kept and can be filtered on. Read a field as an attribute or as a key.
    """

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    user_id: str | None = None
    session_id: str | None = None
    task_id: str | None = None
    agent_id: str | None = None
    application_id: str | None = None
    timestamp: datetime | None = None

    @field_validator("timestamp")
    @classmethod
    def _utc_unless_given(cls, moment: datetime | None) -> datetime | None:
        return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment

    def keys(self) -> list[str]:
        return [name for name, value in self if value is not None]

    def get(self, name: str, default: Any = None) -> Any:
        value = dict(iter(self)).get(name)
        return default if value is None else value

    def __getitem__(self, name: str) -> Any:
        return dict(iter(self))[name]

    def __contains__(self, name: object) -> bool:
        return name in self.keys()


class MemoryItem(BaseModel):
    """A message or a memory. Any further argument, such as `user_id`, goes into its metadata."""

    id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    content: str
    metadata: MessageMetadata = Field(default_factory=MessageMetadata)
    memory_type: str = "message"
    role: str | None = None
    tags: list[str] = Field(default_factory=list)
    expires: str | datetime | date | None = None
    pinned: bool = False
    score: float | None = None  # set by a search
    archived_at: str | None = None  # set on what was deleted or replaced

    @model_validator(mode="before")
    @classmethod
    def _further_arguments_are_metadata(cls, given: Any) -> Any:
        further = given.keys() - cls.model_fields.keys() if isinstance(given, dict) else None
        if not further:
            return given
        metadata = given.get("metadata") or {}
        metadata = {name: metadata[name] for name in metadata.keys()}  # noqa: SIM118 (no dict)
        for name in further:
            if metadata.get(name, given[name]) not in (None, given[name]):
                raise InvalidInputError(f"{name} differs from the metadata's. Give it once.")
            metadata[name] = given[name]
        return given | {"metadata": metadata}

    @property
    def embedding_text(self) -> str:
        """The text by which a search finds the item."""
        return self.content


class MemoryHumanMessage(MemoryItem):
    """What the user said."""

    role: str | None = "user"


class MemorySystemMessage(MemoryItem):
    """An instruction to the model."""

    role: str | None = "system"


class MemoryAIMessage(MemoryItem):
    """What the assistant said, or the tools that it called."""

    content: str = ""
    role: str | None = "assistant"
    tool_calls: list[Json] | None = None


class MemoryToolMessage(MemoryItem):
    """A tool's result."""

    role: str | None = "tool"
    tool_call_id: str | None = None


class MemorySummary(MemoryItem):
    """A text that stands in for a session's earlier messages."""

    memory_type: str = "summary"


class Fact(MemoryItem):
    """A memory of an event or a plan."""

    memory_type: str = "fact"


class UserProfile(MemoryItem):
    """A memory of who the user is or what they prefer."""

    memory_type: str = "user_profile"


class AgentExperience(MemoryItem):
    """A memory of how an agent went about a task."""

    memory_type: str = "agent_experience"
