"""Seeing what is remembered and putting it right, through the commands and the client."""

import subprocess

import pytest

from tests.in_process import QuickCli
from tests.support import Cli, files_holding, files_in, on_a_terminal
from tests.test_suggestions import verdicts  # noqa: F401
from user_memory import InvalidInputError, LimitError, MemoryClient, NotFoundError, Settings
from user_memory.core.limits import MAX_STDIN_LINES
from user_memory.suggestions import suggest

pytestmark = pytest.mark.usefixtures("words_only")

BILLING = "github.com/acme/billing"


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


@pytest.fixture
def client(cli):
    return MemoryClient(cli.store)


@pytest.fixture
def ada(client):
    memory = client.user()
    memory.add("Keeps bees", tags="hobby", at="2025-01-01")
    memory.add("Junk one", tags="junk", at="2025-01-02", confidence=0.4)
    memory.add("Junk two", tags="junk", at="2025-01-03", confidence=0.7)
    return memory


def texts(memories):
    return [memory.content for memory in memories]


def naming_the_junk(how, memory):
    """Return the arguments and the stdin that name both junk memories."""
    first, second = (each.id for each in memory.list(tags="junk"))
    return {
        "flags": (["--id", first[:8], "--id", second], ""),
        "stdin": (["--id", "-"], f"{first}\t2025-01-02\tJunk one\r\n\n{second[:8]}\n{first}\n"),
        "filter": (["--tag", "junk"], ""),
    }[how]


@pytest.mark.parametrize("how", ["flags", "stdin", "filter"])
@pytest.mark.parametrize(
    "command", ["delete", "update --tags fixed --pin", "move --to-project site --to-agent bot"]
)
def test_many_change_as_one_step_that_undo_names(cli, ada, how, command):
    before, files = ada.list(), files_in(cli.store)
    naming, stdin = naming_the_junk(how, ada)
    rehearsed = cli(*command.split(), *naming, "--dry-run", stdin=stdin).stdout
    assert rehearsed.startswith("Would")
    assert "Junk one" in rehearsed
    assert files_in(cli.store) == files
    changed = cli.lines(*command.split(), *naming, stdin=stdin)
    assert [each["content"] for each in changed] == ["Junk one", "Junk two"]
    assert [each for each in ada.list() if each in before] == before[:1]
    undone = cli("undo").stdout
    assert "Junk one" in undone
    assert "Junk two" in undone
    assert ada.list() == before


@pytest.mark.parametrize("how", ["flags", "stdin", "filter"])
def test_many_are_restored_and_erased(cli, ada, how):
    naming, stdin = naming_the_junk(how, ada)
    ada.delete_many(tags="junk")
    assert len(cli.lines("restore", *naming, "--dry-run", stdin=stdin)) == 2
    assert texts(ada.list()) == ["Keeps bees"]
    cli("restore", *naming, stdin=stdin)
    assert len(ada.list()) == 3
    assert "2 memories" in cli("erase", *naming, stdin=stdin, code=2).stderr
    cli("erase", *naming, "--yes", stdin=stdin)
    assert texts(ada.list()) == ["Keeps bees"]
    assert files_holding(cli.store, "Junk one") == []


def test_a_filter_on_the_archive_spares_a_current_memory_with_an_old_version(cli, ada):
    first, second = ada.list(tags="junk")
    ada.update(first.id, "Mended")
    ada.delete(second.id)
    assert cli.json("restore", "--tag", "junk", "--dry-run")["id"] == second.id
    assert cli.json("erase", "--archived", "--tag", "junk", "--yes")["memories"] == [second.id]
    assert texts(ada.list(tags="junk")) == ["Mended"]


def test_in_a_project_a_filter_takes_only_its_own_memories(cli, ada, client):
    client.user(project="site").add("Junk of the site", tags="junk")
    assert cli.json("delete", "--tag", "junk", "--project", "site")["project"] == "site"
    assert "No memory matches" in cli("delete", "--tag", "junk", "--project", "site").stderr
    assert len(ada.list(tags="junk")) == 2


