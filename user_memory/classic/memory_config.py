"""The configuration objects of a `MemoryBase`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from user_memory.config import load_settings

if TYPE_CHECKING:
    from user_memory.search.backends.base import VectorBackend


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class OpenAIEmbeddingConfig(_Settings):
    """An endpoint that embeds texts. The key and address default to the OPENAI_ settings."""

    model: str = "text-embedding-3-small"
    api_key: str | None = Field(None, repr=False)
    base_url: str | None = None
    dimensions: int | None = None


class FAISSVectorStoreConfig(_Settings):
    """Vectors are kept in FAISS files, in the folder `index_path`."""

    backend: ClassVar[str] = "faiss"
    index_path: str | Path


class MilvusVectorStoreConfig(_Settings):
    """Vectors are kept in Milvus or Milvus Lite."""

    backend: ClassVar[str] = "milvus"
    uri: str  # a server's address, or a local `.db` path for Milvus Lite
    token: str | None = Field(None, repr=False)


class PineconeVectorStoreConfig(_Settings):
    """Vectors are sent to a Pinecone index that exists. The key defaults to PINECONE_API_KEY."""

    backend: ClassVar[str] = "pinecone"
    index: str  # its name, or its host
    api_key: str | None = Field(None, repr=False)


VectorStoreConfig = FAISSVectorStoreConfig | MilvusVectorStoreConfig | PineconeVectorStoreConfig


class MemoryConfig(_Settings):
    """Which engine a `MemoryBase` uses, and where it gets and keeps its embeddings."""

    provider: str = "aworld"  # this engine; or "mem0"
    # For `mem0.Memory.from_config`.
    mem0_config: dict[str, Any] | None = Field(default=None, repr=False)
    embedding_config: OpenAIEmbeddingConfig | None = None
    vector_store_config: VectorStoreConfig | None = None


class AgentMemoryConfig(_Settings):
    """Whether an agent's messages are learned from, and whether they are summarised."""

    enable_long_term: bool = False
    enable_summary: bool = False
    summary_rounds: int | None = Field(None, ge=1)
    summary_context_length: int | None = Field(None, ge=1)


class VectorFactory:
    """Opens the vector backend that a configuration names."""

    @staticmethod
    def get_vector_db(
        config: VectorStoreConfig | None = None,
    ) -> "VectorBackend | None":
        """Return the backend, or None for the built-in index, which is in the store itself."""
        from user_memory.search.backends.external import open_backend

        if config is None:
            return None
        return open_backend(config.backend, load_settings(), *config.model_dump().values())
