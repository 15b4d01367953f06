"""KL(truth ‖ model), summed along references that were drawn from the truth."""

from collections.abc import Iterator

import numpy as np
import torch

from lengthlab.corpus.encoded import Encoded
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.decoders.search.batching import in_batches
from lengthlab.models.interface import Predictor


def divergences(model: Predictor, truth: Predictor, data: Encoded) -> Iterator[Decoded]:
    """Each reference with the model's log-probability, and the divergence in nats as its remark."""

    def run(batch: np.ndarray, _: int) -> list[list[Hypothesis]]:
        part = data.take(batch)
        believed, true = model.start(part.source), truth.start(part.source)
        targets, lengths = torch.from_numpy(part.target.padded()), torch.tensor(part.target.lengths)
        log_probs, totals = torch.zeros(2, len(part), dtype=torch.float64)
        sentences = torch.arange(len(part))
        for place in range(targets.size(1)):
            rows, tokens = slice(0, len(sentences)), targets[sentences, place]
            ours, theirs = believed.log_probs(rows).cpu(), true.log_probs(rows)
            totals[sentences] += (theirs.exp() * (theirs - ours)).where(theirs.isfinite(), 0).sum(1)
            log_probs[sentences] += ours.gather(1, tokens[:, None])[:, 0]
            going_on = (lengths[sentences] > place).nonzero()[:, 0]
            sentences = sentences[going_on]
            if len(sentences):
                believed.extend(going_on.to(model.device), tokens[going_on].to(model.device))
                true.extend(going_on, tokens[going_on])
        found = zip(part.target, log_probs.tolist(), totals.tolist(), strict=True)
        return [[Hypothesis(tuple(ids), log_prob, remark=total)] for ids, log_prob, total in found]

    return in_batches(model, data.source, 500, run)
