"""Ranking memories, with the real model and without any."""

from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import vector_search
from user_memory.core.records import digest
from user_memory.search.blobs import unpack
from user_memory.search.embeddings import DEFAULT_MODEL
from user_memory.search.finder import Document, MemorySearch
from user_memory.search.query import THRESHOLD
from user_memory.storage.in_memory import InMemoryMemoryStore

NOTES = [
    "Line manager is Ingrid Halvorsen",
    "Has a cat called Pickle",
    "Is allergic to walnuts",
    "Loves long walks",
    "Train IC4410 on Friday",
    "Train IC4401 on Friday",
    "Omar's phone number is 555-0101",
    "Nadia: 555-0199",
    "Will is my brother",
    "Writes C++ at work",
    "Writes C# at home",
    "Has a degree in education",
    "我每个周末都去游泳",
    "家里养了一只猫",
    "毎朝コーヒーを飲みます",
    "Ich wohne mit meiner Schwester in Köln",
    "Я люблю плавать по выходным",
]


def searcher():
    return MemorySearch(vector_search(InMemoryMemoryStore(), "ann"))


def hits(query, notes=NOTES, search=None):
    scores = (search or searcher()).scores(query, [Document(note) for note in notes])
    ranked = sorted(zip(scores, notes, strict=True), reverse=True)
    return [note for score, note in ranked if score >= THRESHOLD]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", DEFAULT_MODEL)


@pytest.fixture(params=[DEFAULT_MODEL, "none"])
def either(request, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", request.param)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("walking", "Loves long walks"),
        ("Halvorsne", "Line manager is Ingrid Halvorsen"),
        ("alergic", "Is allergic to walnuts"),
        ("When is train IC4401?", "Train IC4401 on Friday"),
        ("ic4410", "Train IC4410 on Friday"),
        ("What is Nadia's phone number?", "Nadia: 555-0199"),
        ("Who is Will?", "Will is my brother"),
        ("c#", "Writes C# at home"),
        ("C++", "Writes C++ at work"),
        ("cat", "Has a cat called Pickle"),
        ("游泳", "我每个周末都去游泳"),
        ("我的猫叫什么名字？", "家里养了一只猫"),
        ("ｺｰﾋｰ", "毎朝コーヒーを飲みます"),
        ("koln", "Ich wohne mit meiner Schwester in Köln"),
        ("ПЛАВАТЬ", "Я люблю плавать по выходным"),
    ],
)
def test_words_decide(either, query, first):
    assert hits(query)[0] == first


@pytest.mark.parametrize(
    "query",
    [
        "What is the speed of sound?",
        "xqzvk",
        "声速是多少？",
        "Wie funktioniert ein Transistor?",
        "Какова скорость звука?",
        " ",
    ],
)
def test_an_unrelated_query_has_no_hits(either, query):
    assert hits(query) == []


def test_a_short_word_is_no_typo_of_another(monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "none")
    assert hits("Where do I live?", ["Loves jazz", "Likes tea"]) == []


def test_tags_are_searched(either):
    documents = [Document("Window", "seat_preference travel"), Document("Likes tea", "drink")]
    scores = searcher().scores("seat preferences", documents)
    assert scores[0] >= THRESHOLD
    assert scores[0] > scores[1]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("Who is her boss?", "Line manager is Ingrid Halvorsen"),
        ("pets", "Has a cat called Pickle"),
        ("Which desserts should I try in Vienna?", "Is allergic to walnuts"),
    ],
)
def test_meaning_finds_a_note_with_other_words(model, query, first):
    assert hits(query)[0] == first


@pytest.mark.parametrize("note", ["I am a nurse.", "I'm a physiotherapist", "I work as a vet."])
def test_short_english_is_not_taken_for_another_language(model, note):
    assert hits("What is her profession?", [note]) == [note]


def test_a_prefix_is_not_taken_for_a_foreign_word(model):
    assert hits("How does she relax?", ["Dancing helps me de-stress."]) != []


def test_a_fact_late_in_a_paragraph_is_found(model):
    filler = " ".join(f"In quarter {n} the warehouse routing was reviewed." for n in range(60))
    paragraph = f"{filler} Her daughter is terrified of dogs."
    assert hits("Is the child scared of animals?", [*NOTES, paragraph])[0] == paragraph


def test_scores_do_not_depend_on_what_was_searched_before(model):
    documents = [Document(note) for note in NOTES]
    grown = searcher()
    grown.scores("anything", [Document("Walkman collector"), *documents[::-1]][:9])
    for end in range(1, len(documents)):
        grown.scores("anything", documents[:end])
    assert grown.scores("a pet to walk", documents) == searcher().scores("a pet to walk", documents)


def test_threads_share_a_search(model):
    search = searcher()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda end: hits("pets", NOTES[:end], search)[0], range(2, len(NOTES)))
    assert set(found) == {"Has a cat called Pickle"}


def test_any_substring_passes_the_threshold(either):
    search = searcher()

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.text(min_size=1, max_size=30) | st.sampled_from(NOTES), st.data())
    def check(note, data):
        start = data.draw(st.integers(0, len(note) - 1))
        query = note[start : data.draw(st.integers(start + 1, len(note)))]
        scores = search.scores(query, [Document(note), Document("Something else")])
        assert all(0 <= score <= 1 for score in scores)
        assert scores[0] >= THRESHOLD or not query.strip()

    check()


def test_the_topic_vectors_come_from_the_topic_list():
    package = files("user_memory.search")
    lines = package.joinpath("topics.tsv").read_text("utf-8").splitlines()
    _, facts = unpack(package.joinpath("topics.bin").read_bytes())
    assert facts["source"] == digest(*(line for line in lines if not line.startswith("#")))


def test_a_question_about_oneself_puts_ones_own_note_before_a_relatives(model):
    notes = ["My brother lives in Dundee", "We moved to Exeter"]
    assert hits("Where do I live?", notes) == notes[::-1]
    assert hits("Where does my brother live?", notes)[0] == notes[0]
