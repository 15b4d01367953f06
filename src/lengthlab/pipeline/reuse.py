"""What a run takes over from finished work: models, decodes, a precision, and hub revisions.

A plan is made with no GPU and no network, so neither `precision: auto` nor the commit behind a name
on the hub can be in a fingerprint. New work follows the work that the run already has.
"""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.decode import Decode
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.train import StoredModel, TrainedModel, training_record
from lengthlab.storage import read_json, read_record
from lengthlab.store.artifact import finished_folders


def find_reusable(plan: Plan) -> dict[str, str]:
    """For each missing model or decode that is finished under another name, the folder to copy."""
    copies = _reusable_models(plan)
    if missing := [decode for decode in plan.decodes if not decode.is_finished]:
        stored = finished_folders(f"{Decode.stage}/*/*/{Decode.main_file}")
        model_copies = {folder.name: source for folder, source in copies.items()}
        for decode in missing:
            for folder in stored.get(decode.fingerprint, []):
                if decode.model.is_author_of(folder, model_copies.get(decode.model.name)):
                    copies[decode.folder] = folder
                    break
    return {str(folder): str(source) for folder, source in copies.items()}


def _reusable_models(plan: Plan) -> dict[Path, Path]:
    missing = [model for model in plan.models if not model.is_finished]
    if not missing:
        return {}
    folders = finished_folders(f"{TrainedModel.stage}/*/{TrainedModel.main_file}")
    stored = {fingerprint: StoredModel(folders[fingerprint]) for fingerprint in folders}
    copies, automatic = {}, precision_in_use(plan, {})
    for model in missing:
        is_automatic = model.recipe.precision == "auto"
        wanted = automatic if is_automatic else model.recipe.precision
        for folder in model.equals_among(stored):
            precision = _trained_precision(folder)
            if wanted and precision and precision != wanted:
                continue
            copies[model.folder] = folder
            if is_automatic:
                automatic = automatic or precision
            break
    return copies


def precision_in_use(plan: Plan, reusable: Mapping[str, str]) -> str | None:
    """What `precision: auto` must mean in this run. None leaves it to the first job's hardware."""
    automatic = [model for model in plan.models if model.recipe.precision == "auto"]
    if all(model.is_finished for model in automatic):
        return None
    folders = (Path(reusable.get(str(model.folder), model.folder)) for model in automatic)
    stated = [model.recipe.precision for model in plan.models if model.recipe.precision != "auto"]
    for candidates in (
        [*map(_trained_precision, folders), *map(_checkpoint_precision, automatic)],
        stated,
        # The models of other studies in this folder may yet be compared with these.
        map(_trained_precision, sorted(plan.root.glob("models/*"))),
    ):
        if counts := Counter(filter(None, candidates)):
            return counts.most_common(1)[0][0]
    return None


def _trained_precision(folder: Path) -> str | None:
    return training_record(folder).get("precision")


def _checkpoint_precision(model: TrainedModel) -> str | None:
    progress = model.saved_progress()
    return progress.platforms[-1]["precision"] if progress and progress.platforms else None


def revision_in_use(plan: Plan, fetched: Fetched) -> str | None:
    """The commit that a hub model stands for in this run, or None if it has yet to be chosen."""
    if not fetched.uses_hub:
        return None
    commits: dict[str, Path] = {}  # each commit, and something that was made with it
    for file in (fetched.pin, Path(fetched.path)):
        if file.exists():
            commits.setdefault(read_json(file)["revision"], file)
    for model in plan.models:
        is_tuned = model.fetched and model.fetched.name == fetched.name and model.is_finished
        if is_tuned and (origin := read_json(model.folder / "model.json").get("origin")):
            commits.setdefault(origin["revision"], model.folder)
    unrecorded = []
    for decode in plan.decodes:
        reads_it = any(need.name == fetched.name for need in decode.model.stored_in())
        if reads_it and decode.is_finished:
            if revision := read_record(decode.folder).get("revision"):
                commits.setdefault(revision, decode.folder)
            else:
                unrecorded.append(decode.folder)

    name, remedy = fetched.recipe.pretrained, "give the recipe the `revision` that you want"
    if len(commits) > 1:
        listed = " and ".join(f"{commit[:12]} ({place})" for commit, place in commits.items())
        raise LengthlabError(f"{name} would stand for two commits, {listed}; {remedy}")
    if unrecorded and not commits and not fetched.is_one_commit:
        raise LengthlabError(
            f"{unrecorded[0]} was made with an unknown commit of {name}; "
            f"restore {fetched.pin}, or {remedy}"
        )
    return next(iter(commits), None)
