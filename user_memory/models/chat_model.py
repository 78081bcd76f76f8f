"""The interface of a chat model, and its implementation for OpenAI-compatible providers."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from user_memory.core.errors import ConfigError, ProviderError
from user_memory.core.records import Json
from user_memory.core.settings import HOST_PROVIDERS, Settings, preset_named
from user_memory.models.endpoint import (
    ProviderFaultError,
    address_settings,
    complaint,
    not_json,
    open_client,
    provider_errors,
)

_OPENING, _CLOSING = "<think>", "</think>"


def without_thinking(content: object) -> str:
    """Return a reply's text without its leading <think> block.

    Some servers leave out the opening tag, and a reply that was cut short lacks the closing one.
    """
    text = str(content or "").strip()
    if text.startswith(_OPENING) or (_CLOSING in text and _OPENING not in text):
        return text.partition(_CLOSING)[2].strip()
    return text


def stream_without_thinking(pieces: Iterator[str]) -> Iterator[str]:
    """Yield a streamed reply without its <think> block, holding back no more than is needed."""
    held = ""
    for piece in pieces:
        held += piece
        start = held.lstrip()
        if _OPENING.startswith(start):
            continue
        answer = start.partition(_CLOSING)[2].lstrip() if start.startswith(_OPENING) else held
        if answer:
            yield answer
            yield from pieces
            return
    if _OPENING in held:
        raise ProviderError("The model only thought, and gave no reply. Raise MODEL_MAX_TOKENS.")
    yield held


# These models are known to take tools on chat completions only with their reasoning turned off.
_TOOLS_WITHOUT_REASONING = re.compile(r"gpt-(?:5\.6|6)")
_ABOUT_EFFORT = re.compile(r"reasoning.effort|reasoning is mandatory", re.IGNORECASE)

logger = logging.getLogger(__name__)


class ChatModel(ABC):
    """A model that learns from conversations. Subclass it to use your own; it must be thread-safe.

    Messages and tools have the shape of OpenAI's chat completions. Raise `ProviderError` for a
    failure: nothing is applied then, and the messages stay pending.
    """

    context_length: int | None = None
    """The tokens that it can take in and give, if prompts must be cut to fit."""

    @cached_property
    def usage(self) -> dict[str, int]:
        """The numbers of tokens that this model's requests have used so far."""
        return {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

    @abstractmethod
    def complete(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Return the assistant's reply, with `role`, `content` and any `tool_calls`."""

    def stream(self, messages: list[Json]) -> Iterator[str]:
        """Yield the text of the assistant's reply in pieces."""
        yield without_thinking(self.complete(messages).get("content"))

    def __str__(self) -> str:
        return type(self).__name__


def context_length(model: ChatModel, settings: Settings) -> int | None:
    """Return how many tokens a prompt and its reply must fit in, or None if that is no concern."""
    return settings.model_context_length or model.context_length


def configured_model(
    settings: Settings,
    provider: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
) -> ChatModel | None:
    """Return the chat model that the arguments or the settings name, or None with no provider."""
    name = (provider or settings.provider or "none").lower()
    if name == "none" and not provider and (model or api_key):
        raise ConfigError(
            "A model or a key was given, but no provider. Set PROVIDER or `provider=`."
        )
    if name in HOST_PROVIDERS:
        return HostModel(settings, name, model)
    return None if name == "none" else ProviderModel(settings, name, model, api_key)


class HostModel(ChatModel):
    """The model of Claude Code or Codex, through that host's command and the user's login."""

    def __init__(self, settings: Settings, provider: str, name: str | None = None) -> None:
        from user_memory.models.host_commands import HOST_COMMANDS

        self._command = HOST_COMMANDS[provider](settings, name, self.usage)
        self.provider, self.name = provider, self._command.name

    def __str__(self) -> str:
        return str(self._command)

    def complete(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        return self._command.complete(messages, tools)


class ProviderModel(ChatModel):
    """A chat model at one of the providers that PROVIDER can name."""

    def __init__(
        self, settings: Settings, provider: str, name: str | None = None, api_key: str | None = None
    ) -> None:
        self.provider, self._settings = provider, settings
        self.name = name or settings.model_name or preset_named(provider).default_model
        if not self.name:
            raise ConfigError(f"The provider {provider} needs a model. Set MODEL_NAME or `model=`.")
        self.context_length = preset_named(provider).context_length
        self._client = open_client(settings, provider, api_key, settings.provider_base_url)
        self._turns_reasoning_off = bool(_TOOLS_WITHOUT_REASONING.search(self.name))

    def __str__(self) -> str:
        return f"{self.provider} ({self.name})"

    def _request(self, messages: list[Json], **options: Any) -> Any:
        # Reasoning models refuse these two, so they go only if the user set them.
        if (temperature := self._settings.model_temperature) is not None:
            options["temperature"] = temperature
        if limit := self._settings.model_max_tokens:
            options["max_completion_tokens" if self.provider == "openai" else "max_tokens"] = limit
        options |= {"model": self.name, "messages": messages}
        if "tools" in options:
            return self._request_with_tools(options)
        return self._client.chat.completions.create(**options)

    def _request_with_tools(self, options: Json) -> Any:
        """Some models need `reasoning_effort="none"` beside tools, and others refuse it.

        If the server objects to our guess, ask the other way, and keep to that if it works.
        """
        from openai import APIStatusError

        def ask(turn_off: bool) -> Any:
            effort: Json = {"reasoning_effort": "none"} if turn_off else {}
            reply = self._client.chat.completions.create(**options, **effort)
            self._turns_reasoning_off = turn_off
            return reply

        guess = self._turns_reasoning_off
        try:
            return ask(guess)
        except APIStatusError as error:
            if error.status_code not in (400, 422) or not _ABOUT_EFFORT.search(str(error.body)):
                raise
        return ask(not guess)

    def _count(self, usage: Any) -> None:
        for kind in self.usage:
            if isinstance(count := getattr(usage, kind, None), int):
                self.usage[kind] += count

    def _check_failure(self, reply: Any) -> None:
        """Raise for a failure that the server has reported inside a reply with status 200."""
        error = getattr(reply, "error", None)
        if error or getattr(reply, "finish_reason", None) == "error":
            raise ProviderFaultError(
                f"{self} failed in mid-reply: {complaint(error, self._client)}"
            )

    def _check_finish(self, reason: str | None, refusal: str | None) -> None:
        if reason == "length":
            raise ProviderError(
                f"The reply of {self} was cut short. Raise MODEL_MAX_TOKENS or use another model."
            )
        if reason == "content_filter" or refusal:
            raise ProviderError(f"{self} refused to answer. Try another model.")

    def complete(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        with provider_errors(self._client, self.provider, self.name):
            reply = self._request(messages, **({"tools": tools} if tools else {}))
        if not hasattr(reply, "choices"):
            raise not_json(self.provider)
        self._count(reply.usage)
        self._check_failure(reply)
        try:
            choice = reply.choices[0]
            self._check_failure(choice)
            self._check_finish(choice.finish_reason, choice.message.refusal)
            # Thinking models need the fields that only they know to come back with it.
            fields = choice.message.to_dict(exclude_none=True, warnings=False)
        except (AttributeError, LookupError, TypeError):
            raise ProviderError(f"{self} sent a reply with no message. Try again.") from None
        message = {name: value for name, value in fields.items() if value != []}
        content = without_thinking(message.get("content")) or None
        return message | {"role": "assistant", "content": content}

    def stream(self, messages: list[Json]) -> Iterator[str]:
        return stream_without_thinking(self._stream(messages))

    def _stream(self, messages: list[Json]) -> Iterator[str]:
        answered, finish = False, None
        with (
            provider_errors(self._client, self.provider, self.name),
            self._request(messages, stream=True, stream_options={"include_usage": True}) as chunks,
        ):
            for chunk in chunks:
                self._count(getattr(chunk, "usage", None))
                for choice in getattr(chunk, "choices", None) or ():
                    text = getattr(getattr(choice, "delta", None), "content", None)
                    if text and isinstance(text, str):
                        answered = True
                        yield text
                    self._check_failure(choice)
                    finish = getattr(choice, "finish_reason", None) or finish
        if answered and finish in ("length", "content_filter"):
            logger.warning("The reply of %s was cut short.", self)
        if not answered:
            self._check_finish(finish, None)
            raise ProviderError(
                f"{self} sent no reply. Check {address_settings(self.provider)}, and the model."
            )
