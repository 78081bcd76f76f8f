"""The reader's network in torch: a frozen base, low-rank changes to its matrices, and a head.

It mirrors user_memory/models/reader, and reads the same files with the same tokenizer.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from user_memory.models.reader.bases import (
    ENGLISH,
    LAYERS,
    MOST_TOKENS,
    WIDTH,
    Pretrained,
    Tokens,
)
from user_memory.models.reader.questions import EARLY_LAYERS, entailment_head

RANK = 8
GAIN = 2.0
DROPOUT = 0.1
HIDDEN = 96  # the width of a head that is trained from nothing


class Adapted(nn.Module):
    """A frozen linear map, plus `up @ down`."""

    def __init__(self, pretrained: Pretrained, name: str, kind: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.from_numpy(pretrained.weights[f"{name}.weight"]).to(kind)
        self.bias = torch.from_numpy(pretrained.weights[f"{name}.bias"]).to(kind)
        outputs, inputs = self.weight.shape
        self.down = nn.Parameter(torch.randn(RANK, inputs) / (3 * inputs) ** 0.5)
        self.up = nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, given: Tensor) -> Tensor:
        kind = self.weight.dtype
        rows = given.to(kind).flatten(0, -2)
        low = rows @ self.down.to(kind).T
        frozen = functional.linear(rows, self.weight, self.bias)
        result = torch.addmm(frozen, low, self.up.to(kind).T, alpha=GAIN)
        return result.unflatten(0, given.shape[:-1])


class Layer(nn.Module):
    def __init__(self, pretrained: Pretrained, number: int, kind: torch.dtype) -> None:
        super().__init__()
        self.base = pretrained.base
        for ours, theirs in self.base.matrices(number).items():
            self.add_module(ours, Adapted(pretrained, theirs, kind))
        self.norms = {
            ours: [
                torch.from_numpy(pretrained.weights[f"{theirs}.{p}"]) for p in ("weight", "bias")
            ]
            for ours, theirs in self.base.norms(number).items()
        }

    def forward(self, states: Tensor, padding: Tensor, distances: Tensor | None) -> Tensor:
        queries, keys = self._by_head(self.query(states)), self._by_head(self.key(states))
        scores = (queries @ keys.mT).float()
        if distances is not None:
            places = torch.arange(states.shape[1])
            apart = places[:, None] - places[None, :] + len(places) - 1
            from_query = queries @ self._by_head(self.key(distances)).mT
            from_key = keys @ self._by_head(self.query(distances)).mT
            scores = scores + from_query.gather(3, apart.expand_as(scores))
            scores = scores + from_key.gather(3, apart.T.expand_as(scores)).mT
        terms = 1 if distances is None else 3
        attention = (scores / (queries.shape[-1] * terms) ** 0.5 + padding).softmax(-1)
        gathered = attention.to(queries.dtype) @ self._by_head(self.value(states))
        states = self._norm("mix_norm", states + self.mix(gathered.transpose(1, 2).flatten(2)))
        return self._norm("narrow_norm", states + self.narrow(functional.gelu(self.widen(states))))

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(2, (self.base.heads, -1)).transpose(1, 2)

    def _norm(self, name: str, rows: Tensor) -> Tensor:
        return functional.layer_norm(rows, (WIDTH,), *self.norms[name], self.base.epsilon)


class Classifier(nn.Module):
    """Gives a logit for each answer. `kind` is the precision of the matrix products.

    The logits have a row for each pair of texts or, with `by_part`, for each part of each passage.
    The latter come twice: as the early head gives them, and as the last head does.
    """

    def __init__(
        self, pretrained: Pretrained, answers: int, kind: torch.dtype, *, by_part: bool = False
    ) -> None:
        super().__init__()
        self.pretrained, self.by_part = pretrained, by_part
        self.layers = nn.ModuleList(Layer(pretrained, number, kind) for number in range(LAYERS))
        is_english = pretrained.base is ENGLISH
        self.distances = torch.from_numpy(pretrained.distances())[None] if is_english else None
        self.has_trained_head = is_english and not by_part
        if self.has_trained_head:
            self.hidden, self.answer = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, answers)
            head = {name: torch.from_numpy(a) for name, a in entailment_head(pretrained).items()}
            # ENDS starts as contradiction, SAME as entailment, BOTH as neutral, PARTLY between.
            for name in ("answer.weight", "answer.bias"):
                head[name] = torch.cat([head[name], head[name][::2].mean(0, keepdim=True)])
            self.load_state_dict(head, strict=False)
        else:
            self.hidden = nn.Linear((2 if by_part else 4) * WIDTH, HIDDEN)
            self.answer = nn.Linear(HIDDEN, answers)
        if by_part:
            self.early = nn.Linear(2 * WIDTH, answers)

    def forward(self, batch: Sequence[Tokens]) -> list[Tensor]:
        inputs = [torch.from_numpy(self.pretrained.inputs(tokens)) for tokens in batch]
        states = self._dropout(nn.utils.rnn.pad_sequence(inputs, batch_first=True))
        length = states.shape[1]
        places = torch.arange(length)
        real = places < torch.tensor([len(tokens.ids) for tokens in batch])[:, None]
        padding = torch.where(real, 0.0, -1e9)[:, None, None, :]
        distances = self.distances
        if distances is not None:
            distances = distances[:, MOST_TOKENS - length : MOST_TOKENS + length - 1]
        logits = []
        for number, layer in enumerate(self.layers, 1):
            states = layer(states, padding, distances)
            if self.by_part and number == EARLY_LAYERS:
                logits.append(self.early(self._dropout(_part_features(states, real, batch))))
        if self.by_part:
            features = _part_features(states, real, batch)
        elif self.pretrained.base is ENGLISH:
            features = states[:, 0]
        else:
            first = places < torch.tensor([tokens.split for tokens in batch])[:, None]
            one, other = _mean(states, first), _mean(states, real & ~first)
            features = torch.cat([one, other, (one - other).abs(), one * other], dim=1)
        hidden = functional.gelu(self.hidden(self._dropout(features)), approximate="tanh")
        return [*logits, self.answer(hidden)]

    def adapter(self) -> dict[str, Tensor]:
        """Return all the trained weights, in the form in which the reader loads them."""
        return {
            name.removeprefix("layers."): (value * GAIN if name.endswith(".up") else value).half()
            for name, value in self.state_dict().items()
        }

    def load_adapter(self, adapter: dict[str, Tensor]) -> None:
        """Start from weights that `adapter` returned earlier."""
        for name, value in self.state_dict().items():
            saved = adapter[name.removeprefix("layers.")].float()
            value.copy_(saved / GAIN if name.endswith(".up") else saved)

    def _dropout(self, rows: Tensor) -> Tensor:
        return functional.dropout(rows, DROPOUT, self.training)


def _part_features(states: Tensor, real: Tensor, batch: Sequence[Tokens]) -> Tensor:
    """Give each part the mean of its own tokens, followed by the mean of its whole passage."""
    spans = [
        (number, start, end)
        for number, tokens in enumerate(batch)
        for start, end in pairwise((tokens.split, *tokens.ends))
    ]
    passages, starts, ends = torch.tensor(spans).T
    places = torch.arange(states.shape[1])
    own = (starts[:, None] <= places) & (places < ends[:, None])
    return torch.cat([_mean(states[passages], own), _mean(states, real)[passages]], dim=1)


def _mean(states: Tensor, chosen: Tensor) -> Tensor:
    return (states * chosen[..., None]).sum(dim=1) / chosen.sum(dim=1, keepdim=True)
