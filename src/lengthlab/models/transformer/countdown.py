"""Tells the decoder how many tokens are left to write (after Takase & Okazaki 2019)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Further from the end, all places look alike, so the model cannot learn how long outputs are.
_MOST_LEFT, _MOST_OVERDUE = 6, 3


class Countdown(nn.Module):
    """A learned vector for each count, on the scale of a token's embedding."""

    def __init__(self, dim: int, noise: int) -> None:
        super().__init__()
        # In training, an output is overdue by at most the noise. Any further row stays random.
        self.most_overdue = min(noise, _MOST_OVERDUE)
        self.table = nn.Parameter(torch.randn(_MOST_OVERDUE + 1 + _MOST_LEFT, dim) * dim**-0.5)

    def forward(self, lengths: Tensor, places: Tensor) -> Tensor:
        """Expected lengths with the end token, [batch], give [batch, places, dim]."""
        left = lengths[:, None] - 1 - places  # 0 where the end token is due
        rows = left.clamp(-self.most_overdue, _MOST_LEFT) + _MOST_OVERDUE
        return F.embedding(rows, self.table * math.sqrt(self.table.size(1)))
