"""Cross-entropy, alone or with a penalty for ending early, with gradients derived by hand.

That lets the output layer skip padding, and never hold all the logits at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic import Field

from lengthlab.lazy import torch
from lengthlab.training.losses.interface import Batch, Loss
from lengthlab.training.losses.registry import loss

if TYPE_CHECKING:
    from torch import Tensor

_CPU_LOGITS = 2**19  # This many logits stay in a CPU's cache.


@loss
class CrossEntropy(Loss):
    """Cross-entropy with label smoothing, the loss of both papers."""

    kind: Literal["cross_entropy"] = "cross_entropy"
    applies_label_smoothing = True
    can_be_captured = True

    def backward(self, batch: Batch, scale: float | Tensor) -> Tensor:
        def logit_gradient(block: Block) -> Tensor:
            return smoothed_gradient(block.probabilities, block.labels, batch.label_smoothing)

        return backward_in_blocks(batch, scale, token_blocks(batch), logit_gradient)


@loss
class EarlyEnd(Loss):
    """Cross-entropy plus a penalty for ending early (after Kulikov et al. 2021).

    Each position before the end adds weight * max(0, log p(end) - log p(rest of the reference)).
    The second term gets no gradient.
    """

    kind: Literal["early_end"] = "early_end"
    weight: float = Field(0.05, gt=0, le=100)
    applies_label_smoothing = True
    can_be_captured = True

    def backward(self, batch: Batch, scale: float | Tensor) -> Tensor:
        end = batch.end_token
        # Those of the reference's tokens, [sentences, positions]. Padding keeps its 0.
        log_probs = torch.zeros_like(batch.real, dtype=torch.float32)

        def logit_gradient(block: Block) -> Tensor:
            # 1. Find where ending beats the rest of the reference. All are [rows, 1].
            indices = batch.real_indices[block.rows, None]
            log_probs.view(-1)[indices] = block.label_log_probs
            rest_log_probs = log_probs.flip(1).cumsum(1).flip(1).flatten()[indices]
            # From the logits, as the end's probability may be too small for a float.
            end_logits = block.logits[:, end, None].float()
            label_logits = block.logits.gather(1, block.labels).float()
            end_log_probs = block.label_log_probs + end_logits - label_logits
            is_penalised = (block.labels != end) & (end_log_probs > rest_log_probs)

            # 2. There, log p(end) adds its gradient: 1 on the end token, minus the probabilities.
            weights = self.weight * is_penalised
            gradient = block.probabilities.mul_(1 - weights)
            gradient[:, end, None] += weights
            return smoothed_gradient(gradient, block.labels, batch.label_smoothing)

        # From the last block to the first, so that the rest of a reference is always known.
        return backward_in_blocks(batch, scale, token_blocks(batch)[::-1], logit_gradient)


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
    batch: Batch,
    scale: float | Tensor,
    blocks: Sequence[slice],
    logit_gradient: Callable[[Block], Tensor],
) -> Tensor:
    """Add `scale` times the gradient to the model's; return the negative log-likelihood."""
    states = batch.states.flatten(0, 1).index_select(0, batch.real_indices)  # [tokens, dim]
    labels = batch.targets.flatten()[batch.real_indices, None]  # [tokens, 1]
    real = batch.real.view(-1, 1) if batch.includes_padding else None  # [tokens, 1]
    inputs = (states, batch.weight, batch.bias)

    # 1. Go forward and back through the output layer, a block at a time.
    with torch.no_grad():
        hidden, weight, bias = (tensor.to(batch.dtype) for tensor in inputs)
        gradients = [torch.zeros_like(tensor, dtype=torch.float32) for tensor in inputs]
        state_gradient, weight_gradient, bias_gradient = gradients
        total = bias_gradient.new_zeros(())
        for rows in blocks:
            logits = bias.addmm(hidden[rows], weight.T)  # [rows, vocabulary]
            probabilities = logits.softmax(-1, dtype=torch.float32)
            log_probs = probabilities.gather(1, labels[rows]).clamp(min=1e-37).log()
            if real is not None:
                log_probs *= real[rows]
            total -= log_probs.sum()
            gradient = logit_gradient(Block(rows, logits, probabilities, labels[rows], log_probs))
            if real is not None:
                gradient *= real[rows]
            bias_gradient += gradient.sum(0)
            gradient = gradient.to(batch.dtype)
            state_gradient[rows] = gradient @ weight
            weight_gradient += gradient.T @ hidden[rows]

    # 2. Autograd takes over below the output layer. A recipe with no output bias learns none.
    learned = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]
    torch.autograd.backward(
        [inputs[index] for index in learned],
        [gradients[index].mul_(scale) for index in learned],
    )
    return total
