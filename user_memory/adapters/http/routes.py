"""A route for each verb of `UserMemory`, below the request bodies that the routes take.

The guard has already checked the token and named the user. The schemas of the answers are made
from the result classes, and a route's docstring is its description in /openapi.json.
"""

import io
import json
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.encoders import jsonable_encoder
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from starlette.concurrency import run_in_threadpool

from user_memory import reports
from user_memory.adapters.http.guard import USERS, caller
from user_memory.asynchronous import AsyncMemoryClient, AsyncUserMemory
from user_memory.capture.transcripts import set_capture
from user_memory.client import Order, Within
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.core.filters import last
from user_memory.core.limits import unknown_id
from user_memory.core.records import Json, Provenance
from user_memory.core.scope import Scope, is_written_as_folder
from user_memory.imports.withholding import projects_off
from user_memory.results import (
    ContextReport,
    Hit,
    MemoryVersion,
    Recap,
    Result,
    StoredMemory,
    StoredMessage,
    as_json,
)
from user_memory.storage.codec import dumps

Handler = TypeVar("Handler", bound=Callable[..., Any])
Name = Annotated[str, AfterValidator(unquote)]  # a segment of the path, which the guard has escaped
Time = Annotated[str | None, Field(description="ISO 8601, or words such as `last month`.")]
Count = Annotated[int, Field(ge=0, le=10**9)]
Share = Annotated[float, Field(ge=0, le=1)]
# Without `fail_fast`, each wrong item of a long list would cost an error of its own.
Texts = Annotated[list[str], Field(fail_fast=True)]


class Arguments(BaseModel):
    """The arguments of a verb. A name that it does not take is refused."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _stop_at_first_unknown_name(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"{name[:80]!r} is unknown. Use {', '.join(cls.model_fields)}.")
        return given

    def given(self) -> Json:
        """Return what the caller gave, but for the scope, as the verb's keyword arguments."""
        return {name: getattr(self, name) for name in self.model_fields_set - {"project", "agent"}}


class Scoped(Arguments):
    """The project and the agent of a call. They may be given in the query string too."""

    project: str | None = None
    agent: str | None = None


class DryRun(Scoped):
    dry_run: bool = False


class Paging(Scoped):
    limit: Count | None = Field(None, description="Give only so many from the end of the list.")
    offset: Count = Field(0, description="First leave off so many from the end.")


class StateListing(Paging):
    prefix: str = ""


class RecapListing(Scoped):
    query: str | None = None
    branch: str | None = None
    limit: Count = 5
    offset: Count = Field(0, description="First leave off so many from the start.")


class Selection(Scoped):
    tags: Texts | None = None
    session: str | None = None
    since: Time = None
    until: Time = None
    as_of: Time = None
    origin: Provenance | None = None


class Listing(Selection, Paging):
    where: str | None = Field(None, description="A filter, as JSON.")


class MemoryListing(Listing):
    order: Order = "date"


class Details(Scoped):
    tags: Texts | str | None = None
    session: str | None = None
    at: Time = None
    expires: Time = None
    confidence: Share | None = None
    pinned: bool | None = None
    metadata: Json | None = None


class NewMemory(Details):
    content: str | Json = Field(description="A text or, in a card mode, a card.")
    key: str | None = None


class MemoryChange(Details):
    content: str | Json | None = None
    key: str | None = None
    if_version: int | None = Field(None, description="Any other `version` is a 409.")
    if_updated_at: str | None = Field(None, description="Any other `updated_at` is a 409.")


class Ids(Scoped):
    ids: Texts


class ChangeOfMany(Ids, Details):
    pass


class Choice(Selection, DryRun):
    """Memories that are named either by their ids or by a selection."""

    ids: Texts | None = None
    where: Json | None = None


class Move(Choice):
    to_project: str | None = Field(None, description="`none` takes them out of their project.")
    to_agent: str | None = Field(None, description="`none` takes them from their agent.")


class Search(Selection):
    query: str
    limit: Count | None = 10
    threshold: Share | None = None
    within: Within = "memories"
    where: Json | None = Field(None, description="A filter on fields and metadata.")


