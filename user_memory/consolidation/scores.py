"""Finds the pairs of notes that are close in meaning, and caches the reader's scores for them."""

import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from user_memory.consolidation.claims import CACHE_PREFIX, Claim
from user_memory.core.records import Progress
from user_memory.language.word_lists import ENGLISH_GRAMMAR
from user_memory.language.words import Floats, key_of, sentences
from user_memory.search.blobs import Arrays, pack, unpack
from user_memory.storage.base import Cache

if TYPE_CHECKING:
    from user_memory.models.reader import Reader

# A passage is read beside this many of its nearest, if their cosine is high enough.
NEAREST = 3
LEAST_COSINE = 0.25
# A note within these limits is read whole, since its second sentence often leans on its first.
_WHOLE_SENTENCES = 2
_LONGEST_PASSAGE = 240
# The rest of a longer note is not read, and so the note is never retired.
MOST_PASSAGES = 24
_BLOCK = 128  # This many passages are compared with all the others in one matrix product.
_WORD_DIMENSIONS = 384
# The value in a note is a name, or a phrase such as "a bus driver" that only a time may follow.
_VALUE = re.compile(
    r" (?:an?(?: [\w-]+){1,3}?(?=[.!]?$| (?:now|nowadays|these days|as of|since|instead)\b)"
    r"|(?!I\b)[A-ZÀ-Þ][\w&'’-]*(?: \d[\w-]*)?)"
)
_LONGEST_FRAME = 10  # This counts words, which cannot be done in a script without spaces.
_UNSPACED = re.compile(r"[\u2e80-\ud7ff]")
_BATCH = 96  # This many pairs are given to the reader at once.
_SAVE_SECONDS = 3
# A pair whose probabilities are below both of these is taken to hold together.
FAINT_CHANGE = 0.03
FAINT_SAME = 0.2
USUAL_CLOSENESS = 0.5  # The usual cosine of an update and its fact. It is assumed if unknown.

# Returns a unit vector for each text, or None while the search model is missing.
Embed = Callable[[list[str]], Floats | None]
TextPair = tuple[str, str]


def passages(text: str) -> tuple[str, ...]:
    """Split a note into the texts that the reader is given: all of it if short, else sentences."""
    opening = text[: MOST_PASSAGES * _LONGEST_PASSAGE]
    parts = sentences(opening, _LONGEST_PASSAGE)
    if len(parts) <= _WHOLE_SENTENCES and len(text) <= _LONGEST_PASSAGE:
        return (text,)
    return tuple(parts[:MOST_PASSAGES])


def is_read_to_the_end(text: str) -> bool:
    """Return whether the note is short enough for its passages to cover all of it."""
    return len(passages(text)) < MOST_PASSAGES and len(text) <= MOST_PASSAGES * _LONGEST_PASSAGE


def frame(text: str) -> str:
    """Return a short note without its value, such as "I work at" for "I work at Kestrel Labs".

    Two values of one attribute can be far apart in meaning, while their frames are close. A note
    that is longer or names no value has no frame, and gives an empty string.
    """
    rest = _VALUE.sub("", text)
    is_short = len(rest.split()) <= _LONGEST_FRAME and not _UNSPACED.search(rest)
    return rest if is_short and rest != text else ""


def word_vectors(texts: Sequence[str], dimensions: int = _WORD_DIMENSIONS) -> Floats:
    """Return unit vectors that are close when texts share words, for use without a search model."""
    vectors = np.zeros((len(texts), dimensions), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+", text.casefold()):
            if word not in ENGLISH_GRAMMAR:
                vector[zlib.crc32(word[:4].encode(errors="replace")) % dimensions] = 1
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1), np.float32)


def filled_in(vectors: Floats | None, texts: Sequence[str]) -> Floats:
    """Return the vectors, with word vectors in place of those that are missing or all zeros."""
    if vectors is None:
        return word_vectors(texts)
    blank = np.flatnonzero(~vectors.any(axis=1))
    filled = vectors.copy()
    filled[blank] = word_vectors([texts[place] for place in blank.tolist()], vectors.shape[1])
    return filled


