"""Adjusts the scores of memories after their relevance to a query has been worked out.

Each step takes the scores and returns new ones. They account for the people whom a question names,
links between memories, whose fact it is, which is newer, and the time that is asked about.
"""

import re
from collections.abc import Callable
from datetime import date, timedelta

import numpy as np

from user_memory.core.dates.tokens import may_tell_time
from user_memory.language import words
from user_memory.language.dates import AskedTime, Span, asked_time
from user_memory.language.names import known_role, role_of
from user_memory.language.word_lists import (
    ASKING_OF_ONESELF,
    HAPPENINGS,
    OVERVIEW_WORDS,
    RELATIVES,
    UNSPACED_HAPPENINGS,
    UNSPACED_OVERVIEW,
)
from user_memory.language.words import Floats
from user_memory.search.corpus import Corpus, Mask
from user_memory.search.people import Subject
from user_memory.search.query import (
    THRESHOLD,
    Match,
    asks_about_a_period,
    topical_words,
)

# A memory about someone whom the question names moves this far towards a score of 1.
_ASKED_FOR_ALL = 0.5
_ASKED_FOR_A_PART = 0.25
# The lift halves after this many memories, since "What can I cook for Maya?" must leave room for
# memories about the cook.
_HALF_AFTER = 6

_SEEDS = 3
_MOST_SEED_WORDS = 100
# One shared word of each kind links two memories this strongly.
_NAME, _UNUSUAL_WORD, _CHARACTER_PAIR, _ORDINARY_WORD = 1.0, 0.7, 0.55, 0.45
_COMMON_NAME = 12  # A name that is used more often than this links ever more weakly.
_EARLIER = 0.8  # An earlier memory counts for less than a later one, which may update the hit.
_CROWD = 4.0  # This caps the sum of a hit's links, however many memories it is linked to.
_PULL = 0.75
# The hit may only say who "my biggest client" is, and the answer lie in a linked memory.
_PULL_OF_A_DESCRIPTION = 0.95
_DESCRIPTION = re.compile(r"\b(?:my|our|the) (?=(\w+(?: \w+)?))")


def lift_people(scores: Floats, question: str, subjects: list[Subject]) -> Floats:
    """Raise the memories about the people whom a question names, even if only by a role."""
    if not subjects:
        return scores
    naming = {term for subject in subjects for term in words.terms(subject.phrase)}
    plain = words.without(UNSPACED_OVERVIEW, words.fold(question))
    topical = [word for word in topical_words(plain) if word not in OVERVIEW_WORDS]
    asks_for_all = all(term in naming for word in topical for term in words.terms_of_word(word))
    lift = np.zeros_like(scores)
    for subject in subjects:
        rows = np.array(subject.rows, np.intp)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        fading = _ASKED_FOR_A_PART / (1 + np.arange(len(rows)) / _HALF_AFTER)
        lift[rows] = np.maximum(lift[rows], _ASKED_FOR_ALL if asks_for_all else fading)
        lift[subject.introductions] = np.maximum(lift[subject.introductions], _ASKED_FOR_A_PART)
    return scores + (1 - scores) * lift


def second_hop(
    scores: Floats,
    folded_question: str,
    known: set[str],
    corpus: Corpus,
    visible: Mask,
    is_word: Callable[[str], bool] | None,
) -> Floats:
    """Raise memories towards the score of a top hit whose names or rare words they share.

    "Gord does my taxes" brings up "Gord's office is in Niverville". No memory overtakes the hit
    that raised it. Terms in `known` link nothing. Without `is_word`, which needs a model, only
    names link.
    """
    seeds = best_rows(scores, visible, _SEEDS)
    describing = words.terms(" ".join(_DESCRIPTION.findall(folded_question)[:_MOST_SEED_WORDS]))
    described = {row for term in describing for row in corpus.rows_with(term).tolist()}
    gain = np.zeros_like(scores)
    for seed in seeds:
        link = _by_words(seed, known, corpus, visible, is_word)
        link[seed] = 0
        linked = (link > 0).nonzero()[0]
        link[linked[corpus.times[linked] < corpus.times[seed]]] *= _EARLIER
        # The likeliest answers get their full share, and the rest what is left.
        linked = linked[link[linked] > 0.05]
        linked = linked[np.argsort(-link[linked] * (scores[linked] + THRESHOLD), kind="stable")]
        share = link[linked] * np.minimum(1, _CROWD / np.cumsum(link[linked])) ** 2
        trust = scores[seed] / scores[seeds[0]]
        pull = _PULL_OF_A_DESCRIPTION * trust if seed in described else _PULL * trust**2
        drawn = pull * share * (scores[seed] - scores[linked])
        gain[linked] = np.maximum(gain[linked], drawn)
    return scores + gain


def best_rows(scores: Floats, visible: Mask, count: int) -> list[int]:
    """Return the rows of at most `count` top hits, best first."""
    return highest_rows(scores, (scores >= THRESHOLD) & visible, count)


