"""report.html, with its figures inside it."""

from base64 import b64encode
from typing import Any

import pandas as pd

from lengthlab.artifacts.experiments import Model
from lengthlab.pipeline.plan import Plan
from lengthlab.report.exhibits import corpus_title, read_csv, where
from lengthlab.report.html import render
from lengthlab.storage import read_json
from lengthlab.studies.design import Design
from lengthlab.studies.judging import CLAIMS_BY_KIND

OVERVIEW = "_run"  # No study's name can start like this.


def report_page(plan: Plan) -> str:
    tables = read_json(plan.root / "tables" / "index.json")["studies"]
    figures = read_json(plan.root / "figures" / "index.json")["studies"]
    verdicts = read_csv(plan.root / "claims.csv")
    parts = read_csv(plan.root / "tables" / OVERVIEW / "claim-parts.csv")
    caveats = read_csv(plan.root / "tables" / OVERVIEW / "caveats.csv")
    studies = []
    for design in plan.designs:
        shown = figures[design.name]
        for figure in shown:
            image = (plan.root / "figures" / design.name / f"{figure['name']}.png").read_bytes()
            figure |= {"png": b64encode(image).decode(), "id": f"{design.name}/{figure['name']}"}
        studies.append(
            {
                "name": design.name,
                "seeds": len(design.study.seeds),
                "claims": _claims(design, where(verdicts, study=design.name), parts, shown),
                "caveats": where(caveats, study=design.name)["caveat"].tolist(),
                "figures": shown,
                "tables": tables[design.name],
            }
        )
    return render(
        "report.html",
        name=plan.config.name,
        scale=[row for design in plan.designs for row in _scale(design)],
        generated=[name for name, each in plan.corpora.items() if each.settings.is_generated],
        studies=studies,
        overview=tables[OVERVIEW],
    )


def _scale(design: Design[Any]) -> list[list[Any]]:
    rows = {}
    models = {score.decode.model.name: score.decode.model for score in design.systems.values()}
    for model in models.values():
        if isinstance(model, Model) and (
            training := read_json(model.folder / "model.json").get("training")
        ):
            recipe = model.recipe
            rows[model.corpus.name, model.recipe_name] = [
                design.name,
                corpus_title(model.corpus),
                read_json(model.corpus.train.folder / "summary.json")["pairs"],
                f"{model.recipe_name}: {recipe.layers}+{recipe.layers} layers, width {recipe.dim}",
                training["parameters"],
                len(design.study.seeds),
            ]
    return list(rows.values())


def _claims(
    design: Design[Any], verdicts: pd.DataFrame, parts: pd.DataFrame, figures: list[dict[str, str]]
) -> list[dict[str, Any]]:
    claims = {claim.name: claim for claim in CLAIMS_BY_KIND[design.study.kind][0]}
    found = []
    for row in verdicts.itertuples():
        claim = claims[row.claim]
        matching = [figure for figure in figures if claim.figure in figure["name"]]
        own = [figure for figure in matching if figure["name"].endswith(f"-{row.corpus}")]
        own_parts = where(
            parts, study=row.study, corpus=row.corpus, recipe=row.recipe, claim=row.claim
        )
        found.append(
            {
                "claim": claim,
                "setup": f"{corpus_title(design.corpora[row.corpus])}, {row.recipe}",
                "verdict": row.verdict,
                "figure": next((figure["id"] for figure in own + matching), None),
                "parts": own_parts.iloc[:, 4:].to_dict("split"),
            }
        )
    return found
