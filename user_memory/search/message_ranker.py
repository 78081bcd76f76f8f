"""Turns a message's features into its score, with weights fitted on labelled conversations."""

import json
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from user_memory.search.message_features import Signals
from user_memory.search.query import THRESHOLD, Kind
from user_memory.search.words import Floats

Weights = dict[str, dict[str, float]]  # "words" and "meaning", then by feature

_KEYWORD_WEIGHT = 12.0  # who types keywords wants the messages that have them, not their replies
_TEMPERATURE = 4.0
_PLAUSIBLE = -6.0  # log-odds against the best message


@cache
def weights() -> Weights:
    found: Weights = json.loads(files(__package__).joinpath("message_weights.json").read_bytes())
    return found


def scores(signals: Signals, wanted: NDArray[np.bool]) -> Floats:
    """From 0 to 1. The model gives the order; the evidence decides what is a hit at all."""
    weight = weights()["meaning" if signals.has_meaning else "words"]
    odds = np.zeros_like(signals.coverage)
    for name, values in signals.features:
        odds += np.float32(weight[name]) * values
    if signals.kind is Kind.KEYWORDS:
        odds += _KEYWORD_WEIGHT * signals.coverage**2
    odds = np.minimum(odds - odds[wanted].max(), 0)
    best, share = float(signals.evidence[wanted].max()), np.exp(odds / _TEMPERATURE)
    hit = signals.evidence >= THRESHOLD
    if signals.kind is not Kind.KEYWORDS and best >= THRESHOLD:
        hit |= odds > _PLAUSIBLE  # "Rex" answers a question in the turn before it
    least, most = np.where(hit, THRESHOLD, 0), np.where(hit, best, min(best, 0.9 * THRESHOLD))
    return np.asarray(least + (most - least) * share, np.float32)
