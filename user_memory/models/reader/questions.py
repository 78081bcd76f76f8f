"""The questions that the reader answers, each with an adapter of its own."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from user_memory.core.records import Progress
from user_memory.language.words import Floats, may_be_english
from user_memory.models.model_files import ModelUnavailableError
from user_memory.models.reader.bases import (
    ENGLISH,
    Base,
    Pretrained,
    Tokens,
    base_named,
    open_pretrained,
)
from user_memory.models.reader.network import Network, in_parallel, runtime

ADAPTERS = Path(__file__).parent / "adapters"
ENDS, SAME, BOTH, PARTLY = range(4)  # the columns of `compare`
PERSON, PROJECT, NEITHER = range(3)  # the columns of `classify`
ANSWERS = {"pairs": 4, "messages": 3, "entailment": 3}
EARLY_LAYERS = 3  # after these, a small head of its own gives a first answer about a passage
_PLAINLY_NEITHER = 0.93  # the first answer stands if every part is NEITHER with this probability
_ENTAILMENT = 1  # between contradiction and neutral
_VERSION = 2  # raise it when a change to this package alters answers

TextPair = tuple[str, str]


class Passage(NamedTuple):
    """A stretch of a message, cut into the parts that are to be judged."""

    context: str  # what came before it in the conversation
    parts: tuple[str, ...]


def adapter_path(base: Base, task: str) -> Path:
    """Return the file with the weights for the task `pairs` or `messages`."""
    return ADAPTERS / f"{base.name}-{task}.safetensors"


def tagged(tag: str, note: str) -> str:
    """Put a tag before a note. `compare` expects this when both notes have the same first tag."""
    return f"[{tag.replace('_', ' ')}] {note}"


def entailment_head(pretrained: Pretrained) -> dict[str, Floats]:
    """Return the English base's own head, from which the head for pairs starts its training."""
    theirs = {"hidden": "pooler.dense", "answer": "classifier"}
    return {
        f"{ours}.{part}": pretrained.weights[f"{theirs[ours]}.{part}"]
        for ours in theirs
        for part in ("weight", "bias")
    }


class _Classifier:
    """A base model with the adapter and the head for one question."""

    def __init__(
        self, pretrained: Pretrained, adapter: Mapping[str, Floats], head: Mapping[str, Floats]
    ) -> None:
        self._pretrained = pretrained
        self._network = Network(pretrained, adapter)
        self._head = {name: array for name, array in head.items() if not name[0].isdigit()}

    def of_pair(self, texts: TextPair) -> Floats:
        """Return the probability of each answer for two texts."""
        tokens = self._pretrained.tokens(*texts)
        states = self._network.run(tokens)
        if self._pretrained.base is ENGLISH:
            features = states[0]
        else:
            # This base was trained to put a text's meaning in the mean of its tokens.
            one, other = states[: tokens.split].mean(axis=0), states[tokens.split :].mean(axis=0)
            features = np.concatenate([one, other, np.abs(one - other), one * other])
        return self._probabilities(features)

    def of_parts(self, passage: Passage) -> Floats:
        """Return a row of probabilities for each part. One run of the model serves them all.

        The run stops after the first few layers if they already show that no part is a fact.
        """
        tokens = self._pretrained.tokens_in_parts(*passage)
        layers = self._network.layer_by_layer(tokens)
        *_, states = islice(layers, EARLY_LAYERS)
        early = np.array([_softmax(self._linear("early", row)) for row in _by_part(states, tokens)])
        if early[:, NEITHER].min() > _PLAINLY_NEITHER:
            return early
        *_, states = layers
        return np.array([self._probabilities(row) for row in _by_part(states, tokens)])

    def _probabilities(self, features: Floats) -> Floats:
        return _softmax(self._linear("answer", _gelu(self._linear("hidden", features))))

    def _linear(self, name: str, vector: Floats) -> Floats:
        # The operator `@` would wake BLAS's threads for every call.
        product = np.einsum("ij,j->i", self._head[f"{name}.weight"], vector)
        return np.asarray(product + self._head[f"{name}.bias"], np.float32)


