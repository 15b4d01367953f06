"""Measures of quality, length and repetition."""
