"""Records to JSON and back. Fields at their default are left out, to keep files readable."""

import dataclasses
import json
from typing import Any, TypeVar

import orjson

from user_memory.errors import StorageError
from user_memory.records import Archived, Change, Ending, Json, Memory, Message, Review, Summary
from user_memory.times import instant

FORMAT_VERSION = 1

# The lists of records in a ledger, and its fields that are plain JSON.
RECORD_LISTS: dict[str, type] = {
    "archive": Archived,
    "changes": Change,
    "reviews": Review,
    "summaries": Summary,
}
PLAIN_FIELDS: dict[str, type] = {"kept_apart": dict, "spent_origins": list, "progress": dict}

Record = TypeVar("Record")


def check_version(version: Any, where: object) -> None:
    if version is not None and not (isinstance(version, int) and version <= FORMAT_VERSION):
        raise StorageError(
            f"{where} has format version {version!r}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade user-memory; the data is untouched."
        )


def _field_defaults(kind: type) -> Json:
    return {
        f.name: f.default if f.default_factory is dataclasses.MISSING else f.default_factory()
        for f in dataclasses.fields(kind)
    }


_DEFAULTS = {kind: _field_defaults(kind) for kind in (Memory, Message, *RECORD_LISTS.values())}


def encode(record: Any) -> Json:
    defaults = _DEFAULTS[type(record)].items()
    return {name: value for name, was in defaults if (value := getattr(record, name)) != was}


def decode(kind: type[Record], data: Any) -> Record:
    """Raises `ValueError` or `TypeError` for data that would fail later."""
    if not isinstance(data, dict):
        raise TypeError("it is not an object")
    defaults = _DEFAULTS[kind]
    return kind(**{name: _field(name, value, defaults.get(name)) for name, value in data.items()})


def _field(name: str, value: Any, default: Any) -> Any:
    if name == "memory":
        return decode(Memory, value)
    if name == "ending":
        return Ending(value)
    if isinstance(default, tuple) and isinstance(value, list):
        return tuple(map(str, value))
    if value is not None and (name.endswith("_at") or name in ("at", "held_since")):
        instant(value)
    elif (isinstance(default, tuple | dict | int) and not isinstance(value, type(default))) or (
        name == "confidence" and not isinstance(value, int | float | None)
    ):
        raise TypeError(f"{name} has the wrong type")
    return value


def dumps(value: Any, *, indent: bool = False) -> bytes:
    """UTF-8 JSON with a final newline. Records may stand anywhere in `value`."""
    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_APPEND_NEWLINE
    try:
        return orjson.dumps(value, encode, options | (orjson.OPT_INDENT_2 if indent else 0))
    except TypeError:
        # orjson is ten times faster, but refuses integers past 64 bits, such as long card numbers.
        text = json.dumps(value, default=encode, ensure_ascii=False, indent=2 if indent else None)
        return text.encode(errors="backslashreplace") + b"\n"
