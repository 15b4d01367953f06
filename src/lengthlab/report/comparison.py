"""Systems side by side on the whole test set, for any kind of study."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lengthlab.report.figures import (
    MARKERS,
    Figure,
    Panel,
    axis_limits,
    band_note,
    distinct_colours,
    draw_reference,
    in_rows,
    mean_and_band,
)
from lengthlab.report.titles import METRIC_TITLES, decoder_title
from lengthlab.results.scores import where

_SYSTEM = ["corpus", "view", "recipe", "label_smoothing", "decoder"]
# A panel with more points than this grows taller.
_POINTS_IN_A_PANEL, _GREATEST_HEIGHT = 28, 4.0


def comparison_table(scores: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """A row for each system, with its mean over seeds in each metric that it has."""
    rows = where(scores, slice="all", metric=metrics)
    systems = rows.groupby(_SYSTEM, sort=False).agg(n=("n", "max"), seeds=("seed", "nunique"))
    means = rows.groupby([*_SYSTEM, "metric"])["value"].mean().unstack("metric")
    return systems.join(means[[each for each in metrics if each in means]]).reset_index()


def comparison_figure(
    name: str,
    what: str,
    scores: pd.DataFrame,
    metrics: list[str],
    titles: Mapping[str, str],
    seeds: int,
) -> Figure:
    """A panel for each corpus and metric, with a point for each model and decoder."""
    rows, height = [], 1.0
    for corpus, title in titles.items():
        own = where(scores, corpus=corpus, slice="all", metric=metrics)
        own = own.assign(model=_model_names(own))
        points = len(own.query("decoder != 'reference'").groupby(["model", "decoder"]))
        height = max(height, points / _POINTS_IN_A_PANEL)
        rows += in_rows(
            [_panel(own, each, title) for each in metrics if each in set(own["metric"])]
        )
    caption = (
        f"{what}. Each row is a model, with a point for each decoder; the nearer to the dotted "
        "line, the more its output is like the references. A decoder with a limit covers fewer "
        f"sentences, and the table has each count. {band_note(seeds, 'bar')}"
    )
    return Figure(name, caption, rows, min(height, _GREATEST_HEIGHT), can_lead=True)


def _model_names(rows: pd.DataFrame) -> pd.Series:
    """Each row's model, named by just what differs among them."""
    parts = [rows["view"], rows["recipe"], rows["label_smoothing"].map("smoothing {:g}".format)]
    differing = [part for part in parts if part.nunique() > 1] or [rows["recipe"]]
    return differing[0].str.cat(differing[1:], sep=",\n") if differing[1:] else differing[0]


def _panel(rows: pd.DataFrame, metric: str, title: str) -> Panel:
    def draw(ax: Axes) -> None:
        systems = rows[rows["decoder"] != "reference"]
        models, decoders = (list(systems[each].unique()) for each in ("model", "decoder"))
        # Within a model's row, each decoder has a height of its own.
        offsets = np.linspace(-0.4, 0.4, len(decoders) + 2)[1:-1]
        colours = distinct_colours(decoders)
        for decoder, offset, marker in zip(decoders, offsets, cycle(MARKERS), strict=False):
            points = mean_and_band(where(systems, metric=metric, decoder=decoder), "model")
            places = [models.index(model) + offset for model in points.index]
            colour, label = colours[decoder], decoder_title(decoder)
            ax.hlines(places, points["low"], points["high"], color=colour, lw=1)
            ax.plot(points["value"], places, marker, color=colour, ms=4, label=label, clip_on=False)
        for place in range(1, len(models), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="0.94", zorder=0)
        reference = where(rows, decoder="reference", metric=metric)["value"]
        draw_reference(ax, float(reference.iloc[0]) if len(reference) else None, vertical=True)
        ax.set_yticks(range(len(models)), models)
        ax.grid(False, axis="y")
        ax.set(xlim=axis_limits(metric, *ax.get_xlim()), ylim=(len(models) - 0.5, -0.5))
        ax.set(title=title, xlabel=METRIC_TITLES.get(metric, metric))

    return draw
