"""Loading the word tables of `cues.toml`, and bringing text into the form that they match."""

import re
import tomllib
from importlib.resources import files

_TABLES = tomllib.loads((files(__package__) / "cues.toml").read_text("utf-8"))
_WRITTEN_OUT = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "let's": "let us",
    "n't": " not",
    "'m": " am",
    "'re": " are",
    "'ve": " have",
    "'ll": " will",
    "'d": " would",
    "'s": " is",  # This is wrong for a possessive, but no table has one.
    "im": "i am",
    "ive": "i have",
    "dont": "do not",
    "cant": "can not",
    "weve": "we have",
}
_CONTRACTION = re.compile(
    "|".join(rf"{short}\b" if "'" in short else rf"\b{short}\b" for short in _WRITTEN_OUT)
)


def plain(text: str) -> str:
    """Return the words and commas of a text in lower case, with contractions written out."""
    text = _CONTRACTION.sub(lambda short: _WRITTEN_OUT[short[0]], text.lower().replace("’", "'"))
    return " ".join(re.findall(r"\w+|[,;:]", re.sub(r"\s-\s|[–—]", ",", text)))


def entries(name: str) -> list[str]:
    """Return the phrases of the table `section.key`."""
    section, key = name.split(".")
    return [" ".join(entry.split()) for entry in _TABLES[section][key].split(",")]


def pattern(*names: str) -> str:
    """Return a regular expression for any whole phrase of these tables, the longest first."""
    phrases = sorted((entry for name in names for entry in entries(name)), key=len, reverse=True)
    return r"\b(?:{})\b".format("|".join(re.escape(p).replace(r"\*", r"\w*") for p in phrases))


def anywhere(name: str) -> re.Pattern[str]:
    """Compile a pattern that finds a phrase even inside a word, for languages without spaces."""
    return re.compile("|".join(map(re.escape, entries(name))))


def table(*names: str) -> re.Pattern[str]:
    """Compile the `pattern` of these tables."""
    return re.compile(pattern(*names))
