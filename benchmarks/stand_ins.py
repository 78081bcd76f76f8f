"""Models that cost next to nothing, for a benchmark of storage. They fill the same caches."""

import re
import zlib

import numpy as np

from user_memory import Embedder
from user_memory.models.reader import BOTH, ENDS, NEITHER, PROJECT, SAME, Reader
from user_memory.services import Services


class HashedWords(Embedder):
    name, floor = "hashed-words", 0.0

    def embed(self, texts):
        vectors = np.zeros((len(texts), 64), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"[a-z]+", text.lower()):
                vector[zlib.crc32(word.encode()) % len(vector)] += 1
        return vectors


class FixedReader(Reader):
    """A first-person text is a fact of its scope, and a home ends the one before."""

    name, english_only = "fixed", True

    def __init__(self):
        pass

    def compare(self, pairs):
        def answer(older, newer):
            if older == newer:
                return SAME
            return ENDS if "live in" in older and "live in" in newer else BOTH

        return np.eye(4, dtype=np.float32)[[answer(*pair) for pair in pairs]]

    def classify(self, passages):
        answers = np.eye(3, dtype=np.float32)
        return [
            answers[[PROJECT if part.startswith("I ") else NEITHER for part in passage.parts]]
            for passage in passages
        ]

    def implies(self, pairs):
        return np.array([one == other for one, other in pairs], np.float32)


def use_stand_ins():
    """For every client of this process."""
    Services.embedder = HashedWords()
    Services.reader = lambda *_: FixedReader()
