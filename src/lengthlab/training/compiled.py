"""Training through torch.compile, which fuses the many small steps between matrix products."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lengthlab.models.transformer.layers import Dropout, Layer, dropout_mask
from lengthlab.models.transformer.network import Transformer


# Hidden from the compiler, whose own random numbers are slow on a CPU.
@torch.library.custom_op(
    "lengthlab::dropout_mask", mutates_args=(), tags=(torch.Tag.nondeterministic_seeded,)
)
def _opaque_mask(like: Tensor, rate: float) -> Tensor:
    # The compiler vectorises bytes, but not 16-bit integers.
    return dropout_mask(like, rate).to(torch.uint8)


_opaque_mask.register_fake(lambda like, rate: like.new_empty(like.shape, dtype=torch.uint8))
_compiled_forward = torch.compile(Layer.forward, dynamic=True)


def _forward(layer: Layer, *inputs: Any) -> Tensor:
    # Dev checks are too short to repay a compilation of their own.
    return (_compiled_forward if torch.is_grad_enabled() else Layer.forward)(layer, *inputs)


def compile_layers(model: Transformer) -> None:
    """Make the model's layers train through torch.compile, in place."""
    for module in model.modules():
        if isinstance(module, Dropout):
            module.make_mask = _opaque_mask
        elif isinstance(module, Layer):
            module.forward = partial(_forward, module)  # type: ignore[method-assign]
