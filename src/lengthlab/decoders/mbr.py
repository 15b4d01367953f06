"""Minimum Bayes risk decoding, with chrF as its utility."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.sample import Sample


@decoder
class Mbr(Sample):
    """Draws samples, and keeps the one that is most like the others."""

    kind: Literal["mbr"] = "mbr"  # type: ignore[assignment]
    count: int = Field(32, ge=1, le=1_000)

    @property
    def outputs_per_sentence(self) -> int:
        return 1

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        for index, drawn in super().run(task):
            samples = list(drawn)
            texts = [task.model.text(sample.tokens) for sample in samples]
            yield index, [least_risky(samples, texts)]

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        # One chosen output says nothing of mass or entropy.
        return Decoder.statistics(self, chunk)


def least_risky(samples: list[Hypothesis], texts: list[str]) -> Hypothesis:
    """The sample with the highest mean chrF against all the draws, itself among them."""
    from fastchrf import pairwise_chrf

    [utilities] = pairwise_chrf([texts], [texts])
    expected = np.array(utilities) @ np.array([sample.draws for sample in samples])
    return samples[int(expected.argmax())]._replace(draws=1)
