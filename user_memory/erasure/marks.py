"""What an erasure leaves so that a merge can repeat it in another copy: digests, and no text."""

import json
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from user_memory.core.ledger import Ledger
from user_memory.core.records import Memory, Message, Summary, digest

# Named one by one: a field that a later release adds must not change the marks that are stored.
_VERSION = attrgetter(
    *("id", "content", "session_id", "updated_at", "tags", "said_at", "held_since"),
    *("expires_at", "confidence", "pinned", "sources", "metadata", "extra"),
)


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def version_mark(memory: Memory) -> str:
    """Equal for the same version in any store, and for no other."""
    return digest(_json(_VERSION(memory)))


def _memory_mark(memory: Memory) -> str:
    """Equal for all versions of a memory. A card that takes a key anew is another memory."""
    return digest("memory", memory.id, memory.created_at if memory.key else "")


def _text_mark(memory: Memory) -> str:
    """Equal for the versions of a memory that say the same."""
    return digest(_memory_mark(memory), _json(memory.content))


def _message_mark(origin: str) -> str:
    """For the message with that origin."""
    return digest("message", origin)


def _summary_mark(session_id: str) -> str:
    """For any summary of the session."""
    return digest("summary", session_id)


def _loose_mark(item: Any) -> str:
    """For a key that a person added by hand, and its value."""
    return digest("loose", _json(item))


def _marks_of(versions: Iterable[Memory]) -> set[str]:
    """All three marks of each."""
    return {
        mark(memory) for memory in versions for mark in (version_mark, _text_mark, _memory_mark)
    }


def erasure_marks(
    before: Ledger, after: Ledger, gone: list[Memory], messages: Iterable[Message]
) -> set[str]:
    """For what an erasure took, and for nothing that it left."""
    ids = {memory.id for memory in gone}
    marks = _marks_of(gone) - _marks_of(m for m in after.all_versions() if m.id in ids)
    for message in messages:
        marks |= {_message_mark(message.origin), _summary_mark(message.session_id)}
    marks.update(_summary_mark(s.session_id) for s in set(before.summaries) - set(after.summaries))
    marks.update(_loose_mark(item) for item in before.extra.items() if item[0] not in after.extra)
    return marks


class Erasures:
    """What one copy has erased, and another has not heard of."""

    def __init__(self, eraser: Ledger, other: Ledger, messages: Iterable[str] = ()) -> None:
        """`messages` are the origins of those that are erased in the eraser's history alone."""
        unheard = eraser.erasures.keys() - other.erasures.keys()
        self._marks = {mark for label in unheard for mark in eraser.erasures[label]}
        self._marks.update(map(_message_mark, messages))
        self._spent = set(eraser.spent_origins) - set(other.spent_origins)
        self._summaries = set(eraser.summaries)
        kept = eraser.all_versions() if self else []
        self._kept = _marks_of(kept)
        self._kept_sources = {(m.id, origin) for m in kept for origin in (m.origin, *m.origins)}
        # Version 1 left only each version's origin. If it kept no version, the memory went whole.
        spent = (m for m in other.all_versions() if self._spent and m.origin in self._spent)
        self._marks |= set(map(_memory_mark, spent)) - self._kept

    def __bool__(self) -> bool:
        return bool(self._marks or self._spent)

    def take(self, memory: Memory) -> bool:
        """Whether a version in the other copy is to go: as itself, or as drawn from what went."""
        if not self or version_mark(memory) in self._kept:
            return False
        if not self._marks.isdisjoint(_marks_of([memory])):
            return True
        return any(
            (origin in self._spent or _message_mark(origin) in self._marks)
            and (memory.id, origin) not in self._kept_sources
            for origin in (memory.origin, *memory.origins)
        )

    def take_message(self, message: Message) -> bool:
        """Whether a message in the other copy is to go."""
        return bool(self._marks) and _message_mark(message.origin) in self._marks

    def take_summary(self, summary: Summary) -> bool:
        """Whether a summary in the other copy may quote what went."""
        return _summary_mark(summary.session_id) in self._marks and summary not in self._summaries

    def take_loose(self, item: Any) -> bool:
        """Whether a hand-added key in the other copy is to go."""
        return _loose_mark(item) in self._marks
