"""Letting a chat model fill the fields of the profile that the application has defined."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Ending, Json, Message
from user_memory.core.times import instant
from user_memory.language.secrets import has_secret
from user_memory.learning.batch import Batch
from user_memory.learning.rereading import AlreadyStored
from user_memory.profile import field_record, fields_of, held_values, required_schema

PROFILE_INSTRUCTIONS = """

`profile` is what the application knows of the user. When the user states the value of a field \
that the tool set_profile offers, set that field, and add no memory for the same fact."""


def shown_profile(batch: Batch) -> Json:
    """Return the profile's values for a prompt, without any that holds a secret."""
    values = held_values(batch.memories.values(), required_schema(batch.engine))
    return {name: value for name, value in values.items() if not _holds_secret(name, value)}


def stage_field(
    batch: Batch, name: str, value: Any, cited: Sequence[Message], stored: AlreadyStored | None
) -> None:
    """Stage the value that the cited messages give a field. None unsets it.

    Raises:
        InvalidInputError: The model may not set that field, or not to that value.
    """
    schema = required_schema(batch.engine)
    if name not in schema.writable:
        raise InvalidInputError(f"That field cannot be set. Use {', '.join(schema.writable)}.")
    held = fields_of(batch.memories.values()).get(name)
    said = max(instant(message.timestamp) for message in cited)
    is_undated = any("undated" in message.metadata for message in cited)
    if held and (said < instant(held.said) or is_undated):
        raise InvalidInputError("Its present value may be newer than these messages, so it stays.")
    if value is None:
        if held:
            batch.retire(held, Ending.DELETED, "the conversation withdrew it")
        return

    values = held_values(batch.memories.values(), schema)
    value = schema.checked({name: value}, values)[name]
    if _holds_secret(name, value):
        raise InvalidInputError("Secrets such as keys and passwords are not stored.")
    record = field_record(batch.mode.layout, name, value)
    if stored and stored.has(batch.mode.text(record), cited[-1]):
        raise InvalidInputError("That is known already, or was withdrawn.")
    if value != values.get(name):
        record = batch.draft(None, cited, current=record)
        created_at = held.created_at if held else record.said
        version = held.version + 1 if held else 1
        batch.write(held, replace(record, created_at=created_at, version=version))


def _holds_secret(name: str, value: Any) -> bool:
    return has_secret(f"{name}: {json.dumps(value, ensure_ascii=False)}")
