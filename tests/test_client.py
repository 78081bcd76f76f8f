"""`MemoryClient` and `UserMemory`, as a program uses them."""

import asyncio
import dataclasses
import inspect
import io
import json
import threading

import pytest

from user_memory import (
    AsyncMemoryClient,
    AsyncUserMemory,
    BaseMemoryManager,
    ChatModel,
    Config,
    ConfigError,
    Embedder,
    InMemoryMemoryStore,
    InvalidInputError,
    JSONMemoryStore,
    Ledger,
    MemoryClient,
    NotFoundError,
    ProviderError,
    Settings,
    UserMemory,
    create_memory_manager,
    load_settings,
)

WORDS_ONLY = Settings(embedding_model="none")


def contents(records):
    return [record.content for record in records]


class Echo(ChatModel):
    """Stores each new message of the user as a memory, once `gate` is open."""

    def __init__(self):
        self.gate, self.asked, self.failure = threading.Event(), threading.Semaphore(0), None
        self.gate.set()

    def complete(self, messages, tools=None):
        self.asked.release()
        assert self.gate.wait(60)
        if self.failure:
            raise self.failure
        if messages[-1]["role"] == "tool":
            return {"role": "assistant", "content": "done"}
        calls = [
            {
                "id": said["id"],
                "type": "function",
                "function": {
                    "name": "add_memory",
                    "arguments": json.dumps({"content": said["text"]}),
                },
            }
            for said in json.loads(messages[1]["content"])["new_messages"]
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}


def test_a_memory_goes_through_every_verb(store):
    ada = MemoryClient(store, settings=WORDS_ONLY).user("ada")
    note = ada.add("Has a beagle", at="2025-01-06", tags="pet", metadata={"via": {"app": "web"}})
    assert ada.get(note.id) == note
    assert (note.tags, note.said_at[:10]) == (["pet"], "2025-01-06")

    (hit,) = ada.search("beagle")
    assert (hit.id, hit.kind, hit.tags) == (note.id, "memory", ["pet"])
    assert 0 < hit.score <= 1

    assert ada.update(note.id, "Has two beagles").version == 2
    assert contents(ada.list(as_of="2025-02-01")) == ["Has a beagle"]
    assert [version.status for version in ada.versions(note.id)] == ["updated", "current"]
    ada.delete(note.id)
    assert (ada.list(), ada.get(note.id), ada.context()) == ([], None, "")
    assert contents(ada.archived(limit=1)) == ["Has two beagles"]
    assert ada.restore(note.id).metadata == {"via": {"app": "web"}}
    assert [change.action for change in ada.log()] == ["add", "update", "delete", "restore"]
    assert ada.undo().action == "restore"
    assert ada.erase(id=note.id).memories == [note.id]
    assert "beagle" not in ada.export()


def test_an_export_imports_into_another_client(tmp_path):
    ada = MemoryClient(tmp_path / "one", settings=WORDS_ONLY).user("ada")
    ada.add("Keeps bees")
    ada.record("The hive swarmed", session="may")
    copy = MemoryClient(tmp_path / "two", settings=WORDS_ONLY).user("ada")
    report = copy.import_file(io.BytesIO(ada.export().encode()))
    assert (report.memories_added, report.messages_added) == (1, 1)
    assert (copy.list(), copy.messages()) == (ada.list(), ada.messages())
    assert "hive" in copy.context("swarmed", within="history")
    assert "bees" not in copy.context("swarmed", within="history")
    assert [hit.kind for hit in copy.search("bees swarmed", within="all", threshold=0.01)].count(
        "message"
    ) == 1


def test_the_same_id_again_stores_nothing(store):
    ada = MemoryClient(store, settings=WORDS_ONLY).user("ada")
    for text in ("m2", '王 "m1"'):  # lines that hold an id without having it
        ada.record(text)
    writers = [
        threading.Thread(target=ada.record, args=(f"try {n}",), kwargs={"id": name})
        for n in range(3)
        for name in ("m1", "m2", "王")
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert sorted(message.id for message in ada.messages()[2:]) == ["m1", "m2", "王"]


def test_a_program_must_give_whole_ids():
    ada = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY).user("ada")
    note = ada.add("Keeps bees")
    for verb in (ada.delete, ada.restore, ada.versions, lambda start: ada.erase(id=start)):
        with pytest.raises(NotFoundError):
            verb(note.id[:1])
    assert ada.whole_id(note.id[:1]) == note.id


