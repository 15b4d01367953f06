"""A baseline that knows only how often each target piece, and EOS, occurs in training."""

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import Vocabulary


class UnigramPredictor:
    """It needs no state, so it serves as its own prefixes."""

    device = torch.device("cpu")
    capacity = 2**24

    def __init__(self, vocabulary: Vocabulary, sentences: int) -> None:
        self.vocabulary_size, self.end_token = vocabulary.target_size, vocabulary.end_token
        counts = torch.tensor(
            vocabulary.counts["target"][: self.vocabulary_size], dtype=torch.float64
        )
        counts[self.end_token] = sentences
        self.table = (counts / counts.sum()).log().float()

    def start(self, sources: Sequences) -> "UnigramPredictor":
        return self

    def log_probs(self, rows: slice) -> Tensor:
        return self.table.repeat(rows.stop - rows.start, 1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """The prefix makes no difference."""
