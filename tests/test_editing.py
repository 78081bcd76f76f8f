import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.in_process import QuickCli
from tests.support import COMMAND
from user_memory import MemoryClient

pytestmark = pytest.mark.usefixtures("words_only")


def editor(code):
    """An editor that runs this code on the file `path`."""
    script = f"import pathlib, sys; path = pathlib.Path(sys.argv[1]); {code}"
    return {"EDITOR": shlex.join([sys.executable, "-c", script])}


def saving(text):
    return editor(f"path.write_bytes({text.encode()!r})")


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


@pytest.fixture
def user(cli):
    return MemoryClient(cli.store).user()


def test_a_note_is_edited_in_a_private_file_that_goes(cli, user, tmp_path):
    note, seen = user.add("Likes tea", tags="drink"), tmp_path / "seen"
    typing = editor(
        f"open({str(seen)!r}, 'w').write(f'{{path.stat().st_mode:o}} {{path}}'); "
        "path.write_text(path.read_text().replace('tea', 'café'), 'utf-8-sig', newline='\\r\\n')"
    )
    edited = cli.json("edit", "--id", note.id[:6], env=typing)
    assert (edited["content"], edited["tags"]) == ("Likes café", ["drink"])
    assert [version.content for version in user.versions(note.id)] == ["Likes tea", "Likes café"]
    mode, path = seen.read_text().split(" ", 1)
    assert mode.endswith("600")
    assert not Path(path).parent.exists()


@pytest.mark.parametrize(
    ("env", "code", "said"),
    [
        (editor("pass"), 0, "Nothing changed"),
        (saving(" \n"), 0, "Nothing changed"),
        (editor("path.write_text('half'); sys.exit(3)"), 1, "status 3"),
        ({"EDITOR": "no-such-editor"}, 2, "Check EDITOR"),
        ({"EDITOR": "", "VISUAL": ""}, 2, "Set EDITOR"),
    ],
)
def test_what_changes_nothing(cli, user, env, code, said):
    note = user.add("Two\r\nlines")
    done = cli("edit", "--id", note.id, env=env, code=code)
    assert said in done.stdout + done.stderr
    assert user.list() == [note]


def test_a_card_is_json_and_a_removed_field_goes(cli):
    user = MemoryClient(cli.store).user(mode="advanced_json_cards")
    card = user.add({"card": {"bank": "Fjord", "branch": "Leeds"}}, key="money.account")
    refused = cli("edit", "--id", card.id, env=saving('{"bank": "Dale"'), code=2).stderr
    assert "not valid JSON" in refused
    assert '{"bank": "Dale"' in refused
    fields = {name: value for name, value in card.card.items() if name != "branch"}
    cli("edit", "--id", card.id, env=saving(json.dumps(fields)))
    assert user.get(card.id).card == fields


def test_a_simple_card_keeps_its_key(cli):
    user = MemoryClient(cli.store).user(mode="json_cards")
    card = user.add("Leeds", key="home.address.city")
    cli("edit", "--id", card.id, env=editor("path.write_text(path.read_text().replace('ee', 'a'))"))
    assert user.get("home.address.city").value == "Lads"


def test_another_writers_change_is_not_overwritten(cli, user):
    note = user.add("Likes tea")
    other = [*COMMAND, "update", "--id", note.id, "Likes milk", "--store-path", str(cli.store)]
    typing = editor(f"import subprocess; subprocess.run({other!r}); path.write_text('Likes gin')")
    assert "Likes gin" in cli("edit", "--id", note.id, env=typing, code=1).stderr
    assert user.get(note.id).content == "Likes milk"


def test_tags_are_counted_as_filters_match_them(cli, user):
    user.add("Window seats", tags="seat,Travel")
    user.add("No ferries", tags="travel")
    user.delete(user.add("Gone", tags="old").id)
    MemoryClient(cli.store).user(project="web").add("Uses uv", tags="build")
    assert user.tags() == {"Travel": 2, "build": 1, "seat": 1}
    assert cli("tags", "--project", "other").stdout == "Travel\t2\nseat\t1\n"
    assert cli.json("tags")[0] == {"tag": "Travel", "count": 2}
