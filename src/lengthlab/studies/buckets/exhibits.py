"""The figures and tables of a bucket study."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.figures import (
    Figure,
    Panel,
    axis_limits,
    band_note,
    draw_line,
    draw_reference,
    mean_and_band,
    shades,
    span_also,
)
from lengthlab.report.story import Examples
from lengthlab.report.tables import Table
from lengthlab.report.titles import METRIC_TITLES, corpus_title, decoder_title
from lengthlab.results.intervals import interval, p_value
from lengthlab.results.scores import Key, MissingResultError, where
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import ROUTED_SYSTEMS, BucketDesign
from lengthlab.studies.results import INTERVALS, Results, estimate_columns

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


# Variš & Bojar 2021, Table 4.
PAPER_BLEU = {"full": 19.1, "routed-source": 18.9, "routed-tuned": 17.1, "tagged": 16.7}


def tables(results: Results) -> Iterator[Table]:
    """Each model on each bucket, the paper's Tables 3 and 4, and the example sentences."""
    design = results.design
    assert isinstance(design, BucketDesign)
    for setup in design.setups:
        yield from _by_bucket(design, results, setup)
    caption = "The size of each training set, and of its test slice, as in the paper's Table 3"
    if "joined" in design.study.experiments:
        caption += ". The last column is the share of a short bucket's text that its joins hold"
    yield Table("table-3-bucket-sizes", caption, pd.DataFrame(_sizes(design, results)))
    if "systems" in design.study.experiments:
        caption = (
            "BLEU of the systems that specialise by length, mean over seeds, and their gain over "
            f"the all-data model, with the p of a two-sided paired test. {INTERVALS} A sentence "
            "whose bucket has no model goes to the all-data model. The paper's figures are from "
            "its Table 4, on CzEng."
        )
        yield Table("table-4-systems", caption, pd.DataFrame(_systems(design, results)))
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows += [(number, "source", source), (number, "reference", reference)]
            for key, score in design.systems.items():
                if key._replace(view="full") == setup:
                    is_gap = key in results.gaps
                    text = "(gap)" if is_gap else examples.outputs(score, number)[0].text
                    rows.append((number, key.view, text))
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each model's output, as in the paper's Figures 3 and 4: {test.title}, {setup.recipe}",
            pd.DataFrame(rows, columns=["sentence", "trained on", "text"]),
        )


def _by_bucket(design: BucketDesign, results: Results, setup: Key) -> Iterator[Table]:
    """For each side that has models: BLEU and the length ratio, of each on each test bucket."""
    own = [key for key in results.statistics if key._replace(view="full") == setup]
    by_target = [key for key in own if key.view.startswith(("target", "joined"))]
    by_source = [key for key in own if key not in (setup, *by_target)]
    sides = {side: keys for side, keys in (("target", by_target), ("source", by_source)) if keys}
    metrics = ["bleu", "length_ratio"]
    if design.tests[setup.corpus].text.normalises_references:
        metrics.insert(1, "bleu_raw")
    for (side, keys), metric in product(sides.items(), metrics):
        rows = []
        for key in (setup, *keys):
            row: dict[str, Any] = {"trained on": key.view}
            for name in (span_label(side, span) for span in design.study.spans):
                row |= estimate_columns(results, name.removeprefix(f"{side}-"), key, metric, name)
            rows.append(row)
        caption = (
            f"{METRIC_TITLES[metric]} of each model, with a column for each bucket of the test "
            f"{side}s' lengths in pieces: {setup.recipe} on "
            f"{corpus_title(design.tests[setup.corpus])}, at {decoder_title(setup.decoder)}; mean "
            f"over seeds. The first row is the all-data model. {INTERVALS}"
        )
        yield Table(
            f"results-{metric.replace('_', '-')}-by-{side}-{setup.corpus}-{setup.recipe}",
            caption,
            pd.DataFrame(rows),
            is_main=side == next(iter(sides)),
            decimals=2 if metric == "length_ratio" else 1,
        )


def _sizes(design: BucketDesign, results: Results) -> Iterator[dict[str, Any]]:
    models = {(key.corpus, key.view): model for key, model in design.trained.items()}
    for (corpus, view), model in models.items():
        if not model.parent:
            summary = read_json(model.data.folder / "summary.json")
            members = results.slices[corpus].get("all" if view == "full" else view)
            yield {
                "corpus": design.tests[corpus].title,
                "view": view,
                "pairs": summary["pairs"],
                "source pieces": summary["source_tokens"],
                "target pieces": summary["target_tokens"],
                "test sentences": "" if members is None else int(members.sum()) or "gap",
                "parts joined": _share_joined(summary),
            }


def _share_joined(summary: dict[str, Any]) -> str:
    """Of the short bucket's target pieces. It is blank for a view that joins nothing."""
    if not summary.get("part_tokens"):
        return ""
    return f"{summary['target_tokens'] / summary['part_tokens']:.0%}"


def _systems(design: BucketDesign, results: Results) -> Iterator[dict[str, Any]]:
    def bleu(key: Key) -> np.ndarray:
        values = results.resampled(
            key, "bleu", design.routable_slice, resamples=design.study.resamples
        )
        return np.asarray(values.mean(0))

    for setup in design.setups:
        for smoothing in sorted(design.study.label_smoothing) or [setup.label_smoothing]:
            baseline = setup._replace(label_smoothing=smoothing)
            for view, paper in PAPER_BLEU.items():
                row: dict[str, Any] = {
                    "corpus": design.tests[setup.corpus].title,
                    "recipe": setup.recipe,
                    "label smoothing": smoothing,
                    "system": view,
                    "slice": design.routable_slice,
                    "paper": paper,
                }
                with suppress(MissingResultError):
                    values = bleu(baseline._replace(view=view))
                    row["BLEU"], (row["low"], row["high"]) = values[0], interval(values)
                    if view != "full":
                        gains = values - bleu(baseline)
                        row["gain"], (row["gain low"], row["gain high"]) = gains[0], interval(gains)
                        row["p"] = p_value(gains)
                system = baseline._replace(view=view)
                row |= estimate_columns(
                    results, "bleu_raw", system, "bleu_raw", design.routable_slice
                )
                yield row
