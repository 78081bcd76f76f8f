"""One run of consolidation: it replays claims in the order said, and returns its decisions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from user_memory.consolidation.claims import Action, Certainty, Claim, Decision, Reason, Verdict
from user_memory.consolidation.judge import Entry, Judge
from user_memory.consolidation.scores import Embed, Neighbours, ScoreCache, filled_in
from user_memory.core.records import Progress
from user_memory.language.words import key_of

# A search under one key stops after this many claims that stay, which keeps the time linear.
MISSES_PER_KEY = 5
REVIEWS_PER_CLAIM = 2
# A claim is also indexed under this many passages of the claims that it has replaced.
_INHERITED = 8


class Outcome(NamedTuple):
    """The result of `decide`."""

    decisions: list[Decision]
    """The merges and supersessions to apply, in order, and then the pairs to review."""
    candidates: list[Decision]
    """Every plausible pair that is neither applied nor refused, those to review among them."""
    survivors: list[Entry]
    """The claims that are still current once the decisions are applied."""


def decide(
    claims: Iterable[Claim],
    cache: ScoreCache,
    embed: Embed,
    *,
    resolve_conflicts: bool = True,
    first_tag_wins: bool = False,
    only: Collection[str] | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Decide which of the claims to merge, to supersede and to send to review.

    With `only`, a pair is considered only if one of its claims has one of those ids. Without
    `resolve_conflicts` there are only merges. With `first_tag_wins`, a note always ends an older
    one that has the same first tag.

    After a merge the survivor has the newer claim's time, the refusals of both, the later expiry,
    the higher confidence, and its own tags followed by the other's.
    """
    entries = sorted(map(Entry, claims), key=Entry.position)
    judge = Judge(cache, first_tag_wins)
    replay = _Replay(entries, judge, resolve_conflicts=resolve_conflicts, only=only)
    try:
        cache.search([entry for entry in entries if entry.passages], embed, only, progress)
        applied = replay.settle()
    finally:
        cache.save()
    reviews, candidates = replay.unsettled() if resolve_conflicts else ([], [])
    return Outcome(applied + reviews, candidates, replay.survivors())


def unread_pairs(outcome: Outcome, cache: ScoreCache, embed: Embed) -> list[Decision]:
    """Return the close pairs of surviving notes that no reader could read, for a provider."""
    listed = {(decision.older, decision.newer) for decision in outcome.candidates}
    by_scope = defaultdict(list)
    for entry in outcome.survivors:
        if entry.passages and not cache.can_read(entry.claim.text):
            by_scope[entry.claim.scope].append(entry.claim)
    found = []
    for claims in by_scope.values():
        texts, places = [claim.text for claim in claims], range(len(claims))
        neighbours = Neighbours(list(map(key_of, texts)), places, filled_in(embed(texts), texts))
        for _, pairs in neighbours.pairs(places):
            for older, newer in ((claims[a], claims[b]) for a, b in pairs):
                if (older.id, newer.id) not in listed and not older.apart & newer.apart:
                    reason = Reason.MAYBE_CHANGED.value
                    found.append(Decision("review", older.id, newer.id, newer.id, reason))
    return found


class _Pair(NamedTuple):
    older: Entry
    newer: Entry
    verdict: Verdict

    @property
    def refused(self) -> bool:
        return bool(self.older.claim.apart & self.newer.claim.apart)

    def decision(self, action: Action) -> Decision:
        older, newer, verdict = self.older.claim.id, self.newer.claim.id, self.verdict
        keep = older if verdict.same and verdict.fuller < 0 else newer
        proposes_merge = verdict.same and action == "review"
        return Decision(
            action, older, newer, keep, verdict.reason.value, verdict.attribute, proposes_merge
        )


