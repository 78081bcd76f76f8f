"""What Redis adds to the contract of a store, on a real server."""

import multiprocessing
import os
import signal
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.postgres_server import PASSWORD
from tests.redis_server import RedisServer, stored_in_redis
from tests.support import Cli, files_in
from tests.test_export import lived_in
from tests.test_import_samples import MODES
from tests.test_migrate import whole
from tests.test_store_contract import blank, note, said
from user_memory import (
    ConfigError,
    JSONMemoryStore,
    MemoryClient,
    RedisMemoryStore,
    Settings,
    StorageError,
    migrate_user,
)

pytestmark = pytest.mark.usefixtures("words_only")

URL = "MEMORY_STORE_REDIS_URL"
FORKING = multiprocessing.get_context("fork")


@pytest.fixture
def url(redis):
    return redis.new_database()


@contextmanager
def configured(redis, settings):
    before = {name: redis.call("CONFIG GET", name)[name] for name in settings}
    redis.call("CONFIG SET", *(part for pair in settings.items() for part in pair))
    try:
        yield
    finally:
        redis.call("CONFIG SET", *(part for pair in before.items() for part in pair))


def contents(store):
    return [memory.content for memory in MemoryClient(store).user("ann").list()]


def test_the_setting_and_an_address_both_reach_it(url, redis, monkeypatch, own_home):
    MemoryClient(url).user("ann").add("Keeps bees")
    monkeypatch.setenv(URL, url)
    assert Cli(None).texts("--user", "ann") == ["Keeps bees"]
    assert files_in(own_home) == {}
    with pytest.raises(ConfigError, match="both set"):
        MemoryClient(settings=Settings(memory_store_redis_url=url, memory_store_postgres_dsn="x"))


@pytest.mark.parametrize("mode", MODES)
def test_migration_goes_both_ways(mode, url, tmp_path):
    folder, back = JSONMemoryStore(tmp_path / "files"), JSONMemoryStore(tmp_path / "back")
    lived_in(mode, folder)
    MemoryClient(folder).user("ana", agent="planner").set_state("trip", [1])
    assert migrate_user("ana", folder, RedisMemoryStore(url))["changed"]
    assert migrate_user("ana", RedisMemoryStore(url), back)["changed"]
    assert whole(folder) == whole(RedisMemoryStore(url)) == whole(back)
    assert back.states("ana") == folder.states("ana") != []
    assert not migrate_user("ana", RedisMemoryStore(url), folder)["changed"]


def test_erased_text_is_in_no_key(url):
    store = RedisMemoryStore(url)
    memory = MemoryClient(store).user("ann", mode="json_cards")
    memory.add("Grows quillfern", key="garden.plants.quillfern")
    memory.record("My quillfern died", session="quillfern", id="quillfern")
    memory.set_state("quillfern", "water it")
    memory.search("quillfern", within="all")
    assert sum(b"quillfern" in data for data in stored_in_redis(store).values()) >= 3
    memory.erase(containing="quillfern")
    assert "quillfern" not in str(stored_in_redis(store))
    memory.add("Grows marrowick"), memory.record("My marrowick died")
    memory.search("marrowick", within="all")
    memory.erase(everything=True)
    assert "marrowick" not in str(stored_in_redis(store))


def test_a_writer_that_was_frozen_past_its_lease_cannot_commit(url):
    ours, theirs = FORKING.Pipe()

    def write_late():
        try:
            with RedisMemoryStore(url, lease_seconds=0.2).transaction(blank()) as ledger:
                ledger.memories["late"] = note("late")
                theirs.send("locked")
                theirs.recv()
            theirs.send("committed")
        except StorageError as error:
            theirs.send(str(error))

    child = FORKING.Process(target=write_late, daemon=True)
    child.start()
    ours.recv()
    os.kill(child.pid, signal.SIGSTOP)
    try:
        with RedisMemoryStore(url).transaction(blank()) as ledger:
            ledger.memories["next"] = note("next")
            os.kill(child.pid, signal.SIGCONT)
            ours.send("go on")
            assert "lost its lock" in ours.recv()
    finally:
        child.kill()
    assert contents(RedisMemoryStore(url)) == ["text of next"]


def test_a_worker_whose_claim_has_lapsed_cannot_write(url, redis):
    store = RedisMemoryStore(url)
    with store.claim("ann", "process", wait=True):
        redis.call("DEL", *redis.call("KEYS", "*claim*"))
        with pytest.raises(StorageError, match="lost its lock"):
            store.append_messages("ann", [said("late")])
    assert store.users() == []


