"""The multilingual base as it was published: a model that turns texts into vectors."""

import threading
from collections.abc import Sequence

import numpy as np

from user_memory.core.records import Progress
from user_memory.language.words import Floats
from user_memory.models.reader.bases import MULTILINGUAL, WIDTH, Pretrained, open_pretrained
from user_memory.models.reader.network import Network, in_parallel, runtime


class MultilingualEncoder:
    """Reads the first 128 tokens of a text. Threads may share it."""

    dimensions = WIDTH

    def __init__(self, pretrained: Pretrained) -> None:
        self._pretrained = pretrained
        self._network = Network(pretrained, {})

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return the mean of each text's token vectors, not scaled to unit length."""
        return np.array(in_parallel(self._vector, texts), np.float32).reshape(-1, WIDTH)

    def _vector(self, text: str) -> Floats:
        vector: Floats = self._network.run(self._pretrained.tokens(text)).mean(axis=0)
        return vector


_encoders: dict[Pretrained, MultilingualEncoder] = {}
_loading = threading.Lock()


def open_multilingual_encoder(
    progress: Progress | None = None, *, download: bool = True
) -> MultilingualEncoder:
    """Load the encoder, once a process. It shares its download with the multilingual reader.

    `progress` counts the bytes of a download. Raises ModelUnavailableError with the cause.
    """
    runtime()
    pretrained = open_pretrained(MULTILINGUAL.name, progress, download=download)
    with _loading:
        if pretrained not in _encoders:
            _encoders[pretrained] = MultilingualEncoder(pretrained)
        return _encoders[pretrained]
