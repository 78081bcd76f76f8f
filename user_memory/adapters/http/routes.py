"""A route for each verb of `UserMemory`. The guard has checked the token and named the user."""

import io
import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, Query, Request, Response
from pydantic import AfterValidator

from user_memory import reports, results
from user_memory.adapters.http import schemas
from user_memory.adapters.http.guard import USERS, request_user
from user_memory.asynchronous import AsyncMemoryClient, AsyncUserMemory
from user_memory.core.errors import InvalidInputError, NotFoundError
from user_memory.core.limits import unknown_id
from user_memory.core.records import Json
from user_memory.core.scope import is_written_as_folder
from user_memory.reports import About, Person, SavedState
from user_memory.storage.codec import dumps

Handler = TypeVar("Handler", bound=Callable[..., Any])
Name = Annotated[str, AfterValidator(unquote)]  # a path's segment, which the guard has escaped
Listing = Annotated[schemas.Listing, Query()]

router = APIRouter(prefix=USERS + "{user}")


class Hits(results.Result):
    """A query and what it found, best first."""

    query: str
    results: list[results.Hit]


def _route(method: str, path: str, gives: Any, status: int = 200) -> Callable[[Handler], Handler]:
    answers: dict[int | str, Json] = {status: {"model": gives}}
    route: Callable[[Handler], Handler] = router.api_route(
        path, methods=[method], status_code=status, responses=answers, response_model=None
    )
    return route


def user_memory(
    client: AsyncMemoryClient, project: str | None, agent: str | None
) -> AsyncUserMemory:
    """The memory of the request's user."""
    if project and is_written_as_folder(project):  # the server cannot see the caller's folders
        raise InvalidInputError(
            "Over HTTP a project is a name, not a folder. For a repository, give the address of "
            "its remote, such as example.com/acme/web."
        )
    return client.user(request_user.get(), project=project, agent=agent)


def _memory(request: Request, body: schemas.Scoped | None = None) -> AsyncUserMemory:
    scope = {name: request.query_params.get(name) for name in ("project", "agent")}
    scope |= body.model_dump(include={*scope}, exclude_none=True) if body else {}
    return user_memory(request.app.state.client, scope["project"], scope["agent"])


def _json(value: Any, status: int = 200) -> Response:
    return Response(dumps(results.as_json(value)), status, media_type="application/json")


def _selection(listing: schemas.Listing) -> Json:
    try:
        return listing.arguments() | {"where": json.loads(listing.where or "null")}
    except (ValueError, RecursionError):
        raise InvalidInputError("`where` is not valid JSON. Fix it.") from None


@_route("POST", "/memories", results.StoredMemory, 201)
async def add(request: Request, body: schemas.NewMemory) -> Response:
    """Store a memory."""
    return _json(await _memory(request, body).add(**body.arguments()), 201)


@_route("GET", "/memories", list[results.StoredMemory])
async def list_memories(request: Request, listing: Listing) -> Response:
    """The current memories, oldest first."""
    return _json(await _memory(request).list(**_selection(listing)))


@_route("GET", "/memories/{id}", results.StoredMemory)
async def get(request: Request, id: Name) -> Response:
    """One current memory."""
    found = await _memory(request).get(id)
    if found is None:
        raise unknown_id(id)
    return _json(found)


@_route("PATCH", "/memories/{id}", results.StoredMemory)
async def update(request: Request, id: Name, body: schemas.MemoryChange) -> Response:
    """Change a memory. Omitted fields stay, and the old version is kept."""
    return _json(await _memory(request, body).update(id, **body.arguments()))


@_route("DELETE", "/memories/{id}", results.StoredMemory)
async def delete(request: Request, id: Name) -> Response:
    """Move a memory to the archive."""
    return _json(await _memory(request).delete(id))


@_route("POST", "/memories/{id}/restore", results.StoredMemory)
async def restore(request: Request, id: Name) -> Response:
    """Bring back a memory, or a version by its archive id."""
    return _json(await _memory(request).restore(id))


@_route("GET", "/memories/{id}/versions", list[results.MemoryVersion])
async def versions(request: Request, id: Name) -> Response:
    """A fact's versions, oldest first."""
    return _json(await _memory(request).versions(id))


@_route("GET", "/archive", list[results.MemoryVersion])
async def archived(request: Request, listing: Listing) -> Response:
    """What was deleted, replaced or merged, or has expired."""
    return _json(await _memory(request).archived(**_selection(listing)))


@_route("POST", "/search", Hits)
async def search(request: Request, body: schemas.Search) -> Response:
    """Search memories, messages or both."""
    hits = await _memory(request, body).search(**body.arguments())
    return _json({"query": body.query, "results": results.as_json(hits)})


@_route("POST", "/context", reports.ContextReport)
async def context(request: Request, body: schemas.Context | None = None) -> Response:
    """The block of text for a prompt."""
    body = body or schemas.Context()
    return _json(await _memory(request, body).context_report(**body.arguments()))


