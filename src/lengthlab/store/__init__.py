"""Folders, fingerprints, checksums and reuse: what every stage shares."""
