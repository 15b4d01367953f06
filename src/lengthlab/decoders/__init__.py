"""Decoders, one file for each kind. Their settings import no torch; `search/` does."""
