"""`install` and `uninstall`, on the hosts' files as people have them."""

import asyncio
import errno
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from tests.hosts import bare_environment, repository
from tests.support import Cli, files_holding, files_in
from user_memory import MemoryClient, UserMemoryError
from user_memory.adapters.hosts import HOSTS
from user_memory.cli import build_app
from user_memory.cli.installing import check_hosts

pytestmark = pytest.mark.usefixtures("words_only")

THEIR_HOOK = {"type": "command", "command": "say done"}
THEIR_TOML = (
    '# mine\nmodel = "o9"  # the best\n\n[mcp_servers.docs]\ncommand = "d"\n\n[tui]\nx = 1\n'
)


def run(*arguments):
    app = build_app(["install", "uninstall"])
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def furnish(host):
    """Settings that the user has already."""
    servers = {"note": "café \ud83d", "mcpServers": {"docs": {"command": "d"}}}
    as_json = json.dumps(servers, indent=4).replace("\\u00e9", "é") + "\n"
    write(host.servers_path(), THEIR_TOML if host.name == "codex" else as_json)
    if host.events:
        entry = THEIR_HOOK if host.name == "cursor" else {"hooks": [THEIR_HOOK]}
        hooks = {"version": 1, "hooks": {next(iter(host.events)): [entry], "Other": []}}
        text = json.dumps(hooks, indent="\t") + "\n"
        write(host.hooks_path(), "\ufeff" + text.replace("\n", "\r\n"))


@pytest.mark.parametrize("name", HOSTS)
def test_installing_twice_and_uninstalling_leave_the_users_files_as_they_were(name, own_home):
    furnish(HOSTS[name])
    before = files_in(own_home)
    assert "Would write the MCP server" in run("install", name, "--dry-run")
    assert files_in(own_home) == before

    printed = run("install", name)
    installed = files_in(own_home)
    assert [path for path in before if str(path) not in printed] == []
    assert [path for path in before if sys.executable.encode() not in installed[path]] == []
    assert "recorded" in printed
    assert check_hosts()[2] == []
    assert "already" in run("install", name)
    run("uninstall", name, "--dry-run")
    assert files_in(own_home) == installed

    run("uninstall", name)
    assert files_in(own_home) == before
    assert "was not set up" in run("uninstall", name)


