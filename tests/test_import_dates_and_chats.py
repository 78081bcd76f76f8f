"""When imported notes were said, who said imported messages, and restoring what was erased."""

import io

import pytest

from tests.support import files_holding
from tests.test_import_samples import added, as_bytes
from user_memory import MemoryClient, TransferError

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def ana(tmp_path):
    return MemoryClient(tmp_path / "store").user("ana")


@pytest.fixture
def bring(ana, tmp_path):
    def import_as(name, data, **options):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(as_bytes(data))
        return ana.import_file(file, **options)

    return import_as


def texts(records):
    return [record.content for record in records]


# Dates


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("memory/2025-03-10.md", "- Lives in Leeds"),
        ("journals/2025_03_10.md", "- Lives in Leeds"),
        ("2025/03/10.txt", "Lives in Leeds"),
        ("standup-20250310.csv", "note\nLives in Leeds"),
        ("2020-01-01.md", "---\ndate: 2025-03-10\n---\n- Lives in Leeds"),
        ("2020-01-01.md", "## Monday, March 10, 2025\n- Lives in Leeds"),
        ("2020-01-01.md", "- [2025-03-10] - Lives in Leeds"),
    ],
)
def test_a_note_is_dated_by_its_line_heading_front_matter_or_file_name(ana, bring, name, text):
    assert [added(bring(name, text)) for _ in range(2)] == [1, 0]
    assert [(m.content, m.said_at[:10]) for m in ana.list()] == [("Lives in Leeds", "2025-03-10")]


def test_a_dated_file_does_not_retire_the_present_fact(ana, bring):
    ana.add("Lives in York", tags=["city"], at="2025-09-01")
    bring("memory/2025-03-10.csv", "note,tags\nLives in Leeds,city")
    ana.consolidate(first_tag_wins=True)
    assert texts(ana.list()) == ["Lives in York"]


@pytest.mark.parametrize("name", ["notes.csv", "export-2025-12-01.csv", "2999-01-01.csv"])
def test_an_undated_import_never_retires_a_present_fact(ana, bring, name):
    ana.add("Lives in York", tags=["city"], at="2025-09-01")
    bring(name, "note,tags\nLives in Leeds,city")
    report = ana.consolidate(first_tag_wins=True)
    assert texts(ana.list()) == ["Lives in York", "Lives in Leeds"]
    assert [pair.newer for pair in report.review] == ["Lives in Leeds"]

    ana.add("Lives in Bath", tags=["city"])
    ana.consolidate(first_tag_wins=True)
    assert texts(ana.list()) == ["Lives in Bath"]


def test_the_lines_of_one_undated_file_count_in_their_order(ana, bring):
    bring("notes.csv", "note,tags\nLives in Leeds,city\nLives in York,city")
    ana.consolidate(first_tag_wins=True)
    assert texts(ana.list()) == ["Lives in York"]


def test_what_is_learned_from_undated_messages_retires_no_present_fact(ana, bring):
    ana.add("I live in Leeds", at="2025-09-01")
    bring("chat.json", [{"role": "user", "content": "I moved to Bristol."}])
    ana.learn()
    ana.consolidate()
    assert texts(ana.list()) == ["I live in Leeds", "I moved to Bristol."]


def test_a_file_that_came_in_without_its_date_is_not_doubled(ana, bring):
    assert added(ana.import_file(io.BytesIO(b"- Has a cat\n- Has a dog"))) == 2
    ana.erase(containing="dog")
    assert added(bring("2025-03-10.md", "- Has a cat\n- Has a dog")) == 0


# Notes

MEMORY_FILE = """---
name: real-database
description: Tests use a real database
type: feedback
---

Integration tests must use a real database.

**Why:** Mocks once hid a broken migration.

**How to apply:**
- Start it with `make db`
- Never patch the driver
"""


