from pathlib import Path

import pytest

from tests.in_process import QuickCli
from tests.support import REPOSITORY, files_holding
from user_memory import Config, ConfigError, MemoryMode, Settings, load_settings
from user_memory.config import user_config_file
from user_memory.core.settings import FOLDERS, SETTINGS


@pytest.fixture
def cli(tmp_path):
    return QuickCli(tmp_path / "store")


def test_each_source_overrides_the_one_below(monkeypatch):
    assert Config.MEMORY_USER == "default_user"
    user_config_file().parent.mkdir(parents=True)
    for path in (user_config_file(), Path(".env"), Path(".env.local")):
        path.write_bytes(f"\ufeffMEMORY_USER={path.name}\r\n".encode())
        assert path.name == Config.MEMORY_USER
    monkeypatch.setenv("MEMORY_USER", "environment")
    assert Config.MEMORY_USER == "environment"
    Config.MEMORY_USER = "assigned"
    assert Config.MEMORY_USER == "assigned"


def test_a_bad_value_names_its_variable_and_file(cli):
    Path(".env").write_text("MAX_CONTEXT_LENGTH=lots\n")
    error = cli("add", "x", code=2).stderr
    assert "MAX_CONTEXT_LENGTH" in error
    assert str(Path(".env").absolute()) in error
    assert "--env-file" in cli("list", "--env-file", "missing.env", code=2).stderr


def test_a_relative_path_is_relative_to_its_file(tmp_path):
    (tmp_path / "job.env").write_text("MEMORY_STORAGE_DIR=kept\n")
    QuickCli(None).add("x", "--env-file", tmp_path / "job.env")
    assert (tmp_path / "kept" / "default_user_memory.json").exists()


def test_every_folder_shares_one_store_unless_it_has_data_memories(tmp_path):
    cli = QuickCli(None)
    cli.add("Keeps bees")
    assert cli.texts(cwd=tmp_path) == ["Keeps bees"]
    (tmp_path / "data" / "memories").mkdir(parents=True)
    assert cli.texts(cwd=tmp_path) == []


def test_values_are_typed_and_keys_are_checked(monkeypatch):
    monkeypatch.setenv("MEMORY_MODE", "JSON_Cards")
    assert Config.MEMORY_MODE is MemoryMode.JSON_CARDS
    assert Config.validate()
    Config.PROVIDER = "kimi"
    with pytest.raises(ConfigError, match="MOONSHOT_API_KEY"):
        Config.validate()
    Config.MOONSHOT_API_KEY = "k"
    assert Config.get_api_key() == "k"
    Config.create_directories()
    assert Path(Config.CONVERSATION_HISTORY_DIR).is_dir()


def test_doctor_shows_each_source_and_no_secret(cli, words_only):
    Path(".env.local").write_text("OPENAI_API_KEY=sk-marrowick\n")
    done = cli("doctor", env={"MAX_MEMORY_ITEMS": "5"})
    assert "MAX_MEMORY_ITEMS = 5 (the environment)" in done.stdout
    assert ".env.local" in done.stdout
    assert "marrowick" not in done.stdout + done.stderr + cli("doctor", "--json").stdout
    assert all(name in done.stdout for name in SETTINGS)


def test_process_erases_the_messages_past_their_retention(cli, words_only):
    cli("record", "remember that I keep bees", "--at", "2020-01-01")
    cli("record", "Hello from Marrowick", "--at", "2020-01-02")
    cli("record", "Hello today")
    for wrong in ("0d", "6m", "2021-01-01", "-5d", "99999y"):
        assert "an age" in cli("process", env={"HISTORY_RETENTION": wrong}, code=2).stderr
    Path(".env").write_text("HISTORY_RETENTION=90d")
    assert "user-memory trust" in cli("process", code=2).stderr
    cli("trust")
    cli("process", "--dry-run")
    assert len(cli.texts("--in", "history")) == 3
    assert cli.json("process")["messages_erased"] == 2
    assert cli.texts("--in", "all") == ["I keep bees", "Hello today"]
    assert files_holding(cli.store, "Marrowick") == []


def test_the_tracked_env_file_holds_the_defaults():
    tracked, defaults = load_settings(REPOSITORY / ".env"), Settings()
    for name in SETTINGS.keys() - FOLDERS.keys():
        assert tracked.look_up(name).value == defaults.look_up(name).value, name
