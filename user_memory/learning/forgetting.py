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
_EVERYTHING_ABOUT = re.compile(r"(?:everything|all)\b.*? about ", re.IGNORECASE)
_NAMES_THE_USER = re.compile(r"\b(?:i|im|we|user)\b(?!['’]s)", re.IGNORECASE)
_SHARED_WORDS = 2 / 3  # the share of a request's words that a memory must have


def stage_forgetting(batch: Batch, message: Message, conversation: Sequence[Message]) -> None:
    """Archive the memories, and end the suggestions, that this message of the user takes back."""
    for fact in to_forget(message.content):
        for memory in _best_matches(batch, fact, _in_reach(batch, message)):
            _forget(batch, memory)
    if disowns_previous(message.content):
        previous = _previous_origin(batch, message, conversation)
        for memory in _in_reach(batch, message):
            if memory.origins == (previous,):
                # It is as if the message had never been said, so what it ended holds again.
                _forget(batch, memory, brings_back=True)


def asks_to_forget(batch: Batch, message: Message, memory: Memory) -> bool:
    """Tell whether the message asks to forget what the memory says."""
    return any(_best_matches(batch, fact, [memory]) for fact in to_forget(message.content))


def _previous_origin(batch: Batch, message: Message, conversation: Sequence[Message]) -> str | None:
    """Return the origin of the user's message before this one in the same conversation."""
    if message.seq:  # It is in the history, where the one before may be far back.
        store, user_id = batch.engine.store, batch.engine.user_id
        conversation = store.messages_with(user_id, "session_id", message.session_id)
    previous = None
    for each in conversation:
        if each.origin == message.origin:
            break
        same_place = each.session_id == message.session_id and Scope.of(each) == Scope.of(message)
        if same_place and each.role == "user":
            previous = each.origin
    return previous


def _in_reach(batch: Batch, message: Message) -> list[Memory]:
    """Return the memories and suggestions of this speaker that held where and when it was said."""
    scope, said, ledger = Scope.of(message), instant(message.timestamp), batch.seen
    # A second reading of the request must not take what a person has brought back since the first.
    brought_back = {
        entry.memory.id
        for entry in ledger.archive
        if entry.restored_by and instant(entry.ended_at) >= said
    }
    for change in ledger.changes:
        if change.undone_at and instant(change.at) >= said:
            brought_back.update(change.retired)
    return [
        memory
        for memory in (*batch.memories.values(), *batch.suggestions())
        if scope.applies(memory) and instant(memory.said) <= said
        if memory.metadata.get("speaker", message.name) == message.name
        if KEPT_FOR not in memory.metadata and memory.id not in brought_back
        if message.origin not in memory.origins
        if memory.origins or not memory.profile_field  # What the application set is not the user's.
    ]


def _best_matches(batch: Batch, fact: str, candidates: list[Memory]) -> list[Memory]:
    """Return those that have every name and number of the fact, and the most of its other words."""
    if opening := _EVERYTHING_ABOUT.match(fact):
        subject = set(terms(fact[opening.end() :]))
        return [m for m in candidates if subject and subject <= set(terms(batch.mode.text(m)))]
    words = set(terms(fact))
    names = set(terms(" ".join(_NAME_OR_NUMBER.findall(fact))))
    counts, on_the_subject = [], set()
    for memory in candidates:
        said = terms(batch.mode.text(memory))
        labels = terms(" ".join((*memory.key, *memory.tags)).replace("_", " "))
        shared = words.intersection(said + labels)
        if names <= shared:
            counts.append((len(shared), memory))
        # A memory opens with what it is about, so "My son fears dogs" is not "I have a dog".
        if words.intersection(said[:1] + labels):
            on_the_subject.add(memory.id)
    most = max((count for count, _ in counts), default=0)
    if not most or most < _SHARED_WORDS * len(words):
        return []
    best = [memory for count, memory in counts if count == most]
    is_unmistakable = (
        len(best) == 1 and most > 1 and _NAMES_THE_USER.search(batch.mode.text(best[0]))
    )
    return [memory for memory in best if is_unmistakable or memory.id in on_the_subject]


def _forget(batch: Batch, memory: Memory, brings_back: bool = False) -> None:
    if memory.id not in batch.memories:
        batch.reject(memory)
        return
    batch.retire(memory, Ending.DELETED, _REASON)
    for entry in batch.superseded_by(memory) if brings_back else ():
        batch.restore(entry)
