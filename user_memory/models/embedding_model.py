"""Runs sentence-embedding models on this machine."""

import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from user_memory.core.records import Progress, short_id
from user_memory.language.word_lists import ENGLISH_GRAMMAR
from user_memory.language.words import Floats, english_by_its_words, unnamed_words
from user_memory.models.model_files import ModelFiles, ModelUnavailableError, optimised_folder

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_MOST_TOKENS = 256
_MOST_THREADS = 4
_ENGLISH_BERT_VOCABULARY = 30_522
_GRAMMAR_WEIGHT = 0.3
# English words are mostly one token. Other languages and gibberish fall apart into scraps.
_FEWEST_LETTERS_PER_TOKEN = 2.7
_OPTIMISED_GRAPH = "graph"
_WEIGHTS_FILE_SETTING = "session.optimized_model_external_initializers_file_name"


def require_runtime() -> None:
    """Raise `NoRuntimeError` if onnxruntime is missing, so that nothing is downloaded in vain."""
    if find_spec("onnxruntime") is None:
        raise NoRuntimeError("onnxruntime is not installed")


def import_runtime() -> Any:
    """Import onnxruntime with its telemetry turned off, and return it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it starts.
    import onnxruntime

    return onnxruntime


class NoRuntimeError(ModelUnavailableError):
    """No local model can run here."""


class MultilingualModel:
    """The multilingual model, which gives a text and its translation nearly the same vector."""

    def __init__(self, progress: Progress | None, *, download: bool) -> None:
        from user_memory.models.reader import open_multilingual_encoder

        self._encoder = open_multilingual_encoder(progress, download=download)

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return one vector for each text."""
        return self._encoder.embed(texts)

    def embed_query(self, text: str) -> Floats:
        """Return the vector to search with."""
        vector: Floats = self._encoder.embed([text])[0]
        return vector

    def is_word(self, word: str) -> bool:
        """Return False: this model's tokens are parts of words, so it cannot tell a typo."""
        return False


class LocalModel:
    """A sentence-transformers model in ONNX form. Threads may share it."""

    def __init__(self, files: ModelFiles) -> None:
        try:
            with ThreadPoolExecutor(1) as pool:  # Both steps spend most time without the GIL.
                tokenizer = pool.submit(_open_tokenizer, files.tokenizer)
                self._session = _open_session(files.graph)
            self._tokenizer = tokenizer.result()
            self._inputs = [given.name for given in self._session.get_inputs()]
            self.dimensions = len(self._run("test"))
        except _loading_errors():
            raise ModelUnavailableError(
                f"The model in {files.tokenizer.parent} is damaged or is no embedding model"
            ) from None
        self._english_only = self._tokenizer.get_vocab_size() == _ENGLISH_BERT_VOCABULARY

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return one vector for each text, or zeros for a language that the model does not know."""
        # Run one text at a time. A quantised model scales by the whole batch, which would make a
        # text's vector depend on the other texts.
        if len(texts) < _MOST_THREADS:
            return np.array([self._vector(text) for text in texts], np.float32)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return np.array(list(pool.map(self._vector, texts)), np.float32)

    def embed_query(self, text: str) -> Floats:
        """Return a query's vector, in which "what is my" counts less than the topic's words."""
        return self._vector(text, by_topic=self._english_only)

    def is_word(self, word: str) -> bool:
        """Tell whether a word is in the model's vocabulary, and so is no typo."""
        return self._english_only and self._tokenizer.token_to_id(word) is not None

    def _vector(self, text: str, *, by_topic: bool = False) -> Floats:
        text = text[: _MOST_TOKENS * 10].encode(errors="replace").decode()
        if self._english_only and not self._is_english(text):
            # To such a model all texts in a foreign language look alike.
            return np.zeros(self.dimensions, np.float32)
        return self._run(text, by_topic=by_topic)

    def _run(self, text: str, *, by_topic: bool = False) -> Floats:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        output = self._session.run(None, feed)[0][0]
        if by_topic and output.ndim == 2:
            weights = [
                1 if _is_topical(t) else _GRAMMAR_WEIGHT for t in self._tokenizer.tokenize(text)
            ]
            output = output * np.array(weights, np.float32)[:, None]
        vector: Floats = output.mean(axis=0) if output.ndim == 2 else output
        return vector

    def _is_english(self, text: str) -> bool:
        verdict = english_by_its_words(text)
        if verdict is not None:
            return verdict
        unnamed = unnamed_words(text)
        tokens = len(self._tokenizer.encode(" ".join(unnamed), add_special_tokens=False))
        scraps = sum(map(len, unnamed)) < _FEWEST_LETTERS_PER_TOKEN * tokens
        return not (scraps and tokens > 2 * len(unnamed))


def _open_tokenizer(path: Path) -> "CompiledTokenizer":
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
    return tokenizer.compile()


def _loading_errors() -> tuple[type[Exception], ...]:
    errors = import_runtime().capi.onnxruntime_pybind11_state
    names = ("Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile")
    return (OSError, ValueError, errors.RuntimeException, *(getattr(errors, n) for n in names))


def _open_session(graph: Path) -> Any:
    """Open a graph, from a copy that is optimised already if one can be kept.

    Optimising is four fifths of the time that loading takes. The copy's weights are mapped from
    their file, so those of the words that no text uses take no memory.
    """
    runtime = import_runtime()
    levels = runtime.GraphOptimizationLevel

    def session(path: Path, level: Any, save_in: Path | None = None) -> Any:
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = level
        if save_in:
            options.optimized_model_filepath = str(save_in / _OPTIMISED_GRAPH)
            options.add_session_config_entry(_WEIGHTS_FILE_SETTING, "weights")
        return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    folder = optimised_folder(graph, f"{runtime.__version__} {platform.machine()}")
    if folder:
        with suppress(*_loading_errors()):
            return session(folder / _OPTIMISED_GRAPH, levels.ORT_DISABLE_ALL)
        # The cache may be read-only or full. A higher level would tie the copy to this processor.
        with suppress(*_loading_errors()), _filling(folder) as scratch:
            return session(graph, levels.ORT_ENABLE_EXTENDED, save_in=scratch)
    return session(graph, levels.ORT_ENABLE_ALL)


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `folder` once the files made in it are on the disk."""
    scratch = folder.with_name(f"{folder.name}.{short_id()}.tmp")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for path in scratch.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_topical(token: str) -> bool:
    return token.lstrip("#").isalnum() and token not in ENGLISH_GRAMMAR and token != "user"
