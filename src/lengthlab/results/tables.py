"""Reading, filtering and writing the tables of a run."""

from pathlib import Path
from typing import Any

import pandas as pd

_NAME_COLUMNS = ("study", "corpus", "view", "recipe", "decoder", "metric", "test_set")


def where(frame: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns have these values, or one of these values."""
    for column, value in wanted.items():
        frame = frame[frame[column].isin(value if isinstance(value, list) else [value])]
    return frame


def csv_text(frame: pd.DataFrame, from_corpus: bool = False) -> str:
    """A spreadsheet would run corpus text such as =1+1, so that gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    safe = frame.map(inert) if from_corpus else frame
    return str(safe.to_csv(index=False, float_format="%.10g"))


def write_csv(frame: pd.DataFrame, path: Path, from_corpus: bool = False) -> None:
    """Write `csv_text`."""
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
