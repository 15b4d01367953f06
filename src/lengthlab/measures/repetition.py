"""The share of an output's n-grams that are distinct, for many outputs at once."""

from typing import Literal

import numpy as np

from lengthlab.corpus.sequences import Sequences
from lengthlab.measures.interface import Measure, Metric, Outputs, Statistics, divided
from lengthlab.measures.registry import measure

ORDERS = range(1, 7)


@measure
class Repetition(Measure):
    """Unique n-grams, averaged over the outputs that have an n-gram."""

    kind: Literal["repetition"] = "repetition"
    needs_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        unique, has_ngram = outputs.mean_where_defined(unique_shares(outputs.word_ids))
        return {"unique": unique, "has_ngram": has_ngram}  # each [sentences, orders]

    def metrics(self) -> dict[str, Metric]:
        return {f"unique_{n}": _unique(n - 1) for n in ORDERS}


def _unique(column: int) -> Metric:
    return Metric(
        ("unique", "has_ngram"),
        lambda sums, _: divided(sums["unique"], sums["has_ngram"])[:, column],
        defined_for=lambda statistics: int(statistics["has_ngram"][:, column].sum()),
    )


def unique_shares(words: Sequences) -> np.ndarray:
    """[outputs, orders]: types over tokens, or NaN for an output shorter than n."""
    lengths, ids = words.lengths, words.values.astype(np.int64)
    base = int(ids.max(initial=0)) + 1
    owners = np.repeat(np.arange(len(words)), lengths)  # each word's output
    ends = words.offsets[1:]
    repeats = np.zeros((len(words), len(ORDERS)))
    # An n-gram can repeat only where its first n - 1 words do, so the work shrinks with n.
    # `starts` are where such n-grams begin. Those in one group share an output and n - 1 words.
    starts, groups = np.arange(len(ids)), owners
    for n in ORDERS:
        fits = starts + n <= ends[owners[starts]]
        starts, groups = starts[fits], groups[fits]
        keys = groups * base + ids[starts + n - 1]  # equal for equal n-grams of one output
        order = np.argsort(keys)
        keys, starts = keys[order], starts[order]
        again = np.diff(keys, prepend=-1) == 0
        repeats[:, n - 1] = np.bincount(owners[starts[again]], minlength=len(words))
        shared = again | np.roll(again, -1)  # the repeats, and their first occurrences
        starts, groups = starts[shared], np.cumsum(~again)[shared]
    ngrams = lengths[:, None] - np.arange(len(ORDERS))
    return np.where(ngrams > 0, 1 - repeats / np.maximum(ngrams, 1), np.nan)
