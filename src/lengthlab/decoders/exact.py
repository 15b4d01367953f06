"""Exact search: branch and bound for the most probable output (Stahlberg & Byrne 2019).

A prefix only loses probability as it grows. So once it is less probable than some whole output,
that output's log-probability, the sentence's bound, rules it out. It goes a length at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from lengthlab.config.recipes import BeamSize
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.search import (
    Extensions,
    Frontier,
    best_first,
    ranks_within,
    row_budget,
    search_distinct,
)
from lengthlab.lazy import torch
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import Predictor, row_blocks

if TYPE_CHECKING:
    from torch import Tensor

# One length may take this share of what is left of a sentence's budget. Keeping some back lets
# the search reach the lengths at which outputs end, and so raise its bound.
_BUDGET_SHARE = 0.5
_MOST_LISTED = 2_000_000  # extensions, before their list is thinned
_BLOCK_SENTENCES = 50


@decoder
class Exact(Decoder):
    """The most probable output, as far as `budget` prefixes for each sentence can prove it."""

    kind: Literal["exact"] = "exact"
    start_beam: BeamSize = 4
    """The size of the beam whose result it starts from."""
    budget: int = Field(20_000, ge=1, le=1_000_000)
    """How many prefixes it may extend for one sentence."""

    uses_seed = False

    @property
    def block_size(self) -> int | None:
        return None if self.plugin else _BLOCK_SENTENCES

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {**super().statistics(chunk), "proven": chunk.proven_or_kl}

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        batch_size = min(
            predictor.capacity // (4 * self.budget),
            row_budget(predictor, sources, self.max_length) // self.start_beam,
        )
        return search_distinct(predictor, sources, batch_size, self.search_batch)

    def search_batch(self, predictor: Predictor, sources: Sequences) -> list[list[Hypothesis]]:
        """The best output found for each source. It is `proven` if no output is more probable."""
        beam = Beam(size=self.start_beam, max_length=self.max_length)
        best = [output for [output] in beam.search_batch(predictor, sources)]
        frontier = Frontier(predictor, sources)
        # These three are [sentences]. A capped output has not paid for ending, so it is no bound.
        bounds = frontier.log_probs.new_tensor(
            [-math.inf if output.capped else output.log_prob for output in best]
        )
        budgets = torch.full_like(frontier.sentences, self.budget)
        best_abandoned = torch.full_like(bounds, -math.inf)
        while len(frontier):
            if frontier.length + 1 < self.max_length:
                allowances = (budgets * _BUDGET_SHARE).ceil()
            else:
                allowances = torch.zeros_like(budgets)

            # 1. Try ending each prefix, and list its extensions. A long list is thinned as it
            # grows. One more than the allowance stays, as the best one left out decides the proof.
            listed: list[Extensions] = []
            for rows in row_blocks(predictor, len(frontier)):
                listed.append(_expand(frontier, rows, best, bounds))
                if sum(len(block.parents) for block in listed) > _MOST_LISTED:
                    extensions, sentences = best_first(Extensions.joined(listed), frontier, bounds)
                    listed = [extensions.where(ranks_within(sentences) <= allowances[sentences])]

            # 2. Keep as many as the budget allows, and remember the best of the rest.
            extensions, sentences = best_first(Extensions.joined(listed), frontier, bounds)
            kept = ranks_within(sentences) < allowances[sentences]
            best_abandoned.scatter_reduce_(0, sentences[~kept], extensions.log_probs[~kept], "amax")
            budgets -= sentences[kept].bincount(minlength=len(sources))
            frontier.extend(extensions.where(kept))
        proofs = ((best_abandoned <= bounds) & (bounds > -math.inf)).tolist()
        return [[mode._replace(proven=proven)] for mode, proven in zip(best, proofs, strict=True)]


def _expand(frontier: Frontier, rows: slice, best: list[Hypothesis], bounds: Tensor) -> Extensions:
    """The extensions of these rows that lie above their sentences' bounds.

    Where ending a row beats its sentence's bound, it also updates `best` and `bounds` in place.
    """
    # 1. On the device, take out the end token, and find the tokens that stay above the bound.
    next_log_probs = frontier.prefixes.log_probs(rows)  # [rows, vocabulary]
    sentences, so_far = frontier.sentences[rows], frontier.log_probs[rows]  # [rows]
    endings = next_log_probs[:, frontier.end_token].clone()
    next_log_probs[:, frontier.end_token] = -math.inf
    least_needed = sent_to(frontier.predictor.device, (bounds[sentences] - so_far).float())
    above = (next_log_probs > least_needed[:, None]).nonzero(as_tuple=True)
    endings, parents, tokens, token_log_probs = on_host(endings, *above, next_log_probs[above])

    # 2. On the host, raise the bounds.
    if_ended = so_far + endings
    for row in (if_ended > bounds[sentences]).nonzero()[:, 0].tolist():
        sentence = int(sentences[row])
        if if_ended[row] > bounds[sentence]:  # An earlier row may have raised the bound.
            bounds[sentence] = if_ended[row]
            prefix = tuple(frontier.tokens[rows.start + row].tolist())
            best[sentence] = Hypothesis(prefix, float(if_ended[row]))
    return Extensions(parents + rows.start, tokens, so_far[parents] + token_log_probs)
