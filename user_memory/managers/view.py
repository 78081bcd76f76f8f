"""The payload as objects that a program may change in place, then save."""

import copy
from typing import Any

from user_memory.errors import InvalidInputError
from user_memory.limits import checked_json
from user_memory.managers.edit import Edit
from user_memory.records import Ending, Memory
from user_memory.storage.layouts import LAYOUTS
from user_memory.storage.ledger import Ledger
from user_memory.times import now


def payload_of(ledger: Ledger) -> Any:
    return copy.deepcopy(LAYOUTS[ledger.layout].write(ledger.memories.values()))


def save_differences(edit: Edit, seen: Ledger, payload: Any) -> None:
    """Only what the program changed is written, so that other writers lose nothing."""
    layout = LAYOUTS[seen.layout]
    details = layout.details(seen.memories.values())
    before, _ = layout.read(payload_of(seen), details, now())
    after, unreadable = layout.read(payload, details, now())
    if unreadable:
        raise InvalidInputError(f"{unreadable[0]} Nothing was saved.")
    for memory_id in before.keys() - after.keys():
        if memory_id in edit.ledger.memories:
            edit.retire(memory_id, Ending.DELETED, "removed by a program")
    for memory_id, memory in after.items():
        if memory != (was := before.get(memory_id)):
            memory.content = checked_json(memory.content, "A memory")
            if was and memory.content != was.content:
                _mark_as_said_now(memory, was)
            if held := edit.ledger.memories.get(memory_id):
                edit.revise(held, memory)
            else:
                edit.add(memory)


def _mark_as_said_now(memory: Memory, was: Memory) -> None:
    memory.version, memory.said_at, memory.held_since = was.version + 1, None, None
    if memory.updated_at == was.updated_at:
        memory.updated_at = now()
