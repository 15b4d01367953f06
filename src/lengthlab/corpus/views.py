"""Views: the controlled changes to a corpus that the experiments compare."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from lengthlab.config.base import Settings, by_kind
from lengthlab.config.studies import Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences, in_chunks


def within(lengths: np.ndarray, span: Span) -> np.ndarray:
    return (lengths >= span[0]) & (lengths <= span[1])


def kept_words(words: Any, percent: int) -> Any:
    """ceil(words * percent / 100) in integers; floats give 56 for 55% of 100."""
    return (words * percent + 99) // 100


class View(Settings):
    """The corpus unchanged."""

    kind: str = "full"

    @property
    def label(self) -> str:
        return "full"

    @property
    def tags(self) -> int:
        """How many source ids it adds after the vocabulary's."""
        return 0

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        """The change to every split, and to text given for translation."""
        return data

    def training_chunks(self, data: Encoded, vocabulary_size: int) -> Iterator[Encoded]:
        for rows in in_chunks(self._training_rows(data)):
            yield self.applied(data.take(rows), vocabulary_size)

    def _training_rows(self, data: Encoded) -> np.ndarray:
        return np.arange(len(data))


class Prefix(View):
    kind: Literal["prefix"] = "prefix"
    percent: int

    @property
    def label(self) -> str:
        return f"prefix-{self.percent}"

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        rows = np.arange(len(data))
        sizes = data.word_sizes.take(rows, kept_words(data.word_sizes.lengths, self.percent))
        pieces = np.diff(np.concatenate([[0], np.cumsum(sizes.values)])[sizes.offsets])
        return Encoded(data.source.take(rows, pieces), data.target, sizes)


class Bucket(View):
    kind: Literal["bucket"] = "bucket"
    side: Literal["source", "target"]
    span: Span
    # Each of these buckets is cut to the target tokens of the smallest that has `min_pairs`.
    equal_among: tuple[Span, ...] = ()
    min_pairs: int = 1

    @property
    def label(self) -> str:
        return f"{self.side}-{self.span[0]}-{self.span[1]}"

    def members(self, data: Encoded) -> np.ndarray:
        return np.flatnonzero(within(data.lengths(self.side), self.span))

    def _training_rows(self, data: Encoded) -> np.ndarray:
        rows = self.members(data)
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


class Joined(View):
    """Consecutive pairs of a target bucket, joined until the target is long enough."""

    kind: Literal["joined"] = "joined"
    parts: Span
    span: Span

    @property
    def label(self) -> str:
        return f"joined-{self.parts[0]}-{self.parts[1]}-to-{self.span[0]}-{self.span[1]}"

    def training_chunks(self, data: Encoded, vocabulary_size: int) -> Iterator[Encoded]:
        group: list[int] = []
        total = 0
        for chunk in in_chunks(np.flatnonzero(within(data.target.lengths, self.parts))):
            rows: list[int] = []
            ends = [0]
            for row, length in zip(
                chunk.tolist(), data.target.lengths[chunk].tolist(), strict=True
            ):
                if total + length > self.span[1]:
                    continue
                group.append(row)
                total += length
                if total >= self.span[0]:
                    rows += group
                    ends.append(len(rows))
                    group, total = [], 0
            parts = data.take(np.array(rows, np.int64))
            sides = (parts.source, parts.target, parts.word_sizes)
            yield Encoded(*(Sequences(side.values, side.offsets[ends]) for side in sides))


class Tagged(View):
    """A tag for its length bucket before each source; longer sources get the last tag."""

    kind: Literal["tagged"] = "tagged"
    edges: tuple[int, ...]

    @property
    def label(self) -> str:
        return "tagged"

    @property
    def tags(self) -> int:
        return len(self.edges)

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        def prepended(sequences: Sequences, first: np.ndarray | int) -> Sequences:
            values = np.insert(sequences.values, sequences.offsets[:-1], first)
            return Sequences.from_lengths(values, sequences.lengths + 1)

        tags = vocabulary_size + np.searchsorted(self.edges[:-1], data.source.lengths)
        return Encoded(prepended(data.source, tags), data.target, prepended(data.word_sizes, 1))


parse_view = by_kind(
    {"full": View, "prefix": Prefix, "bucket": Bucket, "joined": Joined, "tagged": Tagged}
)
