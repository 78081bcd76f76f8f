"""This module has moved."""

from user_memory.imports.files import File

__all__ = ["File"]
