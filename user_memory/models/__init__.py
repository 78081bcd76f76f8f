"""The models: the local embedder and reader, their downloads, and chat providers."""