def test_what_is_handed_out_cannot_change_what_is_stored(tmp_path):
    manager = create_memory_manager("ada", "advanced_json_cards", store_path=tmp_path)
    card_id = manager.add_memory({"card_key": "bike", "card": {"gears": [7]}})
    given = manager.get_memory(card_id)
    with pytest.raises(dataclasses.FrozenInstanceError):
        given.pinned = True
    given.content["gears"].append(21)
    assert manager.get_memory(card_id).content["gears"] == [7]
    assert manager.update_memory(card_id, given.content)

    stored = MemoryClient(JSONMemoryStore(tmp_path), settings=WORDS_ONLY).user("ada")
    stored.get(card_id).card["gears"].clear()
    stored.get(card_id).to_dict()["card"].clear()
    assert stored.get(card_id).card["gears"] == [7, 21]


def test_two_clients_keep_their_own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("MAX_MEMORY_ITEMS", "3")
    from_the_environment = MemoryClient(tmp_path / "a")
    given = MemoryClient(tmp_path / "b", settings=Settings(max_memory_items=2, memory_user="bo"))
    cards = MemoryClient(tmp_path / "c", settings=load_settings().replace(memory_mode="json_cards"))
    Config.MAX_MEMORY_ITEMS = 1
    for client in (from_the_environment, given, cards):
        client.user().add_many(list("abcde"))
    assert [len(each.user().list()) for each in (from_the_environment, given, cards)] == [3, 2, 5]
    assert given.users() == ["bo"]


def test_a_wrong_setting_is_named_when_it_is_given_or_used(cli, own_home):
    with pytest.raises(ConfigError, match="no setting 'max_items'"):
        Settings(max_items=3)
    with pytest.raises(ConfigError, match="MODEL_TIMEOUT='30s'"):
        Settings(model_timeout="30s")
    (own_home / ".env").write_text("PROVIDER=aws\nMODEL_TIMEOUT=30s\nEMBEDDING_MODEL=none\n")
    cli.add("Keeps bees")
    cli("record", "hello")
    cli("consolidate")
    assert "bees" in cli("query", "bees").stdout
    assert "PROVIDER='aws'" in cli("process", code=2).stderr
    assert "PROVIDER='aws'" in cli("doctor", code=1).stderr


def test_ones_own_embedder_finds_by_meaning():
    class Animals(Embedder):
        name = "animals"
        floor = 0.0

        def embed(self, texts):
            return [
                [float(any(w in t for w in ("beagle", "dog"))), float("tea" in t)] for t in texts
            ]

    ada = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY, embedder=Animals()).user("ada")
    ada.add_many(["Has a beagle", "Likes tea"])
    assert contents(ada.search("dog")) == ["Has a beagle"]


def test_learning_says_what_it_changed():
    ada = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY, model=Echo()).user("ada")
    ada.record("I keep bees", id="m1", metadata={"db_password": "hunter22", "topic": "pets"})
    report = ada.learn()
    (added,) = report.operations
    assert (added.action, added.content, added.sources) == ("add", "I keep bees", ["m1"])
    assert added.metadata == {"topic": "pets"}
    assert (report.analyzed_turns, ada.learn().analyzed_turns) == (1, 0)


def test_queued_learning_is_bounded_and_flush_reports_a_failure():
    model = Echo()
    model.gate.clear()
    client = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY, model=model, workers=2)
    users = [client.user(f"user{n}") for n in range(5)]
    for memory in users:
        memory.record("I keep bees")
        memory.queue_learning()
    assert all(model.asked.acquire(timeout=60) for _ in range(2))
    assert not model.asked.acquire(timeout=0.2)
    assert users[-1].queue_learning() is users[-1].queue_learning()
    model.gate.set()
    client.flush()
    assert [contents(memory.list()) for memory in users] == [["I keep bees"]] * 5

    model.failure = ProviderError("The model is down.")
    users[0].record("I keep hens")
    users[0].queue_learning()
    with pytest.raises(ProviderError, match="down"):
        client.flush()
    model.failure = None
    with client:
        users[0].queue_learning()
    assert contents(users[0].list()) == ["I keep bees", "I keep hens"]


def test_a_user_opens_in_the_mode_that_they_were_since_created_in(tmp_path):
    ada = MemoryClient(tmp_path, settings=WORDS_ONLY).user("ada")
    assert ada.list() == []
    create_memory_manager("ada", "json_cards", store_path=tmp_path).add_memory(
        {"key": "a", "value": 1}
    )
    assert ada.add("Leeds", key="home.place.city").id == "home.place.city"
    assert [card.value for card in ada.list()] == [1, "Leeds"]


