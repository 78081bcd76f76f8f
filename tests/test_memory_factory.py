import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.model_server import KEY, ModelServer
from tests.support import engine_of, files_holding
from user_memory import (
    AgentExperience,
    AgentMemoryConfig,
    ConfigError,
    Fact,
    FAISSVectorStoreConfig,
    InMemoryMemoryStore,
    InvalidInputError,
    JSONMemoryStore,
    MemoryAIMessage,
    MemoryBase,
    MemoryClient,
    MemoryConfig,
    MemoryFactory,
    MemoryHumanMessage,
    MemorySummary,
    MemoryToolMessage,
    MessageMetadata,
    MilvusVectorStoreConfig,
    NotFoundError,
    OpenAIEmbeddingConfig,
    UserProfile,
    create_memory_manager,
)

LONG_TERM = AgentMemoryConfig(enable_long_term=True)
ANN = {"user_id": "ann"}


def said(content, kind=MemoryHumanMessage, **metadata):
    return kind(content=content, metadata=MessageMetadata(**{**ANN, **metadata}))


def contents(items):
    return [item.content for item in items]


@pytest.fixture
def memory(store):
    MemoryFactory.init(custom_memory_store=store, config=MemoryConfig(provider="aworld"))
    return MemoryFactory.instance()


def test_the_instance_is_shared_and_in_memory_by_default(own_home):
    MemoryFactory.init()
    memory = MemoryFactory.instance()
    memory.add(MemoryHumanMessage(content="test"))
    assert isinstance(memory, MemoryBase)
    assert isinstance(memory.store, InMemoryMemoryStore)
    assert len(MemoryFactory.instance().get_all()) == 1
    assert list(own_home.iterdir()) == []
    with pytest.raises(ConfigError, match="Supported: aworld"):
        MemoryFactory.init(config=MemoryConfig(provider="other"))


def test_filters_ordering_and_paging(memory, store):
    for day, topic in ((3, "food"), (1, "food"), (2, "work")):
        stamp = datetime(2024, 5, day, 23, 30)
        memory.add(said(f"day {day}", topic=topic, task_id=f"t{day}", rank=-day, timestamp=stamp))
    memory.add(said("not hers", user_id="bob", topic="food"))
    later = MemoryFactory.init(custom_memory_store=store)

    assert contents(later.get(ANN)) == ["day 1", "day 2", "day 3"]
    assert contents(later.get_all(filters=ANN, limit=1, offset=1)) == ["day 2"]
    assert contents(later.get_all(ANN, order_by="rank")) == ["day 3", "day 2", "day 1"]
    assert contents(later.get_all({"task_id": "t2"})) == ["day 2"]
    assert contents(later.get_all({**ANN, "since": "2024-05-02", "until": "2024-05-02"})) == [
        "day 2"
    ]
    assert contents(later.history("ann:food")) == ["day 1", "day 3"]
    assert later.get_first({"topic": "none"}) is None
    latest = later.get_first(filters=ANN, order_by="timestamp", descending=True)
    assert latest.metadata.timestamp == datetime(2024, 5, 3, 23, 30, tzinfo=UTC)
    assert latest.metadata.topic == latest.metadata["topic"] == "food"
    assert later.get(latest.id) == latest
    with pytest.raises(InvalidInputError, match="user_id"):
        later.get_all({"user_id": None})


def test_delete_is_soft_and_needs_a_filter(memory):
    message = memory.add(said("I keep bees", session_id="old"))
    fact = memory.add(said("Keeps bees", Fact, session_id="old"))
    memory.add(said("hello", session_id="new"))
    for nothing in (None, {}, {"session_id": None}, {**ANN, "session_id": None}):
        with pytest.raises(InvalidInputError):
            memory.delete(nothing)
    assert memory.delete({"session_id": "old"}) == 2
    assert contents(memory.get_all(ANN)) == ["hello"]
    assert memory.search("bees", filters=ANN) == []
    for item_id in (message, fact):
        assert memory.history(item_id)[0].archived_at
        assert memory.restore(item_id)
    assert len(memory.get_all(ANN)) == 3


def test_an_item_added_again_under_its_id_has_versions(memory):
    fact = said("Lives in Leeds", Fact)
    memory.add(fact)
    memory.add(fact.model_copy(update={"content": "Lives in York"}))
    assert contents(memory.history(fact.id)) == ["Lives in Leeds", "Lives in York"]


