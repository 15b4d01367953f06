"""The figures and tables of a probe."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from lengthlab.report.figures import (
    Figure,
    Panel,
    axis_limits,
    band_note,
    distinct_colours,
    draw_line,
    draw_reference_curve,
    mean_and_band,
    span_also,
)
from lengthlab.report.story import Examples
from lengthlab.report.tables import Table
from lengthlab.report.titles import METRIC_TITLES, decoder_title
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import where
from lengthlab.stages.corpus import TestSet
from lengthlab.studies.probe.design import (
    SLICE_PREFIX,
    ProbeDesign,
    mean_source_words,
    source_lengths,
)
from lengthlab.studies.probe.diagnosis import TOLERANCE, judged_joins, off_task, probed_systems
from lengthlab.studies.results import Results

_METRICS = ("length_ratio", "bleu", "unique_4")
_HOW_TO_READ = (
    "A length ratio under 1 is output that is too short, and fewer unique 4-grams mean more "
    "repetition. A dotted line is the references' own value."
)
# From one model's scores to the rows to draw, with each one's place `x`, `tick` and `line`.
Layout = Callable[[pd.DataFrame, TestSet], pd.DataFrame]


def figures(design: ProbeDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Each has a row of panels for each model. One with nothing to compare is left out."""
    beams = list(design.study.beam_decoders())

    def by_join(rows: pd.DataFrame, test: TestSet) -> pd.DataFrame:
        words = {n: mean_source_words(test, n) for n in design.joins_tested}
        rows = where(rows, slice="all")
        rows = rows[rows["decoder"].isin(rows.query("join > 1")["decoder"])]
        ticks = {n: f"{mean:.0f}\n({n})" for n, mean in words.items()}
        return rows.assign(x=rows["join"], tick=rows["join"].map(ticks), line=rows["decoder"])

    def by_beam(rows: pd.DataFrame, _: TestSet) -> pd.DataFrame:
        single = where(rows, slice="all", join=1)
        rows = where(single, decoder=beams)
        sizes = rows["decoder"].str.removeprefix("beam-")
        rows = rows.assign(x=sizes.astype(int), tick=sizes, line="beam search")
        reference = where(single, decoder="reference").assign(line="reference")
        places = rows[["x", "tick"]].drop_duplicates()
        return pd.concat([rows, reference.merge(places, how="cross")])

    def by_bucket(rows: pd.DataFrame, test: TestSet) -> pd.DataFrame:
        # A decoder with a limit has other sentences in each bucket, and so is left out.
        whole = where(rows, slice="all", join=1, metric="length")
        complete = list(whole[whole["n"] == whole["n"].max()]["decoder"])
        rows = where(rows[rows["slice"] != "all"], decoder=complete)
        lengths = source_lengths(test)
        means = {
            name: lengths[own].mean() for name, own in design.slices(test).items() if own.any()
        }
        ticks = rows["slice"].str.removeprefix(SLICE_PREFIX)
        return rows.assign(x=rows["slice"].map(means), tick=ticks, line=rows["decoder"])

    for name, what, x_title, layout in (
        (
            "by-join",
            "Inputs of ever more sentences, joined",
            "Mean source {} (sentences joined)",
            by_join,
        ),
        ("by-beam-size", "Beam size, on single sentences", "Beam size", by_beam),
        ("by-source-length", "Single sentences, by their length", "Source {}", by_bucket),
    ):
        rows = list(_rows_of_panels(design, scores, x_title, layout))
        caption = f"{what}. {_HOW_TO_READ} {band_note(len(design.study.seeds))}"
        yield Figure(name, caption, rows, can_lead=True)


