"""The word index of a list of memories, which is kept in memory and extended after each add."""

import re
import string
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from user_memory.core.times import date_of, instant
from user_memory.language import words
from user_memory.language.dates import Span, told_spans
from user_memory.language.relations import PeopleInText, read
from user_memory.language.words import Floats, key_of, packed, sentences
from user_memory.search.backends.base import Keys
from user_memory.search.query import Vocabulary
from user_memory.search.vector_search import KeyedTexts

Mask = NDArray[np.bool]
Number = TypeVar("Number", bound=np.generic)

_PIECE = 200
_MOST_PIECES = 500
_MOST_LATEST_TERMS = 200
_MOST_WORDS_KEPT = 5_000
_IN_A_WORD = frozenset(string.ascii_letters + string.digits)


class Document(NamedTuple):
    """A memory as search sees it."""

    text: str
    keywords: str = ""  # Tags, a card's key and the speaker are found by words, not by meaning.
    said: str = ""  # This is the time at which it was said.
    confidence: float = 1.0
    person: str = ""  # A card or an import may say whom the memory is about.
    relationship: str = ""  # This is what that person is to the user.
    # The texts that the memory superseded are found by meaning, not by words.
    former: tuple[str, ...] = ()
    speaker: str = ""  # Who said it, where a conversation has several.

    def pieces(self) -> list[str]:
        """Return the texts to embed: the whole, each of several sentences, and superseded texts."""
        parts = sentences(self.text, _PIECE)
        if len(parts) > _MOST_PIECES:
            parts = packed(parts, _PIECE)
        own = dict.fromkeys([self.text, *parts]) if len(parts) > 1 else [self.text]
        return [*own, *self.former]


class _Analysis(NamedTuple):
    folded: str
    terms: bytes  # These are the terms' numbers, packed as 32-bit integers.
    pieces: list[str]
    keys: bytes


