"""The options that every command takes, and what they open."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer

from user_memory.cli.output import Output, print_error
from user_memory.client import MemoryClient, UserMemory
from user_memory.config import load_settings
from user_memory.core.errors import ConfigError, InvalidInputError, StorageError, UserMemoryError
from user_memory.core.limits import MAX_MESSAGE_CHARS, checked_user_id
from user_memory.core.paths import expanded
from user_memory.core.records import Json
from user_memory.core.settings import Settings
from user_memory.storage.base import MemoryStore

if TYPE_CHECKING:
    from user_memory.models.chat_model import ChatModel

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


class Invocation:
    """One run of a command. What it needs is opened when it is first asked for."""

    def __init__(
        self,
        user: Annotated[str | None, typer.Option("--user", "-u", help="Whose memory.")] = None,
        project: Annotated[
            str | None,
            typer.Option(
                "--project", metavar="NAME", help="Work in a project; . is this repository."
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
        if store_path == "":  # an unset shell variable must not mean the default store
            raise InvalidInputError("--store-path is empty. Name a folder, or leave it out.")
        if user == "":  # nor every user
            raise InvalidInputError("--user is empty. Name a user, or leave it out.")
        self.named_user, self.store_path, self.mode = user, store_path, memory_mode
        self.project, self.agent, self.env_file = project, agent, env_file
        self.out = Output(as_json=as_json, quiet=quiet)
        self.model: ChatModel | None = None
        # A command that runs in other people's folders turns this off before it does anything.
        self.trusts_current_folder = True

    @cached_property
    def settings(self) -> Settings:
        settings = load_settings(self.env_file, current_folder=self.trusts_current_folder)
        for variable in _ALWAYS_CHECKED:
            settings.look_up(variable)
        return settings

    @cached_property
    def user(self) -> str:
        return checked_user_id(
            self.settings.memory_user if self.named_user is None else self.named_user
        )

    @cached_property
    def client(self) -> MemoryClient:
        folder = None if self.store_path is None else expanded(self.store_path)
        return MemoryClient(folder, settings=self.settings, model=self.model)

    @property
    def store(self) -> MemoryStore:
        return self.client.store

    def choose_model(self, provider: str | None, name: str | None) -> "ChatModel | None":
        """Settle, before the client is opened, which chat model it has, if any."""
        from user_memory.models.chat_model import configured_model

        self.model = configured_model(self.settings, provider, name)
        if self.model is None:
            self.settings = self.settings.replace(provider="none")
        return self.model

    def memory(self, user: str | None = None) -> UserMemory:
        """The user's memory in the scope that the flags name."""
        return self.client.user(
            user or self.user, project=self.project, agent=self.agent, mode=self.mode
        )

    def existing_memory(self, *, memories_only: bool = False) -> UserMemory:
        """As `memory`, with a word on where we looked if there is nothing."""
        if self.store.read(self.user) is None:
            if not self.store.last_seq(self.user):
                self.say_nothing_is_stored()
            elif memories_only:
                self.out.notice(
                    "There is history but no memory yet. Add `--in all`, or run `process`."
                )
        return self.memory()

    def say_nothing_is_stored(self) -> None:
        self.out.notice(f"Nothing is stored for {self.user} in {self.store.location}.")

    def name_services(self, *, searches: bool, history: bool) -> None:
        """Say where text is about to be sent, if anywhere."""
        if searches and self.settings.embedding_model.startswith("openai:"):
            self.out.notice(f"Sending text to {self.settings.embedding_model} for embeddings.")
        if history and self.settings.enable_history_search:
            self.out.notice("Sending the history to Dify for search.")

    def users(self, everyone: bool) -> list[str]:
        if not everyone:
            return [self.user]
        if not self.store.exists():
            raise StorageError(f"There is no store at {self.store.location}. Check the path.")
        return self.client.users()

    def for_each(self, users: list[str], work: Callable[[str, bool], bool]) -> bool:
        """Go on past a user who fails, and say whether none did.

        `work(user, wait)` gives False for a user whom another worker has. Those come again at the
        end, when it is to wait: the other worker may have been killed.
        """
        sound, queue = True, [(user, len(users) == 1) for user in users]
        with self.out.progress("Users") as advance:
            for done, (user, wait) in enumerate(queue):
                try:
                    if not work(user, wait):
                        queue.append((user, True))
                except UserMemoryError as error:
                    if isinstance(error, ConfigError) and len(users) == 1:
                        raise
                    print_error(f"{user}: {error}")
                    sound = False
                if done < len(queue) - 1:
                    advance(done + 1, len(queue))
        return sound


def one_of(argument: str | None, option: str | None, flag: str) -> str:
    if (argument is None) == (option is None):
        raise InvalidInputError(f"Give the text once: as an argument, or with {flag}.")
    return argument if argument is not None else str(option)


def json_object(given: list[str] | None, flag: str) -> Json | None:
    """What a repeatable flag gives as JSON objects or as KEY=VALUE, whose value may be JSON."""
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
                # Only where nothing is lost: 007 and 1.10 stay text.
                parsed = json.loads(value)
                found[key.strip()] = (
                    parsed if json.dumps(parsed, allow_nan=False) == value else value
                )
        else:
            raise InvalidInputError(
                f'Write {flag} as KEY=VALUE or as JSON: \'{{"topic": "food"}}\'.'
            )
    return found or None


def lines_of(text: str) -> Iterator[str]:
    """The text itself or, for `-`, each line of stdin that is not blank."""
    if text != "-":
        return iter([text])
    return filter(None, map(str.strip, iter(lambda: sys.stdin.readline(MAX_MESSAGE_CHARS), "")))


def with_common_options(command: Callable[..., None], *, scoped: bool) -> Callable[..., None]:
    """`command(run, ...)` as a function of its own options and then those of `Invocation`."""
    common = dict(inspect.signature(Invocation).parameters)
    if not scoped:
        del common["project"], common["agent"]
    _, *own = inspect.signature(command).parameters.values()

    def invoke(**values: Any) -> None:
        command(Invocation(**{option: values.pop(option) for option in common}), **values)

    vars(invoke)["__signature__"] = inspect.Signature([*own, *common.values()])
    invoke.__annotations__ = {p.name: p.annotation for p in (*own, *common.values())}
    invoke.__doc__ = command.__doc__
    return invoke
