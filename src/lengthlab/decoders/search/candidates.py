"""Each sentence's best one-token extensions, found without sorting them all.

A row's vocabulary is split into groups, with token t in group t % groups. One fast pass finds each
group's maximum. A sentence's n best extensions must lie in its n groups with the highest maxima,
as each of those holds an extension that beats all of the other groups. So only those are sorted.

With 3 groups, the scores [1, 9, 2, 3, 8, 4] of tokens 0 to 5 form the groups [1, 3], [9, 8] and
[2, 4]. For n = 2, the maxima 9 and 4 select the last two, and sorting those finds 9 and 8.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lengthlab.decoders.beam import Beam
from lengthlab.decoders.search.frontier import Frontier, ranks_within
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import Predictor, row_blocks

# A CPU takes the maxima of this many groups at once.
_VECTOR_WIDTH = 16


class Candidates(NamedTuple):
    """Extensions of a frontier's rows, each [sentences, candidates], best first."""

    parents: Tensor  # the rows that they extend
    tokens: Tensor
    log_probs: Tensor  # of the whole hypothesis; minus infinity where a sentence has fewer

    def gather(self, columns: Tensor) -> "Candidates":
        """For each sentence, its candidates at these places."""
        return Candidates(*(field.gather(1, columns) for field in self))

    def where(self, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The parents, tokens and log-probabilities where the mask is true, as flat tensors."""
        at = mask.nonzero(as_tuple=True)
        return self.parents[at], self.tokens[at], self.log_probs[at]


class CandidateFinder:
    """Finds the candidates of one batch, step after step, in one buffer."""

    def __init__(self, predictor: Predictor, sentences: int, beam: Beam) -> None:
        self.predictor, self.beam = predictor, beam
        self.sentences = torch.arange(sentences)
        size = predictor.vocabulary_size
        self.groups = _VECTOR_WIDTH * math.ceil(math.sqrt(size) / _VECTOR_WIDTH)
        self.group_size = math.ceil(size / self.groups)
        # [rows, group_size, groups]: the next token's log-probabilities, padded to whole groups.
        shape = (sentences * beam.size, self.group_size, self.groups)
        self.next_log_probs = torch.empty(shape, device=predictor.device)
        self.next_log_probs.flatten(1)[:, size:] = -math.inf

    def best(self, frontier: Frontier, count: int) -> Candidates:
        """The `count` most probable extensions of each sentence's hypotheses."""
        group_maxima = self._predict(frontier)  # [rows, groups]
        # Both are [sentences, beam size].
        rows, so_far = (sent_to(frontier.device, each) for each in self._by_sentence(frontier))

        # 1. Of each sentence's (hypothesis, group) pairs, keep the `count` with the best maxima.
        maxima = (so_far[..., None] + group_maxima[rows]).flatten(1)
        kept = maxima.topk(min(count, maxima.size(1)), sorted=False).indices  # [sentences, count]
        slots, groups = kept // self.groups, kept % self.groups
        parents = rows.gather(1, slots)

        # 2. Score every token of those groups, [sentences, count * group_size], and sort these.
        members = so_far.gather(1, slots)[..., None] + self.next_log_probs[parents, :, groups]
        members = members.flatten(1)
        log_probs, best = members.topk(min(count, members.size(1)))

        # 3. Turn each winner's place back into its hypothesis and its token.
        pair, place_in_group = best // self.group_size, best % self.group_size
        tokens = place_in_group * self.groups + groups.gather(1, pair)
        return Candidates(*on_host(parents.gather(1, pair), tokens, log_probs))

    def _by_sentence(self, frontier: Frontier) -> tuple[Tensor, Tensor]:
        """The row in each slot of each beam, and its log-probability.

        An empty slot names any row, and has minus infinity.
        """
        first_rows = torch.searchsorted(frontier.sentences, self.sentences)[:, None]
        slots = torch.arange(self.beam.size)
        rows = (first_rows + slots).clamp_(max=len(frontier) - 1)
        so_far = frontier.log_probs.new_full(rows.shape, -math.inf)
        so_far[frontier.sentences, ranks_within(frontier.sentences)] = frontier.log_probs
        return rows, so_far

    def _predict(self, frontier: Frontier) -> Tensor:
        """Fill `next_log_probs`, and return each group's maximum."""
        maxima = []
        for rows in row_blocks(self.predictor, len(frontier)):
            log_probs = frontier.prefixes.log_probs(rows)
            if not (frontier.length or self.beam.allow_empty):
                log_probs[:, frontier.end_token] = -math.inf
            if self.beam.block_ngrams:
                _block_repeats(log_probs, frontier.tokens[rows], self.beam.block_ngrams)
            self.next_log_probs[rows].flatten(1)[:, : self.predictor.vocabulary_size] = log_probs
            maxima.append(self.next_log_probs[rows].amax(1))
        return torch.cat(maxima)


def _block_repeats(log_probs: Tensor, tokens: Tensor, n: int) -> None:
    """Forbid each token that would complete an n-gram already in its row."""
    if tokens.size(1) >= n:
        ngrams = tokens.unfold(1, n, 1)  # [rows, n-grams, n]
        last_tokens = tokens[:, None, tokens.size(1) - n + 1 :]  # [rows, 1, n - 1]
        rows, matches = (ngrams[:, :, :-1] == last_tokens).all(-1).nonzero(as_tuple=True)
        places = rows * log_probs.size(1) + ngrams[rows, matches, -1]
        places = sent_to(log_probs.device, places)
        log_probs.put_(places, log_probs.new_full(places.shape, -math.inf))
