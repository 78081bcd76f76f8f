"""Adding, changing, finding and listing one user's memories.

A function that changes several memories does so in one step for `undo`, and changes none of them if
one is refused. A `scope` limits a call to what that project or agent can see.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal, Unpack

from user_memory.core.edit import Edit
from user_memory.core.errors import InvalidInputError
from user_memory.core.filters import Filters
from user_memory.core.ledger import Ledger, doubtful_updates, replacements_first
from user_memory.core.limits import checked_tags, match_id, unknown_id
from user_memory.core.periods import chain_ends, lineage, listed_archive
from user_memory.core.records import Ending, Json, Memory, Progress
from user_memory.core.scope import Scope, plain_key, with_scoped_key
from user_memory.core.text import folded
from user_memory.core.times import instant, now
from user_memory.engine import Engine
from user_memory.modes import Details
from user_memory.results import StoredMemory

Tags = str | Iterable[str] | None

_MOST_CANDIDATES = 5  # memories that a new one may outdate
_LEAST_CANDIDATE_SCORE = 0.15
_QUERY_CHARS = 1_000


# Reading


def current(ledger: Ledger, scope: Scope, memory_id: str) -> Memory | None:
    """Return the current memory with that whole id, if the scope sees it."""
    for spelling in _spellings(scope, memory_id):
        memory = ledger.memories.get(spelling)
        if memory and scope.sees(memory):
            return memory
    return None


def _spellings(scope: Scope, memory_id: str) -> tuple[str, str]:
    """A card's plain key means the scope's own card, if the scope has one under that key."""
    return f"{memory_id}{scope.mark()}", str(memory_id)


def _all_current(ledger: Ledger, scope: Scope, ids: Iterable[str]) -> list[Memory]:
    """Return each of the memories once, or raise `NotFoundError` for the first that is missing."""
    found = {}
    for memory_id in ids:
        memory = current(ledger, scope, memory_id)
        if memory is None:
            raise unknown_id(memory_id)
        found[memory.id] = memory
    return list(found.values())


def hidden_ids(ledger: Ledger, scope: Scope) -> set[str]:
    """Return the ids of the memories that the scope does not see.

    A memory that was moved takes its past along, so only its latest version counts.
    """
    if not scope:
        return set()
    latest = {entry.memory.id: entry.memory for entry in ledger.archive} | ledger.memories
    # A card that is moved gets a new id, which the archive names as the old one's successor.
    renamings = [entry for entry in ledger.archive if entry.ending is Ending.UPDATED]
    new_ids = chain_ends(renamings, ledger.memories)
    return {
        memory_id
        for memory_id, memory in latest.items()
        if not scope.sees(latest.get(new_ids.get(memory_id, memory_id), memory))
    }


def _seen_ids(ledger: Ledger, scope: Scope) -> set[str]:
    hidden = hidden_ids(ledger, scope)
    ids = {memory.id for memory in ledger.all_versions()} - hidden
    ids.update(entry.archive_id for entry in ledger.archive if entry.memory.id not in hidden)
    return ids | {record.id for record in ledger.unreadable}


def _spelling_in(ids: set[str], scope: Scope, given: str) -> str | None:
    return next((spelling for spelling in _spellings(scope, given) if spelling in ids), None)


def seen_id(ledger: Ledger, scope: Scope, given: str) -> str | None:
    """Return the stored id of a memory or an archived version that the scope sees, or None."""
    return _spelling_in(_seen_ids(ledger, scope), scope, given)


def completed_id(ledger: Ledger, scope: Scope, start: str) -> str | None:
    """Return the id that starts so: of a current memory if there is one, else of an archived one.

    A whole id is never taken for the start of another. Several matches raise `NotFoundError`.
    """
    seen = _seen_ids(ledger, scope)
    whole = _spelling_in(seen, scope, start)
    return whole or match_id(start, seen & ledger.memories.keys()) or match_id(start, seen)


def select(ledger: Ledger, filters: Filters) -> list[Memory]:
    """Return the memories that pass, oldest first. Expired ones stay until they are archived."""
    passing = filter(filters.test(), filters.candidates(ledger))
    return sorted(passing, key=lambda memory: instant(memory.said))


def find(
    engine: Engine,
    ledger: Ledger,
    query: str,
    filters: Filters,
    limit: int | None = None,
    threshold: float | None = None,
    progress: Progress | None = None,
) -> list[tuple[Memory, float]]:
    """Return the memories that answer the query, best first, each with a score from 0 to 1."""
    ranked = engine.finder.rank(query, ledger, filters, threshold, progress, limit)
    if filters.as_of is None and ledger.reviews:
        ranked = replacements_first(ranked, doubtful_updates(ledger))
    return ranked[:limit]


def as_results(engine: Engine, ledger: Ledger, memories: Iterable[Memory]) -> list[StoredMemory]:
    """Return the records as the client hands them out, marking those that may be outdated."""
    newer_ids = {older: newer.id for older, newer in doubtful_updates(ledger).items()}
    mode = engine.mode
    return [mode.as_result(memory, newer_ids.get(memory.id)) for memory in memories]


# Changing


def add(
    engine: Engine,
    scope: Scope,
    contents: Iterable[Any],
    session: str | None = None,
    tags: Tags = None,
    **details: Unpack[Details],
) -> list[Memory]:
    """Store a memory for each content, which is in the form that the mode's `shape` takes."""
    tags = checked_tags(tags or ())
    drafts = [
        scope.place(engine.mode.draft(content, session, tags, current=None, **details))
        for content in contents
    ]
    if not drafts:
        raise InvalidInputError("The input is empty. Give at least one memory.")
    return store(engine, drafts)


