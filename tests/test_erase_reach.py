"""An erasure takes all that it names, and nothing else."""

import asyncio
import io
import re
from datetime import timedelta

import pytest

from tests.in_process import QuickCli
from tests.support import files_holding
from tests.test_client import contents
from tests.test_merge import Laptops, suggest
from user_memory import (
    ConfigError,
    Fact,
    InvalidInputError,
    MemoryBase,
    MemoryClient,
    MemoryProcessorConfig,
    NotFoundError,
    create_memory_manager,
    erase,
)
from user_memory.core.times import instant
from user_memory.erasure.erasing import erase_old_messages
from user_memory.sync.migration import migrate_user

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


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
        report = ada.erase(containing=word, inside_words=True)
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
        assert ada.erase(containing=word, inside_words=True).messages == 0
    assert ada.erase(containing="oslo").messages == 2


def test_an_erasure_that_fails_has_destroyed_nothing(client):
    ada = client.user("ada")
    ada.add("Lives in Oslo")
    ada.set_state("trip", "Oslo")
    with pytest.raises(ConfigError):
        client.user("ada", mode="json_cards").erase(containing="oslo")
    assert ada.get_state("trip").value == "Oslo"


def test_an_erasure_in_a_project_says_what_is_left_outside_it(client, caplog):
    web = client.user(project="web")
    web.record("I am allergic to figs.")
    web.learn()
    web.erase(containing="figs")
    assert "left in 1 of the records outside" in caplog.text
    caplog.clear()
    client.user().erase(containing="figs")
    web.erase(containing="figs")
    assert caplog.text == ""


@pytest.mark.parametrize("field", ["timestamp", "created_at"])
def test_retention_keeps_to_the_callers_own_time_filter(client, field):
    memory = MemoryBase(client.store)
    for year in (2020, 2024):
        memory.add(Fact(content=f"In {year}", user_id="ada", timestamp=f"{year}-06-01T00:00:00"))
    filters = {"user_id": "ada", field: {"gte": "2024-01-01"}}
    assert memory.apply_retention(timedelta(days=90), filters, erase=True) == 1
    assert contents(memory.get_all()) == ["In 2020"]


@pytest.mark.parametrize(
    ("text", "going", "staying", "inside_words"),
    [
        ("Ann", ["Ann's dog", "Two anns", "ann@x.org", "我叫Ann吧"], ["Cannot take it", "Anna"], 2),
        ("Don", ["Don’s car", "call_don"], ["I don't drive", "Dones", "London"], 3),
        ("allergy", ["No allergies"], ["Allergic"], 0),
        ("box", ["Three boxes"], ["Boxer"], 1),
        ("北京", ["我住在北京市"], ["北海"], 0),
        ("서울", ["서울에서 살아요"], [], 0),
        ("राम", ["राम आया"], ["रामायण"], 1),
        ("c++", ["Writes C++17"], ["Writes C"], 0),
        ("4471", ["PIN: 4471."], ["Order 144710"], 1),
    ],
)
def test_containing_takes_whole_words(client, text, going, staying, inside_words):
    ada = client.user("ada")
    ada.add_many([*going, *staying])
    for dry_run in (True, False):
        report = ada.erase(containing=text, dry_run=dry_run)
        assert (report.versions, report.inside_words) == (len(going), inside_words)
    assert contents(ada.list()) == staying
    assert ada.erase(containing=text, inside_words=True).versions == inside_words


def test_several_ids_go_together_or_not_at_all(client):
    ada = client.user("ada")
    ids = [*(memory.id for memory in ada.add_many(["Rows", "Knits"])), ada.record("Hello").id]
    with pytest.raises(NotFoundError):
        ada.erase(id=[*ids, "unknown"])
    with pytest.raises(InvalidInputError):
        ada.erase(id=[])
    report = ada.erase(id=ids)
    assert (report.versions, report.messages, ada.list(), ada.messages()) == (2, 1, [], [])


