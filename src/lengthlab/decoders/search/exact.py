"""Branch and bound for the most probable output (Stahlberg & Byrne 2019), a length at a time."""

import math

import torch

from lengthlab.config.decoders import Beam, Exact
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.search.beam import beam_search
from lengthlab.decoders.search.frontier import Frontier, ranks_within
from lengthlab.models.interface import Predictor, row_blocks

# One length may take this share of what is left of a sentence's budget. Keeping some back lets
# the search reach the lengths at which outputs end, and so raise its bound.
_BUDGET_SHARE = 0.5


def exact_search(predictor: Predictor, sources: Sequences, settings: Exact) -> list[Hypothesis]:
    """The best output found. Its remark is 1 if no output of any length is more probable."""
    best = beam_search(
        predictor, sources, Beam(size=settings.start_beam, max_length=settings.max_length)
    )
    frontier = Frontier(predictor, sources)
    # A capped output has not paid for its EOS, so it bounds nothing.
    bounds = frontier.log_probs.new_tensor(
        [-math.inf if each.capped else each.log_prob for each in best]
    )
    budgets = torch.full_like(frontier.sentences, settings.budget)
    best_abandoned = torch.full_like(bounds, -math.inf)
    while len(frontier):
        found = []
        for rows in row_blocks(predictor, len(frontier)):
            steps = frontier.prefixes.log_probs(rows)
            sentences, so_far = frontier.sentences[rows], frontier.log_probs[rows]
            endings = so_far + steps[:, EOS]
            for row in (endings > bounds[sentences]).nonzero()[:, 0].tolist():
                if endings[row] > bounds[sentence := int(sentences[row])]:
                    bounds[sentence] = endings[row]
                    tokens = tuple(frontier.tokens[rows.start + row].tolist())
                    best[sentence] = Hypothesis(tokens, float(endings[row]))
            steps[:, EOS] = -math.inf
            needed = (bounds[sentences] - so_far).float()[:, None]
            parents, following = (steps > needed).nonzero(as_tuple=True)
            found.append(
                (parents + rows.start, following, so_far[parents] + steps[parents, following])
            )
        parents, following, log_probs = (torch.cat(column) for column in zip(*found, strict=True))

        sentences = frontier.sentences[parents]
        order = (log_probs > bounds[sentences]).nonzero()[:, 0]
        order = order[log_probs[order].argsort(descending=True)]
        order = order[sentences[order].argsort(stable=True)]
        sentences = sentences[order]
        allowed = (budgets * _BUDGET_SHARE).ceil() * (frontier.length + 1 < settings.max_length)
        kept = ranks_within(sentences) < allowed[sentences]
        best_abandoned.scatter_reduce_(0, sentences[~kept], log_probs[order[~kept]], "amax")
        budgets -= sentences[kept].bincount(minlength=len(sources))
        frontier.extend(parents[order[kept]], following[order[kept]], log_probs[order[kept]])
    proven = ((best_abandoned <= bounds) & (bounds > -math.inf)).tolist()
    return [each._replace(remark=float(sure)) for each, sure in zip(best, proven, strict=True)]
