"""Variš & Bojar's length buckets."""

from typing import Literal

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.interface import ArrayView
from lengthlab.corpus.views.registry import view


def span_label(side: str, span: Span) -> str:
    """A bucket's name, as a view or a slice: target-11-20."""
    return f"{side}-{span[0]}-{span[1]}"


@view
class Bucket(ArrayView):
    """The training pairs whose `side` has a length in `span`, counted in pieces."""

    kind: Literal["bucket"] = "bucket"
    side: Literal["source", "target"]
    span: Span
    # Each of these buckets is cut to the target tokens of the smallest that has `min_pairs`.
    equal_among: tuple[Span, ...] = ()
    min_pairs: int = 1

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
        members = (within(data.lengths(self.side), span) for span in self.equal_among)
        budget = min(
            data.target.lengths[member].sum()
            for member in members
            if member.sum() >= self.min_pairs
        )
        np.random.default_rng(0).shuffle(rows)
        return np.sort(rows[np.cumsum(data.target.lengths[rows]) <= budget])
