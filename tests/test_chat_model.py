"""Chat models that refuse a part of our requests, through the real SDK and a scripted server."""

import pytest

from tests.model_server import as_provider, echoes, fails
from user_memory import InMemoryMemoryStore, MemoryClient, ProviderError

server = pytest.fixture(as_provider)

NEEDS_NONE = "Function tools with reasoning_effort are not supported. Set reasoning_effort to none."
REFUSES_NONE = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."


def ada_with_a_message():
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    ada.record("I keep bees")
    return ada


@pytest.mark.parametrize(
    ("model", "effort", "complaint"),
    [("gpt-6-pro", None, REFUSES_NONE), ("some-later-model", "none", NEEDS_NONE)],
)
def test_a_model_is_asked_in_the_way_that_it_accepts(server, monkeypatch, model, effort, complaint):
    monkeypatch.setenv("MODEL_NAME", model)
    server.default = lambda request: (
        echoes(request) if request.get("reasoning_effort") == effort else fails(400, complaint)
    )
    ada = ada_with_a_message()
    ada.learn()
    assert [memory.content for memory in ada.list()] == ["I keep bees"]
    assert sum(request.get("reasoning_effort") != effort for request in server.requests) == 1


@pytest.mark.parametrize(
    ("status", "complaint", "remedy"),
    [
        (400, "registry.ollama.ai/library/gemma does not support tools", "takes tools"),
        (404, "No endpoints found that support tool use.", "takes tools"),
        (400, NEEDS_NONE, "takes tools"),
        (400, "Unsupported value: 'temperature' does not support 0.2", "MODEL_TEMPERATURE"),
        (400, "Unsupported parameter: 'max_tokens'", "MODEL_MAX_TOKENS"),
    ],
)
def test_what_a_model_never_accepts_is_named_and_loses_nothing(server, status, complaint, remedy):
    server.default = fails(status, complaint)
    ada = ada_with_a_message()
    with pytest.raises(ProviderError, match=remedy) as raised:
        ada.learn(set_aside=True)
    assert complaint.rstrip(".") in str(raised.value)
    server.default = echoes
    ada.learn()
    assert len(ada.list()) == 1
