"""`MemoryConfig(provider="mem0")`: the mem0 library extracts and searches long-term memory.

The memories themselves are kept in our store, like any others. mem0 gets a copy, which is brought
up to date before each use. So whatever is deleted or erased, by whichever program, leaves mem0 too.
"""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from user_memory import history
from user_memory.classic.user_items import Criteria, UserItems
from user_memory.client import UserMemory
from user_memory.core.errors import ConfigError, MissingExtraError, ProviderError, UserMemoryError
from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger, erased_message_test
from user_memory.core.records import Json, Memory, Message
from user_memory.core.scope import Scope
from user_memory.core.times import instant, now
from user_memory.engine import Engine
from user_memory.imports.mem0_folder import FORMER_RECORD, adopt, empty_mem0_folder
from user_memory.language.secrets import redacted
from user_memory.models.chat_model import ChatModel
from user_memory.search.embeddings import Embedder
from user_memory.search.query import THRESHOLD
from user_memory.services import Services

_PROGRESS = "mem0"  # a key of `Ledger.progress`: the number of the last message that mem0 has had
_OUR_ID = "user_memory_id"  # a key of mem0's metadata: the memory of which this is a copy
_EARLIER_MESSAGES = 10
_ALL = 100_000
_PLACEHOLDER = {"provider": "openai", "config": {"api_key": "unused"}}  # until ours replaces it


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


class _OurHistory:
    """Takes the place of mem0's database, which would put erased messages into its next prompt."""

    def __init__(self) -> None:
        self.earlier: list[Json] = []

    def get_last_messages(self, *_: object, **__: object) -> list[Json]:
        return self.earlier

    def _keep_nothing(self, *_: object, **__: object) -> None:
        pass

    save_messages = add_history = batch_add_history = close = _keep_nothing


class Mem0:
    """A `mem0.Memory` without telemetry. It uses our models, unless `options` name its own."""

    def __init__(self, services: Services, options: Json) -> None:
        os.environ["MEM0_TELEMETRY"] = "False"
        try:
            import mem0
            from qdrant_client import QdrantClient
        except ImportError:
            raise MissingExtraError("mem0") from None
        # The variable comes too late if the program has imported mem0 before.
        for module in ("mem0.memory.telemetry", "mem0.memory.main"):
            vars(sys.modules[module])["MEM0_TELEMETRY"] = False

        model = services.chat_model()
        models = _OurModels(services.embedder, model)
        self.has_model = bool(model or "llm" in options)
        config: Json = {"llm": _PLACEHOLDER, "embedder": _PLACEHOLDER}
        if "vector_store" not in options:
            size = len(models.embed("size"))
            vectors = {"client": QdrantClient(":memory:"), "embedding_model_dims": size}
            config["vector_store"] = {"provider": "qdrant", "config": vectors}
        self._memory = mem0.Memory.from_config(config | options | {"history_db_path": ":memory:"})
        self._memory.db = _OurHistory()
        if "llm" not in options:
            self._memory.llm = models
        if "embedder" not in options:
            self._memory.embedding_model = models
        self._copied: dict[str, Ledger] = {}  # by user, the ledger of which mem0 has a copy
        self._lock = threading.RLock()  # Its local store allows one call at a time.

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        try:
            with self._lock:
                yield self._memory
        except UserMemoryError:
            raise
        except Exception as error:  # Its back ends raise errors of any class.
            raise ProviderError(f"mem0 failed: {error}. Check its configuration.") from error

    def _held(self, user_id: str) -> list[Json]:
        with self._in_use() as mem0:
            found = mem0.get_all(filters={"user_id": user_id}, top_k=_ALL)["results"]
        return [each for each in found if each.get("metadata")]

    def take_over(self, engine: Engine) -> None:
        """Move into our store the memories that earlier releases kept in mem0 alone."""
        with self._in_use() as mem0:
            if engine.user_id not in self._copied:
                empty_mem0_folder(engine)
                former = [e for e in self._held(engine.user_id) if FORMER_RECORD in e["metadata"]]
                adopt(
                    engine, ((e["id"], e["memory"], e["metadata"][FORMER_RECORD]) for e in former)
                )
                for each in former:
                    mem0.delete(each["id"])
                self._copied[engine.user_id] = Ledger("", "", "")

    def update(self, engine: Engine) -> Ledger:
        """Make mem0's copy match the user's current memories, and return their ledger."""
        with self._in_use() as mem0:
            ledger, user_id = engine.read(), engine.user_id
            if self._copied.get(user_id) is ledger:
                return ledger
            missing = {(m.id, engine.mode.text(m), m.agent) for m in ledger.memories.values()}
            for held in self._held(user_id):
                copy = (held["metadata"].get(_OUR_ID), held["memory"], held.get("agent_id"))
                if copy in missing:
                    missing.remove(copy)
                elif _OUR_ID in held["metadata"]:
                    mem0.delete(held["id"])
            for memory_id, text, agent in missing:
                metadata = {_OUR_ID: memory_id}
                mem0.add(text, user_id=user_id, agent_id=agent, metadata=metadata, infer=False)
            self._copied[user_id] = ledger
        return ledger

    def search(self, engine: Engine, query: str, threshold: float) -> list[tuple[Memory, float]]:
        """Return the user's memories that mem0 finds, best first, with their scores."""
        with self._in_use() as mem0:
            memories, own = self.update(engine).memories, {"user_id": engine.user_id}
            found = mem0.search(query, filters=own, top_k=1000, threshold=threshold)["results"]
        scores = {(each.get("metadata") or {}).get(_OUR_ID): each["score"] for each in found}
        return [(memories[i], min(score, 1.0)) for i, score in scores.items() if i in memories]

    def extract(self, engine: Engine, message: Message, earlier: list[Message]) -> list[str]:
        """Return the new facts that mem0's model finds in a message."""
        with self._in_use() as mem0:
            self.update(engine)
            mem0.db.earlier = [{"role": m.role, "content": redacted(m.content)} for m in earlier]
            owner = {"user_id": engine.user_id, "agent_id": message.agent}
            facts = mem0.add(redacted(message.content), **owner, metadata={_OUR_ID: ""})["results"]
            for fact in facts:  # Each comes back as a copy, once our store has it.
                mem0.delete(fact["id"])
        return [fact["memory"] for fact in facts]


