"""What commands share: their common options, what those open, and reading their input."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer

from user_memory import projects
from user_memory.cli.output import Output, print_error
from user_memory.client import NO_SCOPE, MemoryClient, UserMemory
from user_memory.config import load_settings
from user_memory.core.errors import (
    ConfigError,
    InvalidInputError,
    LimitError,
    StorageError,
    UntrustedSettingError,
    UserMemoryError,
)
from user_memory.core.filters import Selection
from user_memory.core.limits import MAX_STDIN_CHARS, MAX_STDIN_LINES, checked_user_id
from user_memory.core.paths import expanded
from user_memory.core.records import Json
from user_memory.core.settings import Settings
from user_memory.engine import is_erased
from user_memory.storage.base import MemoryStore

if TYPE_CHECKING:
    from user_memory.models.chat_model import ChatModel

AsOf = Annotated[
    str | None, typer.Option("--as-of", metavar="TIME", help="What was held true at that time.")
]
AllUsers = Annotated[bool, typer.Option("--all-users", help="For every user of the store.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report only; change nothing.")]
Metadata = Annotated[
    list[str] | None,
    typer.Option("--metadata", metavar="JSON|KEY=VALUE", help="To filter on later; repeatable."),
]
ModelName = Annotated[str | None, typer.Option("--model", help="The provider's model.")]
Provider = Annotated[str | None, typer.Option("--provider", help="Whose model to send text to.")]

# A mistake in these stops every command. Other programs share the names of the other settings.
_ALWAYS_CHECKED = ("MEMORY_MODE", "MAX_MEMORY_ITEMS", "MAX_CONTEXT_LENGTH")
_SCORE = re.compile(r"^\d\.\d\d\t")  # the first cell in a row of `query`


class Invocation:
    """One run of a command. It opens the settings and the store when they are first needed."""

    def __init__(
        self,
        user: Annotated[str | None, typer.Option("--user", "-u", help="Whose memory.")] = None,
        project: Annotated[
            str | None,
            typer.Option(
                "--project", metavar="NAME", help="Its name or last part; . is this repository."
            ),
        ] = None,
        agent: Annotated[
            str | None, typer.Option("--agent", metavar="NAME", help="Work as this agent.")
        ] = None,
        store_path: Annotated[
            str | None,
            typer.Option("--store-path", metavar="DIR", help="Keep all data in this folder."),
        ] = None,
        memory_mode: Annotated[
            str | None,
            typer.Option(
                "--memory-mode", help="notes, enhanced_notes, json_cards or advanced_json_cards."
            ),
        ] = None,
        env_file: Annotated[
            str | None,
            typer.Option("--env-file", metavar="FILE", help="Read this in place of .env."),
        ] = None,
        as_json: Annotated[bool, typer.Option("--json", help="One JSON value a line.")] = False,
        quiet: Annotated[
            bool, typer.Option("--quiet", "-q", help="Report nothing but problems.")
        ] = False,
    ) -> None:
        # An unset shell variable must not stand for the default store, user or settings.
        places = {"--store-path": store_path, "--user": user, "--env-file": env_file}
        for flag, value in places.items():
            refuse_blank(flag, [value])
        self.named_user, self.store_path, self.mode = user, store_path, memory_mode
        self.project, self.agent, self.env_file = project, agent, env_file
        self.out = Output(as_json=as_json, quiet=quiet)
        self.model: ChatModel | None = None
        # A command that runs in other people's folders turns this off before it does anything.
        self.trusts_current_folder = True
        # The variables that an untrusted folder may set, since this command changes no store.
        self.harmless_settings: Collection[str] = ()

    @cached_property
    def settings(self) -> Settings:
        """The settings, which refuse what an untrusted folder must not decide."""
        settings = load_settings(self.env_file, current_folder=self.trusts_current_folder)
        for variable in _ALWAYS_CHECKED:
            settings.look_up(variable)
        return settings.trusting(self.harmless_settings).for_store(self._store_folder)

    @property
    def _store_folder(self) -> os.PathLike[str] | None:
        return None if self.store_path is None else expanded(self.store_path)

    @cached_property
    def user(self) -> str:
        """The id of the user whom the command is about."""
        return checked_user_id(
            self.settings.memory_user if self.named_user is None else self.named_user
        )

    @cached_property
    def client(self) -> MemoryClient:
        """The client of the store that the flags or the settings name."""
        self.settings.look_up("MAX_MEMORY_ITEMS")  # An untrusted cap must not stop it halfway.
        return MemoryClient(self._store_folder, settings=self.settings, model=self.model)

    @property
    def store(self) -> MemoryStore:
        """The store that the flags or the settings name."""
        return self.client.store

    def choose_model(self, provider: str | None, name: str | None) -> "ChatModel | None":
        """Choose the chat model, if any, and return it. Call this before the client is opened."""
        from user_memory.models.chat_model import configured_model

        self.model = configured_model(self.settings, provider, name)
        if self.model is None:
            self.settings = self.settings.replace(provider="none")
        return self.model

    def memory(self, user: str | None = None, *, stores: bool = False) -> UserMemory:
        """Return a user's memory in the scope that the flags name.

        A command that `stores` new records says so, since it may start a project.
        """
        user = user or self.user
        if stores and self.agent == NO_SCOPE:
            raise _no_such_name("--agent")
        project = self.project
        if project is not None:
            project = self.whole_project_name(project, user, stores=stores)
        return self.client.user(user, project=project, agent=self.agent, mode=self.mode)

    def whole_project_name(self, name: str, user: str, *, stores: bool) -> str:
        """Return the name of the user's project that has this name or ends in it.

        If none does, say so and return the name as it is. If several do, refuse it.
        """
        refuse_blank("--project", [name])
        if name == ".":
            return name
        if stores and name == NO_SCOPE:
            raise _no_such_name("--project")
        whole, has_projects = projects.look_up(self.client.user(user).engine, name, quickly=stores)
        if whole:
            if whole != name:
                self.out.notice(f"Project: {whole}")
            return whole
        if name == NO_SCOPE:
            raise _no_such_name("--project")
        if has_projects:
            advice = "This starts it." if stores else "`projects` lists those that are."
            self.out.notice(f"No project is named {name!r}. {advice}")
        elif not stores:
            self.out.notice(f"No project is named {name!r}. {user} has no projects yet.")
        return name

    def existing_memory(self, *, memories_only: bool = False) -> UserMemory:
        """Do as `memory`, and say where we looked if nothing is stored there."""
        ledger = self.store.read(self.user)
        if ledger is None or ledger.is_vacated:
            if not self.store.last_seq(self.user) or is_erased(self.store, self.user):
                self.say_nothing_is_stored()
            elif memories_only:
                self.out.notice(
                    "There is history but no memory yet. Add `--in all`, or run `process`."
                )
        return self.memory()

    def is_known_user(self) -> bool:
        """Tell whether anything is stored for the user, even if it is damaged."""
        return self.user in self.store.users() and not is_erased(self.store, self.user)

    def say_nothing_is_stored(self) -> None:
        """Name the user and the store, since one of them may have been mistyped."""
        self.out.notice(f"Nothing is stored for {self.user} in {self.store.location}.")

    def name_services(self, *, searches: bool, history: bool) -> None:
        """Say where text is about to be sent, if anywhere."""
        if searches and self.settings.embedding_model.startswith("openai:"):
            self.out.notice(f"Sending text to {self.settings.embedding_model} for embeddings.")
        if history and self.settings.enable_history_search:
            self.out.notice("Sending the history to Dify for search.")

    def users(self, everyone: bool) -> list[str]:
        """Return all the store's users, or only the one whom the command is about."""
        if not everyone:
            return [self.user]
        if not self.store.exists():
            raise StorageError(f"There is no store at {self.store.location}. Check the path.")
        return self.client.users()

    def for_each(self, users: list[str], work: Callable[[str, bool], bool]) -> bool:
        """Do the work for each user, going on past failures. Return whether there was none.

        `work(user, wait)` returns False if another worker is busy with that user. Such a user is
        tried again at the end, with `wait`, because the other worker may have been killed.
        """
        sound, queue = True, [(user, len(users) == 1) for user in users]
        with self.out.progress("Users") as advance:
            for done, (user, wait) in enumerate(queue):
                try:
                    if not work(user, wait):
                        queue.append((user, True))
                except UserMemoryError as error:
                    if isinstance(error, UntrustedSettingError) or (
                        isinstance(error, ConfigError) and len(users) == 1
                    ):
                        raise
                    print_error(f"{user}: {error}")
                    sound = False
                if done < len(queue) - 1:
                    advance(done + 1, len(queue))
        return sound


