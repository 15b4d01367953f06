"""The output layer's part of a hand-derived gradient.

It skips padding, and never holds all the logits at once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lengthlab.training.losses.interface import Batch

# So many logits stay in a CPU's cache.
_CPU_LOGITS = 2**19


class Block(NamedTuple):
    """Some of a batch's real tokens, after the output layer."""

    rows: slice  # among the real tokens
    logits: Tensor  # [rows, vocabulary]
    probabilities: Tensor  # [rows, vocabulary]; a loss may overwrite them
    labels: Tensor  # [rows, 1]
    label_log_probs: Tensor  # [rows, 1]


def token_blocks(batch: Batch) -> list[slice]:
    """The batch's real tokens, in the blocks whose logits are computed at once."""
    tokens = len(batch.real_indices)
    size = tokens if batch.states.is_cuda else max(64, _CPU_LOGITS // len(batch.weight))
    return [slice(start, start + size) for start in range(0, tokens, size)]


def smoothed_gradient(probabilities: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy's gradient for the logits, in place: the probabilities minus the target.

    The target puts 1 - smoothing on the label, and spreads the rest evenly over the vocabulary.
    """
    gradient = probabilities.scatter_(1, labels, probabilities.gather(1, labels) - (1 - smoothing))
    return gradient.sub_(smoothing / gradient.size(1)) if smoothing else gradient


def backward_in_blocks(
    batch: Batch, scale: float, blocks: Sequence[slice], logit_gradient: Callable[[Block], Tensor]
) -> Tensor:
    """Add `scale` times the gradient to the model's; return the negative log-likelihood."""
    states = batch.states.flatten(0, 1).index_select(0, batch.real_indices)  # [tokens, dim]
    labels = batch.targets.flatten()[batch.real_indices, None]  # [tokens, 1]
    inputs = (states, batch.weight, batch.bias)
    with torch.no_grad():
        hidden, weight, bias = (tensor.to(batch.dtype) for tensor in inputs)
        gradients = [torch.zeros_like(tensor, dtype=torch.float32) for tensor in inputs]
        state_gradient, weight_gradient, bias_gradient = gradients
        total = bias_gradient.new_zeros(())
        for rows in blocks:
            logits = bias.addmm(hidden[rows], weight.T)  # [rows, vocabulary]
            probabilities = logits.softmax(-1, dtype=torch.float32)
            log_probs = probabilities.gather(1, labels[rows]).clamp(min=1e-37).log()
            total -= log_probs.sum()
            gradient = logit_gradient(Block(rows, logits, probabilities, labels[rows], log_probs))
            bias_gradient += gradient.sum(0)
            gradient = gradient.to(batch.dtype)
            state_gradient[rows] = gradient @ weight
            weight_gradient += gradient.T @ hidden[rows]
    # Autograd takes over below the output layer. A recipe with no output bias learns none.
    learned = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]
    torch.autograd.backward(
        [inputs[index] for index in learned],
        [gradients[index].mul_(scale) for index in learned],
    )
    return total
