"""Every error that the library raises. A message names the cause and the next step."""

import re
from collections.abc import Callable


class UserMemoryError(Exception):
    """The base class of every error that the library raises."""


class ConfigError(UserMemoryError, ValueError):
    """A setting is wrong or missing."""


class UntrustedSettingError(ConfigError):
    """A setting comes from a folder that the user has not trusted, so it was not obeyed."""


class InvalidInputError(UserMemoryError, ValueError):
    """An argument cannot be used as given."""


class AmbiguousDateError(InvalidInputError):
    """A date can be read in two ways."""


class LimitError(UserMemoryError, ValueError):
    """Input is past a stated limit."""


class NotFoundError(UserMemoryError, LookupError):
    """An id names nothing, or more than one thing."""


class StorageError(UserMemoryError):
    """The store could not be read or written."""


class DamagedStoreError(StorageError):
    """A stored file does not parse. It is left as it is."""


class TransferError(UserMemoryError):
    """A file cannot be imported or exported."""


class ProviderError(UserMemoryError):
    """A model provider or another service failed, or its reply is unusable."""


class VersionConflictError(UserMemoryError):
    """A saved state or a memory has changed since the caller read it. Nothing was changed."""

    def __init__(self, message: str, current_version: int = 0) -> None:
        super().__init__(message)
        self.current_version = current_version


class MissingExtraError(ConfigError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This needs the '{extra}' extra. In a clone of user-memory, run: "
            f"pip install '.[{extra}]'"
        )


def in_terms_of_door(message: str, spell: Callable[[str], str]) -> str:
    """Reword an error message for a door, such as the command line.

    The library names an argument as `dry_run=`. `spell` returns the door's own word for it.
    """
    # Only the library and the command line can repair a store.
    message = message.replace("`repair()`", "`user-memory doctor --repair`")
    return re.sub(r"`(\w+)=`", lambda argument: spell(argument[1]), message)
