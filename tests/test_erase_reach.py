"""An erasure takes all that it names, and nothing else."""

import asyncio
from datetime import timedelta

import pytest

from tests.support import files_holding
from tests.test_client import contents
from user_memory import (
    ConfigError,
    Fact,
    MemoryBase,
    MemoryClient,
    NotFoundError,
    create_memory_manager,
    erase,
)

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def client(cli):
    return MemoryClient(cli.store)


def test_a_messages_whole_id_is_never_the_start_of_a_memorys(client, cli):
    web, api = client.user(project="web"), client.user(project="api")
    note = web.add("Deploys on Fridays")
    for message_id in (note.id[0], note.id):
        api.record("A secret", id=message_id)
        assert api.erase(id=message_id).messages == 1
    web.record("A secret", id=note.id[0])
    assert cli.json("erase", "--id", note.id[0], "--yes")["messages"] == 1
    assert contents(web.list()) == ["Deploys on Fridays"]
    assert erase(create_memory_manager(web.user_id, store=web.engine.store), memory_id=note.id[:8])[
        "memories"
    ] == [note.id]


def test_an_id_that_several_agents_use_erases_one_agents_message(client):
    for agent in ("a", "b"):
        client.user(agent=agent).record(f"Said to {agent}", id="m1")
    with pytest.raises(NotFoundError, match="several"):
        client.user().erase(id="m1")
    client.user().record("Said to all", id="m1")
    client.user(agent="a").erase(id="m1")
    assert contents(client.user().messages()) == ["Said to b", "Said to all"]


def test_what_we_put_around_a_langgraph_item_is_not_its_text(client, cli):
    store, ada = client.langgraph_store(), client.user("ada")
    store.put(("ada", "notes"), "drink", {"text": "Likes tea"})
    store.put(("ada", "notes"), "pet", {"text": "Has a beagle"})
    for word in ("key", "space", "value", "name", "graph", "kept", "ada"):
        report = ada.erase(containing=word)
        assert (report.states, report.memories) == ([], [])
    matches = ada.erase(containing="beagle", dry_run=True).matches
    assert [match["kind"] for match in matches] == ["memory", "state"]
    ada.erase(containing="drink")
    assert files_holding(cli.store, "Likes tea") == []
    ada.erase(id=ada.list()[0].id)
    assert (store.search(("ada",)), files_holding(cli.store, "beagle")) == ([], [])


def test_only_what_was_said_in_an_agents_item_is_its_text(client):
    ada = client.user("ada")
    picture = {"type": "input_image", "image_url": "data:image/png;base64,AAportAA"}
    items = [
        {"role": "assistant", "status": "completed", "content": [picture]},
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": '{"to": "Oslo"}'},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Oslo is near"}]},
    ]
    asyncio.run(ada.agents_session("s").add_items(items))
    for word in ("agent", "complete", "port", "status", "input", "call"):
        assert ada.erase(containing=word).messages == 0
    assert ada.erase(containing="oslo").messages == 2


def test_an_erasure_that_fails_has_destroyed_nothing(client):
    ada = client.user("ada")
    ada.add("Lives in Oslo")
    ada.set_state("trip", "Oslo")
    with pytest.raises(ConfigError):
        client.user("ada", mode="json_cards").erase(containing="oslo")
    assert ada.get_state("trip").value == "Oslo"


def test_an_erasure_in_a_project_says_what_is_left_outside_it(client, cli):
    web = client.user(project="web")
    web.record("I am allergic to figs.")
    web.learn()
    erasing = ("erase", "--containing", "figs", "--yes")
    assert "left in 1 of the records outside" in cli(*erasing, "--project", "web").stderr
    assert cli(*erasing).stderr == cli(*erasing, "--project", "web").stderr == ""


@pytest.mark.parametrize("field", ["timestamp", "created_at"])
def test_retention_keeps_to_the_callers_own_time_filter(client, field):
    memory = MemoryBase(client.store)
    for year in (2020, 2024):
        memory.add(Fact(content=f"In {year}", user_id="ada", timestamp=f"{year}-06-01T00:00:00"))
    filters = {"user_id": "ada", field: {"gte": "2024-01-01"}}
    assert memory.apply_retention(timedelta(days=90), filters, erase=True) == 1
    assert contents(memory.get_all()) == ["In 2020"]
