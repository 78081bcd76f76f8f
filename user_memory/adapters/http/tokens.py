"""The server's token, which reaches every user, and the tokens that reach one user.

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
    """Return the file that holds the server's token when MEMORY_SERVER_TOKEN is not set."""
    return user_config_file().with_name("server-token")


def own_server_token() -> str:
    """Return the token in the config folder, after making one if there is none."""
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
    """Issues, checks and revokes the tokens of a store's users."""

    def __init__(self, client: MemoryClient) -> None:
        self._keeper = client.user(TOKEN_KEEPER)

    def issue(self, user_id: str) -> tuple[str, str]:
        """Return a new token and its id. Only the id is stored."""
        name = base64.urlsafe_b64encode(checked_user_id(user_id).encode()).decode().rstrip("=")
        token = f"{_PREFIX}.{name}.{secrets.token_urlsafe(32)}"
        self._keeper.set_state(token_prefix(user_id) + _token_id(token), True)
        return token, _token_id(token)

    def owner(self, token: str) -> str | None:
        """Return the user whom the token reaches, or None if it is not valid."""
        try:
            _, name, _ = token.split(".")
            user_id = base64.urlsafe_b64decode(f"{name}==").decode()
        except ValueError:
            return None
        return user_id if self._keeper.get_state(token_prefix(user_id) + _token_id(token)) else None

    def issued(self, user_id: str) -> dict[str, SavedState]:
        """Return the records of a user's valid tokens, by their ids."""
        held = self._keeper.list_state(prefix=token_prefix(user_id))
        return {state.name.partition("/")[2]: state for state in held}

    def revoke(self, user_id: str, token_or_id: str | None = None) -> list[str]:
        """Revoke one token of the user or, if none is named, all of them. Return their ids."""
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


class LocalSignIn:
    """The sign-in of `ui`: one token, which ends with the process, and codes that are worth it.

    An address can be seen in the browser's history, in a terminal's log and in the list of
    processes. So it holds only a code, which the page exchanges for the token, and only once.
    """

    def __init__(self, user_id: str) -> None:
        self._user_id, self.token = user_id, secrets.token_urlsafe(32)
        self._code_ids: set[str] = set()

    def new_code(self) -> str:
        """Return a code that signs in one browser."""
        code = secrets.token_urlsafe(16)
        self._code_ids.add(_token_id(code))
        return code

    def redeem(self, code: str) -> bool:
        """Use up a code, and tell whether it was valid."""
        is_valid = _token_id(code) in self._code_ids
        self._code_ids.discard(_token_id(code))
        return is_valid

    def owner(self, token: str) -> str | None:
        """Return the user whom the token reaches, or None if it is not valid."""
        return self._user_id if _token_id(token) == _token_id(self.token) else None
