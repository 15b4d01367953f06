"""How scores.csv names its rows; reading, filtering and writing a run's tables."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.lazy import pd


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


_NAME_COLUMNS = ("study", "corpus", "view", "recipe", "decoder", "metric", "test_set")


def where(frame: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns have these values, or one of these values."""
    for column, value in wanted.items():
        frame = frame[frame[column].isin(value if isinstance(value, list) else [value])]
    return frame


def csv_text(frame: pd.DataFrame, from_corpus: bool = False) -> str:
    """A table as CSV. Corpus text that a spreadsheet would run, like =1+1, gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    safe = frame.map(inert) if from_corpus else frame
    return str(safe.to_csv(index=False, float_format="%.10g"))


def write_csv(frame: pd.DataFrame, path: Path, from_corpus: bool = False) -> None:
    """Write a table as `csv_text` gives it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(csv_text(frame, from_corpus), encoding="utf-8")


def read_csv(path: Path) -> pd.DataFrame:
    """A table in which names stay text: a corpus may be named `2017` or `null`."""
    return pd.read_csv(
        path,
        dtype=dict.fromkeys(_NAME_COLUMNS, str),
        keep_default_na=False,
        na_values={"low": [""], "high": [""]},
    )
