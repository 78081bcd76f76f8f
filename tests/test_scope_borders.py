"""What one project or agent does, and is told, stays its own."""

import asyncio
import json

import pytest

from tests.test_client import contents
from user_memory import (
    Fact,
    InvalidInputError,
    MemoryBase,
    MemoryClient,
    MemoryProcessorConfig,
    MemorySummary,
)

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def client(tmp_path):
    return MemoryClient(tmp_path / "store")


@pytest.fixture
def web(client):
    return client.user(project="web")


@pytest.fixture
def api(client):
    return client.user(project="api")


def test_restoring_a_key_leaves_another_projects_card_in_the_archive(client, web, api):
    client.user(mode="json_cards").add("For all", key="a.b.c")
    web.delete(web.add("Private", key="a.b.c").id)
    with pytest.raises(InvalidInputError, match="is current"):
        api.restore("a.b.c")
    assert contents(client.user().list()) == ["For all"]


def test_each_scope_counts_its_own_message_ids(web, api):
    web.record("Private", id="m1")
    assert api.record("Other words", id="m1").content == "Other words"
    assert api.record("Again", id="m1").content == "Other words"
    assert contents(api.messages()) == ["Other words"]
    web.record("Hello", id="m2")
    with pytest.raises(InvalidInputError, match="another project or agent"):
        api.record("Hello", id="m2")


@pytest.mark.parametrize("text", ["Merged", "Other words"])
def test_a_message_that_an_undo_took_back_can_be_recorded(client, tmp_path, text):
    MemoryClient(tmp_path / "other").user().record("Merged", id="m1")
    memory = client.user()
    memory.merge(tmp_path / "other")
    memory.undo()
    memory.record(text, id="m1")
    assert contents(memory.messages()) == [text]


def test_a_key_that_looks_as_if_it_had_a_mark_stays_whole(client):
    web = client.user(project="web", mode="json_cards")
    keys = ["deps.npm.react@latest", "deps.npm.react@abc123", "deps.npm.react"]
    for key in keys:
        web.add(key, key=key)
    assert [web.get(key).value for key in keys] == keys


def test_a_repository_keeps_its_data_when_it_gains_a_remote(client, tmp_path):
    site, items = tmp_path / "site", [{"role": "assistant", "content": "Hello"}]
    (site / ".git").mkdir(parents=True)
    before = client.user(project=site, mode="json_cards")
    before.add("2 spaces", key="code.style.indent")
    asyncio.run(before.agents_session("s").add_items(items))
    (site / ".git/config").write_text('[remote "origin"]\nurl = https://git.example/acme/site\n')
    after = client.user(project=site)
    after.add("4 spaces", key="code.style.indent")
    assert contents(after.list()) == ["2 spaces", "4 spaces"]
    assert asyncio.run(after.agents_session("s").pop_item()) == items[0]
    assert after.messages() == []


def test_learning_reports_only_what_the_scope_sees(web, api):
    web.record("remember: staging is at stg.example.dev")
    report = api.learn()
    assert (report.operations, report.summary["added"], len(web.list())) == ([], 0, 1)


def test_consolidating_reports_only_what_the_scope_sees(web, api):
    web.add("Lives in Leeds", at="2024-01-01")
    web.add("Moved to Bristol", at="2024-01-02", confidence=0.5)
    assert len(web.consolidate().review) == 1
    assert api.consolidate().review == []


def test_a_merge_is_undone_with_no_scope(client, api, tmp_path):
    MemoryClient(tmp_path / "other").user(project="web").record("Hello")
    client.user().merge(tmp_path / "other")
    with pytest.raises(InvalidInputError, match="no scope"):
        api.undo()
    assert client.user().undo().action == "merge"


def test_a_scopes_export_has_nothing_whose_scope_is_unknown(client, web, api):
    web.add("Private")
    path = client.store.path / "default_user_memory.json"
    document = json.loads(path.read_text()) | {"by_hand": "Private"}
    document["notes"][0]["content"] = {"broken": "Private"}
    path.write_text(json.dumps(document))
    assert "Private" in client.user().export()
    assert "Private" not in api.export()


def test_no_summary_carries_one_projects_words_into_another(client, web, api):
    for number in range(8):
        web.record(f"Falcon costs {number} million.")
        api.record(f"The button is blue {number}.")
    web.learn(config=MemoryProcessorConfig(summary_rounds=2))
    assert "Falcon" not in api.context(within="history")
    MemoryBase(client.store).add(MemorySummary(content="Falcon is dear", user_id="default_user"))
    assert "Falcon" not in api.context(within="history")
    assert "blue 0" in api.context(within="history")


def test_an_items_agent_id_is_its_scope(client):
    MemoryBase(client.store).add(Fact(content="Keeps bees", user_id="ada", agent_id="coach"))
    assert "Keeps bees" not in client.user("ada", agent="sales").context()
    assert "Keeps bees" in client.user("ada", agent="coach").context()
