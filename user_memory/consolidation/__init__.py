"""Decides which memories repeat or replace each other: facts in, decisions with reasons out."""

from collections.abc import Sequence

from user_memory.consolidation.model import Decision, Embed, Fact

__all__ = ["Decision", "Fact", "decide"]


def decide(
    facts: Sequence[Fact],
    *,
    resolve_conflicts: bool = True,
    first_tag_wins: bool = False,
    embed: Embed | None = None,
) -> list[Decision]:
    """Return the merges and supersessions to apply, in order, and then the pairs to review.

    After a merge the survivor has the newer fact's time, the labels of both, the later expiry,
    the higher confidence, and its own tags followed by the other's.
     Deciding again on the survivors applies nothing, and the order of
    `facts` does not matter. `embed` only ever adds pairs to review.
    """
    # Loading the language tables would slow every command that only stores a memory.
    from user_memory.consolidation.timeline import Timeline

    timeline = Timeline(facts, resolve_conflicts=resolve_conflicts, first_tag_wins=first_tag_wins)
    applied = timeline.settle()
    return applied + timeline.reviews(embed) if resolve_conflicts else applied
