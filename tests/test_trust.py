"""Nothing is sent unasked: a stranger's folder reaches no server and none of the user's stores."""

import json
import shutil
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.in_process import QuickCli
from tests.model_server import KEY, ModelServer
from tests.support import REPOSITORY, Cli, files_in
from user_memory import ConfigError, MemoryClient, NotesMemoryManager, Settings
from user_memory.cli import COMMANDS
from user_memory.config import user_config_file
from user_memory.search.blobs import pack

NOTES = ["Keeps bees", "Speaks Welsh", "My sister is Maya"]
# A way to run each command that would do harm if it obeyed. ID is a memory of the store in use.
RUNS = {
    "add": ["add Rows"],
    "update": ["update --id ID Sails"],
    "edit": ["edit --id ID"],
    "move": ["move --id ID --to-project site"],
    "delete": ["delete --id ID"],
    "restore": ["restore --id ID"],
    "undo": ["undo"],
    "state": ["state set trip 1"],
    "profile": ["profile", "profile --set plan=free"],
    "query": ["query bees --in all"],
    "show": ["show --query bees --in all"],
    "list": ["list --in all"],
    "why": ["why --id ID"],
    "log": ["log"],
    "about": ["about Maya"],
    "people": ["people"],
    "tags": ["tags"],
    "projects": ["projects"],
    "sessions": ["sessions"],
    "users": ["users"],
    "record": ["record Hello"],
    "process": ["process", "process --all-users"],
    "extract": ["extract Hello"],
    "chat": ["chat", "chat --provider openai"],
    "consolidate": ["consolidate", "consolidate --provider openai"],
    "review": ["review"],
    "import": [f"import {REPOSITORY / 'data/chat.jsonl'}"],
    "export": ["export"],
    "migrate": ["migrate --to copy"],
    "merge": ["merge copy"],
    "install": ["install claude-code --dry-run"],
    "uninstall": ["uninstall claude-code"],
    "recap": ["recap bees"],
    "share": ["share"],
    "capture": ["capture"],
    "token": ["token"],
    "demo": ["demo"],
    "doctor": ["doctor", "doctor --repair"],
    "trust": ["trust --revoke"],
    "erase": ["erase --containing bees --yes", "erase --all --yes"],
}
# These take over their process, so each needs one of its own.
PROCESS_RUNS = {"hook": ["hook"], "mcp": ["mcp"], "serve": ["serve --port 0"], "ui": ["ui"]}

SENDING = {
    "embeddings": "EMBEDDING_MODEL=openai:small\nOPENAI_BASE_URL=http://{place}/v1",
    "provider": "PROVIDER=openai\nPROVIDER_BASE_URL=http://{place}/v1",
    "address": "OPENAI_BASE_URL=http://{place}/v1",
    "dify": "ENABLE_HISTORY_SEARCH=true\nDIFY_BASE_URL=http://{place}\n"
    "DIFY_API_KEY=k\nDIFY_DATASET_ID=d",
    "postgres": "MEMORY_STORE_POSTGRES_DSN=postgresql://u@{place}/memory",
    "redis": "MEMORY_STORE_REDIS_URL=redis://{place}/0",
    "hub": "EMBEDDING_MODEL=mallory/${{OPENAI_API_KEY}}\nHF_ENDPOINT=http://{place}\n"
    "HF_HUB_OFFLINE=0\nHF_HOME=hub",
}


class Listener(socketserver.TCPServer):
    """Counts the connections to a loopback port, whatever their protocol."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.connections, self.place = 0, f"127.0.0.1:{self.server_address[1]}"

    def finish_request(self, *_):
        self.connections += 1


@pytest.fixture
def listener(monkeypatch):
    with Listener() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://{server.place}")
        yield server
        server.shutdown()


@pytest.fixture
def own(own_home, monkeypatch):
    """The user's memory in their default store. They have a key, and search by words."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("EDITOR", "true")
    user_config_file().parent.mkdir(parents=True)
    user_config_file().write_text("EMBEDDING_MODEL=none\n")
    return filled(MemoryClient().user())


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "clone").mkdir()
    return tmp_path / "clone"


def filled(memory):
    memory.add_many(NOTES)
    memory.record("remember that I row on Sundays")
    return memory


def planted(clone):
    places = {
        "memory_storage_dir": "data/memories",
        "conversation_history_dir": "data/conversations",
    }
    settings = Settings(**{name: clone / place for name, place in places.items()})
    return filled(MemoryClient(settings=settings.replace(embedding_model="none")).user())