@pytest.mark.parametrize("command", ["delete", "erase --yes", "update --pin", "move --to-agent a"])
def test_one_unknown_id_stops_them_all(cli, ada, command):
    before, unknown = files_in(cli.store), "00000000-0000-0000-0000-000000000000"
    cli(*command.split(), "--id", ada.list()[0].id, "--id", unknown, code=1)
    assert files_in(cli.store) == before


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["delete"], "--id or with filters"),
        (["delete", "--id", "a", "--tag", "junk"], "--id or with filters"),
        (["delete", "--id", " "], "--id is empty"),
        (["delete", "--id", "-"], "no id on stdin"),
        (["delete", "--tag", "junk", "--tag", " , "], "--tag is empty"),
        (["delete", "--session", " "], "--session is empty"),
        (["delete", "--since", ""], "--since is empty"),
        (["delete", "--tag", "junk", "--where", "{}"], "--where is empty"),
        (["delete", "--where", '{"content": {"contains": " "}}'], "empty"),
        (["delete", "--where", '{"metadata": {}}'], "empty"),
        (["delete", "--tag", "junk", "--project", " "], "--project is empty"),
        (["erase", "--yes", "--session", " "], "empty"),
        (["erase", "--yes", "--containing", " "], "empty"),
        (["erase", "--yes", "--all", "--tag", "junk"], "neither"),
        (["list", "--tag", ""], "--tag is empty"),
        (["list", "--limit", "-1"], "--limit"),
        (["list", "--offset", "-1"], "--offset"),
        (["update", "Same", "--tag", "junk"], "one --id"),
        (["move", "--tag", "junk"], "--to-project"),
        (["add", "x", "--project", "none"], "not a name"),
        (["record", "x", "--agent", "none"], "not a name"),
        (["add", "x", "--tags", "a", "--tags", "b"], "--tags was given 2 times"),
        (["add", "x", "--pin", "--no-pin"], "--pin/--no-pin was given 2 times"),
        (["add", "x", "-u", "a", "--user=b"], "--user was given 2 times"),
        (["erase", "--yes", "--containing", "one", "--containing", "two"], "given 2 times"),
        (["export", "a.json", "--output", "b.json"], "once"),
    ],
)
def test_what_is_blank_or_unclear_is_refused(cli, ada, words, advice):
    before = files_in(cli.store)
    assert advice in cli(*words, code=2).stderr
    assert files_in(cli.store) == before


def test_two_conditions_on_one_field_both_hold(cli, ada):
    above, below = ('{"confidence": {"gt": 0.5}}', '{"confidence": {"lt": 0.9}}')
    assert cli.texts("--where", above, "--where", below) == ["Junk two"]


@pytest.mark.parametrize(
    "selection",
    [{"tags": " "}, {"tags": ","}, {"tags": ["junk", ""]}, {"session": ""}, {"until": " "}],
)
def test_the_client_refuses_a_blank_selector(ada, selection):
    for verb in (ada.list, ada.messages, ada.archived, ada.delete_many, ada.delete_messages):
        with pytest.raises(InvalidInputError, match="empty"):
            verb(**selection)


def test_the_client_refuses_a_negative_limit_and_a_million_tags(ada):
    for verb in (ada.list, ada.messages, ada.archived, ada.log):
        for name in ("limit", "offset"):
            with pytest.raises(InvalidInputError, match=name):
                verb(**{name: -1})
    with pytest.raises(InvalidInputError, match="limit"):
        ada.search("bees", limit=-1)
    million = iter(["same"] * 10**6)
    for tags in (million, "a," * 10**6):
        with pytest.raises(LimitError, match="limit is 100"):
            ada.add("Rows", tags=tags)
    assert next(million)


@pytest.mark.parametrize("command", ["add -", "delete --id -", "record -", "query -"])
def test_an_endless_input_is_refused_at_a_stated_limit(cli, ada, command):
    piece = b"x" * 10**6 if command == "query -" else b"A fact\n" * 10**5
    line = Cli(cli.store).command(*command.split())
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as process:
        with pytest.raises(BrokenPipeError):
            for _ in range(50):
                process.stdin.write(piece)
        assert b"over the limit of" in process.stderr.read()
    assert (process.returncode, len(ada.list())) == (1, 3)


