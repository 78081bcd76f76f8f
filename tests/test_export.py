import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.in_process import QuickCli
from tests.support import engine_of, texts
from tests.test_import_samples import APRIL, MODES, added, bring, exported, messages, said, user
from user_memory import ConversationHistory, JSONMemoryStore, MemoryClient, erase
from user_memory.core.ledger import PROCESSED
from user_memory.core.records import Review, Summary
from user_memory.export import EXPORTS
from user_memory.history import new_message

pytestmark = pytest.mark.usefixtures("words_only")

MOMENTS = [f"{year}-06-01" for year in range(2018, 2025)]
AWKWARD = [
    "=1+1",
    "+44 113 496 0000",
    "-5 is cold",
    "@home",
    "'=quoted",
    'a;=1, "b"',
    "two\n- lines",
    "# [a](b) *c* <d> \\* `e` _f &amp;",
    " 游泳 ",
]


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


def lived_in(mode, store=None):
    """A user with something of every kind that a store keeps."""
    manager = user(mode, store)
    home = manager.add_memory("Lives in Leeds", "s1", ["home"], at="2019-01-01")
    manager.update_memory(home, "Lives in York", at="2021-01-01")
    manager.update_memory(home, "Lives in Leeds", at="2023-01-01")
    manager.update_memory(home, tags=["home", "city"])
    pin = manager.add_memory("过敏: 花生", pinned=True, confidence=0.9, metadata={"z": 1, "a": [2]})
    manager.add_memory("On crutches", at="2020-01-01", expires="2020-12-01", sources=["m1"])
    manager.delete_memory(manager.add_memory("Has a cat", at="2020-01-01"))
    manager.delete_memory(bike := manager.add_memory("Has a bike", at="2020-01-01"))
    manager.restore_memory(bike)
    manager.add_memory("Locker word is quillfern")
    manager.store.append_messages(
        manager.user_id,
        [
            new_message("user", "Hello\u2028there", "s1", name="Ana", at=APRIL, message_id="m1"),
            new_message("user", "It is quillfern", "s1", at=APRIL),
            new_message("assistant", "Hi", "s1", at=APRIL),
            new_message("tool", "", "s2", at=APRIL, metadata={"tool_call_id": "1"}),
            replace(new_message("user", "Long ago", "s2", at=APRIL), archived_at=APRIL),
        ],
    )
    erase(manager, containing="quillfern")
    with engine_of(manager).edit("process", "") as edit:
        edit.ledger.progress[PROCESSED] = 3
        edit.ledger.summaries.append(Summary("sum", "s1", "They greeted", 3, APRIL))
        edit.ledger.reviews.append(Review("pair", home, pin, pin, "unsure"))
        edit.ledger.extra["by_hand"] = {"kept": True}
    return manager


def all_about(manager):
    ledger = engine_of(manager).read()
    return {
        "mode": manager.mode,
        "memories": ledger.memories,
        "archive": [
            (e.archive_id, e.memory, e.ending, e.reason, e.ended_at) for e in ledger.archive
        ],
        "periods": [sorted(texts(manager, as_of=moment)) for moment in MOMENTS],
        "messages": list(manager.store.messages(manager.user_id)),
        "rest": (ledger.spent_origins, ledger.summaries, ledger.reviews, ledger.kept_apart),
        "extra": ledger.extra,
        "processed": ledger.progress.get(PROCESSED),
    }


@pytest.mark.parametrize("mode", MODES)
def test_json_imports_back_with_nothing_lost(mode, tmp_path):
    source = lived_in(mode)
    assert bring(user(store=JSONMemoryStore(tmp_path)), exported(source))["skipped"] == {}
    assert all_about(copy := user(store=JSONMemoryStore(tmp_path))) == all_about(source)
    assert added(bring(copy, exported(source))) == added(bring(source, exported(copy))) == 0


