"""The one way to make a figure: a `Figure` is rows of panels, and most panels are `Lines`.

    panel = Lines(scores, "bleu", x="s", x_title="Source kept", title=corpus, line="decoder")
    yield Figure("figure-02-bleu", "Quality of beam search.", [[panel]])

Any function that draws on an `Axes` is a panel too. sheets.py lays them out and saves them.
The jobs that make the tables and the page import this file and the studies' exhibits, so these
import Matplotlib and seaborn only where they draw.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import inf
from typing import TYPE_CHECKING, Any

import pandas as pd

from lengthlab.measures.repetition import ORDERS
from lengthlab.report.glossary import METRIC_TITLES
from lengthlab.results.scores import where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = Callable[["Axes"], None]

MARKERS = "osD^vP*X<>ph"
REFERENCE_STYLE: dict[str, Any] = {
    "label": "reference",
    "color": "0.25",
    "linestyle": ":",
    "linewidth": 1.4,
    "zorder": 1.9,
}
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))
_MARKER_SIZE = 3.5

_SHARES = (
    *("mass", "empty", "capped", "proven", "search_errors", "looping", "reasoning_looping"),
    *(f"unique_{n}" for n in ORDERS),
)
_GREATEST_VALUE = dict.fromkeys(_SHARES, 1) | dict.fromkeys(("accuracy", "bleu", "chrf"), 100)
# Without a least range, differences in the sixth digit would fill a panel.
_LEAST_RANGE = 0.05


@dataclass
class Figure:
    """A grid of panels, saved as `name`.png and .pdf. A figure with no panel is left out."""

    name: str
    caption: str
    rows: Sequence[Sequence[Panel]]
    height: float = 1.0  # of a panel, as a multiple of the usual one
    can_lead: bool = False  # The first that can, and has a panel, is the study's main figure.

    def __post_init__(self) -> None:
        self.rows = [row for row in self.rows if row]


def in_rows(panels: Sequence[Panel], across: int = 3) -> list[Sequence[Panel]]:
    """The panels, `across` to a row."""
    return [panels[start : start + across] for start in range(0, len(panels), across)]


@dataclass(frozen=True)
class Lines:
    """A panel of one metric against `x`. Each line is a mean over seeds, inside its band.

    Recipes differ by their dashes and markers. A point whose value is NaN breaks its line.
    """

    scores: pd.DataFrame  # rows of scores.csv, with the columns that `x` and `line` name
    metric: str
    x: str
    x_title: str
    title: str
    line: str = "recipe"  # Each value of this column gets a line and a colour.
    label: Callable[[Any], str] = str  # from such a value to its name in the legend
    colours: Mapping[Any, Any] | None = None  # by such a value; the config's palette if None
    reference: float | pd.Series | None = None  # the dotted line: a level, or a value for each x
    # The y axis spans these scores too. Otherwise a small fault here would look like a large one
    # in the next panel.
    rivals: pd.DataFrame | None = None
    finish: Panel | None = None  # draws what only this figure needs, such as its own ticks

    def __call__(self, ax: Axes) -> None:
        scores = where(self.scores, metric=self.metric)
        self._draw_lines(ax, scores)
        if isinstance(self.reference, pd.Series):
            ax.plot(self.reference, **REFERENCE_STYLE)
        elif self.reference is not None:
            ax.axhline(self.reference, **REFERENCE_STYLE)
        if self.rivals is not None:
            _widen_y_axis(ax, where(self.rivals, metric=self.metric))
        if scores[self.x].nunique() == 1:  # Its neighbours, such as 105%, may not exist.
            ax.set_xticks(scores[self.x].unique())
        ax.set(
            title=self.title,
            xlabel=self.x_title,
            ylabel=METRIC_TITLES.get(self.metric, self.metric),
        )
        ax.set_ylim(axis_limits(self.metric, *ax.get_ylim()))
        if self.finish:
            self.finish(ax)

    def _draw_lines(self, ax: Axes, scores: pd.DataFrame) -> None:
        lines = scores[self.line].unique()
        colours = self.colours or distinct_colours(lines)
        recipes = zip(scores["recipe"].unique(), cycle(_DASHES), cycle(MARKERS), strict=False)
        styles: dict[str, dict[str, Any]] = {
            recipe: {"linestyle": dashes, "marker": marker, "markersize": _MARKER_SIZE}
            for recipe, dashes, marker in recipes
        }
        for line, of_line in scores.groupby(self.line, sort=False):
            for recipe, of_recipe in of_line.groupby("recipe", sort=False):
                _draw_line(ax, mean_and_band(of_recipe, self.x), colours[line], styles[recipe])

        # Lines with no points stand for the colours and the dashes in the legend.
        if self.line != "recipe":
            for line in lines:
                ax.plot([], color=colours[line], label=self.label(line))
        if len(styles) > 1:
            for recipe, style in styles.items():
                colour = colours[recipe] if self.line == "recipe" else "0.3"
                ax.plot([], color=colour, label=recipe, **style)


def _draw_line(ax: Axes, points: pd.DataFrame, colour: Any, style: dict[str, Any]) -> None:
    # Unclipped, so that a point on the edge of its axis is whole.
    ax.plot(points["value"], color=colour, clip_on=False, **style)
    ax.fill_between(points.index, points["low"], points["high"], color=colour, alpha=0.18, lw=0)
    # A band needs two points side by side, so a point with no neighbour gets a bar.
    has_band = points["low"].notna()
    has_neighbour = has_band.shift(1, fill_value=False) | has_band.shift(-1, fill_value=False)
    alone = points[has_band & ~has_neighbour]
    if len(alone):
        ax.vlines(alone.index, alone["low"], alone["high"], color=colour, alpha=0.4, lw=3)


def _widen_y_axis(ax: Axes, scores: pd.DataFrame) -> None:
    heights = scores[["value", "low", "high"]].stack().dropna()
    if len(heights):
        ax.update_datalim([(1, heights.min()), (1, heights.max())], updatex=False)
        ax.autoscale_view(scalex=False)


def mean_and_band(scores: pd.DataFrame, x: str) -> pd.DataFrame:
    """For each x, the mean `value` over seeds, and the least `low` and greatest `high`."""
    return scores.groupby(x).agg({"value": "mean", "low": "min", "high": "max"})


def band_note(seeds: int, mark: str = "band") -> str:
    """A caption's sentence on what a band or a bar shows."""
    interval = "95% interval from resampling the test sentences, given at least ten"
    if seeds == 1:
        return f"A {mark} is the {interval}. It leaves out the luck of any training."
    return f"A point is the mean over seeds, and a {mark} spans every seed's {interval}."


def axis_limits(metric: str, low: float, high: float) -> tuple[float, float]:
    """An axis's limits, cut to the values that the metric can take."""
    if metric not in METRIC_TITLES:  # A plug-in's scale is unknown.
        return low, high
    greatest = _GREATEST_VALUE.get(metric, inf)
    low = max(0, min(low, min(high, greatest) - _LEAST_RANGE))
    return low, min(greatest, max(high, low + _LEAST_RANGE))


def distinct_colours(names: Iterable[Any]) -> dict[Any, Any]:
    """A colour for each of some names that have no order. The config's palette has ten."""
    names = list(names)
    if len(names) > 10:
        return _colours(names, "tab20")
    # Matplotlib looks these up as it draws, by when the config's palette has been set.
    return {name: f"C{place}" for place, name in enumerate(names)}


def shades(names: Iterable[Any]) -> dict[Any, Any]:
    """A colour for each of some names that have an order, from dark to bright."""
    return _colours(list(names), "viridis")


def _colours(names: list[Any], palette: str) -> dict[Any, Any]:
    import seaborn as sns

    return dict(zip(names, sns.color_palette(palette, len(names)), strict=True))
