"""This module has moved."""

from user_memory.imports.stores import EXPORT_MARK

__all__ = ["EXPORT_MARK"]
