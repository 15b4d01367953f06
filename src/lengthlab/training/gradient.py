"""The gradient of the label-smoothed loss on one batch."""

import numpy as np
import torch
from torch import Tensor

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.models.transformer.network import Padded, Transformer, sent_to

# So many logits stay in a CPU's cache.
_CPU_LOGITS = 2**19


def compute_dtype(recipe: Recipe, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 on hardware that multiplies in it natively."""
    if recipe.precision != "auto":
        return torch.bfloat16 if recipe.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def target_tokens(batch: Encoded) -> int:
    return len(batch.target.values) + len(batch)


def set_gradient(model: Transformer, batch: Encoded, dtype: torch.dtype, pieces: int = 1) -> Tensor:
    """Set the gradient of the mean loss; return the summed negative log-likelihood."""
    model.zero_grad()
    scale = 1 / target_tokens(batch)
    if pieces == 1:
        return _add_gradient(model, batch, dtype, scale)
    parts = map(batch.take, np.array_split(np.arange(len(batch)), pieces))
    return torch.stack([_add_gradient(model, part, dtype, scale) for part in parts]).sum()


def _add_gradient(model: Transformer, batch: Encoded, dtype: torch.dtype, scale: float) -> Tensor:
    device, tables = model.device, model.tables()
    target = Padded.of(batch.target, torch.device("cpu"))
    # Found on the host, so that a GPU is never waited for.
    real = sent_to(device, target.real.flatten().nonzero()[:, 0])
    tokens = sent_to(device, target.tokens)
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        states = model(Padded.of(batch.source, device), tokens, tables)
    states = states.flatten(0, 1).index_select(0, real)
    inputs = (states, tables.weight, tables.bias)
    with torch.no_grad():
        hidden, weight, bias = (tensor.to(dtype) for tensor in inputs)
        labels, smoothing = tokens.flatten()[real], model.recipe.label_smoothing
        loss, gradients = _output_gradients(hidden, weight, bias, labels, smoothing)
    needed = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]
    torch.autograd.backward(
        [inputs[index] for index in needed], [gradients[index].mul_(scale) for index in needed]
    )
    return loss


def _output_gradients(
    states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, smoothing: float
) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The output layer forward and backward in blocks of rows, never holding all the logits."""
    block = len(states) if states.is_cuda else max(64, _CPU_LOGITS // len(weight))
    state_gradient, weight_gradient, bias_gradient = (
        torch.zeros_like(tensor, dtype=torch.float32) for tensor in (states, weight, bias)
    )
    loss = bias_gradient.new_zeros(())
    for start in range(0, len(states), block):
        rows = slice(start, start + block)
        wanted = labels[rows, None]
        errors = torch.addmm(bias, states[rows], weight.T).softmax(-1, dtype=torch.float32)
        right = errors.gather(1, wanted)
        loss -= right.clamp(min=1e-37).log().sum()
        errors.scatter_(1, wanted, right - (1 - smoothing))
        if smoothing:
            errors -= smoothing / len(weight)
        bias_gradient += errors.sum(0)
        errors = errors.to(states.dtype)
        state_gradient[rows] = errors @ weight
        weight_gradient += errors.T @ states[rows]
    return loss, (state_gradient, weight_gradient, bias_gradient)