def test_retention_archives_or_erases_by_age(tmp_path):
    memory = MemoryFactory.init(JSONMemoryStore(tmp_path))
    for kind in (MemoryHumanMessage, Fact):
        memory.add(said("marrowick", kind, timestamp=datetime(2020, 1, 1)))
    memory.add(said("recent"))
    assert memory.apply_retention(timedelta(days=30)) == 2
    assert files_holding(tmp_path, "marrowick")
    assert memory.apply_retention(timedelta(days=30), ANN, erase=True) == 2
    assert not files_holding(tmp_path, "marrowick")
    assert contents(memory.get_all()) == ["recent"]


def test_messages_lead_to_a_profile_facts_and_experience_across_sessions(memory):
    task = {"session_id": "s1", "task_id": "t1", "agent_id": "guide", "application_id": "maps"}
    calls = [{"id": "c1", "function": {"name": "find_route", "arguments": "{}"}}]

    async def scenario():
        await memory.add(said("I keep bees."), AgentMemoryConfig())
        for item in (
            said("I love hiking in the Alps.", role="user", **task),
            said("I went to Norway last year. Can you plan a route?", **task),
            MemoryAIMessage(tool_calls=calls, metadata=MessageMetadata(**ANN, **task)),
            said("3 routes", MemoryToolMessage, **task),
            said("Take the ridge route.", MemoryAIMessage, **task),
            said("I love hiking in Wales.", user_id="bob"),
        ):
            await memory.add(item, agent_memory_config=LONG_TERM)
        return await asyncio.gather(
            memory.retrival_user_profile(
                user_id="ann", user_input="What gear for my next hike?", limit=3
            ),
            memory.retrival_facts(
                user_id="ann", user_input="Tell me about my previous trips.", limit=5
            ),
            memory.retrival_agent_experience("guide", "planning a route", user_id="ann"),
            memory.retrieve_facts("ann", "hiking", filters={"application_id": "other"}),
            memory.retrieve_facts("ann", "Tell me about my previous trips.", threshold=0.99),
            memory.retrieve_facts("ann", "bees"),
        )

    profile, facts, experience, *nothing = asyncio.run(scenario())
    assert contents(profile) == ["I love hiking in the Alps."]
    assert "I went to Norway last year." in contents(facts)
    assert "find_route" in experience[0].content
    assert nothing == [[], [], []]
    assert memory.get_all({**ANN, "role": "assistant"})[0].tool_calls == calls


def test_add_stores_however_it_is_called():
    memory = MemoryFactory.init()

    async def forgets_to_await():
        memory.add(said("I keep hens."), LONG_TERM)

    memory.add(said("I keep bees."), LONG_TERM)
    assert memory.get(asyncio.run(memory.add(said("I play piano."), LONG_TERM)))
    asyncio.run(forgets_to_await())
    assert len(memory.get_all({"memory_type": ["fact", "user_profile"]})) == 3


def test_awaited_work_leaves_the_event_loop_free(words_only):
    class Gated(InMemoryMemoryStore):
        """A read goes on only once the loop has had a turn."""

        loop = None

        def read(self, user_id):
            if self.loop:
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop).result(timeout=20)
            return super().read(user_id)

    memory = MemoryFactory.init(Gated())
    memory.add(said("hello"))

    async def scenario():
        memory.store.loop = asyncio.get_running_loop()
        await memory.add(said("I keep bees."), LONG_TERM)
        return await memory.retrieve_facts("ann", "bees")

    assert contents(asyncio.run(scenario())) == ["I keep bees."]


def test_a_long_session_gets_a_summary_and_keeps_its_turns():
    memory, config = MemoryFactory.init(), AgentMemoryConfig(enable_summary=True, summary_rounds=2)
    for place in ("Lisbon", "Porto", "Faro", "Braga"):
        memory.add(said(f"The trip goes through {place}.", session_id="s", task_id="t"), config)
    (summary,) = memory.get_all({"memory_type": "summary", "task_id": "t"})
    assert isinstance(summary, MemorySummary)
    assert "Lisbon" in summary.content
    assert summary.id in [hit.id for hit in memory.search("Lisbon", filters=ANN)]
    assert len(memory.get_all({"memory_type": "message"})) == 4


@pytest.mark.parametrize("mode", ["notes", "advanced_json_cards"])
def test_it_shares_a_store_with_the_command_line(cli, mode):
    cli.add("My line manager is Priya", "--user", "ann", "--memory-mode", mode)
    memory = MemoryFactory.init(JSONMemoryStore(cli.store))
    found = asyncio.run(memory.retrieve_facts("ann", "Who is my boss?"))
    assert contents(found) == ["My line manager is Priya"]
    memory.add(said("I keep bees."), LONG_TERM)
    memory.add(said("Is left-handed", UserProfile))
    memory.add(said("Retrying fixed it", AgentExperience, agent_id="guide"))
    context = cli("show", "--user", "ann").stdout
    assert [word in context for word in ("bees", "left-handed", "Retrying")] == [True, True, False]


