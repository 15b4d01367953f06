"""A key-value cache whose rows share their entries, and attention over it.

The cache is a pool of nodes, each one token's key and value. A row's path lists the nodes that it
attends to: those of its prefix, or of its source. So when a search reorders or forks its
hypotheses, it moves a few integers and no key or value.
"""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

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


class GatheredPaths:
    """Attention that copies each row's nodes out of the pool. It runs on any device."""

    def __init__(self, nodes: Tensor, heads: int) -> None:
        self.nodes = nodes  # [rows, length]

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[rows, heads, 1, head_dim] and [pool, heads, head_dim] give [rows, heads, 1, length]."""
        return queries @ keys[self.nodes].permute(0, 2, 3, 1)

    def mixture(self, weights: Tensor, values: Tensor) -> Tensor:
        """[rows, heads, 1, length] and [pool, heads, head_dim] give [rows, heads, 1, head_dim]."""
        return weights @ values[self.nodes].transpose(1, 2)


class SparsePaths:
    """Attention that reads the pool in place, which is several times as fast on a CPU."""

    def __init__(self, nodes: Tensor, heads: int, queries: int = 1) -> None:
        """`nodes` is [rows, length]. Each head of each row has `queries` queries."""
        rows, length = nodes.shape
        self.shape = (rows, heads, queries, -1)
        # A sparse matrix with a row for each query, and a column for each (node, head).
        # With 2 heads, the path [3, 5] has the columns [6, 10] for head 0, and [7, 11] for head 1.
        head_of_query = torch.arange(heads).repeat_interleave(queries)
        self.columns = (nodes[:, None] * heads + head_of_query[:, None]).view(-1)
        self.starts = torch.arange(0, len(self.columns) + 1, length)
        self.zeros = torch.zeros(len(self.columns))

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The product of queries and keys, computed only where the sparse matrix has an entry."""
        queries, keys = queries.flatten(0, 2), keys.flatten(0, 1)
        size = (len(queries), len(keys))
        with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors "beta"
            pattern = torch.sparse_csr_tensor(
                self.starts, self.columns, self.zeros, size, check_invariants=False
            )
        products = torch.sparse.sampled_addmm(pattern, queries, keys.T, beta=0)
        return products.values().view(self.shape)

    def mixture(self, weights: Tensor, values: Tensor) -> Tensor:
        """Each row's weighted sum of its values, which is what an embedding bag computes."""
        mixed = F.embedding_bag(
            self.columns,
            values.flatten(0, 1),
            self.starts,
            mode="sum",
            per_sample_weights=weights.reshape(-1),
            include_last_offset=True,
        )
        return mixed.view(self.shape)


Paths = GatheredPaths | SparsePaths
