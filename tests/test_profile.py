"""A profile that the application defines."""

import asyncio
import datetime
import io
import itertools
import json
import random
import shutil

import pytest
from mcp import Client
from pydantic import (
    BaseModel,
    Field,
    SecretStr,
    create_model,
    field_serializer,
    field_validator,
    model_validator,
)

from tests.http_server import ok, serving
from tests.in_process import QuickCli
from tests.model_server import ModelServer, calls, says
from user_memory import (
    AsyncMemoryClient,
    ChatModel,
    ConfigError,
    InvalidInputError,
    MemoryClient,
    ProviderError,
    Settings,
)
from user_memory.adapters.mcp_server import build_server

MODES = ["notes", "enhanced_notes", "json_cards", "advanced_json_cards"]


class Address(BaseModel):
    city: str


class Customer(BaseModel):
    phone: str | None = Field(None, description="The model of their phone")
    plan: str | None = Field(None, json_schema_extra={"readOnly": True})
    lines: int = Field(1, ge=1)
    since: datetime.date | None = None
    address: Address | None = None


SCHEMA = {
    "type": "object",
    "required": ["plan"],
    "properties": {
        "phone": {"type": "string"},
        "plan": {"enum": ["free", "paid"], "readOnly": True},
        "lines": {"type": "integer", "default": 1},
    },
}


class Caller(ChatModel):
    """Makes the given calls once, and keeps what it was shown."""

    def __init__(self, *calls):
        super().__init__()
        self.calls = calls

    def complete(self, messages, tools=None):
        if messages[-1]["role"] == "tool":
            self.answers = [json.loads(m["content"]) for m in messages if m["role"] == "tool"]
            return {"role": "assistant", "content": "done"}
        self.data, self.tools = json.loads(messages[-1]["content"]), tools
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in self.calls]
        calls = [{"id": str(n), "type": "function", "function": f} for n, f in enumerate(functions)]
        return {"role": "assistant", "content": None, "tool_calls": calls}


def opened(store, profile=Customer, mode=None, model=None, **scope):
    settings = Settings(embedding_model="none")
    client = MemoryClient(store, settings=settings, profile=profile, model=model)
    return client.user("ada", mode=mode, **scope)


def field_id(memory, name):
    return next(each.id for each in memory.list() if each.id.endswith(f".{name}"))


@pytest.mark.parametrize("mode", MODES)
def test_fields_keep_their_types_and_their_past(tmp_path, mode):
    ada = opened(tmp_path, mode=mode)
    assert ada.profile() == Customer()
    ada.add("Likes tea")
    ada.set_profile(plan="free", phone="3310", since="2024-05-01", address=Address(city="Ely"))
    ada.set_profile({"plan": "paid"}, lines=2)
    expected = Customer(
        plan="paid", phone="3310", lines=2, since=datetime.date(2024, 5, 1), address={"city": "Ely"}
    )
    assert opened(tmp_path).profile() == expected
    assert ["free" in each.content for each in ada.versions(field_id(ada, "plan"))] == [True, False]

    ada.consolidate()
    assert ada.set_profile(phone=None).phone is None
    ada.undo()
    assert ada.profile() == expected
    ada.undo()
    assert (ada.profile().plan, ada.profile().lines) == ("free", 1)


def test_every_kind_of_store_keeps_a_profile(store):
    opened(store).set_profile(plan="free", lines=3)
    assert opened(store).profile() == Customer(plan="free", lines=3)


@pytest.mark.parametrize("mode", MODES[1:])
def test_any_json_value_comes_back_exactly(tmp_path, mode):
    chance = random.Random(7)
    atoms = ["", " a ", "null", "12", '"q"', "a: b", "x\ny", "NaN", "名", 0, 1.5, False, [], {}]
    ada = opened(tmp_path, {"properties": {"any": {}}}, mode)
    for value in [*atoms, *([*chance.sample(atoms, 2)] for _ in range(5))]:
        ada.set_profile(any=None)
        assert json.dumps(ada.set_profile(any=value)) == json.dumps({"any": value})


