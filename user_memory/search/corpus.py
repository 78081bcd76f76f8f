"""The word index of a list of memories, which is kept in memory and extended after each add."""

import re
import string
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from user_memory.core.times import date_of, instant
from user_memory.language import words
from user_memory.language.dates import Span, told_spans
from user_memory.language.relations import PeopleInText, read
from user_memory.language.words import Floats, key_of, packed, sentences
from user_memory.search.query import Vocabulary
from user_memory.search.vector_search import KeyedTexts

Mask = NDArray[np.bool]
Number = TypeVar("Number", bound=np.generic)

_PIECE = 200
_MOST_PIECES = 500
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


class Corpus:
    """The word index of a list of documents. A row is a document's place in that list.

    It reuses the work that was done for the list `before`.
    """

    def __init__(self, documents: Sequence[Document], before: "Corpus | None") -> None:
        self.documents = documents
        self._numbers: dict[str, int] = before._numbers if before else {}
        self._people_in: dict[Document, PeopleInText] = before._people_in if before else {}
        self._openings: dict[re.Pattern[str], Mask] = {}
        self._found: dict[str, list[int]] = {}
        self.wordings: dict[Document, frozenset[str]] = before.wordings if before else {}
        if before and documents[: len(before.documents)] == before.documents:
            # Usually documents were only appended.
            self._extend(before, list(map(self._analyse, documents[len(before.documents) :])))
        else:
            known = dict(zip(before.documents, before._rows, strict=True)) if before else {}
            self._extend(None, [known.get(each) or self._analyse(each) for each in documents])
        self._nowhere: Floats = np.zeros_like(self.lengths)
        self._nowhere.flags.writeable = False
        self._ordered: list[str] = before._ordered if before else []
        self.vocabularies: list[Vocabulary] = before.vocabularies if before else []
        if len(self._numbers) > len(self._ordered):
            # Sorting is quick when only the last few terms are out of place.
            unordered = islice(self._numbers, len(self._ordered), None)
            self._ordered = sorted([*self._ordered, *unordered])
            self.vocabularies = [Vocabulary.of(self._ordered)]

    def _analyse(self, document: Document) -> _Analysis:
        text, numbers = f"{document.text}\n{document.keywords}", self._numbers
        terms = array("i", [numbers.setdefault(t, len(numbers)) for t in words.terms(text)])
        pieces = document.pieces()
        keys = array("q", map(key_of, pieces))
        return _Analysis(words.fold(text), terms.tobytes(), pieces, keys.tobytes())

    def _extend(self, kept: "Corpus | None", rows: list[_Analysis]) -> None:
        """Set each column to that of `kept`, followed by the values of the added documents."""
        start = len(kept.documents) if kept else 0
        added = self.documents[start:]
        sizes = np.array([len(row.terms) // 4 for row in rows], np.intp)
        terms = np.frombuffer(b"".join(row.terms for row in rows), np.int32)
        keys = np.frombuffer(b"".join(row.keys for row in rows), np.int64)
        folded = [row.folded for row in rows]
        pieces = [*(kept._pieces if kept else ()), *chain.from_iterable(r.pieces for r in rows)]
        counts = np.array([len(row.pieces) for row in rows], np.intp)
        piece_ends = np.cumsum(counts) + len(pieces) - len(keys)
        former = [
            place
            for end, document in zip(piece_ends.tolist(), added, strict=True)
            for place in range(end - len(document.former), end)
        ]

        def joined(column: str, new: NDArray[Number]) -> NDArray[Number]:
            return np.concatenate([getattr(kept, column), new]) if kept else new

        self._rows: list[_Analysis] = kept._rows + rows if kept else rows
        self.folded: list[str] = kept.folded + folded if kept else folded
        self._all_folded: str = (kept._all_folded if kept else "") + "\0".join([*folded, ""])
        starts = kept._starts if kept else [0]
        ends = accumulate((len(text) + 1 for text in folded), initial=starts[-1])
        self._starts: list[int] = [*starts[:-1], *ends]
        self.lengths = joined("lengths", sizes.astype(np.float32))
        self.times = joined("times", np.array([instant(d.said) if d.said else 0.0 for d in added]))
        self.confidences = joined(
            "confidences", np.array([d.confidence for d in added], np.float32)
        )
        self.days = joined("days", np.array([_day(each.said) for each in added], np.int64))
        self._told: tuple[int, dict[int, tuple[Span, ...]]] = kept._told if kept else (0, {})
        self._terms = joined("_terms", terms)
        self._holders = joined("_holders", np.repeat(np.arange(start, start + len(rows)), sizes))
        self.speakers: set[str] = {each.speaker for each in added if each.speaker}
        self.speakers |= kept.speakers if kept else set()
        self._pieces: list[str] = pieces
        self._keys = joined("_keys", keys)
        self.first_pieces = joined("first_pieces", piece_ends - counts)
        self.former_pieces = joined("former_pieces", np.array(former, np.intp))
        self.texts = KeyedTexts(
            "memories", self._keys, lambda places: [pieces[at] for at in places]
        )

    def people_in(self, row: int) -> PeopleInText:
        """Return the names, relations and roles in a document, which is read on first use."""
        document = self.documents[row]
        if document not in self._people_in:
            self._people_in[document] = read(document.text, document.person, document.relationship)
        if document.speaker and len(self.speakers) > 1:
            return self._people_in[document].said_by(document.speaker)
        return self._people_in[document]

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
        if term not in self._numbers:
            return self._nowhere
        return np.bincount(self.rows_with(term), minlength=len(self.lengths)).astype(np.float32)

    def rows_with(self, term: str) -> NDArray[np.intp]:
        """Return the row of each use of a term."""
        rows: NDArray[np.intp] = self._holders[self._terms == self._numbers.get(term, -1)]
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

    def containing(self, needle: str) -> list[int]:
        """Return the rows of the documents that contain a folded text anywhere."""
        rows, at = [], self._all_folded.find(needle) if needle else -1
        while at >= 0:
            rows.append(bisect_right(self._starts, at) - 1)
            at = self._all_folded.find(needle, self._starts[rows[-1] + 1])
        return rows

    def holding(self, needle: str) -> list[int]:
        """Return the rows of the documents that contain a folded text as whole words."""
        return [row for row in self.containing(needle) if stands_alone(needle, self.folded[row])]

    def with_word(self, word: str) -> list[int]:
        """Return the rows of the documents that have a name or a role, singular or plural."""
        if word not in self._found:
            forms = (word, f"{word}s")
            self._found[word] = [
                row
                for row in self.containing(word)
                if any(stands_alone(form, self.folded[row]) for form in forms)
            ]
        return self._found[word]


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
