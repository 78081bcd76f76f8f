"""The marks that an erasure leaves, so that a merge can repeat it in another copy.

A mark is a digest of something that was erased, and holds no text. The ledger keeps the marks of
each erasure under a random label.
"""

import json
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from user_memory.core.ledger import Ledger
from user_memory.core.records import Memory, Message, Summary, digest
from user_memory.state import key_that_lost
from user_memory.storage.state import State

# The fields are named one by one, so that a field which is added later changes no stored mark.
_VERSION = attrgetter(
    *("id", "content", "session_id", "updated_at", "tags", "said_at", "held_since"),
    *("expires_at", "confidence", "pinned", "sources", "metadata", "extra"),
)


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def version_mark(memory: Memory) -> str:
    """Return a digest that is equal for this version in any store, and for no other version."""
    return digest(_json(_VERSION(memory)))


def _memory_mark(memory: Memory) -> str:
    """Return a digest that all versions share. A card that reuses a key is another memory."""
    return digest("memory", memory.id, memory.created_at if memory.has_reusable_id else "")


def _text_mark(memory: Memory) -> str:
    """Return a digest that is equal for those versions of a memory which say the same."""
    return digest(_memory_mark(memory), _json(memory.content))


def _message_mark(origin: str) -> str:
    return digest("message", origin)


def _summary_mark(session_id: str) -> str:
    return digest("summary", session_id)


def _state_mark(key: str, state: State) -> str:
    """Return a digest that all saves of a state share, until its name is used anew."""
    return digest("state", key, state.created_at)


def _loose_mark(item: Any) -> str:
    """Return a digest of a key that a person added to the file by hand, with its value."""
    return digest("loose", _json(item))


def _marks_of(versions: Iterable[Memory]) -> set[str]:
    return {
        mark(memory) for memory in versions for mark in (version_mark, _text_mark, _memory_mark)
    }


def ledger_marks(before: Ledger, after: Ledger, gone: list[Memory]) -> set[str]:
    """Return the marks of what an erasure took from the ledger, and of nothing that it left."""
    gone_ids = {memory.id for memory in gone}
    left = [memory for memory in after.all_versions() if memory.id in gone_ids]
    partly_erased = {memory.id for memory in left}
    marks = _marks_of(memory for memory in gone if memory.id in partly_erased) - _marks_of(left)
    marks.update(_memory_mark(memory) for memory in gone if memory.id not in partly_erased)
    marks.update(_summary_mark(s.session_id) for s in set(before.summaries) - set(after.summaries))
    marks.update(_loose_mark(item) for item in before.extra.items() if item[0] not in after.extra)
    return marks


def record_marks(
    messages: list[Message], states: Iterable[State], struck: Iterable[Message] = ()
) -> set[str]:
    """Return the marks of erased messages and states, and of summaries that may quote them."""
    marks = {_message_mark(message.origin) for message in messages}
    marks.update(_summary_mark(message.session_id) for message in (*messages, *struck))
    marks.update(_state_mark(state.key, state) for state in states)
    return marks


def erased_state_test(*ledgers: Ledger) -> Callable[[State], bool]:
    """Return a test for whether any of these copies has erased a saved state."""
    marks = {mark for ledger in ledgers for each in ledger.erasures.values() for mark in each}

    def was_erased(state: State) -> bool:
        keys = (state.key, key_that_lost(state) or state.key)
        return not state.removed and any(_state_mark(key, state) in marks for key in keys)

    return was_erased


class Erasures:
    """What one copy has erased and another copy has not heard of. It is false if that is nothing.

    Args:
        eraser: The ledger of the copy that erased.
        other: The ledger of the copy whose records are to be tested.
        messages: The origins of messages that are erased in the eraser's history alone.
    """

    def __init__(self, eraser: Ledger, other: Ledger, messages: Iterable[str] = ()) -> None:
        unheard = eraser.erasures.keys() - other.erasures.keys()
        self._marks = {mark for label in unheard for mark in eraser.erasures[label]}
        self._marks.update(map(_message_mark, messages))
        self._spent = set(eraser.spent_origins) - set(other.spent_origins)
        self._summaries = set(eraser.summaries)
        kept = eraser.all_versions() if self else []
        self._kept = _marks_of(kept)
        self._kept_sources = {(m.id, origin) for m in kept for origin in (m.origin, *m.origins)}
        # Format 1 left only each version's origin. If it kept no version, the memory went whole.
        spent = (m for m in other.all_versions() if self._spent and m.origin in self._spent)
        self._marks |= set(map(_memory_mark, spent)) - self._kept

    def __bool__(self) -> bool:
        return bool(self._marks or self._spent)

    def cover(self, memory: Memory) -> bool:
        """Tell whether a version in the other copy was erased, or was drawn from what was."""
        if not self or version_mark(memory) in self._kept:
            return False
        if not self._marks.isdisjoint(_marks_of([memory])):
            return True
        return any(
            (origin in self._spent or _message_mark(origin) in self._marks)
            and (memory.id, origin) not in self._kept_sources
            for origin in (memory.origin, *memory.origins)
        )

    def cover_message(self, message: Message) -> bool:
        """Tell whether a message that only the other copy has was erased, under any session id."""
        if not self:
            return False
        return _message_mark(message.origin) in self._marks or message.mark in self._spent

    def cover_summary(self, summary: Summary) -> bool:
        """Tell whether a summary in the other copy may quote what was erased."""
        return _summary_mark(summary.session_id) in self._marks and summary not in self._summaries

    def cover_loose(self, item: Any) -> bool:
        """Tell whether a key that was added by hand in the other copy was erased."""
        return _loose_mark(item) in self._marks
