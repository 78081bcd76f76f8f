"""Setting up a clone so that git merges a store's files, and leaves out what is derived.

All goes into the clone's own `.git`. The driver's path is this machine's, so nothing here could be
shared, and there is nothing to commit.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from user_memory.core.errors import ConfigError
from user_memory.storage.base import MemoryStore
from user_memory.storage.files import disk_errors
from user_memory.storage.json_store import JSONMemoryStore

_DRIVER, _KEEP_OURS = "user-memory", "user-memory-derived"
_MERGED = ("*_memory.json", "*_history.jsonl", "*_state/*.json")
_DERIVED = (".index", ".locks", ".tmp", "*_state/.tmp")
_DERIVED_FOLDER = re.compile(r"(?:.*/)?\.(?:index|locks|tmp)(?=/)")
_DAMAGED_COPIES = "*.damaged-*"


@dataclass
class _Clone:
    """A repository, and the folders of the store that are in it."""

    top: Path
    prefixes: list[str] = field(default_factory=list)  # each as the start of a pattern

    def git(self, *arguments: str) -> str:
        done = _git(self.top, *arguments)
        if done.returncode:
            raise ConfigError(f"git failed in {self.top}: {done.stderr.strip()} Mend that first.")
        return done.stdout.removesuffix("\n")

    def patterns(self, *names: str) -> list[str]:
        return [prefix + name for prefix in self.prefixes for name in names]

    def rules(self) -> dict[Path, list[str]]:
        """Our lines, by the file that they belong in."""
        attributes = [f"{pattern} merge={_DRIVER}" for pattern in self.patterns(*_MERGED)]
        # They may have been committed before they were ignored.
        attributes += [f"{pattern}/** merge={_KEEP_OURS}" for pattern in self.patterns(*_DERIVED)]
        ignored = self.patterns(*(f"{name}/" for name in _DERIVED), _DAMAGED_COPIES)
        return {self.own_file("attributes"): attributes, self.own_file("exclude"): ignored}

    def own_file(self, name: str) -> Path:
        return self.top / self.git("rev-parse", "--git-path", f"info/{name}")

    def setting(self, name: str) -> str:
        return _git(self.top, "config", "--local", "--get", name).stdout.removesuffix("\n")


def install_git(store: MemoryStore, dry_run: bool = False) -> list[str]:
    """Set up the repository that the store is in. Gives the lines to print."""
    done = []
    for clone in _clones(store):
        for name, value in _settings().items():
            if clone.setting(name) != value:
                done.append(f"{'Would set' if dry_run else 'Set'} {name} in {clone.top}.")
                if not dry_run:
                    clone.git("config", "--local", name, value)
        for path, rules in clone.rules().items():
            held = _read(path)
            missing = [rule for rule in rules if rule not in held]
            if missing:
                done.append(
                    f"{'Would add' if dry_run else 'Added'} {len(missing)} rules to {path}."
                )
                if not dry_run:
                    _write(path, held + missing)
        done += _advice_on_tracked(clone)
    return [*(done or ["Git is set up already."]), "Run this once in each clone."]


def uninstall_git(store: MemoryStore, dry_run: bool = False) -> list[str]:
    """Remove what `install_git` added. Gives the lines to print."""
    done, removed = [], "Would remove" if dry_run else "Removed"
    for clone in _clones(store):
        others = []
        for path, rules in clone.rules().items():
            held = _read(path)
            kept = [line for line in held if line not in rules]
            others += kept
            if kept != held:
                done.append(f"{removed} {len(held) - len(kept)} rules from {path}.")
                if not dry_run:
                    _write(path, kept)
        serves_another_store = any(line.endswith(f" merge={_DRIVER}") for line in others)
        for name in () if serves_another_store else filter(clone.setting, _settings()):
            done.append(f"{removed} {name} from {clone.top}.")
            if not dry_run:
                clone.git("config", "--local", "--unset-all", name)
    return done or ["Git was not set up for this store."]


def _settings() -> dict[str, str]:
    # -P: no code in the repository is imported. Git quotes %P itself, and reads %% as %.
    python = shlex.quote(Path(sys.executable).as_posix()).replace("%", "%%")
    return {
        f"merge.{_DRIVER}.driver": f"{python} -P -m user_memory.cli.git_driver %O %A %B %P",
        f"merge.{_KEEP_OURS}.driver": "true",
    }


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            ["git", "-C", str(folder), *arguments],
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
    except FileNotFoundError:
        raise ConfigError("git is not on the PATH. Install it, and try again.") from None


def _clones(store: MemoryStore) -> list[_Clone]:
    if not isinstance(store, JSONMemoryStore):
        raise ConfigError(f"Git keeps files, and the store is in {store.location}. Name a folder.")
    clones: dict[Path, _Clone] = {}
    for folder in dict.fromkeys((store.path.resolve(), store.history_path.resolve())):
        existing = next(each for each in (folder, *folder.parents) if each.is_dir())
        found = _git(existing, "rev-parse", "--show-toplevel")
        if found.returncode == 0:
            top = Path(found.stdout.removesuffix("\n")).resolve()
            parts = [f"{_literal(part)}/" for part in Path(os.path.relpath(folder, top)).parts]
            clones.setdefault(top, _Clone(top)).prefixes.append("/" + "".join(parts))
    if not clones:
        raise ConfigError(
            f"The store, {store.path}, is in no git repository. Name one that is with "
            "`store_path=`, or run `git init` there."
        )
    return list(clones.values())


def _literal(name: str) -> str:
    """As a pattern. A blank would end it in the file of attributes."""
    return re.sub(r"[ \t\r\n]", "[[:space:]]", re.sub(r"[\\*?\[]", r"\\\g<0>", name))


def _advice_on_tracked(clone: _Clone) -> list[str]:
    excluded = [f"--exclude={pattern}/" for pattern in clone.patterns(*_DERIVED)]
    tracked = clone.git("ls-files", "-z", "--cached", "--ignored", *excluded).split("\0")
    folders = {match[0] for match in map(_DERIVED_FOLDER.match, tracked) if match}
    if not folders:
        return []
    command = shlex.join(["git", "rm", "-r", "--cached", *sorted(folders)])
    return [f"Derived files are committed. In {clone.top}, run: {command}"]


def _read(path: Path) -> list[str]:
    with disk_errors("read", path):
        return path.read_text("utf-8", "surrogateescape").splitlines() if path.exists() else []


def _write(path: Path, lines: list[str]) -> None:
    with disk_errors("write", path):
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8", "surrogateescape")
