"""PostgreSQL as others run it: behind PgBouncer, read-only, and filled by an earlier release."""

# ruff: noqa: F811

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import REPOSITORY
from tests.test_export import all_about
from tests.test_postgres import FORKING, connect, run_at_once, sql  # noqa: F401
from user_memory import JSONMemoryStore, MemoryClient, StorageError, create_memory_manager

pytestmark = pytest.mark.usefixtures("words_only")

SAMPLES = REPOSITORY / "tests/stores"
READ_ONLY = "?options=-c%20default_transaction_read_only%3Don"


def ann(store):
    return MemoryClient(store).user("ann")


def is_free(store):
    with store.claim("ann", "process", wait=False) as held:
        return held


def test_many_processes_share_two_sessions_and_leave_no_lock(postgres, pgbouncer, connect):
    url = postgres.new_database()

    def work(name):
        memory = ann(connect(pgbouncer(url)))
        for number in range(8):  # past the count at which the driver would prepare a statement
            memory.add(f"{name} {number}")
            memory.record("Hello", id=str(number))
            memory.set_state(name, number)

    run_at_once(*(lambda name=name: work(name) for name in "abcd"))
    memory = ann(connect(pgbouncer(url)))
    assert (len(memory.list()), len(memory.messages()), len(memory.list_state())) == (32, 8, 4)
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    assert sql(url, f"SELECT * FROM pg_locks WHERE locktype = 'advisory' AND {here}") == []
    assert sql(url, "SELECT * FROM user_memory_leases") == []


def test_more_claims_than_sessions_can_be_held_at_once(postgres, pgbouncer, connect):
    store, all_hold = connect(pgbouncer(postgres.new_database())), threading.Barrier(4)

    def work(user):
        with store.claim(user, "process", wait=True):
            all_hold.wait(60)
            MemoryClient(store).user(user).add("Keeps bees")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, "abcd"))
    assert store.users() == list("abcd")


def test_direct_and_pooled_claims_shut_each_other_out(postgres, pgbouncer, connect):
    url = postgres.new_database()
    stores = [connect(url), connect(pgbouncer(url))]
    for holder in stores:
        with holder.claim("ann", "process", wait=True):
            assert [is_free(store) for store in stores] == [False, False]
        assert [is_free(store) for store in stores] == [True, True]


def test_a_pooled_claim_lasts_while_its_holder_lives(postgres, pgbouncer, connect):
    store, claimed = connect(pgbouncer(postgres.new_database())), FORKING.Event()
    store.database.lease_seconds = 1

    def hold():
        with store.claim("ann", "process", wait=True):
            claimed.set()
            threading.Event().wait()

    child = FORKING.Process(target=hold, daemon=True)
    child.start()
    assert claimed.wait(60)
    time.sleep(1.3)
    assert not is_free(store)
    child.kill()
    with store.claim("ann", "process", wait=True) as held:
        assert held


@pytest.mark.parametrize("store", ["postgres", "pgvector"])
def test_a_read_only_connection_searches_and_says_why_it_cannot_write(
    store, postgres, connect, monkeypatch
):
    monkeypatch.delenv("EMBEDDING_MODEL")
    url = postgres.new_database(pgvector=store == "pgvector")
    writer = ann(connect(url))
    writer.add_many(["Has a beagle", "Plays the cello"])
    writer.record("My spaniel is ill")
    writer.set_state("trip", 1)
    reader = ann(connect(url + READ_ONLY))
    assert reader.search("Which dog do I own?")[0].content == "Has a beagle"
    assert reader.search("spaniel", within="history")[0].content == "My spaniel is ill"
    assert reader.get_state("trip").value == 1
    for write in (reader.add, reader.record, lambda text: reader.erase(containing=text)):
        with pytest.raises(StorageError, match=r"read-only transaction.*primary"):
            write("beagle")


def test_a_role_that_may_only_select_can_read(postgres, connect):
    url = postgres.new_database(pgvector=True)
    ann(connect(url)).add("Has a beagle")
    sql(url, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO plain")
    reader = ann(connect(url.replace("admin:", "plain:")))
    assert reader.search("beagle")[0].content == "Has a beagle"
    with pytest.raises(StorageError, match="permission denied"):
        reader.add("More")


def test_an_earlier_releases_database_opens_whole_and_is_upgraded(postgres, connect):
    def everything(store):
        managers = [create_memory_manager(user, store=store) for user in store.users()]
        return [(all_about(m), m.list_changes(), store.states(m.user_id)) for m in managers]

    url = postgres.new_database()
    sql(url, (SAMPLES / "1-postgres/dump.sql").read_text(encoding="utf-8"))
    expected = everything(JSONMemoryStore(SAMPLES / "1"))
    reader = connect(url + READ_ONLY)
    assert len(expected) == 3
    assert everything(reader) == expected
    with pytest.raises(StorageError, match="earlier release"):
        ann(reader).set_state("trip", 1)

    assert everything(connect(url)) == expected
    assert sql(url, "SELECT version FROM user_memory_schema ORDER BY 1") == [(1,), (2,), (3,)]
    memory = MemoryClient(connect(url)).user("notes", project="web")
    added = memory.add("Deploys on Fridays")
    memory.set_state("trip", 1)
    assert reader.read("notes").memories[added.id].project == "web"
    assert [state.value for state in reader.states("notes")] == [1]