def _by_part(states: Floats, tokens: Tokens) -> list[Floats]:
    """Give each part the mean of its own tokens, followed by the mean of the whole passage."""
    whole, spans = states.mean(axis=0), pairwise((tokens.split, *tokens.ends))
    return [np.concatenate([states[start:end].mean(axis=0), whole]) for start, end in spans]


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max())
    return np.asarray(odds / odds.sum(), np.float32)


def _gelu(x: Floats) -> Floats:
    return np.asarray(x / 2 * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))), np.float32)


class Reader:
    """The local model that compares two notes, and tells which parts of a message are facts.

    It reads 125 tokens at a time, and cuts the longest text first. An answer does not depend on
    what else was asked. Threads may share it.
    """

    def __init__(self, pretrained: Pretrained) -> None:
        self._pretrained = pretrained
        self._classifiers: dict[str, _Classifier] = {}
        self._loading = threading.Lock()
        self.english_only = pretrained.base is ENGLISH

    @property
    def name(self) -> str:
        """A name under which answers may be cached. It changes whenever the weights do."""
        return _name(self._pretrained.base)

    def reads(self, text: str) -> bool:
        """Tell whether the text may be in a language that this reader knows."""
        return not self.english_only or may_be_english(text)

    def compare(self, pairs: Sequence[TextPair]) -> Floats:
        """For (older, newer) notes, return the probabilities of ENDS, SAME, BOTH and PARTLY.

        PARTLY means that the newer ends one thing that the older says, and leaves another.
        """
        return self._ask("pairs", [(newer, older) for older, newer in pairs])

    def classify(self, passages: Sequence[Passage]) -> list[Floats]:
        """For each passage, return the probabilities of PERSON, PROJECT and NEITHER by part."""
        return in_parallel(self._classifier("messages").of_parts, passages) if passages else []

    def implies(self, pairs: Sequence[TextPair]) -> Floats:
        """For (one, other), return the probability that the one says all that the other does.

        The English base answers without an adapter, which makes this a second opinion on SAME.
        The multilingual base has no such skill, and gives the probability of SAME.
        """
        if self.english_only:
            return self._ask("entailment", pairs)[:, _ENTAILMENT]
        return self._ask("pairs", pairs)[:, SAME]

    def _ask(self, task: str, pairs: Sequence[TextPair]) -> Floats:
        if not pairs:
            return np.zeros((0, ANSWERS[task]), np.float32)
        return np.array(in_parallel(self._classifier(task).of_pair, pairs))

    def _classifier(self, task: str) -> _Classifier:
        with self._loading:
            if task not in self._classifiers:
                self._classifiers[task] = self._load(task)
            return self._classifiers[task]

    def _load(self, task: str) -> _Classifier:
        from safetensors.numpy import load_file

        if task == "entailment":
            return _Classifier(self._pretrained, {}, entailment_head(self._pretrained))
        path = adapter_path(self._pretrained.base, task)
        if not path.is_file():
            raise ModelUnavailableError(f"{path} is missing. Install user-memory again")
        adapter = {name: array.astype(np.float32) for name, array in load_file(path).items()}
        return _Classifier(self._pretrained, adapter, adapter)


_readers: dict[Pretrained, Reader] = {}


def open_reader(
    name: str = "english", progress: Progress | None = None, *, download: bool = True
) -> Reader:
    """Open the reader named `english` or `multilingual`, or by its base's hub name or folder.

    A process loads it once. `progress` counts the bytes of a download, which happens when the base
    is missing or damaged. Raises ModelUnavailableError with the cause.
    """
    runtime()
    pretrained = open_pretrained(name, progress, download=download)
    return _readers.setdefault(pretrained, Reader(pretrained))


def reader_name(name: str) -> str:
    """Return what `open_reader(name).name` would be, without loading or downloading a model."""
    return _name(base_named(name))


@cache
def _name(base: Base) -> str:
    content = hashlib.sha256(f"{_VERSION} {base.fingerprint}".encode())
    for path in sorted(ADAPTERS.glob(f"{base.name}-*.safetensors")):
        content.update(path.read_bytes())
    return f"{base.name}-{content.hexdigest()[:12]}"