def _no_such_name(flag: str) -> InvalidInputError:
    return InvalidInputError(
        f"{NO_SCOPE!r} is not a name for {flag}. Leave {flag} out to work in no {flag[2:]}; "
        f"`--where {flag[2:]}=null` selects what is in none."
    )


class Origin(StrEnum):
    """The choices of --origin."""

    ADDED = "added"
    LEARNED = "learned"
    IMPORTED = "imported"


def selection_from(
    tag: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Only with this tag; repeatable."),
    ] = None,
    session: Annotated[
        str | None, typer.Option("--session", help="Only from this session.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="TIME", help="Only what was said from then on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help="Only what was said up to then.")
    ] = None,
    origin: Annotated[
        Origin | None, typer.Option("--origin", help="Only what came this way.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            "--where", "--filter", metavar="JSON|KEY=VALUE", help="Only what meets a filter."
        ),
    ] = None,
) -> Selection:
    """Return the filters that were given. A command gets these options by taking a `selection`."""
    refuse_blank("--tag", [each.replace(",", " ") for each in tag or ()])
    conditions = [json_object([each], "--where") for each in where or ()]
    if not all(conditions):
        raise InvalidInputError("--where is empty. Give it a condition, or leave it out.")
    selection = Selection(session=session, since=since, until=until)
    selection["tags"] = ",".join(tag) if tag else None
    selection["origin"] = origin.value if origin else None
    # Every --where must hold, even where two are about one field.
    selection["where"] = {"and": conditions} if conditions else None
    return selection


