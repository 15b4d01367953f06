"""The one way to make a table: a `Table` is a name, a caption, and a dict for each row.

    rows = [{"s": s, **estimate_columns(results, "bleu", key, "bleu")} for s, key in keys.items()]
    yield Table("results", "BLEU at each s", rows)

Its CSV file holds the rows as they are. `for_readers` rounds them for the page and for latex.py.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import pandas as pd

from lengthlab.report.glossary import METRIC_TITLES
from lengthlab.report.html import cell_text

Row = dict[str, Any]

_TITLES = {**METRIC_TITLES, "label_smoothing": "label smoothing"}
_DECIMALS = dict.fromkeys(("bleu", "bleu_raw", "chrf", "accuracy", "BLEU", "gain", "ceiling"), 1)
_DECIMALS["p"] = 3
_MIXED_UNITS = {"effect", "baseline_score", "recipe_score"}  # Each row has its own metric.
# If all the rows of such a column agree, it moves into the caption.
_SETTINGS = {"corpus", "view", "recipe", "label_smoothing", "label smoothing", "decoder", "slice"}
_SETTINGS |= {"n", "seeds", "max epochs", "study", "test_set", "baseline"}
_ROW_NUMBERS = {"s", "join", "sentence"}
_BOUND = re.compile(r"(?:(?P<of>.+)[ _])?(?:low|high)")
# A column with a longer cell is prose, and its lines may be broken.
_PROSE_CHARACTERS = 40


@dataclass(frozen=True)
class Table:
    """Saved as `name`.csv and .tex, and shown in the report. A table with no row is left out.

    The columns `x_low` and `x_high` are shown as the interval of the column `x`. Plain `low` and
    `high` belong to the column before them. A cell that a row lacks is blank.
    """

    name: str
    caption: str
    rows: list[Row] | pd.DataFrame
    is_main: bool = False  # whether it is the small one that opens its study in the report
    titles: Mapping[str, str] = field(default_factory=dict)  # for columns that need other names
    decimals: int | None = None  # of all its fractional numbers; otherwise each column chooses

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows, with their columns in the order in which they first occur."""
        return pd.DataFrame(self.rows)


class Cell(NamedTuple):
    """A value as text, and its interval if it has one."""

    text: str
    low: str = ""
    high: str = ""


@dataclass(frozen=True)
class Column:
    """A column as a reader sees it."""

    title: str
    kind: str  # number, prose or name
    cells: list[Cell]
    names_rows: bool  # whether it says what a row is about, rather than what was measured


@dataclass(frozen=True)
class ShownTable:
    """A table as a reader sees it. The caption also gives the settings that all rows share."""

    name: str
    caption: str
    is_main: bool
    columns: list[Column]


def for_readers(table: Table) -> ShownTable:
    """The table with its numbers rounded, and each interval in the cell of its value."""
    frame, bounds = table.frame, _bounds(table.frame)
    columns, shared = [], []
    for name in frame.columns.drop([bound for pair in bounds.values() for bound in pair]):
        form = _number_format(table, name, has_interval=name in bounds)
        texts = [_texts(frame[column], form) for column in (name, *bounds.get(name, ()))]
        cells = list(map(Cell, *texts))
        title = table.titles.get(name) or _TITLES.get(name, name)
        if name in _SETTINGS and len(set(cells)) == 1 and name != frame.columns[-1]:
            shared.append(f"{title} {cells[0].text or 'unset'}")
        else:
            kind = _kind(frame[name], cells)
            names_rows = kind == "name" or name in _SETTINGS | _ROW_NUMBERS
            columns.append(Column(title, kind, cells, names_rows))
    caption = table.caption.removesuffix(".") + "."
    if shared:
        caption += f" In every row: {'; '.join(shared)}."
    return ShownTable(table.name, caption, table.is_main, columns)


def _bounds(frame: pd.DataFrame) -> dict[str, list[str]]:
    """For each column with an interval, the names of its low and high columns."""
    bounds: dict[str, list[str]] = {}
    before = ""
    for name in frame:
        match = _BOUND.fullmatch(name)
        # `bleu_low` names its column, and a plain `low` belongs to the column before it.
        owner = (match["of"] or before) if match else None
        if owner is not None and owner in frame:
            bounds.setdefault(owner, []).append(name)
        else:
            before = name
    return {name: pair for name, pair in bounds.items() if len(pair) == 2}


def _number_format(table: Table, name: str, has_interval: bool) -> str | None:
    """One format for a whole column, so that its digits line up. None lets each cell choose."""
    column = table.frame[name]
    # A setting is shown as it was typed.
    if name in _MIXED_UNITS or name in _SETTINGS or not pd.api.types.is_float_dtype(column):
        return None
    if table.decimals:
        decimals = table.decimals
    elif name in _DECIMALS:
        decimals = _DECIMALS[name]
    elif name.startswith("bleu_"):  # of one decoder, such as `bleu_beam-4`
        decimals = _DECIMALS["bleu"]
    # One runaway model must not blur the others' length ratios.
    elif (column.abs() >= 10).any() and not name.startswith("length_ratio"):
        decimals = 1
    else:
        decimals = 3 if has_interval else 2
    return f"z.{decimals}f"


def _texts(values: pd.Series, form: str | None) -> list[str]:
    if form is None:
        return [cell_text(value) for value in values]
    return ["" if pd.isna(value) else format(value, form) for value in values]


def _kind(values: pd.Series, cells: list[Cell]) -> str:
    if all(isinstance(value, Number) for value in values.dropna()):
        return "number"
    return "prose" if any(len(cell.text) > _PROSE_CHARACTERS for cell in cells) else "name"
