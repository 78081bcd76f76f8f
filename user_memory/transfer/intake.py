"""Adding imported memories to a user's own, without adding any twice."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from user_memory.errors import InvalidInputError, LimitError
from user_memory.limits import checked_json
from user_memory.managers.base import BaseMemoryManager
from user_memory.managers.edit import Edit
from user_memory.managers.factory import create_memory_manager
from user_memory.managers.timeline import past_periods
from user_memory.records import Archived, Ending, Memory, digest
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.ledger import Ledger
from user_memory.times import instant, now
from user_memory.transfer.items import Note, Skip


class Intake:
    """Records in the user's own mode, checked and ready to be put into their ledger."""

    def __init__(self, manager: BaseMemoryManager) -> None:
        self._manager = manager
        self._current: list[Memory] = []
        self._past: list[Archived] = []
        self._dated: dict[str, bool] = {}  # for each that was a plain note
        self._kept_apart: dict[str, list[str]] = {}
        self._spent: list[str] = []
        self._extra: dict[str, object] = {}

    def take_notes(self, notes: list[Note]) -> Iterator[Skip]:
        drafts = []
        for note in notes:
            try:
                memory = self._manager.draft(note.text, note.session_id, note.tags, **note.details)
            except (TypeError, ValueError) as error:
                yield Skip(str(error).rstrip("."), note.place)
                continue
            at = note.details.get("at")
            origin = digest(note.source_id, note.text, at and instant(memory.said))
            drafts.append((note, replace(memory, origins=(origin,))))
            self._dated[memory.id] = bool(at)
        by_source = {note.source_id: memory for note, memory in drafts}
        for note, memory in drafts:
            if not note.replaced_by:
                self._current.append(memory)
                continue
            newer = by_source.get(note.replaced_by)
            ended_at, successor = (newer.said, newer.id) if newer else (now(), None)
            reason = "replaced in the tool that it came from"
            self._past.append(
                Archived("", memory, Ending.SUPERSEDED, reason, ended_at, "", successor)
            )

    def take_ledger(self, source: Ledger) -> Iterator[Skip]:
        manager, own = self._manager, self._manager.snapshot()
        # Two files may use one id for unrelated notes. Cards with one key are versions of it.
        begun = {(memory.id, memory.created_at) for memory in source.all_versions()}
        held = {memory.id for memory in own.all_versions() if not memory.key}
        held -= {m.id for m in own.all_versions() if (m.id, m.created_at) in begun}
        shape = create_memory_manager(own.user_id, source.layout, store=InMemoryMemoryStore())

        converted = source.layout != manager.layout

        def place_of(memory_id: str) -> tuple[str, tuple[str, ...]]:
            """The id and the key that a memory gets here, the same for each of its versions."""
            if not (converted or memory_id in held):
                return memory_id, ()
            name = digest(source.user_id, memory_id)
            key = (*manager.draft("-").key[:-1], name) if manager.layout != "notes" else ()
            return ".".join(key) or name, key

        def convert(memory: Memory) -> Memory:
            content = checked_json(memory.content, "It")
            if converted:
                content = manager.draft(shape.titled_text(memory)).content
            memory_id, key = place_of(memory.id)
            moved = memory_id != memory.id
            return replace(memory, id=memory_id, key=key, content=content) if moved else memory

        ends = {entry.archive_id: entry.ended_at for entry in past_periods(source)}
        records: list[Memory | Archived] = [*source.memories.values(), *source.archive]
        for record in records:
            memory = record.memory if isinstance(record, Archived) else record
            try:
                memory = convert(memory)
            except (InvalidInputError, LimitError) as error:
                yield Skip(str(error).rstrip("."), f"record {memory.id}")
                continue
            if isinstance(record, Memory):
                self._current.append(memory)
                continue
            successor = record.successor and place_of(record.successor)[0]
            ended_at = ends.get(record.archive_id, record.ended_at)
            self._past.append(
                replace(record, memory=memory, successor=successor, ended_at=ended_at)
            )
        for label, group in source.kept_apart.items():
            self._kept_apart[label] = [place_of(memory_id)[0] for memory_id in group]
        self._spent += source.spent_origins
        self._extra |= source.extra

    def put_into(self, edit: Edit) -> Counter[str]:
        """Counts what was `added` and `archived`, and what was `known` already."""
        ledger, text = edit.ledger, self._manager.text
        # What was undone may be imported again.
        standing = [e.memory for e in ledger.archive if e.ending is not Ending.UNDONE]
        standing += ledger.memories.values()
        known = {origin for m in standing for origin in (m.origin, *m.origins)}
        known.update(ledger.spent_origins)
        texts = {text(memory) for memory in ledger.memories.values()}
        dated = {(text(memory), instant(memory.said)) for memory in standing}
        archive_ids = {entry.archive_id for entry in ledger.archive}

        def is_known(memory: Memory) -> bool:
            if memory.id not in self._dated:
                return memory.origin in known
            # The same words, with no date or the same one, are our own CSV or Markdown read back.
            words, origin = text(memory), memory.origins[0]
            same = (
                (words, instant(memory.said)) in dated if self._dated[memory.id] else words in texts
            )
            same = same or origin in known
            known.add(origin)
            return same

        counts: Counter[str] = Counter()
        for entry in self._past:
            if is_known(entry.memory) or entry.archive_id in archive_ids:
                counts["known"] += 1
            else:
                edit.file_away(entry)
                counts["archived"] += 1
        for memory in self._current:
            if is_known(memory):
                counts["known"] += 1
            else:
                edit.add(memory)
                counts["added"] += 1
        ledger.kept_apart |= self._kept_apart
        ledger.spent_origins = list(dict.fromkeys(ledger.spent_origins + self._spent))
        ledger.extra = self._extra | ledger.extra

        cap, total = self._manager.max_items, sum(not m.pinned for m in ledger.memories.values())
        if counts["added"] and 0 < cap < total:
            raise LimitError(
                f"This import would make {total:,} notes, past MAX_MEMORY_ITEMS={cap:,}. "
                "Nothing was changed. Raise that setting (0 is no limit) and run it again."
            )
        return counts
