"""What the trainer sees of a model: our Transformer, or a pretrained model to fine-tune."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences


def with_mask(sequences: Sequences, end_token: int) -> tuple[Tensor, Tensor]:
    """The ids, each row closed and padded by the end token, and a mask that is false on padding."""
    tokens = torch.from_numpy(sequences.padded(end_token))  # [batch, longest + 1]
    real = torch.arange(tokens.size(1)) <= torch.from_numpy(sequences.lengths)[:, None]
    return tokens, real


class Prediction(NamedTuple):
    """A forward pass, stopped before the output layer."""

    states: Tensor  # [sentences, longest target + 1, dim]: what predicts each token, and the end
    weight: Tensor  # of the output layer, [vocabulary, dim]
    bias: Tensor  # [vocabulary]


class Trainable(nn.Module):
    """A model that the trainer can train. A subclass defines `predict`."""

    recipe: CommonRecipe
    end_token: int

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, pairs: Encoded, rows: np.ndarray | None) -> None:
        """Get ready to train on these rows of the pairs, or on all. A resume calls it too."""

    def predict(self, sources: Sequences, targets: Sequences, for_loss: bool = True) -> Prediction:
        """The teacher-forced pass. Only a pass for a loss may use the targets' lengths."""
        raise NotImplementedError

    def score(self, sources: Sequences, targets: Sequences) -> Tensor:
        """Teacher-forced log-probabilities, [batch, length], with the end, and 0 for padding."""
        tokens, real = (tensor.to(self.device) for tensor in with_mask(targets, self.end_token))
        log_probs = F.linear(*self.predict(sources, targets, for_loss=False)).log_softmax(-1)
        return log_probs.gather(2, tokens[..., None])[..., 0].masked_fill(~real, 0)
