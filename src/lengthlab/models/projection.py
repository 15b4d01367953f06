"""Linear layers for decoding.

On a CPU, oneDNN with packed weights and a fused bias beats torch's default product, by over twice
on Zen 5. It compiles a kernel for each shape, though, so it is given only a few row counts.
"""

import copy
import math
from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.models.interface import ROW_MULTIPLE
from lengthlab.models.torch_internals import packed_linear, packed_weight

# Below so many multiplications, oneDNN's cost for each call outweighs its speed.
_LEAST_PACKED_WORK = 2**20
# Without AVX-512 it wins only on a few rows. On more, torch's default, MKL, is a tenth faster.
_MKL_WINS = torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX2"
_MOST_PACKED_ROWS = 64 if _MKL_WINS else math.inf


class Affine(Protocol):
    """Anything with a linear layer's weight and bias."""

    @property
    def weight(self) -> Tensor: ...

    @property
    def bias(self) -> Tensor: ...


def padded_rows(rows: int, device: torch.device) -> int:
    """The next of the few row counts that a CPU's kernels are compiled for."""
    if device.type != "cpu" or rows > _MOST_PACKED_ROWS:
        return rows
    multiple = ROW_MULTIPLE if rows > 4 * ROW_MULTIPLE else 8
    return -(-rows // multiple) * multiple


class Projection(nn.Module):
    """A linear layer that multiplies in its weight's type, and returns float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, relu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias, self.relu = weight, bias, relu
        self.packed = packed_weight(weight, 4 * ROW_MULTIPLE)

    @classmethod
    def of(cls, parts: Sequence[Affine], dtype: torch.dtype, relu: bool = False) -> "Projection":
        """From a copy of one or more layers that share an input."""
        weight = torch.cat([part.weight for part in parts]).to(dtype)
        return cls(weight, torch.cat([part.bias for part in parts]).to(dtype), relu)

    def forward(self, values: Tensor) -> Tensor:
        count = values.numel() // values.size(-1)
        pays = _LEAST_PACKED_WORK / self.weight.numel() <= count <= _MOST_PACKED_ROWS
        if self.packed is None or not pays:
            product = F.linear(values.to(self.weight.dtype), self.weight, self.bias).float()
            return product.relu_() if self.relu else product
        rows = values.flatten(0, -2)
        if spare := padded_rows(count, values.device) - count:
            rows = F.pad(rows, (0, 0, 0, spare))
        product = packed_linear(rows, self.packed, self.bias, self.relu)
        return product[:count].unflatten(0, values.shape[:-1])


def with_projections(layers: nn.ModuleList, dtype: torch.dtype) -> nn.ModuleList:
    """A copy in which each linear layer is a Projection."""
    linears = (module for module in layers.modules() if isinstance(module, nn.Linear))
    return copy.deepcopy(layers, {id(each): Projection.of([each], dtype) for each in linears})
