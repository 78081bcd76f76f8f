"""Converts records to JSON and back. Fields at their default are left out, for readability."""

import dataclasses
import json
from typing import Any, TypeVar, get_origin

import orjson

from user_memory.core.errors import StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import (
    Archived,
    Change,
    Ending,
    Json,
    Memory,
    Message,
    Review,
    Summary,
)
from user_memory.core.times import instant

FORMAT_VERSION = 3

# The ledger's lists of records, with the class of each list's entries.
RECORD_LISTS: dict[str, type] = {
    "archive": Archived,
    "changes": Change,
    "reviews": Review,
    "summaries": Summary,
}
_STORED_APART = {"user_id", "layout", "mode", "memories", "unreadable", "extra", *RECORD_LISTS}
# Every other field of a ledger is plain JSON, and is stored under its own name.
PLAIN_FIELDS: dict[str, type] = {
    field.name: type(getattr(Ledger("", "", ""), field.name))
    for field in dataclasses.fields(Ledger)
    if field.name not in _STORED_APART
}

Record = TypeVar("Record")


def check_version(version: Any, where: object) -> None:
    """Refuse data of a later format than this release knows. `where` names it in the error."""
    if version is not None and not (isinstance(version, int) and version <= FORMAT_VERSION):
        raise StorageError(
            f"{where} has format version {version!r}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade user-memory; the data is untouched."
        )


def field_defaults(kind: type) -> Json:
    """Return the default of each field of a dataclass, or `MISSING` for a required field."""
    return {
        f.name: f.default if f.default_factory is dataclasses.MISSING else f.default_factory()
        for f in dataclasses.fields(kind)
    }


_DEFAULTS = {kind: field_defaults(kind) for kind in (Memory, Message, *RECORD_LISTS.values())}
_TYPES: dict[type, Json] = {
    kind: {
        f.name: get_origin(f.type) if get_origin(f.type) in (tuple, dict) else f.type
        for f in dataclasses.fields(kind)
    }
    for kind in _DEFAULTS
}


def encode(record: Any) -> Json:
    """Return those fields of a record that differ from their defaults."""
    defaults = _DEFAULTS[type(record)].items()
    return {name: value for name, was in defaults if (value := getattr(record, name)) != was}


def decode(kind: type[Record], data: Any) -> Record:
    """Build a record from its JSON object. Invalid data raises `ValueError` or `TypeError`."""
    if not isinstance(data, dict):
        raise TypeError("it is not an object")
    known = _TYPES[kind].keys() & data.keys()
    return kind(**{name: decode_field(kind, name, data[name]) for name in known})


def decode_field(kind: type, name: str, value: Any) -> Any:
    """Check one field's JSON value, and return it in the type that the record holds."""
    wanted = _TYPES[kind][name]
    if wanted is Memory:
        return decode(Memory, value)
    if wanted is Ending:
        return Ending(value)
    if wanted is tuple and isinstance(value, list):
        return tuple(map(str, value))
    if not (
        wanted is Any or isinstance(value, wanted) or (name == "confidence" and value in (0, 1))
    ):
        raise TypeError(f"{name} has the wrong type")
    if value is not None and (name.endswith("_at") or name in ("at", "held_since")):
        instant(value)
    return value


def dumps(value: Any, *, indent: bool = False) -> bytes:
    """Return a value, which may contain records, as UTF-8 JSON with a final newline."""
    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_APPEND_NEWLINE
    try:
        return orjson.dumps(value, encode, options | (orjson.OPT_INDENT_2 if indent else 0))
    except TypeError:
        # orjson is ten times faster, but refuses integers past 64 bits, such as long card numbers.
        text = json.dumps(value, default=encode, ensure_ascii=False, indent=2 if indent else None)
        return text.encode(errors="backslashreplace") + b"\n"
