"""`MemoryConfig(provider="mem0")`: long-term memory in the mem0 library, all else in our store."""

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from user_memory.classic.user_items import LONG_TERM, Criteria, Row, UserItems
from user_memory.client import UserMemory
from user_memory.core.errors import ConfigError, MissingExtraError, ProviderError, UserMemoryError
from user_memory.core.filters import Filters
from user_memory.core.paths import make_private_folder
from user_memory.core.records import Archived, Ending, Json, Memory, Message
from user_memory.core.times import instant, now
from user_memory.language.secrets import redacted
from user_memory.models.chat_model import ChatModel
from user_memory.search.embeddings import Embedder
from user_memory.search.query import THRESHOLD
from user_memory.services import Services
from user_memory.storage.base import MemoryStore
from user_memory.storage.codec import decode, encode
from user_memory.storage.in_memory import InMemoryMemoryStore
from user_memory.storage.json_store import JSONMemoryStore

_MARK = "mem0"  # in a ledger's progress: the last message that mem0 was given
_RECORD = "user_memory"  # in mem0's metadata: what it has no field for
_ALL = 100_000
_UNUSED = {"provider": "openai", "config": {"api_key": "unused"}}  # it is replaced by ours


class _OurModels:
    """Our embedder and chat model, with the methods that mem0 calls on its own."""

    def __init__(self, embedder: Embedder | None, model: ChatModel | None) -> None:
        self._embedder, self._model = embedder, model

    def embed_batch(self, texts: Sequence[str], memory_action: str = "add") -> list[list[float]]:
        if not (self._embedder and self._embedder.ready()):
            raise ConfigError("mem0 needs an embedding model. Check EMBEDDING_MODEL.")
        return [[float(number) for number in row] for row in self._embedder.embed(texts)]

    def embed(self, text: str, memory_action: str = "add") -> list[float]:
        return self.embed_batch([text])[0]

    def generate_response(self, messages: list[Json], **_: object) -> str:
        return str(self._model.complete(messages).get("content") or "") if self._model else ""


@lru_cache  # a folder can be opened only once in a process
def _local_vectors(folder: Path) -> tuple[Any, threading.RLock]:
    from qdrant_client import QdrantClient

    make_private_folder(folder)
    return QdrantClient(path=str(folder), force_disable_check_same_thread=True), threading.RLock()


class Mem0:
    """A `mem0.Memory` without telemetry. It uses our models, unless `options` name its own."""

    def __init__(self, store: MemoryStore, services: Services, options: Json) -> None:
        os.environ["MEM0_TELEMETRY"] = "False"
        try:
            import mem0
            from qdrant_client import QdrantClient
        except ImportError:
            raise MissingExtraError("mem0") from None
        for module in ("mem0.memory.telemetry", "mem0.memory.main"):  # if it was imported before
            vars(sys.modules[module])["MEM0_TELEMETRY"] = False

        model = services.chat_model()
        models, self.infers = _OurModels(services.embedder, model), bool(model or "llm" in options)
        # Its own history would keep a second copy of every message, which no erasure reaches.
        config: Json = {"llm": _UNUSED, "embedder": _UNUSED, "history_db_path": ":memory:"}
        self._lock = threading.RLock()
        if "vector_store" not in options:
            if isinstance(store, InMemoryMemoryStore):
                client = QdrantClient(":memory:")
            else:
                on_files = isinstance(store, JSONMemoryStore)
                folder = Path(store.location if on_files else services.settings.memory_storage_dir)
                client, self._lock = _local_vectors(folder / ".mem0")
            size = len(models.embed("size"))
            local = {
                "client": client,
                "collection_name": f"size_{size}",
                "embedding_model_dims": size,
            }
            config["vector_store"] = {"provider": "qdrant", "config": local}
        self._memory = mem0.Memory.from_config(config | options)
        if "llm" not in options:
            self._memory.llm = models
        if "embedder" not in options:
            self._memory.embedding_model = models

    def call(self, method: str, *args: Any, **kwargs: Any) -> list[Json]:
        """One of its methods, which its local store allows one at a time. Gives the results."""
        try:
            with self._lock:
                return list(getattr(self._memory, method)(*args, **kwargs).get("results", ()))
        except UserMemoryError:
            raise
        except Exception as error:  # its back ends raise errors of any class
            raise ProviderError(f"mem0 failed: {error}. Check its configuration.") from error


