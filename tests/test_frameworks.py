"""The adapters inside the real LangGraph, Agents SDK and mem0, with scripted models."""

import asyncio
import io
import json
import sys
from datetime import timedelta
from typing import TypedDict

import pytest

from tests.model_server import KEY, ModelServer, calls, says
from tests.support import files_holding
from tests.test_client import WORDS_ONLY, contents
from tests.test_memory_factory import ANN, LONG_TERM, said
from user_memory import (
    Fact,
    InMemoryMemoryStore,
    InvalidInputError,
    JSONMemoryStore,
    MemoryBase,
    MemoryClient,
    MemoryConfig,
    ProviderError,
)

IMAGE = "data:image/png;base64," + "iVBORw0K" * 30_000


def test_a_graph_gets_back_what_it_put_and_finds_it_by_meaning(tmp_path):
    from langgraph.graph import START, StateGraph
    from langgraph.store.base import BaseStore

    class State(TypedDict):
        said: str
        found: list

    def remember(state, *, store: BaseStore):
        store.put(("ada", "memories"), state["said"][:5], {"text": state["said"]})
        hits = store.search(("ada",), query="Which dog do I own?", limit=1)
        return {"found": [hit.value["text"] for hit in hits]}

    def graph():
        builder = StateGraph(State).add_node(remember).add_edge(START, "remember")
        return builder.compile(store=MemoryClient(JSONMemoryStore(tmp_path)).langgraph_store())

    graph().invoke({"said": "Has a beagle"})
    assert asyncio.run(graph().ainvoke({"said": "Works at Fjord"}))["found"] == ["Has a beagle"]
    assert "beagle" in MemoryClient(tmp_path).user("ada").context()


@pytest.mark.parametrize("mode", ["notes", "advanced_json_cards"])
def test_the_langgraph_store_answers_as_langgraphs_own_does(store, mode):
    from langgraph.store.memory import InMemoryStore

    client = MemoryClient(store, settings=WORDS_ONLY.replace(memory_mode=mode))
    values = {
        (("ada", "notes"), "a"): {"text": "I live in Leeds", "rank": 1},
        (("ada", "notes"), "b"): {"text": "I live in Leeds", "rank": 1},
        (("ada", "notes", "old"), "a"): {"text": "I moved to Bristol", "rank": 3},
        (("users", "bo"), "photo"): {"parts": [{"url": IMAGE}, None, 1.5, 10**30], "": {}},
        (("memories",), "empty"): {},
        (("ada", "notes"), "json"): {"text": "{not a card"},
        (("ada", "notes"), "gone"): {"text": "Keeps bees"},
    }

    def answers(each):
        for (namespace, key), value in values.items():
            each.put(namespace, key, {"text": "first"})
            each.put(namespace, key, value)
        each.delete(("ada", "notes"), "gone")
        for user in client.users():
            assert client.user(user).consolidate().changes == []
        searches = [
            each.search(prefix, **options)
            for prefix in ((), ("ada",), ("ada", "notes", "old"), ("users",), ("nobody",))
            for options in ({}, {"filter": {"text": "I live in Leeds"}}, {"limit": 1, "offset": 1})
            if prefix or "limit" not in options
        ]
        return (
            [getattr(each.get(*place), "value", None) for place in values],
            [sorted((item.namespace, item.key) for item in found) for found in searches],
            [each.list_namespaces(**o) for o in ({}, {"max_depth": 1}, {"suffix": ("*", "old")})],
        )

    assert answers(client.langgraph_store()) == answers(InMemoryStore())
    assert client.users() == ["ada", "bo", "default_user"]
    assert "bees" not in client.user("ada").context()


@pytest.fixture
def client(tmp_path):
    return MemoryClient(tmp_path, settings=WORDS_ONLY)


@pytest.mark.parametrize(
    ("wanted", "keys"),
    [
        ({"user.level": 1}, ["a"]),
        ({"user": {"level": 1}}, ["a"]),
        ({"user.level": {"$gt": 1}}, ["b"]),
        ({"rank": {"$gt": 1, "$lte": 10}}, ["a"]),
        ({"rank": {"$ne": 10}}, ["b"]),
        ({"day": {"$gte": "2024-06-01"}}, ["b"]),
        ({"day": {"$gt": 5}}, []),
        ({"rank": None}, ["c"]),
    ],
)
def test_langgraph_filters_work_as_in_its_database_stores(client, wanted, keys):
    store = client.langgraph_store()
    store.put(("ada", "notes"), "a", {"user": {"level": 1}, "rank": 10, "day": "2024-01-01"})
    store.put(("ada", "notes"), "b", {"user": {"level": 2}, "rank": 1, "day": "2024-07-01"})
    store.put(("ada", "notes"), "c", {"user": "unknown"})
    assert [item.key for item in store.search(["ada", "notes"], filter=wanted)] == keys


