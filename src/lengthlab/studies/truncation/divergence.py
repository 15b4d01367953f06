"""How far a model is from the generated language's truth, as a decoder."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.search import in_batches
from lengthlab.lazy import torch
from lengthlab.models.interface import Predictor, along_targets
from lengthlab.models.kinds.baselines import TruePredictor

_BATCH_SIZE = 500


class Forced(Decoder):
    """Follows the references. The `truth` baseline brings it; a config cannot name it."""

    kind: Literal["forced"] = "forced"
    writes_outputs = False

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        codec = task.model.codec
        truth, references = TruePredictor.reading_as(codec), codec.encode_targets(task.references)
        return divergences(task.model.predictor, truth, task.sources, references)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {"kl": chunk.proven_or_kl}


def divergences(
    model: Predictor, truth: Predictor, sources: Sequences, references: Sequences
) -> Iterator[Decoded]:
    """Each reference, with the model's log-probability of it and the divergence in nats."""

    def follow(batch: np.ndarray, parts: int) -> list[list[Hypothesis]]:
        inputs, targets = sources.take(batch), references.take(batch)
        log_probs, kls = torch.zeros(2, len(batch), dtype=torch.float64)
        model_steps = along_targets(model, inputs, targets)
        true_steps = along_targets(truth, inputs, targets)
        # `believed` and `true` are the next token's log-probabilities, [sentences, vocabulary].
        for (sentences, tokens, believed), (*_, true) in zip(model_steps, true_steps, strict=True):
            # A token that the truth rules out adds nothing, where the formula gives NaN.
            kls[sentences] += (true.exp() * (true - believed)).where(true.isfinite(), 0).sum(1)
            log_probs[sentences] += believed.gather(1, tokens[:, None])[:, 0]
        rows = zip(targets, log_probs.tolist(), kls.tolist(), strict=True)
        return [[Hypothesis(tuple(ids), log_prob, kl=kl)] for ids, log_prob, kl in rows]

    return in_batches(model, sources, _BATCH_SIZE, follow)
