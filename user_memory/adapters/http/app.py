"""The application: routes, MCP and errors behind the guard, and the server that runs it."""

import logging
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from user_memory import __version__
from user_memory.asynchronous import AsyncMemoryClient
from user_memory.core import errors
from user_memory.core.errors import VersionConflictError
from user_memory.core.records import Json

try:
    import uvicorn
    from fastapi import Depends, FastAPI, Path, Query, Request, Response
    from fastapi.exceptions import RequestValidationError
    from fastapi.security import HTTPBearer
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.exceptions import HTTPException
    from starlette.types import Receive, Scope, Send
except ImportError:
    raise errors.MissingExtraError("server") from None

from user_memory.adapters.http import routes
from user_memory.adapters.http.guard import MAX_BODY_BYTES, USERS, Guard, error_response
from user_memory.adapters.http.schemas import Failure, Scoped
from user_memory.adapters.http.tokens import UserTokens
from user_memory.adapters.mcp_server import build_server

# The first that fits. What is left is the caller's mistake.
_STATUSES = (
    (VersionConflictError, 409),
    (errors.NotFoundError, 404),
    (errors.LimitError, 413),
    (errors.StorageError, 503),
    (errors.ProviderError, 502),
)
_SHUTDOWN_SECONDS = 20

logger = logging.getLogger(__name__)


async def _common(
    request: Request,
    user: Annotated[str, Path(description="Any text; escape a slash as %2F.")],
    project: Annotated[str | None, Query()] = None,
    agent: Annotated[str | None, Query()] = None,
) -> None:
    """What every route takes. An ignored `dry_run` or a misspelt scope could destroy data."""
    fields = request.scope["route"].dependant.query_params
    if any(isinstance(field.field_info.annotation, type(Scoped)) for field in fields):
        return  # such a model refuses unknown names itself
    known = {"project", "agent", *(field.alias for field in fields)}
    for name in request.query_params.keys() - known:
        advice = f"Use {', '.join(sorted(known))}, and put a verb's other arguments in the body"
        raise RequestValidationError([{"loc": ("query", name), "msg": f"Unknown. {advice}."}])


async def _failure(_request: Request, error: Exception) -> Response:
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
    """Sessionless, so that any server can answer any request, and each is checked by the guard."""

    def __init__(self, client: AsyncMemoryClient) -> None:
        self.server = build_server(
            lambda project, agent: routes.user_memory(client, project, agent).sync
        )
        self._app = self.server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            max_request_body_size=MAX_BODY_BYTES,
            # A page that rebinds a name to this address has no token.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app({**scope, "path": "/mcp"}, receive, send)


def build_app(client: AsyncMemoryClient, server_token: str, *, learns: bool = True) -> FastAPI:
    """The ASGI application. With `learns`, it learns from each message in the background."""
    mcp = _MCP(client)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with mcp.server.session_manager.run():
            yield
        with suppress(errors.UserMemoryError):  # it was logged, and the messages stay pending
            await client.close()

    app = FastAPI(
        title="user-memory",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.client, app.state.learns = client, learns
    for kind in (HTTPException, RequestValidationError, errors.UserMemoryError, Exception):
        app.add_exception_handler(kind, _failure)

    @app.get("/health")
    async def health() -> Json:
        """The one route that needs no token."""
        return {"status": "ok", "version": __version__}

    failures: dict[int | str, Json] = {status: {"model": Failure} for status in ("4XX", "5XX")}
    bearer = Depends(HTTPBearer(auto_error=False))

    @app.get("/v1/users", dependencies=[bearer], responses=failures)
    async def users() -> list[str]:
        """Everyone who has something stored. It needs the server's token."""
        return await client.users()

    app.include_router(routes.router, dependencies=[bearer, Depends(_common)], responses=failures)
    for path in ("/mcp", USERS + "{user}/mcp"):
        app.router.add_route(path, mcp, include_in_schema=False)  # type: ignore[arg-type]
    app.add_middleware(
        Guard,
        server_token=server_token,
        tokens=UserTokens(client.sync),
        default_user=client.settings.memory_user,
    )
    return app


def listen(host: str, port: int) -> socket.socket:
    """A socket that takes connections from now on. Port 0 is any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise errors.UserMemoryError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another `host=` or `port=`."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. Requests under way and queued learning are then finished."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    # Uvicorn passes a signal on once it has stopped, which would turn a clean end into a kill.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    server.run([listener])
