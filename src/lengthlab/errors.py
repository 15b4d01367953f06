"""The one error that users are meant to read."""


class LengthlabError(Exception):
    """A fault in the input or the surroundings, described in one line."""
