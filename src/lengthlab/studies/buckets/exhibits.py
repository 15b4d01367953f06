"""The figures and tables of a bucket study. The numbers are those of Variš & Bojar 2021."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.figures import Figure, Lines, Panel, band_note, shades
from lengthlab.report.glossary import METRIC_TITLES, corpus_title, decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.intervals import interval, p_value
from lengthlab.results.scores import Key, MissingResultError, where
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import ROUTED_SYSTEMS, BucketDesign
from lengthlab.studies.results import INTERVALS, Results, estimate_columns
from lengthlab.studies.stories import Examples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The paper's Table 4.
PAPER_BLEU = {"full": 19.1, "routed-source": 18.9, "routed-tuned": 17.1, "tagged": 16.7}
_METRICS = ("bleu", "length_ratio")


def figures(design: BucketDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Each experiment's BLEU and length ratio, for every model on every test bucket."""
    experiments = design.study.experiments
    if "target" in experiments:
        grid = _Grid(design, scores, _buckets(design, "target"), side="target")
        what = "Models trained on one target length"
        yield grid.lines("figure-1-target-buckets", what)
        yield grid.heat_maps("figure-1-target-buckets-heat-map", what)
    if "joined" in experiments:
        views = [span_label("target", design.join_span), *(view.label for view in design.joins)]
        grid = _Grid(design, scores, views, side="target")
        yield grid.lines("figure-2-joined", "Joined short sentences against real long ones")
    if "source" in experiments:
        yield Figure(
            "figure-5-target-lengths",
            "Target lengths in each source bucket. A box holds the middle half, cut at the median; "
            "whiskers reach the 5th and 95th percentiles. Buckets that overlap share lengths.",
            [_target_length_boxes(design, corpus) for corpus in design.tests],
        )
        grid = _Grid(design, scores, _buckets(design, "source"), side="source")
        what = "Models trained on one source length"
        yield grid.lines("figure-6-source-buckets", what)
        yield grid.heat_maps("figure-6-source-buckets-heat-map", what)
    if "tuned" in experiments:
        grid = _Grid(design, scores, _buckets(design, "tuned-source"), side="source")
        what = "The all-data model, fine-tuned on one source length"
        yield grid.lines("figure-7-fine-tuning", what)
        yield grid.heat_maps("figure-7-fine-tuning-heat-map", what)
    if "systems" in experiments:
        grid = _Grid(design, scores, [*ROUTED_SYSTEMS, "tagged"], side="source")
        yield grid.lines("specialised-systems", "Routed and tagged systems")


def tables(results: Results) -> Iterator[Table]:
    """Each model on each bucket, the paper's Tables 3 and 4, and the example sentences."""
    design = results.design
    assert isinstance(design, BucketDesign)
    yield _summary_table(results, design)
    for setup in design.setups:
        yield from _results_tables(results, design, setup)
    caption = "The size of each training set, and of its test slice, as in the paper's Table 3"
    if "joined" in design.study.experiments:
        caption += ". The last column is the share of a short bucket's text that its joins hold"
    yield Table("table-3-bucket-sizes", caption, _size_rows(results, design))
    if "systems" in design.study.experiments:
        yield Table(
            "table-4-systems",
            "BLEU of the systems that specialise by length, mean over seeds, and their gain over "
            f"the all-data model, with the p of a two-sided paired test. {INTERVALS} A sentence "
            "whose bucket has no model goes to the all-data model. The paper's figures are from "
            "its Table 4, on CzEng.",
            [
                _system_row(results, design, setup._replace(view=view, label_smoothing=smoothing))
                for setup in design.setups
                for smoothing in sorted(design.study.label_smoothing) or [setup.label_smoothing]
                for view in PAPER_BLEU
            ],
        )
    for setup in design.setups:
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            "Each model's output, as in the paper's Figures 3 and 4: "
            f"{design.tests[setup.corpus].title}, {setup.recipe}",
            _example_rows(results, setup),
        )


def _buckets(design: BucketDesign, prefix: str) -> list[str]:
    """The names of a view or a slice for each bucket, such as `target-1-10`."""
    return [span_label(prefix, span) for span in design.study.spans]


