"""Paths as users give them, and folders that are private to their owner."""

import os
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Return the absolute path, with `~` filled in."""
    # `Path.expanduser` would raise for an unknown `~name`.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def stays_inside(folder: Path, places: Iterable[Path]) -> bool:
    """Tell whether the places lie in the folder, and hold no symbolic link that leads out of it."""
    root = os.path.realpath(folder)
    pending = [os.fspath(place) for place in places]
    seen: set[str] = set()
    while pending:
        place = os.path.realpath(pending.pop())
        if not Path(place).is_relative_to(root):
            return False
        if place in seen:
            continue
        seen.add(place)
        try:
            with os.scandir(place) as entries:
                pending += [each.path for each in entries if each.is_symlink() or each.is_dir()]
        except PermissionError:  # It may hide a link.
            return False
        except OSError:  # It is a file, or it is not there.
            continue
    return True


def make_private_folder(folder: Path) -> None:
    """Create the folder and its parents, each open only to its owner."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
