"""The store in Redis: a few hashes for each user. Each write is one script, and so is atomic."""

import hashlib
import json
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from user_memory.config import load_settings
from user_memory.core.errors import ConfigError, DamagedStoreError, MissingExtraError, StorageError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Message, digest, short_id
from user_memory.storage.base import OPEN_USERS, Cache, LeaseLapsedError, MemoryStore, ReadOnlyError
from user_memory.storage.codec import FORMAT_VERSION, check_version, dumps
from user_memory.storage.databases import (
    LEASE_SECONDS,
    LoadedLedger,
    from_rows,
    head_of,
    keep_trying,
    kept_alive,
    row_changes,
)
from user_memory.storage.document import message_from_json, message_to_json
from user_memory.storage.files import LOCK_TIMEOUT_SECONDS
from user_memory.storage.state import State, StateChange, state_from_json, state_to_json

if TYPE_CHECKING:
    import redis

_USERS = "user-memory:users"
_HISTORY = ("messages", "lookup", "fingerprint")
_PARTS = ("ledger", *_HISTORY, "states", "cache")
_PAGE = 500

# Redis checks its memory limit only at a script's first write, and never for a removal. A script
# that starts with this removal, which changes nothing, therefore runs on a full server too.
_EVEN_IF_FULL = "redis.call('SREM', KEYS[1], '')\n"
# Each of these scripts gets the set of users as KEYS[1] and the user's id as ARGV[2]. Enrolling
# the user comes first and needs memory, so that a full server refuses the whole script.
_ENROL = "redis.call('SADD', KEYS[1], ARGV[2])\n"
# The arguments are pairs of a field and its value. An empty value removes the field.
_SAVE_LEDGER = f"""{_ENROL}
for i = 3, last, 2 do
    if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[2], ARGV[i])
    else redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
end
return 1"""
_PUT_MESSAGE = """
local function put(seq, i)
    redis.call('HSET', KEYS[2], seq, ARGV[i])
    redis.call('ZADD', KEYS[3], 0, ARGV[i + 1] .. seq, 0, ARGV[i + 2] .. seq)
end
local count = redis.call('HLEN', KEYS[2])
"""
# In the next two scripts, ARGV[3] is the history's new fingerprint.
_APPEND = f"""{_PUT_MESSAGE}{_ENROL}
if count == 0 then redis.call('SET', KEYS[4], ARGV[3]) end
for i = 4, last, 3 do put(count + (i - 1) / 3, i) end
return count"""
# Here each message's arguments start with its number.
_REPLACE = f"""{_PUT_MESSAGE}
if count == 0 then return 0 end
redis.call('SET', KEYS[4], ARGV[3])
for i = 4, last, 4 do
    if redis.call('HEXISTS', KEYS[2], ARGV[i]) == 1 then put(ARGV[i], i + 1) end
end
return 1"""
_SWAP_STATE = f"""
if redis.sha1hex(redis.call('HGET', KEYS[2], ARGV[3]) or '') ~= ARGV[4] then return 0 end
{_ENROL}
redis.call('HSET', KEYS[2], ARGV[3], ARGV[5])
return 1"""
_DESTROY = """
redis.call('SREM', KEYS[1], ARGV[2])
return redis.call('DEL', unpack(KEYS, 2, #KEYS - leases))"""


def _key(user_id: str, part: str) -> str:
    return f"user-memory:{digest(user_id)}:{part}"


def _lookup_prefix(field: str, value: str) -> str:
    """Return the start of an entry in the message index. It holds none of the user's text."""
    return f"{digest(field, value)}:"


def _message_arguments(message: Message) -> list[Any]:
    prefixes = (_lookup_prefix(field, getattr(message, field)) for field in ("id", "session_id"))
    return [message_to_json(replace(message, seq=0)), *prefixes]


