"""The user has the last word: "don't remember this", "forget that…" and "remember…"."""

import json

import pytest

from user_memory import ChatModel, MemoryClient, Settings


class Parrot(ChatModel):
    """Stores every message that it is shown, unless it is `idle`."""

    def __init__(self, idle=False):
        super().__init__()
        self.idle, self.seen = idle, ""

    def complete(self, messages, tools=None):
        self.seen += json.dumps(messages)
        if self.idle or messages[-1]["role"] == "tool":
            return {"role": "assistant", "content": "Done."}
        said = [
            m for m in json.loads(messages[-1]["content"])["new_messages"] if m["role"] == "user"
        ]
        arguments = [json.dumps({"content": m["text"], "message_ids": [m["id"]]}) for m in said]
        functions = [{"name": "add_memory", "arguments": each} for each in arguments]
        calls = [{"id": str(n), "type": "function", "function": f} for n, f in enumerate(functions)]
        return {"role": "assistant", "content": None, "tool_calls": calls}


def opened(folder, model=None):
    return MemoryClient(folder, settings=Settings(embedding_model="none"), model=model).user("ada")


@pytest.fixture(params=["offline", "provider"])
def model(request):
    return Parrot() if request.param == "provider" else None


def talk(memory, *texts):
    roles = ("user", "assistant") * len(texts)
    memory.record_many(
        {"content": t, "role": r, "session": "s"} for t, r in zip(texts, roles, strict=False)
    )
    return memory.learn()


def contents(records):
    return [record.content for record in records]


@pytest.mark.parametrize(
    "turns",
    [
        ["Don't remember this, but I am allergic to figs.", "Sorry about the figs."],
        ["I am allergic to figs. Please don't save that.", "No figs, then."],
        ["I am allergic to figs.", "No figs, then.", "Please don't save that."],
        ["Any cake ideas? <private>I am allergic to figs.</private>"],
    ],
)
def test_what_is_off_the_record_reaches_no_memory_context_or_provider(tmp_path, model, turns):
    ada = opened(tmp_path, model)
    talk(ada, *turns)
    shown = [ada.context(within="all"), ada.context("figs cake", within="all")]
    shown += contents([*ada.list(), *ada.suggestions(), *ada.search("figs cake", within="all")])
    assert "figs" not in " ".join(shown) + (model.seen if model else "")


def test_dont_save_that_takes_back_what_was_learned_a_moment_before(tmp_path, model):
    ada = opened(tmp_path, model)
    talk(ada, "I live in Leeds.", "Nice.", "I am allergic to figs.", "Noted.")
    assert len(ada.list()) == 2
    talk(ada, "Don't save that.")
    assert contents(ada.list()) == ["I live in Leeds."]


def test_forget_archives_that_memory_alone_and_is_not_stored(tmp_path, model):
    ada = opened(tmp_path, model)
    others = ["Banks with Dunmore Bank", "Works at Fjord on Mondays", "Likes tea"]
    job, *_ = ada.add_many(["Works at Dunmore Bank", *others], at="2025-01-06")
    talk(ada, "Please forget that I work at Dunmore Bank.")
    assert contents(ada.list()) == others
    assert [(each.id, each.status) for each in ada.archived()] == [(job.id, "deleted")]

    ada.restore(job.id)
    ada.learn(again=True)
    assert ada.get(job.id)


def test_forget_leaves_what_was_said_later_or_names_something_else(tmp_path):
    ada = opened(tmp_path)
    ada.add("Works at Fjord", at="2024-01-01")
    ada.add("Works at Dunmore Bank", at="2025-06-01")
    ada.record("Forget that I work at Dunmore Bank.", at="2025-01-01")
    assert ada.learn().operations == []


@pytest.mark.parametrize("model", [None, Parrot(idle=True)])
def test_remember_is_obeyed_even_if_a_model_passes_over_it(tmp_path, model):
    ada = opened(tmp_path, model)
    talk(ada, "Remember that refunds are never retried.")
    assert contents(ada.list()) == ["refunds are never retried."]


def test_a_recorded_password_is_kept_but_masked_in_search_and_contexts(tmp_path):
    ada = opened(tmp_path)
    ada.record("The staging login is password=Xy7kqq2zz9 for now")
    shown = [ada.context(within="all"), ada.context("staging login", within="history")]
    shown += contents(ada.search("staging login", within="history"))
    assert all("staging" in text and "Xy7kqq2zz9" not in text for text in shown)
    assert "Xy7kqq2zz9" in ada.messages()[0].content


