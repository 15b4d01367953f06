"""Each sentence's best extensions at a step of a beam search, found without sorting them all.

A row's vocabulary is split into groups, with token t in group t % groups. One fast pass finds each
group's maximum. A sentence's n best extensions must lie in its n groups with the highest maxima, as
each of those holds an extension that beats all of the other groups.

With 3 groups, the scores [1, 9, 2, 3, 8, 4] of tokens 0 to 5 form the groups [1, 3], [9, 8] and
[2, 4]. For n = 2, the maxima 9 and 4 select the last two, and sorting those finds 9 and 8.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lengthlab.decoders.search import Extensions, Frontier, relative_probabilities
from lengthlab.lazy import torch
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import block_rows

if TYPE_CHECKING:
    from torch import Tensor

_VECTOR_WIDTH = 16  # A CPU takes the maxima of this many groups of tokens at once.
_LOWEST_TOP = -1e30  # A row with no possible token would otherwise give NaN, which sorts first.


class CandidateFinder:
    """It serves one batch, from the first step to the last."""

    def __init__(self, frontier: Frontier, allow_empty: bool = True, block_ngrams: int = 0) -> None:
        """The frontier must be new, with a row for each sentence."""
        self.frontier, self.sentence_count = frontier, len(frontier)
        self.allow_empty, self.block_ngrams = allow_empty, block_ngrams
        size = frontier.predictor.vocabulary_size
        self.groups = min(size, _VECTOR_WIDTH * math.ceil(math.sqrt(size) / _VECTOR_WIDTH))

    def best(self, count: int) -> Extensions:
        """[sentences, count], most probable first. Minus infinity pads a sentence with fewer."""
        frontier = self.frontier

        # 1. Deal the rows into slots, [live sentences, slots]. An empty one has minus infinity.
        live, row_counts = frontier.sentences.unique_consecutive(return_counts=True)
        row_ends = row_counts.cumsum(0)[:, None]
        rows = row_ends - row_counts[:, None] + torch.arange(int(row_counts.max()))
        is_empty, rows = rows >= row_ends, rows.minimum(row_ends - 1)
        so_far = frontier.log_probs[rows].masked_fill_(is_empty, -math.inf)
        rows, so_far = (sent_to(frontier.predictor.device, tensor) for tensor in (rows, so_far))

        # 2. Score every token of each sentence's best groups, a block of sentences at a time.
        blocks = [
            self._best_groups(block, rows[sentences], so_far[sentences], count)
            for sentences, block in self._blocks([0, *row_ends[:, 0].tolist()])
        ]
        parents, groups, members = map(torch.cat, zip(*blocks, strict=True))

        # 3. Sort those, and turn each winner's place back into its row and its token.
        log_probs, places = members.flatten(1).topk(min(count, members[0].numel()))
        kept, place_in_group = places // members.size(2), places % members.size(2)
        tokens = place_in_group * self.groups + groups.gather(1, kept)
        found = on_host(parents.gather(1, kept), tokens, log_probs)

        # 4. The sentences that have ended get padding alone.
        extensions = []
        for column, padding in zip(found, (0, 0, -math.inf), strict=True):
            extensions.append(column.new_full((self.sentence_count, count), padding))
            extensions[-1][live, : column.size(1)] = column
        return Extensions(*extensions)

    def _blocks(self, edges: list[int]) -> Iterator[tuple[slice, slice]]:
        """Whole sentences and their rows. Sentence i has the rows from edges[i] to edges[i + 1]."""
        size, start = block_rows(self.frontier.predictor), 0
        while start < len(edges) - 1:
            stop = max(start + 1, bisect_right(edges, edges[start] + size) - 1)
            yield slice(start, stop), slice(edges[start], edges[stop])
            start = stop

    def _best_groups(
        self, block: slice, rows: Tensor, so_far: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The `count` best (row, group) pairs of each of a block's sentences.

        `rows` and `so_far` are their slots. It returns each pair's row and its group, [sentences,
        count], and the log-probabilities of its extensions, [sentences, count, group size].
        """
        # 1. The logits, and what to subtract from them for log-probabilities, [block].
        prefixes = self.frontier.prefixes
        has_logits = hasattr(prefixes, "logits")
        logits = getattr(prefixes, "logits", prefixes.log_probs)(block)  # [block, vocabulary]
        whole, rest, maxima = self._grouped(logits)
        rows_in_block = rows - block.start
        if has_logits:
            top = maxima.amax(1, keepdim=True).clamp_(min=_LOWEST_TOP)
            # The best token's share is 1, so only rounding could make a probability pass that.
            sums = relative_probabilities(logits, top).sum(1).clamp_(min=1)
            so_far = so_far - (top[:, 0].double() + sums.log())[rows_in_block]
        if self._forbid_tokens(logits, block):
            whole, rest, maxima = self._grouped(logits)

        # 2. Choose the pairs by their maxima, and read their members.
        scores = (so_far[..., None] + maxima[rows_in_block]).flatten(1)
        kept = scores.topk(min(count, self.groups * rows.size(1)), sorted=False).indices
        slots, groups = kept // self.groups, kept % self.groups
        parents = rows_in_block.gather(1, slots)
        members = torch.cat([whole[parents, :, groups], rest[parents, groups, None]], 2)
        return parents + block.start, groups, so_far.gather(1, slots)[..., None] + members

    def _grouped(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits as [rows, members, groups]; those left over, [rows, groups]; the maxima."""
        in_whole_rounds = logits.size(1) // self.groups * self.groups
        whole = logits[:, :in_whole_rounds].unflatten(1, (-1, self.groups))
        missing = in_whole_rounds + self.groups - logits.size(1)
        rest = torch.nn.functional.pad(logits[:, in_whole_rounds:], (0, missing), value=-math.inf)
        return whole, rest, whole.amax(1).maximum(rest)

    def _forbid_tokens(self, logits: Tensor, block: slice) -> bool:
        """Strike out what the beam's settings forbid at this step, and say if they forbid any."""
        frontier = self.frontier
        if frontier.length == 0 and not self.allow_empty:
            logits[:, frontier.end_token] = -math.inf
            return True
        if 0 < self.block_ngrams <= frontier.length:
            _block_repeats(logits, frontier.tokens[block], self.block_ngrams)
            return True
        return False


def _block_repeats(logits: Tensor, tokens: Tensor, n: int) -> None:
    """Forbid each token that would complete an n-gram already in its row."""
    ngrams = tokens.unfold(1, n, 1)  # [rows, n-grams, n]
    last_tokens = tokens[:, None, tokens.size(1) - n + 1 :]  # [rows, 1, n - 1]
    rows, matches = (ngrams[:, :, :-1] == last_tokens).all(-1).nonzero(as_tuple=True)
    places = sent_to(logits.device, rows * logits.size(1) + ngrams[rows, matches, -1])
    logits.put_(places, logits.new_full(places.shape, -math.inf))
