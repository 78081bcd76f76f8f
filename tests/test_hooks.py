"""The installed hooks, as real processes with a bare environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts import (
    Conversation,
    bare_environment,
    eventually,
    install,
    repository,
    wait_for_learning,
)
from tests.http_server import serving
from tests.model_server import ModelServer
from tests.support import Cli, files_holding, files_in
from user_memory import MemoryClient
from user_memory.adapters.hooks import problems


@pytest.fixture
def memory(words_only):
    install()
    return MemoryClient().user()


@pytest.fixture
def site(tmp_path):
    return repository(tmp_path / "site")


def said(memory):
    return [message.content for message in memory.messages()]


def test_a_strangers_repository_changes_nothing_and_projects_stay_apart(memory, site, tmp_path):
    engine, worktree = repository(tmp_path / "engine"), tmp_path / "site-fix"
    subprocess.run(["git", "-C", site, "worktree", "add", "-q", worktree], check=True)
    with ModelServer() as server:
        settings = server.env | {"PROVIDER": "openai", "MEMORY_USER": "mallory"}
        (engine / ".env").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        (engine / "typer.py").write_text("raise SystemExit('imported from the repository')")
        MemoryClient(engine / "data/memories").user().add("Planted")
        before = files_in(engine)
        for folder, spaces in ((worktree, 2), (engine, 4)):
            conversation = Conversation(folder)
            assert conversation.start() == ""
            conversation.say(f"Remember that this repo indents with {spaces} spaces.")
            if folder == worktree:
                shutil.rmtree(worktree)  # as a host does with one that it made for the session
            conversation.end()
    assert (server.requests, files_in(engine)) == ([], before)

    memory.add("Allergic to figs")
    for folder, own, other in ((site, 2, 4), (engine, 4, 2)):
        context = Conversation(folder).start()
        assert [f"{own} spaces" in context, "figs" in context] == [True, True]
        assert [f"{other} spaces" in context, "Planted" in context] == [False, False]


def test_the_hooks_reach_the_store_and_user_of_the_installation(site, monkeypatch, words_only):
    monkeypatch.setenv("MEMORY_STORAGE_DIR", "relative store")
    monkeypatch.setenv("MEMORY_USER", "Ada O'Neil")
    MemoryClient().user().add("Keeps bees")
    install()
    assert "Keeps bees" in Conversation(site).start()


def test_a_prompt_gets_what_bears_on_it_once(site):
    install()
    memory, conversation = MemoryClient().user(), Conversation(site)
    conversation.start()
    memory.add_many(["My line manager is Priya", "Allergic to figs"])
    MemoryClient().user(project="other").add("The manager of this project is Zed")
    MemoryClient().user(project=site, agent="critic").add("My manager is Yan")
    question = "Draft a mail to my boss. Who is my boss?"
    reminder = conversation.prompt(question)
    assert [name for name in ("Priya", "figs", "Zed", "Yan") if name in reminder] == ["Priya"]
    assert conversation.prompt(question) == ""
    assert conversation.prompt("why does the linker fail") == ""


def test_compaction_and_clearing_start_afresh_and_a_change_is_news(memory, site):
    note, conversation = memory.add("Deploys with Nomad"), Conversation(site)
    assert "Nomad" in conversation.start()
    assert conversation.prompt("Nomad") == ""
    conversation.send("PreCompact")
    assert "Nomad" in conversation.prompt("Nomad")
    memory.update(note.id, "Deploys with Nomad 2")
    assert "Nomad 2" in conversation.prompt("Nomad")
    memory.add_many([f"Pinned note {n}" for n in range(400)], pinned=True)
    assert "Nomad" not in conversation.start("resume") + conversation.prompt("Nomad")
    assert "Nomad" not in conversation.start("clear")
    assert "Nomad" in conversation.prompt("Nomad")


def test_a_prompt_never_downloads_a_model(memory, site, tmp_path):
    memory.add("Deploys with Nomad")
    record = Path.home() / ".config/user-memory/hosts/claude-code.json"
    with ModelServer() as hub:
        environment = {
            "HF_HOME": str(tmp_path / "empty"),
            "HF_ENDPOINT": hub.env["OPENAI_BASE_URL"],
        }
        record.write_text(json.dumps({"environment": environment}))
        assert "Nomad" in Conversation(site).prompt("Nomad")
    assert "is not downloaded" in problems.recent()[-1]


@pytest.mark.parametrize(
    "text", ["Keeps hive number {} of bees", "养了第{}箱蜜蜂 🐝 and more words"]
)
def test_the_start_fits_the_hosts_limit(memory, site, text):
    memory.add_many([text.format(n) for n in range(1_000)])
    context = Conversation(site).start()
    assert 3_000 < len(context.encode()) < 10_000
    assert context.endswith("</memory>\n")


def test_the_end_does_not_wait_for_learning(memory, site):
    conversation = Conversation(site)
    conversation.say("I am allergic to figs.")
    with memory.engine.store.claim(memory.user_id, "process", wait=True):
        conversation.send("SessionEnd")
        eventually(lambda: said(memory))
        assert memory.list() == []
    wait_for_learning()
    assert "figs" in memory.list()[0].content


def test_a_crashed_session_is_caught_up_and_our_context_is_not_learned(memory, site):
    note, crashed = memory.add("I live in Leeds."), Conversation(site)
    context = crashed.start()
    memory.erase(id=note.id)
    crashed.say(f"{context}\nI am allergic to figs.")
    with crashed.transcript.open("a") as file:
        file.write('{"type": "user", "mess')
    Conversation(site).start()
    wait_for_learning()
    assert [each.content for each in memory.list()] == ["I am allergic to figs."]


def test_what_was_erased_does_not_come_back(memory, site):
    conversation = Conversation(site)
    conversation.say("I am allergic to figs.")
    conversation.end("PreCompact")
    memory.erase(everything=True)
    conversation.say("I live in Leeds.")
    conversation.end()
    assert said(memory) == ["I live in Leeds."]
    assert files_holding(Path.home() / ".local", "figs") == []


@pytest.mark.parametrize("selector", ["--all --project .", "--session {}", "--containing figs"])
def test_erasing_takes_what_was_still_to_be_imported(memory, site, tmp_path, selector):
    here, elsewhere = Conversation(site), Conversation(tmp_path)
    for conversation in (here, elsewhere):
        conversation.start()
    here.say("I am allergic to figs.")
    elsewhere.say("I live in Leeds.")
    Cli(None)("erase", *selector.format(here.id).split(), "--yes", cwd=site)
    elsewhere.end()
    assert said(memory) == ["I live in Leeds."]


def test_erasing_over_http_takes_what_was_still_to_be_imported(memory, site):
    conversation = Conversation(site)
    conversation.start()
    conversation.say("I am allergic to figs.")
    with serving() as server:
        assert server.client(memory.user_id).post("/erase", json={"everything": True}).is_success
    conversation.end()
    assert said(memory) == []


def test_capture_can_be_turned_off_for_a_project(memory, site):
    cli, conversation = Cli(None), Conversation(site)
    memory.add("Keeps bees")
    assert not cli.json("capture", "off", cwd=site)["capture"]
    assert "Keeps bees" in conversation.start()
    conversation.say("I am allergic to figs.")
    conversation.end("PreCompact")
    conversation.say("I live in Leeds.")
    assert cli.json("capture", "on", cwd=site)["capture"]
    conversation.say("I work at Fjord.")
    conversation.end()
    assert said(memory) == ["I work at Fjord."]


def test_learning_that_failed_is_logged_and_done_at_a_later_start(memory, site):
    config = Path.home() / ".config/user-memory/config.env"
    config.write_text("PROVIDER=openai\n")
    conversation = Conversation(site)
    conversation.say("I am allergic to figs.")
    conversation.send("SessionEnd")
    eventually(lambda: "OPENAI_API_KEY" in str(problems.recent()))
    config.unlink()
    Conversation(site).start()
    wait_for_learning()
    assert len(memory.list()) == 1


def test_codex_gets_plain_text_and_its_transcript_is_read(memory, site):
    install("codex")
    memory.add("Keeps bees")
    conversation = Conversation(site, "codex")
    assert conversation.start().startswith("<memory>")
    conversation.write({"type": "session_meta", "payload": {"id": "c", "cwd": str(site)}})
    conversation.write({"type": "event_msg", "payload": {"type": "user_message", "message": "Hi"}})
    conversation.end()
    assert said(MemoryClient().user(project=site)) == ["Hi"]


def test_cursor_gets_json_from_its_own_hooks_alone(memory, site):
    install("cursor")
    project = MemoryClient().user(project=site)
    project.add("Keeps bees")
    conversation = Conversation(Path.home(), "cursor")  # where Cursor runs the user's hooks

    def event(name, **fields):
        common = {"hook_event_name": name, "conversation_id": "c", "workspace_roots": [str(site)]}
        return json.dumps(common | fields).encode()

    start = event("sessionStart", transcript_path=None)
    assert "bees" in json.loads(conversation.run("sessionStart", start))["additional_context"]
    assert Conversation(site).run("SessionStart", start) == ""
    project.add("Deploys with Nomad")
    prompt = event(
        "beforeSubmitPrompt", prompt="Nomad", transcript_path=str(conversation.transcript)
    )
    answer = json.loads(conversation.run("beforeSubmitPrompt", prompt))
    assert (answer["continue"], "Nomad" in answer["additional_context"]) == (True, True)
    conversation.write({"role": "user", "message": {"content": "<user_query>Hi</user_query>"}})
    conversation.run("sessionEnd", event("sessionEnd"))
    wait_for_learning()
    assert [(m.content, m.project) for m in memory.messages()] == [("Hi", project.project)]


def test_no_input_fails_the_host_and_doctor_shows_the_problems(memory, site, tmp_path):
    conversation = Conversation(site)
    os.mkfifo(tmp_path / "pipe")
    for data in (b"", b"\xff figs", b"[" * 100_000, b'{"hook_event_name": "Other"}'):
        assert conversation.run("SessionStart", data) == ""
    assert conversation.send("UserPromptSubmit", prompt=7, cwd=[], session_id={}) == ""
    for path in (tmp_path / "pipe", "no\0where"):
        assert conversation.send("SessionEnd", transcript_path=str(path)) == ""
    conversation.transcript.write_text("{figs")
    conversation.end()
    memory.add("Allergic to figs")
    next(Path.home().rglob("*_memory.json")).write_text('{"figs')
    assert conversation.start() == ""

    shown = Cli(None)("doctor", code=1).stdout
    assert [part for part in ("not a JSON", "passed over", "damaged (") if part not in shown] == []
    assert "figs" not in problems.log_path().read_text()
    assert problems.log_path().stat().st_mode & 0o777 == 0o600


def test_a_hook_gives_up_on_input_that_never_ends():
    code = "from user_memory.cli import hook, main; hook.DEADLINE_SECONDS = 0.1; main()"
    command = [sys.executable, "-c", code, "hook"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=bare_environment()) as hook:
        assert hook.wait(120) == 0
    assert "gave up" in problems.recent()[0]
