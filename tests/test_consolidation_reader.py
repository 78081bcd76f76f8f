"""Consolidation of natural text, with the real reader."""

import json
import random
import subprocess
import sys

import pytest

from tests.consolidating import daily, day, outcome, steps
from tests.support import REPOSITORY, engine_of, files_in, texts
from user_memory import InMemoryMemoryStore, JSONMemoryStore, MemoryClient, Settings
from user_memory.consolidation.scores import frame
from user_memory.models.reader import Reader

RENT, RAISED = "Rent 1150/mo", "landlord raised it, 1240 from March"
TRAM, VAN = "I commute by tram", "Sold my tram pass, I drive the company van to work now"


def life(name):
    rows = (REPOSITORY / f"benchmarks/data/tuning/lives/{name}.txt").read_text("utf-8").splitlines()
    return [row.split(" | ")[3] for row in rows if row.startswith("N")]


@pytest.fixture
def pairs_read(monkeypatch):
    """The pairs that the reader has been given, in order."""
    given, compare = [], Reader.compare

    def counting(self, pairs):
        given.extend(pairs)
        return compare(self, pairs)

    monkeypatch.setattr(Reader, "compare", counting)
    return given


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        (RENT, RAISED, {"superseded"}),
        (TRAM, VAN, {"superseded"}),
        (
            "I work at Norrland Freight",
            "I've just started at Kestrel Labs",
            {"superseded", "review"},
        ),
        ("I work at Norrland Freight", "I started at a gym last week", {"left", "review"}),
        ("I live in Ghent", "I moved to Revolut", {"left", "review"}),
        ("Bay 4 holds 30 pallets", "Bay 5 holds 50 pallets", {"left"}),
        ("Project follows DRY", "Project follows YAGNI", {"left"}),
        ("Principles: Project follows DRY", "Principles: Project follows YAGNI", {"left"}),
        ("Lives in Lyon", "Lives in France", {"left", "review"}),
        ("I live in London", "My sister lives in Paris", {"left"}),
        ("I have a dog named Biscuit", "I have a dog named Juno", {"left"}),
        ("Ida finished her first quilt in May.", "Ida has completed her second quilt.", {"left"}),
        ("Staging upgraded to Postgres 17", "New phone, an iPhone 17", {"left"}),
        ("Allergic to figs", "Has a fig allergy", {"merged"}),
        ("I have a son", "My son and I love that band", {"left", "review"}),
    ],
)
def test_natural_pairs(older, newer, expected):
    assert outcome(older, newer) in expected


@pytest.mark.parametrize("tags", [(), ("city",)])
@pytest.mark.parametrize(
    ("older", "newer"),
    [("I live in London", "I live in Paris"), ("Lives in Leeds", "Lives in Singapore")],
)
def test_a_new_home_supersedes_the_old_with_a_tag_or_without(older, newer, tags):
    assert outcome((older, {"tags": tags}), (newer, {"tags": tags})) == "superseded"


def test_plain_updates_apply_with_names_that_training_never_saw():
    table = (REPOSITORY / "benchmarks/data/held-out/updates-new-names.tsv").read_text("utf-8")
    pairs = [line.split("\t") for line in table.splitlines()[1:]]
    updates = [outcome(*notes) for label, *notes in pairs if label == "update"]
    assert updates.count("superseded") >= 0.9 * len(updates)
    look_alikes = [outcome(*notes) for label, *notes in pairs if label == "both"]
    assert look_alikes.count("superseded") <= 0.02 * len(look_alikes)


def test_an_update_finds_its_fact_although_other_notes_are_nearer_in_meaning():
    older, newer = "Drives a Dacia Duster", "Drives a Jaguar"
    nearer = ["Saw a jaguar at the zoo", "Jaguars are her favourite animal", "Loves big wild cats"]
    assert steps(daily(older, *nearer, newer)) == [("superseded", older, newer)]


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("I work at Kestrel Labs", "I work at"),
        ("Now I'm a bus driver.", "Now I'm."),
        ("I'm a bus driver these days", "I'm these days"),
        ("Drives a Polestar 2", "Drives"),
        ("Likes green tea", ""),
        ("用户把旧电脑卖了，换成MacBook Air。", ""),
        ("On the way home from work we always stop for chips in Leeds", ""),
    ],
)
def test_the_frame_of_a_short_note_is_what_surrounds_its_value(note, expected):
    assert frame(note) == expected


def test_a_merge_keeps_the_fuller_wording():
    full, short = "Has a dog named Rex", "Has a dog called Rex, a beagle"
    for notes in ((full, short), (short, full)):
        manager = daily(*notes)
        manager.consolidate_memories()
        assert short in texts(manager)


@pytest.mark.parametrize(
    "older",
    [
        "I commute by tram and I am allergic to shellfish",
        "I am allergic to shellfish. My sister is called Ines. I commute by tram. I keep bees.",
    ],
)
def test_a_note_that_is_partly_outdated_is_never_retired(older):
    assert outcome(older, VAN) == "review"


