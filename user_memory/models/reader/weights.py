"""A safetensors file, read a tensor or a row at a time.

Four fifths of a base model is its table of words, of which a text needs a few rows. The safetensors
library would map or read the whole table, and so double the memory that we use.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from user_memory.language.words import Floats

_LONGEST_HEADER = 2**20


class Weights:
    """Float32 tensors by name. Raises ValueError if the file is cut short or is something else."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header_size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(header_size, _LONGEST_HEADER)))
        header.pop("__metadata__", None)
        start = 8 + header_size
        end = start + max(entry["data_offsets"][1] for entry in header.values())
        if path.stat().st_size != end:
            raise ValueError("the file is cut short")
        self._places = {
            name: (start + entry["data_offsets"][0], entry["shape"])
            for name, entry in header.items()
            if entry["dtype"] == "F32"
        }

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Floats:
        offset, shape = self._places[name]
        return np.fromfile(self._path, "<f4", math.prod(shape), offset=offset).reshape(shape)

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        """Read only the rows of a matrix that have these numbers."""
        offset, (_, width) = self._places[name]
        rows = np.empty((len(numbers), width), "<f4")
        with self._path.open("rb", buffering=0) as file:
            for row, number in zip(rows, numbers, strict=True):
                file.seek(offset + number * row.nbytes)
                file.readinto(row.data)
        return rows