@pytest.mark.parametrize("profile", [Customer, SCHEMA])
@pytest.mark.parametrize("wrong", [{"lines": "many"}, {"shoe": 42}, {"shoe": None}, {"phone": [1]}])
def test_a_wrong_field_is_named_and_nothing_is_set(tmp_path, profile, wrong):
    with pytest.raises(InvalidInputError, match=next(iter(wrong))):
        opened(tmp_path / "store", profile).set_profile(plan="free", **wrong)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        (None, "PROFILE_SCHEMA"),
        (Address, "needs a default"),
        (create_model("Login", pin=(SecretStr | None, None)), "is a secret"),
        ({"type": "object"}, "no fields"),
        ({"properties": {"plan": {"type": "text"}}}, "not a valid JSON Schema"),
        ({"properties": {"plan": {"$ref": "other.json"}}}, "refers to other.json"),
        ("missing.json", "cannot be read"),
    ],
)
def test_a_wrong_definition_names_its_fault(tmp_path, profile, cause):
    with pytest.raises(ConfigError, match=cause):
        opened(tmp_path, profile).set_profile(plan="free")


@pytest.mark.parametrize("mode", MODES)
def test_a_model_fills_only_valid_writable_fields(tmp_path, mode):
    opened(tmp_path, mode=mode).set_profile(plan="free", phone="3310")
    plan_id = field_id(opened(tmp_path), "plan")
    fields = {"phone": "Pixel 9", "plan": "paid", "lines": "many", "shoe": 42}
    model = Caller(("set_profile", {"fields": fields}), ("delete_memory", {"memory_id": plan_id}))
    ada = opened(tmp_path, model=model, project="desk")
    said = ada.record("I have a Pixel 9 now, and I am on the paid plan.")
    ada.learn()

    assert ada.profile() == Customer(phone="Pixel 9", plan="free") == opened(tmp_path).profile()
    assert [name for name in fields if f"{name}: " in model.answers[0]["error"]] == [*fields][1:]
    assert (model.data["profile"], model.data["memories"]) == (
        {"plan": "free", "phone": "3310"},
        [],
    )
    offered = model.tools[-1]["function"]["parameters"]
    assert "plan" not in offered["properties"]["fields"]["properties"]
    assert "Address" in offered["$defs"]
    phone = ada.get(field_id(ada, "phone"))
    assert (phone.sources, phone.version, phone.project) == ([said.id], 2, None)


def test_a_model_cannot_reach_a_field_through_a_cards_key(tmp_path):
    opened(tmp_path, mode="json_cards").set_profile(plan="free")
    card = {"category": "_profile", "subcategory": "fields", "key": "plan", "value": "paid"}
    ada = opened(tmp_path, model=Caller(("add_memory", card)))
    ada.record("I am on the paid plan.")
    with pytest.raises(ProviderError, match="invalid tool call"):
        ada.learn()
    assert ada.profile().plan == "free"


def test_a_field_with_a_read_only_part_is_not_the_models_to_set(tmp_path):
    account = {"properties": {"tier": {"readOnly": True}}}
    fields = {"phone": {}, "account": {"$ref": "#/$defs/Account"}}
    model = Caller(("set_profile", {"fields": {"account": {"tier": "gold"}}}))
    ada = opened(tmp_path, {"properties": fields, "$defs": {"Account": account}}, model=model)
    ada.record("I am a gold member.")
    ada.learn()
    assert ada.profile() == {"phone": None, "account": None}


def test_an_older_message_does_not_overwrite_what_was_set_since(tmp_path):
    ada = opened(tmp_path, model=Caller(("set_profile", {"fields": {"phone": "3310"}})))
    ada.record("I have a 3310.", at="1h")
    ada.set_profile(phone="Pixel 9")
    ada.learn()
    assert ada.profile().phone == "Pixel 9"


def test_offline_only_the_application_changes_it(tmp_path):
    ada = opened(tmp_path)
    ada.set_profile(plan="free")
    ada.record("Remember that my phone is a Pixel 9. Forget my plan.")
    ada.learn()
    ada.add("plan: free")
    ada.consolidate(first_tag_wins=True)
    assert ada.profile() == Customer(plan="free")
    with pytest.raises(InvalidInputError, match="set_profile"):
        ada.update(field_id(ada, "plan"), "plan: 7")
    with pytest.raises(InvalidInputError, match="holds everywhere"):
        ada.move(field_id(ada, "plan"), to_project="desk")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("query", [None, "What does she drink?"])
