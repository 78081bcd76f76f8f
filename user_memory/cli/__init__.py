"""The command line. Each command parses its arguments, calls the client and prints the result."""

import atexit
import gc
import inspect
import io
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
import typer.core

from user_memory import __version__
from user_memory.cli.invocation import with_common_options
from user_memory.cli.output import ProblemHandler, print_error
from user_memory.cli.plain_arguments import plain_arguments
from user_memory.core.errors import ConfigError, InvalidInputError, UserMemoryError
from user_memory.core.settings import FOLDERS, SETTINGS

# The commands by task, as --help shows them. Each is the function `<name>_command` in its module.
_TASKS: dict[str, dict[str, tuple[str, ...]]] = {
    "Remember": {
        "changing": ("add", "update", "edit", "move", "delete", "restore", "undo", "erase"),
        "state": ("state",),
        "profile": ("profile",),
    },
    "Find": {
        "reading": (
            *("query", "show", "list", "why", "log", "about", "people"),
            *("tags", "projects", "sessions", "users"),
        ),
        "http_server": ("ui",),
    },
    "Learn from conversations": {"learning": ("record", "process", "extract", "chat")},
    "Keep facts current": {"consolidating": ("consolidate", "review")},
    "Move data": {"transferring": ("import", "export", "migrate", "merge")},
    "Connect agents and programs": {
        "installing": ("install", "uninstall", "recap", "share"),
        "hook": ("capture", "hook", "mcp"),
        "http_server": ("serve", "token"),
    },
    "Try and check": {"demo": ("demo",), "doctor": ("doctor", "trust")},
}
COMMANDS = {
    name: module for task in _TASKS.values() for module, names in task.items() for name in names
}
# These commands take neither --project nor --agent.
_UNSCOPED = {"profile", "users", "migrate", "merge", "doctor", "demo", "trust"}
_UNSCOPED |= {"serve", "ui", "token", "install", "uninstall"}
# These change nothing in a store, or only its search index.
_READ_ONLY = {"list", "why", "log", "about", "people", "tags", "projects", "sessions", "users"}
_READ_ONLY |= {"export", "share"}
_SEARCHING = {"query", "show", "recap"}
# Scripts and hooks run these at every turn, so they must start at once.
_FREQUENT = ("add", "query", "show", "list", "record", "consolidate", "hook")


class _GroupedByTask(typer.core.TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for task, modules in _TASKS.items():
            names = (name for names in modules.values() for name in names if name in self.commands)
            commands = (self.commands[name] for name in names)
            rows = [
                (str(command.name).ljust(width), command.get_short_help_str(100))
                for command in commands
                if not command.hidden
            ]
            with formatter.section(typer.style(task, bold=True)):
                formatter.write_dl(rows)


class _RefusingRepeats(typer.core.TyperCommand):
    """A command that refuses an option of one value twice, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not (option.multiple or is_switch or ctx.resilient_parsing):
                flags = "/".join([option.opts[0], *option.secondary_opts])
                raise InvalidInputError(f"{flags} was given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"user-memory {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Remember users across sessions, with no key and no server."""


def command_named(name: str) -> Callable[..., None]:
    """Return a command as a function that takes all its options as keyword arguments."""
    module = import_module(f"{__name__}.{COMMANDS[name]}")
    command = getattr(module, f"{name}_command")
    return with_common_options(command, scoped=name not in _UNSCOPED, harmless=_harmless_to(name))


def _harmless_to(name: str) -> set[str]:
    """Return the variables that need trust elsewhere, but with which this command does no harm."""
    about_store = {variable for variable, each in SETTINGS.items() if each.needs_trust == "outside"}
    if name in _SEARCHING:
        return about_store - FOLDERS.keys()
    return about_store if name in _READ_ONLY else set()


def build_app(names: Iterable[str] = COMMANDS, *, completion: bool = True) -> typer.Typer:
    """Return the Typer application. The last paragraph of a command's docstring is its example."""
    app = typer.Typer(
        name="user-memory",
        cls=_GroupedByTask,
        callback=_root,
        epilog="Example: user-memory demo",
        no_args_is_help=True,
        add_completion=completion,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = command_named(name)
        description, _, example = inspect.cleandoc(command.__doc__ or "").rpartition("\n\n")
        app.command(name, cls=_RefusingRepeats, help=description, epilog=f"\b\n{example}")(command)
    return app


def _run(words: list[str]) -> None:
    asked = [name for name in words[:1] if name in COMMANDS]
    if asked and asked[0] in _FREQUENT:
        command = command_named(asked[0])
        values = plain_arguments(inspect.signature(command).parameters.values(), words[1:])
        if values is not None:
            return command(**values)
    # Setting up a command takes time, so only the one that was asked for is set up.
    build_app(asked or COMMANDS, completion=not asked)(words, prog_name="user-memory")
    return None


def main() -> None:
    """Run the command line, and exit with its code."""
    # The garbage collector's passes over the imported modules would take a fifth of the time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Our matrices are small, and idle threads of numpy's would spin on the core that a model needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream, errors in ((sys.stdin, "surrogateescape"), (sys.stdout, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding="utf-8-sig" if stream is sys.stdin else "utf-8", errors=errors
            )
    logging.getLogger("user_memory").addHandler(ProblemHandler())
    logging.getLogger("psycopg").addHandler(logging.NullHandler())  # We report its failures.
    try:
        _run(sys.argv[1:])
        sys.stdout.flush()
    except typer.Exit as end:
        sys.exit(end.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # This follows `| head`. The flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (UserMemoryError, OSError) as error:
        print_error(error)
        sys.exit(2 if isinstance(error, ConfigError | InvalidInputError) else 1)
