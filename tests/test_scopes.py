"""Projects and agents, in every mode and store, and the name of a repository's project."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import files_holding
from tests.test_client import WORDS_ONLY, Echo, contents
from user_memory import InMemoryMemoryStore, InvalidInputError, MemoryClient, NotFoundError

KEYS = {"notes": None, "json_cards": "code.style.indent", "advanced_json_cards": "code.indent"}


@pytest.mark.parametrize("mode", KEYS)
def test_each_scope_keeps_its_own_fact(store, mode):
    client, key = MemoryClient(store, settings=WORDS_ONLY), KEYS[mode]
    scopes = [{}, {"project": "web"}, {"project": "api.v2"}, {"agent": "bot"}]
    plain, web, api, bot = (client.user("ada", mode=mode, **scope) for scope in scopes)
    for width, memory in enumerate((plain, web, api, bot), 1):
        memory.add(f"Indent with {width} spaces", key=key, tags="indent", at=f"2025-0{width}-01")
        memory.record(f"indent is {width}")
    assert plain.consolidate(first_tag_wins=True).final_count == 4

    def widths(text):
        return [n for n in (1, 2, 3, 4) if f"with {n}" in text or f"is {n}" in text]

    for memory, seen, applying in (
        (plain, [1, 2, 3, 4], [1]),
        (web, [1, 2], [1, 2]),
        (bot, [1, 4], [1, 4]),
    ):
        found = (memory.list(), memory.messages(), memory.search("indent", within="history"))
        assert [widths(str(contents(each))) for each in (*found, memory.search("indent"))] == [
            seen
        ] * 4
        assert widths(memory.export()) == (seen[1:] if memory.scope else seen)
        for query in (None, "indent"):
            assert widths(memory.context(query, within="all")) == applying
    assert [(m.project, m.agent) for m in plain.list()[1:]] == [
        ("web", None),
        ("api.v2", None),
        (None, "bot"),
    ]

    theirs = api.list()[-1].id
    for verb in (web.delete, web.versions, lambda memory_id: web.erase(id=memory_id)):
        with pytest.raises(NotFoundError):
            verb(theirs)
    assert api.update(key or theirs, "Indent with tabs").id == theirs
    with pytest.raises(InvalidInputError, match="another project"):
        web.undo()
    assert len(web.log()) == 2
    assert api.undo().action == "update"


def test_erasing_in_a_scope_takes_only_its_own(cli, words_only):
    for scope in (
        [],
        ["--project", "web"],
        ["--project", "web", "--agent", "bot"],
        ["--project", "api"],
    ):
        name = "".join(scope[1::2]) or "plain"
        cli.add(f"fact of {name}", *scope)
        cli("record", f"message of {name}", *scope)
    assert "project web, agent bot" in cli("list").stdout
    cli("erase", "--all", "--yes", "--project", "web")
    assert sorted(cli.texts("--in", "all")) == [
        f"{kind} of {name}" for kind in ("fact", "message") for name in ("api", "plain")
    ]
    assert files_holding(cli.store, "of web") == []


def test_what_is_learned_keeps_its_agent_and_the_model_sees_no_other():
    shown = []

    class Watched(Echo):
        def complete(self, messages, tools=None):
            shown.append(messages[1]["content"])
            return super().complete(messages, tools)

    client = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY, model=Watched())
    for agent, text in (("a", "I keep bees"), ("b", "I keep bees"), ("a", "I keep hens")):
        client.user("ada", agent=agent).record(text, id=f"{agent}-{text}")
    client.user("ada").learn()
    client.user("ada").consolidate()
    assert contents(client.user("ada", agent="a").list()) == ["I keep bees", "I keep hens"]
    assert contents(client.user("ada", agent="b").list()) == ["I keep bees"]
    (for_b,) = {prompt for prompt in shown if "b-I keep" in prompt}
    assert "a-I keep" not in for_b
    assert json.loads(for_b)["memories"] == []


def git(folder, *arguments):
    Path(folder).mkdir(parents=True, exist_ok=True)
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def project_of(folder):
    return MemoryClient(InMemoryMemoryStore()).user("ada", project=Path(folder)).project


def test_worktrees_and_clones_are_one_project_and_namesakes_are_two():
    for folder in ("one/web", "two/web"):
        git(folder, "init")
        git(folder, "commit", "--allow-empty", "-m", "Start")
    git("one/web", "worktree", "add", "../feature")
    git(".", "clone", "one/web", "copy")
    git(".", "clone", "copy", "copy-of-copy")
    Path("one/web/src/deep").mkdir(parents=True)
    alike = ("one/web", "one/web/src/deep", "one/feature", "copy", "copy-of-copy")
    (name,) = set(map(project_of, alike))
    assert name.startswith("web-")
    assert project_of("two/web") != name

    git("one/web", "remote", "add", "origin", "git@example.com:Acme/web.git")
    git("two/web", "remote", "add", "origin", "https://ada:token@example.com/acme/web/")
    assert set(map(project_of, (*alike, "two/web"))) == {"example.com/acme/web"}


def test_a_project_keeps_its_memories_when_it_gains_a_remote(cli, words_only):
    git("web", "init")
    cli.add("Uses pnpm", "--project", ".", cwd="web")
    git("web", "remote", "add", "origin", "https://example.com/acme/web.git")
    assert "Uses pnpm" in cli("show", "--project", ".", cwd="web").stdout
    assert cli("show", "--project", ".").stdout == ""


def memory_in(folder):
    return MemoryClient(settings=WORDS_ONLY).user("ada", project=Path(folder))


@pytest.mark.parametrize("change", ["address", "fork", "first remote", "move"])
def test_a_repository_stays_one_project_and_its_facts_are_paired(change):
    git("web", "init")
    if change in ("address", "fork"):
        git("web", "remote", "add", "origin", "https://example.com/acme/web.git")
    memory_in("web").add("Uses pnpm")
    folder = Path("web").rename("moved") if change == "move" else "web"
    if change == "address":
        git("web", "remote", "set-url", "origin", "https://example.com/acme/site.git")
    elif change == "fork":
        git("web", "remote", "rename", "origin", "upstream")
    if change in ("fork", "first remote"):
        git("web", "remote", "add", "origin", "https://example.com/ada/web.git")

    memory_in(folder).add("Uses pnpm")
    assert memory_in(folder).context().count("Uses pnpm") == 2
    assert MemoryClient(settings=WORDS_ONLY).user("ada").consolidate().final_count == 1
    memory_in(folder).erase(everything=True)
    assert files_holding(Path.home() / ".local", "pnpm") == []


def test_a_project_made_from_a_template_leaves_the_templates_facts_alone():
    for folder in ("template", "shop"):
        git(folder, "init")
        git(folder, "remote", "add", "origin", "https://example.com/acme/template.git")
        memory_in(folder).add(f"The {folder} uses pnpm")
    git("shop", "remote", "set-url", "origin", "https://example.com/acme/shop.git")
    memory_in("shop").add("The shop sells tea")
    assert "tea" not in memory_in("template").context()
    memory_in("shop").erase(everything=True)
    assert "The template uses pnpm" in memory_in("template").context()


def test_a_folder_without_git_gets_the_facts_of_those_above_it_but_for_the_home():
    git("thesis/code", "init")
    memory_in(Path.home()).add("Tidy the downloads")
    memory_in("thesis").add("Cite in APA style")
    memory_in("thesis/chapter1").add("Open with Kant")
    assert contents(memory_in("thesis/chapter1").list()) == ["Cite in APA style", "Open with Kant"]
    assert memory_in("thesis/code").list() == []
    memory_in("thesis/chapter1").erase(everything=True)
    assert contents(memory_in("thesis").list()) == ["Cite in APA style"]
