"""Minimum Bayes risk with chrF."""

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
        for index, samples in super().run(task):
            yield index, [least_risky(samples, [task.model.text(each.tokens) for each in samples])]

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        """One chosen output says nothing of mass or entropy."""
        return Decoder.statistics(self, chunk)


def least_risky(samples: list[Hypothesis], texts: list[str]) -> Hypothesis:
    """The sample with the highest mean chrF against all the draws, itself among them."""
    from fastchrf import pairwise_chrf

    [utilities] = pairwise_chrf([texts], [texts])
    expected = np.array(utilities) @ np.array([each.draws for each in samples])
    return samples[int(expected.argmax())]._replace(draws=1)
