"""`lengthlab clean`: the folders of a run that its config no longer needs."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from lengthlab.commands.configs import is_whole, read_config, read_config_file
from lengthlab.commands.options import ConfigFiles
from lengthlab.errors import LengthlabError, printable
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.pipeline.run import named_paths, needed_by_last_runs, own_folders
from lengthlab.stages.download import require_not_lost

_FINGERPRINTED = re.compile(r".+_[0-9a-f]{12}(\.partial)?")
# Where fingerprinted folders lie. The user's own rules may write anywhere else.
_PLACES = (
    *("text/*", "cleaned/*", "tokenised/*", "subwords/*", "spacing/*", "encoded/*", "corpora/*"),
    *("views/*", "overlap/*", "summaries/*", "decodes/*/*", "scores/*/*", "shards/*/*"),
    *("stories/*", "advice/*", "resume/*/*"),
)
# These hold training, or perhaps the only copy of a model.
_MODEL_PLACES = ("models/*", "pretrained/*", "resume/*")


def command(
    configfile: ConfigFiles = None,
    models: Annotated[
        bool, Option("--models", help="Take unneeded models and checkpoints too.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Remove what is listed.")] = False,
) -> None:
    """List the folders of a run that its config no longer needs."""
    for line in clean(configfile or [], models, yes):
        print(printable(line))


def clean(files: Sequence[Path], with_models: bool, remove: bool) -> Iterator[str]:
    """Yield a line for each unneeded folder, and a summary. Folders go only if `remove` is true."""
    plans = _plans(files)
    root = plans[0].root
    if remove:
        _refuse_if_running(plans[0])
    wanted = [path for plan in plans for path in _needed(plan)]
    wanted += needed_by_last_runs(root, files)
    needed = {above for path in map(Path.resolve, wanted) for above in (path, *path.parents)}
    models = _unneeded(root, _MODEL_PLACES, needed)
    folders = _unneeded(root, _PLACES, needed)
    if with_models:
        folders += models

    total = 0
    for folder in folders:
        size = _bytes(folder)
        total += size
        yield f"{size / 1e6:10,.1f} MB  {folder}"
        if remove:
            shutil.rmtree(folder)
            with suppress(OSError):  # It still holds something.
                folder.parent.rmdir()
    summary = f"{len(folders):,} folders, {total / 1e6:,.1f} MB"
    if not folders:
        yield f"Nothing to remove from {root}."
    elif remove:
        yield f"Removed {summary}."
    else:
        yield f"Add --yes to remove these {summary}."
    if models and not with_models:
        yield f"{len(models):,} unneeded models and checkpoints are kept; --models takes them too."


def _plans(files: Sequence[Path]) -> list[Plan]:
    """The plan of the files together, and then that of each file that is a whole config."""
    configs = [read_config(files)]
    for config in map(read_config_file, files):
        if is_whole(config) and config != configs[0]:
            configs.append(config)
    # The studies that `run` leaves out for now are still wanted.
    configs += [{**config, "run": None} for config in configs if config.get("run")]
    return list(map(Plan, configs))


def _refuse_if_running(plan: Plan) -> None:
    """Remove nothing during a run: it may have begun with a config that needs these folders."""
    if any(job.is_running for job in JobState.all_in(plan.state)):
        raise LengthlabError(f"a job is running in {plan.root}; clean once it has ended")
    if any(Path(".snakemake/locks").glob("*")):
        raise LengthlabError(
            "Snakemake is running in this folder; clean once it has ended. If it was killed, "
            "and none of its jobs is queued, run `snakemake --unlock` first"
        )


def _needed(plan: Plan) -> list[Path]:
    """The paths that the plan reads or makes."""
    # Snakemake may have been given a mirror with --config.
    remotes = (remote for corpus in plan.corpora.values() for remote in corpus.settings.remotes)
    require_not_lost(remotes, plan.mirrored)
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
    """The size of a folder's files. Hard links to one file count once."""
    files = (path.lstat() for path in folder.rglob("*") if not path.is_dir())
    return sum({file.st_ino: file.st_size for file in files}.values())
