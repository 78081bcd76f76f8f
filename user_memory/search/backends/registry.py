"""These names have moved to `search.backends.external`."""

from user_memory.search.backends.external import open_backend as open_backend
