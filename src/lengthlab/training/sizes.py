"""`warn_of_long_pair` is defined in trainer.py."""

from lengthlab.training.trainer import warn_of_long_pair

__all__ = ["warn_of_long_pair"]
