"""The figures and tables of a probe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, cast

import pandas as pd

from lengthlab.report.figures import Figure, Lines, band_note, distinct_colours, mean_and_band
from lengthlab.report.glossary import decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import Key, where
from lengthlab.stages.corpus import TestSet
from lengthlab.studies.probe.advice_report import advice_tables
from lengthlab.studies.probe.design import (
    SLICE_PREFIX,
    ProbeDesign,
    mean_source_words,
    source_lengths,
)
from lengthlab.studies.probe.diagnosis import judged_joins, off_task, probed_systems
from lengthlab.studies.probe.faults import TOLERANCE
from lengthlab.studies.probe.loops import loop_figure, loop_tables
from lengthlab.studies.results import Results
from lengthlab.studies.stories import Examples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METRICS = ("length_ratio", "bleu", "unique_4")
_ALL_BEAMS = "beam search"  # the one line through every beam size
# From one model's scores to the points that a figure shows, each with its `x` and its `tick`.
_Points = Callable[[ProbeDesign, TestSet, pd.DataFrame], pd.DataFrame]


def figures(design: ProbeDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Length, quality and repetition against the join, the beam size and the source's length."""
    how_to_read = (
        "A length ratio under 1 is output that is too short, and fewer unique 4-grams mean more "
        "repetition. A dotted line is the references' own value. "
        f"{band_note(len(design.study.seeds))}"
    )
    yield Figure(
        "by-join",
        f"Inputs of ever more sentences, joined. {how_to_read}",
        _panel_rows(design, scores, _by_join, "Mean source {unit} (sentences joined)"),
        can_lead=True,
    )
    yield Figure(
        "by-beam-size",
        f"Beam size, on inputs that are not joined. {how_to_read}",
        _panel_rows(design, scores, _by_beam_size, "Beam size"),
        can_lead=True,
    )
    yield Figure(
        "by-source-length",
        f"Inputs that are not joined, by their length. {how_to_read}",
        _panel_rows(design, scores, _by_source_length, "Source {unit}"),
        can_lead=True,
    )
    yield loop_figure(design, scores)


def tables(results: Results) -> Iterator[Table]:
    """The advice, the results on joined sentences, the loops, and the examples."""
    design = cast(ProbeDesign, results.design)
    yield from advice_tables(design)
    if len(design.joins_tested) > 1:
        yield Table(
            "safe-length",
            "Each join's length ratio against that of single sentences, which it must stay "
            f"within {TOLERANCE:.0%} of. The change is their relative difference, over its 95% "
            f"interval. A join of fewer than {LEAST_INPUTS} inputs is not judged",
            _join_rows(results),
        )
    yield from loop_tables(results)
    for setup in design.setups:
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each decoder's first output: {design.tests[setup.corpus].title}, {setup.recipe}, "
            f"seed {setup.seed}",
            _example_rows(results, setup),
        )


def _by_join(design: ProbeDesign, test: TestSet, scores: pd.DataFrame) -> pd.DataFrame:
    scores = where(scores, slice="all")
    # The samples of a join are not those of the same sentences singly.
    on_joins = set(scores[scores["join"] > 1]["decoder"]) - {"sample"}
    scores = where(scores, decoder=list(on_joins))
    ticks = {join: f"{mean_source_words(test, join):.0f}\n({join})" for join in design.joins_tested}
    return scores.assign(x=scores["join"], tick=scores["join"].map(ticks))


def _by_beam_size(design: ProbeDesign, test: TestSet, scores: pd.DataFrame) -> pd.DataFrame:
    scores = where(scores, slice="all", join=1)
    beams = where(scores, decoder=list(design.study.beam_decoders()))
    sizes = beams["decoder"].str.removeprefix("beam-")
    beams = beams.assign(x=sizes.astype(int), tick=sizes, decoder=_ALL_BEAMS)
    places = beams[["x", "tick"]].drop_duplicates()
    return pd.concat([beams, where(scores, decoder="reference").merge(places, how="cross")])