class ContextOptions(Arguments):
    query: str | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=10**9)
    within: Within = "memories"
    as_of: Time = None
    tags: Texts | None = None


class FilteredContext(ContextOptions):
    where: Json | None = None


class ContextBody(FilteredContext, Scoped):
    pass


class ContextQuery(ContextOptions, Scoped):
    where: str | None = Field(None, description="A filter, as JSON.")


class Message(Arguments):
    content: str
    role: str = "user"
    session: str | None = None
    id: str | None = Field(None, description="The same id again stores nothing.")
    name: str | None = None
    at: Time = None
    metadata: Json | None = None


class NewMessage(Message, Scoped):
    pass


class Turn(Scoped):
    messages: list[Message] = Field(fail_fast=True)
    context: FilteredContext = Field(default_factory=FilteredContext)


class Learning(DryRun):
    again: bool = False
    set_aside: bool = False
    retry_set_aside: bool = False


class Extraction(DryRun):
    conversation: str | Annotated[list[Json], Field(fail_fast=True)]


class Consolidation(DryRun):
    resolve_conflicts: bool = True
    first_tag_wins: bool = False
    ask_model: bool = False


class Verdict(Scoped):
    accept: bool


class Verdicts(Scoped):
    verdicts: dict[str, bool | str] = Field(
        max_length=10_000, description="By id. A text accepts a suggestion in those words."
    )


class Undoing(DryRun):
    reopen: bool = Field(False, description="Let what this separates be paired again.")


class Erasure(DryRun):
    id: str | Texts | None = None
    session: str | None = None
    containing: str | None = None
    inside_words: bool = False
    archived: bool = False
    everything: bool = False


class NewState(Scoped):
    value: Any
    version: Count | None = Field(None, description="Save only over this one; 0 for none.")
    session: str | None = None


class CaptureSwitch(Arguments):
    project: str
    capture: bool


class Hits(Result):
    """A query and what it found, best first."""

    query: str
    results: list[Hit]


class TurnReport(ContextReport):
    """The context for a turn, and its messages as they were stored."""

    messages: list[StoredMessage]


class UndoReport(Result):
    """The change that was taken back, or null if there was none."""

    undone: reports.LogEntry | None
    dry_run: bool


Page = Annotated[Paging, Query()]
Decided = list[reports.ReviewPair | reports.Suggestion]

router = APIRouter(prefix=USERS + "{user}")


def _route(method: str, path: str, gives: Any, status: int = 200) -> Callable[[Handler], Handler]:
    answers: dict[int | str, Json] = {status: {"model": gives}}
    route: Callable[[Handler], Handler] = router.api_route(
        path, methods=[method], status_code=status, responses=answers, response_model=None
    )
    return route


def _project_name(project: str | None) -> str | None:
    """Refuse a project that is written as a folder: the server cannot see the caller's folders."""
    if project and is_written_as_folder(project):
        raise InvalidInputError(
            "Over HTTP a project is a name, not a folder. For a repository, give the address of "
            "its remote, such as example.com/acme/web."
        )
    return project


def callers_memory(
    client: AsyncMemoryClient, project: str | None, agent: str | None
) -> AsyncUserMemory:
    """Return the memory of the user whom the present request is about."""
    return client.user(caller.get().user_id, project=_project_name(project), agent=agent)


def _memory(request: Request, body: Scoped | None = None) -> AsyncUserMemory:
    scope = {name: request.query_params.get(name) for name in ("project", "agent")}
    scope |= body.model_dump(include={*scope}, exclude_none=True) if body else {}
    return callers_memory(request.app.state.client, scope["project"], scope["agent"])


def _json(value: Any, status: int = 200) -> Response:
    return Response(dumps(as_json(value)), status, media_type="application/json")


def _page(items: Iterable[Any], paging: Paging) -> Response:
    return _json(last(items, paging.limit, paging.offset))


def _with_parsed_filter(options: Listing | ContextQuery) -> Json:
    try:
        return options.given() | {"where": json.loads(options.where or "null")}
    except (ValueError, RecursionError):
        raise InvalidInputError("`where` is not valid JSON. Fix it.") from None


# Memories


