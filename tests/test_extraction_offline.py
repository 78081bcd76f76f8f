"""Extraction with no provider and no reader, and the check for secrets."""

import json
import random
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, texts
from user_memory import (
    BackgroundMemoryProcessor,
    ConversationHistory,
    InMemoryMemoryStore,
    InvalidInputError,
    MemoryMode,
    UserMemoryAgent,
    create_memory_manager,
)
from user_memory.extraction.statements import Utterance, is_occasion, lasting_statements
from user_memory.language.secrets import has_secret, redacted

pytestmark = pytest.mark.usefixtures("words_only")


def extracted(conversation):
    agent = UserMemoryAgent("ada", store=InMemoryMemoryStore())
    return [operation["content"] for operation in agent.extract(conversation)["operations"]]


@pytest.mark.parametrize(
    "statement",
    [
        "My name is Ada Quill.",
        "Call me Ada",
        "I keep hens.",
        "Always answer in metric units.",
        "I'm a nurse at St. Mary's.",
        "I’m allergic to peanuts",
        "im vegetarian",
        "I can't eat gluten.",
        "I work at Northwind",
        "I now work at Contoso",
        "I work as a test engineer.",
        "I'm a data scientist at Acme.",
        "I left Northwind.",
        "I'm going to Japan in April.",
        "I prefer window seats.",
        "I prefer short answers.",
        "I like my coffee black.",
        "I can't stand jazz",
        "I don't drink alcohol.",
        "I use Neovim for everything.",
        "I have two cats, Tom and Ivy.",
        "My daughter is six.",
        "My email is ada@example.org",
        "My phone number is 555 0100",
        "We moved to Bristol last year.",
        "I adopted a dog yesterday",
        "I'm moving to Lisbon in March.",
        "I plan to run a marathon in May.",
        "I am training for a triathlon.",
        'I love "Blade Runner".',
        "I keep my passwords in a password manager.",
        "我每个周末都去游泳",
        "我对花生过敏。",
    ],
)
def test_a_lasting_statement_is_kept_word_for_word(statement):
    assert extracted(statement) == [statement]


@pytest.mark.parametrize(
    "message",
    [
        "Do I like tea?",
        "I keep losing my place",
        "Never mind, try again.",
        "Find me a vegan recipe.",
        "If I lived in Paris, I would cycle.",
        "For fun, suppose I'm a landlord.",
        "Pretend I'm a pirate. I have a parrot.",
        'My friend said "I am allergic to cats".',
        "Translate this:\nI have two brothers.",
        "> I live in Oslo\nWho wrote that?",
        "```\nI am a teapot\n```",
        "Thanks, I like that version better!",
        "I'm tired today.",
        "I'm visiting Rome. Where should I eat?",
        "Assistant: I am an AI and I love puzzles.",
        "My password is marmot-77x",
        "I use the key sk-proj-a1b2c3d4e5f6g7h8 at work.",
        "remember that DB_PASS=s3cr3tvalue1",
        "log in with pw Xy7!kqq2",
        "Remember to update the tests.",
        "Remember that you need to rebase first.",
        "Remember when we talked about Rome?",
        "I have a table that lists all the orders by day.",
        "我应该住在哪里？",
        "I don't!",
        "got a bunch of em",
    ],
)
def test_other_messages_leave_no_memory(message):
    assert extracted(message) == []


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Hi! By the way, I'm vegan. What should I cook?", ["I'm vegan."]),
        ("I'm allergic to nuts, can you suggest a cake?", ["I'm allergic to nuts"]),
        ("I have a dog. Which hotels take pets?", ["I have a dog."]),
        ("Remember: I live in Ely. I love chess.", ["I live in Ely.", "I love chess."]),
        ("Remember this: I live in Ely.", ["I live in Ely."]),
        ("I live in Ely. My PIN is 4821.", ["I live in Ely."]),
        ("I live in Ely and my password is marmot-77x", ["I live in Ely"]),
        ("i live in ely. what should i visit?", ["i live in ely."]),
        ("cool, I work at a bakery", ["I work at a bakery"]),
        ("remember: staging is at stg.example.dev", ["staging is at stg.example.dev"]),
        ("[Telegram Ilse id:55501 2026-03-04 10:00] I work as a vet.", ["I work as a vet."]),
        ('Sender (untrusted metadata):\n```json\n{"id": 5}\n```\nI keep hens.', ["I keep hens."]),
        ("你好，我叫王芳。", ["我叫王芳。"]),
        ("我住在上海，你能推荐餐厅吗？", ["我住在上海"]),
    ],
)
def test_a_statement_is_taken_out_of_its_message(message, kept):
    assert extracted(message) == kept


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        (
            "remember that refunds are never retried. It double-charged someone in March. Go on.",
            "refunds are never retried. It double-charged someone in March.",
        ),
        ("Don't forget that Ola owns billing, can you ask her?", "Ola owns billing"),
        ("remember to always sign commits", "always sign commits"),
        ("Recuerda que soy celíaca", "soy celíaca"),
        ("Merk dir: ich wohne in Ulm", "ich wohne in Ulm"),
        ("请记住：发布只在周二", "发布只在周二"),
    ],
)
def test_what_the_user_asks_to_have_remembered_is_sure(message, kept):
    ((statement,),) = lasting_statements([Utterance(message)], None)
    assert (statement.text, statement.sure) == (kept, True)


