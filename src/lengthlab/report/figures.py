"""How every figure is drawn: its lines, bands and axes, and the layout of its panels."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from lengthlab.config.run import Plots
from lengthlab.measures.repetition import ORDERS
from lengthlab.report.exhibits import Figure, Panel, in_rows
from lengthlab.report.titles import METRIC_TITLES

_SHARES = ("mass", "empty", "capped", "proven", "search_errors", *(f"unique_{n}" for n in ORDERS))
# The metrics that lie between 0 and a greatest value.
_GREATEST = dict.fromkeys(_SHARES, 1) | dict.fromkeys(("accuracy", "bleu", "chrf"), 100)
_LEAST_RANGE = 0.05
_GUIDE: dict[str, Any] = {"color": "0.25", "linestyle": ":", "linewidth": 1.4, "zorder": 1.9}
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))
MARKERS = "osD^vP*X<>ph"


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


_POINTS_AN_INCH = 72
_LABEL_POINTS, _SMALL_POINTS = 9, 8
_LETTER_INCHES = 0.56 * _LABEL_POINTS / _POINTS_AN_INCH  # a letter's mean width
_TICKS_AND_LABEL_INCHES = 0.6
_LEGEND_INCHES = 0.5  # what a sheet sets aside for each row's legend, before it is measured


@dataclass(frozen=True)
class Layout:
    """Sizes are in inches."""

    width: float
    across: int  # the most panels side by side
    panel_height: float
    greatest_height: float = inf  # A taller figure goes on in another sheet.


# ACL's columns are 7.7 cm wide, and its text 16 cm by 24.7. Both widths are rounded down.
PRESETS = {"acl": {"column": Layout(3.02, 1, 2.2, 8.6), "page": Layout(6.28, 3, 2.2, 8.6)}}
_PHONE = Layout(3.6, 1, 2.5)


def save_figure(figure: Figure, stem: Path, settings: Plots) -> float:
    """Write `stem`.png, `stem`.pdf and the preset's PDFs. It returns the width of the first two."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    across = max(map(len, figure.rows))
    screen = Layout(settings.panel_width * across, across, settings.panel_height)
    [canvas] = sheets(figure, screen, settings)
    canvas.savefig(f"{stem}.png", dpi=settings.dpi)
    _save_pdf(canvas, str(stem))
    for name, layout in (PRESETS[settings.preset] if settings.preset else {}).items():
        for number, sheet in enumerate(sheets(figure, layout, settings), 1):
            _save_pdf(sheet, f"{stem}-{name}-{number}" if number > 1 else f"{stem}-{name}")
    return screen.width


def save_for_a_phone(figure: Figure, path: Path, settings: Plots) -> None:
    """Write a PNG with the panels one under another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    [canvas] = sheets(figure, _PHONE, settings)
    canvas.savefig(path, dpi=settings.dpi)


def _save_pdf(canvas: Canvas, stem: str) -> None:
    canvas.savefig(f"{stem}.pdf", metadata={"CreationDate": None})


def sheets(figure: Figure, layout: Layout, settings: Plots) -> Iterator[Canvas]:
    """The figure, drawn at exactly the layout's width."""
    rc = {
        "pdf.fonttype": 42,  # what publishers' PDF checks accept
        "text.parse_math": False,  # A dollar sign in a corpus starts no formula.
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), _LABEL_POINTS),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), _SMALL_POINTS),
        **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), _SMALL_POINTS),
    }
    sns.set_theme("paper", "whitegrid", settings.palette, rc=rc)
    lines = [
        (number, part)
        for number, row in enumerate(figure.rows)
        for part in in_rows(row, layout.across)
    ]
    height = min(layout.panel_height * figure.height, layout.greatest_height - _LEGEND_INCHES)
    most = int(min(len(lines), max(1, layout.greatest_height / (height + _LEGEND_INCHES))))
    for start in range(0, len(lines), most):
        yield _sheet(lines[start : start + most], layout.width, height)


def _sheet(lines: list[tuple[int, list[Panel]]], width: float, line_height: float) -> Canvas:
    """Each line of panels comes after the number of the figure's row that it is a part of."""
    across = max(len(panels) for _, panels in lines)
    canvas = Canvas((width, line_height * len(lines)), layout="constrained")
    # Under each line is one of no height, from which a legend may hang.
    ratios = [1, 1e-4] * len(lines)
    grid = canvas.add_gridspec(len(ratios), across, height_ratios=ratios, hspace=0)
    axes, last_line = defaultdict(list), {}
    for line, (row, panels) in enumerate(lines):
        last_line[row] = line
        for column, panel in enumerate(panels):
            panel(ax := canvas.add_subplot(grid[2 * line, column]))
            _wrap_labels(ax, width / across, line_height)
            axes[row].append(ax)
    legends = {row: _take_legend(own) for row, own in axes.items()}
    for row, (title, entries) in legends.items():
        # Rows with the same legend share the last one's.
        if entries and not (row + 1 in legends and list(legends[row + 1][1]) == list(entries)):
            holder = canvas.add_subplot(grid[2 * last_line[row] + 1, :])
            canvas.set_figheight(canvas.get_figheight() + _hang(holder, title, entries, width))
    canvas.draw_without_rendering()
    canvas.set_layout_engine("none")
    return canvas


def _wrap_labels(ax: Axes, width: float, height: float) -> None:
    for label, inches in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height)):
        letters = max(8, int((inches - _TICKS_AND_LABEL_INCHES) / _LETTER_INCHES))
        lines = label.get_text().splitlines()
        label.set_text("\n".join(textwrap.fill(line, letters) for line in lines))


def _take_legend(axes: list[Axes]) -> tuple[str, dict[str, Any]]:
    """Remove these panels' legends, and give the title and entries of one for them all."""
    title, entries = "", {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            if handle.get_visible():  # seaborn's headings within a legend are not.
                entries[label] = handle
        if legend := ax.get_legend():
            title = legend.get_title().get_text() or title
            legend.remove()
    return title, entries


def _hang(holder: Axes, title: str, entries: dict[str, Any], width: float) -> float:
    """Hang a legend with as many columns as fit. It returns the legend's height in inches."""
    holder.set_axis_off()
    room = width - _TICKS_AND_LABEL_INCHES
    labels = [textwrap.fill(label, max(8, int(room / _LETTER_INCHES) - 3)) for label in entries]
    look = {"frameon": False, "borderaxespad": 0, "borderpad": 0.1, "columnspacing": 1.2}
    for columns in range(len(entries), 0, -1):
        legend = holder.legend(
            entries.values(), labels, title=title, loc="upper center", ncols=columns, **look
        )
        box, dpi = legend.get_window_extent(), holder.figure.dpi
        if box.width / dpi <= room:
            break
    return box.height / dpi
