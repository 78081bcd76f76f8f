"""What orders memories besides words and meaning: time, age, confidence and subject."""

import pytest

from user_memory import InMemoryMemoryStore, MemoryClient
from user_memory.core.records import Ending
from user_memory.search import finder

YEAR = {
    "I am allergic to figs.": "2025-01-05",
    "Ran the Leeds half marathon yesterday": "2025-05-01",
    "Got promoted": "2025-05-12",
    "Swims on Tuesdays": "2025-02-03",
    "Flight to Oslo on 12 July": "2025-05-20",
    "Passport renewal is due on 3 November": "2025-03-02",
    "Dentist on 2 June": "2025-04-11",
    "4月29日去了杭州": "2025-06-03",
}
PROJECT = [
    "The game client is built with Unity 6.",
    "Patient names must never appear in logs.",
    "Leaderboards are stored in Redis sorted sets.",
    "Client crashes are reported to Sentry.",
    "Store builds are submitted on Tuesdays.",
]


def user_with(notes):
    user = MemoryClient(InMemoryMemoryStore()).user("ada")
    for note in notes:
        user.add(note, at=notes[note] if isinstance(notes, dict) else None)
    return user


def found(user, question, **options):
    return [hit.content for hit in user.search(question, **options)]


@pytest.fixture(params=["Xenova/all-MiniLM-L6-v2", "none"])
def either(request, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", request.param)


@pytest.mark.parametrize(
    ("question", "starts"),
    [
        ("What is coming up?", ["Flight", "Passport"]),
        ("What are my plans?", ["Flight", "Passport"]),
        ("Anything next month?", ["Flight"]),
        ("What did I do on 30.04.2025?", ["Ran"]),
        ("What happened 13 days ago?", ["Dentist", "4月29日去了杭州"]),
        ("4月29日我做了什么？", ["4月29日去了杭州"]),
        ("What happened in 1969?", []),
    ],
)
def test_a_question_about_a_time_finds_what_happens_then(either, question, starts):
    hits = found(user_with(YEAR), question, as_of="2025-06-15")
    assert [hit.split()[0] for hit in hits] == starts


def test_a_memory_that_tells_no_time_counts_when_it_was_said(either):
    assert found(user_with(YEAR), "What did I do last month?", as_of="2025-06-15")[0] == (
        "Got promoted"
    )


def test_without_as_of_a_time_counts_from_today(either):
    user = user_with({"Vet visit tomorrow": "today", "Vet visit tomorrow!": "2024-01-01"})
    assert found(user, "What is coming up?") == ["Vet visit tomorrow"]


def test_a_time_in_a_request_neither_hides_nor_adds_memories():
    user = user_with({"I am allergic to figs.": "2024-01-05", "My laptop is a ThinkPad": "today"})
    assert found(user, "What should I cook today?") == ["I am allergic to figs."]


def test_a_weekday_finds_a_habit(either):
    assert "Swims on Tuesdays" in found(user_with(YEAR), "What do I do on Tuesday?")


@pytest.mark.parametrize(
    ("question", "one", "other"),
    [
        ("Where do I live?", "I live in Leeds", "I live in Bristol now"),
        ("How much is the rent?", "The rent is 1150", "The rent is 1,240 a month"),
        ("Who is my manager?", "My manager is Tom", "My manager is Priya Nair"),
        ("favourite colour", "Favourite colour is blue", "My favourite colour is a dark green"),
        ("我住在哪里？", "我住在北京", "我现在住在上海"),
    ],
)
def test_of_two_that_say_nearly_the_same_the_newer_is_first(either, question, one, other):
    for older, newer in ((one, other), (other, one)):
        user = user_with({newer: "2025-06-01", older: "2025-01-01"})
        assert found(user, question) == [newer, older]


@pytest.mark.parametrize(
    ("question", "older", "newer"),
    [
        ("Do I live in Leeds?", "I live in Leeds", "I live in Bristol"),
        ("What is the staging port?", "The staging port is 81", "The admin port is 82"),
        ("Where does my sis live?", "My sister lives in Leeds", "My brother lives in Leeds"),
    ],
)
def test_a_newer_memory_about_something_else_stays_behind(either, question, older, newer):
    assert found(user_with({older: "2025-01-01", newer: "2025-06-01"}), question)[0] == older


def test_a_doubtful_memory_ranks_lower_and_is_still_found(either):
    user = user_with([])
    user.add("Plays chess at a club", at="2025-01-01", confidence=0.95)
    user.add("Plays chess online", at="2025-06-01", confidence=0.2)
    for question in ("chess", "Do I play chess?"):
        assert found(user, question) == ["Plays chess at a club", "Plays chess online"]


@pytest.mark.parametrize(
    ("question", "row"),
    [
        ("Which engine does the game use?", 0),
        ("What must be kept out of log output?", 1),
        ("Where are errors from the client sent?", 3),
    ],
)
def test_a_question_about_a_project_needs_no_i_or_we(question, row):
    assert found(user_with(PROJECT), question)[0] == PROJECT[row]


@pytest.mark.parametrize("question", ["What is a mutex?", "How do bats find their way at night?"])
def test_a_question_about_the_world_finds_nothing_in_a_project(question):
    assert found(user_with(PROJECT), question) == []


def test_a_question_finds_a_memory_through_the_one_that_it_superseded():
    user = user_with(PROJECT)
    older, newer = user.add("I smoke about a pack a day."), user.add("Gave them up for good.")
    with user.engine.edit("consolidate", "test") as edit:
        edit.retire(older.id, Ending.SUPERSEDED, "test", successor=newer.id)
    assert found(user, "Am I a smoker?") == [newer.content]
    assert found(user, "smoke") == []
    score = user.search("Am I a smoker?")[0].score
    user.erase(archived=True)
    assert user.search("Am I a smoker?", threshold=0)[0].score < score - 0.1


def test_a_large_store_answers_before_it_has_every_vector(monkeypatch, caplog):
    monkeypatch.setattr(finder, "ALWAYS_IN_FULL", 10)
    monkeypatch.setattr(finder, "SECONDS_FOR_VECTORS", 0)
    user = user_with(["Has a cat called Pickle", *(f"Invoice {n} was paid" for n in range(39))])
    (hit,) = user.search("What is my cat called?")
    assert (hit.content, hit.score > 0.5) == ("Has a cat called Pickle", True)
    assert "24 of 40 memories have no vector yet" in caplog.text
    assert found(user, "feline") == []
    caplog.clear()
    assert found(user, "feline") == ["Has a cat called Pickle"]
    assert caplog.text == ""
