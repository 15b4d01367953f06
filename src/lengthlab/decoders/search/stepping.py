"""The next-token interface for one source, as a plain function of the prefix."""

from collections.abc import Iterable

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.interface import Predictor, Prefixes


class NextLogProbs:
    """Call it with the ids so far, for the next token's log-probabilities, [vocabulary].

    A prefix that continues the last one costs a step for each new token. Any other starts afresh.
    """

    def __init__(self, predictor: Predictor, source: list[int]) -> None:
        self.predictor, self.source = predictor, source
        self.prefixes: Prefixes | None = None
        self.prefix: list[int] = []

    def __call__(self, ids: Iterable[int]) -> Tensor:
        wanted = list(map(int, ids))
        if self.prefixes is None or wanted[: len(self.prefix)] != self.prefix:
            self.prefixes, self.prefix = self.predictor.start(Sequences.of([self.source])), []
        only_row = torch.zeros(1, dtype=torch.int64, device=self.predictor.device)
        for token in wanted[len(self.prefix) :]:
            self.prefixes.extend(only_row, only_row + token)
        self.prefix = wanted
        return self.prefixes.log_probs(slice(0, 1))[0].cpu()
