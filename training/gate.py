"""Fit the gate, which decides what the reader is shown. It takes under a minute.

python -m training.gate --data DIR
"""

import argparse
import random
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from training.messages import DOUBTFUL, epoch, with_answers
from user_memory.extraction.passages import GATE, GATE_SIZE
from user_memory.models.reader import NEITHER

PENALTY = 1.0  # on the squares of the weights
REAL_FACT = 4.0  # how many other rows a fact counts for, if it was typed to an assistant or agent


def fit(rows: list[list[int]], is_fact: list[bool], importance: list[float]) -> torch.Tensor:
    """Fit a logistic regression. Each row lists the places of its features."""
    places, lengths = torch.tensor([*chain(*rows)]), torch.tensor([*map(len, rows)])
    offsets = lengths.cumsum(0) - lengths
    right, counts = torch.tensor(is_fact).float(), torch.tensor(importance)
    weights = torch.zeros(GATE_SIZE + 1, 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        sums = functional.embedding_bag(places, weights, offsets, mode="sum")[:, 0]
        scores = sums / lengths**0.5 + weights[-1]
        error = functional.binary_cross_entropy_with_logits(scores, right, counts, reduction="sum")
        total = error + PENALTY * weights[:-1].square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return weights.detach()[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds real/")
    data, chance = parser.parse_args().data, random.Random(0)
    torch.set_num_threads(1)
    rows, is_fact, importance = [], [], []
    for labelled in epoch(chance, data, other_languages=True):
        message, answers = with_answers(labelled)
        is_real = labelled.kind in ("assistant", "coding")
        for index, answer in enumerate(answers):
            if answer != DOUBTFUL:
                rows.append(message.gate_features(index))
                is_fact.append(answer != NEITHER)
                importance.append(REAL_FACT if is_real and answer != NEITHER else 1.0)
    np.save(GATE, fit(rows, is_fact, importance).half().numpy())
    print(f"Wrote {GATE}")


if __name__ == "__main__":
    main()
