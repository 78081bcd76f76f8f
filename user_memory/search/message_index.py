"""The word index of a history: stored segments, and a short tail that is read each time."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain, count, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from user_memory.records import Json, Message
from user_memory.search import words
from user_memory.search.blobs import Arrays, pack, unpack
from user_memory.search.message_traits import pieces_of, traits_of, vector_key
from user_memory.search.pieces import key_of
from user_memory.search.progress import Progress
from user_memory.search.words import Floats
from user_memory.storage.base import MemoryStore

_PREFIX = "words."
_FORMAT = 1  # raise it when terms, traits or pieces change

# A segment is built in memory, so these bound the memory that a build needs.
_MOST_MESSAGES = 20_000
_MOST_POSTINGS = 400_000
_LONGEST_TAIL = 5_000  # messages and postings together

_ROW = np.dtype(
    [
        ("seq", "i8"),
        ("time", "f8"),
        ("day", "i4"),  # as an ordinal, on the speaker's clock
        ("session", "i8"),
        ("speaker", "u2"),
        ("length", "f4"),
        ("traits", "u2"),
        ("key", "i8"),
        ("pieces", "u1"),
    ]
)
COLUMNS: tuple[str, ...] = _ROW.names or ()


class _Segment:
    """The visible messages with `after < seq <= last`, and the postings of their terms."""

    def __init__(self, arrays: Arrays, facts: Json) -> None:
        self.arrays, self.facts = arrays, facts
        self._vocabulary = arrays["vocabulary"].tobytes()  # sorted, each between line feeds

    @property
    def size(self) -> int:
        return int(self.facts["last"] - self.facts["after"]) + len(self.arrays["rows"])

    def postings(self, term: str) -> tuple[NDArray[Any], NDArray[Any]]:
        at = self._vocabulary.find(f"\n{term}\n".encode())
        number = self._vocabulary.count(b"\n", 0, max(at, 0))
        start, end = self.arrays["starts"][number : number + 2] if at >= 0 else (0, 0)
        return self.arrays["rows"][start:end], self.arrays["counts"][start:end]

    def starting_with(self, prefix: str) -> list[str]:
        vocabulary, start = self._vocabulary, f"\n{prefix}".encode()
        if (first := vocabulary.find(start)) < 0:
            return []
        return (
            vocabulary[first : vocabulary.find(b"\n", vocabulary.rfind(start) + 1)].decode().split()
        )


def _build_segment(messages: Iterator[Message], after: int, end: int) -> _Segment:
    """Take messages until the segment is full."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    speakers: dict[str, int] = defaultdict(count().__next__)
    terms, counts, sizes, rows = array("i"), array("i"), [], []
    last, full = end, False
    for message in messages:
        if message.visible:
            spoken = words.split(words.fold(message.content))
            found = Counter(chain.from_iterable(map(words.terms_of_word, spoken)))
            terms.extend(map(numbers.__getitem__, found))
            counts.extend(found.values())
            sizes.append(len(found))
            moment = datetime.fromisoformat(message.timestamp)
            rows.append(
                (
                    message.seq,
                    moment.timestamp(),
                    moment.toordinal(),
                    key_of(message.session_id),
                    speakers[message.name or message.role],
                    found.total(),
                    traits_of(message, spoken),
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
        "vocabulary": np.frombuffer("\n".join(["", *vocabulary, ""]).encode(), np.uint8),
        "starts": np.searchsorted(ranked[order], np.arange(len(vocabulary) + 1)).astype(np.int32),
        "rows": np.repeat(np.arange(len(rows), dtype=np.uint16), sizes)[order],
        "counts": np.frombuffer(counts, np.int32).clip(max=255).astype(np.uint8)[order],
    }
    facts = {"after": after, "last": last, "full": full, "speakers": list(speakers)}
    return _Segment(arrays, facts)


class MessageIndex:
    """Every visible message, a session's messages side by side in the order they were said."""

    def __init__(self, segments: list[_Segment]) -> None:
        self._segments = segments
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

    def starting_with(self, prefix: str) -> list[str]:
        return list({term for s in self._segments for term in s.starting_with(prefix)})


def delete_index(store: MemoryStore, user_id: str) -> None:
    cache = store.cache(user_id)
    for name in cache.names():
        if name.startswith(_PREFIX):
            cache.delete(name)


def _name(after: int) -> str:
    return f"{_PREFIX}{_FORMAT}.{after}"


def _stored_segments(store: MemoryStore, user_id: str, end: int) -> list[_Segment]:
    """The run of segments from the first message on that still match the history."""
    cache, segments, after = store.cache(user_id), [], 0
    fingerprints: dict[int, str] = {}
    while content := unpack(cache.get(_name(after))):
        seq, fingerprint = content[1]["stamp"]
        if seq not in fingerprints and seq <= end:
            fingerprints[seq] = store.history_fingerprint(user_id, seq)
        if fingerprints.get(seq) != fingerprint:
            break
        segments.append(_Segment(*content))
        after = content[1]["last"]
    wanted = {_name(segment.facts["after"]) for segment in segments}
    for name in cache.names():
        if name.startswith(_PREFIX) and name not in wanted:
            cache.delete(name)
    return segments


def open_index(
    store: MemoryStore, user_id: str, end: int, fingerprint: str, progress: Progress | None = None
) -> MessageIndex:
    """The index of the messages up to `end`, which had `fingerprint` before this call."""
    cache, segments = store.cache(user_id), _stored_segments(store, user_id, end)

    def from_(after: int) -> Iterator[_Segment]:
        messages = takewhile(lambda message: message.seq <= end, store.messages(user_id, after))
        while after < end:
            yield (segment := _build_segment(messages, after, end))
            after = segment.facts["last"]

    for segment in from_(segments[-1].facts["last"] if segments else 0):
        if segment.facts["full"] or segment.size > _LONGEST_TAIL:
            fresh = [segment]
            # Absorb smaller segments before it, so that their number stays logarithmic.
            size, after = segment.size, segment.facts["after"]
            while not fresh[0].facts["full"] and segments and segments[-1].size <= 2 * size:
                if segments[-1].facts["full"]:
                    break
                absorbed = segments.pop()
                cache.delete(_name(after))
                size, after = size + absorbed.size, absorbed.facts["after"]
            if after != segment.facts["after"]:
                fresh = list(from_(after))
            for new in fresh:
                name = _name(new.facts["after"])
                cache.put(name, pack(new.arrays, new.facts | {"stamp": [end, fingerprint]}))
                if store.history_fingerprint(user_id, end) != fingerprint:
                    cache.delete(name)  # an erase ran meanwhile, and may have missed this blob
            segments += fresh
        else:
            segments.append(segment)
        if progress:
            progress(segment.facts["last"], end)
    return MessageIndex(segments)
