"""Linear layers for decoding.

On a CPU, oneDNN with packed weights and a fused bias beats torch's default product. It compiles
a kernel for each shape, though, so it is given only a few row counts.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

ROW_MULTIPLE = 64


class Affine(Protocol):
    @property
    def weight(self) -> Tensor: ...

    @property
    def bias(self) -> Tensor: ...


def padded_rows(rows: int, device: torch.device) -> int:
    if device.type != "cpu" or rows < 4 * ROW_MULTIPLE:
        return rows
    return -(-rows // ROW_MULTIPLE) * ROW_MULTIPLE


class Projection:
    """One or more layers that share an input. It multiplies in `dtype` and returns float32."""

    def __init__(self, parts: Sequence[Affine], dtype: torch.dtype, relu: bool = False) -> None:
        self.weight = torch.cat([part.weight for part in parts]).to(dtype)
        self.bias = torch.cat([part.bias for part in parts]).to(dtype)
        self.relu, self.packed = relu, None
        if self.weight.is_cpu and dtype == torch.float32 and torch.backends.mkldnn.is_available():
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 4 * ROW_MULTIPLE)

    def __call__(self, rows: Tensor) -> Tensor:
        if self.packed is not None and len(rows) % ROW_MULTIPLE == 0:
            after = "relu" if self.relu else "none"
            return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, after, [], "")
        product = F.linear(rows.to(self.weight.dtype), self.weight, self.bias).float()
        return product.relu_() if self.relu else product
