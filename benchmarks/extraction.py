"""How many of a user's statements extraction keeps, and how many other messages it stores.

python benchmarks/extraction.py --data DIR [--provider NAME --model NAME] [--limit N]

DIR holds prefeval*.jsonl, personas*.jsonl and locomo*.json. Each statement goes into a conversation
of its own, among small talk from benchmarks/data/chatter*.txt and PrefEval's requests. A message
counts as kept when a memory cites it. Without --provider, the offline extractor is measured.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path

import locomo

from user_memory import (
    BackgroundMemoryProcessor,
    ConversationHistory,
    InMemoryMemoryStore,
    MemoryProcessorConfig,
    UserMemoryError,
)

OWN_DATA = Path(__file__).with_name("data")


class Extractor:
    def __init__(self, provider: str, model: str | None) -> None:
        self.provider, self.model = provider, model
        self.tokens = self.failures = 0

    def kept(self, history: ConversationHistory) -> set[str]:
        """The ids of the messages that a memory cites, be it current or superseded since."""
        processor = BackgroundMemoryProcessor(
            history.user_id,
            provider=self.provider,
            model=self.model,
            config=MemoryProcessorConfig(enable_summary=False),
            memory_mode="notes",
            store=history.store,
        )
        result = processor.process_recent_conversations(set_aside=True)
        self.tokens += result["usage"].get("total_tokens", 0)
        self.failures += len(result["set_aside"])
        return {source for operation in result["operations"] for source in operation["sources"]}


def rows(data: Path, pattern: str) -> list:
    if not (files := sorted(data.glob(pattern))):
        raise SystemExit(f"There is no {pattern} in {data}.")
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.3f} ({part} of {whole})"


def measure_statements(
    extractor: Extractor, statements: dict[str, list[str]], others: dict[str, list[str]]
) -> None:
    shuffler = random.Random(0)
    supply = {name: cycle(shuffler.sample(texts, len(texts))) for name, texts in others.items()}
    # Other messages recur. Each counts once, and as stored if it ever was.
    seen, stored, kept = defaultdict(set), defaultdict(set), Counter()
    for source, texts in statements.items():
        for statement in texts:
            talk = [(source, statement), *((name, next(more)) for name, more in supply.items())]
            shuffler.shuffle(talk)
            history, ids = ConversationHistory("reader", store=InMemoryMemoryStore()), []
            for _, text in talk:
                ids.append(history.add_message("user", text, "talk").id)
                history.add_message("assistant", "Noted. What else can I do for you?", "talk")
            cited = extractor.kept(history)
            for message_id, (name, text) in zip(ids, talk, strict=True):
                if name == source:
                    kept[name] += message_id in cited
                else:
                    seen[name].add(text)
                    stored[name].update([text] * (message_id in cited))
    for source, texts in statements.items():
        print(f"kept, {source}: {share(kept[source], len(texts))}")
    print(f"kept, all: {share(kept.total(), sum(map(len, statements.values())))}")
    for name in others:
        print(f"stored, {name}: {share(len(stored[name]), len(seen[name]))}")
    print(f"stored, all: {share(sum(map(len, stored.values())), sum(map(len, seen.values())))}")


def measure_locomo(extractor: Extractor, data: Path, limit: int | None) -> None:
    turns, evidence, kept = set(), set(), set()
    for conversation in locomo.load(data):
        messages = conversation.messages[:limit]
        history = ConversationHistory("reader", store=InMemoryMemoryStore())
        history.append(messages)
        turns |= {(conversation.name, message.id) for message in messages}
        evidence |= {(conversation.name, t) for q in conversation.questions for t in q.evidence}
        kept |= {(conversation.name, turn) for turn in extractor.kept(history)}
    evidence &= turns
    print(f"LoCoMo, turns kept: {share(len(kept), len(turns))}")
    print(f"LoCoMo, evidence among those kept: {share(len(kept & evidence), len(kept))}")
    print(f"LoCoMo, evidence among all turns: {share(len(evidence), len(turns))}")
    print(f"LoCoMo, evidence turns kept: {share(len(kept & evidence), len(evidence))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--provider", default="none", help="send the conversations to its model")
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, help="statements a source, and turns a conversation")
    parser.add_argument("--chatter", type=Path, nargs="+", help="other files of small talk")
    arguments = parser.parse_args()

    prefeval = rows(arguments.data, "prefeval*.jsonl")
    statements = {
        "PrefEval preferences": [row["preference"] for row in prefeval],
        "persona facts": [fact for row in rows(arguments.data, "personas*.jsonl") for fact in row],
    }
    if limit := arguments.limit:
        statements = {
            source: random.Random(0).sample(texts, min(limit, len(texts)))
            for source, texts in statements.items()
        }
    others = {"PrefEval requests": [row["question"] for row in prefeval]}
    for path in arguments.chatter or sorted(OWN_DATA.glob("chatter*.txt")):
        lines = path.read_text("utf-8").splitlines()
        others[path.name] = [line for line in lines if line and line[0] != "#"]

    extractor = Extractor(arguments.provider, arguments.model)
    try:
        measure_statements(extractor, statements, others)
        measure_locomo(extractor, arguments.data, limit)
    except UserMemoryError as error:
        raise SystemExit(str(error)) from None
    if extractor.tokens or extractor.failures:
        print(f"{extractor.tokens:,} tokens; {extractor.failures} batches failed")


if __name__ == "__main__":
    main()
