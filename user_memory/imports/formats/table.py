"""This module has moved."""

from user_memory.imports.tables import as_cell

__all__ = ["as_cell"]
