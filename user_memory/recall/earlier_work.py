"""Finding where an earlier conversation of a project dealt with what a prompt names.

An excerpt that does not help costs the model's attention at every later turn, so the bar is high.
The earlier turn must have one of the prompt's rare names of code, or most of its rare words. Words
count only if the prompt looks for something, or shares a phrase with the turn without merely
ordering the same chore again.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from user_memory.core.records import Message, digest
from user_memory.core.scope import Scope
from user_memory.core.text import quoted
from user_memory.core.times import day
from user_memory.recall.conversations import ConversationIndex, listed, stems_in, terms_in, work_of
from user_memory.recall.recaps import last_report, plain, says_something, shortened

_TURNS_READ = 4
_REQUEST_CHARS, _SHOWN_REQUEST_CHARS, _PASSAGE_CHARS = 400, 140, 500
_NAME_WEIGHT = 2  # against a word that is as rare
_LEAST_SHARE, _LEAST_SHARE_WITH_A_NAME = 0.5, 0.15  # of the weight of the prompt's terms
_FEWEST_WORDS = 2
_TERMS_FOR_A_PHRASE = 5
_SAME_CHORE = 0.6  # the share of two requests' terms that both have
_FEW_CONVERSATIONS = 4  # A term in no more of them is rare, however short the history.
_LEAST_SHARE_WHEN_RECALLING = 0.3
_RECALLS = re.compile(
    r"(?:^|[.?!,] )(?:why|what|how|which|where|when)\b[^.?!]{0,40}\b(?:did|was|were) "
    r"|\b(?:did we |last (?:time|week)|yesterday|remind me)",
    re.IGNORECASE,
)
_SEEKS = re.compile(
    r"(?:^|[.?!,] )(?:why|what|how|which|where)\b|\b(?:again|still|back|fail\w*|errors?|bugs?"
    r"|crash\w*|flak\w+|broken|slow|hangs?|tim(?:es|ing) ?out)\b|[？吗]",
    re.IGNORECASE,
)
_EXPLAINS = re.compile(r"\b(?:cause[ds]?|because|fix(?:ed)?|decid\w+|chose|instead)\b", re.I)


class Excerpt(NamedTuple):
    """A dated line for a prompt, with the digests of its turn and of its passage."""

    line: str
    marks: tuple[str, str]


def earlier_work(
    index: ConversationIndex, scope: Scope, prompt: str, session_id: str, given: set[str]
) -> Excerpt | None:
    """Return the excerpt that bears most on the prompt, unless the model has been `given` it."""
    current = digest(session_id)
    earlier = {
        number
        for number, each in enumerate(index.conversations)
        if each.project and scope.applies(each) and each.session != current
    }
    turns = {number for number, turn in enumerate(index.turns) if turn.conversation in earlier}
    if not turns:
        return None
    holders = {term: turns.intersection(index.turns_with(term)) for term in terms_in(prompt)}
    wanted = _Wanted(prompt, holders, index, len(turns))
    promise: Counter[int] = Counter()
    for term, found in holders.items():
        promise.update(dict.fromkeys(found, round(100 * wanted.weights[term])))

    best: tuple[float, Excerpt] | None = None
    for number in sorted(promise, key=lambda each: (-promise[each], -each))[:_TURNS_READ]:
        turn = index.turns[number]
        if wanted.is_met_by({term for term, found in holders.items() if number in found}):
            messages = index.messages(index.conversations[turn.conversation], turn)
            for score, excerpt in _excerpts(messages, wanted):
                best = (score, excerpt) if best is None or score > best[0] else best
    return best[1] if best and given.isdisjoint(best[1].marks) else None


class _Wanted:
    """A prompt's terms, each with a weight that grows with its rarity in the project."""

    def __init__(
        self, prompt: str, holders: dict[str, set[int]], index: ConversationIndex, turns: int
    ) -> None:
        self._recalls, self._asks = bool(_RECALLS.search(prompt)), prompt.endswith("?")
        self._seeks = bool(_SEEKS.search(prompt))
        self._phrases = set(pairwise(stems_in(prompt)))
        most = max(_FEW_CONVERSATIONS, turns // 50)
        self._rare = {
            term
            for term, found in holders.items()
            if len({index.turns[number].conversation for number in found}) <= most
        }
        self.rare_names = {term for term in self._rare if term.startswith("`")}
        self.weights = {
            term: math.log(1 + (turns + 10) / (max(len(found), 1) + 1))
            * (_NAME_WEIGHT if term in self.rare_names else 1)
            for term, found in holders.items()
        }

    def share(self, terms: set[str]) -> float:
        """Return the share of the prompt's weight that these terms have."""
        return sum(self.weights.get(term, 0) for term in terms) / sum(self.weights.values())

    def is_met_by(self, terms: set[str]) -> bool:
        """Tell whether a text with these terms deals with the prompt's matter."""
        if terms & self.rare_names:
            return self.share(terms) >= _LEAST_SHARE_WITH_A_NAME
        enough_words = len(terms & self.weights.keys()) >= _FEWEST_WORDS
        if self._recalls and (enough_words or terms & self._rare):
            return self.share(terms) >= _LEAST_SHARE_WHEN_RECALLING
        return enough_words and self.share(terms) >= _LEAST_SHARE

    def gains_from(self, request: str, passage: str, terms: set[str]) -> bool:
        """Tell whether a passage that has enough of the terms would also be of use."""
        if self._recalls or terms & self.rare_names:
            return True
        if self._seeks or self._asks:
            # Many words also meet by chance, so a longer prompt must share more of its phrases.
            needed = max(len(self.weights) // _TERMS_FOR_A_PHRASE, 0 if self._seeks else 1)
            phrases = pairwise(stems_in(f"{request}\n{passage}"))
            return len(self._phrases.intersection(phrases)) >= needed
        asked, wanted = terms_in(request), self.weights.keys()
        is_same_chore = len(asked & wanted) >= _SAME_CHORE * len(asked | wanted)
        return not is_same_chore and not self._phrases.isdisjoint(pairwise(stems_in(request)))


def _excerpts(turn: list[Message], wanted: _Wanted) -> Iterator[tuple[float, Excerpt]]:
    """Yield each passage of the turn's replies that, with its request, meets the prompt."""
    report = last_report(turn)
    if report is None:
        return
    request = plain(turn[0].content)[:_REQUEST_CHARS] if turn[0].role == "user" else ""
    files = [name for message in turn for name in listed(work_of(message), "files")]
    named_files = [name for name in dict.fromkeys(files) if terms_in(name) & wanted.rare_names]
    around = terms_in("\n".join((request, *named_files)))
    asked = f"[Asked] {shortened(request, _SHOWN_REQUEST_CHARS)} " if request else ""
    changed = f"[Changed] {', '.join(named_files[:3])} " if named_files else ""
    mark = digest(turn[0].id, turn[0].session_id)
    for reply in (each for each in turn if each is report or says_something(each)):
        for place, passage in enumerate(_passages(plain(reply.content))):
            own = terms_in(passage)
            if wanted.is_met_by(own | around) and wanted.gains_from(request, passage, own | around):
                # Of equal passages, prefer the opening of the outcome, or one that gives a reason.
                bonus = 0.1 * (reply is report) + 0.1 * (place == 0)
                bonus += 0.15 * bool(_EXPLAINS.search(passage))
                bonus -= 0.15 * (passage.count("|") > 4)  # A table reads badly on one line.
                score = wanted.share(own | around) + wanted.share(own) / 4 + bonus
                line = f"- {day(reply.timestamp)}. {asked}{changed}[Reply] {passage}"
                yield score, Excerpt(quoted(line), (mark, digest(passage)))


def _passages(text: str) -> Iterator[str]:
    """Yield runs of whole lines, each cut to the length of an excerpt."""
    run = ""
    for line in text.splitlines():
        if len(run) > _PASSAGE_CHARS // 2 and len(run) + len(line) > _PASSAGE_CHARS:
            yield shortened(run, _PASSAGE_CHARS)
            run = ""
        run += f"{line}\n"
    if run.strip():
        yield shortened(run, _PASSAGE_CHARS)
