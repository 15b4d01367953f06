"""The only private names of torch that lengthlab uses. If one is gone, only speed is lost."""

import torch
from torch import Tensor


def cpu_has_bfloat16() -> bool:
    """Whether this processor multiplies in bfloat16 natively."""
    check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(check and check())


def packed_weight(weight: Tensor, usual_rows: int) -> Tensor | None:
    """A linear layer's weight in oneDNN's layout, or None where `packed_linear` cannot run."""
    if not (
        weight.is_cpu and weight.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    ):
        return None
    try:
        packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, usual_rows)
        # A trial, as an operator that is still there may take other arguments.
        packed_linear(
            weight.new_zeros(8, weight.size(1)), packed, weight.new_zeros(len(weight)), False
        )
    except (AttributeError, RuntimeError, TypeError):
        return None
    return packed


def packed_linear(rows: Tensor, packed: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """[rows, inputs] to [rows, outputs], with the bias and the ReLU fused in."""
    activation = "relu" if relu else "none"
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, packed, bias, activation, [], "")
    return product


def copy_all(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Copy each source into its target, which may have another type, in a few kernels for all."""
    if hasattr(torch, "_foreach_copy_"):
        torch._foreach_copy_(targets, sources)
        return
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