def test_a_claim_is_renewed_while_its_holder_lives_and_lapses_when_it_dies(url):
    store, claimed = RedisMemoryStore(url, lease_seconds=1), FORKING.Event()

    def hold():
        with store.claim("ann", "process", wait=True):
            claimed.set()
            threading.Event().wait()

    child = FORKING.Process(target=hold, daemon=True)
    child.start()
    assert claimed.wait(60)
    time.sleep(1.3)
    with store.claim("ann", "process", wait=False) as held:
        assert not held
    child.kill()
    with store.claim("ann", "process", wait=True) as held:
        assert held


def test_writes_outlive_a_crash_and_a_server_that_is_down_is_named(redis):
    with RedisServer(durable=True) as server:
        store = RedisMemoryStore(server.url)
        memory = MemoryClient(store).user("ann")
        memory.add("Before")
        assert store.warnings() == []
        server.stop()
        for call in (memory.list, lambda: memory.add("Meanwhile"), store.warnings):
            with pytest.raises(StorageError, match=f"127.0.0.1:{server.port}/0 failed") as raised:
                call()
            assert PASSWORD not in "".join(traceback.format_exception(raised.value))
        server.start()
        memory.add("After")
        assert contents(RedisMemoryStore(server.url)) == ["Before", "After"]


def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr("user_memory.storage.redis.WAIT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:
        store = RedisMemoryStore(f"redis://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(StorageError, match="Timeout"):
            pool.submit(store.users).result(60)


def test_a_full_server_refuses_a_write_whole_and_can_be_searched(url, redis):
    store = RedisMemoryStore(url)
    memory = MemoryClient(store).user("ann")
    memory.add("Keeps bees")
    before = stored_in_redis(store)
    with configured(redis, {"maxmemory": "1"}):
        for write in (memory.add, memory.record, lambda text: memory.set_state("x", text)):
            with pytest.raises(StorageError, match="maxmemory"):
                write("More")
        store.cache("ann").put("words", b"x")
        assert memory.search("bees")[0].content == "Keeps bees"
    assert stored_in_redis(store) == before


def test_a_full_server_can_be_erased_from(url, redis):
    store = RedisMemoryStore(url)
    memory = MemoryClient(store).user("ann")
    for word in ("quillfern", "marrowick"):
        memory.add(f"Grows {word}"), memory.record(f"My {word} died"), memory.set_state(word, word)
    memory.search("grows", within="all")
    with configured(redis, {"maxmemory": "1"}):
        memory.erase(containing="quillfern")
        assert "quillfern" not in str(stored_in_redis(store))
        assert contents(store) == ["Grows marrowick"]
        memory.erase(everything=True)
    assert "marrowick" not in str(stored_in_redis(store))


@pytest.mark.parametrize(
    "risky",
    [
        {"appendonly": "no"},
        {"appendfsync": "everysec"},
        {"no-appendfsync-on-rewrite": "yes"},
        {"maxmemory-policy": "allkeys-lru"},
    ],
)
def test_each_setting_that_could_lose_a_write_is_named(url, redis, risky):
    with configured(redis, {"appendfsync": "always"} | risky):
        (warning,) = RedisMemoryStore(url).warnings()
    assert "`{} {}`".format(*risky, *risky.values()) in warning


def test_settings_that_are_hidden_are_a_warning_too(url, redis):
    redis.call("ACL SETUSER", "limited", "on", f">{PASSWORD}", "~*", "+@all", "-config")
    store = RedisMemoryStore(url.replace("//:", "//limited:"))
    assert "does not show its settings" in store.warnings()[0]


@pytest.mark.parametrize(
    "address",
    [
        "redis://ann:quill/fern@127.0.0.1",
        "redis://ann:12/quillfern@127.0.0.1",
        "redis://ann:12#quillfern@127.0.0.1",
        "redis://ann:quillfern",
        "redis://:quillfern@127.0.0.1/memory",
        "redis://:quillfern@127.0.0.1/0?colour=red",
        "quillfern@127.0.0.1:6379",
    ],
)
def test_an_address_that_is_not_valid_is_refused_without_being_shown(address):
    with pytest.raises(ConfigError, match="percent-encoded") as raised:
        RedisMemoryStore(address)
    printed = "".join(traceback.format_exception(raised.value))
    assert "quill" not in printed and "fern" not in printed
