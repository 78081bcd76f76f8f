"""An index of the history by conversation and turn, for recaps and for the past at a prompt.

A hook has no time to read a long history or to rank it with a model. The index tells it which few
messages to read. It is kept in the user's cache, and holds hashes of words, never the words.
"""

import math
import re
import sys
import time
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import orjson

from user_memory.core.records import Json, Message, digest
from user_memory.core.text import OWN_BLOCK
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.language.word_lists import ENGLISH_GRAMMAR

CACHE_NAME = "conversations"
WORK = "work"  # A key of a reply's metadata: its branch, files, commits and pull requests.

_FORMAT = f"1 {sys.byteorder}"
_INDEXED_CHARS = 6_000  # of one message
_ADDED_BY_HOST = re.compile(r"<(system[_-]\w+|ide_\w+)>.*?</\1>", re.DOTALL)
_ISSUE_ADDRESS = re.compile(r"https?://\S{1,200}/(?:issues|pull)/(\d+)\S*")
# Addresses, @mentions and folders are alike in all of a project's prompts, whatever their matter.
_PLACES = re.compile(r"""https?://\S+|@"[^"\n]{1,80}"|(?<![\w./~@-])[\w./~@-]*/""")
_DOCUMENT = re.compile(r"(?<![\w.-])[\w.-]+\.md\b")
_AGREES = re.compile(r"(?:yes|yep|yeah|ok|okay|sure)\b.{0,80}$", re.IGNORECASE | re.DOTALL)
_TOKEN = re.compile(r"#\d{2,6}\b|[A-Za-z_]\w{0,80}(?:[.-]\w{1,80}){0,8}")
# What only code is called: snake_case, camelCase, an error's code, an issue or a source file.
_NAME = re.compile(
    r"^#|[a-z\d]_[a-z]|[A-Z]_[A-Z]|[a-z]{2}[A-Z][a-z]|^[A-Z]{1,4}\d{3,5}$|^E[A-Z]{7}"
)
_SOURCE_FILE = re.compile(
    r".{2,}\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|cs|c|h|cpp|php|sh|sql|vue|s?css|tf|ya?ml)$"
)
# Words with which people steer any piece of work, and which so name no matter of their own.
_EVERYDAY = frozenset(
    """
    yes yep yeah yup ok okay no nope sure please pls thanks thank great good nice perfect fine cool
    right agree correct looks look lgtm sounds go ahead proceed continue try retry again now next
    first last done do stop wait undo revert let lets make run rerun check fix fixed add added use
    used update updated change changed changes commit commits committed push pushed pull merge
    merged rebase branch main master pr review create open close read see show tell think want need
    needed like just also still way thing things work works working code file files test tests issue
    issues error errors problem get got one new back sorry hi hello hey ll ve re don didn doesn isn
    remember remind earlier yesterday time ago week decide decided pick picked choose chose reason
    """.split()  # noqa: SIM905, as a list of so many words would fill a page
)


def own_text(text: str) -> str:
    """Return a message's text without our own blocks and without what a host put around it."""
    return _ADDED_BY_HOST.sub("", OWN_BLOCK.sub("", text)).strip() if "<" in text else text.strip()


def telling_words(text: str) -> list[str]:
    """Return the words that say what a text is about. "Yes" and "commit this" have none."""
    words = re.findall(r"\w{2,}", text.lower())
    return [word for word in words if word not in _EVERYDAY and word not in ENGLISH_GRAMMAR]


def _names_in(text: str) -> set[str]:
    """Return the names of code in a text, such as those of errors, tests and files."""
    names = set()
    for token in set(_TOKEN.findall(text)):
        if _SOURCE_FILE.match(token):
            names.add(token)
        else:
            names.update(filter(_NAME.search, re.split(r"[.-]", token)))
    return {f"`{name.lower()}`" for name in names}  # The quotes keep them apart from words.


def _without_places(text: str) -> str:
    return _DOCUMENT.sub(" ", _PLACES.sub(" ", _ISSUE_ADDRESS.sub(r"#\1", text)))


def stems_in(text: str) -> list[str]:
    """Return the stems of a text's telling words, in their order."""
    from user_memory.language.words import terms

    return terms(" ".join(telling_words(_without_places(text))))


def terms_in(text: str) -> set[str]:
    """Return what a text is found by: its names, and the stems of its telling words."""
    return _names_in(_without_places(text)).union(stems_in(text))


def work_of(message: Message) -> Json:
    """Return what the agent did before this reply, as the transcript's reader noted it."""
    work = message.metadata.get(WORK)
    return work if isinstance(work, dict) else {}


def listed(work: Json, kind: str) -> list[str]:
    """Return the "files", "commits" or "pull_requests" of a reply's work."""
    values = work.get(kind)
    return [str(value) for value in values] if isinstance(values, list) else []


@dataclass(slots=True)
class Conversation:
    """The part of a session that is in one scope. Its session and its branch are digests."""

    session: str
    project: str | None
    agent: str | None
    first_seq: int
    last_seq: int = 0
    last_turn: int = -1
    ended: float = 0
    branch: str = ""


class Turn(NamedTuple):
    """A request with all that follows until the next one. A mere "yes" begins no turn."""

    conversation: int
    first_seq: int
    last_seq: int


