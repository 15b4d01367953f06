"""The look that all figures share."""

from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib import figure as matplotlib_figure
from matplotlib.axes import Axes

from lengthlab.config.schema import Plots
from lengthlab.report.exhibits import Figure, Panel

METRIC_TITLES = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "accuracy": "Exact match (%)",
    "length_ratio": "Length ratio",
    "entropy": "Entropy (nats)",
    "mass": "Probability mass of the samples",
    "distinct": "Distinct samples",
    "empty": "Share of empty outputs",
    "proven": "Share proven",
    "search_errors": "Share of search errors",
    "kl": "KL(truth ‖ model) (nats)",
    **{f"unique_{n}": f"Unique {n}-grams" for n in range(1, 7)},
}
# The band or bar around a mean runs from the lowest seed to the highest.
SEED_RANGE = ("pi", 100)
_GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 1, "zorder": 1}


def save_figure(figure: Figure, stem: Path, settings: Plots) -> None:
    # Type 42 fonts are what publishers' PDF checks accept.
    sns.set_theme("paper", "whitegrid", settings.palette, rc={"pdf.fonttype": 42})
    columns = max(map(len, figure.rows))
    size = (settings.panel_width * columns + 1.2, settings.panel_height * len(figure.rows))
    canvas = matplotlib_figure.Figure(size, layout="constrained")
    grid = canvas.subplots(len(figure.rows), columns, squeeze=False)
    for panels, axes in zip(figure.rows, grid, strict=True):
        for panel, ax in zip(panels, axes, strict=False):
            panel(ax)
        for ax in axes[len(panels) :]:
            ax.set_visible(False)
        _move_legends_outside(list(axes[: len(panels)]))
    stem.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(f"{stem}.png", dpi=settings.dpi)
    canvas.savefig(f"{stem}.pdf", metadata={"CreationDate": None})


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
    ordered: bool = False,
) -> Panel:
    """Mean `value` against `x`. Recipes differ by colour, or by dashes when colour is taken."""

    def draw(ax: Axes) -> None:
        several = frame["recipe"].nunique() > 1
        colour = hue or ("recipe" if several else None)
        shades = frame[colour].nunique() if colour else 0
        sns.lineplot(
            frame,
            x=x,
            y="value",
            hue=colour,
            style="recipe" if several else None,
            palette=sns.color_palette("viridis", shades)
            if shades > 10 or (ordered and shades)
            else None,
            marker="o",
            markersize=4,
            errorbar=SEED_RANGE,
            ax=ax,
        )
        draw_reference(ax, reference)
        ax.set(title=title, xlabel=x, ylabel=y_title)
        ax.ticklabel_format(axis="y", useOffset=False)

    return draw


def draw_reference(ax: Axes, value: float | None) -> None:
    if value is not None:
        ax.axhline(value, label="reference", **_GUIDE)
