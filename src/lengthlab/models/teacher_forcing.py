"""Following given targets through the next-token interface, with any model."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.interface import Predictor, most_rows

_BATCH_TOKENS = 4_000


def along_targets(
    predictor: Predictor, sources: Sequences, targets: Sequences
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield a step for each position, up to the longest target's end token.

    A step holds the sentences that reach it, [rows]; their tokens there, [rows]; and the model's
    log-probabilities there, [rows, vocabulary]. All are on the CPU.
    """
    prefixes = predictor.start(sources)
    padded = torch.from_numpy(targets.padded(predictor.end_token))
    lengths, sentences = torch.tensor(targets.lengths), torch.arange(len(targets))
    for position in range(padded.size(1)):
        tokens = padded[sentences, position]
        yield sentences, tokens, prefixes.log_probs(slice(0, len(sentences))).cpu()
        going_on = (lengths[sentences] > position).nonzero()[:, 0]
        sentences = sentences[going_on]
        if len(sentences):
            prefixes.extend(going_on.to(predictor.device), tokens[going_on].to(predictor.device))


@torch.inference_mode()
def teacher_forced(
    predictor: Predictor, sources: Sequences, targets: Sequences
) -> list[np.ndarray]:
    """For each target, [tokens + 1, 2]: each token's log-probability, and that of ending there."""
    found: dict[int, np.ndarray] = {}
    # Each pair counts as at least so many tokens, which bounds the rows of a batch.
    least = -(-2 * _BATCH_TOKENS // most_rows(predictor))
    sizes = np.maximum(np.maximum(sources.lengths, targets.lengths) + 1, least)
    for batch in sorted_batches(sizes, _BATCH_TOKENS):
        own = targets.take(batch)
        scores = torch.zeros(len(batch), int(own.lengths.max()) + 1, 2)
        steps = along_targets(predictor, sources.take(batch), own)
        for position, (sentences, tokens, log_probs) in enumerate(steps):
            scores[sentences, position, 0] = log_probs.gather(1, tokens[:, None])[:, 0]
            scores[sentences, position, 1] = log_probs[:, predictor.end_token]
        for index, row, length in zip(batch.tolist(), scores.double(), own.lengths, strict=True):
            found[index] = row[: length + 1].numpy()
    return [found[index] for index in range(len(targets))]