@_route("GET", "/context", reports.ContextReport)
async def get_context(request: Request, options: Annotated[schemas.Context, Query()]) -> Response:
    """The block of text for a prompt."""
    return await context(request, options)


@_route("GET", "/about/{name}", About)
async def about(request: Request, name: Name) -> Response:
    """All that is known of a person or thing, by name or by role."""
    return _json(await _memory(request).about(name))


@_route("GET", "/people", list[Person])
async def people(request: Request) -> Response:
    """The people and things that the memories name."""
    return _json(await _memory(request).people())


@_route("GET", "/tags", dict[str, int])
async def tags(request: Request) -> Response:
    """The tags, each with its number of memories."""
    return _json(await _memory(request).tags())


@_route("POST", "/messages", results.StoredMessage, 201)
async def record(request: Request, body: schemas.NewMessage) -> Response:
    """Append a message. The server learns from it in the background."""
    memory = _memory(request, body)
    message = await memory.record(**body.arguments())
    if request.app.state.learns:
        memory.sync.queue_learning()
    return _json(message, 201)


@_route("GET", "/messages", list[results.StoredMessage])
async def messages(request: Request, listing: Listing) -> Response:
    """The history, in the order in which it was recorded."""
    return _json(await _memory(request).messages(**_selection(listing)))


@_route("GET", "/sessions", list[reports.SessionInfo])
async def sessions(request: Request) -> Response:
    """The sessions, earliest first."""
    return _json(await _memory(request).sessions())


@_route("POST", "/learn", reports.LearnReport)
async def learn(request: Request, body: schemas.Learning | None = None) -> Response:
    """Learn from all that is pending, and wait for it."""
    return _json(await _memory(request, body).learn(**(body.arguments() if body else {})))


@_route("POST", "/extract", reports.LearnReport)
async def extract(request: Request, body: schemas.Extraction) -> Response:
    """Learn from one conversation, without adding it to the history."""
    return _json(await _memory(request, body).extract(**body.arguments()))


@_route("POST", "/consolidate", reports.ConsolidationReport)
async def consolidate(request: Request, body: schemas.Consolidation | None = None) -> Response:
    """Merge duplicates and supersede outdated facts."""
    return _json(await _memory(request, body).consolidate(**(body.arguments() if body else {})))


@_route("GET", "/reviews", list[reports.ReviewPair])
async def reviews(request: Request) -> Response:
    """The pairs that consolidation was unsure of."""
    return _json(await _memory(request).reviews())


@_route("POST", "/reviews/{id}", list[reports.ReviewPair])
async def decide(request: Request, id: Name, body: schemas.Verdict) -> Response:
    """Apply a pair's proposal, or keep both memories for good."""
    return _json(await _memory(request, body).decide({id: body.accept}))


@_route("GET", "/log", list[reports.LogEntry])
async def log(request: Request) -> Response:
    """The changes, oldest first."""
    return _json(await _memory(request).log())


@_route("POST", "/undo", Json)
async def undo(request: Request, body: schemas.DryRun | None = None) -> Response:
    """Take back the last change. `undone` is null if there is none."""
    dry_run = bool(body and body.dry_run)
    change = await _memory(request, body).undo(dry_run=dry_run)
    return _json({"undone": results.as_json(change), "dry_run": dry_run})


@_route("POST", "/erase", reports.EraseReport)
async def erase(request: Request, body: schemas.Erasure) -> Response:
    """Destroy what one selector names. It cannot be undone."""
    return _json(await _memory(request, body).erase(**body.arguments()))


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
    """The user's data. Only `json` holds everything."""
    text = await _memory(request).export(format)
    kind = "application/json" if format == "json" else "text/plain"
    return Response(text.encode(errors="replace"), media_type=kind)


@_route("GET", "/state", list[SavedState])
async def list_state(request: Request, prefix: str = "") -> Response:
    """The saved states of this very scope."""
    return _json(await _memory(request).list_state(prefix=prefix))


@_route("PUT", "/state/{name}", SavedState)
async def set_state(request: Request, name: Name, body: schemas.NewState) -> Response:
    """Save a JSON value. With `version`, another version is a 409."""
    return _json(await _memory(request, body).set_state(name, **body.arguments()))


@_route("GET", "/state/{name}", SavedState)
async def get_state(request: Request, name: Name) -> Response:
    """A saved value, with its version."""
    state = await _memory(request).get_state(name)
    if state is None:
        raise NotFoundError(f"No state is saved as {name[:80]!r} in this scope. List them.")
    return _json(state)


@_route("DELETE", "/state/{name}", Json)
async def delete_state(request: Request, name: Name, version: int | None = None) -> Response:
    """Remove a saved value. `deleted` says whether there was one."""
    return _json(
        {"name": name, "deleted": await _memory(request).delete_state(name, version=version)}
    )
