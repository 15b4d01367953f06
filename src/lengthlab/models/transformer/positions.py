"""The ways a model is told where a token stands."""

import math

import torch
from torch import Tensor

from lengthlab.config.recipes import Architecture

_BASE = 10_000.0


def _angles(positions: Tensor, count: int, span: int) -> Tensor:
    rates = torch.exp(torch.arange(count, device=positions.device) * (-math.log(_BASE) / span))
    return positions[:, None] * rates


def sinusoids(positions: Tensor, shape: Architecture) -> Tensor:
    """[positions, dim]"""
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
    """[heads, queries, keys] (Press et al. 2022), the same to the left and to the right."""
    slopes = 2.0 ** (torch.arange(1, heads + 1, device=distances.device) * (-8 / heads))
    return -slopes[:, None, None] * distances.abs()
