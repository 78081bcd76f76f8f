"""Recaps: what was asked, done and left open in a conversation, in the conversation's own words.

A recap is made from the messages whenever it is wanted. So it has their scope, travels with them in
a merge or an export, and is gone when they are erased.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

from user_memory import history
from user_memory.core.filters import Filters
from user_memory.core.records import Message, digest
from user_memory.core.scope import Scope
from user_memory.core.text import line_cost, quoted, sentences
from user_memory.core.times import day
from user_memory.engine import Engine
from user_memory.recall.conversations import (
    Conversation,
    ConversationIndex,
    is_request,
    listed,
    own_text,
    terms_in,
    work_of,
)
from user_memory.results import Recap

_REQUEST_CHARS, _REPLY_CHARS, _OPEN_CHARS = 200, 600, 200
_MOST_REQUESTS, _MOST_OPEN = 5, 3
_SAYS_SOMETHING_CHARS = 80
_SEARCHED_MESSAGES = 50
_LONGEST_TURN = 200  # messages
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_MARKUP = re.compile(r"^[ \t]*(?:#+ |> ?|[-*] |[-|: ]{3,}$|.*─{5}.*)|\*\*", re.MULTILINE)
_PULL_REQUEST = re.compile(r"https://[\w./-]{1,200}/(?:pull|merge_requests)/\d+")
_OPEN = re.compile(
    r"\?$|\b(?:still (?:open|to|needs?|fail\w*|missing|broken|pending)|not yet|to-?do\b|follow-?up"
    r"|next steps?|next:|left to|remains? (?:open|to)|remaining:|could ?n[o']t|haven't)",
    re.IGNORECASE,
)


def plain(text: str) -> str:
    """Return a message's prose, without its blocks of code and its Markdown."""
    return _MARKUP.sub("", _CODE_BLOCK.sub("", own_text(text))).strip()


def shortened(text: str, most_chars: int) -> str:
    """Return the text on one line, cut at a space if it is too long."""
    lines = [" ".join(line.split()) for line in text[: 2 * most_chars].splitlines() if line.strip()]
    ended = [line if line[-1] in ".:;,!?|。" else f"{line};" for line in lines[:-1]]
    line = " ".join((*ended, *lines[-1:]))
    if len(line) <= most_chars and len(text) <= 2 * most_chars:
        return line
    cut = line[:most_chars]
    return f"{cut.rpartition(' ')[0] if ' ' in cut[-30:] else cut}…"


def says_something(message: Message) -> bool:
    """Tell a reply that reports from one that is a nod, or announces the next call of a tool."""
    text = plain(message.content) if message.role == "assistant" else ""
    return len(text) >= _SAYS_SOMETHING_CHARS and not text.endswith(":")


def last_report(messages: Sequence[Message]) -> Message | None:
    """Return the last reply that says something, or else the longest, if there is any."""
    replies = [message for message in messages if message.role == "assistant"]
    longest = max(replies, key=lambda reply: len(reply.content), default=None)
    return next(filter(says_something, reversed(replies)), longest)


def with_answers(
    engine: Engine, hits: list[tuple[Message, float]], filters: Filters
) -> list[tuple[Message, float]]:
    """Put after each prompt to a coding agent, among a search's hits, the reply that settled it.

    That reply comes many messages later and shares few words with the prompt, so no ranking of
    single messages finds it.
    """
    found: dict[int, tuple[Message, float]] = {}
    for message, score in hits:
        found.setdefault(message.seq, (message, score))
        if message.role == "user" and message.project:
            later = islice(engine.store.messages(engine.user_id, message.seq), _LONGEST_TURN)
            own = (each for each in later if each.session_id == message.session_id)
            replies = takewhile(lambda each: each.role != "user", own)
            if answer := last_report(list(filter(filters.test(), replies))):
                for quotable in history.quotable(engine, [answer]):
                    found.setdefault(answer.seq, (quotable, score))
    return list(found.values())


def recaps(
    engine: Engine, scope: Scope, query: str | None, limit: int | None, branch: str | None
) -> list[Recap]:
    """Return the recaps of the scope's conversations. `UserMemory.recaps` has the arguments."""
    index = ConversationIndex(engine)
    index.update()
    chosen = latest_first(index, scope, branch)
    if query is not None:
        chosen = _matching(engine, index, scope, chosen, query)
    return list(islice(recaps_of(engine, index, chosen), limit))


def latest_first(index: ConversationIndex, scope: Scope, branch: str | None) -> list[Conversation]:
    """Return the scope's conversations: those on the branch, and then the others."""
    own = [c for c in index.conversations if scope.sees(c) and (c.project or not scope.project)]
    wanted = digest(branch) if branch else None
    return sorted(own, key=lambda each: (each.branch == wanted, each.ended, each.last_seq))[::-1]


