"""A scripted OpenAI-compatible server on loopback, for the real openai client to talk to.

    with ModelServer() as server:
        server.script(calls(("add_memory", {"content": "Likes tea"})), says("done"))
        cli("process", env=server.env)
        server.requests  # the JSON bodies received

A reply is a `Reply`, or a function from the request's body to one, which may block. Once the
script has run out, `server.default` answers. Embeddings are hashed words.
"""

import json
import re
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

KEY = "test-key-quillfern"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_call_numbers = count(1)


@dataclass
class Reply:
    message: dict = field(default_factory=dict)
    finish_reason: str = "stop"
    status: int = 200
    body: str | None = None  # sent as it is, in place of a completion
    content_type: str = "application/json"


def says(text, finish_reason="stop"):
    """Text, streamed a word at a time if the client asks for a stream."""
    return Reply({"content": text}, finish_reason)


def calls(*named_arguments, finish_reason="tool_calls", **message):
    """Tool calls, each a name and its arguments. Arguments given as a string go as they are."""
    tool_calls = [
        {
            "id": f"call_{next(_call_numbers)}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for name, arguments in named_arguments
    ]
    return Reply({"content": None, "tool_calls": tool_calls, **message}, finish_reason)


def fails(status, message="No."):
    return Reply(status=status, body=json.dumps({"error": {"message": message}}))


def raw(body, content_type="application/json"):
    return Reply(body=body, content_type=content_type)


def shown(request):
    """The data of an extraction request: `memories`, `earlier_messages` and `new_messages`."""
    return json.loads(request["messages"][1]["content"])


def echoes(request):
    """A model that notes each new message of the user word for word, and otherwise says "ok"."""
    if "tools" not in request or request["messages"][-1]["role"] == "tool":
        return says("ok")
    said = [m for m in shown(request)["new_messages"] if m["role"] == "user"]
    return calls(*(("add_memory", {"content": m["text"], "message_ids": [m["id"]]}) for m in said))


class Gate:
    """A reply that sets `reached` when it is asked for, and is held back until `open()`."""

    def __init__(self, reply):
        self.reached, self._opened, self._reply = threading.Event(), threading.Event(), reply

    def open(self):
        self._opened.set()

    def __call__(self, request):
        self.reached.set()
        self._opened.wait(60)
        return self._reply(request) if callable(self._reply) else self._reply


class ModelServer:
    def __init__(self, default=None):
        self.default = default or says("done")
        self.requests, self.embedded, self._script = [], [], []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {
            "PROVIDER": "openai",
            "MODEL_NAME": "scripted",
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
        }

    def script(self, *replies):
        self._script += replies

    def reply_to(self, path, request):
        if path.endswith("/embeddings"):
            texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
            self.embedded += texts
            data = [{"index": n, "embedding": _vector(text)} for n, text in enumerate(texts)]
            return raw(json.dumps({"data": data, "model": request["model"], "usage": USAGE}))
        self.requests.append(request)
        asked = {c["id"] for m in request["messages"] for c in m.get("tool_calls", ())}
        if asked != {m["tool_call_id"] for m in request["messages"] if m["role"] == "tool"}:
            return fails(400, "Every tool call needs an answer.")
        reply = self._script.pop(0) if self._script else self.default
        return reply(request) if callable(reply) else reply

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


def _vector(text):
    vector = [0.001] * 64
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % 64] += 1
    return vector


def _completion(reply):
    message = {"role": "assistant", **reply.message}
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return json.dumps({"object": "chat.completion", "choices": [choice], "usage": USAGE})


def _events(reply):
    pieces = re.findall(r"\s*\S+", reply.message.get("content") or "")
    chunks = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish_reason}]})
    chunks.append({"choices": [], "usage": USAGE})
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (given := self.headers["Authorization"]) == f"Bearer {KEY}":
            reply = self.server.owner.reply_to(self.path, request)
        else:
            reply = fails(401, f"Incorrect API key: {given}")
        body, content_type = reply.body, reply.content_type
        if body is None and request.get("stream"):
            body, content_type = _events(reply), "text/event-stream"
        data = (_completion(reply) if body is None else body).encode()
        with suppress(ConnectionError):  # the client timed out, or was killed
            self.send_response(reply.status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def as_provider(monkeypatch, words_only):
    """For `pytest.fixture`: a server that the library and commands have as their provider."""
    with ModelServer() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running