class _Grid:
    """The all-data model and some others, each on every test bucket of one side.

    Its figures have a row for each corpus, recipe and smoothing. A corpus's rows share scales.
    """

    def __init__(
        self, design: BucketDesign, scores: pd.DataFrame, views: list[str], side: str
    ) -> None:
        self.design, self.side = design, side
        self.views, self.slices = ["full", *views], _buckets(design, side)
        self.x_title = f"Test bucket, by the {side}'s length"
        self.scores = where(scores, decoder=design.study.main_beam)
        self.setups = self.scores.groupby(["corpus", "recipe", "label_smoothing"], sort=False)

    def lines(self, name: str, what: str) -> Figure:
        """A figure with a line for each model."""
        how_to_read = (
            "Each line is one model, tested on each bucket; the red one trained on all lengths. "
            "Higher BLEU is better. A length ratio over the dotted line is too long, and under it "
            f"too short. {band_note(len(self.design.study.seeds))}"
        )
        rows = [[self._lines(scores, metric) for metric in _METRICS] for _, scores in self.setups]
        return Figure(name, self._caption(what, how_to_read), rows, can_lead=True)

    def heat_maps(self, name: str, what: str) -> Figure:
        """A figure with a cell for each model and test bucket."""
        how_to_read = (
            "Each row is one model and each column a test bucket, with the mean over seeds. "
            "Brighter is higher BLEU. A red length ratio is too long, and a blue one too short."
        )
        rows = [
            [partial(self._draw_heat_map, scores, metric) for metric in _METRICS]
            for _, scores in self.setups
        ]
        return Figure(name, self._caption(what, how_to_read), rows)

    def _caption(self, what: str, how_to_read: str) -> str:
        caption = f"{what}, at {decoder_title(self.design.study.main_beam)}. {how_to_read}"
        if any(self._has_gaps(scores) for _, scores in self.setups):
            caption += (
                " A gap is a bucket with too few pairs to train on or too few sentences to score."
            )
        return caption

    def _has_gaps(self, scores: pd.DataFrame) -> bool:
        return bool(
            set(self.views) - set(scores["view"]) or set(self.slices) - set(scores["slice"])
        )

    def _lines(self, scores: pd.DataFrame, metric: str) -> Lines:
        legend = self._labels(self.views, scores["view"], " (gap)")
        ticks = self._labels(self.slices, scores["slice"], "\n(gap)")

        def finish(ax: Axes) -> None:
            ax.legend(title="Trained on")
            _set_bucket_ticks(ax, list(ticks.values()))
            ax.set_xlim(-0.3, len(ticks) - 0.7)

        # Every model gets a point at every bucket, so that a gap breaks its line.
        points = pd.DataFrame(
            {"view": view, "slice": name, "place": place}
            for view, (place, name) in product(self.views, enumerate(self.slices))
        )
        points = points.assign(metric=metric, recipe=scores["recipe"].iloc[0])
        return Lines(
            points.merge(scores, "left", on=["view", "slice", "metric", "recipe"]),
            metric,
            x="place",
            x_title=self.x_title,
            title=self._title(scores),
            line="view",
            label=lambda view: legend[view],
            colours={"full": "crimson", **shades(self.views[1:])},
            reference=1 if metric == "length_ratio" else None,
            rivals=self._rivals(scores),
            finish=finish,
        )

    def _draw_heat_map(self, scores: pd.DataFrame, metric: str, ax: Axes) -> None:
        import seaborn as sns

        cells = where(scores, metric=metric).pivot_table("value", "view", "slice")
        cells = cells.reindex(index=self.views, columns=self.slices).astype(float)
        rivals = where(self._rivals(scores), metric=metric)
        all_cells = rivals.groupby(["recipe", "label_smoothing", "view", "slice"])["value"].mean()
        if metric == "length_ratio":
            # On a log scale, half and twice the right length get colours of the same strength.
            greatest = max(abs(np.log(all_cells.clip(lower=0.01))), default=0) or 1
            shading = np.log(cells.clip(lower=0.01))
            style = {"fmt": ".2f", "cmap": "vlag", "vmin": -greatest, "vmax": greatest}
        else:
            shading, greatest = cells, max(all_cells, default=0) or 1
            style = {"fmt": ".1f", "cmap": "viridis", "vmin": 0, "vmax": greatest}
        sns.heatmap(
            shading,
            annot=cells,
            annot_kws={"size": 8 if len(self.slices) < 7 else 7},
            cbar=False,
            xticklabels=list(map(self._label, self.slices)),
            yticklabels=list(map(self._label, self.views)),
            ax=ax,
            **style,
        )
        for row, column in np.argwhere(cells.isna().to_numpy()):
            ax.text(column + 0.5, row + 0.5, "gap", ha="center", va="center", size=7, color="0.4")
        ax.grid(False)
        ax.tick_params(axis="y", rotation=0)
        title = f"{METRIC_TITLES[metric]}\n{self._title(scores)}"
        ax.set(title=title, xlabel=self.x_title, ylabel="Trained on")

    def _rivals(self, scores: pd.DataFrame) -> pd.DataFrame:
        """This grid's scores for every recipe and smoothing of the same corpus."""
        corpus = scores["corpus"].iloc[0]
        return where(self.scores, corpus=corpus, view=self.views, slice=self.slices)

    def _title(self, scores: pd.DataFrame) -> str:
        setup, study = scores.iloc[0], self.design.study
        title = self.design.tests[setup["corpus"]].title
        if len(study.recipe) > 1:
            title += f", {setup['recipe']}"
        if len(study.label_smoothing) > 1:
            title += f", smoothing {setup['label_smoothing']:g}"
        return title

    def _label(self, name: str) -> str:
        return name.replace(f"{self.side}-", "").replace("full", "all")

    def _labels(self, names: list[str], scored: Iterable[str], gap: str) -> dict[str, str]:
        """The label of each view or slice, with `gap` after those that have no scores."""
        scored = set(scored)
        return {name: self._label(name) + ("" if name in scored else gap) for name in names}


