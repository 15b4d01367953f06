"""The jobs that copy a model or a decode that is finished under another name."""

import logging
import shutil
from pathlib import Path

from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.experiments import Decode
from lengthlab.artifacts.models import TrainedModel
from lengthlab.config.recipes import EARLY_STOPS
from lengthlab.pipeline.runner import Job
from lengthlab.storage import read_json, verify, write_json

logger = logging.getLogger(__name__)


def reuse_model(model: TrainedModel, job: Job) -> None:
    """The copy takes its own recipe's search settings, which `translate` reads."""
    _copy(model, job)
    description = read_json(job.output / "model.json")
    if "recipe" in description:  # A gap has none.
        keys = {*model.recipe.unused_in_training, *EARLY_STOPS}
        description["recipe"] |= model.recipe.model_dump(include=keys)
        write_json(job.output / "model.json", description)


def reuse_decode(decode: Decode, job: Job) -> None:
    """Copy the outputs."""
    _copy(decode, job)


def _copy(artifact: Artifact, job: Job) -> None:
    # With hard links, Snakemake's touching of the copy would outdate the other run's scores.
    source = Path(job.run.reusable[str(artifact.folder)])
    verify(source)
    hidden = shutil.ignore_patterns(".*")
    shutil.copytree(source, job.output, symlinks=True, ignore=hidden, dirs_exist_ok=True)
    logger.info("Copied from %s", source)
