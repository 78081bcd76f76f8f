"""What the transcripts of coding agents have in common."""

import re
from pathlib import Path
from typing import Any

from user_memory.core.scope import local_name, project_scope
from user_memory.imports.items import JSONFormat, Provenance, Skip, clean

NOT_CONVERSATION = Skip("records that are not part of the conversation")


class Transcript(JSONFormat):
    """A file that mixes a conversation with its host's records, and grows between imports."""

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self.provenance = Provenance()
        self.local = True  # whether the folders that it names are this machine's
        self._start: Path | None = None
        self._visited: dict[str, Provenance] = {}

    def work_in(self, cwd: Any) -> None:
        """Put the messages from here on into the project of that folder, if one is given."""
        if not (cwd and isinstance(cwd, str)):
            return
        if cwd not in self._visited:
            self._visited[cwd] = Provenance(workplace=self._project_of(clean(cwd)))
        self.provenance = self._visited[cwd]

    def _project_of(self, cwd: str) -> str | None:
        # Another system's path must not count as relative to the folder that we run in.
        folder = Path("/", cwd.replace("\\", "/"))
        self._start = self._start or folder
        if not self.local:
            return local_name(self._start if folder.is_relative_to(self._start) else folder)
        scope = project_scope(folder)
        in_repository = scope.former_project is not None
        if not in_repository and folder.is_relative_to(self._start):
            return project_scope(self._start).project  # the agent has only stepped into a subfolder
        return scope.project


def without_tags(text: str, names: str) -> str:
    """Without the elements whose names match a pattern. A tag that is never closed was typed."""
    opening = re.compile(rf"<({names})(?:\s[^<>]*)?>")
    kept, unclosed, position = [], set(), 0
    for tag in opening.finditer(text):
        if tag.start() < position or tag[1] in unclosed:
            continue
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            unclosed.add(tag[1])
            if len(unclosed) > 100:  # each costs a search to the end of the text
                break
        else:
            kept.append(text[position : tag.start()])
            position = end + len(closing)
    return "".join((*kept, text[position:])).strip()


def inside_tag(text: str, name: str) -> str | None:
    """What an element holds, if the text has it."""
    _, opening, rest = text.partition(f"<{name}>")
    inner, closing, _ = rest.rpartition(f"</{name}>")
    return inner.strip() if opening and closing else None
