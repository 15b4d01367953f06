"""Timing lengthlab beside its peers, for `lengthlab gpu-check` and for `make bench`."""
