"""These names have moved to `storage.files`."""

from user_memory.storage.files import names_in as names_in
from user_memory.storage.files import owner_of as owner_of
