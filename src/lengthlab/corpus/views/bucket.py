"""Variš & Bojar's length buckets, and sources that are tagged with theirs."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from lengthlab.config.base import Positive, SomeOf, Span
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.sequences import Sequences, within
from lengthlab.corpus.views.interface import ArrayView, TextTools
from lengthlab.corpus.views.registry import view


def span_label(side: str, span: Span) -> str:
    """A bucket's name, as a view or a slice: target-11-20."""
    return f"{side}-{span[0]}-{span[1]}"


def least_tokens(data: Encoded, side: str, spans: Iterable[Span], min_pairs: int) -> float:
    """The target tokens of the smallest of these buckets that has `min_pairs`."""
    masks = (within(data.lengths(side), span) for span in spans)
    tokens = (data.target.lengths[mask].sum() for mask in masks if mask.sum() >= min_pairs)
    return float(min(tokens, default=math.inf))


def cut_to(budget: float, lengths: np.ndarray) -> np.ndarray:
    """The places, in rising order, of a random choice of these lengths that stays in the budget."""
    places = np.random.default_rng(0).permutation(len(lengths))
    return np.sort(places[np.cumsum(lengths[places]) <= budget])


@view
class Bucket(ArrayView):
    """The training pairs whose `side` has a length in `span`, counted in pieces."""

    kind: Literal["bucket"] = "bucket"
    side: Literal["source", "target"]
    """The model trains on the pairs whose source or target has a length in the span."""
    span: Span
    """The least and the greatest length, in pieces."""
    equal_among: tuple[Span, ...] = ()
    """It is cut to the target pieces of the smallest of these buckets."""
    min_pairs: int = 1
    """A bucket with fewer does not count as the smallest."""

    @property
    def label(self) -> str:
        return span_label(self.side, self.span)

    def _members(self, data: Encoded) -> np.ndarray:
        return np.flatnonzero(within(data.lengths(self.side), self.span))

    def summary(self, data: Encoded) -> dict[str, int]:
        return {"pairs_before_cut": len(self._members(data))}

    def training_rows(self, data: Encoded) -> np.ndarray:
        rows = self._members(data)
        if not self.equal_among or len(rows) < self.min_pairs:
            return rows
        budget = least_tokens(data, self.side, self.equal_among, self.min_pairs)
        return rows[cut_to(budget, data.target.lengths[rows])]


@view
class Tagged(ArrayView):
    """A tag for its length bucket before each source; longer sources get the last tag."""

    kind: Literal["tagged"] = "tagged"
    edges: SomeOf[Positive]
    """Each source starts with a tag for its bucket. These are the buckets' greatest lengths."""

    @property
    def label(self) -> str:
        return self.kind

    @property
    def tags(self) -> int:
        return len(self.edges)

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        def prepended(sequences: Sequences, first: np.ndarray | int) -> Sequences:
            values = np.insert(sequences.values, sequences.offsets[:-1], first)
            return Sequences.from_lengths(values, sequences.lengths + 1)

        tags = vocabulary_size + self._buckets(data)
        return Encoded(prepended(data.source, tags), data.target, prepended(data.word_sizes, 1))

    def source_text(self, text: str, tools: TextTools) -> str:
        """The text after its bucket's edge, as in `20: ...`. A pretrained model has no tag ids."""
        [pair] = encode_pairs([(" ".join(tools.source.words(text)), "")], tools.pieces)
        return f"{sorted(self.edges)[self._buckets(pair)[0]]}: {text}"

    def _buckets(self, data: Encoded) -> np.ndarray:
        return np.searchsorted(sorted(self.edges)[:-1], data.source.lengths)