class _Replay:
    """Goes through claims in the order said, so that each ends or absorbs the ones before it.

    The order of `entries` does not matter, and replaying the survivors changes nothing. With
    `only`, a pair counts only if one of its claims has one of those ids, or was merged with one.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        judge: Judge,
        *,
        resolve_conflicts: bool,
        only: Collection[str] | None,
    ) -> None:
        self._current = {entry.claim.id: entry for entry in entries}
        self._judge = judge
        self._resolve_conflicts = resolve_conflicts
        self._only = None if only is None else set(only)
        # The rest is reset for each pass over the claims.
        self._index = _Index()
        self._applied: list[Decision] = []
        self._doubts: list[_Pair] = []
        self._contested: set[Entry] = set()

    def settle(self) -> list[Decision]:
        """_Replay until nothing changes, and return the merges and supersessions in order.

        One pass is not enough, because a merge moves a claim in time and gives it new tags.
        """
        decisions: list[Decision] = []
        while True:
            self._index, self._applied, self._doubts, self._contested = _Index(), [], [], set()
            for entry in self.survivors():
                self._admit(entry)
            if not self._applied:
                return decisions
            decisions += self._applied

    def survivors(self) -> list[Entry]:
        """Return the claims that are still current, in the order said."""
        return sorted(self._current.values(), key=Entry.position)

    def unsettled(self) -> tuple[list[Decision], list[Decision]]:
        """Return the pairs to review and all plausible pairs, likeliest first, after `settle`."""
        asked: Counter[Entry] = Counter()
        reviews, plausible = [], []
        for pair in sorted(
            self._doubts, key=lambda p: (-p.verdict.certainty, -p.verdict.likelihood)
        ):
            has_room = max(asked[pair.older], asked[pair.newer]) < REVIEWS_PER_CLAIM
            to_review = has_room and pair.verdict.certainty is Certainty.DOUBTFUL
            # A refused pair counts towards the limit. Otherwise each refusal would add a review.
            asked.update((pair.older, pair.newer) if to_review else ())
            if not pair.refused:
                plausible.append(pair.decision("review"))
                reviews += plausible[-1:] if to_review else []
        return reviews, plausible

    def _admit(self, entry: Entry) -> None:
        """Compare a claim with the earlier ones, apply what is sure, and add it to the index."""
        pairs = self._related(entry)
        repeats = [pair.older for pair in pairs if pair.verdict.same and pair.verdict.sure]
        # A refusal that concerns a claim also concerns its repetitions.
        labels = entry.claim.apart.union(*(older.claim.apart for older in repeats))
        for pair in pairs:
            if not pair.verdict.same and pair.verdict.certainty > Certainty.FAINT:
                self._contested.add(pair.older)
            if not pair.verdict.sure:
                self._doubts.append(pair)
            elif not (pair.verdict.same or pair.older.claim.apart & labels):
                self._supersede(pair)
        for older in repeats:
            entry = self._merge_if_safe(older, entry)
        self._index.add(entry)

    def _related(self, entry: Entry) -> list[_Pair]:
        """Return the verdicts on the earlier claims that this one may end or restate."""
        cache = self._judge.cache
        links = [link for key in entry.passage_keys for link in cache.linked(key)]
        searches = [(key, True) for key in links] + [(key, False) for key in entry.rule_keys()]
        met: dict[Entry, Verdict | None] = {}
        for key, close in searches:
            misses = 0
            for older in self._index.latest_first(entry.claim.scope, key):
                if misses == MISSES_PER_KEY:
                    break
                wanted = self._only is None or not self._only.isdisjoint(
                    (older.claim.id, entry.claim.id)
                )
                if older not in met:
                    met[older] = self._judge(older, entry, close=close) if wanted else None
                verdict = met[older]
                misses += not (verdict and verdict.sure) or bool(
                    older.claim.apart & entry.claim.apart
                )
        return [_Pair(older, entry, verdict) for older, verdict in met.items() if verdict]

    def _supersede(self, pair: _Pair) -> None:
        # The older claim leaves the index even when conflicts are not resolved. Otherwise the two
        # periods in Leeds of "Leeds, Bristol, Leeds" would be merged.
        self._index.hand_over(pair.older, pair.newer)
        if self._resolve_conflicts:
            del self._current[pair.older.claim.id]
            self._applied.append(pair.decision("supersede"))

    def _merge_if_safe(self, older: Entry, newer: Entry) -> Entry:
        """Merge two claims and return the survivor, or return `newer` if they must stay apart."""
        # An earlier merge may have changed the pair, so it is judged again.
        verdict = self._judge(older, newer, close=True)
        if not (verdict and verdict.same and verdict.sure) or older.claim.apart & newer.claim.apart:
            return newer
        if older in self._contested and verdict.fuller < 0:
            return newer  # The older wording may be outdated, and a merge would make it the newest.
        self._applied.append(_Pair(older, newer, verdict).decision("merge"))
        kept, dropped = (older, newer) if verdict.fuller < 0 else (newer, older)
        confidences = [e.claim.confidence for e in (older, newer) if e.claim.confidence is not None]
        merged = replace(
            kept.claim,
            said=newer.claim.said,
            undated=newer.claim.undated,
            tags=tuple(dict.fromkeys(kept.claim.tags + dropped.claim.tags)),
            apart=kept.claim.apart | dropped.claim.apart,
            temporary=kept.claim.temporary and dropped.claim.temporary,
            confidence=max(confidences, default=None),
        )
        survivor = Entry(merged)
        del self._current[dropped.claim.id]
        self._current[merged.id] = survivor
        self._index.hand_over(older, survivor)
        self._index.hand_over(newer, survivor)
        self._judge.cache.inherit(merged, (older.claim, newer.claim))
        if self._only is not None:
            self._only.add(merged.id)
        return survivor


class _Index:
    """The claims that hold at one point of the replay, by the keys under which they may pair."""

    def __init__(self) -> None:
        self._buckets: defaultdict[Hashable, dict[Entry, None]] = defaultdict(dict)
        self._inherited: defaultdict[Entry, list[int]] = defaultdict(list)

    def add(self, entry: Entry) -> None:
        for key in self._keys(entry):
            self._buckets[entry.claim.scope, key][entry] = None

    def hand_over(self, retired: Entry, successor: Entry) -> None:
        """Remove a retired claim, and let its successor be found under its passages."""
        for key in self._keys(retired):
            self._buckets[retired.claim.scope, key].pop(retired, None)
        keys = self._inherited[successor] + self._inherited.pop(retired, []) + retired.passage_keys
        self._inherited[successor] = keys[-_INHERITED:]

    def latest_first(self, scope: str, key: Hashable) -> Iterable[Entry]:
        return reversed(self._buckets.get((scope, key), {}))

    def _keys(self, entry: Entry) -> list[Hashable]:
        return [*entry.rule_keys(), *entry.passage_keys, *self._inherited.get(entry, ())]
