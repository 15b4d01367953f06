"""How scores.csv names its rows."""

from typing import NamedTuple

from lengthlab.config.corpora import PLAIN_TEST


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


def section_name(study: str, test_set: str) -> str:
    """A study on one test set, as the report, the console and the folders name it."""
    return study if test_set == PLAIN_TEST else f"{study}/{test_set}"


class MissingResultError(LookupError):
    """The study has no such system or slice."""
