"""What the index records about a message besides its terms."""

from user_memory.records import Message
from user_memory.search.pieces import key_of, packed, sentences

_PIECE = 600
_MOST_PIECES = 4


def pieces_of(message: Message) -> list[str]:
    """What is embedded. The rest of a long message is found by its words."""
    text = message.content[: _PIECE * _MOST_PIECES].strip() or "..."
    return [text] if len(text) <= _PIECE else packed(sentences(text, _PIECE), _PIECE)[:_MOST_PIECES]


def vector_key(message: Message) -> int:
    """The key of the first piece; the others count up from it."""
    return key_of(message.content)


def traits_of(message: Message, spoken: list[str]) -> int:
    return int("?" in message.content)