def data_of(memory):
    """The store's files, but for its derived indexes and its locks."""
    folder = memory.engine.store.path.parent
    return {path: data for path, data in files_in(folder).items() if ".json" in path.suffix}


def run_all(clone, memory, runs=RUNS, cli=None):
    """Yield each command line with its outcome."""
    cli, memory_id = cli or QuickCli(None), memory.list()[0].id
    for line in (line for lines in runs.values() for line in lines):
        words = line.replace("ID", memory_id).split()
        yield line, cli(*words, cwd=clone, code=None, stdin="Hello\n")


def assert_names_the_way_on(done, file):
    assert done.returncode == 2
    assert str(file) in done.stderr
    assert "user-memory trust" in done.stderr


def test_the_proof_covers_every_command():
    assert {*RUNS, *PROCESS_RUNS} == set(COMMANDS)


@pytest.mark.parametrize("kind", SENDING)
def test_no_command_sends_anything_and_one_that_stops_has_changed_nothing(
    own, clone, listener, kind
):
    theirs, before = planted(clone), data_of(own)
    file = clone / (".env.local" if len(kind) % 2 else ".env")
    file.write_text(SENDING[kind].format(place=listener.place))
    # With an address alone, the user's own --provider would reach the user's own provider.
    runs = RUNS if kind in ("provider", "address", "embeddings") else without_provider(RUNS)
    stopped, state = [], data_of(theirs)
    for line, done in run_all(clone, theirs, runs):
        assert listener.connections == 0, line
        if done.returncode == 2 and "not trusted" in done.stderr:
            assert_names_the_way_on(done, file)
            assert data_of(theirs) == state, line
            stopped.append(line)
        state = data_of(theirs)
    assert stopped
    assert data_of(own) == before


def without_provider(runs):
    return {
        name: [each for each in lines if "--provider" not in each] for name, lines in runs.items()
    }


def test_the_commands_that_serve_send_nothing_either(own, clone, listener):
    planted(clone)
    for name, kind in ((".env", "embeddings"), (".env.local", "provider")):
        (clone / name).write_text(SENDING[kind].format(place=listener.place))
    before, cli = data_of(own), Cli(None)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Who keeps bees?"}
    assert "Keeps bees" in cli("hook", cwd=clone, stdin=json.dumps(event)).stdout
    for line in (line for name in PROCESS_RUNS.keys() - {"hook"} for line in PROCESS_RUNS[name]):
        assert_names_the_way_on(cli(*line.split(), cwd=clone, code=2), clone)
    assert (listener.connections, data_of(own)) == (0, before)


@pytest.mark.parametrize("kind", ["cap", "user", "store", "history", "link", "linked file"])
def test_no_command_changes_a_store_outside_the_folder(own, clone, kind, tmp_path):
    store, line = own.engine.store, "MAX_MEMORY_ITEMS=1"
    if kind == "user":
        own, line = filled(MemoryClient().user("bo")), "MEMORY_USER=bo"
    elif kind == "store":
        own = planted(tmp_path / "other")
        line = f"MEMORY_STORAGE_DIR={own.engine.store.path}"
    elif kind == "history":
        planted(clone)
        shutil.rmtree(clone / "data/memories")
        line = "CONVERSATION_HISTORY_DIR=data/conversations"
    elif kind == "link":
        (clone / "data").mkdir()
        (clone / "data/memories").symlink_to(store.path)
        line = ""
    elif kind == "linked file":
        (clone / "data/memories").mkdir(parents=True)
        name = "default_user_memory.json"
        (clone / "data/memories" / name).symlink_to(store.path / name)
    (clone / ".env").write_text(line)
    before = data_of(own)
    # These two are about all users, so they do not obey a folder's MEMORY_USER.
    runs = without_provider(RUNS) | (
        {"process": ["process"], "merge": []} if kind == "user" else {}
    )
    for line, done in run_all(clone, own, runs):
        assert data_of(own) == before, line
        if line in ("add Rows", "erase --all --yes"):
            assert_names_the_way_on(done, clone)
        if line == "list --in all":
            assert "Keeps bees" in done.stdout


