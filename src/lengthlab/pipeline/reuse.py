"""Finds a plan's missing models and decodes among those that are finished under other names."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.digests import content_digest
from lengthlab.artifacts.experiments import Decode
from lengthlab.artifacts.models import PlannedModel, TrainedModel
from lengthlab.artifacts.preparation import DIGEST_CACHE, RESULTS
from lengthlab.config.recipes import EARLY_STOPS
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.unmixed import precision_in_use, trained_precision, training_record
from lengthlab.storage import read_json, read_record
from lengthlab.studies.design import Design

# Finished folders, by their fingerprints.
Index = dict[str, list[Path]]


def find_reusable(plan: Plan) -> dict[str, str]:
    """For the folder of each model or decode that need not be made, the one to copy."""
    found: dict[Path, Path] = {}
    if missing_models := [each for each in plan.models if not each.is_finished]:
        models = _finished("*/models/*", TrainedModel)
        settings = {key: read_json(each[0] / "settings.json") for key, each in models.items()}
        automatic = precision_in_use(plan, {})
        for model in missing_models:
            is_auto = model.recipe.precision == "auto"
            alike = (key for key in settings if _trains_alike(model, key, models, settings))
            # With its very own fingerprint, the copy's decodes can be reused too.
            keys = sorted(alike, key=lambda each: each != model.fingerprint)
            for folder in (folder for key in keys for folder in models[key]):
                precision = trained_precision(folder)
                wanted = automatic if is_auto else model.recipe.precision
                is_as_precise = not (wanted and precision) or precision == wanted
                if is_as_precise and _has_same_origin(model, folder.parents[1]):
                    found[model.folder] = folder
                    if is_auto:
                        automatic = automatic or precision
                    break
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


def _trains_alike(
    model: TrainedModel, fingerprint: str, folders: Index, stored: dict[str, Any]
) -> bool:
    """Whether the stored model differs at most in settings that its training never used."""
    if fingerprint == model.fingerprint:
        return True
    theirs = stored.get(fingerprint)
    if not (theirs and theirs.get("train") == model.data.fingerprint):
        return False
    if model.parent:
        if not _trains_alike(model.parent, theirs["parent"], folders, stored):
            return False
        theirs = {**theirs, "parent": model.parent.fingerprint}
    unused = model.recipe.unused_in_training
    if _reached_its_budget(folders[fingerprint][0]):
        # Its early stops never came, so it equals a model that has none.
        unused |= {key for key, off in EARLY_STOPS.items() if getattr(model.recipe, key) == off}

    def used(settings: dict[str, Any]) -> str:
        recipe = {key: value for key, value in settings["recipe"].items() if key not in unused}
        return fingerprint_of({**settings, "recipe": recipe})

    return used(theirs) == used({"version": model.version, **model.settings()})


def _reached_its_budget(folder: Path) -> bool:
    return training_record(folder).get("stopped_by") in ("max_steps", "max_epochs")


def _has_same_origin(model: PlannedModel, other_run: Path) -> bool:
    """One name on the hub may stand for another commit in each run."""
    fetched = getattr(model, "fetched", None)
    if not fetched or fetched.digest or fetched.is_one_commit:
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
