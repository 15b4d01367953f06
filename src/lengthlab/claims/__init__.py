"""Verdicts on the two papers' claims."""
