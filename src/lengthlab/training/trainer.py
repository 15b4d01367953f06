"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch

from lengthlab.corpus.batches import epoch_batches, pair_sizes, sorted_batches
from lengthlab.corpus.encoded import Encoded
from lengthlab.errors import LengthlabError
from lengthlab.models.devices import once_it_fits
from lengthlab.models.trainable import Trainable
from lengthlab.training.checkpoint import Checkpoint, load_optimiser
from lengthlab.training.gradient import compute_dtype, in_parts, new_optimiser, target_tokens
from lengthlab.training.losses.interface import Loss
from lengthlab.training.schedule import Progress, learning_rate, share_done, stop_reason
from lengthlab.training.updater import Updater

logger = logging.getLogger(__name__)

_CURVE_STEPS = 50
_REPORT_SECONDS = 30
# Guessing costs about 10 nats a token, so nothing that is learning comes near this.
_DIVERGED_LOSS = 50.0
# Training keeps each attention weight, its dropout mask and their product, in float32.
_BYTES_PER_ATTENTION_WEIGHT = 12


class Trainer:
    """Trains a model by its recipe, from its checkpoint if there is one."""

    def __init__(
        self,
        model: Trainable,
        loss: Loss,
        data: Encoded,
        dev: Encoded,
        dev_bleu: Callable[[Any], float],
        seed: int,
        checkpoint: Checkpoint,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.model, self.recipe, self.seed = model, model.recipe, seed
        self.data, self.dev, self.dev_bleu = data, dev, dev_bleu
        self.checkpoint = checkpoint
        self.dtype = dtype or compute_dtype(self.recipe, model.device)
        self.optimiser = new_optimiser(model)
        self.best, self.progress = once_it_fits(
            lambda: checkpoint.restore(model, self.optimiser), "the checkpoint"
        )
        self.loss_sum = torch.tensor(self.progress.loss_sum, device=model.device)
        self.rows = rows_within(data, self.recipe.max_pieces)  # None means all of them.
        model.prepare(data, self.rows)
        self.updater = Updater(model, self.optimiser, loss, self.dtype, seed)
        self.interrupt = Event()

    @property
    def pairs_left_out(self) -> int:
        """How many training pairs are over the recipe's max_pieces."""
        return 0 if self.rows is None else len(self.data) - len(self.rows)

    def go_on_from(self, stored_optimiser: Path) -> None:
        """Take over a parent's moments and count of updates, unless this run has its own."""
        if not self.progress.step:
            self.progress.parent_steps = once_it_fits(
                lambda: load_optimiser(stored_optimiser, self.model, self.optimiser),
                "the optimiser",
            )

    def run(self) -> Progress:
        """Train to the end, and leave in the model the weights that the recipe keeps."""
        recipe, progress = self.recipe, self.progress
        if progress.step:
            logger.info("Resumed at update %d", progress.step)
        if not stop_reason(recipe, progress):
            self._record_platform()
        batches: list[np.ndarray] = []
        ticked = saved = reported = time.monotonic()
        while not stop_reason(recipe, progress):
            if not batches or not progress.batch:
                batches = self._epoch_batches(progress.epoch)
            self._advance(batches)
            now = time.monotonic()
            progress.seconds += now - ticked
            ticked = now
            if now - reported >= _REPORT_SECONDS:
                self._report(len(batches))
                reported = now
            if self.interrupt.is_set():
                self._save()
                raise LengthlabError(
                    f"interrupted at update {progress.step}; a rerun resumes there"
                )
            if now - saved >= self.checkpoint.interval_seconds:
                self._save()
                saved = time.monotonic()
        if self.best:
            self.model.load_state_dict(self.best)
        reason, scores = stop_reason(recipe, progress), self._latest_scores()
        message = "Stopped by %s at update %d: %s"
        logger.info(message, reason, progress.step, scores, extra={"console": True})
        return progress

    def platform(self) -> dict[str, Any]:
        """The hardware and software that decide the rounding. They are in no fingerprint."""
        device = self.model.device
        return {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "threads": torch.get_num_threads(),
            "precision": str(self.dtype).removeprefix("torch."),
            "torch": str(torch.__version__),
        }

    def _record_platform(self) -> None:
        platform, earlier = self.platform(), self.progress.platforms
        if not earlier or any(earlier[-1].get(key) != value for key, value in platform.items()):
            earlier.append({"first_update": self.progress.step + 1, **platform})

    def _advance(self, batches: list[np.ndarray]) -> None:
        """One update, and the dev check and the point of the learning curve if they are due."""
        recipe, progress = self.recipe, self.progress
        rate = learning_rate(recipe, progress, len(batches))
        self.update(self.data.take(batches[progress.batch]), rate)
        progress.batch += 1
        epoch_ended = progress.batch == len(batches)
        if epoch_ended:
            progress.epoch, progress.batch = progress.epoch + 1, 0
        check_is_due = epoch_ended
        if recipe.check_every:
            check_is_due = progress.step % recipe.check_every == 0
        if stop_reason(recipe, progress):
            check_is_due = True
        if check_is_due or progress.step % _CURVE_STEPS == 0:
            point = {"step": progress.step, "rate": rate, "train_loss": self._train_loss()}
            self._refuse_divergence(point["train_loss"])
            self.loss_sum.zero_()
            progress.loss_sum, progress.loss_tokens = 0.0, 0
            if check_is_due:
                point |= self._check_dev()
            progress.curve.append(point)

    def _epoch_batches(self, epoch: int) -> list[np.ndarray]:
        """The rows of the training pairs in each batch."""
        recipe, kept = self.recipe, slice(None) if self.rows is None else self.rows
        keys = self.data.source.lengths[kept] if recipe.sort_by == "source" else None
        sizes = pair_sizes(self.data)[kept]
        batches = epoch_batches(sizes, recipe.batch_tokens, self.seed, epoch, keys)
        return batches if self.rows is None else [self.rows[batch] for batch in batches]

    def update(self, batch: Encoded, rate: float) -> None:
        """One step of the optimiser."""
        progress = self.progress
        if not self.model.training:
            self.model.train()
        if not self.updater.method:
            self.updater.choose_method(self.data, self._epoch_batches, batch)
        self.loss_sum += self.updater.update(batch, rate, progress.step)
        progress.step += 1
        progress.loss_tokens += target_tokens(batch)
        progress.target_tokens += target_tokens(batch)

    def _train_loss(self) -> float:
        """The mean loss per token since the last point of the learning curve."""
        return self.loss_sum.item() / max(self.progress.loss_tokens, 1)

    def _refuse_divergence(self, loss: float) -> None:
        weights = torch.nn.utils.get_total_norm(self.model.parameters())
        if not (loss < _DIVERGED_LOSS and weights.isfinite()):
            raise LengthlabError(
                f"the loss diverged by update {self.progress.step} ({loss:.3g} nats a token); "
                "lower learning_rate or raise warmup_steps"
            )

    @torch.no_grad()
    def _check_dev(self) -> dict[str, float]:
        """Score the dev set, keep the weights if they are the best yet, and return the scores."""
        progress = self.progress
        self.model.eval()
        batches = sorted_batches(pair_sizes(self.dev), self.recipe.batch_tokens)
        log_prob = sum(self._log_prob(self.dev.take(rows)) for rows in batches)
        scores = {"dev_perplexity": math.exp(min(-log_prob / target_tokens(self.dev), 700))}
        dev_score = -scores["dev_perplexity"]
        if self.recipe.dev_metric != "perplexity":
            dev_score = scores["dev_bleu"] = self.dev_bleu(self.model)
        if dev_score > max(progress.dev_scores, default=-math.inf):
            progress.best_step = progress.step
            if self.recipe.keep == "best":
                weights = self.model.state_dict()
                self.best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        progress.dev_scores.append(dev_score)
        shown = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        logger.info("Update %d: %s", progress.step, shown)
        return scores

    def _log_prob(self, batch: Encoded) -> float:
        def attempt(parts: int) -> float:
            scores = (self.model.score(part.source, part.target) for part in in_parts(batch, parts))
            return sum(log_probs.sum().item() for log_probs in scores)

        return self.updater.splitter.run(attempt, len(batch))

    @torch.no_grad()
    def _save(self) -> None:
        # Diverged weights never replace a sound checkpoint, even if the last update did it.
        self._refuse_divergence(self._train_loss())
        rows = np.arange(min(len(self.data), 4)) if self.rows is None else self.rows[:4]
        first_pairs = self.data.take(rows)
        self._refuse_divergence(-self._log_prob(first_pairs) / target_tokens(first_pairs))
        self.progress.loss_sum = self.loss_sum.item()
        self.checkpoint.save(self.model, self.optimiser, self.best, self.progress)

    def _latest_scores(self) -> str:
        """The training loss of the last few updates, and the last dev check's score."""
        progress, name = self.progress, self.recipe.dev_metric.replace("bleu", "BLEU")
        loss = self._train_loss() if progress.loss_tokens else progress.curve[-1]["train_loss"]
        if not progress.dev_scores:
            return f"loss {loss:.3f}, no dev check yet"
        # A perplexity is stored with its sign changed, so that higher is better.
        return f"loss {loss:.3f}, dev {name} {abs(progress.dev_scores[-1]):.2f}"

    def _report(self, epoch_size: int) -> None:
        progress = self.progress
        left, seconds_left = "until the dev score stops rising", None
        if done := share_done(self.recipe, progress, epoch_size):
            seconds_left = round(progress.seconds * (1 / done - 1))
            left = f"at most {timedelta(seconds=seconds_left)} left"
        logger.info(
            "Update %d, epoch %d: %s; %.0f target tokens a second, %s",
            progress.step,
            progress.epoch + 1,
            self._latest_scores(),
            progress.target_tokens / progress.seconds,
            left,
            extra={"console": True, "seconds_left": seconds_left},
        )


def rows_within(data: Encoded, max_pieces: int | None) -> np.ndarray | None:
    """The pairs with at most `max_pieces` on each side. None if that is all of them."""
    if max_pieces is None:
        return None
    fits = pair_sizes(data) - 1 <= max_pieces
    if fits.all():
        return None
    if not fits.any():
        raise LengthlabError(f"every training pair is over max_pieces ({max_pieces})")
    message = "%d of %d training pairs are over max_pieces (%d), and are left out"
    logger.info(message, np.count_nonzero(~fits), len(data), max_pieces, extra={"console": True})
    return np.flatnonzero(fits)


def warn_of_long_pair(data: Encoded, rows: np.ndarray | None, heads: int, memory: int) -> None:
    """Warn if the longest pair may not fit in memory. `heads` counts those of all layers."""
    sizes = pair_sizes(data)
    longest = int(sizes.argmax() if rows is None else rows[sizes[rows].argmax()])
    source, target = len(data.source[longest]), len(data.target[longest])
    # The encoder's self-attention, the decoder's, and the decoder's towards the source.
    needed = _BYTES_PER_ATTENTION_WEIGHT * heads * (source**2 + target**2 + source * target)
    if needed > memory / 2:
        message = (
            "warning: a training pair of %d and %d pieces needs about %.1f GB for its attention "
            "alone, and this job has %.1f GB; the recipe's max_pieces leaves out such pairs"
        )
        logger.warning(message, source, target, needed / 1e9, memory / 1e9)
