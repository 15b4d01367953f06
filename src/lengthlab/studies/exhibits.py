"""All that a study shows: what its kind defines, and the comparisons that any study may have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.figures import (
    MARKERS,
    REFERENCE_STYLE,
    Figure,
    axis_limits,
    band_note,
    distinct_colours,
    in_rows,
    mean_and_band,
)
from lengthlab.report.glossary import METRIC_TITLES, decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import Key, where
from lengthlab.studies.comparison import comparison_answers, comparison_table
from lengthlab.studies.design import Design
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.explanation import (
    FOUND,
    RATIOS_NOTE,
    explanation_findings,
    explanation_table,
    mode_ratios,
    sentence_figures,
)
from lengthlab.studies.findings import Finding, naming_the_cap, possible
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import INTERVALS, Results, estimate_columns
from lengthlab.studies.settings import BY_LENGTH

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DECODERS, _MEASURES = "Quality, length and repetition", "The plug-ins' metrics"
_DRAWN = ["bleu", "length_ratio", "unique_1"]
_TABULATED = ["bleu", "bleu_raw", "chrf", "accuracy", "length_ratio", "unique_1", "empty"]
_TABULATED += ["capped", "entropy", "proven", "search_errors"]
_TABULATED += ["looping", "reasoning_length", "reasoning_looping"]
_SUMMARISED = ["bleu", "length_ratio", "looping", "proven"]
_SYSTEM = ["corpus", "view", "recipe", "label_smoothing", "decoder"]
# A panel with more points than this grows taller.
_POINTS_IN_A_PANEL, _GREATEST_HEIGHT = 28, 4.0


def study_figures(design: Design[Any], scores: pd.DataFrame) -> Iterator[Figure]:
    """The figures of a study on one test set. Those that a paper numbers come first."""
    if of_its_kind := part_of(design, "exhibits", "figures"):
        figures = list(of_its_kind(design, scores))
        numbered = [figure for figure in figures if figure.name.startswith("figure")]
        yield from sorted(numbered, key=lambda figure: figure.name)
        yield from (figure for figure in figures if not figure.name.startswith("figure"))
    scores = where(scores, join=1)
    if design.compares_decoders and len(scores):
        yield _comparison_figure(design, scores, "decoders", _DECODERS, _DRAWN)
        if design.study.explain:
            points = _comparison_figure(design, mode_ratios(scores), "explanation", "", [FOUND])
            bars = band_note(len(design.study.seeds), "bar")
            yield replace(points, caption=f"{RATIOS_NOTE} {bars}")
    yield from sentence_figures(design)
    if metrics := _plugin_metrics(scores):
        yield _comparison_figure(design, scores, "measures", _MEASURES, metrics)


def study_tables(results: Results) -> list[Table]:
    """The tables of a study on one test set. One of them is the main one."""
    design, scores = results.design, where(results.scores, join=1)
    tables = []
    if design.compares_decoders and len(scores):
        tables.append(_comparison_table(results, "decoders", _DECODERS, _TABULATED))
    if metrics := _plugin_metrics(scores):
        tables.append(_comparison_table(results, "measures", _MEASURES, metrics))
    if of_its_kind := part_of(design, "exhibits", "tables"):
        tables += of_its_kind(results)
    if design.study.explain:
        tables.append(explanation_table(results))
    tables.append(comparison_table(results))
    if len(scores) and not any(table.is_main for table in tables):
        tables.append(_summary_table(results))
    return [table for table in tables if len(table.rows)]


def study_description(design: Design[Any]) -> str:
    """What was done, in a sentence, if its kind can say."""
    description = part_of(design, "findings", "description")
    return str(description(design)) if description else ""


def study_answers(results: Results) -> list[str]:
    """What opens the study: its kind's answer for each recipe and corpus, and their comparison."""
    design = results.design
    answer = part_of(design, "findings", "answer")
    evidence_class = part_of(design, "findings", "EVIDENCE") or Evidence
    stated = {}
    for setup in design.setups if answer else ():
        study: Evidence[Any] = evidence_class(results, setup)
        for statement in possible(study, [answer]):
            stated[setup.recipe, study.test.title] = naming_the_cap(study, statement).headline
    if not stated:
        return [finding.headline for _, finding in study_findings(results)[:1]]

    recipes = {recipe for recipe, _ in stated}
    corpora = {corpus for _, corpus in stated}
    answers = []
    for (recipe, corpus), text in stated.items():
        # An answer is named by just what sets it apart from the others.
        names = [recipe] if len(recipes) > 1 else []
        if len(corpora) > 1:
            names.append(corpus)
        answers.append(f"{' on '.join(names)}: {text}" if names else text)
    return [*answers, *comparison_answers(results)]


def study_findings(results: Results) -> list[tuple[str, Finding]]:
    """What the scores show, if its kind can say: each finding, after its model's name."""
    findings = part_of(results.design, "findings", "findings")
    return [*(findings(results) if findings else ()), *explanation_findings(results)]


