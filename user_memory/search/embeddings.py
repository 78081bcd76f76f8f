"""Embedders, which turn text into vectors with a local model, an endpoint or a class of yours."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from user_memory.core.errors import ProviderError
from user_memory.core.records import Progress
from user_memory.core.settings import DEFAULT_EMBEDDING_MODEL as DEFAULT_MODEL
from user_memory.core.settings import Settings
from user_memory.language.words import Floats
from user_memory.models import model_files
from user_memory.models.embedding_model import (
    LocalModel,
    MultilingualModel,
    NoRuntimeError,
    import_runtime,
    require_runtime,
)
from user_memory.models.endpoint import (
    ProviderFaultError,
    ProviderUnavailableError,
    open_client,
    provider_errors,
)
from user_memory.models.model_files import ModelUnavailableError
from user_memory.search.blobs import unpack

if TYPE_CHECKING:
    from openai import OpenAI

log = logging.getLogger(__name__)

MULTILINGUAL = "multilingual"

_ENDPOINT = "openai:"
_FLOORS = {DEFAULT_MODEL: 0.0, MULTILINGUAL: 0.05}
_UNRELATED = (
    "The invoice is due on Friday.",
    "How do volcanoes erupt?",
    "She plays the violin.",
    "Which train goes north?",
    "Cats sleep a lot.",
    "Is this jacket waterproof?",
)

_models: dict[str, LocalModel | MultilingualModel] = {}
_failed_at: dict[str, float] = {}  # By a model's name, when it last could not be had.
_RETRY_SECONDS = 600
_loading = threading.Lock()


def unit(vectors: Floats) -> Floats:
    """Return the vectors scaled to length 1."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, np.float32)


class Embedder(ABC):
    """Turns texts into vectors. Subclass it, with `name` and `embed`, to use your own model."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name under which vectors are kept. It must change whenever the vectors would."""

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Floats:
        """Return one vector for each text. They need not have length 1, and zeros match nothing."""

    def ready(self, progress: Progress | None = None) -> bool:
        """Load or fetch the model, and tell whether it can be used. `progress` counts bytes."""
        return True

    def embed_query(self, query: str) -> Floats:
        """Return the vector to search with. Override this if questions are embedded differently."""
        return unit(self.embed([query])[0])

    def is_word(self, word: str) -> bool:
        """Tell whether a word is known to be spelt correctly."""
        return False

    @cached_property
    def floor(self) -> float:
        """The usual cosine of unrelated texts: near 0 for some models and 0.8 for others."""
        vectors = unit(self.embed(_UNRELATED))
        cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        return float(np.clip(np.median(cosines), 0, 0.9))


