"""The application, with its routes, MCP, the page and its errors, and the server that runs it."""

import asyncio
import logging
import signal
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path as FilePath
from typing import Annotated

from user_memory import __version__
from user_memory.asynchronous import AsyncMemoryClient
from user_memory.core import errors
from user_memory.core.filters import last
from user_memory.core.records import Json
from user_memory.results import Result

try:
    import prometheus_client as prometheus
    import uvicorn
    from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
    from fastapi.exceptions import RequestValidationError
    from fastapi.security import HTTPBearer
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.exceptions import HTTPException
    from starlette.middleware.cors import CORSMiddleware
    from starlette.types import ASGIApp, Message, Receive, Scope, Send
except ImportError:
    raise errors.MissingExtraError("server") from None

from user_memory.adapters.http import routes
from user_memory.adapters.http.guard import (
    MAX_BODY_BYTES,
    USERS,
    Access,
    Guard,
    ImpatientConnection,
    caller,
    error_response,
    most_connections,
)
from user_memory.adapters.http.learner import Learner
from user_memory.adapters.mcp_server import build_server

# The first kind that fits gives the status. Any other error of ours is the caller's mistake: 400.
_STATUSES = (
    (errors.VersionConflictError, 409),
    (errors.NotFoundError, 404),
    (errors.LimitError, 413),
    (errors.StorageError, 503),
    (errors.ProviderError, 502),
)
_SHUTDOWN_SECONDS = 20
_WAITING_CONNECTIONS = 1024
_PAGE_FOLDER = FilePath(__file__).with_name("page")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class Failure(Result):
    """A failure. `error` gives its cause and the next step, and `type` names its kind."""

    error: str
    type: str


class Identity(Result):
    """Whom a token reaches, how their memories are laid out, and whether it may switch capture."""

    user_id: str
    layout: str
    is_operator: bool


_FAILURES: dict[int | str, Json] = {status: {"model": Failure} for status in ("4XX", "5XX")}
_BEARER = Depends(HTTPBearer(auto_error=False))  # This only describes what the guard checks.
_open_routes = APIRouter(responses=_FAILURES)
_server_routes = APIRouter(dependencies=[_BEARER], responses=_FAILURES)


@_open_routes.get("/health")
async def health() -> Json:
    """Tell that the process is running. This needs no token."""
    return {"status": "ok", "version": __version__}


@_open_routes.get("/ready")
async def ready(request: Request) -> Json:
    """Tell whether the store answers, and how learning is doing. This needs no token."""
    try:
        await asyncio.to_thread(request.app.state.client.store.last_seq, "ready")
    except errors.UserMemoryError:
        # The cause names the store's address, which is not for a caller without a token.
        raise HTTPException(503, "The store cannot be reached. Run `user-memory doctor`.") from None
    return {"status": "ready", "learning": request.app.state.learner.status}


@_open_routes.get("/", include_in_schema=False)
@_open_routes.get("/page/{name}", include_in_schema=False)
async def page_file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in _PAGE_FOLDER.glob("*"):
        if file.name == name and file.suffix in _MEDIA_TYPES:
            return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])
    raise HTTPException(404)


@_open_routes.post("/page/sign-in", include_in_schema=False)
async def sign_in(request: Request) -> Json:
    local = request.app.state.access.sign_in
    if not (local and local.redeem(request.headers.get("sign-in-code", ""))):
        raise HTTPException(401, "This link has been used. Run `user-memory ui` again.")
    return {"token": local.token}


@_server_routes.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Give the server's figures for Prometheus. This needs the server's token."""
    text = prometheus.generate_latest(request.app.state.registry)
    return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


@_server_routes.get("/v1/me")
def me(request: Request) -> Identity:
    """Tell whom the token reaches. For the server's token, that is the default user."""
    user_id, is_operator = caller.get()
    layout = request.app.state.client.sync.user(user_id).engine.read().layout
    return Identity(user_id=user_id, layout=layout, is_operator=is_operator)


@_server_routes.get("/v1/users")
async def users(
    request: Request, limit: routes.Count | None = None, offset: routes.Count = 0
) -> list[str]:
    """List everyone who has something stored. This needs the server's token."""
    return last(await request.app.state.client.users(), limit, offset)


