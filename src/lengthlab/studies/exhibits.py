"""All that a study shows: its kind's own tables and figures, and those that any study may have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.comparison import comparison_figure, comparison_table
from lengthlab.report.figures import Figure
from lengthlab.report.tables import Table
from lengthlab.results.scores import Key, where
from lengthlab.studies.design import Design
from lengthlab.studies.findings import Finding
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import INTERVALS, Results, estimate_columns, with_intervals

_DRAWN = ["bleu", "length_ratio", "unique_1"]
_TABULATED = ["bleu", "bleu_raw", "chrf", "accuracy", "length_ratio", "unique_1", "empty"]
_TABULATED += ["capped", "entropy", "proven", "search_errors"]
_DECODERS, _MEASURES = "Quality, length and repetition", "The plug-ins' metrics"


def study_tables(results: Results) -> list[Table]:
    """The tables of a study on one test set. If its kind has no main one, the first is."""
    design, scores = results.design, where(results.scores, join=1)
    found = []
    if design.compares_decoders and len(scores):
        found.append(_compared(results, "decoders", _DECODERS, _TABULATED))
    if own := _own_metrics(scores):
        found.append(_compared(results, "measures", _MEASURES, own))
    if tables := part_of(design, "exhibits", "tables"):
        found += tables(results)
    found = [table for table in found if len(table.frame)]
    if found and not any(table.is_main for table in found):
        found[0] = replace(found[0], is_main=True)
    return found


def _compared(results: Results, name: str, what: str, metrics: list[str]) -> Table:
    frame = comparison_table(where(results.scores, join=1), metrics)
    first_seed = min(results.design.study.seeds)

    def estimates(row: dict[str, Any]) -> dict[str, float]:
        key = Key(seed=first_seed, **{field: row[field] for field in Key._fields if field in row})
        columns = (estimate_columns(results, each, key, each) for each in metrics if each in row)
        return {name: value for each in columns for name, value in each.items()}

    caption = f"{what}, on at most n test sentences; mean over the seeds that ran it. {INTERVALS}"
    if "entropy" in frame and results.design.hint_note:
        caption += f" {results.design.hint_note}"
    return Table(name, caption, with_intervals(frame, map(estimates, frame.to_dict("records"))))


def study_figures(design: Design[Any], scores: pd.DataFrame) -> Iterator[Figure]:
    """The figures of a study on one test set, those numbered as in a paper first."""
    if figures := part_of(design, "exhibits", "figures"):
        yield from sorted(figures(design, scores), key=_numbered_first)
    scores, seeds = where(scores, join=1), len(design.study.seeds)
    titles = {name: test.title for name, test in design.tests.items()}
    if design.compares_decoders and len(scores):
        yield comparison_figure("decoders", _DECODERS, scores, _DRAWN, titles, seeds)
    if own := _own_metrics(scores):
        yield comparison_figure("measures", _MEASURES, scores, own, titles, seeds)


def _numbered_first(figure: Figure) -> tuple[bool, str]:
    return (False, figure.name) if figure.name.startswith("figure") else (True, "")


def _own_metrics(scores: pd.DataFrame) -> list[str]:
    return [metric for metric in scores["metric"].unique() if metric not in METRICS]


def study_description(design: Design[Any]) -> str:
    """What was done, in a sentence, if its kind can say."""
    description = part_of(design, "findings", "description")
    return str(description(design)) if description else ""


def study_findings(results: Results) -> list[tuple[str, Finding]]:
    """What the scores show, if its kind can say: each finding, after its model's name."""
    findings = part_of(results.design, "findings", "findings")
    return list(findings(results)) if findings else []
