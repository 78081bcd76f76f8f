"""A cache as files in a folder."""

from contextlib import suppress
from pathlib import Path

from user_memory.storage.base import Cache
from user_memory.storage.files import disk_errors, write_then_rename
from user_memory.storage.naming import names_in


class FolderCache(Cache):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        with suppress(OSError):
            return sorted(name for name in names_in(self.folder) if not name.endswith(".tmp"))
        return []

    def get(self, name: str) -> bytes | None:
        with suppress(OSError):
            return (self.folder / name).read_bytes()
        return None

    def put(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            write_then_rename(self.folder / name, self.folder, [data], durable=False)

    def delete(self, name: str) -> None:
        with disk_errors("remove", self.folder):
            (self.folder / name).unlink(missing_ok=True)

    def drop_unfinished(self) -> None:
        for name in names_in(self.folder):
            if name.endswith(".tmp"):
                self.delete(name)
