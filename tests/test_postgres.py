"""What PostgreSQL adds to the contract of a store, on a real server."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.model_server import Gate, ModelServer, echoes, shown
from tests.postgres_server import PASSWORD
from tests.support import Cli, engine_of, files_holding, files_in, texts
from user_memory import (
    BackgroundMemoryProcessor,
    ConversationHistory,
    JSONMemoryStore,
    MemoryClient,
    PostgresMemoryStore,
    create_memory_manager,
    erase,
)
from user_memory.cli import COMMANDS
from user_memory.core.errors import ConfigError, StorageError
from user_memory.search.backends.external import FaissBackend

DSN = "MEMORY_STORE_POSTGRES_DSN"
FORKING = multiprocessing.get_context("fork")
on_both = pytest.mark.parametrize("store", ["postgres", "pgvector"], indirect=True)


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def connect():
    """Opens stores, each like another process's, and closes them afterwards."""
    opened = []

    def open_one(url, **options):
        opened.append(PostgresMemoryStore(url, **options))
        return opened[-1]

    yield open_one
    for store in opened:
        store.close()


@pytest.fixture
def cli(url, monkeypatch, words_only):
    monkeypatch.setenv(DSN, url)
    return Cli(None)


def sql(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def tables_holding(store, word):
    rows = store.database.rows
    tables = rows("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'")
    dumps = {table: str(rows(f"SELECT t::text FROM {table} t")).lower() for (table,) in tables}
    return {t for t, dump in dumps.items() if word in dump or word.encode().hex() in dump}


def count_vectors(store):
    return store.database.rows("SELECT count(*) FROM user_memory_vectors")[0][0]


def run_at_once(*jobs):
    """Each in a process of its own."""
    barrier = FORKING.Barrier(len(jobs))
    children = [FORKING.Process(target=lambda job=job: (barrier.wait(), job())) for job in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * len(jobs)


def test_every_command_uses_the_database(cli, url, connect, own_home, tmp_path):
    used = set()

    def run(command, *arguments, **options):
        used.add(command)
        return cli(command, *arguments, **options).stdout.strip()

    manager = create_memory_manager("default_user", store=connect(url))
    note = run("add", "I live in Leeds")
    run("update", "--id", note, "I live in York")
    run("delete", "--id", note)
    assert texts(manager) == []
    run("restore", "--id", note)
    run("import", "-", "--format", "text", stdin="I live in York\n")
    assert texts(manager) == ["I live in York"]
    manager.add_memory("I live in York")
    run("consolidate")
    assert len(texts(manager)) == 1
    run("undo")
    assert len(texts(manager)) == 2
    run("record", "I am allergic to peanuts.", "--session", "june")
    assert "peanuts" in run("process")
    run("extract", "User: I work as a nurse.")
    with ModelServer() as model:
        run("chat", stdin="Hello\n", env=model.env)
    assert "nurse" in json.dumps(model.requests[0])
    assert "peanuts" in run("query", "peanuts", "--in", "history")
    for command in ("show", "list", "log", "export"):
        assert "nurse" in run(command)
    assert "june" in run("sessions")
    assert "default_user" in run("users")
    assert json.loads(run("review", "--json")) == manager.list_reviews()
    assert json.loads(run("doctor", "--json"))["store"] == manager.store.location
    assert DSN in (entry := run("mcp", "--print-config")) and PASSWORD not in entry
    run("migrate", "--to", tmp_path / "copy")
    assert files_holding(tmp_path / "copy", "nurse")
    run("state", "set", "trip", "[1]")
    assert [state.value for state in manager.store.states("default_user")] == [[1]]
    run("add", "My brother Olek keeps bees", "--tags", "family")
    assert "bees" in run("about", "my brother")
    assert "Olek" in run("people")
    assert "family" in run("tags")
    run("edit", "--id", note, env={"EDITOR": "sed -i s/York/Hull/", "VISUAL": ""})
    assert "I live in Hull" in texts(manager)
    create_memory_manager("default_user", store_path=tmp_path / "copy").add_memory("Plays go")
    run("merge", tmp_path / "copy")
    assert "Plays go" in texts(manager)
    start = {"hook_event_name": "SessionStart", "session_id": "s1", "cwd": "."}
    assert "Plays go" in run("hook", stdin=json.dumps(start), env={"XDG_STATE_HOME": str(tmp_path)})
    assert "added directly" in run("why", "--id", note)
    run("move", "--id", note, "--to-project", "site")
    assert "site" in run("projects")
    (tmp_path / "profile.json").write_text('{"properties": {"plan": {}}}')
    run("profile", "--set", "plan=free", env={"PROFILE_SCHEMA": str(tmp_path / "profile.json")})
    assert "plan: free" in texts(manager)
    run("demo")
    run("erase", "--all", "--yes")
    assert tables_holding(manager.store, "nurse") == set()
    # The server has its own tests on a database, and the others keep nothing in the store.
    assert set(COMMANDS) - used <= {
        *("serve", "ui", "token"),
        *("install", "uninstall", "capture", "trust", "recap", "share"),
    }
    assert files_in(own_home) == {}


def test_the_setting_reaches_the_library_and_a_store_path_overrides_it(cli, url, connect, tmp_path):
    create_memory_manager("ann").add_memory("Kept in the database")
    ConversationHistory("ann").add_message("user", "Said to the database")
    Cli(tmp_path / "files").add("Kept in a file", "--user", "ann")
    store = connect(url)
    assert texts(create_memory_manager("ann", store=store)) == ["Kept in the database"]
    assert [message.content for message in store.messages("ann")] == ["Said to the database"]
    assert texts(create_memory_manager("ann", store_path=tmp_path / "files")) == ["Kept in a file"]


def test_other_stores_do_not_load_the_driver():
    program = """if True:
        import sys
        from user_memory import create_memory_manager
        from user_memory import erase
        manager = create_memory_manager("ann", store_path="store")
        manager.add_memory("Likes tea")
        assert manager.find("tea") and erase(manager, containing="tea")["memories"]
        assert "psycopg" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_processes_that_start_at_once_create_one_schema(pgvector, connect):
    def adding(text):
        return lambda: create_memory_manager("ann", store=connect(pgvector)).add_memory(text)

    run_at_once(*map(adding, "abcd"))
    assert sorted(texts(create_memory_manager("ann", store=connect(pgvector)))) == list("abcd")
    assert sql(pgvector, "SELECT version FROM user_memory_schema") == [(1,), (2,), (3,)]
    assert sql(pgvector, "SELECT count(*) FROM user_memory_vectors") == [(0,)]


def test_a_store_that_is_open_can_be_used_after_a_fork(url, connect):
    manager = create_memory_manager("ann", store=connect(url))
    asking = "SELECT pg_backend_pid()"
    parents = manager.store.database.rows(asking)

    def child():
        assert manager.store.database.rows(asking) != parents
        manager.add_memory(f"From {os.getpid()}")
        manager.store.close()

    run_at_once(child, child)
    assert len(texts(manager)) == 2


def test_a_newer_schema_is_refused_and_left_alone(cli, url, connect):
    create_memory_manager("ann", store=connect(url)).add_memory("Likes tea")
    sql(url, "INSERT INTO user_memory_schema VALUES (99)")
    before = sql(url, "SELECT t::text FROM user_memory_records t")
    error = cli("erase", "--all", "--yes", "--user", "ann", code=1).stderr
    assert "version 99" in error and "Upgrade" in error
    assert sql(url, "SELECT t::text FROM user_memory_records t") == before


@pytest.mark.parametrize("mode", ["notes", "json_cards"])
def test_a_write_leaves_the_other_rows_alone(url, connect, mode):
    manager = create_memory_manager("ann", mode, store=connect(url))
    history = ConversationHistory("ann", store=manager.store)
    ids = [manager.add_memory(manager.content_from_text(f"Fact {n}", None)) for n in range(10)]
    history.add_turn("chat", "Hello", "Good morning")

    def row_versions():
        query = """SELECT record->>'id', xmin::text FROM user_memory_records
            WHERE kind <> 'changes' AND record->>'id' IS NOT NULL
            UNION ALL SELECT record->>'id', xmin::text FROM user_memory_messages"""
        return set(sql(url, query))

    for write, touched in (
        (lambda: manager.add_memory(manager.content_from_text("One more", None)), set()),
        (lambda: manager.update_memory(ids[3], manager.content_from_text("New", None)), {ids[3]}),
        (lambda: manager.delete_memory(ids[0]), {ids[0]}),
        (manager.undo, set()),  # which puts a row back before all the others
        (lambda: history.add_message("user", "Goodbye"), set()),
    ):
        before = row_versions()
        write()
        assert {record_id for record_id, _ in before - row_versions()} == touched
    assert list(connect(url).read("ann").memories)[:10] == ids


def test_the_audit_trail_says_who_did_what_and_holds_no_text(url, connect, words_only):
    manager = create_memory_manager("ann", store=connect(url))
    note = manager.add_memory("Grows quillfern")
    manager.update_memory(note, "Sells quillfern")
    manager.delete_memory(note)
    ConversationHistory("ann", store=manager.store).add_message("user", "My quillfern died")
    assert "user_memory_audit" not in tables_holding(manager.store, "quillfern")
    erase(manager, containing="quillfern")
    query = (
        "SELECT user_id, role, action FROM user_memory_audit WHERE kind <> 'archive' ORDER BY at"
    )
    actions = ("added", "changed", "removed", "erased")
    assert sql(url, query) == [("ann", "plain", action) for action in actions]


@on_both
def test_erase_leaves_the_word_in_no_table(store):
    manager = create_memory_manager("ann", "json_cards", store=store)
    history = ConversationHistory("ann", store=store)
    card = manager.add_memory(manager.content_from_text("Grows it", "garden.plants.quillfern"))
    manager.update_memory(card, manager.content_from_text("Sells quillfern", None))
    manager.add_memory(manager.content_from_text("Likes tea", "food.drinks.tea"))
    for _ in range(25):  # enough for a summary and a stored word index
        history.add_turn("chat", "I am allergic to quillfern.", " ".join(map(str, range(220))))
    BackgroundMemoryProcessor("ann", store=store).process_recent_conversations()
    history.build_indexes(vectors=False)
    held = {f"user_memory_{table}" for table in ("users", "records", "messages", "cache")}
    assert tables_holding(store, "quillfern") == held
    erase(manager, containing="Quillfern")
    assert tables_holding(store, "quillfern") == set()
    assert texts(manager) == ["Likes tea"]


@on_both
def test_erasing_a_user_leaves_only_a_mark_and_the_other_users_rows(store):
    for user in ("annabel", "robert"):
        create_memory_manager(user, store=store).add_memory(f"Likes tea from {user[:3]}ville")
        ConversationHistory(user, store=store).add_message("user", f"Hello, {user[:3]}ville")
        assert create_memory_manager(user, store=store).find("hot drinks")
    others = tables_holding(store, "robert")
    erase(create_memory_manager("annabel", store=store), everything=True)
    assert tables_holding(store, "annville") == set()
    assert tables_holding(store, "annabel") == {"user_memory_users", "user_memory_messages"}
    assert tables_holding(store, "robert") == others
    assert not store.database.has_vectors or count_vectors(store) == 1


def test_erase_reaches_pgvector_when_a_program_uses_another_backend(pgvector, connect, tmp_path):
    manager = create_memory_manager("ann", store=(store := connect(pgvector)))
    for text in ("Grows quillfern", "Likes tea"):
        manager.add_memory(text)
    manager.find("plants")
    assert count_vectors(store) == 2
    assert not any(name.startswith("vectors.") for name in store.cache("ann").names())
    with_faiss = MemoryClient(store, vectors=FaissBackend(tmp_path / "faiss"))
    with_faiss.user("ann").erase(containing="quillfern")
    assert count_vectors(store) == 1


def test_erase_reaches_pgvector_that_was_added_while_a_process_ran(pgvector, connect):
    running = create_memory_manager("ann", store=connect(pgvector))
    sql(pgvector, "DROP TABLE user_memory_vectors")
    running.add_memory("Grows quillfern")
    assert running.find("quillfern")
    create_memory_manager("ann", store=(later := connect(pgvector))).find("plants")
    assert count_vectors(later) == 1
    erase(running, containing="quillfern")
    assert count_vectors(later) == 0


@on_both
def test_the_top_ten_are_those_on_files(store, tmp_path):
    hobbies = ("climbing", "baking", "jazz piano", "chess", "sailing", "gardening", "Spanish")
    facts = [f"{start} {hobby}" for start in ("I enjoy", "My son teaches") for hobby in hobbies]

    def answers(store):
        for user, own in (("bob", ["I play music outdoors"]), ("ann", facts)):
            manager = create_memory_manager(user, store=store)
            history = ConversationHistory(user, store=store)
            for day, fact in enumerate(own, 1):
                manager.add_memory(fact, at=f"2026-01-{day:02}")
                history.add_message("user", fact, at=f"2026-01-{day:02}")
            found = [
                hit
                for query in ("music", "outdoor sports", "What does my child do?")
                for searched in (manager, history)
                for hit in searched.find(query, limit=10, threshold=0)
            ]
        return [record.content for record, _ in found], [score for _, score in found]

    (found, scores), on_files = answers(store), answers(JSONMemoryStore(tmp_path / "files"))
    assert len(found) == 60 and "piano" in found[0]
    assert (found, pytest.approx(scores, abs=1e-3)) == on_files


def drop_connections(url):
    others = "datname = current_database() AND pid <> pg_backend_pid() AND usename = current_user"
    assert sql(url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")


def test_it_recovers_from_a_dropped_connection_and_from_a_restart(postgres, url, connect):
    manager = create_memory_manager("ann", store=connect(url, pool_size=3))
    manager.add_memory("Before")
    drop_connections(url)
    manager.add_memory("After a drop")
    postgres.stop()
    postgres.start()
    manager.add_memory("After a restart")
    assert texts(manager) == ["Before", "After a drop", "After a restart"]


def test_a_write_that_loses_its_connection_fails_whole(url, connect):
    manager = create_memory_manager("ann", store=connect(url))
    with pytest.raises(StorageError, match="try again"), engine_of(manager).edit("add", "") as edit:
        edit.add(manager.draft("Cut off"))
        drop_connections(url)
    manager.add_memory("Sent again")
    assert texts(manager) == ["Sent again"]


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_failure_to_connect_names_the_cause_and_never_the_password(cli, url, closed_port):
    failing = {
        "refused": f"host=127.0.0.1 port={closed_port} user=plain password={PASSWORD}",
        "does not exist": f"{url}_missing",
        "role": url.replace("plain:", f"{PASSWORD}:"),  # the server quotes the role
        "sslmode": f"{url}?sslmode=sometimes",
    }
    for cause, address in failing.items():
        with pytest.raises(StorageError, match=cause) as raised:
            PostgresMemoryStore(address).users()
        assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    for address, code in ((failing["refused"], 1), (f"{url}?{PASSWORD}", 2)):
        done = cli("doctor", env={DSN: address}, code=code)
        assert PASSWORD not in done.stdout + done.stderr
        assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:quill@fern@127.0.0.1/db",
        "postgresql://ann:quill/fern@127.0.0.1/db",
        "postgresql://ann:12/quillfern@127.0.0.1/db",
        "postgresql://ann:quill%fern@127.0.0.1/db",
        "postgresql://ann:quill%FFfern@127.0.0.1/db",
        "postgresql://ann:quillfern",
        "mysql://ann:quillfern@127.0.0.1/db",
        "host=127.0.0.1 password=quill fern",
    ],
)
def test_an_address_that_is_not_valid_is_refused_without_being_shown(address):
    with pytest.raises(ConfigError, match="percent-encoded") as raised:
        PostgresMemoryStore(address)
    printed = "".join(traceback.format_exception(raised.value))
    assert "quill" not in printed and "fern" not in printed


def test_one_connection_with_no_overflow_serves_many_threads(pgvector, connect):
    store = connect(pgvector, pool_size=1, max_overflow=0)

    def converse(user):
        ConversationHistory(user, store=store).add_turn("chat", "I live in Leeds.", "Noted.")
        BackgroundMemoryProcessor(user, store=store).process_recent_conversations()
        manager = create_memory_manager(user, store=store)
        found = len(manager.find("Leeds"))
        erase(manager, everything=True)
        return found, store.database.rows("SELECT pg_backend_pid()")[0]

    with ThreadPoolExecutor(4) as threads:
        results = set(threads.map(converse, "abcd"))
    assert [found for found, _connection in results] == [1]


def pending_users(store, number):
    said = {f"user-{n}": f"I own {n} bicycles." for n in range(number)}
    for user, text in said.items():
        ConversationHistory(user, store=store).add_turn("chat", text, "Noted.")
    return {user: [text] for user, text in said.items()}


def learned(store):
    return {user: texts(create_memory_manager(user, store=store)) for user in store.users()}


def start_worker(cli, model):
    command = cli.command("process", "--all-users", "--json")
    return subprocess.Popen(command, env=os.environ | model.env, stdout=subprocess.PIPE, text=True)


def test_workers_share_the_users(cli, url, connect):
    expected, both_at_work = pending_users(store := connect(url), 6), threading.Barrier(2)

    def once_both_ask(request):
        both_at_work.wait(60)
        return echoes(request)

    with ModelServer(echoes) as model:
        model.script(once_both_ask, once_both_ask)
        workers = [start_worker(cli, model) for _ in range(2)]
        shares = [worker.communicate(timeout=120)[0].splitlines() for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0]
    assert all(shares) and sum(map(len, shares)) == 6
    assert len(model.requests) == 2 * 6  # nobody was paid for twice
    assert learned(store) == expected


def test_a_killed_workers_user_is_taken_up_by_another(cli, url, connect):
    expected, stuck = pending_users(store := connect(url), 2), Gate(echoes)
    with ModelServer(echoes) as model:
        model.script(stuck, moved_on := Gate(echoes))
        with start_worker(cli, model) as doomed:
            assert stuck.reached.wait(60)
            survivor = start_worker(cli, model)
            assert moved_on.reached.wait(60)
            doomed.kill()
        moved_on.open()
        survivor.communicate(timeout=120)
        stuck.open()
    assert shown(model.requests[0]) != shown(model.requests[1])
    assert survivor.returncode == 0
    assert learned(store) == expected


def test_consolidating_workers_do_each_user_once(cli, url, connect):
    store = connect(url)
    for user in "abcdef":
        for _ in range(2):
            create_memory_manager(user, store=store).add_memory("Likes tea")
    with ThreadPoolExecutor(2) as threads:
        shares = threads.map(lambda _: cli.lines("consolidate", "--all-users"), range(2))
    assert sorted(report["user_id"] for share in shares for report in share) == list("abcdef")
    assert learned(store) == {user: ["Likes tea"] for user in "abcdef"}
