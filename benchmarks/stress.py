"""Many processes work on a few users at once, and are killed at random moments.

python -m benchmarks.stress [--store files|postgres|pgbouncer|redis] [--writers 8] [--kills 1000]

The seed fixes each process's choices and the order of the kills, but not how they interleave.
It exits with 1 if a check fails, as it should with --no-lock. A database is a throwaway server.
"""

import argparse
import gc
import json
import logging
import multiprocessing
import random
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count
from pathlib import Path

from benchmarks.stand_ins import use_stand_ins
from benchmarks.stress_workers import MIX, WORD, Event, Journal, Worker, check_user
from tests.postgres_server import PostgresServer, find_binaries, has_pgvector
from tests.redis_server import RedisServer, stored_in_redis
from user_memory import (
    JSONMemoryStore,
    MemoryClient,
    PostgresMemoryStore,
    RedisMemoryStore,
    Settings,
    UserMemoryError,
)
from user_memory.storage import files

WRITERS_FOR_EACH_USER = 3
KILLS_FOR_EACH_USER = 30  # then the next users are taken, so that operations stay short
STALL_SECONDS = 120
LEASE_SECONDS = 1  # short, since many a holder is killed


def work_and_kill(client, laptop, writers, kills, seed):
    journal, chance, lives = Journal(), random.Random(seed), count()
    forking = multiprocessing.get_context("fork")
    reader, writer = forking.Pipe(duplex=False)
    users_at_once = -(-writers // WRITERS_FOR_EACH_USER)

    def start(killed):
        first = killed // KILLS_FOR_EACH_USER
        worker = Worker(client, laptop, journal, f"{seed}-{next(lives)}")
        users = range(first, first + users_at_once)
        gc.freeze()  # or each worker would copy the pages that its collector visits
        child = forking.Process(target=worker.run, args=(users, writer), daemon=True)
        child.start()
        return child

    def kill(child):
        if not child.is_alive():
            journal.note(Event("fault", -1, "a worker crashed", f"exit code {child.exitcode}"))
        child.kill()

    children = [start(0) for _ in range(writers)]
    try:
        for killed in range(kills):
            # Paced by the work done, so that a slow machine tests as much as a fast one.
            goal = journal.done.total() + chance.randint(0, 2)
            while journal.done.total() < goal or reader.poll():
                if not reader.poll(STALL_SECONDS):
                    sys.exit(f"No worker has got on for {STALL_SECONDS} s.")
                journal.note(reader.recv())
            time.sleep(chance.uniform(0, 0.002))
            victim = chance.randrange(writers)
            kill(children[victim])
            children[victim] = start(killed)
    finally:
        for child in children:
            kill(child)
        for child in multiprocessing.active_children():
            child.join()
    while reader.poll():
        journal.note(reader.recv())
    return journal


def check_bytes(stored, journal):
    for name, data in stored.items():
        words = {found[0].lower() for found in WORD.finditer(data.decode("latin-1"))}
        for word in words & journal.erased:
            yield Event("fault", -1, "erased text remains", f"{word} in {name}")
        documents = {".json": [data], ".jsonl": data.splitlines()}.get(Path(name).suffix, ())
        try:
            for document in documents:
                json.loads(document)
        except ValueError as error:
            yield Event("fault", -1, "does not parse", f"{name}: {error}")


def stored_bytes(store):
    """Return the bytes of each file, table or key."""
    if isinstance(store, JSONMemoryStore):
        return {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()}
    if isinstance(store, RedisMemoryStore):
        return stored_in_redis(store)
    rows, stored = store.database.rows, {}
    for (table,) in rows("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'"):
        value = (
            "name::bytea || data" if table == "user_memory_cache" else "convert_to(t::text, 'utf8')"
        )
        stored[table] = b"\n".join(row[0] for row in rows(f"SELECT {value} FROM {table} t"))
    return stored


def take_locks_out(store):
    @contextmanager
    def transaction_only(*_names):
        with store.database.connection() as connection, connection.transaction():
            yield connection

    if isinstance(store, JSONMemoryStore):
        files.locked = lambda *_, **__: nullcontext(True)
    elif isinstance(store, RedisMemoryStore):
        store.server.lease = lambda *_: nullcontext(True)
    else:
        store.database.locked = transaction_only


def warm_up(client, laptop):
    """Load the modules and the models once, so that a forked worker is at work at once."""
    worker = Worker(client, laptop, Journal(), 0)
    for name in [*MIX] * 5:
        for event in worker.attempt(name, 0):
            worker.journal.note(event)
    for each in (client, laptop):
        each.store.destroy("user-0")


def stress(client, laptop, writers, kills, seed):
    began = time.monotonic()
    journal = work_and_kill(client, laptop, writers, kills, seed)
    # Before anything else writes, since a write clears up after a killed one.
    faults = list(check_bytes(stored_bytes(client.store), journal))
    for user in list(journal.writes):
        try:
            faults += check_user(client, journal, user)
        except UserMemoryError as error:
            faults.append(Event("fault", user, "does not parse", str(error)))
    for fault in faults:
        journal.note(fault)
    done, checked = journal.done, sum(len(journal.surviving(user)) for user in journal.writes)
    caches = (client.store.cache(user).names() for user in client.users())
    verdicts = sum(any(name.startswith("verdicts.") for name in names) for names in caches)
    print(f"{kills:,} kills and the last {writers}, in {time.monotonic() - began:.0f} s")
    print(f"{done.total():,} operations ended, {journal.started - done.total():,} were cut short")
    print(", ".join(f"{name} {done[name]:,}" for name in MIX))
    print(f"{journal.lapsed:,} were refused since their lease had lapsed")
    print(f"{verdicts:,} of {len(journal.writes):,} users have a cache of the reader's verdicts")
    print(f"Checked {checked:,} acknowledged writes and {len(journal.erased):,} erased texts")
    for fault, cases in journal.faults.items():
        print(f"FAILED, {fault}: {len(cases):,}", *cases[:3], sep="\n  ")
    print("Failed" if journal.faults else "Passed")
    return not journal.faults


def open_store(kind, folder, stack):
    if kind == "files":
        return JSONMemoryStore(folder)
    if kind == "redis":
        url = stack.enter_context(RedisServer(durable=True)).url
        store = RedisMemoryStore(url, lease_seconds=LEASE_SECONDS)
    else:
        server = stack.enter_context(PostgresServer(durable=True))
        url = server.new_database(pgvector=has_pgvector(find_binaries()))
        if kind == "pgbouncer":
            url = stack.enter_context(server.behind_pgbouncer(sessions=4))(url)
        store = PostgresMemoryStore(url)
        store.database.lease_seconds = LEASE_SECONDS
    stack.callback(store.close)
    return store


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--store", choices=("files", "postgres", "pgbouncer", "redis"), default="files"
    )
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--real-models", action="store_true", help="and not cheap stand-ins")
    parser.add_argument("--no-lock", action="store_true", help="to see the checks fail")
    given = parser.parse_args()
    logging.getLogger("user_memory").setLevel(logging.ERROR)
    if not given.real_models:
        use_stand_ins()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = open_store(given.store, folder / "store", stack)
        client = MemoryClient(store, settings=Settings())
        laptop = MemoryClient(folder / "laptop", settings=Settings())
        warm_up(client, laptop)
        if given.no_lock:
            take_locks_out(store)
        sys.exit(0 if stress(client, laptop, given.writers, given.kills, given.seed) else 1)


if __name__ == "__main__":
    main()
