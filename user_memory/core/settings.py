"""Every setting, with its type, its default and the trust that it needs.

Nothing here reads the environment or a file. `config.load_settings` does, and makes a `Settings`.
"""

import copy
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

from user_memory.core.errors import ConfigError, UntrustedSettingError
from user_memory.core.paths import expanded, stays_inside
from user_memory.core.records import MemoryMode
from user_memory.core.times import parse_time


class Preset(NamedTuple):
    """How to reach a provider."""

    key_variable: str | None
    base_url: str
    default_model: str | None = None
    context_length: int | None = None  # only where it is small enough to matter


# These run a coding agent's own command under the user's login, so they have no key and no address.
HOST_PROVIDERS = ("claude-code", "codex")
_MOONSHOT = Preset("MOONSHOT_API_KEY", "https://api.moonshot.cn/v1", "kimi-k3")
PRESETS = {
    "openai": Preset("OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-6-luna"),
    "ollama": Preset(None, "http://localhost:11434/v1", context_length=4_096),
    "kimi": _MOONSHOT,
    "moonshot": _MOONSHOT,
    "siliconflow": Preset(
        "SILICONFLOW_API_KEY", "https://api.siliconflow.cn/v1", "deepseek-ai/DeepSeek-V4-Pro"
    ),
    "doubao": Preset(
        "DOUBAO_API_KEY",
        "https://ark.cn-beijing.volces.com/api/v3",
        "doubao-seed-2-1-turbo-260628",
    ),
    "openrouter": Preset(
        "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "google/gemini-3.5-flash"
    ),
    **dict.fromkeys(HOST_PROVIDERS, Preset(None, "")),
}


def preset_named(name: str) -> Preset:
    """Return a provider's preset, or raise a `ConfigError` that lists the known providers."""
    if name.lower() not in PRESETS:
        raise ConfigError(f"Unknown provider {name!r}. Use one of {', '.join(PRESETS)}.")
    return PRESETS[name.lower()]


Value = TypeVar("Value")

DEFAULT_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
FOLDERS = {"MEMORY_STORAGE_DIR": "memories", "CONVERSATION_HISTORY_DIR": "conversations"}
# A program adds its own modes here, through `modes.register_mode`.
MODE_NAMES: dict[str, str] = {mode.value: mode for mode in MemoryMode}
SETTINGS: dict[str, "Setting[Any]"] = {}  # by variable

_MODEL_FOLDERS = ("EMBEDDING_MODEL", "READER_MODEL")
_DATABASES = ("MEMORY_STORE_POSTGRES_DSN", "MEMORY_STORE_REDIS_URL")

# When a folder's settings file may set a variable only if the user trusts that folder. "always" is
# for what decides where text goes, and "outside" for what decides how a store is changed.
NeedsTrust = Literal["always", "outside", "never"]


class Setting(Generic[Value]):
    """One attribute of `Settings`. Its variable is its name in capitals.

    Args:
        parse: Turns the text into a value, and raises `ValueError` or `KeyError` for a wrong one.
        expected: What a right value is, for the error message.
        default: The value while no source has one.
        secret: Whether the value must never be printed.
        needs_trust: With "outside", only for a store that is not inside the settings file's folder.
        harmless: The values that any folder may set.
    """

    def __init__(
        self,
        parse: Callable[[str], Any],
        expected: str,
        default: Any = None,
        *,
        secret: bool = False,
        needs_trust: NeedsTrust = "always",
        harmless: Collection[object] = (),
    ) -> None:
        self._parse, self._expected = parse, expected
        self.default, self.secret, self.needs_trust = default, secret, needs_trust
        self.harmless = (*harmless, default) if needs_trust == "outside" else harmless

    def __set_name__(self, _owner: type, name: str) -> None:
        self.variable = name.upper()
        SETTINGS[self.variable] = self

    def __get__(self, settings: "Settings", _owner: type) -> Value:
        value: Value = self if settings is None else settings.look_up(self.variable).value
        return value

    def __set__(self, _settings: "Settings", _value: Value) -> None:
        raise AttributeError("Settings do not change. Make others with `replace`.")

    def parsed(self, given: object, source: str) -> Any:
        """Return the value of what was typed or assigned. None and "" stand for no value."""
        if given is None or given == "":
            return None
        try:
            return self._parse(str(given))
        except (ValueError, KeyError):
            shown = "" if self.secret else f"={str(given)[:80]!r}"
            raise ConfigError(
                f"{self.variable}{shown} (from {source}) must be {self._expected}."
            ) from None