def store(engine: Engine, drafts: Iterable[Memory]) -> list[Memory]:
    """Store records that the mode has drafted. One with an id in use becomes its next version."""
    with engine.edit("add", "added") as edit:
        return [edit.add(draft) for draft in drafts]


def revise(
    engine: Engine,
    scope: Scope,
    ids: Sequence[str],
    next_version: Callable[[Memory], Memory],
    action: Literal["update", "move"] = "update",
    dry_run: bool = False,
) -> list[Memory]:
    """Replace each memory with what `next_version` makes of it, and archive the old version."""
    # The ids are checked before the transaction too, which would create a store that is missing.
    ledger, reason = engine.read(), f"{action}d"
    changes_nothing = not _all_current(ledger, scope, ids) or dry_run
    rehearsal = nullcontext(Edit.rehearsal(ledger)) if changes_nothing else None
    with rehearsal or engine.edit(action, reason) as edit:
        revised = []
        for memory in _all_current(edit.ledger, scope, ids):
            revised.append(next_version(memory))
            edit.revise(memory, revised[-1], reason=reason)
    return revised


def moved(memory: Memory, project: str | None, agent: str | None) -> Memory:
    """Return the memory in another scope. A card gets that scope's mark on its key."""
    if memory.profile_field and (project or agent):
        raise InvalidInputError(
            f"{memory.id} is a field of the profile, which holds everywhere. Leave it out."
        )
    key = plain_key(memory)
    in_scope = replace(memory, id=".".join(key) or memory.id, key=key, project=project, agent=agent)
    return with_scoped_key(in_scope)


def delete(
    engine: Engine, scope: Scope, ids: Sequence[str], reason: str = "deleted", dry_run: bool = False
) -> list[StoredMemory]:
    """Move the memories to the archive, and return them."""
    ledger = engine.read()
    going = _all_current(ledger, scope, ids)
    if going and not dry_run:
        with engine.edit("delete", reason) as edit:
            for memory in _all_current(edit.ledger, scope, ids):
                edit.retire(memory.id, Ending.DELETED, reason)
    return [engine.mode.as_result(memory) for memory in going]


def restore(engine: Engine, scope: Scope, ids: Sequence[str]) -> list[Memory]:
    """Bring back retired memories by their ids, or earlier versions by their archive ids."""
    ledger = engine.read()
    seen = _seen_ids(ledger, scope)
    stored_ids: dict[str, None] = {}
    for given in ids:
        stored_id = _spelling_in(seen, scope, given)
        if stored_id is None:
            raise unknown_id(given, "archived memory")
        stored_ids[stored_id] = None
    if not stored_ids:
        return []
    with engine.edit("restore", "restored") as edit:
        return [_restore_one(edit, stored_id) for stored_id in stored_ids]


