"""A file for each command of `lengthlab`."""
