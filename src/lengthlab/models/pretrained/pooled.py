"""Keys and values that a Transformers model takes for a tensor, while they stay in their pool.

Most models only hand their cache to torch's attention, which then reads the pool in place. Any
other use makes the copy that it needs, so no architecture has to know.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.models.paths import SparsePaths

# These say nothing of a tensor's values.
_DESCRIPTIONS = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "device", "ndim")),
    *(Tensor.size, Tensor.dim, Tensor.numel),
}


class RowNodes:
    """The nodes that each row sees. All layers share it, so their paths are made once."""

    def __init__(self, nodes: Tensor) -> None:
        self.nodes = nodes  # [rows, length]
        self._paths: dict[tuple[int, int], SparsePaths] = {}

    def paths(self, heads: int, queries: int) -> SparsePaths:
        if (heads, queries) not in self._paths:
            self._paths[heads, queries] = SparsePaths(self.nodes, heads, queries)
        return self._paths[heads, queries]


def along(pool: Tensor, rows: RowNodes) -> Tensor:
    """The pool's [nodes, heads, head_dim] as [rows, heads, length, head_dim]."""
    if not (pool.is_cpu and pool.dtype == torch.float32):  # Sparse products need both.
        return _gathered(pool, rows.nodes)
    (count, length), (_, heads, head_dim) = rows.nodes.shape, pool.shape
    pooled = pool.new_empty(()).expand(count, heads, length, head_dim).as_subclass(Pooled)
    pooled.pool, pooled.rows = pool, rows
    return pooled


def _gathered(pool: Tensor, nodes: Tensor) -> Tensor:
    return pool.index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)


class Pooled(Tensor):
    """It has a shape, but no values of its own. `along` makes one."""

    pool: Tensor
    rows: RowNodes

    @cached_property
    def copied(self) -> Tensor:
        """The tensor that it stands for."""
        return _gathered(self.pool, self.rows.nodes)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _DESCRIPTIONS:
            return super().__torch_function__(function, types, args, kwargs)
        if function is F.scaled_dot_product_attention and _is_plain(*args, **kwargs):
            return _attention(*args, **kwargs)
        return function(*_copied(args), **{key: _copied(each) for key, each in kwargs.items()})


def _copied(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_copied, argument))
    return argument.copied if isinstance(argument, Pooled) else argument


def _is_plain(*tensors: Tensor, is_causal: bool = False, dropout_p: float = 0.0, **_: Any) -> bool:
    """Whether `_attention` does all that this call of torch's attention asks for."""
    pooled = [isinstance(each, Pooled) for each in tensors]
    return pooled == [False, True, True] and not (is_causal or dropout_p)


def _attention(
    queries: Tensor,
    keys: Pooled,
    values: Pooled,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
    **_: Any,
) -> Tensor:
    """What torch's attention gives for the queries, [rows, query heads, places, head_dim]."""
    # Several query heads may share one head of keys, and then count as further queries of it.
    heads = keys.pool.size(1)
    grouped = queries.reshape(len(queries), heads, -1, queries.size(3))
    products = keys.rows.paths(heads, grouped.size(2)).products(grouped, keys.pool)
    scores = products.view(*queries.shape[:3], -1)  # [rows, query heads, places, length]
    scores = scores * (queries.size(3) ** -0.5 if scale is None else scale)
    # Each query sees at least its own token, or a source's first, so no row is all masked.
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.where(attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    mixed = values.rows.paths(heads, grouped.size(2)).mixture(scores.softmax(-1), values.pool)
    return mixed.view(*queries.shape[:3], -1)