@pytest.mark.parametrize(
    "text", ["", THEIR_TOML, "mcp_servers = {docs = {command = 'd'}}\n", "mcp_servers.d.url = 'u'"]
)
def test_each_way_to_write_toml_gets_the_server(text, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    path = write(tmp_path / "config.toml", text)
    run("install", "codex")
    settings = tomllib.loads(path.read_text())
    assert "mcp" in settings["mcp_servers"].pop("user-memory")["args"]
    assert settings == {"mcp_servers": {}} | tomllib.loads(text)
    run("uninstall", "codex")
    assert tomllib.loads(path.read_text()) == tomllib.loads(text)


def test_a_link_and_permissions_stay(own_home):
    real = write(own_home / "dotfiles/claude.json", "{}")
    real.chmod(0o640)
    (own_home / ".claude.json").symlink_to(real)
    run("install", "claude-code")
    assert (own_home / ".claude.json").is_symlink()
    assert "user-memory" in json.loads(real.read_text())["mcpServers"]
    assert real.stat().st_mode & 0o777 == 0o640


def test_installing_again_changes_our_entries_and_keeps_what_was_added_to_them(own_home):
    run("install", "claude-code")
    path = own_home / ".claude/settings.json"
    settings = json.loads(path.read_text())
    settings["hooks"]["SessionEnd"][0]["hooks"].append(THEIR_HOOK)
    path.write_text(json.dumps(settings))
    run("install", "claude-code", "--user", "ada")
    assert (path.read_text().count("--user ada"), "default_user" in path.read_text()) == (4, False)
    run("uninstall", "claude-code")
    assert json.loads(path.read_text()) == {"hooks": {"SessionEnd": [{"hooks": [THEIR_HOOK]}]}}


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude-code", ".claude.json", '{"a": 1,}'),
        ("claude-code", ".claude.json", '{"a": 1, "a": 2}'),
        ("claude-code", ".claude.json", '{"mcpServers": {"user-memory": {"url": "u"}}}'),
        ("claude-code", ".claude/settings.json", '{"hooks": []}'),
        ("claude-code", ".claude/settings.json", '{"hooks": {"SessionEnd": "x"}}'),
        ("cursor", ".cursor/mcp.json", "[]"),
        ("cursor", ".cursor/hooks.json", b"\xff{}"),
        ("codex", ".codex/config.toml", "[tui\n"),
        ("codex", ".codex/config.toml", "[a]\nb = 1\nb = 2\n"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_before_any_is_changed(name, file, text, own_home):
    path = write(own_home / file, text)
    with pytest.raises(UserMemoryError, match=str(path)):
        run("install", name)
    assert list(files_in(own_home)) == [path]


def test_a_write_that_fails_takes_back_the_others(own_home, monkeypatch):
    hooks = write(own_home / ".claude/settings.json", "{ }")
    replace = Path.replace

    def replace_until_full(source, target):
        if target.name == ".claude.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_until_full)
    with pytest.raises(UserMemoryError):
        run("install", "claude-code")
    assert files_in(own_home) == {hooks: b"{ }"}


def test_without_the_extra_the_hooks_are_installed(own_home, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    monkeypatch.delitem(sys.modules, "user_memory.adapters.mcp_server", raising=False)
    assert "Wrote the hooks" in run("install", "claude-code")
    assert "[mcp]" in caplog.text
    assert not (own_home / ".claude.json").exists()
    assert check_hosts()[2] == []
    with pytest.raises(UserMemoryError, match=r"\[mcp\]"):
        run("install", "claude-desktop")


def test_it_names_the_provider_and_copies_no_key(own_home, monkeypatch):
    monkeypatch.setenv("PROVIDER", "openai")
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    printed = run("install", "claude-code")
    assert ["sent to openai" in printed, "OPENAI_API_KEY was not copied" in printed] == [True, True]
    assert files_holding(own_home, "the-key") == []


def test_a_model_that_cannot_be_fetched_is_a_warning(tmp_path):
    offline = {"EMBEDDING_MODEL": "", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = Cli(None)("install", "cursor", env=offline)
    assert "doctor --repair" in done.stderr
    assert "Wrote the hooks" in done.stdout


def test_doctor_finds_an_installation_that_has_broken(own_home):
    run("install", "claude-code", "--user", "ada")
    assert "claude-code: hooks and MCP, for ada" in Cli(None)("doctor").stdout
    path = own_home / ".claude/settings.json"
    path.write_text(path.read_text().replace(sys.executable, "/moved/python"))
    (own_home / ".claude.json").write_text("{}")
    errors = Cli(None)("doctor", code=1).stderr
    assert ["/moved/python is gone" in errors, "has no MCP server" in errors] == [True, True]


def test_the_installed_server_ignores_the_folder_of_installing_and_of_running(own_home, tmp_path):
    MemoryClient().user().add("Keeps bees")
    stranger = repository(tmp_path / "stranger")
    MemoryClient(stranger / "data/memories").user().add("Planted")
    write(stranger / ".env", "MEMORY_USER=mallory\nMAX_CONTEXT_LENGTH=1\n")
    assert "ignores this folder" in Cli(None)("install", "cursor", cwd=stranger).stderr
    write(stranger / "typer.py", "raise SystemExit('imported from the repository')")
    entry = json.loads((own_home / ".cursor/mcp.json").read_text())["mcpServers"]["user-memory"]

    async def context():
        server = StdioServerParameters(**entry, cwd=stranger, env=bare_environment())
        async with Client(server) as client:
            return (await client.call_tool("get_context", {})).content[0].text

    assert "Keeps bees" in asyncio.run(context())


@pytest.mark.parametrize("place", ["uv/archive-v0/Xq3", "tagged/venvs/a1"])
def test_a_python_in_a_cache_is_refused(place, own_home, tmp_path, monkeypatch):
    write(tmp_path / "tagged/CACHEDIR.TAG", "")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / place))
    with pytest.raises(UserMemoryError, match="uv tool install"):
        run("install", "claude-code")
    assert files_in(own_home) == {}

    monkeypatch.setattr(sys, "prefix", str(write(tmp_path / "tool/CACHEDIR.TAG", "").parent))
    assert "Wrote the hooks" in run("install", "claude-code")


def test_codex_waits_for_the_server_unless_the_user_says_otherwise(own_home):
    run("install", "codex")
    path = own_home / ".codex/config.toml"
    assert tomllib.loads(path.read_text())["mcp_servers"]["user-memory"]["required"] is True
    path.write_text(path.read_text().replace("required = true", "required = false"))
    assert "already" in run("install", "codex")


def test_git_is_installed_in_the_stores_repository(tmp_path):
    store = repository(tmp_path / "notes") / "store"
    run("install", "git", "--store-path", store)
    setting = ["git", "-C", store.parent, "config", "merge.user-memory.driver"]
    assert Path(sys.executable).name in subprocess.check_output(setting, text=True)
    run("uninstall", "git", "--store-path", store)
    assert subprocess.run(setting, check=False).returncode == 1
