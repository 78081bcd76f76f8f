"""Changing another program's JSON or TOML file, and nothing else in it."""

import codecs
import json
import os
import re
import stat
from pathlib import Path
from typing import Any

from user_memory.core.errors import ConfigError, DamagedStoreError
from user_memory.storage import files

_INDENT = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)


class SettingsFile:
    """A host's settings. Change `document`, then call `save`. A missing file reads as empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = files.read_file(path)
        self._is_toml = path.suffix == ".toml"
        try:
            self._text = (self._original or b"").decode("utf-8-sig")
            self.document, self._as_read = self._parse(), self._parse()
        except (ValueError, RecursionError) as error:
            raise self._refusal(str(error)) from None
        if not isinstance(self.document, dict):
            raise self._refusal("it is not an object")

    def _parse(self) -> Any:
        if self._is_toml:
            import tomlkit

            try:
                return tomlkit.parse(self._text)
            except tomlkit.exceptions.TOMLKitError as error:
                raise ValueError(error) from None
        if not self._text.strip():
            return {}
        return json.loads(self._text, object_pairs_hook=files.without_repeats)

    def _refusal(self, fault: str) -> DamagedStoreError:
        return DamagedStoreError(
            f"{self.path} cannot be used ({fault}). Nothing was changed. Fix it, and try again."
        )

    def table(self, key: str) -> Any:
        """Return the object under a top-level key, or an empty one that is not in the file."""
        value = self.document.get(key, {})
        if not isinstance(value, dict):
            raise self._refusal(f"{key} is not an object")
        return value

    def array(self, table: Any, key: str) -> list[Any]:
        """Return the list under a key of an object, or an empty one that is not in the file."""
        value = table.get(key, [])
        if not isinstance(value, list):
            raise self._refusal(f"{key} is not a list")
        return value

    @property
    def changed(self) -> bool:
        """Whether `document` differs from what the file holds."""
        return bool(self.document != self._as_read)

    def check_writable(self) -> None:
        """Refuse a read-only file, which saving by a rename would replace all the same."""
        if self._original is not None and not os.access(self.path, os.W_OK):
            raise ConfigError(f"{self.path} is read-only. Nothing was changed. Allow writing.")

    def save(self) -> None:
        """Write the whole file, with the indentation and line ends that it had."""
        if self._is_toml:
            text = self.document.as_string()
        else:
            indent = _INDENT.search(self._text)
            text = json.dumps(self.document, indent=indent[0] if indent else 2, ensure_ascii=False)
            text += "\n"
        if "\r\n" in self._text:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        mark = codecs.BOM_UTF8 if (self._original or b"").startswith(codecs.BOM_UTF8) else b""
        # Half a surrogate pair, which JavaScript may have written, becomes its escape again.
        self._write(mark + text.encode(errors="backslashreplace"))

    def restore(self) -> None:
        """Put the file back as it was before `save`."""
        if self._original is None:
            self.path.resolve().unlink()
        else:
            self._write(self._original)

    def _write(self, data: bytes) -> None:
        with files.disk_errors("write", self.path):
            mode = stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else 0o600
            files.write_whole(self.path, [data])
            self.path.chmod(mode)


def save_all(changed: list[SettingsFile]) -> None:
    """Save every file or, if one fails, none."""
    for file in changed:
        file.check_writable()
    saved: list[SettingsFile] = []
    try:
        for file in changed:
            file.save()
            saved.append(file)
    except BaseException:
        for file in saved:
            file.restore()
        raise
