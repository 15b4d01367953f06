"""The plain update: the gradient of a loss on one batch, and the optimiser's step."""

import re

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.models.devices import sent_to
from lengthlab.models.torch_internals import cpu_has_bfloat16
from lengthlab.models.trainable import Trainable, with_mask
from lengthlab.training.losses.interface import Batch, Loss

# The architectures before CDNA (gfx908) and RDNA 3 (gfx1100).
_AMD_WITHOUT_BFLOAT16 = re.compile(r"gfx([678]\w\w|90[02469c]|10\w\w)\b")


def compute_dtype(recipe: CommonRecipe, device: torch.device) -> torch.dtype:
    """What training multiplies in. `auto` is bfloat16 on hardware that has it natively."""
    if recipe.precision != "auto":
        return torch.bfloat16 if recipe.precision == "bfloat16" else torch.float32
    if device.type == "cuda" and torch.version.hip:  # There, torch says yes for every card.
        native = not _AMD_WITHOUT_BFLOAT16.match(
            torch.cuda.get_device_properties(device).gcnArchName
        )
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = cpu_has_bfloat16()
    return torch.bfloat16 if native else torch.float32


def target_tokens(pairs: Encoded) -> int:
    """The tokens that the model must predict, end tokens included."""
    return len(pairs.target.values) + len(pairs)


def set_gradient(
    model: Trainable, loss: Loss, pairs: Encoded, dtype: torch.dtype, parts: int = 1
) -> Tensor:
    """Set the gradient of the mean loss per token; return the summed negative log-likelihood.

    Cutting the batch into parts saves memory, and gives the same gradient.
    """
    model.zero_grad()
    scale = 1 / target_tokens(pairs)
    totals = [loss.backward(_forward(model, part, dtype), scale) for part in in_parts(pairs, parts)]
    return torch.stack(totals).sum()


def new_optimiser(model: Trainable) -> Optimizer:
    """Adam, as the model's recipe sets it."""
    recipe = model.recipe
    return torch.optim.AdamW(
        model.parameters(), betas=recipe.adam_betas, weight_decay=recipe.weight_decay, fused=True
    )


def optimiser_step(optimiser: Optimizer, clip_norm: float, rate: float | Tensor) -> None:
    """Clip the gradient, unless `clip_norm` is 0, and step along it."""
    [group] = optimiser.param_groups
    if clip_norm:
        torch.nn.utils.clip_grad_norm_(group["params"], clip_norm, foreach=True)
    group["lr"] = rate
    is_first = not any(optimiser.state.values())
    try:
        optimiser.step()
    except torch.OutOfMemoryError:
        # Adam makes its moments before it changes a weight, so its first step can be tried again.
        if is_first:
            optimiser.state.clear()
        raise


def in_parts(pairs: Encoded, parts: int) -> list[Encoded]:
    """A batch, cut into smaller ones of nearly equal size."""
    return [pairs.take(rows) for rows in np.array_split(np.arange(len(pairs)), parts)]


def _forward(model: Trainable, pairs: Encoded, dtype: torch.dtype) -> Batch:
    device = model.device
    targets, real = with_mask(pairs.target, model.end_token)
    # Found on the host, so that a GPU is never waited for.
    real_indices = real.flatten().nonzero()[:, 0]
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        prediction = model.predict(pairs.source, pairs.target)
    return Batch(
        *prediction,
        targets=sent_to(device, targets),
        real=sent_to(device, real),
        real_indices=sent_to(device, real_indices),
        end_token=model.end_token,
        label_smoothing=model.recipe.label_smoothing,
        dtype=dtype,
    )
