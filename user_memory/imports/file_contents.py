"""All that a file holds, read before anything is changed."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import orjson

from user_memory.core.errors import TransferError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Message
from user_memory.imports.items import Item, Note, Provenance, Skip
from user_memory.storage.codec import dumps
from user_memory.storage.state import State

MOST_FAULTS_NAMED = 20
_UNKNOWN = Provenance()

Spooled = tuple[Provenance, Message]


class FileContents:
    """The messages wait in `spool`, which files share, since they may not fit in memory."""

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
        """Leave out the records of the other tool's other users."""
        self.skipped["records of other users"] = self.owners.total() - self.owners[owner]
        self.owners = Counter({owner: self.owners[owner]})

    def notes(self) -> list[Note]:
        """The memories that came as text."""
        return [m for owner, m in self._memories if isinstance(m, Note) and owner in self.owners]

    def ledgers(self) -> list[Ledger]:
        """The memories that came as a store's own file."""
        return [m for owner, m in self._memories if isinstance(m, Ledger) and owner in self.owners]

    def states(self) -> list[State]:
        """The saved states of our own export."""
        return [m for owner, m in self._memories if isinstance(m, State) and owner in self.owners]

    def messages(self) -> Iterator[Spooled]:
        """The messages in their order. Read no others of the spool in the meantime."""
        position = self._spool.seek(self._start)
        while position < self._end:
            line = self._spool.readline()
            position += len(line)
            yield from self._unspool(line)

    def unnamed_sessions(self) -> Iterable[str]:
        """The names that were made up for conversations without one."""
        return self._unnamed.keys()

    def conversation(self, unnamed_session: str) -> Iterator[Spooled]:
        """The messages of one of `unnamed_sessions`."""
        for position in self._unnamed[unnamed_session]:
            self._spool.seek(position)
            yield from self._unspool(self._spool.readline())

    def _unspool(self, line: bytes) -> Iterator[Spooled]:
        fields, *known = orjson.loads(line)
        provenance = Provenance(*known)
        if provenance.owner in self.owners:
            yield provenance, Message(**fields)


def keep_one_user(files: Sequence[FileContents], named: str | None, own: str) -> None:
    """Of several users, keep the one named, else the one with our own user's id."""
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
