"""The word index of a history, with each message's time, speaker and traits.

A history can be too long to read at every start, so its index is kept in the store's cache as a few
segments. The latest messages form a short tail that is indexed afresh each time.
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
from user_memory.core.text import without_private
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
# This finds a quoted title or a capitalised word, but not a name that is greeted or thanked.
_NAME = re.compile(r'["“]| [A-Z][a-z](?<=[a-z]...)(?<!Hey...)(?<!Hi...)(?<!Thanks...)')
_DEED = re.compile(
    r"\b(?:I|[Ww]e)(?:['’]ve| have)? (?:just |also |even |\w+ly )?"
    r"(?:\w+ed|went|got|took|had|made|saw|bought|been|did|met|won|read)\b"
)


class Trait(IntEnum):
    """A yes-or-no property of a message. Its value is its bit in the result of `traits_of`."""

    BY_USER = 0
    BY_ASSISTANT = 1
    ASKS = 2
    ENDS_ASKING = 3
    ABOUT_SELF = 4
    ABOUT_LISTENER = 5
    TELLS_TIME = 6
    NAMES_SOMETHING = 7
    TELLS_A_DEED = 8


def searched_text(message: Message) -> str:
    """Return the part of a message that may be indexed, or sent to an embedding model."""
    return without_private(message.content) if message.role == "user" else message.content


def pieces_of(message: Message) -> list[str]:
    """Return the texts to embed for a message. The rest of a long one is found by its words."""
    text = searched_text(message)[: _PIECE * _MOST_PIECES].replace("\n", " ")
    return cut(text, _PIECE)[:_MOST_PIECES] or ["..."]


def vector_key(message: Message) -> int:
    """Return the vector key of a message's first piece. The other pieces count up from it."""
    return key_of(searched_text(message))


def traits_of(message: Message, used: Set[str]) -> int:
    """Return a message's traits as bits, given the set of words that it uses."""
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
    """Return the first and last day that a message speaks of, as ordinals, or two zeros."""
    if message.role == "assistant" and len(message.content) > _PIECE:
        return 0, 0  # The dates in a long reply are seldom the user's, and are slow to read.
    span = happens(searched_text(message)[:_PIECE], message.timestamp)
    return (span.first.toordinal(), span.last.toordinal()) if span else (0, 0)


_PREFIX = "words."
_FORMAT = 6  # Raise this when the terms, traits, days or pieces of a message change.

# A segment is built in memory, so these bound the memory that a build needs.
_MOST_MESSAGES = 20_000
_MOST_POSTINGS = 400_000
# The unsaved end of an index may hold this many messages and postings together.
_LONGEST_TAIL = 5_000

_ROW = np.dtype(
    [
        ("seq", "i8"),
        ("time", "f8"),
        ("day", "i4"),  # Days are ordinals, on the speaker's clock.
        ("tells from", "i4"),  # These two are the days that the message speaks of.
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


HistoryVersion = tuple[
    int, str
]  # A history's version is its last `seq`, and its fingerprint up to there.


def _name(after: int) -> str:
    return f"{_PREFIX}{_FORMAT}.{after}"


class Segment:
    """The index of the visible messages with `after < seq <= last`."""

    def __init__(self, arrays: Arrays, facts: Json) -> None:
        self.arrays, self.facts, self.name = arrays, facts, _name(facts["after"])
        self.vocabulary = Vocabulary(arrays["vocabulary"].tobytes())

    @property
    def size(self) -> int:
        return int(self.facts["last"] - self.facts["after"]) + len(self.arrays["rows"])

    def postings(self, term: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the rows that have a term, and how often each has it."""
        number = self.vocabulary.number(term)
        start, end = (0, 0) if number is None else self.arrays["starts"][number : number + 2]
        return self.arrays["rows"][start:end], self.arrays["counts"][start:end]


def _build_segment(messages: Iterator[Message], after: int, end: int) -> Segment:
    """Index messages from the iterator until it ends or the segment is full."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    speakers: dict[str, int] = defaultdict(count().__next__)
    terms, counts, sizes, rows = array("i"), array("i"), [], []
    last, full = end, False
    for message in messages:
        if message.visible:
            spoken = Counter(words.split(words.fold(searched_text(message))))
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
    """The segments joined into one index, in which each session's messages are adjacent."""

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
    """Delete the stored segments of a history's index, except those to `keep`."""
    kept = {segment.name for segment in keep}
    for name in cache.names():
        if name.startswith(_PREFIX) and name not in kept:
            cache.delete(name)


def updated_segments(
    store: MemoryStore, user_id: str, stamp: HistoryVersion, progress: Progress | None = None
) -> list[Segment]:
    """Return the segments that index the history at that version, building any that are missing."""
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
                absorbed = _pop_mergeable(segments, built)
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
        with suppress(StorageError):  # The store may be read-only.
            delete_index(
                cache, keep=() if overtaken else [s for s in segments if "stamp" in s.facts]
            )
    return segments


def _pop_mergeable(segments: list[Segment], last: Segment) -> Segment | None:
    """Remove the last segments that are better rebuilt with `last`, and return the earliest.

    Each segment that stays is full, or twice the size of all that follow, which keeps them few.
    """
    size, earliest = last.size, None
    while segments and not (last.facts["full"] or segments[-1].facts["full"]):
        if segments[-1].size > 2 * size:
            break
        earliest = segments.pop()
        size += earliest.size
    return earliest


def _stored_segments(store: MemoryStore, user_id: str, now: HistoryVersion) -> list[Segment]:
    """Load the stored segments, from the first message on, as far as they match the history."""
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
