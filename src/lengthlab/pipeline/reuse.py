"""Finds a plan's missing models and decodes among those that are finished under other names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.digests import content_digest
from lengthlab.artifacts.experiments import Decode
from lengthlab.artifacts.models import PlannedModel, TrainedModel
from lengthlab.artifacts.preparation import DIGEST_CACHE, RESULTS
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.records import read_record
from lengthlab.storage import read_json
from lengthlab.studies.design import Design

# Finished folders, by their fingerprints.
Index = dict[str, list[Path]]


def find_reusable(plan: Plan) -> dict[str, str]:
    """For the folder of each model or decode that need not be made, the one to copy."""
    found: dict[Path, Path] = {}
    if missing_models := [each for each in plan.models if not each.is_finished]:
        models = _finished("*/models/*", TrainedModel)
        settings = {key: read_json(each[0] / "settings.json") for key, each in models.items()}
        for model in missing_models:
            alike = (key for key in settings if _trains_alike(model, key, settings))
            # With its very own fingerprint, the copy's decodes can be reused too.
            for key in sorted(alike, key=lambda each: each != model.fingerprint):
                for folder in models[key]:
                    if _has_same_origin(model, folder.parents[1]):
                        found.setdefault(model.folder, folder)
    if missing_decodes := [each for each in plan.decodes if not each.is_finished]:
        decodes = _finished("*/decodes/*/*", Decode)
        for decode in missing_decodes:
            for folder in _equal_decodes(decode, decodes.get(decode.fingerprint, []), found):
                found.setdefault(decode.folder, folder)
    return {str(folder): str(source) for folder, source in found.items()}


def _finished(pattern: str, kind: type[Artifact]) -> Index:
    found = defaultdict(list)
    for file in sorted(RESULTS.glob(f"{pattern}/{kind.main_file}")):
        if file.parent.suffix != ".partial" and _is_readable(file.parent):
            found[file.parent.name.rpartition("_")[2]].append(file.parent)
    return found


def _is_readable(folder: Path) -> bool:
    """Another run's damaged folder is no reason to stop this one."""
    try:
        read_json(folder / "settings.json")
        read_record(folder)
    except (LengthlabError, OSError, UnicodeError):
        return False
    return True


def _trains_alike(model: TrainedModel, fingerprint: str, stored: dict[str, Any]) -> bool:
    """Whether the stored model differs at most in settings that training never used."""
    if fingerprint == model.fingerprint:
        return True
    unused, theirs = model.recipe.unused_in_training, stored.get(fingerprint)
    if not (unused and theirs and theirs.get("train") == model.data.fingerprint):
        return False
    if model.parent:
        if not _trains_alike(model.parent, theirs["parent"], stored):
            return False
        theirs = {**theirs, "parent": model.parent.fingerprint}

    def used(settings: dict[str, Any]) -> str:
        recipe = {key: value for key, value in settings["recipe"].items() if key not in unused}
        return fingerprint_of({**settings, "recipe": recipe})

    return used(theirs) == used({"version": model.version, **model.settings()})


def _has_same_origin(model: PlannedModel, other_run: Path) -> bool:
    """One name on the hub may stand for another commit in each run."""
    fetched = getattr(model, "fetched", None)
    if not fetched or fetched.digest or re.fullmatch("[0-9a-f]{40}", fetched.recipe.revision or ""):
        return True
    pins = fetched.pin, other_run / fetched.pin.relative_to(fetched.root)
    return all(pin.is_file() for pin in pins) and read_json(pins[0]) == read_json(pins[1])


def _equal_decodes(decode: Decode, folders: list[Path], reused: dict[Path, Path]) -> Iterator[Path]:
    """On a GPU, two trainings of one fingerprint give different weights, so those must match."""
    model = decode.model
    for folder in folders:
        run = folder.parents[2]
        if not _has_same_origin(model, run):
            continue
        if not isinstance(model, TrainedModel):
            yield folder
        elif ours := weights_checksum(reused.get(model.folder, model.folder)):
            recorded = read_record(folder).get("weights")
            if ours == (recorded or weights_checksum(run / model.stage / folder.parent.name)):
                yield folder


def weights_checksum(model_folder: Path) -> str | None:
    """None if there are no weights."""
    weights = model_folder / TrainedModel.main_file
    if not weights.is_file():
        return None
    recorded: str | None = read_record(model_folder).get("sha256", {}).get(weights.name)
    return recorded or content_digest(weights, DIGEST_CACHE)


def lost_weights_caveats(design: Design[Any]) -> Iterator[str]:
    """A decode outlives its model. If that is trained again, the two may no longer agree."""
    for key, model in design.trained.items():
        decode = design.systems[key].decode
        recorded = read_record(decode.folder).get("weights")
        # A decode with no record is older than a model with one.
        weights = weights_checksum(model.folder) if recorded or read_record(model.folder) else None
        if recorded != weights:
            yield (
                f"{model.name} was trained again after some of its decodes were made, so they "
                f"may come from other weights. To decode anew, delete {decode.folder.parent}."
            )
