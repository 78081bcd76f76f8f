"""The HTTP server's commands."""

import logging
from typing import Annotated

import typer

from user_memory.adapters.http.tokens import UserTokens, own_server_token, server_token_file
from user_memory.cli.invocation import Invocation
from user_memory.cli.output import counted

_LOOPBACK = ("127.0.0.1", "::1", "localhost")

logger = logging.getLogger(__name__)


def serve_command(
    run: Invocation,
    host: Annotated[str, typer.Option("--host", help="The address to listen on.")] = _LOOPBACK[0],
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, help="0 is any free one.")
    ] = 8765,
    learn: Annotated[
        bool, typer.Option("--learn/--no-learn", help="Learn from messages in the background.")
    ] = True,
) -> None:
    """Serve every user's memory over HTTP, and MCP at /mcp. Each request needs a token.

    Example: user-memory serve --port 8765
    """
    from user_memory.adapters.http.app import build_app, listen, serve
    from user_memory.asynchronous import AsyncMemoryClient

    model = run.choose_model(None, None)
    settings = run.settings.replace(memory_mode=run.mode) if run.mode else run.settings
    settings = settings.replace(memory_user=run.user)
    client = AsyncMemoryClient(run.store, settings=settings)
    run.store.users()  # a store that cannot be reached fails now
    token = settings.memory_server_token or own_server_token()
    app, listener = build_app(client, token, learns=learn), listen(host, port)

    if host not in _LOOPBACK:
        logger.warning("Tokens and memories travel unencrypted. Put a TLS proxy in front.")
    if model:
        run.out.notice(f"Sending conversations to {model}.")
    run.name_services(searches=True, history=True)
    if not settings.memory_server_token:
        run.out.notice(f"The token that reaches every user is in {server_token_file()}.")
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    run.out.report({"url": url}, f"Serving {run.store.location} at {url}")
    serve(app, listener)


def token_command(
    run: Invocation,
    listed: Annotated[bool, typer.Option("--list", help="List the ids of the user's.")] = False,
    revoke: Annotated[
        str | None, typer.Option("--revoke", metavar="TOKEN|ID", help="End this one.")
    ] = None,
    revoke_all: Annotated[bool, typer.Option("--revoke-all", help="End all the user's.")] = False,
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
