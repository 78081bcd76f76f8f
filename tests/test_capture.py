"""What the hooks and `import` keep out of the history, and that it stays out."""

import json
from pathlib import Path

import pytest

from tests.hosts import Conversation, eventually, install, repository
from tests.support import Cli, files_holding
from user_memory import MemoryClient
from user_memory.adapters.hooks import read_event
from user_memory.config import user_config_file

OWED = ("read_without_reader", "reread")  # marks of learning that is still to be done


@pytest.fixture
def memory(words_only):
    install()
    return MemoryClient().user()


@pytest.fixture
def site(tmp_path):
    return repository(tmp_path / "site")


def said(memory):
    return [message.content for message in memory.messages()]


def stored_files():
    return [path.read_bytes() for path in (Path.home() / ".local").rglob("default_user_*.json*")]


def on_disk(word):
    return files_holding(Path.home() / ".local", word)


@pytest.mark.parametrize("door", ["hook", "import"])
def test_what_is_private_is_not_recorded_and_neither_is_its_echo(memory, site, door):
    conversation = Conversation(site)
    for prompt, reply in (
        ("Don't remember this, but I have asthma", "I am sorry about your asthma."),
        ("Mail <private>Quillon</private> the report", "I have written to Mr Q., of Tarnwick."),
        ("I am pregnant.", "Congratulations on being pregnant!"),
        ("Please don't save that.", "I will not save that you are pregnant."),
        ("Use the key sk-abcd1234efgh5678ijkl", "Sent to quillon."),
    ):
        conversation.say(prompt)
        conversation.reply(reply)
    if door == "hook":
        conversation.end()
    memory.import_file(conversation.transcript)
    assert said(memory) == [
        "Mail  the report",
        "Use the key [secret removed]",
        "Sent to [private].",
    ]
    assert list(filter(on_disk, ("asthma", "Quillon", "Tarnwick", "pregnant", "abcd1234"))) == []


def test_a_wish_holds_across_two_readings_of_the_transcript(memory, site):
    conversation = Conversation(site)
    conversation.say("Off the record, the lease ends in May")
    conversation.end("PreCompact")
    conversation.reply("So the lease ends in May.")
    conversation.say("Remember that I bank with Dunmore.")
    conversation.end("PreCompact")
    assert "Dunmore" in memory.context()
    conversation.say("Don't save that.")
    conversation.end()
    eventually(lambda: not any(b"Dunmore" in data for data in stored_files()))
    assert (said(memory), memory.list()) == ([], [])


@pytest.mark.parametrize("selector", [{"everything": True}, {"containing": "figs"}])
def test_a_fork_brings_back_nothing_and_stores_nothing_twice(memory, site, selector):
    conversation = Conversation(site)
    conversation.say("Order figs")
    conversation.say("Order tea")
    conversation.end("PreCompact")
    conversation.say("Order more figs")
    memory.erase(**selector)
    fork = conversation.fork()
    fork.say("Order rice")
    fork.end()
    kept = [] if "everything" in selector else ["Order tea"]
    assert (said(memory), on_disk("figs")) == ([*kept, "Order rice"], [])


def test_what_was_erased_while_pending_does_not_come_by_import(memory, site):
    conversation = Conversation(site)
    conversation.start()
    conversation.say("Order figs")
    memory.erase(session=conversation.id)
    memory.import_file([conversation.transcript, conversation.fork().transcript])
    assert said(memory) == []


def test_a_subagents_event_does_not_hide_its_parents_transcript(memory, site):
    install("codex")
    parent, subagent = Conversation(site, "codex"), Conversation(site, "codex")
    parent.start()
    for conversation, source in ((parent, "cli"), (subagent, {"subagent": "review"})):
        meta = {"id": conversation.id, "cwd": str(site), "source": source}
        conversation.write({"type": "session_meta", "payload": meta})
        prompt = {"type": "user_message", "message": "Order figs"}
        conversation.write({"type": "event_msg", "payload": prompt})
    subagent.send("UserPromptSubmit", session_id=parent.id, agent_id="a1", prompt="go")
    assert memory.erase(containing="figs").messages == 1
    parent.end()
    assert on_disk("figs") == []


def test_capture_off_covers_what_is_inside_the_folder_and_outlasts_the_switch(memory, tmp_path):
    cli, payroll = Cli(None), tmp_path / "payroll"
    nested = repository(payroll / "vendor/tool")
    cli("capture", "off", cwd=payroll)
    assert "folder above" in cli("capture", "on", cwd=nested).stderr
    ended, running, unhooked = map(Conversation, (payroll / "vendor", nested, nested))
    visitor = Conversation(tmp_path)
    for conversation in (running, visitor):
        conversation.start()
    visitor.folder = nested
    for conversation in (ended, running, unhooked, visitor):
        conversation.say("Raise Bo's salary")
    ended.end()
    running.say("Raise Cy's salary")
    memory.import_file(unhooked.transcript)

    cli("capture", "on", cwd=payroll)
    fork = running.fork()
    fork.say("Order tea")
    fork.end()
    memory.import_file([ended.transcript, running.transcript])
    assert (said(memory), on_disk("salary")) == (["Order tea"], [])


def test_one_run_can_be_kept_out_and_then_resumed(memory, site):
    memory.add("Keeps bees")
    conversation = Conversation(site, MEMORY_CAPTURE="off")
    assert "Keeps bees" in conversation.start()
    conversation.say("Order figs")
    conversation.end("PreCompact")
    conversation.say("Order more figs")
    conversation.environment = {}
    conversation.start("resume")
    conversation.say("Order tea")
    conversation.end()
    memory.import_file(conversation.transcript)
    assert said(memory) == ["Order tea"]


def test_the_switch_also_counts_in_the_users_settings_file(memory, site):
    user_config_file().write_text("MEMORY_CAPTURE=off\n")
    conversation = Conversation(site)
    conversation.start()
    conversation.say("Order figs")
    conversation.end()
    memory.import_file(conversation.transcript)
    assert said(memory) == []


def test_installing_does_not_save_the_switch_for_one_run(own_home, words_only, monkeypatch):
    monkeypatch.setenv("MEMORY_CAPTURE", "off")
    install()
    assert files_holding(own_home, "MEMORY_CAPTURE") == []


def test_cursors_root_on_windows_is_a_path_with_a_drive():
    fields = {"hook_event_name": "sessionStart", "workspace_roots": ["/c:/Users/ada/site"]}
    assert read_event(json.dumps(fields).encode()).folder == "c:/Users/ada/site"


def test_a_start_takes_up_what_was_read_without_the_reader(site, tmp_path):
    install()
    memory, cli = MemoryClient().user(), Cli(None)
    memory.record("My sister Ilse is a vet in Bergen.")
    cli("process", env={"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"})
    assert memory.engine.read().progress["read_without_reader"]
    Conversation(site).start()
    eventually(lambda: not any(map(memory.engine.read().progress.get, OWED)))
    assert "Ilse" in str([*memory.list(), *memory.suggestions()])
