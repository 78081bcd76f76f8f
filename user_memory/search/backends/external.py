"""The vector backends outside the store: FAISS, Milvus and Pinecone.

Each imports its optional package only when it is used. `open_backend` opens one by name.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from user_memory.core.errors import ConfigError, MissingExtraError, StorageError
from user_memory.core.paths import make_private_folder
from user_memory.core.records import Json
from user_memory.core.settings import Settings
from user_memory.core.text import one_line
from user_memory.language.words import Floats
from user_memory.search.backends.base import Keys, VectorBackend, VectorIndex, no_keys
from user_memory.storage import files
from user_memory.storage.files import disk_errors


class FaissBackend(VectorBackend):
    """Keeps a FAISS file for each user and space in the folder `index_path`, made on first use."""

    def __init__(self, index_path: str | Path) -> None:
        if not find_spec("faiss"):
            raise MissingExtraError("faiss")
        self._folder = Path(index_path).expanduser().absolute()

    def index(self, owner: str, space: str) -> VectorIndex:
        return _FaissIndex(self._folder / owner / f"{space}.faiss")

    def spaces(self, owner: str) -> list[str]:
        return sorted(path.stem for path in (self._folder / owner).glob("*.faiss"))

    def pointer(self) -> Json:
        return {"backend": "faiss", "place": str(self._folder)}


class _FaissIndex(VectorIndex):
    def __init__(self, path: Path) -> None:
        self._path = path
        # This is the file's signature when it was last read, and the index in it.
        self._loaded: tuple[object, Any] = (None, None)

    def keys(self) -> Keys:
        import faiss

        index = self._read()
        return faiss.vector_to_array(index.id_map) if index else no_keys()

    def add(self, keys: Keys, vectors: Floats) -> None:
        import faiss

        with self._locked():
            new = ~np.isin(keys, self.keys())
            index = self._read() or faiss.IndexIDMap(faiss.IndexFlatIP(vectors.shape[1]))
            index.add_with_ids(vectors[new], keys[new])
            self._write(index)

    def nearest(self, query: Floats, k: int) -> tuple[Keys, Floats]:
        index = self._read()
        if not index:
            return no_keys(), np.empty(0, np.float32)
        cosines, found = index.search(query[None], min(k, index.ntotal))
        return found[0], cosines[0]

    def remove(self, keys: Keys) -> None:
        with self._locked():
            if index := self._read():
                index.remove_ids(keys)
            self._write(index)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        folder = self._path.parent
        with files.locked(folder, "vectors") as held, files.disk_errors("write in", folder):
            if not held:
                raise StorageError(f"Another process keeps {folder} locked. Try again later.")
            for unfinished in folder.glob(".tmp/*"):
                unfinished.unlink()
            self._loaded = (None, None)
            yield

    def _read(self) -> Any:
        """Return the index, or None if its file is missing or damaged."""
        import faiss

        try:
            stat = self._path.stat()
            if (signature := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._loaded[0]:
                self._loaded = signature, faiss.read_index(str(self._path))
        except (OSError, RuntimeError, MemoryError):
            return None
        return self._loaded[1]

    def _write(self, index: Any) -> None:
        import faiss

        self._loaded = (None, None)
        if index and index.ntotal:
            files.replace_file(self._path, [faiss.serialize_index(index).tobytes()])
        else:
            self._path.unlink(missing_ok=True)


_BATCH = 4_096
_MILVUS_TIMEOUT_SECONDS = 30
_QUIET = logging.NullHandler()


class MilvusBackend(VectorBackend):
    """Keeps a Milvus collection for each user and space.

    `uri` is a server's address or, for Milvus Lite, a path that ends in `.db`.
    """

    def __init__(self, uri: str | Path, token: str | None = None) -> None:
        if not find_spec("pymilvus"):
            raise MissingExtraError("milvus")
        self._is_lite = "://" not in str(uri)
        self._uri = str(Path(uri).expanduser().absolute() if self._is_lite else uri)
        self._place = re.sub(r"://.*@", "://", self._uri)
        self._token = token or ""
        self._client: Any = None

    def index(self, owner: str, space: str) -> VectorIndex:
        return _MilvusIndex(self, _prefix(owner) + space.replace("-", "_"))

    def spaces(self, owner: str) -> list[str]:
        if self._is_lite and not Path(self._uri).exists():
            return []
        with self.connected() as client:
            names = [name for name in client.list_collections() if name.startswith(_prefix(owner))]
        return sorted(name.removeprefix(_prefix(owner)).replace("_", "-") for name in names)

    def pointer(self) -> Json:
        return {"backend": "milvus", "place": self._place}

    @contextmanager
    def connected(self) -> Iterator[Any]:
        """Yield the SDK's client, with its errors turned into `StorageError`s."""
        import grpc  # type: ignore[import-untyped]
        from pymilvus import MilvusClient, MilvusException

        # Without a handler, Milvus Lite prints its tracebacks.
        logging.getLogger("milvus_lite").addHandler(_QUIET)
        try:
            if not self._client:
                if self._is_lite and self._uri.endswith(".db"):
                    _make_private(Path(self._uri))
                self._client = MilvusClient(
                    self._uri, token=self._token, timeout=_MILVUS_TIMEOUT_SECONDS
                )
            yield self._client
        except (MilvusException, grpc.RpcError) as error:
            raise StorageError(
                f"Milvus at {self._place} failed ({type(error).__name__}). Check the address and "
                "the token; only one process at a time can open a Milvus Lite file."
            ) from None


