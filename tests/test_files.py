"""The JSON store on a real disk: crashes, damage, hand edits and names."""

import json
import os
import random
import resource
import shutil
import stat
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.support import engine_of, files_holding, files_in, texts
from user_memory import (
    ConversationHistory,
    DamagedStoreError,
    InvalidInputError,
    JSONMemoryStore,
    MemoryClient,
    StorageError,
    create_memory_manager,
    erase,
)

pytestmark = pytest.mark.usefixtures("words_only")

SAMPLES = Path(__file__).parent / "stores"
WRITER = """
import sys
from user_memory import ConversationHistory, create_memory_manager
folder, name, count = sys.argv[1:]
manager = create_memory_manager("ann", store_path=folder)
history = ConversationHistory("ann", store_path=folder)
for number in range(int(count)):
    manager.add_memory(f"{name} {number}")
    history.add_message("user", f"{name} {number}")
    print(f"{name} {number}", flush=True)
"""


def writer(folder, name, count):
    command = [sys.executable, "-c", WRITER, folder, name, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def reopened(folder, user="ann"):
    return create_memory_manager(user, store=JSONMemoryStore(folder))


def messages(folder, user="ann"):
    return [m.content for m in ConversationHistory(user, store=JSONMemoryStore(folder)).messages()]


@pytest.fixture
def file(cli):
    manager = reopened(cli.store, "default_user")
    for text in ("Keeps bees", "Plays piano", "Speaks Welsh"):
        manager.add_memory(text, tags=["hobby", "home"])
    return cli.store / "default_user_memory.json"


def edit(file, change):
    document = json.loads(file.read_bytes())
    change(document)
    file.write_text(json.dumps(document, indent=2))


def test_four_processes_lose_nothing(tmp_path):
    writers = [writer(tmp_path, f"writer{n}", 20) for n in range(4)]
    written = sorted(line for w in writers for line in w.communicate()[0].splitlines())
    assert len(written) == 80
    assert sorted(texts(reopened(tmp_path))) == sorted(messages(tmp_path)) == written


def test_a_killed_writer_leaves_what_it_acknowledged_and_no_lock(tmp_path):
    chance, acknowledged = random.Random(3), set()
    for round_number in range(5):
        process = writer(tmp_path, f"round{round_number}", 10_000)
        acknowledged.add(process.stdout.readline().strip())
        time.sleep(chance.random() / 30)
        process.kill()
        acknowledged.update(process.communicate()[0].splitlines())
        assert acknowledged <= set(texts(reopened(tmp_path)))
        assert acknowledged <= set(messages(tmp_path))


def test_a_half_written_message_is_passed_over_and_then_kept_aside(tmp_path):
    history = ConversationHistory("ann", store_path=tmp_path)
    history.add_message("user", "whole")
    with (tmp_path / "ann_history.jsonl").open("a") as file:
        file.write('{"id": "x", "content": "hal')
    assert messages(tmp_path) == ["whole"]
    assert history.add_message("user", "next").seq == 2
    assert messages(tmp_path) == ["whole", "next"]
    assert files_holding(tmp_path, '"hal') == list(tmp_path.glob("*.damaged-*")) != []
    erase(reopened(tmp_path), containing="hal")
    assert not files_holding(tmp_path, '"hal')


@pytest.mark.parametrize(
    ("damage", "recovered"),
    [
        (lambda text: text.replace('"Plays piano",', '"Plays piano",,'), 3),
        (lambda text: text.replace("    },\n    {", "    {", 1), 3),
        (lambda text: text.replace('"Plays piano"', '"Plays piano'), 2),
        (lambda text: text.replace('"Plays piano"', '"Plays "the" piano"'), 2),
        (lambda text: text[: text.index("Welsh")], 2),
        (lambda text: "", 0),
    ],
)
def test_a_damaged_file_is_untouched_until_it_is_repaired(cli, file, damage, recovered):
    file.write_text(broken := damage(file.read_text()))
    error = cli("add", "New", code=1).stderr
    assert "line" in error
    assert "doctor --repair" in error
    assert file.read_text() == broken
    report = cli("doctor", "--repair").stdout
    assert len(cli.texts()) == recovered
    assert ("Not recovered" in report) == (recovered < 3)
    assert [copy.read_text() for copy in cli.store.glob("*.damaged-*")] == [broken]


@pytest.mark.parametrize("mode", ["notes", "json_cards", "advanced_json_cards"])
def test_any_one_fault_costs_at_most_the_records_that_it_touches(tmp_path, mode):
    manager = create_memory_manager("ann", mode, store_path=tmp_path)
    facts = {f"fact number {n}" for n in range(5)}
    for fact in facts:
        manager.update_memory(manager.add_memory("draft"), fact)
    path, chance = tmp_path / "ann_memory.json", random.Random(mode)
    whole = path.read_text()
    first_record = whole.index("    ", whole.index("updated_at")) + (0 if mode == "notes" else 40)
    for _ in range(60):
        at = chance.randrange(first_record, len(whole))
        path.write_text(
            whole[:at] + chance.choice(["", ",", '"', "}", "]", "{", "\0"]) + whole[at + 1 :]
        )
        try:
            reopened(tmp_path)
        except DamagedStoreError:
            MemoryClient(JSONMemoryStore(tmp_path)).user("ann").repair()
        assert len(facts & set(texts(reopened(tmp_path)))) >= 4, path.read_text()


def test_a_record_without_text_is_named_and_kept(cli, file):
    edit(file, lambda document: document["notes"][1].pop("content"))
    bad = json.loads(file.read_bytes())["notes"][1]
    assert bad["note_id"] in cli("add", "New").stderr
    assert cli.texts() == ["Keeps bees", "Speaks Welsh", "New"]
    assert json.loads(file.read_bytes())["notes"][1] == bad
    assert bad["note_id"] in cli("doctor", code=1).stderr


def test_a_full_disk_fails_and_leaves_the_old_files(cli, file):
    cli("record", "first")
    before = files_in(cli.store)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    for command in ("add", "record"):
        assert "free space" in cli(command, "x" * 2000, code=1, preexec_fn=fill_disk).stderr
    assert files_in(cli.store) == before


def test_a_read_only_folder_is_read_but_not_written(words_only):
    # Root may write anywhere, so the child gives that up once it has imported what it needs.
    script = """
import os, sys, tempfile, filelock, user_memory as um
with tempfile.TemporaryDirectory() as folder:
    manager = um.create_memory_manager("ann", store_path=folder)
    manager.add_memory("Keeps bees"), manager.search_memories("bees")
    for path in [folder, *(os.path.join(r, n) for r, d, f in os.walk(folder) for n in d + f)]:
        os.chmod(path, 0o555)
    account = os.geteuid()
    os.seteuid(account or 65534)
    try:
        manager.add_memory("Plays piano")
    except um.StorageError as error:
        print(error, [note.content for note in manager.search_memories("bees piano", threshold=0)])
    os.seteuid(account)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "permissions" in printed
    assert "['Keeps bees']" in printed


def test_hand_edits_take_effect_and_survive(cli, file):
    manager = reopened(cli.store, "default_user")
    piano = manager.list_memories()[1].id
    manager.update_memory(piano, "Plays piano badly", expires="2999-01-01")

    def change(document):
        document["comment"] = "mine"
        document["notes"][0] |= {"content": "Keeps wasps", "colour": "red"}
        document["notes"][1] = {"content": "Typed by hand"}

    edit(file, change)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert [note.content for note in manager.search_memories("wasps")] == ["Keeps wasps"]
    manager.add_memory("New")
    document = json.loads(file.read_bytes())
    assert (document["comment"], document["notes"][0]["colour"]) == ("mine", "red")
    assert set(texts(manager)) == {"Keeps wasps", "Typed by hand", "Speaks Welsh", "New"}
    assert not files_holding(cli.store, "piano")
    assert not files_holding(cli.store, piano)


def test_a_newer_format_is_refused_untouched(cli, file):
    edit(file, lambda document: document.update(format_version=99))
    before = file.read_bytes()
    for command in (["add", "x"], ["doctor", "--repair"], ["list"]):
        assert "Upgrade" in cli(*command, code=1).stderr
    assert file.read_bytes() == before


def test_the_file_is_readable_private_and_in_the_fixed_shape(tmp_path):
    folder = tmp_path / "a" / "b"
    manager = reopened(folder)
    manager.add_memory("喜欢游泳", expires="2999-01-01", pinned=True)
    ConversationHistory("ann", store_path=folder).add_message("user", "hi")
    text = (folder / "ann_memory.json").read_text("utf-8")
    assert '\n      "content": "喜欢游泳"' in text
    keys = ["note_id", "content", "session_id", "created_at", "updated_at", "tags"]
    assert list(json.loads(text)["notes"][0]) == keys
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_user_ids_stay_inside_the_store_and_apart(tmp_path):
    users = ["Alice", "alice", "ALICE", "../out", "/etc/x", "a/b", "a%2Fb", "..", "a@b.example"]
    users += ["王小明", "é", "e\u0301", "tg:1", "a~b", "x" * 400, "x" * 401, "名" * 300]
    for user in users:
        reopened(tmp_path / "store", user).add_memory(user)
        ConversationHistory(user, store_path=tmp_path / "store").add_message("user", user)
    assert list(tmp_path.iterdir()) == [tmp_path / "store"]
    assert (tmp_path / "store" / "Alice_memory.json").exists()
    assert len({p.name.casefold() for p in (tmp_path / "store").glob("*_memory.json")}) == len(
        users
    )
    assert JSONMemoryStore(tmp_path / "store").users() == sorted(users)
    for user in users:
        assert (
            texts(reopened(tmp_path / "store", user))
            == messages(tmp_path / "store", user)
            == [user]
        )
    with pytest.raises(InvalidInputError, match="control"):
        reopened(tmp_path, "a\nb")


def test_a_store_path_that_is_a_file_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Check the path"):
        reopened(tmp_path / "file").add_memory("x")


@pytest.mark.parametrize("version", ["original", "1", "2", "3"])
@pytest.mark.parametrize("user", ["notes", "cards", "advanced"])
def test_a_store_of_each_released_format_opens_whole(tmp_path, version, user):
    shutil.copytree(SAMPLES / version, tmp_path / "store")
    path = tmp_path / "store" / f"{user}_memory.json"
    before = json.loads(path.read_bytes())
    manager = reopened(tmp_path / "store", user)
    assert engine_of(manager).read().unreadable == []
    assert any("Bristol" in text for text in texts(manager))
    assert manager.search_memories("Bristol")
    if version != "original":
        assert any("Leeds" in text for text in texts(manager, as_of="2024-03-01"))
    manager.add_memory("New")
    manager.undo()
    after = json.loads(path.read_bytes())
    payload = next(key for key in ("notes", "memory_cards", "categories") if key in before)
    assert after[payload] == before[payload]
    archive = before.get("bookkeeping", {}).get("archive", [])
    assert after["bookkeeping"]["archive"][:-1] == archive


@pytest.mark.parametrize("version", ["original", "1", "2", "3"])
def test_a_history_of_each_released_format_opens_and_grows(tmp_path, version):
    shutil.copytree(SAMPLES / version, tmp_path / "store")
    before = files_in(tmp_path / "store")
    history = ConversationHistory("notes", store_path=tmp_path / "store")
    (turn,) = history.get_recent_turns()
    assert (turn.user_message, turn.assistant_message) == ("I moved to Bristol", "Congratulations!")
    assert files_in(tmp_path / "store") == before
    history.add_turn("later", "Hello again", "Hello")
    assert [turn.turn_number for turn in history.get_recent_turns()] == [1, 2]
    assert len(messages(tmp_path / "store", "notes")) == 4


def test_a_key_that_stands_twice_is_damage_and_both_blocks_are_recovered(tmp_path):
    cards = '"a": {"b": {"x": "one"}}, "a": {"b": {"y": "two"}}'
    (tmp_path / "ann_memory.json").write_text(f'{{"memory_cards": {{{cards}}}}}')
    with pytest.raises(DamagedStoreError, match="twice"):
        reopened(tmp_path)
    MemoryClient(JSONMemoryStore(tmp_path)).user("ann").repair()
    assert texts(reopened(tmp_path)) == ["one", "two"]


def test_an_odd_side_field_hides_no_memory(cli, file):
    def change(document):
        document["notes"][0]["created_at"] = "last week"
        document["bookkeeping"]["details"] = {
            document["notes"][1]["note_id"]: {"confidence": "high"}
        }

    edit(file, change)
    reopened(cli.store, "default_user").add_memory("New")
    assert len(texts(reopened(cli.store, "default_user"))) == 4
    assert files_holding(cli.store, "last week") == files_holding(cli.store, '"high"') == [file]


@pytest.mark.parametrize(
    "ours",
    [
        {"changes": [{"id": "c", "at": None}]},
        {"kept_apart": {"x": 1}},
        {"progress": {"processed": "1"}},
    ],
)
def test_wrong_bookkeeping_is_damage_that_can_be_repaired(cli, file, ours):
    edit(file, lambda document: document["bookkeeping"].update(ours))
    with pytest.raises(DamagedStoreError):
        reopened(cli.store, "default_user")
    MemoryClient(JSONMemoryStore(cli.store)).user("default_user").repair()
    assert len(texts(reopened(cli.store, "default_user"))) == 3


def test_hand_edits_to_a_history_lose_no_message_and_reuse_no_number(tmp_path):
    history = ConversationHistory("ann", store_path=tmp_path)
    for text in ("one", "two", "three"):
        history.add_message("user", text)
    path = tmp_path / "ann_history.jsonl"
    header, one, two, _ = path.read_text().splitlines()
    copied = one.replace('"one"', '"marrowick"')
    path.write_text("\n".join((header, one, copied, two[:-1] + ', "note": "mine"}')))
    assert history.add_message("user", "four").seq == 4
    erase(reopened(tmp_path), containing="marrowick")
    assert messages(tmp_path) == ["one", "two", "four"]


def test_the_originals_unescaped_names_open(tmp_path):
    for user in ("a~b", "tg:1"):
        shutil.copy(SAMPLES / "original/notes_memory.json", tmp_path / f"{user}_memory.json")
        assert texts(reopened(tmp_path, user)) == ["Lives in Bristol"]
    assert JSONMemoryStore(tmp_path).users() == ["a~b", "tg:1"]


def test_a_long_lived_writer_gives_the_plainly_indented_file(tmp_path):
    manager, chance = reopened(tmp_path), random.Random(5)
    for number in range(70):
        metadata = {"n": 10**number} if number % 3 else None
        manager.add_memory(f"line\n{number}", tags=["a"] * (number % 2), metadata=metadata)
        note = chance.choice(manager.list_memories()).id
        step = chance.randrange(8)
        if step < 3:
            update = partial(manager.update_memory, note, "new")
            (manager.undo, update, partial(manager.delete_memory, note))[step]()
        text = (tmp_path / "ann_memory.json").read_text()
        assert text == json.dumps(json.loads(text), indent=2) + "\n"
        assert engine_of(reopened(tmp_path)).read() == engine_of(manager).read()


def test_a_loss_in_repair_is_reported_under_quiet_too(cli, file):
    file.write_text(file.read_text().replace('"Plays piano"', '"Plays piano'))
    done = cli("doctor", "--repair", "--quiet")
    assert (done.stdout, "Not recovered" in done.stderr) == ("", True)


@pytest.mark.parametrize("runs", [1, 10])
def test_equal_notes_consolidate_to_one_and_cost_only_their_own_entries(tmp_path, runs):
    memory = MemoryClient(tmp_path).user("ann")
    for _ in range(runs):
        memory.add_many(["Always use metric units"] * (500 // runs))
        memory.consolidate()
    assert len(memory.list()) == 1
    assert len(memory.engine.read().archive) <= 500 + runs
    assert (tmp_path / "ann_memory.json").stat().st_size < 500 * 1000
    memory.undo()
    assert len(memory.list()) == 500 // runs + (runs > 1)


def test_work_on_every_user_does_not_list_the_folder_for_each(tmp_path, monkeypatch):
    listed, real = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or real(path))
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    client = MemoryClient(tmp_path)
    for number in range(20):
        memory = client.user(f"user {number}")
        memory.list(), memory.add("Rows"), memory.record("Hello"), memory.messages()
    assert listed.count(tmp_path) == 1


@pytest.mark.parametrize("user", ["notes", "cards", "advanced"])
def test_a_store_of_version_2_keeps_scopes_state_and_what_merging_needs(tmp_path, user):
    shutil.copytree(SAMPLES / "2", tmp_path, dirs_exist_ok=True)
    memory = MemoryClient(tmp_path).user(user)
    before = memory.list()
    assert {(m.project, m.agent) for m in before} == {(None, None), ("web", "coder")}
    assert memory.get_state("plan").value == {"step": 2}
    assert memory.learn().analyzed_turns == 0
    older = SAMPLES / "2" / "older" / f"{user}_memory.json"
    assert "marrowick" in older.read_text()
    memory.merge(older)
    assert memory.list() == before


@pytest.mark.parametrize(
    ("mark", "is_a_sync_tools"),
    [
        (".sync-conflict-20260102-030405-ABCDEFG", True),
        (" (conflicted copy 2026-01-02 101112)", True),
        (" (In Konflikt stehende Kopie von Ada 2026-01-02)", True),
        (" (Ada 的冲突副本 2026-01-02)", True),
        (" (1)", True),
        (" (backup before cleanup)", False),
        (" (copy before the conflict)", False),
        (" (2026-01-02)", False),
        (" 2025", False),
    ],
)
def test_repair_takes_only_a_sync_tools_copy(tmp_path, mark, is_a_sync_tools):
    MemoryClient(tmp_path / "old").user("ada").add("Kept wasps")
    ada = MemoryClient(tmp_path / "store").user("ada")
    ada.add("Keeps bees")
    copy = (tmp_path / "old/ada_memory.json").rename(tmp_path / f"store/ada_memory{mark}.json")
    ada.repair()
    assert (len(ada.list()), copy.exists()) == ((2, False) if is_a_sync_tools else (1, True))


def test_an_edit_that_keeps_the_files_size_and_time_is_seen(tmp_path, monkeypatch):
    ann, path = MemoryClient(tmp_path).user("ann"), tmp_path / "ann_memory.json"
    ann.add("Keeps bees")
    for tick_seconds, old, new in ((2, "bees", "hens"), (-1, "hens", "pigs")):
        monkeypatch.setattr("user_memory.storage.json_store._LONGEST_TICK_SECONDS", tick_seconds)
        assert ann.list()[0].content == f"Keeps {old}"
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        while tick_seconds < 0 and path.stat().st_ctime_ns == before.st_ctime_ns:
            path.touch()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert ann.list()[0].content == f"Keeps {new}"


def test_an_edit_is_seen_on_a_disk_whose_clock_has_not_ticked(tmp_path, monkeypatch):
    class Stopped:
        st_mtime_ns = st_ctime_ns = time.time_ns() + 600 * 10**9

        def __init__(self, status):
            self.status = status

        def __getattr__(self, name):
            return getattr(self.status, name)

    real_stat, real_fstat = Path.stat, os.fstat
    monkeypatch.setattr(Path, "stat", lambda path, **given: Stopped(real_stat(path, **given)))
    monkeypatch.setattr(os, "fstat", lambda descriptor: Stopped(real_fstat(descriptor)))
    ann, path = MemoryClient(tmp_path).user("ann"), tmp_path / "ann_memory.json"
    ann.add("Keeps bees")
    assert [note.content for note in ann.list()] == ["Keeps bees"]
    path.write_text(path.read_text().replace("bees", "hens"))
    ann.add("Plays piano")
    assert [note.content for note in ann.list()] == ["Keeps hens", "Plays piano"]


@pytest.mark.parametrize(
    "typed",
    [
        {},
        {"tags": "a, b"},
        {"tags": [1]},
        {"tags": None},
        {"note_id": 7},
        {"note_id": ["7"]},
        {"session_id": None},
        {"content": " "},
        {"created_at": "5 May 2024"},
        {"updated_at": "whenever"},
    ],
)
def test_a_note_reads_the_same_with_and_without_a_key_added_by_hand(tmp_path, typed):
    ann, path = MemoryClient(tmp_path).user("ann"), tmp_path / "ann_memory.json"
    ann.add("Keeps bees")
    edit(path, lambda document: document["notes"][0].update(typed))
    without = ann.list()
    edit(path, lambda document: document["notes"][0].update(colour="red"))
    assert ann.list() == without
