"""A key-value cache that holds each token once, however many hypotheses share it.

Transformers' own cache keeps a whole copy of the prefix, and of the source, for every row. Exact
search has thousands of rows, so here its cache is put together for a block of rows at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from lengthlab.models.paths import Paths, grown

# The functions of a tensor that do not read its values.
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "device", "ndim")),
    *(Tensor.size, Tensor.dim, Tensor.numel),
}


class NodePool:
    """The pool of nodes, numbered from 0. Each is one token's keys and values in every layer."""

    def __init__(self, cache: Any) -> None:
        """Token t of row r of Transformers' cache becomes the node r * length + t."""
        # Each layer's keys and then its values, from [rows, heads, length, head_dim] to
        # [nodes, heads, head_dim].
        cached = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
        self.tensors = [tensor.transpose(1, 2).flatten(0, 1).contiguous() for tensor in cached]
        self.size, rows = len(self.tensors[0]), len(cached[0])
        self.first_nodes = torch.arange(self.size, device=cached[0].device).view(rows, -1)

    def reserve(self, count: int) -> int:
        """Make room for `count` new nodes, and return the number of the first."""
        first, self.size = self.size, self.size + count
        for index, tensor in enumerate(self.tensors):
            if self.size > len(tensor):
                self.tensors[index] = grown(tensor, first, 2 * self.size)
        return first

    def cache(self, nodes: Tensor, new_nodes: slice | None = None) -> DynamicCache:
        """The cache of the rows whose nodes are `nodes`, [rows, length].

        With `new_nodes`, a model may add one token to each row, and the pool keeps it there.
        """
        before = after = RowNodes(nodes)
        if new_nodes:
            added = torch.arange(new_nodes.start, new_nodes.stop, device=nodes.device)
            after = RowNodes(torch.cat([nodes, added[:, None]], 1))
        cache: Any = DynamicCache()
        pools = zip(self.tensors[::2], self.tensors[1::2], strict=True)
        cache.layers = [_PoolLayer(pair, before, after, new_nodes) for pair in pools]
        return cache


class _PoolLayer(DynamicLayer):
    """One layer of `NodePool.cache`, with its rows' nodes before and after the model's step."""

    def __init__(
        self,
        pools: tuple[Tensor, Tensor],
        before: RowNodes,
        after: RowNodes,
        new_nodes: slice | None,
    ) -> None:
        super().__init__()
        self.pools, self.rows, self.after, self.new_nodes = pools, before, after, new_nodes
        self.keys, self.values = (rows_of(pool, before) for pool in pools)
        self.is_initialized = True

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """Store the newest token's keys and values, both [rows, heads, 1, head_dim]."""
        assert self.new_nodes
        for pool, newest in zip(self.pools, (key_states, value_states), strict=True):
            pool[self.new_nodes] = newest.squeeze(2)
        self.rows = self.after
        self.keys, self.values = (rows_of(pool, self.rows) for pool in self.pools)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self.rows.nodes.size(1)


class RowNodes:
    """The nodes that each row sees. All layers share it, so their paths are made once."""

    def __init__(self, nodes: Tensor) -> None:
        self.nodes = nodes  # [rows, length]
        self._paths: dict[tuple[int, int], Paths] = {}

    def paths(self, heads: int, queries: int) -> Paths:
        if (heads, queries) not in self._paths:
            self._paths[heads, queries] = Paths(self.nodes, heads, queries)
        return self._paths[heads, queries]


def rows_of(pool: Tensor, rows: RowNodes) -> Tensor:
    """The pool's [nodes, heads, head_dim] as [rows, heads, length, head_dim]."""
    if not (pool.is_cpu and pool.dtype == torch.float32):  # Sparse products need both.
        return _gathered(pool, rows.nodes)
    count, length = rows.nodes.shape
    _, heads, head_dim = pool.shape
    pooled = pool.new_empty(()).expand(count, heads, length, head_dim).as_subclass(Pooled)
    pooled.pool, pooled.rows = pool, rows
    return pooled


def _gathered(pool: Tensor, nodes: Tensor) -> Tensor:
    return pool.index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)


class Pooled(Tensor):
    """A stand-in for some rows' keys or values, made by `rows_of`.

    Attention reads them from the pool in place. Any other function of torch gets a copy.
    """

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
        if function in _METADATA:
            return super().__torch_function__(function, types, args, kwargs)
        if function is F.scaled_dot_product_attention and _can_attend_in_place(*args, **kwargs):
            return _attention(*args, **kwargs)
        copied_kwargs = {name: _copied(argument) for name, argument in kwargs.items()}
        return function(*_copied(args), **copied_kwargs)


def _copied(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_copied, argument))
    return argument.copied if isinstance(argument, Pooled) else argument


def _can_attend_in_place(
    *tensors: Tensor, is_causal: bool = False, dropout_p: float = 0.0, **_: Any
) -> bool:
    """Whether `_attention` does all that this call of torch's attention asks for."""
    pooled = [isinstance(tensor, Pooled) for tensor in tensors]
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
