"""Two clones of a repository that holds a store, with real git."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support import REPOSITORY, files_holding
from tests.test_merge import SAMPLES, opened, texts
from user_memory import (
    ConfigError,
    DamagedStoreError,
    InMemoryMemoryStore,
    InvalidInputError,
    JSONMemoryStore,
    MemoryClient,
)
from user_memory.adapters.http.tokens import UserTokens
from user_memory.sync.git import install_git, uninstall_git

pytestmark = pytest.mark.usefixtures("words_only")


class Clone:
    def __init__(self, top):
        self.top, self.data = top, top / "my data [1]"
        self.store = JSONMemoryStore(self.data / "memories", self.data / "conversations")
        self.memory = opened(self.store)

    def git(self, *arguments, code=0):
        names = {
            f"GIT_{who}_{what}": "ann"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        }
        environment = os.environ | names | {"PYTHONPATH": str(REPOSITORY)}
        done = subprocess.run(
            ["git", *arguments], cwd=self.top, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Remember")

    def pull(self, other, *options, code=0):
        self.commit()
        other.commit()
        return self.git(
            "pull", "--no-edit", *options or ["--no-rebase"], other.top, "main", code=code
        )


@pytest.fixture
def clones(tmp_path):
    home, work = Clone(tmp_path / "home"), Clone(tmp_path / "work")
    home.top.mkdir()
    home.git("init", "--initial-branch", "main")
    install_git(home.store)
    home.memory.add_many(["Keeps bees", "Rows", "Code is marrowick"])
    home.memory.record("I am allergic to figs.")
    home.memory.learn()
    home.memory.set_state("plan", 0)
    home.memory.search("figs", within="all")
    home.commit()
    home.git("clone", home.top, work.top)
    install_git(work.store)
    return home, work


def allergies(clone):
    found = (m.content for m in clone.memory.list() if "allergic" in m.content)
    return sorted(text.rstrip(".").split()[-1] for text in found)


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_a_pull_merges_all_that_both_sides_did(clones, how):
    home, work = clones
    bees, rows, code = (memory.id for memory in home.memory.list()[:3])
    home.memory.update(bees, "Keeps wasps")
    home.memory.erase(id=code)
    work.memory.delete(rows)
    for clone, food in ((home, "oats"), (work, "soy")):
        clone.memory.record(f"I am allergic to {food}.")
        clone.memory.learn()
        clone.memory.set_state("plan", food)
    home.pull(work, how)
    work.pull(home)
    for clone in clones:
        assert clone.memory.learn().analyzed_turns == 0
        assert allergies(clone) == ["figs", "oats", "soy"]
        assert texts(clone.memory.list())[3:] == ["Keeps wasps"]
        assert clone.memory.get_state("plan").value == "soy"
        assert clone.memory.search("soy", within="history")[0].content == "I am allergic to soy."
        assert not files_holding(clone.data, "marrowick")
    assert not [name for name in home.git("ls-files").splitlines() if "/." in name]


@pytest.mark.parametrize("learner", [0, 1])
def test_only_the_history_needs_merging(clones, learner):
    home, work = clones
    home.memory.record("I am allergic to oats.")
    work.memory.record("I am allergic to soy.")
    clones[learner].memory.learn()
    home.pull(work)
    work.pull(home)
    for clone in clones:
        assert clone.memory.learn().analyzed_turns == 1
        assert allergies(clone) == ["figs", "oats", "soy"]
    home.pull(work)
    assert allergies(home) == ["figs", "oats", "soy"]


def test_only_the_memory_file_needs_merging_and_hand_edits_count(clones):
    home, work = clones
    work.memory.record("I am allergic to soy.")
    work.memory.learn()
    path = home.store.path / "ann_memory.json"
    document = json.loads(path.read_text().replace("Keeps bees", "Keeps wasps"))
    del document["notes"][1]
    path.write_text(json.dumps(document, indent=2))
    home.pull(work)
    assert home.memory.learn().analyzed_turns == 0
    assert texts(home.memory.list())[1:] == [
        "I am allergic to figs.",
        "I am allergic to soy.",
        "Keeps wasps",
    ]


def test_clones_that_the_released_version_wrote(clones):
    for clone in clones:
        for path in (SAMPLES / "1-diverged" / clone.top.name).iterdir():
            shutil.copy(
                path, clone.store.path if "memory" in path.name else clone.store.history_path
            )
    home, work = clones
    home.pull(work)
    work.pull(home)
    for clone in clones:
        clone.memory.learn()
        assert allergies(clone) == ["figs", "oats", "rye", "soy"]
        assert "Lives in Oslo" in texts(clone.memory.list())
        assert not files_holding(clone.data, "marrowick")


def test_a_damaged_side_is_a_conflict_that_names_the_file(clones):
    home, work = clones
    home.memory.add("Knits")
    (work.store.path / "ann_memory.json").write_text("{")
    assert "ann_memory.json is damaged" in home.pull(work, code=1)
    assert "Knits" in texts(home.memory.list())


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_without_the_driver_repair_mends_the_conflict_marks(clones, style):
    home, work = clones
    uninstall_git(home.store)
    (home.top / ".gitignore").write_text(".*/\n")
    home.git("config", "merge.conflictStyle", style)
    bees, rows, _ = (memory.id for memory in home.memory.list()[:3])
    home.memory.update(bees, "Keeps wasps")
    work.memory.delete(rows)
    for clone, food in ((home, "oats"), (work, "soy")):
        clone.memory.record(f"I am allergic to {food}.")
        clone.memory.learn()
    log = {change.id for clone in clones for change in clone.memory.log()}
    assert "CONFLICT" in home.pull(work, code=1)
    with pytest.raises(DamagedStoreError, match="git's marks of a conflict"):
        home.memory.list()
    assert not [
        note
        for note in MemoryClient(home.store).user("ann").repair().repairs
        if "Not recovered" in note
    ]
    assert allergies(home) == ["figs", "oats", "soy"]
    assert texts(home.memory.archived()) == ["Keeps bees", "Rows"]
    assert {change.id for change in home.memory.log()} == log
    assert (len(home.memory.messages()), home.memory.learn().analyzed_turns) == (3, 0)


def test_installing_changes_nothing_twice_and_uninstalling_leaves_the_rest(tmp_path):
    clone = Clone(tmp_path)
    with pytest.raises(ConfigError, match="git init"):
        install_git(clone.store)
    with pytest.raises(ConfigError, match="folder"):
        install_git(InMemoryMemoryStore())
    clone.git("init")
    clone.memory.record("Hello")
    clone.commit()
    (tmp_path / ".git/info/attributes").write_text("*.png binary\n")

    def setup():
        paths = (tmp_path / ".git" / name for name in ("config", "info/attributes", "info/exclude"))
        return [path.read_text().strip() if path.exists() else "" for path in paths]

    before = setup()
    assert install_git(clone.store, dry_run=True)[0].startswith("Would set")
    assert setup() == before
    assert "git rm -r --cached 'my data [1]/conversations/.locks'" in install_git(clone.store)[-2]
    installed = setup()
    install_git(clone.store)
    uninstall_git(clone.store, dry_run=True)
    assert setup() == installed != before
    uninstall_git(clone.store)
    assert setup() == before


def test_what_another_clone_learned_from_an_erased_message_goes(clones):
    home, work = clones
    here, there = (MemoryClient(clone.store).user("bo") for clone in clones)
    here.record("I am allergic to quillfern.")
    work.pull(home)
    here.erase(containing="quillfern")
    assert there.learn().operations
    work.pull(home)
    assert (there.list(), there.messages()) == ([], [])


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_after_a_pull_each_clone_undoes_its_own_change(clones, how):
    home, work = clones
    before = texts(home.memory.list())
    home.memory.add("Typo")
    work.memory.update(work.memory.list()[0].id, "Keeps wasps")
    work.memory.add("Knits")
    home.pull(work, how)
    assert [effect.content for effect in home.memory.undo().effects] == ["Typo"]
    work.pull(home)
    assert texts(home.memory.list()) == texts(work.memory.list())
    assert set(texts(work.memory.list())) - set(before) == {"Keeps wasps", "Knits"}
    assert [work.memory.undo().action for _ in range(2)] == ["add", "update"]
    assert (texts(work.memory.list()), work.memory.undo()) == (before, None)


def test_a_change_that_another_clone_built_on_is_not_undone(clones):
    home, work = clones
    typo = home.memory.add("Tpyo").id
    home.commit()
    work.git("pull", "--ff-only", home.top, "main")
    assert work.memory.undo() is None
    work.memory.update(typo, "Typo")
    work.commit()
    home.git("pull", "--ff-only", work.top, "main")
    with pytest.raises(InvalidInputError, match="another copy"):
        home.memory.undo()


def test_erasing_everything_travels_to_a_clone_that_has_gone_on(clones):
    home, work = clones
    work.memory.search("figs", within="all")
    home.memory.erase(everything=True)
    opened(home.store, mode="json_cards").add("Leeds", key="a.b.town")
    work.memory.record("Hello")
    work.memory.set_state("plan", "marrowick")
    work.memory.update(work.memory.list()[0].id, "Keeps more bees")
    home.pull(work)
    work.pull(home)
    for clone in clones:
        memory = opened(clone.store)
        assert (texts(memory.list()), texts(memory.messages())) == (["Leeds"], ["Hello"])
        assert not [
            word for word in ("bees", "fig", "marrowick") if files_holding(clone.data, word)
        ]


def test_the_servers_tokens_stay_on_their_machine(clones):
    home, _ = clones
    UserTokens(MemoryClient(home.store)).issue("ann")
    home.commit()
    assert "token" not in home.git("ls-files")
    home.git("add", "--force", *home.store.path.glob("*token*"))
    assert "_server_tokens" in install_git(home.store)[-2]
