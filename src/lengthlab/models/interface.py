"""All that a search sees of a model."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.transformer.projection import ROW_MULTIPLE

# So many log-probabilities stay in a CPU's cache.
_CPU_BLOCK = 2**19


class Prefixes(Protocol):
    """Output prefixes of one length, a row each. At first there is an empty one for each source."""

    def log_probs(self, rows: slice) -> Tensor:
        """[rows, outputs] for the next token, in float32. The caller may overwrite it."""

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """Replace the rows: the new row i is the old row parents[i] followed by tokens[i]."""


class Predictor(Protocol):
    device: torch.device
    outputs: int
    capacity: int  # how many prefixes, over all lengths, it can hold at once

    def start(self, sources: Sequences) -> Prefixes: ...


def row_blocks(predictor: Predictor, rows: int) -> Iterator[slice]:
    multiples = max(1, _CPU_BLOCK // predictor.outputs // ROW_MULTIPLE)
    size = ROW_MULTIPLE * multiples if predictor.device.type == "cpu" else 8192
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
