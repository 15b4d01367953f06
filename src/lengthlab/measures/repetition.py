"""The share of an output's n-grams that are distinct, for many outputs at once."""

import numpy as np

from lengthlab.corpus.sequences import Sequences

ORDERS = range(1, 7)


def unique_shares(words: Sequences) -> np.ndarray:
    """[outputs, orders]: types over tokens, or NaN for an output shorter than n."""
    lengths, ids = words.lengths, words.values.astype(np.int64)
    base = int(ids.max(initial=0)) + 1
    owners = np.repeat(np.arange(len(words)), lengths)
    ends = words.offsets[1:]
    repeats = np.zeros((len(words), len(ORDERS)))
    # An n-gram can repeat only where its first n - 1 words do, so the work shrinks with n.
    starts, groups = np.arange(len(ids)), owners
    for n in ORDERS:
        fits = starts + n <= ends[owners[starts]]
        starts, groups = starts[fits], groups[fits]
        keys = groups * base + ids[starts + n - 1]
        order = np.argsort(keys)
        keys, starts = keys[order], starts[order]
        again = np.diff(keys, prepend=-1) == 0
        repeats[:, n - 1] = np.bincount(owners[starts[again]], minlength=len(words))
        shared = again | np.roll(again, -1)
        starts, groups = starts[shared], np.cumsum(~again)[shared]
    ngrams = lengths[:, None] - np.arange(len(ORDERS))
    return np.where(ngrams > 0, 1 - repeats / np.maximum(ngrams, 1), np.nan)
