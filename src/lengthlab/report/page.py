"""report.html, with its figures inside it."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.artifacts.corpus import TestSet
from lengthlab.artifacts.models import TrainedModel
from lengthlab.config.recipes import Recipe
from lengthlab.report.html import render
from lengthlab.results.tables import read_csv, where
from lengthlab.results.verdicts import PART_COLUMNS, Claim
from lengthlab.storage import read_json

OVERVIEW = "_run"  # No study's name can start like this.


@dataclass(frozen=True)
class Section:
    """One study on one test set."""

    name: str  # also its folder under tables/ and figures/
    study: str
    test_set: str
    tests: Mapping[str, TestSet]  # by corpus
    models: Sequence[TrainedModel]
    seeds: int
    claims: Sequence[Claim]


def report_page(name: str, sections: list[Section], with_tables: Path, with_figures: Path) -> str:
    """The page, from the folders that hold `tables/` and `figures/`."""
    tables = read_json(with_tables / "tables" / "index.json")["studies"]
    figures = read_json(with_figures / "figures" / "index.json")["studies"]
    verdicts = read_csv(with_tables / "claims.csv")
    parts = read_csv(with_tables / "tables" / OVERVIEW / "claim-parts.csv")
    caveats = read_csv(with_tables / "tables" / OVERVIEW / "caveats.csv")
    findings = read_csv(with_tables / "tables" / OVERVIEW / "findings.csv")
    studies = []
    for section in sections:
        shown, own = figures[section.name], {"study": section.study, "test_set": section.test_set}
        for figure in shown:
            image = (with_figures / "figures" / section.name / f"{figure['name']}.png").read_bytes()
            figure |= {"png": b64encode(image).decode(), "id": f"{section.name}/{figure['name']}"}
        studies.append(
            {
                "name": section.name,
                "seeds": section.seeds,
                "claims": _claims(section, where(verdicts, **own), where(parts, **own), shown),
                "findings": by_model(where(findings, **own)),
                "figures": shown,
                "tables": tables[section.name],
            }
        )
    corpora = {name: test.corpus for each in sections for name, test in each.tests.items()}
    return render(
        "report.html",
        name=name,
        scale=list(dict.fromkeys(row for section in sections for row in _scale(section))),
        generated=sorted(name for name, each in corpora.items() if each.settings.is_generated),
        caveats=caveats.to_dict("records"),
        studies=studies,
        overview=tables[OVERVIEW],
    )


def _scale(section: Section) -> list[tuple[Any, ...]]:
    rows = {}
    for model in section.models:
        if training := read_json(model.folder / "model.json").get("training"):
            rows[model.corpus.name, model.recipe_name] = (
                section.study,
                model.corpus.title,
                read_json(model.corpus.train.folder / "summary.json")["pairs"],
                f"{model.recipe_name}: {_shape(model)}",
                training["parameters"],
                section.seeds,
            )
    return list(rows.values())


def _shape(model: TrainedModel) -> str:
    if model.fetched:
        return f"{model.fetched.title()}, fine-tuned"
    recipe = model.recipe
    assert isinstance(recipe, Recipe)
    return f"{recipe.layers}+{recipe.layers} layers, width {recipe.dim}"


def by_model(findings: pd.DataFrame) -> dict[str, list[str]]:
    """Rows of findings.csv as each model's sentences."""
    groups = findings.groupby("model", sort=False)["finding"]
    return {str(model): list(sentences) for model, sentences in groups}


def _claims(
    section: Section, verdicts: pd.DataFrame, parts: pd.DataFrame, figures: list[dict[str, str]]
) -> list[dict[str, Any]]:
    claims = {claim.name: claim for claim in section.claims}
    found = []
    for row in verdicts.itertuples():
        claim = claims[row.claim]
        matching = [figure for figure in figures if claim.figure in figure["name"]]
        own = [figure for figure in matching if figure["name"].endswith(f"-{row.corpus}")]
        own_parts = where(parts, corpus=row.corpus, recipe=row.recipe, claim=row.claim)
        found.append(
            {
                "claim": claim,
                "setup": f"{section.tests[row.corpus].title}, {row.recipe}",
                "verdict": row.verdict,
                "figure": next((figure["id"] for figure in own + matching), None),
                "parts": own_parts[PART_COLUMNS].to_dict("split"),
            }
        )
    return found
