"""The NumPy back end."""

from .source import open_rows

__all__ = ["open_rows"]
