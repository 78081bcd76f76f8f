"""Lets AI agents remember their users across sessions. Every public name imports from here."""

import lazy_loader

__version__ = "3.0.0"

# The names are listed in __init__.pyi. A module loads when one of its names is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
