"""A plain command line is read without Typer, and must mean what it would to Typer."""

import inspect
import random
import subprocess
import sys

import pytest
import typer

from user_memory.cli import COMMANDS, build_app, command_named
from user_memory.cli.plain_arguments import plain_arguments

VALUES = [
    "tea",
    "",
    "-",
    "--",
    "0",
    "7",
    "0.5",
    "1.",
    "1e3",
    "-1",
    "１",
    "all",
    "ALL",
    "a=b",
    "\udc80",
]


@pytest.mark.parametrize("name", ["add", "query", "show", "list", "record", "consolidate"])
def test_it_agrees_with_typer_on_random_lines(name):
    command = typer.main.get_command(build_app([name])).commands[name]
    flags = [flag for option in command.params for flag in (*option.opts, *option.secondary_opts)]
    parameters = inspect.signature(command_named(name)).parameters.values()
    chance, plain = random.Random(name), 0
    for _ in range(400):
        words = []
        for _ in range(chance.randint(0, 3)):
            words += [chance.choice(flags), chance.choice(VALUES)][chance.random() < 0.2 :]
            words = words[: len(words) - (chance.random() < 0.3)]
        values = plain_arguments(parameters, words)
        if values is not None:
            plain += bool(words)
            theirs = command.make_context(name, list(words)).params
            assert values == {k: None if v in ((), []) else v for k, v in theirs.items()}, words
    assert plain > 40


def test_frequent_commands_load_nothing_heavy(cli, words_only):
    for arguments in (["add", "Keeps bees", "--tags", "a"], ["record", "hi"], ["show"], ["list"]):
        command = [sys.executable, "-X", "importtime", *cli.command(*arguments)[1:]]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "user_memory.cli" in loaded
        assert not loaded & {"pydantic", "numpy", "openai", "rich", "onnxruntime", "asyncio"}
        assert not loaded & {"psycopg", "httpx2"}


def test_help_groups_every_command_by_task(cli):
    cli.store = None
    shown = cli("--help").stdout
    assert shown.index("Remember:") < shown.index("  add ") < shown.index("Find:")
    hidden = {name for name, c in typer.main.get_command(build_app()).commands.items() if c.hidden}
    assert {name for name in COMMANDS if f"\n  {name} " not in shown} == hidden
    assert "\x1b" not in shown
