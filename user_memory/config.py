"""Reading the settings from `Config`, the environment and files. Only doors call this."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from user_memory.core.errors import ConfigError
from user_memory.core.paths import PathLike, expanded, make_private_folder
from user_memory.core.settings import FOLDERS, SETTINGS, Found, Settings, Source, preset_named


def user_config_file() -> Path:
    """The settings file that counts in every folder."""
    import platformdirs

    return Path(platformdirs.user_config_dir("user-memory", appauthor=False), "config.env")


def load_settings(env_file: PathLike | None = None, *, current_folder: bool = True) -> Settings:
    """The settings as `Config`, the environment and the settings files have them now.

    `env_file` is read in place of `.env`. Without `current_folder`, nothing in the folder that the
    program runs in counts, as it must not for a program that runs in other people's repositories.
    """
    named = env_file or Config.env_file
    # Unlike `Path.is_file`, this bears a folder that cannot be entered, as under sudo.
    is_file = os.path.isfile
    if named and not is_file(expanded(named)):
        raise ConfigError(f"The settings file {named} does not exist. Check `env_file=`.")
    paths = [".env.local", named or ".env"] if current_folder else [named]
    files = [expanded(path) for path in (*paths, user_config_file()) if path]

    assigned = {name: value for name, value in vars(Config).items() if name in SETTINGS}
    sources = [Source("Config", assigned), Source("the environment", _filled_in(os.environ))]
    sources += [_read_file(path) for path in files if is_file(path)]
    if current_folder and os.path.isdir("data/memories"):  # noqa: PTH112
        sources.append(Source("default", {name: f"data/{part}" for name, part in FOLDERS.items()}))
    return Settings(sources)


def _filled_in(values: Mapping[str, str | None]) -> dict[str, str]:
    texts = {name: (values.get(name) or "").strip() for name in SETTINGS}
    return {name: text for name, text in texts.items() if text}


def _read_file(path: Path) -> Source:
    stat = path.stat()
    return _parse_file(path, stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=8)
def _parse_file(path: Path, _modified: int, _size: int) -> Source:
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read {path} ({error}). Save it as readable UTF-8.") from None
    return Source(str(path), _filled_in(values), path.parent)


class LiveSettings(Settings):
    """For objects made without settings: they follow later assignments to `Config`."""

    def sources(self) -> Sequence[Source]:
        return (*super().sources(), *load_settings().sources())

    def look_up(self, variable: str) -> Found:
        return Settings(self.sources()).look_up(variable)


class _SettingsAsAttributes(type):
    """Looks a setting up when it is read, so that importing has no effect."""

    def __getattr__(cls, name: str) -> Any:
        if name not in SETTINGS:
            raise AttributeError(name)
        return load_settings().look_up(name).value

    def __setattr__(cls, name: str, value: Any) -> None:
        if name in SETTINGS:
            value = SETTINGS[name].parsed(value, "Config")
        super().__setattr__(name, value)


class Config(metaclass=_SettingsAsAttributes):
    """Each setting is an attribute. Assign one to override it; delete it to go back."""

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
        """True, or a `ConfigError` for the first bad value or the provider's missing key."""
        load_settings().validate(provider)
        return True

    @classmethod
    def get_api_key(cls, provider: str | None = None) -> str | None:
        """The key of that provider, or of the one that is set."""
        name = provider or cls.PROVIDER
        variable = preset_named(name).key_variable if name else None
        return getattr(cls, variable) if variable else None
