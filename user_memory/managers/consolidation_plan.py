"""From a snapshot of a ledger to consolidation's decisions, outside any lock."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from user_memory.consolidation import Claim, Decision
from user_memory.core.errors import ProviderError
from user_memory.core.ledger import Ledger
from user_memory.core.progress import Progress
from user_memory.core.records import Memory
from user_memory.core.reviews import refusal_labels
from user_memory.core.scope import Scope

if TYPE_CHECKING:
    from user_memory.language.words import Floats
    from user_memory.managers.base import BaseMemoryManager


class Method(NamedTuple):
    """All that decisions depend on, besides the memories."""

    reader: str | None
    resolve_conflicts: bool = True
    first_tag_wins: bool = False


@dataclass
class Plan:
    """Made from `seen`. Only what is still as it was seen is then applied."""

    seen: Ledger
    decisions: list[Decision]
    """The merges and supersessions, in order, and then the pairs to review."""
    method: Method
    candidates: list[Decision] = field(default_factory=list)
    """Every plausible pair of survivors that is not refused, the reviews too; likeliest first."""
    scope: Scope = field(default_factory=Scope)
    complete: bool = True
    """False if it left some memories out, or had to do without a reader that is set."""
    verdicts: dict[str, tuple[bool, str]] = field(default_factory=dict)
    """A provider's, by review id."""


def plan(
    manager: "BaseMemoryManager",
    ledger: Ledger,
    *,
    as_claim: Callable[[Memory], Claim] | None = None,
    resolve_conflicts: bool = True,
    first_tag_wins: bool = False,
    only: Collection[str] | None = None,
    scope: Scope | None = None,
    for_provider: bool = False,
    progress: Progress | None = None,
) -> Plan:
    """Decide about the memories in `ledger`, or those that `scope` sees.

    With `only`, each pair has a memory with one of those ids. `for_provider` adds to the candidates
    the close pairs that no reader could read. `progress` counts the bytes of a model's download, if
    there is one, and then the new notes.
    """
    from user_memory.consolidation.deciding import decide, unread_pairs
    from user_memory.consolidation.scores import ScoreCache

    services, scope = manager.services, scope or Scope()
    scores = ScoreCache(
        manager.store.cache(manager.user_id),
        _name_of_verdicts(services.reader_name),
        partial(services.reader, progress),
    )
    embed = partial(_vectors, manager, progress)
    outcome = decide(
        _claims(ledger, as_claim or manager.as_claim, scope),
        scores,
        embed,
        resolve_conflicts=resolve_conflicts,
        first_tag_wins=first_tag_wins,
        only=only,
        progress=progress,
    )
    candidates = outcome.candidates
    if for_provider and resolve_conflicts:
        candidates = candidates + unread_pairs(outcome, scores, embed)
    lacked_reader = bool(services.reader_name) and scores.lacked_reader
    complete = only is None and not scope and not lacked_reader
    method = Method(services.reader_name, resolve_conflicts, first_tag_wins)
    return Plan(ledger, outcome.decisions, method, candidates, scope, complete)


def _claims(ledger: Ledger, as_claim: Callable[[Memory], Claim], scope: Scope) -> list[Claim]:
    refusals = refusal_labels(ledger)
    moment = time.time()
    claims = [
        as_claim(memory)
        for memory in ledger.memories.values()
        if not memory.expired(moment) and scope.sees(memory)
    ]
    return [
        replace(claim, apart=frozenset(refusals[claim.id])) if claim.id in refusals else claim
        for claim in claims
    ]


def _name_of_verdicts(reader: str | None) -> str | None:
    from user_memory.models.reader import reader_name

    try:
        return reader_name(reader) if reader else None
    except ProviderError:
        return None  # opening the reader fails in the same way, and says why


def _vectors(
    manager: "BaseMemoryManager", progress: Progress | None, texts: list[str]
) -> "Floats | None":
    """None if the search model is missing for now. No text goes to an endpoint."""
    from user_memory.consolidation.scores import word_vectors

    embedder = manager.services.embedder
    if embedder and not embedder.ready(progress):
        return None
    vectors = manager.vector_search.embed(texts)
    return word_vectors(texts) if vectors is None else vectors
