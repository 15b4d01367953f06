"""`lengthlab clean`: the folders of a run that its config no longer needs."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lengthlab.artifacts.mirror import require_not_lost
from lengthlab.artifacts.preparation import MIRROR_PINS
from lengthlab.commands.configs import read_config, standing_alone
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.last_run import named_paths, needed_by_last_runs, own_folders
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable

_FINGERPRINTED = re.compile(r".+_[0-9a-f]{12}(\.partial)?")
# Where fingerprinted folders lie. The user's own rules may write anywhere else.
_PLACES = (
    *("text/*", "cleaned/*", "tokenised/*", "subwords/*", "spacing/*", "encoded/*", "corpora/*"),
    *("views/*", "overlap/*", "summaries/*", "decodes/*/*", "scores/*/*", "shards/*/*"),
    *("stories/*", "resume/*/*"),
)
# These hold training, or perhaps the only copy of a model.
_MODEL_PLACES = ("models/*", "pretrained/*", "resume/*")


def clean(files: Sequence[Path], with_models: bool, remove: bool) -> Iterator[str]:
    """The lines to print. Folders go only if `remove` is true."""
    merged = read_config(files)
    others = [each for each in standing_alone(files) if each != merged]
    configs = [merged, *others]
    # The studies that `run` leaves out for now are still wanted.
    configs += [{**config, "run": None} for config in configs if config.get("run")]
    plans = list(map(Plan, configs))
    plan = plans[0]
    if remove:
        _refuse_if_running(plan)
    wanted = [path for each in plans for path in _needed(each)]
    wanted += needed_by_last_runs(plan.root, files)
    needed = {above for path in map(Path.resolve, wanted) for above in (path, *path.parents)}
    models = _unneeded(plan.root, _MODEL_PLACES, needed)
    chosen = _unneeded(plan.root, _PLACES, needed) + (models if with_models else [])
    total = 0
    for folder in chosen:
        total += (size := _bytes(folder))
        yield f"{size / 1e6:10,.1f} MB  {folder}"
        if remove:
            shutil.rmtree(folder)
            with suppress(OSError):  # It still holds something.
                folder.parent.rmdir()
    summary = f"{len(chosen):,} folders, {total / 1e6:,.1f} MB"
    if not chosen:
        yield f"Nothing to remove from {plan.root}."
    else:
        yield f"Removed {summary}." if remove else f"Add --yes to remove these {summary}."
    if models and not with_models:
        yield f"{len(models):,} unneeded models and checkpoints are kept; --models takes them too."


def _refuse_if_running(plan: Plan) -> None:
    """A run that began with another config may need any of these folders."""
    if any(job.is_running for job in JobState.all_in(plan.state)):
        raise LengthlabError(f"a job is running in {plan.root}; clean once it has ended")
    if any(Path(".snakemake/locks").glob("*")):
        raise LengthlabError(
            "Snakemake is running in this folder; clean once it has ended. If it was killed, "
            "and none of its jobs is queued, run `snakemake --unlock` first"
        )


def _needed(plan: Plan) -> list[Path]:
    """What the plan reads or makes."""
    # Snakemake may have been given a mirror with --config.
    remotes = (each for corpus in plan.corpora.values() for each in corpus.settings.remotes)
    require_not_lost(remotes, plan.mirrored, MIRROR_PINS)
    return [*own_folders(plan), *map(Path, find_reusable(plan).values()), *named_paths(plan)]


def _unneeded(root: Path, places: tuple[str, ...], needed: set[Path]) -> list[Path]:
    return [
        folder
        for place in places
        for folder in sorted(root.glob(place))
        if folder.is_dir()
        and _FINGERPRINTED.fullmatch(folder.name)
        and folder.resolve() not in needed
        and folder.resolve() == root.resolve() / folder.relative_to(root)  # No link leads to it.
        and (place != "resume/*" or (folder / "checkpoint.safetensors").exists())
    ]


def _bytes(folder: Path) -> int:
    files = (each.lstat() for each in folder.rglob("*") if not each.is_dir())
    return sum({each.st_ino: each.st_size for each in files}.values())
