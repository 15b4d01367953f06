"""One precision, and one revision of each hub model, for all the work of a run.

Neither can be in a fingerprint, as a plan is made with no GPU and no network. So new work follows
the work that the run already has.
"""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from lengthlab.artifacts.fetched import Fetched
from lengthlab.artifacts.models import TrainedModel, UntrainedModel
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.upgrade import checkpoint_metadata
from lengthlab.storage import read_json, read_record, write_json


def precision_in_use(plan: Plan, reusable: Mapping[str, str]) -> str | None:
    """What `precision: auto` must mean in this run. None leaves it to the first job's hardware."""
    automatic = [model for model in plan.models if model.recipe.precision == "auto"]
    if all(model.is_finished for model in automatic):
        return None
    folders = (Path(reusable.get(str(model.folder), model.folder)) for model in automatic)
    stated = [model.recipe.precision for model in plan.models if model.recipe.precision != "auto"]
    for candidates in (
        [*map(trained_precision, folders), *map(_checkpoint_precision, automatic)],
        stated,
        # The models of other studies in this folder may yet be compared with these.
        map(trained_precision, sorted(plan.root.glob("models/*"))),
    ):
        if counts := Counter(filter(None, candidates)):
            return counts.most_common(1)[0][0]
    return None


def settle_precision(run_folder: Path, proposal: str) -> str:
    """The first proposal in this call of Snakemake holds for all its jobs."""
    choice = run_folder / "precision.json"
    with FileLock(run_folder / "precision.lock"):
        if not choice.exists():
            write_json(choice, {"precision": proposal})
    return str(read_json(choice)["precision"])


def training_record(folder: Path) -> dict[str, Any]:
    """What a model's folder says of its training. It is empty for a gap, or if it is unreadable."""
    try:
        return dict(read_json(folder / "model.json").get("training", {}))
    except (LengthlabError, OSError, UnicodeError):
        return {}


def trained_precision(folder: Path) -> str | None:
    """None for a gap, or a folder with no model."""
    return training_record(folder).get("precision")


def _checkpoint_precision(model: TrainedModel) -> str | None:
    state = json.loads(checkpoint_metadata(model.checkpoint).get("state", "{}"))
    platforms = state.get("platforms")
    return platforms[-1]["precision"] if platforms else None


def revision_in_use(plan: Plan, fetched: Fetched) -> str | None:
    """The commit that a hub model stands for in this run, or None if it has yet to be chosen."""
    if fetched.digest:
        return None
    found: dict[str, Path] = {}  # each commit, and something that was made with it
    unrecorded = []
    for file in (fetched.pin, Path(fetched.path)):
        if file.exists():
            found.setdefault(read_json(file)["revision"], file)
    for model in plan.models:
        is_tuned = model.fetched and model.fetched.name == fetched.name and model.is_finished
        if is_tuned and (origin := read_json(model.folder / "model.json").get("origin")):
            found.setdefault(origin["revision"], model.folder)
    for decode in plan.decodes:
        used = decode.model
        if isinstance(used, UntrainedModel) and used.fetched.name == fetched.name:
            if not decode.is_finished:
                continue
            if revision := read_record(decode.folder).get("revision"):
                found.setdefault(revision, decode.folder)
            else:
                unrecorded.append(decode.folder)

    name, remedy = fetched.recipe.pretrained, "give the recipe the `revision` that you want"
    if len(found) > 1:
        commits = " and ".join(f"{commit[:12]} ({place})" for commit, place in found.items())
        raise LengthlabError(f"{name} would stand for two commits, {commits}; {remedy}")
    if unrecorded and not found and not fetched.is_one_commit:
        raise LengthlabError(
            f"{unrecorded[0]} was made with an unknown commit of {name}; "
            f"restore {fetched.pin}, or {remedy}"
        )
    return next(iter(found), None)
