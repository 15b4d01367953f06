"""What made a run's numbers."""

import platform
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lengthlab
from lengthlab.pipeline.plan import Plan
from lengthlab.storage import read_json

_PACKAGES = ("torch", "numpy", "sacrebleu", "sacremoses", "subword-nmt", "sentencex", "regex")
_OPTIONAL_PACKAGES = ("transformers", "tokenizers")


def _code_digest() -> str:
    files = sorted(Path(lengthlab.__file__).parent.rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def provenance(plan: Plan) -> dict[str, Any]:
    """The content of provenance.json."""
    splits = {"train", "dev", "test", "tests"}
    corpora = {
        name: {
            "settings": corpus.settings.model_dump(mode="json", exclude=splits),
            **{split: text.settings() for split, text in corpus.text.items()},
            "generated": corpus.settings.is_generated,
            "signatures": corpus.signatures(),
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
    models = {model.name: read_json(model.folder / "model.json") for model in plan.models}
    return {
        "name": plan.config.name,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "packages": {
            "lengthlab": lengthlab.__version__,
            **{name: version(name) for name in _PACKAGES},
            **{name: version(name) for name in _OPTIONAL_PACKAGES if find_spec(name)},
        },
        "code_sha256": _code_digest(),
        "plugins": [
            {
                "role": each.role,
                "name": each.name,
                "file": each.path,
                "lines": each.lines,
                "code_sha256": each.digest,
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
