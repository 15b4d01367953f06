"""Branch and bound for the most probable output (Stahlberg & Byrne 2019), a length at a time.

A prefix only loses probability as it grows. So once it is less probable than some whole output,
that output's log-probability, the sentence's bound, rules it out.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.search.beam import beam_search
from lengthlab.decoders.search.frontier import Frontier, ranks_within
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import Predictor, row_blocks

# One length may take this share of what is left of a sentence's budget. Keeping some back lets
# the search reach the lengths at which outputs end, and so raise its bound.
_BUDGET_SHARE = 0.5
_MOST_LISTED = 2_000_000


class _Extensions(NamedTuple):
    """Each is [extensions]."""

    parents: Tensor
    tokens: Tensor
    log_probs: Tensor  # of the whole prefix

    def take(self, chosen: Tensor) -> "_Extensions":
        return _Extensions(*(column[chosen] for column in self))


def exact_search(predictor: Predictor, sources: Sequences, settings: Exact) -> list[Hypothesis]:
    """The best output found for each source. It is `proven` if no output is more probable."""
    start = Beam(size=settings.start_beam, max_length=settings.max_length)
    best = beam_search(predictor, sources, start)
    frontier = Frontier(predictor, sources)
    # These three are [sentences]. A capped output has not paid for ending, so it bounds nothing.
    bounds = frontier.log_probs.new_tensor(
        [-math.inf if each.capped else each.log_prob for each in best]
    )
    budgets = torch.full_like(frontier.sentences, settings.budget)
    best_abandoned = torch.full_like(bounds, -math.inf)
    while len(frontier):
        can_grow = frontier.length + 1 < settings.max_length
        allowances = (budgets * _BUDGET_SHARE).ceil() * can_grow

        # 1. Try ending each prefix, and list its extensions. A long list is thinned as it grows.
        # One more than the allowance stays, as the best of those left out decides the proof.
        listed: list[_Extensions] = []
        for rows in row_blocks(predictor, len(frontier)):
            listed.append(_expand(frontier, rows, best, bounds))
            if sum(len(each.parents) for each in listed) > _MOST_LISTED:
                found, sentences = _best_first(listed, frontier, bounds)
                listed = [found.take(ranks_within(sentences) <= allowances[sentences])]

        # 2. Keep as many as the budget allows, and remember the best of the rest.
        found, sentences = _best_first(listed, frontier, bounds)
        is_kept = ranks_within(sentences) < allowances[sentences]
        best_abandoned.scatter_reduce_(0, sentences[~is_kept], found.log_probs[~is_kept], "amax")
        budgets -= sentences[is_kept].bincount(minlength=len(sources))
        frontier.extend(*found.take(is_kept))
    proven = ((best_abandoned <= bounds) & (bounds > -math.inf)).tolist()
    return [each._replace(proven=sure) for each, sure in zip(best, proven, strict=True)]


def _best_first(
    listed: list[_Extensions], frontier: Frontier, bounds: Tensor
) -> tuple[_Extensions, Tensor]:
    """Those still above their bound, and their sentences: each sentence's together, best first."""
    found = _Extensions(*(torch.cat(column) for column in zip(*listed, strict=True)))
    sentences = frontier.sentences[found.parents]
    order = (found.log_probs > bounds[sentences]).nonzero()[:, 0]
    order = order[found.log_probs[order].argsort(descending=True)]
    order = order[sentences[order].argsort(stable=True)]
    return found.take(order), sentences[order]


def _expand(frontier: Frontier, rows: slice, best: list[Hypothesis], bounds: Tensor) -> _Extensions:
    """These rows' extensions above their bounds.

    Where ending a row beats its sentence's bound, it also updates `best` and `bounds` in place.
    """
    next_log_probs = frontier.prefixes.log_probs(rows)  # [rows, vocabulary], on the device
    sentences, so_far = frontier.sentences[rows], frontier.log_probs[rows]
    endings = next_log_probs[:, frontier.end_token].clone()
    next_log_probs[:, frontier.end_token] = -math.inf
    least_needed = sent_to(frontier.device, (bounds[sentences] - so_far).float())[:, None]
    above = (next_log_probs > least_needed).nonzero(as_tuple=True)
    endings, parents, tokens, token_log_probs = on_host(endings, *above, next_log_probs[above])
    if_ended = so_far + endings
    for row in (if_ended > bounds[sentences]).nonzero()[:, 0].tolist():
        sentence = int(sentences[row])
        if if_ended[row] > bounds[sentence]:  # An earlier row may have raised the bound.
            bounds[sentence] = if_ended[row]
            prefix = tuple(frontier.tokens[rows.start + row].tolist())
            best[sentence] = Hypothesis(prefix, float(if_ended[row]))
    return _Extensions(parents + rows.start, tokens, so_far[parents] + token_log_probs)
