"""KL(truth ‖ model), summed along references that were drawn from the truth."""

from collections.abc import Iterator

import numpy as np
import torch

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.decoders.search.batching import in_batches
from lengthlab.models.interface import Predictor
from lengthlab.models.teacher_forcing import along_targets

_BATCH_SIZE = 500


def divergences(
    model: Predictor, truth: Predictor, sources: Sequences, references: Sequences
) -> Iterator[Decoded]:
    """Each reference, with the model's log-probability of it and the divergence in nats."""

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