def test_the_periods_of_consolidated_notes_survive():
    source, copy = user(), user()
    for year, city in ((2019, "Leeds"), (2023, "Leeds"), (2021, "York"), (2020, "Bath")):
        source.add_memory(f"Lives in {city}", tags=["home_city"], at=f"{year}-01-01")
        source.consolidate_memories()
    bring(copy, exported(source))
    assert all_about(copy)["periods"] == all_about(source)["periods"]
    assert texts(copy, as_of="2020-06-01") == ["Lives in Bath"]


@pytest.mark.parametrize("mode", MODES[2:])
def test_periods_survive_a_change_of_mode(mode):
    bring(copy := user(mode), exported(lived_in("notes")), keep_mode=True)
    assert sorted(texts(copy, as_of="2022-01-01")) == ["Has a bike", "Has a cat", "Lives in York"]


def test_an_export_whose_keys_were_reordered_is_still_one():
    source, copy = lived_in("notes"), user()
    bring(copy, dict(reversed(json.loads(exported(source)).items())))
    assert all_about(copy) == all_about(source)


def test_a_later_export_brings_its_updates():
    source, copy = user(), user()
    home = source.add_memory("Lives in Leeds", at="2019-01-01")
    bring(copy, exported(source))
    source.update_memory(home, "Lives in York", at="2021-01-01")
    bring(copy, exported(source))
    assert (texts(copy), texts(copy, as_of="2020-01-01")) == (["Lives in York"], ["Lives in Leeds"])


def test_what_was_processed_stays_so_after_an_interrupted_import():
    source, copy = lived_in("notes"), user()
    copy.store.append_messages("ana", list(source.store.messages("ana"))[:2])
    bring(copy, exported(source))
    assert all_about(copy) == all_about(source)


def test_another_history_does_not_count_as_processed():
    ConversationHistory("ana", store=(copy := user()).store).add_message("user", "Mine")
    bring(copy, exported(lived_in("notes")))
    assert PROCESSED not in engine_of(copy).read().progress


@pytest.mark.parametrize("format", ["json", "csv"])
def test_an_earlier_export_does_not_bring_back_what_was_erased(format):
    manager = user()
    manager.add_memory("Locker word is quillfern")
    backup = exported(manager, format)
    erase(manager, containing="quillfern")
    assert added(bring(manager, backup)) == 0


@pytest.fixture
def awkward():
    manager = user()
    for text in AWKWARD:
        manager.add_memory(text, "=session", ["@tag", "b"], at=APRIL, pinned=True, confidence=0.5)
        ConversationHistory("ana", store=manager.store).add_message("user", text, name="=name")
    return manager


@pytest.mark.parametrize("format", ["csv", "history-csv"])
def test_csv_cells_stay_text(awkward, format):
    rows = list(csv.reader(io.StringIO(exported(awkward, format))))
    assert len(rows) == 1 + len(AWKWARD)
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_csv_imports_back(awkward):
    def fields(manager):
        listed = manager.list_memories()
        return [(m.content.strip(), m.tags, m.said, m.pinned, m.confidence) for m in listed]

    copy = user()
    for format in ("csv", "history-csv"):
        bring(copy, exported(awkward, format))
        assert added(bring(awkward, exported(awkward, format))) == 0
    assert (fields(copy), messages(copy)) == (fields(awkward), messages(awkward))


def test_markdown_escapes_markup_and_imports_back(awkward):
    text = exported(awkward, "markdown")
    assert "\n- \\# \\[a\\](b) \\*c\\* \\<d>" in text
    bring(copy := user(), text)
    assert texts(copy) == [" ".join(note.split()) for note in AWKWARD]
    assert added(bring(awkward, text)) == 0


@pytest.mark.parametrize("mode", MODES)
def test_markdown_shows_memories_archive_and_history(mode):
    text = exported(manager := lived_in(mode), "markdown")
    assert "Lives in Leeds\n  > 2023-01-01, home, city\n" in text
    assert "Lives in York (2021-01-01 to 2023-01-01, updated)" in text
    assert "**Ana**, 2022-04-10: Hello there" in text
    assert added(bring(manager, text)) == 0


