"""Cursor's agent transcripts, whose lines have no ids and name neither session nor folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Json, digest
from user_memory.imports.formats.transcript import (
    NOT_CONVERSATION,
    Transcript,
    inside_tag,
    without_tags,
)
from user_memory.imports.items import Item, Provenance, clean, message, stamp, text_of
from user_memory.imports.json_stream import Record

_INJECTED = r"[a-z]+_\w+|timestamp|rules"
_ZONE = re.compile(r"\(UTC(?:([+-]\d\d?)(?::(\d\d))?)?\)")


class Cursor(Transcript):
    """`projects/FOLDER/agent-transcripts/…/SESSION.jsonl`, with lines of `{role, message}`."""

    name = "cursor"

    def __init__(self, path: str = "") -> None:
        super().__init__(path)
        self._session = clean(Path(path).stem)
        self._previous = ""
        self._at: str | None = None

    def recognises(self, value: Json, envelope: Json) -> bool:
        said = value.get("message")
        return "role" in value and isinstance(said, dict) and "content" in said

    def read(self, record: Record) -> Iterator[Item]:
        role = record.value.get("role")
        if role not in ("user", "assistant") or Path(self.path).parent.name == "subagents":
            yield NOT_CONVERSATION
            return
        text = text_of(record.value["message"]["content"])
        if not self._previous:
            self._session = self._session or f"cursor-{digest(text)[:12]}"
            self._find_workplace()
        if role == "user":
            self._at = _time_of(text) or self._at
            text = inside_tag(text, "user_query") or without_tags(text, _INJECTED)
        else:
            text = text.strip().removesuffix("[REDACTED]").strip()  # stands for its reasoning
        self._previous = digest(self._previous or self._session, role, text)
        yield self.provenance
        yield message(role, text, self._session, self._previous, self._at)

    def _find_workplace(self) -> None:
        for folder in Path(self.path).parents:
            if folder.name == "agent-transcripts" and folder.parent.name:
                slug = _slug(folder.parent.name)
                self.provenance = Provenance(workplace=slug or None)
                found = self.local and _folder_called(slug, Path(folder.anchor or "/"))
                self.work_in(found and str(found))


def _time_of(prompt: str) -> str | None:
    """From a tag such as `Sunday, Aug 2, 2026, 3:51 AM (UTC-7)`."""
    written = inside_tag(prompt.partition("<user_query>")[0], "timestamp") or ""
    with_offset = _ZONE.sub(lambda zone: f"{int(zone[1] or 0):+03}:{zone[2] or '00'}", written)
    with suppress(InvalidInputError):
        return stamp(with_offset)
    return None


def _slug(name: str) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", name))


def _folder_called(slug: str, root: Path) -> Path | None:
    """Cursor joins the words of a path with hyphens, so only the disk tells where names end."""
    with suppress(OSError):
        for child in sorted(root.iterdir()):
            name = _slug(child.name)
            if name and f"{slug}-".startswith(f"{name}-") and child.is_dir():
                found = child if name == slug else _folder_called(slug[len(name) + 1 :], child)
                if found:
                    return found
    return None
