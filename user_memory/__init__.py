"""Lets AI agents remember their users across sessions. Every public name imports from here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

if TYPE_CHECKING:
    from user_memory.config import Config
    from user_memory.conversations.erasure import erase
    from user_memory.conversations.history import ConversationHistory, ConversationTurn
    from user_memory.errors import (
        ConfigError,
        DamagedStoreError,
        InvalidInputError,
        LimitError,
        NotFoundError,
        ProviderError,
        StorageError,
        TransferError,
        UserMemoryError,
    )
    from user_memory.extraction.agent import UserMemoryAgent
    from user_memory.extraction.chat import ConversationalAgent
    from user_memory.extraction.processor import BackgroundMemoryProcessor, MemoryProcessorConfig
    from user_memory.integrations.factory import MemoryFactory
    from user_memory.integrations.items import (
        AgentExperience,
        Fact,
        MemoryAIMessage,
        MemoryHumanMessage,
        MemoryItem,
        MemorySummary,
        MemorySystemMessage,
        MemoryToolMessage,
        MessageMetadata,
        UserProfile,
    )
    from user_memory.integrations.memory import MemoryBase
    from user_memory.integrations.settings import (
        AgentMemoryConfig,
        FAISSVectorStoreConfig,
        MemoryConfig,
        MilvusVectorStoreConfig,
        OpenAIEmbeddingConfig,
        VectorFactory,
    )
    from user_memory.managers.base import BaseMemoryManager
    from user_memory.managers.cards import AdvancedJSONMemoryManager, JSONMemoryManager
    from user_memory.managers.factory import create_memory_manager
    from user_memory.managers.finder import Filters
    from user_memory.managers.notes import MemoryNote, NotesMemoryManager
    from user_memory.records import Memory, MemoryMode, Message
    from user_memory.storage.base import Cache, MemoryStore
    from user_memory.storage.in_memory import InMemoryMemoryStore
    from user_memory.storage.json_store import JSONMemoryStore
    from user_memory.storage.ledger import Ledger
    from user_memory.storage.postgres import PostgresMemoryStore
    from user_memory.transfer.exporting import export_user
    from user_memory.transfer.importing import import_file
    from user_memory.transfer.migration import migrate_user

# A module loads when one of its names is first used, which keeps commands quick to start.
_MODULES = {
    "config": ["Config"],
    "conversations.erasure": ["erase"],
    "conversations.history": ["ConversationHistory", "ConversationTurn"],
    "errors": [
        "ConfigError",
        "DamagedStoreError",
        "InvalidInputError",
        "LimitError",
        "NotFoundError",
        "ProviderError",
        "StorageError",
        "TransferError",
        "UserMemoryError",
    ],
    "extraction.agent": ["UserMemoryAgent"],
    "extraction.chat": ["ConversationalAgent"],
    "extraction.processor": ["BackgroundMemoryProcessor", "MemoryProcessorConfig"],
    "integrations.factory": ["MemoryFactory"],
    "integrations.items": [
        "AgentExperience",
        "Fact",
        "MemoryAIMessage",
        "MemoryHumanMessage",
        "MemoryItem",
        "MemorySummary",
        "MemorySystemMessage",
        "MemoryToolMessage",
        "MessageMetadata",
        "UserProfile",
    ],
    "integrations.memory": ["MemoryBase"],
    "integrations.settings": [
        "AgentMemoryConfig",
        "FAISSVectorStoreConfig",
        "MemoryConfig",
        "MilvusVectorStoreConfig",
        "OpenAIEmbeddingConfig",
        "VectorFactory",
    ],
    "managers.base": ["BaseMemoryManager"],
    "managers.cards": ["AdvancedJSONMemoryManager", "JSONMemoryManager"],
    "managers.factory": ["create_memory_manager"],
    "managers.finder": ["Filters"],
    "managers.notes": ["MemoryNote", "NotesMemoryManager"],
    "records": ["Memory", "MemoryMode", "Message"],
    "storage.base": ["Cache", "MemoryStore"],
    "storage.in_memory": ["InMemoryMemoryStore"],
    "storage.json_store": ["JSONMemoryStore"],
    "storage.ledger": ["Ledger"],
    "storage.postgres": ["PostgresMemoryStore"],
    "transfer.exporting": ["export_user"],
    "transfer.importing": ["import_file"],
    "transfer.migration": ["migrate_user"],
}

__all__ = [
    "AdvancedJSONMemoryManager",
    "AgentExperience",
    "AgentMemoryConfig",
    "BackgroundMemoryProcessor",
    "BaseMemoryManager",
    "Cache",
    "Config",
    "ConfigError",
    "ConversationHistory",
    "ConversationTurn",
    "ConversationalAgent",
    "DamagedStoreError",
    "FAISSVectorStoreConfig",
    "Fact",
    "Filters",
    "InMemoryMemoryStore",
    "InvalidInputError",
    "JSONMemoryManager",
    "JSONMemoryStore",
    "Ledger",
    "LimitError",
    "Memory",
    "MemoryAIMessage",
    "MemoryBase",
    "MemoryConfig",
    "MemoryFactory",
    "MemoryHumanMessage",
    "MemoryItem",
    "MemoryMode",
    "MemoryNote",
    "MemoryProcessorConfig",
    "MemoryStore",
    "MemorySummary",
    "MemorySystemMessage",
    "MemoryToolMessage",
    "Message",
    "MessageMetadata",
    "MilvusVectorStoreConfig",
    "NotFoundError",
    "NotesMemoryManager",
    "OpenAIEmbeddingConfig",
    "PostgresMemoryStore",
    "ProviderError",
    "StorageError",
    "TransferError",
    "UserMemoryAgent",
    "UserMemoryError",
    "UserProfile",
    "VectorFactory",
    "create_memory_manager",
    "erase",
    "export_user",
    "import_file",
    "migrate_user",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"user_memory.{module}"), name)
    raise AttributeError(f"module 'user_memory' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
