"""These names have moved to `language.words`."""

from user_memory.language.words import cut as cut
from user_memory.language.words import key_of as key_of
from user_memory.language.words import packed as packed
from user_memory.language.words import sentences as sentences
