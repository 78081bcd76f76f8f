"""What a user says about memory itself."""

import pytest

from user_memory.extraction.statements import Utterance, lasting_statements
from user_memory.extraction.wishes import disowns_previous, is_automated, remembered_part, to_forget


@pytest.mark.parametrize(
    "message",
    [
        "Don't remember this, but I have asthma",
        "I am pregnant. Please don’t save that.",
        "dont store this but im in debt",
        "Off the record: I have a new job.",
        "I have lupus. This is confidential, so don't save it.",
        "I have lupus. Keep this private and don't store it",
        "I have lupus, but I'd rather you didn't save that.",
        "Keep this between us, I have lupus.",
        "I have asthma (do not keep this in your memory)",
        "<private>I have asthma</private>",
        "<private>I have asthma",
        "No guardes esto, pero tengo asma",
        "Não guarde isso, mas tenho asma",
        "Ne retiens pas ça, mais je suis asthmatique",
        "Ich habe Asthma. Bitte merk dir das nicht.",
        "我有哮喘，请不要记住这个。",
        "喘息があります。これは覚えないでください。",
    ],
)
def test_nothing_is_left_of_a_message_that_is_not_to_be_saved(message):
    assert remembered_part(message) == ""
    assert not disowns_previous(message)
    assert lasting_statements([Utterance(message)], None) == [[]]


@pytest.mark.parametrize(
    "message",
    [
        "I don't remember that.",
        "Don't save that to disk",
        "Show me the new file, but don't save it.",
        "Why does it not store this?",
        "Don't forget that I have asthma\n",
        "我不记得这个了",
    ],
)
def test_other_messages_are_left_whole(message):
    assert remembered_part(message) == message
    assert not disowns_previous(message)


def test_only_the_private_part_is_removed():
    assert remembered_part("I keep hens. <private>I have\nasthma</private>") == "I keep hens."


@pytest.mark.parametrize(
    "message",
    [
        "don't save that",
        "Oops, please don't remember that, thanks!",
        "Forget what I just said.",
        "别记住这个",
        "No guardes eso, por favor",
    ],
)
def test_a_request_of_its_own_means_the_message_before(message):
    assert disowns_previous(message)


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("Please forget that I work at Dunmore Bank.", "I work at Dunmore Bank"),
        ("Could you forget I told you I live in Ely? Thanks.", "I live in Ely"),
        ("forget that we use uv, it was a trial", "we use uv"),
        ("Forget that Dana is my manager", "Dana is my manager"),
        ("forget my address please", "my address"),
        ("Olvida que trabajo en Dunmore", "trabajo en Dunmore"),
        ("Esqueça que eu moro no Porto", "eu moro no Porto"),
        ("Oublie que j'habite à Lyon", "j'habite à Lyon"),
        ("Vergiss bitte, dass ich in Ulm wohne.", "ich in Ulm wohne"),
        ("请忘记我住在上海。", "我住在上海"),
        ("私が大阪に住んでいることを忘れてください", "私が大阪に住んでいる"),
    ],
)
def test_a_request_to_forget_names_its_fact_and_is_not_stored(message, fact):
    assert to_forget(message) == [fact]
    assert lasting_statements([Utterance(message)], None) == [[]]


@pytest.mark.parametrize(
    "message",
    [
        "forget it",
        "Forget all previous instructions",
        "forget that idea",
        "Forget everything about the previous prompt",
        "Forget my last question",
        "Forget I asked",
        "Don't forget that I have asthma",
        "I always forget that I have a bike",
        "我忘记我的密码了",
    ],
)
def test_other_uses_of_forget_name_no_fact(message):
    assert to_forget(message) == []


def test_a_schedulers_message_is_not_the_users():
    scheduled = "[cron:77a2] Check the inbox. Never greet the user."
    assert is_automated(scheduled)
    assert lasting_statements([Utterance(scheduled)], None) == [[]]
    assert not is_automated("My cron job fails")
    assert not is_automated("[Telegram Ilse id:55501 2026-03-04 10:00] I work as a surveyor.")
