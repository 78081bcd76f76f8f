"""Write the sample stores of the current format, before a release that raises it.

    python -m tests.stores.make_samples

The samples of a released format never change: they are what its users have.
"""

import json
import shutil
import subprocess
from pathlib import Path

from tests.postgres_server import PostgresServer, find_binaries
from tests.redis_server import RedisServer
from user_memory import (
    Ending,
    JSONMemoryStore,
    MemoryClient,
    PostgresMemoryStore,
    RedisMemoryStore,
    Settings,
    migrate_user,
)
from user_memory.storage.codec import FORMAT_VERSION

SAMPLES = Path(__file__).parent
MODES = {"notes": "notes", "cards": "json_cards", "advanced": "advanced_json_cards"}


def write_files(folder):
    client = MemoryClient(folder, settings=Settings(embedding_model="none"))
    for user_id, mode in MODES.items():
        user = client.user(user_id, mode=mode)
        home = user.add("Lives in Leeds", at="2024-01-01")
        user.update(home.id, "Lives in Bristol", at="2024-06-01")
        client.user(user_id, project="web", agent="coder").add("Deploys on Fridays")
        user.set_state("plan", {"step": 2})
        retired = [user.add(text).id for text in ("Likes jazz", "Is tired", "Is a wizard")]
        with user.engine.edit("sample", "one version with each ending of learning") as edit:
            endings = (Ending.SUGGESTED, Ending.REJECTED, Ending.UNLEARNED)
            for memory_id, ending in zip(retired, endings, strict=True):
                edit.retire(memory_id, ending, "for the sample")
    notes = client.user("notes")
    notes.record("I moved to Bristol", session="s", at="2024-06-01")
    notes.record("Congratulations!", role="assistant", session="s", at="2024-06-01")
    learner = client.user("learner")
    learner.record("Remember that I keep bees. Remember that I grow marrowick.")
    learner.learn()
    learner.erase(id=next(each.id for each in learner.list() if "marrowick" in each.content))
    client.user("erased").add("Grows quillfern")
    client.user("erased").erase(everything=True)
    for derived in folder.rglob(".*"):
        shutil.rmtree(derived, ignore_errors=True)


def copy_into(store, folder):
    source = JSONMemoryStore(folder)
    for user_id in source.users():
        migrate_user(user_id, source, store)
    store.close()
    shutil.rmtree(folder / ".locks", ignore_errors=True)


def dump_postgres(folder):
    with PostgresServer() as server:
        url = server.new_database()
        copy_into(PostgresMemoryStore(url), folder)
        command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    noise = ("--", "SET ", "\\", "SELECT pg_catalog.set_config")
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(noise))


def dump_redis(folder):
    """Return the commands that fill an empty database with the sample."""
    commands = []
    with RedisServer() as server:
        copy_into(RedisMemoryStore(server.url), folder)
        for key in sorted(server.call("KEYS", "*")):
            kind = server.call("TYPE", key)
            if kind == b"hash":
                commands += [[b"HSET", key, *pair] for pair in server.call("HGETALL", key).items()]
            elif kind == b"set":
                commands.append([b"SADD", key, *sorted(server.call("SMEMBERS", key))])
            elif kind == b"zset":
                members = server.call("ZRANGE", key, 0, -1)
                commands += [[b"ZADD", key, b"0", member] for member in members]
            else:
                commands.append([b"SET", key, server.call("GET", key)])
    return "".join(json.dumps([part.decode() for part in each]) + "\n" for each in commands)


def write_databases(version):
    for name, dump in (("postgres/dump.sql", dump_postgres), ("redis/dump.jsonl", dump_redis)):
        path = SAMPLES / f"{version}-{name}"
        path.parent.mkdir(exist_ok=True)
        path.write_text(dump(SAMPLES / str(version)), encoding="utf-8")


if __name__ == "__main__":
    shutil.rmtree(SAMPLES / str(FORMAT_VERSION), ignore_errors=True)
    write_files(SAMPLES / str(FORMAT_VERSION))
    write_databases(FORMAT_VERSION)