@pytest.mark.parametrize("kind", ["profile", "user_preferences", "todos"])
def test_langgraph_users_are_not_pooled_under_a_kind_of_item(client, tmp_path, kind):
    as_format_2 = client.langgraph_store(user_of=lambda namespace: namespace[0])
    as_format_2.put((kind, "u1"), "old", {"text": "Keeps marrowick bees"})
    store = client.langgraph_store()
    store.put((kind, "u1"), "new", {"text": "Keeps marrowick hens"})
    store.put((kind, "u2"), "pet", {"text": "Has a cat"})
    assert store.search((kind, "u1"), query="bees")[0].key == "old"
    assert len(store.search((kind,))) == 3
    client.user("u1").erase(everything=True)
    assert [item.key for item in store.search((kind,))] == ["pet"]
    assert files_holding(tmp_path, "marrowick") == []


def test_a_langgraph_namespace_that_would_pool_its_users_needs_a_rule(client):
    namespace = ("acme", "users", "u1")
    with pytest.raises(InvalidInputError, match="user_of"):
        client.langgraph_store().put(namespace, "pet", {"text": "Has a cat"})
    store = client.langgraph_store(user_of=lambda labels: labels[2])
    store.put(namespace, "pet", {"text": "Has a cat"})
    assert (client.users(), len(store.search(("acme",)))) == (["u1"], 1)


def test_an_item_with_a_large_photo_comes_back_exactly_and_survives_a_backup(store):
    photo = {"type": "input_image", "image_url": "data:image/jpeg;base64," + "/9j/4AAQ" * 900_000}
    items = [{"role": "user", "content": [photo]}]
    with MemoryClient(store, settings=WORDS_ONLY) as client:
        asyncio.run(client.user("ada").agents_session("s").add_items(items))
        client.user("bo").import_file(io.BytesIO(client.user("ada").export().encode()))
        for user in ("ada", "bo"):
            assert asyncio.run(client.user(user).agents_session("s").get_items()) == items


def test_an_agent_resumes_its_session_exactly_and_what_was_said_is_learned(tmp_path):
    import agents
    from openai import AsyncOpenAI

    @agents.function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    client = MemoryClient(tmp_path, settings=WORDS_ONLY)
    ada = client.user("ada")
    text, image = (
        "Remember that I am allergic to figs.",
        {"type": "input_image", "image_url": IMAGE},
    )
    first = [{"role": "user", "content": [{"type": "input_text", "text": text}, image]}]

    async def talk(server, session):
        server.script(calls(("weather", {"city": "Oslo"})), says("Noted."), says("Figs."))
        endpoint = AsyncOpenAI(base_url=server.env["OPENAI_BASE_URL"], api_key=KEY)
        model = agents.OpenAIChatCompletionsModel("scripted", endpoint)
        agent = agents.Agent(name="helper", model=model, tools=[weather])
        for given in (first, "What am I allergic to?"):
            config = agents.RunConfig(tracing_disabled=True)
            await agents.Runner.run(agent, given, session=session, run_config=config)
        return server.requests[-1]["messages"], await session.get_items()

    with ModelServer() as ours, ModelServer() as theirs:
        session = ada.agents_session("s")
        assert isinstance(session, agents.Session)
        prompt, items = asyncio.run(talk(ours, session))
        their_prompt, their_items = asyncio.run(talk(theirs, agents.SQLiteSession("s")))
    assert [m.get("content") for m in prompt] == [m.get("content") for m in their_prompt]
    assert [sorted(item) for item in items] == [sorted(item) for item in their_items]
    assert (items[0], items[2]["output"]) == (first[0], "Rain in Oslo")

    client.flush()
    (fact,) = ada.list()
    assert ("allergic to figs" in fact.content, fact.metadata) == (True, {})
    assert ada.search("figs", within="history")

    assert asyncio.run(client.user("ada", agent="other").agents_session("s").get_items()) == []
    assert asyncio.run(session.pop_item()) == items[-1]
    assert asyncio.run(session.get_items(2)) == items[-3:-1]
    asyncio.run(session.clear_session())
    assert (asyncio.run(session.pop_item()), ada.messages(), len(ada.list())) == (None, [], 1)


