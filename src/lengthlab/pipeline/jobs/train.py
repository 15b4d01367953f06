"""The job that trains one model."""

import csv
import logging
import signal
from pathlib import Path
from typing import Any

import torch

from lengthlab.artifacts.experiments import Model
from lengthlab.config.decoders import Beam
from lengthlab.corpus.encoded import Encoded
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.models.transformer.stored import StoredModel, new_transformer
from lengthlab.pipeline.devices import device_for
from lengthlab.pipeline.jobs.dev_set import DevSet
from lengthlab.pipeline.runner import Job, resume_folder
from lengthlab.storage import write_json
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.schedule import stop_reason
from lengthlab.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(model: Model, job: Job) -> None:
    data = Encoded.open(model.data.folder)
    if not len(data):
        gap = "no training pair has this length"
        write_json(job.folder / "model.json", {"gap": gap})
        (job.folder / "weights.safetensors").touch()
        return

    vocabulary, recipe = model.corpus.subwords.load(), model.recipe
    torch.default_generator.manual_seed(model.seed)
    transformer = new_transformer(recipe, vocabulary, model.view)
    if model.parent:
        parent = StoredModel.load(model.parent.folder, torch.device("cpu"))
        transformer.load_state_dict(parent.transformer.state_dict())
    dev = DevSet(model.corpus, model.view, vocabulary)
    dev_beam = Beam(size=recipe.dev_beam).completed_by(recipe)
    checkpoint = Checkpoint(
        resume_folder(model) / "checkpoint.safetensors",
        model.fingerprint,
        job.run.plan.config.checkpoint_seconds,
    )
    with device_for(job) as device:
        trainer = Trainer(
            transformer.to(device),
            data,
            dev.data,
            lambda current: dev.bleu(TransformerPredictor(current), dev_beam),
            model.seed,
            checkpoint,
        )
        # SLURM sends these before a time limit, and when a job is cancelled.
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda *_: trainer.interrupt.set())
        progress = trainer.run()
        if stop_reason(recipe, progress) == "max_checks" and (
            recipe.max_steps or recipe.max_epochs
        ):
            logger.warning("warning: max_checks ended training early, at update %d", progress.step)
        summary: dict[str, Any] = {
            "updates": progress.step,
            "epochs": progress.epoch,
            "stopped_by": stop_reason(recipe, progress),
            "kept_update": progress.best_step if recipe.keep == "best" else progress.step,
            "target_tokens": progress.target_tokens,
            "seconds": round(progress.seconds, 1),
            "parameters": sum(parameter.numel() for parameter in transformer.parameters()),
            **trainer.platform(),
            "platforms": progress.platforms,
        }
        tokenisation = model.corpus.settings.tokenisation
        StoredModel(transformer.cpu(), vocabulary, tokenisation, model.view).save(
            job.folder, summary
        )
    _write_curve(job.folder / "curve.csv", progress.curve)


def _write_curve(path: Path, curve: list[dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["step", "rate", "train_loss", "dev_perplexity", "dev_bleu"])
        writer.writeheader()
        writer.writerows(curve)
