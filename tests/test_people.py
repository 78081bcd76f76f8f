"""The people and things in a user's memories: `about`, `people`, and their part in search."""

import json
import os
import pty
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from user_memory import InMemoryMemoryStore, MemoryClient

PLAIN = {"TERM": "dumb"}
FAMILY = [
    "My sister Maya is a vet",
    "Maya moved to Porto",
    "Maya hates coriander",
    "My sister plays the cello",
    "Priya Nair is my manager",
    "Priya's husband is Raj",
    "Raj builds turbines at Siemens",
    "Tom's sister is a pilot",
    "My husband works from home",
    "I work at a bakery",
    "The cat is called Miso",
    "Miso needs kidney food",
    "I like miso soup",
    "Tunde owns the web app",
]


def user_with(notes, **options):
    user = MemoryClient(InMemoryMemoryStore()).user("ada", **options)
    for note in notes:
        user.add(note)
    return user


def contents(records):
    return [record.content for record in records]


def relations(user):
    found = (relation for person in user.people() for relation in person.relations)
    return {f"{each.subject} | {each.relation} | {each.object}" for each in found}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("Maya is my sister", {"Maya | sister of | user"}),
        ("My sister’s name is Maya and she is 30.", {"Maya | sister of | user"}),
        ("User has a daughter, Neema, born in 2019.", {"Neema | daughter of | user"}),
        ("Line manager is Ingrid Halvorsen", {"Ingrid Halvorsen | line manager of | user"}),
        ("My dispatcher is Lorna.", {"Lorna | dispatcher of | user"}),
        ("I have a goldfish called Brahms", {"Brahms | goldfish of | user"}),
        ("My kids are Tom and Ana", {"Tom | child of | user", "Ana | child of | user"}),
        ("Married to Achieng.", {"Achieng | spouse of | user"}),
        ("Anna is the sister of Tom", {"Anna | sister of | Tom"}),
        ("Jo lives here. Her son Kai is six.", {"Kai | son of | Jo"}),
        ("The web app is owned by Tunde", {"Tunde | owns | web app"}),
        ("cat named miso", {"miso | cat of | user"}),
        ("我妹妹叫小雨，她在杭州工作", {"小雨 | 妹妹 of | user"}),
        ("张伟的妻子叫李娜", {"李娜 | 妻子 of | 张伟"}),
        ("Mi pareja se llama Esteban.", {"Esteban | pareja of | user"}),
        ("Meine Schwester heißt Anna", {"Anna | schwester of | user"}),
        ("Tom is no longer my manager", set()),
        ("My sister is French", set()),
        ("my sister is pregnant", set()),
        ("My wife is Head of Design", set()),
        ("My daughter loves Harry Potter", set()),
        ("Lives in Denver", set()),
        ("我妈是老师", set()),
    ],
)
def test_a_note_states_its_relations_and_no_others(note, expected):
    assert relations(user_with([note])) == expected


@pytest.mark.parametrize("asked", ["Maya", "maya", "my sister", "sister", "my sis", "my sibling"])
def test_about_gathers_by_name_and_by_role(asked):
    found = user_with(FAMILY).about(asked)
    assert found.name == "Maya"
    assert contents(found.memories) == FAMILY[:4]
    assert [(r.relation, r.memory_id) for r in found.relations] == [
        ("sister of", found.memories[0].id)
    ]


@pytest.mark.parametrize(
    ("asked", "name", "rows"),
    [
        ("my boss", "Priya Nair", [4, 5]),
        ("my manager's husband", "Raj", [5, 6]),
        ("the cat", "Miso", [10, 11]),
        ("my husband", "my husband", [8]),
        ("the web app", "the web app", [13]),
        ("Zed", "Zed", []),
    ],
)
def test_about_follows_roles_and_needs_no_name(asked, name, rows):
    found = user_with(FAMILY).about(asked)
    assert (found.name, contents(found.memories)) == (name, [FAMILY[row] for row in rows])


def test_a_thing_without_a_name_has_its_owner():
    (relation,) = user_with(FAMILY).about("the web app").relations
    assert (relation.subject, relation.relation) == ("Tunde", "owns")


def test_short_forms_and_nicknames_are_one_person():
    notes = [
        "My GP is Dr Anjali Rao",
        "Dr Rao is away in May",
        "Anjali goes by Anj",
        "Saw Anj today",
    ]
    found = user_with(notes).about("Anj")
    assert (found.name, set(found.aliases)) == ("Dr Anjali Rao", {"Dr Rao", "Anjali", "Anj"})
    assert contents(found.memories) == notes


