"""`EarlyEnd` is defined in cross_entropy.py."""

from lengthlab.training.losses.cross_entropy import EarlyEnd

__all__ = ["EarlyEnd"]
