"""What a decoder returns, and its stored form."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lengthlab.corpus.sequences import Sequences

_CHUNK_OUTPUTS = 20_000


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]  # without EOS
    log_prob: float  # the model's own, with EOS unless capped
    capped: bool = False
    draws: int = 1
    # A decoder's own number: 1 for a proven mode, or the divergence along a reference.
    remark: float = 0.0


# A test sentence's index and its outputs. The first is the one that BLEU and chrF judge.
Decoded = tuple[int, list[Hypothesis]]


class OutputChunk(NamedTuple):
    """One row for each distinct output. A sentence's rows are adjacent, and in one chunk."""

    sentence: np.ndarray
    length: np.ndarray
    log_prob: np.ndarray
    capped: np.ndarray
    draws: np.ndarray
    remark: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of(cls, decoded: list[Decoded]) -> "OutputChunk":
        rows = (output for _, outputs in decoded for output in outputs)
        tokens, *columns = zip(*rows, strict=True)
        sequences = Sequences.of(tokens)
        sentence = np.repeat([index for index, _ in decoded], [len(found) for _, found in decoded])
        log_prob, capped, draws, remark = map(np.array, columns)
        return cls(sentence, sequences.lengths, log_prob, capped, draws, remark, sequences.values)

    @property
    def sequences(self) -> Sequences:
        return Sequences.from_lengths(self.tokens, self.length)

    @property
    def first_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.sentence, prepend=-1))


def in_output_chunks(decoded: Iterable[Decoded]) -> Iterator[OutputChunk]:
    waiting: list[Decoded] = []
    rows = 0
    for sentence in decoded:
        waiting.append(sentence)
        rows += len(sentence[1])
        if rows >= _CHUNK_OUTPUTS:
            yield OutputChunk.of(waiting)
            waiting, rows = [], 0
    if waiting:
        yield OutputChunk.of(waiting)


def write_outputs(path: Path, chunks: Iterable[OutputChunk]) -> None:
    """An .npz file written as a stream, with members named chunk/column."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, chunk in enumerate(chunks):
            for column, values in chunk._asdict().items():
                with archive.open(f"{number}/{column}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)


def read_outputs(path: Path) -> Iterator[OutputChunk]:
    with np.load(path) as archive:
        for number in range(len(archive.files) // len(OutputChunk._fields)):
            yield OutputChunk(*(archive[f"{number}/{column}"] for column in OutputChunk._fields))


def outputs_of(path: Path, sentence: int) -> list[list[int]]:
    """One sentence's distinct outputs, read without unpacking the other chunks."""
    with np.load(path) as archive:
        for number in range(len(archive.files) // len(OutputChunk._fields)):
            if len(rows := np.flatnonzero(archive[f"{number}/sentence"] == sentence)):
                tokens, lengths = archive[f"{number}/tokens"], archive[f"{number}/length"]
                return list(Sequences.from_lengths(tokens, lengths).take(rows))
    return []
