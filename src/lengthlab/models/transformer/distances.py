"""Learned biases on attention, by the distance from where a query expects its key."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Architecture

# Adam moves a weight by about the learning rate an update. Unscaled, a bias would need thousands
# of updates to outweigh a long sentence's many far keys.
_BIAS_SCALE = 8.0
# How many distances `source_distances` gives for each pair of places.
SOURCE_ANCHORS = {"none": 0, "proportional": 1, "both-ends": 2}


class DistanceBias(nn.Module):
    """A number for each head and distance (Raffel et al. 2020). Far distances share the last."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.max_distance = shape.bias_distance
        self.table = nn.Parameter(torch.zeros(2 * self.max_distance + 1, shape.heads))

    def forward(self, distances: Tensor) -> Tensor:
        """[..., queries, keys] to [..., heads, queries, keys]."""
        rows = distances.clamp(-self.max_distance, self.max_distance) + self.max_distance
        table = self.table * _BIAS_SCALE  # [distances, heads]
        if table.is_cuda:
            return F.embedding(rows, table).movedim(-1, -3)
        # The same look-up. On a CPU, an embedding's backward pass is slow with such short rows.
        biases = table.T.gather(1, rows.flatten().expand(table.size(1), -1))  # [heads, pairs]
        return biases.unflatten(1, rows.shape).movedim(0, -3)


class Lengths(NamedTuple):
    """What the decoder is told of each pair's lengths. Both are [batch], and count the end."""

    source: Tensor
    output: Tensor  # as expected: only training may take it from the reference

    def take(self, rows: Tensor) -> "Lengths":
        return Lengths(self.source[rows], self.output[rows])


def source_distances(kind: str, lengths: Lengths, places: Tensor, source_places: Tensor) -> Tensor:
    """From the output's places to the source's, [anchors, batch, places, source places]."""
    source, output = (each[:, None, None] for each in lengths)  # [batch, 1, 1]
    places = places[:, None]
    if kind == "proportional":
        # Place 3 of 6 expects place 5 of 10. Rounded in integers, so that all devices agree.
        expected = (2 * places * source + output) // (2 * output)
        return (source_places - expected)[None]
    from_start = source_places - places
    from_end = (source - 1 - source_places) - places
    return torch.stack([from_start.expand_as(from_end), from_end])
