"""A baseline that knows only how often each target piece, and EOS, occurs in training."""

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS, Vocabulary


class UnigramPredictor:
    device = torch.device("cpu")
    capacity = 2**24

    def __init__(self, vocabulary: Vocabulary, sentences: int) -> None:
        self.outputs = vocabulary.outputs
        counts = torch.tensor(vocabulary.counts["target"][: self.outputs], dtype=torch.float64)
        counts[EOS] = sentences
        self.table = (counts / counts.sum()).log().float()

    def start(self, sources: Sequences) -> "UnigramPredictor":
        return self

    def log_probs(self, rows: slice) -> Tensor:
        return self.table.repeat(rows.stop - rows.start, 1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """The prefix makes no difference."""
