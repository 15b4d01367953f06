"""Attention over a pool of keys and values, where each row lists the nodes that it may see.

A row's path is its own prefix, or its source sentence. Rows share nodes, so when a search
reorders or forks its hypotheses it moves a few integers and no key or value.
"""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor


class GatheredPaths:
    """Copies each row's nodes out. Plain operations, for any device."""

    def __init__(self, nodes: Tensor, heads: int) -> None:
        self.nodes = nodes  # [rows, length]

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[rows, heads, 1, head_dim] and [pool, heads, head_dim] give [rows, heads, 1, length]."""
        return queries @ keys[self.nodes].permute(0, 2, 3, 1)

    def mixture(self, weights: Tensor, values: Tensor) -> Tensor:
        """[rows, heads, 1, length] and [pool, heads, head_dim] give [rows, heads, 1, head_dim]."""
        return weights @ values[self.nodes].transpose(1, 2)


class SparsePaths:
    """The same, reading the pool in place. Several times as fast on a CPU."""

    def __init__(self, nodes: Tensor, heads: int, queries: int = 1) -> None:
        """Each head of each row has so many queries."""
        rows, length = nodes.shape
        self.shape = (rows, heads, queries, -1)
        # A sparse matrix with a row for each query, and a column for each (node, head).
        # With 2 heads, the path [3, 5] has the columns [6, 10] for head 0, and [7, 11] for head 1.
        head_of_query = torch.arange(heads).repeat_interleave(queries)
        self.columns = (nodes[:, None] * heads + head_of_query[:, None]).view(-1)
        self.starts = torch.arange(0, len(self.columns) + 1, length)
        self.zeros = torch.zeros(len(self.columns))

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The product of queries and keys, computed only where that matrix has an entry."""
        queries, keys = queries.flatten(0, 2), keys.flatten(0, 1)
        with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors "beta"
            pattern = torch.sparse_csr_tensor(
                self.starts,
                self.columns,
                self.zeros,
                (len(queries), len(keys)),
                check_invariants=False,
            )
        return (
            torch.sparse.sampled_addmm(pattern, queries, keys.T, beta=0).values().view(self.shape)
        )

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
