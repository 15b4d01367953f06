"""How far a model is from the generated language's truth, as a decoder."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.lazy import torch
from lengthlab.models.interface import Predictor


class Forced(Decoder):
    """Follows the references. The `truth` baseline brings it; a config cannot name it."""

    kind: Literal["forced"] = "forced"
    writes_outputs = False

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        from lengthlab.models.baselines import TruePredictor

        codec = task.model.codec
        truth, references = TruePredictor.reading_as(codec), codec.encode_targets(task.references)
        return divergences(task.model.predictor, truth, task.sources, references)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {"kl": chunk.proven_or_kl}


_BATCH_SIZE = 500


def divergences(
    model: Predictor, truth: Predictor, sources: Sequences, references: Sequences
) -> Iterator[Decoded]:
    """Each reference, with the model's log-probability of it and the divergence in nats."""

    from lengthlab.decoders.search.batching import in_batches
    from lengthlab.models.teacher_forcing import along_targets

    def run(batch: np.ndarray, parts: int) -> list[list[Hypothesis]]:
        pairs = sources.take(batch), references.take(batch)
        log_probs, kls = torch.zeros(2, len(batch), dtype=torch.float64)
        steps = zip(along_targets(model, *pairs), along_targets(truth, *pairs), strict=True)
        for (sentences, tokens, believed), (_, _, true) in steps:
            # A token that the truth rules out adds nothing, where the formula gives NaN.
            kls[sentences] += (true.exp() * (true - believed)).where(true.isfinite(), 0).sum(1)
            log_probs[sentences] += believed.gather(1, tokens[:, None])[:, 0]
        found = zip(pairs[1], log_probs.tolist(), kls.tolist(), strict=True)
        return [[Hypothesis(tuple(ids), log_prob, kl=kl)] for ids, log_prob, kl in found]

    return in_batches(model, sources, _BATCH_SIZE, run)
