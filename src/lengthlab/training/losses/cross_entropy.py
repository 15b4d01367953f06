"""Cross-entropy with label smoothing, and its gradient derived by hand."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from lengthlab.training.losses.interface import Batch, Loss
from lengthlab.training.losses.registry import loss

if TYPE_CHECKING:
    from torch import Tensor

# So many logits stay in a CPU's cache.
_CPU_LOGITS = 2**19


@loss
class CrossEntropy(Loss):
    """The loss of both papers. It skips padding, and never holds all the logits at once."""

    kind: Literal["cross_entropy"] = "cross_entropy"
    applies_label_smoothing = True

    def backward(self, batch: Batch, scale: float) -> Tensor:
        import torch

        states = batch.states.flatten(0, 1).index_select(0, batch.real_indices)  # [tokens, dim]
        labels = batch.targets.flatten()[batch.real_indices]  # [tokens]
        inputs = (states, batch.weight, batch.bias)
        with torch.no_grad():
            hidden, weight, bias = (tensor.to(batch.dtype) for tensor in inputs)
            total, gradients = _output_layer(hidden, weight, bias, labels, batch.label_smoothing)
        # Autograd takes over below the output layer. A recipe with no output bias learns none.
        learned = [index for index, tensor in enumerate(inputs) if tensor.requires_grad]
        torch.autograd.backward(
            [inputs[index] for index in learned],
            [gradients[index].mul_(scale) for index in learned],
        )
        return total


def _output_layer(
    states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, smoothing: float
) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The negative log-likelihood, and the loss's gradients for the states, weight and bias."""
    import torch

    vocabulary_size = len(weight)
    block = len(states) if states.is_cuda else max(64, _CPU_LOGITS // vocabulary_size)
    state_gradient, weight_gradient, bias_gradient = (
        torch.zeros_like(tensor, dtype=torch.float32) for tensor in (states, weight, bias)
    )
    total = bias_gradient.new_zeros(())
    for start in range(0, len(states), block):
        rows = slice(start, start + block)
        label_column = labels[rows, None]  # [rows, 1]
        logits = bias.addmm(states[rows], weight.T)  # [rows, vocabulary]
        probabilities = logits.softmax(-1, dtype=torch.float32)
        of_labels = probabilities.gather(1, label_column)
        total -= of_labels.clamp(min=1e-37).log().sum()

        # The logits' gradient is the probabilities minus the smoothed target, which puts
        # 1 - smoothing on the label, and spreads the rest evenly over the vocabulary.
        logit_gradient = probabilities.scatter_(1, label_column, of_labels - (1 - smoothing))
        if smoothing:
            logit_gradient -= smoothing / vocabulary_size

        bias_gradient += logit_gradient.sum(0)
        logit_gradient = logit_gradient.to(states.dtype)
        state_gradient[rows] = logit_gradient @ weight
        weight_gradient += logit_gradient.T @ states[rows]
    return total, (state_gradient, weight_gradient, bias_gradient)