def _set_bucket_ticks(ax: Axes, labels: list[str]) -> None:
    ax.set_xticks(range(len(labels)), labels, rotation=45 if len(labels) > 5 else 0)


def _target_length_boxes(design: BucketDesign, name: str) -> list[Panel]:
    """A panel for the training set and one for the dev set, with a box for each source bucket."""
    corpus, spans = design.tests[name].corpus, design.study.spans
    models = {key.view: model for key, model in design.trained.items() if key.corpus == name}
    training = [
        np.array(read_json(models[view].data.folder / "summary.json")["target_length_counts"])
        for view in _buckets(design, "source")
    ]
    dev = Encoded.open(corpus.dev.folder)
    held_out = [np.bincount(dev.target.lengths[within(dev.source.lengths, span)]) for span in spans]
    shares = {"whislo": 0.05, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.95}

    def draw(split: str, histograms: list[np.ndarray], ax: Axes) -> None:
        ticks = []
        for place, (counts, (low, high)) in enumerate(zip(histograms, spans, strict=True)):
            if counts.sum():
                box = {
                    part: np.searchsorted(counts.cumsum(), share * counts.sum())
                    for part, share in shares.items()
                }
                ax.bxp([box], [place], widths=0.5, showfliers=False, manage_ticks=False)
                ticks.append(f"{low}-{high}")
            else:
                ticks.append(f"{low}-{high}\n(gap)")
        _set_bucket_ticks(ax, ticks)
        ax.set_title(f"{corpus.title}, {split}")
        ax.set(xlabel="Source length (pieces)", ylabel="Target length (pieces)")

    return [partial(draw, "training", training), partial(draw, "dev", held_out)]


def _summary_table(results: Results, design: BucketDesign) -> Table:
    """The models of a story, each on the shortest and the longest bucket that was scored."""
    rows, names = [], _buckets(design, design.main_side)
    for setup in design.setups:
        scored = [name for name in names if results.slices[setup.corpus][name].any()]
        keys = (setup._replace(view=view) for view in design.story_views)
        for key in design.shown_in_story([key for key in keys if key in results.statistics]):
            row: Row = {"corpus": design.tests[key.corpus].title, "recipe": key.recipe}
            row["trained on"] = key.view
            for metric, name in product(("length_ratio", "bleu"), scored[:1] + scored[-1:]):
                title = f"{METRIC_TITLES[metric]} on {name.partition('-')[2]}"
                row |= estimate_columns(results, title, key, metric, name)
            rows.append(row)
    caption = (
        f"Length and quality on the shortest and the longest bucket of test {design.main_side}s, "
        f"at {decoder_title(design.study.main_beam)}; mean over seeds. {INTERVALS}"
    )
    return Table("summary", caption, rows, is_main=True)


