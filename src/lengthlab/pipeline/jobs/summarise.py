"""The last three jobs: tables, figures and the report."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.pipeline.provenance import provenance
from lengthlab.pipeline.runner import Job
from lengthlab.report import overview
from lengthlab.report.drawing import save_figure
from lengthlab.report.exhibits import Figure, Table, read_csv, where, write_csv
from lengthlab.report.page import OVERVIEW, report_page
from lengthlab.storage import write_json, write_text
from lengthlab.studies.buckets import figures as bucket_figures
from lengthlab.studies.buckets import tables as bucket_tables
from lengthlab.studies.caveats import caveats
from lengthlab.studies.editing import figures as editing
from lengthlab.studies.judging import judge_study
from lengthlab.studies.results import Results
from lengthlab.studies.truncation import figures as truncation

logger = logging.getLogger(__name__)

TABLES: dict[str, Callable[[Results], Iterator[Table]]] = {
    "truncation": truncation.tables,
    "editing": editing.tables,
    "buckets": bucket_tables.tables,
}
FIGURES: dict[str, Callable[[Any, pd.DataFrame], Iterator[Figure]]] = {
    "truncation": truncation.figures,
    "editing": editing.figures,
    "buckets": bucket_figures.figures,
}


def tabulate(job: Job) -> None:
    plan, folder = job.run.plan, job.folder / "tables"
    index = {OVERVIEW: _save_tables(overview.tables(plan), folder / OVERVIEW)}
    scores, judged, notes = [], [], []
    for design in plan.designs:
        results = Results(design)
        scores.append(results.scores)
        for note in caveats(results):
            notes.append((design.name, note))
            logger.warning("warning: %s: %s", design.name, note)
        judged.append(judge_study(results))
        index[design.name] = _save_tables(TABLES[design.study.kind](results), folder / design.name)
    verdicts, parts = (pd.concat(frames) for frames in zip(*judged, strict=True))
    write_csv(pd.concat(scores), job.folder / "scores.csv")
    write_csv(verdicts, job.folder / "claims.csv")
    write_csv(parts, folder / OVERVIEW / "claim-parts.csv")
    write_csv(pd.DataFrame(notes, columns=["study", "caveat"]), folder / OVERVIEW / "caveats.csv")
    write_json(folder / "index.json", {"studies": index})


def _save_tables(tables: Iterable[Table], folder: Path) -> list[dict[str, Any]]:
    entries = []
    for table in tables:
        if len(table.frame):
            write_csv(table.frame, folder / f"{table.name}.csv", from_corpus=True)
            content = json.loads(table.frame.to_json(orient="split", index=False))
            entries.append({"name": table.name, "caption": table.caption, **content})
    return entries


def plot(job: Job) -> None:
    plan, folder = job.run.plan, job.folder / "figures"
    scores = read_csv(plan.root / "scores.csv")
    index: dict[str, list[dict[str, str]]] = {}
    for design in plan.designs:
        figures = FIGURES[design.study.kind](design, where(scores, study=design.name))
        ordered = sorted(figures, key=lambda each: (not each.name.startswith("figure"), each.name))
        index[design.name] = []
        for figure in (*ordered, overview.learning_curves(design)):
            if rows := [row for row in figure.rows if row]:
                save_figure(
                    replace(figure, rows=rows),
                    folder / design.name / figure.name,
                    plan.config.plots,
                )
                index[design.name].append({"name": figure.name, "caption": figure.caption})
    write_json(folder / "index.json", {"studies": index})


def report(job: Job) -> None:
    write_text(job.folder / "report.html", report_page(job.run.plan))
    write_json(job.folder / "provenance.json", provenance(job.run.plan))
