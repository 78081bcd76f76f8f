"""The server's token, which reaches every user, and the tokens that reach one.

A user's token is kept in the store, as a digest, so that it can be revoked for all servers at once.
"""

import base64
import hashlib
import secrets
from pathlib import Path

from user_memory.client import MemoryClient
from user_memory.config import user_config_file
from user_memory.core.errors import NotFoundError
from user_memory.core.limits import checked_user_id
from user_memory.reports import SavedState
from user_memory.storage import files
from user_memory.storage.state import TOKEN_KEEPER, token_prefix

_PREFIX = "um"


def server_token_file() -> Path:
    """Where the token is kept when MEMORY_SERVER_TOKEN is not set."""
    return user_config_file().with_name("server-token")


def own_server_token() -> str:
    """The token in the config folder, made now if there is none."""
    path = server_token_file()
    with files.locked(path.parent, path.name):
        token = (files.read_file(path) or b"").decode(errors="replace").strip()
        if not token:
            token = secrets.token_urlsafe(32)
            files.replace_file(path, [f"{token}\n".encode()])
    return token


def _token_id(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()[:32]


class UserTokens:
    """The tokens of a store's users."""

    def __init__(self, client: MemoryClient) -> None:
        self._keeper = client.user(TOKEN_KEEPER)

    def issue(self, user_id: str) -> tuple[str, str]:
        """A new token and its id. The token itself is not kept."""
        name = base64.urlsafe_b64encode(checked_user_id(user_id).encode()).decode().rstrip("=")
        token = f"{_PREFIX}.{name}.{secrets.token_urlsafe(32)}"
        self._keeper.set_state(token_prefix(user_id) + _token_id(token), True)
        return token, _token_id(token)

    def owner(self, token: str) -> str | None:
        """The user whom the token reaches, if it is valid."""
        try:
            _, name, _ = token.split(".")
            user_id = base64.urlsafe_b64decode(f"{name}==").decode()
        except ValueError:
            return None
        return user_id if self._keeper.get_state(token_prefix(user_id) + _token_id(token)) else None

    def issued(self, user_id: str) -> dict[str, SavedState]:
        """A user's valid tokens, by their ids."""
        held = self._keeper.list_state(prefix=token_prefix(user_id))
        return {state.name.partition("/")[2]: state for state in held}

    def revoke(self, user_id: str, token_or_id: str | None = None) -> list[str]:
        """End one token of the user or, with none named, all. Gives their ids."""
        held = self.issued(user_id)
        if token_or_id is not None:
            held = {
                i: state for i, state in held.items() if i in (token_or_id, _token_id(token_or_id))
            }
            if not held:
                raise NotFoundError(f"{user_id} has no such token. List theirs to see the ids.")
        for state in held.values():
            self._keeper.delete_state(state.name)
        return list(held)
