"""The interface that every store implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from user_memory.core.errors import StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Json, Message
from user_memory.storage.state import State, StateChange

OPEN_USERS = 128  # A process keeps the parsed data and the indexes of this many users in memory.


class ReadOnlyError(StorageError):
    """The store can be read, and refuses to be written."""


class LeaseLapsedError(StorageError):
    """A writer was out of touch for so long that it lost its lock. Its write was not made."""


class Cache(ABC):
    """One user's derived data, such as search indexes, as named blobs. All of it can be rebuilt.

    Names are lower-case letters, digits, dots and hyphens. A cache that cannot be written ignores
    `put`, so that a read-only store can still be searched.
    """

    @abstractmethod
    def names(self) -> list[str]:
        """Return the names of all blobs, sorted."""

    @abstractmethod
    def get(self, name: str) -> bytes | None:
        """Return the blob of that name, or None."""

    @abstractmethod
    def put(self, name: str, data: bytes) -> None:
        """Store a blob whole, replacing any of that name."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove the blob of that name, if there is one."""


class MemoryStore(ABC):
    """Keeps a ledger of memories, a history of messages and a cache for each user.

    A store is safe to share between threads. A read creates nothing, a write is durable when it
    returns, and every failure is a `StorageError`.
    """

    @property
    @abstractmethod
    def location(self) -> str:
        """Where the data is, as it may be shown to people. It never holds a password."""

    @abstractmethod
    def users(self) -> list[str]:
        """Return the sorted ids of the users who have a ledger, a history or saved state."""

    @abstractmethod
    def read(self, user_id: str) -> Ledger | None:
        """Return the user's last committed ledger, or None. The caller must not change it.

        Return the same object for as long as nothing has changed, since callers cache by its
        identity.
        """

    @abstractmethod
    def transaction(self, blank: Ledger) -> AbstractContextManager[Ledger]:
        """Lock out the user's other writers, and yield a copy of their ledger to be changed.

        A user who has no ledger gets a copy of `blank`. All changes commit when the block ends, and
        none do if it raises. An unchanged ledger writes nothing.
        """

    @abstractmethod
    def append_messages(self, user_id: str, messages: Sequence[Message]) -> list[Message]:
        """Add messages to the history, and return them with their `seq`, which counts up from 1."""

    @abstractmethod
    def messages(self, user_id: str, after: int = 0) -> Iterator[Message]:
        """Yield in order the messages whose `seq` is above `after`, hidden and erased ones too."""

    @abstractmethod
    def last_seq(self, user_id: str) -> int:
        """Return the last message's `seq`, or 0. This must stay quick for a long history."""

    @abstractmethod
    def replace_messages(self, user_id: str, replacements: Sequence[Message]) -> None:
        """Overwrite the messages that have the replacements' `seq`, leaving no copy of them."""

    @abstractmethod
    def history_fingerprint(self, user_id: str, last_seq: int) -> str:
        """Return a value that changes when a message up to `last_seq` does, not on an append."""

    @abstractmethod
    def cache(self, user_id: str) -> Cache:
        """Return the cache for the user's derived data."""

    @abstractmethod
    def claim(self, user_id: str, job: str, *, wait: bool) -> AbstractContextManager[bool]:
        """Take the lock on a long job for this user, and yield whether the caller got it.

        The lock keeps out only others who claim the same job, never a read or a write. It ends with
        the process, or a little later on a server that cannot see the process die.
        """

    @abstractmethod
    def destroy(self, user_id: str) -> None:
        """Remove everything about the user."""

    # Saved state is optional: a store that keeps it overrides the next three methods.

    def read_state(self, user_id: str, key: str) -> State | None:
        """Return the saved state under that key, even if it is `removed`, or None."""
        raise no_state(self)

    def states(self, user_id: str) -> list[State]:
        """Return all the user's saved states in any order, including `removed` ones."""
        return []

    def change_state(self, user_id: str, key: str, change: StateChange) -> State | None:
        """Atomically replace the state under that key with `change(state)`, and return the result.

        Nothing is written if `change` returns None or raises. It may be called more than once. No
        copy of the former state stays, and no other state is rewritten.
        """
        raise no_state(self)

    @property
    def keeps_state(self) -> bool:
        """Whether this store can save state."""
        return type(self).change_state is not MemoryStore.change_state

    def messages_at(self, user_id: str, seqs: Iterable[int]) -> list[Message]:
        """Return the messages with these numbers in the order given, leaving out absent ones."""
        found = ((seq, next(self.messages(user_id, seq - 1), None)) for seq in seqs)
        return [message for seq, message in found if message and message.seq == seq]

    def messages_with(self, user_id: str, field: str, value: str) -> list[Message]:
        """Return in order the messages whose `field`, "id" or "session_id", has this value.

        A store that has an index can override this.
        """
        return [message for message in self.messages(user_id) if getattr(message, field) == value]

    def users_matching(self, metadata: Json) -> list[str]:
        """Return at least the users who have a record with these metadata values.

        A store that has an index can override this to return fewer users.
        """
        return self.users()

    def scrub(self, user_id: str, texts: Sequence[str]) -> list[str]:
        """Destroy the store's stray copies that hold any of `texts`, and return their names."""
        return []

    def faults(self, user_id: str) -> list[str]:
        """Describe any damage in the user's data that reads skip without failing."""
        return []

    def repair(self, user_id: str) -> list[str]:
        """Recover what can be recovered from damage, and describe what was done."""
        return []

    def warnings(self) -> list[str]:
        """Describe each setting of the store's server that could lose a write, with its remedy."""
        return []

    def exists(self) -> bool:
        """Tell whether the store's folder or database is there at all, even if it is empty."""
        return True


def no_state(store: MemoryStore) -> StorageError:
    """Return the error to raise for a store that cannot save state."""
    return StorageError(
        f"{type(store).__name__} keeps no saved state. Use another store, or give it the methods "
        "read_state, states and change_state."
    )
