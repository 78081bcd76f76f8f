"""Long and repetitive histories, second readings, and what the report says."""

import threading

import pytest

from tests.model_server import as_provider, echoes, fails, shown
from user_memory import (
    InMemoryMemoryStore,
    MemoryClient,
    MemoryMode,
    MemoryProcessorConfig,
    ProviderError,
)
from user_memory.history import new_message

pytestmark = pytest.mark.usefixtures("words_only")
server = pytest.fixture(as_provider)
NO_SUMMARY = MemoryProcessorConfig(context_window=1, enable_summary=False)


def contents(memory, **filters):
    return sorted(each.content for each in memory.list(**filters))


@pytest.mark.parametrize("mode", MemoryMode)
def test_a_fact_said_in_every_turn_is_one_small_memory(tmp_path, mode):
    ada = MemoryClient(tmp_path).user("ada", mode=mode)
    ada.engine.store.append_messages(
        ada.user_id, [new_message("user", "Always use metric units", "s") for _ in range(1000)]
    )
    assert ada.learn().summary["added"] == 1
    assert contents(ada) == ["Always use metric units"]
    assert (tmp_path / "ada_memory.json").stat().st_size < 12_000


@pytest.mark.parametrize("provider", ["none", "openai"])
def test_repeats_over_many_runs_do_not_grow_the_file(server, monkeypatch, tmp_path, provider):
    monkeypatch.setenv("PROVIDER", provider)
    server.default = echoes
    ada, sizes = MemoryClient(tmp_path).user("ada"), []
    for day in range(1, 25):
        ada.record(("I like tea", "I keep hens")[day % 2], at=f"2025-01-{day:02}")
        report = ada.learn(config=NO_SUMMARY)
        sizes.append((tmp_path / "ada_memory.json").stat().st_size)
    assert sizes[-1] - sizes[-3] < 20  # a short key for each message
    assert [(c["action"], c["content"]) for c in report.changes] == [("repeated", "I like tea")]
    assert {memory.said_at[:10] for memory in ada.list()} == {"2025-01-23", "2025-01-24"}
    assert contents(ada, as_of="2025-01-05") == ["I keep hens", "I like tea"]


@pytest.mark.parametrize("learned_at", [(), (1,), (1, 2)])
def test_a_fact_that_returns_has_a_period_of_its_own(learned_at):
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    for number, town in enumerate(("Leeds", "Bristol", "Leeds"), 1):
        ada.record(f"I live in {town}", at=f"202{number}-01-01")
        if number in learned_at:
            ada.learn()
    ada.learn()
    held = [contents(ada, as_of=f"202{number}-06-01") for number in (1, 2, 3)]
    assert held == [["I live in Leeds"], ["I live in Bristol"], ["I live in Leeds"]]


def test_extract_says_what_a_fact_superseded(cli):
    cli.add("I live in Leeds", "--at", "2024-01-01")
    for flags in (["--dry-run"], []):
        out = cli("extract", "I live in Bristol", *flags).stdout
        assert "superseded: I live in Leeds -> I live in Bristol" in out


def test_the_same_words_are_extracted_in_each_project():
    client = MemoryClient(InMemoryMemoryStore())
    for project in ("web", "api"):
        client.user("ada", project=project).extract("We use uv in this repo")
    assert {memory.project for memory in client.user("ada").list()} == {"web", "api"}


def test_a_long_backlog_reports_progress_and_commits_in_parts(monkeypatch):
    monkeypatch.setattr("user_memory.learning.backlog._PLAIN_TURNS", 100)
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    ada.engine.store.append_messages(
        ada.user_id, [new_message("user", f"What is {n} squared?", "s") for n in range(250)]
    )
    stop, seen = threading.Event(), []
    assert ada.learn(stop=stop, progress=lambda *_: stop.set()).analyzed_turns == 100
    assert ada.learn(progress=lambda *step: seen.append(step)).analyzed_turns == 150
    assert list(dict.fromkeys(seen)) == [(50, 150), (100, 150), (150, 150)]


def test_one_undo_takes_back_all_the_batches_of_a_run(monkeypatch):
    monkeypatch.setattr("user_memory.learning.backlog._PLAIN_TURNS", 1)
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    ada.record("I own a kayak")
    ada.learn()
    chatter = [f"What is {n} squared?" for n in range(20)]
    for text in ("I live in Ely", *chatter, "I play the oboe", *chatter, "I live in Ely"):
        ada.record(text)
    ada.learn()
    assert len(ada.list()) == 3
    ada.undo()
    assert [memory.content for memory in ada.list()] == ["I own a kayak"]


@pytest.mark.parametrize("again", [True, False])
def test_an_interrupted_second_reading_goes_on_where_it_was(server, again):
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    for text in ("First", "Second", "Third"):
        ada.record(text)
    ada.learn()
    ada.record("Fourth")
    server.requests.clear()
    server.script(server.default, fails(400))
    with pytest.raises(ProviderError):
        ada.learn(again=True, config=NO_SUMMARY)
    ada.learn(again=again, config=NO_SUMMARY)
    read = [shown(request)["new_messages"][0]["text"] for request in server.requests]
    assert read == ["First", "Second", "Second", "Third", "Fourth"]


@pytest.mark.parametrize("recorded", [1, 2, 3])
def test_messages_are_learned_after_an_older_history_is_put_back(tmp_path, recorded):
    ada, history = MemoryClient(tmp_path).user("ada"), tmp_path / "ada_history.jsonl"
    ada.record("I like tea")
    older = history.read_bytes()
    ada.record("Thanks")
    ada.record("Bye")
    ada.learn()
    history.write_bytes(older)
    ada = MemoryClient(tmp_path).user("ada")
    new = ["I keep hens", "I own a kayak", "I play the oboe"][:recorded]
    for text in new:
        ada.record(text)
    ada.learn()
    assert contents(ada) == sorted([*new, "I like tea"])
    assert ada.learn().analyzed_turns == 0