class Neighbours:
    """Finds the nearest passages among the notes of one scope, which are in the order said."""

    def __init__(
        self,
        keys: Sequence[int],
        notes: Sequence[int],
        vectors: Floats,
        frames: Floats | None = None,
    ) -> None:
        """Take, for each passage, the digest of its text, its note's number and its unit vector.

        `frames` has the unit vector of each passage's frame, or zeros if it has none.
        """
        self._keys, self._notes, self._vectors = np.array(keys), np.array(notes), vectors
        self._frames = np.zeros((len(keys), 1), np.float32) if frames is None else frames
        self._has_frame = np.count_nonzero(self._frames, axis=1) > 0
        # Record the next note that repeats each passage, so that only its latest copy is paired.
        self._repeated_in = np.full(len(keys), np.iinfo(np.int64).max)
        latest: dict[int, int] = {}
        for place, key in enumerate(keys):
            if key in latest:
                self._repeated_in[latest[key]] = notes[place]
            latest[key] = place

    def pairs(self, new: Sequence[int]) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Yield the index of each new passage, with the (older, newer) index pairs to be read.

        A passage is paired with its nearest earlier passages. It is also paired with its nearest
        later ones that are not new, because it was not there when those were read.
        """
        settled = np.ones(len(self._keys), bool)
        settled[list(new)] = False
        for start in range(0, len(new), _BLOCK):
            block = list(new[start : start + _BLOCK])
            by_meaning = self._vectors[block] @ self._vectors.T
            by_frame = self._frames[block] @ self._frames.T
            for place, *cosines in zip(block, by_meaning, by_frame, strict=True):
                note, differs = self._notes[place], self._keys != self._keys[place]
                earlier = differs & (self._notes < note) & (self._repeated_in >= note)
                later = differs & (self._notes > note) & settled
                pairs = [(other, place) for other in self._partners(place, earlier, *cosines)]
                pairs += [(place, other) for other in self._partners(place, later, *cosines)]
                yield place, pairs

    def _partners(
        self, place: int, allowed: NDArray[np.bool_], by_meaning: Floats, by_frame: Floats
    ) -> list[int]:
        """Return the passages nearest in meaning, and the nearest when frames count as well."""
        partners = _nearest(by_meaning, allowed & (by_meaning >= LEAST_COSINE), NEAREST)
        if self._has_frame[place]:
            partners += _nearest(by_meaning + by_frame, allowed & self._has_frame, 1)
        return list(dict.fromkeys(partners))


def _nearest(cosines: Floats, allowed: NDArray[np.bool_], count: int) -> list[int]:
    places = np.flatnonzero(allowed)[::-1]  # Of equally close passages, the latest wins.
    order = np.argsort(-cosines[places], kind="stable")
    return [int(place) for place in places[order[:count]]]


class Scores(NamedTuple):
    """The reader's probabilities for an older and a newer text."""

    ends: float = 0.0
    partly: float = 0.0
    same: float = 0.0
    # The probabilities that one text implies the other are asked only if `same` is plausible.
    newer_says_all: float = 0.0
    older_says_all: float = 0.0
    closeness: float = USUAL_CLOSENESS  # This is the cosine of the two texts' vectors.

    @property
    def plausible(self) -> bool:
        """Whether the pair may be more than two facts that hold together."""
        return self.ends + self.partly >= FAINT_CHANGE or self.same >= FAINT_SAME


_UNREAD = Scores(-1.0)  # This marks a pair in a language that the reader does not know.


class Note(Protocol):
    """A note that is cut into passages, each with the key of its text."""

    claim: Claim
    passages: tuple[str, ...]
    passage_keys: list[int]