class Mem0Items(UserItems):
    """One user's items, with mem0 in the place of our own learning and search of memories."""

    def __init__(self, memory: UserMemory, mem0: Mem0) -> None:
        super().__init__(memory)
        self._mem0 = mem0
        mem0.take_over(self.engine)

    def _find_memories(
        self, query: str, limit: int | None, threshold: float | None, filters: Filters
    ) -> list[tuple[Memory, float]]:
        hits = self._mem0.search(self.engine, query, THRESHOLD if threshold is None else threshold)
        passes, moment = filters.test(), instant(now())
        return [hit for hit in hits if passes(hit[0]) and not hit[0].expired(moment)][:limit]

    def erase(self, criteria: Criteria) -> int:
        """Destroy what passes the criteria, in mem0 too, and return the number of items."""
        erased = super().erase(criteria)
        self._mem0.update(self.engine)
        return erased

    def learn(self) -> None:
        """Give mem0 the user's new messages. Without a chat model, learn from them offline."""
        if not self._mem0.has_model:
            super().learn()
            return
        with self._store.claim(self._user_id, _PROGRESS, wait=True):
            done = self.engine.read().progress.get(_PROGRESS, 0)
            for message in list(self._store.messages(self._user_id, done)):
                facts = self._facts_in(message)
                with self.engine.edit("learn", "learned by mem0") as edit:
                    if not erased_message_test(edit.ledger)(message):  # It may have gone meanwhile.
                        for fact in facts:
                            edit.add(fact)
                    edit.set_progress({_PROGRESS: message.seq})
        self._mem0.update(self.engine)

    def _facts_in(self, message: Message) -> list[Memory]:
        numbers = range(max(1, message.seq - _EARLIER_MESSAGES), message.seq + 1)
        readable = [
            each
            for each in history.quotable(
                self.engine, self._store.messages_at(self._user_id, numbers)
            )
            if each.visible and each.role == "user" and each.session_id == message.session_id
            if each.metadata.get("long_term") is not False
        ]
        if not readable or readable[-1].seq != message.seq:
            return []
        shared = {name: value for name, value in message.metadata.items() if name.endswith("_id")}
        drafts = (
            self.engine.mode.draft(
                text, message.session_id, at=message.said, sources=[message.id], metadata=shared
            )
            for text in self._mem0.extract(self.engine, readable[-1], readable[:-1])
        )
        learned = (replace(each, origins=(message.origin,), learned_by="mem0") for each in drafts)
        return [Scope.of(message).place(each) for each in learned]
