"""What a running process keeps between calls never makes it answer differently from a new one."""

import json

import pytest

from tests.support import files_holding
from user_memory import MemoryClient

QUESTIONS = (
    "Who is my sister?",
    "What do I grow?",
    "What did I do in March 2025?",
    "quinces",
    "quinzes",
    "Köln",
    "shelf 17",
)


def answers(memory):
    return [
        [(hit.content, hit.score) for hit in memory.search(question, limit=5)]
        for question in QUESTIONS
    ]


@pytest.fixture
def running(tmp_path):
    memory = MemoryClient(tmp_path).user("ann")
    memory.add_many(f"Keeps part{number} on shelf {number}" for number in range(120))
    memory.add("My sister Ilse lives in Köln")
    answers(memory)
    return memory


def test_it_follows_every_kind_of_change(running, tmp_path):
    path = tmp_path / "ann_memory.json"

    def other():
        return MemoryClient(tmp_path).user("ann")

    def by_hand(old, new):
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")

    def remove_by_hand():
        document = json.loads(path.read_bytes())
        del document["notes"][17]
        path.write_text(json.dumps(document))

    changes = [
        lambda: running.add("I grow quinces. They are bitter.", at="2025-03-04"),
        lambda: running.add("My sister grows plums"),
        lambda: by_hand("plums", "pears"),
        lambda: other().add("My sister Odile moved to Köln", at="2025-03-20"),
        lambda: running.add("I grow leeks"),
        lambda: other().delete(other().search("leeks")[0].id),
        remove_by_hand,
        lambda: other().erase(containing="quinces"),
        lambda: running.add("I grow quinces again"),
        lambda: running.erase(containing="Ilse"),
    ]
    before = answers(running)
    for change in changes:
        change()
        assert answers(running) == answers(other()) != before
        before = answers(running)
    running.add("Keeps bees")
    assert files_holding(tmp_path, "bitter") == files_holding(tmp_path, "Ilse") == []
    assert "pears" in path.read_text("utf-8")


def test_it_finds_each_note_at_once_while_its_vectors_are_merged(running, tmp_path):
    for number in range(20):
        running.add(f"My cousin number {number} grows beans")
        assert running.search(f"cousin number {number}")[0].content.split()[3] == str(number)
    assert answers(running) == answers(MemoryClient(tmp_path).user("ann"))


def test_a_limit_only_cuts_the_list_short(running):
    everything = running.search("shelf", limit=None)
    for limit in (1, 7, 500):
        assert running.search("shelf", limit=limit) == everything[:limit]