def _plugin_metrics(scores: pd.DataFrame) -> list[str]:
    return [metric for metric in scores["metric"].unique() if metric not in METRICS]


def _comparison_table(results: Results, name: str, what: str, metrics: list[str]) -> Table:
    """A row for each model and decoder, with its scores on the whole test set."""
    scores = where(results.scores, join=1, slice="all", metric=metrics)
    metrics = [metric for metric in metrics if metric in set(scores["metric"])]
    rows = []
    for values, of_system in scores.groupby(_SYSTEM, sort=False):
        system = dict(zip(_SYSTEM, values, strict=True))
        row = {**system, "n": of_system["n"].max(), "seeds": of_system["seed"].nunique()}
        # These means pass over a seed whose score is undefined, so only the intervals are added.
        row |= of_system.groupby("metric")["value"].mean().reindex(metrics).to_dict()
        key = Key(seed=min(results.design.study.seeds), **system)
        for metric in metrics:
            for column, value in estimate_columns(results, metric, key, metric).items():
                row.setdefault(column, value)
        rows.append(row)
    caption = f"{what}, on at most n test sentences; mean over the seeds that ran it. {INTERVALS}"
    if "entropy" in metrics and results.design.hint_note:
        caption += f" {results.design.hint_note}"
    return Table(name, caption, rows)


def _summary_table(results: Results) -> Table:
    """The small table that opens a study. The table `decoders` has the rows that it leaves out."""
    table = _comparison_table(results, "summary", "Quality, length and loops", _SUMMARISED)
    design = results.design
    # A probe may list `shipped` among its remedies, though its findings are about that.
    leads = {design.main_decoder(system.decode.model) for system in design.systems.values()}
    left_out = {"reference", BY_LENGTH, *design.study.remedies} - leads
    rows = [
        row | _at_longest_join(results, row)
        for row in table.frame.to_dict("records")
        if row["decoder"] not in left_out
    ]
    titles = {"longest_join": "longest join", "length_ratio_joined": "its length ratio"}
    return replace(table, rows=rows, is_main=True, titles=titles)


def _at_longest_join(results: Results, row: Row) -> Row:
    """The length ratio of a row's system at the longest join that can be judged, if it has one."""
    key = Key(seed=min(results.design.study.seeds), **{name: row[name] for name in _SYSTEM})
    joins = [other.join for other in results.statistics if other._replace(join=1) == key]
    judged = [join for join in joins if join > 1 and row["n"] // join >= LEAST_INPUTS]
    # The samples of a join are not those of the same sentences singly.
    if not judged or key.decoder == "sample":
        return {}
    longest = key._replace(join=max(judged))
    ratio = estimate_columns(results, "length_ratio_joined", longest, "length_ratio")
    return {"longest_join": f"{longest.join} sentences", **ratio}


def _comparison_figure(
    design: Design[Any], scores: pd.DataFrame, name: str, what: str, metrics: list[str]
) -> Figure:
    """A panel for each corpus and metric, with a point for each model and decoder."""
    rows, height = [], 1.0
    for corpus, test in design.tests.items():
        shown = where(scores, corpus=corpus, slice="all", metric=metrics)
        shown = shown.assign(model=_model_names(shown))
        points = len(shown[shown["decoder"] != "reference"].groupby(["model", "decoder"]))
        height = max(height, points / _POINTS_IN_A_PANEL)
        scored = [metric for metric in metrics if metric in set(shown["metric"])]
        rows += in_rows([partial(_draw_points, shown, metric, test.title) for metric in scored])
    caption = (
        f"{what}. Each row is a model, with a point for each decoder; the nearer to the dotted "
        "line, the more its output is like the references. A decoder with a limit covers fewer "
        f"sentences, and the table has each count. {band_note(len(design.study.seeds), 'bar')}"
    )
    return Figure(name, caption, rows, min(height, _GREATEST_HEIGHT), can_lead=True)


def _model_names(scores: pd.DataFrame) -> pd.Series:
    """Each row's model, named by just what differs among the models."""
    smoothing = scores["label_smoothing"].map("smoothing {:g}".format)
    parts = [part for part in (scores["view"], scores["recipe"], smoothing) if part.nunique() > 1]
    if not parts:
        return scores["recipe"]
    return pd.concat(parts, axis=1).agg(",\n".join, axis=1)


def _draw_points(scores: pd.DataFrame, metric: str, title: str, ax: Axes) -> None:
    systems = scores[scores["decoder"] != "reference"]
    models, decoders = list(systems["model"].unique()), list(systems["decoder"].unique())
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
    reference = where(scores, decoder="reference", metric=metric)["value"]
    if len(reference):
        ax.axvline(reference.iloc[0], **REFERENCE_STYLE)
    ax.set_yticks(range(len(models)), models)
    ax.grid(False, axis="y")
    ax.set(xlim=axis_limits(metric, *ax.get_xlim()), ylim=(len(models) - 0.5, -0.5))
    ax.set(title=title, xlabel=METRIC_TITLES.get(metric, metric))