def test_a_memory_file_of_claude_code_keeps_the_rule_with_its_reason(ana, bring, tmp_path):
    folder = ".claude/projects/-shop/memory"
    bring(f"{folder}/feedback.md", MEMORY_FILE, dry_run=True)
    bring(f"{folder}/user.md", "---\ntype: user\n---\nIs a vet.\n\n- Has a cat", dry_run=True)
    ana.import_file(tmp_path / folder)
    assert texts(ana.list()) == [
        "Integration tests must use a real database. **Why:** Mocks once hid a broken migration. "
        "**How to apply:** Start it with `make db`; Never patch the driver",
        "Is a vet.",
        "Has a cat",
    ]


@pytest.mark.parametrize("name", ["USER.md", "notes.txt"])
def test_entries_between_section_signs_come_alone(ana, bring, name):
    bring(name, "Has a cat\n§\nRuns a bakery.\nIt opens at six.\n§\n![[photo.png]]\n§\n")
    assert texts(ana.list()) == ["Has a cat", "Runs a bakery. It opens at six."]


@pytest.mark.parametrize("bullet", ["", "- "])
def test_a_bare_embed_is_no_note(ana, bring, bullet):
    given = ["![[Shopping]]", "![a map](map.png)", "Has a cat"]
    bring("me.md", "\n\n".join(bullet + line for line in given))
    assert texts(ana.list()) == ["Has a cat"]


@pytest.mark.parametrize("nothing", ["n/a", "N/A", "#N/A"])
def test_a_cell_that_says_it_has_no_value_is_empty(ana, bring, nothing):
    row = ",".join([nothing] * 5)
    bring("a.csv", f"note,confidence,date,expires,tags,project\nTea,{row}\nFigs,#DIV/0!,NaN,none,,")
    held = [(m.content, m.confidence, m.expires_at, m.tags, m.project) for m in ana.list()]
    assert held == [("Tea", None, None, [], None), ("Figs", None, None, [], None)]


# Chats with several people


def telegram_message(number, name, text, **more):
    times = {"date": "2024-03-25T14:03:00", "date_unixtime": "1711371780"}
    return {"id": number, "type": "message", **times, "from": name, "text": text, **more}


@pytest.mark.parametrize("whole_account", [False, True])
def test_telegram_gives_messages_with_speakers_and_times(ana, bring, whole_account):
    messages = [
        {"id": 1, "type": "service", "date": "2024-03-25T14:00:00", "actor": "Bo", "text": ""},
        telegram_message(2, "Bo", ["I am allergic to ", {"type": "bold", "text": "figs"}, "."]),
        telegram_message(3, "Ana", "I keep bees.", forwarded_from="Ilse"),
        telegram_message(4, "Ana", "", photo="photos/1.jpg"),
    ]
    chat = {"name": "Bo", "type": "personal_chat", "id": 7, "messages": messages}
    data = {"about": "Your data", "chats": {"list": [chat]}} if whole_account else chat
    assert [added(bring("result.json", data)) for _ in range(2)] == [2, 0]
    assert [(m.name, m.content, m.timestamp) for m in ana.messages()] == [
        ("Bo", "I am allergic to figs.", "2024-03-25T14:03:00+01:00"),
        ("Ilse", "I keep bees.", "2024-03-25T14:03:00+01:00"),
    ]
    assert ana.list() == []
    ana.learn()
    assert {m.metadata["speaker"] for m in ana.list() if "figs" in m.content} == {"Bo"}


