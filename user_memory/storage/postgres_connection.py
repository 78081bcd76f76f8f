"""PostgreSQL's tables and their upgrades, and connecting directly or through PgBouncer."""

import math
import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from user_memory.core.errors import ConfigError, MissingExtraError, StorageError
from user_memory.core.records import digest, short_id
from user_memory.storage.base import ReadOnlyError
from user_memory.storage.databases import LEASE_SECONDS, keep_trying, kept_alive

try:
    import psycopg
    from psycopg_pool import ConnectionPool
except ImportError:
    raise MissingExtraError("postgres") from None


Connection = psycopg.Connection[tuple[Any, ...]]

# A replica, a read-only session or a role without the privilege answers a write with these.
REFUSALS = (psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.InsufficientPrivilege)

# Each entry upgrades the tables by one version. Records are stored as `json`, which keeps the order
# of keys and U+0000, as `jsonb` does not.
_SCHEMA = [
    """
    CREATE SEQUENCE user_memory_revisions;
    CREATE TABLE user_memory_users (
        user_id text PRIMARY KEY, state json, revision bigint,
        history_revision bigint NOT NULL DEFAULT nextval('user_memory_revisions'));
    CREATE TABLE user_memory_records (
        user_id text, kind text, key text, position float8 NOT NULL, record json NOT NULL,
        metadata jsonb, PRIMARY KEY (user_id, kind, key));
    CREATE INDEX ON user_memory_records USING gin (metadata jsonb_path_ops);
    CREATE TABLE user_memory_messages (
        user_id text, seq bigint, record json NOT NULL, metadata jsonb, PRIMARY KEY (user_id, seq));
    CREATE INDEX ON user_memory_messages USING gin (metadata jsonb_path_ops);
    CREATE TABLE user_memory_audit (
        user_id text NOT NULL, at timestamptz NOT NULL DEFAULT now(), kind text NOT NULL,
        key text NOT NULL, action text NOT NULL, role text NOT NULL DEFAULT current_user);
    CREATE INDEX ON user_memory_audit (user_id, at);
    CREATE TABLE user_memory_cache (
        user_id text, name text, data bytea NOT NULL, PRIMARY KEY (user_id, name));
    """,
    # From here on records may have a project and an agent, which an earlier release would drop.
    """
    CREATE TABLE user_memory_states (
        user_id text, key text, record json NOT NULL, PRIMARY KEY (user_id, key));
    CREATE TABLE user_memory_leases (
        key bigint PRIMARY KEY, holder text NOT NULL, ends timestamptz NOT NULL);
    """,
    # Format 3 changes no table. Its records have fields that an earlier release would drop, so
    # the version number alone must shut that release out.
    "SELECT",
]
_VECTORS = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS user_memory_vectors (
        owner text, space text, key bigint, embedding vector NOT NULL,
        PRIMARY KEY (owner, space, key));
    """


def lock_key(*names: str) -> int:
    """Return the number of the advisory lock that has these names."""
    return int(digest("user-memory", *names)[:15], 16)


def prepare(connection: Connection) -> None:
    """Create or upgrade the tables, as far as the connection may write."""

    def value(query: str) -> Any:
        return connection.execute(query.encode()).fetchall()[0][0]

    def version() -> int:
        if not value("SELECT to_regclass('user_memory_schema')"):
            return 0
        found: int = value("SELECT coalesce(max(version), 0) FROM user_memory_schema")
        if found > len(_SCHEMA):
            raise StorageError(
                f"The database has schema version {found}, newer than this release reads "
                f"({len(_SCHEMA)}). Upgrade user-memory; the data is untouched."
            )
        return found

    # Lock for the transaction only: a session's lock would stay behind on a pooler's connection.
    lock = f"SELECT pg_advisory_xact_lock({lock_key('schema')})".encode()
    found = version()
    if found < len(_SCHEMA):
        # Older tables can be read as they are.
        with suppress(*REFUSALS if found else ()), connection.transaction():
            connection.execute(lock)
            if not found:
                connection.execute(
                    "CREATE TABLE IF NOT EXISTS user_memory_schema (version int PRIMARY KEY)"
                )
            for done in range(version(), len(_SCHEMA)):
                connection.execute(_SCHEMA[done].encode())
                connection.execute("INSERT INTO user_memory_schema VALUES (%s)", [done + 1])
    if value(
        """SELECT to_regclass('user_memory_vectors') IS NULL
        AND EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector')"""
    ):
        # The role may not be allowed to add it, or it may live in a schema out of our sight.
        with suppress(psycopg.ProgrammingError, *REFUSALS), connection.transaction():
            connection.execute(lock)
            connection.execute(_VECTORS.encode())