@_route("POST", "/memories", StoredMemory, 201)
async def add(request: Request, body: NewMemory) -> Response:
    """Store a memory."""
    return _json(await _memory(request, body).add(**body.given()), 201)


@_route("GET", "/memories", list[StoredMemory])
async def list_memories(request: Request, listing: Annotated[MemoryListing, Query()]) -> Response:
    """List the current memories, oldest first or surest first."""
    return _json(await _memory(request).list(**_with_parsed_filter(listing)))


@_route("POST", "/memories/update", list[StoredMemory])
async def update_many(request: Request, body: ChangeOfMany) -> Response:
    """Give several memories the same tags or details, as one step."""
    return _json(await _memory(request, body).update_many(**body.given()))


@_route("POST", "/memories/delete", list[StoredMemory])
async def delete_many(request: Request, body: Choice) -> Response:
    """Move several memories to the archive, as one step."""
    return _json(await _memory(request, body).delete_many(**body.given()))


@_route("POST", "/memories/restore", list[StoredMemory])
async def restore_many(request: Request, body: Ids) -> Response:
    """Bring back several memories or versions, as one step."""
    return _json(await _memory(request, body).restore_many(body.ids))


@_route("POST", "/memories/move", list[StoredMemory])
async def move(request: Request, body: Move) -> Response:
    """Put memories into another project or give them to another agent, as one step."""
    _project_name(body.to_project)
    return _json(await _memory(request, body).move(**body.given()))


@_route("GET", "/memories/{id}", StoredMemory)
async def get(request: Request, id: Name) -> Response:
    """Get one current memory."""
    found = await _memory(request).get(id)
    if found is None:
        raise unknown_id(id)
    return _json(found)


@_route("PATCH", "/memories/{id}", StoredMemory)
async def update(request: Request, id: Name, body: MemoryChange) -> Response:
    """Change a memory. What is left out stays, and the old version goes to the archive."""
    return _json(await _memory(request, body).update(id, **body.given()))


@_route("DELETE", "/memories/{id}", StoredMemory)
async def delete(request: Request, id: Name) -> Response:
    """Move a memory to the archive."""
    return _json(await _memory(request).delete(id))


@_route("POST", "/memories/{id}/restore", StoredMemory)
async def restore(request: Request, id: Name) -> Response:
    """Bring back a memory, or one version by its archive id."""
    return _json(await _memory(request).restore(id))


@_route("GET", "/memories/{id}/versions", list[MemoryVersion])
async def versions(request: Request, id: Name, paging: Page) -> Response:
    """List a memory's versions, oldest first."""
    return _page(await _memory(request).versions(id), paging)


@_route("GET", "/memories/{id}/why", reports.Explanation)
async def why(request: Request, id: Name) -> Response:
    """Tell how a memory or a suggestion came to be."""
    return _json(await _memory(request).why(id))


@_route("GET", "/archive", list[MemoryVersion])
async def archived(request: Request, listing: Annotated[Listing, Query()]) -> Response:
    """List what was deleted, replaced or merged, or has expired."""
    return _json(await _memory(request).archived(**_with_parsed_filter(listing)))


@_route("GET", "/tags", dict[str, int])
async def tags(request: Request) -> Response:
    """Count the current memories of each tag."""
    return _json(await _memory(request).tags())


@_route("GET", "/projects", dict[str, int])
async def projects(request: Request) -> Response:
    """Count the current memories of each project."""
    return _json(await _memory(request).projects())


# The profile


@_route("GET", "/profile", Json)
async def profile(request: Request) -> Response:
    """Get the user's profile, whose fields the server's PROFILE_SCHEMA defines."""
    return _json(jsonable_encoder(await _memory(request).profile(), by_alias=False))


@_route("PATCH", "/profile", Json)
async def set_profile(request: Request, fields: Json) -> Response:
    """Set the given fields, also read-only ones, and get the whole profile. null unsets a field."""
    return _json(jsonable_encoder(await _memory(request).set_profile(fields), by_alias=False))


# Finding


@_route("POST", "/search", Hits)
async def search(request: Request, body: Search) -> Response:
    """Search the memories, the messages or both."""
    hits = await _memory(request, body).search(**body.given())
    return _json(Hits(query=body.query, results=hits))