class _Lexicon(dict[str, bytes]):
    """Numbers the terms as they appear, and maps each word to the packed numbers of its terms."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._ordered: list[str] = []
        self._vocabulary = Vocabulary.of([])

    def __missing__(self, word: str) -> bytes:
        numbers = self.numbers
        own = [numbers.setdefault(term, len(numbers)) for term in words.terms_of_word(word)]
        self[word] = packed_numbers = array("i", own).tobytes()
        return packed_numbers

    def vocabularies(self) -> list[Vocabulary]:
        """Return all terms. The latest are kept apart, so that an add does not sort the rest."""
        latest = list(islice(reversed(self.numbers), len(self.numbers) - len(self._ordered)))
        if len(latest) <= _MOST_LATEST_TERMS:
            return [self._vocabulary, Vocabulary.of(sorted(latest))]
        self._ordered = sorted(self._ordered + latest)
        self._vocabulary = Vocabulary.of(self._ordered)
        return [self._vocabulary]


class Corpus:
    """The word index of a list of documents. A row is a document's place in that list.

    It reuses the work that was done for the list `before`.
    """

    def __init__(self, documents: Sequence[Document], before: "Corpus | None") -> None:
        self.documents = documents
        self._lexicon: _Lexicon = before._lexicon if before else _Lexicon()
        self._people_in: dict[Document, PeopleInText] = before._people_in if before else {}
        self.wordings: dict[Document, frozenset[str]] = before.wordings if before else {}
        if before is None:
            self._extend(None, list(map(self._analyse, documents)))
        elif documents[: len(before.documents)] == before.documents:
            # Usually documents were only appended.
            self._extend(before, list(map(self._analyse, documents[len(before.documents) :])))
        else:
            known = dict(zip(before.documents, before._rows, strict=True))
            self._extend(None, [known.get(each) or self._analyse(each) for each in documents])
        self._nowhere: Floats = np.zeros_like(self.lengths)
        self._nowhere.flags.writeable = False
        self.vocabularies = self._lexicon.vocabularies()

    def _analyse(self, document: Document) -> _Analysis:
        folded = words.fold(f"{document.text}\n{document.keywords}")
        terms = b"".join(map(self._lexicon.__getitem__, words.split(folded)))
        pieces = document.pieces()
        return _Analysis(folded, terms, pieces, array("q", map(key_of, pieces)).tobytes())

    def _extend(self, kept: "Corpus | None", rows: list[_Analysis]) -> None:
        """Set each column to that of `kept`, followed by the values of the added documents."""
        start = len(kept.documents) if kept else 0
        added = self.documents[start:]
        sizes = np.array([len(row.terms) // 4 for row in rows], np.intp)
        terms = np.frombuffer(b"".join([row.terms for row in rows]), np.int32)
        keys = np.frombuffer(b"".join([row.keys for row in rows]), np.int64)
        counts = np.array([len(row.pieces) for row in rows], np.intp)
        piece_ends = np.cumsum(counts) + (len(kept._keys) if kept else 0)
        former = [
            place
            for row, document in enumerate(added)
            if document.former
            for place in range(piece_ends[row] - len(document.former), piece_ends[row])
        ]
        texts = [_encoded(row.folded) + b"\0" for row in rows]

        def joined(column: str, new: NDArray[Number]) -> NDArray[Number]:
            return np.concatenate([getattr(kept, column), new]) if kept else new

        self._rows: list[_Analysis] = kept._rows + rows if kept else rows
        # Bytes are searched several times faster than a text with one wide character in it.
        self._all_folded: bytes = b"".join([kept._all_folded if kept else b"", *texts])
        self._starts: array[int] = kept._starts[:] if kept else array("q", [0])
        self._starts.extend(accumulate(map(len, texts), initial=self._starts.pop()))
        self.lengths: Floats = joined("lengths", sizes.astype(np.float32))
        self.times = joined("times", np.array([instant(d.said) if d.said else 0.0 for d in added]))
        self.confidences = joined(
            "confidences", np.array([d.confidence for d in added], np.float32)
        )
        self._terms = joined("_terms", terms)
        holders = np.arange(start, start + len(rows), dtype=np.int32)
        self._holders: NDArray[np.int32] = joined("_holders", np.repeat(holders, sizes))
        self.speakers: set[str] = {each.speaker for each in added if each.speaker}
        self.speakers |= kept.speakers if kept else set()
        self._keys: Keys = joined("_keys", keys)
        self.first_pieces = joined("first_pieces", piece_ends - counts)
        self.former_pieces = joined("former_pieces", np.array(former, np.intp))
        self.texts = KeyedTexts(
            "memories", self._keys, partial(_pieces_at, self._rows, self.first_pieces)
        )

        # The rest is worked out on first use, and then only for the rows that were added since.
        self._days: NDArray[np.int64] = kept._days if kept else np.empty(0, np.int64)
        self._told: tuple[int, dict[int, tuple[Span, ...]]] = kept._told if kept else (0, {})
        self._found: dict[str, tuple[int, list[int]]] = dict(kept._found) if kept else {}
        self._openings: dict[re.Pattern[str], Mask] = {
            pattern: np.concatenate([marks, np.zeros((2, len(rows)), bool)], axis=1)
            for pattern, marks in (dict(kept._openings) if kept else {}).items()
        }

    def folded(self, row: int) -> str:
        """Return a document's text and keywords, folded."""
        return self._rows[row].folded

    def days(self) -> NDArray[np.int64]:
        """Return the ordinal of the day on which each document was said."""
        days = self._days
        if unread := self.documents[len(days) :]:
            days = self._days = np.append(days, [_day(each.said) for each in unread])
        return days

    def people_in(self, row: int) -> PeopleInText:
        """Return the names, relations and roles in a document, which is read on first use."""
        document = self.documents[row]
        people = self._people_in.get(document)
        if people is None:
            people = read(document.text, document.person, document.relationship)
            self._people_in[document] = people
        if document.speaker and len(self.speakers) > 1:
            return people.said_by(document.speaker)
        return people

    def named_times(self) -> dict[int, tuple[Span, ...]]:
        """Return, by row, the times that the documents' texts name. They are read on first use."""
        done, told = self._told
        if done < len(self.documents):
            unread = enumerate(self.documents[done:], done)
            spans = ((row, told_spans(each.text, each.said)) for row, each in unread if each.said)
            told = told | {row: found for row, found in spans if found}
            self._told = (len(self.documents), told)
        return told

    def counts(self, term: str) -> Floats:
        """Return how often a term is in each document."""
        if term not in self._lexicon.numbers:
            return self._nowhere
        return np.bincount(self.rows_with(term), minlength=len(self.lengths)).astype(np.float32)

    def rows_with(self, term: str) -> NDArray[np.intp]:
        """Return the row of each use of a term."""
        uses = self._terms == self._lexicon.numbers.get(term, -1)
        rows: NDArray[np.intp] = self._holders[uses.nonzero()].astype(np.intp)
        return rows

    def rows_opening_with(
        self, pattern: re.Pattern[str], rows: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Return those of the rows whose text starts with the pattern. Each is tested only once."""
        tested, matched = self._openings.setdefault(pattern, np.zeros((2, len(self.lengths)), bool))
        new = rows[~tested[rows]]
        matched[new] = [bool(pattern.match(self.documents[row].text)) for row in new.tolist()]
        tested[new] = True
        found: NDArray[np.intp] = rows[matched[rows]]
        return found

    def containing(self, needle: str, first_row: int = 0) -> list[int]:
        """Return the rows of the documents that contain a folded text anywhere."""
        rows: list[int] = []
        wanted, row = _encoded(needle), first_row
        while wanted and (at := self._all_folded.find(wanted, self._starts[row])) >= 0:
            row = bisect_right(self._starts, at)
            rows.append(row - 1)
        return rows

    def holding(self, needle: str, among: list[int] | None = None) -> list[int]:
        """Return those of the rows `containing` a folded text that have it as whole words."""
        rows = self.containing(needle) if among is None else among
        return [row for row in rows if stands_alone(needle, self.folded(row))]

    def with_word(self, word: str) -> list[int]:
        """Return the rows of the documents that have a name or a role, singular or plural."""
        done, rows = self._found.get(word, (0, []))
        if done < len(self._rows):
            unread = self.containing(word, done)
            rows = rows + sorted({*self.holding(word, unread), *self.holding(f"{word}s", unread)})
            if len(self._found) >= _MOST_WORDS_KEPT:
                self._found = {}
            self._found[word] = (len(self._rows), rows)
        return rows


def _pieces_at(
    rows: list[_Analysis], first_pieces: NDArray[np.intp], places: NDArray[np.intp]
) -> list[str]:
    """Return the texts at these places among the pieces of all rows."""
    holders = np.searchsorted(first_pieces, places, side="right") - 1
    offsets = places - first_pieces[holders]
    return [
        rows[row].pieces[at] for row, at in zip(holders.tolist(), offsets.tolist(), strict=True)
    ]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _day(stamp: str) -> int:
    return date_of(stamp).toordinal() if stamp else 0


def stands_alone(needle: str, text: str) -> bool:
    """Tell whether a text contains the needle other than as a part of a word."""
    checks_start, checks_end = needle[:1] in _IN_A_WORD, needle[-1:] in _IN_A_WORD
    at = text.find(needle)
    while at >= 0:
        before, after = text[at - 1 : at], text[at + len(needle) : at + len(needle) + 1]
        joined_before = checks_start and before in _IN_A_WORD
        joined_after = checks_end and (after in _IN_A_WORD or after in ("+", "#"))
        if not (joined_before or joined_after):
            return True
        at = text.find(needle, at + 1)
    return False
