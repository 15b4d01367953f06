"""Training objectives. Importing them needs no torch."""
