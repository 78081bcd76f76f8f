"""Applying consolidation's decisions to a ledger, and keeping the pairs under review."""

import time
from collections.abc import Callable
from dataclasses import replace

from user_memory.consolidation import Decision
from user_memory.core.edit import Edit
from user_memory.core.ledger import Ledger
from user_memory.core.limits import MAX_TAGS
from user_memory.core.periods import chain_ends
from user_memory.core.records import Archived, Ending, Json, Memory, Review, digest
from user_memory.core.reviews import pending_reviews, review_id
from user_memory.core.times import instant
from user_memory.managers.consolidation_plan import Method, Plan

Text = Callable[[Memory], str]
Judgement = tuple[bool, str]  # whether to accept a proposal, and why
# Given pairs as `describe_review` has them, decides those that it can, by their ids.
Judge = Callable[[list[Json]], dict[str, Judgement]]
# Starts a reason that is not ours, and so may quote a memory.
_JUDGED = "the model says: "
_MARK = "consolidated"
# Raise it when new rules or adapters can find more in notes that were settled.
_EDITION = 3
_MOST_CITATIONS = 10


def drop_judged_reasons(edit: Edit) -> None:
    """After an erasure, since a model's reason may quote what went."""
    edit.reword_reasons(_JUDGED, "decided by a model")


def _state(ledger: Ledger, method: Method) -> str:
    memories = sorted(ledger.memories.values(), key=lambda memory: memory.id)
    facts = ((m.id, m.content, m.said, m.tags, m.expires_at, m.confidence) for m in memories)
    return digest(_EDITION, *method, sorted(ledger.kept_apart), *facts)


def is_settled(ledger: Ledger, method: Method) -> bool:
    """Whether nothing is new since a run by this method."""
    moment = time.time()
    if any(memory.expired(moment) for memory in ledger.memories.values()):
        return False
    return not ledger.memories or ledger.progress.get(_MARK) == _state(ledger, method)


def report_of_no_change(ledger: Ledger, text: Text) -> Json:
    """What `apply` would give for a ledger that is settled."""
    return {**_report(ledger, len(ledger.memories), [], {}, text), "judged": []}


def ask(judge: Judge, planned: Plan, text: Text) -> None:
    """Put every plausible pair to the judge, and note its verdicts in the plan."""
    rehearsal = Edit(planned.seen.copy(), "", "")
    apply(rehearsal, planned, text)
    ledger = rehearsal.ledger
    proposals = [_review(ledger, candidate) for candidate in planned.candidates]
    rehearsal.set_reviews([*proposals, *ledger.reviews])
    in_scope = [r for r in pending_reviews(ledger) if planned.scope.sees(ledger.memories[r.older])]
    planned.verdicts = judge([describe_review(ledger, review, text) for review in in_scope])


def apply(edit: Edit, planned: Plan, text: Text) -> Json:
    """Carry out what of the plan no other writer has touched since. Gives the report."""
    ledger, seen = edit.ledger, planned.seen
    initial_count, first_entry = len(ledger.memories), len(ledger.archive)
    stale = {i for i, memory in seen.memories.items() if ledger.memories.get(i) != memory}
    for label in ledger.kept_apart.keys() - seen.kept_apart.keys():
        stale.update(ledger.kept_apart[label])
    undisturbed = not stale and initial_count == len(seen.memories)

    reviews, attributes = [], {}
    for decision in planned.decisions:
        if decision.older in stale or decision.newer in stale:
            stale.update((decision.older, decision.newer))
            continue
        older, newer = ledger.memories[decision.older], ledger.memories[decision.newer]
        if decision.action == "review":
            reviews.append(_review(ledger, decision))
        elif decision.action == "merge":
            _merge(edit, older, newer, decision.keep, decision.reason)
        else:
            _supersede(edit, older, newer, decision.reason)
            attributes[older.id] = decision.attribute
    waiting = [*pending_reviews(ledger), *reviews]
    judged = _apply_verdicts(edit, planned, waiting, stale, text) if planned.verdicts else []
    edit.set_reviews(waiting)

    moment = time.time()
    for memory in list(ledger.memories.values()):
        if memory.expired(moment) and planned.scope.sees(memory):
            edit.retire(memory.id, Ending.EXPIRED, "it expired", memory.expires_at)
    if undisturbed and planned.complete and ledger.memories:
        edit.set_progress({_MARK: _state(ledger, planned.method)})
    retired = [e for e in ledger.archive[first_entry:] if e.successor != e.memory.id]
    return {**_report(ledger, initial_count, retired, attributes, text), "judged": judged}


