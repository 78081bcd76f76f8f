"""One memory in one process. It runs in the peer's venv too, so imports are made where used.

timing_worker.py SYSTEM STORE ACTION TEXT    does one thing and prints the result
timing_worker.py SYSTEM STORE                answers [action, argument] lines of JSON
"""

import hashlib
import json
import logging
import os
import sys
import time
from pathlib import Path

USER = "default_user"
MODEL = "Xenova/all-MiniLM-L6-v2"
HITS = 10


class UserMemory:
    def __init__(self, store: str) -> None:
        from user_memory import MemoryClient

        self.memory = MemoryClient(store).user(USER)

    def add(self, text: str) -> str:
        return self.memory.add(text).id

    def query(self, text: str) -> list[str]:
        return [hit.id for hit in self.memory.search(text, limit=HITS)]

    def seed(self, texts: list[str]) -> list[str]:
        from user_memory.core.edit import UNDO_DEPTH

        # The last ones go in singly, so that the change log is as long as it gets.
        at_once, singly = texts[:-UNDO_DEPTH], texts[-UNDO_DEPTH:]
        ids = [note.id for note in self.memory.add_many(at_once)] if at_once else []
        ids += map(self.add, singly)
        engine = self.memory.engine
        engine.finder.build(engine.read(), None)
        return ids


class Mem0:
    def __init__(self, store: str, provider: str) -> None:
        from fastembed import SparseTextEmbedding, TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from mem0 import Memory

        logging.getLogger("mem0").setLevel(logging.ERROR)  # each process would warn of spaCy
        source, graph = ModelSource(hf=MODEL), "onnx/model_quantized.onnx"
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, source, 384, graph)
        Path(store).mkdir(exist_ok=True)
        vectors = {"path": f"{store}/vectors", "embedding_model_dims": 384}
        vectors |= {"on_disk": True} if provider == "qdrant" else {"distance_strategy": "cosine"}
        never_called = {"api_key": "none", "openai_base_url": "http://unused.invalid"}
        self.memory = Memory.from_config(
            {
                "embedder": {"provider": "fastembed", "config": {"model": MODEL}},
                "vector_store": {"provider": provider, "config": vectors},
                "llm": {"provider": "openai", "config": never_called},
                "history_db_path": f"{store}/history.db",
            }
        )
        if provider == "qdrant":
            # mem0 builds this encoder itself, but downloads its stop words and, offline, drops
            # keyword search. peer.py has written english.txt to the models folder.
            self.memory.vector_store._bm25_encoder = SparseTextEmbedding(
                "Qdrant/bm25", specific_model_path=os.environ["FASTEMBED_CACHE_PATH"]
            )

    def add(self, text: str) -> str:
        return self.memory.add(text, user_id=USER, infer=False)["results"][0]["id"]

    def query(self, text: str) -> list[str]:
        found = self.memory.search(text, filters={"user_id": USER}, top_k=HITS)
        return [hit["id"] for hit in found["results"]]

    def seed(self, texts: list[str]) -> list[str]:
        """The records of mem0's own `add`, saved at once: FAISS rewrites its files at each."""
        embedder, vector_store, held = self.memory.embedding_model, self.memory.vector_store, []
        databases = [self.memory.db.connection]
        if hasattr(vector_store, "client"):
            collections = vector_store.client._client.collections.values()
            databases += [collection.storage.storage for collection in collections]
        for database in databases:  # These settings end with this process, which is not timed.
            database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        vectors = dict(zip(texts, _vectors(texts), strict=True))
        embedder.embed = lambda text, _: vectors[text]
        vector_store.insert = lambda **record: held.append(record)
        ids = [self.add(text) for text in texts]
        del embedder.embed, vector_store.insert
        vector_store.insert(**{part: [record[part][0] for record in held] for part in held[0]})
        return ids


def _vectors(texts: list[str]) -> list[list[float]]:
    """As mem0's embedder makes them. They are kept in the working folder for its other store."""
    import numpy as np
    from fastembed import TextEmbedding

    path = Path(f"vectors-{hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]}.npy")
    if not path.exists():
        lines = [text.replace("\n", " ") for text in texts]
        np.save(path, list(TextEmbedding(MODEL, threads=1).embed(lines, batch_size=1)))
    return np.load(path).tolist()


def main(system: str, store: str, *single: str) -> None:
    provider = system.removeprefix("mem0-")
    memory = UserMemory(store) if system == "user-memory" else Mem0(store, provider)
    if single:
        print(getattr(memory, single[0])(single[1]) or "")
        return
    for action, argument in map(json.loads, sys.stdin):
        started = time.perf_counter()
        result = getattr(memory, action)(argument)
        print(json.dumps([(time.perf_counter() - started) * 1000, result]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
