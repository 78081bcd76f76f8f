"""The context for a prompt: a block of memories and a block of dated excerpts, within a budget."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from user_memory.core.filters import Filters, checked_limit, checked_within
from user_memory.core.ledger import Ledger, doubtful_updates, replacements_first
from user_memory.core.records import EXPERIENCE, Memory
from user_memory.core.text import (
    MEMORY_TAG,
    block,
    count_tokens,
    line_cost,
    quoted,
    room_in,
)
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.modes import Mode
from user_memory.results import ContextReport

DOUBT = " [possibly outdated]"
_FEWEST_TO_GROUP = 6  # Fewer lines than this need no headings.


class Context(NamedTuple):
    """The text for a prompt, the memories in it, and how many did not fit."""

    text: str
    shown: list[Memory]
    dropped: int

    def report(self) -> ContextReport:
        """Return it as the client hands it out."""
        ids, tokens = [memory.id for memory in self.shown], count_tokens(self.text)
        return ContextReport(context=self.text, tokens=tokens, ids=ids, dropped=self.dropped)


def build_context(
    engine: Engine,
    filters: Filters,
    within: str,
    query: str | None = None,
    max_tokens: int | None = None,
    leave_out: Collection[int] = (),
) -> Context:
    """Return the memories, the excerpts of the history, or both, that fit the budget.

    Half the budget is reserved for memories, which also get what the excerpts leave. `leave_out`
    has the numbers of messages that the prompt holds anyway.
    """
    max_tokens = checked_limit(max_tokens, "max_tokens")
    budget = engine.services.settings.max_context_length if max_tokens is None else max_tokens
    ledger, filters = engine.read(), replace(filters, for_context=True)
    wants_memories = checked_within(within) != "history"
    hits = None
    if wants_memories and query:
        hits = engine.finder.rank(query, ledger, _about_the_user(filters), 0, None)
    facts_within = partial(memory_block, engine.mode, ledger, _about_the_user(filters), hits)
    facts = facts_within(budget) if wants_memories else Context("", [], 0)
    if within == "memories":
        return facts

    from user_memory.recall.excerpts import history_block

    room = budget - min(line_cost(facts.text), budget // 2)
    excerpts = history_block(engine, ledger, filters, query, room, leave_out)
    if wants_memories and excerpts and line_cost(facts.text) + line_cost(excerpts) > budget:
        facts = facts_within(budget - line_cost(excerpts))
    return facts._replace(text="\n".join(filter(None, (facts.text, excerpts))))


def _about_the_user(filters: Filters) -> Filters:
    """Narrow the filters to facts, as opposed to notes of what an agent did."""
    passes = Filters(where=filters.where).test()
    return replace(
        filters, where=lambda memory: EXPERIENCE not in memory.metadata and passes(memory)
    )


def memory_block(
    mode: Mode,
    ledger: Ledger,
    filters: Filters,
    hits: list[tuple[Memory, float]] | None,
    max_tokens: int,
) -> Context:
    """Return the best of a search's hits or, with none, what matters most."""
    lines = _Lines(mode, {} if filters.as_of else doubtful_updates(ledger))
    room = room_in(MEMORY_TAG, max_tokens)
    if hits is None:
        return _overview(lines, ledger, filters, room)
    hits = sorted(hits, key=lambda hit: _precedence(hit[0]))
    ranked = [memory for memory, _ in replacements_first(hits, lines.outdated_by)]
    chosen = lines.fit(ranked, room)
    shown = [memory for memory in ranked if memory.id in chosen]
    return Context(block(MEMORY_TAG, list(chosen.values())), shown, len(ranked) - len(shown))


def _precedence(memory: Memory) -> tuple[bool, bool]:
    """Sort the fields of the profile first, and then the pinned memories."""
    return not memory.profile_field, not memory.pinned


