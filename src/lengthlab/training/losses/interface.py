"""What a loss is."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from lengthlab.plugins.components import Component, shown

if TYPE_CHECKING:
    import torch
    from torch import Tensor


class Batch(NamedTuple):
    """A training batch after the model's forward pass, just before its output layer."""

    states: Tensor  # [sentences, positions, dim]; those on padding mean nothing
    weight: Tensor  # of the output layer, [vocabulary, dim]
    bias: Tensor  # [vocabulary]
    targets: Tensor  # [sentences, positions]: the ids, then the end token, which also pads
    real: Tensor  # [sentences, positions]: false on padding
    real_indices: Tensor  # [tokens]: where `real`, flattened, is true
    end_token: int
    label_smoothing: float
    dtype: torch.dtype  # to multiply in
    # Only for a loss that `can_be_captured`: if true, `real_indices` names the padding too.
    includes_padding: bool = False


class Loss(Component):
    """A training objective. Override `per_token`, or `backward` to derive the gradient by hand."""

    one_needed = ("per_token", "backward")
    # Unless this is True, a recipe that asks for label smoothing is refused.
    applies_label_smoothing: ClassVar[bool] = False
    # True for a built-in one that a CUDA graph can replay: all its work is on tensors of fixed
    # shapes, and it reads none of their values. A plug-in is never replayed.
    can_be_captured: ClassVar[bool] = False

    def per_token(self, log_probs: Tensor, batch: Batch) -> Tensor:
        """[sentences, positions, vocabulary] to the loss at each of [sentences, positions]."""
        raise NotImplementedError

    def backward(self, batch: Batch, scale: float | Tensor) -> Tensor:
        """Add the gradient of `scale` times the summed loss; return the negative log-likelihood.

        Learning curves show that likelihood whatever the loss, so that they stay comparable.
        """
        logits = batch.states.to(batch.dtype) @ batch.weight.to(batch.dtype).T
        log_probs = (logits.float() + batch.bias).log_softmax(-1)
        likelihoods = log_probs.detach().gather(2, batch.targets[..., None])[..., 0]
        losses = self.per_token(log_probs, batch)
        if getattr(losses, "shape", None) != batch.targets.shape:
            raise self.fault(
                f"returned {shown(losses)}, not a loss for each position: "
                f"[sentences, positions], here {list(batch.targets.shape)}"
            )
        if not losses.requires_grad:
            raise self.fault("returned a tensor with no gradient, so nothing would be learned")
        (losses.masked_fill(~batch.real, 0).sum() * scale).backward()
        return -likelihoods.masked_fill(~batch.real, 0).sum()
