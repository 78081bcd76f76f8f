import importlib.metadata

import pytest

from tests.in_process import QuickCli
from tests.support import Cli, files_in, on_a_terminal
from user_memory import MemoryMode, __version__, create_memory_manager


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


@pytest.mark.parametrize(
    ("mode", "key"),
    [("notes", []), ("json_cards", ["--key", "a.b.c"]), ("advanced_json_cards", ["--key", "a.b"])],
)
def test_a_memorys_life(cli, mode, key):
    memory_id = cli.add(
        "My line manager is Priya", "--memory-mode", mode, "--at", "3 May 2024", *key
    )
    assert not key or memory_id == key[1]
    (hit,) = cli.json("query", "--query", "Who is my boss?")["results"]
    assert (hit["id"], hit["session_id"]) == (memory_id, "cli_session")
    assert 0 < hit["score"] <= 1
    updated = cli.json("update", "--id", memory_id[:3], "--content", "My line manager is Tom")
    assert (updated["version"], updated["created_at"][:10]) == (2, "2024-05-03")
    assert "Priya" in cli("show", "--as-of", "2024-05-03").stdout
    first, _ = cli.json("log", "--id", memory_id)
    cli("restore", "--id", first["archive_id"])
    cli("delete", "--id", memory_id)
    assert "Priya" in cli("list", "--archived").stdout
    cli("undo")
    assert cli.texts() == ["My line manager is Priya"]
    assert [change["action"] for change in cli.json("log")] == [
        "add",
        "update",
        "restore",
        "delete",
    ]


@pytest.mark.parametrize("mode", MemoryMode)
def test_the_demo_merges_supersedes_and_answers(mode, own_home):
    demo = QuickCli(None).json("demo", "--memory-mode", mode)
    assert (demo["report"]["duplicates_removed"], demo["report"]["conflict_count"]) == (1, 2)
    assert "coriander" in demo["results"][0]["content"]
    assert files_in(own_home) == {}


def test_stdin_gives_one_result_a_line_and_one_change(tmp_path, words_only):
    cli = Cli(tmp_path / "store")
    added = cli.lines("add", "-", stdin="\ufeffKeeps bees\r\n\r\n我每个周末都去跑步\r\n")
    assert [memory["content"] for memory in added] == ["Keeps bees", "我每个周末都去跑步"]
    answers = cli.lines("query", "-", stdin="跑步\nvolcano\n")
    assert [len(answer["results"]) for answer in answers] == [1, 0]
    cli("undo")
    assert cli.texts() == []


def test_filters(cli, words_only):
    manager = create_memory_manager("default_user", store_path=cli.store)
    manager.add_memory("tea in March", "s1", ["Drink"], at="2024-03-01T15:00")
    manager.add_memory("tea in May", "s2", at="2024-05-01")
    for options, expected in [
        (["--tag", "drink"], "tea in March"),
        (["--session", "s2"], "tea in May"),
        (["--since", "2024-04-01"], "tea in May"),
        (["--until", "2024-03-01"], "tea in March"),
    ]:
        assert [hit["content"] for hit in cli.json("query", "tea", *options)["results"]] == [
            expected
        ]
    assert cli.texts("--limit", "1") == ["tea in May"]
    assert [session["session_id"] for session in cli.json("sessions")] == ["s1", "s2"]


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["add", ""], 2, "empty"),
        (["add"], 2, "--content"),
        (["add", "x", "--at", "soonish"], 2, "not a date"),
        (["add", "x", "--key", "a.b"], 2, "for cards"),
        (["add", "x", "--memory-mode", "json_cards"], 2, "kept as notes"),
        (["add", "x" * 100_001], 1, "limit"),
        (["delete", "--id", "nope"], 1, "from a list"),
        (["query", "x", "--threshold", "7"], 2, "0 to 1"),
        (["record", "x", "--role", "cat"], 2, "Unknown role"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, arguments, code, advice):
    create_memory_manager("default_user", store_path=cli.store).add_memory("Keeps bees")
    before = files_in(cli.store)
    done = cli(*arguments, code=code)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert advice in done.stderr
    assert files_in(cli.store) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "query x",
        "show",
        "list",
        "log",
        "users",
        "sessions",
        "undo",
        "consolidate",
        "review",
        "process",
        "export",
        "restore --id x",
    ],
)
def test_without_a_store_nothing_is_created(cli, arguments):
    done = cli(*arguments.split(), code=int(arguments.startswith("restore")))
    assert str(cli.store) in done.stderr
    assert not cli.store.exists()


