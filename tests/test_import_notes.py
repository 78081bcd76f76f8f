"""Notes keep their meaning, their dates and their scopes, from whichever kind of file."""

import io

import pytest

from tests.support import texts
from tests.test_import_samples import (
    APRIL,
    APRIL_SECONDS,
    MODES,
    added,
    as_bytes,
    bring,
    chatgpt,
    claude,
    lines,
    mem0,
    messages,
    node,
    original_notes,
    own_export,
    said,
    user,
    zipped,
)
from user_memory import InMemoryMemoryStore, MemoryClient, import_file
from user_memory.core.errors import LimitError, TransferError
from user_memory.core.times import day
from user_memory.history import new_message

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def ana():
    return user()


@pytest.mark.parametrize(
    "table",
    [
        "Likes tea,food\nHas a cat,fact\nLives in York,home\n",
        "Has a cat,fact\nLikes tea,food\n",
        "Likes tea\nHas a cat;fact\n",
        "Vegan,food\nTall,note\n",
        "喜欢喝乌龙茶和普洱茶还有绿茶,fact\n养了一只叫年糕的橘猫,pet\n",
    ],
)
def test_a_row_of_data_is_no_header(ana, table):
    with pytest.raises(TransferError, match="no header"):
        bring(ana, table, format="csv")


def test_a_single_column_loses_no_rows_to_a_word_in_it(ana):
    bring(ana, "Likes tea\nmemory\nHas a cat\n", format="csv")
    assert texts(ana) == ["Likes tea", "memory", "Has a cat"]


def test_a_title_is_kept_and_an_unused_column_is_named(ana):
    report = bring(ana, "Title,Notes,Priority\nDentist,Dr Lee,high\nHas a cat,,\n,Likes tea,low\n")
    assert texts(ana) == ["Dentist: Dr Lee", "Has a cat", "Likes tea"]
    assert report["skipped"] == {"cells of the unused column 'Priority'": 2}


@pytest.mark.parametrize(
    "data", ["note,expires\nA,31/12/2090\n", [{"memory": "A", "expiration_date": "2090-12-31"}]]
)
def test_an_expiry_date_lasts_through_its_day(ana, data):
    ana.add_memory("B", expires="2090-12-31")
    bring(ana, data)
    by_add, by_import = ana.list_memories()
    assert by_import.expires_at == by_add.expires_at


@pytest.mark.parametrize(
    ("markdown", "notes"),
    [
        ("- Likes tea\n  with milk\nbut no sugar\n", ["Likes tea with milk but no sugar"]),
        ("- Likes tea.\n\n  Never green.\n", ["Likes tea. Never green."]),
        ("Dislikes:\n- olives\nLikes:\n- tea\n", ["Dislikes: olives", "Likes: tea"]),
        ("- Dislikes:\n  - olives\n- Has a cat\n", ["Dislikes: olives", "Has a cat"]),
        ("- Has a dog\n  - aged 3\n", ["Has a dog", "Has a dog: aged 3"]),
        ("#\xa0Dislikes\n-\xa0olives\n", ["Dislikes: olives"]),
        ("Dislikes\n- olives\n- figs\n", ["Dislikes: olives", "Dislikes: figs"]),
        ("**Dislikes**\n\n* olives\n", ["Dislikes: olives"]),
        (
            "# About me\n- Tall\n## Sister\n### Likes\n1. tea\n## Allergies\n• figs\n",
            ["Tall", "Sister: Likes: tea", "Allergies: figs"],
        ),
        ("- [ ] Move to Oslo\n  - by May\n- [x] Has a cat\n", ["Has a cat"]),
        ("---\ntags:\n  - draft\n---\n- Tall\n", ["Tall"]),
        ("- Tall\n\n~~~\n- code\n```\n- more\n~~~\n\n<!--\n- hidden\n-->\n> - quoted\n", ["Tall"]),
        ("- Tests run with:\n  ```\n  make test\n  ```\n", ["Tests run with: `make test`"]),
        ("    - Edits __init__.py, `a\\*` and 5\\*\n", ["Edits __init__.py, `a\\*` and 5*"]),
    ],
)
def test_markdown_items_are_whole_and_keep_their_meaning(ana, markdown, notes):
    bring(ana, markdown, format="markdown")
    assert texts(ana) == notes
    assert added(bring(ana, markdown)) == 0


def test_markdown_with_no_list_gives_its_paragraphs(ana, tmp_path):
    (file := tmp_path / "me.md").write_text("# Work\n\nRuns a small\nbakery.\nHas two ovens.\n")
    import_file(ana, file)
    assert texts(ana) == ["Work: Runs a small bakery.", "Work: Has two ovens."]


def test_markdown_names_the_line_of_a_fault_and_has_a_limit(ana):
    report = bring(ana, f"---\na: b\n---\n- A\n\n\nLikes:\n- {'x' * 100_001}\n")
    assert report["problems"][0].startswith("line 8: ")
    with pytest.raises(LimitError, match="100,000 lines"):
        bring(ana, "- A\n" * 100_001)


def test_a_list_in_plain_text_keeps_its_lead_in(ana):
    bring(ana, "Tall\nDislikes:\n- olives\n- [ ] rain\nMotto:\nKeep going\n", format="text")
    assert texts(ana) == ["Tall", "Dislikes: olives", "Motto:", "Keep going"]


@pytest.mark.parametrize("bullet", ["", "- "])
def test_dated_lines_keep_their_dates(ana, bullet):
    given = ["[2024-03-25] - Likes tea", "[unknown] - Has a cat", "[work] - Early shifts"]
    bring(ana, "```\n" + "".join(f"{bullet}{line}\n" for line in given) + "```\n")
    assert texts(ana) == ["Likes tea", "Has a cat", "[work] - Early shifts"]
    assert day(ana.list_memories()[0].said) == "2024-03-25"