def _number(kind: Callable[[str], float], least: float, most: float = 1e12) -> Callable[[str], Any]:
    def parse(text: str) -> float:
        value = kind(text)
        if not least <= value <= most:
            raise ValueError(text)
        return value

    return parse


def _count(least: int, default: int | None, needs_trust: NeedsTrust = "never") -> Setting[Any]:
    expected = f"a whole number, {least} or more"
    return Setting(_number(int, least), expected, default, needs_trust=needs_trust)


def _text(default: str | None = None, **options: Any) -> Setting[Any]:
    return Setting(str, "text", default, **options)


def _folder() -> Setting[Any]:
    return Setting(os.path.expanduser, "a folder", needs_trust="outside")


def _url(default: str | None = None) -> Setting[Any]:
    def parse(text: str) -> str:
        if not text.startswith(("http://", "https://")):
            raise ValueError(text)
        return text

    return Setting(parse, "an address that starts with http:// or https://", default)


def _provider(text: str) -> str | None:
    return {"none": None, **{name: name for name in PRESETS}}[text.lower()]


def _age(text: str) -> str:
    """Accept only an age. A fixed date or a few minutes would be a costly mistake."""
    if not re.fullmatch(r"[1-9]\d*(h|d|w|mo|y| (hour|day|week|month|year)s?)", text):
        raise ValueError(text)
    parse_time(text)  # It refuses an age that reaches back beyond the calendar.
    return text


def _switch(text: str) -> bool:
    on = dict.fromkeys(("1", "true", "yes", "on"), True)
    off = dict.fromkeys(("0", "false", "no", "off"), False)
    return (on | off)[text.lower()]


class Source(NamedTuple):
    """Some settings by variable, and where they were found.

    Attributes:
        folder: What a relative path among the values is relative to.
        untrusted: The variables that a stranger may have set, since the folder is not trusted.
    """

    name: str
    values: Mapping[str, object]
    folder: Path | None = None
    untrusted: frozenset[str] = frozenset()


class Found(NamedTuple):
    """A setting's value, and the name of its source."""

    value: Any
    source: str


