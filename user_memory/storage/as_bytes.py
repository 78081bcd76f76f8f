"""These names have moved to `storage.document`."""

from user_memory.storage.document import ledger_from_json as ledger_from_json
from user_memory.storage.document import ledger_to_json as ledger_to_json
from user_memory.storage.document import message_from_json as message_from_json
from user_memory.storage.document import message_to_json as message_to_json
