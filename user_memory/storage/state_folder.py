"""These names have moved to `storage.json_store`."""

from user_memory.storage.json_store import StateFolder as StateFolder
from user_memory.storage.json_store import parse_state_file as parse_state_file
from user_memory.storage.json_store import state_file_bytes as state_file_bytes
from user_memory.storage.json_store import users_with_state as users_with_state
