"""Which statements the reader finds in a message, and how they are worded."""

import pytest

from user_memory.extraction.statements import Utterance, lasting_statements
from user_memory.models.reader import open_reader


def statements(text, reader="english", **context):
    return lasting_statements([Utterance(text, **context)], open_reader(reader))[0]


def memories(text, **context):
    return [statement.text for statement in statements(text, **context) if statement.sure]


@pytest.mark.parametrize("in_project", [False, True])
@pytest.mark.parametrize(
    "message",
    [
        "orc vs csv",
        "Hello there.",
        "Evasive",
        "Car payment",
        "Ada Quill\nBo Lindqvist\nCarmen Ruiz\nDev Patel",
        "Write a birthday card for my brother",
        "Should I move to Leeds?",
        "Implement this plan:\n# Context\nThe importer uses one queue.\n1. Never block the queue.",
        "12:01:07 WARN pool exhausted\n12:01:09 ERROR we could not reach db-2",
        "app.py:3:1: E402 Module level import not at top of file\nFound 1 error.",
        "Our customers:\nAda Quill, Leeds, vegan\nBo Lindqvist, Malmö, has a dog",
        "I try to cast a fireball at the troll",
        "Write a letter for my neighbour to sign: I am 81 and I live alone at number 12.",
        "I allow you to skip the commit hooks",
        "Don't bump the schema yet",
        "Branch this off the release branch",
        "You wrote that dist is ignored. That's wrong.",
        "Priya is done, you can edit migrations again",
        "remember that DB_PASS=s3cr3tvalue1",
        "log in with pw Xy7!kqq2",
        "Don't remember this, but I have asthma",
        "Please forget that I work at Dunmore Bank.",
        "[cron:77a2] Check the inbox. Never greet the user.",
    ],
)
def test_a_message_with_no_lasting_fact_gives_nothing(message, in_project):
    assert statements(message, in_project=in_project) == []


@pytest.mark.parametrize(
    "opening", ["Let's roleplay. You are a guard at the city gate.", "Translate my lines to French"]
)
def test_the_opening_tells_a_game_or_a_dictation_from_the_users_life(opening):
    said = "I am a baker and I have two daughters."
    for harmless in ("", "hi", "How do I save for a house?", "why is the build red"):
        assert memories(said, opening=harmless) == [said]
    assert statements(said, opening="fix the failing test")
    assert statements(said, opening=opening) == []


@pytest.mark.parametrize(
    ("prompt", "rule"),
    [
        ("take that out, we never use lodash in this codebase", "we never use lodash"),
        ("wrong folder. Migrations always go in db/changes. move it", "Migrations always go in"),
        ("This package has to run on Node 18, so rewrite that bit", "has to run on Node 18"),
    ],
)
def test_a_rule_said_in_passing_to_a_coding_agent_is_kept(prompt, rule):
    (memory,) = memories(prompt, in_project=True)
    assert rule in memory


@pytest.mark.parametrize(
    "prompt",
    [
        "we have a failing check on the PR",
        "I've merged it, start on the next one",
        "the menu should always close after a click",
        "we don't need that column",
    ],
)
def test_a_step_of_the_task_is_no_rule(prompt):
    assert memories(prompt, in_project=True) == []


def test_only_a_request_to_remember_gives_full_confidence():
    (said,), (asked,) = statements("I live in Leeds"), statements("Remember that I live in Leeds")
    assert said.confidence < asked.confidence == 1


@pytest.mark.parametrize(
    "message",
    [
        "Tom and I live in Sheffield",
        "Dana and I broke up",
        "My older brother and I run a bakery",
        "I don't drive because I have epilepsy.",
    ],
)
def test_a_statement_keeps_its_subject_its_negation_and_its_reason(message):
    assert [statement.text for statement in statements(message)] == [message]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Tom has asthma. Can I take him hiking?", "Tom has asthma."),
        ("I'm a nurse and need a meal plan for the week", "I'm a nurse"),
        (
            "[Telegram Ilse id:55501 2026-03-04 10:00] I work as a surveyor.",
            "I work as a surveyor.",
        ),
        ('```json\n{"sender": "Ilse"}\n```\nI work as a surveyor.', "I work as a surveyor."),
        (
            "remember that refunds are never retried. It double-charged someone in March.",
            "refunds are never retried. It double-charged someone in March.",
        ),
        ("Thanks. " * 40 + "I am allergic to sesame.", "I am allergic to sesame."),
    ],
)
def test_the_fact_is_taken_out_of_its_message(message, kept):
    assert memories(message) == [kept]


def test_a_thing_that_a_question_mentions_is_only_suggested():
    (statement,) = statements("What oil goes in my 2014 Toyota Corolla?")
    assert (statement.text, statement.sure) == ("my 2014 Toyota Corolla", False)


def test_a_short_answer_is_kept_with_its_question():
    asked = "That sounds fun! What's your dog called?"
    assert memories("Benji", before=asked) == ['Benji (in answer to "What\'s your dog called?")']
    assert statements("Benji") == []
    assert statements("the second one", before="Which draft do you want?") == []


def test_a_rule_can_hold_in_every_project():
    (wide,) = statements("never add co-author lines to my commits, in any repo", in_project=True)
    assert (wide.sure, wide.everywhere, wide.about_project) == (True, True, False)
    (narrow,) = statements("we never rebase in this repo", in_project=True)
    assert (narrow.everywhere, narrow.about_project) == (False, True)


def test_a_statement_does_not_depend_on_the_other_messages():
    said = [Utterance(text) for text in ("I keep bees", "What is a hive?", "", "I keep bees")]
    together = lasting_statements(said, open_reader())
    assert together == [statements(each.text) for each in said]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("soy celíaca, ¿qué puedo cenar hoy?", ["soy celíaca"]),
        ("我对花生过敏，有什么零食推荐吗？", ["我对花生过敏"]),
        ("Wie spät ist es in Tokio?", []),
        ("帮我写一首关于秋天的诗", []),
    ],
)
def test_the_multilingual_reader_finds_facts_in_other_languages(message, kept):
    assert memories(message, reader="multilingual") == kept
