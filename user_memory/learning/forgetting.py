"""Obeying "forget that…" and "don't save that", which work offline and with a provider alike."""

import re
from collections.abc import Sequence

from user_memory.core.records import KEPT_FOR, Ending, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.extraction.wishes import disowns_previous, to_forget
from user_memory.language.words import terms
from user_memory.learning.batch import Batch

_REASON = "the user asked to forget it"
_NAME_OR_NUMBER = re.compile(r"(?<=\s)(?:[A-Z]\w+|\d+)")
_SHARED_WORDS = 2 / 3  # the share of a request's words that a memory must have


def stage_forgetting(batch: Batch, message: Message, conversation: Sequence[Message]) -> None:
    """Archive the memories, and end the suggestions, that this message of the user takes back."""
    for fact in to_forget(message.content):
        _forget(batch, _best_matches(batch, fact, _in_reach(batch, message)))
    if disowns_previous(message.content):
        said = [m for m in conversation if (m.session_id, m.role) == (message.session_id, "user")]
        origins = [each.origin for each in said]
        previous = origins[: origins.index(message.origin)][-1:]
        drawn_from_it = [m for m in _in_reach(batch, message) if list(m.origins) == previous]
        _forget(batch, drawn_from_it if previous else [])


def asks_to_forget(batch: Batch, message: Message, memory: Memory) -> bool:
    """Tell whether the message asks to forget what the memory says."""
    return any(_best_matches(batch, fact, [memory]) for fact in to_forget(message.content))


def _in_reach(batch: Batch, message: Message) -> list[Memory]:
    """Return the memories and suggestions of this speaker that held where and when it was said."""
    scope, said = Scope.of(message), instant(message.timestamp)
    # A second reading of the request must not take what a person has brought back since the first.
    restored_since = {
        entry.memory.id
        for entry in batch.seen.archive
        if entry.restored_by and instant(entry.ended_at) >= said
    }
    return [
        memory
        for memory in (*batch.memories.values(), *batch.suggestions())
        if scope.applies(memory) and instant(memory.said) <= said
        if memory.metadata.get("speaker", message.name) == message.name
        if KEPT_FOR not in memory.metadata and memory.id not in restored_since
    ]


def _best_matches(batch: Batch, fact: str, candidates: list[Memory]) -> list[Memory]:
    """Return those that have every name and number of the fact, and the most of its other words."""
    words = set(terms(fact))
    names = set(terms(" ".join(_NAME_OR_NUMBER.findall(fact))))
    counts = []
    for memory in candidates:
        text = " ".join((batch.mode.titled_text(memory), *memory.tags)).replace("_", " ")
        shared = words.intersection(terms(text))
        if names <= shared:
            counts.append((len(shared), memory))
    most = max((count for count, _ in counts), default=0)
    if not most or most < _SHARED_WORDS * len(words):
        return []
    return [memory for count, memory in counts if count == most]


def _forget(batch: Batch, unwanted: list[Memory]) -> None:
    for memory in unwanted:
        if memory.id in batch.memories:
            batch.retire(memory, Ending.DELETED, _REASON)
        else:
            batch.reject(memory)