def test_two_people_with_one_first_name_stay_apart():
    notes = ["My brother Sam is tall", "My manager is Sam Ortiz", "Sam Ortiz likes short mails"]
    user = user_with(notes)
    assert contents(user.about("my brother").memories) == notes[:1]
    assert contents(user.about("my manager").memories) == notes[1:]


def test_a_role_that_two_hold_gives_the_latest_and_names_the_other():
    found = user_with(["My cousin is Tom", "My cousin is Priya"]).about("my cousin")
    assert (found.name, found.others) == ("Priya", ["Tom"])


def test_an_ex_is_not_the_holder_of_the_role():
    user = user_with(["My wife is Ana", "My ex-wife Karen lives in Perth", "My old boss Tom rang"])
    assert (user.about("my wife").name, user.about("my wife").others) == ("Ana", [])
    assert user.about("my boss").memories == []


def test_chinese_names_and_roles():
    notes = ["我老公叫黄志强。", "志强不吃香菜。", "我不吃牛肉。"]
    user = user_with(notes)
    assert contents(user.about("我丈夫").memories) == notes[:2]
    assert user.about("my husband").aliases == ["志强"]


def test_the_graph_follows_updates_undo_and_erasure(tmp_path, words_only):
    user = MemoryClient(tmp_path).user("ada")
    note = user.add("My sister is Maya")
    user.add("Maya hates coriander")
    assert len(user.search("What do you know about my sister?")) == 2
    user.update(note.id, "My cousin is Maya")
    assert relations(user) == {"Maya | cousin of | user"}
    assert user.search("What do you know about my sister?") == []
    user.undo()
    assert relations(user) == {"Maya | sister of | user"}
    MemoryClient(tmp_path).user("ada").erase(id=note.id)
    assert relations(user) == set()
    assert user.search("What do you know about my sister?") == []


def test_a_link_that_a_scope_or_an_expiry_hides_is_not_followed(words_only):
    client = MemoryClient(InMemoryMemoryStore())
    client.user("ada").add("Noor is based in Cairo")
    client.user("ada").add("My sister is Noor", at="2020-01-01", expires="2020-02-01")
    client.user("ada", project="web").add("My manager is Noor")
    web, api = (client.user("ada", project=name) for name in ("web", "api"))
    assert len(web.search("Tell me about my manager")) == 2
    assert api.search("Tell me about my manager") == api.search("Tell me about my sister") == []
    assert (relations(web), relations(api)) == ({"Noor | manager of | user"}, set())


def test_cards_name_their_person():
    user = user_with([], mode="advanced_json_cards")
    user.add(
        {"person": "Sarah Li (daughter)", "relationship": "family", "school": "Elm"}, key="a.b"
    )
    user.add({"person": "Omar", "relationship": "business_partner", "city": "Fez"}, key="a.c")
    user.add({"person": "John Li (primary)", "relationship": "holder", "bank": "Ally"}, key="a.d")
    user.add({"allergy": "Sarah cannot eat nuts"}, key="a.e")
    assert relations(user) == {"Sarah Li | daughter of | user", "Omar | business partner of | user"}
    assert [card.id for card in user.about("my daughter").memories] == ["a.b", "a.e"]


def test_an_imported_graph_keeps_its_entities_and_relations(tmp_path):
    rows = [
        {"type": "entity", "name": "Alice_Smith", "observations": ["Speaks Mandarin"]},
        {"type": "entity", "name": "Bo", "observations": ["Is new"]},
        {"type": "entity", "name": "TechCorp", "observations": ["Founded in 2010"]},
        {"type": "relation", "from": "Alice_Smith", "to": "TechCorp", "relationType": "works_at"},
        {"type": "relation", "from": "Bo", "to": "Alice_Smith", "relationType": "learns_from"},
    ]
    (tmp_path / "memory.jsonl").write_text("\n".join(map(json.dumps, rows)))
    user = user_with([])
    user.import_file(tmp_path / "memory.jsonl")
    assert [person.name for person in user.people()] == ["Alice Smith", "Bo", "TechCorp"]
    assert relations(user) == {
        "Alice Smith | works at | TechCorp",
        "Bo | learns from | Alice Smith",
    }
    assert len(user.about("Alice").memories) == 3


