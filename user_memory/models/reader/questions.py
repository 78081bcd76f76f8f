"""The questions that the reader answers, each with an adapter of its own."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from user_memory.core.records import Progress
from user_memory.language.english import may_be_english
from user_memory.language.words import Floats
from user_memory.models.model_files import ModelUnavailableError
from user_memory.models.reader.bases import ENGLISH, Base, Pretrained, base_named, open_pretrained
from user_memory.models.reader.network import Network, in_parallel, runtime

ADAPTERS = Path(__file__).parent / "adapters"
ENDS, SAME, BOTH, PARTLY = range(4)  # the columns of `compare`
PERSON, PROJECT, NEITHER = range(3)  # the columns of `classify`
ANSWERS = {"pairs": 4, "messages": 3, "entailment": 3}
_ENTAILMENT = 1  # between contradiction and neutral
_VERSION = 1  # raise it when a change to this package alters answers

TextPair = tuple[str, str]


def adapter_path(base: Base, task: str) -> Path:
    """Where the weights for `pairs` or `messages` are."""
    return ADAPTERS / f"{base.name}-{task}.safetensors"


def tagged(tag: str, note: str) -> str:
    """A note as `compare` is given it when both of a pair have this first tag."""
    return f"[{tag.replace('_', ' ')}] {note}"


def entailment_head(pretrained: Pretrained) -> dict[str, Floats]:
    """The last two maps of the English base, from which its adapters start."""
    theirs = {"hidden": "pooler.dense", "answer": "classifier"}
    return {
        f"{ours}.{part}": pretrained.weights[f"{theirs[ours]}.{part}"]
        for ours in theirs
        for part in ("weight", "bias")
    }


class _Classifier:
    """Gives two texts one of a few answers."""

    def __init__(
        self, pretrained: Pretrained, adapter: Mapping[str, Floats], head: Mapping[str, Floats]
    ) -> None:
        self._pretrained = pretrained
        self._network = Network(pretrained, adapter)
        self._hidden = head["hidden.weight"], head["hidden.bias"]
        self._answer = head["answer.weight"], head["answer.bias"]

    def probabilities(self, texts: TextPair) -> Floats:
        tokens = self._pretrained.tokens(*texts)
        states = self._network.run(tokens)
        if self._pretrained.base is ENGLISH:
            features = states[0]
        else:
            # This base was trained to put a text's meaning in the mean of its tokens.
            one, other = states[: tokens.split].mean(axis=0), states[tokens.split :].mean(axis=0)
            features = np.concatenate([one, other, np.abs(one - other), one * other])
        logits = _linear(_gelu(_linear(features, *self._hidden)), *self._answer)
        odds = np.exp(logits - logits.max())
        return np.asarray(odds / odds.sum(), np.float32)


def _linear(vector: Floats, matrix: Floats, bias: Floats) -> Floats:
    # Not `@`, which would wake BLAS's threads for every pair.
    return np.asarray(np.einsum("ij,j->i", matrix, vector) + bias, np.float32)


def _gelu(x: Floats) -> Floats:
    return np.asarray(x / 2 * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))), np.float32)


class Reader:
    """Reads pairs of texts, 125 tokens in all; the longer is cut first. Threads may share it.

    An answer does not depend on what else was asked. Each method gives a row for each pair.
    """

    def __init__(self, pretrained: Pretrained) -> None:
        self._pretrained = pretrained
        self._classifiers: dict[str, _Classifier] = {}
        self._loading = threading.Lock()
        self.english_only = pretrained.base is ENGLISH

    @property
    def name(self) -> str:
        """Answers may be kept under this name: it changes whenever they would."""
        return _name(self._pretrained.base)

    def reads(self, text: str) -> bool:
        """False for a text that is plainly not in a language of this reader."""
        return not self.english_only or may_be_english(text)

    def compare(self, pairs: Sequence[TextPair]) -> Floats:
        """For (older, newer) notes, the probabilities of ENDS, SAME, BOTH and PARTLY.

        PARTLY means that the newer ends one thing that the older says, and leaves another.
        """
        return self._ask("pairs", [(newer, older) for older, newer in pairs])

    def classify(self, pairs: Sequence[TextPair]) -> Floats:
        """For (part, whole message), the probabilities of PERSON, PROJECT and NEITHER."""
        return self._ask("messages", pairs)

    def implies(self, pairs: Sequence[TextPair]) -> Floats:
        """For (one, other), the probability that the one says all that the other does.

        The English base answers without an adapter, which makes this a second opinion on SAME.
        The multilingual base has no such skill, and gives the probability of SAME.
        """
        if self.english_only:
            return self._ask("entailment", pairs)[:, _ENTAILMENT]
        return self._ask("pairs", pairs)[:, SAME]

    def _ask(self, task: str, pairs: Sequence[TextPair]) -> Floats:
        if not pairs:
            return np.zeros((0, ANSWERS[task]), np.float32)
        with self._loading:
            if task not in self._classifiers:
                self._classifiers[task] = self._load(task)
        return in_parallel(self._classifiers[task].probabilities, pairs, ANSWERS[task])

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
    """The reader on `english`, `multilingual`, either's name on the hub, or a folder with either.

    A process loads it once. `progress` counts the bytes of a download, which happens when the base
    is missing or damaged. Raises ModelUnavailableError with the cause.
    """
    runtime()
    pretrained = open_pretrained(name, progress, download=download)
    return _readers.setdefault(pretrained, Reader(pretrained))


def reader_name(name: str) -> str:
    """What `open_reader(name).name` would be, without loading or downloading a model."""
    return _name(base_named(name))


@cache
def _name(base: Base) -> str:
    content = hashlib.sha256(f"{_VERSION} {base.fingerprint}".encode())
    for path in sorted(ADAPTERS.glob(f"{base.name}-*.safetensors")):
        content.update(path.read_bytes())
    return f"{base.name}-{content.hexdigest()[:12]}"
