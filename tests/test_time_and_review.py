"""Consolidation through a manager: periods, review, undo, and writers that come between."""

import random
from itertools import permutations

import pytest

from tests.support import engine_of, texts
from user_memory import ChatModel, InMemoryMemoryStore, MemoryClient, create_memory_manager

pytestmark = pytest.mark.usefixtures("words_only")

HOMES = [("Lives in Leeds", "2024-01-01"), ("Lives in Bristol", "2024-04-01")]
HOMES += [("Lives in Leeds", "2024-07-01"), ("Lives in York", "2024-10-01")]


def with_facts(facts, mode="notes"):
    manager = create_memory_manager("ann", mode, store=InMemoryMemoryStore())
    for text, at in facts:
        manager.add_memory(text, at=at)
    return manager


def unsure():
    manager = with_facts([("Lives in Leeds", "2024-01-01")])
    manager.add_memory("Lives in Oslo", at="2024-02-01", expires="2999-01-01")
    (pair,) = manager.consolidate_memories()["review"]
    return manager, pair


@pytest.mark.parametrize("nightly", [False, True])
def test_every_period_survives_in_any_order_of_adding(nightly):
    for order in permutations(HOMES):
        manager = with_facts([])
        for text, at in order:
            manager.add_memory(text, at=at)
            if nightly:
                manager.consolidate_memories()
        manager.consolidate_memories()
        held = [texts(manager, as_of=f"2024-{month:02}-15") for month in (1, 4, 7, 10)]
        assert held == [[text] for text, _ in HOMES], order
        assert texts(manager, as_of="2023-12-31") == []


def test_as_of_goes_through_updates_deletions_and_expiry():
    manager = with_facts([])
    job = manager.add_memory("Job: baker", at="2020-01-01")
    manager.add_memory("Is on leave", at="2020-02-01", expires="2020-04-01")
    manager.update_memory(job, "Job: chef", at="2022-01-01")
    manager.delete_memory(job)
    assert [c["action"] for c in manager.consolidate_memories()["changes"]] == ["expired"]
    assert texts(manager, as_of="2020-03-01") == ["Job: baker", "Is on leave"]
    assert texts(manager, as_of="2021-01-01") == ["Job: baker"]
    assert texts(manager, as_of="2023-01-01") == ["Job: chef"]
    assert texts(manager, as_of="2999-01-01") == []


def test_a_merge_unites_tags_and_sources():
    manager = with_facts([])
    manager.add_memory(
        "Likes dark mode", tags="ui,screen", sources=["m1"], pinned=True, at="2024-01-01"
    )
    manager.add_memory("likes dark mode!", tags="ui,theme", sources=["m2"], at="2024-02-01")
    report = manager.consolidate_memories()
    (kept,) = manager.list_memories()
    assert (report["duplicates_removed"], report["deduped_count"], report["final_count"]) == (
        1,
        1,
        1,
    )
    assert (kept.tags[0], set(kept.tags)) == ("ui", {"ui", "screen", "theme"})
    assert (kept.sources, kept.pinned) == (("m1", "m2"), True)
    assert len(manager.list_archived()) == 1


def test_what_was_undone_or_restored_is_not_retired_again():
    undone = with_facts(HOMES)
    undone.consolidate_memories()
    undone.undo()
    assert undone.consolidate_memories()["final_count"] == 4

    restored = with_facts(HOMES)
    restored.consolidate_memories()
    restored.restore_memory(restored.list_archived()[0]["id"])
    report = restored.consolidate_memories()
    assert (report["final_count"], report["review"]) == (2, [])


def test_review_accepts_rejects_and_can_be_undone():
    manager, pair = unsure()
    assert (pair["older"], pair["newer"]) == ("Lives in Leeds", "Lives in Oslo")
    manager.settle_reviews({pair["id"][:6]: True})
    assert texts(manager) == ["Lives in Oslo"]

    manager, pair = unsure()
    manager.settle_reviews({pair["id"]: False})
    assert manager.list_reviews() == []
    manager.undo()
    assert manager.list_reviews() == [pair]
    manager.settle_reviews({pair["id"]: False})
    for number in range(210):  # a refusal outlives the log
        manager.delete_memory(manager.add_memory(f"note {number}"))
    assert manager.consolidate_memories()["review"] == []
    assert len(texts(manager)) == 2


def test_a_review_lapses_when_one_side_changes():
    manager, pair = unsure()
    manager.update_memory(pair["older_id"], "Keeps bees")
    assert manager.list_reviews() == []


def test_what_is_written_while_consolidation_decides_survives():
    manager = with_facts([*HOMES[:2], ("Owns a harp", "2024-05-01"), ("Sold a harp", "2024-06-01")])
    leeds = manager.list_memories()[0].id

    class WritesMeanwhile(ChatModel):
        def complete(self, messages, tools=None):
            manager.add_memory("Keeps bees")
            manager.update_memory(leeds, "Was born in Leeds")
            return {"role": "assistant", "content": "[]"}

    MemoryClient(manager.store, model=WritesMeanwhile()).user("ann").consolidate(ask_model=True)
    assert {"Lives in Bristol", "Keeps bees", "Was born in Leeds"} <= set(texts(manager))


@pytest.mark.parametrize("mode", ["notes", "json_cards", "advanced_json_cards"])
@pytest.mark.parametrize("seed", range(12))
def test_consolidation_is_exact_repeatable_and_reversible(seed, mode):
    chance = random.Random(seed)
    pool = ["Lives in Leeds", "lives in leeds.", "I moved to Bristol", "Works at Fjord"]
    pool += [
        "Now works at Skerry",
        "Likes jazz",
        "No longer likes jazz",
        "Plays piano",
        "Is 41",
        "Is 42",
    ]
    facts = [(chance.choice(pool), f"2024-03-{day:02}") for day in chance.sample(range(1, 29), 14)]
    manager, shuffled = with_facts(facts, mode), with_facts(chance.sample(facts, 14), mode)
    before = engine_of(manager).read()

    rehearsed = manager.consolidate_memories(dry_run=True)
    assert engine_of(manager).read() is before
    assert manager.consolidate_memories() == rehearsed
    after = engine_of(manager).read()
    assert {memory.id for memory in after.all_versions()} == before.memories.keys()
    assert manager.consolidate_memories()["changes"] == []
    assert engine_of(manager).read() is after
    shuffled.consolidate_memories()
    assert texts(shuffled) == texts(manager)
    if rehearsed["changes"]:
        manager.undo()
        assert list(engine_of(manager).read().memories.items()) == list(before.memories.items())
        assert engine_of(manager).read().archive == []


def test_a_restored_fact_still_ends_when_its_successor_was_said():
    manager = with_facts(HOMES[:1])
    leeds = manager.list_memories()[0].id
    manager.delete_memory(leeds)
    manager.restore_memory(leeds)
    manager.add_memory("I moved to Bristol", at="2024-04-01")
    manager.consolidate_memories()
    assert texts(manager, as_of="2024-02-01") == ["Lives in Leeds"]
    assert texts(manager, as_of="2024-05-01") == ["I moved to Bristol"]
