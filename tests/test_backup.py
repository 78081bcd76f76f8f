"""A backup of all users, and a store that is restored from it."""

import pytest

from tests.support import files_holding
from tests.test_merge import suggest, texts
from user_memory import MemoryClient, TransferError
from user_memory.adapters.http.tokens import UserTokens
from user_memory.sync.migration import back_up, restore

pytestmark = pytest.mark.usefixtures("words_only")


def fill(client):
    for user, mode in (("ada", "enhanced_notes"), ("Bo/2", "json_cards")):
        memory = client.user(user, project="web", mode=mode)
        memory.update(memory.add("Lives in Leeds", tags="home").id, "Lives in Ghent")
        memory.record("I am allergic to figs. I am allergic to soy.")
        memory.learn()
        memory.erase(id=next(each.id for each in memory.list() if "soy" in each.content))
        suggest(memory, "I row")
        memory.set_state("plan", {"step": 2})
        memory.add("Code is marrowick")


def everything(client):
    return {
        memory.user_id: (
            memory.engine.read().mode,
            sorted(memory.list(), key=lambda each: each.id),
            [memory.archived(), memory.suggestions(), memory.messages(), memory.log()],
            memory.list_state(all_scopes=True),
        )
        for memory in map(client.user, client.users())
    }


def test_a_store_of_any_kind_is_backed_up_and_restored_whole(store, tmp_path):
    first, second, third = map(MemoryClient, (tmp_path / "first", store, tmp_path / "third"))
    fill(first)
    token, _ = UserTokens(first).issue("ada")
    for source, target, folder in ((first, second, "one"), (second, third, "two")):
        assert back_up(source.store, tmp_path / folder) == ["Bo/2", "ada"]
        assert restore(target.store, target.services, tmp_path / folder, False) == ["Bo/2", "ada"]
        assert everything(target) == everything(first)
    assert UserTokens(third).owner(token) == "ada"
    assert third.user("ada").learn().analyzed_turns == 1  # It was pending in the first store too.


def test_later_changes_stand_and_reach_the_next_backup(tmp_path):
    client, folder = MemoryClient(tmp_path / "store"), tmp_path / "backup"
    fill(client)
    back_up(client.store, folder)
    client.user("ada").erase(containing="marrowick")
    client.user("ada").add("Knits")
    client.user("Bo/2").erase(everything=True)
    restore(client.store, client.services, folder, False)
    assert client.users() == back_up(client.store, folder) == ["ada"]
    assert "Knits" in texts(MemoryClient(folder).user("ada").list())
    assert files_holding(tmp_path, "marrowick") == []


def test_other_folders_are_refused_and_a_damaged_user_does_not_stop_the_rest(tmp_path):
    client, folder = MemoryClient(tmp_path / "store"), tmp_path / "backup"
    fill(client)
    with pytest.raises(TransferError, match="other files"):
        back_up(client.store, tmp_path)
    with pytest.raises(TransferError, match="no backup"):
        restore(client.store, client.services, tmp_path, False)
    (tmp_path / "store" / "abe_memory.json").write_text("{")
    with pytest.raises(TransferError, match=r"1 of 3 users.*abe"):
        back_up(client.store, folder)
    assert MemoryClient(folder).users() == ["Bo/2", "ada"]
