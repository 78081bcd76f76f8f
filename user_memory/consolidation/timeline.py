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
MISSES_PER_KEY = 8
MISSES_PER_FACT = 24
REVIEWS_PER_FACT = 2

Pair = tuple[Entry, Entry, Verdict]


class Timeline:
    def __init__(
        self, facts: Sequence[Fact], *, resolve_conflicts: bool, first_tag_wins: bool
    ) -> None:
        self._current = {fact.id: Entry(fact) for fact in facts}
        self._resolve_conflicts = resolve_conflicts
        self._first_tag_wins = first_tag_wins
        self._doubts: list[Pair] = []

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
        found = []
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
        index = _Index()
        decisions = []
        contested: set[Entry] = set()
        self._doubts = []
        for entry in self._in_order():
            repeats = []
            for older, verdict in self._related(entry, index):
                if not verdict.same:
                    contested.add(older)
                if older.fact.apart & entry.fact.apart:
                    continue
                if not verdict.sure:
                    self._doubts.append((older, entry, verdict))
                elif verdict.same:
                    repeats.append(older)
                else:
                    # Even when conflicts are left, an ended fact is not merged with its return.
                    index.remove(older)
                    if self._resolve_conflicts:
                        del self._current[older.fact.id]
                        decisions.append(_decision("supersede", older, entry, verdict))
            for older in repeats:
                # Judged again, since an earlier merge may have changed the wording and labels.
                again = judge(older, entry, first_tag_wins=self._first_tag_wins)
                if not (again and again.same and again.sure) or older.fact.apart & entry.fact.apart:
                    continue
                if older in contested and again.fuller < 0:
                    # Its wording is in doubt, and keeping it would make it the newest word.
                    if again.reason is Reason.CONTAINED:
                        continue
                    again = again._replace(fuller=0)
                decisions.append(_decision("merge", older, entry, again))
                index.remove(older)
                entry = self._merge(older, entry, again)
            index.add(entry)
        return decisions

    def _related(self, entry: Entry, index: "_Index") -> list[tuple[Entry, Verdict]]:
        """Earlier facts that this one bears on, found through its rarest keys first."""
        verdicts: dict[Entry, Verdict | None] = {}
        budget = MISSES_PER_FACT
        for bucket, essential in index.buckets(entry):
            misses = 0
            for older in bucket:
                if misses == MISSES_PER_KEY or (budget <= 0 and not essential):
                    break
                if older not in verdicts:
                    verdict = judge(older, entry, first_tag_wins=self._first_tag_wins)
                    verdicts[older] = verdict
                    if verdict and verdict.sure and not older.fact.apart & entry.fact.apart:
                        continue
                    budget -= 1
                    misses += 1
        return [(older, verdict) for older, verdict in verdicts.items() if verdict]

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

    def buckets(self, entry: Entry) -> Iterator[tuple[Iterator[Entry], bool]]:
        """Each bucket that the entry belongs in, newest fact first, and whether it is essential."""
        for keys, essential in ((entry.essential_keys, True), (entry.word_keys, False)):
            for bucket in sorted(filter(None, map(self._buckets.get, keys)), key=len):
                yield reversed(bucket), essential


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
