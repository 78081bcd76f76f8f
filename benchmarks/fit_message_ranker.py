"""Fits the weights of the message ranker, and measures them on conversations left out.

python benchmarks/fit_message_ranker.py [--write]

It fits on training/data/conversations/, which was written for this project. LoCoMo forbids
commercial use, so it is only ever scored, by locomo_recall.py.
"""

import argparse
import json
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import locomo
import numpy as np

from user_memory import load_settings
from user_memory.core.records import Message
from user_memory.search import message_ranker
from user_memory.search.embeddings import configured_embedder
from user_memory.search.message_ranker import FOR_SEVERAL, Signals
from user_memory.search.messages import MessageSearch
from user_memory.services import Services
from user_memory.storage.in_memory import InMemoryMemoryStore

WRITTEN = Path(__file__).parents[1] / "training/data/conversations"
KINDS = {"several": 1, "time": 2, "inference": 3, "single": 4, "mistaken": 5}  # as LoCoMo's
PENALTY = 3.0
NAMELESS_SHARE = 0.5
LIST_WEIGHT = 3  # of a list whose items lie in several messages: such questions are few


def read_conversation(file: Path) -> locomo.Conversation:
    """Read `@ time` for a session, `id Name: text` for a message and `Q kind | … | … | ids`."""
    messages, questions, start = [], [], ""
    for line in filter(None, file.read_text("utf-8").splitlines()):
        label, _, rest = line.partition(" ")
        if label == "@":
            start = datetime.fromisoformat(rest).replace(tzinfo=UTC).isoformat()
        elif label == "Q":
            kind, text, answer, ids = rest.split(" | ")
            questions.append(locomo.Question(text, frozenset(ids.split()), KINDS[kind], answer))
        else:
            name, _, text = rest.partition(": ")
            messages.append(Message(label, start, "user", text, start, name))
    return locomo.Conversation(file.stem, messages, questions)


class Example(NamedTuple):
    question: locomo.Question
    features: dict[str, np.ndarray]
    labels: np.ndarray
    weight: float


def example_of(
    question: locomo.Question, signals: Signals, ids: list[str], weight: float
) -> Example:
    several = signals.question.asks_several
    features = dict(signals.features)
    features |= {FOR_SEVERAL.format(name): values * several for name, values in features.items()}
    labels = np.isin(ids, list(question.evidence)) / len(question.evidence)
    if several and len(question.evidence) > 1:
        weight *= LIST_WEIGHT
    return Example(question, features, labels, weight)


class Chat:
    """One conversation in a store of its own."""

    def __init__(self, conversation: locomo.Conversation, model: str, weight: float) -> None:
        store = InMemoryMemoryStore()
        messages = store.append_messages("user", conversation.messages)
        with patch.dict("os.environ", EMBEDDING_MODEL=model):
            self.search = MessageSearch(
                store, "user", Services(load_settings()).vector_search(store, "user")
            )
            self.search.build()
        index, texts = self.search._open()
        ids = [messages[seq - 1].id for seq in index.columns["seq"]]
        self.examples = [
            example_of(q, self.search._signals(q.text, index, texts, date.today()), ids, weight)
            for q in conversation.questions
        ]

    def recalls(self) -> list[tuple[locomo.Question, float]]:
        found = ((e.question, self.search.search(e.question.text, limit=10)) for e in self.examples)
        return [(q, locomo.recall(q, [message.id for message, _ in hits])) for q, hits in found]


def fit(examples: list[Example], start: dict[str, float] | None = None) -> dict[str, float]:
    """A softmax over each conversation's messages, by Newton's method with a ridge penalty."""
    names = list(max((e.features for e in examples), key=len))
    usable = [e for e in examples if len(e.features) == len(names)]
    tables = [np.array([e.features[name] for name in names], np.float32).T for e in usable]
    # Cosines vary a tenth as much as the other features, so their weights must be free to grow.
    penalties = np.array([PENALTY * (0.02 if "meaning" in name else 1) for name in names])
    ridge = np.diag(
        penalties * [3 if name.endswith(FOR_SEVERAL.format("")) else 1 for name in names]
    )
    weights = np.array([(start or {}).get(name, 0.0) for name in names])
    for _ in range(40):
        gradient, curvature = ridge @ weights, ridge.copy()
        for example, table in zip(usable, tables, strict=True):
            odds = table @ weights.astype(np.float32)
            chances = np.exp(odds - odds.max())
            chances /= chances.sum()
            centred = table - chances @ table
            gradient -= example.weight * example.labels @ centred
            curvature += example.weight * example.labels.sum() * (centred.T * chances) @ centred
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-2:
            break
    return {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    arguments = parser.parse_args()
    conversations, fitted = list(map(read_conversation, sorted(WRITTEN.glob("*.txt")))), {}
    if not ((embedder := configured_embedder(load_settings())) and embedder.ready()):
        raise SystemExit("Fitting needs the embedding model.")
    for ranker, model in (("words", "none"), ("meaning", embedder.name)):
        groups = [
            [Chat(c, model, 1), *(Chat(n, model, NAMELESS_SHARE) for n in locomo.without_names(c))]
            for c in conversations
        ]
        fitted[ranker] = fit([e for group in groups for chat in group for e in chat.examples])
        named, nameless, bursts = [], [], []
        for conversation, left_out in zip(conversations, groups, strict=True):
            others = [e for g in groups if g is not left_out for chat in g for e in chat.examples]
            weights = fitted | {ranker: fit(others, fitted[ranker])}  # one optimum, found sooner
            with patch.object(message_ranker, "weights", return_value=weights):
                named += left_out[0].recalls()
                nameless += [recall for chat in left_out[1:] for recall in chat.recalls()]
                bursts += Chat(locomo.in_bursts(conversation), model, 0).recalls()
        locomo.report(f"{ranker}, left out", named)
        locomo.report(f"{ranker}, left out, no names", nameless)
        locomo.report(f"{ranker}, left out, a sentence a message", bursts)
    if arguments.write:
        target = Path(message_ranker.__file__).with_name("message_weights.json")
        target.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
