"""Letting a chat model fill the fields of the profile that the application has defined."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from user_memory.core.errors import InvalidInputError, LimitError
from user_memory.core.records import Ending, Json, Message
from user_memory.core.text import flatten, folded
from user_memory.core.times import instant
from user_memory.extraction.wishes import to_forget
from user_memory.language.secrets import has_secret
from user_memory.learning.batch import WITHDRAWN, Batch
from user_memory.profile import (
    as_next_version,
    differences,
    field_record,
    fields_of,
    held_values,
    required_schema,
)

PROFILE_INSTRUCTIONS = """

`profile` is what the application knows of the user. When the user states the value of a field \
that the tool set_profile offers, set that field, and add no memory for the same fact."""


def shown_profile(batch: Batch) -> Json:
    """Return the profile's values for a prompt, without any that holds a secret."""
    values = held_values(batch.memories.values(), required_schema(batch.engine))
    return {name: value for name, value in values.items() if not _holds_secret(name, value)}


def stage_fields(batch: Batch, fields: Json, cited: Sequence[Message], again: bool) -> Json:
    """Stage the values that the cited messages give the fields. None unsets a field.

    `again` says that the messages were read before. The result names each field that was refused,
    with the reason.
    """
    objections = {
        name: _objection(batch, name, value, cited, again) for name, value in fields.items()
    }
    refused = {name: objection for name, objection in objections.items() if objection}
    allowed = {name: value for name, value in fields.items() if name not in refused}
    # Some values are valid only together, so they are tried one by one only if that fails.
    with suppress(InvalidInputError, LimitError):
        _stage(batch, allowed, cited)
        return refused
    for name, value in allowed.items():
        try:
            _stage(batch, {name: value}, cited)
        except (InvalidInputError, LimitError) as error:
            refused[name] = str(error)
    return refused


def _objection(
    batch: Batch, name: str, value: Any, cited: Sequence[Message], again: bool
) -> str | None:
    """Say why the model may not give the field this value, whatever its type, or return None."""
    writable = required_schema(batch.engine).writable
    if name not in writable:
        return f"That field cannot be set. Use {', '.join(writable)}."
    if _holds_secret(name, value):
        return "Secrets such as keys and passwords are not stored."
    taken_back = (fact for message in cited for fact in to_forget(message.content))
    if value and any(folded(flatten(value)) in folded(fact) for fact in taken_back):
        return "The user asked to forget that, so it is not stored."
    changes = _times_of_changes(batch, name)
    said = max(instant(message.timestamp) for message in cited)
    is_undated = any("undated" in message.metadata for message in cited)
    if changes and (again or is_undated or said < max(changes)):
        return "That field may have been changed since these messages, so it stays."
    return None


def _times_of_changes(batch: Batch, name: str) -> list[float]:
    """Return when the field's values were said, and when a person or a program removed one."""
    past = [entry for entry in batch.seen.archive if entry.memory.profile_field == name]
    stamps = [entry.memory.said if entry.reason == WITHDRAWN else entry.ended_at for entry in past]
    if held := fields_of(batch.memories.values()).get(name):
        stamps.append(held.said)
    return list(map(instant, stamps))


def _stage(batch: Batch, fields: Json, cited: Sequence[Message]) -> None:
    schema, held = required_schema(batch.engine), fields_of(batch.memories.values())
    for name, value in differences(schema, held.values(), fields).items():
        before = held.get(name)
        if value is None:
            batch.retire(held[name], Ending.DELETED, WITHDRAWN)
            continue
        record = batch.draft(None, cited, current=field_record(batch.mode.layout, name, value))
        record = replace(record, created_at=record.said, version=1)
        batch.write(before, as_next_version(record, before))


def _holds_secret(name: str, value: Any) -> bool:
    return has_secret(f"{name}: {json.dumps(value, ensure_ascii=False)}")
