"""Linear layers for decoding.

On a CPU, oneDNN with packed weights and a fused bias beats torch's default product, by over twice
on Zen 5. It compiles a kernel for each shape, though, so it is given only a few row counts.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.models.interface import ROW_MULTIPLE
from lengthlab.models.torch_internals import packed_linear, packed_weight

# Below this many multiplications, oneDNN's cost for each call outweighs its speed.
_LEAST_PACKED_WORK = 2**20
# Without AVX-512 it wins only on a few rows. On more, torch's default, MKL, is a tenth faster.
_MKL_WINS = torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX2"
_MOST_PACKED_ROWS = 64 if _MKL_WINS else math.inf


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
    def of(cls, parts: Sequence[nn.Linear], dtype: torch.dtype, relu: bool = False) -> "Projection":
        """One layer that does the work of several with the same input. It copies their weights."""
        weight = torch.cat([part.weight for part in parts]).to(dtype)
        return cls(weight, torch.cat([part.bias for part in parts]).to(dtype), relu)

    def forward(self, values: Tensor) -> Tensor:
        count = values.numel() // values.size(-1)
        packing_pays = _LEAST_PACKED_WORK / self.weight.numel() <= count <= _MOST_PACKED_ROWS
        if self.packed is None or not packing_pays:
            product = F.linear(values.to(self.weight.dtype), self.weight, self.bias).float()
            return product.relu_() if self.relu else product
        rows = values.flatten(0, -2)
        if spare := padded_rows(count, values.device) - count:
            rows = F.pad(rows, (0, 0, 0, spare))
        product = packed_linear(rows, self.packed, self.bias, self.relu)
        return product[:count].view(*values.shape[:-1], -1)
