import pytest

from tests.support import files_holding
from user_memory import ConversationHistory, Filters, create_memory_manager

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def history(cli):
    history = ConversationHistory("default_user", store_path=cli.store)
    for session, role, text, day in [
        ("trip", "assistant", "Where are you going?", "2024-03-01"),
        ("work", "user", "The report is late", "2024-03-01"),
        ("trip", "user", "To Lisbon, by train", "2024-03-01"),
        ("trip", "assistant", "A long ride!", "2024-03-01"),
        ("trip", "user", "Lisbon was lovely", "2024-06-01"),
    ]:
        history.add_message(role, text, session, name="Ann" if role == "user" else None, at=day)
    return history


def test_turns_pair_up_within_a_session_and_count_per_user(history):
    history.add_turn("work", "It is done", "Well done")
    assert [t.turn_number for t in history.get_recent_turns(2)] == [4, 5]
    assert history.get_recent_turns(0) == []
    turns = [(t.user_message, t.assistant_message) for t in history.get_session_turns("trip")]
    assert turns[1] == ("To Lisbon, by train", "A long ride!")
    assert [turn.assistant_message for turn in history.search_history("train", 1)] == [
        "A long ride!"
    ]


def test_a_long_lived_history_sees_other_processes(history, cli):
    assert len(history.conversations) == 4
    cli("record", "--role", "user", "--content", "Hello from the shell")
    assert history.get_recent_turns(1)[0].user_message == "Hello from the shell"
    cli("erase", "--session", "trip", "--yes")
    assert len(history.conversations) == 2
    assert history.find("Lisbon") == []


def test_a_hit_says_who_and_when_and_filters_apply(history, cli):
    first = cli.json("query", "Lisbon", "--in", "history", "--as-of", "2024-04-01")["results"][0]
    assert (first["name"], first["role"], first["timestamp"][:10]) == ("Ann", "user", "2024-03-01")
    assert "2024-03-01\tAnn: To Lisbon" in cli("query", "train", "--in", "all").stdout
    assert [m.content for m, _ in history.find("Lisbon", filters=Filters(since="2024-05-01"))] == [
        "Lisbon was lovely"
    ]
    assert history.find("Lisbon", filters=Filters(session_id="nowhere")) == []


def test_a_context_has_facts_then_excerpts_with_neighbours_and_none_twice(history, cli):
    create_memory_manager("default_user", store_path=cli.store).add_memory("Dislikes flying")
    context = cli("show", "--query", "train to Lisbon", "--in", "all").stdout
    lines = context.splitlines()
    assert len(lines) == len(set(lines))
    wanted = [
        "Dislikes flying",
        "Where are you going?",
        "2024-03-01 Ann: To Lisbon",
        "A long ride!",
    ]
    assert sorted(wanted, key=context.index) == wanted
    for budget in (20, 50, 80):
        tight = cli.json("show", "--query", "Lisbon", "--in", "all", "--max-tokens", budget)
        assert tight["tokens"] <= budget
    assert "Lisbon" in tight["context"]


def test_a_damaged_line_is_reported_kept_and_within_reach_of_erase(history, cli):
    path = cli.store / "default_user_history.jsonl"
    path.write_text(path.read_text().replace('report is late"', "report is late"))
    done = cli("list", "--in", "history")
    assert len(done.stdout.splitlines()) == 4
    assert "doctor --repair" in done.stderr
    assert history.add_message("user", "More").seq == 6
    assert "line 3" in cli("doctor", "--repair").stdout
    assert files_holding(cli.store, "report is late")
    cli("erase", "--containing", "report is late", "--yes")
    assert not files_holding(cli.store, "report is late")


def test_a_user_with_only_history_is_told_where_to_look(history, cli):
    assert "--in all" in cli("query", "Lisbon").stderr
    assert cli("query", "Lisbon", "--in", "all").stderr == ""
