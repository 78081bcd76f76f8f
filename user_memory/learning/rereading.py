"""Reading messages a second time: what must not be stored again, and what is to be unlearned."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from user_memory.consolidation.applying import ACCEPTED_IN_REVIEW
from user_memory.core.ledger import Ledger
from user_memory.core.records import OFFLINE, Ending, Memory, Message
from user_memory.core.text import folded
from user_memory.extraction.statements import Statement
from user_memory.learning.batch import Batch


def offline_memories(batch: Batch, said: Sequence[Message]) -> dict[str, list[Memory]]:
    """Return what the offline extractor first drew from each message, by the message's origin.

    What a person has since edited, pinned, restored or accepted is left out.
    """
    texts = {message.origin: message.content for message in said}
    vouched_for = _vouched_for(batch.seen)
    found = defaultdict(list)
    for memory in batch.seen.memories.values():
        origin = memory.origins[0] if memory.origins else ""
        is_changed = memory.pinned or memory.tags or memory.expires_at or memory.version > 1
        if origin not in texts or is_changed or memory.id in vouched_for:
            continue
        # Stores of format 2 do not say who learned a memory, but only the offline extractor quotes.
        is_quote = _spaced(batch.mode.text(memory)) in _spaced(texts[origin])
        if memory.learned_by == OFFLINE or (memory.learned_by is None and is_quote):
            found[origin].append(memory)
    return found


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _vouched_for(ledger: Ledger) -> set[str | None]:
    """Return the ids of the memories that the archive or a review shows a person to have wanted."""
    ids: set[str | None] = {each for group in ledger.kept_apart.values() for each in group}
    ids.update(each for change in ledger.changes if change.undone_at for each in change.retired)
    for entry in ledger.archive:
        if entry.restored_by or entry.ending in (Ending.UPDATED, Ending.AMENDED):
            ids.add(entry.memory.id)
        took_in_own_note = entry.ending is Ending.MERGED and entry.memory.provenance != "learned"
        if took_in_own_note or entry.reason == ACCEPTED_IN_REVIEW:
            ids.add(entry.successor)
    return ids


def stage_unlearning(batch: Batch, stored: list[Memory], statements: list[Statement]) -> None:
    """Archive those of a message's memories that are not among its sure statements now."""
    sure = {_bare(statement.text) for statement in statements if statement.sure}
    for memory in stored:
        # A plausible statement became a memory when the user said it again.
        is_confirmed = bool(statements) and len(memory.origins) > 1
        if is_confirmed or _bare(batch.mode.text(memory)) in sure:
            continue
        batch.retire(memory, Ending.UNLEARNED, "it would not be learned now")
        # If the message holds nothing at all, it cannot have ended a fact that a person gave.
        for entry in () if statements else batch.superseded_by(memory):
            if entry.memory.provenance != "learned":
                batch.restore(entry)


def _bare(text: str) -> str:
    return folded(text).rstrip(".!。！")


class AlreadyStored:
    """All that was ever stored, current or not, except what was unlearned.

    `erased_texts` are statements whose memories were erased, and so left no version.
    """

    def __init__(self, batch: Batch, erased_texts: Iterable[str]) -> None:
        self._erased = set(map(folded, erased_texts))
        self._stored: set[tuple[str | None, str | None, str]] = set()
        # By a message's origin and then by a memory's id, the texts of that memory's versions.
        self._drawn: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        ledger = batch.seen
        unlearned = {e.memory.id for e in ledger.archive if e.ending is Ending.UNLEARNED}
        unlearned = (unlearned | ledger.memories.keys()) - batch.memories.keys()
        # A suggestion may become a memory now, so it does not count as stored.
        archived = [e.memory for e in ledger.archive if e.ending is not Ending.SUGGESTED]
        for memory in (*ledger.memories.values(), *archived):
            if memory.id not in unlearned:
                text = folded(batch.mode.text(memory))
                self._stored.add((memory.project, memory.agent, text))
                for origin in memory.origins:
                    self._drawn[origin][memory.id].append(text)

    def drew_on(self, message: Message) -> bool:
        """Tell whether a memory came from the message."""
        return message.origin in self._drawn

    def has(self, statement: str, message: Message) -> bool:
        """Tell whether storing the statement would make a double, or bring back what has ended."""
        text, said = folded(statement), folded(message.content)
        owned = ((project, message.agent, text) for project in (None, message.project))
        if text in self._erased or not self._stored.isdisjoint(owned):
            return True
        start = said.find(text)
        for versions in self._drawn.get(message.origin, {}).values():
            quotes = [version for version in versions if version in said]
            if not quotes or start < 0:  # In a model's words, it may be any part of the message.
                return True
            place = said.find(quotes[0])
            if place < start + len(text) and start < place + len(quotes[0]):
                return True
        return False
