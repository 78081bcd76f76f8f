"""Each manager against a plain dictionary."""

import tempfile

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support import engine_of
from user_memory import InvalidInputError, JSONMemoryStore, MemoryMode, create_memory_manager, erase

TEXTS = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(str.strip)
PICK = st.integers(0, 50)


class Machine(RuleBasedStateMachine):
    def __init__(self, mode, folder):
        super().__init__()
        self.folder = tempfile.mkdtemp(dir=folder)
        self.manager = create_memory_manager("ann", mode, store_path=self.folder)
        self.current, self.deleted, self.earlier, self.ever = {}, {}, [], set()
        self.has_erased = False

    def changing(self):
        self.earlier.append((dict(self.current), dict(self.deleted)))

    def one_of(self, records, pick):
        return list(records)[pick % len(records)]

    @rule(text=TEXTS)
    def add(self, text):
        self.changing()
        self.current[memory_id := self.manager.add_memory(text)] = text
        self.ever.add((memory_id, text))

    @precondition(lambda self: self.current)
    @rule(pick=PICK, text=TEXTS)
    def update(self, pick, text):
        memory_id = self.one_of(self.current, pick)
        if text != self.current[memory_id]:
            self.changing()
        assert self.manager.update_memory(memory_id, text)
        self.current[memory_id] = text
        self.ever.add((memory_id, text))

    @precondition(lambda self: self.current)
    @rule(pick=PICK)
    def delete(self, pick):
        self.changing()
        memory_id = self.one_of(self.current, pick)
        assert self.manager.delete_memory(memory_id)
        self.deleted[memory_id] = self.current.pop(memory_id)

    @precondition(lambda self: self.deleted)
    @rule(pick=PICK)
    def restore(self, pick):
        self.changing()
        self.manager.restore_memory(memory_id := self.one_of(self.deleted, pick))
        self.current[memory_id] = self.deleted.pop(memory_id)

    @rule()
    def undo(self):
        if self.has_erased and not self.earlier:
            with pytest.raises(InvalidInputError, match="erasure"):
                self.manager.undo()
            return
        assert bool(self.manager.undo()) == bool(self.earlier)
        if self.earlier:
            self.current, self.deleted = self.earlier.pop()

    @precondition(lambda self: self.current)
    @rule(pick=PICK)
    def erase(self, pick):
        erase(self.manager, memory_id=(gone := self.one_of(self.current, pick)))
        del self.current[gone]
        self.earlier, self.has_erased = [], True
        self.ever = {pair for pair in self.ever if pair[0] != gone}

    @invariant()
    def the_file_agrees_and_nothing_is_lost(self):
        ledger = JSONMemoryStore(self.folder).read("ann") or engine_of(self.manager).read()
        assert {m.id: self.manager.text(m) for m in ledger.memories.values()} == self.current
        assert {(m.id, self.manager.text(m)) for m in ledger.all_versions()} == self.ever


@pytest.mark.parametrize("mode", MemoryMode)
def test_a_manager_behaves_like_a_dictionary(mode, tmp_path, words_only):
    run_state_machine_as_test(
        lambda: Machine(mode, tmp_path),
        settings=settings(
            max_examples=20,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
