"""The bodies that the routes take, and the description of what they give."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from user_memory.client import Within
from user_memory.core.records import Json

Time = Annotated[str | None, Field(description="ISO 8601, or words such as `last month`.")]
Limit = Annotated[int | None, Field(ge=0, le=10**9)]


class Scoped(BaseModel):
    """The scope of a call. It may be given in the query string too."""

    model_config = ConfigDict(extra="forbid")

    project: str | None = None
    agent: str | None = None

    def arguments(self) -> Json:
        """What was given, as the verb's keyword arguments."""
        return {name: getattr(self, name) for name in self.model_fields_set - {"project", "agent"}}


class MemoryChange(Scoped):
    content: str | Json | None = None
    key: str | None = None
    tags: list[str] | str | None = None
    session: str | None = None
    at: Time = None
    expires: Time = None
    confidence: float | None = Field(None, ge=0, le=1)
    pinned: bool | None = None
    metadata: Json | None = None


class NewMemory(MemoryChange):
    content: str | Json = Field(description="A text or, in a card mode, a card.")


class NewMessage(Scoped):
    content: str
    role: str = "user"
    session: str | None = None
    id: str | None = Field(None, description="The same id again stores nothing.")
    name: str | None = None
    at: Time = None
    metadata: Json | None = None


class Listing(Scoped):
    limit: Limit = None
    tags: list[str] | None = None
    session: str | None = None
    since: Time = None
    until: Time = None
    as_of: Time = None
    where: str | None = Field(None, description="A filter, as JSON.")


class Search(Scoped):
    query: str
    limit: Limit = 10
    threshold: float | None = Field(None, ge=0, le=1)
    within: Within = "memories"
    tags: list[str] | None = None
    session: str | None = None
    since: Time = None
    until: Time = None
    as_of: Time = None
    where: Json | None = Field(None, description="A filter on fields and metadata.")


class Context(Scoped):
    query: str | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=10**9)
    within: Within = "memories"
    as_of: Time = None


class DryRun(Scoped):
    dry_run: bool = False


class Learning(Scoped):
    again: bool = False
    set_aside: bool = False
    retry_set_aside: bool = False


class Extraction(DryRun):
    conversation: str | list[Json]


class Consolidation(DryRun):
    resolve_conflicts: bool = True
    first_tag_wins: bool = False
    ask_model: bool = False


class Verdict(Scoped):
    accept: bool


class Erasure(DryRun):
    id: str | None = None
    session: str | None = None
    containing: str | None = None
    archived: bool = False
    everything: bool = False


class NewState(Scoped):
    value: Any
    version: int | None = Field(None, ge=0, description="Save only over this one; 0 for none.")
    session: str | None = None


class Failure(BaseModel):
    error: str = Field(description="The cause, and the next step.")
    type: str
