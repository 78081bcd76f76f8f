"""The manual's commands and code run, and print what it says that they print."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from user_memory.cli import COMMANDS
from user_memory.core.settings import SETTINGS

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# Blocks marked `sh` need a key, a server or the reader's own files, and are not run.
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_page_runs_from_top_to_bottom(page, own_home, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    shutil.copytree(
        REPOSITORY / "data", "data", ignore=shutil.ignore_patterns("memories", "conversations")
    )
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], check=True)
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, expected = step.partition("\n")
            shell = ["bash", "-o", "pipefail", "-c", command]
            assert subprocess.check_output(shell, text=True) == expected, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()


def test_the_command_reference_is_current_and_each_command_has_an_example():
    made = subprocess.check_output(
        [sys.executable, REPOSITORY / "docs/make_reference.py"], text=True
    )
    assert made == (REPOSITORY / "docs/commands.md").read_text(), "Run `make docs`."
    assert [name for name in COMMANDS if f"Example: user-memory {name}" not in made] == []


def test_the_api_reference_is_current():
    made = subprocess.check_output([sys.executable, REPOSITORY / "docs/make_api.py"], text=True)
    assert made == (REPOSITORY / "docs/api.md").read_text(), "Run `make docs`."


def test_every_setting_is_documented():
    page = (REPOSITORY / "docs/settings.md").read_text()
    assert [name for name in SETTINGS if f"`{name}`" not in page] == []
