"""`MemoryClient` and `UserMemory`: the library's front door, which every other door calls too.

A verb checks its arguments, calls the module that does the job, and returns a result. Modules that
only some verbs need are imported inside them, since imports are most of a command's time.
"""

from __future__ import annotations

import builtins
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, Literal, Self, Unpack

from cachetools import LRUCache

from user_memory import memories, projects
from user_memory.config import load_settings
from user_memory.core.errors import InvalidInputError, NotFoundError, VersionConflictError
from user_memory.core.filters import (
    Filters,
    Selection,
    checked_limit,
    checked_within,
    filters_for,
    last,
    narrowing_filters,
)
from user_memory.core.limits import checked_label, checked_user_id, require_id, unknown_id
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Memory, Progress
from user_memory.core.scope import Scope, project_scope
from user_memory.core.settings import Settings
from user_memory.core.times import When, instant
from user_memory.engine import Engine, is_erased
from user_memory.memories import Tags
from user_memory.modes import Details
from user_memory.results import (
    ContextReport,
    Hit,
    MemoryHit,
    MemoryVersion,
    MessageHit,
    Recap,
    StoredMemory,
    StoredMessage,
    stored_message,
)
from user_memory.services import Services
from user_memory.storage.base import OPEN_USERS, MemoryStore
from user_memory.storage.opening import open_store
from user_memory.storage.state import TOKEN_KEEPER

if TYPE_CHECKING:
    from concurrent.futures import Future

    from langgraph.store.base import BaseStore

    from user_memory import reports
    from user_memory.conversation import Conversation
    from user_memory.core.profile_schema import ProfileDefinition
    from user_memory.frameworks.agents_session import AgentsSession
    from user_memory.learning.backlog import MemoryProcessorConfig
    from user_memory.models.chat_model import ChatModel
    from user_memory.search.backends.base import VectorBackend
    from user_memory.search.embeddings import Embedder
    from user_memory.workers import Workers

Within = Literal["memories", "history", "all"]
Order = Literal["date", "confidence"]
Ids = str | Iterable[str]

LEARNING_WORKERS = 8
NO_SCOPE = "none"  # as the target of a move, it takes a memory out of its project or agent