def _rows_of_panels(
    design: ProbeDesign, scores: pd.DataFrame, x_title: str, layout: Layout
) -> Iterator[list[Panel]]:
    models = scores.groupby(["corpus", "recipe", "view", "label_smoothing"], sort=False)
    decoders = list(scores["decoder"].unique())
    laid_out = {model: layout(own, design.tests[model[0]]) for model, own in models}
    for (corpus, recipe, view, smoothing), rows in laid_out.items():
        test = design.tests[corpus]
        rivals = pd.concat([each for model, each in laid_out.items() if model[0] == corpus])
        title = f"{recipe}{f' ({view})' * (view != 'full')}, {test.title}"
        title += f", smoothing {smoothing:g}" * (len(design.study.label_smoothing) > 1)
        y_titles = dict(METRIC_TITLES)
        y_titles["length_ratio"] += "" if test.has_references else " to the source"
        settings = test.corpus.settings
        labels = {"title": title, "xlabel": x_title.format(settings.unit(settings.source))}
        if rows["x"].nunique() > 1:
            yield [
                _panel(shown, rivals, metric, decoders, {**labels, "ylabel": y_titles[metric]})
                for metric in _METRICS
                if len(shown := where(rows, metric=metric))
            ]


def _panel(
    rows: pd.DataFrame,
    rivals: pd.DataFrame,
    metric: str,
    decoders: list[str],
    labels: dict[str, str],
) -> Panel:
    """Its y axis also spans the rivals' rows, so that all models of a corpus share one."""

    def draw(ax: Axes) -> None:
        # A decoder keeps its colour in every figure.
        colours = distinct_colours([name for name in decoders if name != "reference"])
        for line, own in rows.groupby("line", sort=False):
            points = mean_and_band(own, "x")
            if line == "reference":
                draw_reference_curve(ax, points["value"])
            else:
                draw_line(ax, points, colours.get(line, "0.15"), label=decoder_title(line))
        ticks = rows.groupby("x")["tick"].first()
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_xticks(ticks.index, ticks)
        span_also(ax, where(rivals, metric=metric))
        ax.set(ylim=axis_limits(metric, *ax.get_ylim()), **labels)

    return draw


_SYSTEM = ("corpus", "view", "recipe", "label_smoothing", "decoder")


def tables(results: Results) -> Iterator[Table]:
    """The results on joined sentences, and the examples."""
    if len(results.design.joins_tested) > 1:
        yield Table(
            "safe-length",
            "Each join's length ratio against that of single sentences, which it must stay "
            f"within {TOLERANCE:.0%} of. The change is their relative difference, over its 95% "
            f"interval. A join of fewer than {LEAST_INPUTS} inputs is not judged",
            pd.DataFrame(_join_rows(results)),
        )
    yield from _examples(results)


def _join_rows(results: Results) -> Iterator[dict[str, Any]]:
    is_off_task = cache(partial(off_task, results))  # A model's decoders share the answer.
    for key in probed_systems(results):
        if is_off_task(key._replace(decoder=results.design.study.main_beam)):
            continue
        for join in judged_joins(results, key):
            yield {
                **{name: getattr(key, name) for name in _SYSTEM},
                "join": join.size,
                "inputs": join.inputs,
                "source words": join.source_words,
                "length_ratio": join.ratio,
                "change": join.change.estimate,
                **dict(zip(("low", "high"), join.change.interval, strict=True)),
                "status": join.status,
            }


def _examples(results: Results) -> Iterator[Table]:
    """The example sentences, as each view's model and each decoder write them."""
    design = results.design
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        systems = {
            key: score
            for key, score in design.systems.items()
            if key._replace(view=setup.view, decoder=setup.decoder) == setup
            and key not in results.gaps
        }
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows.append((number, "", "source", source))
            rows += [(number, "", "reference", reference)] * test.has_references
            for key, score in systems.items():
                outputs = examples.outputs(score, number)
                rows += [(number, key.view, key.decoder, each.text) for each in outputs]
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each decoder's first output: {test.title}, {setup.recipe}, seed {setup.seed}",
            pd.DataFrame(rows, columns=["sentence", "view", "decoder", "text"]),
        )