class ConversationIndex:
    """The conversations of one user's history, their turns, and the turns that have each term."""

    def __init__(self, engine: Engine) -> None:
        self._store, self._user_id = engine.store, engine.user_id
        self.conversations: list[Conversation] = []
        self.turns: list[Turn] = []
        self._last_seq = 0
        # Sorted numbers, each with a term's hash in its upper half and a turn in its lower half.
        self._postings = array("Q")
        with suppress(ValueError, TypeError, LookupError):
            self._load(self._store.cache(self._user_id).get(CACHE_NAME) or b"")

    def _load(self, blob: bytes) -> None:
        head, _, postings = blob.partition(b"\n")
        stamp, last_seq, conversations, turns = orjson.loads(head)
        if stamp == self._stamp(last_seq):
            self._postings, self.conversations, self.turns, self._last_seq = (
                array("Q", postings),
                [Conversation(**fields) for fields in conversations],
                [Turn(*fields) for fields in turns],
                last_seq,
            )

    def _stamp(self, last_seq: int) -> str:
        return f"{_FORMAT} {self._store.history_fingerprint(self._user_id, last_seq)}"

    def update(self, seconds: float = math.inf) -> bool:
        """Take in the new messages, and tell whether the time sufficed. Progress is saved."""
        end, deadline = self._store.last_seq(self._user_id), time.monotonic() + seconds
        if end <= self._last_seq:
            return True
        stamp_before = self._stamp(end)
        numbers = {(c.session, c.project, c.agent): n for n, c in enumerate(self.conversations)}
        postings, is_complete = set(self._postings), True
        for message in self._store.messages(self._user_id, self._last_seq):
            is_complete = time.monotonic() < deadline
            if message.seq > end or not is_complete:
                break
            self._last_seq = message.seq
            if message.visible and message.role in ("user", "assistant"):
                turn = self._place(message, numbers)
                postings.update(_hash(term) << 32 | turn for term in _terms_of(message))
        self._postings = array("Q", sorted(postings))
        turns = [tuple(turn) for turn in self.turns]
        head = [self._stamp(self._last_seq), self._last_seq, self.conversations, turns]
        if self._stamp(end) == stamp_before:  # Otherwise it may have words that were just erased.
            blob = orjson.dumps(head) + b"\n" + self._postings.tobytes()
            self._store.cache(self._user_id).put(CACHE_NAME, blob)
        return is_complete

    def _place(
        self, message: Message, numbers: dict[tuple[str, str | None, str | None], int]
    ) -> int:
        """Add a message to its conversation, and return the number of its turn."""
        key = (_session_digest(message.session_id), message.project, message.agent)
        if key not in numbers:
            numbers[key] = len(self.conversations)
            self.conversations.append(Conversation(*key, first_seq=message.seq))
        conversation = self.conversations[numbers[key]]
        conversation.last_seq = message.seq
        conversation.ended = max(conversation.ended, instant(message.timestamp))
        if branch := work_of(message).get("branch"):
            conversation.branch = digest(branch)
        if conversation.last_turn < 0 or is_request(message):
            conversation.last_turn = len(self.turns)
            self.turns.append(Turn(numbers[key], message.seq, message.seq))
        turn = conversation.last_turn
        self.turns[turn] = self.turns[turn]._replace(last_seq=message.seq)
        return turn

    def turns_with(self, term: str) -> list[int]:
        """Return the numbers of the turns that have the term. Only projects' turns are indexed."""
        lowest = _hash(term) << 32
        start, end = (bisect_left(self._postings, n) for n in (lowest, lowest + (1 << 32)))
        return [posting - lowest for posting in self._postings[start:end]]

    def messages(self, conversation: Conversation, turn: Turn | None = None) -> list[Message]:
        """Read a conversation or one of its turns, without what must not be quoted."""
        span = turn or conversation
        later = self._store.messages(self._user_id, span.first_seq - 1)
        key = (conversation.session, conversation.project, conversation.agent)
        return _quotable(
            [
                message
                for message in takewhile(lambda each: each.seq <= span.last_seq, later)
                if message.visible
                and message.role in ("user", "assistant")
                and (_session_digest(message.session_id), message.project, message.agent) == key
            ]
        )


def is_request(message: Message) -> bool:
    """Tell whether the user asks for something new, as opposed to saying "yes" or "go on"."""
    text = own_text(message.content)[:500] if message.role == "user" else ""
    return bool(telling_words(text)) and not _AGREES.match(text)


def _terms_of(message: Message) -> Iterable[str]:
    if not message.project:
        return ()
    work = work_of(message)
    text = own_text(message.content)[:_INDEXED_CHARS]
    return terms_in("\n".join((text, *listed(work, "files"), *listed(work, "commits"))))


@lru_cache(maxsize=64)
def _session_digest(session_id: str) -> str:
    return digest(session_id)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace"))


def _quotable(messages: list[Message]) -> list[Message]:
    replies = [message for message in messages if message.role == "assistant"]
    if replies and all(WORK in reply.metadata for reply in replies):
        return messages  # A transcript was cleaned when it was read, and a start has little time.

    from user_memory import history
    from user_memory.extraction.wishes import remembered_part
    from user_memory.language.secrets import redacted

    return [
        replace(m, content=redacted(remembered_part(m.content) if m.role == "user" else m.content))
        for m in history.on_the_record(messages)
    ]
