"""The fields of a profile as an application defines them, by a pydantic model or a JSON Schema."""

import copy
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Union

from user_memory.core.errors import ConfigError, InvalidInputError
from user_memory.core.limits import checked_json
from user_memory.core.paths import PathLike, expanded
from user_memory.core.records import Json

if TYPE_CHECKING:
    from pydantic import BaseModel

ProfileDefinition = Union["type[BaseModel]", Json, PathLike]

_FIELD_NAME = re.compile(r"[\w -]{1,100}")


class ProfileSchema(ABC):
    """Checks the values of a profile. Everywhere else they are plain JSON values.

    Attributes:
        fields: The JSON Schema of each field, by its name.
        writable: Those of the fields that a chat model may set.
        definitions: The shared parts of the schema, to which the fields may refer.
    """

    def __init__(self, schema: Json) -> None:
        self.fields: Json = schema.get("properties") or {}
        if not self.fields:
            raise ConfigError('The profile has no fields. In a JSON Schema, give "properties".')
        for name, field in self.fields.items():
            if '"writeOnly": true' in json.dumps(field):
                raise ConfigError(
                    f"The profile's field {name[:100]!r} is a secret, but a profile goes into "
                    "prompts. Keep it elsewhere."
                )
            if not (_FIELD_NAME.fullmatch(name) and isinstance(field, dict)):
                raise ConfigError(
                    f"The profile's field {name[:100]!r} cannot be used. Name it with letters, "
                    "digits, spaces, _ and -, and describe it with an object."
                )
        self.definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        self.writable = {
            name: field for name, field in self.fields.items() if not self._is_read_only(field)
        }

    def _is_read_only(self, field: Json) -> bool:
        """Tell whether a field is read-only or has a read-only part, since it is set as a whole."""
        unseen = {name: part for group in self.definitions.values() for name, part in group.items()}
        pending: list[Any] = [field]
        while pending:
            part = pending.pop()
            if isinstance(part, list):
                pending += part
            elif isinstance(part, dict):
                if part.get("readOnly") is True:
                    return True
                referred = str(part.get("$ref", "")).rpartition("/")[2]
                pending += [*part.values(), unseen.pop(referred, None)]
        return False

    def checked(self, changes: Mapping[str, Any], held: Json) -> Json:
        """Return new values as they are to be stored, beside the valid values that are `held`.

        Raises:
            InvalidInputError: A field is unknown, or its value is not allowed.
        """
        for unknown in changes.keys() - self.fields.keys():
            raise InvalidInputError(
                f"The profile has no field {str(unknown)[:100]!r}. Use {', '.join(self.fields)}."
            )
        values = {**held, **changes}
        for name, problem in self.problems(values).items():
            what = f"The profile's {name}" if name else "The profile"
            raise InvalidInputError(f"{what} is not valid: {problem[:300]}. Give another value.")
        return {
            name: checked_json(self._as_json(name, values), f"The profile's {name}")
            for name in changes
        }

    def is_allowed(self, name: str, value: Any) -> bool:
        """Tell whether the field, looked at alone, may have the value."""
        return name in self.fields and name not in self.problems({name: value})

    @abstractmethod
    def problems(self, values: Json) -> dict[str, str]:
        """Say what is wrong, by the field's name, or under "" if it concerns several fields."""

    @abstractmethod
    def build(self, values: Json) -> Any:
        """Return the profile as the application gets it, with defaults for the missing fields."""

    def _as_json(self, name: str, values: Json) -> Any:
        return values[name]


class _PydanticSchema(ProfileSchema):
    def __init__(self, model: "type[BaseModel]") -> None:
        for name, field in model.model_fields.items():
            if field.is_required():
                raise ConfigError(
                    f"{model.__name__}.{name} needs a default, such as None, since a new user's "
                    "profile is empty."
                )
        super().__init__(model.model_json_schema(by_alias=False))
        self._model = model
        frozen = {name for name, field in model.model_fields.items() if field.frozen}
        self.writable = {name: each for name, each in self.writable.items() if name not in frozen}

    def problems(self, values: Json) -> dict[str, str]:
        from pydantic import ValidationError

        try:
            self.build(values)
        except ValidationError as error:
            return {str(next(iter(each["loc"]), "")): each["msg"] for each in error.errors()}
        except (AttributeError, TypeError) as error:  # A validator was given an unexpected type.
            return {"": str(error)}
        return {}

    def build(self, values: Json) -> Any:
        # Stored values are JSON, in which even a strict model must take a date as a text.
        return self._model.model_validate(values, strict=False, by_name=True, by_alias=True)

    def _as_json(self, name: str, values: Json) -> Any:
        """Return a JSON value that reads back as the same.

        That is usually pydantic's own form. But a serializer, or a validator that changes a value
        each time, would spoil that, so the value as it was given is tried next.
        """
        from pydantic_core import to_jsonable_python

        profile = self.build(values)
        dumped = profile.model_dump(mode="json", by_alias=False, round_trip=True).get(name)
        for form in (dumped, to_jsonable_python(values[name], serialize_unknown=True)):
            stored = {**values, name: form}
            is_valid = not self.problems(stored)
            if is_valid and getattr(self.build(stored), name) == getattr(profile, name):
                return form
        raise InvalidInputError(f"The profile's {name} would change as JSON. Give plain data.")


class _JsonSchema(ProfileSchema):
    def __init__(self, schema: Any, source: str) -> None:
        from jsonschema import SchemaError, validators
        from referencing import Registry

        if not isinstance(schema, dict):
            raise ConfigError(f"{source} is not a JSON Schema. Give a JSON object.")
        kind = validators.validator_for(schema)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise ConfigError(f"{source} is not a valid JSON Schema: {error.message}.") from None
        super().__init__(schema)
        # A profile is filled bit by bit, so no field can be required. With an empty registry, a
        # reference to another address is never fetched.
        partial = {key: value for key, value in schema.items() if key != "required"}
        self._validator = kind(partial, format_checker=kind.FORMAT_CHECKER, registry=Registry())

    def problems(self, values: Json) -> dict[str, str]:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(self._validator.iter_errors(values))
        except Unresolvable as error:
            raise ConfigError(
                f"The profile's schema refers to {error.ref}. Put that part under its $defs."
            ) from None
        return {str(next(iter(error.path), "")): error.message for error in errors}

    def build(self, values: Json) -> Any:
        defaults = {name: field.get("default") for name, field in self.fields.items()}
        return copy.deepcopy(defaults) | values


def open_schema(definition: ProfileDefinition) -> ProfileSchema:
    """Return the schema of a pydantic model, a dict or a JSON file, or raise `ConfigError`."""
    if isinstance(definition, type) and hasattr(definition, "model_json_schema"):
        return _PydanticSchema(definition)
    if not isinstance(definition, str | os.PathLike):
        return _JsonSchema(definition, "The profile")
    path = expanded(definition)
    try:
        schema = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"The profile's schema {path} cannot be read ({error}). Fix it, or name another."
        ) from None
    return _JsonSchema(schema, str(path))
