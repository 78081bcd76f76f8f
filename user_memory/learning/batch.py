"""The changes that learning draws from a run of messages, staged until they commit together."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from user_memory import suggestions
from user_memory.consolidation.applying import apply_plan, first_and_latest
from user_memory.consolidation.planning import VERBATIM, Method, Plan, as_claim, make_plan
from user_memory.core.edit import Edit
from user_memory.core.errors import StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import KEPT_FOR, OFFLINE, Archived, Ending, Memory, Message
from user_memory.core.scope import Scope, plain_key
from user_memory.core.text import folded
from user_memory.core.times import DAY_SECONDS, instant
from user_memory.engine import Engine
from user_memory.language.secrets import has_secret
from user_memory.reports import Operation, Retirement, Suggestion

# These keys of a message's metadata describe the exchange itself. A memory does not inherit them.
_NOT_INHERITED = ("tool_calls", "tool_call_id", "memory_type", "long_term", KEPT_FOR)
_CREDENTIAL = re.compile(r'(?:secret|token|authori[sz]ation|cookie|credentials?)": "', re.I)
WITHDRAWN = "the conversation withdrew it"
_CHANGED = "the conversation changed it"
_ATTEMPTS = 5
_MOST_PERIODS = 3  # how often one fact may begin anew within one batch

Outcome = TypeVar("Outcome")
Wording = tuple[str, tuple[str, ...], str]  # an owner, a key and a text: equal for a repeat


class OutdatedError(Exception):
    """What the batch was drawn from has changed. Nothing was applied, so draw it again."""


def retrying(attempt: Callable[[], Outcome]) -> Outcome:
    """Call the function again for as long as it raises `OutdatedError`, a few times at most."""
    for _ in range(_ATTEMPTS):
        with suppress(OutdatedError):
            return attempt()
    raise StorageError("The memories kept changing during extraction. Nothing was applied; retry.")


def said_long_before(stamp: str, memory: Memory) -> bool:
    """Tell whether `stamp` is over a day before the memory. The day allows for a late note."""
    return instant(stamp) < instant(memory.said) - DAY_SECONDS


def refused_origins(ledger: Ledger) -> set[str]:
    """Return the origins of the messages behind what the user erased, undid or deleted."""
    taken_back = (e for e in ledger.archive if e.ending in (Ending.UNDONE, Ending.DELETED))
    return {*ledger.spent_origins, *(o for entry in taken_back for o in entry.memory.origins)}


@dataclass
class Tally:
    """What one batch, or several, has read and changed."""

    turns: int = 0
    unread: int = 0  # messages in a language that the offline extractor does not know
    operations: list[Operation] = field(default_factory=list)
    changes: list[Retirement] = field(default_factory=list)
    suggested: list[Suggestion] = field(default_factory=list)

    def include(self, later: "Tally") -> None:
        """Add a later batch."""
        self.turns += later.turns
        self.unread += later.unread
        self.operations += later.operations
        self.changes += later.changes
        self.suggested += later.suggested


class _Step(NamedTuple):
    """An addition if there is no `before`, and a retirement if there is no `after`."""

    before: Memory | None
    after: Memory | None
    ending: Ending = Ending.UPDATED
    reason: str = _CHANGED


class Batch:
    """Changes that are worked out without the user's lock, from the ledger as it was `seen`.

    `apply` checks under the lock that the memories which they touch are still the same.
    """

    def __init__(self, engine: Engine, learned_by: str) -> None:
        self.engine, self.seen, self.mode = engine, engine.read(), engine.mode
        self.tally = Tally()
        # The memories as they will be, so that one step can build on another.
        self.memories = dict(self.seen.memories)
        self.written: dict[str, None] = {}
        self._learned_by = learned_by
        self._steps: list[_Step] = []
        self._restored: list[Archived] = []
        self._repeated: dict[str, None] = {}
        self._suggested: dict[str, Memory] = {}
        self._settled: list[tuple[Archived, Memory | None]] = []  # None rejects the suggestion
        self._periods: Counter[Wording] = Counter()
        self._facts_when_said: dict[Wording, int] = {}
        self._plan: Plan | None = None
        self.is_offline = learned_by == OFFLINE

    @property
    def is_empty(self) -> bool:
        """Whether applying it would change nothing."""
        return not (self._steps or self._repeated or self._suggested or self._settled)

    def draft(
        self,
        content: Any,
        cited: Sequence[Message],
        tags: Any = None,
        current: Memory | None = None,
        *,
        about_project: bool = True,
    ) -> Memory:
        """Return a checked record that cites the messages and has the time and scope of the last.

        A fact that is not `about_project` belongs to no project, wherever it was said.
        """
        last = max(cited, key=lambda message: instant(message.timestamp))
        metadata = {key: value for key, value in last.metadata.items() if _is_inherited(key, value)}
        if last.name:
            metadata["speaker"] = last.name
        memory = self.mode.draft(
            content,
            last.session_id,
            tags,
            current=current,
            at=last.timestamp,
            sources=[message.id for message in cited],
            metadata=metadata,
        )
        if current is None:
            memory = Scope(last.project if about_project else None, last.agent).place(memory)
        origins = dict.fromkeys((*memory.origins, *(message.origin for message in cited)))
        return replace(memory, origins=tuple(origins), learned_by=self._learned_by)

    def add(self, memory: Memory) -> str:
        """Stage a new memory, unless it repeats one word for word. Return the id that has it."""
        wording = self._wording(memory)
        twin = self.twin_of(memory)
        if twin and not self._begins_anew(memory, twin, wording):
            self._reaffirm(twin, memory)
        else:
            self.write(None, memory)
            self._ids_by_wording[wording] = memory.id
            self._periods[wording] += 1
        self._facts_when_said[wording] = len(self._periods)
        return self._ids_by_wording[wording]

    def write(self, before: Memory | None, after: Memory) -> None:
        """Stage an addition or, with the version `before`, an update."""
        replaced = before or self.memories.get(after.id)  # A card may take a key that is in use.
        if replaced and not said_long_before(after.said, replaced):
            self.tally.changes.append(self._as_change("updated", replaced, after, _CHANGED))
            if before:
                del self.memories[before.id]
        self.memories.setdefault(after.id, after)
        self.written[after.id] = None
        self._steps.append(_Step(before, after))
        self._count("update" if replaced else "add", after)

    def retire(self, memory: Memory, ending: Ending, reason: str) -> None:
        """Stage a memory's move to the archive."""
        del self.memories[memory.id]
        self._steps.append(_Step(memory, None, ending, reason))
        self._count("delete", memory)

    def superseded_by(self, memory: Memory) -> list[Archived]:
        """Return the archive's entries of the memories that this one put an end to."""
        ending = Ending.UPDATED if memory.profile_field else Ending.SUPERSEDED
        ended = [
            entry
            for entry in self.seen.archive
            if entry.ending is ending and entry.successor == memory.id
            if not entry.restored_by and entry.memory.id not in self.memories
        ]
        if memory.profile_field:  # A field ends only the value before it.
            return [entry for entry in ended if entry.memory.version == memory.version - 1][-1:]
        return ended

    def restore(self, entry: Archived) -> None:
        """Stage the return of a superseded memory."""
        self._restored.append(entry)
        self._count("add", entry.memory)

    def _count(self, action: Literal["add", "update", "delete"], memory: Memory) -> None:
        fields = vars(self.mode.as_result(memory))
        self.tally.operations.append(Operation(**fields, action=action, memory_id=memory.id))

    def twin_of(self, memory: Memory) -> Memory | None:
        """Return the lasting memory that has the same owner and says the same, word for word."""
        wording = self._wording(memory)
        twin = self.memories.get(self._ids_by_wording.get(wording, ""))
        is_same = twin and self._wording(twin) == wording and set(memory.tags) <= set(twin.tags)
        return twin if is_same else None

    def _wording(self, memory: Memory) -> Wording:
        key = () if VERBATIM in memory.metadata else plain_key(memory)
        return as_claim(self.mode, memory).scope, key, folded(self.mode.text(memory))

    @cached_property
    def _ids_by_wording(self) -> dict[Wording, str]:
        lasting = (memory for memory in self.seen.memories.values() if not memory.expires_at)
        return {self._wording(memory): memory.id for memory in lasting}

    def _begins_anew(self, memory: Memory, twin: Memory, wording: Wording) -> bool:
        """Tell whether a repeat may be a return, as in Leeds, then Bristol, then Leeds again.

        Such a one is staged as a memory of its own, and consolidation then sorts out the order.
        """
        if self._periods[wording] >= _MOST_PERIODS:
            return False
        other_facts_since = len(self._periods) > self._facts_when_said.get(wording, 0)
        is_from_before = instant(memory.said) < instant(twin.created_at) - DAY_SECONDS
        return (self.is_offline and other_facts_since) or is_from_before

    def _reaffirm(self, twin: Memory, repeat: Memory) -> None:
        """Keep a fact that is said daily as one record of one size, with its latest date."""
        memory = replace(
            twin,
            sources=first_and_latest(twin.sources + repeat.sources),
            origins=first_and_latest(twin.origins + repeat.origins),
        )
        if instant(repeat.said) > instant(twin.said):
            start = twin.held_since or twin.said
            memory = replace(memory, updated_at=repeat.said, said_at=None, held_since=start)
        self.memories[twin.id] = memory
        if twin.id not in self._repeated:
            self._repeated[twin.id] = None
            self.tally.changes.append(self._as_change("repeated", twin, twin, "it was said again"))

    def _as_change(self, action: str, old: Memory, new: Memory, reason: str) -> Retirement:
        content, kept = self.mode.text(old), self.mode.text(new)
        return Retirement(
            action=action, id=old.id, content=content, kept_id=new.id, kept=kept, reason=reason
        )

    # Suggestions

    @cached_property
    def _stored_suggestions(self) -> dict[str, Archived]:
        return {entry.memory.id: entry for entry in suggestions.waiting(self.mode, self.seen)}

    def suggestions(self) -> list[Memory]:
        """Return the suggestions that will be waiting: the stored ones, then the staged ones."""
        stored = (entry.memory for entry in self._stored_suggestions.values())
        return [*stored, *self._suggested.values()]

    def suggest(self, memory: Memory) -> None:
        """Stage a suggestion."""
        self._suggested[memory.id] = memory

    def promote(self, suggestion: Memory, memory: Memory) -> None:
        """Stage a memory in the place of a suggestion that said the same, citing both messages."""
        sources, origins = suggestion.sources + memory.sources, suggestion.origins + memory.origins
        memory = replace(
            memory, sources=first_and_latest(sources), origins=first_and_latest(origins)
        )
        self._suggested.pop(suggestion.id, None)
        if entry := self._stored_suggestions.pop(suggestion.id, None):
            self._settled.append((entry, memory))
        self.add(memory)

    def reject(self, suggestion: Memory) -> None:
        """Stage the end of a suggestion that the user does not want kept."""
        self._suggested.pop(suggestion.id, None)
        if entry := self._stored_suggestions.pop(suggestion.id, None):
            self._settled.append((entry, None))

    # Committing

    def consolidate(self) -> None:
        """Work out which memories the staged ones merge with or supersede."""
        if self.written:
            future = replace(self.seen, memories=dict(self.memories))
            method = Method(self.engine.services.reader_name)
            self._plan = make_plan(self.engine, future, method, Scope(), only=self.written)

    def apply(self, edit: Edit) -> None:
        """Make the staged changes, or raise `OutdatedError` if what they rest on has changed."""
        ledger = edit.ledger
        self._check_still_valid(ledger)
        for step in self._steps:
            _take_step(edit, step)
        for entry in self._restored:
            if entry in ledger.archive and entry.memory.id not in ledger.memories:
                edit.restore(entry, kept_apart_from=[])
        for memory_id in self._repeated.keys() & self.memories.keys():
            if ledger.memories[memory_id].content == self.memories[memory_id].content:
                edit.reaffirm(self.memories[memory_id])
        self._apply_suggestions(edit)
        if self._plan:
            self.tally.changes += apply_plan(self.mode, edit, self._plan).changes

    def _check_still_valid(self, ledger: Ledger) -> None:
        erased = set(ledger.spent_origins) - set(self.seen.spent_origins)
        new = [*(step.after for step in self._steps if step.after), *self._suggested.values()]
        # A chat model may have copied from any memory that it saw, but the offline extractor only
        # from the messages.
        for memory in new if erased else ():
            if not (self.is_offline and erased.isdisjoint(memory.origins)):
                raise OutdatedError
        touched = [*self._repeated, *(step.before.id for step in self._steps if step.before)]
        if any(ledger.memories.get(each) != self.seen.memories.get(each) for each in touched):
            raise OutdatedError
        if any(entry not in ledger.archive for entry, _ in self._settled):
            raise OutdatedError

    def _apply_suggestions(self, edit: Edit) -> None:
        for entry, memory in self._settled:
            if memory:
                edit.close_suggestion(entry)
            else:
                suggestions.reject(edit, entry)
        for memory in self._suggested.values():
            suggestions.suggest(edit, memory)
        if self._suggested:
            suggestions.drop_lapsed(self.mode, edit)
            waiting = (entry.memory for entry in suggestions.waiting(self.mode, edit.ledger))
            new = (memory for memory in waiting if memory.id in self._suggested)
            self.tally.suggested += [suggestions.as_suggestion(self.mode, each) for each in new]


def _take_step(edit: Edit, step: _Step) -> None:
    held = edit.ledger.memories.get(step.before.id) if step.before else None
    if held and step.after is None:
        edit.retire(held.id, step.ending, step.reason)
    elif held and step.after and said_long_before(step.after.said, held):
        edit.file_before(replace(step.after, id=held.id, key=held.key), held)
    elif held and step.after:
        edit.revise(held, step.after, reason=step.reason)
    elif step.after:
        edit.add(step.after)


def _is_inherited(key: str, value: Any) -> bool:
    if key in _NOT_INHERITED or key.startswith("_"):  # A leading underscore marks a framework's.
        return False
    text = json.dumps({key: value}, ensure_ascii=False)
    return not (_CREDENTIAL.search(text) or has_secret(text))