def _matching(
    engine: Engine, index: ConversationIndex, scope: Scope, among: list[Conversation], query: str
) -> list[Conversation]:
    """Return those that a search of the history finds, after those that have the query's terms."""
    hits = history.find(engine, query, Filters(scope=scope), _SEARCHED_MESSAGES)
    scores = {digest(message.session_id): score for message, score in reversed(hits)}
    # The index has the files and the commits too, which a search of the messages' text misses.
    holders = [{index.turns[n].conversation for n in index.turns_with(t)} for t in terms_in(query)]
    for number in set.intersection(*holders) if holders else ():
        session = index.conversations[number].session
        scores[session] = 1 + scores.get(session, 0)
    return sorted((c for c in among if c.session in scores), key=lambda c: -scores[c.session])


def recaps_of(
    engine: Engine, index: ConversationIndex, conversations: Iterable[Conversation]
) -> Iterator[Recap]:
    """Yield the recap of each conversation that has something to quote."""
    summaries = {summary.session_id: summary for summary in engine.read().summaries}
    for conversation in conversations:
        if messages := index.messages(conversation):
            summary = summaries.get(messages[0].session_id)
            # Only a recap by a model covers a conversation to its very end.
            is_whole = summary and summary.last_seq == conversation.last_seq
            yield _recap(messages, summary.content if summary and is_whole else None)


def _recap(messages: list[Message], summary: str | None) -> Recap:
    prompts = [message for message in messages if message.role == "user"]
    requests = list(filter(is_request, prompts)) or prompts[:1]
    asked = _distinct(shortened(plain(each.content), _REQUEST_CHARS) for each in requests)
    works = [work_of(message) for message in messages]
    linked = _PULL_REQUEST.findall("\n".join(m.content for m in messages if m.role != "user"))
    report = last_report(messages)
    return Recap(
        session_id=messages[0].session_id,
        project=messages[0].project,
        agent=messages[0].agent,
        branch=next((str(work["branch"]) for work in reversed(works) if work.get("branch")), None),
        started_at=messages[0].timestamp,
        ended_at=messages[-1].timestamp,
        asked=asked[:1] + asked[1:][1 - _MOST_REQUESTS :],
        files=_distinct(name for work in works for name in listed(work, "files")),
        commits=_distinct(subject for work in works for subject in listed(work, "commits")),
        pull_requests=_distinct([*(u for w in works for u in listed(w, "pull_requests")), *linked]),
        summary=summary,
        last_reply=shortened(plain(report.content), _REPLY_CHARS) if report else "",
        still_open=_still_open(messages, report),
    )


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


def _still_open(messages: list[Message], report: Message | None) -> list[str]:
    """Return what the closing replies ask or put off, and a last request that got no reply."""
    last_prompt = max((m.seq for m in messages if m.role == "user"), default=0)
    closing = [m for m in messages if m.seq > last_prompt and (not report or m.seq >= report.seq)]
    said = [sentence for reply in closing for sentence in sentences(plain(reply.content))]
    found = []
    for sentence, following in zip(said, [*said[1:], ""], strict=False):
        if _OPEN.search(sentence):
            is_heading = sentence.endswith(":") or len(sentence.split()) < 3
            found.append(f"{sentence}\n{following}" if is_heading else sentence)
    if report and is_request(messages[-1]):
        found.append(f"Not answered: {plain(messages[-1].content)}")
    return _distinct(shortened(each, _OPEN_CHARS) for each in found)[-_MOST_OPEN:]


def recap_lines(recaps: Sequence[Recap], max_tokens: int) -> list[str]:
    """Return a line for a prompt for each recap that fits. The first gets half of the room."""
    lines = []
    for number, recap in enumerate(recaps):
        room = max_tokens if number == len(recaps) - 1 else max_tokens // 2
        attempts = (_line(recap, detail) for detail in (1, 0.8, 0.6, 0.45, 0.3, 0.2))
        if line := next((line for line in attempts if line_cost(line) <= room), None):
            lines.append(line)
            max_tokens -= line_cost(line)
    return lines


def _line(recap: Recap, detail: float) -> str:
    """Write a recap on one line. With less `detail`, each of its parts is cut shorter."""

    def some(texts: list[str], most: int, chars: int) -> str:
        count = max(1, round(most * detail))
        more = f" (and {len(texts) - count} more)" if len(texts) > count else ""
        return " | ".join(shortened(text, chars) for text in texts[:count]) + more

    chars = max(80, int(_REQUEST_CHARS * detail))
    outcome = shortened(recap.summary or recap.last_reply, int(_REPLY_CHARS * detail))
    parts = {
        "Asked": some(recap.asked[:1] + recap.asked[:0:-1], 3, chars),
        "Changed": some(sorted(recap.files, key=lambda name: name.startswith("/")), 6, chars),
        "Commits": some(recap.commits[::-1], 3, chars),
        "Pull requests": some(recap.pull_requests[::-1], 2, chars),
        "Summary" if recap.summary else "Last reply": outcome,
        "Open": some([text for text in recap.still_open if text not in outcome], 2, chars),
    }
    when = day(recap.ended_at) + (f" on {recap.branch}" if recap.branch else "")
    return quoted(f"- {when}. " + " ".join(f"[{k}] {text}" for k, text in parts.items() if text))
