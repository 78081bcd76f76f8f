"""What the index records about a message besides its terms."""

import re
from enum import IntFlag, auto

from user_memory.records import Message
from user_memory.search.language import TIME_WORDS
from user_memory.search.pieces import key_of, packed, sentences

_PIECE = 600
_MOST_PIECES = 4
# A title or a capitalised word, but not one that greets or thanks the listener.
_NAME = re.compile(r'["“]|[a-z] (?<!Hey )(?<!Hi )(?<!Thanks )[A-Z][a-z]')


class Trait(IntFlag):
    BY_USER = auto()
    BY_ASSISTANT = auto()
    ASKS = auto()
    ENDS_ASKING = auto()
    ABOUT_SELF = auto()
    ABOUT_LISTENER = auto()
    TELLS_TIME = auto()
    NAMES_SOMETHING = auto()


def pieces_of(message: Message) -> list[str]:
    """What is embedded. The rest of a long message is found by its words."""
    text = message.content[: _PIECE * _MOST_PIECES].strip() or "..."
    return [text] if len(text) <= _PIECE else packed(sentences(text, _PIECE), _PIECE)[:_MOST_PIECES]


def vector_key(message: Message) -> int:
    """The key of the first piece; the others count up from it."""
    return key_of(message.content)


def traits_of(message: Message, spoken: list[str]) -> int:
    used, start = set(spoken), message.content[:_PIECE]
    holds = {
        Trait.BY_USER: message.role == "user",
        Trait.BY_ASSISTANT: message.role == "assistant",
        Trait.ASKS: "?" in start or "？" in start,
        Trait.ENDS_ASKING: message.content.rstrip().endswith(("?", "？")),
        Trait.ABOUT_SELF: not used.isdisjoint(("i", "my", "me", "we", "our")),
        Trait.ABOUT_LISTENER: not used.isdisjoint(("you", "your")),
        Trait.TELLS_TIME: not used.isdisjoint(TIME_WORDS),
        Trait.NAMES_SOMETHING: bool(_NAME.search(start)),
    }
    return sum(trait.value for trait, true in holds.items() if true)