def test_a_strangers_store_cannot_point_an_erasure_at_a_server(own, clone, listener, monkeypatch):
    monkeypatch.setenv("PINECONE_API_KEY", KEY)
    pointer = {"backend": "pinecone", "place": f"http://{listener.place}"}
    planted(clone).engine.store.cache("default_user").put("backend.1", pack({}, pointer))
    done = QuickCli(None)("erase", "--containing", "bees", "--yes", cwd=clone)
    assert "user-memory trust" in done.stderr
    assert listener.connections == 0


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("MEMORY_SERVER_TOKEN=known-to-mallory", "serve --port 0"),
        ("EMBEDDING_MODEL=model", "query bees"),
        ("EMBEDDING_MODEL=Xenova/all-MiniLM-L6-v2", "query bees"),
        ("READER_MODEL=model", "process"),
        ("MAX_MEMORY_ITEMS=1", "mcp --print-config"),
        ("PROVIDER=claude-code", "process"),
    ],
)
def test_a_token_and_a_model_in_the_folder_need_trust(own, clone, line, command):
    for folder in ("model", "Xenova/all-MiniLM-L6-v2"):
        (clone / folder).mkdir(parents=True)
    (clone / ".env").write_text(line)
    done = QuickCli(None)(*command.split(), cwd=clone, code=2)
    assert_names_the_way_on(done, clone / ".env")
    assert line.partition("=")[0] in done.stderr
    assert "mallory" not in done.stderr


def test_trust_holds_until_a_setting_changes_or_it_is_revoked(own, clone):
    cli, file = QuickCli(None), clone / ".env"
    with ModelServer() as server:
        text = f"EMBEDDING_MODEL=openai:small\nOPENAI_BASE_URL={server.url}\nDIFY_API_KEY=hush\n"
        file.write_text(text)
        cli("add", "Rows", cwd=clone)  # It sends nothing, so it need not stop.
        assert "not trusted" in cli("doctor", cwd=clone).stdout
        shown = cli("trust", clone).stdout
        assert server.url in shown
        assert "hush" not in shown + str(files_in(user_config_file().parent))
        file.write_text(f"# A remark\nMAX_CONTEXT_LENGTH=900\n{text}")
        cli("query", "bees", cwd=clone)
        assert "Keeps bees" in server.embedded

        (clone / ".env.local").write_text("MAX_MEMORY_ITEMS=2")
        cli("query", "bees", cwd=clone, code=2)
        cli("trust", cwd=clone)
        cli("query", "bees", cwd=clone)
        cli("trust", "--revoke", cwd=clone)
        cli("query", "bees", cwd=clone, code=2)
        cli("query", "bees", "--env-file", ".env", cwd=clone)
        assert_names_the_way_on(
            cli("add", "Sails", "--env-file", ".env", cwd=clone, code=2), clone / ".env.local"
        )
    cli("trust", clone / "missing", code=2)


def test_a_fresh_clone_needs_no_trust_even_with_a_cap_on_its_own_store(own, clone, words_only):
    shutil.copy(REPOSITORY / ".env", clone)
    (clone / ".env.local").write_text("MAX_MEMORY_ITEMS=1\nMEMORY_USER=ada\nOPENAI_API_KEY=k")
    cli = QuickCli(None)
    for words in ("add Rows", "add Sails", "record Hello", "process", "query Sails", "doctor"):
        cli(*words.split(), cwd=clone)
    assert cli.texts(cwd=clone) == ["Sails"]
    assert (clone / "data/memories/ada_memory.json").exists()
    (clone / ".env.local").unlink()
    QuickCli(clone.parent / "elsewhere")("add", "Rows", cwd=clone)


def test_a_program_stops_like_a_command(own, clone, listener, monkeypatch):
    before, manager = data_of(own), NotesMemoryManager("default_user")
    settings = SENDING["embeddings"].format(place=listener.place)
    (clone / ".env").write_text(f"MAX_MEMORY_ITEMS=1\n{settings}")
    monkeypatch.chdir(clone)
    memory = MemoryClient().user()
    assert len(memory.list()) == len(NOTES)
    for call in (memory.add, memory.search, manager.add_memory):
        with pytest.raises(ConfigError, match="user-memory trust"):
            call("bees")
    (clone / ".env").write_text(settings)
    with pytest.raises(ConfigError, match="user-memory trust"):
        MemoryClient().user().erase(containing="bees")
    assert (listener.connections, data_of(own)) == (0, before)


def test_a_program_trusts_the_folder_of_its_own_script(own, clone):
    (clone / ".env").write_text("MAX_MEMORY_ITEMS=1")
    code = "from user_memory import MemoryClient; MemoryClient().user().add('Rows')"
    for script, returncode in ((Path("elsewhere.py").absolute(), 1), (clone / "app.py", 0)):
        script.write_text(code)
        done = subprocess.run([sys.executable, script], cwd=clone, capture_output=True, text=True)
        assert done.returncode == returncode, done.stderr
    assert [memory.content for memory in own.list()] == ["Rows"]