class RedisMemoryStore(MemoryStore):
    """Keeps every user's data in Redis. It connects at first use.

    `url` defaults to MEMORY_STORE_REDIS_URL. A lock or a claim lapses once its holder has been out
    of touch for `lease_seconds`.
    """

    def __init__(self, url: str | None = None, *, lease_seconds: float = LEASE_SECONDS) -> None:
        url = url or load_settings().memory_store_redis_url
        if not url:
            raise ConfigError("Give url, or set MEMORY_STORE_REDIS_URL.")
        self.server = RedisDatabase(url, lease_seconds)
        self._seen: Callable[[str], list[LoadedLedger]] = lru_cache(OPEN_USERS)(lambda _: [])

    @property
    def location(self) -> str:
        return self.server.name

    def close(self) -> None:
        """Close the connections. The next call opens a new one."""
        self.server.close()

    def warnings(self) -> list[str]:
        return self.server.risks()

    def _write(
        self, script: str, user_id: str, parts: Sequence[str], *arguments: Any, erases: bool = False
    ) -> int:
        """Run a script on the user's keys. One that `erases` must work on a full server too."""
        if erases:
            script = _EVEN_IF_FULL + script
        keys = [_USERS, *(_key(user_id, part) for part in parts)]
        return self.server.write(script, keys, [user_id, *arguments])

    def users(self) -> list[str]:
        return sorted(user.decode() for user in self.server.call("SMEMBERS", _USERS))

    def read(self, user_id: str) -> Ledger | None:
        loaded = self._load(user_id)
        return loaded.ledger if loaded else None

    def _load(self, user_id: str) -> LoadedLedger | None:
        key, seen = _key(user_id, "ledger"), self._seen(user_id)
        for known in seen[:]:
            if known.revision == self.server.call("HGET", key, "revision"):
                return known
        fields = self.server.call("HGETALL", key)
        if not fields:
            return None
        try:
            revision, head = fields.pop(b"revision"), json.loads(fields.pop(b"head"))
            check_version(head["format_version"], f"The data of {user_id} in {self.location}")
            rows = sorted(json.loads(b"[%s]" % b",".join(fields.values())), key=lambda row: row[1])
            loaded = from_rows(user_id, revision, head, rows)
        except (LookupError, TypeError, ValueError) as error:
            raise DamagedStoreError(
                f"The key {key} in {self.location} is damaged ({error}). Restore it from a backup."
            ) from None
        seen[:] = [loaded]
        return loaded

    @contextmanager
    def _locked(self, user_id: str) -> Iterator[None]:
        with self.server.lease(_key(user_id, "lock"), LOCK_TIMEOUT_SECONDS) as held:
            if not held:
                raise StorageError(f"Another process keeps {user_id} locked. Try again later.")
            yield

    @contextmanager
    def transaction(self, blank: Ledger) -> Iterator[Ledger]:
        user_id = blank.user_id
        with self._locked(user_id):
            loaded = self._load(user_id) or LoadedLedger(None, blank, {})
            ledger = loaded.ledger.copy()
            yield ledger
            if ledger == loaded.ledger:
                return
            positions, written, removed = row_changes(loaded, ledger)
            revision = short_id().encode()
            head = dumps(head_of(ledger) | {"format_version": FORMAT_VERSION})
            arguments = ["revision", revision, "head", head]
            for key in removed:
                arguments += [digest(*key), ""]
            for key, record in written.items():
                arguments += [digest(*key), dumps([key[0], positions[key], record])]
            new_kinds = {kind for kind, _ in written.keys() - loaded.positions.keys()}
            erases = new_kinds <= {"changes"}  # An erasure adds nothing but its entry in the log.
            self._write(_SAVE_LEDGER, user_id, ["ledger"], *arguments, erases=erases)
            self._seen(user_id)[:] = [LoadedLedger(revision, ledger, positions)]

    def append_messages(self, user_id: str, messages: Sequence[Message]) -> list[Message]:
        if not messages:
            return []
        arguments = [part for message in messages for part in _message_arguments(message)]
        erases = all(message.erased for message in messages)
        before = self._write(_APPEND, user_id, _HISTORY, short_id(), *arguments, erases=erases)
        return [replace(message, seq=seq) for seq, message in enumerate(messages, before + 1)]

    def messages(self, user_id: str, after: int = 0) -> Iterator[Message]:
        last_seq = self.last_seq(user_id)
        for first in range(max(after, 0) + 1, last_seq + 1, _PAGE):
            yield from self.messages_at(user_id, range(first, min(first + _PAGE, last_seq + 1)))

    def messages_at(self, user_id: str, seqs: Iterable[int]) -> list[Message]:
        wanted = list(map(int, seqs))
        found = self.server.call("HMGET", _key(user_id, "messages"), *wanted) if wanted else []
        pairs = zip(wanted, found, strict=True)
        return [replace(message_from_json(data), seq=seq) for seq, data in pairs if data]

    def messages_with(self, user_id: str, field: str, value: str) -> list[Message]:
        prefix = _lookup_prefix(field, value)
        key = _key(user_id, "lookup")
        entries = self.server.call("ZRANGEBYLEX", key, f"[{prefix}", f"[{prefix}~")
        found = self.messages_at(user_id, sorted(int(entry[len(prefix) :]) for entry in entries))
        return [message for message in found if getattr(message, field) == value]

    def last_seq(self, user_id: str) -> int:
        return int(self.server.call("HLEN", _key(user_id, "messages")))

    def replace_messages(self, user_id: str, replacements: Sequence[Message]) -> None:
        if replacements:
            arguments = [part for m in replacements for part in (m.seq, *_message_arguments(m))]
            self._write(_REPLACE, user_id, _HISTORY, short_id(), *arguments, erases=True)

    def history_fingerprint(self, user_id: str, last_seq: int) -> str:
        return str(self.server.call("GET", _key(user_id, "fingerprint")) if last_seq else None)

    def read_state(self, user_id: str, key: str) -> State | None:
        data = self.server.call("HGET", _key(user_id, "states"), key)
        return state_from_json(data) if data else None

    def states(self, user_id: str) -> list[State]:
        return list(map(state_from_json, self.server.call("HVALS", _key(user_id, "states"))))

    def change_state(self, user_id: str, key: str, change: StateChange) -> State | None:
        while True:  # Repeat until no other writer has come between the read and the write.
            data = self.server.call("HGET", _key(user_id, "states"), key) or b""
            state = change(state_from_json(data) if data else None)
            if state is None:
                return None
            read = hashlib.sha1(data, usedforsecurity=False).hexdigest()
            arguments = (key, read, state_to_json(state))
            if self._write(
                _SWAP_STATE, user_id, ["states"], *arguments, erases=bool(state.removed)
            ):
                return state

    def cache(self, user_id: str) -> Cache:
        return _HashCache(self.server, _key(user_id, "cache"))

    def claim(self, user_id: str, job: str, *, wait: bool) -> AbstractContextManager[bool]:
        return self.server.lease(_key(user_id, f"claim:{job}"), math.inf if wait else 0)

    def destroy(self, user_id: str) -> None:
        with self._locked(user_id):
            self._write(_DESTROY, user_id, _PARTS)
        self._seen(user_id).clear()


