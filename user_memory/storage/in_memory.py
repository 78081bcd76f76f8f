"""A store that lasts as long as the process."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from user_memory.core.ledger import Ledger
from user_memory.core.records import Message
from user_memory.storage.base import Cache, MemoryStore
from user_memory.storage.state import State, StateChange


class _DictCache(Cache):
    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}

    def names(self) -> list[str]:
        return sorted(self.blobs)

    def get(self, name: str) -> bytes | None:
        return self.blobs.get(name)

    def put(self, name: str, data: bytes) -> None:
        self.blobs[name] = data

    def delete(self, name: str) -> None:
        self.blobs.pop(name, None)


class InMemoryMemoryStore(MemoryStore):
    """Keeps everything in this process, and so loses it when that ends."""

    def __init__(self) -> None:
        self._ledgers: dict[str, Ledger] = {}
        self._histories: dict[str, list[Message]] = {}
        # The keys are a user id, a field's name and its value.
        self._seqs: dict[tuple[str, str, str], list[int]] = {}
        self._rewrites: dict[str, int] = defaultdict(int)
        self._states: dict[str, dict[str, State]] = {}
        self._caches: dict[str, _DictCache] = {}
        self._claims: dict[tuple[str, str], threading.Lock] = {}
        self._lock = threading.RLock()

    @property
    def location(self) -> str:
        return "this process's memory"

    def users(self) -> list[str]:
        return sorted({*self._ledgers, *self._histories, *self._states})

    def read(self, user_id: str) -> Ledger | None:
        return self._ledgers.get(user_id)

    @contextmanager
    def transaction(self, blank: Ledger) -> Iterator[Ledger]:
        with self._lock:
            before = self.read(blank.user_id) or blank
            yield (ledger := before.copy())
            if ledger != before:
                self._ledgers[blank.user_id] = ledger

    def append_messages(self, user_id: str, messages: Sequence[Message]) -> list[Message]:
        with self._lock:
            first = self.last_seq(user_id) + 1
            numbered = [replace(m, seq=seq) for seq, m in enumerate(messages, first)]
            if numbered:
                self._histories.setdefault(user_id, []).extend(numbered)
            for message in numbered:
                self._index(user_id, message)
            return numbered

    def _index(self, user_id: str, message: Message) -> None:
        for field in ("id", "session_id"):
            self._seqs.setdefault((user_id, field, getattr(message, field)), []).append(message.seq)

    def messages(self, user_id: str, after: int = 0) -> Iterator[Message]:
        history = self._histories.get(user_id, [])
        return (history[index] for index in range(max(after, 0), len(history)))

    def messages_with(self, user_id: str, field: str, value: str) -> list[Message]:
        found = self.messages_at(user_id, sorted(set(self._seqs.get((user_id, field, value), ()))))
        return [message for message in found if getattr(message, field) == value]

    def last_seq(self, user_id: str) -> int:
        return len(self._histories.get(user_id, ()))

    def replace_messages(self, user_id: str, replacements: Sequence[Message]) -> None:
        with self._lock:
            for message in replacements:
                if message.seq <= self.last_seq(user_id):
                    self._histories[user_id][message.seq - 1] = message
                    self._index(user_id, message)
                    self._rewrites[user_id] += 1

    def history_fingerprint(self, user_id: str, last_seq: int) -> str:
        return str(self._rewrites[user_id])

    def read_state(self, user_id: str, key: str) -> State | None:
        return self._states.get(user_id, {}).get(key)

    def states(self, user_id: str) -> list[State]:
        return list(self._states.get(user_id, {}).values())

    def change_state(self, user_id: str, key: str, change: StateChange) -> State | None:
        with self._lock:
            state = change(self.read_state(user_id, key))
            if state:
                self._states.setdefault(user_id, {})[key] = state
            return state

    def cache(self, user_id: str) -> Cache:
        return self._caches.setdefault(user_id, _DictCache())

    @contextmanager
    def claim(self, user_id: str, job: str, *, wait: bool) -> Iterator[bool]:
        lock = self._claims.setdefault((user_id, job), threading.Lock())
        held = lock.acquire(blocking=wait)
        try:
            yield held
        finally:
            if held:
                lock.release()

    def destroy(self, user_id: str) -> None:
        with self._lock:
            self._ledgers.pop(user_id, None)
            self._histories.pop(user_id, None)
            self._states.pop(user_id, None)
            self._seqs = {key: seqs for key, seqs in self._seqs.items() if key[0] != user_id}
            self._rewrites[user_id] += 1
            if user_id in self._caches:
                self._caches[user_id].blobs.clear()
