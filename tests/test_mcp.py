"""The server, through the official client: over real stdio, and in this process."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support import REPOSITORY, Cli, files_holding
from user_memory import MemoryClient
from user_memory.adapters.mcp_server import build_server
from user_memory.core.ledger import review_id
from user_memory.core.records import Review
from user_memory.suggestions import suggest


def served(cli, scenario, *options, cwd="/"):
    """As a host runs it: from the printed configuration alone, in another folder."""
    entry = json.loads(cli("mcp", "--print-config", *options).stdout)["mcpServers"]["user-memory"]
    assert Path(entry["command"]).is_absolute()
    entry["env"]["PYTHONPATH"] = str(REPOSITORY)

    async def run():
        async with Client(StdioServerParameters(**entry, cwd=cwd)) as client:
            return await scenario(client)

    return asyncio.run(run())


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


class Tools:
    """Calls a server in this process, a connection for each call."""

    def __init__(self, folder):
        self.client = MemoryClient(folder)
        self.memory = self.client.user()
        self.server = build_server(lambda p, a: self.client.user(project=p, agent=a))

    def ask(self, request):
        async def run():
            async with Client(self.server) as client:
                return await request(client)

        return asyncio.run(run())

    def __call__(self, tool, **arguments):
        text = self.ask(lambda client: call(client, tool, **arguments))
        return text if tool == "get_context" else json.loads(text)

    def refusal(self, tool, **arguments):
        result = self.ask(lambda client: client.call_tool(tool, arguments))
        assert result.is_error
        return result.content[0].text

    def texts(self):
        return [memory.content for memory in self.memory.list()]

    def found(self, query, **arguments):
        hits = self("search_memories", query=query, **arguments)["results"]
        return {hit["content"] for hit in hits}


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path / "store")


def test_the_tools_are_described_and_the_read_only_ones_marked(tools):
    tools = tools.ask(lambda client: client.list_tools()).tools
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "add_memory": False,
        "update_memory": False,
        "delete_memory": False,
        "search_memories": True,
        "get_context": True,
        "about": True,
        "recap": True,
        "list_reviews": True,
        "decide_review": False,
    }
    for tool in tools:
        assert "Use it" in tool.description
        assert not {"user", "user_id", "store_path"} & tool.input_schema["properties"].keys()


def test_a_session_shares_its_users_store_with_the_command_line():
    cli = Cli("relative-store")

    async def scenario(client):
        bees = json.loads(await call(client, "add_memory", content="Keeps bees", tags=["hobby"]))
        cli.add("My line manager is Priya", "--user", "ann")
        cli.add("My line manager is Zed", "--user", "bob")
        found = json.loads(await call(client, "search_memories", query="Who is my boss?"))
        assert [hit["content"] for hit in found["results"]][:1] == ["My line manager is Priya"]
        assert (await client.call_tool("delete_memory", {"memory_id": bees["id"][:1]})).is_error
        await call(client, "update_memory", memory_id=bees["id"], content="Keeps hens")
        await call(client, "delete_memory", memory_id=found["results"][0]["id"])
        failed = await client.call_tool("delete_memory", {"memory_id": "nope"})
        assert failed.is_error
        assert "No current memory" in failed.content[0].text
        return await call(client, "get_context")

    assert "Keeps hens" in served(cli, scenario, "--user", "ann")
    assert cli.texts("--user", "ann") == ["Keeps hens"]
    assert len(cli.texts("--user", "ann", "--archived")) == 2


def test_parallel_calls_lose_nothing(cli):
    async def scenario(client):
        adds = [call(client, "add_memory", content=f"fact {n}") for n in range(20)]
        adds += [call(client, "add_memory", content="fact 0") for _ in range(5)]
        await asyncio.gather(
            *adds, *(call(client, "search_memories", query="fact") for _ in range(10))
        )

    served(cli, scenario)
    assert sorted(cli.texts()) == sorted(f"fact {n}" for n in range(20))


def test_a_library_that_prints_does_not_break_the_protocol(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def noisy(event, arguments):\n"
        "    if event == 'import' and arguments[0] in ('mcp', 'onnxruntime'):\n"
        "        print('noise', arguments[0]), os.write(1, b'raw noise\\n')\n"
        "sys.addaudithook(noisy)\n"
    )
    cli.add("Keeps bees")
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    requests = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "search_memories", "arguments": {"query": "bees"}},
        },
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}{os.pathsep}{REPOSITORY}"}
    with subprocess.Popen(cli.command("mcp"), text=True, env=environment, **pipes) as server:
        replies = []
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
            replies += [json.loads(server.stdout.readline())] if "id" in request else []
        rest, errors = server.communicate()
    assert "Keeps bees" in str(replies[1]["result"])
    assert rest == ""
    assert "noise onnxruntime" in errors


def test_one_server_takes_a_projects_folder_or_its_name(cli, tmp_path, words_only):
    site = tmp_path / "site"
    (site / ".git").mkdir(parents=True)
    (site / ".git/config").write_text('[remote "origin"]\nurl = git@example.org:ada/site.git\n')
    (site / ".env").write_text("MAX_CONTEXT_LENGTH=1\n")

    async def scenario(client):
        await call(client, "add_memory", content="Indent by 2", project=str(site))
        await call(client, "add_memory", content="Indent by 4", project="engine")
        missing = await client.call_tool("get_context", {"project": str(tmp_path / "nowhere")})
        assert "no folder" in missing.content[0].text
        return [await call(client, "get_context", project=p) for p in ("example.org/ada/site", ".")]

    by_name, by_folder = served(cli, scenario, cwd=site)
    assert by_name == by_folder
    assert ("Indent by 2" in by_name, "Indent by 4" in by_name) == (True, False)


def test_secrets_are_refused(tools, tmp_path, words_only):
    note, key = tools("add_memory", content="Uses a password manager"), "sk-live4eC39HqLyjWDarjtT1z"
    for tool, arguments in (
        ("add_memory", {"content": f"Deploys with {key}"}),
        ("add_memory", {"content": "Deploys on Fridays", "tags": [key]}),
        ("update_memory", {"memory_id": note["id"], "content": "My password is hunter22"}),
    ):
        assert "secret" in tools.refusal(tool, **arguments)
    assert tools.texts() == ["Uses a password manager"]
    assert files_holding(tmp_path, key) == []


def test_a_double_is_not_stored_where_the_first_holds(tools, words_only):
    first = tools("add_memory", content="Uses tabs", project="site")
    again = tools("add_memory", content="uses  tabs.", project="site", expires="2999-01-01")
    assert (again["id"], again["already_stored"]) == (first["id"], True)
    assert again["expires_at"].startswith("2999")
    assert not tools("add_memory", content="Uses tabs", project="engine")["already_stored"]
    assert not tools("add_memory", content="Uses tabs")["already_stored"]
    assert tools("add_memory", content="Uses tabs", project="third")["already_stored"]
    assert len(tools.texts()) == 3


def test_the_model_is_shown_what_a_fact_may_outdate_and_replaces_it(tools):
    old = tools.memory.add("I work at Norrland Freight", at="2024-01-01", pinned=True)
    tools.memory.add("Allergic to figs")
    tools("add_memory", content="I work on the billing service", project="site")
    new = "I have just started a job at Kestrel Labs"
    added = tools("add_memory", content=new)
    assert [each["id"] for each in added["may_outdate"]] == [old.id]

    again = tools("add_memory", content=new, replaces=[old.id])
    assert (again["id"], again["replaced"], again["pinned"]) == (added["id"], [old.id], True)
    assert tools.memory.versions(old.id)[0].status == "superseded"
    assert old.content in tools.found("Where do I work?", as_of="2024-06-01")


def test_replacing_is_one_change_or_none(tools, words_only):
    old = tools.memory.add("Lives in Leeds")
    for wrong in ("4", old.id[:8]):
        tools.refusal("add_memory", content="Lives in Hull", replaces=[old.id, wrong])
    refusal = tools.refusal("add_memory", content="Lives in Hull", replaces=old.id, project="site")
    assert "outside this project" in refusal
    assert tools.texts() == ["Lives in Leeds"]
    tools("add_memory", content="Lives in Hull", replaces=old.id)
    assert tools.texts() == ["Lives in Hull"]
    tools.memory.undo()
    assert tools.texts() == ["Lives in Leeds"]


def test_a_card_takes_the_place_of_the_one_with_its_key(tools, words_only):
    tools.client.user(mode="json_cards").add("Leeds", key="home.place.city")
    assert tools("add_memory", content="Leeds", key="home.place.city")["already_stored"]
    assert not tools("add_memory", content="Leeds", key="work.place.city")["already_stored"]
    tools("add_memory", content="Hull", key="home.place.city", replaces="home.place.city")
    assert sorted(tools.texts()) == ["Hull", "Leeds"]
    assert "secret" in tools.refusal("add_memory", content="hunter22", key="bank.login.password")


def test_search_takes_times_scopes_and_the_history(tools, words_only):
    tools.memory.add("Ran a race in Oslo", at="2020-05-01")
    tools.client.user(project="site").add("A race in the cache", at="2023-05-01")
    tools.client.user(project="site", agent="tester").add("A race in the tests", at="2023-06-01")
    tools.memory.record("Book the race")
    assert tools.found("race", until="2021-01-01") == {"Ran a race in Oslo"}
    assert tools.found("race", project="engine") == {"Ran a race in Oslo"}
    assert tools.found("race", since="2021-01-01", agent="tester") == {"A race in the tests"}
    assert tools.found("race", scope="history") == {"Book the race"}


def test_about_finds_a_person_by_their_role(tools, words_only):
    tools.memory.add_many(["My sister is called Maya", "Maya keeps bees", "I like tea"])
    known = tools("about", name="my sister")
    assert (known["name"], len(known["memories"])) == ("Maya", 2)


def test_reviews_are_listed_and_decided(tools, words_only):
    older, newer = tools.memory.add_many(["Rent is 1150", "The landlord raised it to 1240"])
    with tools.memory.engine.edit("consolidate", "") as edit:
        pair_id = review_id(*edit.ledger.memories.values())
        edit.set_reviews([Review(pair_id, older.id, newer.id, newer.id, "unsure")])
    (pair,) = tools("list_reviews")["reviews"]
    tools.refusal("decide_review", review_id=pair["id"][:3], accept=True)
    assert tools("decide_review", review_id=pair["id"], accept=True)["accepted"]
    assert tools.texts() == [newer.content]
    assert tools("list_reviews") == {"reviews": [], "total": 0, "suggestions": []}


def test_a_projects_expiry_does_not_end_what_holds_everywhere(tools, words_only):
    tools("add_memory", content="Is vegetarian")
    again = tools("add_memory", content="Is vegetarian", project="site", expires="2999-01-01")
    assert (again["already_stored"], again["expires_at"]) == (True, None)


def test_suggestions_are_listed_and_decided(tools, words_only):
    engine = tools.memory.engine
    with engine.edit("process", "") as edit:
        for text in ("Keeps bees", "Is a wizard"):
            suggest(edit, engine.mode.draft(text, confidence=0.5))
    waiting = {each["content"]: each["id"] for each in tools("list_reviews")["suggestions"]}
    assert tools.found("bees") == set()
    assert tools("decide_review", review_id=waiting["Keeps bees"], accept=True)["accepted"]
    assert not tools("decide_review", review_id=waiting["Is a wizard"], accept=False)["accepted"]
    assert (tools.texts(), tools("list_reviews")["suggestions"]) == (["Keeps bees"], [])
    assert "under review" in tools.refusal("decide_review", review_id="gone", accept=True)
