"""The page of a run, report.html, with its figures inside it."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.config.parts import EditingPart
from lengthlab.report.findings import OVERVIEW, by_model
from lengthlab.report.glossary import Glossary, corpus_title, listed
from lengthlab.report.html import render
from lengthlab.report.tables import ShownTable, Table, for_readers
from lengthlab.results.scores import read_csv, where
from lengthlab.results.verdicts import Claim, unmet_conditions
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json


@dataclass(frozen=True)
class Section:
    """One study on one test set."""

    name: str  # also its folder under tables/ and figures/
    study: str
    test_set: str
    description: str
    tests: Mapping[str, TestSet]  # by corpus
    models: Sequence[TrainedModel]
    seeds: int
    paper: str  # whose claims it tests
    claims: Sequence[Claim]
    plain: str | None  # the recipe that the others are compared with
    stories: Sequence[Any]  # those of studies/stories.py


def report_page(name: str, sections: list[Section], with_tables: Path, with_figures: Path) -> str:
    """The page, from the folders that hold `tables/` and `figures/`."""
    tables = read_json(with_tables / "tables" / "index.json")["studies"]
    figures = read_json(with_figures / "figures" / "index.json")["studies"]
    verdicts = read_csv(with_tables / "claims.csv")
    parts = read_csv(with_tables / "tables" / OVERVIEW / "claim-parts.csv")
    caveats = read_csv(with_tables / "tables" / OVERVIEW / "caveats.csv")
    findings = read_csv(with_tables / "tables" / OVERVIEW / "findings.csv")
    answers = read_csv(with_tables / "tables" / OVERVIEW / "answers.csv")
    studies = []
    for section in sections:
        key = {"study": section.study, "test_set": section.test_set}
        drawn = {}
        for figure in figures[section.name]:
            path = f"{section.name}/{figure['name']}"
            png = (with_figures / "figures" / f"{path}.png").read_bytes()
            drawn[figure["name"]] = {**figure, "id": path, "png": b64encode(png).decode()}
        stories = [(story, drawn.pop(story.name, None)) for story in section.stories]
        corpora = [test.corpus for test in section.tests.values()]
        studies.append(
            {
                "section": section,
                "answers": list(where(answers, **key)["answer"]),
                "unit": listed(map(_unit, section.tests.values())),
                "findings": by_model(where(findings, **key)),
                "scale": _scale(section),
                "generated": any(corpus.settings.is_generated for corpus in corpora),
                "caveats": list(where(caveats, study=section.study)["caveat"]),
                "claims": list(
                    _claims(section, where(verdicts, **key), where(parts, **key), drawn)
                ),
                "stories": stories,
                "figures": list(drawn.values()),
                "tables": tables[section.name],
                "glossary": Glossary(),  # A reader may unfold one study alone.
            }
        )
    overview = tables[OVERVIEW]
    return render("report.html", name=name, studies=studies, overview=overview, glossary=Glossary())


def _unit(test: TestSet) -> str:
    settings = test.corpus.settings
    return "digits" if settings.test_formats == {EditingPart} else settings.unit(settings.target)


def _scale(section: Section) -> list[str]:
    """For each corpus and recipe, the size of its first model and of the training set."""
    first: dict[tuple[str, str], TrainedModel] = {}
    for model in section.models:
        if not model.gap():
            first.setdefault((model.corpus.title, model.recipe_name), model)
    corpora: dict[str, list[str]] = {}
    for (corpus, recipe), model in first.items():
        parameters = read_json(model.folder / "model.json")["training"]["parameters"]
        pairs = read_json(model.corpus.train.folder / "summary.json")["pairs"]
        size = (
            f"{recipe} has {parameters:,} parameters ({_shape(model)}) and {pairs:,} training pairs"
        )
        corpora.setdefault(size, []).append(corpus)
    return [f"{size}, on {', '.join(names)}" for size, names in corpora.items()]


def _shape(model: TrainedModel) -> str:
    if model.fetched:
        return f"{model.fetched.title()}, fine-tuned"
    return model.kind.shape(model.recipe)


def _claims(
    section: Section, verdicts: pd.DataFrame, parts: pd.DataFrame, figures: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    claims = {claim.name: claim for claim in section.claims}
    for row in verdicts.itertuples():
        claim = claims[row.claim]
        # A claim links to its figure; to this corpus's, if each corpus has one.
        matching = [name for name in figures if claim.figure and claim.figure in name]
        matching = [name for name in matching if name.endswith(f"-{row.corpus}")] or matching
        its_parts = where(parts, corpus=row.corpus, recipe=row.recipe, claim=row.claim)
        setup = f"recipe {row.recipe} on {corpus_title(section.tests[row.corpus])}"
        kind = "The paper's claims" if claim.paper else "Cures"
        yield {
            "claim": claim,
            "kind": kind,
            "heading": f"{kind}, tested with {setup}",
            "verdict": row.verdict,
            "is_tentative": row.tentative,
            "note": row.note,
            "figure": figures[matching[0]]["id"] if matching else None,
            "tally": _tally(its_parts),
            "parts": _parts_table(its_parts) if len(its_parts) else None,
        }


def _tally(parts: pd.DataFrame) -> str:
    """A note on a claim whose parts differ, such as `parts: 6 holding and 1 failing`."""
    if (unmet := unmet_conditions(parts)).any():
        needs = (f"{row.part} must be {row.required}" for row in parts[unmet].itertuples())
        return f"whatever its parts say, as {listed(needs)}"
    statuses = parts["status"].value_counts()
    words = {"holds": "holding", "fails": "failing", "unclear": "unclear"}
    counts = [f"{count} {words[status]}" for status, count in statuses.items()]
    return f"parts: {listed(counts)}" if len(counts) > 1 else ""


def _parts_table(parts: pd.DataFrame) -> ShownTable:
    status = parts["status"].where(parts["low"].notna(), "too few sentences to judge")
    status = status.mask(unmet_conditions(parts), "not met")
    columns = ["part", "effect", "low", "high", "unit", "required", "status"]
    return for_readers(Table("parts", "", parts.assign(status=status)[columns]))
