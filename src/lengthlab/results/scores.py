"""How scores.csv names its rows."""

from typing import NamedTuple


class Key(NamedTuple):
    """A system: one model with one decoder."""

    corpus: str
    view: str
    recipe: str
    label_smoothing: float
    seed: int
    decoder: str
    join: int = 1  # how many test sentences it is given at a time


# New columns go at the end, so that a program that counts columns keeps working.
SCORE_COLUMNS = [
    *("study", "corpus", "view", "recipe", "label_smoothing", "seed", "decoder"),
    *("slice", "metric", "value", "n", "data", "test_set", "join", "low", "high"),
]


class MissingResultError(LookupError):
    """The study has no such system or slice."""
