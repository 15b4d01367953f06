"""Batches of about equal token counts."""

from itertools import pairwise

import numpy as np

from lengthlab.corpus.encoded import Encoded

# Sorting inside pools keeps memory flat on a corpus of tens of millions of pairs.
_POOL_PAIRS = 1_000_000


def pair_sizes(data: Encoded) -> np.ndarray:
    """The longer side of each pair, with its EOS."""
    return np.maximum(data.source.lengths, data.target.lengths) + 1


def cut_points(sizes: np.ndarray, budget: int) -> list[int]:
    """Cut so that count times longest fits the budget. A pair over it is a batch alone."""
    cuts = [0]
    while (start := cuts[-1]) < len(sizes):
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
    return [order[start:stop] for start, stop in pairwise(cut_points(sizes[order], budget))]


def epoch_batches(
    sizes: np.ndarray, budget: int, seed: int, epoch: int, sort_keys: np.ndarray | None = None
) -> list[np.ndarray]:
    """A function of its arguments alone, so a resumed run needs no stored order."""
    generator = np.random.default_rng([seed, epoch])
    order = np.arange(len(sizes), dtype=np.int32)
    generator.shuffle(order)
    pools = (order[start : start + _POOL_PAIRS] for start in range(0, len(order), _POOL_PAIRS))
    keys = sizes if sort_keys is None else sort_keys
    batches = [
        pool[rows] for pool in pools for rows in sorted_batches(sizes[pool], budget, keys[pool])
    ]
    return [batches[index] for index in generator.permutation(len(batches))]
