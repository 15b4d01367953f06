"""The tables and figures that a study shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.axes import Axes

Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class Table:
    """Saved as `name`.csv and .tex, and shown in the report. An empty one is left out.

    The columns `x_low` and `x_high` are shown as the interval of the column `x`.
    """

    name: str
    caption: str
    frame: pd.DataFrame
    is_main: bool = False  # whether it follows the findings, rather than the last study
    titles: Mapping[str, str] = field(default_factory=dict)  # for columns that need other names
    decimals: int | None = None  # of all its fractional numbers; otherwise each column chooses


@dataclass(frozen=True)
class Figure:
    """A grid of panels, saved as `name`.png and .pdf. One with no panel is left out."""

    name: str
    caption: str
    rows: list[list[Panel]]
    height: float = 1.0  # of a panel, as a multiple of the usual one
    can_lead: bool = False  # The first that can, and has a panel, is the study's main figure.


def in_rows(panels: list[Panel], across: int = 3) -> list[list[Panel]]:
    """The panels, so many to a row."""
    return [panels[at : at + across] for at in range(0, len(panels), across)]
