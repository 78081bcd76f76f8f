"""Getting the local model, doing without it, and embedding through an endpoint."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import vector_search
from user_memory import MemoryClient, load_settings
from user_memory.core.errors import ProviderError
from user_memory.core.records import digest
from user_memory.models import model_files
from user_memory.models.embedding_model import LocalModel
from user_memory.search.embeddings import DEFAULT_MODEL, LocalEmbedder, fetch_model, model_state
from user_memory.search.finder import Document, MemorySearch
from user_memory.search.query import THRESHOLD
from user_memory.storage.in_memory import InMemoryMemoryStore

DOCUMENTS = [Document("Has a cat"), Document("Drinks tea")]
TWO_SEARCHES = """
import sys
from user_memory import InMemoryMemoryStore, MemoryClient

for query in ("cat", "pets"):
    ann = MemoryClient(InMemoryMemoryStore()).user("ann")
    ann.add("Has a cat")
    print(bool(ann.search(query)))
"""


def scores(query):
    return MemorySearch(vector_search(InMemoryMemoryStore(), "ann")).scores(query, DOCUMENTS)


def search_in_a_process():
    command = [sys.executable, "-c", TWO_SEARCHES]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout.split(), done.stderr.splitlines()


@pytest.fixture
def server():
    """Answers with `server.answer(path, body)`: a status and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            served.requests.append(self.command)
            status, data = served.answer(self.path, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("ETag", digest(self.path))
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("Retry-After", "0")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.url = [], f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    """A hub that serves the real model's files under another name, and an empty cache."""
    assert LocalEmbedder(DEFAULT_MODEL).ready()
    real = model_files.find(DEFAULT_MODEL) or model_files.download(DEFAULT_MODEL)
    server.answer = lambda path, _: (200, real[path.endswith(".onnx")].read_bytes())
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("EMBEDDING_MODEL", f"tests/m{digest(tmp_path)}")
    return server


def test_the_model_is_downloaded_once_with_a_notice(hub):
    found, warnings = search_in_a_process()
    assert found == ["True", "True"]
    assert [line.split()[0] for line in warnings] == ["Downloading"]
    hub.requests.clear()
    assert search_in_a_process() == (["True", "True"], [])
    assert hub.requests == []


def test_the_optimised_copy_of_the_model_is_only_a_cache(tmp_path, monkeypatch):
    real = model_files.find(DEFAULT_MODEL) or model_files.download(DEFAULT_MODEL)
    snapshot = real.tokenizer.parent
    home = tmp_path / snapshot.parents[1].name
    (home / "snapshots").mkdir(parents=True)
    (home / "snapshots" / snapshot.name).symlink_to(snapshot)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))

    def vector():
        return LocalModel(model_files.find(DEFAULT_MODEL)).embed(["Has a cat"])[0].tolist()

    (home / "optimised").write_text("This file keeps the copy from being saved.")
    plain = pytest.approx(vector(), abs=1e-6)
    (home / "optimised").unlink()
    assert vector() == plain
    sizes = {path: path.stat().st_size for path in home.glob("optimised/*/*")}
    assert len(sizes) == 2
    for path in sizes:
        assert vector() == plain
        path.write_bytes(path.read_bytes()[:1000])
        assert vector() == plain
        assert {path: path.stat().st_size for path in home.glob("optimised/*/*")} == sizes


def test_without_the_model_search_uses_words_and_warns_once(hub):
    hub.answer = lambda *_: (403, b"")
    found, warnings = search_in_a_process()
    assert found == ["True", "False"]
    assert len(warnings) == 1
    assert "words only" in warnings[0]
    with pytest.raises(ProviderError, match=r"could not be downloaded.*HTTP 403.*HF_ENDPOINT"):
        fetch_model(load_settings())


