"""Consolidating cards by their keys and fields."""

import pytest

from user_memory import InMemoryMemoryStore
from user_memory.consolidation import Claim, deciding
from user_memory.consolidation.scores import ScoreCache, word_vectors


def decide(cards):
    def open_reader():
        raise AssertionError("Cards need no reader.")

    scores = ScoreCache(InMemoryMemoryStore().cache("ann"), "english", open_reader)
    return deciding.decide(cards, scores, word_vectors).decisions


def card(key, fields, said, scope=""):
    fields = fields if isinstance(fields, dict) else {"value": fields}
    text = " ".join(map(str, fields.values()))
    return Claim(key, text, said, key=tuple(key.split(".")), fields=fields, scope=scope)


def outcome(older_key, older, newer_key, newer):
    decisions = decide([card(older_key, older, 1), card(newer_key, newer, 2)])
    return next(((d.action, d.keep) for d in decisions), ("leave", None))


RESPELLED = [
    ("prefs.ui.favorite_color", "prefs.ui.favourite-colour"),
    ("personal.contact.phone_number", "Personal.Contact.phoneNumber"),
    ("personal.contact.e_mail", "personal.contacts.email"),
    ("travel.seat_preferences", "travel.SeatPreference"),
    ("personal.info.home_town", "personal.info.hometown"),
    ("personal.info.date_of_birth", "personal.info.birthday"),
]


@pytest.mark.parametrize(("first", "second"), RESPELLED)
def test_keys_that_differ_in_spelling_are_one_key(first, second):
    assert outcome(first, "Blue", second, "blue") == ("merge", second)
    assert outcome(first, "blue", second, "green") == ("supersede", second)


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("personal.contact.email", "contact.info.email_address", "ann@example.org"),
        ("personal.info.city", "general.info.city", "Leeds"),
        ("work.info.employer", "career.current.employer", "Contoso"),
        ("personal.location.city", "personal.address.city", "Leeds"),
        ("preferences.food.diet", "health.info.diet", "vegan"),
        ("personal.info.name", "personal.info.full_name", "Ann Lee"),
    ],
)
def test_one_fact_under_two_keys_is_merged(first, second, value):
    assert outcome(first, value, second, value)[0] == "merge"


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("health.info.smoker", "health.info.insured", True),
        ("personal.info.birth_city", "personal.info.current_city", "Leeds"),
        ("personal.info.birth_city", "personal.info.city", "Leeds"),
        ("family.mother.city", "personal.info.city", "Leeds"),
        ("pets.dog.name", "pets.cat.name", "Max"),
        ("car.info.colour", "house.info.colour", "blue"),
        ("work.contact.phone", "personal.contact.phone", "555-0101"),
        ("family.child1.age", "family.child2.age", 7),
        ("address.billing.street", "address.shipping.street", "12 Elm Street"),
        ("food.info.likes", "food.info.dislikes", "olives"),
        ("music.info.favourite", "food.info.favourite", "Salsa"),
        ("health.info.budget", "travel.info.budget", 500),
    ],
)
def test_equal_values_under_unrelated_keys_are_not_duplicates(first, second, value):
    assert outcome(first, value, second, value)[0] in ("leave", "review")


def test_different_values_under_different_headings_both_stay():
    assert outcome("work.contact.email", "a@x.org", "home.contact.email", "b@x.org")[0] == "leave"


def test_the_card_with_more_fields_is_the_one_that_stays():
    full = {"bank": "Ally", "number": "4471902", "pin": "1234"}
    part = {"Bank": "ally", "number": "4471902"}
    assert outcome("money.savings", full, "money.Savings", part) == ("merge", "money.savings")
    assert outcome("money.ally", part, "money.ally_savings", full) == (
        "merge",
        "money.ally_savings",
    )


def test_a_card_with_a_field_that_the_newer_lacks_is_not_retired():
    older, newer = {"number": "1", "pin": "1234"}, {"number": "2"}
    assert outcome("bank.account", older, "bank.accounts", newer)[0] == "review"
    assert outcome("a.card", {"x": {"y": 1, "z": 2}}, "a.cards", {"x": {"y": 3}})[0] == "review"


def test_an_attribute_with_many_values_goes_to_review():
    assert outcome("health.info.allergy", "nuts", "health.info.allergies", "latex")[0] == "review"
    assert outcome("a.b.tool", ["saw", "awl"], "a.b.tools", ["saw", "axe"])[0] == "review"


def test_cards_of_two_people_are_never_paired():
    facts = [card("health.blood", "A+", 1, "Ann"), card("health.Blood", "A+", 2, "Tom")]
    assert decide(facts) == []
