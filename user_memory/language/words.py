"""Text to terms, and how well each text's terms answer a query's.

Telling English, which the default models read, from other languages.

Long text as short pieces, since one vector for a paragraph blurs its facts.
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
    """The text without differences of case, accent or width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def split(folded: str) -> list[str]:
    if "n't" in folded or "n’t" in folded:
        folded = _DENIAL.sub("not", folded)  # or "won't" would be a form of "win"
    return _ASCII_WORD.findall(folded) if folded.isascii() else re.findall(_WORD, folded)


def is_unspaced(word: str) -> bool:
    """Whether it is in a script that puts no spaces between words."""
    return not word.isascii() and bool(re.match(f"[{_UNSPACED}]", word))


def terms_of_word(word: str) -> tuple[str, ...]:
    """What a folded word is indexed as: its stem, its pairs of characters, or nothing."""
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
    """Pairs of characters, and single Han characters, which can be words by themselves."""
    found: list[str] = []
    for han, other in re.findall(_ONE_SCRIPT, re.sub(UNSPACED_GRAMMAR, " ", run)):
        for part in (han or other).split():
            found += [part[start : start + 2] for start in range(len(part) - 1)]
        found += han
    return tuple(found)


def without(pattern: str, folded: str) -> str:
    """The text with spaces for a pattern of unspaced words, which is slow to compile."""
    return folded if folded.isascii() else re.sub(pattern, " ", folded)


def terms(text: str) -> list[str]:
    return [term for word in split(fold(text)) for term in terms_of_word(word)]


_LETTERS = re.compile(r"[^\W\d_]+")
_SURELY_ENGLISH = re.compile(r"\b(?:I|[Mm]y|of|at|it)\b")
# Common in other languages, and English words or letters too: they count only in company.
_AMBIGUOUS = frozenset({"soy", "y", "vivo", "con", "para", "bin", "mit", "die", "j", "est", "ma"})
_ENOUGH = 1000  # characters


def may_be_english(text: str) -> bool:
    """Whether a reader of English should try it. It errs towards no, as a misreading does harm."""
    opening = text[:_ENOUGH]
    words = _LETTERS.findall(fold(opening))
    english = sum(word in ENGLISH_GRAMMAR for word in words)
    foreign = sum(word in FOREIGN_GRAMMAR or word in _AMBIGUOUS for word in words)
    other_script = sum(len(word) for word in words if not word.isascii())
    if foreign > max(1, english) or 4 * other_script > sum(map(len, words)):
        return False
    return english_by_its_words(opening) is not False


def is_foreign(text: str) -> bool:
    """Whether its script or its grammar leaves no doubt that a text is not English."""
    words = _LETTERS.findall(fold(text))
    signs = sum(word in FOREIGN_GRAMMAR if word.isascii() else 2 for word in words)
    return signs > 1 and english_by_its_words(text) is False


def english_by_its_words(text: str) -> bool | None:
    """None if neither script nor grammar tells."""
    words = _LETTERS.findall(fold(text))
    latin = [word for word in words if word.isascii()]
    if 2 * sum(map(len, latin)) <= sum(map(len, words)):
        return False
    english = sum(word in ENGLISH_GRAMMAR for word in latin if len(word) > 2)
    english += len(_SURELY_ENGLISH.findall(text))
    foreign = sum(word in FOREIGN_GRAMMAR for word in unnamed_words(text))
    return english >= foreign if english or foreign else None


def unnamed_words(text: str) -> list[str]:
    """Without names, such as "La Paz" and "de Vries", which tell nothing of the language."""
    return _LETTERS.findall(fold(re.sub(r"(?<=\w) (?:\w+ )?[A-Z]\w+|\bde-", "", text)))


# Not after an initial or a title such as "Dr.".
_SENTENCE_END = re.compile(r"[.!?](?<!\b\w\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)(?=\s)|[;。！？；]")


def cut(text: str, longest: int) -> list[str]:
    """Each line in parts of at most `longest` characters, cut at spaces where there are any."""
    return re.findall(rf"\S(?:.{{0,{longest - 2}}}\S)?(?!\S)|\S{{1,{longest}}}", text)


def sentences(text: str, longest: int) -> list[str]:
    """Sentences, lines and a card's fields, cut to at most `longest` characters."""
    return cut(_SENTENCE_END.sub("\\g<0>\n", text), longest)


def packed(parts: list[str], longest: int) -> list[str]:
    """Neighbouring parts joined while they fit."""
    pieces: list[str] = []
    for part in parts:
        if pieces and len(pieces[-1]) + len(part) < longest:
            pieces[-1] += f" {part}"
        else:
            pieces.append(part)
    return pieces


def key_of(text: str) -> int:
    """The name of a text's vector. It leaves room to add a piece's number within 63 bits."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 2
