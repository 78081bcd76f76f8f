"""What learning does with a statement that it is not sure of, and with a second reading.

A script stands in for the reader, so that no test hangs on a borderline sentence.
"""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.support import files_holding
from user_memory import ChatModel, MemoryClient, NotFoundError, Settings
from user_memory.extraction.statements import Statement
from user_memory.learning import offline
from user_memory.suggestions import MOST_WAITING

COROLLA = "I drive a 2014 Corolla"


@pytest.fixture
def verdicts(monkeypatch):
    """By a statement's text, how sure the stand-in is of it in any message that holds it."""
    known = {COROLLA: 0.4}

    def read(utterances, reader):
        return [
            [
                Statement(text, False, confidence, confidence > 0.5, False)
                for text, confidence in known.items()
                if text in utterance.text
            ]
            for utterance in utterances
        ]

    monkeypatch.setattr(offline, "lasting_statements", read)
    monkeypatch.setattr(offline.OfflineExtractor, "reader", SimpleNamespace(english_only=False))
    return known


def opened(store, **options):
    return MemoryClient(store, settings=Settings(embedding_model="none")).user("ada", **options)


@pytest.fixture
def ada(tmp_path, verdicts):
    return opened(tmp_path / "store")


def say(memory, *texts, session="monday", **options):
    for text in texts:
        memory.record(text, session=session, **options)
    return memory.learn()


def contents(records):
    return [record.content for record in records]


def test_a_suggestion_is_in_no_search_context_or_list(store, verdicts):
    ada = opened(store)
    report = say(ada, f"{COROLLA}, what oil?")
    assert (report.operations, contents(report.suggested)) == ([], [COROLLA])
    assert [(each.content, each.confidence) for each in ada.suggestions()] == [(COROLLA, 0.4)]
    assert ada.list() == ada.archived() == ada.search("Corolla") == ada.list(as_of="now") == []
    assert ada.context() == ada.context("my car") == ""
    assert contents(ada.why(ada.suggestions()[0].id).messages) == [f"{COROLLA}, what oil?"]


@pytest.mark.parametrize("mode", ["notes", "json_cards", "advanced_json_cards"])
@pytest.mark.parametrize(
    ("verdict", "stored"),
    [(True, [COROLLA]), ("Drives a Corolla", ["Drives a Corolla"]), (False, [])],
)
def test_a_decision_ends_a_suggestion_and_undo_reopens_it(
    tmp_path, verdicts, mode, verdict, stored
):
    ada = opened(tmp_path, mode=mode)
    (suggestion,) = say(ada, COROLLA).suggested
    (decided,) = ada.decide({suggestion.id: verdict})
    assert decided.accepted is bool(verdict)
    assert (contents(ada.list()), ada.suggestions()) == (stored, [])
    with pytest.raises(NotFoundError):
        ada.decide({suggestion.id: True})
    ada.undo()
    assert (ada.list(), contents(ada.suggestions())) == ([], [COROLLA])


def test_saying_it_in_another_conversation_makes_it_a_memory(ada, verdicts):
    say(ada, COROLLA, f"{COROLLA}!")
    assert (ada.list(), len(ada.suggestions())) == ([], 1)
    verdicts["my 2014 Corolla"] = 0.3
    say(ada, "Which tyres fit my 2014 Corolla", session="friday")
    (memory,) = ada.list()
    assert (len(memory.sources), ada.suggestions()) == (2, [])
    assert memory.content == COROLLA  # the fuller of the two
    assert ada.learn(again=True).operations == []


def test_a_pasted_template_or_a_fork_does_not_confirm(ada):
    template = f"{COROLLA}. " + "Answer as a mechanic would. " * 10
    say(ada, template)
    say(ada, template, session="friday")
    assert (ada.list(), len(ada.suggestions())) == ([], 1)


def test_what_was_rejected_is_not_suggested_again(ada):
    ada.decide({say(ada, COROLLA).suggested[0].id: False})
    say(ada, f"As I said, {COROLLA}", session="friday")
    ada.learn(again=True)
    assert ada.list() == ada.suggestions() == []