def highest_rows(values: Floats, among: Mask, count: int) -> list[int]:
    """Return the `count` rows with the highest values, highest first, without sorting them all."""
    rows = np.flatnonzero(among)
    if len(rows) > count:
        rows = rows[values[rows] >= np.partition(values[rows], -count)[-count]]
    highest: list[int] = rows[np.argsort(-values[rows], kind="stable")[:count]].tolist()
    return highest


def _by_words(
    seed: int, known: set[str], corpus: Corpus, visible: Mask, is_word: Callable[[str], bool] | None
) -> Floats:
    """Return how much each memory shares with the seed, from 0 to 1, apart from `known` terms."""
    names = corpus.people_in(seed).names
    naming = {term for name in names if name.sure for term in words.terms(name.text)}
    weights = {}
    for word in words.split(corpus.folded(seed)[: _MOST_SEED_WORDS * 8])[:_MOST_SEED_WORDS]:
        for term in words.terms_of_word(word):
            if term in known or term.isdigit() or len(term) < 2:
                continue
            if term in naming:
                weights[term] = _NAME
            elif words.is_unspaced(term):
                weights[term] = _CHARACTER_PAIR
            elif is_word:
                weights[term] = _ORDINARY_WORD if is_word(word) or len(term) < 3 else _UNUSUAL_WORD
    unlinked = np.ones_like(corpus.lengths)
    for term, weight in weights.items():
        rows = corpus.rows_with(term)
        rows = rows[visible[rows]]
        if len(rows) > 1:
            rarity = min(1, _COMMON_NAME / len(rows)) if term in naming else (len(rows) - 1) ** -0.5
            unlinked[rows] *= 1 - weight * rarity
    return 1 - unlinked


_ONESELF, _RELATIVE = re.compile(ASKING_OF_ONESELF), re.compile(RELATIVES + r"|\bwho")
_ABOUT_A_RELATIVE = re.compile(rf"((my|his|her|(the )?user's) (\w+ )?)?{RELATIVES}", re.IGNORECASE)

_OTHER_SPEAKER = 0.25
_COMPARED = 6
_NEARLY_AS_RELEVANT = 0.75
_SHARED_WORDING = 0.6
_DOUBTED = 0.5  # A memory with a confidence of 0 keeps this share of its lead over the threshold.


def own_facts_first(scores: Floats, folded_question: str, corpus: Corpus) -> Floats:
    """Lower facts about relatives for a question about oneself, such as "Where do I live?"."""
    if _ONESELF.search(folded_question) and not _RELATIVE.search(folded_question):
        others = corpus.rows_opening_with(_ABOUT_A_RELATIVE, np.flatnonzero(scores > THRESHOLD))
        scores[others] = (scores[others] + THRESHOLD) / 2
    return scores


def named_speakers_first(scores: Floats, folded_question: str, corpus: Corpus) -> Floats:
    """If the question names a speaker, lower what the other speakers said without that name.

    Bo's "I am allergic to nuts" does not answer "What is Ilse allergic to?".
    """
    if len(corpus.speakers) < 2:
        return scores
    names = {term for speaker in corpus.speakers for term in words.terms(speaker)}
    asked = names.intersection(words.terms(folded_question))
    if asked:
        named = {row for term in asked for row in corpus.rows_with(term).tolist()}
        hits = np.flatnonzero(scores >= THRESHOLD).tolist()
        others = [row for row in hits if corpus.documents[row].speaker and row not in named]
        scores[others] = THRESHOLD + (scores[others] - THRESHOLD) * _OTHER_SPEAKER
    return scores


def rival_groups(
    scores: Floats,
    corpus: Corpus,
    visible: Mask,
    matches: list[Match],
) -> list[list[int]]:
    """Group the top hits that say nearly the same, such as the old rent and the new one."""
    rows = best_rows(scores, visible, _COMPARED)
    asked_words = {row: {n for n, m in enumerate(matches) if m.counts[row] >= 1} for row in rows}
    score = dict(zip(rows, scores[rows].tolist(), strict=True))

    def is_rival(row: int, leader: int) -> bool:
        is_as_relevant = score[row] >= _NEARLY_AS_RELEVANT * score[leader]
        if not (is_as_relevant and asked_words[row] >= asked_words[leader]):
            return False
        one, other = _wording(corpus, row), _wording(corpus, leader)
        is_alike = len(one & other) >= _SHARED_WORDING * min(len(one), len(other))
        return is_alike and _roles(corpus, row) == _roles(corpus, leader)

    groups: list[list[int]] = []
    for row in rows:
        group = next((group for group in groups if is_rival(row, group[0])), None)
        if group is None:
            groups.append([row])
        else:
            group.append(row)
    return [group for group in groups if len(group) > 1]


def newest_first(scores: Floats, groups: list[list[int]], corpus: Corpus) -> Floats:
    """Redistribute each group's scores, so that the memory said last gets the highest."""
    for group in groups:
        by_time = sorted(group, key=lambda row: (corpus.times[row], scores[row]))
        scores[by_time] = np.sort(scores[group])
    return scores


