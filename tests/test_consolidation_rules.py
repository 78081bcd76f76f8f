"""Decisions on untagged notes: the labelled pairs, time, guards and properties."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from user_memory.consolidation import Fact, decide

NOW = 1_790_000_000.0
DAY = 86_400
DATA = Path(__file__).parents[1] / "benchmarks" / "data"
# pairs-fresh.tsv is held out: a test on it would make it one more set to tune on.
PAIR_FILES = [DATA / "pairs-hard.tsv", *sorted(DATA.glob("pairs-tuning*.tsv"))]


def labelled(path):
    lines = path.read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


TEXTS = [text for path in PAIR_FILES for _, *pair in labelled(path) for text in pair]


def daily(*texts):
    return [Fact(str(day), text, NOW + day * DAY) for day, text in enumerate(texts)]


def steps(facts, **options):
    return [(d.action, d.older, d.newer) for d in decide(facts, **options)]


def outcome(older, newer):
    return next((action for action, *_ in steps(daily(older, newer))), "leave")


def survivors(facts, decisions):
    """Apply decisions as a manager does, failing on any that names a retired fact."""
    current = {fact.id: fact for fact in facts}
    for decision in decisions:
        older, newer = current[decision.older], current[decision.newer]
        assert older.said <= newer.said
        assert older.scope == newer.scope
        assert not older.apart & newer.apart
        kept, other = (older, newer) if decision.keep == older.id else (newer, older)
        if decision.action == "merge":
            current[kept.id] = replace(
                kept,
                said=newer.said,
                tags=tuple(dict.fromkeys(kept.tags + other.tags)),
                apart=kept.apart | other.apart,
                temporary=kept.temporary and other.temporary,
            )
        if decision.action != "review":
            del current[other.id]
    return list(current.values())


@pytest.mark.parametrize("path", PAIR_FILES, ids=lambda path: path.stem)
def test_labelled_pairs(path):
    outcomes = {"same": [], "update": [], "both": []}
    for relation, older, newer in labelled(path):
        outcomes[relation].append(outcome(older, newer))
        assert relation != "both" or outcomes["both"][-1] in ("leave", "review"), (older, newer)
        assert relation != "update" or outcomes["update"][-1] != "merge", (older, newer)
    assert outcomes["same"].count("merge") >= 0.8 * len(outcomes["same"])
    assert outcomes["update"].count("supersede") >= 0.7 * len(outcomes["update"])


@pytest.mark.parametrize(
    ("older", "newer", "merged"),
    [
        ("Likes  green tea", "likes green tea!!", True),
        ("ＬＩＫＥＳ ＴＥＡ", "Likes tea.", True),
        ("我喜欢喝茶。", "我喜欢 喝茶", True),
        ("Writes C++", "Writes C#", False),
        ("Offset -5", "Offset 5", False),
        ("Ratio 1.5", "Ratio 15", False),
        ("Tag 1 2", "Tag 12", False),
        ("a.b@example.org", "ab@example.org", False),
        ("a-b@example.org", "ab@example.org", False),
        ("Group O-", "Group O", False),
        ("👍", "👎", False),
        ("???", "!!!", False),
        ("कल", "काल", False),
    ],
)
def test_case_spacing_and_punctuation_are_all_that_duplicates_may_differ_in(older, newer, merged):
    assert (outcome(older, newer) == "merge") is merged


def test_a_merge_keeps_the_fuller_wording_and_otherwise_the_newer():
    assert decide(daily("Has a dog named Rex", "Has a dog"))[0].keep == "0"
    assert decide(daily("Has a dog", "Has a dog named Rex"))[0].keep == "1"
    assert decide(daily("has a dog", "Has a dog."))[0].keep == "1"


def test_each_period_survives():
    facts = daily("Lives in Leeds", "Lives in Bristol", "Lives in Leeds")
    assert steps(facts) == [("supersede", "0", "1"), ("supersede", "1", "2")]
    assert steps(facts, resolve_conflicts=False) == []


def test_without_resolving_conflicts_there_are_only_merges():
    facts = daily("Lives in Leeds", "lives in leeds", "Moved to Bristol", "Is a nurse", "Is a vet")
    assert steps(facts, resolve_conflicts=False) == [("merge", "0", "1")]


def test_repeating_part_of_a_doubted_note_does_not_revive_the_rest():
    facts = daily("Works at Contoso as an engineer", "Works as a manager", "Works at Contoso")
    assert "1" in [fact.id for fact in survivors(facts, decide(facts))]


def test_at_one_instant_only_the_wording_can_tell_the_update():
    def at_once(*texts):
        return steps([Fact(text, text, NOW) for text in texts])

    assert at_once("Lives in Leeds", "Lives in Bristol")[0][0] == "review"
    assert at_once("Has moved to York", "Lives in Leeds") == [
        ("supersede", "Lives in Leeds", "Has moved to York")
    ]


def test_the_same_words_about_today_on_two_days_are_two_events():
    assert outcome("Ran 5 km today", "Ran 5 km today") == "review"


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        ({}, {"temporary": True}, ["review"]),
        ({"temporary": True}, {"temporary": True}, ["supersede"]),
        ({"confidence": 0.9}, {"confidence": 0.4}, ["review"]),
        ({}, {"confidence": 0.4}, ["review"]),
        ({"confidence": 0.9}, {"confidence": 0.8}, ["supersede"]),
        ({"scope": "Ann"}, {"scope": "Tom"}, []),
        ({"apart": frozenset("x")}, {"apart": frozenset("xy")}, []),
    ],
)
def test_guards_on_an_update(older, newer, expected):
    first, second = daily("Lives in Leeds", "Lives in Bristol")
    facts = [replace(first, **older), replace(second, **newer)]
    assert [action for action, *_ in steps(facts)] == expected


def test_a_refused_pair_stays_apart_through_a_merge():
    leeds, bristol, again = daily("Lives in Leeds", "Lives in Bristol", "lives in bristol")
    facts = [replace(leeds, apart=frozenset("x")), replace(bristol, apart=frozenset("x")), again]
    assert steps(facts) == [("merge", "1", "2")]


def test_vectors_add_pairs_to_review_and_apply_nothing():
    def alike(texts):
        return np.full((len(texts), 4), 0.5, np.float32)

    facts = daily("Keeps bees", "Is an apiarist")
    assert decide(facts) == decide(facts, embed=lambda texts: None) == []
    assert [(d.action, d.same) for d in decide(facts, embed=alike)] == [("review", True)]


def test_an_update_finds_its_fact_among_many_that_share_its_words():
    filler = [f"Friend {n} lives in Leeds and drinks coffee {n}" for n in range(300)]
    facts = daily("Lives in Leeds", "Drinks coffee", *filler, "Moved to York", "Quit coffee")
    assert [s for s in steps(facts) if s[0] != "review"] == [
        ("supersede", "0", "302"),
        ("supersede", "1", "303"),
    ]


def test_a_long_chain_under_one_tag_is_ended_link_by_link():
    facts = [Fact(str(n), f"Seat {n}", NOW + n, ("seat",)) for n in range(500)]
    assert steps(facts) == [("supersede", str(n), str(n + 1)) for n in range(499)]


def test_reviews_stay_few():
    facts = daily(*(f"Has a meeting room {n} booking" for n in range(200)))
    named = [fact_id for _, *pair in steps(facts) for fact_id in pair]
    assert 0 < max(map(named.count, named)) <= 2


def random_store(rng):
    start = rng.randrange(len(TEXTS))
    pool = rng.sample(TEXTS, 8) + TEXTS[start : start + 10]
    pool += ["Lives in Leeds", "Moved to York", "Has a dog", "Has a dog named Rex", "No dog now"]
    return [
        Fact(
            f"{rng.random()}",
            rng.choice(pool),
            NOW + rng.randrange(20) * DAY,
            tags=tuple(rng.sample(["city", "personal", "x", "y"], rng.choice([0, 0, 1, 2]))),
            scope=rng.choice(["", "", "", "Ann"]),
            apart=frozenset(rng.sample("abc", rng.choice([0, 0, 0, 1]))),
            temporary=rng.random() < 0.1,
        )
        for _ in range(rng.randrange(2, 40))
    ]


@pytest.mark.parametrize("options", [{}, {"resolve_conflicts": False}, {"first_tag_wins": True}])
def test_decisions_are_a_fixed_point_whatever_the_order(options):
    rng = random.Random(7)
    applied = 0
    for _ in range(60):
        facts = random_store(rng)
        decisions = decide(facts, **options)
        assert decide(rng.sample(facts, len(facts)), **options) == decisions
        reviews = [decision for decision in decisions if decision.action == "review"]
        assert decisions[len(decisions) - len(reviews) :] == reviews
        assert decide(survivors(facts, decisions), **options) == reviews
        applied += len(decisions) - len(reviews)
    assert applied > 100


def test_any_text_can_be_read_and_repeats_itself():
    rng = random.Random(11)
    words = " ".join(TEXTS).split() + list(":;,.?()-'\"\n\0$%/@\ud800²٣") + ["'s", "not", "to"] * 40
    for _ in range(1500):
        base = rng.choice(TEXTS).split()
        texts = []
        for _ in range(3):
            mutant = [rng.choice(words) if rng.random() < 0.2 else word for word in base]
            texts.append(" ".join(word for word in mutant if rng.random() < 0.85))
        tags = rng.choice([(), ("city",), ("x",), ("",)])
        facts = [replace(fact, tags=tags) for fact in daily(*texts)]
        assert survivors(facts, decide(facts))
        twins = [Fact(name, texts[0], NOW) for name in "ab"]
        assert steps(twins) == [("merge", "a", "b")]


@pytest.mark.parametrize("unit", ["a", "1", "1 ", "-", "a.", "a@", "is a ", "not, ", "好", "9,999"])
@pytest.mark.parametrize("length", [1_000, 100_000])
def test_long_and_repetitive_texts(unit, length):
    text = unit * (length // len(unit))
    assert steps(daily(text, text, "Lives in Leeds")) == [("merge", "0", "1")]
