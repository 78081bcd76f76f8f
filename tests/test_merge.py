"""Two copies of a store, and what each kind of change does when they meet."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.in_process import QuickCli
from tests.support import files_holding, files_in
from user_memory import (
    InvalidInputError,
    JSONMemoryStore,
    MemoryClient,
    Settings,
    TransferError,
    suggestions,
)
from user_memory.core.ledger import review_id
from user_memory.core.records import Ending, Review

pytestmark = pytest.mark.usefixtures("words_only")

SAMPLES = Path(__file__).parent / "stores"


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


def opened(place, user="ann", settings=None, **options):
    store = JSONMemoryStore(place) if isinstance(place, Path) else place
    settings = settings or Settings(embedding_model="none")
    return MemoryClient(store, settings=settings).user(user, **options)


def texts(records):
    return sorted(record.content for record in records)


class Laptops:
    """`home` is filled, and `split` then copies it to `work`."""

    def __init__(self, folder):
        self.home_folder, self.work_folder = folder / "home", folder / "work"
        self.home, self.work = opened(self.home_folder), opened(self.work_folder)

    def split(self):
        shutil.copytree(self.home_folder, self.work_folder)

    def sync(self):
        """Each takes in the other as it was before. Gives the texts on which they then agree."""
        before = self.home_folder.with_name("before")
        shutil.rmtree(before, ignore_errors=True)
        shutil.copytree(self.home_folder, before)
        self.home.merge(self.work_folder)
        self.work.merge(before)
        assert texts(self.home.list()) == texts(self.work.list())
        assert texts(self.home.messages()) == texts(self.work.messages())
        return texts(self.home.list())


@pytest.fixture
def laptops(tmp_path):
    return Laptops(tmp_path)


def test_every_kind_of_change_reaches_any_kind_of_store(store, tmp_path):
    folder, ours = tmp_path / "other", opened(store)
    theirs = opened(folder)
    names = ("Keeps bees", "Plays piano", "Speaks Welsh", "Rows", "Knits", "Code is marrowick")
    edited, tagged, pinned, deleted, restored, erased = (theirs.add(name).id for name in names)
    theirs.delete(restored)
    theirs.add("Prefers window seats", tags="seat", at="2024-01-01")
    ours.merge(folder)

    ours.add("Ours alone")
    theirs.update(edited, "Keeps wasps")
    theirs.update(tagged, tags="music")
    theirs.update(pinned, pinned=True)
    theirs.delete(deleted)
    theirs.restore(restored)
    theirs.erase(id=erased)
    theirs.add("Prefers aisle seats", tags="seat")
    theirs.consolidate(first_tag_wins=True)
    opened(folder, project="web").record("I am allergic to figs.")
    theirs.learn()
    theirs.set_state("plan", [1])
    before = files_in(folder)
    rehearsal, report = ours.merge(folder, dry_run=True), ours.merge(folder)

    assert files_in(folder) == before
    assert rehearsal.to_dict() | {"dry_run": False} == report.to_dict()
    assert (report.added, report.updated, report.archived, report.erased) == (3, 3, 2, 1)
    assert {m.id: m for m in ours.list() if m.content != "Ours alone"} == {
        m.id: m for m in theirs.list()
    }
    assert texts(ours.archived()) == ["Keeps bees", "Prefers window seats", "Rows"]
    assert (ours.messages(), ours.get_state("plan").value) == (theirs.messages(), [1])
    assert ours.learn().analyzed_turns == 0
    assert "marrowick" not in ours.export()


@pytest.mark.parametrize("said", [None, "2001-01-01", "2999-01-01"])
def test_the_later_edit_wins_whenever_it_was_said(laptops, said):
    note = laptops.home.add("Lives in Leeds", at=said).id
    laptops.split()
    laptops.home.update(note, "Lives in Ghent")
    laptops.work.update(note, "Lives in Oslo", at="1999-01-01")
    assert laptops.home.merge(laptops.work_folder, dry_run=True).conflicts == [
        {"id": note, "content": "Lives in Ghent"}
    ]
    assert laptops.sync() == ["Lives in Oslo"]
    for copy in (laptops.home, laptops.work):
        assert texts(copy.archived()) == ["Lives in Ghent", "Lives in Leeds"]


def test_of_an_edit_and_a_delete_the_later_stands(laptops):
    first, second = (laptops.home.add(text).id for text in ("Rows", "Knits"))
    laptops.split()
    laptops.home.update(first, "Rows daily")
    laptops.work.delete(first)
    laptops.work.delete(second)
    laptops.home.update(second, "Knits daily")
    assert laptops.sync() == ["Knits daily"]
    assert "Rows daily" in texts(laptops.work.archived())


def test_tidying_does_not_overrule_a_person(laptops):
    old = laptops.home.add("Prefers window seats", tags="seat", at="2024-01-01").id
    laptops.home.add("Prefers aisle seats", tags="seat")
    copies = [laptops.home.add("Keeps bees").id for _ in range(2)]
    laptops.split()
    laptops.home.update(old, "Liked window seats as a child", tags="past")
    for copy in copies:
        laptops.home.delete(copy)
    laptops.work.consolidate(first_tag_wins=True)
    assert laptops.sync() == ["Liked window seats as a child", "Prefers aisle seats"]


def test_two_memories_that_each_replaced_the_other_do_not_both_go(laptops):
    first, second = (laptops.home.add(text).id for text in ("Rows", "Knits"))
    laptops.split()
    for copy, loser, keeper in ((laptops.home, first, second), (laptops.work, second, first)):
        with copy.engine.edit("consolidate", "") as edit:
            edit.retire(loser, Ending.SUPERSEDED, "outdated", successor=keeper)
    assert laptops.sync() == ["Knits"]


@pytest.mark.parametrize("verdicts", [(True, None), (False, None), (True, False), (False, True)])
def test_the_later_decision_on_a_review_stands(laptops, verdicts):
    older, newer = (laptops.home.add(text).id for text in ("Rows", "Knits"))
    with laptops.home.engine.edit("consolidate", "") as edit:
        pair = review_id(*edit.ledger.memories.values())
        edit.set_reviews([Review(pair, older, newer, newer, "unsure")])
    laptops.split()
    for copy, verdict in zip((laptops.home, laptops.work), verdicts, strict=True):
        copy.decide({} if verdict is None else {pair: verdict})
    accepted = verdicts[0] if verdicts[1] is None else verdicts[1]
    assert laptops.sync() == (["Knits"] if accepted else ["Knits", "Rows"])
    assert laptops.home.reviews() == laptops.work.reviews() == []


def test_an_undone_change_travels(laptops):
    note = laptops.home.add("Rows").id
    laptops.home.delete(note)
    laptops.home.add("Knits")
    laptops.split()
    laptops.work.undo()
    laptops.work.undo()
    assert laptops.sync() == ["Rows"]


@pytest.mark.parametrize("selector", ["containing", "session"])
def test_an_erasure_takes_later_edits_and_what_was_learned_from_it(laptops, selector):
    note = laptops.home.add("Code is marrowick", session="s").id
    laptops.home.record("I am allergic to marrowick.", session="s")
    laptops.home.record("I am allergic to figs.")
    laptops.split()
    laptops.home.erase(**{selector: "s" if selector == "session" else "marrowick"})
    laptops.work.update(note, "Code is marrowick 2")
    laptops.work.learn()
    laptops.work.search("allergic", within="all")
    assert laptops.sync() == ["I am allergic to figs."]
    assert not files_holding(laptops.home_folder.parent, "marrowick")
    laptops.work.undo()
    assert not files_holding(laptops.work_folder, "marrowick")


def test_an_erased_key_can_be_used_again_and_an_erased_archive_stays_empty(laptops):
    cards = opened(laptops.home_folder, mode="json_cards")
    cards.add("marrowick", key="a.b.code", at="2024-01-01")
    cards.update(cards.add("Leeds", key="a.b.town").id, "Ghent")
    cards.update("a.b.town", tags="home")
    laptops.split()
    cards.erase(id="a.b.code")
    cards.erase(archived=True)
    cards.add("thornfield", key="a.b.code", at="2024-01-01")
    assert laptops.sync() == ["Ghent", "thornfield"]
    assert laptops.home.engine.read().archive == laptops.work.engine.read().archive == []


@pytest.mark.parametrize("mode", ["notes", "json_cards", "advanced_json_cards"])
def test_each_message_is_learned_once(laptops, mode):
    opened(laptops.home_folder, mode=mode).add("Keeps bees")
    laptops.home.record("I am allergic to figs.")
    laptops.split()
    for copy, learned, pending in ((laptops.home, "oats", "rye"), (laptops.work, "soy", "eggs")):
        copy.record(f"I am allergic to {learned}.")
        copy.learn()
        copy.record(f"I am allergic to {pending}.")
    assert len(laptops.sync()) == 4
    for copy in (laptops.home, laptops.work):
        assert copy.learn().analyzed_turns == 2
        assert copy.search("soy", within="history")[0].content == "I am allergic to soy."
    assert len(laptops.sync()) == 6


def test_undo_takes_back_the_messages_too_and_none_is_skipped_later(laptops):
    laptops.home.add("Keeps bees")
    laptops.split()
    laptops.work.record("I am allergic to figs.")
    laptops.home.merge(laptops.work_folder)
    laptops.home.undo()
    assert laptops.home.messages() == []
    assert laptops.home.learn().operations == []
    laptops.home.merge(laptops.work_folder)
    laptops.home.learn()
    assert texts(laptops.home.list()) == ["I am allergic to figs.", "Keeps bees"]


def test_a_fact_that_was_said_again_takes_the_later_date_and_is_no_conflict(laptops):
    laptops.home.record("I am allergic to figs.", at="2024-01-01")
    laptops.home.learn()
    laptops.split()
    laptops.work.record("I am allergic to figs.", at="2024-06-01")
    laptops.work.learn()
    assert laptops.home.merge(laptops.work_folder).conflicts == []
    assert [memory.said_at[:10] for memory in laptops.home.list()] == ["2024-06-01"]


def test_undo_after_a_merge_that_only_erased_takes_back_nothing_else(laptops):
    note = laptops.home.add("Code is marrowick").id
    laptops.split()
    laptops.work.erase(id=note)
    laptops.home.add("Keeps bees")
    laptops.home.merge(laptops.work_folder)
    assert laptops.home.undo().action == "merge"
    assert texts(laptops.home.list()) == ["Keeps bees"]


def test_repair_clears_the_indexes_of_an_erasure_that_a_sync_tool_brought(laptops, cli):
    cli.store = laptops.home_folder
    laptops.home.add("Keeps bees")
    laptops.home.record("marrowick")
    laptops.home.repair()
    laptops.split()
    laptops.work.erase(containing="marrowick")
    for path in laptops.work_folder.glob("ann_*"):
        shutil.copy(path, laptops.home_folder)
    cli("doctor", "--repair")
    assert not files_holding(laptops.home_folder, "marrowick")


@pytest.mark.parametrize("step", ["replace_messages", "transaction", "append_messages"])
def test_an_interrupted_merge_is_finished_by_running_it_again(laptops, monkeypatch, step):
    laptops.home.record("I am allergic to marrowick.")
    laptops.home.learn()
    laptops.home.repair()
    laptops.split()
    laptops.work.erase(containing="marrowick")
    laptops.work.record("I am allergic to figs.")
    laptops.work.learn()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(JSONMemoryStore, step, None)
        laptops.home.merge(laptops.work_folder)
    assert laptops.sync() == texts(laptops.home.messages()) == ["I am allergic to figs."]
    assert laptops.home.learn().analyzed_turns == 0
    assert not files_holding(laptops.home_folder, "marrowick")


def edit_by_hand(folder, change):
    path = folder / "ann_memory.json"
    document = json.loads(path.read_text())
    change(document["notes"])
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("side", ["home_folder", "work_folder"])
def test_edits_and_removals_by_hand_hold_against_an_untouched_copy(laptops, side):
    laptops.home.add_many([f"Note {number}" for number in range(8)])
    laptops.split()

    def change(notes):
        del notes[0]
        for note in notes:
            note["content"] += " corrected"

    edit_by_hand(getattr(laptops, side), change)
    opened(getattr(laptops, side)).add("Rows")
    expected = [*(f"Note {number} corrected" for number in range(1, 8)), "Rows"]
    assert laptops.sync() == laptops.sync() == expected


def test_a_later_edit_outranks_one_by_hand_and_a_removed_note_can_be_restored(laptops):
    rows, knits = (memory.id for memory in laptops.home.add_many(["Rows", "Knits", "Runs"])[:2])
    laptops.split()
    edit_by_hand(laptops.home_folder, lambda notes: [notes.pop(0), notes.pop(0)])
    laptops.work.update(rows, "Rows daily")
    laptops.work.merge(laptops.home_folder)
    assert texts(laptops.work.list()) == ["Rows daily", "Runs"]
    laptops.work.restore(knits)
    assert laptops.sync() == ["Knits", "Rows daily", "Runs"]


def test_a_merge_brings_back_what_damage_took(laptops):
    laptops.home.add_many(["Rows", "Knits"])
    laptops.split()
    edit_by_hand(laptops.home_folder, lambda notes: notes[0].pop("content"))
    laptops.home.repair()
    assert laptops.sync() == ["Knits", "Rows"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_saved_state_that_loses_is_kept_and_undo_restores_it(store, tmp_path, is_deleted):
    ours, theirs = opened(store, agent="a"), opened(tmp_path / "other", agent="a")
    ours.set_state("plan", {"to": "marrowick"})
    theirs.set_state("plan", "theirs")
    if is_deleted:
        theirs.delete_state("plan")
    (conflict,) = opened(store).merge(tmp_path / "other").conflicts
    assert ours.get_state(conflict["kept_as"]).value == {"to": "marrowick"}
    assert [state.value for state in ours.list_state()] == ([] if is_deleted else ["theirs"])
    assert [effect.id for effect in opened(store).undo().effects] == ["plan"]
    assert ours.get_state("plan").value == {"to": "marrowick"}
    ours.erase(containing="plan")
    assert "marrowick" not in ours.export()


def test_only_the_latest_values_that_lost_are_kept(laptops):
    for number in range(8):
        laptops.work.set_state("plan", number)
        laptops.home.merge(laptops.work_folder)
    kept = laptops.home.list_state(prefix="lost-in-merge/")
    assert sorted(state.value for state in kept) == [2, 3, 4, 5, 6]


def test_an_erased_state_stays_erased_when_its_name_is_used_again(laptops):
    laptops.home.set_state("plan", "marrowick")
    laptops.split()
    laptops.home.erase(containing="marrowick")
    laptops.home.set_state("plan", "new")
    laptops.work.set_state("plan", "marrowick, later")
    laptops.sync()
    for copy, folder in ((laptops.home, laptops.home_folder), (laptops.work, laptops.work_folder)):
        assert (copy.get_state("plan").value, files_holding(folder, "marrowick")) == ("new", [])


def test_repair_leaves_a_persons_own_backup_alone(laptops):
    note = laptops.home.add("Rows").id
    backup = laptops.home_folder / "ann_memory (backup before cleanup).json"
    shutil.copy(laptops.home_folder / "ann_memory.json", backup)
    before = backup.read_bytes()
    laptops.home.delete(note)
    assert (laptops.home.repair().merged, backup.read_bytes()) == ([], before)


@pytest.mark.parametrize("mode", ["notes", "json_cards"])
def test_a_move_travels_and_is_exported_erased_and_undone_where_it_led(laptops, mode):
    note = opened(laptops.home_folder, mode=mode, project="web").add("Code is marrowick").id
    laptops.split()
    laptops.home.move(note, to_project="api")
    laptops.sync()
    assert [memory.project for memory in laptops.work.list()] == ["api"]
    web, api = (opened(laptops.work_folder, project=name) for name in ("web", "api"))
    assert ("marrowick" in web.export(), '"web"' in api.export()) == (mode != "notes", False)
    laptops.work.undo()
    assert [memory.project for memory in laptops.work.list()] == ["web"]
    opened(laptops.home_folder, project="api").erase(everything=True)
    assert (laptops.sync(), files_holding(laptops.home_folder.parent, "marrowick")) == ([], [])


def suggest(memory, text, message=None):
    """Stage a suggestion as learning does, without depending on what the reader is unsure of."""
    message = message or memory.record(text)
    (stored,) = memory.engine.store.messages_with(memory.user_id, "id", message.id)
    draft = memory.engine.mode.draft(text, stored.session_id, sources=[stored.id])
    draft = memory.scope.place(replace(draft, origins=(stored.origin,)))
    with memory.engine.edit("process", "suggested") as edit:
        suggestions.suggest(edit, draft)
    return draft.id


def test_suggestions_and_their_decisions_travel(laptops):
    rows, knits, _ = (suggest(laptops.home, text) for text in ("I row", "I knit", "I run"))
    laptops.work.merge(laptops.home_folder)
    assert len(laptops.work.suggestions()) == 3
    laptops.work.decide({rows: True})
    laptops.home.decide({knits: False})
    assert laptops.sync() == laptops.sync() == ["I row"]
    assert texts(laptops.home.suggestions()) == texts(laptops.work.suggestions()) == ["I run"]
    assert laptops.home.archived() == laptops.work.archived() == []


def test_a_suggestion_does_not_retire_what_another_copy_stored(laptops):
    message = laptops.home.record("I am allergic to figs.")
    laptops.split()
    laptops.work.learn()
    suggest(laptops.home, "I am allergic to figs.", message)
    assert (laptops.sync(), laptops.home.suggestions()) == (["I am allergic to figs."], [])


def test_a_change_in_several_edits_is_one_step_also_after_a_merge(laptops):
    engine = laptops.home.engine
    note = laptops.home.add("Rows").id
    laptops.split()
    change = None
    for text in ("Rows weekly", "Rows daily"):
        with engine.edit("process", "", continues=change) as edit:
            held = edit.ledger.memories[note]
            edit.revise(held, engine.mode.draft(text, current=held))
        change = edit.change.id
        laptops.work.merge(laptops.home_folder)
    assert texts(laptops.work.list()) == ["Rows daily"]
    laptops.home.undo()
    assert laptops.sync() == ["Rows"]


def test_the_item_cap_does_not_cut_a_merge(laptops):
    laptops.home.add_many(["a", "b"])
    laptops.work.add_many(["c", "d"])
    capped = opened(laptops.home_folder, settings=Settings(max_memory_items=2))
    assert capped.merge(laptops.work_folder).added == 2
    assert len(capped.list()) == 4


def test_copies_of_the_released_version_merge(tmp_path):
    """Both began as one, and each was then changed by that release alone."""
    shutil.copytree(SAMPLES / "1-diverged", tmp_path, dirs_exist_ok=True)
    laptops = Laptops(tmp_path)
    assert laptops.sync() == [
        "I am allergic to figs.",
        "I am allergic to oats.",
        "I am allergic to soy.",
        "Lives in Oslo",
        "Plays piano",
        "Prefers aisle seats",
        "Speaks Welsh",
    ]
    for copy, folder in ((laptops.home, laptops.home_folder), (laptops.work, laptops.work_folder)):
        assert {"Lives in Ghent", "Rows"} < set(texts(copy.archived()))
        assert not files_holding(folder, "marrowick")
        assert [op.content for op in copy.learn().operations] == ["I am allergic to rye."]


def test_the_originals_files_merge(tmp_path):
    memory = opened(tmp_path, "notes")
    for name in ("notes_memory.json", "notes_history.json", "."):
        memory.merge(SAMPLES / "original" / name)
    assert (texts(memory.list()), len(memory.messages())) == (["Lives in Bristol"], 2)


def test_files_as_an_editor_saves_them_and_the_default_folders_merge(laptops, tmp_path):
    data = tmp_path / "repository" / "data"
    theirs = opened(JSONMemoryStore(data / "memories", data / "conversations"))
    theirs.add("Keeps bees")
    theirs.record("Hello")
    for path in data.glob("*/ann_*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for number, places in enumerate(
        [[data.parent], [data], [data / "memories"], data.glob("*/ann_*")]
    ):
        ours = opened(tmp_path / str(number))
        for place in places:
            ours.merge(place)
        assert (texts(ours.list()), texts(ours.messages())) == (["Keeps bees"], ["Hello"])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("ann_memory.json", lambda text: text[:-9], "damaged"),
        ("ann_memory.json", lambda text: "", "damaged"),
        ("ann_memory.json", lambda text: text.replace('"content"', '"kontent"'), "cannot be read"),
        ("ann_memory.json", lambda text: text.replace('version": ', 'version": 9'), "Upgrade"),
        ("ann_memory.json", lambda text: '{"name": "a-package"}', "notes|not a file of a store"),
        ("ann_memory.json", lambda text: '{"user_id": "ann", "memory_cards": {}}', "kept as"),
        ("ann_history.jsonl", lambda text: text[:-9], "(?i)line 2"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(laptops, name, damage, cause):
    laptops.home.add("Keeps bees")
    laptops.work.add("Rows")
    laptops.work.record("Hello")
    path = laptops.work_folder / name
    path.write_text(damage(path.read_text()))
    before = files_in(laptops.home_folder)
    for place in (path, laptops.work_folder):
        with pytest.raises(TransferError, match=cause):
            laptops.home.merge(place)
    assert files_in(laptops.home_folder) == before


def test_a_wrong_place_user_or_scope_is_refused(laptops):
    opened(laptops.work_folder, "bob").add("Rows")
    for name, cause in (("bob_memory.json", "user bob"), (".", "nothing of ann"), ("x", "no file")):
        with pytest.raises(TransferError, match=cause):
            laptops.home.merge(laptops.work_folder / name)
    with pytest.raises(InvalidInputError, match="scope"):
        opened(laptops.home_folder, "bob", project="web").merge(laptops.work_folder)
    assert not laptops.home_folder.exists()


def test_the_command_takes_every_user_or_none(cli, tmp_path):
    other = tmp_path / "other"
    opened(other).add("Keeps bees")
    opened(other, "bob", mode="json_cards").add("Rows")
    (other / "zoe_memory.json").write_text("{")
    assert "zoe_memory.json" in cli("merge", other, code=1).stderr
    assert "user bob" in cli("merge", other / "bob_memory.json", code=1).stderr
    assert "would add 1 memory" in cli("merge", other, "--user", "bob", "--dry-run").stdout
    assert not cli.store.exists()
    (other / "zoe_memory.json").unlink()
    assert [(r["user_id"], r["added"]) for r in cli.lines("merge", other)] == [
        ("ann", 1),
        ("bob", 1),
    ]
    assert opened(cli.store, "bob").engine.mode_name == "json_cards"
    assert cli("merge", other / "bob_memory.json").stdout == "bob: nothing new.\n"


CONFLICT_MARKS = [
    ".sync-conflict-20260102-030405-ABCDEFG",
    " (Ann's MacBook (2)'s conflicted copy 2026-01-02)",
    " 2",
]


def leave_conflict_copies(laptops, mark):
    copies = []
    for path in (
        *laptops.work_folder.glob("ann_*.*"),
        *laptops.work_folder.glob("ann_state/*.json"),
    ):
        copy = laptops.home_folder / path.relative_to(laptops.work_folder)
        copies.append(shutil.copy(path, copy.with_stem(path.stem + mark)))
    return copies


@pytest.mark.parametrize("mark", CONFLICT_MARKS)
def test_doctor_finds_conflict_copies_and_merges_them(laptops, cli, mark):
    cli.store = laptops.home_folder
    laptops.home.add("Keeps bees")
    laptops.home.set_state("plan", 1)
    laptops.split()
    laptops.home.record("I am allergic to oats.")
    laptops.work.record("I am allergic to figs.")
    laptops.work.learn()
    laptops.work.set_state("plan", 2)
    copies = leave_conflict_copies(laptops, mark)
    (user,) = cli.json("doctor", code=1)["users"]
    assert sorted(user["conflict_copies"]) == sorted(map(str, copies))
    cli("doctor", "--repair")
    assert not any(copy.exists() for copy in copies)
    assert laptops.home.learn().analyzed_turns == 1
    assert (len(laptops.home.list()), laptops.home.get_state("plan").value) == (3, 2)


def test_a_damaged_conflict_copy_is_named_and_left(laptops, cli):
    cli.store = laptops.home_folder
    laptops.home.add("Keeps bees")
    copy = cli.store / "ann_memory 2.json"
    copy.write_text(json.dumps({"user_id": "ann", "notes": ["Rows"]})[:-3])
    assert f"{copy} is left" in cli("doctor", "--repair", code=1).stderr
    assert copy.exists()


@pytest.mark.parametrize("mark", CONFLICT_MARKS)
def test_erase_reaches_a_copy_or_names_it_as_left(laptops, caplog, mark):
    laptops.home.add("Code is marrowick")
    laptops.home.record("marrowick")
    laptops.split()
    copies = leave_conflict_copies(laptops, mark)
    backup = shutil.copy(copies[0], laptops.home_folder / "ann_memory.json.bak")
    neighbour = opened(laptops.home_folder, f"ann_memory{mark}")
    neighbour.add("Rows")
    left = laptops.home.erase(containing="marrowick").left
    assert sorted(left) == sorted(map(str, files_holding(laptops.home_folder, "marrowick")))
    assert all(path in caplog.text for path in left)
    report = laptops.home.erase(everything=True)
    assert (sorted(report.copies), report.left) == (sorted(map(str, copies)), [str(backup)])
    assert files_holding(laptops.home_folder, "marrowick") == [backup]
    assert texts(neighbour.list()) == ["Rows"]


def test_a_folder_with_its_own_history_is_not_taken_for_half_of_a_store(tmp_path):
    MemoryClient(tmp_path / "memories").user().record("Hello")
    (tmp_path / "conversations").mkdir()
    assert MemoryClient(tmp_path / "ours").user().merge(tmp_path / "memories").messages_added == 1


def test_an_empty_user_does_not_mean_everyone(cli, tmp_path):
    MemoryClient(tmp_path / "other").user("bo").add("Keeps bees")
    for command in (["merge", tmp_path / "other"], ["migrate", "--to", "copy"], ["doctor"]):
        assert "--user is empty" in cli(*command, "--user", "", code=2).stderr


def test_the_library_repairs_damage_and_merges_conflict_copies(tmp_path):
    ours, theirs = (MemoryClient(tmp_path / name).user("bo") for name in ("ours", "theirs"))
    ours.add("Keeps bees")
    theirs.add("Rows")
    path = tmp_path / "ours/bo_memory.json"
    path.write_text(path.read_text().rstrip()[:-1])
    copy = (tmp_path / "theirs/bo_memory.json").rename(path.with_name("bo_memory 2.json"))
    report = ours.repair()
    assert report.repairs
    assert ([merge.added for merge in report.merged], report.problems) == ([1], [])
    assert (len(ours.list()), copy.exists()) == (2, False)
