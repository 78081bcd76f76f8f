"""What turns text into vectors: the local model, an endpoint, or a class of your own.

Moves a question's vector towards the notes that usually answer it.

"Which dishes should I try?" is far from "I am vegan" for a similarity model. `topics.bin` holds,
for each line of `topics.tsv`, each built-in model's mean vector of the questions and of the notes.
"""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.resources import files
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
    """Each row scaled to length 1."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, np.float32)


class Embedder(ABC):
    """Turns texts into vectors. Subclass it, with `name` and `embed`, to use your own model."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Vectors are kept under this name, so it must change when they would."""

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Floats:
        """One row for each text, of any length. A row of zeros matches nothing."""

    def ready(self, progress: Progress | None = None) -> bool:
        """False if search must do without meaning. `progress` counts the bytes of a download."""
        return True

    def embed_query(self, query: str) -> Floats:
        """The vector to search with, for a model that treats questions differently."""
        return unit(self.embed([query])[0])

    def is_word(self, word: str) -> bool:
        """True if the word is known to be spelt correctly."""
        return False

    @cached_property
    def floor(self) -> float:
        """The cosine of unrelated texts, which is near 0 for some models and 0.8 for others."""
        vectors = unit(self.embed(_UNRELATED))
        cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        return float(np.clip(np.median(cosines), 0, 0.9))


class LocalEmbedder(Embedder):
    """`multilingual`, or an ONNX model from Hugging Face or a folder. Loaded once a process."""

    def __init__(self, model: str) -> None:
        is_multilingual = model.lower() in (MULTILINGUAL, model_files.MULTILINGUAL.lower())
        self._name = MULTILINGUAL if is_multilingual else model
        if self._name in _FLOORS:
            self.floor = _FLOORS[self._name]

    @property
    def name(self) -> str:
        return self._name

    def embed(self, texts: Sequence[str]) -> Floats:
        return self.model().embed(texts)

    def embed_query(self, query: str) -> Floats:
        return towards_answers(unit(self.model().embed_query(query)), self._name)

    def is_word(self, word: str) -> bool:
        return self._name in _models and _models[self._name].is_word(word)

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

    def problem(self) -> ModelUnavailableError | None:
        """Why the model cannot be used as it is now, if it cannot."""
        try:
            self.model()
        except ModelUnavailableError as error:
            return error
        return None

    def model(
        self, *, download: bool = False, progress: Progress | None = None
    ) -> LocalModel | MultilingualModel:
        """The loaded model. `progress` counts the bytes of a download."""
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
    """An OpenAI-compatible embeddings endpoint. Texts and queries are sent to it."""

    _BATCH, _SMALL_BATCH = 64, 10  # some servers take no more than 10 inputs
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
        except ProviderError:  # it refused this request, perhaps for its size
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
    """The one that EMBEDDING_MODEL names."""
    name = settings.embedding_model or "none"
    if name.lower() == "none":
        return None
    if name.lower().startswith(_ENDPOINT):
        return OpenAIEmbedder(settings, name[len(_ENDPOINT) :])
    return LocalEmbedder(name)


def model_state(settings: Settings) -> tuple[bool, str]:
    """Whether search works as it is set up, and one line about it. Uses no network."""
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


_OFF_TOPIC = 0.2  # up to this cosine with a topic's questions, the query is left alone
_STRONGEST = 0.35
_PULL = 2.5
_TEMPERATURE = 0.05


@cache
def _topics(model: str) -> Floats | None:
    content = unpack(files(__package__).joinpath("topics.bin").read_bytes())
    assert content, "topics.bin is damaged; reinstall user-memory"
    return content[0][model].astype(np.float32) if model in content[0] else None


def towards_answers(query: Floats, model: str) -> Floats:
    """The moved vector; the same one for a model that has no topics."""
    fitted = _topics(model)
    if fitted is None:
        return query
    questions, notes = fitted
    cosines = questions @ query
    shares = np.exp(cosines / _TEMPERATURE)
    weights = shares / shares.sum() * (cosines - _OFF_TOPIC).clip(0, _STRONGEST)
    moved: Floats = query + _PULL * weights @ notes
    return moved