class Settings:
    """Holds each setting as an attribute, which is named as its variable is but in lower case.

    `Settings(max_memory_items=100)` has the defaults for all else, whatever the environment says.
    A wrong or untrusted value from a file is an error only when the setting is used.
    """

    memory_storage_dir: Setting[str] = _folder()
    conversation_history_dir: Setting[str] = _folder()
    memory_user: Setting[str] = _text("default_user", needs_trust="outside")
    memory_mode: Setting[str] = Setting(
        lambda text: MODE_NAMES[text.lower()],
        f"one of {', '.join(MODE_NAMES)}",
        MemoryMode.NOTES,
        needs_trust="outside",
    )
    max_memory_items: Setting[int] = _count(0, 0, "outside")
    history_retention: Setting[str | None] = Setting(
        _age, "an age such as 90d, 12w, 6mo or 1y", needs_trust="outside"
    )
    max_context_length: Setting[int] = _count(1, 8_000)
    embedding_model: Setting[str] = _text(
        DEFAULT_EMBEDDING_MODEL, harmless=(DEFAULT_EMBEDDING_MODEL, "multilingual", "none")
    )
    reader_model: Setting[str | None] = _text(harmless=("english", "multilingual", "none"))
    summary_rounds: Setting[int] = _count(1, 20, "outside")
    summary_context_length: Setting[int] = _count(1, 4_000, "outside")
    extraction_instructions: Setting[str | None] = _text()
    profile_schema: Setting[str | None] = Setting(os.path.expanduser, "a file")

    provider: Setting[str | None] = Setting(
        _provider, f"one of {', '.join(PRESETS)}, or none", harmless=[None]
    )
    provider_base_url: Setting[str | None] = _url()
    model_name: Setting[str | None] = _text()
    model_temperature: Setting[float | None] = Setting(
        _number(float, 0, 2), "a number from 0 to 2", needs_trust="never"
    )
    model_max_tokens: Setting[int | None] = _count(1, None)
    model_context_length: Setting[int | None] = _count(1_000, None)
    model_timeout: Setting[float] = Setting(
        _number(float, 0.01), "a number of seconds", 120.0, needs_trust="never"
    )
    openai_base_url: Setting[str | None] = _url()
    openai_api_key: Setting[str | None] = _text(secret=True)
    moonshot_api_key: Setting[str | None] = _text(secret=True)
    siliconflow_api_key: Setting[str | None] = _text(secret=True)
    doubao_api_key: Setting[str | None] = _text(secret=True)
    openrouter_api_key: Setting[str | None] = _text(secret=True)

    memory_capture: Setting[bool] = Setting(_switch, "on or off", True, needs_trust="never")
    enable_history_search: Setting[bool] = Setting(
        _switch, "true or false", False, harmless=[False]
    )
    dify_api_key: Setting[str | None] = _text(secret=True)
    dify_base_url: Setting[str] = _url("https://api.dify.ai/v1")
    dify_dataset_id: Setting[str | None] = _text()

    memory_store_postgres_dsn: Setting[str | None] = _text(secret=True)
    memory_store_postgres_pool_size: Setting[int] = _count(1, 1)
    memory_store_postgres_max_overflow: Setting[int] = _count(0, 10)
    memory_server_token: Setting[str | None] = _text(secret=True)
    memory_allowed_origins: Setting[str | None] = _text()
    memory_store_redis_url: Setting[str | None] = _text(secret=True)
    pinecone_api_key: Setting[str | None] = _text(secret=True)

    def __init__(self, sources: Sequence[Source] = (), /, **values: object) -> None:
        given = {name.upper(): value for name, value in values.items()}
        for variable, value in given.items():
            if variable not in SETTINGS:
                raise ConfigError(
                    f"There is no setting {variable.lower()!r}. See docs/settings.md."
                )
            SETTINGS[variable].parsed(value, "the program")
        self._sources = (Source("the program", given), *sources)
        self._found: dict[str, Found] = {}
        # The folders of the store in use, which are none for a database. None: it is not known.
        self._store_folders: Sequence[Path] | None = None

    def replace(self, **values: object) -> "Settings":
        """Return a copy of these settings in which the given ones are changed."""
        changed = Settings(self.sources(), **values)
        changed._store_folders = self._store_folders
        return changed

    def sources(self) -> Sequence[Source]:
        """Return the places where values are looked for, strongest first."""
        return self._sources

    def look_up(self, variable: str) -> Found:
        """Return a variable's value, and where it came from.

        Raises:
            ConfigError: The value is wrong.
            UntrustedSettingError: It comes from a folder that the user has not trusted.
        """
        if variable not in self._found:
            self._found[variable] = self._obeyed(variable)
        return self._found[variable]

    def _obeyed(self, variable: str) -> Found:
        sources = self.sources()
        source = self._untrusted_source(variable, sources)
        if source is None:
            return _find(variable, sources)
        if SETTINGS[variable].needs_trust == "always":
            raise _needs_trust(
                source, variable, "which decides where your text goes or what reads it"
            )
        raise _needs_trust(source, variable, "and would change a store outside that folder")

    def _untrusted_source(self, variable: str, sources: Sequence[Source]) -> Source | None:
        """Return the source of the variable's value, if that value must wait for trust."""
        source, setting = _source_of(variable, sources), SETTINGS[variable]
        if not (source and source.folder and variable in source.untrusted):
            return None
        value = _find(variable, sources).value
        if setting.needs_trust == "never" or value in setting.harmless:
            return None
        if setting.needs_trust == "outside":
            folders = self._store_folders
            if folders is None or (folders and stays_inside(source.folder, folders)):
                return None
        trusted = [each for each in sources if variable not in each.untrusted]
        return None if value == _find(variable, trusted).value else source

    def untrusted(self) -> Iterator[tuple[str, Source]]:
        """Yield each variable that would be refused for lack of trust, with its source."""
        sources = self.sources()
        for variable in SETTINGS:
            try:
                source = self._untrusted_source(variable, sources)
            except ConfigError:  # A wrong value is for `validate` to report.
                continue
            if source:
                yield variable, source

    def trusting(self, variables: Collection[str]) -> "Settings":
        """Return a copy of these settings that obeys these variables, wherever they come from."""
        sources = self.sources()
        return Settings([s._replace(untrusted=s.untrusted.difference(variables)) for s in sources])

    def for_store(self, store: object = None) -> Self:
        """Return these settings for changing a store, which is given as `MemoryClient` takes it.

        An untrusted folder may set a cap or a user only for a store that lies inside that folder.
        """
        bound = copy.copy(self)
        bound._found, bound._store_folders = {}, _folders_of(store, self.sources())
        return bound

    def check_place_named_by_store(self, place: str) -> None:
        """Refuse a server or a path that a store names, if the store is an untrusted folder's."""
        for source in self.sources():
            if not (source.folder and source.untrusted & FOLDERS.keys() and self._store_folders):
                continue
            is_theirs = stays_inside(source.folder, self._store_folders)
            if is_theirs and (_is_address(place) or not stays_inside(source.folder, [Path(place)])):
                raise UntrustedSettingError(
                    f"The store in {source.folder} names {place}. {_way_on(source.folder)}"
                )

    def api_key(self, provider: str) -> str | None:
        """Return the provider's key, or raise a `ConfigError` if it needs one that is not set."""
        variable = preset_named(provider).key_variable
        key: str | None = self.look_up(variable).value if variable else None
        if variable and not key:
            raise ConfigError(
                f"The provider {provider} needs {variable}. "
                "Set it in the environment or .env.local."
            )
        return key

    def validate(self, provider: str | None = None) -> None:
        """Raise a `ConfigError` for the first wrong value, or for the provider's missing key."""
        for variable in SETTINGS:
            _find(variable, self.sources())
        provider = provider or self.provider
        if provider:
            self.api_key(provider)