def test_all_users_goes_on_past_a_damaged_one_and_skips_the_settled(cli, words_only):
    cli("consolidate", "--all-users", code=1)
    for user in ("ann", "cat"):
        for text in ("Likes tea", "likes tea"):
            create_memory_manager(user, store_path=cli.store).add_memory(text)
    (cli.store / "bob_memory.json").write_text("{")
    assert [r["user_id"] for r in cli.lines("consolidate", "--all-users", code=1)] == ["ann", "cat"]
    cli.add("Keeps bees", "--user", "cat")
    done = cli("consolidate", "--all-users", code=1)
    assert "bob" in done.stderr
    assert done.stdout == "cat: 2 -> 2 memories\n"


def test_show_prints_only_the_context_and_quiet_only_problems(cli, words_only):
    assert cli("add", "-", "--quiet", stdin="\n".join(f"Fact {n}" for n in range(50))).stdout == ""
    done = cli("show", "--max-tokens", "60")
    shown = done.stdout.count("\n- ")
    assert done.stdout.startswith("<memory>")
    assert f"Left out {50 - shown} memories" in done.stderr
    assert cli("show", "--max-tokens", "60", "--quiet").stderr == ""


def test_users_text_is_shown_as_text(cli, words_only):
    text = "[red]alarm[/red] \x1b]0;title\x07 \x9b2J\u2028second line"
    cli.add(text)
    assert cli.texts() == [text]
    for shown in (cli("list").stdout, cli("log").stdout, on_a_terminal(cli.command("list"))):
        assert "[red]alarm[/red]" in shown
        assert not {"\x07", "\x9b", "\u2028"} & set(shown)


def test_review_and_erase_ask_on_a_terminal(cli, words_only):
    cli.add("Lives in Leeds", "--at", "2024-01-01")
    cli.add("Lives in Oslo", "--at", "2024-02-01", "--expires", "2999-01-01")
    cli("consolidate")
    assert "Lives in Leeds (2024-01-01)" in cli("review").stdout
    assert "Lives in Oslo (2024-02-01)" in on_a_terminal(cli.command("review"), "y\n")
    assert "for good?" in on_a_terminal(cli.command("erase", "--all"), "n\n")
    assert cli.texts() == ["Lives in Oslo"]


def test_version_and_completion():
    assert __version__ == importlib.metadata.version("user-memory")
    assert Cli(None)("--version").stdout == f"user-memory {__version__}\n"
    words = {
        "_USER_MEMORY_COMPLETE": "complete_bash",
        "COMP_WORDS": "user-memory con",
        "COMP_CWORD": "1",
    }
    assert Cli(None)(env=words).stdout.split() == ["consolidate"]


def test_a_month_as_an_upper_bound_includes_all_of_it(cli):
    assert "future" in cli("add", "Typo", "--at", "2999-02-28").stderr
    assert "passed" in cli("add", "Over", "--at", "yesterday", "--expires", "2020").stderr
    assert cli.texts("--since", "February 2999", "--until", "2999-02") == ["Typo"]


def test_a_mistyped_user_does_not_replace_a_backup(cli, tmp_path):
    (backup := tmp_path / "backup.json").write_text("precious")
    assert "Nothing is stored" in cli("export", backup, "--user", "typo", code=1).stderr
    assert backup.read_text() == "precious"


def test_a_typed_conversation_is_not_imported_as_notes(cli):
    assert "extract" in cli("import", "-", stdin="User: Hello\nAssistant: Hi\n", code=1).stderr


def test_all_users_are_backed_up_and_restored(cli, tmp_path, words_only):
    for user in ("ann", "bo"):
        cli.add(f"Is called {user}", "--user", user)
    cli("export", "--all-users", code=2)
    assert cli.json("export", "--all-users", tmp_path / "backup")["users"] == ["ann", "bo"]
    restored = QuickCli(tmp_path / "restored")
    restored("import", tmp_path / "backup")
    assert restored.texts("--user", "bo") == ["Is called bo"]