@pytest.mark.parametrize("model", ["Xenova/all-MiniLM-L6-v2", "none"])
@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("What do you know about my sister?", {0, 1, 2, 3}),
        ("Tell me about Maya", {0, 1, 2, 3}),
        ("Where does my manager's husband work?", {4, 5, 6}),
        ("What does my cat eat?", {10, 11}),
    ],
)
def test_search_joins_notes_through_their_people(monkeypatch, model, question, rows):
    monkeypatch.setenv("EMBEDDING_MODEL", model)
    found = contents(user_with(FAMILY).search(question, limit=5))
    assert {FAMILY[row] for row in rows} <= set(found)


@pytest.mark.parametrize("question", ["Why do cats purr at night?", "Who was the sister of Zeus?"])
def test_a_role_that_is_not_the_users_brings_in_nobody(words_only, question):
    assert not {FAMILY[1], FAMILY[11]} & set(contents(user_with(FAMILY).search(question)))


def test_search_joins_notes_by_a_name_that_has_no_role():
    notes = [*FAMILY, "Gord Penner does my taxes.", "Gord's office is above the hardware store."]
    found = user_with(notes).search("Where do I find the person who does my taxes?", limit=2)
    assert contents(found) == notes[-2:]


def test_looking_up_a_word_brings_no_linked_notes(words_only):
    notes = ["Gord Penner does my taxes.", "Gord's office is above the hardware store."]
    assert contents(user_with(notes).search("taxes")) == notes[:1]


def test_any_notes_give_a_graph_of_their_own_words(words_only):
    pieces = "my My sister sisters Maya Tom Tom's 's is , ( ) and her of called owns the by . : \n "
    pieces += "Dr married to goes a friend de van June 我 妹妹 叫 的 小雨 ́ ex-wife user name are"
    texts = st.lists(st.sampled_from(pieces.split(" ")), min_size=1, max_size=9).map(" ".join)
    texts = texts.filter(str.strip)

    @settings(max_examples=80, deadline=None, derandomize=True, database=None)
    @given(st.lists(texts, min_size=1, max_size=4), texts)
    def check(notes, question):
        user = user_with(notes)
        for person in user.people():
            assert person.name.split()[0] in " ".join(notes)
        assert set(contents(user.about(question).memories)) <= set(contents(user.list()))
        assert all(0 <= hit.score <= 1 for hit in user.search(question, threshold=0))

    check()


def test_the_commands_print_json_lines_a_graph_and_a_tree(cli):
    notes = ["My sister is Maya", "Maya's husband is Raj", "Maya likes [red]tea\x1b[2J"]
    MemoryClient(cli.store).user("default_user").add_many(notes, at="2025-03-01")
    found = cli.json("about", "my sister")
    assert (found["name"], found["aliases"], len(found["relations"])) == ("Maya", [], 2)
    assert cli("about", "Maya").stdout.endswith("2025-03-01  Maya likes [red]tea\\x1b[2J\n")
    assert cli("people").stdout == "Maya\tsister of user\nRaj\thusband of Maya\n"
    assert '  n1 -->|"husband of"| n0' in cli("people", "--format", "mermaid").stdout

    screen, terminal = pty.openpty()
    subprocess.run(cli.command("people"), stdout=terminal, check=True, env=os.environ | PLAIN)
    drawn = os.read(screen, 4096).decode()
    os.close(screen), os.close(terminal)
    assert drawn.splitlines() == ["default_user", "└── Maya: sister", "    └── Raj: husband"]


def test_a_name_cannot_break_out_of_a_mermaid_label(cli):
    user = MemoryClient(cli.store).user("default_user", mode="advanced_json_cards")
    user.add({"person": 'A"] --> x["<b>', "relationship": "friend|x", "age": 3}, key="a.b")
    drawn = cli("people", "--format", "mermaid").stdout
    assert (drawn.count("-->"), drawn.count('"'), drawn.count("<")) == (1, 6, 0)


@pytest.mark.parametrize(
    ("older", "newer", "relations"),
    [
        ("My daughter Isla is 6", "Isla turned 7", ["daughter of"]),
        ("My girlfriend Isla lives with me", "Isla moved out", []),
        ("My niece Isla is 6", "Isla is my cousin", ["cousin of"]),
    ],
)
def test_a_relative_stays_one_when_the_note_that_said_so_is_superseded(older, newer, relations):
    memory = MemoryClient(InMemoryMemoryStore()).user("ann")
    memory.add(older, tags="isla", at="2025-01-01")
    memory.add(newer, tags="isla", at="2025-06-01")
    assert memory.consolidate(first_tag_wins=True).final_count == 1
    assert [each.relation for each in memory.about("Isla").relations] == relations
    assert len(memory.about("my daughter").memories) == (relations == ["daughter of"])
