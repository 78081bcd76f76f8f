"""These names have moved to `storage.files`."""

from user_memory.storage.files import conflict_copies as conflict_copies
from user_memory.storage.files import copied_name as copied_name
from user_memory.storage.files import mentions as mentions
