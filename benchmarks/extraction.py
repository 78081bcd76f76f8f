"""How many of a user's lasting facts extraction keeps, and how much junk it stores.

python benchmarks/extraction.py [--chats FILE] [--data DIR] [--reader NAME] [--provider NAME]
python benchmarks/extraction.py --speed 10000 [--data DIR] [--reader NAME]

A line of FILE is `language | keep or junk | key words | message`. A fact counts as kept when a
memory has one of its key words. DIR adds the held-out rows of real/, and prefeval*.jsonl,
personas*.jsonl and locomo*.json, where any memory from a message counts. Without --provider, the
offline extractor is measured.
"""

import argparse
import json
import random
import resource
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import locomo

from training.real import HELD_OUT, Labelled, real_messages
from user_memory import (
    InMemoryMemoryStore,
    MemoryClient,
    MemoryProcessorConfig,
    UserMemoryError,
    load_settings,
)
from user_memory.extraction.statements import Statement, Utterance, lasting_statements
from user_memory.history import new_message
from user_memory.models.reader import open_reader

OWN_DATA = Path(__file__).with_name("data")
# The share of messages that hold a fact in real use. The labelled rows are weighted to match it.
REAL_SHARE = {"assistant": 0.04, "coding": 0.015}
NO_SUMMARY = MemoryProcessorConfig(enable_summary=False)


class Extractor:
    def __init__(self, settings) -> None:
        self.settings = settings
        self.tokens = self.failures = 0

    def operations(self, messages: list) -> list:
        """What a new user's history of these messages gives."""
        user = MemoryClient(InMemoryMemoryStore(), settings=self.settings).user("reader")
        user.engine.store.append_messages(user.user_id, messages)
        report = user.learn(set_aside=True, config=NO_SUMMARY)
        self.tokens += report.usage.get("total_tokens", 0)
        self.failures += len(report.set_aside)
        return report.operations

    def memories(self, text: str) -> list[str]:
        return [each.content for each in self.operations([new_message("user", text, "talk")])]


def chats(path: Path) -> list[list[str]]:
    return [line.split(" | ", 3) for line in path.read_text("utf-8").splitlines()]


def rows(data: Path, pattern: str) -> list:
    if not (files := sorted(data.glob(pattern))):
        raise SystemExit(f"There is no {pattern} in {data}.")
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.3f} ({part} of {whole})"


def measure_chats(extractor: Extractor, path: Path) -> None:
    results = defaultdict(list)
    for language, kind, keys, text in chats(path):
        stored = " ".join(extractor.memories(text)).casefold()
        group = "English" if language == "en" else "other languages"
        if kind == "keep":
            kept = any(key.strip().casefold() in stored for key in keys.split(","))
            results[f"{group}, facts kept"].append(kept)
        else:
            results[f"{group}, junk stored"].append(bool(stored))
    for name, outcomes in sorted(results.items()):
        print(f"{name}: {share(sum(outcomes), len(outcomes))}")


def measure_texts(extractor: Extractor, name: str, texts: list[str], limit: int | None) -> None:
    texts = random.Random(0).sample(texts, min(limit or len(texts), len(texts)))
    stored = sum(bool(extractor.memories(text)) for text in texts)
    print(f"{name}: {share(stored, len(texts))}")


def overlaps(text: str, one: str, other: str) -> bool:
    """Tell whether two stretches of a text share at least half of the shorter one."""
    first, second = text.find(one), text.find(other)
    shared = min(first + len(one), second + len(other)) - max(first, second)
    return first >= 0 and 2 * shared >= min(len(one), len(other))


def score_real(rows: list[Labelled], found: list[list[Statement]], *, suggested: bool) -> str:
    """Compare statements with the labels. One that overlaps a doubtful label counts neither way."""
    facts = [[fact.quote for fact in row.facts if fact.mark != "?"] for row in rows]
    with_fact, real_share = sum(map(bool, facts)), REAL_SHARE[rows[0].kind]
    weight_of_others = with_fact * (1 - real_share) / real_share / (len(rows) - with_fact)
    count: Counter[str] = Counter()
    for row, quotes, statements in zip(rows, facts, found, strict=True):
        # "I am" may stand where the message has "As", and would then not be found in it.
        texts = [each.text.removeprefix("I am ") for each in statements if each.sure or suggested]
        count["kept"] += sum(any(overlaps(row.text, t, quote) for t in texts) for quote in quotes)
        for text in texts:
            if any(overlaps(row.text, text, quote) for quote in quotes):
                count["good"] += 1
            elif not any(overlaps(row.text, text, fact.quote) for fact in row.facts):
                count["junk"] += 1
                count["weighted junk"] += 1 if quotes else weight_of_others
    worth = count["good"] / max(count["good"] + count["weighted junk"], 1)
    junk = 100 * count["weighted junk"] * real_share / with_fact
    return (
        f"worth keeping {worth:.2f}, junk for every 100 messages {junk:.1f} "
        f"({count['junk']} in all), facts kept {share(count['kept'], sum(map(len, facts)))}"
    )


