"""The checks that come before any route: on the connection, the site, the token and the size."""

import asyncio
import ipaddress
import re
import secrets
import sys
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from user_memory.adapters.http.tokens import LocalSignIn
from user_memory.core.errors import UserMemoryError
from user_memory.storage.state import TOKEN_KEEPER

USERS = "/v1/users/"
MAX_BODY_BYTES = 16 * 2**20
MAX_JSON_VALUES = 200_000
PATIENCE_SECONDS = 10
_MOST_CONNECTIONS = 4096

_PROBES = ("/health", "/ready")
_PAGE = re.compile(r"/|/page/[^/]+")
_FOR_ANY_TOKEN = (["mcp"], ["openapi.json"], ["v1", "me"])
_STRING_OR_SEPARATOR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([,\[{])', re.DOTALL)
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """Who may use a server.

    Attributes:
        owner_of: Returns the one user whom a token reaches, or None if the token is not valid.
        server_token: The token that reaches every user. The server of `ui` has none.
        origins: The web origins, besides the server's own, whose pages may call it.
        sign_in: What the server of `ui` exchanges the page's codes with.
    """

    owner_of: Callable[[str], str | None]
    server_token: str | None = None
    origins: Collection[str] = ()
    sign_in: LocalSignIn | None = None


class Caller(NamedTuple):
    """Whose memory a request is about, and whether it comes from whoever runs the server."""

    user_id: str
    is_operator: bool


# Routes take the user from here and never from the path, so they get the one that was checked.
caller: ContextVar[Caller] = ContextVar("caller")


def error_response(status: int, cause: str, kind: str) -> JSONResponse:
    """Return a failure in the one shape that all failures have."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    text = cause.encode(errors="replace").decode()
    return JSONResponse({"error": text, "type": kind}, status, headers)


class Guard:
    """ASGI middleware that refuses a request unless its site, its token and its size are right.

    `default_user` is whom the server's token reaches on a path that names no user, such as /mcp.
    """

    def __init__(self, app: ASGIApp, access: Access, default_user: str) -> None:
        self._app, self._access, self._default_user = app, access, default_user
        self._allowed_hosts = {_host_name(each.partition("://")[2]) for each in access.origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        send = _with_response_headers(send)
        # The raw path is split first, since a name may hold an escaped slash.
        segments = [unquote(part) for part in scope["raw_path"].decode("latin-1").split("/")]
        path = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in segments)
        scope["path"] = path  # The router must see the very segments that are checked here.
        headers, is_page, body = Headers(scope=scope), bool(_PAGE.fullmatch(path)), b""
        try:
            self._check_site(headers, is_page)
            if not (is_page or path in _PROBES):
                caller.set(await self._identify(headers.get("authorization", ""), segments))
                body = await _read_body(Request(scope, receive))
                # A file and a saved state have larger limits of their own.
                if segments[4:5] not in (["import"], ["state"]):
                    _check_number_of_values(body)
        except HTTPException as refusal:
            response = error_response(refusal.status_code, refusal.detail, "Refused")
            return await response(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self._app(scope, _replaying(body, receive), send)

    def _check_site(self, headers: Headers, is_page: bool) -> None:
        """Refuse another site's page, also if that site has pointed its name at this machine."""
        origin, host = headers.get("origin"), headers.get("host", "")
        if origin in self._access.origins:
            return
        advice = "To allow it, give `serve` its origin in MEMORY_ALLOWED_ORIGINS."
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, f"A page of another site may not call this server. {advice}")
        # Programs reach `serve` under any name, as through a proxy, and are known by their token.
        is_program = self._access.server_token is not None and origin is None and not is_page
        name = _host_name(host)
        if not (is_program or name in self._allowed_hosts or _cannot_be_redirected(name)):
            raise HTTPException(403, f"The server does not go by this host name. {advice}")

    async def _identify(self, authorization: str, segments: list[str]) -> Caller:
        scheme, _, token = authorization.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        named = segments[3] if segments[1:3] == ["v1", "users"] and len(segments) > 3 else None
        if named == TOKEN_KEEPER:
            raise HTTPException(403, "That user id is the server's own. Choose another.")
        server_token = self._access.server_token
        if server_token and secrets.compare_digest(token.encode(), server_token.encode()):
            return Caller(self._default_user if named is None else named, is_operator=True)
        try:
            owner = await asyncio.to_thread(self._access.owner_of, token)
        except UserMemoryError as error:
            raise HTTPException(503, str(error)) from None
        if owner is None:
            raise HTTPException(401, "Send a valid token as `Authorization: Bearer TOKEN`.")
        if named != owner and segments[1:] not in _FOR_ANY_TOKEN:
            raise HTTPException(403, "This token reaches one user alone. Use that user's path.")
        return Caller(owner, is_operator=server_token is None)


def _host_name(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]").lower()


def _cannot_be_redirected(name: str) -> bool:
    """Tell whether a host is an address or `localhost`, which no other site's DNS controls."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(
        413, f"The body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB. Split it."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _check_number_of_values(body: bytes) -> None:
    """Refuse JSON of very many small values, which takes far more memory once it is parsed."""
    # A value is at most three matches: its separator, its name and its text.
    matches = islice(_STRING_OR_SEPARATOR.finditer(body), 3 * MAX_JSON_VALUES + 3)
    if sum(match.lastindex is not None for match in matches) > MAX_JSON_VALUES:
        raise HTTPException(413, f"The body has more than {MAX_JSON_VALUES:,} values. Split it.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _with_response_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
        await send(message)

    return send_with_headers


def most_connections() -> int:
    """Return how many connections may be open, leaving half of the process's files to the store."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    is_unlimited = files == resource.RLIM_INFINITY
    return _MOST_CONNECTIONS if is_unlimited else min(files // 2, _MOST_CONNECTIONS)


class ImpatientConnection(H11Protocol):
    """A connection that is closed when its client keeps the server waiting.

    Uvicorn itself waits for ever for a request's head and body, so that idle clients could use up
    the process's files. When there are too many connections, the longest idle one makes room.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._note_progress()
        self._timer = self.loop.call_later(PATIENCE_SECONDS, self._close_if_stalled)
        if len(self.connections) > most_connections():
            ours = (each for each in self.connections if isinstance(each, ImpatientConnection))
            idle = (each for each in ours if each._waits_for_client())
            min(idle, key=lambda each: each._last_progress)._close_now()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Only the body of an accepted request counts, or a byte now and then would hold us.
        if self.cycle and not self.cycle.response_started:
            self._note_progress()

    def on_response_complete(self) -> None:
        self._note_progress()
        super().on_response_complete()

    def _note_progress(self) -> None:
        self._last_progress = self.loop.time()
        self._unsent_bytes = self.transport.get_write_buffer_size()

    def _waits_for_client(self) -> bool:
        request = self.cycle
        return (
            not request or request.response_complete or request.more_body or self.flow.write_paused
        )

    def _close_if_stalled(self) -> None:
        is_downloading = self.transport.get_write_buffer_size() != self._unsent_bytes
        if is_downloading or not self._waits_for_client():
            self._note_progress()
        deadline = self._last_progress + PATIENCE_SECONDS
        if deadline <= self.loop.time():
            self._close_now()
        else:
            self._timer = self.loop.call_at(deadline, self._close_if_stalled)

    def _close_now(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
