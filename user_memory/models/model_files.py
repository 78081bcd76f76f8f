"""Finds a model's files, and downloads them once into the Hugging Face cache."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from user_memory.core.errors import ProviderError
from user_memory.core.records import Progress, digest
from user_memory.core.text import one_line

log = logging.getLogger(__name__)

ENGLISH_SEARCH = "Xenova/all-MiniLM-L6-v2"
ENGLISH_READER = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Our thresholds and adapters fit these very weights.
_REVISIONS = {
    ENGLISH_SEARCH: "751bff37182d3f1213fa05d7196b954e230abad9",
    ENGLISH_READER: "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}

_TOKENIZER = "tokenizer.json"
ONNX = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
SAFETENSORS = ("model.safetensors",)

ANSWER_SECONDS = 10  # How long the hub may take to say whether it has a file.
_PAUSES_SECONDS = (1, 2, 4)  # The waits before a busy hub is asked again.
_LONGEST_PAUSE_SECONDS = 30

_CLIENT_SETTINGS = {
    "HF_HUB_DISABLE_TELEMETRY": True,
    "HF_HUB_DISABLE_XET": True,  # Xet is a second client, with logs and timeouts of its own.
    "DOWNLOAD_CHUNK_SIZE": 1 << 18,  # The default, 10 MiB, would make the progress bar jump.
}
_downloading = threading.Lock()

Result = TypeVar("Result")


class ModelUnavailableError(ProviderError):
    """The local model is missing or damaged."""


class ModelFiles(NamedTuple):
    tokenizer: Path
    graph: Path  # For a model that we run on a graph of our own, this is its safetensors file.


def find(name: str, weights: Sequence[str] = ONNX) -> ModelFiles | None:
    """Return a model's files from the folder `name` or the Hugging Face cache, or None."""
    with suppress(OSError):
        folder = Path(name).expanduser()
        # A stranger's repository may hold a folder with the name of one of our own models.
        if name in _REVISIONS or not folder.is_dir():
            hub = _cache_folder() / f"models--{name.replace('/', '--')}"
            revision = _REVISIONS.get(name) or (hub / "refs/main").read_text().strip()
            folder = hub / "snapshots" / revision
        for choice in weights:
            if (folder / choice).is_file() and (folder / _TOKENIZER).is_file():
                return ModelFiles(folder / _TOKENIZER, folder / choice)
    return None


def optimised_folder(graph: Path, runtime: str) -> Path | None:
    """Return where to keep what that runtime makes of a graph, or None if it is not our own model.

    The folder is inside the model's own, so that deleting the model from the cache removes it.
    """
    home = _cache_folder() / f"models--{ENGLISH_SEARCH.replace('/', '--')}"
    if not graph.is_relative_to(home):
        return None
    status = graph.stat()
    return home / "optimised" / digest(runtime, graph.name, status.st_size, status.st_mtime_ns)


def download(
    name: str,
    weights: Sequence[str] = ONNX,
    *,
    afresh: bool = False,
    progress: Progress | None = None,
) -> ModelFiles:
    """Fetch a model's tokenizer, and the first of the `weights` files that the hub has.

    `afresh` replaces files that are already in the cache, and `progress` counts bytes. A failure
    raises `ModelUnavailableError` with its cause.
    """
    is_folder = name not in _REVISIONS and Path(name).expanduser().is_dir()
    if is_folder or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise ModelUnavailableError(
            f"{name} is not a folder with a usable {_TOKENIZER} and {weights[-1]}"
        )
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
        raise ModelUnavailableError(f"The model {name} is not downloaded and HF_HUB_OFFLINE is set")
    import httpx2

    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    try:
        with _downloading, _quiet_client():
            return _fetch(name, weights, endpoint, afresh, progress)
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        host = re.sub(r"^\w+://(.*@)?", "", endpoint)
        raise ModelUnavailableError(
            f"The model {name} could not be downloaded from {host} ({_cause(error)}; "
            "HF_ENDPOINT can name a mirror)"
        ) from None


def _fetch(
    name: str, weights: Sequence[str], endpoint: str, afresh: bool, progress: Progress | None
) -> ModelFiles:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError

    revision = _REVISIONS.get(name, "main")

    def size_of(file: str) -> int:
        # Unlike a download, this fails at once on a machine that is offline.
        url = hf_hub_url(name, file, revision=revision, endpoint=endpoint)
        return _retried(lambda: get_hf_file_metadata(url, timeout=ANSWER_SECONDS)).size or 0

    sizes = {_TOKENIZER: size_of(_TOKENIZER)}
    for choice in weights:
        with suppress(RemoteEntryNotFoundError):
            sizes[choice] = size_of(choice)
            break
    else:
        raise FileNotFoundError(f"it has no {weights[-1]}")
    total, arrived = sum(sizes.values()), 0
    log.warning("Downloading %s (%d MB). This happens once.", name, total / 1e6)

    def count(more: int) -> None:
        nonlocal arrived
        arrived += more
        if progress and total:
            progress(min(arrived, total), total)

    def fetch(file: str) -> Path:
        options: dict[str, Any] = {
            "revision": revision,
            "endpoint": endpoint,
            "cache_dir": _cache_folder(),
        }
        options |= {"force_download": afresh, "tqdm_class": _byte_counter(count)}
        return Path(_retried(lambda: hf_hub_download(name, file, **options)))

    files = ModelFiles(*map(fetch, sizes))
    count(total)  # A file that was already in the cache has not been counted.
    return files


def _byte_counter(count: Callable[[int], None]) -> type:
    """Return a stand-in for the client's progress bar, which passes each step to `count`."""

    class Counter(nullcontext[Any]):
        update = staticmethod(count)

        def __init__(self, **_: object) -> None:
            super().__init__(self)

    return Counter


def _retried(request: Callable[[], Result]) -> Result:
    """Make the request, and again after a pause while the hub answers 429 or a server error.

    The hub's client does not do so for every kind of request.
    """
    from huggingface_hub.errors import HfHubHTTPError

    for pause in _PAUSES_SECONDS:
        try:
            return request()
        except HfHubHTTPError as error:
            status, asked = (
                error.response.status_code,
                error.response.headers.get("Retry-After", ""),
            )
            seconds = int(asked) if asked.isdecimal() else pause
            if (status != 429 and status < 500) or seconds > _LONGEST_PAUSE_SECONDS:
                raise
            time.sleep(seconds)
    return request()


def _cause(error: BaseException) -> str:
    """Say in a few words what went wrong first. The hub's client wraps that in general advice."""
    import httpx2

    while error.__cause__ and not isinstance(error, httpx2.HTTPError):
        error = error.__cause__
    if response := getattr(error, "response", None):
        return f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if isinstance(error, httpx2.TimeoutException):
        return "it did not answer in time"
    return one_line(str(error))[:200].rstrip(". ") or type(error).__name__


@contextmanager
def _quiet_client() -> Iterator[None]:
    """Turn off the telemetry and the log of the hub's client, and restore the program's after."""
    from huggingface_hub import constants

    client_log = logging.getLogger("huggingface_hub")
    level, settings = client_log.level, {name: vars(constants)[name] for name in _CLIENT_SETTINGS}
    client_log.setLevel(logging.CRITICAL)
    vars(constants).update(_CLIENT_SETTINGS)
    try:
        yield
    finally:
        client_log.setLevel(level)
        vars(constants).update(settings)


def _cache_folder() -> Path:
    """Return the Hugging Face cache. Asking its client would slow down every start."""
    setting = os.environ.get
    home = setting("HF_HOME") or f"{setting('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser()