def _make_private(folder: Path) -> None:
    """Shut others out of the folder, since Milvus Lite lets everyone read the files it makes."""
    with disk_errors("write in", folder):
        make_private_folder(folder)
        folder.chmod(0o700)


def _prefix(owner: str) -> str:
    return f"user_memory_{owner}_"


def _batches(keys: Keys) -> Iterator[list[int]]:
    return (keys[start : start + _BATCH].tolist() for start in range(0, len(keys), _BATCH))


class _MilvusIndex(VectorIndex):
    def __init__(self, backend: MilvusBackend, name: str) -> None:
        self._connected, self._name = backend.connected, name

    def keys(self) -> Keys:
        found: list[int] = []
        with self._connected() as client:
            if self._opens(client):
                pages = client.query_iterator(self._name, _BATCH, output_fields=["id"])
                while page := pages.next():
                    found += [row["id"] for row in page]
                pages.close()
        return np.array(found, np.int64)

    def add(self, keys: Keys, vectors: Floats) -> None:
        with self._connected() as client:
            if not self._opens(client):
                self._create(client, vectors.shape[1])
            for start in range(0, len(keys), _BATCH):
                rows = zip(keys[start : start + _BATCH].tolist(), vectors[start:], strict=False)
                client.upsert(self._name, [{"id": key, "vector": v.tolist()} for key, v in rows])

    def nearest(self, query: Floats, k: int) -> tuple[Keys, Floats]:
        with self._connected() as client:
            opens = self._opens(client)
            hits = client.search(self._name, [query.tolist()], limit=k)[0] if opens else []
        found = np.array([hit["id"] for hit in hits], np.int64)
        return found, np.array([hit["distance"] for hit in hits], np.float32)

    def remove(self, keys: Keys) -> None:
        # A delete only marks rows, so the others move to a new collection.
        held = self.keys()
        kept = np.setdiff1d(held, keys)
        if len(kept) == len(held) > 0:
            return
        found: list[int] = []
        vectors: list[Floats] = []
        with self._connected() as client:
            for batch in _batches(kept):
                rows = client.get(self._name, batch, output_fields=["id", "vector"])
                found += [row["id"] for row in rows]
                vectors += [np.array(row["vector"], np.float32) for row in rows]
            client.drop_collection(self._name)
        if found:
            self.add(np.array(found, np.int64), np.array(vectors))

    def _opens(self, client: Any) -> bool:
        if exists := bool(client.has_collection(self._name)):
            client.load_collection(self._name)
        return exists

    def _create(self, client: Any, dimensions: int) -> None:
        from pymilvus import DataType

        schema = client.create_schema()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        indexes = client.prepare_index_params()
        # A flat index is exact, so it ranks as the other backends do.
        indexes.add_index("vector", index_type="FLAT", metric_type="IP")
        client.create_collection(
            self._name, schema=schema, index_params=indexes, consistency_level="Strong"
        )


if TYPE_CHECKING:
    from pinecone import Index

NAMESPACE = "user-memory"

_PINECONE_TIMEOUT_SECONDS = 10  # This applies to each of the SDK's four attempts.
_MOST_RECORDS = 1_000
_MOST_BYTES = 2_000_000
_BYTES_A_NUMBER, _BYTES_A_RECORD = 24, 300  # These are upper bounds on their sizes in JSON.