class Mem0Items(UserItems):
    """What is deleted from mem0 goes to our archive, so that it can be restored."""

    def __init__(self, memory: UserMemory, mem0: Mem0) -> None:
        super().__init__(memory)
        self._mem0, self._own = mem0, {"user_id": memory.user_id}

    def _record(self, found: Json) -> Memory:
        ours = decode(Memory, found["metadata"][_RECORD])
        shaped = self.engine.mode.draft(found["memory"])
        return replace(ours, id=ours.id or found["id"], content=shaped.content, key=shaped.key)

    def _held(self) -> dict[str, Memory]:
        """By mem0's own id."""
        found = self._mem0.call("get_all", filters=self._own, top_k=_ALL)
        return {each["id"]: self._record(each) for each in found}

    def _send(self, text: str, details: Memory, *, infer: bool = False) -> None:
        metadata = {_RECORD: encode(replace(details, content=""))}
        self._mem0.call("add", text, **self._own, metadata=metadata, infer=infer)

    def _add_memory(self, memory: Memory) -> None:
        replaced = [key for key, held in self._held().items() if held.id == memory.id]
        self._send(self.engine.mode.text(memory), memory)
        with self.engine.edit("add", "added") as edit:  # it makes the user known to our store
            edit.set_progress({_MARK: edit.ledger.progress.get(_MARK, 0)})
        for key in replaced:
            self._mem0.call("delete", key)

    def _memories(self) -> Iterable[Memory]:
        return self._held().values()

    def _find_memories(
        self, query: str, limit: int | None, threshold: float | None, filters: Filters
    ) -> list[tuple[Memory, float]]:
        least = THRESHOLD if threshold is None else threshold
        found = self._mem0.call("search", query, filters=self._own, top_k=1000, threshold=least)
        passes, moment = filters.test(), instant(now())
        hits = ((self._record(each), min(each["score"], 1.0)) for each in found)
        return [hit for hit in hits if passes(hit[0]) and not hit[0].expired(moment)][:limit]

    def _retire(self, rows: list[Row], reason: str) -> None:
        ids = {row.id for row in rows if row.memory_type in LONG_TERM}
        going = {key: memory for key, memory in self._held().items() if memory.id in ids}
        with self.engine.edit("delete", reason) as edit:
            for kept in going.values():
                edit.file_away(Archived("", kept, Ending.DELETED, reason, edit.change.at, ""))
        for key in going:
            self._mem0.call("delete", key)
        super()._retire([row for row in rows if row.id not in ids], reason)

    def _restore_memory(self, memory: Memory) -> None:
        self._add_memory(memory)

    def erase(self, criteria: Criteria) -> int:
        """Destroy what passes the criteria, in mem0 and in our store, and give its number."""
        going = [key for key, held in self._held().items() if criteria.passes(self._row(held))]
        for key in going:
            self._mem0.call("delete", key)
        return len(going) + super().erase(criteria)

    def learn(self) -> None:
        """Give mem0 the user's messages that it has not had. With no model, their lasting facts."""
        with self._store.claim(self._user_id, _MARK, wait=True):
            mark = self.engine.read().progress.get(_MARK, 0)
            for message in self._store.messages(self._user_id, mark):
                wanted = message.visible and message.metadata.get("long_term") is not False
                if wanted and message.role == "user":
                    self._learn_from(message)
                with self.engine.edit(_MARK, "") as edit:
                    edit.set_progress({_MARK: message.seq})

    def _learn_from(self, message: Message) -> None:
        shared = {name: value for name, value in message.metadata.items() if name.endswith("_id")}
        stamp = message.timestamp
        details = Memory(
            "", "", message.session_id, stamp, stamp, sources=(message.id,), metadata=shared
        )
        if self._mem0.infers:
            self._send(redacted(message.content), details, infer=True)
            return
        known = set(map(self.engine.mode.text, self._memories()))
        for fact in self.memory.extract([message.describe()], dry_run=True).operations:
            if fact.content not in known:
                self._send(fact.content, details)
