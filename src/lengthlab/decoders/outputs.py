"""What a decoder returns, and its stored form.

outputs.npz holds numbered chunks, with a row for each distinct output of a sentence. The first row
of a sentence is the one that outputs.txt shows. Chunk 0 has these members:

    0/sentence          the test sentence, from 0; in no fixed order
    0/length, 0/tokens  the pieces in each output, and all their ids in a row, without the end token
    0/log_prob          the model's own, in nats, with the end unless capped; NaN for `generate`
    0/capped, 0/draws   whether it hit the cap; how often it was sampled
    0/remark            for `exact`, 1 if proven; for `forced`, the divergence

An id indexes `pieces` in the model's vocabulary.json. A pretrained model's ids are its tokeniser's,
and a served model's each hold three bytes of UTF-8, the first in the lowest place.
"""

import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lengthlab.corpus.sequences import Sequences

_CHUNK_OUTPUTS = 20_000
# The names of OutputChunk's columns in a file.
_STORED_NAMES = ("sentence", "length", "log_prob", "capped", "draws", "remark", "tokens")


class Hypothesis(NamedTuple):
    """One output for one source."""

    tokens: tuple[int, ...]  # without the end token
    log_prob: float  # the model's own, with the end token's unless capped
    capped: bool = False  # cut off at the length limit
    draws: int = 1  # how often it was sampled; with 0, it is stored and not measured
    proven: bool = False  # by exact search, to be the most probable output
    kl: float = 0.0  # for a reference, the model's divergence from the truth along it


@dataclass(frozen=True, eq=False)
class Samples(Sequence[Hypothesis]):
    """One source's distinct samples, as arrays. Each becomes a Hypothesis only if it is read."""

    sequences: Sequences
    log_probs: np.ndarray
    capped: np.ndarray
    draws: np.ndarray

    def __len__(self) -> int:
        return len(self.draws)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        if isinstance(row, range):
            return [self[number] for number in row]
        facts = (column[row].item() for column in (self.log_probs, self.capped, self.draws))
        return Hypothesis(tuple(self.sequences[row]), *facts)


# A test sentence's index and its outputs. The first is the one that BLEU and chrF judge.
Decoded = tuple[int, Sequence[Hypothesis]]


def first_outputs(decoded: Iterable[Decoded]) -> list[Hypothesis]:
    """Each sentence's first output, in the order of the sentences."""
    outputs = dict(decoded)
    return [outputs[index][0] for index in range(len(outputs))]


class OutputChunk(NamedTuple):
    """One row for each distinct output. A sentence's rows are adjacent, and in one chunk."""

    sentence: np.ndarray
    length: np.ndarray
    log_prob: np.ndarray
    capped: np.ndarray
    draws: np.ndarray
    proven_or_kl: np.ndarray  # No decoder has both, so the stored format has one column.
    tokens: np.ndarray  # of all the rows, one after another

    @classmethod
    def of(cls, decoded: list[Decoded]) -> "OutputChunk":
        """The columns of these outputs."""
        indices, outputs = zip(*decoded, strict=True)
        sentence = np.repeat(indices, list(map(len, outputs)))
        if all(isinstance(samples, Samples) for samples in outputs):
            sequences = Sequences.joined([samples.sequences for samples in outputs])
            arrays = ((samples.log_probs, samples.capped, samples.draws) for samples in outputs)
            log_prob, capped, draws = map(np.concatenate, zip(*arrays, strict=True))
            either = np.zeros(len(sentence))
        else:
            tokens, *columns = zip(*chain.from_iterable(outputs), strict=True)
            sequences = Sequences.of(tokens)
            log_prob, capped, draws, proven, kl = map(np.array, columns)
            either = np.where(proven, 1.0, kl)
        return cls(sentence, sequences.lengths, log_prob, capped, draws, either, sequences.values)

    @property
    def sequences(self) -> Sequences:
        """Each row's ids."""
        return Sequences.from_lengths(self.tokens, self.length)

    @property
    def first_rows(self) -> np.ndarray:
        """The row at which each sentence begins."""
        return np.flatnonzero(np.diff(self.sentence, prepend=-1))

    def mean_over_draws(self, values: np.ndarray) -> np.ndarray:
        """Each sentence's mean of a value that is given for each row."""
        return mean_over_draws(values, self.first_rows, self.draws)

    def take(self, rows: np.ndarray) -> "OutputChunk":
        """A chunk of just these rows."""
        columns = {
            name: values[rows] for name, values in self._asdict().items() if name != "tokens"
        }
        return OutputChunk(**columns, tokens=self.sequences.take(rows).values)


def mean_over_draws(values: np.ndarray, first_rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Each sentence's mean, in which a row counts as often as it was drawn."""
    totals: np.ndarray = np.add.reduceat(values * draws, first_rows)
    return totals / np.add.reduceat(draws, first_rows)


def in_output_chunks(decoded: Iterable[Decoded]) -> Iterator[OutputChunk]:
    """Gather whole sentences into chunks, so that memory stays flat."""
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
    """Write an .npz file as a stream, with members named chunk/column."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, chunk in enumerate(chunks):
            for column, values in zip(_STORED_NAMES, chunk, strict=True):
                with archive.open(f"{number}/{column}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)


def read_outputs(path: Path, sentences: Collection[int] | None = None) -> Iterator[OutputChunk]:
    """The stored chunks. Given `sentences`, it unpacks only the chunks that hold one of them."""
    with np.load(path) as archive:
        for number in range(len(archive.files) // len(_STORED_NAMES)):
            columns = (archive[f"{number}/{column}"] for column in _STORED_NAMES)
            if sentences is None:
                yield OutputChunk(*columns)
                continue
            wanted = np.isin(archive[f"{number}/sentence"], list(sentences))
            if wanted.any():
                yield OutputChunk(*columns).take(np.flatnonzero(wanted))
