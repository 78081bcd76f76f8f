"""Long text as short pieces, since one vector for a paragraph blurs its facts."""

import hashlib
import re

_SENTENCE_END = re.compile(
    r"(?<=[^\W\d_]{3}[.!?])\s+|(?<=[\d)\"”][.!?])\s+|(?<=[;。！？；])\s*|\s*\n\s*"
)


def sentences(text: str, longest: int) -> list[str]:
    """Sentences, lines and a card's fields, each cut at spaces to at most `longest` characters."""
    fitting = re.compile(rf"\S.{{0,{longest - 1}}}(?!\S)|\S{{1,{longest}}}")
    return [part for sentence in _SENTENCE_END.split(text) for part in fitting.findall(sentence)]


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
