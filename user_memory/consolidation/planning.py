"""Working out what consolidation would change, from a ledger as it was read, with no lock."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from user_memory.consolidation import Claim, Decision
from user_memory.core.errors import ProviderError
from user_memory.core.ledger import Ledger, refusal_labels
from user_memory.core.records import EXPERIENCE, KEPT_FOR, Memory, Progress
from user_memory.core.scope import Scope, plain_key, present_names
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.modes import AdvancedCards, Cards, Mode, fields_as_text

if TYPE_CHECKING:
    from user_memory.language.words import Floats

# A key of a card's metadata. It marks a card that holds a user's sentence under a made-up key, and
# that is therefore compared by its text, like a note.
VERBATIM = "verbatim"
# Memories that differ in one of these keys of their metadata are never compared with each other.
_SEPARATING_KEYS = ("speaker", "entity", "application_id", "agent_id", EXPERIENCE, KEPT_FOR)


class Method(NamedTuple):
    """All that the decisions depend on, besides the memories."""

    reader: str | None
    resolve_conflicts: bool = True
    first_tag_wins: bool = False


@dataclass
class Plan:
    """What to change. Only the part that no other writer has touched since `seen` is applied.

    Attributes:
        decisions: The merges and supersessions, in order, and then the pairs to review.
        candidates: Every plausible pair that is left, the likeliest first, for a chat model.
        complete: False if it left some memories out, or had to do without the reader.
        verdicts: A chat model's answer and reason, by the id of the pair.
    """

    seen: Ledger
    decisions: list[Decision]
    method: Method
    candidates: list[Decision]
    scope: Scope
    complete: bool
    verdicts: dict[str, tuple[bool, str]] = field(default_factory=dict)


def make_plan(
    engine: Engine,
    ledger: Ledger,
    method: Method,
    scope: Scope,
    *,
    only: Collection[str] | None = None,
    for_provider: bool = False,
    progress: Progress | None = None,
) -> Plan:
    """Decide about the memories of the ledger that the scope sees.

    Args:
        only: Ids of memories. If given, only pairs that include one of them are looked at.
        for_provider: Also list as candidates the close pairs that the reader could not read.
        progress: Counts the bytes of a model's download, if there is one, and then the new notes.
    """
    from user_memory.consolidation.deciding import decide, unread_pairs
    from user_memory.consolidation.scores import ScoreCache

    scores = ScoreCache(
        engine.store.cache(engine.user_id),
        _cache_name(method.reader),
        partial(engine.services.reader, progress),
    )
    embed = partial(_vectors, engine, progress)
    outcome = decide(
        _claims(engine.mode, ledger, scope),
        scores,
        embed,
        resolve_conflicts=method.resolve_conflicts,
        first_tag_wins=method.first_tag_wins,
        only=only,
        progress=progress,
    )
    candidates = outcome.candidates
    if for_provider and method.resolve_conflicts:
        candidates = candidates + unread_pairs(outcome, scores, embed)
    lacked_reader = bool(method.reader) and scores.lacked_reader
    complete = only is None and not scope and not lacked_reader
    return Plan(ledger, outcome.decisions, method, candidates, scope, complete)


def has_unknown_order(ledger: Ledger, older_id: str, newer_id: str) -> bool:
    """Tell whether the newer memory is an undated import, and the older is not from its file."""
    older, newer = (_undated_import(ledger.memories[each]) for each in (older_id, newer_id))
    return newer not in (None, older)


def _undated_import(memory: Memory) -> str | None:
    """Return the time of the import that brought the memory without a date, if it is unchanged."""
    mark = memory.metadata.get("undated") if memory.version == 1 else None
    return str(mark) if mark else None


def as_claim(mode: Mode, memory: Memory) -> Claim:
    """Return as much of a memory as consolidation needs to know."""
    owners = [f"{key}={memory.metadata[key]}" for key in _SEPARATING_KEYS if key in memory.metadata]
    if memory.project or memory.agent:
        owners.append(repr((memory.project, memory.agent)))
    text, fields = mode.text(memory), None
    if mode.layout == Cards.layout:
        fields = {"value": memory.content}
    elif mode.layout == AdvancedCards.layout:
        no_facts = (*AdvancedCards.DEFAULT_FIELDS, "date_created")
        fields = {name: value for name, value in memory.content.items() if name not in no_facts}
        text = fields_as_text(fields)
        owners += str(memory.content.get("person") or "user").casefold().split()
    is_verbatim = VERBATIM in memory.metadata
    return Claim(
        memory.id,
        text,
        instant(memory.said),
        memory.tags,
        key=() if is_verbatim else plain_key(memory),
        fields=None if is_verbatim else fields,
        scope=" ".join(owners),
        temporary=memory.expires_at is not None,
        # Learning's confidence is about being worth keeping, not about being true.
        confidence=None if memory.learned_by else memory.confidence,
        undated=_undated_import(memory),
    )


def _claims(mode: Mode, ledger: Ledger, scope: Scope) -> list[Claim]:
    refusals, moment = refusal_labels(ledger), time.time()
    present, claims = present_names(), []
    for memory in ledger.memories.values():
        if scope.sees(memory) and not (memory.expired(moment) or memory.profile_field):
            # A repository that was renamed or moved has memories under several names.
            project = present.get(memory.project or "")
            renamed = replace(memory, project=project, key=plain_key(memory)) if project else memory
            claim = as_claim(mode, renamed)
            labels = refusals.get(memory.id)
            claims.append(replace(claim, apart=frozenset(labels)) if labels else claim)
    return claims


def _cache_name(reader: str | None) -> str | None:
    """Return the name under which this reader's scores are cached."""
    from user_memory.models.reader import reader_name

    try:
        return reader_name(reader) if reader else None
    except ProviderError:
        return None  # Opening the reader fails in the same way, and says why.


def _vectors(engine: Engine, progress: Progress | None, texts: list[str]) -> "Floats | None":
    """Embed the texts on this machine, or return None if the search model is missing for now."""
    from user_memory.consolidation.scores import word_vectors

    embedder = engine.services.embedder
    if embedder and not embedder.ready(progress):
        return None
    vectors = engine.vector_search.embed(texts)
    return word_vectors(texts) if vectors is None else vectors
