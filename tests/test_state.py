import asyncio
import io
import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.in_process import QuickCli
from tests.support import files_holding, files_in
from user_memory import (
    AsyncMemoryClient,
    DamagedStoreError,
    InMemoryMemoryStore,
    InvalidInputError,
    JSONMemoryStore,
    LimitError,
    MemoryClient,
    MemoryStore,
    StorageError,
    TransferError,
    VersionConflictError,
    migrate_user,
)
from user_memory.sync.merging import merge_states

pytestmark = pytest.mark.usefixtures("words_only")

VALUES = [None, False, 0, 1.0, "", "nul \0 游泳", 10**30, [], {"z": 1, "a": [{"b": None}]}]


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


class StoreWithoutState(InMemoryMemoryStore):
    read_state = MemoryStore.read_state
    states = MemoryStore.states
    change_state = MemoryStore.change_state


def ann(store, **scope):
    return MemoryClient(store).user("ann", **scope)


def saved(store):
    return {(s.name, s.project): s.value for s in ann(store).list_state(all_scopes=True)}


def test_a_value_comes_back_exactly_and_makes_a_user(store):
    for version, value in enumerate(VALUES, 1):
        assert ann(store).set_state("../trip \0", value).version == version
        assert json.dumps(ann(store).get_state("../trip \0").value) == json.dumps(value)
    assert store.users() == ["ann"]
    assert store.read("ann") is None


def test_a_save_can_demand_a_version_which_a_deletion_does_not_reset(store):
    memory = ann(store)
    assert memory.set_state("trip", "a", version=0).version == 1
    for stale in (0, 2):
        with pytest.raises(VersionConflictError) as conflict:
            memory.set_state("trip", "b", version=stale)
        assert conflict.value.current_version == 1
    with pytest.raises(VersionConflictError):
        memory.delete_state("trip", version=2)
    assert memory.get_state("trip").value == "a"
    assert [memory.delete_state("trip"), memory.delete_state("trip")] == [True, False]
    assert (memory.get_state("trip"), memory.list_state()) == (None, [])
    memory.set_state("trip", "c", version=0)
    with pytest.raises(VersionConflictError):
        memory.set_state("trip", "d", version=1)


def test_parallel_increments_lose_nothing(store):
    memory = ann(store)
    memory.set_state("count", 0)

    def increment(_):
        while True:
            held = memory.get_state("count")
            try:
                return memory.set_state("count", held.value + 1, version=held.version)
            except VersionConflictError:
                continue

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(20)))
    assert memory.get_state("count").value == 20


def test_each_user_and_scope_has_its_own(store):
    client = MemoryClient(store)
    scopes = [{}, {"project": "None"}, {"agent": "None"}, {"project": "web", "agent": "a"}]
    memories = [client.user(user, **s) for user in ("ann", "Ann", "李/雷") for s in scopes]
    for number, memory in enumerate(memories):
        assert memory.get_state("trip") is None
        memory.set_state("trip", number)
    assert [[s.value for s in m.list_state()] for m in memories] == [[n] for n in range(12)]
    assert len(memories[0].list_state(all_scopes=True)) == 4
    assert memories[0].list_state(prefix="tro") == []
    assert client.users() == ["Ann", "ann", "李/雷"]


def test_erase_takes_state_by_text_session_scope_and_user(store):
    memory, web = ann(store), ann(store, project="web")
    memory.set_state("trip", {"with": ["Priya"]})
    memory.set_state("chat", "hello", session="s1")
    memory.set_state("chat", "hello again")
    memory.set_state("other", 1)
    web.set_state("trip", 2)
    assert memory.erase(containing="priya", dry_run=True).states == ["trip"]
    assert memory.erase(archived=True).states == []
    assert len(saved(store)) == 4
    assert memory.erase(containing="priya").states == ["trip"]
    assert memory.erase(session="s1").states == ["chat"]
    assert web.erase(everything=True).states == ["trip"]
    assert saved(store) == {("other", None): 1}
    assert memory.erase(everything=True).states == ["other"]
    assert MemoryClient(store).users() == []
    assert {(state.removed, state.name) for state in store.states("ann")} == {("erased", "")}


