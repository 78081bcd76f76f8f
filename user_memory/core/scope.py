"""Scopes: the project and the agent that a record belongs to, and who gets to see it.

A project is named after its repository, alike in all worktrees and clones. Git's files are read
directly, since a hook may have no `git` on its PATH and no time to start it.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from user_memory.core.limits import checked_label
from user_memory.core.paths import PathLike, expanded, make_private_folder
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
    """The project and the agent that a caller works in. With neither, the scope is false.

    Attributes:
        former_projects: The project's earlier names. Records under them are its own.
        wider_projects: Projects whose records apply here without being this one's own, such as
            those of the folders above a folder that is not in a repository.
    """

    project: str | None = None
    agent: str | None = None
    former_projects: tuple[str, ...] = ()
    wider_projects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for what, name in (("The project", self.project), ("The agent", self.agent)):
            if name is not None:
                checked_label(name, what)

    def __bool__(self) -> bool:
        return bool(self.project or self.agent)

    @classmethod
    def of(cls, record: Scoped) -> "Scope":
        """Return the scope that a record is in."""
        return cls(record.project, record.agent)

    def _is_named(self, project: str | None) -> bool:
        return project == self.project or project in self.former_projects

    def applies(self, record: Scoped) -> bool:
        """Tell whether the record belongs in a context here, being of no other project or agent."""
        project = record.project
        fits = project is None or self._is_named(project) or project in self.wider_projects
        return fits and record.agent in (None, self.agent)

    def owns(self, record: Scoped) -> bool:
        """Tell whether the record has this project and agent. A part that is None matches any."""
        of_project = self.project is None or self._is_named(record.project)
        return of_project and self.agent in (None, record.agent)

    def is_home_of(self, record: Scoped) -> bool:
        """Tell whether the record is of exactly this scope, and not of a wider or narrower one."""
        return self._is_named(record.project) and record.agent == self.agent

    def sees(self, record: Scoped) -> bool:
        """Tell whether a search or a list in this scope may return the record."""
        return self.owns(record) or self.applies(record)

    def place(self, record: Record) -> Record:
        """Return the record in this scope. A project or an agent that it has already stays."""
        if not self:
            return record
        project, agent = record.project or self.project, record.agent or self.agent
        if isinstance(record, Message):
            return replace(record, project=project, agent=agent)
        if record.profile_field:  # A user has one profile, for every project and agent.
            return record
        return with_scoped_key(replace(record, key=plain_key(record), project=project, agent=agent))

    def mark(self) -> str:
        """Return the suffix for a card's key, by which each scope has its own card for a key."""
        return f"@{digest(self.project, self.agent)[:6]}" if self else ""


def plain_key(memory: Memory) -> tuple[str, ...]:
    """Return a card's key as it was given, without its scope's mark."""
    if not (memory.key and (memory.project or memory.agent)):
        return memory.key
    *folders, name = memory.key
    return (*folders, name.removesuffix(Scope.of(memory).mark()))


def with_scoped_key(memory: Memory) -> Memory:
    """Return a card with the mark of its own scope on its key. A note stays as it is."""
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
    """Tell a path, of any system, from a name with slashes such as github.com/ada/site."""
    return bool(_FOLDER.match(project))


def project_scope(project: PathLike | None, agent: str | None = None) -> Scope:
    """Return the scope for a project's name, or for a folder that is given as a `Path` or "."."""
    if project is None or (isinstance(project, str) and project != "."):
        return Scope(project, agent)
    folder = expanded(project).resolve()
    git_folder = _nearest_git_folder(folder)
    if git_folder is None:
        home = expanded("~").resolve()
        above = [parent for parent in folder.parents if not home.is_relative_to(parent)]
        return Scope(local_name(folder), agent, wider_projects=tuple(map(local_name, above)))
    name = _repository_name(git_folder)
    former, still_in_use = _earlier_names(git_folder, name)
    return Scope(name, agent, former, still_in_use)


def in_repository(folder: Path) -> bool:
    """Tell whether the folder is inside a git repository."""
    return _nearest_git_folder(folder) is not None


def project_root(folder: Path) -> Path:
    """Return the top of the worktree that the folder is in, or the folder if it is in none."""
    return next(filter(_git_folder, (folder, *folder.parents)), folder)


def current_branch(folder: Path) -> str | None:
    """Return the branch that is checked out in the folder's worktree, if there is one."""
    with suppress(OSError, ValueError):
        head = (_worktree_git_folder(project_root(folder)) / "HEAD").read_text("utf-8")
        return head.partition("ref: refs/heads/")[2].strip() or None
    return None


