"""Opens the client of an OpenAI-compatible endpoint, and turns its failures into clear errors."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from user_memory.core.errors import ConfigError, ProviderError
from user_memory.core.settings import Settings, preset_named
from user_memory.core.text import one_line

if TYPE_CHECKING:
    from openai import APIStatusError, OpenAI

_UNKNOWN_MODEL = re.compile(
    r"model.{0,120}?(?:not.?found|not exist|not a valid|deprecated|shut down|decommissioned)"
    r"|(?:invalid|unknown|no such|not a valid|not found the) model",
    re.IGNORECASE,
)
_UNSUPPORTED = re.compile(
    r"not support|unsupported|not allowed|unrecognized|no endpoints found|requires --enable",
    re.IGNORECASE,
)
# The parts of a request that a model may not support, each with what the user can do about it.
_REMEDIES = {
    r"\btools?\b|tool.(?:use|choice|call)|function.call|reasoning.effort": (
        "Learning needs a model that takes tools on chat completions: set MODEL_NAME or `model=` "
        "to one that does."
    ),
    "temperature": "Unset MODEL_TEMPERATURE.",
    "max_(?:completion_)?tokens": "Unset MODEL_MAX_TOKENS.",
}


class ProviderFaultError(ProviderError):
    """A timeout, a server error or a ban, which may hit only this request or all of them."""


class ProviderUnavailableError(ProviderError):
    """The provider, the key or the model is at fault, so every request would fail."""


def open_client(
    settings: Settings, provider: str, api_key: str | None = None, base_url: str | None = None
) -> "OpenAI":
    """Return the SDK's client. The key and the address default to the provider's own."""
    key = api_key or settings.api_key(provider) or "no-key"
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"The API key for {provider} holds a stray character. Copy it again.")
    own_address = settings.openai_base_url if provider == "openai" else None
    address = base_url or own_address or preset_named(provider).base_url
    return _client(key, address, settings.model_timeout)


@lru_cache(4)  # Making a client is slow, and a job may go through thousands of users.
def _client(key: str, base_url: str, timeout: float) -> "OpenAI":
    import httpx2
    from openai import OpenAI

    try:
        return OpenAI(api_key=key, base_url=base_url, timeout=timeout)
    except httpx2.InvalidURL:
        raise ConfigError(
            "The provider's address is not valid. Check PROVIDER_BASE_URL and OPENAI_BASE_URL."
        ) from None


@contextmanager
def provider_errors(client: "OpenAI", provider: str, model: str | None = None) -> Iterator[None]:
    """Turn the SDK's errors into `ProviderError`s. The SDK has retried by the time it raises."""
    import httpx2
    import openai

    name = f"{provider} ({client.base_url.host})"
    try:
        yield
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise ProviderFaultError(f"{name} timed out. Try again, or raise MODEL_TIMEOUT.") from None
    except (openai.APIConnectionError, httpx2.HTTPError):
        raise ProviderUnavailableError(
            f"Cannot connect to {name}. Check the network and {address_settings(provider)}."
        ) from None
    except openai.APIStatusError as error:
        raise _status_error(error, client, provider, model) from None
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise not_json(provider) from None
    except openai.OpenAIError as error:
        raise ProviderError(f"{name} failed: {complaint(str(error), client)}") from None


def _status_error(
    error: "APIStatusError", client: "OpenAI", provider: str, model: str | None
) -> ProviderError:
    name, status = f"{provider} ({client.base_url.host})", error.status_code
    key = preset_named(provider).key_variable or "the key"
    if status == 401:
        return ProviderUnavailableError(f"{name} refused the API key (HTTP 401). Check {key}.")
    if status == 429:
        return ProviderUnavailableError(
            f"{name} is limiting requests (HTTP 429). Wait, or check your quota."
        )
    reason = complaint(error.body, client)
    answer = f"{name} answered HTTP {status}: {reason}"
    if model and status < 500 and _UNSUPPORTED.search(reason):
        for part, remedy in _REMEDIES.items():
            if re.search(part, reason, re.IGNORECASE):
                return ProviderUnavailableError(f"{answer} {remedy}")
    if model and status < 500 and (status == 404 or _UNKNOWN_MODEL.search(answer)):
        listing = "`ollama list` shows" if provider == "ollama" else "the provider lists"
        return ProviderUnavailableError(
            f"{answer} If it does not have {model}, set MODEL_NAME or `model=` to one that "
            f"{listing}; else check {address_settings(provider)}."
        )
    if status == 403:  # Either the key lacks rights, or moderation has flagged a message.
        return ProviderFaultError(f"{answer} If it refuses every request, check {key}.")
    if status == 408 or status >= 500:
        return ProviderFaultError(answer)
    return ProviderError(answer) if status in (400, 413, 422) else ProviderUnavailableError(answer)


def address_settings(provider: str) -> str:
    """Name the settings that decide where this provider is reached, for an error message."""
    return "OPENAI_BASE_URL or PROVIDER_BASE_URL" if provider == "openai" else "PROVIDER_BASE_URL"


def not_json(provider: str) -> ProviderError:
    """Return the error for a reply that is no completion at all, such as a web page."""
    return ProviderUnavailableError(
        f"{provider} sent a reply that is not valid JSON. Check {address_settings(provider)}."
    )


def complaint(body: object, client: "OpenAI") -> str:
    """Return the server's reason as one short sentence, without the key that servers may echo."""
    text = str(body.get("message", body) if isinstance(body, dict) else body or "no reason given")
    return f"{one_line(text.replace(client.api_key, '[key]'))[:300].rstrip('. ')}."