def _review(ledger: Ledger, decision: Decision) -> Review:
    older, newer = ledger.memories[decision.older], ledger.memories[decision.newer]
    pair = (older.id, newer.id, decision.keep)
    return Review(review_id(older, newer), *pair, decision.reason, decision.same)


def _apply_verdicts(
    edit: Edit, planned: Plan, waiting: list[Review], stale: set[str], text: Text
) -> list[Json]:
    fresh = (c for c in planned.candidates if stale.isdisjoint((c.older, c.newer)))
    edit.set_reviews([*(_review(edit.ledger, candidate) for candidate in fresh), *waiting])
    verdicts = {key: (yes, _JUDGED + why) for key, (yes, why) in planned.verdicts.items()}
    return settle(edit, verdicts, text)


def _merge(edit: Edit, older: Memory, newer: Memory, keep: str, reason: str) -> None:
    kept, other = (older, newer) if keep == older.id else (newer, older)
    expiries = [m.expires_at for m in (older, newer) if m.expires_at]
    confidences = [m.confidence for m in (older, newer) if m.confidence is not None]
    united = replace(
        kept,
        tags=tuple(dict.fromkeys(kept.tags + other.tags))[:MAX_TAGS],
        sources=_first_and_latest(older.sources + newer.sources),
        origins=_first_and_latest(older.origins + newer.origins),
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


def _first_and_latest(citations: tuple[str, ...]) -> tuple[str, ...]:
    """A fact that is repeated daily must not grow. The rest stay with the merged copies."""
    unique = tuple(dict.fromkeys(citations))
    return unique[:1] + unique[1:][1 - _MOST_CITATIONS :]


def _supersede(edit: Edit, older: Memory, newer: Memory, reason: str) -> None:
    edit.retire(older.id, Ending.SUPERSEDED, reason, newer.said, newer.id)
    edit.revise(newer, replace(newer, pinned=older.pinned or newer.pinned))


def _report(
    ledger: Ledger, initial: int, retired: list[Archived], attributes: dict[str, str], text: Text
) -> Json:
    ends = chain_ends(retired)
    versions = {entry.memory.id: entry.memory for entry in retired} | ledger.memories
    merged = [entry for entry in retired if entry.ending is Ending.MERGED]
    conflicts: dict[str, Json] = {}
    for entry in retired:
        if entry.ending is Ending.SUPERSEDED:
            kept = versions[ends[entry.memory.id]]
            conflict = {
                "attribute": attributes.get(entry.memory.id, ""),
                "kept": text(kept),
                "superseded": [],
                "reason": entry.reason,
            }
            conflicts.setdefault(kept.id, conflict)["superseded"].append(text(entry.memory))
    return {
        "user_id": ledger.user_id,
        "initial_count": initial,
        "final_count": len(ledger.memories),
        "duplicates_removed": len(merged),
        "merged_notes": [text(versions[entry.successor or ""]) for entry in merged],
        "conflicts_resolved": list(conflicts.values()),
        "deduped_count": len(merged),
        "conflict_count": len(conflicts),
        "review": [describe_review(ledger, review, text) for review in pending_reviews(ledger)],
        "changes": [
            {
                "action": entry.ending.value,
                "id": entry.memory.id,
                "content": text(entry.memory),
                "kept_id": entry.successor,
                "kept": text(versions[entry.successor]) if entry.successor else None,
                "reason": entry.reason,
            }
            for entry in retired
        ],
    }


def describe_review(ledger: Ledger, review: Review, text: Text) -> Json:
    """As `--json` prints it."""
    older, newer = ledger.memories[review.older], ledger.memories[review.newer]
    return {
        "id": review.id,
        "older": text(older),
        "newer": text(newer),
        "reason": review.reason,
        "proposal": "merge" if review.same else "supersede",
        "older_id": older.id,
        "newer_id": newer.id,
        "older_said_at": older.said,
        "newer_said_at": newer.said,
    }


def settle(edit: Edit, verdicts: dict[str, tuple[bool, str]], text: Text) -> list[Json]:
    """A review stays in the ledger until the next run, so that `undo` reopens it."""
    ledger, settled = edit.ledger, []
    for review in pending_reviews(ledger):
        older, newer = ledger.memories.get(review.older), ledger.memories.get(review.newer)
        if not (older and newer and review.id in verdicts):  # an earlier verdict may have taken one
            continue
        accept, reason = verdicts[review.id]
        settled.append(
            describe_review(ledger, review, text) | {"accepted": accept, "reason": reason}
        )
        if not accept:
            edit.keep_apart([older.id, newer.id])
        elif review.same:
            _merge(edit, older, newer, review.keep, reason)
        else:
            _supersede(edit, older, newer, reason)
    return settled
