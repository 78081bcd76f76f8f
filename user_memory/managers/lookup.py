"""Finding a thing by its id, or by an unambiguous start of it."""

from collections.abc import Collection

from user_memory.errors import NotFoundError


def match_id(given: str, ids: Collection[str]) -> str | None:
    given = str(given)
    if given in ids:
        return given
    matches = sorted({each for each in ids if given.strip() and each.startswith(given)})
    if len(matches) > 1:
        raise NotFoundError(
            f"{given!r} starts {len(matches)} ids ({', '.join(matches[:3])}). Give more of it."
        )
    return matches[0] if matches else None


def require_id(given: str, ids: Collection[str], what: str, listing: str) -> str:
    if (found := match_id(given, ids)) is None:
        raise unknown_id(given, what, listing)
    return found


def unknown_id(given: str, what: str = "current memory", listing: str = "list") -> NotFoundError:
    return NotFoundError(f"No {what} has the id {given[:80]!r}. See `user-memory {listing}`.")
