"""How a beam ranks hypotheses of different lengths."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lengthlab.decoders.beam import Beam


@dataclass(frozen=True)
class Scorer:
    """log-probability / penalty(length) + reward * length, where length counts the end token."""

    beam: Beam

    @property
    def is_plain(self) -> bool:
        """Whether the score is the log-probability, which can only fall as an output grows."""
        return not (self.beam.length_penalty or self.beam.word_reward)

    def __call__(self, log_probs: Tensor, length: int | Tensor) -> Tensor:
        if self.is_plain:
            return log_probs
        base = (5 + length) / 6 if self.beam.penalty_form == "gnmt" else length
        return log_probs / base**self.beam.length_penalty + self.beam.word_reward * length

    def bound(self, log_probs: Tensor, length: int) -> Tensor:
        """The most that any continuation of these unfinished hypotheses could score."""
        if self.is_plain:
            return log_probs
        lengths = torch.arange(length, self.beam.max_length + 1, device=log_probs.device)
        return self(log_probs[..., None], lengths).amax(-1)
