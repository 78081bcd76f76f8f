"""The reader: a small local model that compares notes and finds facts. See docs/reader.md."""

from user_memory.models.model_files import ModelUnavailableError
from user_memory.models.reader.encoder import MultilingualEncoder, open_multilingual_encoder
from user_memory.models.reader.questions import (
    BOTH,
    ENDS,
    NEITHER,
    PARTLY,
    PERSON,
    PROJECT,
    SAME,
    Passage,
    Reader,
    open_reader,
    reader_name,
)

__all__ = [
    "BOTH",
    "ENDS",
    "NEITHER",
    "PARTLY",
    "PERSON",
    "PROJECT",
    "SAME",
    "ModelUnavailableError",
    "MultilingualEncoder",
    "Passage",
    "Reader",
    "open_multilingual_encoder",
    "open_reader",
    "reader_name",
]