@pytest.mark.parametrize(
    "start",
    [
        "25/03/2024, 14:03 - ",
        "3/25/24, 2:03\u202fPM - ",
        "25.03.24, 14:03 - ",
        "25/03/2024 14.03 - ",
        "[25/03/2024, 14:03:00] ",
        "\u200e[3/25/24, 2:03:00 p.\xa0m.] ",
        "[2024/3/25 下午2:03:00] ",
    ],
)
def test_whatsapp_gives_messages_with_speakers_and_times(ana, bring, start):
    entries = ["Calls are encrypted.", "Bo: Hi\nNote: I moved", "Ana: <Media omitted>", "Ana: Hi"]
    chat = "".join(f"{start}{entry}\n" for entry in entries)
    assert bring("chat.txt", chat).format == "whatsapp"
    assert added(bring("chat.txt", f"{chat}{start}Ana: Hi\n")) == 1
    held = [(m.name, m.content, m.timestamp[:16]) for m in ana.messages()]
    at = "2024-03-25T14:03"
    assert held == [("Bo", "Hi\nNote: I moved", at), ("Ana", "Hi", at), ("Ana", "Hi", at)]
    assert ana.list() == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("01/02/2024, 14:03 - Bo: I keep bees\n", "day/month"),
        ([{"type": "message", "user": "U1", "ts": "1711371780.1", "text": "I keep bees"}], "know"),
        ({"messages": [{"sender_name": "Bo", "content": "I keep bees"}]}, "know"),
        ({"messages": [{"author": {"name": "Bo"}, "content": "I keep bees"}]}, "know"),
    ],
)
def test_a_chat_that_cannot_be_read_is_refused_and_gives_no_notes(ana, bring, data, cause):
    with pytest.raises(TransferError, match=cause):
        bring("chat", data)
    assert ana.list() == []


def test_a_diary_with_times_is_no_chat(ana, bring):
    diary = "25/03/2024 14:03 - Ran 5 km\n26/03/2024 9:00 - Swam\n27/03/2024 9:00 - Idea: bees\n"
    assert bring("diary.txt", diary).memories_added == 3


# Restoring what was erased


def contents_of(memory):
    states = [(state.name, state.value) for state in memory.list_state()]
    return sorted(texts(memory.list())), sorted(texts(memory.messages())), states


@pytest.mark.parametrize("mode", ["notes", "json_cards"])
@pytest.mark.parametrize("selector", [{"everything": True}, {"containing": "quillfern"}])
def test_a_backup_says_how_to_restore_what_was_erased_and_that_works(tmp_path, mode, selector):
    ana = MemoryClient(tmp_path / "store").user("ana", mode=mode)
    ana.add("Has a cat")
    ana.record("Remember that my locker word is quillfern.")
    ana.learn()
    ana.set_state("plan", "quillfern")
    before, backup = contents_of(ana), ana.export().encode()
    for _ in range(2):
        ana.erase(**selector)
        (hint,) = ana.import_file(io.BytesIO(backup)).problems
        assert "--restore-erased" in hint
        assert files_holding(tmp_path, "quillfern") == []

        assert ana.import_file(io.BytesIO(backup), restore_erased=True).problems == []
        assert added(ana.import_file(io.BytesIO(backup), restore_erased=True)) == 0
        ana.learn()
        assert contents_of(ana) == before
        (learned,) = (memory for memory in ana.list() if memory.sources)
        assert learned.sources == [message.id for message in ana.messages()]


def test_what_was_restored_survives_a_merge_with_a_copy_that_has_the_erasure(tmp_path):
    here, there = (MemoryClient(tmp_path / name).user("ana") for name in ("here", "there"))
    here.add("Has a cat")
    here.record("Hello")
    here.set_state("plan", 1)
    before, backup = contents_of(here), here.export().encode()
    there.merge(tmp_path / "here")
    here.erase(everything=True)
    there.merge(tmp_path / "here")
    here.import_file(io.BytesIO(backup), restore_erased=True)
    here.merge(tmp_path / "there")
    there.merge(tmp_path / "here")
    assert contents_of(here) == contents_of(there) == before


def test_the_command_restores_a_backup(cli, tmp_path):
    memory = MemoryClient(cli.store).user()
    memory.add("Has a cat")
    (backup := tmp_path / "backup.json").write_text(memory.export(), encoding="utf-8")
    memory.erase(everything=True)
    assert "--restore-erased" in cli("import", backup).stderr
    cli("import", backup, "--restore-erased")
    assert texts(memory.list()) == ["Has a cat"]
