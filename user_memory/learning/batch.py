"""Changes drawn from some messages, staged until they commit together."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from user_memory.core.edit import Edit
from user_memory.core.errors import StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Ending, Json, Memory, Message
from user_memory.core.scope import Scope, plain_key
from user_memory.core.text import folded
from user_memory.core.times import DAY_SECONDS, instant
from user_memory.extraction.statements import Statement
from user_memory.language.secrets import has_secret
from user_memory.learning.report import Report
from user_memory.learning.rereading import Known
from user_memory.managers import consolidating, consolidation_plan
from user_memory.managers.base import BaseMemoryManager
from user_memory.managers.mode import KEPT_FOR

if TYPE_CHECKING:
    from user_memory.consolidation import Claim

# What a message's metadata says about the exchange itself, and a memory does not inherit.
_NOT_INHERITED = ("tool_calls", "tool_call_id", "memory_type", "long_term", KEPT_FOR)
# Marks a card that holds a sentence under a made-up key, and so is compared by its text.
_VERBATIM = "verbatim"
_CREDENTIAL = re.compile(
    r'(?:secret|token|authori[sz]ation|cookie|credentials?)": "', re.IGNORECASE
)
_CHANGED = "the conversation changed it"
_ATTEMPTS = 5
_LATEST_CITATIONS = 9  # kept besides the first, for a fact that is said again and again
_MOST_PERIODS = 3  # of one fact in one batch

Result = TypeVar("Result")
Wording = tuple[str, tuple[str, ...], str]  # a scope, a key and a text: equal for a repeat


class OutdatedError(Exception):
    """What the batch was drawn from has changed. Nothing was applied; draw it again."""


def retrying(attempt: Callable[[], Result]) -> Result:
    """Try again while the attempt finds that it is outdated."""
    for _ in range(_ATTEMPTS):
        with suppress(OutdatedError):
            return attempt()
    raise StorageError("The memories kept changing during extraction. Nothing was applied; retry.")


def said_long_before(stamp: str, memory: Memory) -> bool:
    """A day's grace, since a memory is often noted a little after the talk that it came from."""
    return instant(stamp) < instant(memory.said) - DAY_SECONDS


def refused_origins(ledger: Ledger) -> set[str]:
    """Messages behind what the user erased, undid or deleted. They are not to be read again."""
    taken_back = (e for e in ledger.archive if e.ending in (Ending.UNDONE, Ending.DELETED))
    return {*ledger.spent_origins, *(o for entry in taken_back for o in entry.memory.origins)}


def _is_inherited(name: str, value: Any) -> bool:
    if name in _NOT_INHERITED or name.startswith("_"):  # the latter are a framework's own
        return False
    text = json.dumps({name: value}, ensure_ascii=False)
    return not (_CREDENTIAL.search(text) or has_secret(text))


def _first_and_latest(citations: tuple[str, ...]) -> tuple[str, ...]:
    first, *later = dict.fromkeys(citations)
    return (first, *later[-_LATEST_CITATIONS:])