def test_migration_carries_saves_and_deletions_and_refuses_a_fork(store):
    source = InMemoryMemoryStore()
    ann(source, project="web").set_state("trip", 1)
    ann(source).set_state("gone", 2)
    assert migrate_user("ann", source, store)["states"] == 2
    ann(store).delete_state("gone")
    assert migrate_user("ann", store, source)["changed"]
    assert not migrate_user("ann", source, store)["changed"]
    assert saved(source) == saved(store) == {("trip", "web"): 1}
    ann(store, project="web").set_state("trip", "there")
    ann(source, project="web").set_state("trip", "here")
    with pytest.raises(TransferError, match="data of its own"):
        migrate_user("ann", source, store)
    assert saved(store) == {("trip", "web"): "there"}


@pytest.mark.parametrize("seed", range(10))
def test_copies_agree_whatever_the_order_of_merging(seed):
    chance, copies = random.Random(seed), [InMemoryMemoryStore() for _ in range(3)]
    for step in range(30):
        here, there = chance.sample(copies, 2)
        name, action = chance.choice("abc"), chance.random()
        if action < 0.5:
            ann(here).set_state(name, step)
        elif action < 0.7:
            ann(here).delete_state(name)
        else:
            before = {s.key: s for s in here.states("ann")}
            taken = merge_states(here, "ann", there.states("ann"))
            assert all(s.version > before[s.key].version for s in taken if s.key in before)
    results = []
    for order in itertools.permutations(copies):
        merged = InMemoryMemoryStore()
        for copy in order:
            merge_states(merged, "ann", copy.states("ann"))
        assert merge_states(merged, "ann", order[0].states("ann")) == []
        results.append(saved(merged))
    assert all(result == results[0] for result in results)


def test_a_save_writes_one_private_readable_file(tmp_path):
    memory = ann(tmp_path)
    memory.add("Has a beagle")
    memory.set_state("other", 1)
    before = {path: path.stat().st_ino for path in files_in(tmp_path)}
    memory.set_state("trip", {"city": "北京"})
    assert {path: path.stat().st_ino for path in before} == before
    (file,) = files_in(tmp_path).keys() - before.keys()
    assert file.parent == tmp_path / "ann_state"
    assert (file.stat().st_mode & 0o77, file.parent.stat().st_mode & 0o77) == (0, 0)
    file.write_text(file.read_text().replace("北京", "Ghent"), encoding="utf-8-sig")
    assert memory.get_state("trip").value == {"city": "Ghent"}


@pytest.mark.parametrize("selector", [{"containing": "priya"}, {"everything": True}])
def test_erased_state_is_in_no_file_not_even_a_stray_copy(tmp_path, selector):
    ann(tmp_path).set_state("call Priya", "Priya")
    (file,) = (tmp_path / "ann_state").glob("*.json")
    file.with_stem(f"{file.stem} (conflicted copy)").write_bytes(file.read_bytes())
    (file.parent / ".tmp" / "killed.tmp").write_bytes(file.read_bytes())
    ann(tmp_path).erase(**selector)
    assert files_holding(tmp_path, "priya") == []


@pytest.mark.parametrize("damage", ["{", "[]", '{"key": 1, "version": 1, "updated_at": 2}'])
def test_a_damaged_file_is_named_and_never_overwritten(tmp_path, damage):
    memory = ann(tmp_path)
    memory.set_state("trip", 1)
    (file,) = (tmp_path / "ann_state").glob("*.json")
    file.write_text(damage)
    with pytest.raises(DamagedStoreError, match=file.name):
        memory.set_state("trip", 2)
    assert file.read_text() == damage
    assert file.name in JSONMemoryStore(tmp_path).faults("ann")[0]
    memory.erase(everything=True)
    assert not file.parent.exists()


