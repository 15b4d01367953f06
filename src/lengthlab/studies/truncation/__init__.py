"""Riley & Chiang: the same model on ever shorter prefixes of the source."""
