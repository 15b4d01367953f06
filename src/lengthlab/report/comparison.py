"""Systems side by side on the whole test set, for any kind of study."""

from collections.abc import Mapping

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lengthlab.report.drawing import METRIC_TITLES, SEED_RANGE, draw_reference
from lengthlab.report.exhibits import Figure, Panel, Table
from lengthlab.results.tables import where

_SYSTEM = ["corpus", "view", "recipe", "label_smoothing", "decoder"]
_PANELS_IN_A_ROW = 3
# A panel with more points than this grows taller.
_POINTS_IN_A_PANEL, _GREATEST_HEIGHT = 28, 4.0
_MARKERS = "osD^vP*X<>ph"


def comparison_table(name: str, what: str, scores: pd.DataFrame, metrics: list[str]) -> Table:
    """A row for each system, with its mean over seeds in each metric that it has."""
    rows = where(scores, slice="all", metric=metrics)
    systems = rows.groupby(_SYSTEM, sort=False).agg(n=("n", "max"), seeds=("seed", "nunique"))
    means = rows.groupby([*_SYSTEM, "metric"])["value"].mean().unstack("metric")
    table = systems.join(means[[each for each in metrics if each in means]]).reset_index()
    return Table(
        name, f"{what}, on at most n test sentences; mean over the seeds that ran it", table
    )


def comparison_figure(
    name: str, what: str, scores: pd.DataFrame, metrics: list[str], titles: Mapping[str, str]
) -> Figure:
    """A panel for each corpus and metric, with a point for each model and decoder."""
    rows, height = [], 1.0
    for corpus, title in titles.items():
        own = where(scores, corpus=corpus, slice="all", metric=metrics)
        own = own.assign(model=_model_names(own))
        points = len(own.query("decoder != 'reference'").groupby(["model", "decoder"]))
        height = max(height, points / _POINTS_IN_A_PANEL)
        panels = [
            _panel(own, metric, title) for metric in metrics if (own["metric"] == metric).any()
        ]
        rows += [
            panels[at : at + _PANELS_IN_A_ROW] for at in range(0, len(panels), _PANELS_IN_A_ROW)
        ]
    caption = (
        f"{what}, for each model and decoder. A dotted line is the references' own value. "
        "A decoder with a limit covers fewer sentences; the table has each count."
    )
    return Figure(name, caption, rows, min(height, _GREATEST_HEIGHT))


def _model_names(rows: pd.DataFrame) -> pd.Series:
    """Each row's model, named by just what differs among them."""
    parts = [rows["view"], rows["recipe"], rows["label_smoothing"].map("smoothing {:g}".format)]
    differing = [part for part in parts if part.nunique() > 1] or [rows["recipe"]]
    return differing[0].str.cat(differing[1:], sep=", ") if differing[1:] else differing[0]


def _panel(rows: pd.DataFrame, metric: str, title: str) -> Panel:
    def draw(ax: Axes) -> None:
        systems = rows[rows["decoder"] != "reference"]
        decoders = list(systems["decoder"].unique())
        sns.pointplot(
            where(systems, metric=metric),
            x="value",
            y="model",
            order=list(systems["model"].unique()),
            hue="decoder",
            hue_order=decoders,
            markers=[_MARKERS[at % len(_MARKERS)] for at in range(len(decoders))],
            dodge=0.6 if len(decoders) > 1 else False,
            errorbar=SEED_RANGE,
            linestyle="none",
            markersize=3.5,
            err_kws={"linewidth": 1},
            ax=ax,
        )
        for place in range(1, systems["model"].nunique(), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="0.94", zorder=0)
        ax.set_ylim(systems["model"].nunique() - 0.5, -0.5)
        reference = where(rows, decoder="reference", metric=metric)["value"]
        draw_reference(ax, float(reference.iloc[0]) if len(reference) else None, vertical=True)
        ax.set(title=title, xlabel=METRIC_TITLES.get(metric, metric), ylabel="")

    return draw
