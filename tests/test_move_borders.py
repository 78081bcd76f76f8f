"""A memory that is moved belongs to its new scope alone, with its past."""

import pytest

from user_memory import InvalidInputError, MemoryClient, NotFoundError


@pytest.fixture(params=["notes", "json_cards"])
def scopes(request, tmp_path, words_only):
    client = MemoryClient(tmp_path)
    return [client.user("ada", agent=name, mode=request.param) for name in ("old", "new", "third")]


def test_the_old_scope_can_neither_read_nor_overwrite_it(scopes):
    old, new, _ = scopes
    first = old.add("first")
    old.update(first.id, "second")
    (moved,) = old.move(first.id, to_agent="new")
    new.update(moved.id, "secret")
    earliest = new.versions(moved.id)[0]
    assert earliest.content == "first"
    for verb, given in [
        (old.why, first.id),
        (old.versions, first.id),
        (old.restore, earliest.archive_id),
    ]:
        with pytest.raises(NotFoundError):
            verb(given)
    assert "secret" not in str(old.log())


def test_only_the_two_scopes_of_a_move_can_undo_it(scopes):
    old, new, third = scopes
    note = old.add("first")
    old.move(note.id, to_agent="new")
    with pytest.raises(InvalidInputError):
        third.undo()
    new.undo()
    assert old.list() == [note]


def test_restoring_an_earlier_text_does_not_move_a_note_back(tmp_path, words_only):
    ada = MemoryClient(tmp_path).user("ada")
    note = ada.add("first")
    ada.update(note.id, "second")
    ada.move(note.id, to_project="web")
    restored = ada.restore(ada.versions(note.id)[0].archive_id)
    assert (restored.content, restored.project) == ("first", "web")


def test_consolidation_looks_again_after_a_move(tmp_path, words_only):
    ada = MemoryClient(tmp_path).user("ada")
    ada.add("I live in London", at="2025-01-01")
    ada.move(ada.add("I live in Paris", at="2025-02-01").id, to_project="web")
    ada.consolidate()
    ada.move(ada.list()[1].id, to_project="none")
    ada.consolidate()
    assert [memory.content for memory in ada.list()] == ["I live in Paris"]
