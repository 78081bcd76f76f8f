"""The two pretrained models that the reader builds on, and how text enters them."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from user_memory.core.records import Progress
from user_memory.language.words import Floats
from user_memory.models import model_files
from user_memory.models.model_files import SAFETENSORS, ModelFiles, ModelUnavailableError
from user_memory.models.reader.weights import Weights

LAYERS = 12
WIDTH = 384
MOST_TOKENS = 128  # within this, DeBERTa's distances between tokens are exact and need no buckets
_MOST_CHARACTERS = MOST_TOKENS * 12
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class Base:
    """The name and the architecture of a base model."""

    name: str
    hub_name: str
    fingerprint: str
    prefix: str  # of its tensors' names
    projection: str  # how the names of its query, key and value matrices end
    heads: int
    epsilon: float
    relative: bool  # it knows tokens by their distances (DeBERTa), not by their places (BERT)
    opening: int  # the ids of its special tokens
    separator: int

    def matrices(self, layer: int) -> dict[str, str]:
        """Map our names for a layer's linear maps to their names in the download."""
        start = f"{self.prefix}encoder.layer.{layer}"
        return {
            "query": f"{start}.attention.self.query{self.projection}",
            "key": f"{start}.attention.self.key{self.projection}",
            "value": f"{start}.attention.self.value{self.projection}",
            "mix": f"{start}.attention.output.dense",
            "widen": f"{start}.intermediate.dense",
            "narrow": f"{start}.output.dense",
        }

    def norms(self, layer: int) -> dict[str, str]:
        """Map our names for a layer's two normalisations to their names in the download."""
        start = f"{self.prefix}encoder.layer.{layer}"
        return {
            "mix_norm": f"{start}.attention.output.LayerNorm",
            "narrow_norm": f"{start}.output.LayerNorm",
        }


ENGLISH = Base(
    name="english",
    hub_name=model_files.ENGLISH_READER,
    fingerprint="fbea3b84983925d4",
    prefix="deberta.",
    projection="_proj",
    heads=6,
    epsilon=1e-7,
    relative=True,
    opening=1,
    separator=2,
)
MULTILINGUAL = Base(
    name="multilingual",
    hub_name=model_files.MULTILINGUAL,
    fingerprint="7e93e88eb4e8b009",
    prefix="",
    projection="",
    heads=12,
    epsilon=1e-12,
    relative=False,
    opening=0,
    separator=2,
)
BASES = {name: base for base in (ENGLISH, MULTILINGUAL) for name in (base.name, base.hub_name)}


class Tokens(NamedTuple):
    """The input of one run of the model."""

    ids: list[int]
    split: int  # where the second text starts
    ends: tuple[int, ...] = ()  # where each part of the second text ends, if it has parts


