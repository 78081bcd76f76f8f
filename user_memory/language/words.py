"""Splits text into words, index terms and short pieces, and tells English from other languages.

A term is what a word is indexed as, usually its stem. Long text is embedded in pieces, since one
vector for a paragraph blurs its facts.
"""

import hashlib
import re
import threading
import unicodedata
from functools import lru_cache

import numpy as np
import Stemmer
from numpy.typing import NDArray

from user_memory.language.word_lists import (
    ENGLISH_GRAMMAR,
    FOREIGN_GRAMMAR,
    IRREGULAR_FORMS,
    UNSPACED_GRAMMAR,
)

Floats = NDArray[np.float32]

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff"
# Kana, Thai and Hangul too: their words come without spaces, or with particles attached.
_UNSPACED = f"{_HAN}\u3041-\u30fa\u30fc\u0e01-\u0e4e\uac00-\ud7a3"
_INDIC = "\u0900-\u0963\u0980-\u0dff"  # `\w` leaves out their vowel signs
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:\+\+|#)?")
# These are compiled when first used: their ranges make that slow, and ASCII needs none of them.
_WORD = rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_INDIC}])+(?:\+\+|#)?"
_ONE_SCRIPT = f"([{_HAN}]+)|([^{_HAN}]+)"
_DENIAL = re.compile(r"\b[a-z]{2,6}n['’]t\b")
_ACCENT = re.compile("[\u0300-\u036f]")

_LONGEST_TERM = 40

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def fold(text: str) -> str:
    """Return a text without differences of case, accent or width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def split(folded: str) -> list[str]:
    """Return the words of a folded text."""
    if "n't" in folded or "n’t" in folded:
        folded = _DENIAL.sub("not", folded)  # Otherwise "won't" would count as a form of "win".
    return _ASCII_WORD.findall(folded) if folded.isascii() else re.findall(_WORD, folded)


def is_unspaced(word: str) -> bool:
    """Tell whether a word is in a script that puts no spaces between words."""
    return not word.isascii() and bool(re.match(f"[{_UNSPACED}]", word))


def terms_of_word(word: str) -> tuple[str, ...]:
    """Return a folded word's terms: its stem, its pairs of characters, or none for grammar."""
    if is_unspaced(word):
        return _character_terms(word)
    return _stemmed(word[:_LONGEST_TERM])


@lru_cache(maxsize=1 << 16)
def _stemmed(word: str) -> tuple[str, ...]:
    if word in ENGLISH_GRAMMAR:
        return ()
    with _stemmer_lock:
        return (_stemmer.stemWord(IRREGULAR_FORMS.get(word, word)),)


def _character_terms(run: str) -> tuple[str, ...]:
    """Return the pairs of characters, and the single Han characters, which can be words too."""
    found: list[str] = []
    for han, other in re.findall(_ONE_SCRIPT, re.sub(UNSPACED_GRAMMAR, " ", run)):
        for part in (han or other).split():
            found += [part[start : start + 2] for start in range(len(part) - 1)]
        found += han
    return tuple(found)


def without(pattern: str, folded: str) -> str:
    """Blank out a pattern of unspaced words. ASCII text is spared the slow compiling of it."""
    return folded if folded.isascii() else re.sub(pattern, " ", folded)


def terms(text: str) -> list[str]:
    """Return the index terms of a text, in order."""
    return [term for word in split(fold(text)) for term in terms_of_word(word)]


_LETTERS = re.compile(r"[^\W\d_]+")
_SURELY_ENGLISH = re.compile(r"\b(?:I|[Mm]y|of|at|it)\b")
# These are common in other languages but are English too, so one alone does not count.
_AMBIGUOUS = frozenset({"soy", "y", "vivo", "con", "para", "bin", "mit", "die", "j", "est", "ma"})
_ENOUGH = 1000  # This many characters are enough to tell the language.


def may_be_english(text: str) -> bool:
    """Tell whether an English model should read a text. In doubt no, as a misreading does harm."""
    opening = text[:_ENOUGH]
    words = _LETTERS.findall(fold(opening))
    english = sum(word in ENGLISH_GRAMMAR for word in words)
    foreign = sum(word in FOREIGN_GRAMMAR or word in _AMBIGUOUS for word in words)
    other_script = sum(len(word) for word in words if not word.isascii())
    if foreign > max(1, english) or 4 * other_script > sum(map(len, words)):
        return False
    return english_by_its_words(opening) is not False


def is_foreign(text: str) -> bool:
    """Tell whether script or grammar leaves no doubt that a text is not English."""
    words = _LETTERS.findall(fold(text))
    signs = sum(word in FOREIGN_GRAMMAR if word.isascii() else 2 for word in words)
    return signs > 1 and english_by_its_words(text) is False


def english_by_its_words(text: str) -> bool | None:
    """Tell from script and grammar whether a text is English, or return None if neither shows."""
    words = _LETTERS.findall(fold(text))
    latin = [word for word in words if word.isascii()]
    if 2 * sum(map(len, latin)) <= sum(map(len, words)):
        return False
    english = sum(word in ENGLISH_GRAMMAR for word in latin if len(word) > 2)
    english += len(_SURELY_ENGLISH.findall(text))
    foreign = sum(word in FOREIGN_GRAMMAR for word in unnamed_words(text))
    return english >= foreign if english or foreign else None


def unnamed_words(text: str) -> list[str]:
    """Return a text's words without names like "La Paz", which say nothing of its language."""
    return _LETTERS.findall(fold(re.sub(r"(?<=\w) (?:\w+ )?[A-Z]\w+|\bde-", "", text)))


# A sentence does not end after an initial or a title such as "Dr.".
_SENTENCE_END = re.compile(r"[.!?](?<!\b\w\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)(?=\s)|[;。！？；]")
_MAY_BREAK = re.compile(r"[.!?;。！？；\n](?:\s|(?<![.!?]))")


def cut(text: str, longest: int) -> list[str]:
    """Cut each line into parts of at most `longest` characters, at spaces where there are any."""
    return re.findall(rf"\S(?:.{{0,{longest - 2}}}\S)?(?!\S)|\S{{1,{longest}}}", text)


def sentences(text: str, longest: int) -> list[str]:
    """Split a text into sentences, lines and a card's fields, none longer than `longest`."""
    if len(text) <= longest and not _MAY_BREAK.search(text):  # Most notes are one short sentence.
        return [text.strip()] if text.strip() else []
    return cut(_SENTENCE_END.sub("\\g<0>\n", text), longest)


def packed(parts: list[str], longest: int) -> list[str]:
    """Join neighbouring parts for as long as they fit in `longest` characters."""
    pieces: list[str] = []
    for part in parts:
        if pieces and len(pieces[-1]) + len(part) < longest:
            pieces[-1] += f" {part}"
        else:
            pieces.append(part)
    return pieces


def key_of(text: str) -> int:
    """Return the number under which a text's vector is kept. Its 62 bits leave room to add."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2