@pytest.mark.parametrize(
    "selector", [{"containing": "bees"}, {"session": "s"}, {"everything": True}]
)
def test_undo_is_refused_straight_after_an_erasure(client, selector):
    ada = client.user("ada")
    ada.add("Rows")
    ada.record("I keep bees", session="s")
    ada.erase(**selector)
    before = ada.list()
    with pytest.raises(InvalidInputError, match="erasure"):
        ada.undo()
    ada.add("Typo")
    assert [effect.content for effect in ada.undo().effects] == ["Typo"]
    assert ada.list() == before


def test_undo_names_a_decision(client):
    ada = client.user("ada")
    for verdict, text in ((True, "I row"), (False, "I knit")):
        ada.decide({suggest(ada, text): verdict})
        assert [effect.content for effect in ada.undo().effects] == [text]


def learned_id(memory, word):
    return next(each.id for each in memory.list() if word in each.content)


def test_the_words_of_a_learned_memory_are_struck_from_its_messages(store):
    ada = MemoryClient(store).user("ada")
    ada.record("I am allergic to marrowick. I am allergic to figs. Any recipes?", session="s")
    ada.record("Avoid Marrowick, then.", role="assistant", session="s")
    for day in range(3):
        ada.record("I am allergic to marrowick.", session=f"day {day}")
    ada.learn(config=MemoryProcessorConfig(summary_rounds=1))
    ada.search("allergic", within="all")
    erasing = {"id": learned_id(ada, "marrowick")}
    assert ada.erase(**erasing, dry_run=True).struck == ada.erase(**erasing).struck != []
    assert contents(ada.messages())[:3] == [
        "[erased]. I am allergic to figs. Any recipes?",
        "Avoid [erased], then.",
        "[erased].",
    ]
    ada.learn(again=True)
    assert "marrowick" not in ada.export().lower()
    assert ada.search("marrowick", within="all") == []
    assert contents(ada.list()) == ["I am allergic to figs."]
    assert ada.why(ada.list()[0].id).messages[0].content.endswith("Any recipes?")


@pytest.mark.parametrize(
    ("said", "stored", "left"),
    [
        (
            "We moved to Ghent in May. Any tips?",
            "Lives in Ghent",
            "We moved to [erased] in May. Any tips?",
        ),
        ("Ich bin zuckerkrank", "Has diabetes", "[erased]"),
        ("你好，我对花生过敏。", "用户对花生过敏", "你好，我[erased]。"),
    ],
)
def test_a_suggestion_in_other_words_is_struck_too(client, cli, said, stored, left):
    ada = client.user("ada")
    ada.erase(id=suggest(ada, stored, ada.record(said)))
    assert (contents(ada.messages()), ada.suggestions()) == ([left], [])


def test_a_summary_that_quotes_an_erased_memory_goes(client, cli):
    ada = client.user("ada")
    for text in ("I am allergic to marrowick.", "Hello?", "Anyone?", "Well?"):
        ada.record(text, session="s")
    ada.learn(config=MemoryProcessorConfig(summary_rounds=2))
    assert "marrowick" in ada.engine.read().summaries[0].content
    ada.erase(id=learned_id(ada, "marrowick"))
    assert files_holding(cli.store, "marrowick") == []


def test_what_each_copy_struck_from_one_message_goes_in_both(tmp_path):
    laptops = Laptops(tmp_path)
    laptops.home.record("I am allergic to figs. I am allergic to soy. I am allergic to rye.")
    laptops.home.learn()
    laptops.split()
    laptops.home.erase(id=learned_id(laptops.home, "figs"))
    laptops.work.erase(id=learned_id(laptops.work, "rye"))
    assert laptops.sync() == ["I am allergic to soy."]
    assert contents(laptops.home.messages()) == ["[erased]. I am allergic to soy. [erased]."]


def test_erasing_the_archive_leaves_the_suggestions_that_wait(client):
    ada = client.user("ada")
    suggest(ada, "I row")
    ada.decide({suggest(ada, "I knit"): False})
    assert (len(ada.erase(archived=True).memories), contents(ada.suggestions())) == (1, ["I row"])