class Pretrained:
    """A base model's tokenizer and weights, opened from its downloaded files."""

    def __init__(self, base: Base, files: ModelFiles) -> None:
        from tokenizers import Tokenizer

        self.base = base
        try:
            self.weights = Weights(files.graph)
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
            self._embeddings = f"{base.prefix}embeddings"
            self._norm = self._scale_and_shift(f"{self._embeddings}.LayerNorm")
        except _UNREADABLE:
            raise ModelUnavailableError(f"The model in {files.graph.parent} is damaged") from None
        if not base.relative:
            places = self.weights[f"{self._embeddings}.position_embeddings.weight"][:MOST_TOKENS]
            first_type = self.weights[f"{self._embeddings}.token_type_embeddings.weight"][0]
            self._places = places + first_type

    def tokens(self, first: str, second: str | None = None) -> Tokens:
        """Encode one text or two. If they do not fit, the longer is cut first."""
        opening, separator = self.base.opening, self.base.separator
        one = self._encode(first)
        if second is None:
            ids = [opening, *one[: MOST_TOKENS - 2], separator]
            return Tokens(ids, len(ids))
        other = self._encode(second)
        room = MOST_TOKENS - 3
        one = one[: max(room // 2, room - len(other))]
        other = other[: room - len(one)]
        return Tokens([opening, *one, separator, *other, separator], len(one) + 2)

    def tokens_in_parts(self, context: str, parts: Sequence[str]) -> Tokens:
        """Encode a context and then the parts of a text. The longest of them is cut first."""
        separator = self.base.separator
        pieces = [self._encode(context), *(self._encode(part) or [separator] for part in parts)]
        for _ in range(sum(map(len, pieces)) - (MOST_TOKENS - 3)):
            max(pieces, key=len).pop()
        pieces[0] = [self.base.opening, *pieces[0], separator]
        split, *ends = accumulate(map(len, pieces))
        return Tokens([*chain(*pieces), separator], split, tuple(ends))

    def inputs(self, tokens: Tokens) -> Floats:
        """Return the input of the first layer, with a row for each token."""
        rows = self.weights.rows(f"{self._embeddings}.word_embeddings.weight", tokens.ids)
        if not self.base.relative:
            rows += self._places[: len(rows)]
        return self._normalised(rows, *self._norm)

    def distances(self) -> Floats:
        """Return DeBERTa's vector for each distance between two tokens, the most negative first."""
        table = self.weights["deberta.encoder.rel_embeddings.weight"]
        middle = len(table) // 2
        rows = table[middle - MOST_TOKENS + 1 : middle + MOST_TOKENS]
        return self._normalised(rows, *self._scale_and_shift("deberta.encoder.LayerNorm"))

    def _encode(self, text: str) -> list[int]:
        text = text[:_MOST_CHARACTERS].encode(errors="replace").decode()
        # A "[SEP]" that a user types must not act as the model's separator.
        encoding = self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True
        )
        special = (self.base.opening, self.base.separator)
        return [token for token in encoding.ids if token not in special]

    def _scale_and_shift(self, name: str) -> tuple[Floats, Floats]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _normalised(self, rows: Floats, scale: Floats, shift: Floats) -> Floats:
        centred = rows - rows.mean(axis=1, keepdims=True)
        spread = np.sqrt(centred.var(axis=1, keepdims=True) + self.base.epsilon)
        return np.asarray(centred / spread * scale + shift, np.float32)


def base_named(name: str) -> Base:
    """Return the base model that has this name, or that is in this folder."""
    if name in BASES:
        return BASES[name]
    files = model_files.find(name, SAFETENSORS) if Path(name).expanduser().is_dir() else None
    if files is None:
        raise ModelUnavailableError(
            f"The reader model {name} is not english, multilingual, "
            "or a folder with the tokenizer.json and model.safetensors of either"
        )
    try:
        weights = Weights(files.graph)
    except _UNREADABLE:
        raise ModelUnavailableError(f"The model in {name} is damaged") from None
    for base in (ENGLISH, MULTILINGUAL):
        if fingerprint(base, weights) == base.fingerprint:
            return base
    raise ModelUnavailableError(
        f"The model in {name} is neither {ENGLISH.hub_name} nor {MULTILINGUAL.hub_name}"
    )


def fingerprint(base: Base, weights: Weights) -> str:
    """Hash one tensor, to tell the base from models of its shape that our adapters do not fit."""
    name = f"{base.matrices(LAYERS - 1)['narrow']}.bias"
    return hashlib.sha256(weights[name].tobytes()).hexdigest()[:16] if name in weights else ""


_opened: dict[str, Pretrained] = {}
_opening = threading.Lock()


def open_pretrained(name: str, progress: Progress | None, *, download: bool = True) -> Pretrained:
    """Open the base model of that name or folder. A process opens each one once.

    If `download` allows, one from the hub is fetched when it is missing or damaged.
    """
    base = base_named(name)
    source = base.hub_name if name in BASES else name
    download = download and name in BASES
    with _opening:
        if source in _opened:
            return _opened[source]
        files = model_files.find(source, SAFETENSORS)
        try:
            if files is None:
                raise ModelUnavailableError(f"The model {source} is not on this machine")
            _opened[source] = Pretrained(base, files)
        except ModelUnavailableError:
            if not download:
                raise
            files = model_files.download(source, SAFETENSORS, afresh=bool(files), progress=progress)
            _opened[source] = Pretrained(base, files)
        return _opened[source]
