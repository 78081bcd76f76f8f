"""Random histories of three copies: merging in any order, or again, gives the same."""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from itertools import count, permutations

import pytest

from tests.support import files_holding
from user_memory import InvalidInputError, JSONMemoryStore, MemoryClient, MemoryMode, Settings

SEEDS = range(int(os.environ.get("MERGE_SEEDS", 3)))
SETTINGS = Settings(embedding_model="none")
TOWNS = ("Leeds", "Bristol", "Ghent", "Oslo")


def opened(folder, mode=None):
    return MemoryClient(JSONMemoryStore(folder), settings=SETTINGS).user("ann", mode=mode)


def undo_if_allowed(memory):
    with suppress(InvalidInputError):  # The last change may be an erasure.
        memory.undo()


class Life:
    """Does to copies what people do."""

    def __init__(self, seed, mode):
        self.chance, self.has_keys = random.Random(f"{seed}{mode}"), "cards" in mode
        self.numbers, self.erased = count(100), set()
        self.repeated = set()  # a note of its own, which an erasure elsewhere never saw
        self.erased_ids, self.erased_sources = set(), set()

    def word(self):
        return f"w{next(self.numbers)}x"

    def key(self):
        return f"a.b.{self.chance.choice('pqrstu')}" if self.has_keys else None

    def act(self, memory, folders):
        chance, current, past = self.chance, memory.list(), memory.archived()
        one = chance.choice(current) if current else None
        when = chance.choice([None, None, f"202{chance.randrange(5)}-03-01", "2999-01-01"])
        steps = [
            lambda: memory.add(f"Owns {self.word()}", key=self.key(), at=when),
            lambda: memory.add(f"I live in {chance.choice(TOWNS)}", tags="home", at=when),
            lambda: one and self.repeat(memory, one.content),
            lambda: one and memory.update(one.id, f"Sold {self.word()}", at=when),
            lambda: one and memory.update(one.id, tags=chance.choice(["red", "blue"])),
            lambda: one and memory.update(one.id, pinned=not one.pinned),
            lambda: (
                one and one.id.startswith("a.") and memory.update(one.id, key=f"c.d.{self.word()}")
            ),
            lambda: one and memory.delete(one.id),
            lambda: past and memory.restore(chance.choice(past).archive_id),
            lambda: memory.consolidate(first_tag_wins=chance.random() < 0.5),
            lambda: memory.decide({pair.id: chance.random() < 0.5 for pair in memory.reviews()}),
            lambda: undo_if_allowed(memory),
            lambda: memory.record(f"I am allergic to {self.word()}."),
            memory.learn,
            lambda: self.erase(memory, [*current, *past, *memory.messages()]),
            lambda: memory.set_state(chance.choice("st"), next(self.numbers)),
            lambda: memory.merge(chance.choice(folders)),
        ]
        chance.choice(steps)()

    def repeat(self, memory, text):
        self.repeated.update(text.rstrip(".").split())
        memory.add(text)

    def erase(self, memory, records):
        words = [r.content.rstrip(".").split()[-1] for r in records]
        words = [word for word in words if word.endswith("x")]
        if words:
            word = self.chance.choice(words)
            self.erased.add(word)
            self.erased_sources.update(m.id for m in memory.messages() if word in m.content)
            report = memory.erase(containing=word)
            self.erased_ids.update(report.memories)
            self.erased_sources.update(report.source_messages)


def facts(memory):
    return sorted((m.id, m.content, m.tags, m.pinned, m.said_at) for m in memory.list())


def everything(memory):
    states = [(state.name, state.value) for state in memory.list_state()]
    return facts(memory), sorted(m.id for m in memory.messages()), states


def texts_ever(memory):
    return {version.content for version in (*memory.list(), *memory.archived())}


def lived(tmp_path, seed, mode, steps=45):
    """The folders of three copies that began as one."""
    life, folders = Life(seed, mode), [tmp_path / name for name in "abc"]
    first = opened(folders[0], mode)
    first.add("Keeps bees")
    for _ in range(12):
        life.act(first, folders[:1])
    for folder in folders[1:]:
        shutil.copytree(folders[0], folder)
    copies = list(map(opened, folders))
    for _ in range(steps):
        life.act(life.chance.choice(copies), folders)
    return life, folders


def merged(target, first, *others):
    shutil.copytree(first, target)
    for other in others:
        opened(target).merge(other)
    return target


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MemoryMode)
def test_any_order_and_any_repeat_give_the_same(tmp_path, mode, seed):
    life, folders = lived(tmp_path, seed, mode)
    results = [merged(tmp_path / str(n), *order) for n, order in enumerate(permutations(folders))]
    pair = merged(tmp_path / "pair", *folders[1:])
    results.append(merged(tmp_path / "nested", folders[0], pair))
    expected = everything(opened(results[0]))
    for result in results[1:]:
        assert everything(opened(result)) == expected

    memory = opened(results[0])
    for again in (*folders, results[-2]):
        memory.merge(again)
        assert everything(memory) == expected
    log = memory.log()
    memory.merge(folders[1])
    assert memory.log() == log

    for word in life.erased - life.repeated:
        assert not [path for result in results for path in files_holding(result, word)]
    spared = [m for folder in folders for m in opened(folder).list() if m.id not in life.erased_ids]
    spared = [m for m in spared if life.erased_sources.isdisjoint(m.sources)]
    lost = {m.content for m in spared} - texts_ever(memory)
    assert not [text for text in lost if not any(word in text for word in life.erased)]

    memory.learn()
    drawn = Counter(m.content for m in memory.list() if m.sources)
    assert set(drawn.values()) <= {1} or memory.engine.read().kept_apart
    cited = {s for version in memory.engine.read().all_versions() for s in version.sources}
    assert {message.id for message in memory.messages()} <= cited | life.erased_sources


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("mode", MemoryMode)
def test_undo_takes_a_merge_back_and_it_can_be_made_again(tmp_path, monkeypatch, mode, seed):
    monkeypatch.setattr(Life, "erase", lambda *_: None)
    _, (ours, theirs, _) = lived(tmp_path, seed, mode)
    memory = opened(ours)
    opened(theirs).add("Something new")
    before, both = everything(memory)[:2], everything(opened(merged(tmp_path / "x", ours, theirs)))
    memory.merge(theirs)
    assert memory.undo().action == "merge"
    assert everything(opened(ours))[:2] == before
    assert everything(opened(merged(tmp_path / "y", theirs, ours))) == both
    memory.merge(theirs)
    assert everything(memory) == both