@_route("POST", "/context", ContextReport)
async def context(request: Request, body: ContextBody | None = None) -> Response:
    """Build the block of text for a prompt."""
    return _json(await _memory(request, body).context_report(**(body.given() if body else {})))


@_route("GET", "/context", ContextReport)
async def get_context(request: Request, options: Annotated[ContextQuery, Query()]) -> Response:
    """Build the block of text for a prompt."""
    return _json(await _memory(request).context_report(**_with_parsed_filter(options)))


@_route("GET", "/about/{name}", reports.About)
async def about(request: Request, name: Name) -> Response:
    """Get all that is known of a person or thing, by name or by role."""
    return _json(await _memory(request).about(name))


@_route("GET", "/people", list[reports.Person])
async def people(request: Request, paging: Page) -> Response:
    """List the people and things that the memories name."""
    return _page(await _memory(request).people(), paging)


# Messages and learning


@_route("POST", "/messages", StoredMessage, 201)
async def record(request: Request, body: NewMessage) -> Response:
    """Append a message to the history. The server learns from it in the background."""
    memory = _memory(request, body)
    message = await memory.record(**body.given())
    request.app.state.learner.notice_messages(memory.user_id)
    return _json(message, 201)


@_route("POST", "/turn", TurnReport)
async def turn(request: Request, body: Turn) -> Response:
    """Build a context, and then append messages to the history. A failure stores nothing."""
    memory = _memory(request, body)
    report = await memory.context_report(**body.context.given())
    stored = await memory.record_many([message.given() for message in body.messages])
    request.app.state.learner.notice_messages(memory.user_id)
    return _json(TurnReport(**vars(report), messages=stored))


@_route("GET", "/messages", list[StoredMessage])
async def messages(request: Request, listing: Annotated[Listing, Query()]) -> Response:
    """List the messages of the history, oldest first."""
    return _json(await _memory(request).messages(**_with_parsed_filter(listing)))


@_route("GET", "/sessions", list[reports.SessionInfo])
async def sessions(request: Request, paging: Page) -> Response:
    """List the conversations, earliest first."""
    return _page(await _memory(request).sessions(), paging)


@_route("GET", "/recaps", list[Recap])
async def recaps(request: Request, listing: Annotated[RecapListing, Query()]) -> Response:
    """Tell what was asked, done and left open in the latest conversations, latest first."""
    limit = listing.offset + listing.limit
    found = await _memory(request).recaps(listing.query, limit=limit, branch=listing.branch)
    return _json(found[listing.offset :])


@_route("POST", "/learn", reports.LearnReport)
async def learn(request: Request, body: Learning | None = None) -> Response:
    """Learn from all pending messages, and wait until that is done."""
    report = await _memory(request, body).learn(**(body.given() if body else {}))
    request.app.state.learner.count_tokens(report)
    return _json(report)


@_route("POST", "/extract", reports.LearnReport)
async def extract(request: Request, body: Extraction) -> Response:
    """Learn from one conversation, without adding it to the history."""
    report = await _memory(request, body).extract(**body.given())
    request.app.state.learner.count_tokens(report)
    return _json(report)


@_route("POST", "/consolidate", reports.ConsolidationReport)
async def consolidate(request: Request, body: Consolidation | None = None) -> Response:
    """Merge duplicates and supersede outdated facts."""
    return _json(await _memory(request, body).consolidate(**(body.given() if body else {})))


@_route("GET", "/suggestions", list[reports.Suggestion])
async def suggestions(request: Request, listing: Annotated[Listing, Query()]) -> Response:
    """List the possible facts that learning was not sure of, the most likely first."""
    selection = _with_parsed_filter(listing)
    selection = {name: selection[name] for name in selection.keys() - {"limit", "offset"}}
    return _page(await _memory(request).suggestions(**selection), listing)


@_route("GET", "/reviews", list[reports.ReviewPair])
async def reviews(request: Request, paging: Page) -> Response:
    """List the pairs of memories that consolidation was unsure of."""
    return _page(await _memory(request).reviews(), paging)


