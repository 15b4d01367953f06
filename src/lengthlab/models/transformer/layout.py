"""A batch without its padding. Only attention needs the rectangle, so only it gets one.

Between layers a batch is [tokens, dim]. Two sentences of 3 and 1 tokens fill the positions
[0, 1, 2, 3] of their 2 by 3 rectangle, and the positions [4, 5] are padding.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lengthlab.models.interface import ROW_MULTIPLE


class _Move(NamedTuple):
    """The new row i is the old row origins[i], or zeros if i is among the `blanks`."""

    origins: Tensor
    blanks: Tensor | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        moved = rows.index_select(0, self.origins)
        return moved if self.blanks is None else moved.index_fill_(0, self.blanks, 0)


class _Moved(torch.autograd.Function):
    """The gradient is the move back, as none comes from padding. Autograd's own sums are slower."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: _Move, back: _Move) -> Tensor:
        ctx.back = back
        return there(rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(gradient), None, None


class _Slots:
    """Row i belongs in slots[i], of `count` slots in all. The other slots are padding."""

    def __init__(self, slots: Tensor, count: int) -> None:
        row_of_slot = torch.full((count,), -1)
        row_of_slot[slots] = torch.arange(len(slots))
        # Padding repeats the first row. Zeros there would give NaN in a loss that normalises.
        self._spread = _Move(row_of_slot.clamp(min=0))
        self._spread_gradient = self._spread._replace(blanks=(row_of_slot < 0).nonzero()[:, 0])
        self._collect = _Move(slots)

    def spread(self, rows: Tensor) -> Tensor:
        return _Moved.apply(rows, self._spread, self._collect)

    def collect(self, slots: Tensor) -> Tensor:
        return _Moved.apply(slots, self._collect, self._spread_gradient)


class Layout:
    """Moves one side of a batch between [tokens, dim] and its rectangle.

    If it skips no padding, `tokens` stays the two axes [batch, length], which compiles far better.
    """

    def __init__(self, lengths: np.ndarray, heads: int, keep_padding: bool = False) -> None:
        """`lengths` count the end token."""
        self.batch, self.length, self.heads = len(lengths), int(lengths.max()), heads
        kept = (np.arange(self.length) < lengths[:, None]).ravel()
        # A CPU compiles kernels for each shape, so some padding stays, to round up the count.
        padding, to_round_up = np.flatnonzero(~kept), -int(lengths.sum()) % ROW_MULTIPLE
        kept[padding if keep_padding else padding[:to_round_up]] = True
        self.first_tokens = kept.cumsum()[:: self.length] - 1  # where each sentence starts

        # Both stay None if the tokens fill the rectangle.
        self._token_slots: _Slots | None = None
        self._head_slots: _Slots | None = None
        if not kept.all():
            positions = torch.from_numpy(np.flatnonzero(kept))  # [tokens]
            slots = torch.arange(len(kept) * heads).view(self.batch, heads, self.length)
            slot_of_head = slots.transpose(1, 2).flatten(0, 1)[positions]  # [tokens, heads]
            self._token_slots = _Slots(positions, len(kept))
            self._head_slots = _Slots(slot_of_head.flatten(), slots.numel())

    @property
    def skips_padding(self) -> bool:
        return self._token_slots is not None

    def tokens_of(self, rectangle: Tensor) -> Tensor:
        """[batch, length, dim] to [tokens, dim]."""
        if self._token_slots is None:
            return rectangle
        return self._token_slots.collect(rectangle.flatten(0, 1))

    def rectangle(self, tokens: Tensor) -> Tensor:
        """[tokens, dim] to [batch, length, dim]."""
        if self._token_slots is None:
            return tokens
        return self._token_slots.spread(tokens).unflatten(0, (self.batch, self.length))

    def split_heads(self, tokens: Tensor) -> Tensor:
        """[tokens, dim] to [batch, heads, length, head_dim]."""
        if self._head_slots is None:
            return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()
        rows = self._head_slots.spread(tokens.view(len(tokens) * self.heads, -1))
        return rows.view(self.batch, self.heads, self.length, -1)

    def join_heads(self, heads: Tensor) -> Tensor:
        """[batch, heads, length, head_dim] to [tokens, dim]."""
        if self._head_slots is None:
            return heads.transpose(1, 2).flatten(2)
        return self._head_slots.collect(heads.flatten(0, 2)).view(-1, self.heads * heads.size(3))
