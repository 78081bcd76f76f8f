"""Turns a text into tokens of time. "last March" becomes a shift of -1 and the month 3."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from user_memory.core.dates.vocabulary import CHINESE_AND_JAPANESE, ENGLISH, SPACED, Vocabulary

# A word's meaning is one or more kinds of token, each with its value.
Meaning = tuple[tuple[str, Any], ...]

_LONGEST = 4  # An entry of a vocabulary has at most this many words.
_OTHER: Meaning = (("word", None),)
# Every phrase has one of these, or a year or a date in digits.
_ANCHORS = {"month", "name", "weekday", "day", "unit", "season", "quarter", "vague"}
_PAST_ENDINGS = ("ed", "é", "ée", "ó", "aron", "ieron")
_NUMERALS = "〇一二三四五六七八九"
_DIGITS = r"(?<![\w$€£#/.:])\d+(?:[-/.:,]\d+)*[^\W\d]*"
_WORDS = rf"{_DIGITS}|\w+|[-–;:!?\n]|\.(?=\s)"
_WIDE_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")
_BREAKS = bytes(code if code > 127 or chr(code).isalpha() else 32 for code in range(256))


class Token(NamedTuple):
    """The meaning of a word or a few words, and where they stand in the text."""

    kind: str
    value: Any
    start: int
    end: int


def may_tell_time(text: str) -> bool:
    """Tell quickly whether a text could name a time, which spares most texts a full reading."""
    if _is_unspaced(text):
        return True
    if not text.isascii():
        text = re.sub(r"\W", " ", text)
    anchors = _anchors()
    words = text.lower().encode(errors="replace").translate(_BREAKS).split()
    if found := anchors.keys() & words:
        line = b" ".join([b"", *words, b""])
        if any(entry in line for word in found for entry in anchors[word]):
            return True
    return bool(re.search(r"\d(?:\d\d\d|\d?[./]\d|st|nd|rd|th)|[qQ]\d", text))


def tokens_of(text: str) -> list[Token]:
    """Return a whole text as tokens. A word that is not about time has the kind "word"."""
    # Lowering a dotted capital I would change the text's length.
    lowered = text.replace("İ", "i").lower()
    if _is_unspaced(lowered):
        found = _unspaced_tokens(lowered.translate(_WIDE_DIGITS))
    else:
        found = _spaced_tokens(lowered)
    return [token for token in found if token.kind != "skip"]


def _is_unspaced(text: str) -> bool:
    """Tell whether a text has kana or Chinese characters."""
    return not text.isascii() and any("\u3040" <= sign <= "\u9fff" for sign in text)


def _table(vocabulary: Vocabulary) -> dict[str, Meaning]:
    table: dict[str, Meaning] = {"-": (("link", "dash"),), "–": (("link", "dash"),)}
    for meaning, words in vocabulary.items():
        parts = [part.partition(" ") for part in meaning.split(", ")]
        parsed = tuple((kind, int(v) if v.lstrip("-").isdigit() else v) for kind, _, v in parts)
        table.update(dict.fromkeys(words.split(", "), parsed))
    return table


@cache
def _spaced_tables() -> list[tuple[dict[str, Meaning], set[str]]]:
    """Return each language's entries, with the words that begin an entry of several words."""
    tables = map(_table, SPACED)
    return [(table, {entry.split()[0] for entry in table if " " in entry}) for table in tables]


@cache
def _anchors() -> dict[bytes, list[bytes]]:
    """Return the entries without which there is no phrase of time, by their longest word."""
    entries = {
        entry
        for table, _ in _spaced_tables()
        for entry, meaning in table.items()
        if meaning[-1][0] in _ANCHORS
    }
    anchors: dict[bytes, list[bytes]] = {}
    # By itself, "an" is more often English than French.
    for entry in entries - {"an"} | {"un an", "l an"}:
        anchors.setdefault(max(entry.split(), key=len).encode(), []).append(f" {entry} ".encode())
    return anchors


def _spaced_tokens(text: str) -> Iterator[Token]:
    matches = list(re.finditer(_WORDS, text))
    words = [match[0] for match in matches]
    # "Hier" is yesterday in French and here in German, so a text is read in one language.
    table, openers = max(_spaced_tables(), key=lambda pair: _known(words, *pair))
    place = 0
    while place < len(words):
        word, length = words[place], 1
        if word in openers:
            word, length = _longest_entry(words[place : place + _LONGEST + 1], table)
        start, end = matches[place].start(), matches[place + length - 1].end()
        if word[0].isdecimal():
            meaning = _digits(word, text[end : end + 1])
        elif word == "." and place and words[place - 1].isdecimal():  # 3. Mai
            meaning = (("skip", None),) if table is not _spaced_tables()[0][0] else _OTHER
        elif word == "." and place and table.get(words[place - 1], _OTHER)[0][0] == "name":
            meaning = (("skip", None),)  # Jan. 5
        elif word == "-" and text[start - 1 : start].isalpha() and text[end : end + 1].isalpha():
            meaning = (("skip", None),)  # The hyphen in "mid-June" is no range.
        else:
            meaning = table.get(word) or _unlisted(word)
        for kind, value in meaning:
            yield Token(kind, value, start, end)
        place += length


