"""`user-memory serve` or `ui` as a real process on a free loopback port."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import httpx2

from tests.support import COMMAND

TOKEN = "token-of-the-server"
# The server gets as many files as most Linux systems give a process.
_WITH_FEW_FILES = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]


class Server:
    def __init__(self, process):
        self.process, self.link = process, json.loads(process.stdout.readline())["url"]
        self.url = self.link.partition("/#")[0]
        self.port = httpx2.URL(self.url).port

    def client(self, user=None, token=TOKEN):
        path = "" if user is None else f"/v1/users/{user}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Setting up TLS, which is not used here, would take longer than most requests.
        return httpx2.Client(
            base_url=self.url + path, headers=headers, timeout=120, trust_env=False, verify=False
        )

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)


@contextmanager
def serving(*arguments, command="serve", **settings):
    env = {**os.environ, "MEMORY_SERVER_TOKEN": TOKEN, "EMBEDDING_MODEL": "none", **settings}
    words = [*_WITH_FEW_FILES, *COMMAND, command, "--port", "0", "--json", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=env) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def ok(response):
    assert response.is_success, response.text
    return response.json()