def _worktree_git_folder(root: Path) -> Path:
    git = root / ".git"
    return root / git.read_text("utf-8").removeprefix("gitdir:").strip() if git.is_file() else git


def _nearest_git_folder(folder: Path) -> Path | None:
    return next(filter(None, map(_git_folder, (folder, *folder.parents))), None)


def _git_folder(folder: Path) -> Path | None:
    """Return the `.git` folder that all worktrees of the repository at `folder` share."""
    with suppress(OSError, ValueError):
        git = _worktree_git_folder(folder)
        if (git / "commondir").is_file():
            git = git / (git / "commondir").read_text("utf-8").strip()
        if git.is_dir():
            return git.resolve()
    return None


def _repository_name(git_folder: Path) -> str:
    """Name a repository by its remote, through clones of clones, or else by its place."""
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
    """Return the name of a project that has no remote. This reads nothing from the disk."""
    root = folder.parent if folder.name == ".git" else folder
    return f"{root.name.removesuffix('.git')}-{digest(root)[:6]}"


# A repository's name changes with its remote or its place, and git keeps no trace of the old one.
# So each name is noted on this machine when it is first used.


def state_folder() -> Path:
    """Return the folder for what is noted about this machine's repositories and coding agents."""
    import platformdirs

    return platformdirs.user_state_path("user-memory", appauthor=False)


class _Sighting(NamedTuple):
    """A line of `repositories.jsonl`: a repository had this name while it was at this place."""

    name: str
    place: str  # its `.git` folder
    created: int

    @property
    def is_still_there(self) -> bool:
        exists = os.path.isdir(self.place)  # noqa: PTH112, as a closed folder must not raise
        return exists and _created(Path(self.place)) == self.created

    def became(self, later: "_Sighting") -> bool:
        """Tell whether both are one repository. A copy that leaves the original is another."""
        if self.created != later.created:
            return False
        # A time in whole seconds, as archives and images have them, does not tell one from another.
        is_telling = self.created % 1_000_000_000 != 0
        return self.place == later.place or (is_telling and not self.is_still_there)


def _created(git_folder: Path) -> int:
    """Return when git made the repository, in nanoseconds, from a file that it never rewrites."""
    with suppress(OSError):
        return (git_folder / "description").stat().st_mtime_ns
    return 0


def _sightings() -> list[_Sighting]:
    found = []
    with suppress(OSError):
        for line in (state_folder() / "repositories.jsonl").read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                found.append(_Sighting(*json.loads(line)))
    return found


def _note(sighting: _Sighting) -> None:
    path = state_folder() / "repositories.jsonl"
    with suppress(OSError):  # Without a writable home, only a later renaming goes unnoticed.
        make_private_folder(path.parent)
        path.touch(0o600)
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(sighting)}\n")


def _earlier_names(git_folder: Path, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a repository's earlier names: those given up, and those that another one still has.

    A project that began as a clone of a template must not erase or retire the template's records.
    """
    seen, now = _sightings(), _Sighting(name, str(git_folder), _created(git_folder))
    own = [each for each in seen if each.became(now)]
    if own[-1:] != [now]:
        _note(now)
    names = [local_name(Path(each.place)) for each in (now, *own)] + [each.name for each in own]
    for index, clone in enumerate(seen):  # A new clone has the past of the others.
        if clone.name == name:
            names += [each.name for each in seen[:index] if each.became(clone)]
    earlier = [each for each in dict.fromkeys(names) if each != name]
    in_use = _names_in_use(each for each in seen if each.name in earlier)
    return tuple(each for each in earlier if each not in in_use), tuple(sorted(in_use))


def _names_in_use(sightings: Iterable[_Sighting]) -> set[str]:
    there = (each for each in sightings if each.is_still_there)
    return {each.name for each in there if _repository_name(Path(each.place)) == each.name}


def present_names() -> dict[str, str]:
    """Map each name that a repository on this machine has given up to its latest name."""
    seen, present = _sightings(), {}
    for index, later in enumerate(seen):
        present[local_name(Path(later.place))] = later.name
        for each in seen[:index]:
            if each.became(later):
                present[each.name] = present[local_name(Path(each.place))] = later.name
    in_use = _names_in_use(each for each in seen if present.get(each.name, each.name) != each.name)
    return {old: new for old, new in present.items() if old != new and old not in in_use}
