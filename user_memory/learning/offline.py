"""Extraction with no chat model: the reader finds the user's own statements."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from user_memory.core.progress import Progress
from user_memory.core.records import Message
from user_memory.extraction.own_words import own_words
from user_memory.extraction.statements import Statement, Utterance, lasting_statements
from user_memory.language.english import may_be_english
from user_memory.services import Services

if TYPE_CHECKING:
    from user_memory.models.reader import Reader

_CHUNK = 50  # messages between two reports of progress

logger = logging.getLogger(__name__)


class OfflineExtractor:
    """It opens the reader when it first has something to read. `progress` follows a download."""

    def __init__(self, services: Services, progress: Progress | None = None) -> None:
        self._services, self._progress = services, progress

    @cached_property
    def _reader(self) -> "Reader | None":
        reader = self._services.reader(self._progress)
        if reader is None and self._services.reader_name:
            logger.warning("Once there is a reader, process the history with `again=`.")
        return reader

    def statements(
        self, messages: Sequence[Message], progress: Progress | None = None
    ) -> list[list[Statement]]:
        """Those of each message. Equal messages are read once."""
        texts = list(dict.fromkeys(message.content for message in messages))
        found: dict[str, list[Statement]] = {}
        for start in range(0, len(texts), _CHUNK):
            chunk = texts[start : start + _CHUNK]
            read = lasting_statements([Utterance(text) for text in chunk], self._reader)
            for text, statements in zip(chunk, read, strict=True):
                found[text] = [statement for statement in statements if statement.sure]
            if progress:
                progress(len(found), len(texts))
        return [found[message.content] for message in messages]

    def cannot_read(self, message: Message) -> bool:
        """Whether the message is in a language that only another reader would know."""
        knows_more = self._reader is not None and not self._reader.english_only
        text = own_words(message.content)
        return not (knows_more or may_be_english(text)) and any(map(str.isalpha, text))
