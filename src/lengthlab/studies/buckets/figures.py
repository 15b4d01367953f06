"""The figures of a bucket study, numbered as in Variš & Bojar."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.drawing import (
    axis_limits,
    band_note,
    draw_line,
    draw_reference,
    mean_and_band,
    shades,
    span_also,
)
from lengthlab.report.exhibits import Figure, Panel
from lengthlab.report.titles import METRIC_TITLES, decoder_title
from lengthlab.results.tables import where
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import ROUTED_SYSTEMS, BucketDesign

_METRICS = ("bleu", "length_ratio")
_LINES = (
    "Each line is one model, tested on each bucket; the red one trained on all lengths. Higher "
    "BLEU is better. A length ratio over the dotted line is too long, and under it too short."
)
_CELLS = (
    "Each row is one model and each column a test bucket, with the mean over seeds. Brighter is "
    "higher BLEU. A red length ratio is too long, and a blue one too short."
)
_GAPS = " A gap is a bucket with too few pairs to train on or too few sentences to score."


def _logs(ratios: Any) -> Any:
    """Half and twice the right length get colours of the same strength."""
    return np.log(ratios.clip(lower=0.01))


@dataclass(frozen=True)
class _Grid:
    """Some models of one setup, each on every test bucket of one side."""

    frame: pd.DataFrame
    title: str
    views: list[str]
    side: str
    slices: list[str]
    rivals: pd.DataFrame  # the scores of every setup of its corpus, which all get the same scales

    def _of_rivals(self, metric: str) -> pd.DataFrame:
        return where(self.rivals, metric=metric, view=self.views, slice=self.slices)

    def _marked(self, names: list[str], column: str, gap: str = " (gap)") -> dict[str, str]:
        present = set(self.frame[column])
        return {
            name: name.replace(f"{self.side}-", "").replace("full", "all")
            + ("" if name in present else gap)
            for name in names
        }

    def lines(self, metric: str) -> Panel:
        def draw(ax: Axes) -> None:
            models, ticks = (
                self._marked(self.views, "view"),
                self._marked(self.slices, "slice", "\n(gap)"),
            )
            colours = {**shades([view for view in models if view != "full"]), "full": "crimson"}
            for view, label in models.items():
                points = mean_and_band(where(self.frame, metric=metric, view=view), "slice")
                in_order = points.reindex(self.slices).reset_index(drop=True)
                draw_line(ax, in_order, colours[view], label=label)
            ax.legend(title="Trained on")
            draw_reference(ax, 1.0 if metric == "length_ratio" else None)
            ax.set_xticks(range(len(ticks)), ticks.values(), rotation=45 if len(ticks) > 5 else 0)
            ax.set(title=self.title, xlabel=self._x_title, ylabel=METRIC_TITLES[metric])
            span_also(ax, self._of_rivals(metric))
            ax.set(xlim=(-0.3, len(ticks) - 0.7), ylim=axis_limits(metric, *ax.get_ylim()))

        return draw

    def heat_map(self, metric: str) -> Panel:
        def draw(ax: Axes) -> None:
            cells = where(self.frame, metric=metric).pivot_table("value", "view", "slice")
            cells = cells.reindex(index=self.views, columns=self.slices).astype(float)
            is_ratio = metric == "length_ratio"
            rivals = self._of_rivals(metric).groupby(["recipe", "label_smoothing", "view", "slice"])
            means = rivals["value"].mean()
            greatest = max(abs(_logs(means)) if is_ratio else means, default=0) or 1
            sns.heatmap(
                _logs(cells) if is_ratio else cells,
                annot=cells,
                fmt=".2f" if is_ratio else ".1f",
                annot_kws={"size": 8 if len(self.slices) < 7 else 7},
                cmap="vlag" if is_ratio else "viridis",
                norm=CenteredNorm(halfrange=greatest) if is_ratio else None,
                vmin=0,
                vmax=greatest,
                cbar=False,
                xticklabels=list(self._marked(self.slices, "slice", "").values()),
                yticklabels=list(self._marked(self.views, "view", "").values()),
                ax=ax,
            )
            for row, column in np.argwhere(cells.isna().to_numpy()):
                ax.text(
                    column + 0.5, row + 0.5, "gap", ha="center", va="center", size=7, color="0.4"
                )
            ax.grid(False)
            ax.tick_params(axis="y", rotation=0)
            ax.set(
                title=f"{METRIC_TITLES[metric]}\n{self.title}",
                xlabel=self._x_title,
                ylabel="Trained on",
            )

        return draw

    @property
    def has_gaps(self) -> bool:
        return not {*self.views, *self.slices} <= {*self.frame["view"], *self.frame["slice"]}

    @property
    def _x_title(self) -> str:
        return f"Test {self.side} length (pieces)"


def figures(design: BucketDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Each experiment's BLEU and length ratio, for every model on every test bucket."""
    study = design.study
    searched = where(scores, decoder=study.main_beam)
    setups = searched.groupby(["corpus", "recipe", "label_smoothing"], sort=False)

    def labels(views: str) -> list[str]:
        return [span_label(views, span) for span in study.spans]

    def grids(views: list[str], side: str) -> Iterator[_Grid]:
        for (corpus, recipe, smoothing), frame in setups:
            title = design.tests[corpus].title
            title += f", {recipe}" * (len(study.recipe) > 1)
            title += f", smoothing {smoothing:g}" * (len(study.label_smoothing) > 1)
            rivals = where(searched, corpus=corpus)
            yield _Grid(frame, title, ["full", *views], side, labels(side), rivals)

    shown = {
        "target": (
            "figure-1-target-buckets",
            "Models trained on one target length",
            labels("target"),
            "target",
        ),
        "source": (
            "figure-6-source-buckets",
            "Models trained on one source length",
            labels("source"),
            "source",
        ),
        "tuned": (
            "figure-7-fine-tuning",
            "The all-data model, fine-tuned on one source length",
            labels("tuned-source"),
            "source",
        ),
        "systems": (
            "specialised-systems",
            "Routed and tagged systems",
            [*ROUTED_SYSTEMS, "tagged"],
            "source",
        ),
    }
    if "joined" in study.experiments:
        views = [span_label("target", design.join_span), *(view.label for view in design.joins)]
        shown["joined"] = (
            "figure-2-joined",
            "Joined short sentences against real long ones",
            views,
            "target",
        )
    for experiment in study.experiments:
        name, caption, views, side = shown[experiment]
        found = list(grids(views, side))
        caption += f", at {decoder_title(study.main_beam)}."
        gaps = _GAPS * any(grid.has_gaps for grid in found)
        rows = [[grid.lines(metric) for metric in _METRICS] for grid in found]
        bands = band_note(len(study.seeds))
        yield Figure(name, f"{caption} {_LINES} {bands}{gaps}", rows, can_lead=True)
        if experiment in ("target", "source", "tuned"):
            rows = [[grid.heat_map(metric) for metric in _METRICS] for grid in found]
            yield Figure(f"{name}-heat-map", f"{caption} {_CELLS}{gaps}", rows)
    if "source" in study.experiments:
        caption = (
            "Target lengths in each source bucket. A box holds the middle half, cut at the median; "
            "whiskers reach the 5th and 95th percentiles. Buckets that overlap share lengths."
        )
        yield Figure(
            "figure-5-target-lengths", caption, [_spreads(design, name) for name in design.tests]
        )


