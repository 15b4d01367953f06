"""A key-value cache that holds each token once, however many hypotheses share it.

Transformers' own cache keeps a whole copy of the prefix, and of the source, for every row. Exact
search has thousands of rows, so here its cache is put together for a block of rows at a time.
"""

from typing import Any

from torch import Tensor
from transformers import DynamicCache


def tensors_of(cache: Any) -> list[Tensor]:
    """Each layer's keys and then its values, all [rows, heads, length, head_dim]."""
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_of(tensors: list[Tensor]) -> DynamicCache:
    """The reverse of `tensors_of`. It copies nothing."""
    cache: Any = DynamicCache()
    for index, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys[:, :, :0], values[:, :, :0], index)
        cache.layers[index].keys, cache.layers[index].values = keys, values
    return cache


class NodePool:
    """A node is one token's keys and values in every layer. Nodes are numbered from 0."""

    def __init__(self, first: list[Tensor]) -> None:
        """Token t of row r of `first` becomes the node r * length + t."""
        # Each is [nodes, heads, head_dim].
        self.tensors = [each.transpose(1, 2).flatten(0, 1).contiguous() for each in first]
        self.size = len(self.tensors[0])

    def reserve(self, count: int) -> int:
        """Make room for so many new nodes, and return the number of the first."""
        first, self.size = self.size, self.size + count
        for index, old in enumerate(self.tensors):
            if self.size > len(old):
                self.tensors[index] = old.new_empty(2 * self.size, *old.shape[1:])
                self.tensors[index][:first] = old[:first]
        return first

    def gather(self, paths: Tensor) -> DynamicCache:
        """The cache of the prefixes whose nodes are `paths`, [rows, length]."""
        nodes = paths.flatten()
        taken = (each.index_select(0, nodes).unflatten(0, paths.shape) for each in self.tensors)
        return cache_of([each.transpose(1, 2) for each in taken])

    def store_last(self, cache: DynamicCache, first_node: int) -> None:
        """Keep the newest token of each of the cache's rows, in consecutive nodes."""
        for pool, tensor in zip(self.tensors, tensors_of(cache), strict=True):
            pool[first_node : first_node + len(tensor)] = tensor[:, :, -1]
