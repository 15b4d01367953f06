"""The look that all figures share."""

from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib import figure as matplotlib_figure
from matplotlib.axes import Axes

from lengthlab.config.plots import Plots
from lengthlab.report.exhibits import Figure, Panel

METRIC_TITLES = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "accuracy": "Exact match (%)",
    "length_ratio": "Length ratio",
    "length_ratio_searched": "Length ratio",
    "entropy": "Entropy (nats)",
    "mass": "Mass of the samples",
    "distinct": "Distinct samples",
    "empty": "Share of empty outputs",
    "proven": "Share proven",
    "search_errors": "Share of search errors",
    "kl": "KL(truth ‖ model) (nats)",
    **{f"unique_{n}": f"Unique {n}-grams" for n in range(1, 7)},
}
# The band or bar around a mean runs from the lowest seed to the highest.
SEED_RANGE = ("pi", 100)
_LEAST_RANGE = 0.05
_GUIDE: dict[str, Any] = {"color": "0.25", "linestyle": ":", "linewidth": 1.4, "zorder": 1.9}


def save_figure(figure: Figure, stem: Path, settings: Plots) -> None:
    """Draw its panels, and write `stem`.png and `stem`.pdf."""
    # Type 42 fonts are what publishers' PDF checks accept.
    sns.set_theme("paper", "whitegrid", settings.palette, rc={"pdf.fonttype": 42})
    columns = max(map(len, figure.rows))
    size = (
        settings.panel_width * columns,
        settings.panel_height * figure.height * len(figure.rows),
    )
    canvas = matplotlib_figure.Figure(size, layout="constrained")
    grid = canvas.subplots(len(figure.rows), columns, squeeze=False)
    for panels, axes in zip(figure.rows, grid, strict=True):
        for panel, ax in zip(panels, axes, strict=False):
            panel(ax)
        for ax in axes[len(panels) :]:
            ax.set_visible(False)
        _move_legends_outside(list(axes[: len(panels)]))
    # Legends hang outside the layout, so that a long one never squeezes the panels.
    legends = [legend for ax in canvas.axes if (legend := ax.get_legend())]
    for legend in legends:
        legend.set_in_layout(False)
    canvas.draw_without_rendering()
    canvas.set_layout_engine("none")
    bounds = canvas.get_tightbbox(bbox_extra_artists=[*canvas.axes, *legends]).padded(0.05)
    stem.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(f"{stem}.png", dpi=settings.dpi, bbox_inches=bounds)
    canvas.savefig(f"{stem}.pdf", metadata={"CreationDate": None}, bbox_inches=bounds)


def _move_legends_outside(axes: list[Axes]) -> None:
    """One legend for the row, with every entry of its panels."""
    entries: dict[str, Any] = {}
    title = ""
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            title = legend.get_title().get_text() or title
            legend.remove()
    if entries:
        axes[-1].legend(
            entries.values(),
            entries.keys(),
            title=title,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
            fontsize="small",
            ncols=1 + len(entries) // 13,
        )


def line_panel(
    frame: pd.DataFrame,
    x: str,
    title: str,
    y_title: str,
    hue: str | None = None,
    reference: float | None = None,
    colours: dict[str, Any] | None = None,
) -> Panel:
    """Mean `value` against `x`. Recipes differ by colour, or by dashes when colour is taken."""

    def draw(ax: Axes) -> None:
        several = frame["recipe"].nunique() > 1
        colour = hue or ("recipe" if several else None)
        sns.lineplot(
            frame,
            x=x,
            y="value",
            hue=colour,
            style="recipe" if several else None,
            palette=colours,
            marker="o",
            markersize=4,
            errorbar=SEED_RANGE,
            ax=ax,
        )
        draw_reference(ax, reference)
        ax.set(title=title, xlabel=x, ylabel=y_title)
        # Without a least range, differences in the sixth digit would fill the panel.
        low, high = ax.get_ylim()
        if high - low < _LEAST_RANGE < low:
            ax.set_ylim(high - _LEAST_RANGE, high + _LEAST_RANGE / 20)

    return draw


def draw_reference(ax: Axes, value: float | None, vertical: bool = False) -> None:
    """A dotted line at the references' own value, if they have one."""
    if value is not None:
        (ax.axvline if vertical else ax.axhline)(value, label="reference", **_GUIDE)


def draw_reference_curve(ax: Axes, values: pd.Series) -> None:
    """The same line, where the references' value changes along the axis."""
    ax.plot(values, label="reference", **_GUIDE)


def shades(labels: list[str]) -> dict[str, Any]:
    """Colours for labels that have an order."""
    return dict(zip(labels, sns.color_palette("viridis", len(labels)), strict=True))
