"""The tables and figures that a study shows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from lengthlab.artifacts.preparation import CorpusPlan

Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    frame: pd.DataFrame


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    rows: list[list[Panel]]


def corpus_title(corpus: CorpusPlan) -> str:
    if corpus.name == "generated" and corpus.settings.is_generated:
        return "generated language"
    return corpus.name + (" (generated)" if corpus.settings.is_generated else "")


def where(frame: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns have these values, or one of these values."""
    for column, value in wanted.items():
        frame = frame[frame[column].isin(value if isinstance(value, list) else [value])]
    return frame


def write_csv(frame: pd.DataFrame, path: Path, from_corpus: bool = False) -> None:
    """A spreadsheet would run corpus text such as =1+1, so that gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.map(inert) if from_corpus else frame).to_csv(path, index=False, float_format="%.10g")


def read_csv(path: Path) -> pd.DataFrame:
    """A corpus may be named `2017` or `null`, and stays text."""
    names = dict.fromkeys(("study", "corpus", "recipe", "decoder"), str)
    return pd.read_csv(path, dtype=names, keep_default_na=False)
