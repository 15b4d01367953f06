"""Cross-entropy with label smoothing, and its gradient derived by hand."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from lengthlab.training.losses.interface import Batch, Loss
from lengthlab.training.losses.registry import loss

if TYPE_CHECKING:
    from torch import Tensor


@loss
class CrossEntropy(Loss):
    """The loss of both papers."""

    kind: Literal["cross_entropy"] = "cross_entropy"
    applies_label_smoothing = True

    def backward(self, batch: Batch, scale: float) -> Tensor:
        from lengthlab.training.output_layer import (
            Block,
            backward_in_blocks,
            smoothed_gradient,
            token_blocks,
        )

        def logit_gradient(block: Block) -> Tensor:
            return smoothed_gradient(block.probabilities, block.labels, batch.label_smoothing)

        return backward_in_blocks(batch, scale, token_blocks(batch), logit_gradient)
