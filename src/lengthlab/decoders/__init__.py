"""Decoders, a file for each kind. The plan imports them all, so they import torch lazily."""