class ScoreCache:
    """Asks the reader about pairs of one user's notes, and saves the scores for later runs.

    It stores digests and numbers, never text. The reader is loaded only when a score is missing.
    """

    def __init__(
        self, cache: Cache, reader_name: str | None, open_reader: Callable[[], "Reader | None"]
    ) -> None:
        self._cache, self._open_reader = cache, open_reader
        self._blob = f"{CACHE_PREFIX}{reader_name}"
        self._scores: dict[tuple[int, int], Scores] = {}
        self._links: defaultdict[int, set[int]] = defaultdict(set)
        self._vectors: dict[int, Floats] = {}
        self._searched: set[int] = set()
        self._changed, self._saved_at = False, time.monotonic()
        self.lacked_reader = False
        saved = unpack(cache.get(self._blob)) if reader_name else None
        if saved:
            arrays, _ = saved
            self._searched.update(arrays["searched"].tolist())
            pairs, table = arrays["pairs"].tolist(), arrays["scores"].tolist()
            for (older, newer), scores in zip(pairs, table, strict=True):
                self._keep(older, newer, Scores(*scores))

    @cached_property
    def _reader(self) -> "Reader | None":
        reader = self._open_reader()
        self.lacked_reader = reader is None
        return reader

    def can_read(self, text: str) -> bool:
        """Return whether there is a reader, and the text is in a language that it knows."""
        return self._reader is not None and self._reader.reads(text)

    def linked(self, newer: int) -> list[int]:
        """Return the digests of the passages that the one with this digest may end or restate."""
        return sorted(self._links.get(newer, ()))

    def known(self, older: str, newer: str) -> Scores | None:
        """Return the scores of a pair if it has been read already, without asking the reader."""
        scores = self._scores.get((key_of(older), key_of(newer)))
        return None if scores == _UNREAD else scores

    def scores(self, older: str, newer: str) -> Scores | None:
        """Return the scores of a pair, asking the reader if need be, or None if it cannot say."""
        self._read([(older, newer)])
        return self.known(older, newer)

    def search(
        self,
        notes: Sequence[Note],
        embed: Embed,
        only: Collection[str] | None,
        progress: Progress | None,
    ) -> None:
        """Score each new note against its nearest notes. `notes` are in the order said."""
        new = {
            entry
            for entry in notes
            if _mark(entry.claim) not in self._searched and (only is None or entry.claim.id in only)
        }
        by_scope = defaultdict(list)
        for entry in notes:
            by_scope[entry.claim.scope].append(entry)
        done = 0
        for entries in by_scope.values():
            if len(entries) < 2 or new.isdisjoint(entries) or self._reader is None:
                continue
            for finished in self._search_scope(entries, new, embed):
                done += finished
                if progress:
                    progress(done, len(new))
        if progress and done:
            progress(len(new), len(new))

    def _search_scope(self, entries: list[Note], new: set[Note], embed: Embed) -> Iterable[int]:
        """Score the new notes of one scope in batches, and yield how many each batch finished."""
        texts = [text for entry in entries for text in entry.passages]
        owners = [number for number, entry in enumerate(entries) for _ in entry.passages]
        keys = [key for entry in entries for key in entry.passage_keys]
        vectors = embed(texts)
        lasting = vectors is not None  # Without the search model, a later run must search again.
        if vectors is None or (self._reader and not self._reader.english_only):
            vectors = filled_in(vectors, texts)
        self._vectors.update(zip(keys, vectors, strict=True))
        places = [place for place, owner in enumerate(owners) if entries[owner] in new]
        waiting: list[TextPair] = []
        finished: list[Claim] = []
        neighbours = Neighbours(keys, owners, vectors, _frame_vectors(texts, embed))
        for place, pairs in neighbours.pairs(places):
            waiting += [(texts[older], texts[newer]) for older, newer in pairs]
            if owners[place : place + 2] != [owners[place]] * 2:  # It is its note's last passage.
                finished.append(entries[owners[place]].claim)
            if len(waiting) >= _BATCH or place == places[-1]:
                self._read(waiting)
                self._count_as_searched(finished if lasting else [])
                if time.monotonic() - self._saved_at > _SAVE_SECONDS:
                    self.save()
                yield len(finished)
                waiting, finished = [], []

    def _count_as_searched(self, claims: Iterable[Claim]) -> None:
        """Record that no later run needs to look for the neighbours of these claims."""
        marks = set(map(_mark, claims)) - self._searched
        self._searched |= marks
        self._changed |= bool(marks)

    def inherit(self, merged: Claim, parts: Iterable[Claim]) -> None:
        """Count the result of a merge as searched if its parts were, since its text is not new."""
        if all(_mark(part) in self._searched for part in parts):
            self._count_as_searched([merged])

    def save(self) -> None:
        """Write the scores to the store's cache, and delete those of any other reader."""
        if not self._changed:
            return
        arrays: Arrays = {
            "searched": np.array(sorted(self._searched), np.int64),
            "pairs": np.array(list(self._scores), np.int64).reshape(-1, 2),
            "scores": np.array(list(self._scores.values()), np.float32),
        }
        self._cache.put(self._blob, pack(arrays))
        for name in self._cache.names():
            if name.startswith(CACHE_PREFIX) and name != self._blob:
                self._cache.delete(name)
        self._changed, self._saved_at = False, time.monotonic()

    def _read(self, pairs: Iterable[TextPair]) -> None:
        keyed = {(key_of(older), key_of(newer)): (older, newer) for older, newer in pairs}
        missing = {keys: pair for keys, pair in keyed.items() if keys not in self._scores}
        reader = self._reader if missing else None
        if reader is None:
            return
        readable = [pair for pair in missing.values() if all(map(self.can_read, pair))]
        answers = dict(zip(readable, _ask(reader, readable), strict=True))
        for (older, newer), pair in missing.items():
            scores = answers.get(pair, _UNREAD)
            # The cosine of two notes with frames mostly compares their values, so it is not used.
            comparable = scores is not _UNREAD and not all(map(frame, pair))
            if comparable and older in self._vectors and newer in self._vectors:
                cosine = self._vectors[older] @ self._vectors[newer]
                scores = scores._replace(closeness=float(cosine))
            self._keep(older, newer, scores)
        self._changed = True

    def _keep(self, older: int, newer: int, scores: Scores) -> None:
        self._scores[older, newer] = scores
        if scores.plausible:
            self._links[newer].add(older)


def _frame_vectors(texts: Sequence[str], embed: Embed) -> Floats | None:
    """Return the unit vector of each text's frame, or zeros for a text that has none."""
    frames = {place: found for place, text in enumerate(texts) if (found := frame(text))}
    embedded = embed(list(frames.values())) if frames else None
    if embedded is None:
        return None
    vectors = np.zeros((len(texts), embedded.shape[1]), np.float32)
    vectors[list(frames)] = embedded
    return vectors


def _mark(claim: Claim) -> int:
    """Return the digest under which a claim is recorded as searched."""
    return key_of(f"{claim.scope}\n{claim.said}\n{claim.text}")


def _ask(reader: "Reader", pairs: list[TextPair]) -> list[Scores]:
    from user_memory.models.reader import ENDS, PARTLY, SAME

    table = np.zeros((len(pairs), 5), np.float32)
    table[:, :3] = reader.compare(pairs)[:, [ENDS, PARTLY, SAME]]
    alike = np.flatnonzero(table[:, 2] >= FAINT_SAME)
    table[alike, 3] = reader.implies([pairs[place][::-1] for place in alike])
    table[alike, 4] = reader.implies([pairs[place] for place in alike])
    return [Scores(*row) for row in table.tolist()]
