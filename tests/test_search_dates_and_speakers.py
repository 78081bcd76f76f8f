"""Whose day a stamp falls on, questions about a period, and several speakers in one chat."""

import time

import pytest

from user_memory import InMemoryMemoryStore, MemoryClient

MODELS = ["none", "Xenova/all-MiniLM-L6-v2"]


@pytest.fixture
def ada(request, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", getattr(request, "param", "none"))
    return MemoryClient(InMemoryMemoryStore()).user("ada")


@pytest.fixture
def los_angeles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "PST8PDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def found(user, question, **options):
    return [hit.content for hit in user.search(question, **options)]


def relations(user):
    stated = (relation for person in user.people() for relation in person.relations)
    return {f"{each.subject}: {each.relation} {each.object}" for each in stated}


@pytest.mark.parametrize("within", ["memories", "history"])
def test_a_stamp_in_utc_falls_on_the_local_day(ada, los_angeles, within):
    store = ada.add if within == "memories" else ada.record
    store("my appointment is tomorrow", at="2026-06-01T02:00:00Z")
    store("my exam is tomorrow", at="2026-06-01T20:00:00Z")
    assert "appointment" in found(ada, "What happened on 1 June 2026?", within=within)[0]
    assert "exam" in found(ada, "What happened on 2 June 2026?", within=within)[0]


def test_a_context_shows_the_local_day_and_keeps_a_speakers_own_offset(ada, los_angeles):
    ada.add("my appointment is tomorrow", at="2026-06-01T02:00:00Z")
    ada.add("Flew home", at="2026-06-01T02:00:00+02:00")
    ada.add("Bought a kayak", at="2026-06-01T00:00:00Z")
    context = ada.context()
    assert "tomorrow (2026-05-31" in context
    assert "home (2026-06-01" in context
    assert "kayak (2026-06-01" in context
    assert found(ada, "What happened on 1 June 2026?")[0] == "my appointment is tomorrow"


@pytest.mark.parametrize("ada", MODELS, indirect=True)
@pytest.mark.parametrize("within", ["memories", "history"])
def test_a_question_with_only_a_verb_asks_about_its_period(ada, within):
    store = ada.add if within == "memories" else ada.record
    store("We discussed the hiring budget", at="2026-03-10", session="march")
    store("Chose Postgres for billing", at="2026-05-12", session="may")
    store("Talked about moving the office", at="2026-07-02", session="july")
    for question in ("What did we discuss in May?", "what did I talk about in May 2026"):
        hits = found(ada, question, within=within, as_of="2026-08-01")
        assert hits[0] == "Chose Postgres for billing"


@pytest.mark.parametrize(
    "days", ["2026-07-25/26", "2026-07-25/07-26", "2026-07-25/2026-07-26", "25/26 July 2026"]
)
def test_an_interval_names_both_of_its_days(ada, days):
    for day, text in ((10, "Painted"), (25, "Sailed"), (26, "Hiked"), (30, "Baked")):
        ada.add(text, at=f"2026-07-{day}")
    assert sorted(found(ada, f"What happened on {days}?")) == ["Hiked", "Sailed"]


@pytest.mark.parametrize("ada", MODELS, indirect=True)
def test_a_question_about_a_speaker_finds_what_that_speaker_said(ada):
    ada.add("I get a rash from shellfish, an allergy", metadata={"speaker": "Ilse Brandt"})
    ada.add("I am allergic to peanuts", metadata={"speaker": "Bo"})
    ada.add("I ride a tandem", metadata={"speaker": "Ilse Brandt"})
    ada.add("I am allergic to kiwi", metadata={"speaker": "Ilse Brandt"})
    hits = ada.search("What is Ilse allergic to?", limit=2)
    assert [hit.metadata["speaker"] for hit in hits] == ["Ilse Brandt"] * 2
    assert "peanuts" in found(ada, "What is Bo allergic to?")[0]
    assert "said by Ilse Brandt" in ada.context("What is Ilse allergic to?")


def test_each_of_several_speakers_has_their_own_relatives_and_memories(ada):
    ada.add("My sister is Maya", metadata={"speaker": "Ilse"})
    assert relations(ada) == {"Maya: sister of user"}
    ada.add("I keep bees", metadata={"speaker": "Bo"})
    assert relations(ada) == {"Maya: sister of Ilse"}
    assert [memory.content for memory in ada.about("Bo").memories] == ["I keep bees"]


@pytest.mark.parametrize("nobody", ["Nobody", "Everyone", "Somebody", "No-one", "Whoever"])
def test_an_indefinite_pronoun_is_no_person(ada, nobody):
    ada.add(f"{nobody} owns the staging cluster")
    assert ada.people() == []


def test_a_role_with_one_holder_passes_to_the_newer(ada):
    ada.add("My new manager is Priya", at="2026-03-01")
    ada.add_many(["My manager is Tom", "My sister is Maya", "My friend is Ana"], at="2025-01-01")
    ada.add_many(["My piano teacher is Olga", "Raj's boss is Lena"], at="2025-01-01")
    ada.add_many(["My sister is Zoe", "My friend is Kim", "My maths teacher is Hugo"])
    assert {each for each in relations(ada) if "former" in each} == {"Tom: former manager of user"}
    manager = ada.about("my manager")
    assert (manager.name, manager.others) == ("Priya", [])
    ada.add("Tom is my manager")
    assert {each.partition(":")[0] for each in relations(ada) if "former" in each} == {"Priya"}


def test_about_me_is_the_users_own_picture(ada):
    own = ["I work at a bakery", "Plays the cello", "My sister is Maya", "Favourite food is dal"]
    others = ["Maya hates coriander", "My sister is a vet", "The build uses make"]
    ada.add_many([*own, *others, "Tunde owns the web app"])
    me = ada.about("me")
    assert (me.name, [memory.content for memory in me.memories]) == ("user", own)
    assert [(each.subject, each.relation) for each in me.relations] == [("Maya", "sister of")]
