"""A key-value cache that holds each token once, however many hypotheses share it.

Transformers' own cache keeps a whole copy of the prefix, and of the source, for every row. Exact
search has thousands of rows, so here its cache is put together for a block of rows at a time.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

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


def tensors_of(cache: Any) -> list[Tensor]:
    """Each layer's keys and then its values, all [rows, heads, length, head_dim]."""
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class NodePool:
    """A node is one token's keys and values in every layer. Nodes are numbered from 0."""

    def __init__(self, cache: DynamicCache) -> None:
        """Token t of row r of the cache becomes the node r * length + t."""
        first = tensors_of(cache)
        # Each is [nodes, heads, head_dim].
        self.tensors = [each.transpose(1, 2).flatten(0, 1).contiguous() for each in first]
        self.size = len(self.tensors[0])
        self.first_nodes = torch.arange(self.size, device=first[0].device).view(len(first[0]), -1)

    def reserve(self, count: int) -> int:
        """Make room for so many new nodes, and return the number of the first."""
        first, self.size = self.size, self.size + count
        for index, old in enumerate(self.tensors):
            if self.size > len(old):
                self.tensors[index] = old.new_empty(2 * self.size, *old.shape[1:])
                self.tensors[index][:first] = old[:first]
        return first

    def cache(self, nodes: Tensor, new_nodes: slice | None = None) -> DynamicCache:
        """The cache of the rows whose nodes are `nodes`, [rows, length].

        With `new_nodes`, a model may add one token to each row, and the pool keeps it there.
        """
        held = grown = RowNodes(nodes)
        if new_nodes:
            added = torch.arange(new_nodes.start, new_nodes.stop, device=nodes.device)
            grown = RowNodes(torch.cat([nodes, added[:, None]], 1))
        cache: Any = DynamicCache()
        pools = zip(self.tensors[::2], self.tensors[1::2], strict=True)
        cache.layers = [_PoolLayer(pair, held, grown, new_nodes) for pair in pools]
        return cache


class _PoolLayer(DynamicLayer):
    """One layer of such a cache. Its rows are `held` before the model's step, and `grown` after."""

    def __init__(
        self, pools: tuple[Tensor, Tensor], held: RowNodes, grown: RowNodes, new_nodes: slice | None
    ) -> None:
        super().__init__()
        self.pools, self.rows, self.grown, self.new_nodes = pools, held, grown, new_nodes
        self.keys, self.values = (along(pool, held) for pool in pools)
        self.is_initialized = True

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """Both are [rows, heads, 1, head_dim]."""
        assert self.new_nodes
        for pool, newest in zip(self.pools, (key_states, value_states), strict=True):
            pool[self.new_nodes] = newest.squeeze(2)
        self.rows = self.grown
        self.keys, self.values = (along(pool, self.rows) for pool in self.pools)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self.rows.nodes.size(1)
