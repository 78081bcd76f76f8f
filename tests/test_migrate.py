import json

import pytest

from tests.in_process import QuickCli
from tests.support import Cli, files_holding, files_in, texts
from tests.test_export import all_about, lived_in
from tests.test_import_samples import MODES, original_history, original_notes, said, user
from user_memory import (
    ConversationHistory,
    InvalidInputError,
    JSONMemoryStore,
    PostgresMemoryStore,
    erase,
    migrate_user,
)
from user_memory.core.errors import StorageError, TransferError
from user_memory.history import new_message

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


@pytest.fixture
def folder(tmp_path):
    return JSONMemoryStore(tmp_path / "files")


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def database(url):
    yield (store := PostgresMemoryStore(url))
    store.destroy("ana")
    store.close()


@pytest.fixture(params=["to postgres", "to files"])
def stores(request, folder, database):
    return (folder, database) if request.param == "to postgres" else (database, folder)


def whole(store):
    """As another process reads it, with the change log."""
    if isinstance(store, JSONMemoryStore):
        store = JSONMemoryStore(store.path)
    manager = user(store=store)
    return all_about(manager), manager.list_changes()


def record(store, text):
    ConversationHistory("ana", store=store).add_message("user", text)


@pytest.mark.parametrize("mode", MODES)
def test_to_postgres_and_back_with_the_source_untouched(mode, folder, database, tmp_path):
    lived_in(mode, folder)
    before, back = files_in(folder.path), JSONMemoryStore(tmp_path / "back")
    assert migrate_user("ana", folder, database)["changed"]
    in_database = database.read("ana")
    assert migrate_user("ana", database, back)["changed"]
    assert whole(folder) == whole(database) == whole(back)
    assert files_in(folder.path) == before

    for source, target in ((folder, database), (database, back), (database, folder)):
        assert not migrate_user("ana", source, target)["changed"]
    assert database.read("ana") is in_database
    with pytest.raises(InvalidInputError, match="erasure"):  # That was the last change.
        user(store=back).undo()


def test_a_repeat_brings_changes_and_erasures_in_either_direction(stores, folder):
    source, target = stores
    lived_in("notes", source)
    record(source, "A marmalade secret")
    for number in range(3):
        user(store=source).add_memory(f"Marmalade {number}")
        migrate_user("ana", source, target)
        assert ConversationHistory("ana", store=target).find("Hello")
        assert user(store=target).find("marmalade")
        erase(user(store=source), containing="marmalade")
        record(source, f"Round {number}")
        assert migrate_user("ana", source, target)["changed"]
        assert whole(target) == whole(source)
        assert files_holding(folder.path, "marmalad") == []
        source, target = target, source


@pytest.mark.parametrize("step", ["append_messages", "transaction"])
def test_an_interrupted_migration_is_finished_by_running_it_again(stores, step, monkeypatch):
    source, target = stores
    lived_in("json_cards", source)
    source.append_messages("ana", [new_message("user", str(n)) for n in range(1100)])
    real = getattr(target, step)

    def fail_midway(*arguments):
        if target.last_seq("ana"):
            raise StorageError("The connection was lost.")
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(target, step, fail_midway)
        migrate_user("ana", source, target)
    migrate_user("ana", source, target)
    assert whole(target) == whole(source)


def test_a_copy_that_differs_is_noticed(stores, monkeypatch):
    source, target = stores
    lived_in("notes", source)
    append = target.append_messages
    monkeypatch.setattr(target, "append_messages", lambda who, batch: append(who, batch[:-1]))
    with pytest.raises(TransferError, match="differs from the source"):
        migrate_user("ana", source, target)


@pytest.mark.parametrize("change", [record, lambda store, text: user(store=store).add_memory(text)])
def test_a_user_who_changed_on_both_sides_is_refused(stores, change):
    source, target = stores
    lived_in("notes", source)
    migrate_user("ana", source, target)
    change(target, "There")
    before = whole(target)
    assert not migrate_user("ana", source, target)["changed"]
    change(source, "Here")
    with pytest.raises(TransferError, match="data of its own"):
        migrate_user("ana", source, target)
    assert whole(target) == before


def test_a_second_folder_does_not_replace_a_user_of_the_same_name(folder, database, tmp_path):
    other = JSONMemoryStore(tmp_path / "other")
    user(store=folder).add_memory("From the laptop")
    user(store=other).add_memory("From the desktop")
    migrate_user("ana", folder, database)
    with pytest.raises(TransferError, match="data of its own"):
        migrate_user("ana", other, database)
    assert texts(user(store=database)) == ["From the laptop"]


def test_the_originals_files_move_whole_with_an_unreadable_note(folder, database, tmp_path):
    folder.path.mkdir()
    (folder.path / "ana_memory.json").write_text(json.dumps(original_notes(["A\0", None, "B"])))
    (folder.path / "ana_history.json").write_text(json.dumps(original_history(["Hello"])))
    before, back = files_in(folder.path), JSONMemoryStore(tmp_path / "back")
    migrate_user("ana", folder, database)
    migrate_user("ana", database, back)
    assert files_in(folder.path) == before
    notes = json.loads((back.path / "ana_memory.json").read_text())["notes"]
    assert notes == original_notes(["A\0", None, "B"])["notes"]
    assert said(user(store=back)) == [("user", "Hello")]


def test_the_command_moves_every_user_and_names_a_damaged_one(cli, postgres, tmp_path):
    url, store = postgres.new_database(), JSONMemoryStore(cli.store)
    lived_in("notes", store)
    ConversationHistory("李雷", store=store).add_message("user", "你好")
    (cli.store / "bo_memory.json").write_text("{")
    done = cli("migrate", "--to", url, code=1)
    assert done.stderr.startswith("error: bo: ")
    assert done.stdout.splitlines() == [
        "ana: 4 memories, 5 messages, copied.",
        "李雷: 0 memories, 1 message, copied.",
    ]
    Cli(None)("migrate", "--to", tmp_path / "back", env={"MEMORY_STORE_POSTGRES_DSN": url})
    assert (back := JSONMemoryStore(tmp_path / "back")).users() == ["ana", "李雷"]
    assert whole(back) == whole(store)


def test_the_command_refuses_the_same_store_and_an_unknown_user(cli, tmp_path):
    lived_in("notes", JSONMemoryStore(cli.store))
    assert "other than" in cli("migrate", "--to", cli.store, code=2).stderr
    assert "Nothing is stored" in cli("migrate", "--to", tmp_path, "--user", "bo", code=1).stderr
