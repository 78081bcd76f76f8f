"""The samples of every format open whole in each kind of store, and are upgraded by a write."""

# ruff: noqa: F811

import json
import shutil

import pytest

from tests.support import REPOSITORY
from tests.test_postgres import connect, sql  # noqa: F401
from user_memory import JSONMemoryStore, MemoryClient, RedisMemoryStore, StorageError
from user_memory.core.records import digest
from user_memory.storage.codec import FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("words_only")

SAMPLES = REPOSITORY / "tests/stores"
VERSIONS = range(1, FORMAT_VERSION + 1)


def everything(store):
    def about(user):
        ledger = store.read(user)
        records = (ledger.memories, ledger.archive, ledger.changes, ledger.erasures)
        states = sorted(store.states(user), key=lambda state: state.key)
        return records, list(store.messages(user)), states

    return {user: about(user) for user in store.users()}


def check_sample(store, version):
    assert everything(store) == everything(JSONMemoryStore(SAMPLES / str(version))) != {}
    notes = MemoryClient(store).user("notes")
    notes.add("Keeps a heron")
    assert [len(notes.search(word)) for word in ("Bristol", "heron")] == [1, 1]


@pytest.mark.parametrize("version", VERSIONS)
def test_files(tmp_path, version):
    shutil.copytree(SAMPLES / str(version), tmp_path, dirs_exist_ok=True)
    check_sample(JSONMemoryStore(tmp_path), version)
    MemoryClient(tmp_path).user("notes").record("Hello")
    header = (tmp_path / "notes_history.jsonl").read_bytes().splitlines()[0]
    for data in (header, (tmp_path / "notes_memory.json").read_bytes()):
        assert json.loads(data)["format_version"] == FORMAT_VERSION


@pytest.mark.parametrize("version", VERSIONS)
def test_postgres(postgres, connect, version):
    url = postgres.new_database()
    sql(url, (SAMPLES / f"{version}-postgres/dump.sql").read_text(encoding="utf-8"))
    check_sample(connect(url), version)
    assert sql(url, "SELECT max(version) FROM user_memory_schema") == [(FORMAT_VERSION,)]


def test_a_role_that_cannot_upgrade_the_database_does_not_write_the_new_format(postgres, connect):
    url = postgres.new_database().replace("plain:", "admin:")
    sql(url, (SAMPLES / "2-postgres/dump.sql").read_text(encoding="utf-8"))
    for objects in ("TABLES", "SEQUENCES"):
        sql(url, f"GRANT ALL ON ALL {objects} IN SCHEMA public TO plain")
    sql(url, "REVOKE INSERT ON user_memory_schema FROM plain")
    notes = MemoryClient(connect(url.replace("admin:", "plain:"))).user("notes")
    with pytest.raises(StorageError, match="earlier release"):
        notes.add("Keeps a heron")
    connect(url).users()
    assert notes.add("Keeps a heron") in notes.list()


@pytest.mark.parametrize("version", VERSIONS[1:])  # Format 1 had no Redis store.
def test_redis(redis, version):
    url = redis.new_database()
    for line in (SAMPLES / f"{version}-redis/dump.jsonl").read_bytes().splitlines():
        redis.call(*json.loads(line))
    check_sample(RedisMemoryStore(url), version)
    head = redis.call("HGET", f"user-memory:{digest('notes')}:ledger", "head")
    assert json.loads(head)["format_version"] == FORMAT_VERSION


def test_format_3_keeps_what_it_added(tmp_path):
    shutil.copytree(SAMPLES / "3", tmp_path, dirs_exist_ok=True)
    client = MemoryClient(tmp_path)
    endings = {entry.ending for entry in client.store.read("notes").archive}
    assert endings >= {"suggested", "rejected", "unlearned"}
    (learned,) = client.store.read("learner").memories.values()
    assert learned.learned_by == "offline"
    (message,) = client.store.messages("learner")
    assert message.struck and "marrowick" not in message.content
    assert client.user("erased", mode="json_cards").list() == []
