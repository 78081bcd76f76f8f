"""Finding the files of an import, and reading each so that a bad one costs only itself."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from user_memory.core.errors import TransferError, UserMemoryError
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Progress
from user_memory.imports.file_contents import FileContents
from user_memory.imports.reading import TRANSCRIPT_FORMATS, NotAnImportError, Source, with_formats

File = PathLike | IO[bytes]

_TRANSCRIPT_ENDINGS = (".jsonl", ".jsonl.zst")
_NOTES_ENDINGS = (".csv", ".tsv", ".md", ".markdown", ".txt")
_ENDINGS = (*_TRANSCRIPT_ENDINGS, *_NOTES_ENDINGS, ".json", ".ndjson", ".zip")
# Beside its transcripts, a coding agent keeps tool output and plans, which are not the user's.
_AGENT_FOLDERS = {".claude", ".codex", ".cursor", "tool-results", "agent-transcripts"}


class _Found(NamedTuple):
    file: File
    in_folder: bool = False
    only_transcripts: bool = False


def is_folder(file: object) -> bool:
    """Whether it is the path of a folder."""
    return isinstance(file, str | os.PathLike) and os.path.isdir(file)  # noqa: PTH112, "" is none


def read_contents(
    file: File, spool: IO[bytes], format: str | None, progress: Progress | None, *, local: bool
) -> FileContents:
    """All of one file, or an error."""
    contents = FileContents(_name(file), spool)
    try:
        with ExitStack() as stack:
            source = Source(_opened(file, stack), contents.name, format, local=local)
            contents.take(source.items(progress))
    except OSError as error:
        cause = error.strerror or error
        name = contents.name or "it"
        raise TransferError(f"Cannot read {name}: {cause}. Check the path.") from None
    contents.format = source.format
    if not contents.owners:
        if not source.recognised and contents.skipped:
            raise NotAnImportError(nothing_usable(contents))
        if contents.faults:
            raise TransferError(nothing_usable(contents))
    return contents


def nothing_usable(contents: FileContents) -> str:
    """Why a file gave no record."""
    why = contents.faults[0] if contents.faults else "nothing in it fits"
    return with_formats(f"No record could be read as {contents.format} ({why}).")


def _name(file: File) -> str:
    return os.fspath(file) if isinstance(file, str | os.PathLike) else ""


def _opened(file: File, stack: ExitStack) -> IO[bytes]:
    if isinstance(file, str | os.PathLike):
        file = stack.enter_context(Path(file).open("rb"))  # noqa: SIM115
    if file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


class ManyFiles:
    """What several files and folders hold, and which of them could not be read."""

    def __init__(self, spool: IO[bytes], format: str | None, *, local: bool) -> None:
        self._spool, self._format, self._local = spool, format, local
        self.contents: list[FileContents] = []
        self.passed_over = 0
        self.failed: list[Json] = []

    def read(self, given: Iterable[File], progress: Progress | None) -> None:
        """Read the files, and all that can be imported below the folders. Progress counts files."""
        found: list[_Found] = []
        for each in given:
            found += self._walk(Path(_name(each))) if is_folder(each) else [_Found(each)]
        for done, candidate in enumerate(found, 1):
            self._read(candidate)
            if progress:
                progress(done, len(found))

    def fail(self, name: str, error: Exception | str) -> None:
        """Note that a file is left out, and why."""
        printable = name.encode(errors="replace").decode()
        self.failed.append({"file": printable or "-", "error": str(error)})

    def _walk(self, root: Path) -> Iterator[_Found]:
        """In the order of their names. Hidden files and links to folders are left alone."""

        def unreadable(error: OSError) -> None:
            self.fail(error.filename, f"Cannot read the folder: {error.strerror}.")

        for folder, inner, names in os.walk(root, onerror=unreadable):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            is_agents = not (
                self._format or _AGENT_FOLDERS.isdisjoint(Path(folder).resolve().parts)
            )
            endings = _TRANSCRIPT_ENDINGS if is_agents else _ENDINGS
            for name in sorted(names):
                path = Path(folder, name)
                if name.lower().endswith(endings) and not name.startswith(".") and path.is_file():
                    yield _Found(path, in_folder=True, only_transcripts=is_agents)
                else:
                    self.passed_over += 1

    def _read(self, found: _Found) -> None:
        try:
            contents = read_contents(found.file, self._spool, self._format, None, local=self._local)
        except UserMemoryError as error:
            if found.in_folder and isinstance(error, NotAnImportError):
                self.passed_over += 1
            else:
                self.fail(_name(found.file), error)
            return
        if found.only_transcripts and contents.format not in TRANSCRIPT_FORMATS:
            self.passed_over += 1
        else:
            self.contents.append(contents)
