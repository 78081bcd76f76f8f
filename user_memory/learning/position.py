"""Keeping track of which messages have been learned from.

The ledger's `PROCESSED` mark is the number of the last message that was read. But a restored backup
or a merge can put another history beside the ledger, in which that number means another message. So
the ledger also keeps a short key of each message, from which the mark can be set right.
"""

from collections.abc import Iterable
from dataclasses import replace

from user_memory.core.edit import Edit
from user_memory.core.ledger import (
    CHECKED,
    OWN,
    PROCESSED,
    SET_ASIDE,
    SUMMARISED,
    Ledger,
    cited_keys,
    learned_keys,
    message_key,
    message_keys,
)
from user_memory.core.records import Message
from user_memory.engine import Engine
from user_memory.storage.base import MemoryStore

JOB = "process"  # Whoever learns for a user, or merges into their store, claims this job.


def _mark_and_fingerprint(store: MemoryStore, ledger: Ledger) -> list[object]:
    mark = ledger.progress.get(PROCESSED, 0)
    return [mark, store.history_fingerprint(ledger.user_id, mark)]


def mark_is_stale(store: MemoryStore, ledger: Ledger) -> bool:
    """Tell whether the messages up to the mark may be others than those that were read."""
    has_mark = bool(ledger.progress.get(PROCESSED))
    return has_mark and ledger.progress.get(CHECKED) != _mark_and_fingerprint(store, ledger)


def known_keys(store: MemoryStore, ledger: Ledger) -> set[str]:
    """Return the keys of the messages that were learned from.

    A ledger of format 1 has only the mark. That is trusted if the memories cite no later message.
    """
    keys, mark = learned_keys(ledger), ledger.progress.get(PROCESSED, 0)
    if OWN in ledger.learned or not mark:
        return keys
    before: set[str] = set()
    after: set[str] = set()
    for message in store.messages(ledger.user_id):
        if message.visible and not _is_set_aside(ledger, message):
            (before if message.seq <= mark else after).add(message_key(message.origin))
    cited = cited_keys(ledger)
    fits = store.last_seq(ledger.user_id) >= mark and cited.isdisjoint(after - before - keys)
    return keys | cited | (before if fits else set())


def _is_set_aside(ledger: Ledger, message: Message) -> bool:
    return any(first <= message.seq <= last for first, last in ledger.progress.get(SET_ASIDE, ()))


def realign(engine: Engine) -> Ledger:
    """Move a stale mark back to just before the first message that was never learned from.

    It returns the ledger as it is then. The caller holds the claim on `JOB`.
    """
    store, ledger = engine.store, engine.read()
    if not mark_is_stale(store, ledger):
        return ledger
    keys, former, mark = known_keys(store, ledger), ledger.progress[PROCESSED], 0
    for message in store.messages(engine.user_id):
        passed = not message.visible or _is_set_aside(ledger, message)
        if message.seq > former or not (passed or message_key(message.origin) in keys):
            break
        mark = message.seq
    with engine.edit(JOB, "") as edit:
        edit.add_learned("".join(sorted(keys - learned_keys(edit.ledger))))
        if mark < former:
            _rewind(edit, mark)
        edit.set_progress({CHECKED: _mark_and_fingerprint(store, edit.ledger)})
    return engine.read()


def _rewind(edit: Edit, mark: int) -> None:
    progress = edit.ledger.progress
    spans = [[first, min(last, mark)] for first, last in progress.get(SET_ASIDE, ())]
    edit.set_progress(
        {
            PROCESSED: mark,
            SUMMARISED: min(progress.get(SUMMARISED, 0), mark),
            SET_ASIDE: [span for span in spans if span[0] <= mark],
        }
    )
    edit.set_summaries(replace(s, last_seq=min(s.last_seq, mark)) for s in edit.ledger.summaries)


class LearnedMessages:
    """The messages that had been learned from when a run began. Make it while holding `JOB`."""

    def __init__(self, engine: Engine) -> None:
        self.ledger = realign(engine)
        self._store, self._keys = engine.store, learned_keys(self.ledger)

    def new(self, messages: Iterable[Message]) -> list[Message]:
        """Leave out the messages that were learned from under another number or in another copy."""
        return [message for message in messages if message_key(message.origin) not in self._keys]

    def note(self, edit: Edit, messages: Iterable[Message]) -> None:
        """Record the messages as learned from, in the edit that has moved the mark past them."""
        edit.add_learned(message_keys(message for message in self.new(messages) if message.visible))
        edit.set_progress({CHECKED: _mark_and_fingerprint(self._store, edit.ledger)})
