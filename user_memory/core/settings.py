"""The providers that `PROVIDER` can name.

Settings as a value. Nothing here reads the environment: `config.load_settings` does.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from user_memory.core.errors import ConfigError
from user_memory.core.records import MemoryMode


class Preset(NamedTuple):
    """How to reach a provider."""

    key_variable: str | None
    base_url: str
    default_model: str | None = None
    context_length: int | None = None  # only where it is small enough to matter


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
}


def preset_named(name: str) -> Preset:
    """The preset, or a `ConfigError` that lists the known ones."""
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


class Setting(Generic[Value]):
    """One attribute of `Settings`. Its variable is its name in capitals."""

    def __init__(
        self,
        parse: Callable[[str], Any],
        expected: str,
        default: Any = None,
        *,
        secret: bool = False,
    ) -> None:
        self._parse, self._expected = parse, expected
        self.default, self.secret = default, secret

    def __set_name__(self, _owner: type, name: str) -> None:
        self.variable = name.upper()
        SETTINGS[self.variable] = self

    def __get__(self, settings: "Settings", _owner: type) -> Value:
        value: Value = self if settings is None else settings.look_up(self.variable).value
        return value

    def __set__(self, _settings: "Settings", _value: Value) -> None:
        raise AttributeError("Settings do not change. Make others with `replace`.")

    def parsed(self, given: object, source: str) -> Any:
        """The value for what was typed or assigned; None and "" mean none."""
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


def _count(least: int, default: int | None) -> Setting[Any]:
    return Setting(_number(int, least), f"a whole number, {least} or more", default)


def _text(default: str | None = None, *, secret: bool = False) -> Setting[Any]:
    return Setting(str, "text", default, secret=secret)


def _url(default: str | None = None) -> Setting[Any]:
    def parse(text: str) -> str:
        if not text.startswith(("http://", "https://")):
            raise ValueError(text)
        return text

    return Setting(parse, "an address that starts with http:// or https://", default)


def _provider(text: str) -> str | None:
    return {"none": None, **{name: name for name in PRESETS}}[text.lower()]


def _switch(text: str) -> bool:
    on = dict.fromkeys(("1", "true", "yes", "on"), True)
    off = dict.fromkeys(("0", "false", "no", "off"), False)
    return (on | off)[text.lower()]


class Source(NamedTuple):
    """Some settings by variable, and where they were found."""

    name: str
    values: Mapping[str, object]
    folder: Path | None = None  # what a relative path among them is relative to


class Found(NamedTuple):
    """A setting's value, and the name of its source."""

    value: Any
    source: str


class Settings:
    """Each setting is an attribute, named as its variable is but in lower case.

    `Settings(max_memory_items=100)` has the defaults for all else, whatever the environment says.
    A wrong value from the environment or a file is an error only when it is used.
    """

    memory_storage_dir: Setting[str] = Setting(os.path.expanduser, "a folder")
    conversation_history_dir: Setting[str] = Setting(os.path.expanduser, "a folder")
    memory_user: Setting[str] = _text("default_user")
    memory_mode: Setting[str] = Setting(
        lambda text: MODE_NAMES[text.lower()], f"one of {', '.join(MODE_NAMES)}", MemoryMode.NOTES
    )
    max_memory_items: Setting[int] = _count(0, 10_000)
    max_context_length: Setting[int] = _count(1, 8_000)
    embedding_model: Setting[str] = _text(DEFAULT_EMBEDDING_MODEL)
    reader_model: Setting[str | None] = _text()
    summary_rounds: Setting[int] = _count(1, 20)
    summary_context_length: Setting[int] = _count(1, 4_000)
    extraction_instructions: Setting[str | None] = _text()

    provider: Setting[str | None] = Setting(_provider, f"one of {', '.join(PRESETS)}, or none")
    provider_base_url: Setting[str | None] = _url()
    model_name: Setting[str | None] = _text()
    model_temperature: Setting[float | None] = Setting(_number(float, 0, 2), "a number from 0 to 2")
    model_max_tokens: Setting[int | None] = _count(1, None)
    model_context_length: Setting[int | None] = _count(1_000, None)
    model_timeout: Setting[float] = Setting(_number(float, 0.01), "a number of seconds", 120.0)
    openai_base_url: Setting[str | None] = _url()
    openai_api_key: Setting[str | None] = _text(secret=True)
    moonshot_api_key: Setting[str | None] = _text(secret=True)
    siliconflow_api_key: Setting[str | None] = _text(secret=True)
    doubao_api_key: Setting[str | None] = _text(secret=True)
    openrouter_api_key: Setting[str | None] = _text(secret=True)

    enable_history_search: Setting[bool] = Setting(_switch, "true or false", False)
    dify_api_key: Setting[str | None] = _text(secret=True)
    dify_base_url: Setting[str] = _url("https://api.dify.ai/v1")
    dify_dataset_id: Setting[str | None] = _text()

    memory_store_postgres_dsn: Setting[str | None] = _text(secret=True)
    memory_store_postgres_pool_size: Setting[int] = _count(1, 1)
    memory_store_postgres_max_overflow: Setting[int] = _count(0, 10)
    memory_server_token: Setting[str | None] = _text(secret=True)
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

    def replace(self, **values: object) -> "Settings":
        """These settings, but for the given ones."""
        return Settings(self.sources(), **values)

    def sources(self) -> Sequence[Source]:
        """Where values are looked for, strongest first."""
        return self._sources

    def look_up(self, variable: str) -> Found:
        """The value for a variable's name, and where it came from."""
        if variable not in self._found:
            self._found[variable] = _find(variable, self._sources)
        return self._found[variable]

    def api_key(self, provider: str) -> str | None:
        """The provider's key, or a `ConfigError` if it needs one that is not set."""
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
            self.look_up(variable)
        provider = provider or self.provider
        if provider:
            self.api_key(provider)


def _find(variable: str, sources: Sequence[Source]) -> Found:
    source = next((each for each in sources if variable in each.values), None)
    if source is None:
        return Found(_default(variable), "default")
    value = SETTINGS[variable].parsed(source.values[variable], source.name)
    if source.folder and variable in (*FOLDERS, *_MODEL_FOLDERS):
        beside = source.folder / value
        value = str(beside) if variable in FOLDERS or beside.is_dir() else value
    return Found(value, source.name)


def _default(variable: str) -> Any:
    if variable not in FOLDERS:
        return SETTINGS[variable].default
    import platformdirs

    return str(platformdirs.user_data_path("user-memory", appauthor=False) / FOLDERS[variable])