def _spreads(design: BucketDesign, name: str) -> list[Panel]:
    corpus, spans = design.tests[name].corpus, design.study.spans
    models = {key.view: model for key, model in design.trained.items() if key.corpus == name}
    training = []
    for span in spans:
        model = models[span_label("source", span)]
        training.append(
            np.array(read_json(model.data.folder / "summary.json")["target_length_counts"])
        )
    dev = Encoded.open(corpus.dev.folder)
    held_out = [np.bincount(dev.target.lengths[within(dev.source.lengths, span)]) for span in spans]

    def panel(split: str, histograms: list[np.ndarray]) -> Panel:
        def draw(ax: Axes) -> None:
            ticks = []
            for place, (counts, (low, high)) in enumerate(zip(histograms, spans, strict=True)):
                ticks.append(f"{low}-{high}" + ("" if counts.sum() else "\n(gap)"))
                if counts.sum():
                    shares = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
                    quantiles = np.searchsorted(counts.cumsum(), shares * counts.sum())
                    box = dict(zip(("whislo", "q1", "med", "q3", "whishi"), quantiles, strict=True))
                    ax.bxp([box], [place], widths=0.5, showfliers=False, manage_ticks=False)
            ax.set_xticks(range(len(ticks)), ticks, rotation=45 if len(ticks) > 5 else 0)
            ax.set(
                title=f"{corpus.title}, {split}",
                xlabel="Source length (pieces)",
                ylabel="Target length (pieces)",
            )

        return draw

    return [panel("training", training), panel("dev", held_out)]
