"""All that is kept about one user's memories, and commits as one."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from user_memory.records import Archived, Change, Json, Memory, Review, Summary


class Unreadable(NamedTuple):
    """A record that makes no sense to us. It is written back as it was found."""

    place: tuple[str, ...]  # a card's key, or a note's position
    raw: Any
    problem: str
    details: Json | None = None


@dataclass(slots=True)
class Ledger:
    user_id: str
    layout: str  # the payload's shape: the file's `type`
    mode: str
    memories: dict[str, Memory] = field(default_factory=dict)
    archive: list[Archived] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    kept_apart: dict[str, list[str]] = field(default_factory=dict)  # change id -> memory ids
    spent_origins: list[str] = field(default_factory=list)  # never to be taken in again
    progress: Json = field(default_factory=dict)  # how far each background job has come
    unreadable: list[Unreadable] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # top-level keys that a person added by hand

    def copy(self) -> "Ledger":
        """Its containers are new and its records shared, so replace a record to change it."""
        containers = {name: getattr(self, name) for name in self.__slots__}
        return replace(
            self, **{k: v.copy() for k, v in containers.items() if isinstance(v, list | dict)}
        )
