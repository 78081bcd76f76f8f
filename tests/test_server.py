"""The HTTP server, over a real socket."""

import asyncio
import json
import os
import resource
import socket
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.http_server import TOKEN, ok, serving
from tests.model_server import ModelServer, calls, echoes, fails, says
from tests.support import REPOSITORY, Cli, files_holding
from user_memory import MemoryClient, Settings
from user_memory.adapters.http.tokens import UserTokens

ALLOWED_SITE = "https://app.example.com"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for the tests that keep to users of their own."""
    home = tmp_path_factory.mktemp("server")
    settings = {"HOME": str(home), "XDG_CONFIG_HOME": str(home), "XDG_STATE_HOME": str(home)}
    settings["MEMORY_ALLOWED_ORIGINS"] = f"{ALLOWED_SITE}, http://localhost:3000"
    with serving("--store-path", home / "store", "--no-learn", **settings) as server:
        server.library = MemoryClient(home / "store", settings=Settings(embedding_model="none"))
        server.cli = Cli(home / "store")
        yield server


def token_for(server, user):
    return UserTokens(server.library).issue(user)[0]


def contents(records):
    return [record["content"] for record in records]


def test_every_verb_reaches_the_store_that_the_commands_use(shared):
    ada = shared.client("ada")
    note = ok(
        ada.post(
            "/memories", json={"content": "I live in Leeds", "at": "2025-01-06", "tags": ["home"]}
        )
    )
    path = f"/memories/{note['id']}"
    assert ok(ada.get(path)) == note == shared.cli.json("list", "--user", "ada")[0]
    ok(ada.post("/memories", json={"content": "Uses pnpm", "project": "web", "metadata": {"n": 1}}))
    assert [m["content"] for m in ok(ada.get("/memories", params={"where": '{"n": 1}'}))] == [
        "Uses pnpm"
    ]
    assert "pnpm" not in ok(ada.post("/context"))["context"]
    assert "pnpm" in ok(ada.get("/context", params={"project": "web"}))["context"]
    assert ok(ada.post("/search", json={"query": "Leeds"}))["results"][0]["id"] == note["id"]
    assert ok(ada.get("/tags")) == {"home": 1}

    assert ok(ada.patch(path, json={"pinned": True}))["pinned"]
    ok(ada.delete(path))
    assert (ada.get(path).status_code, len(ok(ada.get("/archive")))) == (404, 1)
    ok(ada.post(f"{path}/restore"))
    assert (
        ok(ada.post("/undo"))["undone"]["action"] == ok(ada.get("/log"))[-1]["action"] == "restore"
    )
    assert len(ok(ada.get(f"{path}/versions"))) > 1

    for _ in range(2):
        ok(ada.post("/messages", json={"content": "Remember: my sister is Maya.", "id": "m1"}))
    assert len(ok(ada.get("/messages"))) == ok(ada.post("/learn"))["summary"]["added"] == 1
    assert ok(ada.get("/about/Maya"))["memories"]
    assert ok(ada.post("/consolidate", json={"dry_run": True}))["review"] == ok(ada.get("/reviews"))

    copy = shared.client("ada-copy")
    assert ok(copy.post("/import", content=ada.get("/export").content))["messages_added"] == 1
    for each in (ada, copy):
        assert ok(each.post("/erase", json={"containing": "Maya"}))["messages"] == 1
    assert files_holding(shared.cli.store, "Maya") == []


def test_state_is_saved_only_over_the_version_that_was_read(shared):
    bo = shared.client("bo")
    saved = ok(bo.put("/state/run%2F1", json={"value": {"step": None}}))
    assert (saved["name"], ok(bo.get("/state/run%2F1"))) == ("run/1", saved)
    assert bo.put("/state/run%2F1", json={"value": 2, "version": 0}).status_code == 409
    assert ok(bo.put("/state/run%2F1", json={"value": None, "version": 1}))["version"] == 2
    assert ok(bo.get("/state", params={"agent": "other"})) == []
    assert ok(bo.delete("/state/run%2F1"))["deleted"]
    assert bo.get("/state/run%2F1").status_code == 404


def test_a_users_token_reaches_that_user_alone_until_it_is_revoked(shared):
    token = shared.cli("token", "--user", "cy/王").stdout.strip()
    own = shared.client("cy%2F王", token)
    assert ok(own.post("/memories", json={"content": "Keeps bees"}))
    assert contents(shared.library.user("cy/王").list()) == ["Keeps bees"]
    assert "_server_tokens" not in ok(shared.client().get("/v1/users"))
    assert files_holding(shared.cli.store, token) == []

    for user in ("cy", "CY%2F王", "cy%252F王", "cy%2F王%2F..%2Fada", "_server_tokens"):
        assert shared.client(user, token).get("/memories").status_code == 403
    for path in ("/v1/users", "/metrics"):
        assert shared.client(token=token).get(path).status_code == 403
    assert ok(shared.client(token=token).get("/v1/me"))["user_id"] == "cy/王"
    assert shared.client("_server_tokens").get("/state").status_code == 403
    for wrong in (None, "nope", token[:-1], token.replace(token.split(".")[1], "YWRh")):
        for path in ("/v1/users/ada/memories", "/openapi.json", "/mcp", "/v1/me", "/elsewhere"):
            assert shared.client(token=wrong).get(path).status_code == 401
    assert ok(shared.client(token=None).get("/health"))["status"] == "ok"

    assert len(shared.cli.json("token", "--list", "--user", "cy/王")) == 1
    shared.cli("token", "--revoke", token)
    assert own.get("/memories").status_code == 401


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/memories", b"{", 422, "JSON"),
        ("/memories", b"[" * 100_000, 400, "body"),
        ("/memories", {"content": "x", "colour": 1}, 422, "colour"),
        ("/memories", {"content": " "}, 400, "empty"),
        ("/memories", {"content": "\ud800"}, 400, "Unicode"),
        ("/memories", {"content": "x" * 100_001}, 413, "100,000"),
        ("/memories", {"content": "x", "project": "."}, 400, "name"),
        ("/search", {"query": "x", "where": {"n": {"near": 1}}}, 400, "near"),
        ("/erase", {}, 400, "`containing`"),
        ("/nowhere", {}, 404, "Not Found"),
        ("/memories", {"content": "x", "session_id": "s"}, 422, "session_id"),
        ("/memories", {"content": "x", "tags": [1] * 10**6}, 413, "200,000 values"),
        ("/mcp", {"params": {"tags": [[]] * 10**6}}, 413, "200,000 values"),
        ("/memories", {"content": "," * 10**6}, 413, "100,000"),
        ("/memories/move", {"ids": ["x"], "to_project": "/tmp"}, 400, "name"),
        ("/turn", {"messages": [{"content": "Hi"}], "context": {"as_of": "?"}}, 400, "?"),
    ],
    ids=range(16),
)
def test_an_error_is_json_with_its_cause(shared, path, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    headers = {"content-type": "application/json"}
    response = shared.client("di").post(path, content=content, headers=headers)
    assert (response.status_code, cause in response.json()["error"]) == (status, True), (
        response.text
    )
    assert "di" not in ok(shared.client().get("/v1/users"))


def test_a_large_body_is_refused_before_it_is_read(shared):
    with socket.create_connection(("127.0.0.1", shared.port), 60) as connection:
        head = f"POST /v1/users/di/import HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Length: {10**10}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)
    unannounced = (b" " * 2**20 for _ in range(17))
    assert shared.client("di").post("/memories", content=unannounced).status_code == 413


def test_mcp_serves_each_tokens_own_user(shared):
    async def remember(user, path, token):
        headers = {"Authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http,
            Client(streamable_http_client(shared.url + path, http_client=http)) as client,
        ):
            for number in range(3):
                await client.call_tool("add_memory", {"content": f"{user} fact {number}"})

    tokens = {user: token_for(shared, user) for user in ("ed", "flo")}

    async def scenario():
        own = (remember(user, "/mcp", token) for user, token in tokens.items())
        await asyncio.gather(*own, remember("gil", "/v1/users/gil/mcp", TOKEN))

    asyncio.run(scenario())
    for user in ("ed", "flo", "gil"):
        stored = ok(shared.client(user).get("/memories"))
        assert [memory["content"] for memory in stored] == [f"{user} fact {n}" for n in range(3)]


def test_the_javascript_example_runs(shared, node):
    env = {**os.environ, "MEMORY_TOKEN": token_for(shared, "hal")}
    command = [node, REPOSITORY / "examples/server_client.mjs", shared.url, "hal"]
    assert "Allergic to figs" in subprocess.check_output(command, env=env, text=True)
    assert shared.library.user("hal").get_state("plan")


def test_the_server_keeps_to_its_description(tmp_path):
    with serving("--store-path", tmp_path / "store", "--no-learn") as server:
        checks = (
            "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
        )
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", checks]
        command += ["--seed", "1", "--max-examples", "4", "--phases", "fuzzing"]
        command += ["--suppress-health-check", "all", "--request-timeout", "120"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]


def test_it_makes_a_private_token_and_finishes_learning_when_told_to_stop(cli, own_home):
    asked, answer = threading.Event(), threading.Event()

    def slowly(_request):
        asked.set()
        assert answer.wait(120)
        return calls(("add_memory", {"content": "Keeps bees"}))

    with ModelServer() as model:
        model.script(slowly, says("done"))
        with serving("--store-path", cli.store, **model.env, MEMORY_SERVER_TOKEN="") as server:
            (path,) = own_home.rglob("server-token")
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
            assert server.url.startswith("http://127.0.0.1:")
            assert "--port" in cli("serve", "--port", server.port, code=1).stderr

            ada = server.client("ada", path.read_text().strip())
            ok(ada.post("/messages", json={"content": "I keep bees."}))
            assert asked.wait(120)
            threading.Timer(0.5, answer.set).start()
            assert server.stop() == 0
    assert cli.texts("--user", "ada") == ["Keeps bees"]


def test_several_servers_share_one_database(postgres):
    env = {"MEMORY_STORE_POSTGRES_DSN": postgres.new_database()}
    cli = Cli(None)
    token = cli("token", "--user", "ada", env=env).stdout.strip()
    with serving(**env) as one, serving(**env) as other, ThreadPoolExecutor(8) as pool:
        clients = [server.client("ada", token) for server in (one, other)]

        def write(number):
            ok(clients[number % 2].post("/memories", json={"content": f"Fact {number}"}))
            ok(
                clients[number % 2].post(
                    "/messages", json={"content": "Hello", "id": str(number // 2)}
                )
            )

        list(pool.map(write, range(20)))
        for client in clients:
            assert (len(ok(client.get("/memories"))), len(ok(client.get("/messages")))) == (20, 10)
        cli("token", "--revoke-all", "--user", "ada", env=env)
        assert [client.get("/memories").status_code for client in clients] == [401, 401]


def test_a_query_parameter_that_a_route_does_not_take_is_refused(shared):
    hal = shared.client("hal")
    ok(hal.post("/memories", json={"content": "Keeps bees"}))
    for query in ("dry_run=true", "projet=web"):
        assert hal.post(f"/erase?{query}", json={"everything": True}).status_code == 422
        assert hal.post(f"/undo?{query}").status_code == 422
        assert hal.get(f"/memories?{query}").status_code == 422
    assert len(ok(hal.get("/memories?limit=1&project=web"))) == 1
    assert ok(hal.post("/import?dry_run=true&format=text", content="Rows"))["dry_run"]


def test_a_token_ends_with_its_user_and_is_not_merged(shared, cli):
    ivy, jo = (token_for(shared, user) for user in ("ivy", "jo"))
    ok(shared.client("ivy", ivy).post("/memories", json={"content": "Keeps bees"}))
    cli("merge", shared.cli.store)
    assert cli.json("token", "--list", "--user", "ivy") == []
    shared.cli("erase", "--all", "--yes", "--user", "ivy")
    assert shared.client("ivy", ivy).get("/memories").status_code == 401
    assert ok(shared.client("jo", jo).get("/memories")) == []


def test_the_server_takes_no_folder_for_one_of_its_own(shared, tmp_path):
    kim, site = shared.client("kim"), tmp_path / "site"
    (site / ".git").mkdir(parents=True)
    (site / ".git/config").write_text('[remote "origin"]\nurl = https://git.example/acme/web\n')
    for folder in (".", "~/site", str(site), r"C:\site"):
        assert kim.post("/memories", json={"content": "x", "project": folder}).status_code == 400
    said = {"role": "user", "content": "Hello"}
    line = {"type": "user", "sessionId": "s", "uuid": "u", "cwd": str(site), "message": said}
    ok(kim.post("/import", content=json.dumps(line)))
    assert ok(kim.get("/messages"))[0]["project"].startswith("site-")


def test_many_memories_change_in_one_step(shared):
    lee = shared.client("lee")
    one, two, _ = (m.id for m in shared.library.user("lee").add_many(["One", "Two", "Three"]))
    ok(lee.post("/memories/update", json={"ids": [one, two], "tags": ["old"], "confidence": 0.5}))
    ok(lee.post("/memories/move", json={"tags": ["old"], "to_project": "web"}))
    assert ok(lee.get("/projects")) == {"web": 2}
    assert "Two" in ok(lee.get("/share?project=web"))["block"]
    assert contents(ok(lee.get("/memories?order=confidence&origin=added")))[0] == "Three"
    assert contents(ok(lee.get("/memories?limit=1&offset=1"))) == ["Two"]
    filtered = ok(lee.get("/context", params={"project": "web", "tags": "old", "where": "{}"}))
    assert set(filtered["ids"]) == {one, two}

    assert len(ok(lee.post("/memories/delete", json={"tags": ["old"], "dry_run": True}))) == 2
    ok(lee.post("/memories/delete", json={"ids": [one, two]}))
    assert contents(ok(lee.get("/memories"))) == ["Three"]
    ok(lee.post("/memories/restore", json={"ids": [one, two]}))
    assert [change["action"] for change in ok(lee.get("/log?limit=2"))] == ["delete", "restore"]
    assert set(ok(lee.post("/erase", json={"id": [one, two]}))["memories"]) == {one, two}

    assert ok(lee.post("/erase", json={"containing": "hre"}))["memories"] == []
    assert ok(lee.post("/erase", json={"containing": "hre", "inside_words": True}))["memories"]


def test_an_edit_of_a_memory_that_has_changed_is_refused(shared):
    mo = shared.client("mo")
    read = ok(mo.post("/memories", json={"content": "Rows", "at": "2025-01-01"}))
    path = f"/memories/{read['id']}"
    ok(mo.patch(path, json={"content": "Sails", "if_version": read["version"]}))
    for stale in ({"if_version": read["version"]}, {"if_updated_at": read["updated_at"]}):
        assert mo.patch(path, json={"content": "Swims", **stale}).status_code == 409
    assert contents(ok(mo.get(f"{path}/why"))["versions"]) == ["Rows", "Sails"]


def test_a_turn_records_its_messages_and_gives_a_filtered_context(shared):
    nia = shared.client("nia")
    for topic in ("billing", "delivery"):
        ok(nia.post("/memories", json={"content": f"Asked about {topic}", "tags": [topic]}))
    said = [{"content": "Remember that I keep bees."}, {"content": "Noted.", "role": "assistant"}]
    turn = ok(nia.post("/turn", json={"messages": said, "context": {"tags": ["billing"]}}))
    assert "billing" in turn["context"] and "delivery" not in turn["context"]
    assert turn["messages"] == ok(nia.get("/messages"))
    assert contents(turn["messages"]) == contents(said)
    assert ok(nia.get("/recaps"))[0]["asked"] == ["Remember that I keep bees."]
    assert ok(nia.post("/learn", json={"dry_run": True}))["summary"]["added"] == 1
    assert ok(nia.get("/memories?origin=learned")) == []


def test_every_list_pages(shared):
    paths = ok(shared.client().get("/openapi.json"))["paths"]
    listed = 0
    for path, methods in paths.items():
        answer = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if answer.get("application/json", {}).get("schema", {}).get("type") == "array":
            names = {parameter["name"] for parameter in methods["get"]["parameters"]}
            assert {"limit", "offset"} <= names, path
            listed += 1
    assert listed > 10
    for name in "abc":
        shared.library.user("oz").record("Hello", session=name)
    (session,) = ok(shared.client("oz").get("/sessions?limit=1&offset=1"))
    assert session["session_id"] == "b"


def test_only_the_servers_token_switches_capture(shared):
    switch = {"project": "web", "capture": False}
    own = shared.client("pat", token_for(shared, "pat"))
    assert own.put("/capture", json=switch).status_code == own.get("/capture").status_code == 403
    ok(shared.client("pat").put("/capture", json=switch))
    assert ok(shared.client("pat").get("/capture")) == {"web": False}


def test_only_allowed_sites_may_call_from_a_browser(shared):
    def status(path, **headers):
        return shared.client().get(path, headers=headers).status_code

    assert status("/v1/me", origin=shared.url) == 200
    assert status("/v1/me", host="memory.example.com") == 200  # a program, through a proxy
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert status("/v1/me", origin=origin) == 403
    assert status("/v1/me", host="other.example", origin="http://other.example") == 403
    assert status("/", host="other.example") == 403

    asking = {"origin": ALLOWED_SITE, "access-control-request-method": "PATCH"}
    asking["access-control-request-headers"] = "authorization"
    preflight = shared.client(token=None).options("/v1/users/ada/memories/1", headers=asking)
    answer = shared.client().get("/v1/me", headers={"origin": ALLOWED_SITE})
    for response in (preflight, answer):
        assert response.status_code == 200
        assert response.headers["access-control-allow-origin"] == ALLOWED_SITE


def test_idle_and_stalled_connections_are_closed_while_others_are_served(shared):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    head = "POST /v1/users/quin/memories HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n"
    stalled = [head, f"{head}\r\n{{", f"{head}Authorization: Bearer {TOKEN}\r\n\r\n{{", "GET"]
    with ExitStack() as stack:
        connections = []
        for start in [""] * 1100 + stalled * 50:
            connection = socket.create_connection(("127.0.0.1", shared.port), 60)
            connections.append(stack.enter_context(connection))
            connection.sendall(start.encode())
        assert ok(shared.client("quin").post("/memories", json={"content": "Still here"}))
        for connection in connections:
            with suppress(ConnectionResetError):
                while connection.recv(4096):  # A connection that stays open raises TimeoutError.
                    pass
    assert contents(ok(shared.client("quin").get("/memories"))) == ["Still here"]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_learning_takes_up_the_backlog_and_outlasts_a_failing_provider(tmp_path):
    rae = MemoryClient(tmp_path, settings=Settings(embedding_model="none")).user("rae")
    rae.record("I keep bees.")
    with (
        ModelServer(default=fails(500)) as model,
        serving("--store-path", tmp_path, **model.env) as server,
    ):
        anyone, operator = server.client(token=None), server.client()
        eventually(lambda: ok(anyone.get("/ready"))["learning"] == "retrying")
        ok(server.client("rae").post("/messages", json={"content": "I row."}))
        assert "user_memory_learning_backlog 2.0" in operator.get("/metrics").text

        model.default = echoes
        eventually(lambda: ok(anyone.get("/ready"))["learning"] == "ok")
        metrics = operator.get("/metrics").text
    assert contents(rae.list()) == ["I keep bees.", "I row."]
    assert "user_memory_learning_backlog 0.0" in metrics
    assert "user_memory_learning_failures_total 0.0" not in metrics
    assert 'user_memory_request_seconds_count{route="record",status="201"} 1.0' in metrics
    assert "user_memory_learning_tokens_total{" in metrics
    assert "rae" not in metrics and "bees" not in metrics


def test_the_demo_serves_sample_data_for_every_view(own_home):
    with serving("--ui", "--no-open", command="demo", READER_MODEL="none") as demo:
        code = {"sign-in-code": demo.link.partition("#code=")[2]}
        token = ok(demo.client(token=None).post("/page/sign-in", headers=code))["token"]
        for path in ("/memories", "/suggestions", "/log", "/people", "/sessions", "/capture"):
            assert ok(demo.client("demo", token).get(path)), path
        assert demo.stop() == 0
    assert files_holding(own_home, "Benji") == []