async def _check_query_names(
    request: Request,
    user: Annotated[str, Path(description="Any text; escape a slash as %2F.")],
    project: Annotated[str | None, Query()] = None,
    agent: Annotated[str | None, Query()] = None,
) -> None:
    """Refuse an unknown name in the query string: an ignored `dry_run` could destroy data.

    The unused arguments put the parameters that all routes share into /openapi.json.
    """
    fields = request.scope["route"].dependant.query_params
    if any(isinstance(field.field_info.annotation, type(routes.Arguments)) for field in fields):
        return  # Such a model refuses unknown names itself.
    known = {"project", "agent", *(field.alias for field in fields)}
    for name in request.query_params.keys() - known:
        advice = f"Use {', '.join(sorted(known))}, and put a verb's other arguments in the body"
        raise RequestValidationError([{"loc": ("query", name), "msg": f"Unknown. {advice}."}])


async def _answer_failure(_request: Request, error: Exception) -> Response:
    kind = type(error).__name__
    if isinstance(error, HTTPException):
        response = error_response(error.status_code, error.detail, "Refused")
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, e['loc']))[:80]}: {e['msg']}" for e in error.errors()[:5])
        return error_response(422, "; ".join(faults), "InvalidInputError")
    if isinstance(error, errors.UserMemoryError):
        status = next((status for base, status in _STATUSES if isinstance(error, base)), 400)
        return error_response(status, errors.in_terms_of_door(str(error), "`{}`".format), kind)
    return error_response(500, "The server failed. Its log has the cause.", kind)


class _MCP:
    """MCP without sessions, so that any server can answer a request and the guard sees each one."""

    def __init__(self, client: AsyncMemoryClient) -> None:
        root = logging.getLogger()
        handlers, level = list(root.handlers), root.level
        self.server = build_server(
            lambda project, agent: routes.callers_memory(client, project, agent).sync
        )
        # The MCP library sets up logging for the whole process, which would print each line twice.
        root.handlers = handlers
        root.setLevel(level)
        self._app = self.server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=MAX_BODY_BYTES,
            # The guard checks the host and the origin.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app({**scope, "path": "/mcp"}, receive, send)


class _Timing:
    """ASGI middleware that counts and times requests by the name of their route and their status.

    A path would not do as a label, since it holds a user's id.
    """

    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self._app = app
        self._seconds = prometheus.Histogram(
            "user_memory_request_seconds",
            "How long requests took.",
            ("route", "status"),
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        def observe(status: int) -> None:
            route = getattr(scope.get("route"), "name", "other")
            self._seconds.labels(route, status).observe(time.perf_counter() - started)

        async def send_and_observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                observe(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, send_and_observe)
        except Exception:
            observe(500)
            raise


def build_app(client: AsyncMemoryClient, access: Access, *, learns: bool = True) -> FastAPI:
    """Return the ASGI application. With `learns`, it learns from messages in the background."""
    mcp, registry = _MCP(client), prometheus.CollectorRegistry()
    learner = Learner(client, registry, enabled=learns)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with mcp.server.session_manager.run(), learner.running():
            yield
        with suppress(errors.UserMemoryError):  # It was logged, and the messages stay pending.
            await client.close()

    app = FastAPI(
        title="user-memory",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.client, app.state.access = client, access
    app.state.learner, app.state.registry = learner, registry
    for kind in (HTTPException, RequestValidationError, errors.UserMemoryError, Exception):
        app.add_exception_handler(kind, _answer_failure)

    app.include_router(_open_routes)
    app.include_router(_server_routes)
    app.include_router(
        routes.router, dependencies=[_BEARER, Depends(_check_query_names)], responses=_FAILURES
    )
    for path in ("/mcp", USERS + "{user}/mcp"):
        app.router.add_route(path, mcp, name="mcp", include_in_schema=False)  # type: ignore[arg-type]

    # The middleware that is added last sees a request first.
    app.add_middleware(Guard, access=access, default_user=client.settings.memory_user)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=[*access.origins], allow_methods="*", allow_headers="*"
        )
    app.add_middleware(_Timing, registry=registry)
    return app


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that takes connections from now on. Port 0 is any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_WAITING_CONNECTIONS)
    except OSError as error:
        raise errors.UserMemoryError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another `host=` or `port=`."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: FastAPI, listener: socket.socket, when_ready: Callable[[], None]) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests under way and the queued learning."""

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            listener.listen(_WAITING_CONNECTIONS)  # `backlog` below has shortened this queue too.
            when_ready()

    config = uvicorn.Config(
        app,
        http=ImpatientConnection,
        # So many are accepted at a time, before any idle connection can be closed to make room.
        backlog=max(most_connections() // 16, 1),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    # Uvicorn passes a signal on once it has stopped, which would turn a clean end into a kill.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    server.run([listener])