def test_a_hanging_download_is_given_up(hub, monkeypatch):
    released = threading.Event()
    hub.answer = lambda *_: released.wait() and (503, b"")
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "100000")
    monkeypatch.setattr(model_files, "ANSWER_SECONDS", 0.2)
    try:
        with pytest.raises(ProviderError, match="did not answer in time"):
            model_files.download("tests/hanging")
    finally:
        released.set()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_download_outlasts_a_busy_hub(hub, status, method):
    def answer(*_):
        is_first = hub.requests[-1] == method and hub.requests.count(method) == 1
        return (status, b"") if is_first else (200, b"model")

    hub.answer = answer
    assert model_files.download("tests/busy").graph.read_bytes() == b"model"


def test_a_download_waits_for_a_slow_hub(hub):
    hub.answer = lambda *_: (len(hub.requests) == 1 and time.sleep(4.2)) or (200, b"model")
    assert model_files.download("tests/slow") == model_files.find("tests/slow")


def test_a_failed_download_names_its_cause(hub, monkeypatch, capfd):
    hub.answer = lambda *_: (503, b"")
    with pytest.raises(ProviderError, match="HTTP 503"):
        model_files.download("tests/down")
    hub.answer = lambda *_: (200, b"model")
    monkeypatch.setenv("HF_HUB_CACHE", __file__)
    with pytest.raises(ProviderError, match="Not a directory"):
        model_files.download("tests/nowhere")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://ann:quill@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ProviderError, match="refused") as raised:
            model_files.download("tests/offline")
    assert "quill" not in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_a_running_process_tries_the_download_again_later(hub, monkeypatch):
    working, hub.answer = hub.answer, lambda *_: (403, b"")
    assert scores("pets")[0] < THRESHOLD
    hub.answer = working
    assert scores("pets")[0] < THRESHOLD
    monkeypatch.setattr("user_memory.search.embeddings._RETRY_SECONDS", 0)
    assert scores("pets")[0] >= THRESHOLD


def test_state_and_consolidation_use_no_network(hub, caplog):
    usable, line = model_state(load_settings())
    assert not usable
    assert "doctor --repair" in line
    assert vector_search(InMemoryMemoryStore(), "ann").embed(["tea"]) is None
    MemorySearch(vector_search(InMemoryMemoryStore(), "ann")).forget([])
    assert (hub.requests, caplog.text) == ([], "")


def test_a_damaged_model_is_reported_and_fetched_again(hub, caplog):
    fetch_model(load_settings())
    graph = model_files.find(os.environ["EMBEDDING_MODEL"]).graph
    graph.write_bytes(graph.read_bytes()[:1000])
    assert scores("cat")[0] >= THRESHOLD > scores("pets")[0]
    assert caplog.text.count("is damaged") == 1
    fetch_model(load_settings())
    assert model_state(load_settings())[0]
    assert scores("pets")[0] >= THRESHOLD


