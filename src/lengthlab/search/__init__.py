"""Decoders over a next-token interface."""