def _by_source_length(design: ProbeDesign, test: TestSet, scores: pd.DataFrame) -> pd.DataFrame:
    # A decoder with a limit has other sentences in each bucket, and so is left out.
    counts = where(scores, slice="all", join=1, metric="length")
    complete = list(counts[counts["n"] == counts["n"].max()]["decoder"])
    scores = where(scores[scores["slice"] != "all"], decoder=complete)
    lengths, slices = source_lengths(test), design.slices(test)
    means = {name: lengths[members].mean() for name, members in slices.items() if members.any()}
    ticks = scores["slice"].str.removeprefix(SLICE_PREFIX)
    return scores.assign(x=scores["slice"].map(means), tick=ticks)


def _panel_rows(
    design: ProbeDesign, scores: pd.DataFrame, points_of: _Points, x_title: str
) -> list[list[Lines]]:
    """A row of panels for each model that has more than one x. A corpus's rows share y axes."""
    models = scores.groupby(["corpus", "recipe", "view", "label_smoothing"], sort=False)
    points = {model: points_of(design, design.tests[model[0]], rows) for model, rows in models}
    # A decoder keeps its colour in every figure.
    decoders = [name for name in scores["decoder"].unique() if name != "reference"]
    colours = distinct_colours(decoders) | {_ALL_BEAMS: "0.15"}
    panel_rows = []
    for (corpus, recipe, view, smoothing), of_model in points.items():
        if of_model["x"].nunique() < 2:
            continue
        test, settings = design.tests[corpus], design.tests[corpus].corpus.settings
        title = f"{recipe}, {test.title}" if view == "full" else f"{recipe} ({view}), {test.title}"
        if len(design.study.label_smoothing) > 1:
            title += f", smoothing {smoothing:g}"
        panels = [
            Lines(
                of_model[of_model["decoder"] != "reference"],
                metric,
                x="x",
                x_title=x_title.format(unit=settings.unit(settings.source)),
                title=title,
                line="decoder",
                label=decoder_title,
                colours=colours,
                reference=_reference_curve(of_model, metric),
                rivals=where(pd.concat(points.values()), corpus=corpus),
                finish=partial(_finish_axes, test, of_model, metric),
            )
            for metric in _METRICS
            if of_model["metric"].eq(metric).any()
        ]
        panel_rows.append(panels)
    return panel_rows


def _reference_curve(points: pd.DataFrame, metric: str) -> pd.Series | None:
    references = where(points, decoder="reference", metric=metric)
    return mean_and_band(references, "x")["value"] if len(references) else None


def _finish_axes(test: TestSet, points: pd.DataFrame, metric: str, ax: Axes) -> None:
    ticks = where(points, metric=metric).groupby("x")["tick"].first()
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.set_xticks(ticks.index, ticks)
    if metric == "length_ratio" and not test.has_references:
        ax.set_ylabel("Length ratio to the source")


def _join_rows(results: Results) -> list[Row]:
    is_off_task = cache(partial(off_task, results))  # A model's decoders share the answer.
    rows = []
    for key in probed_systems(results):
        main = results.design.main_decoder(results.design.systems[key].decode.model)
        if is_off_task(key._replace(decoder=main)):
            continue
        system = {name: value for name, value in key._asdict().items() if name != "seed"}
        for join in judged_joins(results, key):
            low, high = join.change.interval
            rows.append(
                {
                    **system,
                    "join": join.size,
                    "inputs": join.inputs,
                    "source words": join.source_words,
                    "length_ratio": join.ratio,
                    "change": join.change.estimate,
                    "low": low,
                    "high": high,
                    "status": join.status,
                }
            )
    return rows


def _example_rows(results: Results, setup: Key) -> list[Row]:
    """The example sentences, as each view's model and each decoder write them."""
    design = results.design
    test = design.tests[setup.corpus]
    examples = Examples(test, design.study.examples)
    rows = []
    for number, (source, reference) in examples.pairs.items():
        texts = [("", "source", source)]
        if test.has_references:
            texts.append(("", "reference", reference))
        for key, score in design.systems.items():
            is_of_setup = key._replace(view=setup.view, decoder=setup.decoder) == setup
            if is_of_setup and key not in results.gaps:
                for output in examples.outputs(score, number):
                    texts.append((key.view, key.decoder, output.text))
        rows += [
            {"sentence": number, "view": view, "decoder": decoder, "text": text}
            for view, decoder, text in texts
        ]
    return rows
