"""A trainer of a tiny model, for a few updates."""

import math

import pytest
import torch

from lengthlab import LengthlabError
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.losses.registry import loss as loss_role
from lengthlab.training.trainer import Trainer
from support.models import random_pairs, tiny_model

DATA, DEV = random_pairs(40), random_pairs(5, seed=7)
SHORT = {"layers": 1, "batch_tokens": 60, "max_steps": 20, "check_every": 2, "learning_rate": 0.02}


def trainer(folder, base="without-tears", fingerprint="a", device="cpu", **changes):
    model = tiny_model(base, **{**SHORT, "warmup_steps": 3, **changes}).to(device)
    checkpoint = Checkpoint(folder / "checkpoint", fingerprint, math.inf)
    # A dev score that peaks early and then falls exercises the plateau and the kept weights.
    loss = loss_role.parse(model.recipe.loss)
    made = Trainer(model, loss, DATA, DEV, lambda _: -abs(made.progress.step - 6), 1, checkpoint)
    return made


def interrupted(made, step):
    """Signal it during that update."""
    update = made.update

    def signalled(*arguments):
        update(*arguments)
        if made.progress.step == step:
            made.interrupt.set()

    made.update = signalled
    with pytest.raises(LengthlabError, match=f"interrupted at update {step};"):
        made.run()
    return made


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(
        first.model.state_dict(), second.model.state_dict(), atol=tolerance, rtol=0
    )
