"""Training through torch.compile, which fuses the many small steps between matrix products."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lengthlab.models.transformer.layers import Dropout, Layer, survivors
from lengthlab.models.transformer.network import Transformer


# Hidden from the compiler, whose own random numbers are slow on a CPU.
@torch.library.custom_op(
    "lengthlab::survivors", mutates_args=(), tags=(torch.Tag.nondeterministic_seeded,)
)
def _opaque_survivors(like: Tensor, rate: float) -> Tensor:
    # The compiler vectorises bytes, but not 16-bit integers.
    return survivors(like, rate).to(torch.uint8)


_opaque_survivors.register_fake(lambda like, rate: like.new_empty(like.shape, dtype=torch.uint8))
_compiled_forward = torch.compile(Layer.forward, dynamic=True)


def _forward(layer: Layer, *inputs: Any) -> Tensor:
    # Dev checks are too short to repay a compilation of their own.
    return (_compiled_forward if torch.is_grad_enabled() else Layer.forward)(layer, *inputs)


def compile_layers(model: Transformer) -> None:
    for module in model.modules():
        if isinstance(module, Dropout):
            module.survivors = _opaque_survivors
        elif isinstance(module, Layer):
            module.forward = partial(_forward, module)  # type: ignore[method-assign]