def _restore_one(edit: Edit, stored_id: str) -> Memory:
    if stored_id in edit.ledger.memories:
        raise InvalidInputError(
            f"{stored_id} is current. For an earlier version, give its archive id, which the list "
            "of its versions shows."
        )
    for entry in reversed(listed_archive(edit.ledger)):
        if stored_id in (entry.memory.id, entry.archive_id):
            held = edit.ledger.memories.get(entry.memory.id)
            restored = edit.restore(entry, sorted(lineage(edit.ledger, entry.memory.id)))
            if held:  # The earlier text comes back, but a memory that was moved since stays so.
                edit.revise(restored, moved(restored, held.project, held.agent))
            return edit.ledger.memories[restored.id]
    raise unknown_id(stored_id, "archived memory")


# Adding for an agent


def remember(engine: Engine, scope: Scope, draft: Memory, replaces: Iterable[str]) -> Json:
    """Store a fact for an agent unless it is there already, and retire what it `replaces`.

    An agent judges better than we do what a new fact ends. So the answer is the memory with
    `already_stored`, `replaced`, and the similar memories that it `may_outdate`.
    """
    ledger = engine.read()
    ended = _all_current(ledger, scope, replaces)
    for memory in ended:
        if (scope.project and not memory.project) or (scope.agent and not memory.agent):
            raise InvalidInputError(
                f"{memory.id} holds outside this project or agent too. To end it everywhere, give "
                "neither; for an exception here, leave out `replaces`."
            )
    # The search comes before the write, so that its failure leaves nothing stored.
    similar = _similar(engine, ledger, scope, draft)
    with engine.edit("add", "added") as edit:
        double = _double_of(engine, edit.ledger, scope, draft)
        stored_id = (double or edit.add(draft)).id
        if double and draft.expires_at and scope.is_home_of(double):
            edit.revise(double, replace(double, expires_at=draft.expires_at))
        replaced = [memory.id for memory in ended if memory.id != stored_id]
        for older in _all_current(edit.ledger, scope, replaced):
            edit.supersede(older.id, stored_id, "replaced by a model", now())
        (stored,) = as_results(engine, edit.ledger, [edit.ledger.memories[stored_id]])
    others = [memory for memory in similar if memory.id not in (stored_id, *replaced)]
    may_outdate = [
        {"id": memory.id, "content": engine.mode.titled_text(memory), "said_at": memory.said}
        for memory in others[:_MOST_CANDIDATES]
    ]
    news = {"already_stored": double is not None, "replaced": replaced, "may_outdate": may_outdate}
    return stored.to_dict() | news


def _similar(engine: Engine, ledger: Ledger, scope: Scope, draft: Memory) -> list[Memory]:
    """Return the latest memories of this scope with the draft's first tag, then the closest."""
    filters = Filters(scope=scope, where=scope.is_home_of)
    query = engine.mode.titled_text(draft)[:_QUERY_CHARS]
    hits = find(engine, ledger, query, filters, _MOST_CANDIDATES + 1, _LEAST_CANDIDATE_SCORE)
    same_tag = [
        memory
        for memory in ledger.memories.values()
        if draft.tags and memory.tags[:1] == draft.tags[:1] and scope.is_home_of(memory)
    ]
    similar = [*same_tag[-2:], *(memory for memory, _ in hits)]
    return list({memory.id: memory for memory in similar}.values())


def _double_of(engine: Engine, ledger: Ledger, scope: Scope, draft: Memory) -> Memory | None:
    """Return a memory that holds here and says the same, but for case, spacing or a full stop."""

    def wording(memory: Memory) -> str:
        return folded(engine.mode.text(memory)).rstrip(".。")

    text, moment = wording(draft), time.time()
    for memory in ledger.memories.values():
        holds_here = scope.applies(memory) and not memory.expired(moment)
        has_same_key = memory.id == draft.id or not draft.has_chosen_key
        if holds_here and has_same_key and wording(memory) == text:
            return memory
    return None
