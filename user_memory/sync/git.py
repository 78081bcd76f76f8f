"""Keeping a store in git: setting up a clone, and merging two versions of one file for git.

The setup goes into the clone's own `.git`. It names this machine's Python, so it cannot be shared
and there is nothing to commit.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from user_memory.core.edit import MERGE, Edit
from user_memory.core.errors import ConfigError, TransferError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Message
from user_memory.erasure.marks import Erasures
from user_memory.storage.base import MemoryStore
from user_memory.storage.codec import dumps
from user_memory.storage.document import to_document
from user_memory.storage.files import disk_errors
from user_memory.storage.history_file import history_lines
from user_memory.storage.json_store import JSONMemoryStore, state_file_bytes
from user_memory.storage.state import TOKEN_KEEPER
from user_memory.sync.merging import HistoryPlan, later_state, merge_into, plan_history
from user_memory.sync.other_copy import read_store_file

_DRIVER, _KEEP_OURS = "user-memory", "user-memory-derived"
_MERGED = ("*_memory.json", "*_history.jsonl", "*_state/*.json")
# These folders stay on their machine. A token that travelled would open another machine's server.
_LOCAL = (".index", ".locks", ".tmp", "*_state/.tmp", f"{TOKEN_KEEPER}~*_state")
_LOCAL_FOLDER = re.compile(rf"(?:.*/)?(?:\.(?:index|locks|tmp)|{TOKEN_KEEPER}~\w+)(?=/)")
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
        """Return the lines that the store needs, by the file of git's that they belong in."""
        attributes = [f"{pattern} merge={_DRIVER}" for pattern in self.patterns(*_MERGED)]
        # They may have been committed before they were ignored.
        attributes += [f"{pattern}/** merge={_KEEP_OURS}" for pattern in self.patterns(*_LOCAL)]
        ignored = self.patterns(*(f"{name}/" for name in _LOCAL), _DAMAGED_COPIES)
        return {self.own_file("attributes"): attributes, self.own_file("exclude"): ignored}

    def own_file(self, name: str) -> Path:
        return self.top / self.git("rev-parse", "--git-path", f"info/{name}")

    def setting(self, name: str) -> str:
        return _git(self.top, "config", "--local", "--get", name).stdout.removesuffix("\n")


def install_git(store: MemoryStore, dry_run: bool = False) -> list[str]:
    """Set up the repository that the store is in, and return the lines to print."""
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
    """Remove what `install_git` added, and return the lines to print."""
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
    """Return a pattern for just this name. A blank would end it in the file of attributes."""
    return re.sub(r"[ \t\r\n]", "[[:space:]]", re.sub(r"[\\*?\[]", r"\\\g<0>", name))


def _advice_on_tracked(clone: _Clone) -> list[str]:
    excluded = [f"--exclude={pattern}/" for pattern in clone.patterns(*_LOCAL)]
    tracked = clone.git("ls-files", "-z", "--cached", "--ignored", *excluded).split("\0")
    folders = {match[0] for match in map(_LOCAL_FOLDER.match, tracked) if match}
    if not folders:
        return []
    command = shlex.join(["git", "rm", "-r", "--cached", *sorted(folders)])
    return [f"Indexes, locks or tokens are committed. In {clone.top}, run: {command}"]


def _read(path: Path) -> list[str]:
    with disk_errors("read", path):
        return path.read_text("utf-8", "surrogateescape").splitlines() if path.exists() else []


def _write(path: Path, lines: list[str]) -> None:
    with disk_errors("write", path):
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8", "surrogateescape")


# The merge driver


def merged_file(ancestor: Path, ours: Path, theirs: Path, name: str) -> bytes:
    """Return the merged content. `ancestor` may be empty, and `name` is the file's real one."""
    own, other = read_store_file(ours, name), read_store_file(theirs, name)
    if bool(own.ledger) != bool(other.ledger) or len(own.states) != len(other.states):
        raise TransferError(f"Nothing was merged. The two versions of {name} are of two kinds.")
    if own.ledger and other.ledger:
        ledger = united(own.ledger, other.ledger, other.learned, _ancestor(ancestor))
        return dumps(to_document(ledger), indent=True)
    if own.states:
        state = later_state(other.states[0], own.states[0]) or own.states[0]
        return state_file_bytes(own.user_id, state)
    return b"".join(history_lines(own.user_id, _merged_messages(own.messages, other.messages)))


def united(
    ours: Ledger, theirs: Ledger, learned: set[str], ancestor: Ledger | None = None
) -> Ledger:
    """Return two ledgers as one, with the changes of both in its log.

    Git does not say which side is this machine's, and the result goes to both. So the merge is no
    step for `undo`, and each copy goes on to undo its own changes.
    """
    # Their log must not offer to undo an edit whose earlier version we have erased.
    in_theirs, their_edit = Erasures(ours, theirs), Edit.rehearsal(theirs)
    their_edit.destroy_versions(list(filter(in_theirs.cover, theirs.all_versions())))
    edit = Edit(ours.copy(), MERGE, "", made_in="git")
    merge_into(edit, theirs, learned, HistoryPlan(), ancestor)
    edit.finish_with_both_logs(their_edit.ledger)
    return edit.ledger


def _ancestor(path: Path) -> Ledger | None:
    try:
        return read_store_file(path).ledger
    except TransferError:  # It only refines the merge, so it may be missing or damaged.
        return None


def _merged_messages(ours: list[Message], theirs: list[Message]) -> list[Message]:
    blank = Ledger("", "", "")
    no_erasures = Erasures(blank, blank)
    plan = plan_history(ours, theirs, no_erasures, no_erasures)
    changed = [*map(Message.tombstone, plan.erased), *plan.struck, *plan.hidden, *plan.shown]
    return list({message.seq: message for message in (*ours, *changed, *plan.added)}.values())
