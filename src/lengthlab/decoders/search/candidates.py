"""Each sentence's best one-token extensions, found without sorting them all."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lengthlab.config.decoders import Beam
from lengthlab.corpus.vocabulary import EOS
from lengthlab.decoders.search.frontier import Frontier, ranks_within
from lengthlab.models.interface import Predictor, row_blocks

_VECTOR = 16


class Candidates(NamedTuple):
    """Best first: [sentences, candidates]."""

    parents: Tensor
    tokens: Tensor
    log_probs: Tensor  # minus infinity where a sentence has fewer

    def where(self, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at = mask.nonzero(as_tuple=True)
        return self.parents[at], self.tokens[at], self.log_probs[at]


class CandidateFinder:
    """Tokens are dealt into stripes. The best n extensions lie in the n best-peaked stripes."""

    def __init__(self, predictor: Predictor, sentences: int, beam: Beam) -> None:
        self.predictor, self.beam = predictor, beam
        self.sentences = torch.arange(sentences, device=predictor.device)
        self.stripes = _VECTOR * math.ceil(math.sqrt(predictor.outputs) / _VECTOR)
        self.depth = math.ceil(predictor.outputs / self.stripes)
        shape = (sentences * beam.size, self.depth, self.stripes)
        self.steps = torch.empty(shape, device=predictor.device)
        self.steps.flatten(1)[:, predictor.outputs :] = -math.inf

    def best(self, frontier: Frontier, count: int) -> Candidates:
        peaks = self._peaks(frontier)
        everyone, size = self.sentences, self.beam.size
        first_rows = torch.searchsorted(frontier.sentences, everyone)[:, None]
        rows = (first_rows + torch.arange(size, device=peaks.device)).clamp_(max=len(frontier) - 1)
        so_far = frontier.log_probs.new_full(rows.shape, -math.inf)
        so_far[frontier.sentences, ranks_within(frontier.sentences)] = frontier.log_probs

        bounds = (so_far[..., None] + peaks[rows]).flatten(1)
        picked = bounds.topk(min(count, bounds.size(1)), sorted=False)[1]
        slots, stripes = picked // self.stripes, picked % self.stripes
        parents = rows.gather(1, slots)
        members = (so_far.gather(1, slots)[..., None] + self.steps[parents, :, stripes]).flatten(1)

        totals, places = members.topk(min(count, members.size(1)))
        within, depths = places // self.depth, places % self.depth
        tokens = depths * self.stripes + stripes.gather(1, within)
        return Candidates(parents.gather(1, within), tokens, totals)

    def _peaks(self, frontier: Frontier) -> Tensor:
        """Store the next step's log-probabilities; return each stripe's best, [rows, stripes]."""
        peaks = []
        for rows in row_blocks(self.predictor, len(frontier)):
            log_probs = frontier.prefixes.log_probs(rows)
            if not (frontier.length or self.beam.allow_empty):
                log_probs[:, EOS] = -math.inf
            if self.beam.block_ngrams:
                _block_repeats(log_probs, frontier.tokens[rows], self.beam.block_ngrams)
            self.steps[rows].flatten(1)[:, : self.predictor.outputs] = log_probs
            peaks.append(self.steps[rows].amax(1))
        return torch.cat(peaks)


def _block_repeats(log_probs: Tensor, tokens: Tensor, n: int) -> None:
    """Forbid each token that would complete an n-gram already in its row."""
    if tokens.size(1) >= n:
        ngrams = tokens.unfold(1, n, 1)
        context = tokens[:, None, tokens.size(1) - n + 1 :]
        rows, places = (ngrams[:, :, :-1] == context).all(-1).nonzero(as_tuple=True)
        log_probs[rows, ngrams[rows, places, -1]] = -math.inf
