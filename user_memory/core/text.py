"""Measuring, shortening and displaying users' text, and quoting it in a prompt's tagged blocks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_BREAK = re.compile("\r\n|[\n\r\t\u2028\u2029]")
_TOKEN = re.compile(r"[A-Za-z]{1,5}|[0-9]{1,3}|[^ ]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[。！？])|\n")
_ABBREVIATED = re.compile(r"\b(?:Dr|Mr|Mrs|Ms|Prof|St|Mt|Jr|Sr|vs|e\.g|i\.e|[A-Z])\.$")
_PRIVATE = re.compile(r"<private>.*?(?:</private>|\Z)", re.IGNORECASE | re.DOTALL)


def without_private(text: str) -> str:
    """Return the text without what is between `<private>` and `</private>`."""
    public, removed = _PRIVATE.subn("", text)
    return public.strip() if removed else text


def escape_controls(text: str) -> str:
    """Spell out control characters and line breaks, so that a terminal shows and does not obey."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Put the text on one line, so that no part of it can pass for another record."""
    return escape_controls(_LINE_BREAK.sub(" ", text))


def folded(text: str) -> str:
    """Return a form that is equal for texts which differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def count_tokens(text: str) -> int:
    """Estimate the number of tokens without a tokenizer. The estimate errs on the high side."""
    return max(len(_TOKEN.findall(text)), -(-len(text) // 4))


def flatten(value: Any) -> str:
    """Return a JSON value as plain words: `field: value; field: value`."""
    if isinstance(value, dict):
        fields = ((name.replace("_", " "), inner) for name, inner in value.items())
        return "; ".join(
            f"{name}: ({flatten(inner)})"
            if isinstance(inner, dict)
            else f"{name}: {flatten(inner)}"
            for name, inner in fields
            if inner not in (None, "")
        )
    if isinstance(value, list):
        return ", ".join(map(flatten, value))
    return value if isinstance(value, str) else str(value).lower()


def sentences(text: str) -> list[str]:
    """Split the text into sentences. A line break ends one, and an abbreviation does not."""
    found: list[list[str]] = []
    for piece in filter(None, map(str.strip, _SENTENCE_END.split(text))):
        if found and _ABBREVIATED.search(found[-1][-1][-8:]):
            found[-1].append(piece)
        else:
            found.append([piece])
    return [" ".join(pieces) for pieces in found]


def key_sentences(candidates: list[str], max_tokens: int) -> list[str]:
    """Return the sentences that say the most and fit the budget, in their given order.

    A word counts only once, and counts for less the more sentences have it. Names and numbers count
    double.
    """
    unique = list(dict.fromkeys(candidates))[:2000]
    words = [set(re.findall(r"(?<=\s)[A-Z]\w+|\d+|\w{4,12}", sentence)) for sentence in unique]
    spread = Counter(word for own in words for word in own)
    weight = {word: (1 if word.islower() else 2) / count for word, count in spread.items()}
    cost = {index: count_tokens(sentence) + 1 for index, sentence in enumerate(unique)}
    chosen = []
    while fitting := [index for index in cost if cost[index] <= max_tokens]:
        best = max(fitting, key=lambda i: sum(map(weight.__getitem__, words[i])) / cost[i] ** 0.5)
        chosen.append(best)
        max_tokens -= cost.pop(best)
        weight.update(dict.fromkeys(words[best], 0))
    return [unique[index] for index in sorted(chosen)]


MEMORY_TAG, HISTORY_TAG = "memory", "history"
_OWN_TAG = re.compile(rf"<(?=\s*+/?\s*+(?:{MEMORY_TAG}|{HISTORY_TAG})\b)", re.IGNORECASE)
# Finds our own blocks where an agent has pasted them into a conversation.
OWN_BLOCK = re.compile(rf"<({MEMORY_TAG}|{HISTORY_TAG})>.*?(?:</\1>|\Z)", re.DOTALL)


def quoted(text: str) -> str:
    """Put the text on one line, and escape any tag that would close the block around it."""
    return _OWN_TAG.sub("&lt;", one_line(text))


def block(tag: str, lines: Sequence[str]) -> str:
    """Return the lines between an opening and a closing tag, or nothing if there are none."""
    return "\n".join((f"<{tag}>", *lines, f"</{tag}>")) if lines else ""


def line_cost(line: str) -> int:
    """Count the tokens of a line, with its line break."""
    return count_tokens(line) + 1


def room_in(tag: str, max_tokens: int) -> int:
    """Return how many tokens a block of that size has left for lines, after its tags."""
    return max_tokens - line_cost(block(tag, [""]))
