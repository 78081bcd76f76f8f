"""The store in PostgreSQL, which several machines can share. Each record is a row."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from user_memory.config import load_settings
from user_memory.core.errors import ConfigError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Json, Message, digest
from user_memory.storage.base import OPEN_USERS, Cache, MemoryStore, ReadOnlyError
from user_memory.storage.codec import dumps
from user_memory.storage.databases import LoadedLedger, RowKey, from_rows, head_of, row_changes
from user_memory.storage.state import State, StateChange, state_from_json, state_to_json

if TYPE_CHECKING:
    from user_memory.storage.postgres_connection import Connection, Database

_PAGE = 500
_AUDIT = "INSERT INTO user_memory_audit (user_id, kind, key, action) VALUES (%s, %s, %s, %s)"


def _json(value: Any) -> str:
    return dumps(value).decode()


def _jsonb(values: Json) -> str:
    return _json(values).replace("\\u0000", "\\ufffd")


def _searchable(record: Any) -> str | None:
    """Return the JSON for a record's indexed `metadata` column, or None if it needs none."""
    record = getattr(record, "memory", record)
    if not hasattr(record, "session_id"):
        return None
    own = {"id": record.id, "session_id": record.session_id}
    return _jsonb(getattr(record, "metadata", {}) | own)


class PostgresMemoryStore(MemoryStore):
    """Keeps every user's data in a PostgreSQL database. It connects at first use.

    The arguments default to the `MEMORY_STORE_POSTGRES_` settings.
    """

    def __init__(
        self,
        db_url: str | None = None,
        *,
        pool_size: int | None = None,
        max_overflow: int | None = None,
    ) -> None:
        if not db_url or not pool_size or max_overflow is None:
            settings = load_settings()
            db_url = db_url or settings.memory_store_postgres_dsn
            pool_size = pool_size or settings.memory_store_postgres_pool_size
            if max_overflow is None:
                max_overflow = settings.memory_store_postgres_max_overflow
        if not db_url:
            raise ConfigError("Give db_url, or set MEMORY_STORE_POSTGRES_DSN.")
        # The driver is imported only now, so that this class imports without the extra.
        from user_memory.storage.postgres_connection import Database

        self.database = Database(db_url, pool_size, max_overflow)
        self._seen: Callable[[str], list[LoadedLedger]] = lru_cache(OPEN_USERS)(lambda _: [])

    @property
    def location(self) -> str:
        return self.database.name

    def close(self) -> None:
        """Close this process's connections. The next call opens new ones."""
        self.database.close()

    def users(self) -> list[str]:
        query = "SELECT user_id FROM user_memory_users"
        if self.database.has_table("states"):
            query += " UNION SELECT user_id FROM user_memory_states"
        return sorted(row[0] for row in self.database.rows(query))

    def users_matching(self, metadata: Json) -> list[str]:
        if not metadata:
            return self.users()
        rows = self.database.rows(
            """SELECT user_id FROM user_memory_records WHERE metadata @> %s::jsonb
            UNION SELECT user_id FROM user_memory_messages WHERE metadata @> %s::jsonb""",
            *[_jsonb(metadata)] * 2,
        )
        return sorted(row[0] for row in rows)

    def read(self, user_id: str) -> Ledger | None:
        loaded = self._load(user_id)
        return loaded.ledger if loaded else None

    def _load(self, user_id: str) -> LoadedLedger | None:
        seen = self._seen(user_id)
        known = next(iter(seen), None)
        # A single statement reads the head and the rows from one snapshot.
        found = self.database.rows(
            """SELECT revision, CASE WHEN revision <> %s THEN json_build_array(state, (
                SELECT json_agg(json_build_array(kind, position, record) ORDER BY position)
                FROM user_memory_records r WHERE r.user_id = u.user_id))::text END
            FROM user_memory_users u WHERE user_id = %s AND state IS NOT NULL""",
            known.revision if known else 0,
            user_id,
        )
        if not found or found[0][1] is None:
            return known if found else None
        head, records = json.loads(found[0][1])
        loaded = from_rows(user_id, found[0][0], head, records or ())
        seen[:] = [loaded]
        return loaded

    @contextmanager
    def transaction(self, blank: Ledger) -> Iterator[Ledger]:
        with self.database.locked("ledger", blank.user_id) as connection:
            loaded = self._load(blank.user_id) or LoadedLedger(0, blank, {})
            yield (ledger := loaded.ledger.copy())
            if ledger == loaded.ledger:
                return
            saved = self._save(connection, loaded, ledger)
        self._seen(blank.user_id)[:] = [saved]

    def _save(self, connection: "Connection", loaded: LoadedLedger, ledger: Ledger) -> LoadedLedger:
        user_id = ledger.user_id
        positions, written, removed = row_changes(loaded, ledger)

        def row(key: RowKey) -> tuple[str, str, str]:
            # Store a digest, since a card's id is the user's text and the audit trail outlives it.
            return user_id, key[0], digest(key[1])

        cursor = connection.cursor()
        cursor.executemany(
            "DELETE FROM user_memory_records WHERE (user_id, kind, key) = (%s, %s, %s)",
            list(map(row, removed)),
        )
        cursor.executemany(
            """INSERT INTO user_memory_records VALUES (%s, %s, %s, %s, %s, %s)
            ON CONFLICT (user_id, kind, key) DO UPDATE SET position = excluded.position,
                record = excluded.record, metadata = excluded.metadata""",
            [(*row(k), positions[k], _json(r), _searchable(r)) for k, r in written.items()],
        )
        actions = dict.fromkeys(removed, "removed")
        actions |= {key: "changed" if key in loaded.positions else "added" for key in written}
        audited = [(*row(k), action) for k, action in actions.items() if k[0] != "changes"]
        cursor.executemany(_AUDIT, audited)
        [(revision,)] = self.database.rows(
            """INSERT INTO user_memory_users VALUES (%s, %s, nextval('user_memory_revisions'))
            ON CONFLICT (user_id) DO UPDATE SET state = excluded.state, revision = excluded.revision
            RETURNING revision""",
            user_id,
            _json(head_of(ledger)),
        )
        return LoadedLedger(revision, ledger, positions)

    def append_messages(self, user_id: str, messages: Sequence[Message]) -> list[Message]:
        if not messages:
            return []
        with self.database.locked("history", user_id) as connection:
            first = self.last_seq(user_id) + 1
            numbered = [replace(m, seq=seq) for seq, m in enumerate(messages, first)]
            if first == 1:
                connection.execute(
                    "INSERT INTO user_memory_users VALUES (%s) ON CONFLICT DO NOTHING", [user_id]
                )
            connection.cursor().executemany(
                "INSERT INTO user_memory_messages VALUES (%s, %s, %s, %s)",
                [(user_id, m.seq, _json(m), _searchable(m)) for m in numbered],
            )
        return numbered

    def _messages(self, user_id: str, condition: str, value: Any) -> list[Message]:
        query = f"SELECT record FROM user_memory_messages WHERE user_id = %s AND {condition}"
        return [Message(**row[0]) for row in self.database.rows(query, user_id, value)]

    def messages(self, user_id: str, after: int = 0) -> Iterator[Message]:
        while page := self._messages(user_id, f"seq > %s ORDER BY seq LIMIT {_PAGE}", after):
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].seq

    def messages_at(self, user_id: str, seqs: Iterable[int]) -> list[Message]:
        wanted = list(map(int, seqs))
        found = {m.seq: m for m in self._messages(user_id, "seq = ANY(%s)", wanted)}
        return [found[seq] for seq in wanted if seq in found]

    def messages_with(self, user_id: str, field: str, value: str) -> list[Message]:
        found = self._messages(
            user_id, "metadata @> %s::jsonb ORDER BY seq", _jsonb({field: value})
        )
        return [message for message in found if getattr(message, field) == value]

    def last_seq(self, user_id: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM user_memory_messages WHERE user_id = %s"
        return int(self.database.rows(query, user_id)[0][0])

    def replace_messages(self, user_id: str, replacements: Sequence[Message]) -> None:
        if not replacements:
            return
        with self.database.locked("history", user_id) as connection:
            cursor = connection.cursor()
            cursor.executemany(
                """UPDATE user_memory_messages SET record = %s, metadata = %s
                WHERE user_id = %s AND seq = %s""",
                [(_json(m), _searchable(m), user_id, m.seq) for m in replacements],
            )
            cursor.executemany(
                _AUDIT, [(user_id, "message", str(m.seq), _action(m)) for m in replacements]
            )
            cursor.execute(
                "UPDATE user_memory_users SET history_revision = DEFAULT WHERE user_id = %s",
                [user_id],
            )

    def history_fingerprint(self, user_id: str, last_seq: int) -> str:
        query = "SELECT history_revision FROM user_memory_users WHERE user_id = %s"
        return str(self.database.rows(query, user_id) if last_seq else [])

    def _states(self, condition: str, *values: str) -> list[State]:
        # A read-only database of format 1 has no such table.
        if not self.database.has_table("states"):
            return []
        query = f"SELECT record::text FROM user_memory_states WHERE {condition}"
        return [state_from_json(row[0]) for row in self.database.rows(query, *values)]

    def read_state(self, user_id: str, key: str) -> State | None:
        return next(iter(self._states("user_id = %s AND key = %s", user_id, key)), None)

    def states(self, user_id: str) -> list[State]:
        return self._states("user_id = %s", user_id)

    def change_state(self, user_id: str, key: str, change: StateChange) -> State | None:
        with self.database.locked("state", user_id, key) as connection:
            state = change(self.read_state(user_id, key))
            if state:
                connection.execute(
                    """INSERT INTO user_memory_states VALUES (%s, %s, %s)
                    ON CONFLICT (user_id, key) DO UPDATE SET record = excluded.record""",
                    [user_id, key, state_to_json(state).decode()],
                )
            return state

    def cache(self, user_id: str) -> Cache:
        return _TableCache(self.database, user_id)

    def claim(self, user_id: str, job: str, *, wait: bool) -> AbstractContextManager[bool]:
        return self.database.claimed("claim", job, user_id, wait=wait)

    def destroy(self, user_id: str) -> None:
        with self.database.locked("ledger", user_id), self.database.locked("history", user_id):
            for table in ("users", "records", "messages", "states", "audit", "cache"):
                self.database.rows(f"DELETE FROM user_memory_{table} WHERE user_id = %s", user_id)
            if self.database.has_vectors:
                query = "DELETE FROM user_memory_vectors WHERE owner = %s"
                self.database.rows(query, digest(user_id))
        self._seen(user_id).clear()


def _action(message: Message) -> str:
    return "erased" if message.erased else "archived" if message.archived_at else "changed"


class _TableCache(Cache):
    def __init__(self, database: "Database", user_id: str) -> None:
        self._rows, self._user_id = database.rows, user_id

    def names(self) -> list[str]:
        rows = self._rows("SELECT name FROM user_memory_cache WHERE user_id = %s", self._user_id)
        return sorted(row[0] for row in rows)

    def get(self, name: str) -> bytes | None:
        query = "SELECT data FROM user_memory_cache WHERE user_id = %s AND name = %s"
        return next((bytes(row[0]) for row in self._rows(query, self._user_id, name)), None)

    def put(self, name: str, data: bytes) -> None:
        query = """INSERT INTO user_memory_cache VALUES (%s, %s, %s)
            ON CONFLICT (user_id, name) DO UPDATE SET data = excluded.data"""
        with suppress(ReadOnlyError):
            self._rows(query, self._user_id, name, data)

    def delete(self, name: str) -> None:
        query = "DELETE FROM user_memory_cache WHERE user_id = %s AND name = %s"
        self._rows(query, self._user_id, name)