class _HashCache(Cache):
    def __init__(self, server: "RedisDatabase", key: str) -> None:
        self._call, self._key = server.call, key

    def names(self) -> list[str]:
        return sorted(name.decode() for name in self._call("HKEYS", self._key))

    def get(self, name: str) -> bytes | None:
        data: bytes | None = self._call("HGET", self._key, name)
        return data

    def put(self, name: str, data: bytes) -> None:
        with suppress(ReadOnlyError):
            self._call("HSET", self._key, name, data)

    def delete(self, name: str) -> None:
        self._call("HDEL", self._key, name)


WAIT_SECONDS = 5

# This runs before each write. The last keys are the writer's leases, the last arguments are
# their tokens, and ARGV[1] says how many. The write's own arguments are ARGV[2] to ARGV[last].
_FENCE = """
local leases = tonumber(ARGV[1])
local last = #ARGV - leases
for i = 1, leases do
    if redis.call('GET', KEYS[#KEYS - leases + i]) ~= ARGV[last + i] then return -1 end
end
"""
# The DEL removes nothing. As the first write, it lets `erase` take its locks on a full server.
_TAKE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1"""
_IF_HOLDER = "if redis.call('GET', KEYS[1]) == ARGV[1] then "
_RENEW = _IF_HOLDER + "redis.call('PEXPIRE', KEYS[1], ARGV[2]) end"
_RELEASE = _IF_HOLDER + "redis.call('DEL', KEYS[1]) end"


def _client(url: str) -> tuple["redis.Redis", str]:
    """Return a client for the URL, and the URL without its password."""
    try:
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry
    except ImportError:
        raise MissingExtraError("redis") from None

    with suppress(ValueError, TypeError):
        parts = urlsplit(url)
        # Part of an unescaped password would land in the path, and from there in an error.
        sound_path = parts.scheme == "unix" or re.fullmatch(r"/?\d*", parts.path)
        if sound_path and "@" not in parts.query + parts.fragment:
            client = redis.Redis.from_url(
                url,
                socket_connect_timeout=WAIT_SECONDS,
                socket_timeout=WAIT_SECONDS,
                retry=Retry(NoBackoff(), 0),  # A write that is sent twice could be applied twice.
            )
            # Making a connection object checks the URL's options, without connecting.
            client.connection_pool.connection_class(**client.get_connection_kwargs())
            return client, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    raise ConfigError(
        "The Redis address (MEMORY_STORE_REDIS_URL) is not valid. Write it like "
        "redis://user:password@host:6379/0, with special characters percent-encoded."
    )


class RedisDatabase:
    """The connection to one Redis database, with its leases and its errors turned into ours."""

    def __init__(self, url: str, lease_seconds: float) -> None:
        self._client, self.name = _client(url)
        self._lease_seconds = lease_seconds
        self._thread = threading.local()

    def call(self, *command: Any) -> Any:
        """Run one command and return its reply."""
        from redis import exceptions

        try:
            return self._client.execute_command(*command)  # type: ignore[no-untyped-call]
        except exceptions.RedisError as error:
            cause = str(error).partition(" script: ")[0].rstrip(".")
            refusals = (
                exceptions.ReadOnlyError,
                exceptions.NoPermissionError,
                exceptions.OutOfMemoryError,
            )
            if isinstance(error, refusals):
                raise ReadOnlyError(
                    f"Redis at {self.name} refused: {cause}. Use a primary server with free "
                    "memory, as a user who has the permission."
                ) from None
            raise StorageError(
                f"Redis at {self.name} failed: {cause}. Check the server and try again."
            ) from None

    def _leases(self) -> dict[str, str]:
        """Return the tokens of the leases that this thread holds, by key."""
        held: dict[str, str] = vars(self._thread).setdefault("leases", {})
        return held

    def write(self, script: str, keys: Sequence[str], arguments: Sequence[Any]) -> int:
        """Run a script as one step, unless a lease that this thread took has lapsed."""
        leases = self._leases()
        keys = [*keys, *leases]
        arguments = [len(leases), *arguments, *leases.values()]
        outcome: int = self.call("EVAL", _FENCE + script, len(keys), *keys, *arguments)
        if outcome == -1:
            raise LeaseLapsedError(
                f"This process lost its lock in {self.name}, as it was out of touch for over "
                f"{self._lease_seconds:g} seconds. The write was not made. Try again."
            )
        return outcome

    @contextmanager
    def lease(self, key: str, patience: float) -> Iterator[bool]:
        """Take the lease on a key, and yield whether it was had within `patience` seconds."""
        token, milliseconds = short_id(), round(self._lease_seconds * 1000)
        if not keep_trying(lambda: self.call("EVAL", _TAKE, 1, key, token, milliseconds), patience):
            yield False
            return
        leases = self._leases()
        leases[key] = token
        try:
            with kept_alive(
                lambda: self.call("EVAL", _RENEW, 1, key, token, milliseconds),
                lambda: self.call("EVAL", _RELEASE, 1, key, token),
                self._lease_seconds,
            ):
                yield True
        finally:
            leases.pop(key, None)

    def risks(self) -> list[str]:
        """Describe each of the server's settings that could lose an acknowledged write."""
        names = ("appendonly", "appendfsync", "no-appendfsync-on-rewrite", "maxmemory*")
        settings: dict[str, str] = {}
        self.call("PING")  # A server that is down is an error, not a warning.
        with suppress(StorageError):  # Managed servers often turn CONFIG off.
            for name in names:
                settings |= self.call("CONFIG GET", name)
        if not {"appendonly", "appendfsync", "maxmemory-policy"} <= settings.keys():
            return [
                "Redis does not show its settings. Check with its provider that it has "
                "`appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`."
            ]
        risks = []
        if settings["appendonly"] != "yes":
            risks.append(
                "Redis has `appendonly no`: a crash loses every write since its last snapshot. "
                "Set `appendonly yes` and `appendfsync always`."
            )
        elif settings["appendfsync"] != "always":
            risks.append(
                f"Redis has `appendfsync {settings['appendfsync']}`: a power cut loses the latest "
                "writes. Set `appendfsync always`."
            )
        elif settings.get("no-appendfsync-on-rewrite") == "yes":
            risks.append(
                "Redis has `no-appendfsync-on-rewrite yes`: a power cut during a rewrite loses "
                "the latest writes. Set it to `no`."
            )
        # The volatile policies take only keys that expire, which are our leases.
        if settings["maxmemory-policy"].startswith("allkeys"):
            risks.append(
                f"Redis has `maxmemory-policy {settings['maxmemory-policy']}`: at its memory "
                "limit it drops users' data. Set `maxmemory-policy noeviction`."
            )
        return risks

    def close(self) -> None:
        self._client.close()
