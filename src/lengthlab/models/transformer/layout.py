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
    """No row is used twice, so the gradient is the move back. Autograd's own sums are slower."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: _Move, back: _Move) -> Tensor:
        ctx.back = back
        return there(rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(gradient), None, None


class Layout:
    """Moves one side of a batch between [tokens, ...] and its rectangle."""

    def __init__(self, lengths: np.ndarray, heads: int, keep_padding: bool = False) -> None:
        """`lengths` count the end token."""
        self.batch, self.length, self.heads = len(lengths), int(lengths.max()), heads
        kept = (np.arange(self.length) < lengths[:, None]).ravel()
        # A CPU compiles kernels for each shape, so some padding stays, to round up the count.
        kept[np.flatnonzero(~kept)[: -int(kept.sum()) % ROW_MULTIPLE]] = True
        if keep_padding:
            kept[:] = True
        self.first_tokens = kept.cumsum()[:: self.length] - 1  # where each sentence starts
        self.positions = None
        if not kept.all():
            self.positions = torch.from_numpy(np.flatnonzero(kept))  # [tokens]
            self._to_rectangle, self._to_tokens = _moves(self.positions, len(kept))
            slots = torch.arange(len(kept) * heads).view(self.batch, heads, self.length)
            slot_of_head = slots.transpose(1, 2).flatten(0, 1)[self.positions]  # [tokens, heads]
            self._to_heads, self._from_heads = _moves(slot_of_head.flatten(), slots.numel())

    def tokens_of(self, rectangle: Tensor) -> Tensor:
        """[batch, length, ...] to [tokens, ...]."""
        rows = rectangle.flatten(0, 1)
        if self.positions is None:
            return rows
        return _Moved.apply(rows, self._to_tokens, self._to_rectangle)

    def rectangle(self, tokens: Tensor) -> Tensor:
        """[tokens, dim] to [batch, length, dim]."""
        if self.positions is not None:
            tokens = _Moved.apply(tokens, self._to_rectangle, self._to_tokens)
        return tokens.unflatten(0, (self.batch, self.length))

    def split_heads(self, tokens: Tensor) -> Tensor:
        """[tokens, dim] to [batch, heads, length, head_dim]."""
        if self.positions is None:
            return tokens.view(self.batch, self.length, self.heads, -1).transpose(1, 2).contiguous()
        rows = tokens.view(-1, tokens.size(1) // self.heads)
        moved: Tensor = _Moved.apply(rows, self._to_heads, self._from_heads)
        return moved.view(self.batch, self.heads, self.length, -1)

    def join_heads(self, heads: Tensor) -> Tensor:
        """[batch, heads, length, head_dim] to [tokens, dim]."""
        if self.positions is None:
            return heads.transpose(1, 2).reshape(self.batch * self.length, -1)
        moved: Tensor = _Moved.apply(heads.flatten(0, 2), self._from_heads, self._to_heads)
        return moved.view(len(self.positions), -1)


def _moves(slots: Tensor, count: int) -> tuple[_Move, _Move]:
    """The move that puts row i in slots[i] of `count` slots, and the move back."""
    row_of_slot = torch.full((count,), -1)
    row_of_slot[slots] = torch.arange(len(slots))
    blanks = (row_of_slot < 0).nonzero()[:, 0]
    return _Move(row_of_slot.clamp(min=0), blanks), _Move(slots)