def sure_ones_first(scores: Floats, corpus: Corpus) -> Floats:
    """Lower the memories of low confidence, but not below the threshold."""
    lead = (scores - THRESHOLD).clip(min=0)
    lowered: Floats = scores - lead * (1 - corpus.confidences) * (1 - _DOUBTED)
    return lowered


def _wording(corpus: Corpus, row: int) -> frozenset[str]:
    """Return a memory's words without names and numbers, which are what an update changes."""
    document = corpus.documents[row]
    if document not in corpus.wordings:
        text = document.text[:1000]
        for name in corpus.people_in(row).names:
            text = text.replace(name.text, "0") if name.sure else text
        spoken = words.split(re.sub(r"\d[\d.,:]*", "0", words.fold(text)))
        parts: set[str] = set()
        for word in spoken:
            parts.update(word if words.is_unspaced(word) else words.terms_of_word(word) or [word])
        corpus.wordings[document] = frozenset(parts)
    return corpus.wordings[document]


def _roles(corpus: Corpus, row: int) -> set[str]:
    roles = {role_of(mention.role) for mention in corpus.people_in(row).mentions}
    return set(filter(known_role, roles))


# These say how well a memory fits a time. One whose text puts it in that time gets up to 1.
_ONLY_SAID_THEN = 0.5
_SAID_THEN_OF_ANOTHER_TIME = 0.35
_VAGUEST = 0.3  # "in 2025" does not say much about March

_OPEN_LIFT, _TOPICAL_LIFT = 0.6, 0.35
_OUT_OF_TIME = 0.3
_OUT_OF_PERIOD = 0.1
_YEAR = timedelta(366)


def time_asked(question: str, today: date) -> AskedTime | None:
    """Return the days that a question is about, or None. "My plans" means a year ahead."""
    is_open = _names_no_topic(question)
    if not (is_open or may_tell_time(question)):
        return None
    asked = asked_time(question, today)
    if asked.spans:
        return asked
    if asked.future and is_open and today < date.max - _YEAR:
        return asked._replace(spans=[Span(today, today + _YEAR)], vague=True)
    return None


def lift_timely(
    scores: Floats, coverage: Floats, corpus: Corpus, asked: AskedTime, today: date
) -> Floats:
    """Raise the memories that fit the time which a question names.

    The time is not a filter: "What should I cook today?" still finds an allergy of last year.
    """
    fit = _fits(corpus, asked, today)
    if _names_no_topic(asked.rest):
        # "Swims on Tuesdays" has no date, and still answers "What do I do on Tuesday?"
        scores = np.where(coverage < 0.85, scores * _OUT_OF_TIME, scores)
        return scores + (1 - scores) * fit * _OPEN_LIFT
    if asks_about_a_period(asked.rest) and not asked.vague:
        # A memory from another time stays a hit, behind those from the time asked about.
        barely = np.minimum(scores, THRESHOLD + (scores - THRESHOLD) * _OUT_OF_PERIOD)
        return np.where(fit > 0, scores + (1 - scores) * fit * _OPEN_LIFT, barely)
    # That a memory was said on the day makes it likelier, but not related.
    related = (fit > _ONLY_SAID_THEN) | (scores >= THRESHOLD)
    fit[~related] = 0
    return (scores + (1 - scores) * fit * _TOPICAL_LIFT).astype(np.float32)


def _names_no_topic(question: str) -> bool:
    """Tell whether a question asks for whatever happens, as "What did I do?" does."""
    plain = words.without(UNSPACED_HAPPENINGS, words.fold(question))
    return HAPPENINGS.issuperset(topical_words(plain))


def _fits(corpus: Corpus, asked: AskedTime, today: date) -> Floats:
    """Return how well each memory fits the time asked about, from 0 to 1."""
    spans, fit = asked.spans, np.zeros_like(corpus.lengths)
    if asked.future:
        spans = [Span(max(span.first, today), span.last) for span in spans if span.last >= today]
    else:
        days = corpus.days()
        for span in spans:
            # A day's news is often told on the next day.
            last = span.last.toordinal() + (span.days <= 7)
            fit[(days >= span.first.toordinal()) & (days <= last)] = _ONLY_SAID_THEN
    for row, told in corpus.named_times().items():
        overlaps = [_overlap(one, span, today) for one in told for span in spans]
        fit[row] = max([*overlaps, _SAID_THEN_OF_ANOTHER_TIME if fit[row] else 0])
    return fit


def _overlap(told: Span, asked: Span, today: date) -> float:
    if not told.overlaps(asked):
        return 0.0
    inside = Span(max(told.first, asked.first), min(told.last, asked.last))
    share = 1.0 if told.days <= 14 else max(inside.days / told.days, _VAGUEST)
    # Of what is coming up, or was recent, the nearest comes first.
    return share * (1 - 0.3 * min(abs(inside.days_from(today)) / _YEAR.days, 1))