def test_bad_input_and_reads_create_nothing(tmp_path):
    memory = ann(tmp_path / "store")
    for name, value in (("", 1), (5, 1), ("x", float("nan")), ("x", {1, 2}), ("x", "\ud83d")):
        with pytest.raises(InvalidInputError):
            memory.set_state(name, value)
    with pytest.raises(LimitError):
        memory.set_state("x", "y" * 10_000_001)
    assert not any([memory.get_state("x"), memory.list_state(), memory.delete_state("x")])
    assert not (tmp_path / "store").exists()


def test_a_store_without_state_says_so_and_does_all_the_rest():
    old, source = StoreWithoutState(), InMemoryMemoryStore()
    memory = ann(old)
    memory.add("Has a beagle")
    for call in (
        lambda: memory.set_state("x", 1),
        lambda: memory.get_state("x"),
        lambda: memory.delete_state("x"),
        memory.list_state,
    ):
        with pytest.raises(StorageError, match="StoreWithoutState keeps no saved state"):
            call()
    assert "beagle" in memory.export()
    assert migrate_user("ann", old, source)["memories"] == 1
    assert memory.erase(containing="beagle").versions == 1
    ann(source).set_state("x", 1)
    empty = StoreWithoutState()
    with pytest.raises(StorageError, match="keeps no saved state"):
        migrate_user("ann", source, empty)
    assert empty.users() == []


def test_it_can_be_awaited():
    async def run():
        memory = AsyncMemoryClient(InMemoryMemoryStore()).user("ann")
        await memory.set_state("trip", [1])
        found = (await memory.get_state("trip")).value, len(await memory.list_state())
        return *found, await memory.delete_state("trip")

    assert asyncio.run(run()) == ([1], 1, True)


def test_the_command(cli):
    assert cli("state", "set", "trip", "-", stdin='\ufeff{"step":\r\n2}').stdout == (
        "Saved trip, version 1.\n"
    )
    assert cli("state", "get", "trip").stdout == '{"step": 2}\n'
    assert "has version 1" in cli("state", "set", "trip", "3", "--if-version", 0, code=1).stderr
    assert "not valid JSON" in cli("state", "set", "trip", "paused", code=2).stderr
    assert [(s["name"], s["version"]) for s in cli.json("state", "list")] == [("trip", 1)]
    cli("state", "delete", "trip")
    assert "no state 'trip'" in cli("state", "get", "trip", code=1).stderr


@pytest.fixture
def copies(tmp_path):
    home, work = ann(tmp_path / "home"), ann(tmp_path / "work")
    home.add("Has a beagle")
    home.set_state("trip", {"passport": "X123", "step": 1})
    work.merge(tmp_path / "home")
    return home, work


def test_a_merge_names_the_value_that_it_overwrote_and_is_a_step_for_undo(copies, tmp_path):
    home, work = copies
    home.set_state("trip", "at home")
    time.sleep(0.01)
    work.set_state("trip", "at work")
    (conflict,) = home.merge(tmp_path / "work").conflicts
    assert (conflict["id"], conflict["state"]["value"]) == ("trip", "at home")
    assert (home.undo().action, len(home.list())) == ("merge", 1)


def test_an_erased_state_does_not_return_with_a_later_save(copies, tmp_path):
    home, work = copies
    home.erase(containing="X123")
    time.sleep(0.01)
    work.set_state("trip", {"passport": "X123", "step": 2})
    home.import_file(io.BytesIO(work.export().encode()))
    home.merge(tmp_path / "work")
    assert work.merge(tmp_path / "home").conflicts == []
    assert files_holding(tmp_path, "X123") == []
    work.set_state("trip", "anew")
    home.merge(tmp_path / "work")
    assert home.get_state("trip").value == "anew"
