"""The job that trains one model."""

import csv
import logging
import signal
from pathlib import Path
from typing import Any

import torch

from lengthlab.artifacts.experiments import TrainedModel
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import read_pairs
from lengthlab.decoders.beam import Beam
from lengthlab.models.interface import Model
from lengthlab.models.subwords import SubwordCodec
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.models.transformer.stored import load_transformer, new_transformer, save_transformer
from lengthlab.pipeline.devices import device_for
from lengthlab.pipeline.jobs.dev_set import DevSet
from lengthlab.pipeline.runner import Job, resume_folder
from lengthlab.storage import write_json
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.schedule import stop_reason
from lengthlab.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(model: TrainedModel, job: Job) -> None:
    """Write the model's folder. With no pair to train on, the folder only records a gap."""
    data = Encoded.open(model.data.folder)
    if not len(data):
        gap = "no training pair has this length"
        write_json(job.output / "model.json", {"gap": gap})
        (job.output / "weights.safetensors").touch()
        return

    corpus, recipe = model.corpus, model.recipe
    codec = SubwordCodec(corpus.subwords.load(), corpus.settings.tokenisation, model.view)
    dev_pairs = model.view.held_out(read_pairs(Path(corpus.dev.words.path)), codec.vocabulary)
    dev = DevSet(corpus, dev_pairs.source)
    torch.default_generator.manual_seed(model.seed)
    transformer = new_transformer(recipe, codec)
    if model.parent:
        transformer.load_state_dict(load_transformer(model.parent.folder, codec).state_dict())
    dev_beam = Beam(size=recipe.dev_beam).completed_by(recipe)
    checkpoint = Checkpoint(
        resume_folder(model) / "checkpoint.safetensors",
        model.fingerprint,
        job.run.plan.config.checkpoint_seconds,
    )
    with device_for(job) as device:
        trainer = Trainer(
            transformer.to(device),
            model.loss,
            data,
            dev_pairs,
            lambda current: dev.bleu(Model(codec, TransformerPredictor(current)), dev_beam),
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
        save_transformer(job.output, transformer.cpu(), codec, summary)
    _write_curve(job.output / "curve.csv", progress.curve)


def _write_curve(path: Path, curve: list[dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["step", "rate", "train_loss", "dev_perplexity", "dev_bleu"])
        writer.writeheader()
        writer.writerows(curve)