@pytest.mark.parametrize("backend", ["faiss", "milvus"])
def test_another_vector_store_keeps_users_apart(tmp_path, backend):
    vectors = {
        "faiss": FAISSVectorStoreConfig(index_path=str(tmp_path / "faiss")),
        "milvus": MilvusVectorStoreConfig(uri=str(tmp_path / "milvus.db")),
    }[backend]
    memory = MemoryFactory.init(config=MemoryConfig(vector_store_config=vectors))
    for user, name in (("ann", "Priya"), ("bob", "Zed")):
        memory.add(said(f"My line manager is {name}", Fact, user_id=user))
        found = asyncio.run(memory.retrieve_facts(user, "Who is my boss?"))
        assert contents(found) == [f"My line manager is {name}"]
    assert list(tmp_path.iterdir())


def test_an_embedding_endpoint_is_used_when_it_is_given():
    with ModelServer() as server:
        endpoint = OpenAIEmbeddingConfig(model="small", api_key=KEY, base_url=server.url)
        memory = MemoryFactory.init(config=MemoryConfig(embedding_config=endpoint))
        memory.add(said("Keeps bees", Fact))
        assert contents(memory.search("bees", filters=ANN)) == ["Keeps bees"]
    assert {"bees", "Keeps bees"} <= set(server.embedded)
    assert KEY not in repr(memory.config)


def test_an_id_that_two_users_have_needs_the_user(words_only):
    memory = MemoryFactory.init()
    for user in ("ann", "7"):
        create_memory_manager(user, "json_cards", store=memory.store).add_memory(
            {"key": "name", "value": user}
        )
    for call in (memory.get, memory.history, memory.delete, memory.restore):
        with pytest.raises(NotFoundError, match="user_id"):
            call("general.info.name")
    assert contents(memory.history("general.info.name", "ann")) == ["ann"]
    assert contents(memory.get_all({"user_id": 7})) == ["7"]


def test_a_programs_own_summary_is_deleted_softly_and_erased_by_retention(tmp_path, words_only):
    memory = MemoryFactory.init(JSONMemoryStore(tmp_path))
    summary = memory.add(said("marrowick", MemorySummary, timestamp=datetime(2020, 1, 1)))
    assert (memory.delete(summary), memory.get(summary)) == (1, None)
    assert memory.restore(summary)
    assert memory.get(summary).content == "marrowick"
    memory.apply_retention(timedelta(days=1), erase=True)
    assert not files_holding(tmp_path, "marrowick")


def test_the_articles_threshold_finds_the_hiking_fact_and_nothing_unrelated():
    memory = MemoryFactory.init()

    async def scenario():
        await memory.add(said("I love hiking in the Alps.", task_id="a", role="user"), LONG_TERM)
        await memory.add(UserProfile(content="My tax adviser is Gord.", user_id="ann"))
        return await memory.retrival_user_profile(
            user_id="ann", user_input="What gear should I bring for my next hike?", threshold=0.7
        )

    (hit,) = asyncio.run(scenario())
    assert (hit.content, hit.score >= 0.7) == ("I love hiking in the Alps.", True)


def test_an_items_further_arguments_are_honoured_or_refused(words_only):
    memory = MemoryFactory.init()
    memory.add(Fact(content="Is in Rome", user_id="eve", expires="2999-01-01", pinned=True))
    (stored,) = create_memory_manager("eve", store=memory.store).list_memories()
    assert (stored.expires_at[:4], stored.pinned) == ("2999", True)
    for wrong in ("text", MemoryHumanMessage(content="hello", pinned=True)):
        with pytest.raises(InvalidInputError):
            memory.add(wrong)
    assert memory.store.users() == ["eve"]


def test_each_agent_keeps_a_fact_that_both_were_told():
    memory = MemoryFactory.init()
    for agent in "AB":
        memory.add(said("I am allergic to figs.", agent_id=agent), LONG_TERM)
    create_memory_manager("ann", store=memory.store).consolidate_memories()
    for agent in "AB":
        assert (
            len(memory.get_all({"agent_id": agent, "memory_type": ["fact", "user_profile"]})) == 1
        )


def test_a_message_that_is_added_again_is_stored_once(store, words_only):
    memory, message = MemoryBase(store), said("I keep bees.")
    memory.add(message)
    memory.add(message)
    memory.add(message.model_copy(update={"content": "The same id, with other words."}))
    assert len(memory.get_all(ANN)) == 2


