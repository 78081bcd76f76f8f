"""The commands that run the HTTP server and its page, and that manage its tokens."""

import logging
import re
import threading
from typing import Annotated

import typer

from user_memory.adapters.http.tokens import (
    LocalSignIn,
    UserTokens,
    own_server_token,
    server_token_file,
)
from user_memory.asynchronous import AsyncMemoryClient
from user_memory.cli.invocation import Invocation
from user_memory.cli.output import counted
from user_memory.core.errors import ConfigError
from user_memory.core.settings import Settings

Port = Annotated[int, typer.Option("--port", min=0, max=65535, help="0 is any free port.")]
OpenBrowser = Annotated[bool, typer.Option("--open/--no-open", help="Open the page in a browser.")]

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\s]+")

logger = logging.getLogger(__name__)


def _open_client(run: Invocation) -> AsyncMemoryClient:
    settings = run.settings.replace(memory_mode=run.mode) if run.mode else run.settings
    client = AsyncMemoryClient(run.store, settings=settings.replace(memory_user=run.user))
    # A store that cannot be reached or a wrong schema is to fail now, not at the first request.
    run.store.users()
    _ = client.sync.services.profile_schema
    return client


def _allowed_origins(settings: Settings) -> list[str]:
    given = (settings.memory_allowed_origins or "").replace(",", " ").split()
    origins = [origin.lower().removesuffix("/") for origin in given]
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise ConfigError(
                f"MEMORY_ALLOWED_ORIGINS has {origin!r}. Write each as https://app.example.com."
            )
    return origins


def serve_command(
    run: Invocation,
    host: Annotated[str, typer.Option("--host", help="The address to listen on.")] = _LOOPBACK[0],
    port: Port = 8765,
    learn: Annotated[
        bool, typer.Option("--learn/--no-learn", help="Learn from messages in the background.")
    ] = True,
) -> None:
    """Serve every user's memory over HTTP, with MCP and the page. Each request needs a token.

    Example: user-memory serve --port 8765
    """
    from user_memory.adapters.http.app import build_app, listen, serve
    from user_memory.adapters.http.guard import Access

    model = run.choose_model(None, None)
    client = _open_client(run)
    access = Access(
        owner_of=UserTokens(client.sync).owner,
        server_token=run.settings.memory_server_token or own_server_token(),
        origins=_allowed_origins(run.settings),
    )
    app, listener = build_app(client, access, learns=learn), listen(host, port)

    if host not in _LOOPBACK:
        logger.warning("Tokens and memories travel unencrypted. Put a TLS proxy in front.")
    if model:
        run.out.notice(f"Sending conversations to {model}.")
    run.name_services(searches=True, history=True)
    if not run.settings.memory_server_token:
        run.out.notice(f"The token that reaches every user is in {server_token_file()}.")
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    line = f"Serving {run.store.location} at {url}"
    serve(app, listener, lambda: run.out.report({"url": url}, line))


def ui_command(run: Invocation, port: Port = 0, open_browser: OpenBrowser = True) -> None:
    """See and correct what is remembered, on a page in your browser.

    Example: user-memory ui
    """
    run.name_services(searches=True, history=True)
    show_page(run, _open_client(run), port, open_browser)


def show_page(run: Invocation, client: AsyncMemoryClient, port: int, open_browser: bool) -> None:
    """Serve the page for the client's default user on loopback, until the command is stopped."""
    import webbrowser

    from user_memory.adapters.http.app import build_app, listen, serve
    from user_memory.adapters.http.guard import Access

    sign_in = LocalSignIn(client.settings.memory_user)
    app = build_app(client, Access(sign_in.owner, sign_in=sign_in), learns=False)
    listener = listen(_LOOPBACK[0], port)

    def new_link() -> str:
        return f"http://{_LOOPBACK[0]}:{listener.getsockname()[1]}/#code={sign_in.new_code()}"

    def announce() -> None:
        link = new_link()
        run.out.report({"url": link}, f"Your memory is at {link}")
        run.out.notice("The link signs in one browser. Press Ctrl+C to stop.")
        if open_browser:  # With some browsers, `open` does not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[new_link()], daemon=True).start()

    serve(app, listener, announce)


def token_command(
    run: Invocation,
    listed: Annotated[bool, typer.Option("--list", help="List the tokens' ids.")] = False,
    revoke: Annotated[
        str | None, typer.Option("--revoke", metavar="TOKEN|ID", help="Revoke this token.")
    ] = None,
    revoke_all: Annotated[bool, typer.Option("--revoke-all", help="Revoke every token.")] = False,
) -> None:
    """Print a new token that reaches one user alone, or revoke theirs.

    Example: user-memory token --user alice
    """
    tokens = UserTokens(run.client)
    if revoke is not None or revoke_all:
        user = (tokens.owner(revoke) if revoke else None) or run.user
        ids = tokens.revoke(user, revoke)
        run.out.report({"user_id": user, "revoked": ids}, f"Revoked {counted(len(ids), 'token')}.")
    elif listed:
        rows = [{"id": i, "created_at": s.created_at} for i, s in tokens.issued(run.user).items()]
        run.out.table(rows, ("Id", "Made"), (list(row.values()) for row in rows))
    else:
        token, token_id = tokens.issue(run.user)
        if run.out.as_json:
            run.out.json({"user_id": run.user, "id": token_id, "token": token})
        else:
            print(token)
