"""Measure why sequence models write output that is too short, too long or repetitive."""

from lengthlab.errors import LengthlabError

__version__ = "0.1.0"
__all__ = ["LengthlabError"]