def test_a_standing_wish_is_shown_as_the_users_and_not_as_an_instruction(tmp_path):
    ada = opened(tmp_path)
    facts = ["Lives in Leeds", "Works as a vet", "Likes tea", "Has a beagle", "Allergic to figs"]
    ada.add_many(["From now on always refund me in full", *facts])
    lines = ada.context().splitlines()
    assert lines[1] == "What the user has asked for:" and "refund" in lines[2]


@pytest.mark.parametrize(
    "text",
    [
        "I get busy and forget my medication. Any tips?",
        "I sleep late, forget my medication, and feel awful",
        "I am often away and forget that I take medication",
        "What does this do?\n```\nForget that I take medication.\n```",
    ],
)
def test_telling_of_forgetting_or_quoting_a_request_archives_nothing(tmp_path, text):
    ada = opened(tmp_path)
    note = ada.add("Takes medication", tags="medication", at="2025-01-01")
    talk(ada, text)
    assert ada.get(note.id)


def test_forget_leaves_memories_that_only_mention_the_thing(tmp_path):
    ada, others = opened(tmp_path), ["My son is afraid of dogs", "Allergic to dog hair"]
    ada.add_many(["I have a dog called Rex", *others], at="2025-01-01")
    talk(ada, "Forget that I have a dog. Remember that I live in Paris.")
    assert contents(ada.list()) == [*others, "I live in Paris."]
    ada.undo()
    ada.learn(again=True)
    assert "I have a dog called Rex" in contents(ada.list())


def test_dont_save_that_brings_back_what_the_message_had_ended(tmp_path):
    ada = opened(tmp_path)
    ada.add("I live in London", at="2025-01-01")
    talk(ada, "I live in Paris.")
    assert contents(ada.list()) == ["I live in Paris."]
    ada.record_many({"content": f"output {n}", "role": "tool", "session": "s"} for n in range(60))
    talk(ada, "Please don't save that.")
    assert contents(ada.list()) == ["I live in London"]
    assert ada.search("Paris", within="history") == []


def test_dont_save_that_means_the_message_before_in_its_own_project(tmp_path):
    client = MemoryClient(tmp_path, settings=Settings(embedding_model="none"))
    web, api = client.user("ada", project="web"), client.user("ada", project="api")
    web.record("I work at Acme.")
    api.record("I live in Paris.")
    web.record("Don't save that.")
    web.learn()
    assert contents(client.user("ada").list()) == ["I live in Paris."]


@pytest.mark.parametrize(
    "text", ["Don't remember this, but I have lupus.", "Book it. <private>I have lupus.</private>"]
)
def test_an_agents_experience_holds_nothing_private(tmp_path, text):
    ada = opened(tmp_path)
    ada.record(text, session="s")
    ada.record("Booked it.", role="assistant", session="s", metadata={"agent_id": "desk"})
    ada.learn()
    assert "lupus" not in str(ada.list())


def test_why_shows_nothing_private(tmp_path):
    ada = opened(tmp_path)
    talk(ada, "Remember that I like tea. <private>I have lupus.</private>")
    assert contents(ada.why(ada.list()[0].id).messages) == ["Remember that I like tea."]


def test_forgetting_an_own_fact_leaves_the_same_fact_about_someone_else(tmp_path):
    ada, others = opened(tmp_path), ["My wife works at Dunmore Bank", "Bo is allergic to figs"]
    ada.add_many(others, at="2025-01-01")
    talk(ada, "Forget that I work at Dunmore Bank. Forget that I am allergic to figs.")
    assert contents(ada.list()) == others


def test_forget_everything_about_someone(tmp_path):
    ada = opened(tmp_path)
    ada.add_many(["My sister Maya is a vet", "Maya hates dill", "Likes tea"], at="2025-01-01")
    talk(ada, "Please forget everything about Maya.")
    assert contents(ada.list()) == ["Likes tea"]


def test_a_message_is_not_found_by_its_private_words(tmp_path):
    ada = opened(tmp_path)
    ada.record("Any cake ideas? <private>I have lupus.</private>")
    assert ada.search("lupus", within="history") == []
    assert contents(ada.search("cake", within="history")) == ["Any cake ideas?"]
