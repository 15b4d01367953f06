"""Sampling as a decoder."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lengthlab.config.base import Count, Share
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.models.interface import Predictor

SampleCount = Annotated[int, Field(ge=0, le=100_000)]
_BLOCK_SAMPLES = 32_000


@decoder
class Sample(Decoder):
    """`count` draws for each source, from the model as it is or from a sharpened version."""

    kind: Literal["sample"] = "sample"
    count: Annotated[SampleCount, Field(ge=1)] = 1
    temperature: float = Field(1.0, ge=1e-6, le=1e6)
    top_k: Count = 0
    top_p: float = Field(1.0, gt=0, le=1)
    epsilon: Share = 0.0

    @property
    def outputs_per_sentence(self) -> int:
        return self.count

    @property
    def block_size(self) -> int | None:
        return None if self.plugin else max(1, _BLOCK_SAMPLES // self.count)

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        if self.plugin:  # It may have a `search` of its own.
            return super().run(task)
        return self._drawn(task.model.predictor, task.sources, task.seed, task.place)

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        return self._drawn(predictor, sources, seed, lambda index: index)

    def _drawn(
        self, predictor: Predictor, sources: Sequences, seed: int, place: Callable[[int], int]
    ) -> Iterator[Decoded]:
        from lengthlab.decoders.search.batching import in_batches, row_budget
        from lengthlab.decoders.search.sampling import sample

        rows = row_budget(predictor, sources, self.max_length)

        def draw(batch: np.ndarray, parts: int) -> list[list[Hypothesis]]:
            seeds: list[tuple[int, ...]] = [(seed, place(index)) for index in batch.tolist()]
            return sample(predictor, sources.take(batch), self, seeds, max(1, rows // parts))

        return in_batches(predictor, sources, rows // self.count, draw, self.count)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        statistics = super().statistics(chunk)
        statistics["mass"] = np.add.reduceat(np.exp(chunk.log_prob), chunk.first_rows)
        statistics["distinct"] = np.diff(chunk.first_rows, append=len(chunk.draws)).astype(float)
        # Only draws from the model itself estimate its entropy.
        if self.temperature == 1 and self.top_p == 1 and not (self.top_k or self.epsilon):
            statistics["entropy"] = -statistics.pop("log_prob")
        return statistics
