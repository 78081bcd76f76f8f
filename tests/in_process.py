"""Running the command inside the test's own process, which is a hundred times as fast."""

import gc
import io
import logging
import os
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

from tests.support import Cli
from user_memory.cli import main


class QuickCli(Cli):
    """A `Cli` that starts no process. With `code=None`, any exit code will do."""

    def __call__(self, *arguments, code=0, stdin="", env=None, cwd="."):
        words = ["user-memory", *self.command(*arguments)[3:]]
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        threshold, returncode = gc.get_threshold(), 0
        with (
            mock.patch.multiple(
                sys, argv=words, stdin=io.TextIOWrapper(io.BytesIO(stdin.encode()))
            ),
            mock.patch.dict(os.environ, env or {}),
            mock.patch.object(logging.getLogger("user_memory"), "handlers", []),
            chdir(cwd),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as end:
                returncode = end.code or 0
            finally:
                gc.set_threshold(*threshold)
        out.seek(0)
        assert code in (None, returncode), err.getvalue()
        return CompletedProcess(words, returncode, out.read(), err.getvalue())
