"""Running a consolidation: applying its plan to the ledger, and settling the pairs under review."""

import time
from collections.abc import Mapping
from dataclasses import replace

from user_memory.consolidation import Decision
from user_memory.consolidation.planning import Method, Plan, has_unknown_order, make_plan
from user_memory.core.edit import JUDGED, Edit
from user_memory.core.errors import ConfigError
from user_memory.core.ledger import Ledger, pending_reviews, review_id
from user_memory.core.limits import MAX_TAGS
from user_memory.core.periods import chain_ends
from user_memory.core.records import Archived, Ending, Memory, Progress, Review, digest
from user_memory.core.scope import Scope
from user_memory.core.times import instant
from user_memory.engine import Engine
from user_memory.modes import Mode
from user_memory.reports import ConsolidationReport, ResolvedConflict, Retirement, ReviewPair

ACCEPTED_IN_REVIEW = "accepted in review"
_SETTLED = "consolidated"  # a key of `Ledger.progress`: a digest of what the last full run saw
# Raise this when new rules or adapters can find more in notes that were already consolidated.
_EDITION = 4
_MOST_CITATIONS = 10


def consolidate(
    engine: Engine,
    scope: Scope,
    method: Method,
    *,
    ask_model: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> ConsolidationReport:
    """Merge duplicates, supersede outdated facts and archive expired ones, as one change."""
    model = engine.services.chat_model() if ask_model else None
    if ask_model and model is None:
        raise ConfigError("There is no model to ask. Set PROVIDER, or give the client a `model=`.")
    seen, mode = engine.read(), engine.mode
    if not model and is_consolidated(seen, method):
        return _report(mode, seen, scope, len(seen.memories), [], {}, [])
    plan = make_plan(engine, seen, method, scope, for_provider=ask_model, progress=progress)
    if model:
        from user_memory.consolidation.provider import ask_about_pairs

        plan.verdicts = ask_about_pairs(model, _plausible_pairs(mode, plan))
    if dry_run or not seen.memories:
        return apply_plan(mode, Edit.rehearsal(seen), plan)
    with engine.edit("consolidate", "consolidated") as edit:
        return apply_plan(mode, edit, plan)


def is_consolidated(ledger: Ledger, method: Method) -> bool:
    """Tell whether nothing has changed or expired since a full run by this method."""
    moment = time.time()
    if any(memory.expired(moment) for memory in ledger.memories.values()):
        return False
    return not ledger.memories or ledger.progress.get(_SETTLED) == _fingerprint(ledger, method)


def _fingerprint(ledger: Ledger, method: Method) -> str:
    memories = sorted(ledger.memories.values(), key=lambda memory: memory.id)
    facts = (
        (m.id, m.content, m.said, m.tags, m.expires_at, m.confidence, m.project, m.agent)
        for m in memories
    )
    return digest(_EDITION, *method, sorted(ledger.kept_apart), *facts)


def _plausible_pairs(mode: Mode, plan: Plan) -> list[ReviewPair]:
    """Return the pairs that would be open once the plan is applied, and that a model can judge."""
    rehearsal = Edit.rehearsal(plan.seen)
    apply_plan(mode, rehearsal, plan)
    proposals = [_as_review(rehearsal.ledger, candidate) for candidate in plan.candidates]
    rehearsal.set_reviews([*proposals, *rehearsal.ledger.reviews])
    return [
        pair
        for pair in waiting_pairs(mode, rehearsal.ledger, plan.scope)
        if not has_unknown_order(rehearsal.ledger, pair.older_id, pair.newer_id)
    ]


def apply_plan(mode: Mode, edit: Edit, plan: Plan) -> ConsolidationReport:
    """Carry out the plan, except where another writer has changed a memory since it was made."""
    ledger, seen = edit.ledger, plan.seen
    initial_count, first_new_entry = len(ledger.memories), len(ledger.archive)
    stale = {each for each, memory in seen.memories.items() if ledger.memories.get(each) != memory}
    for label in ledger.kept_apart.keys() - seen.kept_apart.keys():
        stale.update(ledger.kept_apart[label])
    is_undisturbed = not stale and initial_count == len(seen.memories)

    new_reviews, attributes = [], {}
    for decision in plan.decisions:
        if decision.older in stale or decision.newer in stale:
            stale.update((decision.older, decision.newer))
            continue
        older, newer = ledger.memories[decision.older], ledger.memories[decision.newer]
        if decision.action == "review":
            new_reviews.append(_as_review(ledger, decision))
        elif decision.action == "merge":
            _merge(edit, older, newer, decision.keep, decision.reason)
        else:
            edit.supersede(older.id, newer.id, decision.reason, newer.said)
            attributes[older.id] = decision.attribute

    waiting, judged = [*pending_reviews(ledger), *new_reviews], []
    if plan.verdicts:
        fresh = [each for each in plan.candidates if stale.isdisjoint((each.older, each.newer))]
        edit.set_reviews([*(_as_review(ledger, candidate) for candidate in fresh), *waiting])
        verdicts = {pair: (accept, JUDGED + why) for pair, (accept, why) in plan.verdicts.items()}
        judged = _settle(mode, edit, verdicts)
    edit.set_reviews(waiting)

    moment = time.time()
    for memory in list(ledger.memories.values()):
        if memory.expired(moment) and plan.scope.sees(memory):
            edit.retire(memory.id, Ending.EXPIRED, "it expired", memory.expires_at)
    if is_undisturbed and plan.complete and ledger.memories:
        edit.set_progress({_SETTLED: _fingerprint(ledger, plan.method)})
    retired = [e for e in ledger.archive[first_new_entry:] if e.successor != e.memory.id]
    return _report(mode, ledger, plan.scope, initial_count, retired, attributes, judged)


def _as_review(ledger: Ledger, decision: Decision) -> Review:
    older, newer = ledger.memories[decision.older], ledger.memories[decision.newer]
    pair_id = review_id(older, newer)
    return Review(pair_id, older.id, newer.id, decision.keep, decision.reason, decision.same)


def _merge(edit: Edit, older: Memory, newer: Memory, keep: str, reason: str) -> None:
    """Retire one of two duplicates. The one that stays gets the details of both."""
    kept, other = (older, newer) if keep == older.id else (newer, older)
    expiries = [memory.expires_at for memory in (older, newer) if memory.expires_at]
    confidences = [memory.confidence for memory in (older, newer) if memory.confidence is not None]
    united = replace(
        kept,
        tags=tuple(dict.fromkeys(kept.tags + other.tags))[:MAX_TAGS],
        sources=first_and_latest(older.sources + newer.sources),
        origins=first_and_latest(older.origins + newer.origins),
        created_at=min(older.created_at, newer.created_at, key=instant),
        updated_at=newer.updated_at,
        said_at=newer.said_at,
        held_since=newer.held_since,
        expires_at=max(expiries, key=instant) if len(expiries) == 2 else None,
        confidence=max(confidences, default=None),
        pinned=older.pinned or newer.pinned,
        metadata=other.metadata | kept.metadata,
        extra=other.extra | kept.extra,
    )
    edit.retire(other.id, Ending.MERGED, reason, newer.said, kept.id)
    edit.revise(kept, united, Ending.MERGED, reason)
    edit.pass_on_refusals(other.id, kept.id)


def first_and_latest(citations: tuple[str, ...]) -> tuple[str, ...]:
    """Keep a memory's first citation and its latest few, so that repeats do not grow it."""
    unique = tuple(dict.fromkeys(citations))
    return unique[:1] + unique[1:][1 - _MOST_CITATIONS :]


def _report(
    mode: Mode,
    ledger: Ledger,
    scope: Scope,
    initial_count: int,
    retired: list[Archived],
    attributes: dict[str, str],
    judged: list[ReviewPair],
) -> ConsolidationReport:
    text = mode.titled_text
    versions = {entry.memory.id: entry.memory for entry in retired} | ledger.memories
    changes = [
        Retirement(
            action=entry.ending.value,
            id=entry.memory.id,
            content=text(entry.memory),
            kept_id=entry.successor,
            kept=text(versions[entry.successor]) if entry.successor else None,
            reason=entry.reason,
        )
        for entry in retired
    ]
    merged_into = [str(change.kept) for change in changes if change.action == Ending.MERGED]

    # A chain of facts that superseded each other is one conflict, which its last fact won.
    winners = chain_ends(retired)
    conflicts: dict[str, ResolvedConflict] = {}
    for change in changes:
        if change.action == Ending.SUPERSEDED:
            winner = versions[winners[change.id]]
            attribute = attributes.get(change.id, "")
            conflict = ResolvedConflict(
                attribute=attribute, kept=text(winner), superseded=[], reason=change.reason
            )
            conflicts.setdefault(winner.id, conflict).superseded.append(change.content)
    return ConsolidationReport(
        user_id=ledger.user_id,
        initial_count=initial_count,
        final_count=len(ledger.memories),
        duplicates_removed=len(merged_into),
        merged_notes=merged_into,
        conflicts_resolved=list(conflicts.values()),
        deduped_count=len(merged_into),
        conflict_count=len(conflicts),
        review=waiting_pairs(mode, ledger, scope),
        changes=changes,
        judged=judged,
    )


def waiting_pairs(mode: Mode, ledger: Ledger, scope: Scope) -> list[ReviewPair]:
    """Return the pairs that wait for a decision and that the scope sees."""
    seen = (
        review for review in pending_reviews(ledger) if scope.sees(ledger.memories[review.older])
    )
    return [_as_pair(mode, ledger, review) for review in seen]


def _as_pair(mode: Mode, ledger: Ledger, review: Review) -> ReviewPair:
    older, newer = ledger.memories[review.older], ledger.memories[review.newer]
    return ReviewPair(
        id=review.id,
        older=mode.titled_text(older),
        newer=mode.titled_text(newer),
        reason=review.reason,
        proposal="merge" if review.same else "supersede",
        older_id=older.id,
        newer_id=newer.id,
        older_said_at=older.said,
        newer_said_at=newer.said,
    )


def decide_pairs(mode: Mode, edit: Edit, verdicts: Mapping[str, bool]) -> list[ReviewPair]:
    """Apply a person's decisions: True applies a pair's proposal, and False keeps both for good."""
    reasons = {True: ACCEPTED_IN_REVIEW, False: "rejected in review"}
    return _settle(mode, edit, {pair: (yes, reasons[yes]) for pair, yes in verdicts.items()})


def _settle(mode: Mode, edit: Edit, verdicts: dict[str, tuple[bool, str]]) -> list[ReviewPair]:
    """A settled review stays in the ledger until the next run, so that `undo` reopens it."""
    ledger, settled = edit.ledger, []
    for review in pending_reviews(ledger):
        # An earlier verdict may have retired one of the two.
        older, newer = ledger.memories.get(review.older), ledger.memories.get(review.newer)
        if not (older and newer and review.id in verdicts):
            continue
        accept, reason = verdicts[review.id]
        settled.append(replace(_as_pair(mode, ledger, review), accepted=accept, reason=reason))
        if not accept:
            edit.keep_apart([older.id, newer.id])
        elif review.same:
            _merge(edit, older, newer, review.keep, reason)
        else:
            edit.supersede(older.id, newer.id, reason, newer.said)
    return settled
