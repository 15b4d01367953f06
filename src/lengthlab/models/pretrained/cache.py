"""A key-value cache that holds each token once, however many hypotheses share it.

Transformers' own cache keeps a whole copy of the prefix, and of the source, for every row. Exact
search has thousands of rows, so here its cache is put together for a block of rows at a time.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from lengthlab.models.pretrained.pooled import RowNodes, along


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
