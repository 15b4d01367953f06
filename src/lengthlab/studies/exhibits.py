"""All that a study shows: its kind's own tables and figures, and those that any study may have."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.comparison import comparison_figure, comparison_table
from lengthlab.report.exhibits import Figure, Table
from lengthlab.results.tables import where
from lengthlab.studies.design import Design
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import Results

_DRAWN = ["bleu", "length_ratio", "unique_1"]
_TABULATED = ["bleu", "chrf", "accuracy", "length_ratio", "unique_1", "empty", "capped"]
_TABULATED += ["entropy", "proven", "search_errors"]
_DECODERS, _MEASURES = "Quality, length and repetition", "The plug-ins' metrics"


def study_tables(results: Results) -> Iterator[Table]:
    """The tables of a study on one test set."""
    design, scores = results.design, where(results.scores, join=1)
    if design.compares_decoders and len(scores):
        yield comparison_table("decoders", _DECODERS, scores, _TABULATED)
    if own := _own_metrics(scores):
        yield comparison_table("measures", _MEASURES, scores, own)
    if tables := part_of(design, "tables", "tables"):
        yield from tables(results)


def study_figures(design: Design[Any], scores: pd.DataFrame) -> Iterator[Figure]:
    """The figures of a study on one test set, those numbered as in a paper first."""
    if figures := part_of(design, "figures", "figures"):
        yield from sorted(figures(design, scores), key=_numbered_first)
    scores = where(scores, join=1)
    titles = {name: test.title for name, test in design.tests.items()}
    if design.compares_decoders and len(scores):
        yield comparison_figure("decoders", _DECODERS, scores, _DRAWN, titles)
    if own := _own_metrics(scores):
        yield comparison_figure("measures", _MEASURES, scores, own, titles)


def _numbered_first(figure: Figure) -> tuple[bool, str]:
    return not figure.name.startswith("figure"), figure.name


def _own_metrics(scores: pd.DataFrame) -> list[str]:
    return [metric for metric in scores["metric"].unique() if metric not in METRICS]


def study_findings(results: Results) -> list[tuple[str, str]]:
    """What the scores show, if its kind can say: each sentence, after its model's name."""
    findings = part_of(results.design, "findings", "findings")
    return list(findings(results)) if findings else []
