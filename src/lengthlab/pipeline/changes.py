"""Which settings have changed since a model was trained, for the plan to say before it retrains."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import Corpus
from lengthlab.errors import LengthlabError
from lengthlab.migration.implied import implied_values
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.read import Prepared, Text
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json
from lengthlab.store.artifact import Artifact

_FINGERPRINT = "[0-9a-f]" * 12
# The changes that are not those of a setting.
_CAUSES = {
    "packing": "joins now keep most of their text",
    "fine_tuning": "fine-tuning now updates all the weights",
    "plugin": "a plug-in's file, data or packages changed",
    "version": "lengthlab has corrected this stage",
}
# These follow from other settings.
_DERIVED = ("of", "spacing", "shard", "shards")


def retraining_notes(plan: Plan, reusable: Collection[str]) -> Iterator[str]:
    """Lines for the console, if a model is to be trained whose name has been trained before."""
    left = [model for model in plan.models if not (model.is_done or str(model.folder) in reusable)]
    again = [model for model in left if _earlier(model, plan) or _earlier_checkpoint(model, plan)]
    if not again:
        return
    owners: dict[str, set[str]] = defaultdict(set)  # of each change
    for artifact in _unfinished_sources(again):
        for change in _changes(artifact, plan):
            owners[change].add(_owner(artifact))
    yield f"Models that train again: {len(again):,}. The old ones stay on disk. What changed:"
    for change, names in sorted(owners.items()):
        yield f"- In {', '.join(sorted(names))}: {change}."
    yield (
        "To undo the change of a setting, write its old value in the config. "
        "After an upgrade, lengthlab's CHANGELOG.md lists the defaults that changed."
    )


def _others(artifact: Artifact, stage: str, plan: Plan) -> list[Path]:
    """The folders that differ from its own in the fingerprint alone, and that no plan here uses."""
    folders = (artifact.root / stage).glob(f"{artifact.label}_{_FINGERPRINT}")
    return [
        folder
        for folder in folders
        if artifact.root / artifact.stage / folder.name not in plan.artifacts
    ]


def _earlier(artifact: Artifact, plan: Plan) -> Path | None:
    """The settings.json of the newest folder that differs from its own in the fingerprint alone."""
    files = (folder / "settings.json" for folder in _others(artifact, artifact.stage, plan))
    return max(filter(Path.is_file, files), key=lambda file: file.stat().st_mtime, default=None)


def _earlier_checkpoint(model: TrainedModel, plan: Plan) -> bool:
    return any(any(folder.glob("checkpoint.*")) for folder in _others(model, "resume", plan))


def _unfinished_sources(models: list[TrainedModel]) -> list[Artifact]:
    """These models, and all that must be made before them."""
    unfinished: dict[Path, Artifact] = {}
    waiting: list[Artifact] = [*models]
    while waiting:
        artifact = waiting.pop()
        if artifact.folder not in unfinished and not artifact.is_finished:
            unfinished[artifact.folder] = artifact
            waiting += artifact.needs()
    return list(unfinished.values())


def _owner(artifact: Artifact) -> str:
    if isinstance(artifact, TrainedModel):
        return f"the recipe {artifact.recipe_name}"
    if isinstance(artifact, Prepared):
        return f"the corpus {artifact.corpus.name}"
    return artifact.label


def _changes(artifact: Artifact, plan: Plan) -> Iterator[str]:
    implied = implied_values(Corpus)
    if isinstance(artifact, TrainedModel):
        implied |= implied_values(type(artifact.recipe)) | implied_values(type(artifact.loss))
    elif isinstance(artifact, Text):
        for part in artifact.definition.parts:
            implied |= implied_values(type(part))
    now = {"version": artifact.version, **artifact.settings()}
    if file := _earlier(artifact, plan):
        try:
            yield from _differences(read_json(file), now, implied, "")
        except LengthlabError:  # A damaged folder is no reason to stop.
            return
    elif isinstance(artifact, TrainedModel):
        # A checkpoint has no settings.json. These are the values that the user did not write.
        for key, value in artifact.recipe.defaults_from_written().items():
            yield f"{key} is {_shown(value)}, as it is not written"
        for key, value in artifact.loss.resolved().items():
            if key in implied and key not in artifact.loss.model_fields_set:
                yield f"{key} is {_shown(value)}, as it is not written"


def _differences(old: Any, new: Any, implied: Mapping[str, Any], key: str) -> Iterator[str]:
    """Such as `max_checks was 200, and is now null`, for each value that differs under `key`."""
    if old == new or key in _DERIVED:
        return
    if key in _CAUSES:
        yield _CAUSES[key]
    elif isinstance(old, dict) and isinstance(new, dict):
        for inner in sorted({*old, *new}):
            unnamed = implied.get(inner)
            yield from _differences(
                old.get(inner, unnamed), new.get(inner, unnamed), implied, inner
            )
    elif key == "parts" and len(old) == len(new):
        for old_part, new_part in zip(old, new, strict=True):
            yield from _differences(old_part, new_part, implied, "part")
    elif re.fullmatch("[0-9a-f]{64}", str(new)) or key in ("parts", "start_from", "pretrained"):
        yield f"the content of `{key}` changed"
    elif not re.fullmatch(_FINGERPRINT, str(new)):  # The folder that it names has its own changes.
        yield f"{key} was {_shown(old)}, and is now {_shown(new)}"


def _shown(value: Any) -> str:
    """A value as a config would give it."""
    return value if isinstance(value, str) else json.dumps(value)
