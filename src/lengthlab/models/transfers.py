"""Copies between the host and a GPU. Each wait for the GPU leaves it idle, so there are few."""

import torch
from torch import Tensor


def sent_to(device: torch.device, tensor: Tensor) -> Tensor:
    """From pinned memory the copy is queued, so the host goes on ahead of a GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def on_host(*tensors: Tensor) -> tuple[Tensor, ...]:
    """These tensors of one device, fetched with a single wait."""
    device = tensors[0].device
    if device.type != "cuda":
        return tensors
    copies = tuple(each.to("cpu", non_blocking=True) for each in tensors)
    torch.cuda.synchronize(device)
    return copies