class Batch:
    """Made outside the lock, from `seen`. `apply` checks that what it touches is still so."""

    def __init__(self, manager: BaseMemoryManager) -> None:
        self.manager, self.seen = manager, manager.snapshot()
        self.report = Report()
        self.known: Known | None = None  # what a model may not add, in a second reading
        # As it will be, so that one step can build on another.
        self.memories = dict(self.seen.memories)
        self.written: dict[str, None] = {}
        self._steps: list[tuple[Memory | None, Memory | None]] = []  # before and after
        self._repeated: dict[str, None] = {}
        self._periods: Counter[Wording] = Counter()
        self._news_at: dict[Wording, int] = {}  # how many facts were new when it was last said
        self._is_offline = False
        self._plan: consolidation_plan.Plan | None = None

    @property
    def is_empty(self) -> bool:
        """Whether applying it would change nothing."""
        return not (self._steps or self._repeated)

    def write(
        self,
        content: Any,
        cited: Sequence[Message],
        tags: Any = None,
        current: Memory | None = None,
        *,
        about_project: bool = True,
    ) -> Memory:
        """A checked record that cites the messages and carries the time and scope of the last.

        A fact about the person belongs to no project, wherever it was said.
        """
        last = max(cited, key=lambda message: instant(message.timestamp))
        metadata = {k: v for k, v in last.metadata.items() if _is_inherited(k, v)}
        if last.name:
            metadata["speaker"] = last.name
        memory = self.manager.draft(
            content,
            last.session_id,
            tags,
            current=current,
            at=last.timestamp,
            sources=[message.id for message in cited],
            metadata=metadata,
        )
        scope = Scope(last.project if about_project else None, last.agent)
        memory = memory if current else scope.place(memory)
        origins = (*memory.origins, *(message.origin for message in cited))
        return replace(memory, origins=tuple(dict.fromkeys(origins)))

    def stage(self, before: Memory | None, after: Memory | None) -> None:
        """An addition, an update or a deletion."""
        replaced = before or (after and self.memories.get(after.id))  # a card under a used key
        takes_over = not (replaced and after and said_long_before(after.said, replaced))
        if before and takes_over:
            del self.memories[before.id]
        if after:
            self.memories.setdefault(after.id, after)
            self.written[after.id] = None
        if replaced and after and takes_over:
            self.report.changes.append(self._change("updated", replaced, after))
        self._steps.append((before, after))
        memory = after or before
        if memory:
            action = "delete" if not after else "update" if replaced else "add"
            described = self.manager.describe(memory)
            self.report.operations.append({"action": action, "memory_id": memory.id, **described})

    def add(self, memory: Memory) -> str:
        """Stage a new memory, unless it repeats one word for word. Gives the id that has it."""
        wording = self._wording(memory)
        twin = self.memories.get(self._ids.get(wording, ""))
        if twin and self._repeats(memory, twin, wording):
            self._reaffirm(twin, memory)
        else:
            self.stage(None, memory)
            self._ids[wording] = memory.id
            self._periods[wording] += 1
        self._news_at[wording] = len(self._periods)
        return self._ids[wording]

    def add_statement(self, statement: Statement, message: Message) -> None:
        """Stage what the offline extractor has found."""
        memory = self.write(statement.text, [message], about_project=statement.about_project)
        if memory.key:
            memory = replace(memory, metadata=memory.metadata | {_VERBATIM: True})
        self._is_offline = True
        self.add(memory)

    def consolidate(self) -> None:
        """Work out what the staged memories merge with or supersede."""
        if self._steps:
            rehearsal = replace(self.seen, memories=dict(self.memories))
            self._plan = consolidation_plan.plan(
                self.manager, rehearsal, as_claim=self._claim, only=self.written
            )

    def _claim(self, memory: Memory) -> "Claim":
        claim = self.manager.as_claim(memory)
        return replace(claim, key=(), fields=None) if _VERBATIM in memory.metadata else claim

    def _wording(self, memory: Memory) -> Wording:
        key = () if _VERBATIM in memory.metadata else plain_key(memory)
        return self.manager.as_claim(memory).scope, key, folded(self.manager.text(memory))

    @cached_property
    def _ids(self) -> dict[Wording, str]:
        lasting = (memory for memory in self.seen.memories.values() if not memory.expires_at)
        return {self._wording(memory): memory.id for memory in lasting}

    def _repeats(self, memory: Memory, twin: Memory, wording: Wording) -> bool:
        """False also where it may start a period of its own: Leeds, Bristol, then Leeds again."""
        if self._wording(twin) != wording or not set(memory.tags) <= set(twin.tags):
            return False
        if self._periods[wording] >= _MOST_PERIODS:
            return True
        news_since = self._is_offline and len(self._periods) > self._news_at.get(wording, 0)
        return not (news_since or instant(memory.said) < instant(twin.created_at) - DAY_SECONDS)

    def _reaffirm(self, twin: Memory, repeat: Memory) -> None:
        """A fact that is said daily stays one record of one size, with its latest date."""
        memory = replace(
            twin,
            sources=_first_and_latest(twin.sources + repeat.sources),
            origins=_first_and_latest(twin.origins + repeat.origins),
        )
        if instant(repeat.said) > instant(twin.said):
            start = twin.held_since or twin.said
            memory = replace(memory, updated_at=repeat.said, said_at=None, held_since=start)
        self.memories[twin.id] = memory
        if twin.id not in self._repeated:
            self._repeated[twin.id] = None
            self.report.changes.append(self._change("repeated", twin, twin))

    def _change(self, action: str, old: Memory, new: Memory) -> Json:
        return {
            "action": action,
            "id": old.id,
            "content": self.manager.text(old),
            "kept_id": new.id,
            "kept": self.manager.text(new),
            "reason": "it was said again" if old is new else _CHANGED,
        }

    def _may_repeat(self, erased: set[str]) -> bool:
        """A model may have copied any memory that it saw; the offline extractor, only messages."""
        written = [after for _, after in self._steps if after]
        if not self._is_offline:
            return bool(erased and written)
        return any(not erased.isdisjoint(memory.origins) for memory in written)

    def rehearse(self) -> None:
        """Complete the report as `apply` would, and change nothing."""
        self.apply(Edit(self.seen.copy(), "", ""))

    def apply(self, edit: Edit) -> None:
        """Raises `OutdatedError` if a memory that it touches has changed since it was seen."""
        ledger = edit.ledger
        if self._may_repeat(set(ledger.spent_origins) - set(self.seen.spent_origins)):
            raise OutdatedError
        touched = [*self._repeated, *(before.id for before, _ in self._steps if before)]
        if any(ledger.memories.get(each) != self.seen.memories.get(each) for each in touched):
            raise OutdatedError
        for before, after in self._steps:
            held = ledger.memories.get(before.id) if before else None
            if held is None and after:
                edit.add(after)
            elif held and after is None:
                edit.retire(held.id, Ending.DELETED, "the conversation withdrew it")
            elif held and after and said_long_before(after.said, held):
                edit.file_before(replace(after, id=held.id, key=held.key), held)
            elif held and after:
                edit.revise(held, after, reason=_CHANGED)
        for memory_id in self._repeated.keys() & self.memories.keys():
            if ledger.memories[memory_id].content == self.memories[memory_id].content:
                edit.reaffirm(self.memories[memory_id])
        if self._plan:
            consolidated = consolidating.apply(edit, self._plan, self.manager.text)
            self.report.changes += consolidated["changes"]
