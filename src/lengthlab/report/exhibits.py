"""The tables and figures that a study shows."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from matplotlib.axes import Axes

Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class Table:
    """Saved as `name`.csv, and shown in the report. An empty one is left out."""

    name: str
    caption: str
    frame: pd.DataFrame


@dataclass(frozen=True)
class Figure:
    """A grid of panels, saved as `name`.png and .pdf. One with no panel is left out."""

    name: str
    caption: str
    rows: list[list[Panel]]
    height: float = 1.0  # of a panel, as a multiple of the usual one