def test_the_list_stays_short_and_lapses(ada, verdicts, tmp_path):
    texts = [f"I own boat number {number}." for number in range(MOST_WAITING + 20)]
    verdicts |= {text: 0.2 + number / 400 for number, text in enumerate(texts)}
    say(ada, *texts)
    assert len(ada.suggestions()) == MOST_WAITING
    assert texts[-1] in contents(ada.suggestions()) and texts[0] not in contents(ada.suggestions())

    path = tmp_path / "store/ada_memory.json"
    document = json.loads(path.read_text())
    for entry in document["bookkeeping"]["archive"]:
        entry["ended_at"] = "2020-01-01T00:00:00+00:00"
    path.write_text(json.dumps(document))
    assert ada.suggestions() == []
    say(ada, COROLLA)
    assert "boat" not in str(json.loads(path.read_text())["bookkeeping"]["archive"])


def test_suggestions_are_merged_exported_and_erased(ada, tmp_path):
    say(ada, COROLLA)
    merged, imported = opened(tmp_path / "merged"), opened(tmp_path / "imported")
    merged.merge(tmp_path / "store")
    (tmp_path / "backup.json").write_text(ada.export())
    imported.import_file(tmp_path / "backup.json")
    assert contents(merged.suggestions()) == contents(imported.suggestions()) == [COROLLA]

    merged.decide({merged.suggestions()[0].id: True})
    ada.merge(tmp_path / "merged")
    assert (contents(ada.list()), ada.suggestions()) == ([COROLLA], [])
    imported.erase(containing="Corolla")
    assert imported.suggestions() == files_holding(tmp_path / "imported", "Corolla") == []


def test_a_suggestion_stays_in_its_project(tmp_path, monkeypatch, verdicts):
    rule = Statement("we deploy on Fridays", True, 0.4, False, False)
    monkeypatch.setattr(offline, "lasting_statements", lambda said, _: [[rule] for _ in said])
    say(opened(tmp_path, project="web"), rule.text)
    assert contents(opened(tmp_path, project="web").suggestions()) == [rule.text]
    assert opened(tmp_path, project="api").suggestions() == []


class Overwriting(ChatModel):
    def __init__(self, name, **arguments):
        super().__init__()
        self.call = {"name": name, "arguments": json.dumps(arguments)}

    def complete(self, messages, tools=None):
        if messages[-1]["role"] == "tool":
            return {"role": "assistant", "content": "Done."}
        calls = [{"id": "1", "type": "function", "function": self.call}]
        return {"role": "assistant", "content": None, "tool_calls": calls}


@pytest.mark.parametrize("is_card", [False, True])
def test_a_models_change_of_a_pinned_memory_goes_to_review(tmp_path, is_card):
    mode, key = ("json_cards", "plan.info.tier") if is_card else ("notes", None)
    pinned = opened(tmp_path, mode=mode).add("free", key=key, pinned=True)
    model = Overwriting("update_memory", memory_id=pinned.id, content="gold")
    if is_card:
        model = Overwriting(
            "add_memory", category="plan", subcategory="info", key="tier", value="gold"
        )
    ada = MemoryClient(tmp_path, settings=Settings(embedding_model="none"), model=model).user("ada")
    say(ada, "I am on the gold plan now.")
    assert (contents(ada.list()), contents(ada.suggestions())) == (["free"], ["gold"])
    ada.decide({ada.suggestions()[0].id: True})
    assert [(m.id, m.content, m.pinned) for m in ada.list()] == [(pinned.id, "gold", True)]
    assert ada.suggestions() == []


def test_a_models_change_from_undated_messages_goes_to_review(tmp_path):
    present = opened(tmp_path).add("Works at Skerry", at="2025-06-01")
    model = Overwriting("update_memory", memory_id=present.id, content="Works at Fjord")
    ada = MemoryClient(tmp_path, settings=Settings(embedding_model="none"), model=model).user("ada")
    (tmp_path / "old.jsonl").write_text('{"role": "user", "content": "I work at Fjord."}\n')
    ada.import_file(tmp_path / "old.jsonl")
    assert contents(ada.learn().suggested) == ["Works at Fjord"]
    assert contents(ada.list()) == ["Works at Skerry"]


