"""Listing a user's projects, and finding one by the last part of its name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Memory, Message
from user_memory.core.scope import Scope
from user_memory.engine import Engine

_RECENT_MESSAGES = 100


def count_memories(engine: Engine, scope: Scope) -> dict[str, int]:
    """Return each project that has a memory or a message, with its number of current memories."""
    ledger, messages = engine.read(), engine.store.messages(engine.user_id)
    records: Iterable[Memory | Message] = chain(ledger.all_versions(), messages)
    names = {record.project for record in records if record.project and scope.sees(record)}
    counts = Counter(m.project for m in ledger.memories.values() if scope.sees(m))
    return {name: counts[name] for name in sorted(names)}


def look_up(engine: Engine, name: str, *, quickly: bool = False) -> tuple[str | None, bool]:
    """Return the project that has this name or ends in it, or None, and whether there are any.

    With `quickly`, the whole history is not read just to look for a second project that ends so.

    Raises:
        InvalidInputError: Several projects end in the name.
    """
    known: set[str] = set()
    matches: list[str] = []
    for is_costly, names in _names_cheapest_first(engine):
        if quickly and is_costly and matches:
            break
        known.update(filter(None, names))
        if name in known:
            return name, True
        matches = sorted(each for each in known if name.casefold() in _short_names(each))
    if len(matches) > 1:
        raise InvalidInputError(
            f"{name!r} may mean {len(matches)} projects: {', '.join(matches[:5])}. "
            "Give more of the name."
        )
    return (matches[0] if matches else None), bool(known)


def _names_cheapest_first(engine: Engine) -> Iterator[tuple[bool, Iterable[str | None]]]:
    """Yield groups of project names, each with whether it takes reading the whole history."""
    store, user = engine.store, engine.user_id
    ledger = store.read(user)
    yield False, (version.project for version in (ledger.all_versions() if ledger else ()))
    recent = store.messages(user, max(store.last_seq(user) - _RECENT_MESSAGES, 0))
    yield False, (message.project for message in recent)
    yield False, (state.project for state in store.states(user))
    yield True, (message.project for message in store.messages(user))


def _short_names(project: str) -> set[str]:
    """Return the ways to name a project: "acme/billing" and "billing" for "host/acme/billing"."""
    parts = project.casefold().split("/")
    endings = {"/".join(parts[start:]) for start in range(len(parts))}
    # A repository without a remote is named by its folder and six digits of a hash.
    return endings | {re.sub(r"-[0-9a-f]{6}$", "", parts[-1])}
