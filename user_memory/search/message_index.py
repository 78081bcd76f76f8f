"""What the index records about a message besides its terms.

The word index of a history: stored segments, and a short tail that is read each time.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from user_memory.core.errors import StorageError
from user_memory.core.records import Json, Message, Progress
from user_memory.core.times import date_of, instant
from user_memory.language import words
from user_memory.language.dates import happens
from user_memory.language.word_lists import TIME_WORDS
from user_memory.language.words import Floats, cut, key_of
from user_memory.search.blobs import Arrays, pack, unpack
from user_memory.search.query import Vocabulary
from user_memory.storage.base import Cache, MemoryStore

_PIECE = 600
_MOST_PIECES = 4
# A title or a capitalised word, but not one that greets or thanks the listener.
_NAME = re.compile(r'["“]| [A-Z][a-z](?<=[a-z]...)(?<!Hey...)(?<!Hi...)(?<!Thanks...)')
_DEED = re.compile(
    r"\b(?:I|[Ww]e)(?:['’]ve| have)? (?:just |also |even |\w+ly )?"
    r"(?:\w+ed|went|got|took|had|made|saw|bought|been|did|met|won|read)\b"
)


class Trait(IntEnum):
    """A bit's place in the number that `traits_of` gives."""

    BY_USER = 0
    BY_ASSISTANT = 1
    ASKS = 2
    ENDS_ASKING = 3
    ABOUT_SELF = 4
    ABOUT_LISTENER = 5
    TELLS_TIME = 6
    NAMES_SOMETHING = 7
    TELLS_A_DEED = 8


def pieces_of(message: Message) -> list[str]:
    """What is embedded. The rest of a long message is found by its words."""
    text = message.content[: _PIECE * _MOST_PIECES].replace("\n", " ")
    return cut(text, _PIECE)[:_MOST_PIECES] or ["..."]


def vector_key(message: Message) -> int:
    """The key of the first piece; the others count up from it."""
    return key_of(message.content)


def traits_of(message: Message, used: Set[str]) -> int:
    """Its traits as bits. `used` has its words."""
    start = message.content[:_PIECE]
    holds = {
        Trait.BY_USER: message.role == "user",
        Trait.BY_ASSISTANT: message.role == "assistant",
        Trait.ASKS: "?" in start or "？" in start,
        Trait.ENDS_ASKING: message.content.rstrip().endswith(("?", "？")),
        Trait.ABOUT_SELF: not used.isdisjoint(("i", "my", "me", "we", "our")),
        Trait.ABOUT_LISTENER: not used.isdisjoint(("you", "your")),
        Trait.TELLS_TIME: not used.isdisjoint(TIME_WORDS),
        Trait.NAMES_SOMETHING: bool(_NAME.search(start)),
        Trait.TELLS_A_DEED: bool(_DEED.search(start)),
    }
    return sum(true << trait for trait, true in holds.items())


def days_told(message: Message) -> tuple[int, int]:
    """The first and the last day that it speaks of, as ordinals; zeros if it names no time."""
    if message.role == "assistant" and len(message.content) > _PIECE:
        return 0, 0  # an essay's dates are seldom the user's, and slow to read
    span = happens(message.content[:_PIECE], message.timestamp)
    return (span.first.toordinal(), span.last.toordinal()) if span else (0, 0)


_PREFIX = "words."
_FORMAT = 5  # raise it when terms, traits or pieces change

# A segment is built in memory, so these bound the memory that a build needs.
_MOST_MESSAGES = 20_000
_MOST_POSTINGS = 400_000
_LONGEST_TAIL = 5_000  # messages and postings together

_ROW = np.dtype(
    [
        ("seq", "i8"),
        ("time", "f8"),
        ("day", "i4"),  # as an ordinal, on the speaker's clock
        ("tells from", "i4"),  # the days that it speaks of
        ("tells until", "i4"),
        ("session", "i8"),
        ("speaker", "u2"),
        ("length", "f4"),
        ("traits", "u2"),
        ("key", "i8"),
        ("pieces", "u1"),
    ]
)
COLUMNS: tuple[str, ...] = _ROW.names or ()


Stamp = tuple[int, str]  # the last `seq`, and the history's fingerprint up to it


def _name(after: int) -> str:
    return f"{_PREFIX}{_FORMAT}.{after}"


class Segment:
    """The visible messages with `after < seq <= last`, and the postings of their terms."""

    def __init__(self, arrays: Arrays, facts: Json) -> None:
        self.arrays, self.facts, self.name = arrays, facts, _name(facts["after"])
        self.vocabulary = Vocabulary(arrays["vocabulary"].tobytes())

    @property
    def size(self) -> int:
        return int(self.facts["last"] - self.facts["after"]) + len(self.arrays["rows"])

    def postings(self, term: str) -> tuple[NDArray[Any], NDArray[Any]]:
        number = self.vocabulary.number(term)
        start, end = (0, 0) if number is None else self.arrays["starts"][number : number + 2]
        return self.arrays["rows"][start:end], self.arrays["counts"][start:end]


