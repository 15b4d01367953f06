"""Cross-entropy plus a penalty for ending early (after Kulikov et al. 2021)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from lengthlab.training.losses.interface import Batch, Loss
from lengthlab.training.losses.registry import loss

if TYPE_CHECKING:
    from torch import Tensor


@loss
class EarlyEnd(Loss):
    """Ending early should be less probable than writing the rest of the reference.

    Each place before the end adds weight * max(0, log p(end) - log p(rest of the reference)).
    The second term gets no gradient.
    """

    kind: Literal["early_end"] = "early_end"
    weight: float = Field(0.05, gt=0, le=100)  # chosen by configs/mode-trials.yaml
    applies_label_smoothing = True

    def backward(self, batch: Batch, scale: float) -> Tensor:
        import torch

        from lengthlab.training.output_layer import (
            Block,
            backward_in_blocks,
            smoothed_gradient,
            token_blocks,
        )

        end = batch.end_token
        # Of the reference's tokens, [sentences, positions]. Padding keeps its 0.
        log_probs = torch.zeros_like(batch.real, dtype=torch.float32)

        def logit_gradient(block: Block) -> Tensor:
            # 1. Find the places where ending beats the rest of the reference. All are [rows, 1].
            places = batch.real_indices[block.rows, None]
            log_probs.view(-1)[places] = block.label_log_probs
            of_the_rest = log_probs.flip(1).cumsum(1).flip(1).flatten()[places]
            # From the logits, as the end's probability may be too small for a float.
            end_logits, label_logits = (
                block.logits[:, end, None],
                block.logits.gather(1, block.labels),
            )
            of_ending = block.label_log_probs + end_logits.float() - label_logits.float()
            is_penalised = (block.labels != end) & (of_ending > of_the_rest)

            # 2. There, log p(end) adds its gradient: 1 on the end token, minus the probabilities.
            weights = self.weight * is_penalised
            gradient = block.probabilities.mul_(1 - weights)
            gradient[:, end, None] += weights
            return smoothed_gradient(gradient, block.labels, batch.label_smoothing)

        # From the last block to the first, so that the rest of a reference is always known.
        return backward_in_blocks(batch, scale, token_blocks(batch)[::-1], logit_gradient)
