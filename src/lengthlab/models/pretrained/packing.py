"""A pretrained model's linear layers, with their weights packed for decoding on a CPU."""

from typing import Any

import torch
from torch import nn

from lengthlab.models.projection import Projection

# Packed weights are a second copy, so a large model goes without.
_MOST_PACKED_BYTES = 2**30
_LEAST_LAYER_WEIGHTS = 2**16


@torch.no_grad()
def pack_linear_layers(network: Any) -> None:
    """In place, so the network can no longer be trained."""
    # A subclass may compute something else from its weight.
    layers = [
        each
        for each in network.modules()
        if type(each) is nn.Linear and each.weight.numel() >= _LEAST_LAYER_WEIGHTS
    ]
    if sum(each.weight.nbytes for each in layers) > _MOST_PACKED_BYTES:
        return
    for layer in layers:
        bias = None if layer.bias is None else layer.bias.detach()
        projection = Projection(layer.weight.detach(), bias)
        if projection.packed is not None:
            layer.forward = projection.forward  # type: ignore[assignment]