@_route("POST", "/reviews", Decided)
async def decide_many(request: Request, body: Verdicts) -> Response:
    """Accept, reword or reject several suggestions and pairs, as one step."""
    return _json(await _memory(request, body).decide(body.verdicts))


@_route("POST", "/reviews/{id}", Decided)
async def decide(request: Request, id: Name, body: Verdict) -> Response:
    """Accept or reject one suggestion or pair."""
    return _json(await _memory(request, body).decide({id: body.accept}))


# Taking back, destroying and moving data


@_route("GET", "/log", list[reports.LogEntry])
async def log(request: Request, paging: Page) -> Response:
    """List the changes, oldest first."""
    return _json(await _memory(request).log(**paging.given()))


@_route("POST", "/undo", UndoReport)
async def undo(request: Request, body: Undoing | None = None) -> Response:
    """Take back the last change that still stands."""
    change = await _memory(request, body).undo(**(body.given() if body else {}))
    return _json(UndoReport(undone=change, dry_run=bool(body and body.dry_run)))


@_route("POST", "/erase", reports.EraseReport)
async def erase(request: Request, body: Erasure) -> Response:
    """Destroy what one selector names. It cannot be undone."""
    return _json(await _memory(request, body).erase(**body.given()))


@_route("POST", "/import", reports.ImportReport)
async def import_file(
    request: Request, format: str | None = None, dry_run: bool = False
) -> Response:
    """Import the file that is the request's body."""
    file = io.BytesIO(await request.body())
    memory = _memory(request)
    return _json(await memory.import_file(file, format=format, dry_run=dry_run, local=False))


@router.get("/export", responses={200: {"content": {"text/plain": {}}}})
async def export(request: Request, format: str = "json") -> Response:
    """Export the user's data. Only `json` holds everything."""
    text = await _memory(request).export(format)
    kind = "application/json" if format == "json" else "text/plain"
    return Response(text.encode(errors="replace"), media_type=kind)


@_route("GET", "/share", reports.ShareReport)
async def share(request: Request) -> Response:
    """Get a project's facts as a block for its AGENTS.md. The server writes no file."""
    return _json(await _memory(request).share())


def _require_operator() -> None:
    if not caller.get().is_operator:
        raise HTTPException(403, "Capture is a setting of the server's machine. Use its token.")


@_route("GET", "/capture", dict[str, bool])
async def capture(request: Request) -> Response:
    """Tell for each project whether the hooks on the server's machine record it."""
    _require_operator()
    known, off = await _memory(request).projects(), await run_in_threadpool(projects_off)
    return _json({name: name not in off for name in sorted({*known, *off})})


@_route("PUT", "/capture", CaptureSwitch)
async def switch_capture(body: CaptureSwitch) -> Response:
    """Turn the recording of a project's conversations on or off, on the server's machine."""
    _require_operator()
    if not body.project.isprintable():
        raise InvalidInputError("The project's name has control characters. Remove them.")
    await run_in_threadpool(set_capture, Scope(_project_name(body.project)), on=body.capture)
    return _json(body.model_dump())


# Saved state


@_route("GET", "/state", list[reports.SavedState])
async def list_state(request: Request, listing: Annotated[StateListing, Query()]) -> Response:
    """List the saved states of this very scope."""
    return _page(await _memory(request).list_state(prefix=listing.prefix), listing)


@_route("PUT", "/state/{name}", reports.SavedState)
async def set_state(request: Request, name: Name, body: NewState) -> Response:
    """Save a JSON value. With `version`, any other version is a 409."""
    return _json(await _memory(request, body).set_state(name, **body.given()))


@_route("GET", "/state/{name}", reports.SavedState)
async def get_state(request: Request, name: Name) -> Response:
    """Get a saved value, with its version."""
    state = await _memory(request).get_state(name)
    if state is None:
        raise NotFoundError(f"No state is saved as {name[:80]!r} in this scope. List them.")
    return _json(state)


@_route("DELETE", "/state/{name}", Json)
async def delete_state(request: Request, name: Name, version: int | None = None) -> Response:
    """Remove a saved value. `deleted` tells whether there was one."""
    deleted = await _memory(request).delete_state(name, version=version)
    return _json({"name": name, "deleted": deleted})
