"""The project and the agent that a record belongs to, and who gets to see it.

Naming the project that a folder belongs to, alike for a repository's worktrees and clones.

Git's files are read directly, since a hook may have no `git` on its PATH and no time to start it.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

from user_memory.core.limits import checked_label
from user_memory.core.paths import PathLike, expanded
from user_memory.core.records import Memory, Message, digest

Record = TypeVar("Record", Memory, Message)


class Scoped(Protocol):
    """A record that may belong to a project and to an agent."""

    @property
    def project(self) -> str | None: ...
    @property
    def agent(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Scope:
    """Where a caller works. With neither a project nor an agent, it is false."""

    project: str | None = None
    agent: str | None = None
    former_project: str | None = None  # what the repository was called before it had a remote

    def __post_init__(self) -> None:
        for what, name in (("The project", self.project), ("The agent", self.agent)):
            if name is not None:
                checked_label(name, what)

    def __bool__(self) -> bool:
        return bool(self.project or self.agent)

    @classmethod
    def of(cls, record: Scoped) -> "Scope":
        """The scope that a record is in."""
        return cls(record.project, record.agent)

    def applies(self, record: Scoped) -> bool:
        """Whether the record belongs in a context here: it is of no other project or agent."""
        projects = (None, self.project, self.former_project)
        return record.project in projects and record.agent in (None, self.agent)

    def owns(self, record: Scoped) -> bool:
        """Whether the record is of each part that this names. With no part, it owns everything."""
        projects = (self.project, self.former_project or self.project)
        of_project = self.project is None or record.project in projects
        return of_project and self.agent in (None, record.agent)

    def is_home_of(self, record: Scoped) -> bool:
        """Whether the record is of this very scope: of no wider one, and of no narrower."""
        projects = (self.project, self.former_project or self.project)
        return record.project in projects and record.agent == self.agent

    def sees(self, record: Scoped) -> bool:
        """Whether a search or a list here gives the record."""
        return self.owns(record) or self.applies(record)

    def place(self, record: Record) -> Record:
        """The record in this scope. A part that it has already stays."""
        if not self:
            return record
        project, agent = record.project or self.project, record.agent or self.agent
        if isinstance(record, Message):
            return replace(record, project=project, agent=agent)
        return with_scoped_key(replace(record, key=plain_key(record), project=project, agent=agent))

    def mark(self) -> str:
        """What ends a card's key here, so that each scope has its own card for one key."""
        return f"@{digest(self.project, self.agent)[:6]}" if self else ""


def plain_key(memory: Memory) -> tuple[str, ...]:
    """A card's key as it was given, without its scope's mark."""
    if not (memory.key and (memory.project or memory.agent)):
        return memory.key
    *folders, name = memory.key
    return (*folders, name.removesuffix(Scope.of(memory).mark()))


def with_scoped_key(memory: Memory) -> Memory:
    """A card with the mark of its own scope on its key. A note stays as it is."""
    if not (memory.key and (memory.project or memory.agent)):
        return memory
    *folders, name = plain_key(memory)
    key = (*folders, name + Scope.of(memory).mark())
    return replace(memory, id=".".join(key), key=key)


_REMOTE = re.compile(r'^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)
# https://user@host:443/path, ssh://host/path and user@host:path
_ADDRESS = re.compile(
    r"\w[\w+]*://(?:[^/]*@)?([^/:]+)(?::\d+)?/(.+)|(?:[^/]*@)?([^/:]{2,}):(?!//)(.+)"
)
_FOLDER = re.compile(r"(?:~|\.\.?)(?:[/\\]|$)|(?:[A-Za-z]:)?[/\\]")
_MOST_HOPS = 8


def is_written_as_folder(project: str) -> bool:
    """On any system. A name may have slashes too: github.com/ada/site."""
    return bool(_FOLDER.match(project))


def project_scope(project: PathLike | None, agent: str | None = None) -> Scope:
    """A text is a project's name. A path, or ".", stands for the repository that it is in."""
    if project is None or (isinstance(project, str) and project != "."):
        return Scope(project, agent)
    folder = expanded(project).resolve()
    git_folder = next(filter(None, map(_git_folder, (folder, *folder.parents))), None)
    if git_folder is None:
        return Scope(local_name(folder), agent)
    return Scope(_repository_name(git_folder), agent, former_project=local_name(git_folder))


def _git_folder(folder: Path) -> Path | None:
    """The folder that all worktrees of the repository at `folder` share."""
    git = folder / ".git"
    with suppress(OSError, ValueError):
        if git.is_file():
            git = folder / git.read_text("utf-8").removeprefix("gitdir:").strip()
        if (git / "commondir").is_file():
            git = git / (git / "commondir").read_text("utf-8").strip()
        if git.is_dir():
            return git.resolve()
    return None


def _repository_name(git_folder: Path) -> str:
    """The address that it was cloned from, through clones of clones; else its own place."""
    for _ in range(_MOST_HOPS):
        url = _remote_url(git_folder)
        if url is None:
            break
        address = _ADDRESS.fullmatch(url)
        if address:
            host, path = filter(None, address.groups())
            return f"{host}/{path.strip('/').removesuffix('.git')}".lower()
        source = (git_folder.parent / url.removeprefix("file://")).resolve()
        git_folder = _git_folder(source) or source
    return local_name(git_folder)


def _remote_url(git_folder: Path) -> str | None:
    try:
        config = (git_folder / "config").read_text("utf-8", errors="replace")
    except OSError:
        return None
    remotes: dict[str, str] = dict(_REMOTE.findall(config))
    return remotes.get("origin") or next(iter(remotes.values()), None)


def local_name(folder: Path) -> str:
    """The name of a project that has no remote. This reads nothing."""
    root = folder.parent if folder.name == ".git" else folder
    return f"{root.name.removesuffix('.git')}-{digest(root)[:6]}"
