"""The engine: one user's part of a store, with their mode and their search indexes.

Every job, such as `memories`, `history` or `erasure`, is a set of functions that take an `Engine`.
`UserMemory` holds one and calls those functions.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from user_memory.core.edit import Edit
from user_memory.core.errors import ConfigError, LimitError, StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import digest
from user_memory.core.stamps import copy_name
from user_memory.modes import Mode, known_mode_name, mode_class, mode_name_of
from user_memory.services import Services
from user_memory.storage.base import MemoryStore

if TYPE_CHECKING:
    from user_memory.search.finder import Finder
    from user_memory.search.messages import MessageSearch
    from user_memory.search.vector_search import VectorSearch

# An erasure deletes the cache's entries with these prefixes, besides clearing the indexes.
_DERIVED_FROM_TEXTS = ("verdicts.", "conversations")
_CLEARED_OF = "erasures"  # the entry of the cache that tells which erasures it was cleared of

logger = logging.getLogger(__name__)


class Engine:
    """Reads and changes one user's ledger, and keeps their indexes warm between calls.

    With `mode_name`, it refuses a user whose memories have another shape. Without it, an existing
    user keeps their mode and a new one gets MEMORY_MODE. A given `mode` object is used in place of
    a new instance of the mode's class.
    """

    def __init__(
        self,
        store: MemoryStore,
        user_id: str,
        services: Services,
        mode_name: str | None = None,
        mode: Mode | None = None,
    ) -> None:
        self.store, self.user_id, self.services = store, user_id, services
        self.has_fixed_mode = mode_name is not None
        self._mode_name = mode_name
        self._modes: dict[str, Mode] = {mode_name: mode} if mode_name and mode else {}
        self._blank: Ledger | None = None  # one object, since indexes are cached by its identity
        self._reported: set[str] = set()  # the unreadable records that were warned of
        self._known_erasures: set[str] = set()

    @property
    def mode_name(self) -> str:
        """The name of the user's mode, as of the last read."""
        if self._mode_name is None:
            self.read()
        return known_mode_name(str(self._mode_name))

    @property
    def mode(self) -> Mode:
        """The user's mode, as of the last read."""
        if self._mode_name not in self._modes:
            name = self._mode_name = self.mode_name
            self._modes[name] = mode_class(name).for_user(self.user_id, self.store)
        return self._modes[str(self._mode_name)]

    def in_mode(self, mode_name: str) -> "Engine":
        """Return an engine for the same user that writes in the given mode."""
        return Engine(self.store, self.user_id, self.services, mode_name)

    @property
    def max_items(self) -> int:
        """The most current memories that the user may have, or 0 for no limit."""
        return (self.services.settings.max_memory_items or 0) if self.mode.capped else 0

    def read(self) -> Ledger:
        """Return the user's ledger as it is stored now, or a blank one. Do not change it."""
        ledger = self.store.read(self.user_id)
        if not self.has_fixed_mode:  # Another process may have created the user meanwhile.
            default = self.services.settings.memory_mode
            self._mode_name = mode_name_of(ledger) if ledger and not ledger.is_vacated else default
        if ledger is None:
            return self.blank_ledger()
        if ledger.is_vacated:
            ledger = replace(ledger, layout=self.mode.layout, mode=self.mode_name)
        self._checked(ledger)
        if ledger.erasures.keys() - self._known_erasures:
            self._notice_erasures(ledger)
        return ledger

    def _notice_erasures(self, ledger: Ledger) -> None:
        """Clear the indexes if git or a sync tool has brought an erasure, or one was cut short."""
        self._known_erasures = set(ledger.erasures)
        cache = self.store.cache(self.user_id)
        if cache.get(_CLEARED_OF) != _erasures_digest(ledger) and cache.names():
            with suppress(StorageError):  # A store that cannot be written must still be read.
                self.clear_indexes(ledger)

    def clear_indexes(self, ledger: Ledger) -> None:
        """Destroy the words, vectors and verdicts that derive from records which are gone."""
        self._known_erasures = set(ledger.erasures)
        self.finder.forget_erased(ledger)
        self.message_search.forget()
        cache = self.store.cache(self.user_id)
        for name in cache.names():
            if name.startswith(_DERIVED_FROM_TEXTS):
                cache.delete(name)
        cache.put(_CLEARED_OF, _erasures_digest(ledger))

    def blank_ledger(self) -> Ledger:
        """Return the ledger of a user who has nothing stored."""
        if self._blank is None or self._blank.mode != self.mode_name:
            self._blank = Ledger(self.user_id, self.mode.layout, self.mode_name)
        return self._blank

    def _checked(self, ledger: Ledger) -> Ledger:
        if ledger.layout != self.mode.layout:
            raise ConfigError(
                f"The memories of {self.user_id} are kept as {ledger.mode}, not {self.mode_name}. "
                "Leave the mode out, or choose another user."
            )
        for record in ledger.unreadable:
            if record.id not in self._reported:
                self._reported.add(record.id)
                logger.warning("%s It is kept; fix it by hand or run `repair()`.", record)
        return ledger

    @contextmanager
    def edit(self, action: str, reason: str, continues: str | None = None) -> Iterator[Edit]:
        """Change the ledger in one transaction, which is one step for `undo`.

        The user's lock is held inside the block, so call no model and no network there. With
        `continues`, the id of the last change, the edit becomes a part of that same step.
        """
        max_items, blank = self.max_items, self.blank_ledger()
        with self.store.transaction(blank) as ledger:
            edit = Edit(ledger, action, reason, continues, copy_name(self.store.location))
            if ledger.is_vacated:
                edit.take_shape_of(blank)
            self._checked(ledger)
            if blank.mode != blank.layout:
                edit.set_mode(blank.mode)
            yield edit
            edit.finish(max_items)

    @cached_property
    def vector_search(self) -> "VectorSearch":
        """The vectors of the user's memories and messages."""
        return self.services.vector_search(self.store, self.user_id)

    @cached_property
    def finder(self) -> "Finder":
        """The ranking of the user's memories."""
        from user_memory.search.finder import Finder

        return Finder(self.vector_search, lambda memory: self.mode.text(memory))

    @cached_property
    def message_search(self) -> "MessageSearch":
        """The ranking of the user's messages."""
        from user_memory.search.messages import MessageSearch

        return MessageSearch(self.store, self.user_id, self.vector_search)


def _erasures_digest(ledger: Ledger) -> bytes:
    return digest(*sorted(ledger.erasures)).encode()


def is_erased(store: MemoryStore, user_id: str) -> bool:
    """Tell whether all that the store has of the user is the mark that erasing them left."""
    try:
        ledger = store.read(user_id)
        if ledger is None or not ledger.is_vacated:
            return False
        has_messages = any(not message.erased for message in store.messages(user_id))
        return not has_messages and all(state.removed for state in store.states(user_id))
    except (StorageError, LimitError):  # A damaged user is listed, so that doctor finds them.
        return False
