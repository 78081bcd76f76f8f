"""The memory managers and `ConversationHistory`, which are thin doors on `UserMemory`."""

import copy
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, Unpack

from user_memory import history, memories, modes
from user_memory.client import MemoryClient, UserMemory
from user_memory.config import LiveSettings
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.core.filters import Filters, checked_limit
from user_memory.core.ledger import Ledger
from user_memory.core.limits import checked_json, require_id
from user_memory.core.paths import PathLike
from user_memory.core.records import Ending, Json, Memory, MemoryMode, Message, Progress
from user_memory.core.scope import Scope
from user_memory.core.times import When, now
from user_memory.engine import Engine
from user_memory.history import ConversationTurn, Turns
from user_memory.memories import Tags
from user_memory.modes import Details, Mode
from user_memory.recall.context import Context, build_context
from user_memory.reports import LogEntry
from user_memory.storage.base import MemoryStore
from user_memory.storage.layouts import LAYOUTS


def _open(user_id: str, store: MemoryStore | None, store_path: PathLike | None) -> UserMemory:
    """Open a user's memory with settings that follow later assignments to `Config`."""
    if user_id is None:
        raise InvalidInputError("The user id is None. Name a user.")
    return MemoryClient(store or store_path or None, settings=LiveSettings()).user(user_id)