def test_the_loop_runs_on_while_another_writer_has_the_lock(tmp_path, words_only):
    memory = MemoryBase(JSONMemoryStore(tmp_path))

    async def scenario():
        with engine_of(create_memory_manager("ann", store_path=tmp_path)).edit("held", ""):
            adds = [memory.add(Fact(content=f"Fact {n}", user_id="ann")) for n in range(3)]
            await asyncio.sleep(0)
        await adds[0]
        return contents(memory.get_all(ANN))

    assert asyncio.run(scenario()) == ["Fact 0", "Fact 1", "Fact 2"]


def test_a_page_of_one_session_reads_no_other(tmp_path, words_only):
    class Counting(JSONMemoryStore):
        def messages(self, user_id, after=0):
            raise AssertionError("It read the whole history.")

    memory = MemoryBase(Counting(tmp_path))
    for number in range(30):
        memory.add(said(f"Message {number}", session_id=f"s{number % 3}"))
    page = memory.get_all({**ANN, "session_id": "s1"}, limit=2)
    assert contents(page) == ["Message 1", "Message 4"]


def test_a_user_who_was_only_read_opens_in_their_later_mode(words_only):
    memory = MemoryFactory.init()
    assert memory.get_all(ANN) == []
    create_memory_manager("ann", "json_cards", store=memory.store).add_memory({"value": "Leeds"})
    assert contents(memory.get_all(ANN)) == ["Leeds"]


def test_an_id_can_be_awaited_again_and_by_several_at_once(words_only):
    memory, message = MemoryFactory.init(), said("Hello")

    async def scenario():
        added = memory.add(message, LONG_TERM)
        together = await asyncio.gather(asyncio.create_task(added), asyncio.create_task(added))
        return [*together, await added, await added]

    assert asyncio.run(scenario()) == [message.id] * 4
    added = memory.add(message)
    assert [asyncio.run(added), asyncio.run(added)] == [message.id] * 2


def test_a_negative_limit_is_refused(words_only):
    memory = MemoryFactory.init()
    manager = create_memory_manager("ann", store=memory.store)
    for call in (
        lambda: memory.get_all(ANN, limit=-1),
        lambda: memory.search("bees", limit=-1),
        lambda: asyncio.run(memory.retrieve_facts("ann", "bees", limit=-1)),
        lambda: manager.search_memories("bees", limit=-1),
    ):
        with pytest.raises(InvalidInputError, match="limit"):
            call()


def test_with_several_users_a_search_or_a_delete_must_say_whose(memory, words_only):
    for user in ("ann", "bob"):
        memory.add(said("Booked a train", AgentExperience, user_id=user, agent_id="guide"))
        if user == "ann":
            assert len(memory.search("train")) == 1

    def experience(**whose):
        return asyncio.run(memory.retrieve_agent_experience("guide", "train", **whose))

    for call in (
        lambda: memory.search("train"),
        lambda: memory.delete({"agent_id": "guide"}),
        lambda: memory.delete({"user_id": [None]}, all_users=True),
        lambda: memory.add(Fact(content="Keeps bees", user_id=None)),
        lambda: experience(user_id=None),
        experience,
    ):
        with pytest.raises(InvalidInputError, match="user_id"):
            call()
    assert [item.metadata.user_id for item in experience(user_id="bob")] == ["bob"]
    assert len(experience(all_users=True)) == len(memory.search("train", all_users=True)) == 2
    assert memory.delete({"agent_id": "guide"}, all_users=True) == 2


@pytest.mark.parametrize("mode", ["notes", "json_cards"])
def test_an_agent_id_is_the_agent_scope(store, mode, words_only):
    memory, client = MemoryBase(store), MemoryClient(store)
    client.user("ann", mode=mode, agent="coach").add("Runs on Sundays")
    fact_id = memory.add(said("Keeps bees", Fact, agent_id="coach"))
    memory.add(said("Remember that I keep hens.", agent_id="coach"), LONG_TERM)
    assert memory.get(fact_id).metadata.agent_id == "coach"
    assert len(memory.get_all({"agent_id": "coach"})) == 4
    for agent, sees in (("coach", True), ("cook", False)):
        context = client.user("ann", agent=agent).context()
        assert ["bees" in context, "hens" in context] == [sees, sees]
    client.user("ann", agent="coach").erase(everything=True)
    assert memory.get_all(ANN, include_deleted=True) == []


def test_items_with_an_agent_id_in_their_metadata_alone_are_still_found(memory, words_only):
    ann = MemoryClient(memory.store).user("ann")
    ann.add("Keeps bees", metadata={"agent_id": "coach", "memory_type": "fact"})
    ann.record("Hello", metadata={"agent_id": "coach"})
    assert contents(memory.get_all({"agent_id": "coach"})) == ["Keeps bees", "Hello"]
