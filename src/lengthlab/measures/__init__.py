"""Measures of quality, length and repetition, one file for each."""
