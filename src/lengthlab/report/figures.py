"""How every figure is drawn: its lines, bands and axes, and the layout of its panels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lengthlab.measures.repetition import ORDERS
from lengthlab.report.titles import METRIC_TITLES

_SHARES = ("mass", "empty", "capped", "proven", "search_errors", *(f"unique_{n}" for n in ORDERS))
# The metrics that lie between 0 and a greatest value.
_GREATEST = dict.fromkeys(_SHARES, 1) | dict.fromkeys(("accuracy", "bleu", "chrf"), 100)
_LEAST_RANGE = 0.05
_GUIDE: dict[str, Any] = {"color": "0.25", "linestyle": ":", "linewidth": 1.4, "zorder": 1.9}
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))
MARKERS = "osD^vP*X<>ph"

Panel = Callable[[Axes], None]


@dataclass
class Figure:
    """A grid of panels, saved as `name`.png and .pdf. One with no panel is left out."""

    name: str
    caption: str
    rows: list[list[Panel]]
    height: float = 1.0  # of a panel, as a multiple of the usual one
    can_lead: bool = False  # The first that can, and has a panel, is the study's main figure.

    def __post_init__(self) -> None:
        self.rows = [row for row in self.rows if row]


def in_rows(panels: list[Panel], across: int = 3) -> list[list[Panel]]:
    """The panels, so many to a row."""
    return [panels[at : at + across] for at in range(0, len(panels), across)]


def band_note(seeds: int, mark: str = "band") -> str:
    """For a caption: what `mean_and_band` shows."""
    interval = "95% interval from resampling the test sentences, given at least ten"
    if seeds == 1:
        return f"A {mark} is the {interval}. It leaves out the luck of any training."
    return f"A point is the mean over seeds, and a {mark} spans every seed's {interval}."


def mean_and_band(rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """From rows of scores.csv to a `value`, `low` and `high` for each x."""
    return rows.groupby(x).agg({"value": "mean", "low": "min", "high": "max"})


def draw_line(ax: Axes, points: pd.DataFrame, colour: Any, **look: Any) -> None:
    """`mean_and_band` as a line in its band. NaN leaves a gap."""
    # Unclipped, so that a point on the edge of its axis is whole.
    ax.plot(points["value"], color=colour, markersize=3.5, clip_on=False, **{"marker": "o", **look})
    ax.fill_between(points.index, points["low"], points["high"], color=colour, alpha=0.18, lw=0)
    # A band needs two points side by side, so a point with no neighbour gets a bar.
    has_band = points["low"].notna()
    has_neighbour = has_band.shift(1, fill_value=False) | has_band.shift(-1, fill_value=False)
    alone = points[has_band & ~has_neighbour]
    ax.vlines(alone.index, alone["low"], alone["high"], color=colour, alpha=0.4, lw=3)


def line_panel(
    frame: pd.DataFrame,
    x: str,
    title: str,
    metric: str,
    hue: str | None = None,
    reference: float | None = None,
    colours: dict[str, Any] | None = None,
) -> Panel:
    """A metric against `x`. Recipes differ by dashes and markers, and by colour if that is free."""

    def draw(ax: Axes) -> None:
        recipes, coloured = list(frame["recipe"].unique()), hue or "recipe"
        names = list(frame[coloured].unique())
        palette = colours or distinct_colours(names)
        looks: dict[str, dict[str, Any]] = {
            recipe: {"linestyle": dashes, "marker": marker}
            for recipe, dashes, marker in zip(recipes, cycle(_DASHES), cycle(MARKERS), strict=False)
        }
        for name in names:
            for recipe, own in frame[frame[coloured] == name].groupby("recipe", sort=False):
                draw_line(ax, mean_and_band(own, x), palette[name], **looks[recipe])
        # Lines with no points, for the legend.
        for name in names if hue else ():
            ax.plot([], color=palette[name], label=name)
        for recipe in recipes if len(recipes) > 1 else ():
            colour = "0.3" if hue else palette[recipe]
            ax.plot([], color=colour, markersize=3.5, label=recipe, **looks[recipe])
        draw_reference(ax, reference)
        if frame[x].nunique() == 1:  # Its neighbours, such as 105%, may not exist.
            ax.set_xticks(frame[x].unique())
        ax.set(title=title, xlabel=x, ylabel=METRIC_TITLES[metric])
        ax.set_ylim(axis_limits(metric, *ax.get_ylim()))

    return draw


def span_also(ax: Axes, rows: pd.DataFrame) -> None:
    """Widen the y axis to these rows of scores.csv, so that panels which compare can share it.

    With an axis of its own, one model's small fault would look like another's large one.
    """
    heights = rows[["value", "low", "high"]].stack().dropna()
    if len(heights):
        ax.update_datalim([(1, heights.min()), (1, heights.max())], updatex=False)
        ax.autoscale_view(scalex=False)


def axis_limits(metric: str, low: float, high: float) -> tuple[float, float]:
    """These limits, cut to the values that the metric can take."""
    if metric not in METRIC_TITLES:  # A plug-in's scale is unknown.
        return low, high
    greatest = _GREATEST.get(metric, float("inf"))
    # Without a least range, differences in the sixth digit would fill the panel.
    low = max(0, min(low, min(high, greatest) - _LEAST_RANGE))
    return low, min(greatest, max(high, low + _LEAST_RANGE))


def draw_reference(ax: Axes, value: float | None, vertical: bool = False) -> None:
    """A dotted line at the references' own value, if they have one."""
    if value is not None:
        (ax.axvline if vertical else ax.axhline)(value, label="reference", **_GUIDE)


def draw_reference_curve(ax: Axes, values: pd.Series) -> None:
    """The same line, where the references' value changes along the axis."""
    ax.plot(values, label="reference", **_GUIDE)


def distinct_colours(labels: list[str]) -> dict[str, Any]:
    """Colours for labels that have no order. The config's palette has ten."""
    palette = sns.color_palette("tab20" if len(labels) > 10 else None, len(labels))
    return dict(zip(labels, palette, strict=True))


def shades(labels: list[str]) -> dict[str, Any]:
    """Colours for labels that have an order."""
    return dict(zip(labels, sns.color_palette("viridis", len(labels)), strict=True))
