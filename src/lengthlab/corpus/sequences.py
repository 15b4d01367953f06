"""Many sequences of integers in two flat arrays, in memory or mapped from disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

VALUE, OFFSET = np.dtype("<i4"), np.dtype("<i8")


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences of any lengths, end to end. Sequence i is values[offsets[i] : offsets[i + 1]]."""

    values: np.ndarray
    offsets: np.ndarray  # [sequences + 1], from 0

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Sequences":
        offsets = np.zeros(len(lengths) + 1, OFFSET)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values.astype(VALUE, copy=False), offsets)

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Sequences":
        lengths = np.fromiter(map(len, rows), OFFSET, len(rows))
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), VALUE), lengths)

    @classmethod
    def joined(cls, parts: Sequence["Sequences"]) -> "Sequences":
        """The sequences of all the parts, in order."""
        parts = parts or [cls.of([])]
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def open(cls, stem: Path) -> "Sequences":
        values = stem.with_suffix(".values")
        return cls(
            np.memmap(values, VALUE, "r") if values.stat().st_size else np.empty(0, VALUE),
            np.memmap(stem.with_suffix(".offsets"), OFFSET, "r"),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[int]:
        row: list[int] = self.values[self.offsets[index] : self.offsets[index + 1]].tolist()
        return row

    def __iter__(self) -> Iterator[list[int]]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def lengths(self) -> np.ndarray:
        lengths = np.empty(len(self), VALUE)
        return np.subtract(self.offsets[1:], self.offsets[:-1], out=lengths, casting="unsafe")

    def take(self, rows: np.ndarray, lengths: np.ndarray | None = None) -> "Sequences":
        """The given rows, in memory, and cut to `lengths` if there are any."""
        starts = np.asarray(self.offsets[rows])
        if lengths is None:
            lengths = np.asarray(self.offsets[rows + 1]) - starts
        # For each value taken, how far its old place lies from its new one.
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.from_lengths(np.asarray(self.values[shifts + np.arange(len(shifts))]), lengths)

    def padded(self, end_token: int) -> np.ndarray:
        """[sequences, longest + 1], filled with the end token, so that every row ends in one."""
        padded = np.full((len(self), self.lengths.max(initial=0) + 1), end_token, np.int64)
        padded[np.arange(padded.shape[1]) < self.lengths[:, None]] = self.values
        return padded


def append_sequences(stem: Path, part: Sequences) -> None:
    """Add to the sequences on disk, or start them."""
    with (
        stem.with_suffix(".values").open("ab") as values,
        stem.with_suffix(".offsets").open("ab") as offsets,
    ):
        shifted = part.offsets + values.tell() // VALUE.itemsize
        if offsets.tell():
            shifted = shifted[1:]  # The file already ends in this part's first offset.
        offsets.write(shifted.tobytes())
        values.write(part.values.tobytes())


@dataclass(frozen=True, eq=False)
class NumberedWords(Sequences):
    """Lists of words as numbers, which index `spellings`."""

    spellings: Sequence[str] = ()


def numbered(outputs: Iterable[list[str]]) -> NumberedWords:
    """Lists of words as lists of numbers, with equal words given equal numbers."""
    ids: dict[str, int] = {}
    rows = Sequences.of([[ids.setdefault(word, len(ids)) for word in words] for words in outputs])
    return NumberedWords(rows.values, rows.offsets, list(ids))


def within(lengths: np.ndarray, span: tuple[int, int]) -> np.ndarray:
    """Which lengths lie in the span, both ends included."""
    return (lengths >= span[0]) & (lengths <= span[1])


def in_chunks(rows: np.ndarray, size: int = 50_000) -> Iterator[np.ndarray]:
    """The rows, so many at a time, to keep memory flat."""
    return (rows[start : start + size] for start in range(0, len(rows), size))
