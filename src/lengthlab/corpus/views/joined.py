"""Long training pairs made of short ones."""

import math
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, compress, islice
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from lengthlab.config.base import Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair, joined_pair
from lengthlab.corpus.sequences import Sequences, in_chunks, within
from lengthlab.corpus.views.bucket import cut_to, least_tokens
from lengthlab.corpus.views.interface import ArrayView, TextTools, texts_at
from lengthlab.corpus.views.registry import view
from lengthlab.corpus.vocabulary import Vocabulary

_JOINS_IN_A_CHUNK = 10_000
# Like a stage's version, but for this view alone.
_PACKING_VERSION = 2
# Packing ends after a pass that joins less than this share of its pairs.
_LEAST_GAIN = 0.01


@view
class Joined(ArrayView):
    """Pairs whose targets' lengths are in `parts`, joined until they reach `span`."""

    kind: Literal["joined"] = "joined"
    parts: Span
    """The span of target lengths whose pairs are joined."""
    span: Span
    """The span that the joins reach."""
    equal_among: tuple[Span, ...] = ()
    """They are cut to the target pieces of the smallest of these target buckets."""
    min_pairs: int = 1
    """A bucket with fewer does not count as the smallest."""

    @property
    def label(self) -> str:
        return f"joined-{self.parts[0]}-{self.parts[1]}-to-{self.span[0]}-{self.span[1]}"

    @model_validator(mode="after")
    def _can_be_joined(self) -> Self:
        if cause := why_unjoinable(self.parts, self.span):
            raise ValueError(cause)
        return self

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "packing": _PACKING_VERSION}

    def _part_rows(self, data: Encoded) -> np.ndarray:
        return np.flatnonzero(within(data.target.lengths, self.parts))

    def summary(self, data: Encoded) -> dict[str, int]:
        lengths = data.target.lengths[self._part_rows(data)]
        counts = {"part_pairs": len(lengths), "part_tokens": int(lengths.sum())}
        if self.equal_among:
            joins = self._join_lengths(data)
            counts |= {"pairs_before_cut": len(joins), "tokens_before_cut": int(joins.sum())}
        return counts

    def _join_lengths(self, data: Encoded) -> np.ndarray:
        """It packs them anew, as a large corpus has too many joins to hold as lists."""
        targets = data.target.lengths
        return np.fromiter((targets[rows].sum() for rows in self._all_groups(data)), np.int64)

    def _groups(self, data: Encoded) -> Iterator[list[int]]:
        """The rows of each join that is kept."""
        if not self.equal_among:
            return self._all_groups(data)
        lengths = self._join_lengths(data)
        budget = least_tokens(data, "target", self.equal_among, self.min_pairs)
        is_kept = np.isin(np.arange(len(lengths)), cut_to(budget, lengths))
        return compress(self._all_groups(data), is_kept)

    def _all_groups(self, data: Encoded) -> Iterator[list[int]]:
        """The rows of each join. What one pass leaves over is packed again."""
        rows = self._part_rows(data)
        while len(rows):
            left_over = yield from _packed(rows, data.target.lengths, self.span)
            if len(left_over) > (1 - _LEAST_GAIN) * len(rows):
                return
            rows = left_over

    def training_chunks(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[Encoded]:
        groups = self._groups(data)
        while chunk := list(islice(groups, _JOINS_IN_A_CHUNK)):
            # Dropping the offsets inside each group joins its pairs.
            parts = data.take(np.fromiter(chain.from_iterable(chunk), np.int64))
            ends = np.cumsum([0, *map(len, chunk)])
            sides = (parts.source, parts.target, parts.word_sizes)
            yield Encoded(*(Sequences(side.values, side.offsets[ends]) for side in sides))

    def training_texts(
        self, texts: Iterable[TextPair], data: Encoded, tools: TextTools
    ) -> Iterator[TextPair]:
        rows = self._part_rows(data).tolist()
        parts = dict(zip(rows, texts_at(texts, rows), strict=True))
        for group in self._groups(data):
            yield joined_pair(parts[row] for row in group)


def why_unjoinable(parts: Span, span: Span) -> str | None:
    """Why no lengths from `parts` can add up to one in `span`, or None if some can."""
    (shortest, longest), (least, most) = parts, span
    if max(1, shortest) <= longest and least <= most:
        fewest_parts = max(1, math.ceil(least / longest))
        if fewest_parts * shortest <= most:
            return None
    return f"no targets of {shortest} to {longest} pieces add up to between {least} and {most}"


def _packed(
    rows: np.ndarray, lengths: np.ndarray, span: Span
) -> Generator[list[int], None, np.ndarray]:
    """Yield the rows of each join, and return the rows that are left over.

    Pairs are joined in their order. One that fits no unfinished join starts another, so a join
    that waits for a rare length holds up no other.
    """
    least = span[0]
    chance = _chances_to_finish(lengths[rows], span)
    unfinished: dict[int, list[list[int]]] = {}  # by their totals
    for chunk in in_chunks(rows):
        for row, length in zip(chunk.tolist(), lengths[chunk].tolist(), strict=True):
            # The totals of the joins that could still be finished with this pair. 0 is a new one.
            fitting = [total for total in (*unfinished, 0) if chance[total + length]]
            if not fitting:
                continue
            finished = [total for total in fitting if total + length >= least]
            # Finish the join that is hardest to finish otherwise, or else add to the longest.
            total = min(finished, key=chance.__getitem__) if finished else max(fitting)
            group = []
            if total in unfinished:
                group = unfinished[total].pop()
                if not unfinished[total]:
                    del unfinished[total]
            group.append(row)
            if finished:
                yield group
            else:
                unfinished.setdefault(total + length, []).append(group)

    left_over = (row for groups in unfinished.values() for group in groups for row in group)
    return np.sort(np.fromiter(left_over, np.int64))


def _chances_to_finish(lengths: np.ndarray, span: Span) -> list[float]:
    """For each total of pieces, the chance that adding random `lengths` brings it into the span."""
    least, most = span
    distinct, counts = np.unique(lengths, return_counts=True)
    shares = dict(zip(distinct.tolist(), (counts / len(lengths)).tolist(), strict=True))
    chance = [1.0 if least <= total <= most else 0.0 for total in range(most + max(shares) + 1)]
    for total in reversed(range(least)):
        chance[total] = sum(share * chance[total + length] for length, share in shares.items())
    return chance