def _known(words: list[str], table: dict[str, Meaning], openers: set[str]) -> int:
    return len(table.keys() & words | openers.intersection(words))


def _longest_entry(words: list[str], table: dict[str, Meaning]) -> tuple[str, int]:
    for length in range(len(words), 1, -1):
        entry = " ".join(words[:length]).replace(" - ", " ")
        if entry in table:
            return entry, length
    return words[0], 1


def _unlisted(word: str) -> Meaning:
    is_past = len(word) > 4 and word.endswith(_PAST_ENDINGS) and not word.endswith("eed")
    return (("tense", -1),) if is_past else _OTHER


def _digits(word: str, following: str) -> Meaning:
    """Read a number, an ordinal, a year, a range of days or a date, but no price or hour."""
    if len(word) > 40:
        return _OTHER
    if word.isdecimal():
        if len(word) == 4 and word.startswith(("19", "20")):
            return (("year", int(word)),)
        return (("number", int(word)),) if len(word) < 4 else _OTHER
    if found := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th|er|º)", word):
        return (("ordinal", int(found[1])),)
    if found := re.fullmatch(r"(\d\d?)-(\d\d?)(?:st|nd|rd|th)?", word):
        return ("number", int(found[1])), ("link", "dash"), ("number", int(found[2]))
    if found := re.fullmatch(r"(\d\d?),(\d{4})", word):  # May 3,2023
        return ("number", int(found[1])), ("year", int(found[2]))
    if found := re.fullmatch(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])", word):
        return ("year", int(found[1])), ("month", int(found[2]))
    if found := re.fullmatch(r"((?:19|20)\d\d)([-/.])(\d\d?)\2(\d\d?)t?", word):
        return (("date", [(int(found[1]), int(found[3]), int(found[4]))]),)
    if found := re.fullmatch(r"(\d{4}-\d\d-\d\d)/((?:(?:\d{4}-)?\d\d-)?\d\d)", word):
        # The end of an ISO 8601 interval leaves out what it shares with the start: 2026-07-25/26.
        start, end = found[1], found[1][: -len(found[2])] + found[2]
        return *_digits(start, ""), ("link", "dash"), *_digits(end, "")
    if (found := re.fullmatch(r"(\d\d)/(\d\d)", word)) and 12 < int(found[1]) == int(found[2]) - 1:
        return ("number", int(found[1])), ("link", "dash"), ("number", int(found[2]))  # 25/26 July
    if found := re.fullmatch(r"(\d\d?)([-/.])(\d\d?)(?:\2((?:19|20)\d\d|(?<=/)\d\d))?", word):
        first, second = int(found[1]), int(found[3])
        year = found[4] and int(found[4].rjust(4, "0")) + 2000 * (len(found[4]) == 2)
        readings = [(year, second, first)]
        if found[2] != ".":  # With dots, the day always comes first.
            readings.append((year, first, second))
        if year or found[2] == "/" or following == ".":
            return (("date" if year else "fraction", readings),)
    if found := re.fullmatch(r"(\d\d?)([a-z]{3,9})", word):  # 3May
        month = _spaced_tables()[0][0].get(found[2], _OTHER)
        if month[0][0] in ("month", "name"):
            return ("number", int(found[1])), *month
    return _OTHER


@cache
def _unspaced_table() -> tuple[dict[str, Meaning], re.Pattern[str]]:
    table = _table(ENGLISH) | _table(CHINESE_AND_JAPANESE)
    entries = sorted((entry for entry in table if not entry.isascii()), key=len, reverse=True)
    several = "|".join(entry for entry in entries if len(entry) > 1)
    number = rf"\d{{1,4}}|[{_NUMERALS}零十两]{{1,4}}"
    date = r"\d+(?:[-/.:]\d+)+|\d{5,}"
    return table, re.compile(rf"{several}|({date})|({number})(月|[日号號](?![間前後]))?|[a-z]+|\S")


def _unspaced_tokens(text: str) -> Iterator[Token]:
    table, pattern = _unspaced_table()
    for match in pattern.finditer(text):
        date, number, sign = match.groups()
        if date:
            meaning = _digits(date, "")
        elif number:
            meaning = _numeral(number, sign)
        elif match[0] == "日":  # 3日前, or the end of 月曜日
            meaning = (("skip", None),) if text[: match.start()].endswith("曜") else table["天"]
        else:
            meaning = table.get(match[0], _OTHER)
        for kind, value in meaning:
            yield Token(kind, value, *match.span())


def _numeral(number: str, sign: str | None) -> Meaning:
    """Read digits or Chinese numerals, with the sign that makes them a month or a day."""
    digits = number.translate(str.maketrans(_NUMERALS + "零两", "012345678902"))
    tens, ten, ones = digits.partition("十")
    if "十" in ones:
        return _OTHER
    value = int(tens or 1) * 10 + int(ones or 0) if ten else int(digits)
    if sign == "月":
        return (("month", value),) if 1 <= value <= 12 else _OTHER
    if sign:
        return (("ordinal", value),)
    return (("year" if 1900 <= value < 2100 else "count", value),)
