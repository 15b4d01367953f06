"""A small probability table behind the next-token interface, and brute force over it."""

from functools import cache
from itertools import product

import numpy as np
import torch

from lengthlab.corpus.sequences import Sequences

# Not our Transformer's 0, so that a search which assumed that one would fail.
EOS = 2


class Table:
    """A random next-token distribution for each source and prefix."""

    device = torch.device("cpu")
    capacity = 10**7
    end_token = EOS

    def __init__(self, outputs=4, eos_weight=0.5):
        self.vocabulary_size, self.eos_weight = outputs, eos_weight
        self.rows_run = 0
        self.next = cache(self._next)

    def _next(self, source, prefix):
        generator = np.random.default_rng([len(source), *source, len(prefix), *prefix])
        weights = generator.exponential(size=self.vocabulary_size) ** 2 + 1e-3
        weights[EOS] *= self.eos_weight
        return np.log(weights / weights.sum()).astype(np.float32)

    def start(self, sources):
        return _Rows(self, [(tuple(source), ()) for source in sources])

    def log_prob(self, source, tokens, capped=False):
        path = tokens if capped else (*tokens, EOS)
        return sum(float(self.next(source, path[:at])[path[at]]) for at in range(len(path)))

    def all_outputs(self, source, max_length):
        """{tokens: log-probability}; those of the greatest length are capped."""
        return {
            tokens: self.log_prob(source, tokens, length == max_length)
            for length in range(max_length + 1)
            for tokens in product(sorted(set(range(self.vocabulary_size)) - {EOS}), repeat=length)
        }


class _Rows:
    def __init__(self, table, rows):
        self.table, self.rows = table, rows
        table.rows_run += len(rows)

    def log_probs(self, rows):
        return torch.tensor(np.array([self.table.next(*row) for row in self.rows[rows]]))

    def extend(self, parents, tokens):
        pairs = zip(parents.tolist(), tokens.tolist(), strict=True)
        self.rows = [(self.rows[at][0], (*self.rows[at][1], token)) for at, token in pairs]
        self.table.rows_run += len(self.rows)


def sources(count):
    rows = [(number,) for number in range(count)]
    return rows, Sequences.of(rows)
