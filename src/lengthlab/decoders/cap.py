"""The default cap on an output's length: far above any right answer, in the model's own tokens."""

LONGEST_OUTPUT = 10_000
_OVER_REFERENCES = 3
# A tokeniser made for the source's script can need five times as many tokens for another.
_OVER_FOREIGN_SOURCES = 8


def cap_for_references(longest: int) -> int:
    """One cap for the whole test set, so that it tells nothing of any one sentence's length."""
    return min(LONGEST_OUTPUT, _OVER_REFERENCES * longest)


def cap_for_sources(longest: int, is_translation: bool) -> int:
    """The same where there are no references."""
    factor = _OVER_FOREIGN_SOURCES if is_translation else _OVER_REFERENCES
    return min(LONGEST_OUTPUT, factor * longest)