def _results_tables(results: Results, design: BucketDesign, setup: Key) -> Iterator[Table]:
    """For each side that has models: BLEU and the length ratio, of each on each test bucket."""
    models = [key for key in results.statistics if key._replace(view="full") == setup]
    by_target = [key for key in models if key.view.startswith(("target", "joined"))]
    by_source = [key for key in models if key not in (setup, *by_target)]
    test = design.tests[setup.corpus]
    metrics = ("bleu", "bleu_raw", "length_ratio") if test.text.normalises_references else _METRICS
    for (side, keys), metric in product((("target", by_target), ("source", by_source)), metrics):
        if not keys:
            continue
        rows = []
        for key in (setup, *keys):
            row: Row = {"trained on": key.view}
            for name in _buckets(design, side):
                row |= estimate_columns(results, name.removeprefix(f"{side}-"), key, metric, name)
            rows.append(row)
        yield Table(
            f"results-{metric.replace('_', '-')}-by-{side}-{setup.corpus}-{setup.recipe}",
            f"{METRIC_TITLES[metric]} of each model, with a column for each bucket of the test "
            f"{side}s' lengths: {setup.recipe} on {corpus_title(test)}, at "
            f"{decoder_title(setup.decoder)}; mean over seeds. The first row is the all-data "
            f"model. {INTERVALS}",
            rows,
            decimals=2 if metric == "length_ratio" else 1,
        )


def _size_rows(results: Results, design: BucketDesign) -> list[Row]:
    models = {(key.corpus, key.view): model for key, model in design.trained.items()}
    rows = []
    for (corpus, view), model in models.items():
        if model.parent:  # It is fine-tuned on a source bucket.
            continue
        summary = read_json(model.data.folder / "summary.json")
        members = results.slices[corpus].get("all" if view == "full" else view)
        row = {
            "corpus": design.tests[corpus].title,
            "view": view,
            "pairs": summary["pairs"],
            "source pieces": summary["source_tokens"],
            "target pieces": summary["target_tokens"],
            "test sentences": "" if members is None else int(members.sum()) or "gap",
            "parts joined": "",
        }
        if summary.get("part_tokens"):
            row["parts joined"] = f"{summary['target_tokens'] / summary['part_tokens']:.0%}"
        rows.append(row)
    return rows


def _system_row(results: Results, design: BucketDesign, system: Key) -> Row:
    tested, resamples = design.routable_slice, design.study.resamples

    def bleu(key: Key) -> np.ndarray:
        return np.asarray(results.resampled(key, "bleu", tested, resamples=resamples).mean(0))

    row: Row = {
        "corpus": design.tests[system.corpus].title,
        "recipe": system.recipe,
        "label smoothing": system.label_smoothing,
        "system": system.view,
        "slice": tested,
        "paper": PAPER_BLEU[system.view],
    }
    with suppress(MissingResultError):
        values = bleu(system)  # [1 + resamples]
        low, high = interval(values)
        row |= {"BLEU": values[0], "low": low, "high": high}
        if system.view != "full":
            gains = values - bleu(system._replace(view="full"))
            low, high = interval(gains)
            row |= {"gain": gains[0], "gain low": low, "gain high": high, "p": p_value(gains)}
    return row | estimate_columns(results, "bleu_raw", system, "bleu_raw", tested)


def _example_rows(results: Results, setup: Key) -> list[Row]:
    design = results.design
    examples = Examples(design.tests[setup.corpus], design.study.examples)
    rows = []
    for number, (source, reference) in examples.pairs.items():
        texts = {"source": source, "reference": reference}
        for key, score in design.systems.items():
            if key._replace(view="full") == setup:
                is_gap = key in results.gaps
                texts[key.view] = "(gap)" if is_gap else examples.outputs(score, number)[0].text
        rows += [
            {"sentence": number, "trained on": view, "text": text} for view, text in texts.items()
        ]
    return rows
