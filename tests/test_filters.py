"""One filter language, for memories and messages, through the client, commands and `MemoryBase`."""

import pytest

from tests.in_process import QuickCli
from tests.test_client import WORDS_ONLY, contents
from user_memory import (
    ConversationHistory,
    Filters,
    InMemoryMemoryStore,
    LimitError,
    MemoryBase,
    MemoryClient,
    UserMemoryError,
)

RECORDS = {
    "note a": ("2025-01-10T12:00+00:00", {"topic": "food", "rank": 1, "via": {"app": "web"}}),
    "note b": ("2025-02-10T12:00+00:00", {"topic": "travel", "rank": 2, "labels": ["x", "y"]}),
    "note c": ("2025-03-10T12:00+00:00", {"topic": "food", "rank": "high"}),
    "note d": ("2025-04-10T12:00+00:00", {}),
}


@pytest.fixture
def ada():
    memory = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY).user("ada")
    for text, (at, metadata) in RECORDS.items():
        memory.add(text, at=at, metadata=metadata)
        memory.record(text, at=at, metadata=metadata)
    return memory


def readers(ada):
    base = MemoryBase(ada.engine.store)
    return [
        lambda where: ada.list(where=where),
        lambda where: ada.messages(where=where),
        lambda where: ada.search("note", where=where),
        lambda where: ada.search("note", where=where, within="history", threshold=0),
        lambda where: base.get_all({**where, "memory_type": "message"}),
        lambda where: base.search("note", filters=where, memory_type="user_profile"),
    ]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"topic": "food"}, "ac"),
        ({"metadata": {"topic": "food", "rank": 1}}, "a"),
        ({"metadata.via.app": "web"}, "a"),
        ({"labels": "y"}, "b"),
        ({"topic": ["travel", "work"]}, "b"),
        ({"topic": {"in": []}}, ""),
        ({"topic": {"nin": ["food"]}}, "bd"),
        ({"topic": {"exists": False}}, "d"),
        ({"rank": {"gt": 1, "lte": 5}}, "b"),
        ({"content": {"contains": "E C"}}, "c"),
        ({"timestamp": {"gte": "2025-02-01", "lt": "2025-04-01"}}, "bc"),
        ({"until": "2025-02-11"}, "ab"),
        ({"OR": [{"rank": 2}, {"AND": [{"topic": "food"}, {"rank": {"$ne": 1}}]}]}, "bc"),
        ({"not": {"topic": "food"}, "since": "2025-03-01"}, "d"),
    ],
)
def test_a_filter_means_the_same_everywhere(ada, words_only, where, expected):
    for read in readers(ada):
        assert "".join(sorted(text[-1] for text in contents(read(where)))) == expected


@pytest.mark.parametrize(
    "where",
    [
        {"rank": {"near": 1}},
        {"$xor": [{"rank": 1}]},
        {"or": []},
        {"or": [{}]},
        {"or": {"rank": 1}},
        {"rank": {"in": 1}},
        {"rank": {"gt": [1]}},
        {"xor": [{"rank": 1}]},
        {"timestamp": {"gt": "soonish"}},
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(ada, words_only, where):
    for read in readers(ada):
        with pytest.raises(UserMemoryError):
            read(where)


def test_deep_nesting_is_refused(ada):
    where = {"rank": 1}
    for _ in range(5000):
        where = {"not": where}
    with pytest.raises(LimitError):
        ada.list(where=where)


def test_a_test_of_ones_own_applies_to_messages_and_fills_the_limit(ada, words_only):
    history = ConversationHistory("ada", store=ada.engine.store)
    filters = Filters(where=lambda message: message.content.endswith("a"))
    assert contents(history.messages(filters)) == ["note a"]
    hits = history.find("note", limit=1, threshold=0, filters=filters)
    assert [message.content for message, _ in hits] == ["note a"]


def test_commands_take_metadata_and_filters(tmp_path, words_only):
    cli = QuickCli(tmp_path)
    cli.add("Likes ramen", "--metadata", '{"topic": "food", "rank": 2}')
    cli.add("Likes trains", "--metadata", "topic=travel", "--metadata", "rank=1")
    recorded = cli.json(
        "record", "Ramen again", "--metadata", "topic=food", "--metadata", "zip=01.10"
    )
    assert recorded["metadata"] == {"topic": "food", "zip": "01.10"}
    assert cli.texts("--in", "all", "--where", "topic=food") == ["Likes ramen", "Ramen again"]
    hits = cli.json("query", "likes", "--where", '{"rank": {"lt": 2}}')["results"]
    assert [hit["content"] for hit in hits] == ["Likes trains"]
    for wrong in ("{topic}", "topic"):
        assert "--metadata" in cli("add", "x", "--metadata", wrong, code=2).stderr