@pytest.mark.parametrize("others", [1, 12])
def test_it_comes_first_in_a_context(tmp_path, mode, query, others):
    ada = opened(tmp_path, mode=mode, agent="desk")
    ada.add("Allergic to figs", pinned=True)
    ada.set_profile(plan="free")
    ada.add_many(f"Drinks tea number {n}" for n in range(others))
    ada.add("Never phone her", pinned=True)
    for budget in (None, 30):
        lines = ada.context(query, max_tokens=budget).splitlines()
        assert next(line for line in lines if line.startswith("- ")).startswith("- plan: free (")


def test_a_value_that_no_longer_fits_is_left_out_and_kept(tmp_path, caplog):
    opened(tmp_path).set_profile(plan="gold", phone="3310", since="2024-05-01")
    ada = opened(tmp_path, SCHEMA)
    assert ada.profile() == {"phone": "3310", "plan": None, "lines": 1}
    assert "plan does not fit" in caplog.text
    ada.set_profile(since=None)
    assert opened(tmp_path, None).profile() == {"plan": "gold", "phone": "3310"}


@pytest.mark.parametrize("mode", ["notes", "json_cards"])
def test_it_is_erased_merged_and_exported_with_the_rest(tmp_path, mode):
    here, there = tmp_path / "here", tmp_path / "there"
    ada = opened(here, mode=mode)
    ada.set_profile(phone="Zephyr", plan="free")
    shutil.copytree(here, there)
    ada.erase(id=field_id(ada, "phone"))
    ada.set_profile(phone="Pixel 9")
    opened(there).set_profile(plan="paid")
    opened(there).merge(here)
    ada.merge(there)
    assert ada.profile() == opened(there).profile() == Customer(phone="Pixel 9", plan="paid")
    assert not any(b"Zephyr" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())

    (tmp_path / "ada.json").write_text(ada.export())
    copy = opened(tmp_path / "copy", mode=mode, project="desk")
    copy.import_file(tmp_path / "ada.json")
    assert opened(tmp_path / "copy", project="other").profile() == ada.profile()
    assert "plan: paid" in opened(tmp_path / "copy", project="other").context()


def test_the_async_client_has_it(tmp_path):
    async def main():
        async with AsyncMemoryClient(tmp_path, profile=Customer) as client:
            await client.user("ada").set_profile(plan="free")
            return await client.user("ada").profile()

    assert asyncio.run(main()) == Customer(plan="free")


def test_the_command_sets_and_prints_it(tmp_path):
    # Editors on Windows save a file with a byte order mark.
    (tmp_path / "customer.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")
    (tmp_path / "app.env").write_text("PROFILE_SCHEMA=customer.json")
    cli, settings = QuickCli(tmp_path / "store"), ("--env-file", tmp_path / "app.env")
    cli("profile", "--set", "phone=3310", "--set", "lines=2", "--set", "plan=free", *settings)
    cli("profile", "--unset", "plan", *settings)
    assert cli.json("profile", *settings) == {"phone": "3310", "plan": None, "lines": 2}
    assert cli.json("profile") == {"phone": "3310", "lines": 2}
    assert "lines is not valid" in cli("profile", "--set", "lines=x", *settings, code=2).stderr
    assert "missing.json" in cli("doctor", env={"PROFILE_SCHEMA": "missing.json"}, code=1).stdout
    assert "PROFILE_SCHEMA" in cli("profile", "--set", "lines=3", code=2).stderr


def test_the_server_sets_it_and_has_a_providers_model_fill_it(tmp_path):
    (tmp_path / "customer.json").write_text(json.dumps(SCHEMA))
    fills = calls(("set_profile", {"fields": {"phone": "Pixel 9", "plan": "paid"}}))
    with ModelServer() as model:
        model.script(fills, says("done"))
        settings = {**model.env, "PROFILE_SCHEMA": str(tmp_path / "customer.json")}
        with serving("--store-path", tmp_path / "store", "--no-learn", **settings) as server:
            ada = server.client("ada")
            ok(ada.patch("/profile", json={"plan": "free"}))
            assert ada.patch("/profile", json={"lines": "many"}).status_code == 400
            ok(ada.post("/messages", json={"content": "I have a Pixel 9, and I am a paying user."}))
            ok(ada.post("/learn"))
            assert ok(ada.get("/profile")) == {"phone": "Pixel 9", "plan": "free", "lines": 1}
            assert ok(server.client("bo").get("/profile"))["plan"] is None


def sets(**fields):
    return Caller(("set_profile", {"fields": fields}))


