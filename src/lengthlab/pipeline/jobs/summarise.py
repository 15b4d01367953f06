"""The last three jobs that compute anything: tables, figures and the report."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.artifacts.summaries import FINDINGS_FILE, Summary
from lengthlab.pipeline.manifest import manifest_of, stored_tests
from lengthlab.pipeline.provenance import provenance, signatures
from lengthlab.pipeline.reuse import lost_weights_caveats
from lengthlab.pipeline.runner import Job
from lengthlab.report import overview
from lengthlab.report.exhibits import Figure, Table
from lengthlab.report.figures import save_figure, save_for_a_phone
from lengthlab.report.findings import OVERVIEW, findings_text
from lengthlab.report.page import FOR_PHONES, Section, report_page
from lengthlab.report.tables import for_readers, latex_table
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
        for model, (headline, evidence) in study_findings(results):
            findings.append((design.name, design.test_set, model, evidence, headline))
        judged.append(judge_study(results))
        index[design.section] = _save_tables(study_tables(results), folder / design.section)
        tests += stored_tests(results)
    verdicts, parts = (_stacked(frames) for frames in zip(*judged, strict=True))
    write_csv(_stacked(scores), job.output / "scores.csv")
    write_csv(verdicts, job.output / "claims.csv")
    columns = ["study", "test_set", "model", "finding", "headline"]
    for table in (
        Table("claim-parts", "Each part of each claim, over its 95% interval", parts),
        Table("caveats", "Each study's caveats", pd.DataFrame(notes, columns=["study", "caveat"])),
        Table("findings", "Each study's findings", pd.DataFrame(findings, columns=columns)),
    ):
        # The report reads these back, so they are written as they are, and even if empty.
        write_csv(table.frame, folder / OVERVIEW / f"{table.name}.csv")
        if len(table.frame):
            write_text(folder / OVERVIEW / f"{table.name}.tex", latex_table(for_readers(table)))
    write_json(folder / "index.json", {"studies": index}, indent=None)
    manifest_of(plan, tests).save(job.output / "manifest.json")


def _stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """An empty table would turn the others' numbers into objects, which are written unrounded."""
    return pd.concat(frames).infer_objects()


def _save_tables(tables: Iterable[Table], folder: Path) -> list[dict[str, Any]]:
    entries = []
    for table in tables:
        if len(table.frame):
            write_csv(table.frame, folder / f"{table.name}.csv", from_corpus=True)
            entry = for_readers(table)
            write_text(folder / f"{table.name}.tex", latex_table(entry))
            entries.append(asdict(entry))
    return entries


def draw_figures(summary: Summary, job: Job) -> None:
    """Write figures/, from scores.csv and the stories."""
    plan = job.run.plan
    scores = read_csv(plan.summaries["tables"].folder / "scores.csv")
    index: dict[str, list[dict[str, Any]]] = {}
    with_curves: set[tuple[str, str]] = set()
    for design in plan.designs:
        own = where(scores, study=design.name, test_set=design.test_set)
        # A model's learning curve is shown once, with the first of its test sets.
        models = {
            k: m for k, m in design.trained.items() if (design.name, k.corpus) not in with_curves
        }
        with_curves |= {(design.name, corpus) for corpus in design.tests}
        figures = list(
            _with_panels([*study_figures(design, own), overview.learning_curves(models)])
        )
        stories = list(_with_panels(story.figure() for story in sentence_stories(design)))
        main = next((figure for figure in figures if figure.can_lead), None)
        index[design.section] = []
        for figure in (*figures, *stories):
            name = f"{design.section}/{figure.name}"
            width = save_figure(figure, job.output / "figures" / name, plan.config.plots)
            if figure in (main, *stories) and max(map(len, figure.rows)) > 1:
                save_for_a_phone(figure, job.output / FOR_PHONES / f"{name}.png", plan.config.plots)
            entry = {"name": figure.name, "caption": figure.caption, "width": width}
            index[design.section].append({**entry, "is_main": figure is main})
    write_json(job.output / "figures" / "index.json", {"studies": index})


def _with_panels(figures: Iterable[Figure]) -> Iterator[Figure]:
    for figure in figures:
        if rows := [row for row in figure.rows if row]:
            yield replace(figure, rows=rows)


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