def refuse_blank(flag: str, values: Iterable[str | None]) -> None:
    """Raise an `InvalidInputError` if one of a flag's values is blank."""
    if any(value is not None and not value.strip() for value in values):
        raise InvalidInputError(f"{flag} is empty. Give it a value, or leave it out.")


def one_of(argument: str | None, option: str | None, flag: str) -> str:
    """Return the text, which must be given either as the argument or with the flag."""
    if (argument is None) == (option is None):
        raise InvalidInputError(f"Give the text once: as an argument, or with {flag}.")
    return argument if argument is not None else str(option)


def json_object(given: list[str] | None, flag: str) -> Json | None:
    """Join what a repeatable flag gives as JSON objects or as KEY=VALUE. VALUE may be JSON."""
    found: Json = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        if text.lstrip().startswith("{"):
            try:
                found |= json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InvalidInputError(f"{flag} is not valid JSON ({error}). Fix it.") from None
        elif key.strip() and equals:
            found[key.strip()] = value
            with suppress(ValueError, RecursionError):
                # A value is taken as JSON only if nothing is lost, so 007 and 1.10 stay text.
                parsed = json.loads(value)
                found[key.strip()] = (
                    parsed if json.dumps(parsed, allow_nan=False) == value else value
                )
        else:
            raise InvalidInputError(
                f'Write {flag} as KEY=VALUE or as JSON: \'{{"topic": "food"}}\'.'
            )
    return found or None


def read_stdin(limit: int) -> str:
    """Return stdin without its last line ending. Past `limit`, stop reading and refuse it."""
    text = sys.stdin.read(limit + 2)
    if len(text.removesuffix("\n")) > limit:
        raise LimitError(f"The input is over the limit of {limit:,} characters. Split it.")
    return text.rstrip("\n")


def read_stdin_lines() -> list[str]:
    """Return the lines of stdin that are not blank, without the space around them."""
    text = read_stdin(MAX_STDIN_CHARS)
    if text.count("\n") >= MAX_STDIN_LINES:
        raise LimitError(f"The input is over the limit of {MAX_STDIN_LINES:,} lines. Split it.")
    return [line.strip() for line in text.split("\n") if line.strip()]


def typed_ids(flag: str, given: list[str]) -> list[str]:
    """Return the ids that a repeatable flag names. `-` reads one from each line of stdin.

    A line may be a whole row of `list` or `query`, so that their output can be piped in.
    """
    refuse_blank(flag, given)
    ids = [each for each in given if each != "-"]
    if "-" in given:
        rows = read_stdin_lines()
        if not rows:
            raise InvalidInputError("There is no id on stdin, so nothing was changed.")
        ids += [_SCORE.sub("", row).partition("\t")[0] for row in rows]
    return ids


def arriving_lines(limit: int) -> Iterator[str]:
    """Yield each line of stdin that is not blank as it arrives, for a caller who awaits answers.

    A line may have `limit` characters. A file on stdin is there already, and is checked as a whole.
    """
    if sys.stdin.seekable() and not sys.stdin.isatty():
        yield from read_stdin_lines()
        return
    while line := sys.stdin.readline(limit + 1):
        if len(line.removesuffix("\n")) > limit:
            raise LimitError(f"A line is over the limit of {limit:,} characters. Split it.")
        if line.strip():
            yield line.strip()


def with_common_options(
    command: Callable[..., None], *, scoped: bool, harmless: Collection[str]
) -> Callable[..., None]:
    """Turn `command(run, ...)` into a function of its own options and those of `Invocation`.

    A parameter named `selection` becomes the options of `selection_from`, but for any that the
    command declares itself.
    """
    common = dict(inspect.signature(Invocation).parameters)
    if not scoped:
        del common["project"], common["agent"]
    own = dict(inspect.signature(command).parameters)
    del own["run"]
    filters = {}
    if own.pop("selection", None):
        offered = inspect.signature(selection_from).parameters
        filters = {name: option for name, option in offered.items() if name not in own}

    def invoke(**values: Any) -> None:
        run = Invocation(**{name: values.pop(name) for name in common})
        run.harmless_settings = harmless
        if filters:
            values["selection"] = selection_from(**{name: values.pop(name) for name in filters})
        command(run, **values)

    options = [*own.values(), *filters.values(), *common.values()]
    vars(invoke)["__signature__"] = inspect.Signature(options)
    invoke.__annotations__ = {option.name: option.annotation for option in options}
    invoke.__doc__ = command.__doc__
    return invoke
