"""This module has moved."""

from user_memory.imports.notes import EXPORT_TITLE

__all__ = ["EXPORT_TITLE"]
