"""What a coding agent's transcript holds and the history must not get, by hook or by `import`.

That is whatever was said where capture is off, whatever was erased before it was imported, and
whatever the user asked not to have remembered.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from user_memory.config import user_config_file
from user_memory.core.paths import make_private_folder
from user_memory.core.records import Message, digest
from user_memory.core.scope import Scope, local_name, present_names, project_scope, state_folder
from user_memory.history import on_the_record
from user_memory.storage.files import disk_errors, locked, private_opener, read_file, write_whole

_PRIVATE = re.compile(r"<private>(.*?)(?:</private>|\Z)", re.IGNORECASE | re.DOTALL)
_PRIVATE_MARK = "[private]"
_SHORTEST_MASKED = 4


def _switch_path() -> Path:
    return user_config_file().with_name("capture-off.txt")


def _listed_as_off() -> list[str]:
    lines = (read_file(_switch_path()) or b"").decode("utf-8-sig", "replace").splitlines()
    return list(filter(None, map(str.strip, lines)))


def projects_off() -> list[str]:
    """Return the names of the projects in which capture is off, with the names they have now."""
    listed = _listed_as_off()
    present = present_names() if listed else {}
    return list(dict.fromkeys(listed + [present[name] for name in listed if name in present]))


def _names_of(scope: Scope) -> list[str]:
    return [name for name in (scope.project, *scope.former_projects) if name]


def enclosing_projects(folder: Path) -> set[str]:
    """Return every name of the folder's project and of the projects of the folders above it."""
    folder = folder.resolve()
    names: set[str] = set()
    for each in (folder, *folder.parents):
        names.update((local_name(each), *_names_of(project_scope(each))))
    return names


def is_off(folder: Path) -> bool:
    """Tell whether capture is off for the folder, or for a folder or a repository above it."""
    off = _listed_as_off()
    return bool(off) and not enclosing_projects(folder).isdisjoint(off)


def list_as_off(scope: Scope, *, off: bool) -> None:
    """Put the scope's project on the list of those in which capture is off, or take it off."""
    own = _names_of(scope)
    with locked(_switch_path().parent, "capture"), disk_errors("write", _switch_path()):
        present = present_names()
        others = [n for n in _listed_as_off() if n not in own and present.get(n) not in own]
        names = others + own if off else others
        write_whole(_switch_path(), [f"{name}\n".encode() for name in names])


class MessageSet:
    """A set of transcripts' messages in a file that only grows, and holds only their digests.

    A forked conversation keeps its messages' ids, so the session is no part of a digest.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _digests(self) -> set[str]:
        return set((read_file(self._path) or b"").decode("ascii", "replace").split())

    def __contains__(self, message: Message) -> bool:
        return digest(message.id, message.content) in self._digests

    def add(self, messages: Iterable[Message]) -> None:
        """Add the messages to the set and to its file."""
        new = {digest(message.id, message.content) for message in messages} - self._digests
        if new:
            with disk_errors("write", self._path):
                make_private_folder(self._path.parent)
                with open(self._path, "a", encoding="ascii", opener=private_opener) as file:
                    file.write("\n" + "\n".join(new))
            self._digests.update(new)


class Withheld(MessageSet):
    """The messages that the hooks have kept out of one user's history for good."""

    def __init__(self, store_location: str, user_id: str) -> None:
        super().__init__(message_set_path(digest(store_location, user_id), "withheld"))


def message_set_path(owner: str, kind: str) -> Path:
    """Return the file of a `MessageSet`. The owner is the digest of a store and a user."""
    return state_folder() / "messages" / f"{owner}.{kind}"


def recordable(messages: Sequence[Message]) -> list[Message]:
    """Return those of a transcript's messages that the user allows to be recorded.

    Left out are a message that asks not to be remembered and the text between `<private>` tags.
    The replies to either go too, since they repeat it in words that no pattern would find. Where a
    later message quotes a private passage, that is masked.
    """
    passages = {
        passage.strip()
        for message in messages
        if message.role == "user"
        for passage in _PRIVATE.findall(message.content)
    }
    masked = sorted((each for each in passages if len(each) >= _SHORTEST_MASKED), key=len)
    quotation = re.compile("|".join(map(re.escape, reversed(masked))), re.IGNORECASE)
    kept, answers_private = [], False
    for message in on_the_record(messages):
        text = message.content
        if message.role == "user":
            text, answers_private = _without_private(text)
        elif answers_private:
            continue
        text = quotation.sub(_PRIVATE_MARK, text) if masked else text
        kept.append(replace(message, content=text))
    return kept


def _without_private(text: str) -> tuple[str, bool]:
    public, removed = _PRIVATE.subn("", text)
    return (public.strip(), True) if removed else (text, False)
