"""A sampler that runs the model once for each distinct prefix."""

import math
from collections import Counter

import numpy as np
import torch
from torch import Tensor

from lengthlab.config.decoders import Sample
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.search.frontier import Frontier
from lengthlab.models.interface import Predictor, row_blocks


def sample(
    predictor: Predictor,
    sources: Sequences,
    settings: Sample,
    seeds: list[tuple[int, ...]],
    rows: int,
) -> list[list[Hypothesis]]:
    """Each source's distinct samples, in the order first drawn; at most `rows` are under way.

    Each source has its own stream of random numbers, so batching changes nothing.
    """
    roots: dict[tuple[int, ...], int] = {}
    root_of = np.array([roots.setdefault(tuple(source), len(roots)) for source in sources])
    distinct_sources = Sequences.of(list(roots))
    generators = [np.random.default_rng(seed) for seed in seeds]
    firsts: list[dict[tuple[int, ...], Hypothesis]] = [{} for _ in seeds]
    tallies: list[Counter[tuple[int, ...]]] = [Counter() for _ in seeds]
    round_size = max(1, rows // len(sources))
    for done in range(0, settings.count, round_size):
        size = min(round_size, settings.count - done)
        uniforms = np.concatenate([each.random((size, settings.max_length)) for each in generators])
        drawn = _draw(predictor, distinct_sources, np.repeat(root_of, size), uniforms, settings)
        for index, (first, tally) in enumerate(zip(firsts, tallies, strict=True)):
            for hypothesis in drawn[index * size : (index + 1) * size]:
                first.setdefault(hypothesis.tokens, hypothesis)
                tally[hypothesis.tokens] += 1
    return [
        [
            Hypothesis(tokens, found.log_prob, found.capped, tally[tokens])
            for tokens, found in first.items()
        ]
        for first, tally in zip(firsts, tallies, strict=True)
    ]


def _draw(
    predictor: Predictor,
    sources: Sequences,
    roots: np.ndarray,
    uniforms: np.ndarray,
    settings: Sample,
) -> list[Hypothesis]:
    """One sample for each root, using one of its uniform numbers for each token."""
    device, outputs = predictor.device, predictor.outputs
    frontier = Frontier(predictor, sources)
    numbers = torch.from_numpy(uniforms).to(device)
    # The samples under way, kept in the order of the frontier rows that they stand on.
    rows, samples = torch.from_numpy(roots).to(device).sort()
    ended: list[Hypothesis] = []
    ending_of = torch.empty_like(samples)
    while len(frontier):
        tokens, steps = _next_tokens(
            predictor, frontier, rows, numbers[samples, frontier.length], settings
        )
        keys, order = (rows * outputs + tokens).sort()
        samples = samples[order]
        branches, branch_of = keys.unique_consecutive(return_inverse=True)
        parents, tokens = branches // outputs, branches % outputs
        log_probs = frontier.log_probs[parents]
        log_probs += steps.new_empty(len(branches)).scatter_(0, branch_of, steps[order])

        alive = (tokens != EOS) & (frontier.length + 1 < settings.max_length)
        goes_on = alive[branch_of]
        ending_of[samples[~goes_on]] = (len(ended) - 1 + (~alive).cumsum(0))[branch_of[~goes_on]]
        ended += frontier.hypotheses(parents[~alive], tokens[~alive], log_probs[~alive])
        rows, samples = (alive.cumsum(0) - 1)[branch_of[goes_on]], samples[goes_on]
        frontier.extend(parents[alive], tokens[alive], log_probs[alive])
    return [ended[index] for index in ending_of.tolist()]


def _next_tokens(
    predictor: Predictor, frontier: Frontier, rows: Tensor, uniforms: Tensor, settings: Sample
) -> tuple[Tensor, Tensor]:
    """For each sample, a token and the model's own log-probability of it."""
    blocks = list(row_blocks(predictor, len(frontier)))
    starts = torch.searchsorted(
        rows, rows.new_tensor([block.start for block in blocks[1:]])
    ).tolist()
    tokens, steps = [], []
    for block, own_rows, own_uniforms in zip(
        blocks, rows.tensor_split(starts), uniforms.tensor_split(starts), strict=True
    ):
        log_probs = frontier.prefixes.log_probs(block)
        local = own_rows - block.start
        tokens.append(_invert(sampling_weights(log_probs, settings), local, own_uniforms))
        steps.append(log_probs[local, tokens[-1]])
    return torch.cat(tokens), torch.cat(steps)


def sampling_weights(log_probs: Tensor, settings: Sample) -> Tensor:
    """Unnormalised. Each cut-off is judged on the tempered distribution; the best token stays."""
    tempered = log_probs if settings.temperature == 1 else log_probs / settings.temperature
    weights = tempered.softmax(-1)
    floors = []
    if settings.top_k:
        floors.append(weights.topk(min(settings.top_k, weights.size(1)))[0][:, -1:])
    if settings.top_p < 1:
        falling = weights.sort(descending=True)[0]
        before_last = (falling.cumsum(1) < settings.top_p).sum(1, keepdim=True)
        floors.append(falling.gather(1, before_last.clamp(max=weights.size(1) - 1)))
    if settings.epsilon:
        floors.append(weights.amax(1, keepdim=True).clamp(max=settings.epsilon))
    return weights * (weights >= torch.stack(floors).amax(0)) if floors else weights


def _invert(weights: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """Inverse transform sampling in two levels: a run of tokens, then a token within it."""
    width = weights.size(1)
    run = 2 ** math.ceil(math.log2(width) / 2)
    body = width // run * run
    sums = [
        weights[:, :body].unflatten(1, (-1, run)).sum(2),
        weights[:, body:].sum(1, keepdim=True),
    ]
    edges = torch.nn.functional.pad(torch.cat(sums, 1).double().cumsum(1), (1, 0))[rows]
    wanted = uniforms[:, None] * edges[:, -1:]
    runs = torch.searchsorted(edges, wanted, right=True) - 1
    low, high = edges.gather(1, runs), edges.gather(1, runs + 1)
    columns = runs * run + torch.arange(run, device=runs.device)
    inside = weights.take(rows[:, None] * width + columns.clamp(max=width - 1)) * (columns < width)
    inner = inside.double().cumsum(1)
    share = ((wanted - low) / (high - low)).clamp(max=1 - 1e-12)
    return columns.gather(1, torch.searchsorted(inner, share * inner[:, -1:], right=True))[:, 0]