def test_mem0_holds_the_long_term_memory(tmp_path, monkeypatch):
    def opened():
        return MemoryBase(JSONMemoryStore(tmp_path), MemoryConfig(provider="mem0"))

    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        memory = opened()
        server.script(says(json.dumps({"memory": [{"text": "Loves hiking in the Alps"}]})))
        memory.add(
            said("Can't wait to be back up the Alps, hiking is my thing", task_id="t"), LONG_TERM
        )
        assert "Alps" in json.dumps(server.requests[0]["messages"])
    fact_id = memory.add(Fact(content="Has a beagle", tags=["pet"], user_id="ann"))
    memory.add(Fact(content="Hikes in Wales", user_id="bob"))

    memory = opened()
    found = asyncio.run(memory.retrival_facts("ann", "What gear for my next hike?", threshold=0.7))
    assert [(item.content, item.metadata.task_id) for item in found] == [
        ("Loves hiking in the Alps", "t")
    ]
    assert len(MemoryClient(tmp_path).user("ann").list()) == 2
    assert sys.modules["mem0.memory.telemetry"].MEM0_TELEMETRY is False

    assert memory.get(fact_id).tags == ["pet"]
    assert (memory.delete(fact_id), memory.get(fact_id)) == (1, None)
    assert memory.restore(fact_id)
    assert contents(memory.search("dog", filters=ANN, limit=1)) == ["Has a beagle"]
    with pytest.raises(ProviderError):  # the server has gone
        memory.add(said("I keep bees."), LONG_TERM)
    assert memory.apply_retention(timedelta(0), ANN, erase=True) >= 4
    assert contents(memory.get_all(include_deleted=True)) == ["Hikes in Wales"]


def test_what_any_program_erases_leaves_mem0_and_its_next_prompt(cli, monkeypatch):
    def finds(*facts):
        return says(json.dumps({"memory": [{"text": fact} for fact in facts]}))

    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        memory = MemoryBase(JSONMemoryStore(cli.store), MemoryConfig(provider="mem0"))
        server.script(finds("Lives in Marrowick"), finds(), finds())
        for text in ("My home is in Marrowick", "It is a quiet town"):
            memory.add(said(text), LONG_TERM)
        assert json.dumps(server.requests[-1]).count("Marrowick") == 2
        cli("erase", "--containing", "Marrowick", "--user", "ann", "--yes")
        assert files_holding(cli.store, "marrowick") == []
        memory.add(said("Where is my home?"), LONG_TERM)
        prompt = json.dumps(server.requests[-1])
        assert ["Marrowick" in prompt, "quiet town" in prompt] == [False, True]
    assert memory.search("Marrowick", filters=ANN) == []


def test_the_mem0_folder_of_format_2_is_taken_over_and_erased(tmp_path):
    from qdrant_client import QdrantClient, models

    folder = QdrantClient(path=str(tmp_path / ".mem0"))
    folder.create_collection("size_2", models.VectorParams(size=2, distance="Cosine"))
    stamp = "2024-05-01T10:00:00+00:00"
    record = {"id": "", "content": "", "session_id": "s", "created_at": stamp, "updated_at": stamp}
    facts = [("ann", "Lives in Marrowick"), ("ann", "Has a cat"), ("bob", "Keeps bees")]
    for number, (user, text) in enumerate(facts):
        payload = {"user_id": user, "data": text, "user_memory": record}
        folder.upsert("size_2", [models.PointStruct(id=number, vector=[1, 0], payload=payload)])
    folder.close()

    ann = MemoryClient(tmp_path, settings=WORDS_ONLY).user("ann")
    ann.erase(containing="Marrowick")
    assert (contents(ann.list()), files_holding(tmp_path, "marrowick")) == (["Has a cat"], [])
    memory = MemoryBase(JSONMemoryStore(tmp_path), MemoryConfig(provider="mem0"))
    assert contents(memory.search("bees", filters={"user_id": "bob"})) == ["Keeps bees"]
    assert not (tmp_path / ".mem0").exists()


def test_without_a_provider_mem0_gets_what_is_extracted_offline():
    memory = MemoryBase(InMemoryMemoryStore(), MemoryConfig(provider="mem0"))
    for text in ("I am allergic to figs.", "What time is it?", "I am allergic to figs."):
        memory.add(said(text), LONG_TERM)
    assert contents(memory.get_all({"memory_type": ["fact", "user_profile"]})) == [
        "I am allergic to figs."
    ]