_WAIT_SECONDS = 10
_MOST_CLAIMS = 100
# Trying the advisory lock as well shuts out a worker that claims over a direct connection.
_TAKE_LEASE = """
    INSERT INTO user_memory_leases AS held
    SELECT %(key)s, %(holder)s, now() + %(seconds)s * interval '1 second'
    WHERE pg_try_advisory_xact_lock(%(key)s)
    ON CONFLICT (key) DO UPDATE SET holder = excluded.holder, ends = excluded.ends
    WHERE held.ends < now()"""
_RENEW_LEASE = """
    UPDATE user_memory_leases SET ends = now() + %(seconds)s * interval '1 second'
    WHERE key = %(key)s AND holder = %(holder)s"""
_END_LEASE = "DELETE FROM user_memory_leases WHERE key = %(key)s AND holder = %(holder)s"


def _parse_url(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):
        parts = psycopg.conninfo.conninfo_to_dict(re.sub(r"^(postgres\w*)\+\w+:", r"\1:", url))
        # Part of an unescaped password would land in these, and from there in an error.
        misread = "@" in f"{parts.get('host')}{parts.get('dbname')}"
        if not misread and re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
            return parts
    raise ConfigError(
        "The PostgreSQL address (MEMORY_STORE_POSTGRES_DSN) is not valid. Write it like "
        "postgresql://user:password@host:5432/database, with special characters percent-encoded."
    )


class _Pools(NamedTuple):
    work: ConnectionPool[Connection]
    claims: ConnectionPool[Connection]
    behind_pooler: bool


