import io
import os
import shutil
from pathlib import Path

import pytest

from tests.in_process import QuickCli
from tests.support import engine_of, files_holding, files_in, texts
from tests.test_files import SAMPLES
from user_memory import (
    BackgroundMemoryProcessor,
    ConversationHistory,
    InMemoryMemoryStore,
    InvalidInputError,
    MemoryClient,
    MemoryMode,
    NotFoundError,
    create_memory_manager,
    erase,
)
from user_memory.core.limits import MAX_FILE_BYTES


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


@pytest.fixture
def manager(tmp_path, words_only):
    return create_memory_manager("ann", store_path=tmp_path)


@pytest.fixture
def history(manager):
    return ConversationHistory("ann", store=manager.store)


@pytest.mark.parametrize("mode", MemoryMode)
def test_an_erased_word_is_in_no_file(tmp_path, mode):
    manager = create_memory_manager("ann", mode, store_path=tmp_path)
    manager.add_memory("Keeps bees")
    manager.update_memory(manager.add_memory("Shed code: marrowick"), "Shed code is marrowick")
    manager.add_memory("Shed code is marrowick")
    manager.consolidate_memories()
    for memory, _ in manager.find("marrowick"):
        erase(manager, memory_id=memory.id)
    assert files_holding(tmp_path, "marrowick") == []
    assert texts(manager) == ["Keeps bees"]


def test_the_vectors_of_an_erased_memory_go(tmp_path):
    manager = create_memory_manager("ann", store_path=tmp_path)
    secret = manager.add_memory("Shed code is marrowick")
    manager.find("shed")
    cache = manager.store.cache("ann")
    assert any(name.startswith("vectors") for name in cache.names())
    erase(manager, memory_id=secret)
    assert not any(name.startswith("vectors") for name in cache.names())


def test_containing_takes_messages_and_only_the_versions_that_match(manager, history, tmp_path):
    memory_id = manager.add_memory("Lives at 4 Marrowick Lane")
    manager.update_memory(memory_id, tags="home")
    manager.update_memory(memory_id, "Lives at 9 Ash Road")
    history.add_turn("s", "I left MARROWICK  Lane", "Noted")
    history.build_indexes()
    report = erase(manager, containing="marrowick lane")
    assert (report["versions"], report["messages"]) == (2, 1)
    assert files_holding(tmp_path, "marrowick") == []
    assert texts(manager) == ["Lives at 9 Ash Road"]
    assert [message.content for message in history.messages()] == ["Noted"]


def test_a_session_goes_whole_and_the_others_stay(manager, history, tmp_path):
    for session, word in (("a", "marrowick"), ("b", "bees")):
        manager.add_memory(word, session)
        history.add_turn(session, word, word)
    erase(manager, session_id="a")
    assert files_holding(tmp_path, "marrowick") == []
    assert (texts(manager), len(history.get_recent_turns())) == (["bees"], 1)


def test_by_id_names_and_leaves_the_messages_that_an_added_memory_cites(manager, history):
    message = history.add_message("user", "I keep bees")
    report = erase(manager, memory_id=manager.add_memory("Keeps bees", sources=[message.id]))
    assert report["source_messages"] == [message.id]
    assert erase(manager, memory_id=message.id[:8])["messages"] == 1
    assert list(history.messages()) == []


def test_erasing_the_archive_leaves_current_memories_out_of_undos_reach(manager):
    manager.update_memory(manager.add_memory("old"), "new")
    manager.delete_memory(manager.add_memory("gone"))
    erase(manager, archived=True)
    assert (texts(manager), engine_of(manager).read().archive) == (["new"], [])
    assert [change["action"] for change in manager.list_changes()] == ["add", "erase"]


