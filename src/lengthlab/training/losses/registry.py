"""The decorator `loss`, and a loss written as a function of log-probabilities."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lengthlab.plugins.components import FromFunction, Role, class_for
from lengthlab.training.losses.interface import Batch, Loss

if TYPE_CHECKING:
    from torch import Tensor


class _FunctionLoss(Loss, FromFunction):
    offered = ("log_probs", "targets", "real", "end_token", "label_smoothing")

    def per_token(self, log_probs: Tensor, batch: Batch) -> Tensor:
        losses: Tensor = self.call(log_probs=log_probs, **batch._asdict())
        return losses


def loss_from(function: Callable[..., Any]) -> type[Loss]:
    """The loss whose `per_token` is this function."""
    made = class_for(function, _FunctionLoss)
    made.applies_label_smoothing = "label_smoothing" in made.inputs
    return made


loss = Role("loss", Loss, loss_from, "lengthlab.training.losses")
