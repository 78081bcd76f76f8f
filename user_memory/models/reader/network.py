"""A base model with an adapter merged in, run by onnxruntime at 8 bits.

graphs/ holds one transformer layer for each base, without weights. They are filled in here, a layer
at a time, which takes a fraction of a second and leaves no converted copy on disk.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from user_memory.language.words import Floats
from user_memory.models.model_files import ModelUnavailableError
from user_memory.models.reader.bases import LAYERS, MOST_TOKENS, Pretrained, Tokens

GRAPHS = Path(__file__).parent / "graphs"
_MOST_THREADS = 4
# With 127, an x86 processor without VNNI would overflow as it adds two products in 16 bits.
_LARGEST_WEIGHT = 63

Item = TypeVar("Item")


def runtime() -> ModuleType:
    """Import onnxruntime. Raises ModelUnavailableError on a platform that has no build of it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when it starts
    try:
        import onnxruntime
    except ImportError:
        raise ModelUnavailableError("onnxruntime is not installed") from None
    module: ModuleType = onnxruntime
    return module


class Network:
    """Turns tokens into the last layer's vectors. Threads may share it."""

    def __init__(self, pretrained: Pretrained, adapter: Mapping[str, Floats]) -> None:
        self._pretrained = pretrained
        graph = GRAPHS / f"{pretrained.base.name}.onnx"
        self._layers = [
            _session(graph, _layer_weights(pretrained, adapter, layer)) for layer in range(LAYERS)
        ]

    def run(self, tokens: Tokens) -> Floats:
        """Return the last layer's vector for each token."""
        *_, states = self.layer_by_layer(tokens)
        return states

    def layer_by_layer(self, tokens: Tokens) -> Iterator[Floats]:
        """Yield each layer's vectors in turn, so that a caller can stop early.

        Texts are never batched: 8 bits are scaled to a whole batch, so one text would change the
        result for another.
        """
        feed: dict[str, NDArray[Any]] = {"states": self._pretrained.inputs(tokens)}
        if self._pretrained.base.relative:
            feed |= _distances(len(tokens.ids), self._pretrained.base.heads)
        for layer in self._layers:
            feed["states"] = layer.run(None, feed)[0]
            yield feed["states"]


def in_parallel(work: Callable[[Item], Floats], items: Sequence[Item]) -> list[Floats]:
    """Apply `work` to each item, on the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS, len(items))
    if threads <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def _distances(length: int, heads: int) -> dict[str, NDArray[np.int64]]:
    """Return the part of the table of distances that a text needs, and each pair's place in it."""
    places = np.arange(length, dtype=np.int64)
    distance = places[:, None] - places[None, :] + length - 1
    return {
        "first": np.array([MOST_TOKENS - length], np.int64),
        "last": np.array([MOST_TOKENS + length - 1], np.int64),
        "to_key": np.tile(distance, (heads, 1, 1)),
        "to_query": np.tile(distance.T, (heads, 1, 1)),
    }


def _layer_weights(
    pretrained: Pretrained, adapter: Mapping[str, Floats], layer: int
) -> dict[str, NDArray[Any]]:
    base, weights = pretrained.base, pretrained.weights
    filled: dict[str, NDArray[Any]] = {}
    for ours, theirs in base.norms(layer).items():
        filled[f"{ours}_scale"] = weights[f"{theirs}.weight"]
        filled[f"{ours}_shift"] = weights[f"{theirs}.bias"]
    for ours, theirs in base.matrices(layer).items():
        matrix, bias = weights[f"{theirs}.weight"], weights[f"{theirs}.bias"]
        if adapter:
            matrix += adapter[f"{layer}.{ours}.up"] @ adapter[f"{layer}.{ours}.down"]
        scale = np.abs(matrix).max(axis=1).clip(min=1e-12) / _LARGEST_WEIGHT
        filled[ours] = np.rint(matrix.T / scale).astype(np.int8)
        filled[f"{ours}_scale"], filled[f"{ours}_bias"] = scale, bias
        if base.relative and ours in ("query", "key"):
            projected = matrix @ pretrained.distances().T + bias[:, None]
            filled[f"distance_{ours}"] = projected.reshape(base.heads, -1, projected.shape[1])
    return filled


def _session(graph: Path, weights: Mapping[str, NDArray[Any]]) -> Any:
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # each layer would keep an arena of its own
    arrays = [np.ascontiguousarray(array) for array in weights.values()]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