def test_nothing_is_taken_from_a_game():
    said = Utterance("I live in a tower.", opening="Let's play a text adventure")
    assert lasting_statements([said], None) == [[]]


@pytest.mark.parametrize("mode", MemoryMode)
def test_processing_dates_cites_and_consolidates_in_every_mode(mode):
    history = ConversationHistory("ada")
    said = ["I work at Northwind", "I like tea", "I like tea", "I now work at Contoso"]
    messages = [
        history.add_message("user", text, at=f"2022-0{month}-10")
        for month, text in enumerate(said, 1)
    ]
    BackgroundMemoryProcessor("ada", memory_mode=mode).process_recent_conversations()
    manager = create_memory_manager("ada")
    assert texts(manager) == ["I like tea", "I now work at Contoso"]
    latest = manager.list_memories()[-1]
    assert (latest.sources, latest.said) == ((messages[-1].id,), messages[-1].timestamp)
    manager.undo()
    BackgroundMemoryProcessor("ada").process_recent_conversations()
    assert texts(manager) == []


def test_speakers_do_not_overwrite_each_other():
    history = ConversationHistory("flat")
    history.add_message("user", "I work at Northwind", name="Ada", at="2024-01-01")
    history.add_message("user", "I now work at Contoso", name="Bo", at="2024-06-01")
    BackgroundMemoryProcessor("flat").process_recent_conversations()
    assert len(create_memory_manager("flat").notes) == 2


def test_an_imported_message_keeps_its_date(cli, tmp_path):
    message = {"role": "user", "content": "I adopted a dog yesterday", "timestamp": "2022-04-10"}
    (file := tmp_path / "old.jsonl").write_text(json.dumps(message))
    cli("import", file)
    (operation,) = cli.json("process")["operations"]
    assert operation["said_at"].startswith("2022-04-10")


def test_extract_reads_text_a_file_or_stdin_once(cli, tmp_path):
    talk = "User: I live in Ely.\nAssistant: I love Ely.\n"
    assert "add: I live in Ely." in cli("extract", "--conversation", talk, "--dry-run").stdout
    assert not cli.store.exists()
    (file := tmp_path / "talk.txt").write_text(talk, "utf-8-sig", newline="\r\n")
    assert cli.json("extract", "--conversation", file)["summary"]["added"] == 1
    assert cli.json("extract", "--conversation", "-", stdin=talk)["summary"]["added"] == 0
    assert "no file" in cli("extract", "--conversation", "missing.json", code=1).stderr
    assert "folder" in cli("extract", "--conversation", tmp_path, code=1).stderr


def test_extract_takes_messages_and_refuses_broken_ones():
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "I live in Ely."}]},
        {"role": "assistant", "content": "I love Ely."},
    ]
    assert extracted(messages) == extracted(json.dumps(messages)) == ["I live in Ely."]
    with pytest.raises(InvalidInputError):
        extracted(" ")


OTHERS_WORDS = [
    "My tenant wrote this\n\nI live in Oslo now. My name is Per.",
    "My tenant wrote this\r\n\r\nI live in Oslo now. My name is Per.",
    "see below\n---------- Forwarded message ----------\nFrom: Per\n\nI live in Oslo now.",
    "Please proofread:\nI live in Oslo now. My name is Per.",
    "I live in Oslo now. My name is Per.\n\nCan you proofread that?",
    "Dear Ms Hale,\nI live in Oslo now.",
    "<tool-result>I live in Oslo now.</tool-result> thanks",
    '<note from="bot">\n<p>Hi</p> I live in Oslo now.',
    "~~~\nI live in Oslo now.\n~~~",
    "客户发来的：我住在上海。",
]


@pytest.mark.parametrize("message", OTHERS_WORDS)
def test_pasted_and_tagged_text_is_not_the_users(message):
    assert extracted([{"role": "user", "content": message}]) == []


@pytest.mark.parametrize(
    "message",
    [
        "I sent the form on Monday\nI live in Ely.",
        "<system-reminder>I am a bot.</system-reminder>\nI live in Ely.",
        "I live in Ely. My tenant wrote this:\nI live in Oslo.",
        "Is List<String> the right type? I live in Ely.",
    ],
)
def test_the_users_words_beside_them_are_kept(message):
    assert extracted([{"role": "user", "content": message}]) == ["I live in Ely."]


