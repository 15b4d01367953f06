"""The only private names of torch that lengthlab uses. If one is gone, only speed is lost."""

import torch
from torch import Tensor

_MOST_DOTS = 2**24  # The kernel gives each dot up to 64 threads, which it numbers in 32 bits.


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


def paired_dots(left: Tensor, left_rows: Tensor, right: Tensor, right_rows: Tensor) -> Tensor:
    """left[left_rows[i]] · right[right_rows[i]] for each i, without copying those rows out.

    That is the gradient of an embedding bag for its weights, for which torch has a kernel.
    """
    kernel = getattr(torch.ops.aten, "_embedding_bag_per_sample_weights_backward", None)
    if kernel is None:
        return (left[left_rows] * right[right_rows]).sum(1)
    parts = zip(left_rows.split(_MOST_DOTS), right_rows.split(_MOST_DOTS), strict=True)
    # Given each entry's bag, it reads no offsets. Mode 0 is the sum.
    dots = [kernel(left, right, entries, bags[:0], bags, 0) for bags, entries in parts]
    return dots[0] if len(dots) == 1 else torch.cat(dots)
