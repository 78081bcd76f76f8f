import random

import pytest

from user_memory import InMemoryMemoryStore, MemoryClient
from user_memory.core.text import count_tokens

pytestmark = pytest.mark.usefixtures("words_only")

TODAY = "2025-12-20"
CHATTER = ["flu shot done", "Had lunch with my wife yesterday", "The kettle is in the shed"]
LASTING = {
    "first person": [
        "Always answer in British English",
        "I am allergic to figs",
        "I work at Norrland Freight",
        "My wife is Ana",
        "Flight to Oslo on 12 Jan",
    ],
    "third person": [
        "User prefers short answers",
        "User is vegan",
        "User lives in Ghent",
        "User is married to Ana",
        "User will give a talk on January 14, 2026",
    ],
    "terse": ["never book red-eyes", "coeliac", "employer = Swanline", "gf: Tia", "mri 9 jan"],
    "Chinese": ["请用中文回答", "我对芒果过敏", "我住在武汉", "我老公叫赵磊", "1月9日答辩"],
}
HEADINGS = [
    "What the user has asked for:",
    "Constraints:",
    "About the user:",
    "People:",
    "Coming up:",
]


@pytest.fixture
def user():
    return MemoryClient(InMemoryMemoryStore()).user()


def add_chatter(user, count=30):
    user.add_many([CHATTER[number % 3] for number in range(count)], at="2025-12-18")


def sections(context):
    found, heading = {}, None
    for line in context.splitlines()[1:-1]:
        if line.startswith("- "):
            found.setdefault(heading, []).append(line[2:].rsplit(" (", 1)[0])
        else:
            heading = line
    return found


@pytest.mark.parametrize("style", LASTING)
def test_what_lasts_outlives_newer_chatter(user, style):
    user.add_many(LASTING[style], at="2025-11-20")
    add_chatter(user)
    report = user.context_report(max_tokens=190, as_of=TODAY)
    expected = [(heading, [note]) for heading, note in zip(HEADINGS, LASTING[style], strict=True)]
    assert list(sections(report.context).items())[:5] == expected
    assert report.context.endswith(f"\n({35 - len(report.ids)} more left out)\n</memory>")


def test_other_peoples_facts_are_not_the_users(user):
    theirs = ["My sister Maya is a vet", "Maya is allergic to nuts", "Maya lives in Cork"]
    user.add_many([*theirs, "Tomasz works at Acme", "Lives in Ghent", "Might move to Rome"])
    found = sections(user.context())
    assert found.pop("People:") == theirs
    assert found.pop("About the user:") == ["Lives in Ghent"]
    assert list(found) == ["Other:"]


def test_many_rules_do_not_shut_out_the_rest(user):
    user.add("I work at Norrland Freight", at="2025-01-01")
    user.add_many([f"Never touch file {number}" for number in range(100)])
    assert "Norrland" in user.context(max_tokens=300)


def test_a_cards_key_tells_its_subject():
    user = MemoryClient(InMemoryMemoryStore()).user(mode="json_cards")
    for key in ("personal.info.name", "health.food.allergy", "work.job.employer"):
        user.add("x", key=key, at="2025-01-01")
    for number in range(20):
        user.add("x", key=f"misc.things.item{number}")
    found = sections(user.context(max_tokens=170))
    assert found["Constraints:"] == ["health.food.allergy: x"]
    assert found["About the user:"] == ["personal.info.name: x", "work.job.employer: x"]


def test_what_was_coming_up_passes(user):
    user.add("Flight to Oslo on 12 Jan", at="2025-12-01")
    user.add_many(["I am vegan", *"abcde"], at="2025-01-01")
    for today, heading in (
        ("2026-01-12", "Coming up:"),
        ("2026-01-20", "Recent:"),
        ("2026-06-01", "Other:"),
    ):
        assert "Flight to Oslo on 12 Jan" in sections(user.context(as_of=today))[heading]


def test_a_few_memories_need_no_headings(user):
    user.add("I live in Leeds", at="2025-03-03")
    user.add("My manager is Priya", at="2025-03-04", pinned=True)
    lines = ["- My manager is Priya (2025-03-04)", "- I live in Leeds (2025-03-03)"]
    assert user.context() == "\n".join(["<memory>", *lines, "</memory>"])


def test_any_budget_is_kept_and_a_pinned_memory_is_the_last_to_go(user):
    chance = random.Random(3)
    pinned = user.add("Keeps bees", pinned=True, at="2020-01-01")
    for notes in LASTING.values():
        for note in notes:
            user.add(note + " and so on" * chance.randrange(4), at="2025-11-20")
    for budget in range(1, 620, 3):
        report = user.context_report(max_tokens=budget, as_of=TODAY)
        assert count_tokens(report.context) <= budget
        assert len(report.ids) + report.dropped == 21
        assert report.context.count("\n- ") == len(report.ids)
        assert budget < 30 or report.ids[0] == pinned.id
    assert "left out" not in user.context(as_of=TODAY)


def test_it_loads_neither_a_model_nor_numpy(cli, monkeypatch):
    monkeypatch.delenv("EMBEDDING_MODEL")
    MemoryClient(cli.store).user().add_many([*LASTING["terse"], *LASTING["Chinese"]])
    done = cli("show", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Constraints:" in done.stdout
    assert "user_memory.recall.priority" in done.stderr
    assert "numpy" not in done.stderr