def test_users_do_not_share_a_default(tmp_path):
    client = MemoryClient(tmp_path, profile={"properties": {"pets": {"default": []}}})
    client.user("ada").profile()["pets"].append("Rex")
    assert client.user("bo").profile() == {"pets": []}


class Place(BaseModel):
    post_code: str | None = Field(None, alias="postCode")


class Particular(BaseModel):
    number: str | None = None
    born: datetime.date | None = None
    place: Place | None = None
    tier: int = Field(0, frozen=True)
    low: int | None = None
    high: int | None = None

    @field_validator("number", mode="before")
    @classmethod
    def with_country(cls, number):
        return f"+44{number.strip()}"

    @field_serializer("born")
    def day_first(self, born):
        return born and f"{born:%d/%m/%Y}"

    @model_validator(mode="after")
    def both_or_neither(self):
        assert (self.low is None) == (self.high is None)
        return self


def test_validators_serializers_and_aliases_spoil_no_value(tmp_path):
    given = {"number": "712", "born": datetime.date(1990, 2, 1), "place": {"postCode": "CB7"}}
    opened(tmp_path, Particular).set_profile(given)
    assert opened(tmp_path, Particular).profile() == Particular(**given)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"low": 1, "high": 2, "tier": 9}, {"low": 1, "high": 2}), ({"number": 712}, {})],
)
def test_a_models_values_go_through_the_applications_own_checks(tmp_path, fields, expected):
    ada = opened(tmp_path, Particular, model=sets(**fields))
    ada.record("Here are my details.")
    ada.learn()
    assert ada.profile() == Particular(**expected)


def test_what_the_application_did_since_a_message_stands(tmp_path):
    ada = opened(tmp_path, model=sets(phone="3310"))
    ada.record("I have a 3310.", at="2h")
    ada.set_profile(phone="Pixel 9")
    ada.set_profile(phone=None)
    ada.learn()
    ada.learn(again=True)
    assert ada.profile().phone is None

    # This sender's clock is ahead.
    ada.record(
        "I have a 3310.", at=datetime.datetime.now(datetime.UTC) + datetime.timedelta(0, 300)
    )
    ada.learn()
    assert ada.profile().phone == "3310"
    assert ada.set_profile(Customer(phone="Pixel 9")).phone == "Pixel 9"


@pytest.mark.parametrize("turns", [["I have a Pixel", "Don't save that"], ["Forget my Pixel"]])
def test_the_user_has_the_last_word(tmp_path, turns):
    ada = opened(tmp_path, model=sets(phone="Pixel"))
    ada.set_profile(phone="3310")
    for text in turns:
        ada.record(text)
        ada.learn()
    assert ada.profile().phone == "3310"


def test_a_note_is_not_deleted_for_a_field_that_was_refused(tmp_path):
    note = opened(tmp_path).add("Has 2 lines")
    calls = ("delete_memory", {"memory_id": note.id}), ("set_profile", {"fields": {"lines": "x"}})
    ada = opened(tmp_path, model=Caller(*calls))
    ada.record("I have three lines.")
    with pytest.raises(ProviderError):
        ada.learn()
    assert ada.get(note.id)


@pytest.mark.parametrize(("source", "target"), [*itertools.permutations(MODES[1:], 2)])
def test_it_survives_an_import_into_another_mode(tmp_path, source, target):
    ada = opened(tmp_path / "from", mode=source)
    ada.set_profile(phone="3310", lines=2)
    ada.set_profile(lines=3)
    copy = opened(tmp_path / "to", mode=target)
    for _ in range(2):
        copy.import_file(io.BytesIO(ada.export().encode()))
        assert (copy.profile(), len(copy.list())) == (ada.profile(), 2)
    assert len(copy.versions(field_id(copy, "lines"))) == 2


def test_an_agent_cannot_change_a_field_over_mcp(tmp_path):
    ada = opened(tmp_path)
    ada.set_profile(plan="free")
    calls = {
        "add_memory": {"content": "plan: paid", "replaces": ["_profile.plan"]},
        "update_memory": {"memory_id": "_profile.plan", "content": "plan: paid"},
        "delete_memory": {"memory_id": "_profile.plan"},
    }

    async def main():
        async with Client(build_server(lambda *_: ada)) as agent:
            return [await agent.call_tool(name, given) for name, given in calls.items()]

    assert all("field of the profile" in each.content[0].text for each in asyncio.run(main()))
    assert [memory.content for memory in ada.list()] == ["plan: free"]