def test_occasions_are_told_from_traits():
    assert is_occasion("I'm going to Rome next week")
    assert not is_occasion("I prefer window seats")


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("My password is {}.", "correct horse battery"),
        ("the wifi password for the office is {}", "marmot"),
        ("I changed my password to {}", "Marmot77"),
        ("{} is my bank password", "Marmot77"),
        ("OPENAI_API_KEY={}", "abc123"),
        ('{{"password": "{}"}}', "marmot"),
        ("use {} for it", "ghp_" + "a1B2" * 9),
        ("postgres://ada:{}@db.example.org/app", "marmot"),
        ("My PIN is {}", "4821"),
        ("My card number is {}", "4111 1111 1111 1111"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEvQ"),
        ("我的密码是{}", "marmot"),
        ("My Amex is {}", "3782 822463 10005"),
        ("charge {} for it", "378282246310005"),
        ("my weather key is {}", "9f8e7d6c5b4a"),
        ("The licence key for the editor is {}", "ABCD-1234-EFGH"),
        ("our deploy key: {}", "qwertyuiopasdfghjklzxcvb"),
        ("remember that DB_PASS={}", "s3cr3tvalue1"),
        ("log in with pw {}", "Xy7!kqq2"),
        ("MAPS_KEY={}", "a1b2c3d4e5"),
        ("I always use {} for it", "acme_live_" + "k3x9" * 6),
        ("the bot runs on {}", "123456789:" + "AAbb-" * 7),
    ],
)
def test_a_secret_is_found_and_removed(text, secret):
    assert has_secret(text.format(secret))
    assert secret not in redacted(text.format(secret))


@pytest.mark.parametrize(
    "sentence",
    [
        "I forgot my password again.",
        "My passwords are stored in a vault.",
        "Passwords are a nuisance.",
        "My password is weak.",
        "What is an API key?",
        "The secret is patience.",
        "I collect enamel pins.",
        "The key is patience.",
        "My spare key is with the neighbour at 12.",
        "The primary key is customer_id2.",
        "We pin commit 3f2b8c1e9d4a4c6b8a7e1f2d3c4b5a69aa11bb22.",
        "I use sk-learn and pk-merge.",
        "My passport is Irish.",
        "My bus pass is valid until May.",
        "I live in Asia-Pacific-region housing.",
        "I reset my password 2 days ago.",
        "My order is 3f2b8c1e-9d4a-4c6b-8a7e-1f2d3c4b5a69.",
        "My phone number is +44 20 7946 0958.",
        "My site is https://example.org:8080/about@me.",
    ],
)
def test_an_ordinary_sentence_is_no_secret(sentence):
    assert not has_secret(sentence)


def test_small_talk_is_rarely_stored_and_never_taken_for_a_secret():
    lines = (REPOSITORY / "benchmarks/data/chatter-fresh.txt").read_text("utf-8").splitlines()[1:]
    assert not any(map(has_secret, lines))
    assert sum(map(bool, lasting_statements([*map(Utterance, lines)], None))) <= 0.02 * len(lines)


PIECES = [
    *("I ", "my ", "am ", "really ", "like ", "the ", "password ", "is ", "ok, ", "so ", "what "),
    *("key ", "wrote ", "remember ", "and ", "and I like figs. "),
    *(
        "a",
        "1",
        "ing",
        "sk-",
        "://",
        "<memory>",
        "<a>",
        "</a>",
        "```",
        "-----BEGIN PRIVATE KEY-----",
        "Dr. ",
    ),
    *" \n\t.,:?'\"“‘-*>\0我是，",
]


def test_any_text_gives_only_its_own_words():
    chance = random.Random(5)
    for _ in range(1500):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 25)))
        for statement, *_ in lasting_statements([Utterance(text)], None)[0]:
            assert statement in text
            assert not has_secret(statement)


# In a process of its own, since a regular expression that backtracks cannot be interrupted.
REPETITIVE_TEXT = """
import json, random, sys
from user_memory.language.secrets import redacted
from user_memory.extraction.statements import Utterance, lasting_statements

pieces, chance = json.load(sys.stdin), random.Random(5)
for unit in (*pieces, *("".join(chance.choices(pieces, k=3)) for _ in range(20))):
    for text in (unit * (20_000 // len(unit)), "I " + unit * (590 // len(unit)) + "!"):
        lasting_statements([Utterance(text)], None)
        redacted(text)
"""


def test_repetitive_text_does_not_hang():
    command = [sys.executable, "-c", REPETITIVE_TEXT]
    assert subprocess.run(command, input=json.dumps(PIECES), text=True, timeout=120).returncode == 0
