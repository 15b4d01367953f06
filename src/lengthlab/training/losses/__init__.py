"""Training objectives, one file for each. Importing them needs no torch."""
