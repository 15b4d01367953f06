"""Exact search as a decoder."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from lengthlab.config.recipes import BeamSize
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.outputs import Decoded, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.models.interface import Predictor


@decoder
class Exact(Decoder):
    """The most probable output, as far as `budget` prefixes for each sentence can prove it."""

    kind: Literal["exact"] = "exact"
    start_beam: BeamSize = 4
    budget: int = Field(20_000, ge=1, le=1_000_000)

    uses_seed = False

    @property
    def block_size(self) -> int | None:
        return None if self.plugin else 50

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        from lengthlab.decoders.search.batching import row_budget, search_distinct
        from lengthlab.decoders.search.exact import exact_search

        batch_size = min(
            predictor.capacity // (4 * self.budget),
            row_budget(predictor, sources, self.max_length) // self.start_beam,
        )
        return search_distinct(
            predictor, sources, batch_size, lambda batch: exact_search(predictor, batch, self)
        )

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {**super().statistics(chunk), "proven": chunk.proven_or_kl}