class Database:
    """The connection pools and the locks of one database."""

    def __init__(self, url: str, pool_size: int, max_overflow: int) -> None:
        given = _parse_url(url)
        self._options = {"connect_timeout": _WAIT_SECONDS, **given, "client_encoding": "utf8"}
        self.lease_seconds = LEASE_SECONDS
        self.name = "postgresql://{}:{}/{}".format(
            given.get("host", ""), given.get("port", 5432), given.get("dbname", "")
        )
        self._size, self._most = pool_size, pool_size + max_overflow
        # Each process has its own pools: a forked child must not touch its parent's sockets.
        self._pools: dict[int, _Pools] = {}
        weakref.finalize(self, _close_own, self._pools)
        self._opening = threading.Lock()
        self._thread = threading.local()
        self._tables: set[str] = set()
        self._is_current = False

    def has_table(self, name: str) -> bool:
        """Tell whether a table exists. A no is not cached, since another process may add it."""
        query = "SELECT to_regclass(%s) IS NOT NULL"
        if name not in self._tables and self.rows(query, f"user_memory_{name}")[0][0]:
            self._tables.add(name)
        return name in self._tables

    @property
    def has_vectors(self) -> bool:
        return self.has_table("vectors")

    def _require_current_schema(self) -> None:
        if not self._is_current:  # Another process may have upgraded the tables meanwhile.
            [(version,)] = self.rows("SELECT max(version) FROM user_memory_schema")
            self._is_current = version == len(_SCHEMA)
        if not self._is_current:
            raise ReadOnlyError(
                f"The tables in {self.name} are of an earlier release, and this connection may not "
                "change them. Run any command once on the primary server, as their owner."
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0]
            if password := self._options.get("password"):
                cause = cause.replace(str(password), "***")
            if isinstance(error, REFUSALS):
                raise ReadOnlyError(
                    f"PostgreSQL at {self.name} refused: {cause}. Connect to the primary server, "
                    "as a role that has the privilege."
                ) from None
            raise StorageError(
                f"PostgreSQL at {self.name} failed: {cause}. Check the server and try again."
            ) from None

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Yield a connection. Nested calls in a thread share it, so a pool cannot deadlock."""
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        with self._errors(), self._open_pools().work.connection() as connection:
            self._thread.connection = connection
            try:
                yield connection
            finally:
                self._thread.connection = None

    @contextmanager
    def locked(self, *names: str) -> Iterator[Connection]:
        """Yield a connection in a transaction that holds the advisory lock of these names."""
        self._require_current_schema()
        with self.connection() as connection, connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_key(*names)])
            yield connection

    def claimed(self, *names: str, wait: bool) -> AbstractContextManager[bool]:
        """Take a lock that lasts across transactions and ends when its holder dies."""
        with self._errors():
            pools = self._open_pools()
        # A claim is held for long, so it must not use up a connection that reads and writes need.
        claim = self._lease if pools.behind_pooler else self._session_lock
        return claim(pools.claims, lock_key(*names), math.inf if wait else 0)

    @contextmanager
    def _session_lock(
        self, pool: ConnectionPool[Connection], key: int, patience: float
    ) -> Iterator[bool]:
        def no_lease() -> bool:
            query = "SELECT FROM user_memory_leases WHERE key = %s AND ends >= now()"
            return not (has_leases and connection.execute(query, [key]).rowcount)

        has_leases = self.has_table("leases")
        lock = (
            "SELECT pg_advisory_lock(%s), true" if patience else "SELECT pg_try_advisory_lock(%s)"
        )
        with self._errors(), pool.connection() as connection:
            try:
                locked = connection.execute(lock, [key]).fetchall()[0][-1]
                yield locked and keep_trying(no_lease, patience)
            finally:
                # A dropped connection has freed its locks already.
                with suppress(psycopg.OperationalError):
                    connection.execute("SELECT pg_advisory_unlock_all()")

    @contextmanager
    def _lease(self, pool: ConnectionPool[Connection], key: int, patience: float) -> Iterator[bool]:
        """Hold a claim as a row that expires. A lock would stay in the pooler's session."""
        values = {"key": key, "holder": short_id(), "seconds": self.lease_seconds}

        def run(statement: str) -> bool:
            with self._errors(), pool.connection() as connection, connection.transaction():
                return connection.execute(statement.encode(), values).rowcount > 0

        self._require_current_schema()
        if not keep_trying(lambda: run(_TAKE_LEASE), patience):
            yield False
            return
        with kept_alive(lambda: run(_RENEW_LEASE), lambda: run(_END_LEASE), self.lease_seconds):
            yield True

    def rows(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement and return its rows."""
        with self.connection() as connection:
            cursor = connection.execute(query.encode(), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def close(self) -> None:
        _close_own(self._pools)

    def _open_pools(self) -> _Pools:
        with self._opening:
            if os.getpid() not in self._pools:
                # Connect directly first, since a pool would hide why it cannot connect.
                with psycopg.connect(autocommit=True, **self._options) as connection:
                    # A pooler greets us with a process id of its own making.
                    [(serving,)] = connection.execute("SELECT pg_backend_pid()")
                    pooler = serving != connection.info.backend_pid
                    _configure(connection, pooler)
                    prepare(connection)
                work = self._pool(self._size, self._most, pooler)
                self._pools[os.getpid()] = _Pools(work, self._pool(0, _MOST_CLAIMS, pooler), pooler)
            return self._pools[os.getpid()]

    def _pool(self, least: int, most: int, behind_pooler: bool) -> ConnectionPool[Connection]:
        def check(connection: Connection) -> None:
            try:
                pool.check_connection(connection)
            except psycopg.Error:
                pool.drain()  # After a server's restart the other connections are dead too.
                raise

        def configure(connection: Connection) -> None:
            _configure(connection, behind_pooler)

        pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs={"autocommit": True, **self._options},
            min_size=least,
            max_size=most,
            configure=configure,
            check=check,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=_WAIT_SECONDS / 2,
            open=True,
        )
        return pool


def _close_own(pools: dict[int, _Pools]) -> None:
    for pool in pools.pop(os.getpid(), ())[:2]:
        pool.close()


def _configure(connection: Connection, behind_pooler: bool) -> None:
    # The next transaction may run in a session that lacks the prepared statement.
    if behind_pooler:
        connection.prepare_threshold = None
    # A stricter default would take its snapshot before our lock is had, and so read stale rows.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
