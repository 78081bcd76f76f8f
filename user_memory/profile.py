"""The user's profile, whose fields the application defines.

Each field that is set is one pinned memory under a fixed id. So it has versions, and is undone,
merged, exported and erased as any other memory is. Among notes it reads "plan: free".
"""

import copy
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from user_memory.core.errors import ConfigError
from user_memory.core.profile_schema import ProfileSchema
from user_memory.core.records import DEFAULT_SESSION, PROFILE, Ending, Json, Memory
from user_memory.core.times import now
from user_memory.engine import Engine
from user_memory.modes import AdvancedCards, Cards

logger = logging.getLogger(__name__)


def read(engine: Engine) -> Any:
    """Return the profile in the application's own form, or as a dict if it has defined none."""
    schema, records = engine.services.profile_schema, engine.read().memories.values()
    values = held_values(records, schema)
    if schema is None:
        return values
    for name in sorted(fields_of(records).keys() & schema.fields.keys() - values.keys()):
        logger.warning("The profile's stored %s does not fit its schema. Set it again.", name)
    return schema.build(values)


def change(engine: Engine, changes: Mapping[str, Any]) -> Any:
    """Set the fields, all or none, and return the profile. None unsets a field."""
    schema = required_schema(engine)
    # The values are checked before the transaction too, which would create a store that is missing.
    if differences(schema, engine.read().memories.values(), changes):
        with engine.edit("profile", "set in the profile") as edit:
            held = fields_of(edit.ledger.memories.values())
            for name, value in differences(schema, held.values(), changes).items():
                if value is None:
                    edit.retire(held[name].id, Ending.DELETED, "unset in the profile")
                    continue
                record = field_record(edit.ledger.layout, name, value)
                if name in held:
                    edit.revise(held[name], as_next_version(record, held[name]))
                else:
                    edit.add(record)
    return read(engine)


def required_schema(engine: Engine) -> ProfileSchema:
    """Return the profile's schema, or raise `ConfigError` if the application has defined none."""
    if engine.services.profile_schema is None:
        raise ConfigError(
            "No profile is defined. Set PROFILE_SCHEMA to a JSON Schema file of its fields, or "
            "pass a profile to MemoryClient."
        )
    return engine.services.profile_schema


def differences(
    schema: ProfileSchema, records: Iterable[Memory], changes: Mapping[str, Any]
) -> Json:
    """Check the changes, and return those that change something, as they are to be stored."""
    held = fields_of(records)
    values = held_values(held.values(), schema)
    # A stored field may be unset even if the schema has dropped it since.
    unset = [name for name, value in changes.items() if value is None and name in held]
    staying = {name: value for name, value in values.items() if name not in unset}
    given = {
        name: value
        for name, value in changes.items()
        if name not in unset and (value is not None or name not in schema.fields)
    }
    checked = schema.checked(given, staying)
    differing = {name: value for name, value in checked.items() if value != values.get(name)}
    return differing | dict.fromkeys(unset)


def fields_of(records: Iterable[Memory]) -> dict[str, Memory]:
    """Return the memories that hold a field of the profile, by the field's name."""
    return {name: memory for memory in records if (name := memory.profile_field)}


def held_values(records: Iterable[Memory], schema: ProfileSchema | None) -> Json:
    """Return the stored values by field. With a schema, only those that it allows."""
    values = {name: _value_of(name, memory, schema) for name, memory in fields_of(records).items()}
    if schema is None:
        return values
    values = {name: value for name, value in values.items() if name in schema.fields}
    while values and (problems := schema.problems(values)):
        # If the values fail only in combination, the last of them gives way.
        for name in problems.keys() & values.keys() or [list(values)[-1]]:
            del values[name]
    return values


def field_record(layout: str, name: str, value: Any) -> Memory:
    """Return the memory that holds a field's value, in the shape of the user's other memories."""
    key: tuple[str, ...] = ()
    content: Any = f"{name}: {_as_text(value)}"
    if layout == Cards.layout:
        key, content = (PROFILE, "fields", name), value
    elif layout == AdvancedCards.layout:
        key, content = (PROFILE, name), {**AdvancedCards.DEFAULT_FIELDS, "content": value}
    memory_id, moment = ".".join(key or (PROFILE, name)), now()
    return Memory(memory_id, content, DEFAULT_SESSION, moment, moment, key=key, pinned=True)


def as_next_version(record: Memory, held: Memory | None) -> Memory:
    """Return a field's new record as the version after the one that is held, if one is."""
    if held is None:
        return record
    return replace(record, created_at=held.created_at, version=held.version + 1)


def in_layout(memory: Memory, layout: str) -> Memory:
    """Return a field's record for a user whose memories have another shape."""
    name = str(memory.profile_field)
    shaped = field_record(layout, name, _value_of(name, memory, None))
    return replace(memory, id=shaped.id, key=shaped.key, content=shaped.content)


def _value_of(name: str, memory: Memory, schema: ProfileSchema | None) -> Any:
    if not memory.key:
        return value_from_text(name, memory.content.removeprefix(f"{name}: "), schema)
    is_simple_card = len(memory.key) == 3
    return copy.deepcopy(memory.content if is_simple_card else memory.content.get("content"))


def _as_text(value: Any) -> str:
    """Write a value as JSON, but a text without quotes wherever that cannot be misread."""
    if isinstance(value, str) and value.strip() and value_from_text("", value, None) == value:
        return value
    return json.dumps(value, ensure_ascii=False)


def value_from_text(name: str, text: str, schema: ProfileSchema | None) -> Any:
    """Read a typed value as JSON, or as plain text if it is no JSON that the field allows."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    is_meant_as_text = (
        schema and not schema.is_allowed(name, value) and schema.is_allowed(name, text)
    )
    return text if is_meant_as_text else value
