"""A file for each command of `lengthlab`. Its function `command` has the options."""
