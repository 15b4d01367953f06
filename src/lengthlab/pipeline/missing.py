"""What a run's jobs will need and not find: a login, a corpus, a model or disk space.

Nothing here uses the network.
"""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from lengthlab.config.generation import KEY_VARIABLE, ServedRecipe
from lengthlab.errors import LengthlabError
from lengthlab.models.pretrained.files import require_extra
from lengthlab.pipeline.estimate import bytes_on_disk, checkpoint_bytes, size_in_words
from lengthlab.pipeline.run import Run, nearest_existing
from lengthlab.stages.decode import Decode
from lengthlab.stages.download import Download
from lengthlab.stages.fetch import Fetched, WarmStart
from lengthlab.stages.train import TrainedModel
from lengthlab.store.artifact import Artifact


@dataclass(frozen=True)
class Lack:
    """Something that is not here. Unless that is fatal, the run may get it, or do without."""

    text: str
    is_fatal: bool = False

    def __str__(self) -> str:
        return f"Missing: {self.text}" if self.is_fatal else self.text


def lacks(run: Run, outputs: Collection[str], in_this_python: bool = True) -> list[Lack]:
    """What the jobs that make these files lack, with the fatal last."""
    plan = run.plan
    to_do = [
        artifact
        for artifact in plan.artifacts.values()
        if artifact.path in outputs and not artifact.is_done
    ]
    found = [*_of_downloads(run, to_do), *_of_disks(run, to_do)]
    for artifact in to_do:
        if isinstance(artifact, Fetched):
            found += _of_pretrained(run, artifact, in_this_python)
        elif str(artifact.folder) in run.reusable:  # It is only copied.
            continue
        elif isinstance(artifact, TrainedModel):
            found += _of_warm_start(artifact)
        elif isinstance(artifact, Decode):
            found += _of_server(artifact.model.recipe)
    return sorted(set(found), key=lambda lack: (lack.is_fatal, lack.text))


def _of_downloads(run: Run, to_do: list[Artifact]) -> Iterator[Lack]:
    names = []
    for download in to_do:
        if not isinstance(download, Download) or download.copy_in(run.plan.config.mirror):
            continue
        try:
            download.require_obtainable()
            names.append(download.title)
        except LengthlabError as error:
            yield Lack(str(error), is_fatal=True)
    if names:
        yield Lack(f"To download, on this host: {', '.join(sorted(set(names)))}.")


def _of_pretrained(run: Run, fetched: Fetched, in_this_python: bool) -> Iterator[Lack]:
    if fetched.is_own_transformer:
        return
    try:
        require_extra()
    except LengthlabError as error:
        if in_this_python:
            yield Lack(str(error), is_fatal=True)
        return
    if fetched.digest:  # The plan has read its folder.
        return

    try:
        from huggingface_hub import constants, try_to_load_from_cache
    except ImportError:  # Planning must work where only the jobs' environment has it.
        return

    name = fetched.recipe.pretrained
    revision = run.revisions.get(fetched.name) or fetched.recipe.revision
    try:
        configs = ("config.json", "adapter_config.json")
        paths = [try_to_load_from_cache(name, config, revision=revision) for config in configs]
    except ValueError:  # The hub allows no such name.
        yield Lack(f"{name}: no such folder, and no such model on the hub", is_fatal=True)
        return
    if any(isinstance(path, str) for path in paths):
        return
    if constants.HF_HUB_OFFLINE:
        cause = "the hub cannot be reached (HF_HUB_OFFLINE), and its cache does not hold this model"
        yield Lack(f"{name}: {cause}", is_fatal=True)
    elif os.environ.get("HF_TOKEN") or os.access(constants.HF_TOKEN_PATH, os.R_OK):
        yield Lack(f"To fetch from the hub, on this host: {name}.")
    else:
        login = "If it is gated or private, first run `hf auth login` or set HF_TOKEN."
        yield Lack(f"To fetch from the hub, on this host: {name}. {login}")


def _of_warm_start(model: TrainedModel) -> Iterator[Lack]:
    start = WarmStart.of(model.recipe)
    if start and not (start.folder.exists() or model.parent or model.checkpoint.exists()):
        cause = f"the recipe {model.recipe_name} starts from {start.folder}, which is gone"
        yield Lack(cause, is_fatal=True)


def _of_server(recipe: object) -> Iterator[Lack]:
    """A server on https nearly always wants a key, but only it can say."""
    if not (isinstance(recipe, ServedRecipe) and recipe.url.startswith("https:")):
        return
    if not os.environ.get(KEY_VARIABLE):
        yield Lack(f"warning: {KEY_VARIABLE} is not set, and {recipe.url} may need it.")


def _of_disks(run: Run, to_do: list[Artifact]) -> Iterator[Lack]:
    """The sizes are rough, so this is never fatal. A stage's folder may link to another disk."""
    by_stage: Counter[Path] = Counter()
    for artifact in to_do:
        by_stage[artifact.root / artifact.stage] += bytes_on_disk(run.plan, artifact)
    models = (artifact for artifact in to_do if isinstance(artifact, TrainedModel))
    by_stage[run.plan.root / "resume"] = max(map(checkpoint_bytes, models), default=0)

    folders: dict[int, Path] = {}  # one on each disk
    needed: Counter[Path] = Counter()
    for stage, size in by_stage.most_common():
        folder = nearest_existing(stage)
        needed[folders.setdefault(folder.stat().st_dev, folder)] += size
    for folder, size in needed.items():
        disk = shutil.disk_usage(folder)
        if disk.total and size > disk.free:  # Some network disks give no sizes.
            yield Lack(
                f"warning: what is left to do needs roughly {size_in_words(size)}, and the disk "
                f"of {folder.absolute()} has {size_in_words(disk.free)} free."
            )