def _needs_trust(source: Source, variable: str, danger: str) -> UntrustedSettingError:
    way_on = _way_on(source.folder)
    return UntrustedSettingError(f"{source.name} sets {variable}, {danger}. {way_on}")


def _way_on(folder: Path | None) -> str:
    command = shlex.join(["user-memory", "trust", str(folder)])
    return (
        "That folder is not trusted, or its settings have changed since. "
        f"If they are yours, run `{command}`; otherwise work in another folder."
    )


def _is_address(place: str) -> bool:
    """Tell a server's address from a path. A path that a store records is absolute."""
    return not Path(place).is_absolute()


def _folders_of(store: object, sources: Sequence[Source]) -> list[Path]:
    """Return the folders in which a store keeps its files. A database has none."""
    if isinstance(store, str) and ("://" in store or "=" in store):
        return []
    if isinstance(store, str | os.PathLike):
        return [expanded(store)]
    if store is not None:
        return [getattr(store, name) for name in ("path", "history_path") if hasattr(store, name)]
    if any(_find(variable, sources).value for variable in _DATABASES):
        return []
    return [expanded(_find(variable, sources).value) for variable in FOLDERS]


def _source_of(variable: str, sources: Sequence[Source]) -> Source | None:
    return next((each for each in sources if variable in each.values), None)


def _find(variable: str, sources: Sequence[Source]) -> Found:
    source = _source_of(variable, sources)
    if source is None:
        return Found(_default(variable), "default")
    value = SETTINGS[variable].parsed(source.values[variable], source.name)
    if source.folder and value and variable == "PROFILE_SCHEMA":
        value = str(source.folder / value)
    if source.folder and variable in (*FOLDERS, *_MODEL_FOLDERS):
        beside = source.folder / value
        # Unlike `Path.is_dir`, this does not raise for a name that is too long.
        value = str(beside) if variable in FOLDERS or os.path.isdir(beside) else value  # noqa: PTH112
    return Found(value, source.name)


def _default(variable: str) -> Any:
    if variable not in FOLDERS:
        return SETTINGS[variable].default
    import platformdirs

    return str(platformdirs.user_data_path("user-memory", appauthor=False) / FOLDERS[variable])