def test_notes_said_at_one_instant_never_end_each_other():
    assert outcome((TRAM, {"at": day(0)}), (VAN, {"at": day(0)})) in ("review", "left")


def test_a_pair_is_read_once_and_a_run_reads_only_what_is_new(pairs_read, tmp_path):
    manager = daily(*life("en-01"), store=JSONMemoryStore(tmp_path / "store"))
    manager.consolidate_memories()
    assert len(pairs_read) == len(set(pairs_read)) > 45
    pairs_read.clear()
    later = MemoryClient(tmp_path / "store").user("ann")
    later.add("I have taken up the viola da gamba")
    later.consolidate()
    assert pairs_read
    assert all("I have taken up the viola da gamba" in pair for pair in pairs_read)


def test_the_verdicts_can_be_deleted_and_erase_reaches_them(tmp_path):
    store = JSONMemoryStore(tmp_path / "store")
    manager = daily(*life("en-02")[:25], store=store)
    first = manager.consolidate_memories(dry_run=True)
    cache = store.cache("ann")
    (name,) = [name for name in cache.names() if name.startswith("verdicts.")]
    cache.put(name, b"damaged")
    assert manager.consolidate_memories(dry_run=True) == first
    MemoryClient(store).user("ann").erase(id=manager.list_memories()[0].id)
    assert name not in cache.names()


def test_refusing_every_review_brings_no_new_batch():
    manager = daily(*life("en-04"), *life("en-03"))
    pairs = manager.consolidate_memories()["review"]
    assert pairs
    manager.settle_reviews({pair["id"]: False for pair in pairs})
    assert manager.consolidate_memories()["review"] == []


def test_notes_that_were_settled_with_no_reader_are_read_when_there_is_one():
    store = InMemoryMemoryStore()
    daily(TRAM, VAN, store=store)
    without = MemoryClient(store, settings=Settings(reader_model="none")).user("ann")
    assert without.consolidate().final_count == 2
    assert MemoryClient(store).user("ann").consolidate().final_count == 1


def test_with_no_network_at_first_use_the_plainest_updates_still_apply(cli, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    for number, text in enumerate(["I live in Leeds", "I moved to Bristol", TRAM, VAN]):
        cli.add(text, "--at", day(number))
    assert cli("consolidate", env=offline).stderr.count("There is no reader") == 1
    assert cli.texts() == ["I moved to Bristol", TRAM, VAN]
    cli("consolidate")
    assert cli.texts() == ["I moved to Bristol", VAN]


@pytest.mark.parametrize(
    "command", [["add", "x"], ["record", "x"], ["show"], ["query", "tram"], ["consolidate"]]
)
def test_what_has_nothing_to_read_never_loads_the_reader(cli, command):
    cli.add(TRAM)
    cli.add("I keep bees")
    cli("consolidate")
    traced = [sys.executable, "-X", "importtime", *cli.command(*command)[1:]]
    imported = subprocess.run(traced, capture_output=True, text=True, check=True).stderr
    assert "user_memory.client" in imported
    assert "user_memory.models.reader" not in imported


def test_the_multilingual_reader_consolidates_chinese(monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "multilingual")
    notes = ["我住在杭州。", "我对花生过敏。", "我养了一只猫。", "上个月搬到成都了，以后就住这边。"]
    manager = daily(*notes)
    assert [(older, newer) for _, older, newer in steps(manager)] == [(notes[0], notes[3])]


@pytest.mark.parametrize(
    ("seed", "options"), [(0, {}), (1, {"resolve_conflicts": False}), (2, {"first_tag_wins": True})]
)
def test_a_run_is_exact_repeatable_and_reversible_in_any_order_of_adding(seed, options):
    chance = random.Random(seed)
    pool = life(f"en-0{seed + 1}")
    notes = [
        (text, {"at": day(number), "tags": chance.choice([(), (), (), ("city",), ("x", "y")])})
        for number, text in enumerate([*pool, *chance.sample(pool, 5)])
    ]
    manager, shuffled = daily(*notes), daily(*chance.sample(notes, len(notes)))
    before = dict(engine_of(manager).read().memories)
    applied = [step for step in steps(manager, **options) if step[0] != "review"]
    assert applied
    assert {memory.id for memory in engine_of(manager).read().all_versions()} == before.keys()
    shuffled.consolidate_memories(**options)
    assert texts(shuffled) == texts(manager)
    unrelated = manager.add_memory("🙂", at=day(0))  # or the next run would not even look
    assert manager.consolidate_memories(**options)["changes"] == []
    assert [manager.undo().action for _ in range(2)] == ["add", "consolidate"]
    assert unrelated not in before and engine_of(manager).read().memories == before


def test_a_dry_run_changes_no_stored_text(cli):
    cli.add(TRAM, "--at", day(0))
    cli.add(VAN, "--at", day(1))
    (file,) = cli.store.glob("*_memory.json")
    before = files_in(cli.store)[file]
    assert cli.json("consolidate", "--dry-run")["final_count"] == 1
    assert json.loads(file.read_bytes()) == json.loads(before)
