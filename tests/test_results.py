"""What the client returns, and how it refuses and closes."""

import asyncio
import dataclasses
import json
import threading

import pytest

from user_memory import AsyncMemoryClient, InvalidInputError, MemoryClient


@pytest.fixture
def ada(tmp_path, words_only):
    return MemoryClient(tmp_path).user("ada")


def test_every_key_of_the_json_is_an_attribute_of_a_read_only_dataclass(ada):
    note = ada.add("Has a beagle", tags="pets")
    ada.add("has a beagle")
    ada.record("I live in Leeds with my beagle.")
    results = [note, ada.learn(), ada.consolidate(), *ada.search("beagle", within="all")]
    results += [*ada.log(), *ada.archived(), *ada.sessions(), ada.why(note.id), ada.undo()]
    results += [ada.context_report(), ada.set_state("trip", 1), ada.erase(containing="Leeds")]
    for result in results:
        as_json = json.loads(json.dumps(result.to_dict()))
        assert as_json.keys() <= {field.name for field in dataclasses.fields(result)}
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, next(iter(as_json)), None)

    hits = {hit.kind: hit for hit in results if hasattr(hit, "score")}
    assert (hits["message"].role, type(hits["memory"].tags)) == ("user", list)
    assert results[2].deduped_count == results[2]["duplicates_removed"]
    assert [effect.content for effect in ada.log()[0].effects] == ["Has a beagle"]


@pytest.mark.parametrize(
    "selection", [{}, {"tags": " "}, {"tags": [""]}, {"session": " "}, {"where": {}}]
)
def test_a_blank_selector_changes_nothing(ada, selection):
    ada.record("Hello")
    ada.add("Has a beagle")
    for verb in (ada.delete_messages, ada.delete_many):
        with pytest.raises(InvalidInputError):
            verb(**selection)
    assert (len(ada.messages()), len(ada.list())) == (1, 1)


def test_the_latest_messages_are_those_said_last_and_not_those_recorded_last(ada):
    for month in (5, 3, 4, 1):
        ada.record(f"month {month}", at=f"2025-0{month}-01")
    assert [message.content for message in ada.messages(limit=2)] == ["month 4", "month 5"]
    assert [message.content for message in ada.messages(limit=2, offset=3)] == ["month 1"]


def test_closing_an_async_client_ends_its_threads(tmp_path, words_only):
    async def main():
        async with AsyncMemoryClient(tmp_path) as client:
            ada = client.user("ada")
            await ada.record("I live in Leeds.")
            await ada.queue_learning()
            await ada.consolidate()
        return await asyncio.to_thread(ada.sync.list)

    before = set(threading.enumerate())
    assert len(asyncio.run(main())) == 1
    assert set(threading.enumerate()) <= before
