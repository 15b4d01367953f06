"""A batch without its padding. Only attention needs the rectangle, so only it gets one.

Between layers a batch is [tokens, dim]. Two sentences of 3 and 1 tokens fill the positions
[0, 1, 2, 3] of their 2 by 3 rectangle, and the positions [4, 5] are padding.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lengthlab.models.interface import ROW_MULTIPLE


class _Gather(torch.autograd.Function):
    """`rows[there]`, whose gradient is `gradient[back]` with zeros at `blanks`.

    That is exact, as no gradient comes from padding, and faster than autograd's own sums.
    """

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, there: Tensor, back: Tensor, blanks: Tensor | None
    ) -> Tensor:
        ctx.back, ctx.blanks = back, blanks
        return rows.index_select(0, there)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = gradient.index_select(0, ctx.back)
        if ctx.blanks is not None:
            gradient.index_fill_(0, ctx.blanks, 0)
        return gradient, None, None, None


class _Slots:
    """Moves row i to the slot slots[i] and back. The rest of the `count` slots are padding."""

    def __init__(self, slots: Tensor, count: int) -> None:
        row_of_slot = torch.full((count,), -1)
        row_of_slot[slots] = torch.arange(len(slots))
        self.slots, self.padding = slots, (row_of_slot < 0).nonzero()[:, 0]
        # Padding repeats the first row. Zeros there would give NaN in a loss that normalises.
        self.rows = row_of_slot.clamp(min=0)

    def spread(self, rows: Tensor) -> Tensor:
        return _Gather.apply(rows, self.rows, self.slots, None)

    def collect(self, slots: Tensor) -> Tensor:
        return _Gather.apply(slots, self.slots, self.rows, self.padding)


class Layout:
    """Moves one side of a batch between [tokens, dim] and its rectangle.

    If it skips no padding, `tokens` stays the two axes [batch, length].
    """

    def __init__(
        self, batch: int, length: int, heads: int, lengths: np.ndarray | None = None
    ) -> None:
        """`lengths` count the end token. Without them, it keeps the padding."""
        self.batch, self.length, self.heads = batch, length, heads
        if lengths is None:
            kept = np.ones(batch * length, bool)
        else:
            kept = (np.arange(length) < lengths[:, None]).ravel()
            # A CPU compiles kernels for each shape, so some padding stays, to round up the count.
            to_round_up = -int(lengths.sum()) % ROW_MULTIPLE
            kept[np.flatnonzero(~kept)[:to_round_up]] = True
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
            return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)
        rows = self._head_slots.spread(tokens.reshape(len(tokens) * self.heads, -1))
        return rows.view(self.batch, self.heads, self.length, -1)

    def join_heads(self, heads: Tensor) -> Tensor:
        """[batch, heads, length, head_dim] to [tokens, dim]."""
        if self._head_slots is None:
            return heads.transpose(1, 2).flatten(2)
        return self._head_slots.collect(heads.flatten(0, 2)).view(-1, self.heads * heads.size(3))


class StepLayout(Layout):
    """A step of cached decoding: one token for each row, so every move is only a view."""

    skips_padding = False

    def __init__(self, rows: int, heads: int) -> None:
        self.batch, self.length, self.heads = rows, 1, heads

    def tokens_of(self, rectangle: Tensor) -> Tensor:
        return rectangle.squeeze(1)

    def rectangle(self, tokens: Tensor) -> Tensor:
        return tokens.unsqueeze(1)

    def split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.view(self.batch, self.heads, 1, -1)

    def join_heads(self, heads: Tensor) -> Tensor:
        return heads.flatten(1)
