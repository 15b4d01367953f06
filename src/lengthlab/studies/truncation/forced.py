"""The decoder that measures a model's divergence from the generated language's truth."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, OutputChunk


class Forced(Decoder):
    """Follows the references. The `truth` baseline brings it; a config cannot name it."""

    kind: Literal["forced"] = "forced"
    writes_outputs = False

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        from lengthlab.decoders.search.divergence import divergences
        from lengthlab.models.baselines.truth import TruePredictor

        codec = task.model.codec
        truth, references = TruePredictor.reading_as(codec), codec.encode_targets(task.references)
        return divergences(task.model.predictor, truth, task.sources, references)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {"kl": chunk.proven_or_kl}
