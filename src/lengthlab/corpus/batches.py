"""Batches of about equal token counts."""

from itertools import pairwise

import numpy as np

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import in_chunks

# Sorting inside pools keeps memory flat on a corpus of tens of millions of pairs.
_POOL_PAIRS = 1_000_000


def pair_sizes(data: Encoded) -> np.ndarray:
    """The length of each pair's longer side, with its EOS."""
    return np.maximum(data.source.lengths, data.target.lengths) + 1


def _cut_points(sizes: np.ndarray, budget: int) -> list[int]:
    """Where to cut so that each batch's count times its longest item fits the budget.

    An item over the budget is a batch alone.
    """
    cuts = [0]
    while cuts[-1] < len(sizes):
        start = cuts[-1]
        window = sizes[start : start + budget // int(sizes[start])]
        longest_so_far = np.maximum.accumulate(window)
        fitting = np.count_nonzero(longest_so_far * np.arange(1, len(window) + 1) <= budget)
        cuts.append(start + max(int(fitting), 1))
    return cuts


def sorted_batches(
    sizes: np.ndarray, budget: int, sort_keys: np.ndarray | None = None
) -> list[np.ndarray]:
    """The indices of each batch, from the shortest items to the longest, or by rising keys."""
    order = np.argsort(sizes if sort_keys is None else sort_keys, kind="stable")
    return [order[start:stop] for start, stop in pairwise(_cut_points(sizes[order], budget))]


def epoch_batches(
    sizes: np.ndarray, budget: int, seed: int, epoch: int, sort_keys: np.ndarray | None = None
) -> list[np.ndarray]:
    """An epoch's shuffled batches. The arguments decide them, so a resumed run stores no order."""
    generator = np.random.default_rng([seed, epoch])
    order = np.arange(len(sizes), dtype=np.int32)
    generator.shuffle(order)
    keys = sizes if sort_keys is None else sort_keys
    batches = [
        pool[rows]
        for pool in in_chunks(order, _POOL_PAIRS)
        for rows in sorted_batches(sizes[pool], budget, keys[pool])
    ]
    return [batches[index] for index in generator.permutation(len(batches))]
