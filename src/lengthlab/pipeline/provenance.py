"""What made a run's numbers."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lengthlab.artifacts.experiments import Score
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.plugin_inputs import data_files
from lengthlab.pipeline.versions import UNRECORDED, all_versions, made_with
from lengthlab.storage import read_json


def signatures(plan: Plan) -> dict[str, dict[str, str]]:
    """For each corpus, sacreBLEU's signatures, with the versions that counted its scores."""
    scores = [each for each in plan.results if isinstance(each, Score)]
    found = {}
    for name, corpus in plan.corpora.items():
        own = (each for each in scores if each.decode.model.corpus is corpus)
        versions = {
            each["packages"].get("sacrebleu", "") if each["python"] != UNRECORDED else UNRECORDED
            for each in made_with(own)
        }
        listed = "version:" + (",".join(sorted(versions - {""})) or UNRECORDED)
        found[name] = {
            metric: re.sub(r"version:[^|]*", listed, signature)
            for metric, signature in corpus.signatures().items()
        }
    return found


def provenance(plan: Plan) -> dict[str, Any]:
    """The content of provenance.json."""
    splits = {"train", "dev", "test", "tests"}
    signed = signatures(plan)
    with_numbers = [*plan.artifacts.values(), plan.summaries["tables"]]
    groups = made_with(each for each in with_numbers if each.is_finished)
    corpora = {
        name: {
            "settings": corpus.settings.model_dump(mode="json", exclude=splits),
            **{split: text.settings() for split, text in corpus.text.items()},
            "generated": corpus.settings.is_generated,
            "signatures": signed[name],
            "lengths_count": corpus.settings.unit(corpus.settings.target),
        }
        for name, corpus in plan.corpora.items()
    }
    recipes = {
        name: recipe.model_dump(mode="json")
        for design in plan.designs
        for name, recipe in design.recipes.items()
    }
    for name, fetched in plan.fetched.items():  # A path would mean nothing on another machine.
        recipes[name]["pretrained"] = fetched.title()
    for recipe in recipes.values():
        if recipe.get("start_from"):
            recipe["start_from"] = Path(recipe["start_from"]).name
    models = {model.name: read_json(model.folder / "model.json") for model in plan.models}
    return {
        "name": plan.config.name,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        **all_versions(groups),
        "made_with": groups,
        "plugins": [
            {
                "role": each.role,
                "name": each.name,
                "file": each.path,
                "code_sha256": each.code.digest,
                "whole_file": not each.is_sliced,
                "packages": each.inputs.get("packages", {}),
                "data": data_files(each, plan.root),
            }
            for each in plan.plugins_used()
        ],
        "corpora": corpora,
        "recipes": recipes,
        "pretrained": {name: each.origin() for name, each in plan.fetched.items()},
        "studies": {
            # A decoder takes settings from its recipe, so only each decode's own record is whole.
            design.name: design.study.model_dump(
                mode="json", serialize_as_any=True, exclude={"exact", "remedies"}
            )
            for design in plan.designs
        },
        "models": {name: model.get("training", model) for name, model in models.items()},
        "decodes": {
            artifact.name: {
                "decoder": artifact.decoder.model_dump(mode="json"),
                **read_json(artifact.folder / "decode.json"),
            }
            for artifact in plan.decodes
        },
    }