class LocalEmbedder(Embedder):
    """Runs `multilingual`, or an ONNX model from Hugging Face or a folder, on this machine."""

    def __init__(self, model: str) -> None:
        is_multilingual = model.lower() in (MULTILINGUAL, model_files.MULTILINGUAL.lower())
        self._name = MULTILINGUAL if is_multilingual else model
        if self._name in _FLOORS:
            self.floor = _FLOORS[self._name]

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_loaded(self) -> bool:
        """Whether this process has loaded the model."""
        return self._name in _models

    def embed(self, texts: Sequence[str]) -> Floats:
        return self.model().embed(texts)

    def embed_query(self, query: str) -> Floats:
        return towards_answers(unit(self.model().embed_query(query)), self._name)

    def is_word(self, word: str) -> bool:
        return self.is_loaded and _models[self._name].is_word(word)

    def ready(self, progress: Progress | None = None) -> bool:
        # A server must get the model in the end, but must not wait for the hub at every search.
        failed_at = _failed_at.get(self._name)
        download = failed_at is None or time.monotonic() > failed_at + _RETRY_SECONDS
        try:
            self.model(download=download, progress=progress)
        except ModelUnavailableError as error:
            if download:
                _failed_at[self._name] = time.monotonic()
            if failed_at is None:
                log.warning("%s, so search uses words only. %s", error, _remedy(error))
            return False
        return True

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Load the model on another thread while the block runs, without downloading it."""
        with ThreadPoolExecutor(1) as pool:
            if not self.is_loaded:
                pool.submit(self.problem)
                # Beside a busy thread, an import would wait for the GIL after each file it reads.
                with suppress(ImportError):
                    import_runtime()
            yield

    def problem(self) -> ModelUnavailableError | None:
        """Load the model without downloading it, and return the error if that fails."""
        try:
            self.model()
        except ModelUnavailableError as error:
            return error
        return None

    def model(
        self, *, download: bool = False, progress: Progress | None = None
    ) -> LocalModel | MultilingualModel:
        """Return the model, which is loaded once a process. `progress` counts downloaded bytes."""
        if self._name not in _models:
            with _loading:
                if self._name not in _models:
                    _models[self._name] = self._load(download, progress)
        return _models[self._name]

    def _load(self, download: bool, progress: Progress | None) -> LocalModel | MultilingualModel:
        require_runtime()
        if self._name == MULTILINGUAL:
            return MultilingualModel(progress, download=download)
        files = model_files.find(self._name)
        if not files and not download:
            raise ModelUnavailableError(f"The model {self._name} is not on this machine")
        return LocalModel(files or model_files.download(self._name, progress=progress))


def _remedy(error: ModelUnavailableError) -> str:
    if isinstance(error, NoRuntimeError):
        return "Run `pip install onnxruntime`, or set EMBEDDING_MODEL to openai:MODEL or none."
    return "Run `user-memory doctor --repair`, or set EMBEDDING_MODEL=none."


class OpenAIEmbedder(Embedder):
    """Sends texts and queries to an OpenAI-compatible embeddings endpoint."""

    _BATCH, _SMALL_BATCH = 64, 10  # Some servers take no more than 10 inputs a request.
    _MOST_BYTES = 6_000  # A token has at least one, so a text stays within the usual 8,192 tokens.

    def __init__(
        self,
        settings: Settings,
        model: str,
        api_key: str | None = None,
        base_url: str | None = None,
        dimensions: int | None = None,
    ) -> None:
        self._settings = settings
        self._model, self._api_key, self._base_url = model, api_key, base_url
        self._batch = self._BATCH
        self._options: dict[str, Any] = {"dimensions": dimensions} if dimensions else {}

    @cached_property
    def _client(self) -> "OpenAI":
        own_server = self._base_url or self._settings.openai_base_url
        key = self._api_key or self._settings.openai_api_key or ("no-key" if own_server else None)
        return open_client(self._settings, "openai", key, self._base_url)

    @property
    def name(self) -> str:
        return f"{_ENDPOINT}{self._model} at {self._client.base_url}"

    def embed(self, texts: Sequence[str]) -> Floats:
        size = self._batch
        try:
            batches = (texts[start : start + size] for start in range(0, len(texts), size))
            return np.concatenate([self._request(batch) for batch in batches])
        except (ProviderFaultError, ProviderUnavailableError):
            raise
        except ProviderError:  # The server refused this request, perhaps for its size.
            if min(size, len(texts)) <= self._SMALL_BATCH:
                raise
        self._batch = self._SMALL_BATCH
        return self.embed(texts)

    def _request(self, texts: Sequence[str]) -> Floats:
        client = self._client
        openings = (text.encode(errors="replace")[: self._MOST_BYTES] for text in texts)
        inputs = [opening.decode(errors="ignore") for opening in openings]
        with provider_errors(client, "openai"):
            reply = client.embeddings.with_raw_response.create(
                model=self._model, input=inputs, encoding_format="float", **self._options
            ).http_response.json()
        try:
            rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
            vectors = np.array([row["embedding"] for row in rows], np.float32)
            if vectors.shape[1] and len(vectors) == len(texts) and np.isfinite(vectors).all():
                return vectors
        except (AttributeError, LookupError, TypeError, ValueError):
            pass
        raise ProviderError(
            f"openai ({client.base_url.host}) did not send one embedding for each text. "
            "Check EMBEDDING_MODEL and OPENAI_BASE_URL."
        )


def configured_embedder(settings: Settings) -> Embedder | None:
    """Return the embedder that EMBEDDING_MODEL names, or None for "none"."""
    name = settings.embedding_model or "none"
    if name.lower() == "none":
        return None
    if name.lower().startswith(_ENDPOINT):
        return OpenAIEmbedder(settings, name[len(_ENDPOINT) :])
    return LocalEmbedder(name)


def model_state(settings: Settings) -> tuple[bool, str]:
    """Tell whether the search model is usable, with a line about it. This uses no network."""
    embedder = configured_embedder(settings)
    if embedder is None:
        return True, "EMBEDDING_MODEL is none: search uses words only."
    if not isinstance(embedder, LocalEmbedder):
        return True, f"{settings.embedding_model}: texts and queries are sent to that endpoint."
    if problem := embedder.problem():
        return False, f"{problem}. {_remedy(problem)}"
    return True, f"{embedder.name} is ready."


def fetch_model(settings: Settings, progress: Progress | None = None) -> None:
    """Download the local model if it is missing or damaged. `progress` counts bytes."""
    embedder = configured_embedder(settings)
    if not isinstance(embedder, LocalEmbedder):
        return
    problem = embedder.problem()
    if problem is None or isinstance(problem, NoRuntimeError):
        return
    try:
        if embedder.name == MULTILINGUAL:
            embedder.model(download=True, progress=progress)
        else:
            damaged = model_files.find(embedder.name) is not None
            files = model_files.download(embedder.name, afresh=damaged, progress=progress)
            LocalModel(files)
    except ModelUnavailableError as error:
        raise ProviderError(f"{error}. Check the network and EMBEDDING_MODEL.") from None


_OFF_TOPIC = 0.2  # A query is left alone unless its cosine with a topic's questions exceeds this.
_STRONGEST = 0.35
_PULL = 2.5
_TEMPERATURE = 0.05


@cache
def _topics(model: str) -> Floats | None:
    content = unpack(Path(__file__).with_name("topics.bin").read_bytes())
    assert content, "topics.bin is damaged; reinstall user-memory"
    return content[0][model].astype(np.float32) if model in content[0] else None


def towards_answers(query: Floats, model: str) -> Floats:
    """Move a question's vector towards the notes that usually answer questions on its topic.

    To a similarity model, "Which dishes should I try?" is far from "I am vegan". For each line of
    `topics.tsv`, `topics.bin` holds the mean vectors of its questions and of its notes. Only the
    built-in models have them, and another model's vector is returned as it is.
    """
    fitted = _topics(model)
    if fitted is None:
        return query
    questions, notes = fitted
    cosines = questions @ query
    shares = np.exp(cosines / _TEMPERATURE)
    weights = shares / shares.sum() * (cosines - _OFF_TOPIC).clip(0, _STRONGEST)
    moved: Floats = query + _PULL * weights @ notes
    return moved