# A second reading


JUNK = ["Car payment", "I try to cast a spell", "I allow you to commit", "Evasive", "Hello there"]


@pytest.fixture
def polluted(ada, verdicts):
    verdicts |= dict.fromkeys([*JUNK, "I keep bees", "I live in Sheffield"], 0.9)
    say(ada, *JUNK, "I keep bees", "Tom and I live in Sheffield")
    for text in (*JUNK, "I live in Sheffield"):
        del verdicts[text]
    verdicts["Tom and I live in Sheffield"] = 0.9
    return ada


def test_a_second_reading_archives_junk_unless_a_person_wanted_it(polluted):
    ada, ids = polluted, {memory.content: memory.id for memory in polluted.list()}
    ada.update(ids[JUNK[0]], pinned=True)
    ada.update(ids[JUNK[1]], tags="games")
    ada.restore(ada.delete(ids[JUNK[2]]).id)
    ada.add("Hello there")
    ada.learn(again=True)
    expected = {*JUNK[:3], "I keep bees", "Tom and I live in Sheffield", "Hello there"}
    assert set(contents(ada.list())) == expected
    assert [memory.origin for memory in ada.list() if memory.content == "Hello there"] == ["added"]
    unlearned = {each.content for each in ada.archived() if each.status == "unlearned"}
    assert unlearned == {"Evasive", "Hello there", "I live in Sheffield"}
    assert ada.learn(again=True).operations == []


def test_a_second_reading_has_a_dry_run_and_is_one_step(polluted, monkeypatch, tmp_path):
    monkeypatch.setattr("user_memory.learning.backlog._PLAIN_TURNS", 2)
    monkeypatch.setattr("user_memory.learning.backlog._CHARS_A_TURN", 1)
    ada, before = polluted, polluted.list()
    shutil.copytree(tmp_path / "store", tmp_path / "before")
    rehearsed = ada.learn(again=True, dry_run=True)
    stored = (tmp_path / "store/ada_memory.json").read_bytes()
    assert stored == (tmp_path / "before/ada_memory.json").read_bytes()
    batches = []
    done = ada.learn(again=True, progress=lambda done, _: batches.append(done))
    assert len(set(batches)) > 1
    assert rehearsed.summary == done.summary == {"added": 1, "updated": 0, "deleted": 6}
    ada.undo()
    assert ada.list() == before
    assert ada.learn(again=True).summary["deleted"] == 0


def test_a_second_reading_cleans_a_store_that_does_not_say_who_learned(polluted, tmp_path):
    path = tmp_path / "store/ada_memory.json"
    document = json.loads(path.read_text())
    for details in document["bookkeeping"]["details"].values():
        del details["learned_by"], details["confidence"]
    (in_a_models_words,) = (note for note in document["notes"] if note["content"] == JUNK[0])
    in_a_models_words["content"] = "Pays for a car"
    path.write_text(json.dumps(document))
    polluted.learn(again=True)
    expected = {"Pays for a car", "I keep bees", "Tom and I live in Sheffield"}
    assert set(contents(polluted.list())) == expected


def test_nothing_is_unlearned_without_the_reader(polluted, monkeypatch):
    monkeypatch.setattr(offline.OfflineExtractor, "reader", None)
    assert polluted.learn(again=True).summary["deleted"] == 0


def test_messages_that_were_read_without_the_reader_are_read_once_it_is_there(
    tmp_path, verdicts, monkeypatch
):
    settings = Settings(embedding_model="none", reader_model="english")
    ada = MemoryClient(tmp_path, settings=settings).user("ada")
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(offline.OfflineExtractor, "reader", None)
        assert say(ada, "Bees are my hobby").operations == []
        assert ada.learn().analyzed_turns == 0
    verdicts["Bees are my hobby"] = 0.9
    assert contents(ada.learn().operations) == ["Bees are my hobby"]
    assert ada.learn().analyzed_turns == 0
