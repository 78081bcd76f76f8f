"""The merge driver that `install git` sets up. Git runs it; people have no use for it."""

import sys
from pathlib import Path

from user_memory.cli.output import print_error
from user_memory.core.errors import UserMemoryError
from user_memory.sync.git import merged_file


def main(ancestor: str, ours: str, theirs: str, name: str) -> int:
    """Write the merged file to `ours`. A failure leaves it alone, and git reports a conflict."""
    try:
        Path(ours).write_bytes(merged_file(Path(ancestor), Path(ours), Path(theirs), name))
    except (UserMemoryError, OSError) as error:
        print_error(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