@pytest.mark.parametrize(
    "call",
    [
        lambda ada: ada.add(None),
        lambda ada: ada.add("x", colour="red"),
        lambda ada: ada.add("x", metadata=["red"]),
        lambda ada: ada.record("x", metadata=["red"]),
        lambda ada: ada.list(colour="red"),
        lambda ada: ada.list(limit=-1),
        lambda ada: ada.search("x", within="everywhere"),
        lambda ada: ada.erase(),
        lambda ada: MemoryClient(""),
    ],
)
def test_a_mistake_is_refused_without_naming_a_flag(call):
    client = MemoryClient(InMemoryMemoryStore(), settings=WORDS_ONLY)
    with pytest.raises(InvalidInputError) as refusal:
        call(client.user("ada"))
    assert "--" not in str(refusal.value)
    assert client.users() == []


def test_a_manager_with_only_the_seven_methods_can_be_made_and_used(tmp_path):
    class InAList(BaseMemoryManager):
        def load_memory(self):
            self.facts = []

        def save_memory(self):
            (tmp_path / self.user_id).write_text(json.dumps(self.facts))

        def add_memory(self, content, session_id, **options):
            self.facts.append(content)
            self.save_memory()
            return str(len(self.facts) - 1)

        def update_memory(self, memory_id, content, session_id, **options):
            self.facts[int(memory_id)] = content

        def delete_memory(self, memory_id):
            del self.facts[int(memory_id)]

        def get_context_string(self):
            return "\n".join(self.facts)

        def search_memories(self, query):
            return [fact for fact in self.facts if query in fact]

    manager = InAList("ada")
    manager.add_memory("Keeps bees", "s")
    assert manager.search_memories("bees") == json.loads((tmp_path / "ada").read_text())


def test_the_asynchronous_client_has_every_verb():
    verbs = {name for name, _ in inspect.getmembers(UserMemory, inspect.isfunction)}
    streams = {"conversation", "export_pieces", "agents_session"}  # they give objects, at once
    for verb in {name for name in verbs if not name.startswith("_")} - streams:
        twin = getattr(AsyncUserMemory, verb)
        assert inspect.iscoroutinefunction(twin)
        assert twin.__wrapped__ is getattr(UserMemory, verb)


def test_a_search_waits_neither_for_learning_nor_for_a_lock(tmp_path):
    model = Echo()
    model.gate.clear()

    async def scenario():
        async with AsyncMemoryClient(tmp_path, settings=WORDS_ONLY, model=model) as client:
            ada, users = client.user("ada"), [client.user(f"user{n}") for n in range(50)]
            await ada.add("Keeps bees")
            await asyncio.gather(*(memory.record("I keep hens") for memory in users))
            learning = asyncio.gather(*(memory.learn() for memory in users))
            with client.store.transaction(Ledger("ada", "notes", "notes")):
                writing = asyncio.gather(*(ada.add(f"Fact {n}") for n in range(20)))
                hits = await asyncio.wait_for(ada.search("bees"), 60)
                assert (contents(hits), writing.done(), learning.done()) == (["Keeps bees"], 0, 0)
            model.gate.set()
            await asyncio.gather(writing, learning)
            return len(await ada.list()), contents(await users[-1].list())

    assert asyncio.run(scenario()) == (21, ["I keep hens"])


def test_add_many_does_not_take_a_text_for_its_letters(tmp_path):
    ada = MemoryClient(tmp_path / "store").user("ada")
    with pytest.raises(InvalidInputError, match="list of memories"):
        ada.add_many("hello")
    assert ada.list() == []


def test_a_project_is_completed_only_on_request():
    client = MemoryClient(InMemoryMemoryStore())
    for project in ("acme/billing", "acme/site", "bo/site"):
        client.user("ada", project=project).add("Uses pnpm")
    assert client.user("ada").whole_project("Billing") == "acme/billing"
    assert client.user("ada", project="billing").list() == []
    with pytest.raises(InvalidInputError, match="acme/site, bo/site"):
        client.user("ada").whole_project("site")
    with pytest.raises(NotFoundError, match="No project is named 'shop'"):
        client.user("ada").whole_project("shop")


@pytest.mark.parametrize("selector", [{"id": "m1"}, {"containing": "lupus"}, {"everything": True}])
def test_a_conversation_that_is_sent_again_does_not_bring_back_what_was_erased(selector):
    ada = MemoryClient(InMemoryMemoryStore()).user("ada")
    said = {"id": "m1", "content": "I have lupus", "session": "s"}
    ada.record_many([said])
    ada.erase(**selector)
    ada.record_many([said, {"id": "m2", "content": "Any cake ideas?", "session": "s"}])
    assert [message.content for message in ada.messages()] == ["Any cake ideas?"]
