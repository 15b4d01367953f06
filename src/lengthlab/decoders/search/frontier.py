"""The unfinished hypotheses of a search, for a batch of sources."""

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.models.devices import sent_to
from lengthlab.models.interface import Predictor


class Frontier:
    """A row for each unfinished hypothesis. All have one length, and are ordered by sentence.

    Its tensors are on the host, where a search keeps its books. Only the model is on the device.
    """

    def __init__(self, predictor: Predictor, sources: Sequences) -> None:
        self.prefixes, self.end_token = predictor.start(sources), predictor.end_token
        self.device = predictor.device
        self.sentences = torch.arange(len(sources))  # [rows]
        self.tokens = self.sentences.new_empty(len(sources), 0)  # [rows, length]
        self.log_probs = torch.zeros(len(sources), dtype=torch.float64)

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def length(self) -> int:
        return self.tokens.size(1)

    def extend(self, parents: Tensor, tokens: Tensor, log_probs: Tensor) -> None:
        """The new row i is the old row parents[i] followed by tokens[i], at log_probs[i] in all."""
        self.sentences = self.sentences.index_select(0, parents)
        self.tokens = torch.cat([self.tokens.index_select(0, parents), tokens[:, None]], 1)
        self.log_probs = log_probs
        if len(parents):
            self.prefixes.extend(sent_to(self.device, parents), sent_to(self.device, tokens))

    def hypotheses(self, parents: Tensor, tokens: Tensor, log_probs: Tensor) -> list[Hypothesis]:
        """Finish these extensions. Those with no end token have reached the length limit."""
        rows = zip(self.tokens[parents].tolist(), tokens.tolist(), log_probs.tolist(), strict=True)
        return [
            Hypothesis(tuple(prefix), log_prob)
            if last == self.end_token
            else Hypothesis((*prefix, last), log_prob, capped=True)
            for prefix, last, log_prob in rows
        ]


def ranks_within(sorted_groups: Tensor) -> Tensor:
    """Each item's place among the items of its group: [4, 4, 4, 7, 7] gives [0, 1, 2, 0, 1]."""
    places = torch.arange(len(sorted_groups))
    return places - torch.searchsorted(sorted_groups, sorted_groups)
