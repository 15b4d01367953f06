"""The unfinished hypotheses of a search, for a batch of sources."""

import math

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS
from lengthlab.search.interface import Predictor
from lengthlab.search.outputs import Hypothesis


class Frontier:
    """Rows are ordered by sentence."""

    def __init__(self, predictor: Predictor, sources: Sequences) -> None:
        self.prefixes = predictor.start(sources)
        self.sentences = torch.arange(len(sources), device=predictor.device)
        self.tokens = self.sentences.new_empty(len(sources), 0)
        self.log_probs = torch.zeros(len(sources), dtype=torch.float64, device=predictor.device)

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def length(self) -> int:
        return self.tokens.size(1)

    def extend(self, parents: Tensor, tokens: Tensor, log_probs: Tensor) -> None:
        self.sentences = self.sentences.index_select(0, parents)
        self.tokens = torch.cat([self.tokens.index_select(0, parents), tokens[:, None]], 1)
        self.log_probs = log_probs
        if len(parents):
            self.prefixes.extend(parents, tokens)

    def hypotheses(self, parents: Tensor, tokens: Tensor, log_probs: Tensor) -> list[Hypothesis]:
        """Finish these extensions. Those that do not end in EOS have reached the length limit."""
        rows = zip(self.tokens[parents].tolist(), tokens.tolist(), log_probs.tolist(), strict=True)
        return [
            Hypothesis(tuple(prefix) if last == EOS else (*prefix, last), log_prob, last != EOS)
            for prefix, last, log_prob in rows
        ]


def ranks_within(sorted_groups: Tensor) -> Tensor:
    """Each item's place among the items of its group."""
    places = torch.arange(len(sorted_groups), device=sorted_groups.device)
    return places - torch.searchsorted(sorted_groups, sorted_groups)


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """torch.topk over each row; on a CPU it first narrows a long row down to its best stripes."""
    rows, width = values.shape
    depth = int(math.sqrt(width / k) / 2)
    if values.is_cuda or depth < 3:
        best, places = values.topk(k)
        return best, places
    stripes = width // depth
    body = stripes * depth
    best_stripes = values[:, :body].unflatten(1, (depth, stripes)).amax(1).topk(k, sorted=False)[1]
    columns = (best_stripes[:, :, None] + torch.arange(0, body, stripes)).flatten(1)
    columns = torch.cat([columns, torch.arange(body, width).expand(rows, -1)], 1)
    best, places = values.gather(1, columns).topk(k)
    return best, columns.gather(1, places)
