"""Reading the settings from `Config`, the environment and files, and trusting a folder's files.

The current folder may be a stranger's repository. Its settings are read like any others, but they
are marked as untrusted, and `Settings` refuses the dangerous ones when they are used.
"""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from os.path import isdir, isfile  # Unlike `Path`'s, these bear a folder that cannot be entered.
from pathlib import Path
from typing import Any, ClassVar

from user_memory.core.errors import ConfigError
from user_memory.core.paths import PathLike, expanded, make_private_folder
from user_memory.core.records import digest
from user_memory.core.settings import FOLDERS, SETTINGS, Found, Settings, Source, preset_named

_FOLDER_FILES = (".env.local", ".env")


def user_config_file() -> Path:
    """Return the path of the settings file that counts in every folder."""
    import platformdirs

    return Path(platformdirs.user_config_dir("user-memory", appauthor=False), "config.env")


def load_settings(env_file: PathLike | None = None, *, current_folder: bool = True) -> Settings:
    """Return the settings as `Config`, the environment and the settings files have them now.

    Args:
        env_file: A file to read in place of `.env`. Naming it counts as trusting it.
        current_folder: If False, nothing in the folder that the program runs in counts.
    """
    named = env_file or Config.env_file
    if named and not isfile(expanded(named)):  # noqa: PTH113
        raise ConfigError(f"The settings file {named} does not exist. Check `env_file=`.")
    trusted_files = [expanded(path) for path in (named, user_config_file()) if path]
    folder_files = _FOLDER_FILES[: 1 if named else 2] if current_folder else ()

    assigned = {name: value for name, value in vars(Config).items() if name in SETTINGS}
    sources = [Source("Config", assigned), Source("the environment", _filled_in(os.environ))]
    for path in (*map(expanded, folder_files), *trusted_files):
        if isfile(path):  # noqa: PTH113
            source = _read_file(path)
            sources.append(source if path in trusted_files else _marked_unless_trusted(source))
    if current_folder and isdir("data/memories"):  # noqa: PTH112
        places = {name: f"data/{part}" for name, part in FOLDERS.items()}
        sources.append(_marked_unless_trusted(Source("./data/memories", places, Path.cwd())))
    return Settings(sources)


def _marked_unless_trusted(source: Source) -> Source:
    if source.folder and (_is_folder_of_script(source.folder) or is_trusted(source.folder)):
        return source
    return source._replace(untrusted=frozenset(source.values))


def _is_folder_of_script(folder: Path) -> bool:
    """Tell whether the running program's script is there: its code can do more than a setting."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if not (script and isfile(script)):  # noqa: PTH113
        return False
    return Path(script).resolve().parent == folder.resolve()


def settings_needing_trust(folder: Path) -> list[tuple[Path, str, str]]:
    """Return the file, variable and value of each setting in a folder that trust is about."""
    return [
        (path, variable, str(value))
        for path in (folder / name for name in _FOLDER_FILES)
        if isfile(path)  # noqa: PTH113
        for variable, value in sorted(_read_file(path).values.items())
        if SETTINGS[variable].needs_trust != "never"
    ]


def _trust_file(folder: Path) -> Path:
    return user_config_file().parent / "trusted" / digest(folder.resolve())


def _trust_record(folder: Path) -> bytes:
    """Name the folder and its present settings. These are hashed, since some are keys."""
    found = [(path.name, name, value) for path, name, value in settings_needing_trust(folder)]
    fingerprint = hashlib.sha256(ascii(found).encode()).hexdigest()
    return os.fsencode(f"{folder.resolve()}\n{fingerprint}\n")


def is_trusted(folder: Path) -> bool:
    """Tell whether the user has trusted the folder, with the settings that it has now."""
    try:
        return _trust_file(folder).read_bytes() == _trust_record(folder)
    except OSError:
        return False


def trust(folder: Path) -> None:
    """Let the folder's settings files take full effect, until one that needs trust changes."""
    record, path = _trust_record(folder), _trust_file(folder)
    make_private_folder(path.parent)
    path.touch(0o600)
    path.write_bytes(record)


def revoke_trust(folder: Path) -> bool:
    """Stop trusting the folder, and tell whether it had been trusted."""
    try:
        _trust_file(folder).unlink()
    except FileNotFoundError:
        return False
    return True


def _filled_in(values: Mapping[str, str | None]) -> dict[str, str]:
    texts = {name: (values.get(name) or "").strip() for name in SETTINGS}
    return {name: text for name, text in texts.items() if text}


def _read_file(path: Path) -> Source:
    stat = path.stat()
    return _parse_file(path, stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=8)
def _parse_file(path: Path, _modified: int, _size: int) -> Source:
    """Parse a settings file. Its time and size are arguments so that a change misses the cache."""
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read {path} ({error}). Save it as readable UTF-8.") from None
    return Source(str(path), _filled_in(values), path.parent)


class LiveSettings(Settings):
    """Settings that are read anew at each use, and so follow later assignments to `Config`."""

    def sources(self) -> Sequence[Source]:
        return (*super().sources(), *load_settings().sources())

    def look_up(self, variable: str) -> Found:
        return self._obeyed(variable)


class _SettingsAsAttributes(type):
    """Looks a setting up when it is read, so that importing `Config` has no effect."""

    def __getattr__(cls, name: str) -> Any:
        if name not in SETTINGS:
            raise AttributeError(name)
        return load_settings().look_up(name).value

    def __setattr__(cls, name: str, value: Any) -> None:
        if name in SETTINGS:
            value = SETTINGS[name].parsed(value, "Config")
        super().__setattr__(name, value)


class Config(metaclass=_SettingsAsAttributes):
    """Has each setting as an attribute. Assign one to override it, and delete it to go back."""

    env_file: ClassVar[Path | None] = None

    @classmethod
    def create_directories(cls) -> None:
        """Create the folders for memories and conversations."""
        for name in FOLDERS:
            try:
                make_private_folder(Path(getattr(cls, name)))
            except OSError as error:
                raise ConfigError(f"Cannot create {name}: {error}. Choose another.") from None

    @classmethod
    def validate(cls, provider: str | None = None) -> bool:
        """Return True, or raise a `ConfigError` for a wrong value or the provider's missing key."""
        load_settings().validate(provider)
        return True

    @classmethod
    def get_api_key(cls, provider: str | None = None) -> str | None:
        """Return the key of the given provider, or else of the one that PROVIDER names."""
        name = provider or cls.PROVIDER
        variable = preset_named(name).key_variable if name else None
        return getattr(cls, variable) if variable else None
