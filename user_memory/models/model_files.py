"""Finding a model's files, and downloading them once into the Hugging Face cache."""

import logging
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from user_memory.core.errors import ProviderError
from user_memory.core.records import Progress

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

# The hub's client runs in a process of its own because it cannot be interrupted, and lets the
# environment override its timeouts. Its telemetry and its log are kept out this way too.
_DOWNLOAD = """
import signal, sys
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import RemoteEntryNotFoundError

name, revision, timeout, afresh, tokenizer, *choices = sys.argv[1:]
constants.DOWNLOAD_CHUNK_SIZE = 2**15  # so that the file grows on a slow link too
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # the client then removes its partial file

def size(file):  # fails without retries
    url = hf_hub_url(name, file, revision=revision)
    return get_hf_file_metadata(url, timeout=float(timeout)).size or 0

total = size(tokenizer)
for weights in choices:
    try:
        total += size(weights)
        break
    except RemoteEntryNotFoundError:
        pass
print(total, flush=True)
for file in (tokenizer, weights):
    hf_hub_download(name, file, revision=revision, force_download=bool(afresh))
"""
_DOWNLOAD_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # plain HTTP writes as it goes, which is how we see progress
}


class ModelUnavailableError(ProviderError):
    """The local model is missing or damaged."""


class ModelFiles(NamedTuple):
    tokenizer: Path
    graph: Path  # or, for a model that we run on a graph of our own, its safetensors


def find(name: str, weights: Sequence[str] = ONNX) -> ModelFiles | None:
    """The files in the folder `name`, else those of that hub model in the cache."""
    with suppress(OSError):
        folder = Path(name).expanduser()
        if not folder.is_dir():
            hub = _hub_folder(name)
            revision = _REVISIONS.get(name) or (hub / "refs/main").read_text().strip()
            folder = hub / "snapshots" / revision
        for choice in weights:
            if (folder / choice).is_file() and (folder / _TOKENIZER).is_file():
                return ModelFiles(folder / _TOKENIZER, folder / choice)
    return None


def download(
    name: str,
    weights: Sequence[str] = ONNX,
    *,
    silence: float = 8,
    longest: float = math.inf,
    afresh: bool = False,
    progress: Progress | None = None,
) -> ModelFiles:
    """Fetch the tokenizer and the first of `weights` that the hub has. `progress` counts bytes.

    It gives up after `silence` seconds without a byte, or `longest` seconds in all.
    """
    if Path(name).expanduser().is_dir() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise ModelUnavailableError(
            f"{name} is not a folder with a usable {_TOKENIZER} and {weights[-1]}"
        )
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
        raise ModelUnavailableError(f"The model {name} is not downloaded and HF_HUB_OFFLINE is set")
    revision = _REVISIONS.get(name, "main")
    arguments = [name, revision, str(silence / 2), "1" if afresh else "", _TOKENIZER, *weights]
    with tempfile.TemporaryFile() as printed:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _DOWNLOAD, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=subprocess.DEVNULL,
            env=os.environ | _DOWNLOAD_ENVIRONMENT,
        )
        try:
            _watch(child, name, silence, longest, _reporter(name, printed, progress))
        finally:
            _stop(child)
    files = find(name, weights)
    if child.returncode or not files:
        raise ModelUnavailableError(f"The model {name} could not be downloaded from Hugging Face")
    return files


def _hub_folder(name: str) -> Path:
    setting = os.environ.get
    home = setting("HF_HOME") or f"{setting('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser() / f"models--{name.replace('/', '--')}"


def _reporter(name: str, printed: IO[bytes], progress: Progress | None) -> Callable[[int], None]:
    """What to call with the count of bytes that have arrived."""
    total = 0

    def report(done: int) -> None:
        nonlocal total
        if not total:
            printed.seek(0)
            total = int(printed.read() or 0)
            if total:  # only now, so that being offline costs one warning and not two
                log.warning("Downloading %s (%d MB). This happens once.", name, total / 1e6)
        if progress and total:
            progress(min(done, total), total)

    return report


def _watch(
    child: "subprocess.Popen[bytes]",
    name: str,
    silence: float,
    longest: float,
    report: Callable[[int], None],
) -> None:
    """Return when the download has ended or is to be given up."""
    started = last_byte = time.monotonic()
    on_disk, arrived = _bytes_on_disk(name), 0
    while child.poll() is None:
        time.sleep(0.05)
        now, before, on_disk = time.monotonic(), on_disk, _bytes_on_disk(name)
        if on_disk > before:
            last_byte = now
            arrived += on_disk - before
            report(arrived)
        if now - last_byte > silence or now - started > longest:
            return
    if child.returncode == 0:
        report(sys.maxsize)


def _bytes_on_disk(name: str) -> int:
    # The client moves a finished file from blobs/ to snapshots/ where links are not to be had.
    total = 0
    for path in _hub_folder(name).rglob("*"):
        with suppress(OSError):  # it was renamed while we looked
            total += path.lstat().st_size
    return total


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    try:
        child.wait(1)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
