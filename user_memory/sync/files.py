"""This has moved to `sync.git`."""

from user_memory.sync.git import merged_file as merged_file
