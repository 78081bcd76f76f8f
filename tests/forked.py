"""Running the command in a process that is forked from one which has imported everything.

Imports are most of a command's time, and the tests run thousands of commands. The manual's
examples, the hooks and the servers still start from nothing, as they do for a user.
"""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

import user_memory

_FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = ["numpy", "openai.resources.chat", "openai.resources.embeddings", "psycopg", "redis"]
_LIBRARIES += ["rich.console", "rich.table", "tokenizers", "pytest"]
_OURS = [
    module.name
    for module in pkgutil.walk_packages(user_memory.__path__, "user_memory.")
    # These need a framework or a server that few commands load, and the last runs the command.
    if not any(part in module.name for part in ("frameworks", "http.", "mcp_server", "__main__"))
]
_FORKS.set_forkserver_preload([*_LIBRARIES, *_OURS])


def run(arguments, stdin, env, cwd, timeout):
    """Do as `subprocess.run` would for `user-memory` with these arguments."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, (stdin, "", ""), strict=True):
            path.write_bytes(text.encode())
        umask = os.umask(0o022)
        os.umask(umask)
        process = _FORKS.Process(target=_become, args=(arguments, streams, env, cwd, umask))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutExpired(arguments, timeout)
        out, err = (path.read_text("utf-8") for path in streams[1:])
    return CompletedProcess(arguments, process.exitcode, out, err)


def _become(arguments, streams, env, cwd, umask):
    from user_memory.cli import main

    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    os.umask(umask)
    for number, (name, mode) in enumerate((("stdin", "r"), ("stdout", "w"), ("stderr", "w"))):
        os.dup2(os.open(streams[number], os.O_RDWR), number)
        setattr(sys, name, os.fdopen(number, mode, encoding="utf-8", closefd=False))
    sys.argv = ["user-memory", *arguments]
    main()
