"""This has moved to `sync.repair`."""

from user_memory.sync.repair import LOSS as LOSS
