"""The block of dated excerpts from a user's conversations, for a prompt."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain

from user_memory import history
from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger
from user_memory.core.records import Message, Summary
from user_memory.core.scope import Scope
from user_memory.core.text import HISTORY_TAG, OWN_BLOCK, block, line_cost, quoted, room_in
from user_memory.core.times import day, instant
from user_memory.engine import Engine

_MOST_HITS = 20
_EXCERPT_CHARS = 1200
_PAGE = 200

Line = tuple[tuple[float, int], str]  # the order in which to print it, and its text


def history_block(
    engine: Engine,
    ledger: Ledger,
    filters: Filters,
    query: str | None,
    max_tokens: int,
    leave_out: Collection[int] = (),
) -> str:
    """Return a query's best hits with their neighbours or, with no query, the latest messages."""
    room = room_in(HISTORY_TAG, max_tokens)
    if query:
        hits = [message for message, _ in history.find(engine, query, filters, _MOST_HITS)]
        # Every hit comes before any neighbour but the best hit's own.
        nearby = [history.neighbours(engine, hit, filters) for hit in hits]
        wanted = chain(hits[:1], *nearby[:1], hits[1:], *nearby[1:])
        lines = _fit((_line(m, query) for m in wanted if m.seq not in leave_out), room, gaps=True)
    else:
        summaries = [] if filters.as_of or filters.where else ledger.summaries
        lines = _fit(_latest(engine, summaries, filters), room, gaps=False)
    return block(HISTORY_TAG, [text for _, text in sorted(lines.items())])


def _fit(lines: Iterable[Line], room: int, *, gaps: bool) -> dict[tuple[float, int], str]:
    """Take the lines that fit. Without `gaps`, stop at the first that does not."""
    chosen = {}
    for place, text in lines:
        if place in chosen:
            continue
        if (cost := line_cost(text)) <= room:
            chosen[place] = text
            room -= cost
        elif not gaps:
            break
    return chosen


def _line(message: Message, query: str = "") -> Line:
    """Quote a message. Of a long one, take the part around the longest word of the query."""
    text = OWN_BLOCK.sub("", message.content)
    if len(text) > _EXCERPT_CHARS:
        lower = text.lower()
        words = sorted(query.lower().split()[:50], key=len, reverse=True)
        found_at = next((lower.find(word) for word in words if word in lower), 0)
        start = max(0, found_at - _EXCERPT_CHARS // 3)
        text = f"{'…' if start else ''}{text[start : start + _EXCERPT_CHARS]}…"
    said = f"- {day(message.timestamp)} {message.name or message.role}: {text}"
    return (instant(message.timestamp), message.seq), quoted(said)


def _latest(engine: Engine, summaries: list[Summary], filters: Filters) -> Iterator[Line]:
    """Yield messages newest first, with a summary in the place of those that it covers."""
    store, user_id, scope = engine.store, engine.user_id, filters.scope or Scope()
    by_session = {summary.session_id: summary for summary in summaries}

    @cache
    def summary_of(session_id: str) -> Summary | None:
        """A summary has no scope of its own, so it applies only if all that it covers does."""
        summary = by_session.get(session_id)
        if summary is None:
            return None
        session = store.messages_with(user_id, "session_id", session_id)
        covered = (message for message in session if message.seq <= summary.last_seq)
        return summary if all(map(scope.applies, covered)) else None

    passes, summarised = filters.test(), set()
    for end in range(store.last_seq(user_id), 0, -_PAGE):
        page = store.messages_at(user_id, range(end, max(0, end - _PAGE), -1))
        for message in history.quotable(engine, list(filter(passes, page))):
            summary = summary_of(message.session_id)
            if not summary or message.seq > summary.last_seq:
                yield _line(message)
            elif summary.id not in summarised:
                summarised.add(summary.id)
                text = f"- {day(message.timestamp)} summary of earlier turns: {summary.content}"
                yield _line(message)[0], quoted(text)
