"""Choosing the passages of a message that the reader is shown.

Reading costs milliseconds a sentence, and few sentences hold a fact. So a gate comes first: a
linear model on hashed words, which costs microseconds and passes over most parts of most messages.
"""

import re
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from user_memory.extraction.clauses import WORD, Part, gist, parts
from user_memory.extraction.own_words import OMITTED
from user_memory.language.words import Floats, may_be_english
from user_memory.models.reader import Passage

GATE = Path(__file__).with_name("gate.npy")
GATE_SIZE = 2**16  # the number of weights, which are followed by a bias
PASSING_SCORE = -2.5  # the log odds of a fact from which the reader is asked
_MOST_PARTS = 400  # of one message; half are taken from each end
_MOST_PASSED = 12  # of one message
_MOST_PARTS_READ = 16  # in one passage
# The lengths of a passage and of its context, in bytes of UTF-8, which keep step with tokens.
_PASSAGE, _LEAD, _TRAIL = 360, 110, 90
_OPENING, _BEFORE, _START = 110, 90, 60
_LONGEST_ANSWER = 10  # words
_LAST_QUESTION = re.compile(r"([^.!?:。！？\n]{4,160}[?？])[^.?。？\n]{0,40}[.。]?\s*$")


@dataclass(frozen=True)
class CutMessage:
    """The user's own words in one message, with the other fields of its Utterance."""

    text: str
    opening: str = ""
    before: str = ""
    in_project: bool = False

    @cached_property
    def parts(self) -> list[Part]:
        """The parts of the text, without the middle of a very long one."""
        found = parts(self.text)
        del found[_MOST_PARTS // 2 : -_MOST_PARTS // 2]
        return found

    @cached_property
    def question(self) -> str:
        """The assistant's question, if the message begins with what may be a short answer to it."""
        asked = _LAST_QUESTION.search(self.before[-250:])
        is_short = self.parts and len(WORD.findall(self.words(0))) <= _LONGEST_ANSWER
        return asked[1].strip(" *_-") if asked and is_short else ""

    def words(self, first: int, last: int | None = None) -> str:
        """Return the text of one part, or from the `first` part to the `last`."""
        return self.text[self.parts[first].start : self.parts[first if last is None else last].end]

    def gate_features(self, index: int) -> list[int]:
        """Return the places in the gate's weights of what a part says and where it stands."""
        text = self.words(index)
        words = ["^", *WORD.findall(gist(text)), "$"]
        features = {
            *words,
            *map(" ".join, pairwise(words)),
            *(f"~{word[-3:]}" for word in words if len(word) > 4),
            *(f"mark {mark}" for mark in re.findall(r"[^\w\s]|\d", text)),
            " ".join(words[:3]),
            f"ends {text[-1] if not text[-1].isalnum() else ''}",
            f"words {len(words).bit_length()}",
            f"message {len(self.text).bit_length()}",
            f"tail {self.parts[index].is_tail}",
        }
        if index == 0 and self.question:
            features |= {f"asked {word}" for word in ["", *gist(self.question).split()]}
        return [zlib.crc32(each.encode(errors="replace")) % GATE_SIZE for each in features]

    @cached_property
    def gate_scores(self) -> list[float]:
        """For each part, the gate's log odds that it is a fact."""
        weights = _gate_weights()
        features = map(self.gate_features, range(len(self.parts)))
        return [float(weights[each].sum() / len(each) ** 0.5 + weights[-1]) for each in features]

    @cached_property
    def is_english(self) -> bool:
        """Whether the text may be English. The gate has seen real text in no other language."""
        return may_be_english(self.text)

    def passed(self) -> list[int]:
        """Return the numbers of the parts that are worth reading."""
        best = sorted(range(len(self.parts)), key=self.gate_scores.__getitem__, reverse=True)
        if self.is_english:
            best = [index for index in best if self.gate_scores[index] >= PASSING_SCORE]
        return best[:_MOST_PASSED]

    def passages(self, wanted: list[int]) -> list[tuple[range, Passage]]:
        """Return passages that cover the wanted parts, each with the numbers of its parts."""
        spans: list[range] = []
        for index in sorted(wanted):
            if spans and self._fits(spans[-1].start, index, _PASSAGE):
                first = spans.pop().start
            else:
                first = index
                while first > 0 and self._fits(first - 1, index - 1, _LEAD, _MOST_PARTS_READ // 4):
                    first -= 1
            last = index
            while last + 1 < len(self.parts) and self._fits(first, last + 1, _PASSAGE):
                if last > index and not self._fits(index + 1, last + 1, _TRAIL):
                    break
                last += 1
            spans.append(range(first, last + 1))
        return [(span, self._passage(span)) for span in spans]

    def _fits(self, first: int, last: int, size: int, most_parts: int = _MOST_PARTS_READ) -> bool:
        text = self.words(first, last)
        return last - first < most_parts and len(text.encode(errors="replace")) <= size

    def _passage(self, span: range) -> Passage:
        start, end = self.parts[span[0]].start, self.parts[span[-1]].end
        context = {
            "Opening": _first_bytes(self.opening, _OPENING),
            "Assistant": _first_bytes(self.before[::-1], _BEFORE)[::-1],
            "Start": _first_bytes(self.text[:start], _START),
        }
        shown = " ".join(f"{name}: {text}" for name, text in context.items() if text)
        places = [*(self.parts[index].start for index in span), end]
        texts = [self.text[a:b] for a, b in pairwise(places)]
        texts[-1] += " …" if self.text[end:].strip() else ""
        return Passage(_visible(shown), tuple(map(_visible, texts)))


@cache
def _gate_weights() -> Floats:
    return np.asarray(np.load(GATE), np.float32)


def _first_bytes(text: str, size: int) -> str:
    return text.strip()[:size].encode(errors="replace")[:size].decode(errors="ignore")


def _visible(text: str) -> str:
    """Spell out line breaks and omissions, which the tokenizer would drop."""
    return " ".join(re.sub(r"\n\s*", " | ", text.replace(OMITTED, '"…"')).split())
