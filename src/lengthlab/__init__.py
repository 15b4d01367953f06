"""Measure why sequence models write output that is too short, too long or repetitive."""

from lengthlab.errors import LengthlabError

__all__ = ["LengthlabError"]