def test_other_long_inputs_are_refused_and_never_cut(cli, ada):
    assert "lines" in cli("add", "-", stdin="a\n" * (MAX_STDIN_LINES + 1), code=1).stderr
    cli("update", "--id", ada.list()[0].id, "-", stdin="a" * 100_000 + "\nb", code=1)
    cli("record", "-", stdin="a" * 2_000_000 + "\nb", code=1)
    assert ada.messages() == []


def test_there_is_no_cap_unless_one_is_set():
    assert not Settings().max_memory_items


def test_a_list_sorts_pages_and_tells_how_each_came(cli, ada):
    ada.record("remember that I row on Sundays")
    ada.learn()
    (learned,) = cli("list", "--origin", "learned").stdout.splitlines()
    assert "row on Sundays" in learned
    assert "learned" in learned.split("\t")[3]
    ada.update(ada.list()[0].id, metadata={"speaker": "Ilse"})
    assert "said by Ilse" in cli("query", "bees").stdout
    assert "70% sure" in cli("list", "--tag", "junk").stdout
    assert cli.texts("--sort", "confidence", "--limit", "2") == ["Junk two", "Junk one"]
    assert cli.texts("--limit", "2", "--offset", "1") == ["Junk one", "Junk two"]
    assert cli.texts("--offset", "3") == ["Keeps bees"]
    assert cli.texts("--in", "all", "--offset", "4") == ["Keeps bees"]
    ada.delete_many(tags="junk")
    assert cli.texts("--archived", "--sort", "confidence", "--limit", "1") == ["Junk one"]


def test_why_shows_the_message_with_its_neighbours_and_the_versions(cli, client):
    memory = client.user(project=BILLING)
    memory.record("Anything else?", role="assistant", session="s")
    memory.record("remember that refunds are never retried", session="s")
    memory.record("Noted.", role="assistant", session="s")
    (learned,) = memory.learn().operations
    memory.update(learned.id, "Refunds are retried once")
    shown = cli("why", "--id", learned.id[:8], "--quiet").stdout
    assert "learned offline" in shown
    assert [line.split("user: ")[1] for line in shown.splitlines() if line.startswith("  >")] == [
        "remember that refunds are never retried"
    ]
    assert shown.index("Anything else?") < shown.index("Noted.") < shown.index("Versions:")
    assert cli.json("why", "--id", learned.id) == memory.why(learned.id).to_dict()
    with pytest.raises(NotFoundError):
        client.user(project="other").why(memory.add("Uses Stripe").id)


@pytest.mark.parametrize(("mode", "key"), [("notes", None), ("json_cards", "a.b.c")])
def test_a_move_keeps_the_past_and_none_takes_it_out_again(cli, client, mode, key):
    memory = client.user(mode=mode)
    first = memory.add("Deploys by hand", key=key, at="2025-01-01")
    memory.update(first.id, "Deploys with Nomad", at="2025-02-01")
    client.user(project=BILLING).record("Hello")
    moved = cli.json("move", "--id", first.id, "--to-project", "billing")
    assert (moved["project"], moved["said_at"][:10]) == (BILLING, "2025-02-01")
    assert client.user(project="other").list() == []
    assert "Deploys by hand" in texts(memory.versions(moved["id"]))
    assert "to no project" in cli("move", "--id", moved["id"], "--to-project", "none").stdout
    assert [(each.id, each.project) for each in memory.list()] == [(first.id, None)]


def test_a_move_does_not_overwrite_a_card_with_the_same_key(client):
    memory, site = client.user(mode="json_cards"), client.user(project="site")
    card = memory.add("pip", key="build.tools.installer")
    site.add("uv", key="build.tools.installer")
    with pytest.raises(InvalidInputError):
        memory.move([card.id], to_project="site")
    assert sorted(texts(memory.list())) == ["pip", "uv"]