class MemoryClient:
    """Opens a store and gives each user's memory. One client serves any number of threads.

    Args:
        store: A folder, a database's URL or a `MemoryStore`. By default the settings decide.
        settings: By default the environment and the settings files are read, once, now.
        embedder: Your own model for search, in place of the one that the settings name.
        vectors: Your own place for vectors, in place of the store.
        model: Your own chat model, in place of the provider that the settings name.
        profile: The fields of each user's profile: a pydantic model, or a JSON Schema as a dict or
            a file. By default it is PROFILE_SCHEMA.
        workers: How many users may learn in the background at a time.
    """

    def __init__(
        self,
        store: MemoryStore | PathLike | None = None,
        *,
        settings: Settings | None = None,
        embedder: Embedder | None = None,
        vectors: VectorBackend | None = None,
        model: ChatModel | None = None,
        profile: ProfileDefinition | None = None,
        workers: int = LEARNING_WORKERS,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise InvalidInputError("Give the settings as Settings(max_memory_items=100, ...).")
        if workers < 1:
            raise InvalidInputError("`workers=` must be 1 or more.")
        self.settings = (settings or load_settings()).for_store(store)
        self.store = open_store(store, self.settings)
        self.services = Services(
            self.settings, embedder=embedder, vectors=vectors, model=model, profile=profile
        )
        self._engines: LRUCache[tuple[str, str | None], Engine] = LRUCache(OPEN_USERS)
        self._worker_count = workers
        self._workers: Workers | None = None
        self._lock = threading.Lock()

    def user(
        self,
        user_id: str | None = None,
        *,
        project: PathLike | None = None,
        agent: str | None = None,
        mode: str | None = None,
    ) -> UserMemory:
        """Return one user's memory. This reads and creates nothing in the store.

        Args:
            user_id: Any text. By default it is MEMORY_USER.
            project: The project to work in: a name, or a `Path` or "." for a repository.
            agent: The agent to work as, whose own memories other agents do not see.
            mode: By default an existing user keeps their mode, and a new one gets MEMORY_MODE.
        """
        return UserMemory(
            self._engine(user_id, mode), project_scope(project, agent), self._learners
        )

    def _engine(self, user_id: str | None, mode: str | None = None) -> Engine:
        user_id = checked_user_id(self.settings.memory_user if user_id is None else user_id)
        with self._lock:
            engine = self._engines.get((user_id, mode))
            if engine is None:
                engine = Engine(self.store, user_id, self.services, mode)
                self._engines[user_id, mode] = engine
        return engine

    def users(self) -> list[str]:
        """Return the ids of everyone who has something stored, sorted."""
        people = (user for user in self.store.users() if user != TOKEN_KEEPER)
        return [user for user in people if not is_erased(self.store, user)]

    def export_all(self, folder: PathLike) -> list[str]:
        """Back up every user into a new folder or an earlier backup, and return their ids.

        Raises:
            TransferError: The folder holds other files, or some users could not be copied.
        """
        from user_memory.sync.migration import back_up

        return back_up(self.store, folder)

    def import_all(self, folder: PathLike, *, dry_run: bool = False) -> list[str]:
        """Restore every user from what `export_all` wrote, and return their ids.

        A user who is in this store already is merged, so later changes and erasures stand.

        Raises:
            TransferError: The folder is no backup, or some users could not be copied.
        """
        from user_memory.sync.migration import restore

        return restore(self.store, self.services, folder, dry_run)

    def langgraph_store(
        self, user_of: Callable[[tuple[str, ...]], str | None] | None = None
    ) -> BaseStore:
        """Return a store for LangGraph, whose items are kept with each user's memory.

        Args:
            user_of: Tells whose a namespace is. None as its answer means the default user.
        """
        from user_memory.frameworks.langgraph_store import LangGraphStore

        return LangGraphStore(self._engine, self.users, user_of)

    def _learners(self) -> Workers:
        from user_memory.workers import Workers

        with self._lock:
            self._workers = self._workers or Workers(self._worker_count, "learning")
            return self._workers

    def flush(self) -> None:
        """Wait for the learning that is queued, and raise its first failure since the last call."""
        if self._workers:
            self._workers.flush()

    def close(self) -> None:
        """Finish the learning that is queued and end its threads. The client can still be used."""
        with self._lock:
            workers, self._workers = self._workers, None
        if workers:
            workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class UserMemory:
    """What is known of one user, as one project or agent sees it. `MemoryClient.user` returns it.

    Each call sees other processes' writes, and a write is durable when it returns. Ids must be
    whole. Every failure is a `UserMemoryError`, and leaves nothing half done: a wrong argument is
    an `InvalidInputError` or a `LimitError`, and trouble with the store is a `StorageError`.

    Several verbs take a selection, which is any of these arguments: `tags` (all of them),
    `session`, `since` and `until` (when it was said), `as_of` (what held at that time), `origin`
    ("added", "learned" or "imported") and `where` (a filter).
    """

    def __init__(self, engine: Engine, scope: Scope, workers: Callable[[], Workers]) -> None:
        self.engine, self.scope, self._workers = engine, scope, workers
        self.user_id, self.project, self.agent = engine.user_id, scope.project, scope.agent

    # Writing memories

    def add(
        self,
        content: Any,
        *,
        key: str | None = None,
        tags: Tags = None,
        session: str | None = None,
        **details: Unpack[Details],
    ) -> StoredMemory:
        """Store a memory and return it.

        Args:
            content: A text or, in a card mode, a card.
            key: In a card mode, the card's dotted key. A key that is in use gets a new version.
            tags: A list, or one text with commas. The first names what the memory is about.
            session: The conversation in which it came up.
            details: Any of `at` (when it was said), `expires`, `confidence` (from 0 to 1),
                `pinned`, `sources` (ids of messages) and `metadata` (a dict to filter on).
        """
        return self.add_many([content], key=key, tags=tags, session=session, **details)[0]

    def add_many(
        self,
        contents: Iterable[Any],
        *,
        key: str | None = None,
        tags: Tags = None,
        session: str | None = None,
        **details: Unpack[Details],
    ) -> builtins.list[StoredMemory]:
        """Store several memories in one write and one step for `undo`. `add` has the arguments."""
        if isinstance(contents, str | Mapping):
            raise InvalidInputError("`add_many` takes a list of memories. For one, use `add`.")
        self.engine.read()  # It tells the engine the user's present mode.
        mode = self.engine.mode
        shaped = (mode.content_from(content, key) for content in contents)
        stored = memories.add(self.engine, self.scope, shaped, session, tags, **details)
        return [mode.as_result(memory) for memory in stored]

    def update(
        self,
        memory_id: str,
        content: Any = None,
        *,
        key: str | None = None,
        tags: Tags = None,
        session: str | None = None,
        if_version: int | None = None,
        if_updated_at: str | None = None,
        **details: Unpack[Details],
    ) -> StoredMemory:
        """Change a memory and return its new version. The old one goes to the archive.

        The arguments are those of `add`, and what you leave out stays. `expires="never"` removes
        an expiry.

        Args:
            if_version: Change it only if it still has this `version`.
            if_updated_at: Change it only if it still has this `updated_at`.

        Raises:
            NotFoundError: No current memory has the id.
            VersionConflictError: The memory has changed since you read it.
        """

        def next_version(memory: Memory) -> Memory:
            if if_version not in (None, memory.version) or (
                if_updated_at not in (None, memory.updated_at)
            ):
                message = "The memory has changed since it was read. Read it again, then retry."
                raise VersionConflictError(message, memory.version)
            mode = self.engine.mode
            shaped = mode.content_from(content, key) if content is not None or key else None
            return mode.draft(shaped, session, tags, current=memory, **details)

        return self._results(memories.revise(self.engine, self.scope, [memory_id], next_version))[0]

    def update_many(
        self, ids: Ids, *, tags: Tags = None, session: str | None = None, **details: Unpack[Details]
    ) -> builtins.list[StoredMemory]:
        """Give several memories the same tags or details, as one step for `undo`.

        Raises:
            NotFoundError: One of the ids names no current memory. None was changed.
        """
        tags = tags if tags is None or isinstance(tags, str) else builtins.list(tags)

        def next_version(memory: Memory) -> Memory:
            return self.engine.mode.draft(None, session, tags, current=memory, **details)

        return self._results(memories.revise(self.engine, self.scope, _as_list(ids), next_version))

    def delete(self, memory_id: str) -> StoredMemory:
        """Move a memory to the archive and return it. `restore` brings it back.

        Raises:
            NotFoundError: No current memory has the id.
        """
        return self.delete_many([memory_id])[0]

    def delete_many(
        self, ids: Ids | None = None, *, dry_run: bool = False, **selection: Unpack[Selection]
    ) -> builtins.list[StoredMemory]:
        """Move the memories with these ids, or all that match a selection, to the archive.

        It is one step for `undo`. In a project or as an agent, a selection takes only that scope's
        own memories. With `dry_run`, it returns them and changes nothing.

        Raises:
            NotFoundError: One of the ids names no current memory. None was deleted.
            InvalidInputError: There are neither ids nor a selection, or there are both.
        """
        chosen = self._chosen_ids(ids, selection, "memories to delete")
        return memories.delete(self.engine, self.scope, chosen, dry_run=dry_run)

    def move(
        self,
        ids: Ids | None = None,
        *,
        to_project: PathLike | None = None,
        to_agent: str | None = None,
        dry_run: bool = False,
        **selection: Unpack[Selection],
    ) -> builtins.list[StoredMemory]:
        """Move memories to another project or agent. `versions` keeps their past.

        They are chosen as for `delete_many`, and it is one step for `undo`. It returns them as
        they are afterwards; a card has a new id then.

        Args:
            to_project: The new project, or "none" for no project. If left out, it stays.
            to_agent: The new agent, or "none" for no agent. If left out, it stays.
        """
        if to_project is None and to_agent is None:
            raise InvalidInputError("Say where to move them, with `to_project=` or `to_agent=`.")
        target = project_scope(to_project, to_agent)

        def in_new_scope(memory: Memory) -> Memory:
            parts = (target.project or memory.project, target.agent or memory.agent)
            project, agent = (None if part == NO_SCOPE else part for part in parts)
            return memories.moved(memory, project, agent)

        chosen = self._chosen_ids(ids, selection, "memories to move")
        moved = memories.revise(self.engine, self.scope, chosen, in_new_scope, "move", dry_run)
        return self._results(moved)

    def _chosen_ids(self, ids: Ids | None, selection: Selection, what: str) -> builtins.list[str]:
        if ids is not None:
            if any(value is not None for value in selection.values()):
                raise InvalidInputError(f"Name the {what} by ids or by a filter, not by both.")
            return _as_list(ids)
        filters, ledger = narrowing_filters(self.scope, selection, what), self.engine.read()
        matching = filter(self.scope.owns, memories.select(ledger, filters))
        return [memory.id for memory in matching if memory.id in ledger.memories]

    def restore(self, memory_id: str) -> StoredMemory:
        """Bring back a retired memory by its id, or any earlier version by its `archive_id`.

        Raises:
            NotFoundError: Nothing in the archive has the id.
            InvalidInputError: The memory is current.
        """
        return self.restore_many([memory_id])[0]

    def restore_many(self, ids: Ids) -> builtins.list[StoredMemory]:
        """Do as `restore` for several ids, all or none, as one step for `undo`."""
        return self._results(memories.restore(self.engine, self.scope, _as_list(ids)))

    def _results(self, records: Iterable[Memory]) -> builtins.list[StoredMemory]:
        return memories.as_results(self.engine, self.engine.read(), records)

    # Reading memories

    def get(self, memory_id: str) -> StoredMemory | None:
        """Return the current memory with that id, or None if this scope sees none."""
        ledger = self.engine.read()
        memory = memories.current(ledger, self.scope, memory_id)
        return memories.as_results(self.engine, ledger, [memory])[0] if memory else None

    def list(
        self,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: Order = "date",
        **selection: Unpack[Selection],
    ) -> builtins.list[StoredMemory]:
        """Return the current memories that match the selection, oldest first.

        Args:
            limit: Return only so many from the end of the list, which by date are the latest.
            offset: First leave off so many from the end. With `limit`, this pages backwards.
            order: With "confidence", the surest come first, so `limit` gives the least sure.
                A memory without a confidence counts as sure.
        """
        if order not in ("date", "confidence"):
            raise InvalidInputError(f"`order=` must be date or confidence, not {order!r}.")
        ledger = self.engine.read()
        found = memories.select(ledger, filters_for(self.scope, selection))
        if order == "confidence":
            found.sort(key=lambda memory: -1 if memory.confidence is None else -memory.confidence)
        return memories.as_results(self.engine, ledger, last(found, limit, offset))

    def tags(self) -> dict[str, int]:
        """Return how many current memories have each tag, in any letter case, most used first."""
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for memory in memories.select(self.engine.read(), Filters(scope=self.scope)):
            counts.update({spellings.setdefault(tag.casefold(), tag) for tag in memory.tags})
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0].casefold())))

    def projects(self) -> dict[str, int]:
        """Return each project that has a memory or a message, with its number of memories."""
        return projects.count_memories(self.engine, self.scope)

    def whole_project(self, name: str) -> str:
        """Return the name of the project that a person means, as "acme/billing" for "billing".

        Raises:
            NotFoundError: No project has that name or ends in it.
            InvalidInputError: Several projects end in it.
        """
        whole, _ = projects.look_up(self.engine, checked_label(name, "The project"))
        if whole is None:
            raise NotFoundError(f"No project is named {name!r}. `projects` lists those that are.")
        return whole

    def archived(
        self, *, limit: int | None = None, offset: int = 0, **selection: Unpack[Selection]
    ) -> builtins.list[MemoryVersion]:
        """Return what was deleted, replaced, merged or retired as expired. Arguments as `list`."""
        from user_memory import past

        return last(past.archived(self.engine, filters_for(self.scope, selection)), limit, offset)

    def versions(self, memory_id: str) -> builtins.list[MemoryVersion]:
        """Return a memory's versions, with what it replaced and what replaced it, oldest first.

        Raises:
            NotFoundError: No memory, current or archived, has the id.
        """
        from user_memory import past

        return past.versions(self.engine, self.scope, memory_id)

    def why(self, memory_id: str) -> reports.Explanation:
        """Tell how a memory or a suggestion came to be: its author, messages and versions.

        Raises:
            NotFoundError: Nothing has the id.
        """
        from user_memory import past

        return past.explain(self.engine, self.scope, memory_id)

    def whole_id(self, start: str) -> str:
        """Return the id of the memory, version or message that starts with what a person typed.

        Raises:
            NotFoundError: No id starts so, or several do.
        """
        from user_memory import history

        ledger, store = self.engine.read(), self.engine.store
        whole = memories.seen_id(ledger, self.scope, start)
        if whole or history.named(self.engine, self.scope, start):
            return whole or start
        if found := memories.completed_id(ledger, self.scope, start):
            return found
        ids = {m.id for m in store.messages(self.user_id) if not m.erased and self.scope.sees(m)}
        return require_id(start, ids, "memory or message")

    # Finding

    def search(
        self,
        query: str,
        *,
        limit: int | None = 10,
        threshold: float | None = None,
        within: Within = "memories",
        progress: Progress | None = None,
        **selection: Unpack[Selection],
    ) -> builtins.list[Hit]:
        """Return what answers the query, by meaning and by words, best first.

        Args:
            query: A question or a few words.
            limit: The most hits to return, or None for all.
            threshold: The least score, from 0 to 1. The default leaves out what is unrelated.
            within: Whether to search the "memories", the "history" or "all".
            progress: Is called with the done and the total while missing vectors are made.
        """
        engine, filters = self.engine, filters_for(self.scope, selection)
        limit, hits = checked_limit(limit), builtins.list[Hit]()
        if checked_within(within) != "history":
            ledger = engine.read()
            found = memories.find(engine, ledger, query, filters, limit, threshold, progress)
            stored = memories.as_results(engine, ledger, (memory for memory, _ in found))
            for result, (_, score) in zip(stored, found, strict=True):
                hits.append(MemoryHit(**vars(result), score=round(score, 4)))
        if within != "memories":
            from user_memory import history
            from user_memory.recall.recaps import with_answers

            said = history.find(engine, query, filters, limit, threshold)
            for message, score in with_answers(engine, said, filters):
                hits.append(MessageHit(**vars(stored_message(message)), score=round(score, 4)))
        return sorted(hits, key=lambda hit: -hit.score)[:limit]

    def context(
        self,
        query: str | None = None,
        *,
        max_tokens: int | None = None,
        within: Within = "memories",
        as_of: When | None = None,
        where: Json | None = None,
        tags: Tags = None,
    ) -> str:
        """Return a block of text for a prompt. It is empty if nothing is known.

        Args:
            query: What the prompt is about. Without it, what matters most in general comes first.
            max_tokens: The budget. By default it is MAX_CONTEXT_LENGTH.
            within: With "history" or "all", it holds dated excerpts of conversations.
            as_of: Give what held at that time.
            where: Give only what passes this filter.
            tags: Give only the memories that have all these tags.
        """
        return self.context_report(
            query, max_tokens=max_tokens, within=within, as_of=as_of, where=where, tags=tags
        ).context

    def context_report(
        self,
        query: str | None = None,
        *,
        max_tokens: int | None = None,
        within: Within = "memories",
        as_of: When | None = None,
        where: Json | None = None,
        tags: Tags = None,
    ) -> ContextReport:
        """Do as `context`, and also tell which memories are in it and how many did not fit."""
        from user_memory.recall.context import build_context

        filters = filters_for(self.scope, Selection(as_of=as_of, where=where, tags=tags))
        return build_context(self.engine, filters, within, query, max_tokens).report()

    def about(self, name: str) -> reports.About:
        """Return all that is known of a person or thing, by name or by a role like "my sister"."""
        from user_memory.recall.people import about

        return about(self.engine, self.scope, name)

    def people(self) -> builtins.list[reports.Person]:
        """Return the people and things that the memories name, with their relations."""
        from user_memory.recall.people import people

        return people(self.engine, self.scope)

    # The profile

    def profile(self) -> Any:
        """Return the user's profile, which is the same in every project and for every agent.

        It is an instance of the client's pydantic model, and otherwise a dict. A field that is not
        set has its default. So has one whose value the schema no longer allows, with a warning.
        """
        from user_memory import profile

        return profile.read(self.engine)

    def set_profile(self, fields: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Set fields of the profile as one step for `undo`, and return the whole profile.

        Give them by name or as a dict. None unsets a field. Former values go to the archive.

        Raises:
            ConfigError: No profile is defined.
            InvalidInputError: A field is unknown, or its value is not allowed. None was set.
        """
        from user_memory import profile

        return profile.change(self.engine, dict(fields or {}) | named)

    # Messages

    def record(
        self,
        content: str,
        *,
        role: str = "user",
        session: str | None = None,
        id: str | None = None,
        name: str | None = None,
        at: When | None = None,
        metadata: Json | None = None,
    ) -> StoredMessage:
        """Append a message to the history and return it. `learn` draws memories from it later.

        Args:
            content: What was said.
            role: "user", "assistant", "system" or "tool".
            session: The conversation that it belongs to.
            id: Your own id for it. If this scope has that id already, nothing is stored. Nor is a
                message that was erased and comes again with its id and a `session`.
            name: The speaker, where a conversation has several.
            at: When it was said. By default that is now.
            metadata: A dict to filter on, which the memories learned from it inherit.
        """
        fields = {"role": role, "session": session, "id": id, "name": name, "at": at}
        return self.record_many([{"content": content, "metadata": metadata, **fields}])[0]

    def record_many(self, messages: Iterable[Json]) -> builtins.list[StoredMessage]:
        """Append several messages, all or none. Each is a dict with the arguments of `record`."""
        from user_memory import history

        given = builtins.list(messages)
        checked = [self.scope.place(history.message_from(fields)) for fields in given]
        if any(fields.get("id") for fields in given):
            stored = history.append_once(self.engine, self.scope, checked)
        else:
            stored = history.append(self.engine, checked)
        return [stored_message(message) for message in stored]

    def messages(
        self, *, limit: int | None = None, offset: int = 0, **selection: Unpack[Selection]
    ) -> builtins.list[StoredMessage]:
        """Return the messages that match the selection, oldest first. `list` has the arguments."""
        from user_memory import history

        found = history.select(self.engine, filters_for(self.scope, selection))
        by_time = sorted(found, key=lambda message: instant(message.timestamp))
        return [stored_message(message) for message in last(by_time, limit, offset)]

    def delete_messages(self, **selection: Unpack[Selection]) -> int:
        """Hide the selected messages from every read, and return their number.

        This is no step for `undo`. The text stays in the store until `erase` destroys it.

        Raises:
            InvalidInputError: The selection is missing or blank.
        """
        from user_memory import history

        filters = narrowing_filters(self.scope, selection, "messages to delete")
        selected = builtins.list(filter(self.scope.owns, history.select(self.engine, filters)))
        history.hide(self.engine, selected, "its messages were deleted")
        return len(selected)

    def sessions(self) -> builtins.list[reports.SessionInfo]:
        """Return the conversations, earliest first, each with its span of time and its size."""
        from user_memory import past

        return past.sessions(self.engine, self.scope)

    def recaps(
        self, query: str | None = None, *, limit: int | None = 5, branch: str | None = None
    ) -> builtins.list[Recap]:
        """Return what was asked, done and left open in the latest conversations, latest first.

        Args:
            query: Return the conversations that dealt with this instead, best first.
            limit: The most recaps to return, or None for all.
            branch: The git branch whose conversations come first.
        """
        from user_memory.recall.recaps import recaps

        return recaps(self.engine, self.scope, query, checked_limit(limit), branch)

    def agents_session(self, session_id: str) -> AgentsSession:
        """Return a `Session` for the OpenAI Agents SDK, kept in the history and learned from."""
        from user_memory.frameworks.agents_session import AgentsSession

        return AgentsSession(self.engine, self.scope, session_id, self.queue_learning)

    # Learning

    def learn(
        self,
        *,
        again: bool = False,
        dry_run: bool = False,
        wait: bool = True,
        set_aside: bool = False,
        retry_set_aside: bool = False,
        config: MemoryProcessorConfig | None = None,
        stop: threading.Event | None = None,
        progress: Progress | None = None,
    ) -> reports.LearnReport:
        """Draw memories from all messages that were not read yet, each in its own scope.

        It works offline unless a provider is set. The report shows what this scope sees.

        Args:
            again: Read the whole history once more, as one step for `undo`. It adds what was
                missed, and archives what was learned offline and would not be learned now, unless
                a person has edited, pinned, restored or accepted it.
            dry_run: Report what would change, and change nothing.
            wait: If False, a user whom another worker is busy with is left to that worker.
            set_aside: Pass over a batch of messages that the provider keeps failing on.
            retry_set_aside: Take up the batches that were passed over.
            config: The size of a batch, and when conversations are summarised.
            stop: Set this event to end the run after the present batch.
            progress: Is called with the number of messages read and their total.

        Raises:
            ProviderError: The provider failed. The messages of that batch stay pending.
        """
        from user_memory.learning.backlog import Backlog

        engine = self.engine
        if dry_run:
            from user_memory.sync.migration import scratch_copy

            engine = scratch_copy(engine)
        return Backlog(engine, config, stop, progress).work_off(
            self.scope, again=again, wait=wait, set_aside=set_aside, retry_set_aside=retry_set_aside
        )

    def queue_learning(self) -> Future[reports.LearnReport]:
        """Have a thread of the client `learn`, and return at once. `flush` waits for it."""
        return self._workers().submit(self.learn, key=(self.user_id, self.scope))

    def extract(
        self, conversation: str | Iterable[Json], *, dry_run: bool = False
    ) -> reports.LearnReport:
        """Learn from one conversation without adding it to the history.

        Args:
            conversation: Messages as dicts, or a text in which `User:` and `Assistant:` may open
                the turns.
            dry_run: Report what would change, and change nothing.

        Raises:
            ProviderError: The provider failed. Nothing was changed.
        """
        from user_memory.learning.extractor import Extractor

        return Extractor(self.engine).extract(conversation, self.scope, dry_run=dry_run)

    def conversation(self, *, after_turn: Callable[[], object] | None = None) -> Conversation:
        """Start a conversation with the chat model, which is told what is remembered.

        Args:
            after_turn: Is called once each turn is recorded. By default, learning is queued.

        Raises:
            ConfigError: No provider is set.
        """
        from user_memory.conversation import Conversation

        return Conversation(self.engine, self.scope, after_turn or self.queue_learning)

    # Keeping facts current

    def consolidate(
        self,
        *,
        resolve_conflicts: bool = True,
        first_tag_wins: bool = False,
        ask_model: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> reports.ConsolidationReport:
        """Merge duplicates, supersede outdated facts and archive expired ones, as one step.

        Args:
            resolve_conflicts: If False, only duplicates are merged.
            first_tag_wins: Of the notes with the same first tag, keep only the newest.
            ask_model: Let the chat model decide the doubtful pairs. Otherwise it works offline.
            dry_run: Report what would change, and change nothing.
            progress: Is called with the number of memories read and their total.
        """
        from user_memory.consolidation.applying import consolidate
        from user_memory.consolidation.planning import Method

        method = Method(self.engine.services.reader_name, resolve_conflicts, first_tag_wins)
        return consolidate(
            self.engine, self.scope, method, ask_model=ask_model, dry_run=dry_run, progress=progress
        )

    def reviews(self) -> builtins.list[reports.ReviewPair]:
        """Return the pairs of memories that consolidation was unsure of. `decide` settles them."""
        from user_memory.consolidation.applying import waiting_pairs

        ledger = self.engine.read()
        return waiting_pairs(self.engine.mode, ledger, self.scope)

    def suggestions(self, **selection: Unpack[Selection]) -> builtins.list[reports.Suggestion]:
        """Return the possible facts that learning was not sure of, the most likely first.

        No search or context gives them. One becomes a memory when `decide` accepts it or when the
        user says it again in another conversation. Otherwise it lapses after 30 days.
        """
        from user_memory.suggestions import as_suggestion, waiting

        ledger, passes = self.engine.read(), filters_for(self.scope, selection).test()
        suggested = (entry.memory for entry in waiting(self.engine.mode, ledger))
        return [as_suggestion(self.engine.mode, memory) for memory in filter(passes, suggested)]

    def decide(
        self, verdicts: Mapping[str, bool | str]
    ) -> builtins.list[reports.ReviewPair | reports.Suggestion]:
        """Settle pairs under review and suggestions, as one step for `undo`, and return them.

        Args:
            verdicts: By id. True applies a pair's proposal or accepts a suggestion. False keeps
                both memories of a pair for good, or rejects a suggestion. A text accepts a
                suggestion in those words.

        Raises:
            NotFoundError: One of the ids is not waiting for a decision. None was settled.
        """
        from user_memory import suggestions
        from user_memory.consolidation.applying import decide_pairs

        pair_ids = verdicts.keys() & {pair.id for pair in self.reviews()}
        for unknown in verdicts.keys() - pair_ids - {each.id for each in self.suggestions()}:
            raise unknown_id(unknown, "pair or suggestion under review")
        if any(isinstance(verdicts[pair_id], str) for pair_id in pair_ids):
            raise InvalidInputError("Only a suggestion can be reworded. Accept or reject a pair.")
        if not verdicts:
            return []
        mode, accepted = self.engine.mode, sum(map(bool, verdicts.values()))
        with self.engine.edit(
            "review", f"accepted {accepted} of {len(verdicts)} in review"
        ) as edit:
            pairs = decide_pairs(mode, edit, {each: bool(verdicts[each]) for each in pair_ids})
            return [*pairs, *suggestions.decide(mode, edit, verdicts)]

    # Taking back and destroying

    def log(self, *, limit: int | None = None, offset: int = 0) -> builtins.list[reports.LogEntry]:
        """Return the last 200 changes, oldest first. `limit` and `offset` are as for `list`."""
        from user_memory import past

        return last(past.log(self.engine, self.engine.read(), self.scope), limit, offset)

    def undo(self, *, dry_run: bool = False, reopen: bool = False) -> reports.LogEntry | None:
        """Take back the last change that still stands and return it, or None if there is none.

        Args:
            dry_run: Return the change, and leave it standing.
            reopen: Let consolidation pair again the memories that this separates.

        Raises:
            InvalidInputError: The last change is an erasure, is not this project's or agent's,
                or was built on by another copy of the store.
        """
        from user_memory import past

        return past.undo(self.engine, self.scope, dry_run, reopen)

    def erase(
        self,
        *,
        id: Ids | None = None,
        session: str | None = None,
        containing: str | None = None,
        archived: bool = False,
        everything: bool = False,
        inside_words: bool = False,
        dry_run: bool = False,
    ) -> reports.EraseReport:
        """Destroy what one selector names, in every file and index. It cannot be undone.

        In a project or as an agent, only that scope's own records go, unless `id` names others.

        Args:
            id: One or several memories with all their versions, or messages. The words of a
                learned memory are also struck from the messages that it came from.
            session: A conversation's memories, messages and saved state.
            containing: Every record that holds these whole words, also as a plural or possessive.
            archived: The whole archive.
            everything: All that is stored about the user. Only digests stay, so that a merge
                erases it in other copies too.
            inside_words: Let `containing` match inside words too, so that "cat" takes "vacation".
            dry_run: Report what would go, and destroy nothing.

        Raises:
            InvalidInputError: There is no selector, or there are several.
            NotFoundError: An id names nothing. Nothing was destroyed.
        """
        from user_memory.erasure.erasing import erase
        from user_memory.erasure.selecting import Selector

        ids = None if id is None else tuple(_as_list(id))
        selector = Selector(ids, session, containing, archived, everything, inside_words)
        return erase(self.engine, self.scope, selector, dry_run)

    # Saved state

    def set_state(
        self, name: str, value: Any, *, version: int | None = None, session: str | None = None
    ) -> reports.SavedState:
        """Save a JSON value under a name in this very scope, in place of the former value.

        Args:
            version: Save only if the state has this version now. 0 means that it must not exist.
            session: Erasing this conversation erases the state too.

        Raises:
            VersionConflictError: The state has another version.
        """
        from user_memory import state

        return state.set_state(self.engine, self.scope, name, value, version, session)

    def get_state(self, name: str) -> reports.SavedState | None:
        """Return what was saved under that name in this very scope, or None."""
        from user_memory import state

        return state.get_state(self.engine, self.scope, name)

    def list_state(
        self, *, prefix: str = "", all_scopes: bool = False
    ) -> builtins.list[reports.SavedState]:
        """Return the states of this very scope, or of all, whose names start with `prefix`."""
        from user_memory import state

        return state.list_state(self.engine, self.scope, prefix, all_scopes)

    def delete_state(self, name: str, *, version: int | None = None) -> bool:
        """Remove a state for good, and tell whether there was one. `set_state` has `version`."""
        from user_memory import state

        return state.delete_state(self.engine, self.scope, name, version)

    # Moving data in and out

    def import_file(
        self,
        file: PathLike | IO[bytes] | builtins.list[PathLike | IO[bytes]],
        *,
        format: str | None = None,
        source_user: str | None = None,
        merge_users: bool = False,
        restore_erased: bool = False,
        local: bool = True,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> reports.ImportReport:
        """Add the memories and messages that are new in a file, a folder or a list of them.

        One `undo` takes the memories back.

        Args:
            format: By default it is told from the content.
            source_user: Of a dump that holds several users, take this one.
            merge_users: Put all the users of a dump into this one.
            restore_erased: Bring in even the records that were erased here, as from a backup.
            local: Turn it off for another machine's transcripts, so that the folders which they
                name are not looked at.
            dry_run: Report what would be added, and change nothing.
            progress: Is called with the amount read and the total.

        Raises:
            TransferError: A single file cannot be read. Of several, it is named in `failed`.
        """
        from user_memory.imports.importing import import_files

        return import_files(
            self.engine,
            self.scope,
            file,
            format=format,
            source_user=source_user,
            merge_users=merge_users,
            restore_erased=restore_erased,
            local=local,
            dry_run=dry_run,
            progress=progress,
        )

    def export(self, format: str = "json") -> str:
        """Return the user's data as one text. Only "json" holds everything and imports back whole.

        The other formats are "markdown", "csv", "history-csv", "messages", "original" and
        "original-history".
        """
        return "".join(self.export_pieces(format))

    def share(self, file: PathLike | None = None, *, dry_run: bool = False) -> reports.ShareReport:
        """Write this project's facts into a marked block of a file, for the team to commit.

        The rest of the file stays as it is. Facts about the user, and messages, are never shared.

        Args:
            file: Usually the repository's AGENTS.md. Without it, the block is only returned.
            dry_run: Report what would change, and change nothing.

        Raises:
            InvalidInputError: There is no project, or the file's marks are damaged.
        """
        from user_memory.core.paths import expanded
        from user_memory.recall.sharing import share

        return share(self.engine, self.scope, None if file is None else expanded(file), dry_run)

    def export_pieces(self, format: str = "json") -> Iterator[str]:
        """Do as `export`, piece by piece, for a history that is too large to hold in memory."""
        from user_memory.export import export

        return export(self.engine, self.scope, format)

    def merge(self, path: PathLike, *, dry_run: bool = False) -> reports.MergeReport:
        """Take in what another copy of the store, a folder or one of its files, has of this user.

        The later edit wins and the other goes to the archive. One `undo` takes the merge back,
        except that what the other copy had erased stays erased.

        Raises:
            TransferError: The other copy is missing, damaged or in another mode.
        """
        from user_memory.sync.merging import merge

        return merge(self.engine, self.scope, path, dry_run)

    def repair(
        self, *, merge_copies: bool = True, progress: Progress | None = None
    ) -> reports.RepairReport:
        """Mend damaged files and build the indexes, in every scope.

        Args:
            merge_copies: Also merge and remove the conflict copies that a sync tool has left.
            progress: Is called with the done and the total while vectors are made.
        """
        from user_memory.sync.repair import repair

        return repair(self.engine, merge_copies, progress)


def _as_list(ids: Ids) -> list[str]:
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [str(ids)]