class _Lines:
    """Turns memories into lines of a context, and chooses those that fit."""

    def __init__(self, mode: Mode, outdated_by: Mapping[str, Memory]) -> None:
        self.mode, self.outdated_by = mode, outdated_by
        self._shortest: dict[str, tuple[str, int]] = {}

    def fit(
        self, ranked: Sequence[Memory], room: int, headings: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Return, by id, the lines that fit in `room` tokens, taking `ranked` from its start.

        A memory with a summary goes in as that, and in full if room is left at the end. Room is
        also kept for the heading that `headings` gives each id.
        """
        chosen: dict[str, str] = {}
        left, opened = room, {""}
        for memory in ranked:
            line, cost = self._short(memory)
            heading = headings[memory.id] if headings else ""
            cost += 0 if heading in opened else line_cost(heading)
            if cost <= left:
                chosen[memory.id] = line
                opened.add(heading)
                left -= cost
            elif cost <= room:  # A line that could never fit does not shut out the rest.
                break
        for memory in ranked:
            if chosen.get(memory.id, "").startswith("- [summary]"):
                whole = self._line(memory, self.mode.titled_text(memory))
                more = line_cost(whole) - self._short(memory)[1]
                if more <= left:
                    chosen[memory.id] = whole
                    left -= more
        return chosen

    def _short(self, memory: Memory) -> tuple[str, int]:
        if memory.id not in self._shortest:
            summary = self.mode.summary(memory)
            text = f"[summary] {summary}" if summary else self.mode.titled_text(memory)
            line = self._line(memory, text)
            self._shortest[memory.id] = line, line_cost(line)
        return self._shortest[memory.id]

    def _line(self, memory: Memory, text: str) -> str:
        mark = DOUBT if memory.id in self.outdated_by else ""
        return f"- {quoted(self.mode.context_line(memory, text) + mark)}"


def _overview(lines: _Lines, ledger: Ledger, filters: Filters, room: int) -> Context:
    """Return the most needed memories, under headings and oldest first, and count the rest."""
    from user_memory.recall.priority import Section, by_priority

    newest_first = _latest_first(ledger, filters)
    most_needed = by_priority(lines.mode, newest_first, filters.today())
    placed = replacements_first(most_needed, lines.outdated_by)
    ranked = [memory for memory, _ in placed]
    titles = {section: f"{section.value}:" for section in Section}
    headings = {memory.id: titles[section] for memory, section in placed}
    chosen, grouped, counted = _choose(lines, ranked, headings, room)

    order = list(titles.values())
    kept = [(m, headings[m.id]) for m in reversed(newest_first) if m.id in chosen]
    kept.sort(key=lambda pair: order.index(pair[1]) if grouped else _precedence(pair[0]))
    text, shown, opened = [], [], set()
    for memory, heading in replacements_first(kept, lines.outdated_by):
        if memory.id not in chosen:
            continue
        if grouped and heading not in opened:
            opened.add(heading)
            text.append(heading)
        text.append(chosen[memory.id])
        shown.append(memory)
    dropped = len(ranked) - len(shown)
    if counted:
        text.append(_left_out(dropped))
    return Context(block(MEMORY_TAG, text), shown, dropped)


def _choose(
    lines: _Lines, ranked: list[Memory], headings: dict[str, str], room: int
) -> tuple[dict[str, str], bool, bool]:
    """Return the lines by id, whether headings fit too, and whether a count of the rest does.

    Headings and the count never take the place of a pinned memory, or of the only one.
    """
    chosen = lines.fit(ranked, room)
    needed = {memory.id for memory in ranked if memory.pinned} & chosen.keys()
    grouped = counted = False
    if len(chosen) >= _FEWEST_TO_GROUP and len({headings[each] for each in chosen}) > 1:
        fewer = lines.fit(ranked, room, headings)
        if needed <= fewer.keys():
            chosen, grouped = fewer, True
    if len(chosen) < len(ranked):
        room -= line_cost(_left_out(len(ranked)))
        fewer = lines.fit(ranked, room, headings if grouped else None)
        if fewer and needed <= fewer.keys():
            chosen, counted = fewer, True
    return chosen, grouped, counted


def _left_out(count: int) -> str:
    return f"({count} more left out)"


def _latest_first(ledger: Ledger, filters: Filters) -> list[Memory]:
    moment = time.time()
    held = filter(filters.test(), filters.candidates(ledger))
    current = [memory for memory in held if filters.as_of or not memory.expired(moment)]
    return sorted(current, key=lambda memory: instant(memory.said))[::-1]
