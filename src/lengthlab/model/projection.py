"""Linear layers for decoding.

On a CPU, oneDNN with packed weights and a fused bias beats torch's default product. It compiles
a kernel for each shape, though, so it is given only a few row counts.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROW_MULTIPLE = 64


def padded_rows(rows: int, device: torch.device) -> int:
    if device.type != "cpu" or rows < 4 * ROW_MULTIPLE:
        return rows
    return -(-rows // ROW_MULTIPLE) * ROW_MULTIPLE


class Projection:
    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = False) -> None:
        self.weight, self.bias, self.relu = weight.detach(), bias.detach(), relu
        self.packed = None
        if weight.is_cpu and torch.backends.mkldnn.is_available():
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 4 * ROW_MULTIPLE)

    @classmethod
    def of(cls, *layers: nn.Linear, relu: bool = False) -> "Projection":
        """Several layers with one input, as one product."""
        weight = torch.cat([layer.weight for layer in layers])
        return cls(weight, torch.cat([layer.bias for layer in layers]), relu)

    def __call__(self, rows: Tensor) -> Tensor:
        if self.packed is not None and len(rows) % ROW_MULTIPLE == 0:
            after = "relu" if self.relu else "none"
            return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, after, [], "")
        product = F.linear(rows, self.weight, self.bias)
        return product.relu_() if self.relu else product
