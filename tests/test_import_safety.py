"""Undo, several users, the limits, bad files and interruptions."""

import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import files_in, texts
from tests.test_import_samples import (
    FACTS,
    MODES,
    added,
    bring,
    chatgpt,
    exported,
    lines,
    mem0,
    messages,
    original_notes,
    own_export,
    user,
    zipped,
)
from user_memory import Config, JSONMemoryStore, import_file
from user_memory.core.errors import LimitError, StorageError, TransferError
from user_memory.imports.reading import FORMATS

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("write", [mem0, own_export])
def test_one_undo_takes_an_import_back_and_it_can_be_made_again(mode, write):
    manager = user(mode)
    manager.add_memory("Was here before")
    bring(manager, write(FACTS))
    manager.undo()
    assert texts(manager) == ["Was here before"]
    assert added(bring(manager, write(FACTS))) == 3


@pytest.mark.parametrize("write", [mem0, own_export, "\n".join])
def test_a_repeat_does_not_revive_what_was_updated_or_deleted(write):
    manager = user()
    bring(manager, write(FACTS[:2]))
    first, second = manager.list_memories()
    manager.update_memory(first.id, "Locker word changed")
    manager.delete_memory(second.id)
    assert added(bring(manager, write(FACTS[:2]))) == 0
    assert texts(manager) == ["Locker word changed"]


SEVERAL_USERS = [
    [{"memory": "Tea", "user_id": "bo"}, {"memory": "Coffee", "userId": "cy"}],
    "user,note\nbo,Tea\ncy,Coffee\n",
    lines(original_notes(["Tea"], "bo"), original_notes(["Coffee"], "cy")).replace("_0", "_1", 1),
    lines(
        {"user_id": "bo", "role": "user", "content": "Tea"},
        {"user_id": "cy", "messages": [{"role": "user", "content": "Coffee"}]},
    ),
]


@pytest.mark.parametrize("dump", SEVERAL_USERS)
def test_several_users_are_never_mixed_unasked(dump):
    def taken(name="ana", **options):
        report = bring(manager := user(name=name), dump, **options)
        held = texts(manager) + [message.content for message in messages(manager)]
        return held, report["skipped"].get("records of other users")

    for options in ({}, {"source_user": "nobody"}):
        with pytest.raises(TransferError, match=r"bo, cy.*`source_user=`.*`merge_users=`"):
            taken(**options)
    assert taken(source_user="cy") == (["Coffee"], 1)
    assert taken("bo") == (["Tea"], 1)
    assert taken(merge_users=True) == (["Tea", "Coffee"], None)


def test_the_item_cap_refuses_before_anything_changes(tmp_path):
    source, manager = user(), user(store=JSONMemoryStore(tmp_path))
    bring(source, mem0(FACTS))
    bring(source, [chatgpt(["Hello"])])
    manager.add_memory("Was here before")
    before, Config.MAX_MEMORY_ITEMS = files_in(tmp_path), 3
    with pytest.raises(LimitError, match="4 notes, past MAX_MEMORY_ITEMS=3"):
        bring(manager, exported(source))
    assert files_in(tmp_path) == before
    with pytest.raises(LimitError, match="at least 99 notes"):
        bring(manager, "".join(f"Note {number}\n" for number in range(100)))
    Config.MAX_MEMORY_ITEMS = 4
    assert added(bring(manager, exported(source))) == 4


@pytest.mark.parametrize(
    ("data", "place"),
    [
        ('{"role":"user","content":"A"}\n{"role":"user"\n{"role":"user","content":"B"}', "line 2"),
        ('{"role":\n{"role":"user","content":"A"}\n{"role":"user","content":"B"}', "line 1"),
        ([{"memory": "A"}, {"id": 2}, {"memory": "B"}], "record 2 (line 5)"),
        ([{"role": "user"}, {"memory": "A"}, {"memory": "B"}], "record 1 (line 2)"),
        ([None, {"memory": "A"}, {"memory": "B"}], "record 1 (line 2)"),
        ([chatgpt(["A", 7, "B"])], "record 1 (line 2), message n2"),
        (original_notes(["A", None, "B"]), "record note_1"),
        (original_notes(["A", "x" * 100_001, "B"]), "record note_1"),
        ('note,date\n"A\nA",\nX,soon\nB,\n', "line 4"),
        ("note,tags\nA,\nTea, not coffee,food\nB,\n", "line 3"),
        ("A\n" + "x" * 100_001 + "\nB\n", "line 2"),
    ],
    ids=range(11),
)
def test_a_broken_record_is_named_and_the_others_are_taken(data, place, caplog):
    report = bring(user(), data)
    assert (added(report), report["skipped"]) == (2, {"broken records": 1})
    assert report["problems"][0].startswith(f"{place}: ")
    assert place in caplog.text