def test_a_folder_can_hold_the_model(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", str(tmp_path))
    assert not model_state(load_settings())[0]
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_bytes(hub.answer(name, b"")[1])
    assert scores("pets")[0] >= THRESHOLD


def test_no_model_by_choice_gives_no_warning(monkeypatch, caplog):
    monkeypatch.setenv("EMBEDDING_MODEL", "none")
    assert scores("cat")[0] >= THRESHOLD
    assert model_state(load_settings())[0]
    assert caplog.text == ""


@pytest.fixture
def endpoint(server, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "openai:small")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server


def test_an_endpoint_whose_cosines_are_all_high_gives_no_false_hits(endpoint):
    axes = {"Has a cat": 1, "pets": 1}

    def answer(_, body):
        rows = []
        for index, text in enumerate(json.loads(body)["input"]):
            vector = [2.0] + [0.0] * 20
            vector[axes.setdefault(text, len(axes))] = 1.0
            rows.append({"index": index, "embedding": vector})
        return 200, json.dumps({"data": rows[::-1]}).encode()

    endpoint.answer = answer
    cat, tea = scores("pets")
    assert cat > THRESHOLD > tea


@pytest.mark.parametrize(
    "reply",
    [
        (401, b"{}"),
        (200, b"<html>"),
        (200, b'{"data": []}'),
        (200, b'{"data": [{"embedding": 1}]}'),
    ],
)
def test_a_failing_endpoint_is_an_error(endpoint, reply):
    endpoint.answer = lambda *_: reply
    with pytest.raises(ProviderError):
        scores("pets")


def test_an_endpoint_that_takes_only_ten_inputs_works(endpoint):
    def answer(_, body):
        texts = json.loads(body)["input"]
        if len(texts) > 10:
            return 400, b'{"error": {"message": "batch size is invalid"}}'
        rows = [{"embedding": [float(t in ("pets", "Has a cat")), 0.0]} for t in texts]
        return 200, json.dumps({"data": rows}).encode()

    endpoint.answer = answer
    ann = MemoryClient(InMemoryMemoryStore()).user("ann")
    ann.add_many(["Has a cat", *(f"Note {number}" for number in range(70))])
    assert [hit.content for hit in ann.search("pets")] == ["Has a cat"]


def test_a_long_text_in_any_script_fits_an_endpoints_limit(endpoint):
    def answer(_, body):
        texts = json.loads(body)["input"]
        if any(len(text.encode()) > 8192 for text in texts):  # at worst, a token is one byte
            return 400, b'{"error": {"message": "too many tokens"}}'
        return 200, json.dumps({"data": [{"embedding": [1.0, 0.0]} for _ in texts]}).encode()

    endpoint.answer = answer
    ann = MemoryClient(InMemoryMemoryStore()).user("ann")
    ann.add("猫" * 5000)
    assert len(ann.search("猫")) == 1


def test_a_download_reports_its_bytes(hub):
    ann, reports = MemoryClient(InMemoryMemoryStore()).user("ann"), []
    ann.add("Has a cat")
    assert ann.search("pets", progress=lambda done, total: reports.append((done, total)))
    assert max(reports)[0] == max(reports)[1] > 20_000_000


def test_without_onnxruntime_search_uses_words_and_downloads_nothing(hub, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert scores("cat")[0] >= THRESHOLD > scores("pets")[0]
    assert caplog.text.count("onnxruntime is not installed, so search uses words only") == 1
    assert "pip install onnxruntime" in model_state(load_settings())[1]
    assert hub.requests == []


OTHER_LANGUAGES = [
    "我对芒果过敏。",
    "我每天骑电动车去店里。",
    "家里养了一只猫",
    "Toco el violín.",
    "Rent is 900",
]


@pytest.mark.parametrize(
    ("question", "row"),
    [
        ("有什么水果是我不能吃的？", 0),
        ("我平时怎么通勤？", 1),
        ("Do I have a pet?", 2),
        ("Welches Instrument spiele ich?", 3),
        ("我的房租是多少？", 4),
    ],
)
def test_the_multilingual_model_searches_within_and_across_languages(monkeypatch, question, row):
    monkeypatch.setenv("EMBEDDING_MODEL", "multilingual")
    ann = MemoryClient(InMemoryMemoryStore()).user("ann")
    ann.add_many(OTHER_LANGUAGES)
    assert ann.search(question)[0].content == OTHER_LANGUAGES[row]
    assert ann.search("声速是多少？") == []


def test_the_multilingual_model_is_suggested_once_to_each_user_who_needs_it(tmp_path, caplog):
    def notices(user, question):
        caplog.clear()
        MemoryClient(tmp_path).user(user).search(question)
        return caplog.text.count("EMBEDDING_MODEL=multilingual")

    for user, note in (("ann", "Has a cat"), ("bo", "家里养了一只猫"), ("cy", "家里养了一只猫")):
        MemoryClient(tmp_path).user(user).add(note)
    assert [notices("ann", question) for question in ("pets", "xqzvk", "4410")] == [0, 0, 0]
    assert [notices("bo", question) for question in ("猫", "猫", "pets")] == [1, 0, 0]
    assert notices("cy", "pets") == 1
