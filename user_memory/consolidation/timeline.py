"""Replays facts in the order they were said, so that each ends the ones it replaces."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from user_memory.consolidation.hunches import CLOSE_FOR_CHANGE
from user_memory.consolidation.model import Action, Decision, Embed, Fact
from user_memory.consolidation.neighbours import close_pairs
from user_memory.consolidation.pairs import Entry, judge
from user_memory.consolidation.verdict import Reason, Verdict

# A search for partners gives up after this many that stay, which keeps the time linear.
MISSES_PER_KEY = 5
MISSES_PER_FACT = 5
# A word that more facts share is followed up only for a fact that reports a change or denies.
CROWDED = 16
REVIEWS_PER_FACT = 2

Pair = tuple[Entry, Entry, Verdict]


class Timeline:
    def __init__(
        self, facts: Sequence[Fact], *, resolve_conflicts: bool, first_tag_wins: bool
    ) -> None:
        self._current = {fact.id: Entry(fact) for fact in facts}
        self._resolve_conflicts = resolve_conflicts
        self._first_tag_wins = first_tag_wins
        self._verdicts: dict[Entry, dict[Entry, Verdict | None]] = {}
        # What the latest replay has found.
        self._index = _Index()
        self._applied: list[Decision] = []
        self._doubts: list[Pair] = []
        self._contested: set[Entry] = set()

    def settle(self) -> list[Decision]:
        """Replay until nothing changes: a merge moves a fact in time and gives it new tags."""
        decisions: list[Decision] = []
        while applied := self._replay():
            decisions += applied
        return decisions

    def reviews(self, embed: Embed | None) -> list[Decision]:
        """The doubtful pairs among the settled facts, a few for each fact at most."""
        asked: defaultdict[Entry, list[Entry]] = defaultdict(list)
        decisions = []
        for older, newer, verdict in [
            *self._doubts,
            *(self._close_in_meaning(embed) if embed else ()),
        ]:
            busiest = max(len(asked[older]), len(asked[newer]))
            if busiest < REVIEWS_PER_FACT and newer not in asked[older]:
                asked[older].append(newer)
                asked[newer].append(older)
                decisions.append(_decision("review", older, newer, verdict))
        return decisions

    def _close_in_meaning(self, embed: Embed) -> list[Pair]:
        notes: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in self._in_order():
            if entry.reading.statements:
                notes[entry.fact.scope].append(entry)
        found: list[tuple[float, int, Pair]] = []
        for entries in notes.values():
            texts = [entry.fact.text for entry in entries]
            for earlier, later, cosine in close_pairs(texts, embed, CLOSE_FOR_CHANGE):
                older, newer = entries[earlier], entries[later]
                verdict = judge(older, newer, closeness=cosine)
                if verdict and not older.fact.apart & newer.fact.apart:
                    found.append((-cosine, len(found), (older, newer, verdict)))
        return [pair for *_, pair in sorted(found)]

    def _in_order(self) -> list[Entry]:
        return sorted(self._current.values(), key=Entry.position)

    def _replay(self) -> list[Decision]:
        self._index, self._applied, self._doubts, self._contested = _Index(), [], [], set()
        for entry in self._in_order():
            related = self._related(entry)
            self._contested.update(older for older, verdict in related if not verdict.same)
            repeats = [older for older, verdict in related if verdict.same and verdict.sure]
            # A refusal that concerns a fact also concerns its repetitions.
            labels = entry.fact.apart.union(*(older.fact.apart for older in repeats))
            for older, verdict in related:
                if (verdict.same and verdict.sure) or older.fact.apart & labels:
                    continue
                if verdict.sure:
                    self._supersede(older, entry, verdict)
                else:
                    self._doubts.append((older, entry, verdict))
            for older in repeats:
                entry = self._merge_if_safe(older, entry)
            self._index.add(entry)
        return self._applied

    def _supersede(self, older: Entry, newer: Entry, verdict: Verdict) -> None:
        # Even when conflicts are left alone, an ended fact is not merged with its return.
        self._index.remove(older)
        if self._resolve_conflicts:
            del self._current[older.fact.id]
            self._applied.append(_decision("supersede", older, newer, verdict))

    def _merge_if_safe(self, older: Entry, newer: Entry) -> Entry:
        """Return the survivor. An earlier merge may have changed the pair: judge it again."""
        verdict = judge(older, newer, first_tag_wins=self._first_tag_wins)
        if not (verdict and verdict.same and verdict.sure) or older.fact.apart & newer.fact.apart:
            return newer
        if older in self._contested and verdict.fuller < 0:
            # Its wording is in doubt, and keeping it would make it the newest word.
            if verdict.reason is not Reason.REWORDED:
                return newer
            verdict = verdict._replace(fuller=0)
        self._applied.append(_decision("merge", older, newer, verdict))
        self._index.remove(older)
        return self._merge(older, newer, verdict)

    def _related(self, entry: Entry) -> list[tuple[Entry, Verdict]]:
        """Earlier facts that this one bears on, found through its rarest keys first."""
        # Verdicts outlast a replay, as the next one meets nearly the same pairs.
        known = self._verdicts.setdefault(entry, {})
        met: dict[Entry, Verdict | None] = {}
        budget = MISSES_PER_FACT * (2 if entry.may_end_others else 1)
        for bucket, essential in self._index.buckets(entry):
            if len(bucket) > CROWDED and not (essential or entry.may_end_others):
                break
            misses = 0
            for older in reversed(bucket):
                if misses == MISSES_PER_KEY or (budget <= 0 and not essential):
                    break
                if older in met:
                    continue
                if older not in known:
                    known[older] = judge(older, entry, first_tag_wins=self._first_tag_wins)
                verdict = met[older] = known[older]
                if not (verdict and verdict.sure) or older.fact.apart & entry.fact.apart:
                    budget -= 1
                    misses += 1
        return [(older, verdict) for older, verdict in met.items() if verdict]

    def _merge(self, older: Entry, newer: Entry, verdict: Verdict) -> Entry:
        kept, dropped = (older, newer) if verdict.fuller < 0 else (newer, older)
        confidences = [e.fact.confidence for e in (older, newer) if e.fact.confidence is not None]
        survivor = Entry(
            replace(
                kept.fact,
                said=newer.fact.said,
                tags=tuple(dict.fromkeys(kept.fact.tags + dropped.fact.tags)),
                apart=kept.fact.apart | dropped.fact.apart,
                temporary=kept.fact.temporary and dropped.fact.temporary,
                confidence=max(confidences, default=None),
            ),
            kept.reading,
        )
        del self._current[dropped.fact.id]
        self._current[kept.fact.id] = survivor
        return survivor


class _Index:
    """The facts that hold at one point of the replay, by the keys under which they may pair."""

    def __init__(self) -> None:
        self._buckets: defaultdict[Hashable, dict[Entry, None]] = defaultdict(dict)

    def add(self, entry: Entry) -> None:
        for key in entry.essential_keys + entry.word_keys:
            self._buckets[key][entry] = None

    def remove(self, entry: Entry) -> None:
        for key in entry.essential_keys + entry.word_keys:
            self._buckets[key].pop(entry, None)

    def buckets(self, entry: Entry) -> Iterator[tuple[dict[Entry, None], bool]]:
        """Each bucket that the entry belongs in, smallest first, and whether it is essential."""
        for keys, essential in ((entry.essential_keys, True), (entry.word_keys, False)):
            for bucket in sorted(filter(None, map(self._buckets.get, keys)), key=len):
                yield bucket, essential


def _decision(action: Action, older: Entry, newer: Entry, verdict: Verdict) -> Decision:
    kept = older if verdict.same and verdict.fuller < 0 else newer
    return Decision(
        action,
        older.fact.id,
        newer.fact.id,
        kept.fact.id,
        verdict.reason.value,
        verdict.attribute,
        same=verdict.same and action == "review",
    )