@pytest.mark.parametrize(
    "data",
    [
        "",
        "{}",
        "[1, 2, 3]",
        {"settings": {"theme": "dark"}},
        {"data": [], "things": [{"a": 1}]},
        [{"sku": 1}],
        lines({"level": "info"}, {"level": "warn"}),
        "<html><body>Hello</body></html>",
        b"\x89PNG\r\n\x1a\n\x00",
        "Café".encode("cp1252"),
        zipped({"photo.jpg": b"x"}),
        zipped({"conversations.json": [chatgpt(["A"])]}, zipfile.ZIP_BZIP2),
    ],
    ids=range(12),
)
def test_an_unknown_shape_lists_the_known_formats(data):
    with pytest.raises(TransferError, match=", ".join(FORMATS)):
        bring(user(), data)


@pytest.mark.parametrize("format", ["chatgpt", "claude", "original", "user-memory", "messages"])
def test_a_format_that_does_not_fit_is_an_error(format):
    with pytest.raises(TransferError, match=f"as {format}"):
        bring(user(), mem0(FACTS), format=format)


@pytest.mark.parametrize("path", ["", "absent.json"])
def test_a_path_that_is_no_file(path):
    with pytest.raises(TransferError, match="Cannot read"):
        import_file(user(), path)


def test_a_file_that_is_cut_short_or_too_new_adds_nothing():
    manager, export = user(), own_export(FACTS)
    with pytest.raises(TransferError, match="broken at line"):
        bring(manager, export[:-9])
    with pytest.raises(TransferError, match="ZIP is damaged"):
        bring(manager, zipped({"conversations.json": [chatgpt(FACTS)]})[:-30])
    with pytest.raises(StorageError, match="Upgrade"):
        bring(manager, export.replace('"format_version": ', '"format_version": 9'))
    assert manager.store.users() == []


def test_a_huge_file_of_notes_is_refused_before_it_is_read():
    with pytest.raises(LimitError, match="over 64 MiB"):
        bring(user(), b"x" * (65 << 20))


def test_a_zip_bomb_is_refused_and_so_is_one_that_lies_about_its_size():
    bomb = zipped({"conversations.json": b" " * (65 << 20)})
    with pytest.raises(LimitError, match="expands to 65 MiB"):
        bring(user(), bomb)
    with pytest.raises(TransferError, match="damaged"):
        bring(user(), bomb.replace((65 << 20).to_bytes(4, "little"), b"\xff\0\0\0"))


@pytest.mark.parametrize("around", ["%s", '{"results": [%s]}', '{"memory": "A"}\n%s\n'])
def test_deep_nesting_is_refused(around):
    with pytest.raises(LimitError, match="nested too deeply"):
        bring(user(), around % ("[" * 200_000 + "]" * 200_000))


def test_imports_at_the_same_time_add_each_record_once(store):
    source = user()
    bring(source, mem0(FACTS))
    bring(source, [chatgpt(FACTS)])
    with ThreadPoolExecutor(3) as pool:
        reports = pool.map(lambda data: bring(user(store=store), data), [exported(source)] * 3)
    assert sum(map(added, reports)) == 6
    assert (texts(user(store=store)), store.last_seq("ana")) == (FACTS, 3)


def test_a_killed_import_is_finished_by_running_it_again(cli, tmp_path):
    given = [f"{number} {'word ' * 800}" for number in range(2000)]
    (file := tmp_path / "chat").write_text(lines(*({"role": "user", "content": t} for t in given)))
    store = JSONMemoryStore(cli.store)
    with subprocess.Popen(cli.command("import", file)) as process:
        while process.poll() is None and not store.last_seq("default_user"):
            os.sched_yield()
        process.kill()
    manager = user(store=store, name="default_user")
    before = len(messages(manager))
    assert before > 0
    assert added(import_file(manager, file)) == len(given) - before
    assert [message.content for message in messages(manager)] == given


def test_the_command_reads_stdin_and_reports_on_the_right_streams(cli):
    done = cli("import", "-", stdin='{"memory": "Likes tea"}\n{"id": 2}\n')
    assert done.stdout == "Added 1 memory and 0 messages (mem0).\nSkipped 1: broken records.\n"
    assert done.stderr == "warning: Skipped line 2: it has no text.\n"
    refused = cli("import", "-", stdin='{"sku": 1}', code=1)
    assert (refused.stdout, refused.stderr.count("\n")) == ("", 1)
