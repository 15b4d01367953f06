"""The ways a model is told where a token stands, and how many are left to write."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Architecture

_BASE = 10_000.0


def _angles(positions: Tensor, count: int, span: int) -> Tensor:
    rates = torch.exp(torch.arange(count, device=positions.device) * (-math.log(_BASE) / span))
    return positions[:, None] * rates


def sinusoids(positions: Tensor, shape: Architecture) -> Tensor:
    """Sinusoidal position vectors (Vaswani et al. 2017), [positions, dim]."""
    half = shape.dim // 2
    shifted = positions + shape.first_position
    if shape.sinusoid_layout == "halves":
        # fairseq's slowest rate is exactly 1 / 10,000.
        angles = _angles(shifted, half, half - 1)
        return torch.cat([angles.sin(), angles.cos()], -1)
    angles = _angles(shifted, half, half)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def rotated(vectors: Tensor, positions: Tensor) -> Tensor:
    """Rotary positions (Su et al. 2021) for vectors of shape [..., positions, head_dim]."""
    first, second = vectors.chunk(2, -1)
    angles = _angles(positions, first.size(-1), first.size(-1))
    sin, cos = angles.sin(), angles.cos()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(vectors.dtype)


def alibi_bias(distances: Tensor, heads: int) -> Tensor:
    """ALiBi (Press et al. 2022), the same to the left and the right: [heads, queries, keys]."""
    slopes = 2.0 ** (torch.arange(1, heads + 1, device=distances.device) * (-8 / heads))
    return -slopes[:, None, None] * distances.abs()


# Adam moves a weight by about the learning rate an update. Unscaled, a bias would need thousands
# of updates to outweigh a long sentence's many far keys.
_BIAS_SCALE = 8.0
# How many distances `source_distances` gives for each pair of positions.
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


def far_keys_as_one(
    mask: Tensor | None, distances: Tensor, key_positions: Tensor, shape: Architecture
) -> Tensor:
    """The score mask, less the logarithm of how many visible keys share each key's biases.

    Such a group then weighs as one key, however long the input. `distances` is [anchors, batch,
    queries, keys], `key_positions` [keys], and the result [batch, 1, queries, keys].

    A far key that stands out still shares its group's weight with ever more others.
    `first_keys_apart` helps only if that key is at the start.
    """
    # 1. Keys that share their biases stand side by side, so number the runs. Clamped to 2, the
    # distances [-4, -3, -2, -1, 0] are the runs [0, 0, 0, 1, 2]. A key set apart ends its run.
    clamped = distances.clamp(-shape.bias_distance, shape.bias_distance)[:, :, None]
    starts_run = (clamped[..., 1:] != clamped[..., :-1]).any(0)
    if shape.first_keys_apart:
        starts_run |= key_positions[:-1] < shape.first_keys_apart
    runs = F.pad(starts_run.cumsum(-1), (1, 0))  # [batch, 1, queries, keys]

    # 2. Count each run's visible keys, and hand each key the count of its run.
    if mask is None:
        mask = torch.zeros((), device=runs.device)
    runs, visible = torch.broadcast_tensors(runs, mask.exp())
    counts = torch.zeros_like(visible).scatter_add_(-1, runs, visible).gather(-1, runs)
    return mask - counts.clamp(min=1).log()


class Lengths(NamedTuple):
    """What the decoder is told of each pair's lengths. Both are [batch], and count the end."""

    source: Tensor
    output: Tensor  # as expected: only training may take it from the reference

    def take(self, rows: Tensor) -> "Lengths":
        return Lengths(self.source.index_select(0, rows), self.output.index_select(0, rows))

    def left_at(self, positions: Tensor) -> Tensor:
        """How many tokens are still to come before the end token, [batch, positions]."""
        return self.output[:, None] - 1 - positions


def source_distances(
    kind: str, lengths: Lengths, positions: Tensor, source_positions: Tensor
) -> Tensor:
    """How far each source position is from where each output position is expected to look.

    The result is [anchors, batch, positions, source positions].
    """
    source, output = lengths.source[:, None, None], lengths.output[:, None, None]
    positions = positions[:, None]
    if kind == "proportional":
        # Position 3 of 6 expects position 5 of 10. Rounded in integers, so that all devices agree.
        expected = (2 * positions * source + output) // (2 * output)
        return (source_positions - expected)[None]
    from_start = source_positions - positions
    from_end = (source - 1 - source_positions) - positions
    return torch.stack([from_start.expand_as(from_end), from_end])


# Further from the end, all positions look alike, so the model cannot learn how long outputs are.
_MOST_LEFT, _MOST_OVERDUE = 6, 3


class Countdown(nn.Module):
    """A learned vector for each number of tokens left, on the scale of a token's embedding."""

    def __init__(self, dim: int, noise: int) -> None:
        super().__init__()
        # In training, an output is overdue by at most the noise. Any further row stays random.
        self.most_overdue = min(noise, _MOST_OVERDUE)
        self.table = nn.Parameter(torch.randn(_MOST_OVERDUE + 1 + _MOST_LEFT, dim) * dim**-0.5)

    def forward(self, left: Tensor) -> Tensor:
        """The tokens left, [batch, positions], give [batch, positions, dim]."""
        rows = left.clamp(-self.most_overdue, _MOST_LEFT) + _MOST_OVERDUE
        return F.embedding(rows, self.table * math.sqrt(self.table.size(1)))
