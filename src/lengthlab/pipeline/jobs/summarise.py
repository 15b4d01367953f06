"""The last three jobs that compute anything: tables, figures and the report."""

import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.artifacts.summaries import Summary
from lengthlab.pipeline.manifest import manifest_of, stored_tests
from lengthlab.pipeline.provenance import provenance, signatures
from lengthlab.pipeline.reuse import lost_weights_caveats
from lengthlab.pipeline.runner import Job
from lengthlab.report import overview
from lengthlab.report.drawing import save_figure
from lengthlab.report.exhibits import Table
from lengthlab.report.page import OVERVIEW, Section, report_page
from lengthlab.results.manifest import StoredTest
from lengthlab.results.tables import read_csv, where, write_csv
from lengthlab.storage import write_json, write_text
from lengthlab.studies.caveats import caveats
from lengthlab.studies.ceilings import ceiling_caveats, ceiling_table, ceilings
from lengthlab.studies.exhibits import study_figures, study_findings, study_tables
from lengthlab.studies.judging import claims_of, judge_study
from lengthlab.studies.results import Results

logger = logging.getLogger(__name__)


def make_tables(summary: Summary, job: Job) -> None:
    """Write scores.csv, claims.csv, tables/ and manifest.json."""
    plan, folder = job.run.plan, job.output / "tables"
    corpora = list(plan.corpora.values())
    shared = overview.tables(corpora, plan.models, plan.fetched, signatures(plan))
    tops = {design.section: ceilings(design) for design in plan.designs}
    table = ceiling_table(each for found in tops.values() for each in found)
    index = {OVERVIEW: _save_tables([table, *shared], folder / OVERVIEW)}
    scores, judged = [], []
    notes: list[tuple[str, str]] = []
    findings: list[tuple[str, ...]] = []
    tests: list[StoredTest] = []
    for design in plan.designs:
        results = Results(design)
        scores.append(results.scores)
        of_ceilings = ceiling_caveats(tops[design.section])
        for note in (*of_ceilings, *caveats(results), *lost_weights_caveats(design)):
            if (design.name, note) not in notes:  # Test sets share their models' caveats.
                notes.append((design.name, note))
                logger.warning("warning: %s: %s", design.name, note)
        findings += [(design.name, design.test_set, *each) for each in study_findings(results)]
        judged.append(judge_study(results))
        index[design.section] = _save_tables(study_tables(results), folder / design.section)
        tests += stored_tests(results)
    verdicts, parts = (_stacked(frames) for frames in zip(*judged, strict=True))
    write_csv(_stacked(scores), job.output / "scores.csv")
    write_csv(verdicts, job.output / "claims.csv")
    write_csv(parts, folder / OVERVIEW / "claim-parts.csv")
    write_csv(pd.DataFrame(notes, columns=["study", "caveat"]), folder / OVERVIEW / "caveats.csv")
    columns = ["study", "test_set", "model", "finding"]
    write_csv(pd.DataFrame(findings, columns=columns), folder / OVERVIEW / "findings.csv")
    write_json(folder / "index.json", {"studies": index})
    manifest_of(plan, tests).save(job.output / "manifest.json")


def _stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """An empty table would turn the others' numbers into objects, which are written unrounded."""
    return pd.concat(frames).infer_objects()


def _save_tables(tables: Iterable[Table], folder: Path) -> list[dict[str, Any]]:
    entries = []
    for table in tables:
        if len(table.frame):
            write_csv(table.frame, folder / f"{table.name}.csv", from_corpus=True)
            content = json.loads(table.frame.to_json(orient="split", index=False))
            entries.append({"name": table.name, "caption": table.caption, **content})
    return entries


def draw_figures(summary: Summary, job: Job) -> None:
    """Write figures/, from scores.csv."""
    plan, folder = job.run.plan, job.output / "figures"
    scores = read_csv(plan.summaries["tables"].folder / "scores.csv")
    index: dict[str, list[dict[str, str]]] = {}
    with_curves: set[tuple[str, str]] = set()
    for design in plan.designs:
        own = where(scores, study=design.name, test_set=design.test_set)
        # A model's learning curve is shown once, with the first of its test sets.
        models = {
            k: m for k, m in design.trained.items() if (design.name, k.corpus) not in with_curves
        }
        with_curves |= {(design.name, corpus) for corpus in design.tests}
        index[design.section] = []
        for figure in (*study_figures(design, own), overview.learning_curves(models)):
            if rows := [row for row in figure.rows if row]:
                stem = folder / design.section / figure.name
                save_figure(replace(figure, rows=rows), stem, plan.config.plots)
                index[design.section].append({"name": figure.name, "caption": figure.caption})
    write_json(folder / "index.json", {"studies": index})


def write_report(summary: Summary, job: Job) -> None:
    """Write report.html and provenance.json."""
    plan = job.run.plan
    sections = [
        Section(
            name=design.section,
            study=design.name,
            test_set=design.test_set,
            tests=design.tests,
            models=list({model.name: model for model in design.trained.values()}.values()),
            seeds=len(design.study.seeds),
            claims=claims_of(design),
        )
        for design in plan.designs
    ]
    tables, figures = (each.folder for each in summary.needs())
    write_text(job.output / "report.html", report_page(plan.config.name, sections, tables, figures))
    write_json(job.output / "provenance.json", provenance(plan))
