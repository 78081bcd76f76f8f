"""These names have moved to `language.words`."""

from user_memory.language.words import may_be_english as may_be_english