def test_files_that_open_alike_are_separate_sessions_and_each_may_grow(ana):
    def chat(*words):
        return [{"role": "user", "content": text} for text in ("Hi", *words)]

    files = [chat("Leeds"), chat("York"), chat("York", "Tea"), chat("York", "Figs"), chat("Bath")]
    assert [added(bring(ana, file)) for file in files] == [2, 2, 1, 3, 2]
    assert [added(bring(ana, file)) for file in reversed(files)] == [0] * 5
    assert len({message.session_id for message in messages(ana)}) == 4
    assert len({message.id for message in messages(ana)}) == 10


def test_chatgpt_gives_saved_memories_once_and_text_without_citations(ana):
    def conversation(name, at):
        instructions = node(None, "user", kind="user_editable_context", at=at)
        instructions["message"]["content"]["user_profile"] = "About the user:\n```I am a vet```"
        cited = 'See \ue200entity\ue202["city","York",0]\ue201.\ue200cite\ue202turn0search1\ue201'
        nodes = {
            "a": instructions,
            "b": node("a", "assistant", "Has a cat", recipient="bio", at=at),
            "c": node("b", "assistant", "Forget that they smoke", recipient="bio"),
            "d": node("c", "tool", "Model set context updated."),
            "e": node("d", "assistant", cited),
        }
        return {"id": name, "mapping": nodes, "current_node": "e"}

    bring(ana, [conversation("new", APRIL_SECONDS + 999), conversation("old", APRIL_SECONDS)])
    held = [(memory.content, memory.said) for memory in ana.list_memories()]
    assert held == [("I am a vet", APRIL), ("Has a cat", APRIL)]
    assert set(said(ana)) == {("assistant", "See York.")}
    assert bring(ana, [conversation("later", APRIL_SECONDS + 5000)])["memories_added"] == 0


def test_a_message_stored_with_its_citations_is_not_added_again(ana):
    cited = "Yes\ue200cite\ue202turn0\ue201"
    ana.store.append_messages("ana", [new_message("user", cited, "c1", message_id="n1")])
    assert added(bring(ana, [chatgpt([cited])])) == 0


def test_what_claude_remembers_comes_in_and_a_projects_stays_apart(ana):
    remembered = {
        "conversations_memory": "**Work**\n\nAna is a vet.\n\n**Home**\n\n- Has a cat",
        "project_memories": {"p1": "The novel is set in Oslo."},
    }
    export = zipped({"conversations.json": claude(["Hi"]), "memories.json": [remembered]})
    assert [added(bring(ana, data)) for data in (export, export, [remembered])] == [4, 0, 0]
    assert [(memory.content, memory.project) for memory in ana.list_memories()] == [
        ("Work: Ana is a vet.", None),
        ("Home: Has a cat", None),
        ("The novel is set in Oslo.", "claude-p1"),
    ]


@pytest.mark.parametrize("mode", MODES[::2])
@pytest.mark.parametrize("write", [mem0, own_export, "\n".join])
def test_one_file_in_two_scopes_is_two_memories(mode, write):
    client, data = MemoryClient(InMemoryMemoryStore()), as_bytes(write(["Tabs"]))
    scopes = [("web", None), ("api", None), (None, "bot"), (None, None)]
    views = [client.user("ana", mode=mode, project=p, agent=a) for p, a in scopes]
    for expected in (1, 0):
        assert [added(view.import_file(io.BytesIO(data))) for view in views] == [expected] * 4
    assert {(memory.project, memory.agent) for memory in views[-1].list()} == set(scopes)


def test_files_of_one_import_may_share_ids_or_records(ana):
    cat, dog = (lines(original_notes([fact])) for fact in ("Has a cat", "Has a dog"))
    files = [cat, dog.replace("2022", "2023"), cat, dog.replace("dog", "hen").replace("22", "24")]
    import_file(ana, [io.BytesIO(file.encode()) for file in files])
    assert texts(ana) == ["Has a cat", "Has a dog", "Has a hen"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("formats", [["json"], ["csv", "history-csv"], ["csv", "messages"]])
def test_scopes_and_metadata_go_out_and_come_back(mode, formats):
    def held(memory):
        records = (*memory.list(), *memory.messages())
        return [(each.content, each.project, each.agent, each.metadata) for each in records]

    source, copy = MemoryClient(InMemoryMemoryStore()), MemoryClient(InMemoryMemoryStore())
    for scope in ({}, {"project": "web"}, {"project": "=api", "agent": "bot"}):
        ana = source.user("ana", mode=mode, **scope)
        ana.add("Use tabs", at=APRIL, metadata={"why": ["a,b", 1]})
        ana.record("Use tabs", at=APRIL, metadata={"tool": "x"})
    for format in formats:
        data = source.user("ana").export(format).encode()
        copy.user("ana", mode=mode).import_file(io.BytesIO(data))
        assert added(source.user("ana").import_file(io.BytesIO(data)).to_dict()) == 0
    assert held(copy.user("ana")) == held(source.user("ana"))


def test_a_projects_memory_stays_there_through_markdown():
    source, copy = MemoryClient(InMemoryMemoryStore()), user()
    source.user("ana", project="my_web*").add("1. Use tabs", tags=["project: x"])
    bring(copy, source.user("ana").export("markdown"))
    assert [(m.content, m.project) for m in copy.list_memories()] == [("1. Use tabs", "my_web*")]
