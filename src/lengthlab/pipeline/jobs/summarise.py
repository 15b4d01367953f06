"""The three jobs that summarise a run: its tables, its figures and its report."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.artifacts.summaries import FINDINGS_FILE, Summary
from lengthlab.pipeline.manifest import manifest_of, stored_tests
from lengthlab.pipeline.provenance import provenance, signatures
from lengthlab.pipeline.reuse import lost_weights_caveats
from lengthlab.pipeline.runner import Job
from lengthlab.report import overview
from lengthlab.report.findings import OVERVIEW, findings_text
from lengthlab.report.latex import latex_table
from lengthlab.report.page import Section, report_page
from lengthlab.report.tables import Table, for_readers
from lengthlab.results.manifest import StoredTest
from lengthlab.results.scores import read_csv, where, write_csv
from lengthlab.storage import write_json, write_text
from lengthlab.studies.caveats import caveats
from lengthlab.studies.ceilings import ceiling_caveats, ceiling_table, ceilings
from lengthlab.studies.claims import claims_of, cures_of, judge_study
from lengthlab.studies.exhibits import (
    study_description,
    study_figures,
    study_findings,
    study_tables,
)
from lengthlab.studies.results import Results
from lengthlab.studies.stories import sentence_stories

logger = logging.getLogger(__name__)


def make_tables(summary: Summary, job: Job) -> None:
    """Write scores.csv, claims.csv, tables/ and manifest.json."""
    plan, folder = job.run.plan, job.output / "tables"
    ceilings_of = {design.section: ceilings(design) for design in plan.designs}
    shared_tables = [
        ceiling_table(chain.from_iterable(ceilings_of.values())),
        *overview.tables(list(plan.corpora.values()), plan.models, plan.fetched, signatures(plan)),
    ]
    index = {OVERVIEW: _save_tables(shared_tables, folder / OVERVIEW)}

    scores, verdicts, parts = [], [], []
    notes: list[tuple[str, str]] = []
    findings: list[tuple[str, ...]] = []
    tests: list[StoredTest] = []
    for design in plan.designs:
        results = Results(design)
        scores.append(results.scores)
        low_ceilings = ceiling_caveats(ceilings_of[design.section])
        for note in (*low_ceilings, *caveats(results), *lost_weights_caveats(design)):
            if (design.name, note) not in notes:  # Test sets share their models' caveats.
                notes.append((design.name, note))
                logger.warning("warning: %s: %s", design.name, note)
        for model, (headline, evidence) in study_findings(results):
            findings.append((design.name, design.test_set, model, evidence, headline))
        study_verdicts, study_parts = judge_study(results)
        verdicts.append(study_verdicts)
        parts.append(study_parts)
        index[design.section] = _save_tables(study_tables(results), folder / design.section)
        tests += stored_tests(results)

    write_csv(_stacked(scores), job.output / "scores.csv")
    write_csv(_stacked(verdicts), job.output / "claims.csv")
    columns = ["study", "test_set", "model", "finding", "headline"]
    for table in (
        Table("claim-parts", "Each part of each claim, over its 95% interval", _stacked(parts)),
        Table("caveats", "Each study's caveats", pd.DataFrame(notes, columns=["study", "caveat"])),
        Table("findings", "Each study's findings", pd.DataFrame(findings, columns=columns)),
    ):
        # The report reads these back, so they are written as they are, and even if empty.
        write_csv(table.frame, folder / OVERVIEW / f"{table.name}.csv")
        if len(table.frame):
            write_text(folder / OVERVIEW / f"{table.name}.tex", latex_table(for_readers(table)))
    write_json(folder / "index.json", {"studies": index}, indent=None)
    manifest_of(plan, tests).save(job.output / "manifest.json")


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    # An empty frame turns the others' numbers into objects, which would be written unrounded.
    return pd.concat(frames).infer_objects()


def _save_tables(tables: Iterable[Table], folder: Path) -> list[dict[str, Any]]:
    """Write each table that has rows as CSV and LaTeX, and return their entries for index.json."""
    entries = []
    for table in tables:
        if len(table.frame):
            shown = for_readers(table)
            write_csv(table.frame, folder / f"{table.name}.csv", from_corpus=True)
            write_text(folder / f"{table.name}.tex", latex_table(shown))
            entries.append(asdict(shown))
    return entries


def draw_figures(summary: Summary, job: Job) -> None:
    """Write figures/, from scores.csv and the stories."""
    from lengthlab.report.sheets import save_figure  # The other two jobs need no Matplotlib.

    plan, folder = job.run.plan, job.output / "figures"
    scores = read_csv(plan.summaries["tables"].folder / "scores.csv")
    index: dict[str, list[dict[str, Any]]] = {}
    with_curves: set[tuple[str, str]] = set()
    for design in plan.designs:
        # A model's learning curve is shown once, with the first of its test sets.
        models = {
            key: model
            for key, model in design.trained.items()
            if (design.name, key.corpus) not in with_curves
        }
        with_curves |= {(design.name, corpus) for corpus in design.tests}
        figures = [
            *study_figures(design, where(scores, study=design.name, test_set=design.test_set)),
            overview.learning_curves(models),
            *(story.figure() for story in sentence_stories(design)),
        ]
        figures = [figure for figure in figures if figure.rows]
        main = next((figure for figure in figures if figure.can_lead), None)
        index[design.section] = []
        for figure in figures:
            width = save_figure(figure, folder / design.section / figure.name, plan.config.plots)
            entry = {"name": figure.name, "caption": figure.caption, "width": width}
            index[design.section].append({**entry, "is_main": figure is main})
    write_json(folder / "index.json", {"studies": index})


def write_report(summary: Summary, job: Job) -> None:
    """Write report.html, provenance.json, and the findings for the console."""
    plan = job.run.plan
    sections = [
        Section(
            name=design.section,
            study=design.name,
            test_set=design.test_set,
            description=study_description(design),
            tests=design.tests,
            models=list({model.name: model for model in design.trained.values()}.values()),
            seeds=len(design.study.seeds),
            paper=design.paper,
            claims=[*claims_of(design), *cures_of(design)],
            plain=design.study.plain,
            stories=list(sentence_stories(design)),
        )
        for design in plan.designs
    ]
    tables, figures = (plan.summaries[kind].folder for kind in ("tables", "figures"))
    write_text(job.output / "report.html", report_page(plan.config.name, sections, tables, figures))
    write_text(job.output / FINDINGS_FILE, findings_text(tables))
    write_json(job.output / "provenance.json", provenance(plan))