def _build_segment(messages: Iterator[Message], after: int, end: int) -> Segment:
    """Take messages until the segment is full."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    speakers: dict[str, int] = defaultdict(count().__next__)
    terms, counts, sizes, rows = array("i"), array("i"), [], []
    last, full = end, False
    for message in messages:
        if message.visible:
            spoken = Counter(words.split(words.fold(message.content)))
            found: dict[str, int] = {}
            for word, times in spoken.items():
                for term in words.terms_of_word(word):
                    found[term] = found.get(term, 0) + times
            terms.extend(map(numbers.__getitem__, found))
            counts.extend(found.values())
            sizes.append(len(found))
            rows.append(
                (
                    message.seq,
                    instant(message.timestamp),
                    date_of(message.timestamp).toordinal(),
                    *days_told(message),
                    key_of(message.session_id),
                    speakers[message.name or ""],
                    sum(found.values()),
                    traits_of(message, spoken.keys()),
                    vector_key(message),
                    len(pieces_of(message)),
                )
            )
        if len(rows) >= _MOST_MESSAGES or len(terms) >= _MOST_POSTINGS:
            last, full = message.seq, True
            break
    vocabulary = sorted(numbers)
    ranks = np.argsort(np.array([numbers[term] for term in vocabulary], np.int32))
    ranked = ranks[np.frombuffer(terms, np.int32)]
    order, table = np.argsort(ranked, kind="stable"), np.array(rows, _ROW)
    arrays: Arrays = {name: table[name] for name in COLUMNS} | {
        "vocabulary": np.frombuffer(Vocabulary.of(vocabulary).lines, np.uint8),
        "starts": np.searchsorted(ranked[order], np.arange(len(vocabulary) + 1)).astype(np.int32),
        "rows": np.repeat(np.arange(len(rows), dtype=np.uint16), sizes)[order],
        "counts": np.frombuffer(counts, np.int32).clip(max=255).astype(np.uint8)[order],
    }
    facts = {"after": after, "last": last, "full": full, "speakers": list(speakers)}
    return Segment(arrays, facts)


class MessageIndex:
    """Every visible message, a session's messages side by side in the order they were said."""

    def __init__(self, segments: list[Segment]) -> None:
        self._segments = segments
        self.vocabularies = [segment.vocabulary for segment in segments]
        self.speakers = sorted({name for s in segments for name in s.facts["speakers"]})
        numbers = {name: number for number, name in enumerate(self.speakers)}
        columns = {name: np.concatenate([s.arrays[name] for s in segments]) for name in COLUMNS}
        columns["speaker"] = np.concatenate(
            [
                np.array([numbers[name] for name in s.facts["speakers"]], int)[s.arrays["speaker"]]
                for s in segments
            ]
        )
        order = np.argsort(columns["session"], kind="stable")
        self.columns = {name: column[order] for name, column in columns.items()}
        self.lengths: Floats = self.columns["length"]
        ends = np.cumsum([len(s.arrays["seq"]) for s in segments])
        self._places = np.split(np.argsort(order), ends[:-1])

    @cached_property
    def session_starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.columns["session"], prepend=-1))

    def counts(self, term: str) -> Floats:
        found = np.zeros_like(self.lengths)
        for segment, places in zip(self._segments, self._places, strict=True):
            rows, counts = segment.postings(term)
            found[places[rows]] = counts
        return found


def delete_index(cache: Cache, keep: Sequence[Segment] = ()) -> None:
    kept = {segment.name for segment in keep}
    for name in cache.names():
        if name.startswith(_PREFIX) and name not in kept:
            cache.delete(name)


def updated_segments(
    store: MemoryStore, user_id: str, stamp: Stamp, progress: Progress | None = None
) -> list[Segment]:
    """The index of the history as it was at `stamp`, brought up to date if it is far behind."""
    cache, (end, fingerprint) = store.cache(user_id), stamp
    segments, written = _stored_segments(store, user_id, stamp), False

    def build(after: int) -> Iterator[Segment]:
        messages = takewhile(lambda message: message.seq <= end, store.messages(user_id, after))
        while after < end:
            yield (segment := _build_segment(messages, after, end))
            after = segment.facts["last"]

    try:
        for built in build(segments[-1].facts["last"] if segments else 0):
            if built.size <= _LONGEST_TAIL and not built.facts["full"]:
                segments.append(built)
            else:
                absorbed = _absorb(segments, built)
                for new in build(absorbed.facts["after"]) if absorbed else [built]:
                    parent = segments[-1].facts["stamp"] if segments else None
                    new.facts |= {"stamp": list(stamp), "parent": parent}
                    cache.put(new.name, pack(new.arrays, new.facts))
                    segments.append(new)
                    written = True
            if progress:
                progress(built.facts["last"], end)
    finally:
        # An erase that ran meanwhile may have missed what we wrote.
        overtaken = written and store.history_fingerprint(user_id, end) != fingerprint
        with suppress(StorageError):  # a read-only store
            delete_index(
                cache, keep=() if overtaken else [s for s in segments if "stamp" in s.facts]
            )
    return segments


def _absorb(segments: list[Segment], last: Segment) -> Segment | None:
    """Take away the segments that are better rebuilt with `last`, and give the earliest.

    Each that stays is full or twice the size of all that follows, which keeps them few.
    """
    size, earliest = last.size, None
    while segments and not (last.facts["full"] or segments[-1].facts["full"]):
        if segments[-1].size > 2 * size:
            break
        earliest = segments.pop()
        size += earliest.size
    return earliest


def _stored_segments(store: MemoryStore, user_id: str, now: Stamp) -> list[Segment]:
    """The run of segments from the first message on that still match the history."""
    cache, segments = store.cache(user_id), []
    after, parent = 0, None
    while (content := unpack(cache.get(_name(after)))) and content[1]["parent"] == parent:
        segments.append(Segment(*content))
        after, parent = content[1]["last"], content[1]["stamp"]
    # A fingerprint may read the whole history. One that holds vouches for the parents too.
    fingerprints = dict([now])
    while segments:
        seq, fingerprint = segments[-1].facts["stamp"]
        if seq not in fingerprints and seq < now[0]:
            fingerprints[seq] = store.history_fingerprint(user_id, seq)
        if fingerprints.get(seq) == fingerprint:
            break
        segments.pop()
    return segments