class PineconeBackend(VectorBackend):
    """Keeps all users' vectors in one namespace of a Pinecone index, since plans limit those.

    `index` is the name or the host of a vector index with the metric cosine or dotproduct.
    """

    lags = True

    def __init__(self, index: str, api_key: str | None = None) -> None:
        if not find_spec("pinecone"):
            raise MissingExtraError("pinecone")
        if not api_key:
            raise ConfigError("Pinecone needs PINECONE_API_KEY. Set it in the environment.")
        self._place, self._api_key = index, api_key
        self._client: Index | None = None

    def index(self, owner: str, space: str) -> VectorIndex:
        return _PineconeIndex(self, f"{owner}#{space}#")

    def spaces(self, owner: str) -> list[str]:
        return sorted({record.split("#")[1] for record in self.ids(f"{owner}#")})

    def pointer(self) -> Json:
        return {"backend": "pinecone", "place": self._place}

    def ids(self, prefix: str) -> list[str]:
        """Return the ids that start with a prefix. An id is `owner#space#key`."""
        with self.connected() as client:
            pages = client.list(prefix=prefix, namespace=NAMESPACE)
            return [str(record.id) for page in pages for record in page.vectors]

    @contextmanager
    def connected(self) -> Iterator["Index"]:
        """Yield the SDK's client, which retries by itself, with its errors turned into ours."""
        from pinecone import Index, Pinecone, PineconeError

        try:
            if self._client is None:
                account = Pinecone(self._api_key, timeout=_PINECONE_TIMEOUT_SECONDS)
                # An index's name has no dot or colon.
                is_host = "." in self._place or ":" in self._place
                client = account.index(host=self._place) if is_host else account.index(self._place)
                assert isinstance(client, Index)
                self._client = client
            yield self._client
        except PineconeError as error:
            cause = one_line(str(error)).replace(self._api_key, "***")[:300].rstrip(".")
            raise StorageError(
                f"Pinecone's index {self._place} failed: {cause}. Check the key, and that it is a "
                "vector index with the embedding model's dimension."
            ) from None


class _PineconeIndex(VectorIndex):
    def __init__(self, backend: PineconeBackend, prefix: str) -> None:
        self._backend, self._prefix = backend, prefix

    def _ids(self, keys: Keys) -> list[str]:
        return [f"{self._prefix}{key}" for key in keys.tolist()]

    def _keys(self, ids: list[str]) -> Keys:
        return np.array([int(each.removeprefix(self._prefix)) for each in ids], np.int64)

    def keys(self) -> Keys:
        return self._keys(self._backend.ids(self._prefix))

    def add(self, keys: Keys, vectors: Floats) -> None:
        # Pinecone refuses the zeros of a text that the model cannot read, so that gets a vector
        # which is as far from every query as an unrelated text's.
        vectors = np.where(vectors.any(axis=1, keepdims=True), vectors, np.eye(1, vectors.shape[1]))
        pairs = zip(self._ids(keys), vectors.tolist(), strict=True)
        records = [(record_id, vector, {"index": self._prefix}) for record_id, vector in pairs]
        record_bytes = vectors.shape[1] * _BYTES_A_NUMBER + _BYTES_A_RECORD
        size = min(_MOST_RECORDS, _MOST_BYTES // record_bytes)
        with self._backend.connected() as client:
            for start in range(0, len(records), size):
                client.upsert(vectors=records[start : start + size], namespace=NAMESPACE)

    def nearest(self, query: Floats, k: int) -> tuple[Keys, Floats]:
        with self._backend.connected() as client:
            matches = client.query(
                vector=query.tolist(),
                top_k=k,
                namespace=NAMESPACE,
                filter={"index": {"$eq": self._prefix}},
            ).matches
        scores = [match.score for match in matches]
        return self._keys([match.id for match in matches]), np.array(scores, np.float32)

    def remove(self, keys: Keys) -> None:
        from pinecone import NotFoundError

        ids = self._ids(keys)
        with self._backend.connected() as client:
            for start in range(0, len(ids), _MOST_RECORDS):
                # The namespace does not exist before its first vector.
                with suppress(NotFoundError):
                    client.delete(ids=ids[start : start + _MOST_RECORDS], namespace=NAMESPACE)


# Each class takes the backend's place and perhaps a secret, which defaults to the named setting.
BACKENDS: dict[str, tuple[Callable[..., VectorBackend], str | None]] = {
    "faiss": (FaissBackend, None),
    "milvus": (MilvusBackend, None),
    "pinecone": (PineconeBackend, "PINECONE_API_KEY"),
}


def open_backend(
    name: str, settings: Settings, place: Any, secret: str | None = None
) -> VectorBackend:
    """Return the backend of that name. It connects at first use."""
    if name not in BACKENDS:
        raise ConfigError(f"Only the program that set up the backend {name!r} can reach it.")
    backend, variable = BACKENDS[name]
    if variable and not secret:
        secret = settings.look_up(variable).value
    return backend(place, secret) if secret else backend(place)
