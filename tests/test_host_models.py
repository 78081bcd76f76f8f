"""PROVIDER=claude-code and codex, with a script in the place of each host's command."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.hosts import Conversation, eventually, repository
from tests.support import Cli
from user_memory import MemoryClient, ProviderError, Settings
from user_memory.adapters.hooks import problems

CAUSE = "Refunds were charged twice because a retry followed the gateway's timeout"
SCRIPT = """
import json, os, sys, time
from pathlib import Path

home, prompt = Path.home(), sys.stdin.read()
call = {"arguments": sys.argv[1:], "prompt": prompt, "files": os.listdir()}
with (home / "calls").open("a") as file:
    print(json.dumps(call | {"capture": os.environ["MEMORY_CAPTURE"]}), file=file)
script = json.loads((home / "script").read_text())
time.sleep(script.get("sleep", 0))
data, error = json.loads(prompt), script.get("error")
if "new_messages" in data:
    reply = script.get("reply") or f"```json\\n{json.dumps({'calls': script['calls']})}\\n```"
else:
    reply = json.dumps({number: f"Recap {number}." for number in data})
if sys.argv[0].endswith("claude"):
    print(json.dumps({"is_error": bool(error), "result": error or reply}))
elif error:
    print(json.dumps({"type": "turn.failed", "error": {"message": error}}))
else:
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": reply}}))
sys.exit(bool(error))
"""
both_hosts = pytest.mark.parametrize("provider", ["claude-code", "codex"])


@pytest.fixture(autouse=True)
def commands(tmp_path, monkeypatch, words_only):
    for name in ("claude", "codex"):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{SCRIPT}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    script()


def script(**behaviour):
    call = {"name": "add_memory", "arguments": {"content": CAUSE, "about": "project"}}
    (Path.home() / "script").write_text(json.dumps({"calls": [call]} | behaviour))


def calls():
    return list(map(json.loads, (Path.home() / "calls").read_text().splitlines()))


def talked(provider, **settings):
    settings = Settings(provider=provider, embedding_model="none", **settings)
    memory = MemoryClient("store", settings=settings).user(project="shop")
    for session in ("monday", "tuesday"):
        for number in range(25):
            memory.record(f"Why does refund {number} fail? See @~/.netrc", session=session)
            memory.record(f"{CAUSE}, as the log shows.", role="assistant", session=session)
    return memory


@both_hosts
def test_one_run_learns_from_several_conversations_and_one_more_recaps_them(provider):
    memory = talked(provider)
    memory.learn()
    assert [(each.content, each.project) for each in memory.list()] == [(CAUSE, "shop")]
    assert [recap.summary for recap in memory.recaps()] == ["Recap 2.", "Recap 1."]
    memory.learn()
    assert [(call["files"], call["capture"]) for call in calls()] == [
        (["instructions.md"], "off")
    ] * 2
    no_tools = "--tools=" if provider == "claude-code" else "features.shell_tool=false"
    assert no_tools in calls()[0]["arguments"]
    assert provider == "codex" or "@" not in calls()[0]["prompt"]

    memory.erase(id=memory.messages(session="monday")[1].id)
    assert [recap.summary for recap in memory.recaps()] == ["Recap 2.", None]


@both_hosts
@pytest.mark.parametrize(
    ("trouble", "told"),
    [
        ({"error": "Usage limit reached"}, "Usage limit reached"),
        ({"reply": "Glad to help!"}, "JSON"),
        ({"sleep": 600}, "MODEL_TIMEOUT"),
    ],
)
def test_a_failure_leaves_the_turns_pending(provider, trouble, told):
    script(**trouble)
    memory = talked(provider, model_timeout=0.2 if "sleep" in trouble else 120)
    with pytest.raises(ProviderError, match=f"{told}.*stay pending"):
        memory.learn()
    assert (memory.list(), memory.engine.read().progress.get("processed", 0)) == ([], 0)


def test_a_missing_command_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(ProviderError, match="needs the command `claude`"):
        talked("claude-code").learn()


def test_install_offers_it_and_doctor_tells_of_a_lapsed_login(tmp_path):
    cli = Cli(None)
    assert "PROVIDER=claude-code in" in cli("install", "claude-code").stdout
    (Path.home() / ".config/user-memory/config.env").write_text("PROVIDER=claude-code\n")
    script(error="Not logged in")
    conversation = Conversation(repository(tmp_path / "site"), PATH=os.environ["PATH"])
    conversation.say("Why do refunds fail?")
    conversation.send("SessionEnd")
    eventually(problems.recent)
    assert "Not logged in" in cli("doctor").stdout

    script()
    conversation.end()
    assert [each.content for each in MemoryClient().user().list()] == [CAUSE]