def test_all_of_a_project_takes_what_was_learned_only_there(client, cli):
    web, ada = client.user("ada", project="web"), client.user("ada")
    for food in ("marrowick", "figs"):
        web.record(f"I am allergic to {food}.")
    ada.record("I am allergic to figs.")
    ada.learn()
    web.erase(id=web.messages()[0].id)
    ada.move(web.add("Prefers tabs").id, to_project="none")
    assert "allergic" not in web.export("markdown").partition("## Session")[0]
    web.erase(everything=True)
    assert contents(ada.list()) == ["I am allergic to figs.", "Prefers tabs"]
    assert files_holding(cli.store, "marrowick") == []


def test_an_erased_user_looks_new_and_stays_erased(store, tmp_path):
    client, older = MemoryClient(store), MemoryClient(tmp_path / "older")
    ada = client.user("ada")
    older.user("ada").add("Code is marrowick")
    older.user("ada").record("I am allergic to figs.", id="m1")
    older.user("ada").learn()
    older.user("ada").set_state("plan", "marrowick")
    ada.merge(tmp_path / "older")
    ada.erase(everything=True)
    ada.merge(tmp_path / "older")
    assert (client.users(), ada.log(), ada.list_state()) == ([], [], [])
    assert not {"marrowick", "figs"} & set(re.findall(r"\w+", ada.export()))

    client.user("ada", mode="json_cards").add("Leeds", key="a.b.town")
    ada.record("I am allergic to figs.", id="m1")
    ada.learn()
    ada.merge(tmp_path / "older")
    assert (client.users(), ada.engine.mode_name) == (["ada"], "json_cards")
    assert (len(ada.list()), len(ada.messages()), "marrowick" in ada.export()) == (2, 1, False)


@pytest.mark.parametrize("how", ["merge", "migrate"])
def test_the_erasure_of_a_user_reaches_an_older_copy(tmp_path, how):
    laptops = Laptops(tmp_path)
    laptops.home.add("Code is marrowick")
    laptops.home.record("marrowick")
    laptops.home.set_state("plan", "marrowick")
    laptops.home.search("marrowick", within="all")
    laptops.split()
    laptops.home.erase(everything=True)
    if how == "merge":
        laptops.work.merge(laptops.home_folder)
    else:
        migrate_user("ann", laptops.home.engine.store, laptops.work.engine.store)
    assert MemoryClient(laptops.work_folder).users() == files_holding(tmp_path, "marrowick") == []


def test_old_messages_go_and_what_was_learned_from_them_stays(tmp_path):
    laptops = Laptops(tmp_path)
    ada = laptops.home
    ada.record("I am allergic to figs. Is marrowick safe?", at="2020-01-01")
    ada.record("Hello", at="2025-01-01")
    ada.learn()
    ada.record("I am allergic to soy.", at="2020-01-02")
    laptops.split()
    assert erase_old_messages(ada.engine, before=instant("2021-01-01T00:00:00Z")) == 1
    assert laptops.sync() == ["I am allergic to figs."]
    assert contents(ada.messages()) == ["I am allergic to soy.", "Hello"]
    assert files_holding(tmp_path, "marrowick") == []


@pytest.mark.parametrize("selector", [{"containing": "marrowick"}, {"everything": True}])
@pytest.mark.parametrize("has_heard", [False, True])
def test_what_is_restored_from_a_backup_outlasts_the_next_merge(tmp_path, selector, has_heard):
    laptops = Laptops(tmp_path)
    ada = laptops.home
    ada.add("Code is marrowick")
    ada.record("I am allergic to marrowick.")
    ada.learn()
    ada.set_state("plan", "marrowick")
    laptops.split()
    backup, before = ada.export().encode(), laptops.sync()
    ada.erase(**selector)
    if has_heard:
        laptops.sync()
    report = ada.import_file(io.BytesIO(backup))
    assert ("--restore-erased" in report.problems[0], ada.list()) == (True, [])
    ada.import_file(io.BytesIO(backup), restore_erased=True)
    assert laptops.sync() == laptops.sync() == before
    for copy in (ada, laptops.work):
        assert (len(copy.messages()), copy.get_state("plan").value) == (1, "marrowick")
