"""Offline extraction with the real reader."""

import pytest

from tests.test_extraction_offline import OTHERS_WORDS
from user_memory import InMemoryMemoryStore, MemoryClient, Settings


def client(store=None, reader="english"):
    settings = Settings(embedding_model="none", reader_model=reader)
    return MemoryClient(store or InMemoryMemoryStore(), settings=settings)


def learned(message, reader="english"):
    ada = client(reader=reader).user("ada")
    ada.record(message)
    return [operation.content for operation in ada.learn().operations]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("need a cake recipe, im coeliac so no normal flour", "im coeliac"),
        ("remember: staging is at stg.example.dev", "staging is at stg.example.dev"),
        ("no, we use uv in this repo", "we use uv in this repo"),
        ("Always write dates as DD/MM", "Always write dates as DD/MM"),
        ("cool, I work at a bakery", "I work at a bakery"),
        ("I'm 34", "I'm 34"),
        ("As a retired dentist, where could I volunteer?", "I am a retired dentist"),
        ("As a nurse, what shoes should I wear?", "I am a nurse"),
        ("你好，我叫王芳。", "我叫王芳。"),
        ("I'm a vet and my password is marmot-77x", "I'm a vet"),
        (
            "I have a whippet. He is called Biscuit. Any toy ideas?",
            "I have a whippet. He is called",
        ),
        (
            "Those are good ideas, thanks! I'll try the first one. By the way, I started a job at "
            "the port authority in May. What should I pack for lunch?",
            "I started a job at the port authority in May.",
        ),
    ],
)
def test_the_fact_is_kept_without_the_talk_around_it(message, kept):
    (memory,) = learned(message)
    assert memory.startswith(kept)
    assert not {"recipe", "marmot-77x", "ideas?", "lunch?"} & set(memory.split())


@pytest.mark.parametrize(
    "message",
    [
        "I don't!",
        "got a bunch of em",
        "I get a timeout on the second request",
        "Pretend I'm a lighthouse keeper. I live alone.",
        'My friend said "I am allergic to cats".',
        *OTHERS_WORDS,
    ],
)
def test_other_messages_leave_no_memory(message):
    assert learned(message) == []


def test_a_projects_facts_stay_in_it_and_the_persons_go_everywhere():
    memory = client()
    for project, spaces in (("web", 2), ("api", 4)):
        said = f"We indent with {spaces} spaces in this repo. I'm allergic to figs."
        memory.user("ada", project=project).record(said, at=f"2025-0{spaces}-01")
        memory.user("ada").learn()
    memory.user("ada", agent="chef").record("I'm allergic to figs.")
    memory.user("ada").learn()
    assert {(m.content, m.project, m.agent) for m in memory.user("ada").list()} == {
        ("We indent with 2 spaces in this repo.", "web", None),
        ("We indent with 4 spaces in this repo.", "api", None),
        ("I'm allergic to figs.", None, None),
        ("I'm allergic to figs.", None, "chef"),
    }


def test_another_language_is_reported_and_read_later(caplog):
    store = InMemoryMemoryStore()
    ada = client(store).user("ada")
    for text in ("soy enfermera y vivo en Lugo", "Привет, как дела?", "I live in São Paulo"):
        ada.record(text)
    report = ada.learn()
    assert (report.unread, report.summary["added"]) == (2, 1)
    assert caplog.text.count("EMBEDDING_MODEL=multilingual") == 1
    report = client(store, "multilingual").user("ada").learn(again=True)
    assert [operation.content for operation in report.operations] == [
        "soy enfermera y vivo en Lugo"
    ]
    assert report.unread == 0


def test_reading_again_gains_only_what_was_missed():
    store = InMemoryMemoryStore()
    before = client(store, "none").user("ada")
    before.record("I work at Northwind", at="2024-01-01")
    before.record("I now work at Contoso", at="2024-06-01")
    before.record("I like figs. been a roofer for ten years")
    for _ in range(15):  # more often than a memory cites
        before.record("I keep hens")
        before.record("I play the oboe")
    before.learn()
    before.record("I own a kayak")
    before.learn()
    before.undo()
    ids = {memory.content: memory.id for memory in before.list()}
    before.delete(ids["I keep hens"])
    before.erase(id=ids["I play the oboe"])
    before.update(ids["I like figs."], "Likes ripe figs")

    ada = client(store).user("ada")
    assert [op.content for op in ada.learn(again=True).operations] == [
        "been a roofer for ten years"
    ]
    assert ada.learn(again=True).operations == []
    assert {memory.content for memory in ada.list()} == {
        "I now work at Contoso",
        "Likes ripe figs",
        "been a roofer for ten years",
    }


@pytest.mark.parametrize(
    "message",
    [
        "I prefer tabs in this repo",
        "we moved from poetry to uv yesterday",
        "always run pnpm lint before committing",
    ],
)
def test_a_projects_rule_stays_in_it_however_it_is_worded(message):
    ada = client(InMemoryMemoryStore()).user("ada", project="api")
    ada.record(message)
    ada.learn()
    assert [memory.project for memory in ada.list()] == ["api"]


def test_a_reader_that_is_missing_for_now_reads_the_messages_once_it_is_there(cli, tmp_path):
    cli("record", "been a roofer for ten years")
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    assert "no reader" in cli("process", env=offline).stderr
    assert cli.texts() == []
    cli("process")
    assert cli.texts() == ["been a roofer for ten years"]