class BaseMemoryManager(Mode):
    """One user's memories. Each call sees other processes' writes and is durable on return.

    To add a mode, subclass a manager and give the mode's name, as in
    `class Recipes(NotesMemoryManager, mode="recipes")`, and override the methods of `Mode`.
    """

    mode: ClassVar[str] = MemoryMode.NOTES

    def __init_subclass__(cls, mode: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if mode:
            cls.mode = mode
            modes.register_mode(mode, cls)

    def __init__(
        self, user_id: str, *, store: MemoryStore | None = None, store_path: PathLike | None = None
    ) -> None:
        self._memory = _open(user_id, store, store_path)
        self.user_id, self.store = user_id, self._memory.engine.store
        # The manager is the engine's mode, so that a subclass's overrides take effect.
        self._engine = Engine(self.store, user_id, self._memory.engine.services, self.mode, self)
        self._memory.engine = self._engine
        self._view = _EditableView(self._engine)
        self.load_memory()

    @classmethod
    def for_user(cls, user_id: str, store: MemoryStore) -> Self:
        """Make the instance whose overrides the client uses for a user in this mode."""
        return cls(user_id, store=store)

    def result(self, memory: Memory) -> Any:
        """Return what `search_memories` gives for a memory."""
        return memory

    def describe(self, memory: Memory) -> Json:
        """Return the memory as `--json` prints it."""
        return self.as_result(memory).to_dict()

    def load_memory(self) -> None:
        """Read afresh, and drop unsaved changes to `.notes`, `.memory_cards` or `.categories`."""
        self._view = _EditableView(self._engine)
        self._engine.read()

    def save_memory(self) -> None:
        """Store what was changed in place. The other methods save by themselves."""
        self._view.save()

    def add_memory(
        self,
        content: Any,
        session_id: str | None = None,
        tags: Tags = None,
        **details: Unpack[Details],
    ) -> str:
        """Store a memory and return its id."""
        return memories.add(self._engine, Scope(), [content], session_id, tags, **details)[0].id

    def update_memory(
        self,
        memory_id: str,
        content: Any = None,
        session_id: str | None = None,
        tags: Tags = None,
        **details: Unpack[Details],
    ) -> bool:
        """Change a memory and archive its old version. Return False for an unknown id."""
        return self.revise_memory(memory_id, content, session_id, tags, **details) is not None

    def revise_memory(
        self,
        memory_id: str,
        content: Any = None,
        session_id: str | None = None,
        tags: Tags = None,
        **details: Unpack[Details],
    ) -> Memory | None:
        """Do as `update_memory`, but return the new version, or None for an unknown id."""

        def next_version(memory: Memory) -> Memory:
            return self.draft(content, session_id, tags, current=memory, **details)

        if held := self.get_memory(memory_id):
            with suppress(NotFoundError):  # Another process has just deleted it.
                (revised,) = memories.revise(self._engine, Scope(), [held.id], next_version)
                return revised.copy()
        return None

    def delete_memory(self, memory_id: str) -> bool:
        """Move a memory to the archive. Return False for an unknown id."""
        if held := self.get_memory(memory_id):
            with suppress(NotFoundError):  # Another process has just deleted it.
                return bool(self._memory.delete(held.id))
        return False

    def clear_all_memories(self) -> None:
        """Move all memories to the archive."""
        with self._engine.edit("clear", "cleared") as edit:
            for memory_id in list(edit.ledger.memories):
                edit.retire(memory_id, Ending.DELETED, "cleared")

    def restore_memory(self, memory_id: str) -> Memory:
        """Bring back a retired memory by its id, or any earlier version by its archive id."""
        return memories.restore(self._engine, Scope(), [self._whole_id(memory_id)])[0].copy()

    def _whole_id(self, start: str) -> str:
        return memories.completed_id(self._engine.read(), Scope(), start) or start

    def undo(self, *, dry_run: bool = False, reopen: bool = False) -> LogEntry | None:
        """Take back the last change that still stands and return it, or None if there is none."""
        return self._memory.undo(dry_run=dry_run, reopen=reopen)

    def consolidate_memories(
        self, resolve_conflicts: bool = True, *, dry_run: bool = False, first_tag_wins: bool = False
    ) -> Json:
        """Merge duplicates, supersede outdated facts and archive expired ones. Return a report."""
        return self._memory.consolidate(
            resolve_conflicts=resolve_conflicts, dry_run=dry_run, first_tag_wins=first_tag_wins
        ).to_dict()

    def list_reviews(self) -> list[Json]:
        """Return the pairs of memories that consolidation was unsure of."""
        return [pair.to_dict() for pair in self._memory.reviews()]

    def settle_reviews(self, verdicts: dict[str, bool]) -> list[Json]:
        """Decide pairs by their ids: True applies the proposal, and False keeps both for good."""
        ids = [pair.id for pair in self._memory.reviews()]
        whole = {require_id(start, ids, "pair under review"): verdicts[start] for start in verdicts}
        return [pair.to_dict() for pair in self._memory.decide(whole)]

    def get_memory(self, memory_id: str) -> Memory | None:
        """Return the current memory with that id, or with an id that starts so, or None."""
        ledger = self._engine.read()
        if memory_id not in ledger.memories:
            memory_id = memories.completed_id(ledger, Scope(), memory_id) or ""
        return ledger.memories[memory_id].copy() if memory_id in ledger.memories else None

    def list_memories(self, filters: Filters | None = None) -> list[Memory]:
        """Return the current memories that pass the filters, oldest first."""
        selected = memories.select(self._engine.read(), filters or Filters())
        return [memory.copy() for memory in selected]

    def list_archived(self, filters: Filters | None = None) -> list[Json]:
        """Return the archived versions that pass the filters, each with why and when it ended."""
        from user_memory import past

        return [version.to_dict() for version in past.archived(self._engine, filters or Filters())]

    def list_versions(self, memory_id: str) -> list[Json]:
        """Return a memory's versions, with what it replaced and what replaced it, oldest first."""
        return [version.to_dict() for version in self._memory.versions(self._whole_id(memory_id))]

    def list_changes(self) -> list[Json]:
        """Return the change log, oldest first, each change with its `effects`."""
        return [change.to_dict() for change in self._memory.log()]

    def find(
        self,
        query: str,
        *,
        limit: int | None = None,
        threshold: float | None = None,
        filters: Filters | None = None,
        progress: Progress | None = None,
    ) -> list[tuple[Memory, float]]:
        """Return the memories that answer the query, best first, each with a score from 0 to 1."""
        engine, filters, limit = self._engine, filters or Filters(), checked_limit(limit)
        hits = memories.find(engine, engine.read(), query, filters, limit, threshold, progress)
        return [(memory.copy(), score) for memory, score in hits]

    def search_memories(
        self, query: str, *, limit: int | None = None, threshold: float | None = None
    ) -> list[Any]:
        """Return the notes, or the pairs of an id and a card, that answer the query, best first."""
        hits = self.find(query, limit=limit, threshold=threshold)
        return [self.result(memory) for memory, _ in hits]

    def build_context(
        self, query: str | None = None, max_tokens: int | None = None, as_of: When | None = None
    ) -> Context:
        """Return the text for a prompt, the memories in it, and the number that did not fit."""
        return build_context(self._engine, Filters(as_of=as_of), "memories", query, max_tokens)

    def get_context_string(
        self, query: str | None = None, max_tokens: int | None = None, as_of: When | None = None
    ) -> str:
        """Return the text for a prompt. Over budget, what is least relevant is left out."""
        return self.build_context(query, max_tokens, as_of).text


@dataclass
class MemoryNote:
    """A note as the memory file has it."""

    note_id: str
    content: str
    session_id: str
    created_at: str
    updated_at: str
    tags: list[str] = field(default_factory=list)

    def to_dict(self) -> Json:
        """Return the note as plain JSON values."""
        return {**vars(self), "tags": list(self.tags)}

    @classmethod
    def from_dict(cls, data: Json) -> "MemoryNote":
        """Make a note. Further keys become attributes, so that `to_dict` gives them back."""
        note = cls(**{name: data[name] for name in cls.__dataclass_fields__ if name in data})
        vars(note).update(data)
        return note


class _EditableView:
    """The file's payload as objects that a program may change in place and then save."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._source: Ledger | None = None
        self._objects: Any = None
        self._saved: Any = None  # the payload when the objects were handed out or last saved

    def _payload(self) -> Any:
        is_notes = isinstance(self._objects, list)
        return [note.to_dict() for note in self._objects] if is_notes else self._objects

    def _is_changed(self) -> bool:
        return self._source is not None and self._payload() != self._saved

    def get(self) -> Any:
        """Return the objects. They follow the store, unless that would drop unsaved changes."""
        ledger = self._engine.read()
        if ledger is not self._source and not self._is_changed():
            self._source = ledger
            self._saved = LAYOUTS[ledger.layout].write(ledger.memories.values())
            self._objects = copy.deepcopy(self._saved)
            if isinstance(self._objects, list):
                self._objects = [MemoryNote.from_dict(note) for note in self._objects]
        return self._objects

    def set(self, objects: Any) -> None:
        """Replace the objects, as an unsaved change."""
        if self._source is None:
            self.get()
        self._objects = objects

    def save(self) -> None:
        """Write only the fields that the program changed, so that other writers lose nothing."""
        if not (self._source and self._is_changed()):
            return
        layout, moment = LAYOUTS[self._source.layout], now()
        payload = copy.deepcopy(self._payload())
        before, _ = layout.read(self._saved, {}, moment)
        after, unreadable = layout.read(payload, {}, moment)
        if unreadable:
            raise InvalidInputError(f"{unreadable[0]} Nothing was saved.")
        with self._engine.edit("save", "saved by a program") as edit:
            stored = edit.ledger.memories
            for memory_id in (before.keys() - after.keys()) & stored.keys():
                edit.retire(memory_id, Ending.DELETED, "removed by a program")
            for memory in after.values():
                was = before.get(memory.id)
                if memory == was:
                    continue
                checked_json([memory.content, memory.tags, memory.extra], "A memory")
                if was is None:
                    edit.add(memory)
                elif memory.id in stored:
                    edit.revise(stored[memory.id], _with_changes(stored[memory.id], was, memory))
        self._saved = payload


def _with_changes(stored: Memory, was: Memory, wanted: Memory) -> Memory:
    """Return the stored memory with the fields in which `wanted` differs from `was`."""
    fields = {name: getattr(wanted, name) for name in Memory.__slots__}
    changed = {name: value for name, value in fields.items() if value != getattr(was, name)}
    if "content" in changed:
        said_now = {"updated_at": now(), "said_at": None, "held_since": None}
        changed = {**said_now, "version": stored.version + 1, **changed}
    return replace(stored, **changed)


_EDITABLE = property(
    lambda manager: manager._view.get(),
    lambda manager, objects: manager._view.set(objects),
    doc="The memories as the file has them. Change them in place, then call `save_memory`.",
)


class NotesMemoryManager(BaseMemoryManager, modes.Notes):
    """Manages memories that are short facts."""

    notes = _EDITABLE

    def result(self, memory: Memory) -> MemoryNote:
        """Return the memory as a note."""
        times = (memory.created_at, memory.updated_at)
        return MemoryNote(memory.id, memory.content, memory.session_id, *times, list(memory.tags))


class EnhancedNotesMemoryManager(NotesMemoryManager, modes.EnhancedNotes):
    """Manages memories that are paragraphs, which a tight context shortens."""

    mode = MemoryMode.ENHANCED_NOTES


class _CardManager(BaseMemoryManager):
    def result(self, memory: Memory) -> tuple[str, Json]:
        """Return the card's id, and the card as the file has it."""
        card = LAYOUTS[self.layout].write([memory])
        for part in memory.key:
            card = card[part]
        return memory.id, copy.deepcopy(card)


class JSONMemoryManager(_CardManager, modes.Cards):
    """Manages memories that are values, each under `category.subcategory.key`."""

    mode = MemoryMode.JSON_CARDS
    memory_cards = _EDITABLE


class AdvancedJSONMemoryManager(_CardManager, modes.AdvancedCards):
    """Manages memories that are cards of any fields, each under `category.card_key`."""

    mode = MemoryMode.ADVANCED_JSON_CARDS
    categories = _EDITABLE


_BUILT_IN: dict[str, type[BaseMemoryManager]] = {
    MemoryMode.NOTES: NotesMemoryManager,
    MemoryMode.ENHANCED_NOTES: EnhancedNotesMemoryManager,
    MemoryMode.JSON_CARDS: JSONMemoryManager,
    MemoryMode.ADVANCED_JSON_CARDS: AdvancedJSONMemoryManager,
}


def create_memory_manager(
    user_id: str,
    mode: str | None = None,
    *,
    store: MemoryStore | None = None,
    store_path: PathLike | None = None,
) -> BaseMemoryManager:
    """Return a user's manager. By default a user keeps their mode, or gets MEMORY_MODE."""
    engine = _open(user_id, store, store_path).engine
    name = engine.mode_name if mode is None else modes.known_mode_name(mode)
    registered = modes.mode_class(name)
    kind = registered if issubclass(registered, BaseMemoryManager) else _BUILT_IN[name]
    return kind(user_id, store=engine.store)


def erase(
    manager: BaseMemoryManager,
    *,
    memory_id: str | None = None,
    session_id: str | None = None,
    **selector: Any,
) -> Json:
    """Do as `UserMemory.erase` for a manager's user, and return the report as a dict."""
    memory = manager._memory
    whole_id = None if memory_id is None else memory.whole_id(memory_id)
    return memory.erase(id=whole_id, session=session_id, **selector).to_dict()


def import_file(
    manager: BaseMemoryManager, file: Any, *, keep_mode: bool = False, **options: Any
) -> Json:
    """Do as `UserMemory.import_file` for a manager's user, and return the report as a dict.

    A user who has no memories yet takes the mode of an imported store, unless `keep_mode` is set.
    If the report's `mode` is then not the manager's, create the manager again.
    """
    memory, ledger = manager._memory, manager.store.read(manager.user_id)
    if not keep_mode and (ledger is None or ledger.is_vacated):
        settings = LiveSettings(memory_mode=manager.mode)
        memory = MemoryClient(manager.store, settings=settings).user(manager.user_id)
    return memory.import_file(file, **options).to_dict()


def export_user(manager: BaseMemoryManager, format: str = "json") -> Iterator[str]:
    """Do as `UserMemory.export_pieces` for a manager's user."""
    return manager._memory.export_pieces(format)


class ConversationHistory:
    """One user's messages, as turns. Appending is durable on return and safe across processes."""

    def __init__(
        self, user_id: str, *, store: MemoryStore | None = None, store_path: PathLike | None = None
    ) -> None:
        self._engine = _open(user_id, store, store_path).engine
        self.user_id, self.store = user_id, self._engine.store
        self._fingerprint, self._paired = "", Turns()
        self._lock = threading.Lock()

    def add_message(
        self,
        role: str,
        content: str,
        session_id: str | None = None,
        *,
        name: str | None = None,
        at: When | None = None,
    ) -> Message:
        """Record one message and return it."""
        message = history.new_message(role, content, session_id, name=name, at=at)
        return history.append(self._engine, [message])[0]

    def add_turn(self, session_id: str, user_message: str, assistant_message: str) -> None:
        """Record a message of the user and the reply to it. One of the two may be empty."""
        sides = {"user": user_message, "assistant": assistant_message}
        given = {role: text for role, text in sides.items() if text} or sides
        messages = [history.new_message(role, text, session_id) for role, text in given.items()]
        history.append(self._engine, messages)

    def messages(self, filters: Filters | None = None) -> Iterable[Message]:
        """Yield the messages that pass the filters, in the order in which they were recorded."""
        return history.select(self._engine, filters or Filters())

    def find(
        self,
        query: str,
        *,
        limit: int | None = 10,
        threshold: float | None = None,
        filters: Filters | None = None,
    ) -> list[tuple[Message, float]]:
        """Return the messages that answer the query, best first, each with a score from 0 to 1."""
        return history.find(
            self._engine, query, filters or Filters(), checked_limit(limit), threshold
        )

    def build_indexes(self, progress: Progress | None = None, *, vectors: bool = True) -> None:
        """Index every message now, which searches would otherwise do bit by bit."""
        history.build_indexes(self._engine, progress, vectors)

    def _turns(self) -> Turns:
        """Pair the messages that are new since the last call, or all if an earlier one changed."""
        store, user_id = self.store, self.user_id
        with self._lock:
            if self._fingerprint != store.history_fingerprint(user_id, self._paired.last_seq):
                self._paired = Turns()
            self._paired.extend(store.messages(user_id, self._paired.last_seq))
            self._fingerprint = store.history_fingerprint(user_id, self._paired.last_seq)
            return self._paired

    @property
    def conversations(self) -> list[ConversationTurn]:
        """All turns, oldest first."""
        return list(self._turns().turns)

    def get_recent_turns(self, limit: int = 10) -> list[ConversationTurn]:
        """Return the latest turns, oldest first."""
        return self._turns().turns[-limit:] if checked_limit(limit) else []

    def get_session_turns(self, session_id: str) -> list[ConversationTurn]:
        """Return one conversation's turns, oldest first."""
        return [turn for turn in self._turns().turns if turn.session_id == session_id]

    def search_history(self, query: str, limit: int = 5) -> list[ConversationTurn]:
        """Return the turns that answer the query, best first."""
        hits = self.find(query, limit=4 * limit)  # Several hits may be of one turn.
        by_seq = self._turns().by_seq
        turns = (by_seq[message.seq] for message, _ in hits if message.seq in by_seq)
        return list({turn.turn_number: turn for turn in turns}.values())[:limit]
