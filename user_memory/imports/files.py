"""Finding the files of an import, and reading all of each before anything is changed."""

import io
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

import orjson

from user_memory.core.errors import TransferError, UserMemoryError
from user_memory.core.ledger import Ledger
from user_memory.core.paths import PathLike
from user_memory.core.records import Json, Message, Progress
from user_memory.imports.items import Incoming, Item, Note, Provenance, Skip
from user_memory.imports.reading import TRANSCRIPT_FORMATS, NotAnImportError, Source, with_formats
from user_memory.storage.codec import dumps
from user_memory.storage.state import State

File = PathLike | IO[bytes]
MOST_FAULTS_NAMED = 20

_UNKNOWN = Provenance()
_TRANSCRIPT_ENDINGS = (".jsonl", ".jsonl.zst")
_NOTES_ENDINGS = (".csv", ".tsv", ".md", ".markdown", ".txt")
_ENDINGS = (*_TRANSCRIPT_ENDINGS, *_NOTES_ENDINGS, ".json", ".ndjson", ".zip")
# Beside its transcripts, a coding agent keeps tool output and plans, which are not the user's.
_AGENT_FOLDERS = {".claude", ".codex", ".cursor", "tool-results", "agent-transcripts"}


class FileContents:
    """All that one file holds.

    Its messages may not fit in memory, so they wait in `spool`, a temporary file that all the files
    of an import share.
    """

    def __init__(self, name: str, spool: IO[bytes]) -> None:
        self.name, self._spool = name, spool
        self._start = self._end = spool.seek(0, io.SEEK_END)
        self._memories: list[tuple[str | None, Note | Ledger | State]] = []
        self._unnamed: defaultdict[str, list[int]] = defaultdict(list)  # places in the spool
        self.owners: Counter[str | None] = Counter()
        self.format: str | None = None
        self.last_message: Message | None = None
        self.skipped: Counter[str] = Counter()
        self.faults: list[str] = []

    def take(self, items: Iterable[Item]) -> None:
        """Keep a reader's items, and count what it skipped."""
        provenance = _UNKNOWN
        for item in items:
            if isinstance(item, Provenance):
                provenance = item
                continue
            if isinstance(item, Skip):
                self._count(item)
            elif isinstance(item, Message):
                self._keep_message(provenance, item)
            else:
                self.owners[provenance.owner] += 1
                self._memories.append((provenance.owner, item))
            provenance = _UNKNOWN

    def _count(self, skip: Skip) -> None:
        self.skipped["broken records" if skip.place else skip.reason] += 1
        if skip.place and len(self.faults) < MOST_FAULTS_NAMED:
            self.faults.append(f"{skip.place}: {skip.reason}")

    def _keep_message(self, provenance: Provenance, message: Message) -> None:
        if provenance.made_up_session:
            self._unnamed[message.session_id].append(self._end)
        self._end += self._spool.write(dumps([message, *provenance]))
        self.owners[provenance.owner] += 1
        self.last_message = message

    def keep_only(self, owner: str) -> None:
        """Leave out the records that belonged to other users in the tool that they came from."""
        self.skipped["records of other users"] = self.owners.total() - self.owners[owner]
        self.owners = Counter({owner: self.owners[owner]})

    def notes(self) -> list[Note]:
        """Return the memories that came as text."""
        return [m for owner, m in self._memories if isinstance(m, Note) and owner in self.owners]

    def ledgers(self) -> list[Ledger]:
        """Return the memories that came as a store's own file."""
        return [m for owner, m in self._memories if isinstance(m, Ledger) and owner in self.owners]

    def states(self) -> list[State]:
        """Return the saved states of our own export."""
        return [m for owner, m in self._memories if isinstance(m, State) and owner in self.owners]

    def messages(self) -> Iterator[Incoming]:
        """Yield the messages in order. Nothing else may read the spool in the meantime."""
        position = self._spool.seek(self._start)
        while position < self._end:
            line = self._spool.readline()
            position += len(line)
            yield from self._unspool(line)

    def unnamed_sessions(self) -> Iterable[str]:
        """Return the names that were made up for conversations without one."""
        return self._unnamed.keys()

    def conversation(self, unnamed_session: str) -> Iterator[Incoming]:
        """Yield the messages of one of the `unnamed_sessions`."""
        for position in self._unnamed[unnamed_session]:
            self._spool.seek(position)
            yield from self._unspool(self._spool.readline())

    def _unspool(self, line: bytes) -> Iterator[Incoming]:
        fields, *known = orjson.loads(line)
        provenance = Provenance(*known)
        if provenance.owner in self.owners:
            yield Incoming(Message(**fields), provenance)


def keep_one_user(files: Sequence[FileContents], named: str | None, own: str) -> None:
    """If the files hold several users, keep the one `named`, or else the one with the `own` id."""
    found = sorted({owner for file in files for owner in file.owners if owner})
    if len(found) < 2 and named in (None, *found):
        return
    chosen = named or own
    if chosen not in found:
        holder = "The file holds" if len(files) == 1 else "The files hold"
        raise TransferError(
            f"{holder} these users: {', '.join(found[:10]) or 'none named'}. "
            "Pick one with `source_user=`, or put them all into one with `merge_users=`."
        )
    for file in files:
        if any(file.owners):
            file.keep_only(chosen)


class _Found(NamedTuple):
    file: File
    in_folder: bool = False
    only_transcripts: bool = False


def is_folder(file: object) -> bool:
    """Tell whether this is the path of a folder."""
    return isinstance(file, str | os.PathLike) and os.path.isdir(file)  # noqa: PTH112, Path("") is one


def read_contents(
    file: File, spool: IO[bytes], format: str | None, progress: Progress | None, *, local: bool
) -> FileContents:
    """Read all of one file. Raise `TransferError` if it cannot be read or holds nothing usable."""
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
    """Return the text of the error for a file that gave no record."""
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
        """Yield the files below a folder by name, without hidden ones and links to folders."""

        def unreadable(error: OSError) -> None:
            self.fail(error.filename, f"Cannot read the folder: {error.strerror}.")

        # A user who names Claude Code's own `memory` folder wants the notes in it.
        takes_only_transcripts = not self._format and root.resolve().name != "memory"
        for folder, inner, names in os.walk(root, onerror=unreadable):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            is_agents = takes_only_transcripts and not _AGENT_FOLDERS.isdisjoint(
                Path(folder).resolve().parts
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
