"""Judges one pair of facts."""

import re
from collections.abc import Hashable

from user_memory.consolidation.model import Fact
from user_memory.consolidation.verdict import Reason, Verdict, same, update


class Entry:
    def __init__(self, fact: Fact, reading: tuple[str, ...] | None = None) -> None:
        self.fact = fact
        words = re.findall(r"-?\w+[+#]*|[^\w\s.,!?;:]", fact.text.casefold())
        self.reading = reading or (*fact.key, *words)
        self.essential_keys: list[Hashable] = [(fact.scope, self.reading)]
        self.word_keys: list[Hashable] = [(fact.scope, tag) for tag in fact.tags[:1]]

    def position(self) -> tuple[float, str, str]:
        return self.fact.said, self.fact.text, self.fact.id


def judge(older: Entry, newer: Entry, *, first_tag_wins: bool) -> Verdict | None:
    if older.reading == newer.reading:
        return same(Reason.DUPLICATE)
    old, new = older.fact.tags, newer.fact.tags
    if not old or old[:1] != new[:1]:
        return None
    if not first_tag_wins and old[1:] and new[1:] and set(old[1:]).isdisjoint(new[1:]):
        return None
    return update(Reason.FIRST_TAG, old[0], sure=older.fact.said < newer.fact.said)