def measure_real(data: Path, reader_name: str) -> None:
    """Score the offline extractor on the real messages that nothing was trained on."""
    reader = None if reader_name == "none" else open_reader(reader_name)
    groups = defaultdict(list)
    for row in real_messages(data):
        if row.is_held_out:
            sources = "held-out sources" if row.source in HELD_OUT else "held-out rows"
            groups[f"{row.kind}, {sources}"].append(row)
    for name, rows in sorted(groups.items()):
        said = [Utterance(row.text, in_project=row.kind == "coding") for row in rows]
        found = lasting_statements(said, reader)
        print(f"Real, {name}, {len(rows):,} messages")
        print(f"  memories: {score_real(rows, found, suggested=False)}")
        print(f"  with suggestions: {score_real(rows, found, suggested=True)}")


def measure_speed(settings, texts: list[str], count: int) -> None:
    """Time `process`. Each message is unlike the others, so that none is read from a cache."""
    said = random.Random(0).sample(texts, min(count, len(texts)))
    said += (f"{texts[number % len(texts)]} ({number})" for number in range(count - len(said)))
    messages = [new_message("user", text, f"s{number // 30}") for number, text in enumerate(said)]
    with tempfile.TemporaryDirectory() as folder:
        user = MemoryClient(folder, settings=settings).user("reader")
        user.engine.store.append_messages(user.user_id, messages)
        started, cpu = time.monotonic(), time.process_time()
        report = user.learn()
        seconds, cpu = time.monotonic() - started, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    added = report.summary["added"]
    print(f"{count:,} messages, {added:,} facts: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak} MiB")


def measure_locomo(extractor: Extractor, data: Path, limit: int | None) -> None:
    turns, evidence, kept = set(), set(), set()
    for conversation in locomo.load(data):
        messages = conversation.messages[:limit]
        cited = (source for each in extractor.operations(messages) for source in each.sources)
        turns |= {(conversation.name, message.id) for message in messages}
        evidence |= {(conversation.name, t) for q in conversation.questions for t in q.evidence}
        kept |= {(conversation.name, turn) for turn in cited}
    evidence &= turns
    print(f"LoCoMo, turns kept: {share(len(kept), len(turns))}")
    print(f"LoCoMo, evidence among those kept: {share(len(kept & evidence), len(kept))}")
    print(f"LoCoMo, evidence among all turns: {share(len(evidence), len(turns))}")
    print(f"LoCoMo, evidence turns kept: {share(len(kept & evidence), len(evidence))}")


def measure_public_data(extractor: Extractor, data: Path, limit: int | None) -> None:
    prefeval = rows(data, "prefeval*.jsonl")
    personas = [fact for row in rows(data, "personas*.jsonl") for fact in row]
    measure_texts(extractor, "PrefEval preferences", [r["preference"] for r in prefeval], limit)
    measure_texts(extractor, "PrefEval requests", [r["question"] for r in prefeval], limit)
    measure_texts(extractor, "Persona facts", personas, limit)
    measure_locomo(extractor, data, limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chats", type=Path, default=OWN_DATA / "tuning" / "chats.txt")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--reader", default="english", help="english, multilingual or none")
    parser.add_argument("--provider", default="none", help="send the conversations to its model")
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, help="statements a source, and turns a conversation")
    parser.add_argument("--speed", type=int, metavar="MESSAGES", help="time `process` instead")
    arguments = parser.parse_args()

    settings = load_settings().replace(provider=arguments.provider, model_name=arguments.model)
    if arguments.reader != "english":  # the reader follows the search model
        settings = settings.replace(embedding_model=arguments.reader)
    if arguments.speed:
        texts = [row[3] for row in chats(arguments.chats) if row[0] == "en"]
        if arguments.data:
            texts = [row.text for row in real_messages(arguments.data) if row.kind in REAL_SHARE]
        measure_speed(settings, texts, arguments.speed)
        return
    extractor = Extractor(settings)
    small_talk = (OWN_DATA / "chatter-fresh.txt").read_text("utf-8").splitlines()[1:]
    try:
        measure_chats(extractor, arguments.chats)
        measure_texts(extractor, "Small talk stored", small_talk, arguments.limit)
        if arguments.data and arguments.provider == "none":
            measure_real(arguments.data, arguments.reader)
        if arguments.data:
            measure_public_data(extractor, arguments.data, arguments.limit)
    except UserMemoryError as error:
        raise SystemExit(str(error)) from None
    if extractor.tokens or extractor.failures:
        print(f"{extractor.tokens:,} tokens; {extractor.failures} batches failed")


if __name__ == "__main__":
    main()