@pytest.mark.parametrize("mode", MODES)
def test_the_originals_files_open_as_a_store(mode, tmp_path):
    source = lived_in(mode)
    for name, format in (("memory", "original"), ("history", "original-history")):
        (tmp_path / f"ana_{name}.json").write_text(exported(source, format), "utf-8")
    opened = user(store=JSONMemoryStore(tmp_path))
    assert sorted(texts(opened)) == sorted(texts(source))
    assert said(opened) == [("user", "Hello\u2028there"), ("assistant", "Hi")]


def test_the_originals_files_have_exactly_its_keys():
    source = lived_in("notes")
    file = json.loads(exported(source, "original"))
    assert list(file) == ["user_id", "type", "updated_at", "notes"]
    assert {" ".join(note) for note in file["notes"]} == {
        "note_id content session_id created_at updated_at tags"
    }
    (turn,) = json.loads(exported(source, "original-history"))["conversations"]
    assert " ".join(turn) == "session_id user_message assistant_message timestamp turn_number"


def test_the_command_writes_a_private_file_or_stdout_and_spares_the_store(cli, tmp_path):
    user(store=JSONMemoryStore(cli.store), name="default_user").add_memory("游泳")
    cli("export", file := tmp_path / "notes.CSV")
    assert file.read_text("utf-8").startswith("id,content,")
    assert file.stat().st_mode & 0o777 == 0o600
    out = cli("export", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert json.loads(out)["memory_file"]["notes"][0]["content"] == "游泳"
    assert "own files" in cli("export", cli.store / "default_user_memory.json", code=2).stderr


CONTROLS = "\x1b[2J \x00\x07\x9b\u202e one\r\ntwo _x001B_ _x0041_\x1f"


@pytest.mark.parametrize("format", EXPORTS)
def test_no_export_holds_a_code_that_a_terminal_obeys(format):
    manager = user()
    manager.add_memory(CONTROLS, CONTROLS, [CONTROLS])
    manager.store.append_messages("ana", [new_message("user", CONTROLS, CONTROLS)])
    text = exported(manager, format).replace("\r\n", "\n")
    assert "two" in text and not set(text) & set("\x1b\x00\x07\x9b\u202e\r")


@pytest.mark.parametrize("format", ["json", "csv", "history-csv", "messages"])
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(text=st.lists(st.sampled_from([*CONTROLS, *"'=\",;", "_x", "000D", "_x005F_"])).map("".join))
@example(text=CONTROLS)
def test_control_characters_import_again(format, text):
    source, copy, text = user(), user(), f"{text}.".lstrip(" \n")
    source.add_memory(text)
    source.store.append_messages("ana", [new_message("user", text)])
    bring(copy, exported(source, format))
    assert {*texts(copy), *(message.content for message in messages(copy))} == {text}


def test_a_table_with_raw_control_characters_imports():
    bring(copy := user(), 'id,content\r\n"1","a\x00\x07b"\r\n')
    assert texts(copy) == ["a\x00\x07b"]


def test_saved_state_goes_out_and_comes_back_once(tmp_path):
    source, copy = (MemoryClient(tmp_path / name) for name in ("source", "copy"))
    source.user("ana", project="web").set_state("plan", {"step": 2})
    backup = json.loads(source.user("ana").export())
    backup["states"].append({"name": "broken"})
    (file := tmp_path / "backup.json").write_text(json.dumps(backup))
    reports = [copy.user("ana").import_file(file, dry_run=dry) for dry in (True, False, False)]
    assert [report.to_dict()["states_added"] for report in reports] == [1, 1, 0]
    assert reports[1].problems == ["state 2: it has no 'key'"]
    assert copy.user("ana", project="web").get_state("plan").value == {"step": 2}