def test_a_project_is_named_by_its_last_part(cli, client):
    client.user(project=BILLING).add("Uses Stripe")
    client.user(project="thesis-3fa2c1").record("Hello")
    assert cli.json("add", "Uses uv", "--project", "Billing")["project"] == BILLING
    assert cli.json("record", "Again", "--project", "thesis")["project"] == "thesis-3fa2c1"
    assert "No project is named 'biling'" in cli("list", "--project", "biling").stderr
    assert "This starts it" in cli("add", "Uses Go", "--project", "gitlab.com/bo/billing").stderr
    refused = cli("add", "Lost", "--project", "billing", code=2).stderr
    assert f"{BILLING}, gitlab.com/bo/billing" in refused
    assert cli.texts("--project", "acme/billing") == ["Uses Stripe", "Uses uv"]
    client.user(project="billing").add("Has this very name")
    assert cli.texts("--project", "billing") == ["Has this very name"]
    assert cli.json("projects")[1] == {"project": BILLING, "count": 2}


def test_the_rows_of_query_and_list_can_be_piped_in(cli, ada):
    cli("delete", "--id", "-", stdin=cli("query", "junk").stdout)
    assert cli.texts() == ["Keeps bees"]
    cli("restore", "--id", "-", stdin=cli("list", "--archived").stdout)
    assert len(cli.texts()) == 3


@pytest.fixture
def suggested(client):
    """A user with three suggestions, the likeliest first."""
    memory = client.user()
    said = memory.record("I kind of like jazz, what should I play?")
    with memory.engine.edit("process", "learned") as edit:
        for text, confidence in (("Likes jazz", 0.6), ("Prefers tabs", 0.5), ("Is cold", 0.4)):
            details = {"confidence": confidence, "sources": [said.id]}
            suggest(edit, memory.engine.mode.draft(text, **details))
    return memory


def test_suggestions_are_listed_and_decided_from_a_pipe(cli, suggested):
    assert cli.texts("--suggested", "--limit", "1", "--offset", "1") == ["Prefers tabs"]
    assert "suggested, 60% sure" in cli("review").stdout
    first, *others = cli("list", "--suggested").stdout.splitlines(keepends=True)
    assert "Status:  suggested" in cli("why", "--id", first[:8]).stdout
    cli("review", "--accept", first[:8], "--reject", first[:9], code=2)
    cli("review", "--accept", first[:8], "--reject", "-", stdin="".join(others))
    assert (cli.texts(), cli.texts("--suggested")) == (["Likes jazz"], [])
    undone = cli("undo").stdout
    assert all(text in undone for text in ("Likes jazz", "Prefers tabs", "Is cold"))
    assert len(suggested.suggestions()) == 3


def test_suggestions_are_decided_on_a_terminal(cli, suggested):
    shown = on_a_terminal(cli.command("review"), "n\nb\ny\ne\nIndents with tabs\nn\n")
    assert "said: I kind of like jazz, what should I play?" in shown
    assert texts(suggested.list()) == ["Likes jazz", "Indents with tabs"]
    assert suggested.suggestions() == []


def test_a_dry_run_of_reading_again_names_what_would_go(cli, client, verdicts):  # noqa: F811
    verdicts["Hello there"] = 0.9
    client.user().record("Hello there.")
    cli("process")
    del verdicts["Hello there"]
    shown = cli("process", "--again", "--dry-run").stdout
    assert "delete: Hello there" in shown
    assert "1 deleted (dry run" in shown
    assert cli.texts() == ["Hello there"]


def test_erase_counts_what_holds_the_text_inside_a_word(cli, client):
    client.user().add_many(["Ann is my aunt", "Cannot take penicillin"])
    assert "1 record with the text inside" in cli("erase", "--containing", "Ann", "--yes").stdout
    assert cli.texts() == ["Cannot take penicillin"]
    cli("erase", "--containing", "Ann", "--inside-words", "--yes")
    assert cli.texts() == []
