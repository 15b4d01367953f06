"""The job that trains one model."""

import csv
import logging
import signal
from pathlib import Path
from typing import Any

import torch

from lengthlab.artifacts.models import TrainedModel
from lengthlab.config.recipes import PretrainedRecipe, Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.models.devices import once_it_fits
from lengthlab.pipeline.devices import device_for, memory_of
from lengthlab.pipeline.jobs.dev_set import DevSet
from lengthlab.pipeline.jobs.trainees import new_trainee, pretrained_trainee
from lengthlab.pipeline.runner import Job
from lengthlab.pipeline.unmixed import settle_precision
from lengthlab.storage import write_json
from lengthlab.training.checkpoint import OPTIMISER_FILE, Checkpoint, save_optimiser
from lengthlab.training.gradient import compute_dtype
from lengthlab.training.schedule import stop_reason
from lengthlab.training.sizes import warn_of_long_pair
from lengthlab.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(model: TrainedModel, job: Job) -> None:
    """Write the model's folder. With no pair to train on, the folder only records a gap."""
    if not len(Encoded.open(model.data.folder)):
        gap = "no training pair has this length"
        write_json(job.output / "model.json", {"gap": gap})
        (job.output / "weights.safetensors").touch()
        return

    recipe = model.recipe
    seconds = job.run.plan.config.checkpoint_seconds
    checkpoint = Checkpoint(model.checkpoint, model.fingerprint, seconds)
    torch.default_generator.manual_seed(model.seed)
    if isinstance(recipe, PretrainedRecipe):
        trainee = pretrained_trainee(model, recipe)
    else:
        assert isinstance(recipe, Recipe)
        trainee = new_trainee(model, recipe, checkpoint)
    dev = DevSet(model.corpus, trainee.dev_sources)
    with device_for(job) as device:
        trainer = Trainer(
            once_it_fits(lambda: trainee.network.to(device), "the model"),
            model.loss,
            trainee.data,
            trainee.dev,
            lambda _: dev.check(once_it_fits(trainee.as_model, "the dev check"), recipe),
            model.seed,
            checkpoint,
            _dtype(model, job, device),
        )
        if model.parent and model.parent.stores_optimiser:
            trainer.go_on_from(model.parent.folder / OPTIMISER_FILE)
        memory = memory_of(device, job.run.plan.config.resources.train.mem_mb)
        warn_of_long_pair(trainee.data, trainer.rows, trainee.heads, memory)
        # SLURM sends these before a time limit, and when a job is cancelled.
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda *_: trainer.interrupt.set())
        progress = trainer.run()
        summary: dict[str, Any] = {
            "updates": progress.step,
            "epochs": progress.epoch,
            "stopped_by": stop_reason(recipe, progress),
            "kept_update": progress.best_step if recipe.keep == "best" else progress.step,
            "target_tokens": progress.target_tokens,
            "seconds": round(progress.seconds, 1),
            "parameters": sum(parameter.numel() for parameter in trainee.network.parameters()),
            **trainer.platform(),
            "platforms": progress.platforms,
            **({"pairs_over_max_pieces": trainer.pairs_left_out} if recipe.max_pieces else {}),
        }
        if model.stores_optimiser:
            path = job.output / OPTIMISER_FILE
            save_optimiser(path, trainer.model, trainer.optimiser, progress.step)
        trainee.save(job.output, summary)
    _write_curve(job.output / "curve.csv", progress.curve)


def _dtype(model: TrainedModel, job: Job, device: torch.device) -> torch.dtype:
    """`precision: auto` is the hardware's choice only for the first of a run's models."""
    own = compute_dtype(model.recipe, device)
    if model.recipe.precision != "auto":
        return own
    settled = settle_precision(job.run.folder, str(own).removeprefix("torch."))
    dtype: torch.dtype = getattr(torch, settled)
    if dtype != own:
        message = "Training in %s like the run's other models, though this hardware prefers %s"
        logger.info(message, settled, str(own).removeprefix("torch."), extra={"console": True})
    return dtype


def _write_curve(path: Path, curve: list[dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["step", "rate", "train_loss", "dev_perplexity", "dev_bleu"])
        writer.writeheader()
        writer.writerows(curve)
