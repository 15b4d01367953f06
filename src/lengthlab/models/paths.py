"""A key-value cache whose rows share their entries, and attention over it.

The cache is a pool of nodes, each one token's key and value. A row's path lists the nodes that it
attends to: those of its prefix, or of its source. So when a search reorders or forks its
hypotheses, it moves a few integers and no key or value.
"""

import warnings
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.models.torch_internals import paired_dots

_FIRST_STEPS = 24  # A new pool has room for so many steps of its rows.


class KeyValuePool:
    """The nodes of one attention sublayer, numbered from 0."""

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        """Both are [nodes, heads, head_dim]."""
        # Held apart, the two are small enough for the allocator to reuse.
        self.keys, self.values, self.size = keys, values, len(keys)

    def append(self, keys: Tensor, values: Tensor) -> None:
        """Add a node for each row of these, [rows, heads, 1, head_dim]."""
        rows = keys.size(0)
        end = self.size + rows
        if end > self.keys.size(0):
            room = max(3 * end // 2, _FIRST_STEPS * rows)
            self.keys = grown(self.keys, self.size, room)
            self.values = grown(self.values, self.size, room)
        self.keys[self.size : end] = keys.squeeze(2)
        self.values[self.size : end] = values.squeeze(2)
        self.size = end


def grown(pool: Tensor, used: int, room: int) -> Tensor:
    """A tensor with room for more nodes, which starts with the pool's first `used` ones."""
    larger = pool.new_empty(room, *pool.shape[1:])
    larger[:used] = pool[:used]
    return larger


class Paths:
    """Attention that reads each row's nodes where they lie in the pool, on any device."""

    def __init__(self, nodes: Tensor, heads: int, queries: int = 1) -> None:
        """`nodes` is [rows, length]. Each head of each row has `queries` queries."""
        (rows, length), device = nodes.shape, nodes.device
        self.shape = (rows, heads, queries, length)
        # A sparse matrix with a row for each query, and a column for each (node, head).
        # With 2 heads, the path [3, 5] has the columns [6, 10] for head 0, and [7, 11] for head 1.
        head_of_query = torch.arange(heads, device=device)[:, None, None].expand(-1, queries, 1)
        self.columns = head_of_query.add(nodes[:, None, None], alpha=heads).reshape(-1)
        self.starts = torch.arange(0, len(self.columns) + 1, length, device=device)

    @cached_property
    def _query_of_column(self) -> Tensor:
        return torch.arange(len(self.columns), device=self.columns.device) // self.shape[-1]

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[rows, heads, queries, head_dim] and [pool, heads, head_dim] give `self.shape`."""
        queries, keys = queries.flatten(0, 2), keys.flatten(0, 1)
        if queries.is_cuda:  # One kernel, where the sparse product takes several calls to set up.
            return paired_dots(queries, self._query_of_column, keys, self.columns).view(self.shape)
        products, size = queries.new_zeros(self.shape), (len(queries), len(keys))
        with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors "beta"
            matrix = torch.sparse_csr_tensor(
                self.starts, self.columns, products.view(-1), size, check_invariants=False
            )
        torch.sparse.sampled_addmm(matrix, queries, keys.T, beta=0, out=matrix)
        return matrix.values().view(self.shape)

    def mixture(self, weights: Tensor, values: Tensor) -> Tensor:
        """Each query's weighted sum of its values, which is what an embedding bag computes."""
        mixed = F.embedding_bag(
            self.columns,
            values.flatten(0, 1),
            self.starts,
            mode="sum",
            per_sample_weights=weights.reshape(-1),
            include_last_offset=True,
        )
        return mixed.view(*self.shape[:3], -1)
