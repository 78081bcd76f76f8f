"""Reaching an OpenAI-compatible endpoint, with each failure turned into one clear line."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from user_memory.config import Config, provider_named, required_api_key
from user_memory.errors import ProviderError

if TYPE_CHECKING:
    from openai import OpenAI


class ProviderUnavailableError(ProviderError):
    """The fault is the provider's or the key's, whatever was sent."""


def open_client(provider: str, api_key: str | None = None, base_url: str | None = None) -> "OpenAI":
    key = api_key or required_api_key(provider) or "no-key"
    address = base_url or provider_named(provider).base_url or Config.OPENAI_BASE_URL
    return _client(key, address, Config.MODEL_TIMEOUT)


@lru_cache(4)  # making one is slow, and a job may go through thousands of users
def _client(key: str, base_url: str | None, timeout: float) -> "OpenAI":
    from openai import OpenAI

    return OpenAI(api_key=key, base_url=base_url, timeout=timeout)


@contextmanager
def provider_errors(client: "OpenAI", provider: str) -> Iterator[None]:
    """Wrap calls on `client`. The SDK has already retried by the time that it raises."""
    import httpx2
    import openai

    name = f"{provider} ({client.base_url.host})"
    try:
        yield
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise ProviderUnavailableError(
            f"{name} timed out. Try again, or raise MODEL_TIMEOUT."
        ) from None
    except (openai.APIConnectionError, httpx2.HTTPError):
        raise ProviderUnavailableError(
            f"Cannot connect to {name}. Check the network and OPENAI_BASE_URL."
        ) from None
    except openai.APIStatusError as error:
        status = error.status_code
        if status in (401, 403):
            variable = provider_named(provider).key_variable or "the key"
            advice = f"refused the API key (HTTP {status}). Check {variable}."
        elif status == 429:
            advice = "is limiting requests (HTTP 429). Wait, or check your quota."
        else:
            advice = f"answered HTTP {status}: {_detail(error.message, client)}"
        about_request = status in (400, 413, 422)
        kind = ProviderError if about_request else ProviderUnavailableError
        raise kind(f"{name} {advice}") from None
    except json.JSONDecodeError:
        raise not_json(provider) from None
    except openai.OpenAIError as error:
        raise ProviderError(f"{name} failed: {_detail(str(error), client)}") from None


def not_json(provider: str) -> ProviderError:
    return ProviderUnavailableError(
        f"{provider} sent a reply that is not valid JSON. Check OPENAI_BASE_URL."
    )


def _detail(text: str, client: "OpenAI") -> str:
    # Servers echo the key in their complaints.
    return re.sub(r"\s+", " ", text.replace(client.api_key, "[key]"))[:300]