def test_it_reaches_what_doctor_kept_and_the_originals_history(tmp_path, words_only):
    shutil.copytree(SAMPLES / "original", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "notes_memory.json"
    path.write_text(path.read_text()[:-5])
    manager_store = ConversationHistory("notes", store_path=tmp_path).store
    MemoryClient(manager_store).user("notes").repair()
    report = erase(create_memory_manager("notes", store=manager_store), containing="bristol")
    assert len(report["copies"]) == 1
    assert not any(path.name.startswith("notes") for path in files_holding(tmp_path, "bristol"))
    assert files_holding(tmp_path, "Congratulations")


def test_all_leaves_nothing_even_of_a_damaged_user(cli):
    cli.add("Keeps bees")
    cli("record", "I keep bees")
    cli("query", "bees", "--in", "all")
    (cli.store / "default_user_memory.json").write_text('{"notes": ["bees"')
    assert "stay in other copies" in cli("erase", "--all", "--yes").stderr
    assert (files_holding(cli.store, "bees"), MemoryClient(cli.store).users()) == ([], [])


def test_nothing_goes_without_yes_or_with_dry_run(cli, words_only):
    cli.add("Keeps bees")
    before = files_in(cli.store)
    assert "--yes" in cli("erase", "--containing", "bees", code=2).stderr
    assert "Keeps bees" in cli("erase", "--containing", "bee", "--dry-run").stdout
    assert cli.json("erase", "--all", "--dry-run")["versions"] == 1
    cli("erase", "--all", "--containing", "", "--yes", code=2)
    assert files_in(cli.store) == before


@pytest.mark.parametrize(
    "selectors", [{}, {"containing": " "}, {"archived": True, "session_id": "s"}]
)
def test_it_needs_exactly_one_real_selector(manager, selectors):
    manager.add_memory("Keeps bees")
    with pytest.raises(InvalidInputError):
        erase(manager, **selectors)
    assert texts(manager) == ["Keeps bees"]


@pytest.mark.parametrize("word", ["relationship", "user", "general", "story", "default", "20"])
def test_containing_does_not_match_what_we_put_into_a_card(word, words_only):
    cards = create_memory_manager("ann", "advanced_json_cards")
    cards.add_memory({"card_key": "hobby", "card": "Keeps bees"})
    cards.add_memory({"card_key": "other", "card": f"Has a {word} here"})
    erase(cards, containing=word, inside_words=True)
    assert texts(cards) == ["Keeps bees"]


def test_a_session_leaves_what_another_session_said_too(manager):
    for session in ("first", "second"):
        manager.add_memory("Allergic to figs", session)
    manager.consolidate_memories()
    erase(manager, session_id="second")
    assert [entry["session_id"] for entry in manager.list_archived()] == ["first"]


@pytest.mark.parametrize("undone", [False, True])
def test_it_follows_a_card_that_was_moved(tmp_path, words_only, undone):
    cards = create_memory_manager("ann", "json_cards", store_path=tmp_path)
    cards.add_memory({"key": "old", "value": "marrowick"})
    cards.update_memory("general.info.old", {"key": "new", "value": "marrowick lane"})
    if undone:
        cards.undo()
    erase(cards, memory_id=cards.list_memories()[0].id)
    assert files_holding(tmp_path, "marrowick") == []


def test_a_repeated_command_does_not_take_a_card_with_a_longer_key(words_only):
    cards = create_memory_manager("ann", "json_cards")
    for key in ("mail", "mail_work", "mailbox"):
        cards.add_memory({"key": key, "value": key})
    assert [cards.delete_memory("general.info.mail") for _ in range(2)] == [True, False]
    cards.delete_memory("general.info.mailbox")
    for key in ("mailbox", "mail"):
        erase(cards, memory_id=f"general.info.{key}")
    with pytest.raises(NotFoundError):
        erase(cards, memory_id="general.info.mail")
    assert texts(cards) == ["mail_work"]


def test_saving_an_old_view_does_not_bring_an_erased_note_back(manager, tmp_path):
    manager.add_memory("marrowick")
    notes = manager.notes
    erase(create_memory_manager("ann", store=manager.store), containing="marrowick")
    notes[0].tags.append("late")
    manager.save_memory()
    assert files_holding(tmp_path, "marrowick") == []


def test_a_kept_copy_goes_only_if_it_holds_the_text_however_escaped(manager, tmp_path):
    manager.add_memory("Keeps bees")
    copy = tmp_path / "ann_memory.json.damaged-20260101-000000-1"
    copy.write_text('{"content": "my \\u00c9LODIE')
    erase(manager, containing="bees")
    assert copy.exists()
    erase(manager, containing="élodie")
    assert not copy.exists()


def test_erasing_other_things_does_not_starve_offline_processing(words_only):
    class Busy(InMemoryMemoryStore):
        """Somebody erases something just before each write."""

        def transaction(self, blank):
            with super().transaction(blank) as ledger:
                ledger.spent_origins.append(str(len(ledger.spent_origins)))
            return super().transaction(blank)

    ConversationHistory("ann", store=(store := Busy())).add_message("user", "I keep bees.")
    result = BackgroundMemoryProcessor("ann", store=store).process_recent_conversations()
    assert result["summary"]["added"] == 1


@pytest.mark.parametrize("mode", MemoryMode)
@pytest.mark.parametrize("text", ["port", "-", "e", "0", "a", "verbatim", "true", "@", "cli"])
def test_containing_never_matches_through_ids_or_names_of_ours(tmp_path, words_only, mode, text):
    memory = MemoryClient(tmp_path).user("ann", project="support", mode=mode)
    memory.import_file(io.BytesIO(b'{"role": "user", "content": "Hi. I own six pigs."}'))
    memory.record("Hi", role="assistant", metadata={"task_id": "report-e0a", "long_term": True})
    memory.learn()
    memory.add("Knits", session="cli_session", sources=["import-0ae"])
    before = memory.list(), memory.messages()
    assert memory.erase(containing=text, inside_words=True).versions == 0
    assert (memory.list(), memory.messages()) == before


def test_a_number_that_looks_like_an_id_of_ours_is_erased(tmp_path, words_only):
    memory = MemoryClient(tmp_path).user("ann", mode="json_cards")
    memory.add("Mum", key="phone.book.447700900123")
    memory.add("Dad", metadata={"phone_id": "447700900123"})
    memory.erase(containing="7700900123", inside_words=True)
    assert not files_holding(tmp_path, "7700900123")


def test_the_preview_shows_why_each_record_matches(cli, words_only):
    memory = MemoryClient(cli.store).user()
    memory.add("Knits", tags="sport")
    memory.add("Rows", metadata={"club": "Newport"})
    memory.record("Hello", name="Portia")
    memory.record("So. " * 100 + "My passport has expired")
    memory.record("Hello again", session="support")
    erasing = ("erase", "--containing", "port", "--inside-words")
    lines = cli(*erasing, "--dry-run").stdout.splitlines()
    assert lines[1:4] == [
        "  Knits (in the memory's tags: sport)",
        "  Rows (in the memory's metadata: Newport)",
        "  Hello (in the message's speaker: Portia)",
    ]
    assert lines[4].endswith("my passport has expired (in the message's text)")
    assert "--session" in cli(*erasing, "--yes").stderr
    assert [message.content for message in memory.messages()] == ["Hello again"]


@pytest.mark.parametrize(
    "selector", [{"containing": "bees"}, {"session": "s"}, {"everything": True}, {"archived": True}]
)
def test_in_a_scope_it_takes_only_that_scopes_own(tmp_path, words_only, selector):
    client = MemoryClient(tmp_path)
    for project in (None, "web", "app"):
        memory = client.user("ann", project=project)
        memory.update(memory.add("Keeps bees", session="s").id, "Keeps more bees")
        memory.record("I keep bees", session="s")

    def records():
        memory = client.user("ann")
        return [*memory.list(), *memory.archived(), *memory.messages()]

    before = records()
    client.user("ann", project="web").erase(**selector)
    assert {record.project for record in before if record not in records()} == {"web"}


def test_all_erases_a_file_that_is_over_the_size_limit(manager, tmp_path):
    manager.add_memory("Keeps bees")
    os.truncate(tmp_path / "ann_memory.json", MAX_FILE_BYTES + 1)
    MemoryClient(tmp_path).user("ann").erase(everything=True)
    assert not any(files_in(tmp_path).values())


def test_it_works_where_an_open_file_cannot_be_replaced(manager, history, tmp_path, monkeypatch):
    """As on Windows. Another process's reader holds each file at the first try."""
    opened, tried, real_open, real_replace = [], set(), Path.open, Path.replace

    def open_file(path, *arguments, **options):
        opened.append((path, real_open(path, *arguments, **options)))
        return opened[-1][1]

    def replace(source, target):
        is_open = any(path == target and not file.closed for path, file in opened)
        if is_open or target not in tried:
            tried.add(target)
            raise PermissionError(13, "The file is being used by another process")
        return real_replace(source, target)

    monkeypatch.setattr(Path, "open", open_file)
    monkeypatch.setattr(Path, "replace", replace)
    history.add_turn("s", "marrowick", "Noted")
    assert erase(manager, containing="marrowick")["messages"] == 1
    assert tmp_path / "ann_history.jsonl" in tried
    assert not files_holding(tmp_path, "marrowick")
